use dfsim_scenario::Scenario;
use dfsim_study::Bottleneck::*;
use dfsim_study::plan::{OnGpus, plan};
use dfsim_study::target::Goal;

use crate::explain::first;
use crate::{IDEAL, READ, WORK, assert_near, batch, checked};

const PYTHON: &str = "job.sdk=python";

/// A million elements in Python, with a T4 on each worker.
fn inference(sets: &[&str]) -> Scenario {
    let gpu = "worker_accelerator=type:nvidia-tesla-t4;count:1;install-nvidia-driver";
    let usual =
        [PYTHON, IDEAL, gpu, "disk_size_gb=50", "job.measured_on_gpu=nvidia-tesla-t4", "step.Read.elements=1e6"];
    batch(&[READ, "{ name = 'Infer', gpu = '20 ms' }"], &[&usual, sets].concat())
}

#[test]
fn explain_tells_a_full_a_starved_and_an_idle_gpu_apart() {
    first(&inference(&[]), GpuBound);
    first(&inference(&["step.Infer.cpu=240 ms"]), GpuStarved);
    first(&inference(&["step.Infer.wait=400 ms"]), GpuStarved);
    let dies = first(&inference(&["step.Infer.memory.gpu_per_process=5 GiB"]), OutOfGpuMemory);
    let sets = |path| dies.fixes.iter().any(|fix| fix.set.contains_key(path) && fix.result.failure.is_none());
    assert!(sets("step.Infer.model_copies") && sets("experiments"));

    let idle =
        crate::explain::explained(&inference(&["step.Infer.gpu=", "job.measured_on_gpu=", "step.Infer.cpu=20 ms"]));
    let idle = idle.findings.iter().find(|finding| finding.symptom.kind == GpuIdle).expect("an idle GPU");
    assert!(idle.fixes.iter().any(|fix| fix.result.gpu.is_none()));
}

#[test]
fn a_gpu_keeps_its_headroom_too() {
    // Four copies of 3.8 GB leave 5% of 16 GB.
    let checked = checked(inference(&["step.Infer.memory.gpu_per_process=3.8 GB"]));
    let missed: Vec<_> = checked.verdicts.iter().filter(|it| !it.met).map(|it| it.goal).collect();
    assert_eq!(missed, [Goal::GpuMemory]);
}

#[test]
fn plan_takes_the_cheaper_kind_and_shows_the_other() {
    // A T4 costs as much as six or seven vCPUs, and the fastest of those do two or three times what an N1's does.
    for (on_cpu, wants_gpus) in [("4 s", true), ("40 ms", false)] {
        let found =
            plan(&inference(&[&format!("step.Infer.cpu_without_gpu={on_cpu}"), "target.deadline=4 h"]), &()).unwrap();
        let (Some(best), Some(OnGpus::Compared(Some(other)))) = (found.best, found.gpus) else { panic!("{on_cpu}") };
        assert_eq!([best.result.gpu.is_some(), other.result.gpu.is_none()], [wants_gpus; 2]);
        assert!(best.result.cost_usd.total < other.result.cost_usd.total);
    }
}

#[test]
fn a_gpu_breaks_even_at_the_ratio_of_the_prices() {
    // An n1-standard-4 costs $0.277 an hour, and $0.697 with a T4. So the T4 must do the work of 4 × 0.697 / 0.277 vCPUs.
    let sets = [PYTHON, IDEAL, "step.Work.memory.per_process=1 GiB", "plan.machine_type=['n1-standard-4']"];
    let Some(OnGpus::BreakEven(points)) = plan(&batch(&[READ, WORK], &sets), &()).unwrap().gpus else { panic!() };
    let t4 = points.iter().find(|point| point.gpu == "nvidia-tesla-t4").unwrap();
    assert_near(t4.speed_up.unwrap(), 10.06, 0.15);
}

#[test]
fn a_model_that_no_gpu_holds_has_no_break_even() {
    let sets =
        [PYTHON, IDEAL, "step.Work.memory.per_process=40 GiB", "step.Work.model_copies=1", "machine_type=n1-highmem-8"];
    let Some(OnGpus::BreakEven(points)) = plan(&batch(&[READ, WORK], &sets), &()).unwrap().gpus else { panic!() };
    assert!(!points.is_empty() && points.iter().all(|point| !point.holds_model && point.speed_up.is_none()));
}

#[test]
fn the_break_even_is_where_the_full_comparison_turns() {
    let Some(OnGpus::BreakEven(points)) = plan(&inference(&["target.deadline=4 h"]), &()).unwrap().gpus else {
        panic!()
    };
    let on_gpus = |factor: f64| {
        let time = format!("step.Infer.cpu_without_gpu={} ms", 20.0 * points[0].speed_up.unwrap() * factor);
        plan(&inference(&["target.deadline=4 h", &time]), &()).unwrap().best.unwrap().result.gpu.is_some()
    };
    assert_eq!([0.75, 1.15].map(on_gpus), [false, true]);
}

#[test]
fn plan_turns_mps_on_where_calls_leave_room() {
    let best = plan(&inference(&["step.Infer.gpu_share=0.25"]), &()).unwrap().best.unwrap();
    assert!(best.result.gpu.unwrap().calls_at_once > 1);
}

#[test]
fn a_stream_is_offered_the_gpus_that_its_peak_needs() {
    // 400 a second at 20 ms keep 8 GPUs busy.
    let stream = [
        "step.Read.rate={ mean = '250/s', peak = '400/s', period = '1 h' }",
        "job.mode=streaming",
        "step.Read.files=",
        "num_workers=3",
    ];
    let workers = first(&inference(&stream), GpuBound).fixes[0].result.workers_peak;
    assert!((8..=13).contains(&workers), "{workers}");
}

#[test]
fn hints_that_take_every_stage_name_the_workers() {
    let hint = "step.Infer.resource_hints.accelerator=type:nvidia-l4;count:1;install-nvidia-driver";
    let worker =
        crate::run(&inference(&["worker_accelerator=", "job.measured_on_gpu=nvidia-l4", hint]), &Default::default())
            .worker;
    assert_eq!((worker.machine_type.as_str(), worker.gpus), ("g2-standard-4", 1));
}
