//! Workers coming and going: resizing, restarting and replacing.

use std::cmp::Reverse;

use super::vms::{Vm, booted_at, getting_ready};
use super::{Loss, Pool, Supply, span};
use crate::ids::{Id, WorkerId};
use crate::units::Instant;
use crate::worker::{Shape, Worker};
use crate::{Bytes, Machine, Seconds};

impl Pool<'_> {
    /// The pool's size, less the workers that are on their way out.
    pub(crate) fn size(&self) -> u32 {
        self.vms.iter().filter(|(_, vm)| !vm.draining).count() as u32
    }

    /// Whether some of its workers are booting or restarting.
    pub(crate) fn is_starting(&self) -> bool {
        self.vms.iter().any(|(id, _)| self.worker(id).is_none())
    }

    /// Whether some of its workers have yet to take their first work, or to come back from the job being down.
    pub(crate) fn is_booting(&self) -> bool {
        self.vms.iter().any(|(id, vm)| self.worker(id).is_none() && !vm.killed)
    }

    pub(crate) fn is_closed(&self, now: Instant) -> bool {
        now < self.closed_until
    }

    /// Stops a worker's processes, and hands back what they were running.
    fn halt(&mut self, id: WorkerId, loss: Loss, now: Instant, supply: &mut impl Supply) {
        self.events.set(id.index(), f64::INFINITY);
        let Some(worker) = self.workers[id].take() else { return };
        supply.failed_together(worker.occupancy().iter().map(|part| part.threads).sum(), now);
        let serial = self.vms.get_mut(id).serial;
        for (index, thread) in worker.end(now, &self.spec, &mut self.loads, &mut self.meter) {
            self.tracer.iter_mut().for_each(|tracer| tracer.add(span(serial, index, &thread, true, now)));
            supply.failed(thread, loss, now);
        }
    }

    /// Gives back a VM that runs no bundle.
    pub(super) fn release_idle(&mut self, id: WorkerId, now: Instant) {
        self.events.set(id.index(), f64::INFINITY);
        if let Some(worker) = self.workers[id].take() {
            worker.end(now, &self.spec, &mut self.loads, &mut self.meter);
        }
        self.vms.release(id, now, &self.spec.shape);
    }

    fn start_again(&mut self, id: WorkerId, at: Instant, now: Instant) {
        let vm = self.vms.get_mut(id);
        vm.ready_at = vm.ready_at.max(at);
        match vm.draining {
            true => self.release_idle(id, now),
            false => self.events.set(id.index(), vm.ready_at.0),
        }
    }

    /// Kills a worker's processes and restarts them on the same VM.
    pub(crate) fn restart(&mut self, id: WorkerId, loss: Loss, now: Instant, supply: &mut impl Supply) {
        self.halt(id, loss, now, supply);
        self.vms.get_mut(id).killed = true;
        // Never at once, or a crash loop would hang at one instant.
        let least = Seconds(if self.spec.job.is_streaming() { 1.0 } else { 1e-3 });
        self.start_again(id, now + self.spec.job.model.restart_time.max(least), now);
    }

    /// Stops all work until then, and keeps paying for the VMs.
    pub(crate) fn close(&mut self, until: Instant, now: Instant, supply: &mut impl Supply) {
        self.closed_until = self.closed_until.max(until);
        for id in self.vms.ids() {
            self.halt(id, Loss::Interrupted, now, supply);
            self.vms.get_mut(id).killed = false;
            if until < Instant::NEVER {
                self.start_again(id, until, now);
            }
        }
    }

    /// Gives a VM back at once.
    pub(crate) fn remove(&mut self, id: WorkerId, now: Instant, supply: &mut impl Supply) {
        self.halt(id, Loss::Interrupted, now, supply);
        self.release_idle(id, now);
    }

    pub(super) fn remove_all(&mut self, now: Instant, supply: &mut impl Supply) {
        self.vms.ids().into_iter().for_each(|id| self.remove(id, now, supply));
    }

    /// Grows at the speed at which VMs boot, and shrinks by the workers that have least to finish.
    pub(super) fn resize(&mut self, target: u32, now: Instant) {
        let load = |id| self.worker(id).map(Worker::busy);
        let order = |(id, vm): (_, &Vm)| (load(id) < Some(1), vm.draining, Reverse(load(id)), vm.serial, id);
        let mut vms: Vec<_> = self.vms.iter().map(order).collect();
        vms.sort_unstable();
        for (rank, &(_, was_draining, Reverse(load), _, id)) in vms.iter().enumerate() {
            let draining = rank >= target as usize;
            self.vms.get_mut(id).draining = draining;
            if draining && load.is_none() {
                self.release_idle(id, now);
            } else if draining != was_draining {
                self.update(id, now, |worker, spec| worker.allowed = if draining { 0 } else { spec.shape.threads });
            }
        }
        let (job, machine) = (self.spec.job, &self.spec.shape.machine);
        let ready_at = self.closed_until.max(booted_at(now, job) + getting_ready(job, self.spec.shape.gpus));
        for _ in vms.len()..target as usize {
            let id = self.vms.acquire(now, ready_at, machine, job);
            self.workers.resize_with(self.workers.len().max(id.index() + 1), || None);
            self.events.reserve(self.workers.len());
            self.events.set(id.index(), ready_at.0);
        }
    }

    /// Where a worker that is to go is still busy and one that is to stay is idle, lets the idle one go instead.
    pub(crate) fn keep_the_busy(&mut self, now: Instant) {
        if self.vms.len() > self.size() {
            self.resize(self.size(), now);
        }
    }

    /// Replaces every worker with one of this much memory.
    pub(crate) fn change_memory(&mut self, memory: Bytes, now: Instant, supply: &mut impl Supply) {
        let size = self.size();
        self.remove_all(now, supply);
        self.spec.shape = Shape::new(
            self.spec.job,
            Machine { memory: memory.max(self.min_ram), ..self.spec.shape.machine.clone() },
            self.spec.shape.gpus,
        );
        self.resize(size, now);
    }
}
