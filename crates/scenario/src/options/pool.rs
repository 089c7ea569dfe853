//! How many workers there are, and between what limits they autoscale.

use dfsim_core::{Autoscaling, Sdk, Seconds};

use super::launch::Launch;
use super::runner::Runner;
use crate::error::{Checked, Problem};
use crate::features::split;
use crate::node::Node;
use crate::notes::Notes;
use crate::pipeline_option::PipelineOption::{
    self, AutoscalingAlgorithm, MaxNumWorkers, MinNumWorkers, NumWorkers, UtilizationHint,
};
use crate::words::Algorithm;

// Documented, but for the size of a fixed pool with no `num_workers`.
const DEFAULT_FIXED_POOL: u32 = 3;
const DEFAULT_BATCH_MAX: u32 = 2000;
const DEFAULT_STREAMING_MAX: u32 = 100;
const WORKER_QUOTA: u32 = 4000;
const MAX_STREAMING_DISKS: u32 = 1000;
const DISKS_PER_WORKER: u32 = 15;
const LATENCY_TIERS: [(&str, f64); 3] = [("low_latency", 15.0), ("medium_latency", 120.0), ("high_latency", 600.0)];

pub(super) struct Pool {
    pub(super) workers: u32,
    pub(super) autoscaling: Option<Autoscaling>,
    /// Streaming without Streaming Engine: the disks held throughout.
    pub(super) disks: Option<u32>,
}

impl Launch<'_> {
    pub(super) fn pool(&self, runner: Runner, notes: &mut Notes) -> Checked<Pool> {
        let (start, max) = (self.workers(NumWorkers)?, self.workers(MaxNumWorkers)?);
        let holds_disks = self.streaming && !runner.service_shuffle;
        let autoscales = self
            .given
            .stated(AutoscalingAlgorithm)
            .map_or(!holds_disks, |algorithm: Algorithm| algorithm != Algorithm::None);
        // Only Python checks this on a fixed pool, where the ceiling means nothing.
        if let Some((start, max)) = start.zip(max).filter(|_| autoscales || holds_disks || self.sdk == Sdk::Python)
            && start > max
        {
            let problem =
                self.given.child(NumWorkers).problem(format!("num_workers ({start}) is above max_num_workers ({max})"));
            return Err(problem.help("lower the one or raise the other"));
        }
        let floor = self.features.setting(MinNumWorkers)?.filter(|floor| floor.as_number() > 0.0);
        let hint = self.features.setting(UtilizationHint)?;
        if hint.is_some() && !(self.streaming && autoscales) {
            notes.warn("`worker_utilization_hint` changes nothing: it is for streaming jobs that autoscale");
        }
        let mut pool = if autoscales {
            self.autoscaled_pool(start, max, floor.as_ref(), holds_disks)?
        } else {
            if floor.is_some() {
                notes.warn("`min_num_workers` changes nothing on a pool that does not autoscale");
            }
            let workers = start.unwrap_or_else(|| {
                let workers = DEFAULT_FIXED_POOL.min(max.unwrap_or(u32::MAX));
                notes.assume(NumWorkers, workers, "The size that Dataflow gives a fixed pool");
                workers
            });
            Pool { workers, autoscaling: None, disks: holds_disks.then_some(max.unwrap_or(workers)) }
        };
        if let Some(autoscaling) = pool.autoscaling.as_mut().filter(|_| self.streaming) {
            autoscaling.target_cpu = hint.map_or(self.given.value(UtilizationHint), |hint| hint.as_number());
            let tier = self.latency_tier()?.filter(|_| runner.service_shuffle);
            autoscaling.backlog_threshold = tier.unwrap_or(autoscaling.backlog_threshold);
        }
        self.check_disks(&pool)?;
        warn_of_quota(pool.autoscaling.map_or(pool.workers, |autoscaling| autoscaling.max_workers), notes);
        Ok(pool)
    }

    /// Python refuses 0, which Java and Go read as not set.
    fn workers(&self, name: PipelineOption) -> Checked<Option<u32>> {
        match self.given.get(name) {
            Some(zero) if zero.as_number() == 0.0 && self.sdk == Sdk::Python => {
                Err(zero.problem(format!("Python refuses a `{name}` of 0")).help("write 1 or more, or leave it out"))
            }
            _ => Ok(self.given.nonzero(name)),
        }
    }

    fn autoscaled_pool(
        &self,
        start: Option<u32>,
        max: Option<u32>,
        floor: Option<&Node>,
        holds_disks: bool,
    ) -> Checked<Pool> {
        if holds_disks && max.is_none() {
            let algorithm = self.given.child(AutoscalingAlgorithm);
            let problem = algorithm.problem("autoscaling without Streaming Engine needs `max_num_workers`");
            return Err(problem.help("add it, or set `enable_streaming_engine = true`"));
        }
        let min = floor.map_or(1, |floor| floor.as_number() as u32);
        let default_max = if self.streaming { DEFAULT_STREAMING_MAX } else { DEFAULT_BATCH_MAX };
        let max = max.unwrap_or(default_max.max(start.unwrap_or(1)).max(min));
        if let Some(floor) = floor.filter(|_| min > max) {
            let problem = floor.problem(format!("min_num_workers ({min}) is above max_num_workers ({max})"));
            return Err(problem.help("lower the one or raise the other"));
        }
        let min = if holds_disks { min.max(max.div_ceil(DISKS_PER_WORKER)) } else { min };
        let workers = start.unwrap_or(min).max(min);
        Ok(Pool { workers, autoscaling: Some(Autoscaling::new(min, max)), disks: holds_disks.then_some(max) })
    }

    fn latency_tier(&self) -> Checked<Option<Seconds>> {
        let Some(entry) = self.features.find(&["enable_latency_tier_lightweight_update"]) else { return Ok(None) };
        let tier = split(entry).1;
        match LATENCY_TIERS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(tier)) {
            Some((_, threshold)) => Ok(Some(Seconds(threshold))),
            None => Err(Problem::unknown("latency tier", tier, LATENCY_TIERS.map(|(name, _)| name)).at(&entry.origin)),
        }
    }

    fn check_disks(&self, pool: &Pool) -> Checked<()> {
        let Some(disks) = pool.disks else { return Ok(()) };
        let least = disks.div_ceil(DISKS_PER_WORKER);
        let fault = match self.given.nonzero(NumWorkers).unwrap_or(pool.workers) {
            _ if disks > MAX_STREAMING_DISKS => format!("a job has at most 1,000 workers, not {disks}"),
            workers if workers < least => {
                format!(
                    "a worker holds at most 15 of the {disks} disks of `max_num_workers`, so `num_workers` must be at least {least}"
                )
            }
            _ => return Ok(()),
        };
        let node = self.given.get(MaxNumWorkers).unwrap_or(self.given.child(NumWorkers));
        Err(node
            .problem(format!("without Streaming Engine, {fault}"))
            .help("change the pool, or set `enable_streaming_engine = true`"))
    }
}

pub(crate) fn warn_of_quota(workers: u32, notes: &mut Notes) {
    if workers > WORKER_QUOTA {
        notes.warn(format!("{workers} workers are more than Dataflow's default quota of 4,000 a job"));
    }
}
