//! Horizontal autoscaling in batch: <https://cloud.google.com/dataflow/docs/horizontal-autoscaling>.
//!
//! Google says only that workers are sublinear in a stage's work. Public traces show the rest: a pool climbs to its
//! height over a stage's first minutes, creeps up until the stage ends, and keeps idle workers for a few minutes.

use std::collections::VecDeque;

use super::Decision;
use crate::units::Instant;
use crate::{Autoscaling, Model, Seconds};

/// Below this CPU use the pool does not grow.
const IDLE_CPU: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Observed {
    pub workers: u32,
    pub threads_per_worker: f64,
    /// What the running stages take in all on one worker, at their pace so far, and the share of it that is done.
    pub work: Seconds,
    pub progress: f64,
    /// Since the oldest of them started.
    pub elapsed: Seconds,
    /// The threads that could be given something to do.
    pub usable_threads: f64,
    pub cpu: f64,
    pub throttled: bool,
    /// Workers hold shuffle data that a stage still needs.
    pub holds_shuffle: bool,
}

/// One pool's autoscaler.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    /// The workers that it has lately wanted, and when. Each is above all that came after it.
    wanted: VecDeque<(Instant, f64)>,
    /// Its looks, and those at which low CPU kept the pool under half of what it wanted.
    looks: u32,
    held_by_low_cpu: u32,
}

impl Policy {
    pub(crate) fn decide(
        &mut self,
        seen: &Observed,
        limits: &Autoscaling,
        model: &Model,
        now: Instant,
    ) -> Option<Decision<u32>> {
        let workers = f64::from(seen.workers);
        let height = model.autoscaling_scale * (seen.work / Seconds::MINUTE).powf(model.autoscaling_exponent);
        let climbed =
            if seen.elapsed < model.autoscaling_ramp_time { seen.elapsed / model.autoscaling_ramp_time } else { 1.0 };
        // A part of a worker is a whole one for that part of the stage, so a little more work is only a little more pool.
        let aim = (height + seen.progress).floor();
        let for_work = aim.min((1.0 + (height - 1.0) * climbed).ceil().max(workers));
        let usable = (seen.usable_threads / seen.threads_per_worker).ceil();
        let wanted = for_work.min(usable).clamp(limits.min_workers.into(), limits.max_workers.into());

        let low_cpu = wanted > workers && seen.cpu < IDLE_CPU;
        let wanted_now = if low_cpu || seen.throttled { wanted.min(workers) } else { wanted };
        self.looks += 1;
        self.held_by_low_cpu += u32::from(low_cpu && wanted >= 2.0 * workers);
        let kept = if seen.holds_shuffle { workers } else { self.kept(workers, wanted_now.min(height), model, now) };
        let to = wanted_now.max(kept) as u32;
        (to != seen.workers).then(|| Decision {
            to,
            reason: match usable < for_work {
                true => format!("the work left can be shared by {:.0} threads", seen.usable_threads),
                false => format!("the running stages would take one worker {}", seen.work),
            },
        })
    }

    /// The workers that stay because they were wanted lately. They go a few at a time, and a part of one stays for that
    /// part of the time, so that a stage which ends a moment sooner leaves the next one nearly the same pool.
    fn kept(&mut self, workers: f64, wanted: f64, model: &Model, now: Instant) -> f64 {
        if self.wanted.is_empty() {
            self.wanted.push_back((now, workers));
        }
        // They go evenly over one idle time, with their mean at that time.
        let (first_goes, last_goes) = (model.autoscaling_idle_time / 2.0, model.autoscaling_idle_time * 1.5);
        self.wanted.retain(|&(then, earlier)| earlier > wanted && now - then < last_goes);
        let left = |&(then, earlier): &(Instant, f64)| {
            let share_left = ((last_goes - (now - then)) / (last_goes - first_goes)).min(1.0);
            // Rounding up would keep the smallest part of a worker to the end, so up to one is taken off on the way.
            wanted + (earlier - wanted) * share_left - (now - then) / last_goes
        };
        let kept = self.wanted.iter().map(left).fold(0.0, f64::max).ceil().min(workers);
        self.wanted.push_back((now, wanted));
        kept
    }

    pub(crate) fn was_held_by_low_cpu(&self) -> bool {
        self.held_by_low_cpu * 4 > self.looks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: Observed = Observed {
        workers: 2,
        threads_per_worker: 4.0,
        work: Seconds(60.0 * 256.0),
        progress: 0.0,
        elapsed: Seconds::HOUR,
        usable_threads: 1e6,
        cpu: 0.9,
        throttled: false,
        holds_shuffle: false,
    };

    /// The pool after a look every 30 s, for so many seconds.
    fn after(seconds: u32, mut seen: Observed) -> u32 {
        let model =
            Model { autoscaling_scale: 0.5, autoscaling_ramp_time: Seconds(300.0), ..Model::new(crate::Sdk::Go) };
        let mut policy = Policy::default();
        for at in (0..=seconds).step_by(30) {
            let decision = policy.decide(&seen, &Autoscaling::new(1, 100), &model, Instant(at.into()));
            seen.workers = decision.map_or(seen.workers, |decision| decision.to);
        }
        seen.workers
    }

    #[test]
    fn sixteen_times_the_work_gets_eight_times_the_workers_up_to_the_limit() {
        let targets =
            [16.0, 256.0, 4096.0].map(|minutes| after(0, Observed { work: Seconds::MINUTE * minutes, ..BUSY }));
        assert_eq!(targets, [4, 32, 100]);
    }

    #[test]
    fn it_climbs_over_the_first_minutes_of_a_stage() {
        assert_eq!([0.0, 150.0, 300.0].map(|at| after(0, Observed { elapsed: Seconds(at), ..BUSY })), [2, 17, 32]);
    }

    #[test]
    fn half_a_worker_comes_for_half_of_the_stage() {
        let work = Seconds::MINUTE * 81.0;
        assert_eq!([0.4, 0.6].map(|progress| after(0, Observed { work, progress, ..BUSY })), [13, 14]);
    }

    #[test]
    fn it_does_not_grow_when_idle_or_throttled() {
        assert_eq!(
            [Observed { cpu: 0.04, ..BUSY }, Observed { throttled: true, ..BUSY }].map(|it| after(0, it)),
            [2, 2]
        );
    }

    #[test]
    fn it_lets_idle_workers_go_over_some_minutes_unless_they_hold_the_shuffle() {
        let serial = Observed { workers: 50, usable_threads: 5.0, ..BUSY };
        assert_eq!([90, 210, 330].map(|seconds| after(seconds, serial)), [50, 26, 2]);
        assert_eq!(after(600, Observed { holds_shuffle: true, ..serial }), 50);
    }
}
