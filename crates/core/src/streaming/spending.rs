//! What a streaming job has spent, and what a commitment makes of that hour by hour.

use super::queues::Queues;
use crate::billing::Cover;
use crate::engine::Cluster;
use crate::units::Instant;
use crate::{Bill, Bytes, CommitmentUse, Seconds};

/// The bytes that Streaming Engine is paid for. Workers read a source with partitions themselves, which takes no units.
pub(super) fn metered(queues: &Queues) -> Bytes {
    let direct = queues.sources.iter().filter(|it| queues.job.options.engine_units && it.stream.partitions.is_some());
    let read = direct.map(|source| {
        let queue = &queues[source.queue];
        queue.stage.element_size * queues.tally.totals.stages[queue.stage_id].values
    });
    (queues.tally.totals.metered - read.sum()).max(Bytes::ZERO)
}

/// From submission, before any commitment.
pub(super) fn bill(cluster: &Cluster, queues: &Queues, now: Instant) -> Bill {
    cluster.job.prices.bill(&cluster.pools.paid(now).usage(metered(queues), now, cluster.job))
}

/// The spend that a commitment can cover, from submission until each moment. Empty with no commitment.
#[derive(Default)]
pub(super) struct Spending(Vec<(Instant, f64)>);

impl Spending {
    pub(super) fn note(&mut self, cluster: &Cluster, queues: &Queues, now: Instant) {
        if cluster.job.prices.commitment.is_some() {
            self.0.pop_if(|(at, _)| *at == now);
            self.0.push((now, bill(cluster, queues, now).eligible()));
        }
    }

    /// The commitment as the settled job uses it `since` then, and what it does to the bill of the whole run.
    pub(super) fn finish(&self, cluster: &Cluster, since: Instant, now: Instant) -> (Option<CommitmentUse>, Cover) {
        let Some(commitment) = cluster.job.prices.commitment else { return (None, Cover::default()) };
        let settled = self.hours(since, now);
        let used = commitment.used(&settled);
        (Some(used), commitment.cover(used.per_hour_usd, &[self.hours(Instant::START, since), settled].concat()))
    }

    fn hours(&self, from: Instant, to: Instant) -> Vec<(Seconds, f64)> {
        let count = ((to - from) / Seconds::HOUR).round().max(1.0);
        let length = (to - from) / count;
        let until = |hour: u32| self.until(from + length * f64::from(hour));
        (0..count as u32).map(|hour| (length, until(hour + 1) - until(hour))).collect()
    }

    fn until(&self, at: Instant) -> f64 {
        let next = self.0.partition_point(|&(noted, _)| noted < at);
        let (then, before) = next.checked_sub(1).map_or((Instant::START, 0.0), |last| self.0[last]);
        match self.0.get(next) {
            Some(&(later, after)) if at > then => before + (after - before) * ((at - then) / (later - then)),
            _ => before,
        }
    }
}
