//! Horizontal autoscaling in streaming: <https://cloud.google.com/dataflow/docs/guides/tune-horizontal-autoscaling>.

use super::{Decision, percent};
use crate::units::Rate;
use crate::{Autoscaling, Model, Seconds};

/// A pool that is behind is sized to clear its backlog in this long.
pub(crate) const CLEAR_IN: Seconds = Seconds(150.0);
/// The backlog must be under this share of the threshold for the pool to shrink: 10 s of the default 15 s.
const CALM: f64 = 2.0 / 3.0;
/// Without Streaming Engine, a worker takes up to this many disks.
const MOST_DISKS: u32 = 15;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Observed {
    pub workers: u32,
    pub backlog_elements: f64,
    pub input: Rate,
    pub throughput: Rate,
    pub cpu: f64,
    /// The busy share of the threads allowed.
    pub threads: f64,
    /// The vCPUs that are busy, in the whole pool.
    pub busy_vcpus: f64,
    /// The keys of the stage that has most.
    pub keys: f64,
    pub throttled: bool,
    /// Without Streaming Engine: the job's disks.
    pub disks: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pressure {
    Behind,
    Busy,
    Steady,
    Slack,
}

impl Observed {
    fn backlog_time(&self) -> Seconds {
        self.throughput.max(Rate(f64::MIN_POSITIVE)).time_for(self.backlog_elements)
    }

    /// The pool that would run a little under the target. Threads count too, or a job that mostly waits would shrink until it fell
    /// behind, again and again.
    fn workers_at_target(&self, limits: &Autoscaling, model: &Model) -> f64 {
        let aim = limits.target_cpu * (1.0 - model.autoscaling_dead_band);
        f64::from(self.workers) * (self.cpu / aim).max(self.threads / model.autoscaling_thread_target)
    }

    /// The most workers that would help. In a pool that is behind and mostly idle, a few keys are the limit, and all
    /// that more workers can do is give each running key a VM to itself.
    fn usable_workers(&self, limits: &Autoscaling, model: &Model) -> f64 {
        match self.cpu.max(self.threads) < model.autoscaling_underuse.min(limits.target_cpu) {
            true => self.keys.min(self.busy_vcpus),
            false => self.keys,
        }
    }

    pub(crate) fn pressure(&self, limits: &Autoscaling, model: &Model) -> Pressure {
        if self.backlog_time() > limits.backlog_threshold {
            Pressure::Behind
        } else if self.cpu > limits.target_cpu * (1.0 + model.autoscaling_dead_band) {
            Pressure::Busy
        } else if self.backlog_time() < limits.backlog_threshold * CALM && self.cpu < limits.target_cpu {
            Pressure::Slack
        } else {
            Pressure::Steady
        }
    }
}

/// For a pressure that has lasted long enough to act on.
pub(crate) fn decide(seen: &Observed, limits: &Autoscaling, model: &Model) -> Option<Decision<u32>> {
    let workers = f64::from(seen.workers);
    let pressure = seen.pressure(limits, model);
    let grow = |wanted: f64| {
        let most = seen.usable_workers(limits, model).min(workers * model.autoscaling_step_up);
        if seen.throttled { workers } else { wanted.min(most).max(workers) }
    };
    let (at_target, near) = (seen.workers_at_target(limits, model), 1.0 - model.autoscaling_dead_band);
    let wanted = match pressure {
        // A job that makes no progress gives no throughput to size a pool by.
        Pressure::Behind if seen.throughput <= Rate::ZERO => workers,
        Pressure::Behind => {
            grow(workers * ((seen.input + Rate::of(seen.backlog_elements, CLEAR_IN)) / seen.throughput))
        }
        Pressure::Busy => grow(workers * seen.cpu / (limits.target_cpu * near)),
        Pressure::Slack if at_target < workers * near => {
            // It goes part of the way, and a little more, so that the last step is not a tiny one.
            let part = workers * (at_target.max(1.0) / workers).powf(model.autoscaling_step_down);
            (part * near).floor().max(at_target)
        }
        _ => workers,
    };
    let mut to = ((wanted - 1e-9).ceil() as u32).clamp(limits.min_workers, limits.max_workers);
    if let Some(disks) = seen.disks {
        // Disks are shared evenly, so only these pool sizes exist.
        to = (1..=MOST_DISKS).map(|each| disks.div_ceil(each)).filter(|&size| size >= to).min().unwrap_or(to);
    }
    (to != seen.workers && wanted != workers)
        .then(|| Decision { to, reason: format!("backlog {}, CPU {}", seen.backlog_time(), percent(seen.cpu)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEADY: Observed = Observed {
        workers: 10,
        backlog_elements: 0.0,
        input: Rate(1000.0),
        throughput: Rate(1000.0),
        cpu: 0.8,
        threads: 0.1,
        busy_vcpus: 32.0,
        keys: 1e9,
        throttled: false,
        disks: None,
    };
    const BEHIND: Observed = Observed { backlog_elements: 150_000.0, input: Rate(2000.0), cpu: 1.0, ..STEADY };

    fn target(seen: Observed) -> Option<u32> {
        decide(&seen, &Autoscaling::new(1, 100), &Model::new(crate::Sdk::Go)).map(|decision| decision.to)
    }

    #[test]
    fn a_backlog_is_cleared_in_150_seconds_unless_keys_or_a_service_limit_it() {
        let cases = [BEHIND, Observed { keys: 12.0, ..BEHIND }, Observed { throttled: true, ..BEHIND }];
        assert_eq!(cases.map(target), [Some(30), Some(12), None]);
    }

    #[test]
    fn an_idle_pool_that_is_behind_grows_until_each_running_key_has_a_worker() {
        let idle = |busy_vcpus| Observed { cpu: 0.3, busy_vcpus, ..BEHIND };
        assert_eq!([idle(10.7), idle(1.4)].map(target), [Some(11), None]);
    }

    #[test]
    fn with_no_backlog_it_follows_the_cpu_target() {
        assert_eq!(
            [0.2, 0.78, 0.85, 0.96].map(|cpu| target(Observed { cpu, ..STEADY })),
            [Some(4), None, None, Some(14)]
        );
    }

    #[test]
    fn it_grows_at_most_fourfold_at_once() {
        assert_eq!(target(Observed { input: Rate(9000.0), ..BEHIND }), Some(40));
    }

    #[test]
    fn fifteen_disks_allow_only_the_documented_pool_sizes() {
        let model = Model { autoscaling_step_down: 1.0, ..Model::new(crate::Sdk::Go) };
        let sizes = (1..=9).filter_map(|n| {
            let seen =
                Observed { workers: 15, cpu: 0.72 * f64::from(n) / 15.0, threads: 0.0, disks: Some(15), ..STEADY };
            Some(decide(&seen, &Autoscaling::new(1, 100), &model)?.to)
        });
        assert_eq!(sizes.collect::<Vec<_>>(), [1, 2, 3, 4, 5, 8, 8, 8]);
    }
}
