//! What happens at a set time: faults, and in-flight updates.

use dfsim_core::{Fault, Mode, Options, Seconds, Service, Update};

use super::services;
use crate::error::Checked;
use crate::field::Field;
use crate::notes::Notes;
use crate::options::warn_of_quota;
use crate::pipeline_option::PipelineOption::{MaxNumWorkers, MinNumWorkers, UtilizationHint};

/// When each fault and update is over.
pub(super) fn ends(root: Field) -> impl Iterator<Item = Seconds> {
    let time = |entry: Field, key| entry.stated::<Seconds>(key).unwrap_or_default();
    let faults = root.list("fault").map(move |fault| time(fault, "at") + time(fault, "for"));
    faults.chain(root.list("update").map(move |update| time(update, "at")))
}

pub(super) fn faults(root: Field, services: &[Service], mode: Mode, notes: &mut Notes) -> Checked<Vec<Fault>> {
    if root.child("target").get("max_recovery").is_some() && root.list("fault").next().is_none() {
        notes.warn("`max_recovery` tests nothing without a fault. Add a [[fault]], such as `job = \"down\"`");
    }
    let fault = |node: Field| {
        let at = start(node, "fault", mode, notes)?;
        let lasts = || node.need("for", "\"10 min\"").map(|lasts| Seconds(lasts.as_number()));
        match (node.stated::<u32>("workers"), node.get("service"), node.get("job")) {
            (Some(workers), ..) => Ok(Fault::LostWorkers { at, workers }),
            (_, Some(name), _) => Ok(Fault::Outage { at, lasts: lasts()?, service: services::find(name, services)? }),
            (.., Some(_)) => Ok(Fault::JobDown { at, lasts: lasts()? }),
            _ => Err(node
                .problem("the fault does not say what goes wrong")
                .help("add `workers = 2`, a `service` and `for`, or `job = \"down\"` and `for`")),
        }
    };
    root.list("fault").map(fault).collect()
}

/// In order of time.
pub(super) fn updates(root: Field, options: &Options, mode: Mode, notes: &mut Notes) -> Checked<Vec<Update>> {
    let Some(first) = root.list("update").next() else { return Ok(Vec::new()) };
    if let Mode::Batch { .. } = mode {
        return Err(first.problem("[[update]] is for streaming jobs, and this is a batch job").help("take it out"));
    }
    if !options.service_shuffle {
        let problem = first.problem("Dataflow takes an in-flight [[update]] only with Streaming Engine");
        return Err(problem.help("set `enable_streaming_engine = true`, or take the update out"));
    }
    let read = |node| Ok((update(node, mode, notes)?, node));
    let mut updates = root.list("update").map(read).collect::<Checked<Vec<_>>>()?;
    updates.sort_by(|a, b| a.0.at.0.total_cmp(&b.0.at.0));
    // Not an error, so that one file can be set beside a fixed pool.
    let Some(limits) = options.autoscaling else {
        notes.warn("[[update]] changes nothing on a pool that does not autoscale");
        return Ok(Vec::new());
    };
    let (mut min, mut max) = (limits.min_workers, limits.max_workers);
    for (update, node) in &updates {
        (min, max) = (update.min_workers.unwrap_or(min), update.max_workers.unwrap_or(max));
        if min > max {
            let changed = node.get(MinNumWorkers).unwrap_or(node.child(MaxNumWorkers));
            let message =
                format!("after the update at {}, min_num_workers ({min}) is above max_num_workers ({max})", update.at);
            return Err(changed.problem(message).help("lower the one or raise the other"));
        }
        warn_of_quota(update.max_workers.unwrap_or(0), notes);
    }
    Ok(updates.into_iter().map(|(update, _)| update).collect())
}

fn update(node: Field, mode: Mode, notes: &mut Notes) -> Checked<Update> {
    if node.entries().all(|(key, _)| key == "at") {
        let problem = node.problem("the update changes nothing");
        return Err(problem.help("add `min_num_workers`, `max_num_workers` or `worker_utilization_hint`"));
    }
    Ok(Update {
        at: start(node, "update", mode, notes)?,
        min_workers: node.stated(MinNumWorkers),
        max_workers: node.stated(MaxNumWorkers),
        target_cpu: node.stated(UtilizationHint),
    })
}

fn start(node: Field, what: &str, mode: Mode, notes: &mut Notes) -> Checked<Seconds> {
    let at = Seconds(node.need("at", "\"20 min\"")?.as_number());
    if let Mode::Streaming { duration } = mode
        && at >= duration
    {
        notes.warn(format!("the {what} at {at} comes after the {duration} that a run shows, and counts only for its verdict. Raise `job.duration`"));
    }
    Ok(at)
}
