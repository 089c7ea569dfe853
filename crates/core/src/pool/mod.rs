//! A pool of like workers: which one's event is next, who gets work, and workers coming and going.

mod group;
mod sizing;
mod vms;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

pub(crate) use group::Pools;
pub(crate) use vms::{downloads, scratch_overflow, start_up};

use vms::{Paid, Vms};

use crate::events::Tournament;
use crate::ids::{Id, LoadId, StageId, WorkerId};
use crate::record::{Activity, Tracer};
use crate::services::Services;
use crate::units::Instant;
use crate::worker::{Bundle, Happening, Load, Loads, Meter, Phase, Spec, Thread, Worker};
use crate::{Bytes, Cause, Seconds, Span, ThreadTime};

/// Where bundles come from, and where they go when they end.
pub(crate) trait Supply {
    /// A bundle for a free thread of `worker`. `freed` is the thread, if it has only just finished.
    fn take(
        &mut self,
        worker: &Worker,
        freed: Option<usize>,
        spec: &Spec,
        loads: &Loads,
        now: Instant,
    ) -> Option<Bundle>;
    fn finished(&mut self, thread: &Thread, now: Instant);
    fn failed(&mut self, thread: Thread, loss: Loss, now: Instant);
    /// So many bundles have failed that were not simulated one by one.
    fn failed_together(&mut self, _bundles: f64, _now: Instant) {}
}

/// Why an attempt at a bundle came to nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Loss {
    /// It counts toward the bundle's four attempts.
    Failed(Cause),
    /// Its worker went away, or the job ended.
    Interrupted,
}

/// What an event did to the pool as a whole.
pub(crate) enum Change {
    Joined,
    Died(Cause),
}

pub(crate) struct Pool<'a> {
    spec: Spec<'a>,
    loads: Loads,
    meter: Meter,
    tracer: Option<Tracer>,
    vms: Vms,
    /// None while a VM boots or restarts.
    workers: Vec<Option<Worker>>,
    events: Tournament,
    /// What its hints ask for.
    pub min_ram: Bytes,
    /// No worker takes work before then.
    closed_until: Instant,
    /// Horizontal autoscaling waits until then.
    pub autoscaling_paused_until: Instant,
    /// The latest kill for memory.
    pub last_kill: Option<(Instant, Cause)>,
}

impl<'a> Pool<'a> {
    /// A pool with no workers yet.
    pub(crate) fn new(spec: Spec<'a>, min_ram: Bytes, trace: bool) -> Self {
        Self {
            loads: Loads::default(),
            meter: Meter::new(spec.stages.len()),
            tracer: trace.then(Tracer::default),
            vms: Vms::default(),
            workers: Vec::new(),
            events: Tournament::new(),
            min_ram,
            closed_until: Instant::START,
            autoscaling_paused_until: Instant::START,
            last_kill: None,
            spec,
        }
    }

    pub(crate) fn spec(&self) -> &Spec<'a> {
        &self.spec
    }

    pub(crate) fn vms(&self) -> &Vms {
        &self.vms
    }

    #[inline]
    pub(crate) fn loads(&self) -> &Loads {
        &self.loads
    }

    pub(crate) fn add_load(&mut self, load: Load) -> LoadId {
        self.loads.add(load)
    }

    /// Puts new mixes in place of old ones, under the bundles that are running.
    pub(crate) fn replace_loads(&mut self, loads: Vec<(LoadId, Load)>, services: &Services, now: Instant) {
        if !loads.is_empty() {
            for (id, load) in loads {
                self.loads.replace(id, Load { throttle: services.throttle(&load.mix.calls), ..load });
            }
            self.solve_again(now);
        }
    }

    /// Slows the callers by the services' delays.
    pub(crate) fn throttle(&mut self, services: &Services, now: Instant) {
        if self.loads.throttle(services) {
            self.solve_again(now);
        }
    }

    fn solve_again(&mut self, now: Instant) {
        for id in self.ids() {
            if self.worker(id).is_some_and(|worker| worker.busy() > 0) {
                self.update(id, now, |worker, _| worker.unsettle());
            }
        }
    }

    /// The workers whose processes are up.
    pub(crate) fn ready(&self) -> impl Iterator<Item = (WorkerId, &Worker)> {
        WorkerId::zip(&self.workers).filter_map(|(id, worker)| Some((id, worker.as_ref()?)))
    }

    #[inline]
    pub(crate) fn worker(&self, id: WorkerId) -> Option<&Worker> {
        self.workers.get(id.index())?.as_ref()
    }

    /// Of every worker that there may be.
    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = WorkerId> + Clone + use<> {
        WorkerId::first(self.workers.len())
    }

    /// The threads allowed on the workers that take work.
    pub(crate) fn threads(&self) -> f64 {
        self.ready().map(|(_, worker)| f64::from(worker.allowed)).sum()
    }

    /// By load: threads at work, and the length that they cover a second.
    pub(crate) fn working(&self) -> BTreeMap<LoadId, (f64, f64)> {
        let mut sums = BTreeMap::<_, (f64, f64)>::new();
        for (load, threads, rate) in self.ready().flat_map(|(_, worker)| worker.working()) {
            let sum = sums.entry(load).or_default();
            *sum = (sum.0 + threads, sum.1 + rate);
        }
        sums
    }

    /// Totals since submission.
    pub(crate) fn activity(&self, now: Instant) -> Activity {
        let mut total = self.meter.activity;
        self.ready().for_each(|(_, worker)| worker.add_unbooked(now, &mut total));
        total
    }

    /// Of all stages, as far as it has been booked.
    pub(crate) fn thread_time(&self) -> ThreadTime {
        let mut total = ThreadTime::default();
        self.meter.thread_time.iter().for_each(|time| total.add(time, 1.0));
        total
    }

    /// Books thread time for bundles that were not simulated one by one.
    pub(crate) fn book(&mut self, stage: StageId, per_second: &ThreadTime, span: Seconds) {
        self.meter.thread_time[stage].add(per_second, span.0);
        self.meter.activity.add(Activity::of(per_second), span);
    }

    pub(crate) fn paid(&self, now: Instant) -> Paid {
        self.vms.paid(now, &self.spec.shape)
    }

    /// The fullest VM since the last sample, by scope.
    pub(crate) fn sample_memory(&mut self) -> [Bytes; 5] {
        self.meter.memory.take_sample(self.workers.iter().flatten().map(Worker::memory), &self.spec)
    }

    /// The most that any VM has wanted since the last check.
    pub(crate) fn check_memory(&mut self) -> Bytes {
        let standing = self.ready().map(|(_, worker)| worker.memory().total()).fold(Bytes::ZERO, Bytes::max);
        self.meter.memory.take_check().max(standing)
    }

    /// The most that has been asked of one GPU.
    pub(crate) fn gpu_memory(&self) -> Bytes {
        self.meter.memory.gpu
    }

    pub(crate) fn into_records(self) -> (Meter, Option<Tracer>) {
        (self.meter, self.tracer)
    }

    /// The next event of any worker.
    #[inline]
    pub(crate) fn next(&self) -> (Instant, WorkerId) {
        let id = WorkerId::new(self.events.first());
        let starting = || self.vms.get(id).map_or(Instant::NEVER, |vm| vm.ready_at);
        (self.worker(id).map_or_else(starting, |worker| worker.due), id)
    }

    /// Handles that event.
    #[inline(always)]
    pub(crate) fn step(&mut self, id: WorkerId, now: Instant, supply: &mut impl Supply) -> Option<Change> {
        let Some(worker) = &mut self.workers[id] else {
            self.workers[id] = Some(Worker::new(self.vms.get_mut(id).speed, &self.spec.shape));
            self.update(id, now, |_, _| ());
            return Some(Change::Joined);
        };
        let (spec, loads) = (&self.spec, &mut self.loads);
        match worker.step(now, spec, loads, &mut self.meter) {
            Happening::Finished(thread) => {
                supply.finished(worker.thread(thread), now);
                if let Some(tracer) = &mut self.tracer {
                    tracer.add(span(self.vms.get_mut(id).serial, thread, worker.thread(thread), false, now));
                }
                let has_room = worker.busy() <= worker.allowed;
                match has_room.then(|| supply.take(worker, Some(thread), spec, loads, now)).flatten() {
                    Some(next) => worker.carry_on(thread, next, now, spec, loads),
                    None => worker.stop(thread, true, now, spec, loads),
                }
            }
            Happening::Threw(thread, cause) => self.throw(id, thread, cause, now, supply),
            Happening::Woke(thread) => self.fail(id, thread, Cause::WorkItemFailed, now, supply),
            Happening::Died(cause) => return Some(Change::Died(cause)),
            Happening::Nothing => {}
        }
        self.settle(id, now);
        None
    }

    #[inline(always)]
    fn settle(&mut self, id: WorkerId, now: Instant) {
        let worker = self.workers[id].as_mut().expect("the worker is ready");
        worker.settle(now, &self.spec, &self.loads, &mut self.meter);
        self.events.set(id.index(), worker.due.0);
        if worker.allowed == 0 && worker.busy() == 0 {
            self.release_idle(id, now);
        }
    }

    /// Makes a change to a worker, if it is ready.
    pub(crate) fn update<T>(
        &mut self,
        id: WorkerId,
        now: Instant,
        change: impl FnOnce(&mut Worker, &Spec) -> T,
    ) -> Option<T> {
        let worker = self.workers[id].as_mut()?;
        worker.advance(now, &self.spec, &mut self.meter);
        let result = change(worker, &self.spec);
        self.settle(id, now);
        Some(result)
    }

    /// A streaming worker sleeps on a failed bundle's thread before it hands the bundle back.
    fn throw(&mut self, id: WorkerId, thread: usize, cause: Cause, now: Instant, supply: &mut impl Supply) {
        match self.workers[id].as_mut().filter(|_| self.spec.job.is_streaming()) {
            Some(worker) => worker.sleep(thread, self.spec.job.model.retry_delay, &self.spec, &mut self.loads),
            None => self.fail(id, thread, cause, now, supply),
        }
    }

    fn fail(&mut self, id: WorkerId, thread: usize, cause: Cause, now: Instant, supply: &mut impl Supply) {
        let worker = self.workers[id].as_mut().expect("the worker is ready");
        let failed = worker.thread(thread).clone();
        worker.stop(thread, false, now, &self.spec, &mut self.loads);
        let serial = self.vms.get_mut(id).serial;
        self.tracer.iter_mut().for_each(|tracer| tracer.add(span(serial, thread, &failed, true, now)));
        supply.failed(failed, Loss::Failed(cause), now);
    }

    /// Fails every running bundle that calls this service.
    pub(crate) fn fail_callers(&mut self, service: usize, now: Instant, supply: &mut impl Supply) {
        let calls: Vec<_> = self.spec.stages.iter().map(|stage| stage.calls(service, self.spec.job)).collect();
        for id in self.ids() {
            let Some(worker) = &mut self.workers[id] else { continue };
            worker.advance(now, &self.spec, &mut self.meter);
            supply.failed_together(
                worker.occupancy().iter().filter(|it| calls[it.stage]).map(|it| it.threads).sum(),
                now,
            );
            let callers = worker.running(now).filter(|(_, at)| calls[at.bundle.stage] && at.phase != Phase::RetryDelay);
            for thread in callers.map(|(thread, _)| thread).collect::<Vec<_>>() {
                self.throw(id, thread, Cause::ServiceUnavailable, now, supply);
            }
            self.settle(id, now);
        }
    }

    /// Starts a bundle on this worker, if it has a free thread and the supply has one for it.
    pub(crate) fn offer(&mut self, id: WorkerId, now: Instant, supply: &mut impl Supply) -> bool {
        let started = self.start(id, now, supply);
        if started {
            self.settle(id, now);
        }
        started
    }

    fn start(&mut self, id: WorkerId, now: Instant, supply: &mut impl Supply) -> bool {
        let Some(worker) = self.workers[id].as_mut().filter(|worker| worker.busy() < worker.allowed) else {
            return false;
        };
        let Some(bundle) = supply.take(worker, None, &self.spec, &self.loads, now) else { return false };
        worker.advance(now, &self.spec, &mut self.meter);
        worker.start(bundle, now, &self.spec, &mut self.loads);
        true
    }

    /// Fills free threads, always on the least loaded worker, until work or threads run out.
    pub(crate) fn dispatch(&mut self, now: Instant, supply: &mut impl Supply) {
        let free = self.ready().filter(|(_, worker)| worker.busy() < worker.allowed);
        let mut free: BinaryHeap<_> = free.map(|(id, worker)| Reverse((worker.busy(), id))).collect();
        let mut given = Vec::new();
        while let Some(Reverse((busy, id))) = free.pop() {
            if self.start(id, now, supply) {
                given.push(id);
                free.push(Reverse((busy + 1, id)));
            }
        }
        given.sort_unstable();
        given.dedup();
        given.into_iter().for_each(|id| self.settle(id, now));
    }
}

fn span(worker: u32, index: usize, thread: &Thread, failed: bool, end: Instant) -> Span {
    let (stage, residual) = (thread.bundle.stage.index() as u32, thread.bundle.residual);
    let (start, end) = (thread.started.since_start(), end.since_start());
    Span { worker, thread: index as u32, stage, start, end, bundles: 1, residual, failed }
}
