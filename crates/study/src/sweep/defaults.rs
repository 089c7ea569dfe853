//! What to sweep when the scenario does not say.

use dfsim_core::{Job, Sdk};
use dfsim_scenario::{Axes, Error, Scenario, Set, Value, machines};
use indexmap::IndexSet;

use dfsim_scenario::PipelineOption::{MaxNumWorkers, NumWorkers};

use super::{MACHINE_TYPE, THREADS};

/// Machine types and thread counts around the scenario's own, less those that Dataflow would refuse for it. Where it
/// takes neither, as under Prime with thread scaling, pool sizes.
pub(super) fn axes(scenario: &Scenario) -> Result<Axes, Error> {
    let job = scenario.job()?;
    let axis = |path: &str, mut values: Vec<Value>| {
        values.retain(|value| scenario.with(&Set::from([(path.into(), value.clone())])).and_then(|s| s.job()).is_ok());
        (values.len() > 1).then(|| (path.to_owned(), values))
    };
    let axes: Axes =
        [axis(MACHINE_TYPE, machine_types(&job)), axis(THREADS, thread_counts(&job))].into_iter().flatten().collect();
    if !axes.is_empty() {
        return Ok(axes);
    }
    let (path, size) = job
        .options
        .autoscaling
        .map_or((NumWorkers.name(), job.options.workers), |a| (MaxNumWorkers.name(), a.max_workers));
    Ok(axis(path, counts([size / 4, size / 2, size, size * 2, size * 4])).into_iter().collect())
}

/// The job's own type, its sibling with more memory, and common series in the size nearest its own.
fn machine_types(job: &Job) -> Vec<Value> {
    let own = &job.options.machine;
    let family = dfsim_scenario::machine(&own.name).map_or("n1", |found| found.family);
    if job.options.gpus.is_some() {
        // Those of other families do not take its GPUs.
        let sizes = machines().iter().filter(|it| it.family == family && it.machine.vcpus <= own.vcpus * 4);
        let sizes = sizes.map(|it| it.machine.name.as_str()).filter(|name| name.contains("-standard-"));
        return IndexSet::<_>::from_iter([own.name.as_str()].into_iter().chain(sizes))
            .into_iter()
            .map(Value::from)
            .collect();
    }
    let series = [&format!("{family}-highmem"), "n2-standard", "n2-highmem", "e2-standard", "t2d-standard"];
    let nearest = |series: &str| {
        let sizes = machines().iter().map(|found| &found.machine);
        let sizes = sizes.filter(|machine| machine.name.rsplit_once('-').is_some_and(|(start, _)| start == series));
        Some(sizes.min_by_key(|machine| machine.vcpus.abs_diff(own.vcpus))?.name.as_str())
    };
    let names: IndexSet<_> = [own.name.as_str()].into_iter().chain(series.into_iter().filter_map(nearest)).collect();
    names.into_iter().map(Value::from).collect()
}

/// From well below Dataflow's default to well above it, with the default and the job's own count among them.
fn thread_counts(job: &Job) -> Vec<Value> {
    let vcpus = job.options.machine.vcpus;
    let usual = match (job.is_streaming(), job.sdk) {
        (false, _) => vec![vcpus / 4, vcpus / 2, vcpus, vcpus * 2, vcpus * 4, vcpus * 8, vcpus * 16],
        (true, Sdk::Python) => vec![1, 2, 4, 6, 12, 24, 48],
        (true, _) => vec![10, 25, 50, 100, 300, 500, 1000],
    };
    counts(usual.into_iter().chain(job.options.threads))
}

fn counts(counts: impl IntoIterator<Item = u32>) -> Vec<Value> {
    let distinct: std::collections::BTreeSet<_> = counts.into_iter().filter(|&count| count > 0).collect();
    distinct.into_iter().map(Value::from).collect()
}
