//! Entries of `experiments` and `dataflow_service_options`. Dataflow takes most in either list, so both are read as one.

use crate::catalogue::SERVICE_OPTIONS;
use crate::error::{Checked, nearest};
use crate::field::Field;
use crate::format;
use crate::node::Node;
use crate::notes::Notes;
use crate::pipeline_option::PipelineOption::{self, *};

pub(crate) const LISTS: [PipelineOption; 2] = [Experiments, ServiceOptions];

pub(crate) const RUNNER_V2_ON: &[&str] =
    &["use_runner_v2", "use_unified_worker", "beam_fn_api", "use_portable_job_submission", "enable_portable_runner"];
pub(crate) const RUNNER_V2_OFF: &[&str] = &[
    "disable_runner_v2",
    "disable_runner_v2_until_2023",
    "disable_runner_v2_until_v2.50",
    "disable_prime_runner_v2",
    "disable_portable_runner",
    "enable_streaming_java_runner",
];
pub(crate) const ENGINE_ON: &[&str] = &[EnableStreamingEngine.name(), "enable_windmill_service"];
pub(crate) const ENGINE_OFF: &[&str] = &["disable_streaming_engine"];
pub(crate) const ONE_PROCESS: &[&str] = &["no_use_multiple_sdk_containers"];
pub(crate) const MANY_PROCESSES: &[&str] = &["use_multiple_sdk_containers"];

pub(crate) const AT_LEAST_ONCE: &str = "streaming_mode_at_least_once";
pub(crate) const EXACTLY_ONCE: &str = "streaming_mode_exactly_once";
pub(crate) const ENGINE_UNITS: &str = "enable_streaming_engine_resource_based_billing";

const OPPOSITES: [[&[&str]; 2]; 4] = [
    [RUNNER_V2_ON, RUNNER_V2_OFF],
    [ENGINE_ON, ENGINE_OFF],
    [ONE_PROCESS, MANY_PROCESSES],
    [&[AT_LEAST_ONCE], &[EXACTLY_ONCE]],
];

const MODELLED: &[&str] = &[
    "shuffle_mode",
    AT_LEAST_ONCE,
    "enable_dynamic_thread_scaling",
    "enable_prime",
    "enable_batch_vmr",
    "enable_vertical_memory_autoscaling",
    "disable_vertical_memory_autoscaling",
    "enable_streaming_rightfitting",
    "enable_latency_tier_lightweight_update",
    MinCpuPlatform.name(),
    "state_cache_size",
    "streaming_boot_disk_size_gb",
    "set_recommended_max_xmx",
    ENGINE_UNITS,
];

const NO_EFFECT: &[&str] = &[
    "upload_graph",
    "enable_data_sampling",
    "use_unsupported_python_version",
    "enable_google_cloud_profiler",
    "enable_google_cloud_heap_sampling",
    "enable_hot_key_logging",
    "enable_stackdriver_agent_metrics",
    "enable_secure_boot",
    "enable_lineage",
    "enable_preflight_validation",
    "block_project_ssh_keys",
    "use_network_tags",
    "use_network_tags_for_flex_templates",
    "use_fastavro",
    EXACTLY_ONCE,
    "automatically_use_created_reservation",
];

/// Each with what the answer does in its place.
const NOT_MODELLED: &[(&str, &str)] = &[
    ("map_task_backup_mode", "no straggler gets a backup task"),
    ("max_num_accelerators", "only `max_num_workers` limits a pool with GPUs"),
    ("auto_vm_selection_machine_families", "hints choose N4, unless a `machine_type` names another family"),
    ("gcsfuse_buckets", "a step reads through FUSE only if it has `loads = { size = ..., via = \"fuse\" }`"),
    ("data_buffer_time_limit_ms", "output buffers are those of `model.bundle_buffer`"),
    ("data_buffer_size_limit", "output buffers are those of `model.bundle_buffer`"),
    ("enable_confidential_compute", "workers have the speed and price of plain ones"),
];

#[derive(Clone, Copy)]
pub(crate) struct Features<'a> {
    options: Field<'a>,
    lists: [&'a [Node]; 2],
}

/// `shuffle_mode=service` as its name and value. The value is empty where there is none.
pub(crate) fn split(entry: &Node) -> (&str, &str) {
    let (name, value) = entry.as_text().split_once('=').unwrap_or((entry.as_text(), ""));
    (name.trim(), value.trim())
}

fn known() -> impl Iterator<Item = &'static str> {
    let lists = OPPOSITES.into_iter().flatten().chain([MODELLED, NO_EFFECT]);
    lists
        .flatten()
        .copied()
        .chain(SERVICE_OPTIONS.map(PipelineOption::name))
        .chain(NOT_MODELLED.iter().map(|(name, _)| *name))
}

/// Whether dfsim knows this experiment or service option by name.
pub fn is_known(name: &str) -> bool {
    known().any(|other| other.eq_ignore_ascii_case(name))
}

/// Whether a later entry takes the place of an earlier one.
pub(crate) fn overrides(later: &Node, earlier: &Node) -> bool {
    let (later, earlier) = (split(later).0, split(earlier).0);
    let opposite = |[on, off]: [&[&str]; 2]| {
        (on.contains(&later) && off.contains(&earlier)) || (off.contains(&later) && on.contains(&earlier))
    };
    later == earlier || OPPOSITES.into_iter().any(opposite)
}

impl<'a> Features<'a> {
    pub(crate) fn of(options: Field<'a>) -> Self {
        Self { options, lists: LISTS.map(|list| options.child(list).items()) }
    }

    fn entries(self) -> impl DoubleEndedIterator<Item = &'a Node> {
        self.lists[0].iter().chain(self.lists[1])
    }

    /// The last entry of one of these names.
    pub(crate) fn find(self, names: &[&str]) -> Option<&'a Node> {
        self.entries().rfind(|entry| names.iter().any(|name| name.eq_ignore_ascii_case(split(entry).0)))
    }

    /// A switch, which `name=false` leaves off.
    pub(crate) fn on(self, name: &str) -> Option<&'a Node> {
        self.find(&[name]).filter(|entry| !split(entry).1.eq_ignore_ascii_case("false"))
    }

    /// A value that may be an option of its own or an entry, checked as the option is.
    pub(crate) fn setting(self, option: PipelineOption) -> Checked<Option<Node>> {
        let name = option.name();
        let Some(entry) = self.find(&[name]) else {
            return Ok(self.options.get(name).map(|given| Node::clone(&given)));
        };
        if self.options.get(name).is_some() {
            return Err(entry.problem(format!("`{name}` is given both here and as an option")).help("keep one"));
        }
        format::options().key(name)?.shape.check(&Node::leaf(split(entry).1, &entry.origin), name).map(Some)
    }

    pub(crate) fn warn_of_unmodelled(self, notes: &mut Notes) {
        for (name, _) in self.entries().map(split) {
            if let Some((_, instead)) = NOT_MODELLED.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)) {
                notes.warn(format!("`{name}` is not modelled: {instead}"));
            } else if !is_known(name) {
                let near = nearest(name, known()).map_or(String::new(), |near| format!("; did you mean `{near}`?"));
                notes.warn(format!(
                    "`{name}` is no experiment or service option that dfsim knows, so it is ignored{near}"
                ));
            }
        }
    }
}

/// After `option` was set: drops what would say the same thing another way, so that the newer one holds.
pub(crate) fn drop_other_spellings(root: &mut Node, option: PipelineOption) {
    let two_ways = || SERVICE_OPTIONS.into_iter().chain([MinCpuPlatform]);
    let is_list = LISTS.contains(&option);
    if !is_list && two_ways().all(|name| name != option) {
        return;
    }
    let Some((_, options)) = root.entries_mut().iter_mut().find(|(key, _)| key == "options") else { return };
    if is_list {
        let entries = options.get(option.name()).map_or(&[][..], Node::items);
        let is_listed = |name: &&str| entries.iter().any(|entry| split(entry).0 == *name);
        let listed: Vec<_> = two_ways().map(PipelineOption::name).filter(is_listed).collect();
        options.entries_mut().retain(|(name, _)| !listed.contains(&name.as_ref()));
    } else {
        retain_entries(options, &LISTS, |entry| split(entry).0 != option.name());
    }
}

pub(crate) fn retain_entries(options: &mut Node, lists: &[PipelineOption], keep: impl Fn(&Node) -> bool) {
    for (_, list) in options.entries_mut().iter_mut().filter(|(name, _)| lists.iter().any(|list| list.name() == name)) {
        *list = Node::list_of(list.items().iter().filter(|entry| keep(entry)).cloned().collect(), &list.origin);
    }
}
