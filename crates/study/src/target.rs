//! Whether a run meets `[target]`.

use dfsim_core::{Bytes, Failure, Outcome, Run, Seconds, WorstMoment};
use dfsim_scenario::Target;
use serde::Serialize;

use crate::confidence::{Odds, Tested};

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
    /// `memory_headroom`, on the GPUs.
    GpuMemory,
    Confidence,
}

/// One goal, held against one run.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub goal: Goal,
    pub met: bool,
    pub figure: Figure,
}

/// What was measured, beside its limit.
#[derive(Clone, Debug, PartialEq)]
pub enum Figure {
    Outcome {
        outcome: Outcome,
        failure: Option<Failure>,
        behind: Seconds,
    },
    /// A duration, a latency or a recovery. None for a recovery with no fault.
    Time {
        is: Option<Seconds>,
        limit: Seconds,
    },
    /// `simulated` is the traffic that the run's other figures cover.
    Backlog {
        worst: Option<WorstMoment>,
        simulated: Seconds,
        limit: Seconds,
    },
    Cost {
        is: f64,
        limit: f64,
        is_hourly: bool,
    },
    Vcpus {
        is: u32,
        limit: u32,
    },
    /// Those of all the jobs of a fleet.
    FleetVcpus {
        is: u32,
        limit: u32,
    },
    Memory {
        needed: Bytes,
        limit: Bytes,
        headroom: f64,
    },
    /// `odds` is None if the draws were stopped once too many had missed.
    Draws {
        odds: Option<Odds>,
        confidence: f64,
        deciding_miss: Option<Box<Verdict>>,
    },
}

impl Verdict {
    /// For too few draws that meet the target.
    pub(crate) fn of_odds(target: &Target, odds: Odds) -> Self {
        let figure = Figure::Draws { odds: Some(odds), confidence: target.confidence, deciding_miss: None };
        Self { goal: Goal::Confidence, met: false, figure }
    }

    pub(crate) fn of_draws(target: &Target, tested: &Tested) -> Self {
        let deciding = tested.deciding().and_then(|(_, run)| misses(target, run).into_iter().next());
        let figure =
            Figure::Draws { odds: tested.odds, confidence: target.confidence, deciding_miss: deciding.map(Box::new) };
        Self { goal: Goal::Confidence, met: tested.passed(), figure }
    }
}

/// Every goal of the target. A job that does not work is judged on that alone, as its other figures mean little.
pub fn verdicts(target: &Target, run: &Run) -> Vec<Verdict> {
    let verdict = |goal, met, figure| Verdict { goal, met, figure };
    let time =
        |goal, is: Option<Seconds>, limit| verdict(goal, is.is_none_or(|is| is <= limit), Figure::Time { is, limit });
    let stream = run.streaming.as_ref();
    let backlog = || {
        let (worst, limit) = (stream.and_then(|stream| stream.worst_in_own_traffic.clone()), target.backlog_limit());
        let met = worst.as_ref().is_none_or(|worst| worst.backlog <= limit);
        verdict(Goal::MaxBacklog, met, Figure::Backlog { worst, simulated: run.duration - run.overhead, limit })
    };
    if too_far_behind(run).is_some() {
        return vec![backlog()];
    }
    let behind = stream.map_or(Seconds::ZERO, |stream| stream.backlog_peak);
    let outcome = Figure::Outcome { outcome: run.outcome, failure: run.failure.clone(), behind };
    let mut all = vec![verdict(Goal::Works, run.outcome.works(), outcome)];
    if !run.outcome.works() {
        return all;
    }
    match stream {
        None => all.extend(target.deadline.map(|limit| time(Goal::Deadline, Some(run.duration), limit))),
        Some(stream) => {
            all.extend(target.max_latency.map(|limit| time(Goal::MaxLatency, Some(stream.latency.p99), limit)));
            all.extend(target.max_backlog.map(|_| backlog()));
            all.extend(target.max_recovery.map(|limit| time(Goal::MaxRecovery, stream.recovery, limit)));
        }
    }
    let (price, vcpus, memory) = (cost(run), run.vcpus_peak, &run.memory);
    let is_hourly = stream.is_some();
    all.extend(
        target
            .max_cost
            .map(|limit| verdict(Goal::MaxCost, price <= limit, Figure::Cost { is: price, limit, is_hourly })),
    );
    all.extend(
        target.max_vcpus.map(|limit| verdict(Goal::MaxVcpus, vcpus <= limit, Figure::Vcpus { is: vcpus, limit })),
    );
    let figure = Figure::Memory { needed: memory.needed, limit: memory.limit, headroom: target.memory_headroom };
    all.push(verdict(Goal::MemoryHeadroom, memory.fill() <= 1.0 - target.memory_headroom, figure));
    all.extend(run.gpu.map(|gpu| {
        let figure =
            Figure::Memory { needed: gpu.memory_needed, limit: gpu.memory_limit, headroom: target.memory_headroom };
        verdict(Goal::GpuMemory, gpu.fill() <= 1.0 - target.memory_headroom, figure)
    }));
    all
}

/// The worst moment of a job that catches up, and is said to fall behind only for `max_backlog`.
pub fn too_far_behind(run: &Run) -> Option<&WorstMoment> {
    let stream = run.streaming.as_ref().filter(|stream| stream.catches_up && run.outcome == Outcome::FallsBehind)?;
    stream.worst_in_own_traffic.as_ref()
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
fn recovery_share(target: &Target, run: &Run) -> f64 {
    let recovery = run.streaming.as_ref().and_then(|stream| stream.recovery);
    recovery.zip(target.max_recovery).map_or(0.0, |(time, limit)| time / limit)
}

/// Zero for a job with no GPUs.
pub fn gpu_fill(run: &Run) -> f64 {
    run.gpu.map_or(0.0, |gpu| gpu.fill())
}

/// USD a run; in streaming, an hour.
pub fn cost(run: &Run) -> f64 {
    run.streaming.as_ref().map_or(run.cost_usd.total, |stream| stream.cost_per_hour_usd)
}

/// How long the user waits: the duration, or in streaming the p99 latency.
pub fn wait(run: &Run) -> Seconds {
    run.streaming.as_ref().map_or(run.duration, |stream| stream.latency.p99)
}

/// How far a run is from the target, for a search to go by: the logarithm of each figure over its limit, summed. A job
/// that does not work is further than any that does.
pub(crate) fn shortfall(target: &Target, run: &Run) -> f64 {
    let over = |figure: f64, limit: Option<f64>| limit.map_or(0.0, |limit| (figure / limit).max(1.0).ln());
    let memory = [run.memory.fill(), gpu_fill(run)].map(|fill| over(fill, Some(1.0 - target.memory_headroom)));
    let memory = memory[0] + memory[1];
    let behind = run.streaming.as_ref().and_then(|stream| stream.worst_in_own_traffic.as_ref());
    if !run.outcome.works() && too_far_behind(run).is_none() {
        let done = run.stages.iter().map(|stage| stage.progress).sum::<f64>() / run.stages.len() as f64;
        let backlog = run.streaming.as_ref().map_or(0.0, |stream| (stream.backlog_peak / run.duration).ln_1p());
        return 20.0
            + if run.oom_kills > 0 || gpu_fill(run) > 1.0 { 15.0 + memory } else { backlog - done.max(1e-6).ln() };
    }
    let time = if run.streaming.is_some() { target.max_latency } else { target.deadline };
    memory
        + over(wait(run).0, time.map(|limit| limit.0))
        + over(behind.map_or(0.0, |worst| worst.backlog.0), Some(target.backlog_limit().0))
        + over(recovery_share(target, run), Some(1.0))
        + over(cost(run), target.max_cost)
        + over(run.vcpus_peak.into(), target.max_vcpus.map(f64::from))
}

/// The furthest that a stream is behind after its launch, in this run or anywhere in its own traffic.
pub fn worst_backlog(run: &Run) -> Seconds {
    let moments = run.streaming.iter().flat_map(|stream| stream.worst.iter().chain(&stream.worst_in_own_traffic));
    moments.map(|worst| worst.backlog).fold(Seconds::ZERO, Seconds::max)
}
