//! Changes to pipeline options and steps, as sets.

use dfsim_core::{Job, LoadedFiles, Run, Service, Step};
use dfsim_scenario::PipelineOption::{self, *};
use dfsim_scenario::{Scenario, Set, Unit, Value, unset};

pub(crate) const SINGLE_PROCESS: &str = "no_use_multiple_sdk_containers";
/// Dataflow's default quota of workers a job: <https://cloud.google.com/dataflow/quotas>.
pub(crate) const MAX_WORKERS: u32 = 4000;

pub(crate) fn set(path: impl Into<String>, value: impl Into<Value>) -> Set {
    Set::from([(path.into(), value.into())])
}

pub(crate) fn step_path(step: &Step, key: &str) -> String {
    format!("step.{}.{key}", step.name)
}

pub(crate) fn service_path(service: &Service, key: &str) -> String {
    let quote = if service.name.contains('.') { "\"" } else { "" };
    format!("service.{quote}{}{quote}.{key}", service.name)
}

/// The scenario's experiments or service options, with `entry` in place of any called `name`.
pub(crate) fn listed(scenario: &Scenario, list: PipelineOption, name: &str, entry: Option<&str>) -> Set {
    let stated = scenario.get(list.name()).and_then(|list| list.as_array().cloned()).unwrap_or_default();
    let is_named = |item: &Value| {
        item.as_str().and_then(|item| item.split('=').next()).is_some_and(|own| own.trim().eq_ignore_ascii_case(name))
    };
    let mut items: Vec<Value> = stated.iter().filter(|item| !is_named(item)).cloned().collect();
    items.extend(entry.map(Value::from));
    if items == stated { Set::new() } else { set(list, items) }
}

/// None under Prime, which picks the machine.
pub(crate) fn own_machine(job: &Job) -> Option<dfsim_scenario::MachineType> {
    dfsim_scenario::machine(&job.options.machine.name).ok().filter(|_| job.prices.compute_unit.is_none())
}

/// Prime takes no machine type, but a hint.
pub(crate) fn min_ram(scenario: &Scenario, gib: u32) -> Set {
    listed(scenario, ResourceHints, "min_ram", Some(&format!("min_ram={gib}GiB")))
}

pub(crate) fn single_process(scenario: &Scenario, on: bool) -> Set {
    listed(scenario, Experiments, SINGLE_PROCESS, on.then_some(SINGLE_PROCESS))
}

/// For a job that gives up a machine with GPUs built in.
pub(crate) const PLAIN_MACHINE: &str = "n2-standard-4";

/// The workers' GPUs, as `worker_accelerator` asks for them.
pub(crate) fn accelerator(kind: &str, mps: bool) -> String {
    format!("type:{kind};count:1;install-nvidia-driver{}", if mps { ";use_nvidia_mps" } else { "" })
}

/// Turns MPS on, where the workers have it off and the steps' calls leave room for each other.
pub(crate) fn mps(job: &Job) -> Option<Set> {
    let has_room = job.steps.iter().filter_map(|step| step.gpu).all(|work| work.share <= 0.5);
    let gpus = job.options.gpus.filter(|gpus| has_room && !gpus.mps && gpus.count == 1)?;
    Some(set(WorkerAccelerator, accelerator(gpus.kind, true)))
}

/// Takes out every way of asking for GPUs. A machine that has its own must change too.
pub(crate) fn without_gpus(scenario: &Scenario, job: &Job) -> Set {
    let hinted = job.steps.iter().map(|step| step_path(step, "resource_hints.accelerator"));
    let mut changes: Set = hinted.filter(|path| scenario.get(path).is_some()).flat_map(without).collect();
    match listed(scenario, ResourceHints, "accelerator", None) {
        hint if !hint.is_empty() => changes.extend(hint),
        _ => changes.extend(job.options.gpus.iter().flat_map(|_| without(WorkerAccelerator))),
    }
    changes
}

/// Batch: whether the workers shuffle on their own disks.
pub(crate) fn worker_shuffle(scenario: &Scenario, on: bool) -> Set {
    listed(scenario, Experiments, "shuffle_mode", on.then_some("shuffle_mode=appliance"))
}

pub(crate) fn disk_type(name: &str) -> Set {
    set(WorkerDiskType, format!("compute.googleapis.com/projects//zones//diskTypes/{name}"))
}

/// Another machine, without the options that only suited the scenario's own.
pub(crate) fn machine(scenario: &Scenario, machine: &dfsim_scenario::MachineType) -> Set {
    let mut changes = set(MachineType, machine.machine.name.as_str());
    let disk = scenario.get(WorkerDiskType.name());
    let is_hyperdisk = disk.as_ref().and_then(Value::as_str).map(|disk| disk.to_lowercase().contains("hyperdisk"));
    let is_standard =
        disk.as_ref().and_then(Value::as_str).is_some_and(|disk| disk.to_lowercase().ends_with("pd-standard"));
    if is_standard && !machine.standard_disk
        || is_hyperdisk.is_some_and(|is| if is { !machine.hyperdisk } else { !machine.persistent_disk })
    {
        changes.extend(disk_type(if machine.persistent_disk { "pd-ssd" } else { "hyperdisk-balanced" }));
    }
    changes
}

/// How many threads a VM gets for each one that the option asks for.
pub(crate) fn threads_per_unit(job: &Job, run: &Run) -> u32 {
    if job.threads_are_per_process(job.sdk) { run.worker.processes.min(run.worker.vcpus) } else { 1 }
}

/// A fixed thread count, which rules out dynamic thread scaling.
pub(crate) fn threads(scenario: &Scenario, count: u32) -> Set {
    let lists = [Experiments, ServiceOptions].map(|list| listed(scenario, list, "enable_dynamic_thread_scaling", None));
    let mut changes: Set = lists.into_iter().flatten().collect();
    changes.insert(HarnessThreads.into(), count.into());
    changes
}

/// A pool of exactly this size.
pub(crate) fn fixed_pool(scenario: &Scenario, job: &Job, workers: u32) -> Set {
    let mut changes = set(NumWorkers, workers);
    changes.extend(job.options.autoscaling.map(|_| (AutoscalingAlgorithm.into(), "NONE".into())));
    // Dataflow refuses a pool above its stated limit, and without Streaming Engine holds a disk for each worker up to it.
    changes.extend(scenario.get(MaxNumWorkers.name()).map(|_| (MaxNumWorkers.into(), workers.into())));
    changes
}

pub(crate) fn autoscaled_pool(scenario: &Scenario, job: &Job, [floor, start, most]: [u32; 3]) -> Set {
    let mut changes = set(NumWorkers, start);
    changes.extend(ceiling(scenario, most));
    if job.options.autoscaling.map_or(1, |limits| limits.min_workers) != floor {
        changes.insert(MinNumWorkers.into(), floor.into());
    }
    if job.options.autoscaling.is_none() {
        changes.insert(AutoscalingAlgorithm.into(), "THROUGHPUT_BASED".into());
    }
    changes
}

/// The autoscaler's limit for the whole run: no update moves it, or puts the floor above it.
pub(crate) fn ceiling(scenario: &Scenario, workers: u32) -> Set {
    let mut changes = set(MaxNumWorkers, workers);
    changes.extend(in_updates(scenario, MaxNumWorkers, |_| workers));
    changes.extend(in_updates(scenario, MinNumWorkers, |floor| floor.min(workers)));
    changes
}

/// Changes a count of workers in each `[[update]]` that states it.
pub(crate) fn in_updates(scenario: &Scenario, option: PipelineOption, change: impl Fn(u32) -> u32) -> Set {
    let updates = scenario.get("update").and_then(|list| Some(list.as_array()?.len())).unwrap_or(0);
    let changed = |path: String| {
        let stated = Unit::Count.parse(&scenario.get(&path)?).ok()? as u32;
        (change(stated) != stated).then(|| (path, change(stated).into()))
    };
    (0..updates).filter_map(|place| changed(format!("update.{place}.{option}"))).collect()
}

/// The cache that holds a step's side inputs, or else its state.
pub(crate) fn cache(job: &Job, step: &Step, megabytes: u32) -> Set {
    let legacy =
        if job.is_streaming() && !step.side_inputs.is_empty() { StreamingSideInputCacheMb } else { WorkerCacheMb };
    set(if job.options.runner_v2 { MaxCacheMemoryUsageMb } else { legacy }, megabytes)
}

/// Empty if the service has no limit.
pub(crate) fn raised_limits(service: &Service, factor: f64) -> Set {
    let rate =
        service.elements_per_s.map(|rate| (rate, Unit::Rate)).or(service.bytes_per_s.map(|it| (it.0, Unit::Speed)));
    let limits = [
        ("rate_limit", rate),
        ("call_limit", service.calls_per_s.map(|rate| (rate, Unit::Rate))),
        ("max_connections", service.max_connections.map(|calls| (calls, Unit::Count))),
    ];
    let raised = |(key, limit): (_, Option<(f64, Unit)>)| {
        limit.map(|(limit, unit)| (service_path(service, key), unit.write(limit * factor)))
    };
    limits.into_iter().filter_map(raised).collect()
}

/// Has each step that downloads its files read them on demand.
pub(crate) fn through_fuse(job: &Job) -> Set {
    let downloads = job.steps.iter().filter(|step| matches!(step.loads, Some(LoadedFiles::Download { .. })));
    downloads.map(|step| (step_path(step, "loads.via"), "fuse".into())).collect()
}

pub(crate) fn without(path: impl Into<String>) -> Set {
    set(path, unset())
}
