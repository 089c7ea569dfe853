//! What might cure each limit. The remedies are those of Google's guides to
//! [parallelism](https://cloud.google.com/dataflow/docs/concepts/parallelism) and
//! [autoscaling](https://cloud.google.com/dataflow/docs/guides/troubleshoot-autoscaling).

use dfsim_core::{Sdk, Step};
use dfsim_scenario::PipelineOption::EnableStreamingEngine;
use dfsim_scenario::Set;

use crate::changes::{self, set, step_path};
use crate::lab::merged;
use crate::limits::Bottleneck::*;
use crate::limits::{Case, Symptom};

/// One thing to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub change: Change,
    /// The step, service or machine type that it names. Empty if none.
    pub name: String,
    /// The SDK whose terms it is in.
    pub sdk: Sdk,
}

/// A number is the new value: of workers, threads, ways, megabytes and so on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    FixedPool(u32),
    Ceiling(u32),
    Floor(u32),
    StartWith(u32),
    Autoscale(u32),
    UtilizationHint(f64),
    Threads(u32),
    FasterFamily,
    MoreMemory,
    RoomForAGuess,
    LessMemory,
    BiggerMachine,
    PrimeMemory(u32),
    VerticalScaling,
    OneProcess,
    ProcessEachVcpu,
    Disk(u32),
    Ssd,
    Fuse,
    ServiceShuffle,
    StreamingEngine,
    WorkerShuffle,
    Cache(u32),
    DeadLetter,
    ModelCopies(u32),
    Mps,
    GpuPool,
    NoGpus,
    MoreVcpusAGpu,
    Partitions(u32),
    FreeShards,
    Shards(u32),
    SplittableFormat,
    SplittableDoFn,
    ReportProgress,
    InitialSplits(u32),
    Files(u32),
    CutSlowRecords(u32),
    Salt { ways: u32, is_join: bool },
    Combine,
    HotKeyFanout(u32),
    ShardedKeys,
    FinerKey(u32),
    Reshuffle,
    NoReshuffle,
    PassReferences,
    SharedSetup,
    SharedMemory,
    LazySideInputs,
    Iterate,
    BatchSize(u32),
    EmitAsMade,
    BatchCalls(u32),
    OpenCalls(u32),
    RaiseLimits(u32),
    WaitInTurn,
}

#[derive(Clone, Debug)]
pub(super) struct Remedy {
    pub(super) action: Action,
    pub(super) set: Set,
    /// Whether people try it first, so that its failure is worth a mention.
    pub(super) is_obvious: bool,
}

/// One remedy, from its mildest form to its strongest.
pub(super) type Strengths = Vec<Remedy>;

pub(super) fn obvious(strengths: Strengths) -> Strengths {
    strengths.into_iter().map(|remedy| Remedy { is_obvious: true, ..remedy }).collect()
}

/// A remedy at each distinct whole number.
pub(super) fn at_each(amounts: impl IntoIterator<Item = f64>, remedy: impl Fn(u32) -> Strengths) -> Strengths {
    let mut amounts: Vec<u32> = amounts.into_iter().map(|amount| amount.ceil().max(1.0) as u32).collect();
    amounts.dedup();
    amounts.into_iter().flat_map(remedy).collect()
}

impl Case {
    pub(super) fn named(&self, change: Change, name: &str, set: Set) -> Strengths {
        let action =
            Action { change, name: name.into(), sdk: self.step(name).map_or(self.job.sdk, |it| self.job.sdk_of(it)) };
        Vec::from_iter((!set.is_empty()).then_some(Remedy { action, set, is_obvious: false }))
    }

    pub(super) fn option(&self, change: Change, set: Set) -> Strengths {
        self.named(change, "", set)
    }

    /// A new value for one key of a step.
    pub(super) fn key(
        &self,
        change: Change,
        step: &Step,
        key: &str,
        value: impl Into<dfsim_scenario::Value>,
    ) -> Strengths {
        self.named(change, &step.name, set(step_path(step, key), value))
    }

    /// The most promising first.
    pub(super) fn remedies(&self, symptom: &Symptom) -> Vec<Strengths> {
        let (scenario, job) = (&self.scenario, &self.job);
        let step = symptom.step.as_deref().and_then(|name| self.step(name));
        let stage = symptom.stage.map(|stage| &self.run.stages[stage]);
        let in_service = || match job.is_streaming() {
            _ if job.options.service_shuffle => Vec::new(),
            true => self.option(Change::StreamingEngine, set(EnableStreamingEngine, true)),
            false => self.option(Change::ServiceShuffle, changes::worker_shuffle(scenario, false)),
        };
        let mut all = match (symptom.kind, step, stage) {
            (kind, ..) if kind.is_memory() => self.more_room(),
            (OutOfGpuMemory, Some(step), _) => self.fewer_gpu_copies(step),
            (GpuBound, ..) => self.more_from_gpus(),
            (GpuStarved, Some(step), Some(stage)) => self.feed_gpus(step, stage),
            (GpuIdle, ..) => self.fewer_gpus(),
            (FailingElements, Some(step), _) => vec![self.key(Change::DeadLetter, step, "failure_rate", 0)],
            (LostShuffle, ..) => vec![in_service()],
            (DiskFull, ..) => vec![self.larger_disks(), in_service()],
            (TooLarge, Some(step), _) => self.smaller_items(step),
            (ThrottledService, Some(step), _) => self.fewer_calls(step),
            (SmallCache, Some(step), _) => vec![self.larger_cache(step), obvious(self.larger_pool([2.0]))],
            (CpuBound, ..) => vec![self.more_workers(), self.faster_machine(), obvious(self.more_threads(2.0))],
            (IoBound | TooFewThreads, _, Some(stage)) => self.less_waiting(step, stage),
            (GilBound, ..) => {
                vec![
                    self.option(Change::ProcessEachVcpu, changes::single_process(scenario, false)),
                    obvious(self.more_threads(2.0)),
                ]
            }
            (ModelBound, Some(step), _) => {
                let copies = [2.0, 4.0].map(|more| more * f64::from(step.model_copies.unwrap_or(1)));
                vec![
                    at_each(copies, |n| self.key(Change::ModelCopies(n), step, "model_copies", n)),
                    self.more_workers(),
                ]
            }
            (BandwidthBound, ..) if job.options.service_shuffle => vec![self.more_workers()],
            (BandwidthBound, ..) => {
                vec![
                    in_service(),
                    self.option(Change::Ssd, changes::disk_type("pd-ssd")),
                    self.larger_disks(),
                    self.more_workers(),
                ]
            }
            (SlowSetup, Some(step), _) => vec![self.shared_setup(step), obvious(self.larger_pool([2.0]))],
            (WorkerLimit | TimeLimit, ..) => vec![self.more_workers(), self.faster_machine()],
            (NotScaling | SlowScaling, ..) => self.steer_autoscaler(symptom.kind),
            (Startup, ..) => self.faster_start(),
            (Outage, Some(step), _) if !job.is_streaming() => vec![self.patience(step)],
            (Outage, ..) => vec![self.more_workers(), self.faster_machine()],
            (Overprovisioned, ..) => self.smaller_pool(),
            (SpareMemory, ..) => vec![self.less_memory()],
            (ShuffleFees, ..) => {
                vec![self.option(
                    Change::WorkerShuffle,
                    merged(&changes::worker_shuffle(scenario, true), &changes::disk_type("pd-ssd")),
                )]
            }
            (kind, Some(step), Some(stage)) => {
                let mut all = self.more_pieces(kind, step, stage);
                let caller = self.most(stage, |step, measured| step.call.map_or(0.0, |_| measured.wall_time.0));
                all.extend(caller.map(|caller| self.batched_calls(caller)));
                all.extend([self.break_fusion(stage), obvious(self.larger_pool([2.0]))]);
                all
            }
            _ => Vec::new(),
        };
        all.retain(|strengths| !strengths.is_empty());
        all
    }
}
