//! A VM's memory by scope, and the ways in which it kills: the VM fills, a process reaches its own limit, or the JVM
//! thrashes in GC, or the GPUs fill. Between a VM's events its memory is a level and a slope.

use super::shape::Shape;
use crate::units::Instant;
use crate::{Bytes, Cause, Job, Scope, Sdk, Seconds};

/// Beam's memory monitor ends the JVM about this long after heavy GC begins: 8 checks of 15 s, after 2 to confirm it.
const THRASHING_PATIENCE: Seconds = Seconds(150.0);
/// Slack for rounding, so that memory which exactly fits is not an overflow.
const SLACK: Bytes = Bytes(1.0);

#[derive(Debug)]
pub(crate) struct Memory {
    pub by_scope: [Bytes; 5],
    /// On each of its GPUs.
    pub gpu: Bytes,
    /// The part inside the process that has a limit of its own.
    heap_used: Bytes,
    /// The part of that which is there only at moments: it can overflow the heap, and does not slow GC.
    passing: Bytes,
    heap_owner: Option<Sdk>,
    /// Past or foreseen.
    thrashing_from: Instant,
    /// Whether the level has moved since [`Self::forecast`].
    pub changed: bool,
}

/// Bytes taken per second of real time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slope {
    pub total: Bytes,
    pub heap: Bytes,
}

impl Memory {
    pub(crate) fn new(shape: &Shape) -> Self {
        let mut by_scope = [Bytes::ZERO; 5];
        by_scope[Scope::System as usize] = shape.system_memory;
        let heap_owner = shape.heap.map(|(sdk, _)| sdk);
        Self {
            by_scope,
            gpu: Bytes::ZERO,
            heap_used: Bytes::ZERO,
            passing: Bytes::ZERO,
            heap_owner,
            thrashing_from: Instant::NEVER,
            changed: true,
        }
    }

    /// `process` is the SDK whose process holds the bytes, if one does.
    #[inline]
    pub(crate) fn add(&mut self, scope: Scope, process: Option<Sdk>, bytes: Bytes) {
        if bytes != Bytes::ZERO {
            self.by_scope[scope as usize] += bytes;
            if self.is_heap(process) {
                self.heap_used += bytes;
            }
            self.changed = true;
        }
    }

    pub(crate) fn add_to_gpu(&mut self, bytes: Bytes) {
        self.gpu += bytes;
        self.changed |= bytes != Bytes::ZERO;
    }

    pub(crate) fn add_passing(&mut self, process: Sdk, bytes: Bytes) {
        if self.is_heap(Some(process)) {
            self.passing += bytes;
            self.changed = true;
        }
    }

    /// Memory by scope, cut down to what fits.
    pub(crate) fn fitted(&self, shape: &Shape) -> [Bytes; 5] {
        let mut room = self.resident(shape);
        self.by_scope.map(|bytes| {
            let fits = bytes.max(Bytes::ZERO).min(room);
            room -= fits;
            fits
        })
    }

    pub(crate) fn is_heap(&self, process: Option<Sdk>) -> bool {
        process.is_some() && process == self.heap_owner
    }

    pub(crate) fn total(&self) -> Bytes {
        self.by_scope.iter().copied().sum()
    }

    /// What the VM really holds: no more than fits.
    pub(crate) fn resident(&self, shape: &Shape) -> Bytes {
        let beyond_heap = shape.heap.map_or(Bytes::ZERO, |(_, heap)| (self.heap_used - heap).max(Bytes::ZERO));
        (self.total() - beyond_heap).min(shape.machine.memory)
    }

    /// The total at which the VM would die, if what is outside the heap stayed as it is.
    pub(crate) fn limit(&self, shape: &Shape, job: &Job) -> Bytes {
        let heap = shape.heap.map_or(Bytes::INFINITY, |(_, heap)| heap.min(thrashing_level(shape, job)));
        (self.total() - self.heap_used + heap).min(shape.machine.memory)
    }

    /// In place of a forecast, for a VM that cannot die. Its JVM makes no garbage, so any thrashing starts afresh later.
    pub(crate) fn rest(&mut self) -> (Instant, Cause) {
        (self.changed, self.thrashing_from) = (false, Instant::NEVER);
        (Instant::NEVER, Cause::OutOfMemory)
    }

    /// When and how the VM dies if memory goes on at this slope.
    pub(crate) fn forecast(&mut self, now: Instant, slope: Slope, shape: &Shape, job: &Job) -> (Instant, Cause) {
        self.changed = false;
        if shape.gpus.is_some_and(|gpus| self.gpu > gpus.memory + SLACK) {
            return (now, Cause::OutOfGpuMemory);
        }
        let crossing = |level: Bytes, slope: Bytes, limit: Bytes| match level > limit + SLACK {
            true => now,
            false if slope > Bytes::ZERO => now + Seconds((limit + SLACK - level) / slope),
            false => Instant::NEVER,
        };
        let mut full = crossing(self.total(), slope.total, shape.machine.memory);
        if let Some((_, heap)) = shape.heap {
            full = full.min(crossing(self.heap_used, slope.heap, heap));
            let from = crossing(self.heap_used - self.passing, slope.heap, thrashing_level(shape, job));
            self.thrashing_from = if from == now { self.thrashing_from.min(now) } else { from };
        }
        match self.thrashing_from + THRASHING_PATIENCE {
            thrashed if thrashed < full => (thrashed, Cause::GcThrashing),
            _ => (full, Cause::OutOfMemory),
        }
    }

    /// The share of CPU time that goes to GC, in steps of 1% so that small moves in memory change no rate.
    ///
    /// A collection costs as much as the live data and frees the rest, so its cost grows with live / free. The default
    /// power of that leaves a heap half full at under 2%.
    pub(crate) fn gc_share(&self, shape: &Shape, job: &Job) -> f64 {
        let Some((Sdk::Java, heap)) = shape.heap else { return 0.0 };
        let used = ((self.heap_used - self.passing) / heap).clamp(0.0, 1.0 - 1e-9);
        if used < job.model.gc_thrashing_heap && !job.model.gc_time {
            return 0.0;
        }
        let per_work = (odds(used) / odds(job.model.gc_thrashing_heap)).powf(job.model.gc_exponent);
        ((per_work / (1.0 + per_work) * 100.0).round() / 100.0).min(job.model.gc_share_limit)
    }
}

/// The heap in use at which GC takes the share of time that the JVM's monitor will not bear.
fn thrashing_level(shape: &Shape, job: &Job) -> Bytes {
    match shape.heap {
        Some((Sdk::Java, heap)) if job.options.gc_thrashing_share < 1.0 => {
            let used_to_free = odds(job.model.gc_thrashing_heap)
                * odds(job.options.gc_thrashing_share).powf(1.0 / job.model.gc_exponent);
            heap * (used_to_free / (1.0 + used_to_free))
        }
        _ => Bytes::INFINITY,
    }
}

fn odds(share: f64) -> f64 {
    share / (1.0 - share)
}
