//! Between the flows and the real workers, which hold the DoFn instances and the memory, and can die.

use super::super::queues::Queues;
use super::delays::MeanVm;
use super::flow::Flows;
use crate::ids::StageId;
use crate::pool::Pool;
use crate::units::Instant;
use crate::worker::{Occupancy, Worker};
use crate::{Bytes, Seconds};

/// All workers hear of a change in what their bundles hold once it is this share of a VM's memory.
const WORTH_TELLING: f64 = 0.01;

/// One pool's workers.
pub(super) struct Workers {
    /// What all of them were last told.
    told: Vec<Occupancy>,
    /// Whether they must be counted again, and when more of their instances will be ready.
    pub stale: bool,
    pub next_ready: Instant,
    /// Whether some of them are making their first instances.
    pub starting: bool,
    /// Whether they have come back since the last step, after a time with none.
    pub have_returned: bool,
    /// Each stage's bundles on the workers that have just died.
    pub retried: Vec<(StageId, f64)>,
    /// When a peak last killed one of them. The wait for so high a peak starts again then.
    pub killed_at: Option<Instant>,
}

impl Workers {
    pub(super) fn new() -> Self {
        Self {
            told: Vec::new(),
            stale: true,
            next_ready: Instant::NEVER,
            starting: false,
            have_returned: false,
            retried: Vec::new(),
            killed_at: None,
        }
    }

    pub(super) fn forget(&mut self) {
        self.told.clear();
        self.stale = true;
    }

    /// Sets the mean VM, and each stage's instances. A worker that is still setting up counts only if all are.
    pub(super) fn count(&mut self, pool: &Pool, vm: &mut MeanVm, queues: &Queues, flows: &mut Flows, now: Instant) {
        let own = || queues.streaming().filter(|(_, stage)| stage.pool == vm.pool);
        let slow = || own().filter(|(_, stage)| stage.setup() > Seconds::ZERO).map(|(id, _)| id);
        let is_starting = |worker: &Worker| {
            slow().any(|id| matches!(worker.instances_ready(id, now), (0, next) if next < Instant::NEVER || worker.occupancy().is_empty()))
        };
        let starting = pool.ready().filter(|(_, worker)| is_starting(worker)).count();
        let serving = pool.ready().count() > starting;
        let (mut workers, mut speed, mut gc) = (0.0, 0.0, 0.0);
        for (_, worker) in pool.ready().filter(|(_, worker)| !serving || starting == 0 || !is_starting(worker)) {
            (workers, speed, gc) = (workers + 1.0, speed + worker.speed(), gc + worker.gc_share());
        }
        (self.starting, self.stale, self.next_ready) = (starting > 0 && serving, false, Instant::NEVER);
        own().for_each(|(id, _)| flows.stages[id].instances = if workers > 0.0 { f64::INFINITY } else { 0.0 });
        for id in slow() {
            flows.stages[id].instances = 0.0;
            for (ready, next) in pool.ready().map(|(_, worker)| worker.instances_ready(id, now)) {
                flows.stages[id].instances += f64::from(ready);
                self.next_ready = self.next_ready.min(next);
            }
        }
        self.have_returned |= vm.workers == 0.0 && workers > 0.0 && now > queues.start;
        (vm.workers, vm.memory) = (workers, pool.spec().shape.machine.memory);
        (vm.speed, vm.gc) =
            if workers > 0.0 { (speed / workers, gc / workers) } else { (pool.spec().shape.machine.speed, 0.0) };
    }

    /// Has the workers hold this. A small change goes to one alone, for the record of memory.
    pub(super) fn occupy(&mut self, pool: &mut Pool, occupancy: &[Occupancy], now: Instant) {
        let (stages, memory) = (pool.spec().stages, pool.spec().shape.machine.memory);
        let differs = |(told, part): (&Occupancy, &Occupancy)| {
            let moved = |a: Bytes, b: Bytes| (a - b).0.abs() > memory.0 * WORTH_TELLING;
            let in_use = part.most_threads > told.most_threads || (part.most_threads == 0) != (told.most_threads == 0);
            in_use && !stages[part.stage].residents.is_empty()
                || moved(told.held, part.held)
                || moved(told.usually_held, part.usually_held)
        };
        let all = self.told.len() != occupancy.len() || self.told.iter().zip(occupancy).any(differs);
        let mut ids = pool.ids();
        let first = ids.find(|&id| pool.update(id, now, |worker, spec| worker.occupy(occupancy, now, spec)).is_some());
        let dies = first.is_some_and(|id| pool.worker(id).is_some_and(|worker| worker.due <= now));
        // A peak that comes of chance hits one worker. If another follows soon, it was no chance.
        let alone = dies && self.killed_at.replace(now).is_none_or(|last| now - last > Seconds::MINUTE * 5.0);
        if first.is_some() {
            let dead = if alone { 1.0 } else { pool.ready().count() as f64 };
            self.retried = occupancy.iter().filter(|_| dies).map(|part| (part.stage, part.threads * dead)).collect();
        }
        if alone {
            return self.forget();
        }
        if all || dies {
            for id in ids {
                pool.update(id, now, |worker, spec| worker.occupy(occupancy, now, spec));
            }
            occupancy.clone_into(&mut self.told);
            let slow = occupancy.iter().filter(|part| stages[part.stage].setup() > Seconds::ZERO);
            let ready = slow.flat_map(|part| pool.ready().map(|(_, worker)| worker.instances_ready(part.stage, now).1));
            (self.stale, self.next_ready) = (true, ready.fold(Instant::NEVER, Instant::min));
        }
    }
}
