//! A job's pools: one for each set of resource hints. They share the job's limits on workers, and its bill.

use std::ops::{Deref, DerefMut};

use super::vms::Paid;
use super::{Pool, Supply};
use crate::ids::{Id, PoolId};
use crate::units::Instant;
use crate::{Autoscaling, Cause, Failure, Job};

pub(crate) struct Pools<'a> {
    job: &'a Job,
    pools: Vec<Pool<'a>>,
    /// By pool: the size that it should have, once the others have given up their workers.
    targets: Vec<u32>,
    /// For all pools together, as updates leave them.
    pub autoscaling: Option<Autoscaling>,
    /// The vCPUs that the project's quota leaves for this job, those that it holds included.
    pub quota: u32,
    /// Whether it found no room for its first worker, which fails a real job.
    is_refused: bool,
    pub workers_peak: u32,
    pub vcpus_peak: u32,
}

impl<'a> Pools<'a> {
    pub(crate) fn new(job: &'a Job, pools: Vec<Pool<'a>>, quota: u32) -> Self {
        let (targets, autoscaling) = (vec![0; pools.len()], job.options.autoscaling);
        let is_refused = quota < pools[0].spec().shape.machine.vcpus;
        Self { job, pools, targets, autoscaling, quota, is_refused, workers_peak: 0, vcpus_peak: 0 }
    }

    pub(crate) fn refusal(&self) -> Option<Failure> {
        self.is_refused.then(|| Failure {
            cause: Cause::QuotaExceeded,
            step: None,
            message: format!("the quota leaves it {} vCPUs when it starts, too few for one worker", self.quota),
        })
    }

    pub(crate) fn vcpus(&self) -> u32 {
        self.pools.iter().map(|pool| pool.vms().len() * pool.spec().shape.machine.vcpus).sum()
    }

    /// The most VMs that the quota lets a pool have.
    fn affordable(&self, id: PoolId) -> u32 {
        let (pool, free) = (&self.pools[id], if self.is_refused { 0 } else { self.quota.saturating_sub(self.vcpus()) });
        pool.vms().len().saturating_add(free / pool.spec().shape.machine.vcpus)
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = PoolId> + use<> {
        PoolId::first(self.pools.len())
    }

    /// The pools that have workers, or are to get them.
    pub(crate) fn in_use(&self) -> impl Iterator<Item = PoolId> {
        self.ids().filter(|&pool| self.targets[pool] > 0)
    }

    /// The VMs of all pools, with those that are starting or draining.
    pub(crate) fn vms(&self) -> u32 {
        self.pools.iter().map(|pool| pool.vms().len()).sum()
    }

    /// The pool whose worker has the next event.
    pub(crate) fn first_due(&self) -> (Instant, PoolId) {
        let due = self.ids().map(|pool| (self.pools[pool].next().0, pool));
        due.reduce(|first, next| if next.0 < first.0 { next } else { first }).expect("a job has a pool")
    }

    /// What the autoscaler may do with one pool. The job's floor is divided as its workers are.
    pub(crate) fn limits(&self, pool: PoolId) -> Option<Autoscaling> {
        let (limits, own, total) = (self.autoscaling?, self.targets[pool], self.targets.iter().sum::<u32>().max(1));
        let share = |of: u32| u64::from(of) * u64::from(own);
        let max_workers = match total > limits.max_workers {
            true => (share(limits.max_workers) / u64::from(total)) as u32,
            false => limits.max_workers - (total - own),
        };
        let min_workers = share(limits.min_workers).div_ceil(total.into()) as u32;
        let max_workers = max_workers.max(1).min(Some(self.affordable(pool)).filter(|&most| most > 0)?);
        Some(Autoscaling { min_workers: min_workers.clamp(1, max_workers), max_workers, ..limits })
    }

    pub(crate) fn resize(&mut self, pool: PoolId, target: u32, now: Instant) {
        self.targets[pool] = target;
        self.replenish(now);
    }

    /// Divides the job's workers evenly among these pools, and gives back those of the others.
    pub(crate) fn divide_among(&mut self, needed: &[PoolId], now: Instant, supply: &mut impl Supply) {
        let total = Some(self.targets.iter().sum()).filter(|&total| total > 0).unwrap_or(self.job.options.workers);
        for pool in self.ids() {
            let place = needed.iter().position(|&needed| needed == pool);
            let share = |place: usize| total.saturating_sub(place as u32).div_ceil(needed.len() as u32).max(1);
            self.targets[pool] = place.map_or(0, share);
            if place.is_none() {
                self.pools[pool].remove_all(now, supply);
            }
        }
        self.replenish(now);
    }

    /// Brings each pool to its target, as far as the quota allows, and the job's ceiling while others are still draining.
    pub(crate) fn replenish(&mut self, now: Instant) {
        let ceiling = self.autoscaling.map_or(0, |limits| limits.max_workers).max(self.targets.iter().sum());
        for pool in self.ids() {
            let room = ceiling.saturating_sub(self.vms() - self.pools[pool].vms().len());
            let size = self.targets[pool].min(room.max(1)).min(self.affordable(pool));
            if size != self.pools[pool].size() {
                self.pools[pool].resize(size, now);
            }
        }
        (self.workers_peak, self.vcpus_peak) = (self.workers_peak.max(self.vms()), self.vcpus_peak.max(self.vcpus()));
    }

    pub(crate) fn paid(&self, now: Instant) -> Paid {
        self.pools.iter().map(|pool| pool.paid(now)).fold(Paid::default(), Paid::plus)
    }

    pub(crate) fn into_vec(self) -> Vec<Pool<'a>> {
        self.pools
    }
}

impl<'a> Deref for Pools<'a> {
    type Target = [Pool<'a>];
    fn deref(&self) -> &[Pool<'a>] {
        &self.pools
    }
}

impl DerefMut for Pools<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.pools
    }
}
