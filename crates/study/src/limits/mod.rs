//! What limits a job, by experiment. Each limit that it may have is lifted in a simulation, and counts by what that gains.

mod suspects;
mod threads;

use std::sync::Arc;

use dfsim_core::{Cause, Job, Run, Seconds, Step};
use dfsim_scenario::{Scenario, Set, Target};
use serde::{Deserialize, Serialize};

use crate::lab::{Lab, merged};
use crate::target::{Goal, Verdict, recovers_late, shortfall, wait, worst_backlog};
pub use suspects::keys_of;
pub(crate) use suspects::{cut_slow_records, free_shards};

/// A limit counts if lifting it takes this share off a batch job's time, or off a stream's delay. That is noisier, most
/// of all where any change shifts the moments at which an autoscaler acts.
const BATCH_GAIN: f64 = 0.08;
const STREAMING_GAIN: f64 = 0.15;
const AUTOSCALED_GAIN: f64 = 0.35;
/// More workers hide many other limits for a while, so what they gain counts for this much in the ranking.
const POOL_WEIGHT: f64 = 0.5;
/// Nobody can fix a fault that the scenario states, so what slows the recovery from it goes first.
const OUTAGE_WEIGHT: f64 = 0.7;

/// What can limit a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bottleneck {
    OutOfMemory,
    LowMemory,
    OutOfGpuMemory,
    FailingElements,
    LostShuffle,
    DiskFull,
    TooLarge,
    TimeLimit,
    HotKey,
    TooFewKeys,
    TooFewPartitions,
    FusedFanout,
    UnsplittableInput,
    FixedShards,
    SlowElement,
    Stragglers,
    ThrottledService,
    SmallCache,
    Outage,
    CpuBound,
    IoBound,
    GilBound,
    ModelBound,
    GpuBound,
    GpuStarved,
    BandwidthBound,
    TooFewThreads,
    SlowSetup,
    WorkerLimit,
    NotScaling,
    SlowScaling,
    Startup,
    Overprovisioned,
    SpareMemory,
    GpuIdle,
    ShuffleFees,
    OverBudget,
    OverQuota,
}

impl std::str::FromStr for Bottleneck {
    type Err = serde::de::value::Error;

    /// From its name in JSON.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(&name.trim().to_lowercase()))
    }
}

impl Bottleneck {
    /// Whether it wastes money, where the others cost time or the job itself.
    pub fn is_waste(self) -> bool {
        matches!(self, Self::Overprovisioned | Self::SpareMemory | Self::GpuIdle | Self::ShuffleFees)
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Self::OutOfMemory | Self::LowMemory)
    }

    /// Whether more workers lift it.
    pub fn is_of_the_pool(self) -> bool {
        use Bottleneck::*;
        matches!(
            self,
            CpuBound
                | IoBound
                | GilBound
                | ModelBound
                | GpuBound
                | GpuStarved
                | BandwidthBound
                | TooFewThreads
                | WorkerLimit
                | NotScaling
                | SlowScaling
        )
    }
}

/// A job beside its run.
#[derive(Clone, Debug)]
pub struct Case {
    pub(crate) scenario: Scenario,
    pub target: Target,
    pub job: Job,
    pub run: Run,
}

#[derive(Clone, Debug)]
pub struct Symptom {
    pub kind: Bottleneck,
    /// None where the whole pool is at issue.
    pub step: Option<String>,
    /// An index into the run's stages.
    pub stage: Option<usize>,
    /// The run without this limit. None where the run shows it outright, as it does a kill for memory.
    pub lifted: Option<Arc<Run>>,
    pub case: Arc<Case>,
}

impl Case {
    /// The scenario of `lab` under `set`, whose run is `run`.
    pub(crate) fn new(lab: &Lab, set: &Set, run: Run) -> Option<Arc<Self>> {
        let scenario = lab.scenario.with(set).ok()?;
        Some(Arc::new(Self { job: scenario.job().ok()?, target: scenario.target(), scenario, run }))
    }

    pub fn step(&self, name: &str) -> Option<&Step> {
        self.job.steps.iter().find(|step| step.name == name)
    }

    /// Whether a run of this job works, and recovers in time.
    pub(crate) fn is_viable(&self, run: &Run) -> bool {
        run.outcome.works() && !recovers_late(&self.target, run)
    }

    /// The share of the job's delay, or if it does not work of its shortfall, that another run is rid of.
    pub(crate) fn gain(&self, other: &Run) -> f64 {
        match (self.is_viable(&self.run), self.is_viable(other)) {
            (true, true) => 1.0 - self.delay(other) / self.delay(&self.run),
            (true, false) => 0.0,
            (false, true) => 1.0 + 1.0 / (1.0 + self.delay(other).0.ln_1p()),
            (false, false) => 1.0 - (shortfall(&self.target, other) - shortfall(&self.target, &self.run)).exp(),
        }
    }

    /// A batch job's time. For a stream that misses `max_latency`, its p99; for another, that with its worst backlog and
    /// its time to recover.
    pub(crate) fn delay(&self, run: &Run) -> Seconds {
        let Some(stream) = &run.streaming else { return run.duration };
        match self.target.max_latency.is_some_and(|limit| self.is_viable(&self.run) && wait(&self.run) > limit) {
            true => stream.latency.p99,
            false => stream.latency.p99 + worst_backlog(run) + stream.recovery.unwrap_or_default(),
        }
    }

    pub(crate) fn least_gain(&self) -> f64 {
        match (self.job.is_streaming(), self.job.options.autoscaling.is_some() && self.is_viable(&self.run)) {
            (false, _) => BATCH_GAIN,
            (true, false) => STREAMING_GAIN,
            (true, true) => AUTOSCALED_GAIN,
        }
    }

    /// What stops the job, then the rest by what lifting each gains. It leaves out waste, which only a fix can show.
    pub(crate) fn limits(self: &Arc<Self>, lab: &Lab) -> Vec<Symptom> {
        let mut found = self.failures();
        // A job that died early says nothing reliable about its speed. But a stream's backlog can be what fills its memory.
        let has_died = !found.is_empty() && self.run.failure.is_some();
        if has_died && !(self.job.is_streaming() && found[0].kind.is_memory()) {
            return found;
        }
        let (lab, suspects) = (&lab.on(&self.scenario), self.suspects());
        let runs = lab.run_all(suspects.iter().map(|(_, lift)| lift));
        let mut gains: Vec<_> = runs.iter().map(|run| run.as_ref().map_or(0.0, |run| self.gain(run))).collect();
        if has_died {
            let cures = suspects.into_iter().zip(runs).filter_map(|((symptom, _), run)| {
                let run = run
                    .ok()
                    .filter(|run| self.is_viable(run) && run.oom_kills == 0 && !symptom.kind.is_of_the_pool())?;
                Some(Symptom { lifted: Some(Arc::new(run)), ..symptom })
            });
            return cures.chain(found).collect();
        }
        // Where no one limit stops the job, each counts that still does so once all the others are lifted.
        if !self.is_viable(&self.run) && gains.iter().all(|&gain| gain < 1.0) {
            let all_but = |kept: usize| {
                let others = suspects.iter().enumerate().filter(|(place, _)| *place != kept);
                others.fold(Set::new(), |all, (_, (_, lift))| merged(&all, lift))
            };
            let sets: Vec<_> = (0..=suspects.len()).map(all_but).collect();
            let works: Vec<_> =
                lab.run_all(&sets).into_iter().map(|run| run.is_ok_and(|run| self.is_viable(&run))).collect();
            for (place, gain) in
                gains.iter_mut().enumerate().filter(|(place, _)| works[suspects.len()] && !works[*place])
            {
                *gain = gain.max(0.0) + if suspects[place].0.kind.is_of_the_pool() { 1.0 } else { 2.0 };
            }
        }
        // Once something cures a job, or if it died, a little more progress says nothing.
        let has_died =
            !self.job.is_streaming() && self.run.failure.as_ref().is_some_and(|it| it.cause != Cause::Cancelled);
        let least = if has_died || gains.iter().any(|&gain| gain >= 1.0) { 1.0 } else { self.least_gain() };
        let tried = suspects.into_iter().zip(runs).zip(gains).filter(|(_, gain)| *gain >= least);
        let weighed = |(((symptom, _), run), gain): (((Symptom, Set), Result<Run, _>), f64)| {
            let weight = match symptom.kind {
                kind if kind.is_of_the_pool() => POOL_WEIGHT,
                Bottleneck::Outage => OUTAGE_WEIGHT,
                _ => 1.0,
            };
            (gain * weight, Symptom { lifted: run.ok().map(Arc::new), ..symptom })
        };
        let mut tried: Vec<_> = tried.map(weighed).collect();
        tried.sort_by(|a, b| b.0.total_cmp(&a.0));
        // Threads wait for what is not in the cache, so that is the same finding twice.
        let is_cached = tried.first().is_some_and(|(_, first)| first.kind == Bottleneck::SmallCache);
        found.extend(tried.into_iter().map(|(_, it)| it).filter(|it| !is_cached || it.kind != Bottleneck::IoBound));
        if let Some(failure) = self.run.failure.as_ref().filter(|_| found.is_empty()) {
            let kind = match failure.cause {
                Cause::Cancelled => Bottleneck::TimeLimit,
                Cause::ServiceUnavailable => Bottleneck::ThrottledService,
                _ => Bottleneck::FailingElements,
            };
            found.push(self.symptom(kind, failure.step.as_deref().and_then(|name| self.step(name)), None));
        }
        found
    }

    fn symptom(self: &Arc<Self>, kind: Bottleneck, step: Option<&Step>, stage: Option<usize>) -> Symptom {
        Symptom { kind, step: step.map(|step| step.name.clone()), stage, lifted: None, case: self.clone() }
    }
}

/// What lies behind a run's miss of this goal.
pub(crate) fn cause(lab: &Lab, set: &Set, run: &Run, miss: Option<&Verdict>) -> Option<Symptom> {
    let (goal, case) = (miss?.goal, Case::new(lab, set, run.clone())?);
    match goal {
        Goal::MaxCost => Some(case.symptom(Bottleneck::OverBudget, None, None)),
        Goal::MaxVcpus => Some(case.symptom(Bottleneck::OverQuota, None, None)),
        Goal::GpuMemory => case.gpu_memory(),
        Goal::MemoryHeadroom => case.memory().map(|symptom| Symptom { kind: Bottleneck::OutOfMemory, ..symptom }),
        _ => case.limits(lab).into_iter().find(|symptom| symptom.kind != Bottleneck::LowMemory),
    }
}
