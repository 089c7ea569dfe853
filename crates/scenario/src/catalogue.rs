//! The real pipeline options, under every spelling. From Beam's `pipeline_options.py`, its Java `DataflowPipelineOptions`
//! and `SdkHarnessOptions`, its Go `dataflow.go`, and gcloud's Dataflow commands.

use std::collections::HashMap;
use std::sync::LazyLock;

use dfsim_core::Sdk;

use crate::error::folded;
use crate::pipeline_option::PipelineOption::{self, *};
use crate::shape::{Shape, Table, key};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionEffect {
    Modelled,
    /// It changes real results, and gets a warning.
    NotModelled,
    /// It has no bearing on time, memory or use of resources.
    None,
}

/// Options here that are entries of `dataflow_service_options` in a real launch.
pub(crate) const SERVICE_OPTIONS: [PipelineOption; 4] =
    [MinNumWorkers, UtilizationHint, MaxRuntimeSeconds, WorkerAccelerator];

/// They choose only where the job runs, and so its prices.
const PLACES: [&str; 4] = ["region", "worker_region", "worker_zone", "zone"];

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
    let keys = PipelineOption::ALL.iter().map(|option| option.key()).chain(others).collect();
    Shape::Table(Table { keys, section: true, spelling: Some(|name| Some(option(name)?.0)), ..Table::default() })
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

pub(crate) fn is_place(spelling: &str) -> bool {
    option(spelling).is_some_and(|(name, _)| PLACES.contains(&name))
}

/// Each Python or gcloud name of a modelled option, with its standard name.
pub(crate) fn spellings() -> impl Iterator<Item = (&'static str, &'static str)> {
    let all = || PipelineOption::ALL.iter();
    let aliases = all().flat_map(|option| option.aliases().iter().map(|alias| (*alias, option.name())));
    all().map(|option| (option.name(), option.name())).chain(aliases)
}

/// The flag's name in an SDK, without its dashes.
pub(crate) fn spelled(name: &str, sdk: Sdk) -> String {
    match (sdk, PipelineOption::named(name)) {
        (Sdk::Go, Some(MachineType)) => "worker_machine_type".into(),
        (Sdk::Go, Some(WorkerDiskType)) => "disk_type".into(),
        (Sdk::Go | Sdk::Python, _) => name.into(),
        (Sdk::Java, Some(MachineType)) => "workerMachineType".into(),
        (Sdk::Java, Some(FlexrsGoal)) => "flexRSGoal".into(),
        (Sdk::Java, Some(DiskThroughputMibps)) => "diskProvisionedThroughput".into(),
        (Sdk::Java, Some(GcThrashingPercentage)) => "GCThrashingPercentagePerPeriod".into(),
        (Sdk::Java, _) => {
            let capital = |(place, word): (usize, &str)| match place {
                0 => word.to_owned(),
                _ => word[..1].to_uppercase() + &word[1..],
            };
            name.split('_').enumerate().map(capital).collect()
        }
    }
}
