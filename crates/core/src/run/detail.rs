//! What a run records only when asked, for charts and traces. Asking never changes the result.

use crate::{Bytes, Seconds};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    pub timeline: bool,
    pub trace: bool,
}

impl Detail {
    pub const NONE: Self = Self { timeline: false, trace: false };
    pub const ALL: Self = Self { timeline: true, trace: true };
}

/// The pool over the interval that ends `at`. A timeline has a few hundred at most, evenly spaced but for the last.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub at: Seconds,
    /// VMs being paid for.
    pub workers: f64,
    /// Threads allowed on the workers that take work.
    pub threads: f64,
    pub busy_threads: f64,
    pub cpu_utilization: f64,
    pub gpu_utilization: f64,
    /// Batch: input elements a second, over all running stages. Streaming: source elements fully processed.
    pub throughput_per_s: f64,
    /// The fullest VM at its fullest, in the order of [`Scope::ALL`](crate::Scope::ALL).
    pub memory: [Bytes; 5],
    /// That VM's memory, which vertical autoscaling and right fitting change.
    pub machine_memory: Bytes,
    /// This and the rest are zero in batch.
    pub input_per_s: f64,
    pub backlog_elements: f64,
    /// The age of the oldest unprocessed element.
    pub backlog: Seconds,
    /// The mean latency of the elements that finished.
    pub latency: Seconds,
}

/// Bundles on threads. A large job keeps its first workers, its stragglers, and joins runs of short bundles.
/// Streaming has spans only under `model.exact`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    pub spans: Vec<Span>,
    /// Bundles that no span covers.
    pub omitted: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub worker: u32,
    pub thread: u32,
    /// An index into [`Run::stages`](crate::Run::stages).
    pub stage: u32,
    pub start: Seconds,
    pub end: Seconds,
    /// Bundles in a row that the span stands for.
    pub bundles: u32,
    /// Whether rebalancing made this bundle from the rest of a straggler.
    pub residual: bool,
    /// Whether it threw, died with its worker, or was still running when the job ended.
    pub failed: bool,
}
