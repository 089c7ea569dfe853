//! The threads of one class on a VM. They progress at one rate, so they share one virtual clock, and starting or
//! finishing a bundle touches no other.

use crate::events::{Heap, Key};
use crate::ids::{LoadId, StageId};
use crate::units::Work;
use crate::{Bytes, Seconds};

const THREAD_BITS: u32 = 16;
pub(crate) type ThreadKey = Key<THREAD_BITS>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Making DoFn instances.
    Setup,
    /// On one slow record.
    Slow,
    Work,
    /// Asleep with a streaming bundle that has failed.
    RetryDelay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LaneId {
    pub stage: StageId,
    pub load: LoadId,
    pub process: u32,
    pub phase: Phase,
}

#[derive(Debug)]
pub(crate) struct Lane {
    pub id: LaneId,
    /// Length that a thread would have covered since the lane opened.
    pub clock: Work,
    /// Real time per second of the clock, and its inverse.
    pub pace: f64,
    pub rate: f64,
    /// Its place among the classes that were last solved.
    pub class: usize,
    /// When, on the clock, each thread ends its phase.
    ends: Heap<THREAD_BITS>,
    /// Memory that its bundles take per second of the clock.
    pub growth: Bytes,
}

impl Lane {
    pub(crate) fn new(id: LaneId) -> Self {
        Self { id, clock: Work::ZERO, pace: 1.0, rate: 1.0, class: 0, ends: Heap::default(), growth: Bytes::ZERO }
    }

    pub(crate) fn threads(&self) -> usize {
        self.ends.len()
    }

    /// The thread that ends first, and the real time until then.
    #[inline]
    pub(crate) fn first(&self) -> (usize, Seconds) {
        let end = self.ends.first();
        (end.index(), (Work(end.time()) - self.clock).max(Work::ZERO).at_pace(self.pace))
    }

    pub(crate) fn add(&mut self, thread: usize, end: Work) {
        self.ends.push(Key::new(end.0, thread));
    }

    #[inline]
    pub(crate) fn replace_first(&mut self, thread: usize, end: Work) {
        self.ends.replace_first(Key::new(end.0, thread));
    }

    pub(crate) fn remove(&mut self, thread: usize) {
        self.ends.remove(thread);
    }
}
