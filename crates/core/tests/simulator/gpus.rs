//! GPUs: a resource that a VM's threads queue for, with memory that each process's copy of a model fills.

use dfsim_core::*;

use crate::jobs::*;

fn on_gpu(cpu: f64, gpu: f64) -> Step {
    Step { gpu: Some(GpuWork { per_element: Seconds(gpu).into(), share: 1.0, ..GpuWork::default() }), ..map(cpu, 0.0) }
}

fn with(change: impl Fn(&mut GpuWork), mut step: Step) -> Step {
    step.gpu.iter_mut().for_each(change);
    step
}

fn with_gpus(gpus: Gpus, mut job: Job) -> Job {
    (job.options.gpus, job.prices.gpu_hour) = (Some(gpus), 2.0);
    job
}

fn inference(gpus: Gpus, step: Step) -> Job {
    with_gpus(gpus, batch(Sdk::Python, [read(1e6, 1000), step]))
}

#[test]
fn a_full_gpu_sets_the_pace_and_is_billed_by_the_hour() {
    // 4,000 s of work on five GPUs, or on ten.
    for (count, expected) in [(1, 800.0), (2, 400.0)] {
        let run = run(&inference(Gpus { count, ..GPU }, on_gpu(0.0, 4e-3)));
        near(run.duration.0, expected, 0.01);
        near(run.cost_usd.gpu, 2.0 * 4000.0 / 3600.0, 0.01);
        near(run.gpu.unwrap().utilization, 1.0, 0.01);
    }
}

#[test]
fn one_thread_takes_turns_between_the_cpu_and_the_gpu() {
    let mut job = inference(GPU, on_gpu(6e-3, 4e-3));
    job.options.threads = Some(1);
    let run = run(&job);
    near(run.duration.0, 1e6 * 10e-3 / 5.0, 0.01);
    near(run.gpu.unwrap().utilization, 0.4, 0.01);
}

#[test]
fn with_many_threads_the_slower_of_the_two_sets_the_pace() {
    for (cpu, expected) in [(4e-3, 800.0), (80e-3, 4000.0)] {
        let mut job = inference(GPU, on_gpu(cpu, 4e-3));
        job.options.threads = Some(64);
        near(seconds(&job), expected, 0.02);
    }
}

#[test]
fn a_batch_pays_for_the_gpu_once() {
    let step = with(|gpu| gpu.per_batch = Seconds(40e-3), on_gpu(0.0, 1e-3));
    let job = inference(GPU, Step { batch: Some(Batch { size: 20.0, cpu: Seconds::ZERO }), ..step });
    near(seconds(&job), 1e6 * (1e-3 + 40e-3 / 20.0) / 5.0, 0.02);
}

#[test]
fn mps_runs_as_many_calls_at_once_as_fit() {
    let at =
        |share: f64, mps| seconds(&inference(Gpus { mps, ..GPU }, with(|gpu| gpu.share = share, on_gpu(0.0, 4e-3))));
    // There are four processes, so no more than four calls.
    for (share, mps, expected) in [(0.5, false, 800.0), (1.0, true, 800.0), (0.5, true, 400.0), (0.1, true, 200.0)] {
        near(at(share, mps), expected, 0.02);
    }
}

#[test]
fn each_copy_of_a_model_fills_the_gpu() {
    let model = || with(|gpu| gpu.per_process = Bytes(5e9), on_gpu(0.0, 4e-3));
    let needed = |job: &Job| (cause(job), run(job).gpu.unwrap().memory_needed.0);
    let mut job = inference(GPU, model());
    assert_eq!(needed(&job), (Some(Cause::OutOfGpuMemory), 20e9));
    job.options.single_process = true;
    assert_eq!(needed(&job), (None, 5e9));
    assert_eq!(needed(&inference(GPU, Step { model_copies: Some(3), ..model() })), (None, 15e9));
    let each_thread = with(|gpu| gpu.per_instance = Bytes(1e9), model());
    assert_eq!(needed(&Job { sdk: Sdk::Go, ..inference(GPU, each_thread) }), (None, 9e9));
}

#[test]
fn a_stream_whose_models_do_not_fit_stalls() {
    let model = with(|gpu| gpu.per_process = Bytes(5e9), on_gpu(1e-3, 4e-3));
    for run in both_ways(&with_gpus(GPU, streaming(Sdk::Python, [stream(400.0), model]))) {
        assert_eq!(run.failure.map(|failure| failure.cause), Some(Cause::OutOfGpuMemory));
    }
}

#[test]
fn a_stream_gets_what_its_gpus_can_do() {
    // Two GPUs do 500 elements a second, with or without a stage before them that needs none.
    for (rate, outcome, expected) in [(400.0, Outcome::KeepsUp, 400.0), (700.0, Outcome::FallsBehind, 500.0)] {
        for reshuffle_after in [false, true] {
            let steps = [stream(rate), Step { reshuffle_after, ..map(2e-3, 0.0) }, on_gpu(0.0, 4e-3)];
            for run in both_ways(&with_gpus(GPU, streaming(Sdk::Python, steps))) {
                assert_eq!(run.outcome, outcome);
                near(run.throughput_per_s, expected, 0.03);
                near(run.gpu.unwrap().utilization, expected / 500.0, 0.03);
            }
        }
    }
}

#[test]
fn right_fitting_pays_for_gpus_only_while_their_stage_runs() {
    // 1,000 s of decoding, and then 800 s on five GPUs.
    let hinted = Step { hints: ResourceHints { gpus: Some(GPU), ..ResourceHints::default() }, ..on_gpu(0.0, 4e-3) };
    let mut job = batch(Sdk::Python, [read(1e6, 1000), Step { reshuffle_after: true, ..map(20e-3, 0.0) }, hinted]);
    job.options.right_fitting = true;
    let run = run(&job);
    near(run.duration.0, 1800.0, 0.02);
    near(run.usage.gpu_hours * 3600.0, 5.0 * 800.0, 0.02);
}
