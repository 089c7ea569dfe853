//! Horizontal autoscaling in batch: <https://cloud.google.com/dataflow/docs/horizontal-autoscaling>.
//! Google says only that workers are sublinear in a stage's work; the power is assumed.

use super::Decision;
use crate::{Autoscaling, Model, Seconds};

/// Below this CPU use the pool does not grow.
const IDLE_CPU: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Observed {
    pub workers: u32,
    pub threads_per_worker: f64,
    /// What the running stages take in all, done or not, on one worker.
    pub work: Seconds,
    /// The threads that could be given something to do.
    pub usable_threads: f64,
    pub cpu: f64,
    pub throttled: bool,
    /// Workers hold shuffle data that a stage still needs.
    pub holds_shuffle: bool,
}

pub(crate) fn decide(seen: &Observed, limits: &Autoscaling, model: &Model) -> Option<Decision<u32>> {
    let for_work = (seen.work / Seconds::MINUTE).powf(model.autoscaling_exponent).ceil();
    let usable = (seen.usable_threads / seen.threads_per_worker).ceil();
    let to = (for_work.min(usable) as u32).clamp(limits.min_workers, limits.max_workers);
    let held = if to > seen.workers { seen.cpu < IDLE_CPU || seen.throttled } else { seen.holds_shuffle };
    let at_limit = to == limits.min_workers || to == limits.max_workers;
    let small =
        f64::from(to.abs_diff(seen.workers)) < model.autoscaling_dead_band * f64::from(seen.workers) && !at_limit;
    (to != seen.workers && !held && !small).then(|| Decision {
        to,
        reason: match usable < for_work {
            true => format!("the work left can be shared by {:.0} threads", seen.usable_threads),
            false => format!("the running stages would take one worker {}", seen.work),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: Observed = Observed {
        workers: 2,
        threads_per_worker: 4.0,
        work: Seconds(60.0 * 256.0),
        usable_threads: 1e6,
        cpu: 0.9,
        throttled: false,
        holds_shuffle: false,
    };

    fn target(seen: Observed) -> Option<u32> {
        decide(&seen, &Autoscaling::new(1, 100), &Model::new(crate::Sdk::Go)).map(|decision| decision.to)
    }

    #[test]
    fn sixteen_times_the_work_gets_eight_times_the_workers_up_to_the_limit() {
        let targets = [16.0, 256.0, 4096.0].map(|minutes| target(Observed { work: Seconds::MINUTE * minutes, ..BUSY }));
        assert_eq!(targets, [Some(8), Some(64), Some(100)]);
    }

    #[test]
    fn it_does_not_grow_when_idle_or_throttled() {
        assert_eq!([Observed { cpu: 0.04, ..BUSY }, Observed { throttled: true, ..BUSY }].map(target), [None, None]);
    }

    #[test]
    fn it_shrinks_to_the_work_that_can_be_shared_unless_workers_hold_the_shuffle() {
        let serial = Observed { workers: 50, usable_threads: 5.0, ..BUSY };
        assert_eq!([serial, Observed { holds_shuffle: true, ..serial }].map(target), [Some(2), None]);
    }
}
