//! Each pipeline option that dfsim models, described once: its meaning, names, shape and default.

use std::fmt;

use crate::limits::{MAX_DISK_GB, MAX_THREADS, MAX_TIME, MAX_WORKERS};
use crate::shape::{Key, Shape, choice, count, key, number};
use crate::words::Algorithm;

const FLEXRS_GOALS: [&str; 5] =
    ["COST_OPTIMIZED", "SPEED_OPTIMIZED", "UNSPECIFIED", "FLEXRS_COST_OPTIMIZED", "FLEXRS_SPEED_OPTIMIZED"];

macro_rules! options {
    ($(#[doc = $meaning:literal] $option:ident = $name:literal $(| $alias:literal)*: $shape:expr $(, $default:expr)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum PipelineOption {
            $(#[doc = concat!("`", $name, "`.", $meaning)] $option,)*
        }

        impl PipelineOption {
            pub(crate) const ALL: &[Self] = &[$(Self::$option),*];

            /// Its standard name, which is also its path in a scenario.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$option => $name,)*
                }
            }

            /// The option of that standard name.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$option),)*
                    _ => None,
                }
            }

            /// Names that differ from the standard one by more than letter case and separators.
            pub(crate) fn aliases(self) -> &'static [&'static str] {
                match self {
                    $(Self::$option => &[$($alias),*],)*
                }
            }

            pub(crate) fn key(self) -> Key {
                match self {
                    $(Self::$option => key($name, $shape, $meaning.trim().trim_end_matches('.'))$(.or($default))?,)*
                }
            }
        }
    };
}

options! {
    /// A predefined or custom Compute Engine type.
    MachineType = "machine_type" | "worker_machine_type": Shape::Machine;
    /// The pool at the start.
    NumWorkers = "num_workers": count(0.0, MAX_WORKERS);
    /// The autoscaler's ceiling.
    MaxNumWorkers = "max_num_workers" | "max_workers": count(0.0, MAX_WORKERS);
    /// `NONE` fixes the pool.
    AutoscalingAlgorithm = "autoscaling_algorithm": choice::<Algorithm>();
    /// Per VM; per process in Python streaming.
    HarnessThreads = "number_of_worker_harness_threads": count(0.0, MAX_THREADS);
    /// Each worker's disk.
    DiskSizeGb = "disk_size_gb": count(0.0, MAX_DISK_GB);
    /// pd-standard, pd-balanced, pd-ssd or hyperdisk-balanced.
    WorkerDiskType = "worker_disk_type" | "disk_type": Shape::Text;
    /// A Hyperdisk's speed.
    DiskThroughputMibps = "disk_provisioned_throughput_mibps" | "disk_provisioned_throughput": count(0.0, 1e5);
    /// The oldest CPU generation allowed.
    MinCpuPlatform = "min_cpu_platform": Shape::Text;
    /// `COST_OPTIMIZED` turns on FlexRS.
    FlexrsGoal = "flexrs_goal": Shape::Choice(FLEXRS_GOALS.into());
    /// Whether the job streams.
    Streaming = "streaming": Shape::Switch;
    /// Streaming Engine for Java's legacy worker.
    EnableStreamingEngine = "enable_streaming_engine": Shape::Switch;
    /// Dataflow experiments.
    Experiments = "experiments" | "experiment" | "additional_experiments": Shape::Words;
    /// Dataflow service options.
    ServiceOptions = "dataflow_service_options" | "dataflow_service_option": Shape::Words;
    /// Hints for the whole pipeline, such as min_ram=16GB.
    ResourceHints = "resource_hints" | "resource_hint": Shape::Words;
    /// Service option: the autoscaler's floor.
    MinNumWorkers = "min_num_workers": count(0.0, MAX_WORKERS);
    /// Service option: the streaming autoscaler's target CPU.
    UtilizationHint = "worker_utilization_hint": number(0.1, 0.9), 0.8;
    /// Service option: a batch job's time limit.
    MaxRuntimeSeconds = "max_workflow_runtime_walltime_seconds": count(1.0, MAX_TIME.0), 864_000;
    /// Service option: each worker's GPUs, as in type:nvidia-l4;count:1;install-nvidia-driver.
    WorkerAccelerator = "worker_accelerator": Shape::Text;
    /// Each process's state and side-input cache.
    MaxCacheMemoryUsageMb = "max_cache_memory_usage_mb": count(0.0, 1e9);
    /// Java: that cache, as a share of the heap.
    MaxCacheMemoryUsagePercent = "max_cache_memory_usage_percent": number(0.0, 100.0), 20;
    /// Java's legacy worker: the side-input cache in batch, and the state cache in streaming.
    WorkerCacheMb = "worker_cache_mb": count(0.0, 1e9), 100;
    /// Java's legacy worker: the side-input cache in streaming.
    StreamingSideInputCacheMb = "streaming_side_input_cache_mb": count(0.0, 1e9), 100;
    /// Java: time in GC that counts as thrashing.
    GcThrashingPercentage = "gc_thrashing_percentage_per_period": number(1.0, 100.0), 50;
}

impl AsRef<str> for PipelineOption {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

impl From<PipelineOption> for String {
    fn from(option: PipelineOption) -> Self {
        option.name().into()
    }
}

impl fmt::Display for PipelineOption {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
