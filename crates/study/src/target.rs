//! Whether a run meets `[target]`.

use dfsim_core::{Outcome, Run, Seconds, WorstMoment};
use dfsim_scenario::Target;
use serde::Serialize;

use crate::backlog::{too_far_behind, when};
use crate::words::{number, percent, usd};

/// A part of the target. That the job works is always one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    Works,
    Deadline,
    MaxLatency,
    MaxBacklog,
    MaxRecovery,
    MaxCost,
    MaxVcpus,
    MemoryHeadroom,
    Confidence,
}

/// One goal, held against one run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub goal: Goal,
    pub met: bool,
    /// The figure beside its limit: "takes 33 min; the deadline is 20 min".
    pub message: String,
}

/// Every goal of the target. A job that does not work is judged on that alone, as its other figures mean little.
pub fn verdicts(target: &Target, run: &Run) -> Vec<Verdict> {
    let verdict = |goal, met, message| Verdict { goal, met, message };
    if let Some(worst) = too_far_behind(run) {
        return vec![backlog(target, run, Some(worst))];
    }
    let mut all = vec![verdict(Goal::Works, run.outcome.works(), fate(run))];
    if !run.outcome.works() {
        return all;
    }
    match (&run.streaming, target.deadline, target.max_latency) {
        (None, Some(deadline), _) => {
            let message = format!("takes {}; the deadline is {deadline}", run.duration);
            all.push(verdict(Goal::Deadline, run.duration <= deadline, message));
        }
        (Some(stream), _, Some(limit)) => {
            let message = format!("has a p99 latency of {}; the limit is {limit}", stream.latency.p99);
            all.push(verdict(Goal::MaxLatency, stream.latency.p99 <= limit, message));
        }
        _ => {}
    }
    if let Some(stream) = &run.streaming {
        all.extend(target.max_backlog.map(|_| backlog(target, run, stream.worst_in_own_traffic.as_ref())));
        all.extend(target.max_recovery.map(|limit| {
            let message = match stream.recovery {
                Some(time) => format!("takes {time} to catch up after a fault; the limit is {limit}"),
                None => "meets no fault, so `target.max_recovery` is not put to the test".into(),
            };
            verdict(Goal::MaxRecovery, !recovers_late(target, run), message)
        }));
    }
    if let Some(limit) = target.max_cost {
        let unit = if run.streaming.is_some() { " an hour" } else { "" };
        let message = format!("costs {}{unit}; the limit is {}", usd(cost(run)), usd(limit));
        all.push(verdict(Goal::MaxCost, cost(run) <= limit, message));
    }
    if let Some(quota) = target.max_vcpus.map(f64::from) {
        let message = format!("uses {} vCPUs; the quota is {}", number(peak_vcpus(run)), number(quota));
        all.push(verdict(Goal::MaxVcpus, peak_vcpus(run) <= quota, message));
    }
    let (memory, wanted) = (&run.memory, percent(target.memory_headroom));
    let message = format!("needs {} of {} a worker; {wanted} must stay free", memory.needed, memory.limit);
    all.push(verdict(Goal::MemoryHeadroom, run.memory.fill() <= 1.0 - target.memory_headroom, message));
    all
}

/// The goals that a run misses.
pub fn misses(target: &Target, run: &Run) -> Vec<Verdict> {
    verdicts(target, run).into_iter().filter(|verdict| !verdict.met).collect()
}

pub(crate) fn meets(target: &Target, run: &Run) -> bool {
    verdicts(target, run).iter().all(|verdict| verdict.met)
}

pub(crate) fn recovers_late(target: &Target, run: &Run) -> bool {
    recovery_share(target, run) > 1.0
}

/// The time to catch up after a fault, over the time allowed. Zero if there is no fault or no limit.
pub(crate) fn recovery_share(target: &Target, run: &Run) -> f64 {
    let recovery = run.streaming.as_ref().and_then(|stream| stream.recovery);
    recovery.zip(target.max_recovery).map_or(0.0, |(time, limit)| time / limit)
}

fn backlog(target: &Target, run: &Run, worst: Option<&WorstMoment>) -> Verdict {
    let limit = target.backlog_limit();
    let behind = match worst {
        Some(worst) => {
            format!("is {} behind its own traffic {}, and catches up later", worst.backlog, when(run, worst))
        }
        None => "is never behind its own traffic".into(),
    };
    Verdict {
        goal: Goal::MaxBacklog,
        met: worst.is_none_or(|worst| worst.backlog <= limit),
        message: format!("{behind}; the limit is {limit}, which `target.max_backlog` sets"),
    }
}

fn fate(run: &Run) -> String {
    let why = run.failure.as_ref().map(|failure| format!(": {}", failure.message)).unwrap_or_default();
    match (run.outcome, &run.streaming) {
        (Outcome::Succeeded, _) => "succeeds".into(),
        (Outcome::KeepsUp, _) => "keeps up".into(),
        (Outcome::FallsBehind, Some(stream)) => format!("falls behind, by up to {}", stream.backlog_peak),
        (Outcome::Stalled, _) => format!("stalls{why}"),
        _ => format!("fails{why}"),
    }
}

/// USD a run; in streaming, an hour.
pub fn cost(run: &Run) -> f64 {
    run.streaming.as_ref().map_or(run.cost_usd.total, |stream| stream.cost_per_hour_usd)
}

/// How long the user waits: the duration, or in streaming the p99 latency.
pub fn wait(run: &Run) -> Seconds {
    run.streaming.as_ref().map_or(run.duration, |stream| stream.latency.p99)
}

pub(crate) fn peak_vcpus(run: &Run) -> f64 {
    run.vcpus_peak.into()
}
