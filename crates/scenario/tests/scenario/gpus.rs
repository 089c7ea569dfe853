//! Expected values are from <https://cloud.google.com/dataflow/docs/gpu/use-gpus> and Compute Engine's list of GPUs.

use dfsim_core::*;

use crate::{STREAM, assert_refused, assert_warns, job, with};

const T4: &str = "worker_accelerator=type:nvidia-tesla-t4;count:1;install-nvidia-driver";
const L4: &str = "worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver";
const MPS: &str = "worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver;use_nvidia_mps";
const HINT: &str = "step.Work.resource_hints.accelerator=type:nvidia-l4;count:1;install-nvidia-driver";
const ON_L4: [&str; 2] = ["job.measured_on_gpu=nvidia-l4", "step.Work.gpu=2 ms"];

#[test]
fn every_way_to_ask_gives_the_same_workers() {
    let ways = [
        L4,
        &format!("dataflow_service_options={L4}"),
        &format!("experiments={L4}"),
        &L4.replace("worker_", "resource_hints="),
    ];
    for way in ways {
        let Job { options, prices, .. } = job(&[way]);
        assert_eq!(options.gpus, Some(Gpus { kind: "nvidia-l4", count: 1, memory: Bytes(24e9), mps: false }), "{way}");
        assert_eq!((options.machine.name.as_str(), prices.gpu_hour), ("g2-standard-4", 0.672048), "{way}");
    }
    let hinted = job(&[HINT]);
    assert_eq!((hinted.options.gpus, hinted.steps[1].hints.gpus), (None, job(&[L4]).options.gpus));
}

#[test]
fn what_dataflow_refuses_is_refused() {
    let cases = [
        (&[T4, "machine_type=n2-standard-4"][..], "n2-standard-4 does not take 1 × nvidia-tesla-t4"),
        (&[T4, "machine_type=n1-standard-64"], "1 on N1 up to 48 vCPUs"),
        (&[L4, "machine_type=n1-standard-4"], "1 on g2-standard-4"),
        (&[L4, "machine_type=g2-standard-24"], "2 on g2-standard-24"),
        (&["machine_type=g2-standard-4"], "comes with GPUs"),
        (&["worker_accelerator=type:nvidia-tesla-t4;count:3;install-nvidia-driver"], "no machine takes"),
        (&["worker_accelerator=type:nvidia-l4;count:1"], "install-nvidia-driver"),
        (&["worker_accelerator=count:1;type:nvidia-l4;install-nvidia-driver"], "starts with its `type`"),
        (&["worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver:535"], "`default` or `latest`"),
        (&["worker_accelerator=type:nvidia-l5;count:1;install-nvidia-driver"], "did you mean `nvidia-l4`"),
        (&[L4, "disk_type=pd-standard"], "pd-standard"),
        (&[L4, "job.sdk_version='2.45'", "experiments=use_runner_v2"], "2.46"),
        (&[L4, STREAM], "Runner v2"),
        (&[T4, "flexrs_goal=COST_OPTIMIZED"], "FlexRS"),
        (&[T4, "dataflow_service_options=enable_prime"], "Prime refuses"),
        (&[L4, HINT], "do not work with `worker_accelerator`"),
        (&[MPS, "job.sdk=python", "experiments=no_use_multiple_sdk_containers"], "use_nvidia_mps"),
    ];
    for (entries, expected) in cases {
        assert_refused(entries, expected);
    }
}

#[test]
fn a_time_holds_only_for_the_type_that_it_was_measured_on() {
    assert_eq!(job(&[L4, ON_L4[0], ON_L4[1]]).steps[1].gpu.unwrap().per_element.mean, Seconds(2e-3));
    assert_refused(&[L4, ON_L4[1]], "needs `measured_on_gpu`");
    assert_refused(&[T4, ON_L4[0], ON_L4[1]], "no ratio between GPU types");
    assert_warns(&with(&[L4]), "they do nothing");
}

#[test]
fn with_no_gpu_a_step_needs_its_time_on_a_cpu() {
    assert_refused(&ON_L4, "cpu_without_gpu");
    assert_refused(&[L4, "step.Work.cpu_without_gpu=1 s", "step.Work.memory.gpu_per_process=1 GB"], "needs `gpu`");
    assert_refused(&[ON_L4[0], ON_L4[1], &HINT.replace("Work", "Read")], "only other steps ask for one");
    let step = job(&[ON_L4[0], ON_L4[1], "step.Work.cpu_without_gpu=40 ms", "step.Work.memory.gpu_per_process=1 GB"])
        .steps
        .remove(1);
    assert_eq!((step.gpu, step.cpu.mean, step.memory.per_process), (None, Seconds(41e-3), Bytes(1e9)));
}

#[test]
fn hints_choose_a_current_family_unless_one_is_named() {
    let chosen =
        |more: &[&str]| job(&[&["resource_hints=['min_ram=30GB', 'cpu_count=4']"], more].concat()).options.machine.name;
    assert_eq!([chosen(&[]), chosen(&["disk_type=pd-ssd"])], ["n4-highmem-4", "n2-highmem-4"]);
    assert!(chosen(&["machine_type=e2-standard-2"]).starts_with("e2-"));
}
