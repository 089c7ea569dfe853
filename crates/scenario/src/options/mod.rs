//! Pipeline options, resolved with Dataflow's defaults and refusals. docs/options.md gives the source of each rule.

mod catalogue;
mod disk;
mod features;
mod flags;
mod paste;
mod pool;
mod runner;
mod worker;

pub use catalogue::{OptionEffect, option};
pub(crate) use catalogue::{shape, spelled, spellings};
pub(crate) use features::drop_other_spellings;
pub use features::is_known as is_known_experiment;
pub(crate) use flags::{flags, launch_flags};
pub(crate) use paste::paste;
pub(crate) use pool::warn_of_quota;

use dfsim_core::{Bytes, CacheSize, Options, Sdk, Seconds};

use crate::build::Notes;
use crate::error::{Checked, Problem};
use crate::node::Node;
use crate::{MachineType, Unit};
use disk::DiskType;
use features::{Features, ONE_PROCESS, split};

/// What is being launched, as far as options depend on it.
pub(crate) struct Launch<'a> {
    /// The `[options]` table.
    pub(crate) given: &'a Node,
    pub(crate) sdk: Sdk,
    /// Major and minor; the newest when absent.
    pub(crate) version: Option<(u32, u32)>,
    pub(crate) streaming: bool,
    /// Whether each SDK runs on the workers, in the order of [`Sdk`].
    pub(crate) sdks: [bool; 3],
    /// Some step's resource hints.
    pub(crate) step_hints: Option<&'a Node>,
}

pub(crate) struct Resolved {
    pub(crate) options: Options,
    pub(crate) machine: MachineType,
    pub(crate) disk_type: &'static DiskType,
    pub(crate) prime: bool,
}

impl<'a> Launch<'a> {
    pub(crate) fn resolve(&self, notes: &mut Notes) -> Checked<Resolved> {
        self.check_unmodelled(notes)?;
        let runner = self.runner(notes)?;
        let flexrs = self.flexrs(runner, notes)?;
        let worker = self.worker(runner, flexrs, notes)?;
        let pool = self.pool(runner, notes)?;
        let (disk, disk_type) = self.disk(runner, &worker.machine, pool.disks, notes)?;
        let mut options = Options::new(worker.machine.machine.clone(), disk, pool.workers);
        options.autoscaling = pool.autoscaling;
        options.threads = self.given.nonzero("number_of_worker_harness_threads");
        options.single_process = self.single_process(notes);
        options.runner_v2 = runner.v2;
        options.service_shuffle = runner.service_shuffle;
        options.thread_scaling = self.thread_scaling(runner, notes)?;
        options.vertical_scaling = worker.vertical_scaling;
        options.right_fitting = self.right_fitting(&worker.machine, flexrs, pool.autoscaling.is_some(), notes)?;
        options.flexrs = flexrs.is_some();
        options.at_least_once = self.at_least_once(notes)?;
        options.cache = self.cache(runner.v2, notes)?;
        options.legacy_state_cache = self.given.number("worker_cache_mb").map(|megabytes| Bytes::MIB * megabytes);
        options.max_heap = self.features().on("set_recommended_max_xmx").map(|_| Bytes::GIB * 32.0);
        if let Some(percent) = self.given.number("gc_thrashing_percentage_per_period") {
            options.gc_thrashing_share = percent / 100.0;
        }
        if let Some(limit) = self.features().setting("max_workflow_runtime_walltime_seconds")? {
            options.max_runtime = Seconds(limit.as_number());
            if self.streaming {
                notes.warn("`max_workflow_runtime_walltime_seconds` is not modelled in streaming; set `job.duration`");
            }
        }
        Ok(Resolved { options, machine: worker.machine, disk_type, prime: worker.prime })
    }

    fn features(&self) -> Features<'a> {
        Features(self.given)
    }

    fn runs(&self, sdk: Sdk) -> bool {
        self.sdks[sdk as usize]
    }

    fn older_than(&self, minor: u32) -> bool {
        self.version.is_some_and(|version| version < (2, minor))
    }

    /// Refuses `what`, written at `node`, on an SDK before 2.`minor`.
    fn needs_sdk(&self, minor: u32, what: &str, node: &Node) -> Checked<()> {
        if self.older_than(minor) {
            return Err(node.problem(format!("{what} needs Beam 2.{minor} or later")).help("raise `job.sdk_version`"));
        }
        Ok(())
    }

    fn check_unmodelled(&self, notes: &mut Notes) -> Checked<()> {
        if let Some(gpu) = self.features().find(&["worker_accelerator"]) {
            return Err(no_gpus(gpu));
        }
        let places = ["worker_region", "worker_zone", "zone"];
        let mut places = places.into_iter().filter_map(|name| Some((name, self.given.get(name)?)));
        if let (Some((one, _)), Some((other, node))) = (places.next(), places.next()) {
            return Err(node.key_problem(format!("Dataflow refuses `{other}` together with `{one}`")).help("keep one"));
        }
        for (name, _) in self.given.entries() {
            if option(name).is_some_and(|(_, effect)| effect == OptionEffect::NotModelled) {
                notes.warn(format!("`{name}` changes real results but is not modelled, so it is ignored"));
            }
        }
        self.features().warn_of_unmodelled(notes);
        Ok(())
    }

    fn single_process(&self, notes: &mut Notes) -> bool {
        let asked = self.features().on(ONE_PROCESS[0]).is_some();
        if asked && !self.runs(Sdk::Python) {
            notes.warn("`no_use_multiple_sdk_containers` changes nothing: only Python runs several processes on a VM");
        }
        asked && self.runs(Sdk::Python)
    }

    /// Of the options that size the cache, the first that this SDK and runner heed.
    fn cache(&self, runner_v2: bool, notes: &mut Notes) -> Checked<Option<CacheSize>> {
        let java = self.runs(Sdk::Java);
        let heeded = [
            ("max_cache_memory_usage_mb", runner_v2 && (java || self.runs(Sdk::Python))),
            ("max_cache_memory_usage_percent", runner_v2 && java),
            ("worker_cache_mb", !runner_v2),
            ("streaming_side_input_cache_mb", !runner_v2 && self.streaming),
        ];
        let mut cache = None;
        if let Some(entry) = self.features().find(&["state_cache_size"]).filter(|_| self.runs(Sdk::Python)) {
            cache = Some(CacheSize::Fixed(Bytes::MIB * entry_value(entry, Unit::Count, 1e9)?));
        }
        for (name, heeded) in heeded {
            match self.given.number(name) {
                Some(_) if !heeded => {
                    notes.warn(format!("`{name}` is not modelled for this SDK and runner, so it is ignored"))
                }
                Some(_) if name == "worker_cache_mb" && self.streaming => {}
                Some(percent) if name.ends_with("percent") => {
                    cache = cache.or(Some(CacheSize::ShareOfHeap(percent / 100.0)))
                }
                Some(megabytes) => cache = cache.or(Some(CacheSize::Fixed(Bytes::MIB * megabytes))),
                None => {}
            }
        }
        Ok(cache)
    }
}

/// The number in an entry such as `min_ram=16GB`.
fn entry_value(entry: &Node, unit: Unit, most: f64) -> Checked<f64> {
    let (name, value) = split(entry);
    let scale = crate::units::Scale { unit, range: (0.0, most) };
    scale.read(&value.into()).map_err(|problem| problem.within(name).at(&entry.origin))
}

fn no_gpus(node: &Node) -> Problem {
    let problem = node.problem("dfsim does not model GPUs or TPUs, so its answer would mean nothing");
    problem.help("to size the CPU side alone, take the accelerator out and state its time as the step's `wait`")
}
