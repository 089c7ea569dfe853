//! One VM: its threads, the bundles on them, its DoFn instances and its memory. A worker knows its own next event.

mod bundle;
mod cpu;
mod fullest;
mod instances;
mod lane;
mod load;
mod memory;
mod meter;
mod rates;
mod servers;
mod shape;
mod spec;
mod threads;

pub(crate) use bundle::{Attempts, Bundle};
pub(crate) use cpu::{Class, Lock, Sharing};
pub(crate) use lane::{Phase, ThreadKey};
pub(crate) use load::{Load, Loads};
pub(crate) use meter::Meter;
pub(crate) use servers::Servers;
pub(crate) use shape::Shape;
pub(crate) use spec::Spec;
pub(crate) use threads::{Progress, Thread};

use fullest::Contents;
use instances::{Instances, Place};
use lane::LaneId;
use memory::Memory;
use rates::Rates;
use threads::Threads;

use crate::ids::{LoadId, StageId};
use crate::record::Activity;
use crate::units::Instant;
use crate::{Bytes, Cause, Scope, Sdk, Seconds};

/// A streaming stage on one VM, where its bundles are not simulated one by one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Occupancy {
    pub stage: StageId,
    /// The most that it runs at once, each of which needs a DoFn instance.
    pub most_threads: u32,
    /// When the VM is at its fullest: its threads, and what their bundles hold.
    pub threads: f64,
    pub held: Bytes,
    /// What they hold on average.
    pub usually_held: Bytes,
}

pub(crate) enum Happening {
    Finished(usize),
    Threw(usize, Cause),
    /// A thread has slept through the delay before its bundle's retry.
    Woke(usize),
    Died(Cause),
    /// A thread went on to its next phase.
    Nothing,
}

#[derive(Debug)]
pub(crate) struct Worker {
    threads: Threads,
    /// The next event.
    pub due: Instant,
    death: (Instant, Cause),
    /// Threads that it may run.
    pub allowed: u32,
    memory: Memory,
    gc: f64,
    speed: f64,
    rates: Rates,
    instances: Instances,
    occupancy: Vec<Occupancy>,
}

impl Worker {
    /// A worker whose processes have just started. `speed` is relative to N1.
    pub(crate) fn new(speed: f64, shape: &Shape) -> Self {
        Self {
            threads: Threads::default(),
            due: Instant::NEVER,
            death: (Instant::NEVER, Cause::OutOfMemory),
            allowed: shape.threads,
            memory: Memory::new(shape),
            gc: 0.0,
            speed,
            rates: Rates::default(),
            instances: Instances::default(),
            occupancy: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn busy(&self) -> u32 {
        self.threads.busy()
    }

    pub(crate) fn speed(&self) -> f64 {
        self.speed * (1.0 - self.gc)
    }

    pub(crate) fn gc_share(&self) -> f64 {
        self.gc
    }

    #[inline]
    pub(crate) fn thread(&self, thread: usize) -> &Thread {
        self.threads.get(thread)
    }

    pub(crate) fn running(&self, now: Instant) -> impl Iterator<Item = (usize, Progress<'_>)> {
        self.threads.running(now)
    }

    /// Load, threads and the length that they cover a second, for each lane at work.
    pub(crate) fn working(&self) -> impl Iterator<Item = (LoadId, f64, f64)> {
        let lanes = self.threads.lanes.iter().filter(|lane| lane.id.phase == Phase::Work);
        lanes.map(|lane| (lane.id.load, lane.threads() as f64, lane.threads() as f64 * lane.rate))
    }

    /// The threads that a load has, once `freed` is free.
    pub(crate) fn busy_with(&self, load: LoadId, freed: Option<usize>) -> usize {
        self.threads.count(|lane| lane.load == load)
            - usize::from(freed.is_some_and(|it| self.thread(it).lane.load == load))
    }

    /// Whether it is of the stage's pool, and the stage's SDK has a thread to spare once `freed` is free. Only several
    /// SDKs on a VM limit one another.
    #[inline]
    pub(crate) fn can_run(&self, stage: StageId, freed: Option<usize>, spec: &Spec) -> bool {
        let stage = &spec.stages[stage];
        stage.pool == spec.pool
            && spec.shape.threads_of(stage.sdk).is_none_or(|most| {
                let own = spec.shape.processes_of(stage.sdk);
                let freed = freed.is_some_and(|thread| own.contains(&self.thread(thread).lane.process));
                self.threads.count(|lane| own.contains(&lane.process)) - usize::from(freed) < most as usize
            })
    }

    /// Moves to the event that is due, and says what it was. A finished or failed bundle is still on its thread.
    #[inline(always)]
    pub(crate) fn step(&mut self, now: Instant, spec: &Spec, loads: &mut Loads, meter: &mut Meter) -> Happening {
        self.advance(now, spec, meter);
        if self.death.0 <= self.due {
            return Happening::Died(self.death.1);
        }
        let index = self.threads.first();
        let Thread { bundle, lane, .. } = self.threads.get(index);
        match lane.phase {
            Phase::Work => match bundle.failure(loads[lane.load].throttle.refusals / loads[lane.load].elements) {
                Some(cause) => Happening::Threw(index, cause),
                None => Happening::Finished(index),
            },
            Phase::RetryDelay => Happening::Woke(index),
            Phase::Setup | Phase::Slow => {
                self.threads.next_phase(index, spec, loads);
                Happening::Nothing
            }
        }
    }

    /// Brings the clocks and the memory up to `now`. Call it before any change.
    #[inline(always)]
    pub(crate) fn advance(&mut self, now: Instant, spec: &Spec, meter: &mut Meter) {
        let mut grown = false;
        self.threads.advance(now, |stage, bytes| {
            self.memory.add(Scope::Bundle, Some(spec.stages[stage].sdk), bytes);
            grown = true;
        });
        if grown {
            self.report_memory(spec, meter);
        }
    }

    /// Starts a bundle in the least loaded process of its SDK.
    pub(crate) fn start(&mut self, bundle: Bundle, now: Instant, spec: &Spec, loads: &mut Loads) {
        assert!(self.busy() < self.allowed, "a worker runs no more threads than it is allowed");
        let stage = &spec.stages[bundle.stage];
        let process = self.threads.least_loaded(spec.shape.processes_of(stage.sdk));
        let setup =
            self.instances.acquire(Place { stage, key: (bundle.stage, process) }, now, spec.job, &mut self.memory);
        self.hold(stage.sdk, 1.0, bundle.held, spec);
        self.threads.start(bundle, process, setup, now, spec, loads);
    }

    /// Takes the memory of so many threads, and of their bundles.
    fn hold(&mut self, sdk: Sdk, threads: f64, held: Bytes, spec: &Spec) {
        self.memory.add(Scope::Bundle, Some(sdk), held);
        self.memory.add(Scope::Bundle, None, spec.job.model.thread_memory * threads);
    }

    /// Gives the thread that has just finished its next bundle.
    #[inline(always)]
    pub(crate) fn carry_on(&mut self, thread: usize, next: Bundle, now: Instant, spec: &Spec, loads: &mut Loads) {
        if next.load == self.thread(thread).bundle.load && next.slow.is_empty() {
            // It keeps its instances and its lane, so no rate changes.
            let change = next.held - self.threads.held(thread);
            self.memory.add(Scope::Bundle, Some(spec.stages[next.stage].sdk), change);
            self.threads.replace_first(thread, next, now);
        } else {
            self.stop(thread, true, now, spec, loads);
            self.start(next, now, spec, loads);
        }
    }

    /// Keeps a failed bundle on its thread for a time. What it had put out is dropped.
    pub(crate) fn sleep(&mut self, thread: usize, delay: Seconds, spec: &Spec, loads: &mut Loads) {
        let bundle = &self.thread(thread).bundle;
        self.memory.add(Scope::Bundle, Some(spec.stages[bundle.stage].sdk), bundle.held - self.threads.held(thread));
        self.threads.sleep(thread, delay, loads);
    }

    /// Frees a thread. Its instances go back to the pool if the bundle succeeded, and are discarded if not.
    pub(crate) fn stop(&mut self, thread: usize, succeeded: bool, now: Instant, spec: &Spec, loads: &mut Loads) {
        let LaneId { stage, process, .. } = self.thread(thread).lane;
        let place = Place { stage: &spec.stages[stage], key: (stage, process) };
        self.hold(place.stage.sdk, -1.0, self.threads.held(thread) * -1.0, spec);
        if succeeded {
            self.instances.release(place, now);
        } else {
            self.instances.discard(place, &mut self.memory);
        }
        self.threads.stop(thread, loads);
        let in_bundles = self.memory.by_scope[Scope::Bundle as usize];
        debug_assert!(self.busy() > 0 || in_bundles.0.abs() < 1e6, "{in_bundles} is held by no bundle");
    }

    /// Takes the end off a running bundle. `cut` shortens it and returns the rest.
    pub(crate) fn split(&mut self, thread: usize, cut: impl FnOnce(&mut Bundle) -> Bundle) -> Bundle {
        self.threads.shorten(thread, cut)
    }

    /// Holds the instances and bundles of some streaming stages, in place of what it held for them before.
    pub(crate) fn occupy(&mut self, occupancy: &[Occupancy], now: Instant, spec: &Spec) {
        for (index, part) in occupancy.iter().enumerate() {
            let (stage, before) = (&spec.stages[part.stage], self.occupancy.get(index).copied().unwrap_or_default());
            self.hold(stage.sdk, part.threads - before.threads, part.held - before.held, spec);
            self.memory.add_passing(stage.sdk, (part.held - part.usually_held) - (before.held - before.usually_held));
            if part.most_threads != before.most_threads && !stage.residents.is_empty() {
                let processes = spec.shape.processes_of(stage.sdk);
                for (nth, process) in (0..).zip(processes.clone()) {
                    let count = part.most_threads.saturating_sub(nth).div_ceil(processes.len() as u32);
                    let place = Place { stage, key: (part.stage, process) };
                    self.instances.keep_in_use(place, count, now, spec.job, &mut self.memory);
                }
            }
        }
        occupancy.clone_into(&mut self.occupancy);
    }

    pub(crate) fn occupancy(&self) -> &[Occupancy] {
        &self.occupancy
    }

    /// A stage's instances that are set up, and when the next will be.
    pub(crate) fn instances_ready(&self, stage: StageId, now: Instant) -> (u32, Instant) {
        self.instances.ready(stage, now)
    }

    /// Returns whether any instance went.
    pub(crate) fn evict(&mut self, now: Instant, spec: &Spec) -> bool {
        self.instances.evict(now, spec.stages, spec.job, &mut self.memory)
    }

    /// Makes the next [`Self::settle`] solve the rates again, after a change in the loads.
    pub(crate) fn unsettle(&mut self) {
        self.threads.changed = true;
    }

    /// Works out the next event, after any changes.
    #[inline(always)]
    pub(crate) fn settle(&mut self, now: Instant, spec: &Spec, loads: &Loads, meter: &mut Meter) {
        if self.memory.changed || self.threads.changed {
            self.adjust(now, spec, loads, meter);
        }
        self.due = self.threads.next_end().min(self.death.0);
    }

    fn adjust(&mut self, now: Instant, spec: &Spec, loads: &Loads, meter: &mut Meter) {
        // An idle VM kills nothing, and so cannot loop on its own.
        let working = self.busy() > 0 || self.occupancy.iter().any(|part| part.most_threads > 0);
        let mortal = working && !spec.unlimited_memory;
        let gc = if mortal { self.memory.gc_share(&spec.shape, spec.job) } else { 0.0 };
        if std::mem::take(&mut self.threads.changed) || gc != self.gc {
            self.gc = gc;
            self.rates.book(now, meter);
            self.rates.solve(&mut self.threads.lanes, self.speed, gc, spec, loads);
        }
        let slope = self.threads.slope(|stage| self.memory.is_heap(Some(spec.stages[stage].sdk)));
        self.death = match mortal {
            true => self.memory.forecast(now, slope, &spec.shape, spec.job),
            false => self.memory.rest(),
        };
        self.report_memory(spec, meter);
    }

    /// Books its last stretch of time, and returns what was running.
    pub(crate) fn end(
        mut self,
        now: Instant,
        spec: &Spec,
        loads: &mut Loads,
        meter: &mut Meter,
    ) -> Vec<(usize, Thread)> {
        self.advance(now, spec, meter);
        self.report_memory(spec, meter);
        self.rates.book(now, meter);
        let running: Vec<_> = self.running(now).map(|(index, _)| (index, self.thread(index).clone())).collect();
        self.threads.close(loads);
        running
    }

    pub(crate) fn add_unbooked(&self, now: Instant, total: &mut Activity) {
        self.rates.add_unbooked(now, total);
    }

    pub(crate) fn activity(&self) -> Activity {
        self.rates.activity
    }

    pub(crate) fn cpu_used(&self, now: Instant) -> Seconds {
        self.rates.cpu_used(now)
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.memory
    }

    fn report_memory(&self, spec: &Spec, meter: &mut Meter) {
        meter.memory.observe(&self.memory, spec, || {
            let mut contents = Contents { kept: self.instances.parts(spec.stages).collect(), ..Contents::default() };
            let running =
                self.running(self.threads.now()).map(|(it, at)| (at.bundle.stage, 1.0, self.threads.held(it)));
            for (stage, threads, held) in self.occupancy.iter().map(|it| (it.stage, it.threads, it.held)).chain(running)
            {
                let sum = contents.in_hand.entry(stage).or_default();
                *sum = (sum.0 + threads, sum.1 + held);
            }
            contents
        });
    }
}
