//! Changes to pipeline options and steps, as sets.

use dfsim_core::{Job, Sdk, Service, Step};
use dfsim_scenario::{MachineType, Scenario, Set, Unit, Value, unset};

pub(crate) const MACHINE: &str = "machine_type";
pub(crate) const THREADS: &str = "number_of_worker_harness_threads";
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
pub(crate) fn listed(scenario: &Scenario, list: &str, name: &str, entry: Option<&str>) -> Set {
    let stated = scenario.get(list).and_then(|list| list.as_array().cloned()).unwrap_or_default();
    let is_named = |item: &Value| {
        item.as_str().and_then(|item| item.split('=').next()).is_some_and(|own| own.trim().eq_ignore_ascii_case(name))
    };
    let mut items: Vec<Value> = stated.iter().filter(|item| !is_named(item)).cloned().collect();
    items.extend(entry.map(Value::from));
    if items == stated { Set::new() } else { set(list, items) }
}

pub(crate) fn single_process(scenario: &Scenario, on: bool) -> Set {
    listed(scenario, "experiments", SINGLE_PROCESS, on.then_some(SINGLE_PROCESS))
}

/// Batch: whether the workers shuffle on their own disks.
pub(crate) fn worker_shuffle(scenario: &Scenario, on: bool) -> Set {
    listed(scenario, "experiments", "shuffle_mode", on.then_some("shuffle_mode=appliance"))
}

pub(crate) fn disk_type(name: &str) -> Set {
    set("worker_disk_type", format!("compute.googleapis.com/projects//zones//diskTypes/{name}"))
}

/// Another machine, without the options that only suited the scenario's own.
pub(crate) fn machine(scenario: &Scenario, machine: &MachineType) -> Set {
    let mut changes = set(MACHINE, machine.machine.name.as_str());
    let disk = scenario.get("worker_disk_type");
    let is_hyperdisk = disk.as_ref().and_then(Value::as_str).map(|disk| disk.to_lowercase().contains("hyperdisk"));
    if is_hyperdisk.is_some_and(|is| if is { !machine.hyperdisk } else { !machine.persistent_disk }) {
        changes.extend(disk_type(if machine.persistent_disk { "pd-ssd" } else { "hyperdisk-balanced" }));
    }
    changes
}

/// How many threads a VM gets for each one that the option asks for.
pub(crate) fn threads_per_unit(job: &Job, processes: u32) -> u32 {
    if job.is_streaming() && job.sdk == Sdk::Python { processes } else { 1 }
}

/// A fixed thread count, which rules out dynamic thread scaling.
pub(crate) fn threads(scenario: &Scenario, count: u32) -> Set {
    let mut changes = listed(scenario, "dataflow_service_options", "enable_dynamic_thread_scaling", None);
    changes.insert(THREADS.into(), count.into());
    changes
}

/// A pool of exactly this size.
pub(crate) fn fixed_pool(job: &Job, workers: u32) -> Set {
    let mut changes = set("num_workers", workers);
    if job.options.autoscaling.is_some() {
        changes.insert("autoscaling_algorithm".into(), "NONE".into());
    }
    changes
}

/// An autoscaled pool that starts at its limit.
pub(crate) fn autoscaled_pool(scenario: &Scenario, job: &Job, workers: u32) -> Set {
    let mut changes = set("num_workers", workers);
    changes.extend(ceiling(scenario, workers));
    if job.options.autoscaling.is_none() {
        changes.insert("autoscaling_algorithm".into(), "THROUGHPUT_BASED".into());
    }
    changes
}

/// The autoscaler's limit for the whole run: no update moves it, or puts the floor above it.
pub(crate) fn ceiling(scenario: &Scenario, workers: u32) -> Set {
    let mut changes = set("max_num_workers", workers);
    changes.extend(in_updates(scenario, "max_num_workers", |_| workers));
    changes.extend(in_updates(scenario, "min_num_workers", |floor| floor.min(workers)));
    changes
}

/// Changes a count of workers in each `[[update]]` that states it.
pub(crate) fn in_updates(scenario: &Scenario, option: &str, change: impl Fn(u32) -> u32) -> Set {
    let updates = scenario.get("update").and_then(|list| Some(list.as_array()?.len())).unwrap_or(0);
    let changed = |path: String| {
        let stated = Unit::Count.parse(&scenario.get(&path)?).ok()? as u32;
        (change(stated) != stated).then(|| (path, change(stated).into()))
    };
    (0..updates).filter_map(|place| changed(format!("update.{place}.{option}"))).collect()
}

/// The job's own kind of pool, at another size or limit.
pub(crate) fn pool(scenario: &Scenario, job: &Job, workers: u32) -> Set {
    let mut changes = match job.options.autoscaling {
        Some(_) if workers >= job.options.workers => ceiling(scenario, workers),
        Some(_) => autoscaled_pool(scenario, job, workers),
        None => fixed_pool(job, workers),
    };
    changes.extend(room_for(scenario, workers));
    changes
}

/// Raises a stated `max_num_workers` that is below the pool, which Dataflow would refuse.
pub(crate) fn room_for(scenario: &Scenario, workers: u32) -> Set {
    let limit = scenario.get("max_num_workers").and_then(|limit| limit.as_integer());
    if limit.is_some_and(|limit| limit < i64::from(workers)) { set("max_num_workers", workers) } else { Set::new() }
}

pub(crate) fn without(path: impl Into<String>) -> Set {
    set(path, unset())
}
