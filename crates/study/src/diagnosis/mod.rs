//! Reads one run for what limits it. Nothing here simulates: each symptom rests on a figure that the run measured.
//! The thresholds only decide what is worth mentioning; what a fix gains is always simulated.

mod backlog;
mod failure;
mod parallelism;
mod pool;

use std::collections::{HashMap, HashSet};

use dfsim_core::{Job, Kind, Mode, Run, Seconds, StageRun, Step, StepRun, Traffic};
use serde::{Deserialize, Serialize};

use crate::backlog::{is_past_the_end, too_far_behind};
use crate::target::recovers_late;

pub(crate) use parallelism::{keys_of, usable_threads};

/// What can limit a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bottleneck {
    OutOfMemory,
    LowMemory,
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
    Outage,
    CpuBound,
    IoBound,
    GilBound,
    ModelBound,
    BandwidthBound,
    TooFewThreads,
    SlowSetup,
    WorkerLimit,
    NotScaling,
    SlowScaling,
    Startup,
    Overprovisioned,
    SpareMemory,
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
        matches!(self, Self::Overprovisioned | Self::SpareMemory | Self::ShuffleFees)
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Self::OutOfMemory | Self::LowMemory)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Symptom {
    pub kind: Bottleneck,
    /// None where the whole pool is at issue.
    pub step: Option<String>,
    /// What the run measured, as a sentence or two.
    pub evidence: String,
    /// The share of the run that it touches, for ordering. Above 1 if it stops the job.
    #[serde(skip)]
    pub(crate) weight: f64,
    /// An index into the run's stages.
    #[serde(skip)]
    pub(crate) stage: Option<usize>,
}

/// A symptom that touches less of the run than this is not mentioned.
const SIGNIFICANT: f64 = 0.08;
const FATAL: f64 = 2.0;

/// A job beside its run.
pub(crate) struct Exam<'a> {
    pub(crate) job: &'a Job,
    pub(crate) run: &'a Run,
    /// The share of memory that should stay free.
    pub(crate) headroom: f64,
    /// Streaming: whether latency needs explaining, because the job was behind or missed its target.
    late: bool,
    /// Streaming: whether it misses `max_recovery`.
    pub(crate) recovers_late: bool,
    /// The traffic's peak over its mean.
    pub(crate) peak: f64,
    steps: HashMap<&'a str, &'a Step>,
    measured: HashMap<&'a str, &'a StepRun>,
}

impl<'a> Exam<'a> {
    pub(crate) fn new(job: &'a Job, run: &'a Run, target: &dfsim_scenario::Target) -> Self {
        let recovers_late = recovers_late(target, run);
        let unseen = too_far_behind(run).is_some_and(|worst| is_past_the_end(run, worst));
        let late = run.streaming.as_ref().is_some_and(|stream| {
            (!run.outcome.works() && !unseen)
                || recovers_late
                || stream.backlog_peak > Seconds::MINUTE
                || target.max_latency.is_some_and(|limit| stream.latency.p99 > limit)
        });
        Self {
            job,
            run,
            headroom: target.memory_headroom,
            late,
            recovers_late,
            peak: peak_to_mean(job),
            steps: job.steps.iter().map(|step| (step.name.as_str(), step)).collect(),
            measured: run.steps.iter().map(|step| (step.name.as_str(), step)).collect(),
        }
    }

    /// The worst first.
    pub(crate) fn symptoms(&self) -> Vec<Symptom> {
        let mut found = self.failures();
        found.extend(self.worst_moment());
        // A job that died early says nothing reliable about its speed.
        if found.iter().all(|symptom| symptom.weight < FATAL) {
            let capped: Vec<_> = (0..self.run.stages.len()).filter_map(|stage| self.parallelism(stage)).collect();
            found.extend(self.saturation(&capped));
            found.extend(self.pool_size(&capped));
            found.extend(capped);
        }
        found.retain(|symptom| symptom.weight >= SIGNIFICANT);
        found.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        // A step can be in several stages.
        let mut seen = HashSet::new();
        found.retain(|symptom| seen.insert((symptom.kind, symptom.step.clone())));
        found
    }

    pub(crate) fn step(&self, name: &str) -> Option<&'a Step> {
        self.steps.get(name).copied()
    }

    /// A stage's steps in order, each with what it measured.
    pub(crate) fn steps_of(&self, stage: &'a StageRun) -> impl Iterator<Item = (&'a Step, &'a StepRun)> {
        stage.steps.iter().filter_map(|name| Some((self.step(name)?, *self.measured.get(name.as_str())?)))
    }

    /// The step of a stage for which `measure` is greatest, if it is above zero for any.
    pub(crate) fn most(&self, stage: &'a StageRun, measure: impl Fn(&Step, &StepRun) -> f64) -> Option<&'a Step> {
        let scored = self.steps_of(stage).map(|(step, measured)| (step, measure(step, measured)));
        scored.filter(|(_, score)| *score > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(step, _)| step)
    }

    fn is_catching_up(&self) -> bool {
        backlog(self.job) > 0.0 || !self.job.faults.is_empty()
    }

    /// The time in which the pool could work.
    fn working_time(&self) -> Seconds {
        (self.run.duration - self.run.overhead).max(Seconds(1e-9))
    }

    fn span(&self, stage: &StageRun) -> Seconds {
        match stage.start {
            _ if self.job.is_streaming() => self.working_time(),
            Some(start) => stage.end.unwrap_or(self.run.duration) - start,
            None => Seconds::ZERO,
        }
    }

    /// The threads that a stage could have had. An autoscaler shrinks the pool around a stage that cannot use it, so
    /// there this is at least what would do the stage's work in ten minutes.
    pub(crate) fn threads_for(&self, stage: &StageRun) -> f64 {
        let per_worker = f64::from(self.run.threads_peak.max(1));
        let had = f64::from(self.run.workers_peak.max(1)) * per_worker;
        if self.job.options.autoscaling.is_none() {
            return had;
        }
        let wanted = match self.job.is_streaming() {
            true => 2.0 * self.demand(stage),
            false => stage.thread_time.total() / (Seconds::MINUTE * 10.0),
        };
        wanted.ceil().min(f64::from(self.job.most_workers()) * per_worker).max(had)
    }

    /// Streaming: the threads that a stage would keep busy at the traffic's peak, if nothing held it back.
    fn demand(&self, stage: &StageRun) -> f64 {
        self.at_peak(stage, stage.thread_time.total())
    }

    /// Likewise the keys, shards or partitions.
    pub(crate) fn keys_needed(&self, stage: &StageRun) -> f64 {
        self.at_peak(stage, self.key_time(stage))
    }

    /// Streaming: a bundle holds its key while it has a thread, and then until it is committed.
    fn key_time(&self, stage: &StageRun) -> Seconds {
        let model = &self.job.model;
        let commit = if self.job.options.service_shuffle { model.commit_time } else { model.local_commit_time };
        stage.thread_time.total() + commit * stage.bundles as f64
    }

    /// How many of something a stage holds at the traffic's peak, if it held them for `time` in all.
    fn at_peak(&self, stage: &StageRun, time: Seconds) -> f64 {
        time / self.working_time() / stage.progress.clamp(1e-3, 1.0) * self.peak
    }
}

impl Symptom {
    fn new(kind: Bottleneck, step: Option<&Step>, weight: f64, evidence: String) -> Self {
        Self { kind, step: step.map(|step| step.name.clone()), evidence, weight, stage: None }
    }

    fn in_stage(self, stage: usize) -> Self {
        Self { stage: Some(stage), ..self }
    }
}

/// Elements waiting at the start.
pub(crate) fn backlog(job: &Job) -> f64 {
    job.steps.iter().map(|step| if let Kind::Stream(stream) = &step.kind { stream.backlog } else { 0.0 }).sum()
}

/// The traffic's highest rate over its mean; 1 in batch.
pub(crate) fn peak_to_mean(job: &Job) -> f64 {
    let Mode::Streaming { duration } = job.mode else { return 1.0 };
    let (mut peaks, mut means) = (0.0, 0.0);
    for step in &job.steps {
        let Kind::Stream(stream) = &step.kind else { continue };
        match &stream.traffic {
            Traffic::Wave { mean, peak, .. } => (peaks, means) = (peaks + peak, means + mean),
            Traffic::Steps(rates) => {
                let ends = rates.iter().skip(1).map(|(at, _)| at.min(duration)).chain([duration]);
                let held = rates.iter().zip(ends).filter(|((at, _), end)| end > at);
                peaks += held.clone().map(|((_, rate), _)| *rate).fold(0.0, f64::max);
                means += held.map(|((at, rate), end)| rate * ((end - *at) / duration)).sum::<f64>();
            }
        }
    }
    if means > 0.0 { peaks / means } else { 1.0 }
}
