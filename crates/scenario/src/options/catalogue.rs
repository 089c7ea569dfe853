//! The real pipeline options, under every spelling. From Beam's `pipeline_options.py`, its Java `DataflowPipelineOptions`
//! and `SdkHarnessOptions`, its Go `dataflow.go`, and gcloud's Dataflow commands.

use std::collections::HashMap;
use std::sync::LazyLock;

use dfsim_core::Sdk;

use crate::error::folded;
use crate::format::{MAX_THREADS, MAX_TIME, MAX_WORKERS, choice, count, key, number};
use crate::shape::{Key, Shape, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionEffect {
    Modelled,
    /// It changes real results, and gets a warning.
    NotModelled,
    /// It has no bearing on time, memory or use of resources.
    None,
}

fn modelled() -> Vec<Key> {
    let megabytes = || count(0.0, 1e9);
    let goals = ["COST_OPTIMIZED", "SPEED_OPTIMIZED", "UNSPECIFIED", "FLEXRS_COST_OPTIMIZED", "FLEXRS_SPEED_OPTIMIZED"];
    vec![
        key("machine_type", Shape::Machine, "A predefined or custom Compute Engine type"),
        key("num_workers", count(0.0, MAX_WORKERS), "The pool at the start"),
        key("max_num_workers", count(0.0, MAX_WORKERS), "The autoscaler's ceiling"),
        key("autoscaling_algorithm", choice(&["NONE", "THROUGHPUT_BASED", "BASIC"]), "`NONE` fixes the pool"),
        key("number_of_worker_harness_threads", count(0.0, MAX_THREADS), "Per VM; per process in Python streaming"),
        key("disk_size_gb", count(0.0, super::disk::MAX_GB), "Each worker's disk"),
        key("worker_disk_type", Shape::Text, "pd-standard, pd-balanced, pd-ssd or hyperdisk-balanced"),
        key("disk_provisioned_throughput_mibps", count(0.0, 1e5), "A Hyperdisk's speed"),
        key("min_cpu_platform", Shape::Text, "The oldest CPU generation allowed"),
        key("flexrs_goal", choice(&goals), "`COST_OPTIMIZED` turns on FlexRS"),
        key("streaming", Shape::Switch, "Whether the job streams"),
        key("enable_streaming_engine", Shape::Switch, "Streaming Engine for Java's legacy worker"),
        key("experiments", Shape::Words, "Dataflow experiments"),
        key("dataflow_service_options", Shape::Words, "Dataflow service options"),
        key("resource_hints", Shape::Words, "Hints for the whole pipeline, such as min_ram=16GB"),
        key("min_num_workers", count(0.0, MAX_WORKERS), "Service option: the autoscaler's floor"),
        key(
            "worker_utilization_hint",
            crate::format::utilization_hint(),
            "Service option: the streaming autoscaler's target CPU",
        ),
        key(
            "max_workflow_runtime_walltime_seconds",
            count(1.0, MAX_TIME.0),
            "Service option: a batch job's time limit",
        ),
        key("max_cache_memory_usage_mb", megabytes(), "Each process's state and side-input cache"),
        key("max_cache_memory_usage_percent", number(0.0, 100.0), "Java: that cache, as a share of the heap"),
        key(
            "worker_cache_mb",
            megabytes(),
            "Java's legacy worker: the side-input cache in batch, and the state cache in streaming",
        ),
        key("streaming_side_input_cache_mb", megabytes(), "Java's legacy worker: the side-input cache in streaming"),
        key("gc_thrashing_percentage_per_period", number(1.0, 100.0), "Java: time in GC that counts as thrashing"),
    ]
}

/// Options here that are entries of `dataflow_service_options` in a real launch.
pub(super) const SERVICE_OPTIONS: [&str; 3] =
    ["min_num_workers", "worker_utilization_hint", "max_workflow_runtime_walltime_seconds"];

/// They choose only where the job runs, and so its prices.
pub(super) const PLACES: [&str; 4] = ["region", "worker_region", "worker_zone", "zone"];

const NOT_MODELLED: &str = "disk_provisioned_iops element_processing_timeout_minutes gcs_read_buffer_size_bytes \
    gcs_write_buffer_size_bytes gcs_upload_buffer_size_bytes bundle_processor_cache_timeout grouping_table_max_size_mb \
    max_bundles_from_windmill_outstanding max_bytes_from_windmill_outstanding windmill_service_commit_threads \
    unbounded_reader_max_elements unbounded_reader_max_read_time_sec unbounded_reader_max_read_time_ms \
    unbounded_reader_max_wait_for_elements_ms desired_num_unbounded_source_splits sdk_worker_parallelism \
    streaming_side_input_cache_expiration_millis num_storage_write_api_streams num_streaming_keys \
    storage_write_api_triggering_frequency_sec use_storage_write_api use_storage_write_api_at_least_once \
    use_storage_api_connection_pool";

const NO_EFFECT: &str = "runner project job_name labels label update transform_name_mapping \
    update_compatibility_version create_from_snapshot template_location dataflow_job_file dataflow_endpoint \
    temp_location staging_location dry_run no_wait_until_finish auto_unique_labels user_agent \
    service_account_email impersonate_service_account no_auth gcp_oauth_scopes dataflow_kms_key network subnetwork \
    use_public_ips no_use_public_ips sdk_container_image worker_harness_container_image \
    sdk_harness_container_image_overrides sdk_location requirements_file requirements_cache setup_file extra_package \
    extra_packages files_to_stage save_main_session no_save_main_session pickle_library beam_plugins \
    prebuild_sdk_container_engine docker_registry_push_url enable_artifact_caching environment_type environment_config \
    enable_hot_key_logging hot_key_logging_enabled default_sdk_harness_log_level sdk_harness_log_level_overrides \
    default_worker_log_level worker_log_level_overrides profile_cpu profile_memory profile_location \
    profile_sample_rate type_check_strictness type_check_additional no_pipeline_type_check allow_unsafe_triggers \
    app_name gcp_temp_location service_account dump_heap_on_oom save_heap_dumps_to_gcs_path enable_heap_dumps \
    record_jfr_on_gc_thrashing jdk_add_open_modules jdk_add_root_modules dataflow_worker_jar async execute_async \
    worker_binary cpu_profiling teardown_policy template_file_gcs_location gcs_location disable_public_ips \
    additional_user_labels launcher_machine_type";

/// Names that differ by more than letter case and separators.
const ALIASES: [(&str, &str); 8] = [
    ("worker_machine_type", "machine_type"),
    ("max_workers", "max_num_workers"),
    ("disk_type", "worker_disk_type"),
    ("disk_provisioned_throughput", "disk_provisioned_throughput_mibps"),
    ("experiment", "experiments"),
    ("additional_experiments", "experiments"),
    ("dataflow_service_option", "dataflow_service_options"),
    ("resource_hint", "resource_hints"),
];

fn others() -> impl Iterator<Item = (&'static str, OptionEffect)> {
    let not_modelled = NOT_MODELLED.split_whitespace().map(|name| (name, OptionEffect::NotModelled));
    not_modelled.chain(NO_EFFECT.split_whitespace().chain(PLACES).map(|name| (name, OptionEffect::None)))
}

pub(crate) fn shape() -> Shape {
    let others = others().map(|(name, effect)| match effect {
        OptionEffect::NotModelled => key(name, Shape::Anything, "Changes real results, and is not modelled"),
        _ if PLACES.contains(&name) => key(name, Shape::Text, "Where the job runs"),
        _ => key(name, Shape::Anything, "Has no effect on the model"),
    });
    let keys = modelled().into_iter().chain(others).collect();
    Shape::Table(Table { keys, section: true, options: true, ..Table::default() })
}

/// The standard name of a real pipeline option under any spelling, and what dfsim makes of it.
pub fn option(spelling: &str) -> Option<(&'static str, OptionEffect)> {
    static BY_SPELLING: LazyLock<HashMap<String, (&str, OptionEffect)>> = LazyLock::new(|| {
        let aliases = spellings().map(|(alias, name)| (alias, (name, OptionEffect::Modelled)));
        let all = aliases.chain(others().map(|found| (found.0, found)));
        all.map(|(spelling, found)| (folded(spelling).collect(), found)).collect()
    });
    BY_SPELLING.get(&folded(spelling).collect::<String>()).copied()
}

/// Each Python or gcloud name of a modelled option, with its standard name.
pub(crate) fn spellings() -> impl Iterator<Item = (&'static str, &'static str)> {
    modelled().into_iter().map(|key| (key.name, key.name)).chain(ALIASES)
}

/// The flag's name in an SDK, without its dashes.
pub(crate) fn spelled(name: &str, sdk: Sdk) -> String {
    match (sdk, name) {
        (Sdk::Go, "machine_type") => "worker_machine_type".into(),
        (Sdk::Go, "worker_disk_type") => "disk_type".into(),
        (Sdk::Go | Sdk::Python, _) => name.into(),
        (Sdk::Java, "machine_type") => "workerMachineType".into(),
        (Sdk::Java, "flexrs_goal") => "flexRSGoal".into(),
        (Sdk::Java, "disk_provisioned_throughput_mibps") => "diskProvisionedThroughput".into(),
        (Sdk::Java, "gc_thrashing_percentage_per_period") => "GCThrashingPercentagePerPeriod".into(),
        (Sdk::Java, _) => {
            let capital = |(place, word): (usize, &str)| match place {
                0 => word.to_owned(),
                _ => word[..1].to_uppercase() + &word[1..],
            };
            name.split('_').enumerate().map(capital).collect()
        }
    }
}
