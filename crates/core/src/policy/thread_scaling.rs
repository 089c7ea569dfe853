//! Dynamic thread scaling: <https://cloud.google.com/dataflow/docs/guides/thread-scaling>. The thresholds are Google's;
//! what counts as settled is assumed.

use super::{Decision, percent};
use crate::Model;

const UP_BELOW_MEMORY: f64 = 0.5;
const UP_BELOW_CPU: f64 = 0.65;
const DOWN_ABOVE_MEMORY: f64 = 0.7;

/// One worker, over the time since the last check.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Observed {
    pub threads: u32,
    pub all_busy: bool,
    pub cpu: f64,
    pub memory: f64,
}

pub(crate) fn decide(before: &Observed, seen: &Observed, vcpus: u32, model: &Model) -> Option<Decision<u32>> {
    let settled = before.threads > 0
        && (seen.cpu - before.cpu).abs().max((seen.memory - before.memory).abs()) < model.thread_scaling_settled;
    let step = ((f64::from(vcpus) * model.thread_scaling_step) as u32).max(1);
    let to = if seen.memory > DOWN_ABOVE_MEMORY {
        seen.threads.saturating_sub(step)
    } else if seen.all_busy && seen.memory < UP_BELOW_MEMORY && seen.cpu < UP_BELOW_CPU {
        seen.threads + step
    } else {
        seen.threads
    };
    let to = to.clamp(vcpus, 2 * vcpus);
    (settled && to != seen.threads)
        .then(|| Decision { to, reason: format!("memory {}, CPU {}", percent(seen.memory), percent(seen.cpu)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn threads(threads: u32, cpu: f64, memory: f64) -> Option<u32> {
        let seen = Observed { threads, all_busy: true, cpu, memory };
        decide(&seen, &seen, 4, &Model::new(crate::Sdk::Go)).map(|decision| decision.to)
    }

    #[test]
    fn it_keeps_to_both_thresholds_and_to_two_threads_a_vcpu() {
        assert_eq!(
            [threads(4, 0.6, 0.4), threads(4, 0.7, 0.4), threads(4, 0.2, 0.6), threads(8, 0.1, 0.1)],
            [Some(5), None, None, None]
        );
        assert_eq!([threads(6, 0.2, 0.75), threads(4, 0.2, 0.75)], [Some(5), None]);
    }

    #[test]
    fn it_waits_for_usage_to_settle() {
        let seen = Observed { threads: 4, all_busy: true, cpu: 0.22, memory: 0.31 };
        assert_eq!(decide(&Observed { memory: 0.1, ..seen }, &seen, 4, &Model::new(crate::Sdk::Go)), None);
        assert_eq!(decide(&seen, &seen, 4, &Model::new(crate::Sdk::Go)).unwrap().reason, "memory 31%, CPU 22%");
    }
}
