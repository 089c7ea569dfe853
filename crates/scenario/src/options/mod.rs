//! Pipeline options, resolved with Dataflow's defaults and refusals. docs/options.md gives the source of each rule.

mod accelerator;
mod disk;
mod hints;
mod launch;
mod pool;
mod runner;
mod worker;

pub use accelerator::{GPU_DISK_GB, gpu_host};

pub(crate) use disk::{DiskType, type_name as disk_type_name};
pub(crate) use launch::Launch;
pub(crate) use pool::warn_of_quota;

use dfsim_core::{Bytes, CacheSize, Options, Sdk, Seconds};

use crate::catalogue::{OptionEffect, option};
use crate::error::Checked;
use crate::features::ONE_PROCESS;
use crate::machines::MachineType;
use crate::notes::Notes;
use crate::pipeline_option::PipelineOption::{
    self, GcThrashingPercentage, HarnessThreads, MaxCacheMemoryUsageMb, MaxCacheMemoryUsagePercent, MaxRuntimeSeconds,
    StreamingSideInputCacheMb, WorkerCacheMb,
};
use crate::units::Unit;
use launch::entry_value;

pub(crate) struct Resolved {
    pub(crate) options: Options,
    pub(crate) machine: MachineType,
    pub(crate) disk_type: &'static DiskType,
    pub(crate) prime: bool,
}

impl Launch<'_> {
    pub(crate) fn resolve(&self, notes: &mut Notes) -> Checked<Resolved> {
        self.check_unmodelled(notes)?;
        let runner = self.runner(notes)?;
        let flexrs = self.flexrs(runner, notes)?;
        let worker = self.worker(runner, flexrs, notes)?;
        let pool = self.pool(runner, notes)?;
        let (disk, disk_type) = self.disk(runner, &worker.machine, pool.disks, notes)?;
        let mut options = Options::new(worker.machine.machine.clone(), disk, pool.workers);
        options.autoscaling = pool.autoscaling;
        options.threads = self.given.nonzero(HarnessThreads);
        options.single_process = self.single_process(notes);
        options.runner_v2 = runner.v2;
        options.service_shuffle = runner.service_shuffle;
        options.thread_scaling = self.thread_scaling(runner, notes)?;
        options.gpus = worker.gpus;
        options.vertical_scaling = worker.vertical_scaling;
        options.right_fitting = self.right_fitting(&worker.machine, flexrs, pool.autoscaling.is_some(), notes)?;
        options.flexrs = flexrs.is_some();
        options.at_least_once = self.at_least_once(notes)?;
        options.engine_units = self.engine_units(runner, notes);
        options.cache = self.cache(runner.v2, notes)?;
        options.legacy_state_cache = self.given.stated::<f64>(WorkerCacheMb).map(|megabytes| Bytes::MIB * megabytes);
        options.max_heap = self.features.on("set_recommended_max_xmx").map(|_| Bytes::GIB * 32.0);
        options.gc_thrashing_share = self.given.value::<f64>(GcThrashingPercentage) / 100.0;
        let limit = self.features.setting(MaxRuntimeSeconds)?;
        if limit.is_some() && self.streaming {
            notes.warn(format!("`{MaxRuntimeSeconds}` is not modelled in streaming; set `job.duration`"));
        }
        options.max_runtime = limit.map_or(self.given.value(MaxRuntimeSeconds), |limit| Seconds(limit.as_number()));
        Ok(Resolved { options, machine: worker.machine, disk_type, prime: worker.prime })
    }

    fn check_unmodelled(&self, notes: &mut Notes) -> Checked<()> {
        let places = ["worker_region", "worker_zone", "zone"];
        let mut places = places.into_iter().filter_map(|name| Some((name, self.given.get(name)?)));
        if let (Some((one, _)), Some((other, node))) = (places.next(), places.next()) {
            return Err(node.key_problem(format!("Dataflow refuses `{other}` together with `{one}`")).help("keep one"));
        }
        for (name, _) in self.given.entries().filter(|(name, _)| PipelineOption::named(name).is_none()) {
            if option(name).is_some_and(|(_, effect)| effect == OptionEffect::NotModelled) {
                notes.warn(format!("`{name}` changes real results but is not modelled, so it is ignored"));
            }
        }
        self.features.warn_of_unmodelled(notes);
        Ok(())
    }

    fn single_process(&self, notes: &mut Notes) -> bool {
        let asked = self.features.on(ONE_PROCESS[0]).is_some();
        if asked && !self.runs(Sdk::Python) {
            notes.warn("`no_use_multiple_sdk_containers` changes nothing: only Python runs several processes on a VM");
        }
        asked && self.runs(Sdk::Python)
    }

    /// Of the options that size the cache, the first that this SDK and runner heed.
    fn cache(&self, runner_v2: bool, notes: &mut Notes) -> Checked<Option<CacheSize>> {
        let java = self.runs(Sdk::Java);
        let heeded = [
            (MaxCacheMemoryUsageMb, runner_v2 && (java || self.runs(Sdk::Python))),
            (MaxCacheMemoryUsagePercent, runner_v2 && java),
            (WorkerCacheMb, !runner_v2),
            (StreamingSideInputCacheMb, !runner_v2 && self.streaming),
        ];
        let mut cache = None;
        if let Some(entry) = self.features.find(&["state_cache_size"]).filter(|_| self.runs(Sdk::Python)) {
            cache = Some(CacheSize::Fixed(Bytes::MIB * entry_value(entry, Unit::Count, 1e9)?));
        }
        for (name, heeded) in heeded {
            match self.given.stated::<f64>(name) {
                Some(_) if !heeded => {
                    notes.warn(format!("`{name}` is not modelled for this SDK and runner, so it is ignored"))
                }
                Some(_) if name == WorkerCacheMb && self.streaming => {}
                Some(percent) if name == MaxCacheMemoryUsagePercent => {
                    cache = cache.or(Some(CacheSize::ShareOfHeap(percent / 100.0)))
                }
                Some(megabytes) => cache = cache.or(Some(CacheSize::Fixed(Bytes::MIB * megabytes))),
                None => {}
            }
        }
        Ok(cache)
    }
}
