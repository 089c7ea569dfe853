//! How long one queue's bundles take, by their size and by what holds them up.

use super::super::limits::commit_time;
use super::super::queue::Queue;
use crate::pipeline::Demand;
use crate::services::{Services, Throttle};
use crate::worker::{Attempts, Shape};
use crate::{Job, Seconds};

/// A bundle's cost is worked out afresh once its size has moved by this share, and is taken as linear until then.
const NEAR: f64 = 0.02;

/// What holds up the bundles of one stage.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Delays {
    /// The time that a bundle loses to the others on its VM, for each second that it takes of the whole VM.
    pub crowding: f64,
    /// The same for its GPUs, which only some stages queue for.
    pub gpu_crowding: f64,
    /// In line for a thread.
    pub line: Seconds,
}

/// One attempt.
#[derive(Clone, Copy, Debug, Default)]
struct Times {
    alone: Seconds,
    of_vm: Seconds,
    of_gpus: Seconds,
    exceptions: f64,
    throttle: Throttle,
}

#[derive(Default)]
pub(super) struct Cost {
    /// The bundle that it is worked out for.
    pub values: f64,
    pub demand: Demand,
    at: Times,
    per_value: Times,
    commit: Seconds,
    /// What a failure costs beyond its work: the delay, and a new DoFn instance.
    per_failure: Seconds,
}

/// One bundle, with the attempts that fail.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Turn {
    pub attempts: Attempts,
    /// At work, and the parts of that for which it has the whole VM, has its GPUs, and is held back by services.
    pub working: Seconds,
    pub of_vm: Seconds,
    pub of_gpus: Seconds,
    pub throttled: Seconds,
    /// On a thread, in its slot, and holding its key.
    pub thread: Seconds,
    pub slot: Seconds,
    pub key: Seconds,
}

impl Cost {
    pub(super) fn is_for(&self, values: f64) -> bool {
        (values - self.values).abs() <= NEAR * self.values.max(1.0) || values.round() == self.values
    }

    pub(super) fn new(queue: &Queue, values: f64, speed: f64, shape: &Shape, job: &Job) -> Self {
        let times = |demand: &Demand| Times {
            alone: shape.time_alone(demand, speed),
            of_vm: shape.vm_time(demand, speed),
            of_gpus: shape.gpu_time(demand),
            exceptions: demand.hazard,
            throttle: Throttle::default(),
        };
        let values = if queue.windows.is_some() { values } else { values.round() };
        let demand = queue.demand(values, job);
        let per_failure = job.model.retry_delay + queue.stage.instance_setup();
        Self {
            values,
            at: times(&demand),
            per_value: times(&queue.per_value),
            demand,
            commit: commit_time(job),
            per_failure,
        }
    }

    /// Takes on the services' delays as they stand.
    pub(super) fn throttle(&mut self, queue: &Queue, services: &Services) {
        if !self.demand.calls.is_empty() {
            self.at.throttle = services.throttle(&self.demand.calls);
            self.per_value.throttle = services.throttle(&queue.per_value.calls);
        }
    }

    #[inline]
    pub(super) fn turn(&self, values: f64, delays: Delays) -> Turn {
        let (at, each, more) = (&self.at, &self.per_value, values - self.values);
        let grown = |at: f64, each: f64| (at + each * more).max(at * (values / self.values).min(1.0));
        let attempts = Attempts::expected(
            grown(at.exceptions, each.exceptions),
            grown(at.throttle.refusals, each.throttle.refusals),
        );
        let time = |at: Seconds, each: Seconds| Seconds(grown(at.0, each.0) * attempts.work);
        let (of_vm, throttled) = (time(at.of_vm, each.of_vm), time(at.throttle.delay, each.throttle.delay));
        let of_gpus = time(at.of_gpus, each.of_gpus);
        let working = time(at.alone, each.alone) + of_vm * delays.crowding + of_gpus * delays.gpu_crowding + throttled;
        let thread = working + self.per_failure * attempts.failures;
        let slot = thread + delays.line * (1.0 + attempts.failures);
        Turn { attempts, working, of_vm, of_gpus, throttled, thread, slot, key: slot + self.commit }
    }
}
