//! Pipeline options, resolved to what they mean for the worker pool.

use crate::{Bytes, BytesPerSecond, Sdk, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub machine: Machine,
    pub gpus: Option<Gpus>,
    pub disk: Disk,
    /// The pool at the start; with no `autoscaling`, throughout. At least 1.
    pub workers: u32,
    pub autoscaling: Option<Autoscaling>,
    /// `number_of_worker_harness_threads`: per VM, except in Python streaming, where it is per SDK process.
    pub threads: Option<u32>,
    /// `no_use_multiple_sdk_containers`.
    pub single_process: bool,
    /// False for Java's legacy worker.
    pub runner_v2: bool,
    /// Dataflow Shuffle in batch, Streaming Engine in streaming. Otherwise the workers shuffle on their own disks.
    pub service_shuffle: bool,
    pub thread_scaling: bool,
    /// Prime's vertical autoscaling, where it is switched on. `machine` is the size to start from.
    pub vertical_scaling: Option<VerticalScaling>,
    /// Whether steps' resource hints get pools of their own (right fitting).
    pub right_fitting: bool,
    pub flexrs: bool,
    /// Whether a launcher VM must build the job first.
    pub flex_template: bool,
    /// `streaming_mode_at_least_once`.
    pub at_least_once: bool,
    /// Whether Streaming Engine is billed by compute unit, and not by the data processed.
    pub engine_units: bool,
    /// Each process's state and side-input cache, where an option sets it.
    pub cache: Option<CacheSize>,
    /// Java's legacy streaming worker keeps state in a cache apart, and `cache` is then for side inputs alone.
    pub legacy_state_cache: Option<Bytes>,
    /// The JVM's heap limit, where an option overrides the container's rule.
    pub max_heap: Option<Bytes>,
    /// The share of time in GC that the JVM's monitor calls thrashing; 1 switches the monitor off.
    pub gc_thrashing_share: f64,
    /// A batch job is cancelled after this long.
    pub max_runtime: Seconds,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub name: String,
    /// vCPUs that the VM sees, and is billed for.
    pub vcpus: u32,
    pub memory: Bytes,
    /// Work per vCPU while all are busy, relative to N1.
    pub speed: f64,
    pub cores: Cores,
    pub egress: BytesPerSecond,
}

/// The GPUs of one VM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gpus {
    /// As Dataflow names it: `nvidia-l4`.
    pub kind: &'static str,
    pub count: u32,
    /// Of each.
    pub memory: Bytes,
    /// NVIDIA's Multi-Process Service, under which several processes can use one at once.
    pub mps: bool,
}

/// What stands behind a vCPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cores {
    Hyperthreads,
    Whole,
    /// A shared core, which sustains this many vCPUs in all.
    Shared(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disk {
    pub size: Bytes,
    /// What one VM gets from one such disk.
    pub throughput: BytesPerSecond,
    /// One over its random reads a second.
    pub seek_time: Seconds,
    /// Streaming without Streaming Engine: the disks that the job holds whatever the pool's size, shared evenly.
    /// Otherwise none, and each worker has one.
    pub count: Option<u32>,
    /// The disk that each worker boots from beside those. Zero where its one disk serves for both.
    pub boot_size: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Autoscaling {
    pub min_workers: u32,
    pub max_workers: u32,
    /// Streaming: `worker_utilization_hint`.
    pub target_cpu: f64,
    /// Streaming: the backlog time above which the job counts as behind.
    pub backlog_threshold: Seconds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VerticalScaling {
    pub min_memory: Bytes,
    pub max_memory: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheSize {
    Fixed(Bytes),
    ShareOfHeap(f64),
}

impl Options {
    /// Dataflow's defaults on a fixed pool.
    pub fn new(machine: Machine, disk: Disk, workers: u32) -> Self {
        Self {
            machine,
            gpus: None,
            disk,
            workers,
            autoscaling: None,
            threads: None,
            single_process: false,
            runner_v2: true,
            service_shuffle: true,
            thread_scaling: false,
            vertical_scaling: None,
            right_fitting: false,
            flexrs: false,
            flex_template: false,
            at_least_once: false,
            engine_units: false,
            cache: None,
            legacy_state_cache: None,
            max_heap: None,
            gc_thrashing_share: 0.5,
            max_runtime: Seconds::DAY * 10.0,
        }
    }

    /// The JVM's heap on a VM of this much memory, as Beam's container sizes it.
    pub(crate) fn heap_limit(&self, memory: Bytes) -> Bytes {
        self.max_heap.unwrap_or((memory * 0.7).max(memory - Bytes::GIB * 32.0))
    }

    /// The threads that Dataflow runs on a VM of `vcpus`, where no option sets them.
    pub fn default_threads(&self, sdk: Sdk, streaming: bool, vcpus: u32) -> u32 {
        match (streaming, sdk) {
            (false, _) => vcpus,
            (true, Sdk::Python) => 12 * vcpus,
            (true, _) if self.runner_v2 => 500,
            (true, _) => 300,
        }
    }
}

impl Disk {
    /// What a worker's own files go on.
    pub(crate) fn local_size(&self) -> Bytes {
        if self.boot_size > Bytes::ZERO { self.boot_size } else { self.size }
    }
}

impl Autoscaling {
    /// Dataflow's defaults between these limits.
    pub fn new(min_workers: u32, max_workers: u32) -> Self {
        Self { min_workers, max_workers, target_cpu: 0.8, backlog_threshold: Seconds(15.0) }
    }
}
