//! How far a result can vary: replicas under other seeds, with every value that is in doubt drawn afresh.

use dfsim_core::{Run, Seconds};
use dfsim_scenario::{Error, Scenario, Set, Target};
use rayon::prelude::*;
use serde::Serialize;

use crate::doubts::{Doubt, Doubts};
use crate::draws::Draws;
use crate::lab::{Lab, merged};
use crate::target::{cost, meets, wait};
use crate::{Odds, Progress};

pub const MAX_REPLICAS: usize = 100_000;

/// Each rate is a share of all replicas.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub replicas: usize,
    /// The paths that were drawn. With none, the replicas differ only in their seed.
    pub uncertain: Vec<String>,
    /// Of those, the one whose true value would narrow the ranges most, if any would by much. Only `run` looks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub widest: Option<Widest>,
    /// The job succeeds, or keeps up.
    pub success_rate: f64,
    /// A worker is killed for memory, whether or not the job survives it.
    pub oom_rate: f64,
    /// The batch autoscaler does not grow the pool, because its CPU is nearly idle.
    pub low_cpu_rate: f64,
    /// The job fails, or is later than `deadline` or `max_latency`. None if the target has neither.
    pub late_rate: Option<f64>,
    /// The job meets all of `[target]`.
    pub target_rate: f64,
    /// This and the next five leave out batch jobs that failed, which end early. None if all did.
    pub duration_s: Option<Band>,
    pub cost_usd: Option<Band>,
    pub throughput_per_s: Option<Band>,
    pub vcpu_hours: Option<Band>,
    pub workers_peak: Option<Band>,
    pub workers_final: Option<Band>,
    pub memory_needed_bytes: Option<Band>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_p99_s: Option<Band>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_hour_usd: Option<Band>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Widest {
    pub path: String,
    pub source: Doubt,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Band {
    pub p5: f64,
    pub p50: f64,
    pub p95: f64,
}

/// Runs `replicas` draws of the scenario under `set`, whose paths stay as given even if they are uncertain.
/// Every `set` meets the same draws, so the bands of a curve do not cross by chance.
pub fn spread(scenario: &Scenario, set: &Set, replicas: usize, progress: &dyn Progress) -> Result<Spread, Error> {
    let draws = draws_of(&scenario.with(set)?, &Doubts::new(scenario)?, replicas)?;
    Ok(Spread::of(&draws, &replicate(&Lab::new(scenario, progress), &draws, set)?))
}

pub(crate) fn draws_of(scenario: &Scenario, doubts: &Doubts, count: usize) -> Result<Draws, Error> {
    match (1..=MAX_REPLICAS).contains(&count) {
        true => Draws::new(scenario, doubts, count),
        false => Err(Error::new(format!("{count} replicas cannot be run")).with_help("ask for 1 to 100,000")),
    }
}

/// Each draw with its run. A draw that Dataflow would refuse, such as hot keys that hold more than everything, is left out.
pub(crate) fn replicate(lab: &Lab, draws: &Draws, set: &Set) -> Result<Vec<(usize, Replica)>, Error> {
    let target = lab.scenario.with(set)?.target();
    let run = |draw: usize| lab.run(&merged(&draws.set(draw), set)).map(|run| (draw, Replica::new(&target, &run)));
    let outcomes: Vec<_> = (0..draws.count).into_par_iter().with_max_len(1).map(run).collect();
    match outcomes.iter().any(Result::is_ok) {
        true => Ok(outcomes.into_iter().flatten().collect()),
        false => outcomes.into_iter().collect(),
    }
}

impl Spread {
    pub(crate) fn odds(&self) -> Odds {
        Odds { met: (self.target_rate * self.replicas as f64).round() as usize, draws: self.replicas }
    }

    pub(crate) fn of(draws: &Draws, drawn: &[(usize, Replica)]) -> Self {
        let all = || drawn.iter().map(|(_, replica)| replica);
        let rate =
            |holds: fn(&Replica) -> bool| all().filter(|replica| holds(replica)).count() as f64 / drawn.len() as f64;
        let band = |figure: fn(&Replica) -> Option<f64>| Band::of(all().filter_map(figure).collect());
        Self {
            replicas: drawn.len(),
            uncertain: draws.inputs.iter().map(|input| input.path.clone()).collect(),
            widest: None,
            success_rate: rate(|replica| replica.works),
            oom_rate: rate(|replica| replica.killed),
            low_cpu_rate: rate(|replica| replica.low_cpu),
            late_rate: drawn[0].1.late.map(|_| rate(|replica| replica.late == Some(true))),
            target_rate: rate(|replica| replica.meets),
            duration_s: band(|replica| Some(replica.complete?.0.0)),
            cost_usd: band(|replica| Some(replica.complete?.1)),
            throughput_per_s: band(|replica| Some(replica.complete?.2)),
            vcpu_hours: band(|replica| Some(replica.complete?.3)),
            workers_peak: band(|replica| Some(replica.complete?.4[0].into())),
            workers_final: band(|replica| Some(replica.complete?.4[1].into())),
            memory_needed_bytes: band(|replica| Some(replica.memory)),
            latency_p99_s: band(|replica| Some(replica.stream?.0.0)),
            cost_per_hour_usd: band(|replica| Some(replica.stream?.1)),
        }
    }
}

/// What is kept of a run, so that many replicas take little memory.
pub(crate) struct Replica {
    pub(crate) works: bool,
    /// The logarithm of its time and its cost together.
    pub(crate) size: f64,
    killed: bool,
    low_cpu: bool,
    late: Option<bool>,
    meets: bool,
    memory: f64,
    /// Duration, cost, throughput, vCPU time and workers at the peak and the end.
    complete: Option<(Seconds, f64, f64, f64, [u32; 2])>,
    /// Latency and hourly cost.
    stream: Option<(Seconds, f64)>,
}

impl Replica {
    pub(crate) fn new(target: &Target, run: &Run) -> Self {
        let (works, streaming) = (run.outcome.works(), run.streaming.is_some());
        let limit = if streaming { target.max_latency } else { target.deadline };
        Self {
            works,
            size: (wait(run).0 * cost(run)).max(f64::MIN_POSITIVE).ln(),
            killed: run.oom_kills > 0,
            low_cpu: run.held_by_low_cpu,
            late: limit.map(|limit| !works || wait(run) > limit),
            meets: meets(target, run),
            memory: run.memory.needed.0,
            complete: (works || streaming).then_some((
                run.duration,
                run.cost_usd.total,
                run.throughput_per_s,
                run.usage.vcpu_hours,
                [run.workers_peak, run.workers_final],
            )),
            stream: run.streaming.as_ref().map(|stream| (stream.latency.p99, stream.cost_per_hour_usd)),
        }
    }
}

impl Band {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let at = |share: f64| values.get((share * values.len() as f64) as usize).copied();
        Some(Self { p5: at(0.05)?, p50: at(0.5)?, p95: at(0.95)? })
    }
}
