//! A job's pools: one for each set of resource hints. They share the job's limits on workers, and its bill.

use std::ops::{Deref, DerefMut};

use super::vms::Paid;
use super::{Pool, Supply};
use crate::ids::{Id, PoolId};
use crate::units::Instant;
use crate::{Autoscaling, Job};

pub(crate) struct Pools<'a> {
    job: &'a Job,
    pools: Vec<Pool<'a>>,
    /// By pool: the size that it should have, once the others have given up their workers.
    targets: Vec<u32>,
    /// For all pools together, as updates leave them.
    pub autoscaling: Option<Autoscaling>,
    pub workers_peak: u32,
    pub vcpus_peak: u32,
}

impl<'a> Pools<'a> {
    pub(crate) fn new(job: &'a Job, pools: Vec<Pool<'a>>) -> Self {
        let (targets, autoscaling) = (vec![0; pools.len()], job.options.autoscaling);
        Self { job, pools, targets, autoscaling, workers_peak: 0, vcpus_peak: 0 }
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
        let (min_workers, max_workers) = (share(limits.min_workers).div_ceil(total.into()) as u32, max_workers.max(1));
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

    /// Brings each pool to its target, as far as the job's ceiling allows while others are still draining.
    pub(crate) fn replenish(&mut self, now: Instant) {
        let ceiling = self.autoscaling.map_or(0, |limits| limits.max_workers).max(self.targets.iter().sum());
        for pool in self.ids() {
            let room = ceiling.saturating_sub(self.vms() - self.pools[pool].vms().len());
            let size = self.targets[pool].min(room.max(1));
            if size != self.pools[pool].size() {
                self.pools[pool].resize(size, now);
            }
        }
        let vcpus = self.pools.iter().map(|pool| pool.vms().len() * pool.spec().shape.machine.vcpus);
        (self.workers_peak, self.vcpus_peak) = (self.workers_peak.max(self.vms()), self.vcpus_peak.max(vcpus.sum()));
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
