//! What a simulation found. [`Run`] serialises as the JSON result; units are in the names there.

mod detail;
mod fleet;
mod stage;
mod streaming;

pub use detail::*;
pub use fleet::*;
pub use stage::*;
pub use streaming::*;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Bill, Bytes, Seconds, Usage};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    pub outcome: Outcome,
    /// Why a batch job failed, or why a streaming job stalled.
    pub failure: Option<Failure>,
    /// From submission to the end, with start-up and, in batch, shutdown.
    #[serde(rename = "duration_s")]
    pub duration: Seconds,
    /// The part of `duration` that was start-up and shutdown.
    #[serde(rename = "overhead_s")]
    pub overhead: Seconds,
    /// Source elements fully processed, per second of `duration` (streaming: of traffic).
    pub throughput_per_s: f64,
    /// The busy share of the vCPU time paid for.
    pub cpu_utilization: f64,
    pub worker: WorkerLayout,
    pub workers_peak: u32,
    pub workers_final: u32,
    /// The most vCPUs held at once, over all pools.
    pub vcpus_peak: u32,
    /// One, unless right fitting makes more. `workers_peak` and `workers_final` count them together.
    pub pools: Vec<PoolRun>,
    /// The most threads allowed on one VM.
    pub threads_peak: u32,
    /// Whether the batch autoscaler left the pool under half of its aim, because under 5% of the CPU was in use.
    pub held_by_low_cpu: bool,
    pub memory: MemoryUse,
    /// None for a job with no GPUs.
    pub gpu: Option<GpuUse>,
    /// Workers killed for memory: out of it, or thrashing in GC.
    pub oom_kills: u64,
    pub bundles: u64,
    pub splits: u64,
    pub retries: u64,
    pub usage: Usage,
    pub cost_usd: Bill,
    /// Streaming, and batch with `runs_per_day`.
    pub cost_per_month_usd: Option<f64>,
    #[serde(flatten)]
    pub streaming: Option<StreamingRun>,
    pub stages: Vec<StageRun>,
    pub steps: Vec<StepRun>,
    pub services: BTreeMap<String, ServiceRun>,
    /// Decisions and mishaps in order of time, up to a cap; `events_omitted` counts the rest.
    pub events: Vec<Event>,
    pub events_omitted: u64,
    pub assumptions: Vec<Assumption>,
    /// How much simulating this took, in units of about one batch bundle. It is the same on every computer.
    #[serde(skip)]
    pub effort: f64,
    /// Empty unless [`Detail::timeline`] asks for it.
    #[serde(skip)]
    pub timeline: Vec<Sample>,
    /// Empty unless [`Detail::trace`] asks for it.
    #[serde(skip)]
    pub trace: Trace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    KeepsUp,
    FallsBehind,
    Stalled,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    pub cause: Cause,
    pub step: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    OutOfMemory,
    GcThrashing,
    OutOfGpuMemory,
    WorkItemFailed,
    /// Calls were refused until their retries ran out, or the service is down.
    ServiceUnavailable,
    /// A worker that held shuffle data was lost.
    ShuffleDataLost,
    /// The workers' disks cannot hold the shuffle, the state or the scratch files.
    DiskFull,
    /// One element, or what one work item commits, is past a limit of the service.
    TooLarge,
    /// In a fleet, the other jobs left too few vCPUs for its first worker.
    QuotaExceeded,
    /// The job reached its time limit.
    Cancelled,
}

/// One VM, as configured.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkerLayout {
    pub machine_type: String,
    pub vcpus: u32,
    #[serde(rename = "memory_bytes")]
    pub memory: Bytes,
    pub gpus: u32,
    pub processes: u32,
    pub threads: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct GpuUse {
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// The busy share of the GPU time paid for.
    pub utilization: f64,
    /// The calls that one worker's GPUs run at once.
    pub calls_at_once: u32,
    /// On the fullest GPU, if its memory never ran out.
    #[serde(rename = "memory_needed_bytes")]
    pub memory_needed: Bytes,
    #[serde(rename = "memory_limit_bytes")]
    pub memory_limit: Bytes,
}

impl GpuUse {
    pub fn fill(&self) -> f64 {
        self.memory_needed / self.memory_limit
    }
}

/// Memory on the fullest VM.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct MemoryUse {
    #[serde(rename = "peak_bytes")]
    pub peak: Bytes,
    /// The peak that it would reach if memory never ran out.
    #[serde(rename = "needed_bytes")]
    pub needed: Bytes,
    /// The use at which that VM dies: all its memory, or less under the JVM's heap limit or Go's cap.
    #[serde(rename = "limit_bytes")]
    pub limit: Bytes,
    /// What makes up `needed`, largest first.
    pub parts: Vec<MemoryPart>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MemoryPart {
    pub scope: Scope,
    /// None for what the OS and the SDK take.
    pub step: Option<String>,
    pub copies: f64,
    /// All copies together.
    pub bytes: Bytes,
}

/// What holds a piece of memory, and so how many copies a VM has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// The OS and the idle SDK processes.
    System,
    Worker,
    Process,
    Instance,
    Bundle,
}

/// The workers that run the stages of like resource hints.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PoolRun {
    pub worker: WorkerLayout,
    /// Indices into [`Run::stages`].
    pub stages: Vec<usize>,
    pub workers_peak: u32,
    pub workers_final: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ServiceRun {
    pub peak_calls_per_s: f64,
    pub peak_elements_per_s: f64,
    pub peak_bytes_per_s: crate::BytesPerSecond,
    pub peak_connections: f64,
    /// Time during which callers were held back, outages included.
    #[serde(rename = "throttled_s")]
    pub throttled: Seconds,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    #[serde(rename = "at_s")]
    pub at: Seconds,
    pub kind: EventKind,
    /// What happened and why: "4 to 5 threads: memory 31%, CPU 22%".
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Autoscaling,
    ThreadScaling,
    VerticalScaling,
    RightFitting,
    OomKill,
    WorkerLost,
    Throttling,
    /// A service, or the job itself, goes down or comes back.
    Outage,
    /// An in-flight change of options.
    Update,
}

/// An assumed constant, or a guessed input, on which the run rests.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Assumption {
    /// The scenario path that overrides it, such as `model.boot_time`.
    pub path: String,
    pub value: String,
    pub meaning: String,
}

impl Outcome {
    /// Whether the job does what it is for.
    pub fn works(self) -> bool {
        matches!(self, Self::Succeeded | Self::KeepsUp)
    }
}

impl MemoryUse {
    /// What is needed, over the use at which the VM dies.
    pub fn fill(&self) -> f64 {
        self.needed / self.limit.max(Bytes(1.0))
    }
}

impl Scope {
    pub const ALL: [Self; 5] = [Self::System, Self::Worker, Self::Process, Self::Instance, Self::Bundle];
}
