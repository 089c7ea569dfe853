//! What must hold for any job. A failure names its seed: `DFSIM_SEED=n DFSIM_CASES=1` runs that one again.

use dfsim_core::*;

use crate::generator::{Dice, random_job};
use crate::jobs::*;

/// Runs `check` on each seeded job that is not refused, and makes sure that most are not.
fn for_random_jobs(
    usual: u64,
    streaming: bool,
    check: impl Fn(Job) -> Result<(), Refusal> + std::panic::RefUnwindSafe,
) {
    let (mut refused, mut failed) = (0, Vec::new());
    for seed in cases(usual) {
        match std::panic::catch_unwind(|| check(random_job(seed, streaming))) {
            Ok(outcome) => refused += u64::from(outcome.is_err()),
            Err(_) => failed.push(seed),
        }
    }
    assert!(failed.is_empty(), "failed with seeds {failed:?}");
    assert!(refused * 10 <= cases(usual).count() as u64 + 10, "{refused} were refused");
}

fn check_accounts(job: &Job, run: &Run) {
    let text = format!("{run:?}");
    assert!(!text.contains("NaN") && !text.contains("(inf") && !text.contains(": inf"), "{text}");
    let busy: Seconds = run.stages.iter().map(|stage| stage.thread_time.cpu).sum();
    assert!(
        busy.0 <= run.usage.vcpu_hours * 3600.0 * 1.002 + 1e-6,
        "{busy} busy in {} h paid for",
        run.usage.vcpu_hours
    );
    if let Some(gpu) = run.gpu {
        let busy: Seconds = run.stages.iter().map(|stage| stage.thread_time.gpu).sum();
        let slots = run.usage.gpu_hours * 3600.0 * f64::from(gpu.calls_at_once) / f64::from(job.gpus().unwrap().count);
        assert!(busy.0 <= slots * 1.002 + 1e-6, "{busy} on GPUs in {} h paid for", run.usage.gpu_hours);
    }
    let Bill { total, vcpu, memory, disk, shuffle, streaming_engine, compute_units, gpu, unused_commitment } =
        run.cost_usd;
    near(vcpu + memory + disk + shuffle + streaming_engine + compute_units + gpu + unused_commitment, total, 1e-9);
    // At least one worker is paid for from its boot on, and never more than the pool's peak.
    let (hours, least) = (run.duration / Seconds::HOUR, (run.duration - run.overhead) / Seconds::HOUR);
    assert!(run.usage.vcpu_hours <= f64::from(run.vcpus_peak) * hours * (1.0 + 1e-9));
    assert!(run.cost_usd.vcpu >= 0.0 && (least <= 0.0 || run.usage.vcpu_hours > 0.0));
    assert!(run.memory.peak <= run.memory.needed);
    if run.memory.needed > Bytes::ZERO {
        near(run.memory.parts.iter().map(|part| part.bytes.0).sum(), run.memory.needed.0, 1e-3);
    }
    if job.options.vertical_scaling.is_none() && !job.options.right_fitting {
        assert!(run.memory.peak <= job.options.machine.memory);
    }
    // Each pool has at least one worker.
    assert!(run.workers_peak < job.most_workers() + run.pools.len() as u32);
    assert_eq!(run.failure.is_some(), matches!(run.outcome, Outcome::Failed | Outcome::Stalled));
    if job.is_streaming() { check_traffic(job, run) } else { check_elements(job, run) }
}

fn check_alone(job: Job) -> Result<(), Refusal> {
    let (job, run) = (&job, simulate(&job, Detail::NONE)?);
    check_accounts(job, &run);
    let detailed = simulate(job, Detail::ALL)?;
    assert!(detailed.timeline.windows(2).all(|pair| pair[0].at < pair[1].at));
    assert_eq!(Run { timeline: Vec::new(), trace: Trace::default(), ..detailed }, run, "recording changed the result");
    Ok(())
}

fn check_elements(job: &Job, run: &Run) {
    for stage in run.stages.iter().filter(|stage| stage.end.is_some()) {
        let index = job.steps.iter().position(|step| step.name == stage.origin_step).unwrap();
        let (step, counts) = (&job.steps[index], &run.steps[index]);
        let expected = match (&step.kind, stage.origin) {
            (Kind::Read(source), Origin::SplittableRead | Origin::UnsplittableRead) => source.elements,
            (Kind::Map { .. } | Kind::Write { .. }, Origin::Keys | Origin::Shards) => counts.elements_in,
            _ => continue,
        };
        near(stage.elements, expected, 1e-9);
    }
    for stage in run.stages.iter().filter(|stage| stage.start.is_some()) {
        assert!(stage.inputs.iter().all(|&input| run.stages[input].end.is_some_and(|end| Some(end) <= stage.start)));
    }
    assert!(run.outcome == Outcome::Failed || run.stages.iter().all(|stage| stage.end.is_some()));
}

fn check_traffic(job: &Job, run: &Run) {
    let Mode::Streaming { duration } = job.mode else { unreachable!() };
    let streams =
        job.steps.iter().filter_map(|step| if let Kind::Stream(stream) = &step.kind { Some(stream) } else { None });
    let arrived: f64 =
        streams.map(|stream| stream.backlog + stream.traffic.mean(Seconds::ZERO, duration) * duration.0).sum();
    let streaming = run.streaming.as_ref().unwrap();
    near(run.throughput_per_s * duration.0 + streaming.backlog_elements, arrived, 0.01);
    let read: f64 = run.stages.iter().filter(|stage| stage.origin == Origin::Stream).map(|stage| stage.elements).sum();
    assert!(run.throughput_per_s * duration.0 <= read * (1.0 + 1e-6) + 1e-3 && read <= arrived * 1.01);
    let threads = f64::from(run.workers_peak) * f64::from(run.threads_peak);
    let busy = |stage: &StageRun| stage.thread_time.total() / duration;
    assert!(run.stages.iter().map(busy).sum::<f64>() <= threads * 1.02, "more threads than the pool has");
    for stage in run.stages.iter().filter(|stage| stage.origin == Origin::Keys) {
        if let Some(Kind::Map { keys: Some(keys) }) =
            job.steps.iter().find(|it| it.name == stage.origin_step).map(|it| &it.kind)
        {
            assert!(busy(stage) <= keys.count * 1.02, "more threads than keys");
        }
    }
    assert!(streaming.latency.p50 <= streaming.latency.p95 && streaming.latency.p95 <= streaming.latency.p99);
}

#[test]
fn a_batch_job_processes_every_element_once_through_splits_retries_and_kills() {
    for_random_jobs(400, false, check_alone);
}

#[test]
fn a_streaming_job_loses_no_element_and_invents_none() {
    for_random_jobs(200, true, check_alone);
}

#[test]
fn the_jobs_of_a_fleet_keep_their_accounts_and_stay_within_its_quota() {
    for_random_jobs(100, false, |first| {
        let dice = &mut Dice::new(first.seed);
        let others: Vec<_> = (1..=dice.whole(1, 4))
            .map(|nth| random_job(first.seed + 1_000_000 * u64::from(nth), dice.chance(0.5)))
            .collect();
        let jobs: Vec<_> =
            others.into_iter().filter(|job| simulate(job, Detail::NONE).is_ok()).chain([first]).collect();
        let quota = dice.maybe(0.6, |dice| dice.whole(8, 150));
        let start = |job: &Job| if job.is_streaming() { 0.0 } else { dice.sometimes(0.6, 1.0, 3000.0) };
        let starts: Vec<_> = jobs.iter().map(start).collect();
        let fleet = together(jobs.iter().cloned().zip(starts), quota)?;
        for (job, run) in jobs.iter().zip(&fleet.runs) {
            match &run.failure {
                Some(failure) if failure.cause == Cause::QuotaExceeded => assert_eq!(run.cost_usd.vcpu, 0.0),
                _ => check_accounts(job, run),
            }
        }
        let held_at =
            |at| fleet.vcpus.iter().filter_map(|own| own.iter().rfind(|it| it.0 <= at)).map(|it| it.1).sum::<u32>();
        let most = fleet.vcpus.iter().flatten().map(|&(at, _)| held_at(at)).max().unwrap_or(0);
        assert!(quota.is_none_or(|quota| most <= quota), "{most} vCPUs under a quota of {quota:?}");
        assert!(fleet.runs.iter().all(|run| run.vcpus_peak <= most || run.duration == Seconds::ZERO));
        Ok(())
    });
}

/// On a fixed pool of like workers, with nothing that reacts to memory but the kill.
fn made_plain(mut job: Job) -> Job {
    job.steps.iter_mut().for_each(|step| step.sdk = None);
    job.sdk = Sdk::Go;
    job.model = Model::ideal(Sdk::Go);
    (job.options.autoscaling, job.options.vertical_scaling, job.options.disk.count) = (None, None, None);
    job.options.gpus = job.gpus();
    (job.options.thread_scaling, job.options.right_fitting, job.options.flexrs) = (false, false, false);
    job
}

#[test]
fn more_memory_never_causes_a_kill() {
    for_random_jobs(200, false, |job| {
        let mut job = made_plain(job);
        let before = simulate(&job, Detail::NONE)?;
        job.options.machine.memory = job.options.machine.memory.max(before.memory.needed / 0.89) * 1.01;
        let after = simulate(&job, Detail::NONE)?;
        assert_eq!(after.oom_kills, 0);
        assert!(before.oom_kills > 0 || before.duration == after.duration);
        Ok(())
    });
}

#[test]
fn doubling_every_time_doubles_the_run() {
    for_random_jobs(200, false, |job| {
        let mut job = Job { services: Vec::new(), ..made_plain(job) };
        job.steps.iter_mut().for_each(|step| (step.call, step.memory) = (None, Memory::default()));
        job.faults.retain(|fault| matches!(fault, Fault::LostWorkers { .. }));
        job.options.machine.memory = Bytes(1e15);
        let before = simulate(&job, Detail::NONE)?;
        let double = |time: &mut Seconds| *time = *time * 2.0;
        job.measured_speed *= 2.0;
        for step in &mut job.steps {
            [&mut step.wait.mean, &mut step.setup_per_process, &mut step.setup_per_instance, &mut step.bundle_time]
                .into_iter()
                .for_each(double);
            step.gpu.iter_mut().flat_map(|gpu| [&mut gpu.per_element.mean, &mut gpu.per_batch]).for_each(double);
        }
        for fault in &mut job.faults {
            if let Fault::LostWorkers { at, .. } = fault {
                double(at);
            }
        }
        [&mut job.model.progress_period, &mut job.model.min_split_gain, &mut job.options.max_runtime]
            .into_iter()
            .for_each(double);
        let after = simulate(&job, Detail::NONE)?;
        // Work that costs nothing still takes an instant, which can tip a tie one way or the other.
        assert!(
            (after.duration - before.duration * 2.0).0.abs() <= 0.05 * after.duration.0 + 1e-3,
            "{} and {}",
            before.duration,
            after.duration
        );
        Ok(())
    });
}
