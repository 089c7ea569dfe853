//! What a streaming run found. Moments count from the start of traffic, as a scenario's rates and faults do.

use serde::Serialize;

use crate::{Bytes, CommitmentUse, Seconds};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct StreamingRun {
    /// After the launch, or of the whole run if the launch fills it.
    #[serde(rename = "latency_s")]
    pub latency: Latency,
    /// Whether some of it counts from the moment that a window closes or fires, and not from an element's arrival.
    pub latency_from_window_close: bool,
    /// The mean rate of arrival.
    pub input_per_s: f64,
    /// Arrived and not fully processed at the end.
    pub backlog_elements: f64,
    /// The greatest age that the oldest unprocessed element reached, for any reason.
    #[serde(rename = "backlog_peak_s")]
    pub backlog_peak: Seconds,
    /// From the largest backlog until it was gone, projected past the end if it is still shrinking.
    /// None if the job was never behind, or is not catching up.
    #[serde(rename = "backlog_clear_s")]
    pub backlog_clear: Option<Seconds>,
    /// The worst moment of this run after the launch. None if the job was never behind then.
    pub worst: Option<WorstMoment>,
    /// The same under the job's own traffic, with no fault and no stated backlog. It covers the whole of the traffic,
    /// so it can lie past the end of a short run. [`Job::max_backlog`](crate::Job::max_backlog) limits it.
    pub worst_in_own_traffic: Option<WorstMoment>,
    /// Whether every backlog is worked off in the end. A job that falls behind only by `max_backlog` does catch up.
    pub catches_up: bool,
    /// The longest time from the end of a fault until the job has caught up, projected past the end of the run if need
    /// be. None if no fault began, or if the job does not catch up.
    #[serde(rename = "recovery_s")]
    pub recovery: Option<Seconds>,
    pub launch: Launch,
    /// The most that windows and stateful steps held.
    #[serde(rename = "window_state_peak_bytes")]
    pub window_state_peak: Bytes,
    /// Values that come after their window's allowed lateness, at the mean traffic.
    pub dropped_late_per_s: f64,
    /// Steps whose batches never fill.
    pub short_batches: Vec<ShortBatch>,
    /// Over the same time as `latency`.
    pub cost_per_hour_usd: f64,
    /// The length of that time, whose traffic a monthly cost repeats.
    #[serde(rename = "cost_period_s")]
    pub cost_period: Seconds,
    pub commitment: Option<CommitmentUse>,
    /// The highest steady rate that the pool sustains. It takes many runs, so a sweep fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity_per_s: Option<f64>,
}

/// Over finished elements; all zero if there were none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Latency {
    pub mean: Seconds,
    pub p50: Seconds,
    pub p95: Seconds,
    pub p99: Seconds,
}

/// From the start of traffic until the DoFns are set up, the pool has found its size, and the backlog that built up
/// meanwhile is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Launch {
    /// Zero for a job that is settled from its first element.
    #[serde(rename = "duration_s")]
    pub duration: Seconds,
    /// False if the run ended first.
    pub settled: bool,
    #[serde(rename = "backlog_peak_s")]
    pub backlog_peak: Seconds,
    /// From submission.
    pub cost_usd: f64,
}

/// When a job was furthest behind, and why.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorstMoment {
    #[serde(rename = "at_s")]
    pub at: Seconds,
    /// The age of the oldest unprocessed element.
    #[serde(rename = "backlog_s")]
    pub backlog: Seconds,
    pub cause: BacklogCause,
    /// The service, for `Outage` and `Throttling`. For `Keys` and `Retries`, the step.
    pub name: Option<String>,
}

/// What held the job back for most of the time in which a backlog built up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BacklogCause {
    /// The vCPUs, interpreters, GPUs or links of a pool that cannot grow were full.
    Workers,
    /// The harness threads of a pool that cannot grow were all busy, and mostly waiting.
    Threads,
    /// The pool was too small until the autoscaler had acted and the new workers had started.
    Autoscaling,
    /// A stage's keys or partitions were all busy.
    Keys,
    Throttling,
    Outage,
    JobDown,
    /// Workers were lost, or replaced, and the new ones were starting.
    WorkersStarting,
    OutOfMemory,
    Retries,
    /// DoFns were being set up.
    Setup,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ShortBatch {
    pub step: String,
    pub batch_size: f64,
    /// The elements in a mean batch.
    pub mean_size: f64,
    pub cause: ShortBatchCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ShortBatchCause {
    /// A batch ends with its bundle, and the bundles are smaller.
    SmallBundles,
    /// `max_buffering` sends each key's batch on before it is full.
    MaxBuffering,
    /// With no `max_buffering`, a key gets too few elements to fill a batch while the job runs.
    SlowKeys,
}
