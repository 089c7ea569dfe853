//! A VM's harness threads, and the lanes in which they run. A bundle goes through setup, its slow records and its work,
//! each in a lane of its own.

use std::ops::Range;

use super::bundle::Bundle;
use super::lane::{Lane, LaneId, Phase};
use super::load::Loads;
use super::memory::Slope;
use super::spec::Spec;
use crate::events::Slots;
use crate::ids::StageId;
use crate::units::{Instant, Work};
use crate::{Bytes, Seconds};

#[derive(Clone, Debug)]
pub(crate) struct Thread {
    pub bundle: Bundle,
    pub started: Instant,
    pub(super) lane: LaneId,
    /// The lane's clock when the phase began.
    from: Work,
    /// Slow records that have been started.
    slow_begun: u32,
}

/// A progress report.
pub(crate) struct Progress<'a> {
    pub bundle: &'a Bundle,
    pub phase: Phase,
    /// The length covered in this phase.
    pub done: Work,
    /// Real time per second of length.
    pub pace: f64,
    /// Slow records that have not been started.
    pub slow_left: Range<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Threads {
    pub lanes: Vec<Lane>,
    slots: Slots<Thread>,
    /// The time to which the lanes' clocks have been brought.
    now: Instant,
    /// The lane that ends a phase first.
    first: usize,
    busy: u32,
    /// Whether any lane's count of threads has changed since the rates were solved.
    pub changed: bool,
}

impl Threads {
    #[inline]
    pub(super) fn busy(&self) -> u32 {
        self.busy
    }

    pub(super) fn now(&self) -> Instant {
        self.now
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &Thread {
        &self.slots[index]
    }

    fn get_mut(&mut self, index: usize) -> &mut Thread {
        &mut self.slots[index]
    }

    pub(super) fn count(&self, within: impl Fn(LaneId) -> bool) -> usize {
        self.lanes.iter().filter(|lane| within(lane.id)).map(Lane::threads).sum()
    }

    pub(super) fn least_loaded(&self, processes: Range<u32>) -> u32 {
        if processes.len() == 1 {
            return processes.start;
        }
        let mut load = vec![0; processes.end as usize];
        for lane in self.lanes.iter().filter(|lane| processes.contains(&lane.id.process)) {
            load[lane.id.process as usize] += lane.threads();
        }
        processes.min_by_key(|&process| load[process as usize]).expect("every SDK in use has a process")
    }

    fn lane_of(&self, id: LaneId) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.id == id)
    }

    fn home(&self, thread: &Thread) -> usize {
        self.lane_of(thread.lane).expect("a busy thread is in a lane")
    }

    pub(super) fn running(&self, now: Instant) -> impl Iterator<Item = (usize, Progress<'_>)> {
        self.slots.iter().map(move |(index, thread @ Thread { bundle, .. })| {
            let lane = &self.lanes[self.home(thread)];
            let done = lane.clock + Work((now - self.now).0 * lane.rate) - thread.from;
            let slow_left = bundle.slow.start + thread.slow_begun..bundle.slow.end;
            (index, Progress { bundle, phase: lane.id.phase, done, pace: lane.pace, slow_left })
        })
    }

    /// The memory that a thread's bundle holds by now.
    #[inline]
    pub(super) fn held(&self, index: usize) -> Bytes {
        let thread = self.get(index);
        match thread.bundle.growth > Bytes::ZERO && thread.lane.phase == Phase::Work {
            true => thread.bundle.held + thread.bundle.growth * (self.lanes[self.home(thread)].clock - thread.from).0,
            false => thread.bundle.held,
        }
    }

    pub(super) fn slope(&self, in_heap: impl Fn(StageId) -> bool) -> Slope {
        let mut slope = Slope::default();
        for lane in self.lanes.iter().filter(|lane| lane.growth > Bytes::ZERO) {
            slope.total += lane.growth * lane.rate;
            if in_heap(lane.id.stage) {
                slope.heap += lane.growth * lane.rate;
            }
        }
        slope
    }

    /// Runs the clocks up to `now`, and reports the memory that each stage took on the way.
    #[inline]
    pub(super) fn advance(&mut self, now: Instant, mut grew: impl FnMut(StageId, Bytes)) {
        let span = now - std::mem::replace(&mut self.now, now);
        for lane in &mut self.lanes {
            let covered = Work(span.0 * lane.rate);
            lane.clock += covered;
            if lane.growth > Bytes::ZERO {
                grew(lane.id.stage, lane.growth * covered.0);
            }
        }
    }

    /// When the next phase ends. [`Self::first`] is then its thread.
    #[inline]
    pub(super) fn next_end(&mut self) -> Instant {
        let mut soonest = Seconds::INFINITY;
        for (index, lane) in self.lanes.iter().enumerate() {
            let (_, left) = lane.first();
            if left < soonest {
                (soonest, self.first) = (left, index);
            }
        }
        if let Some(lane) = self.lanes.get(self.first) {
            self.slots.expect_use_of(lane.first().0);
        }
        self.now + soonest
    }

    #[inline]
    pub(super) fn first(&self) -> usize {
        self.lanes[self.first].first().0
    }

    pub(super) fn start(
        &mut self,
        bundle: Bundle,
        process: u32,
        setup: Seconds,
        now: Instant,
        spec: &Spec,
        loads: &mut Loads,
    ) {
        let lane = LaneId { stage: bundle.stage, load: bundle.load, process, phase: Phase::Setup };
        let index = self.slots.insert(Thread { bundle, started: now, lane, from: Work::ZERO, slow_begun: 0 });
        self.busy += 1;
        if setup > Seconds::ZERO {
            self.enter(index, Phase::Setup, Work::lasting(setup), loads);
        } else {
            self.begin_work(index, spec, loads);
        }
    }

    /// Puts a bundle of the same stage on the thread that has just finished.
    #[inline(always)]
    pub(super) fn replace_first(&mut self, index: usize, bundle: Bundle, now: Instant) {
        let (lane, thread) = (&mut self.lanes[self.first], &mut self.slots[index]);
        lane.growth += bundle.growth - thread.bundle.growth;
        self.changed |= bundle.growth != thread.bundle.growth;
        lane.replace_first(index, lane.clock + bundle.length.min(bundle.lifetime));
        *thread = Thread { bundle, started: now, lane: lane.id, from: lane.clock, slow_begun: 0 };
    }

    pub(super) fn next_phase(&mut self, index: usize, spec: &Spec, loads: &mut Loads) {
        self.leave(index, loads);
        self.begin_work(index, spec, loads);
    }

    fn begin_work(&mut self, index: usize, spec: &Spec, loads: &mut Loads) {
        let Thread { bundle, slow_begun, .. } = self.get_mut(index);
        let (phase, length) = match bundle.slow.clone().nth(*slow_begun as usize) {
            Some(record) => {
                *slow_begun += 1;
                (Phase::Slow, spec.stages[bundle.stage].slow[record as usize].1)
            }
            None => (Phase::Work, bundle.length.min(bundle.lifetime)),
        };
        self.enter(index, phase, length, loads);
    }

    pub(super) fn sleep(&mut self, index: usize, delay: Seconds, loads: &mut Loads) {
        self.leave(index, loads);
        self.enter(index, Phase::RetryDelay, Work::lasting(delay), loads);
    }

    pub(super) fn stop(&mut self, index: usize, loads: &mut Loads) {
        self.leave(index, loads);
        self.busy -= 1;
        self.slots.remove(index);
    }

    pub(super) fn shorten(&mut self, index: usize, cut: impl FnOnce(&mut Bundle) -> Bundle) -> Bundle {
        let rest = cut(&mut self.get_mut(index).bundle);
        let thread = self.get(index);
        if thread.lane.phase == Phase::Work {
            let (home, end) = (self.home(thread), thread.from + thread.bundle.length.min(thread.bundle.lifetime));
            self.lanes[home].remove(index);
            self.lanes[home].add(index, end);
        }
        rest
    }

    /// Tells the loads that every thread has gone.
    pub(super) fn close(self, loads: &mut Loads) {
        for lane in self.lanes.iter().filter(|lane| lane.id.phase == Phase::Work) {
            loads.count_threads(lane.id.load, -(lane.threads() as i32));
        }
    }

    fn enter(&mut self, index: usize, phase: Phase, length: Work, loads: &mut Loads) {
        let id = LaneId { phase, ..self.get(index).lane };
        let home = self.lane_of(id).unwrap_or_else(|| {
            // Most VMs only ever have one lane, and thousands of them should stay close together in the cache.
            self.lanes.reserve_exact(1);
            self.lanes.push(Lane::new(id));
            self.lanes.len() - 1
        });
        let from = self.lanes[home].clock;
        self.lanes[home].add(index, from + length);
        let thread = self.get_mut(index);
        (thread.lane, thread.from) = (id, from);
        self.count_in(index, home, 1, loads);
    }

    fn leave(&mut self, index: usize, loads: &mut Loads) {
        let home = self.home(self.get(index));
        self.lanes[home].remove(index);
        self.count_in(index, home, -1, loads);
        if self.lanes[home].threads() == 0 {
            self.lanes.remove(home);
        }
    }

    fn count_in(&mut self, index: usize, home: usize, change: i32, loads: &mut Loads) {
        let (growth, lane) = (self.get(index).bundle.growth, &mut self.lanes[home]);
        if lane.id.phase == Phase::Work {
            lane.growth += growth * f64::from(change);
            loads.count_threads(lane.id.load, change);
        }
        self.changed = true;
    }
}
