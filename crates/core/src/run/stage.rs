//! What each fused stage and each step did: the evidence for what limits a job.

use serde::Serialize;

use crate::Seconds;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StageRun {
    /// The steps that run in it. A lifted combine, and a step after a Flatten, can be in several stages.
    pub steps: Vec<String>,
    /// Indices of the stages whose output it reads, side inputs included.
    pub inputs: Vec<usize>,
    /// Where its work comes from.
    pub origin: Origin,
    /// The step that `origin` belongs to. For `reshuffle_after`, the step before the Reshuffle.
    pub origin_step: String,
    /// The most bundles that ran at once.
    pub peak_parallelism: u32,
    /// The most bundles that could ever run at once, whatever the pool: files, keys, shards, partitions or elements.
    /// In streaming, one over the hottest key's share. None where nothing caps it.
    pub max_parallelism: Option<f64>,
    /// The share of its input in the largest piece that cannot be divided: a hot key, a gzip file, a shard.
    pub largest_share: f64,
    /// None if it never started, or in batch never ended.
    #[serde(rename = "start_s")]
    pub start: Option<Seconds>,
    #[serde(rename = "end_s")]
    pub end: Option<Seconds>,
    /// Input elements (after a grouping, values) that it finished.
    pub elements: f64,
    /// The share of its input that it finished.
    pub progress: f64,
    pub bundles: u64,
    pub splits: u64,
    /// In batch, a bundle that was still running at the end counts with its time so far.
    #[serde(rename = "longest_bundle_s")]
    pub longest_bundle: Seconds,
    #[serde(rename = "thread_time_s")]
    pub thread_time: ThreadTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Files that can be cut between any two elements.
    SplittableRead,
    /// Whole files, or ranges that report no progress.
    UnsplittableRead,
    Stream,
    /// A shuffle in which each key is serial.
    Keys,
    /// A write's fixed shards.
    Shards,
    /// A Reshuffle, or a collection written out because its reader could not fuse.
    Reshuffle,
}

/// Where busy threads spent their time, summed over threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ThreadTime {
    /// On a vCPU.
    pub cpu: Seconds,
    /// Ready to run with no vCPU free.
    pub cpu_queue: Seconds,
    /// Queued for Python's interpreter lock, or for a served model.
    pub lock_queue: Seconds,
    /// Waiting while a GPU works for it, and queued for one.
    pub gpu: Seconds,
    pub gpu_queue: Seconds,
    /// Blocked: the steps' own waiting, calls, storage, shuffle and state reads.
    pub wait: Seconds,
    /// Held back by a service's limits or outage.
    pub throttled: Seconds,
    /// Held back by the VM's disk or network.
    pub bandwidth_queue: Seconds,
    pub setup: Seconds,
    /// Streaming: asleep with a failed bundle, before it is tried again.
    pub retry_delay: Seconds,
    /// On slow records.
    pub slow_elements: Seconds,
    /// The part of `cpu` that went to garbage collection.
    pub gc: Seconds,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepRun {
    pub name: String,
    /// Elements in and out for the whole input; in streaming, a second at the mean traffic.
    pub elements_in: f64,
    pub elements_out: f64,
    /// Thread time in this step, as the Dataflow console's "wall time" counts it.
    #[serde(rename = "wall_time_s")]
    pub wall_time: Seconds,
    /// The part of `wall_time` on a vCPU.
    #[serde(rename = "cpu_time_s")]
    pub cpu_time: Seconds,
}

impl ThreadTime {
    pub fn total(&self) -> Seconds {
        let queued = self.cpu_queue + self.lock_queue + self.gpu_queue + self.throttled + self.bandwidth_queue;
        self.cpu + self.gpu + self.wait + queued + self.setup + self.retry_delay + self.slow_elements
    }

    pub(crate) fn times(&self, factor: f64) -> Self {
        let mut scaled = Self::default();
        scaled.add(self, factor);
        scaled
    }

    pub(crate) fn add(&mut self, other: &Self, times: f64) {
        self.cpu += other.cpu * times;
        self.cpu_queue += other.cpu_queue * times;
        self.lock_queue += other.lock_queue * times;
        self.gpu += other.gpu * times;
        self.gpu_queue += other.gpu_queue * times;
        self.wait += other.wait * times;
        self.throttled += other.throttled * times;
        self.bandwidth_queue += other.bandwidth_queue * times;
        self.setup += other.setup * times;
        self.retry_delay += other.retry_delay * times;
        self.slow_elements += other.slow_elements * times;
        self.gc += other.gc * times;
    }
}
