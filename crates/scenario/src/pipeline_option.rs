//! The one name in code of each pipeline option that dfsim models.

use std::fmt;

macro_rules! options {
    ($($option:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum PipelineOption {
            $(#[doc = concat!("`", $name, "`.")] $option,)*
        }

        impl PipelineOption {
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
        }
    };
}

options! {
    MachineType = "machine_type",
    NumWorkers = "num_workers",
    MaxNumWorkers = "max_num_workers",
    MinNumWorkers = "min_num_workers",
    AutoscalingAlgorithm = "autoscaling_algorithm",
    UtilizationHint = "worker_utilization_hint",
    HarnessThreads = "number_of_worker_harness_threads",
    DiskSizeGb = "disk_size_gb",
    WorkerDiskType = "worker_disk_type",
    DiskThroughputMibps = "disk_provisioned_throughput_mibps",
    MinCpuPlatform = "min_cpu_platform",
    FlexrsGoal = "flexrs_goal",
    Streaming = "streaming",
    EnableStreamingEngine = "enable_streaming_engine",
    Experiments = "experiments",
    ServiceOptions = "dataflow_service_options",
    ResourceHints = "resource_hints",
    MaxRuntimeSeconds = "max_workflow_runtime_walltime_seconds",
    MaxCacheMemoryUsageMb = "max_cache_memory_usage_mb",
    MaxCacheMemoryUsagePercent = "max_cache_memory_usage_percent",
    WorkerCacheMb = "worker_cache_mb",
    StreamingSideInputCacheMb = "streaming_side_input_cache_mb",
    GcThrashingPercentage = "gc_thrashing_percentage_per_period",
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
