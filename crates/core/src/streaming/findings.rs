//! What a streaming job's state, batches and files come to.

use super::queue::{Queue, amount};
use super::queues::Queues;
use crate::engine::Cluster;
use crate::ids::StageId;
use crate::pipeline::Stage;
use crate::pool::scratch_overflow;
use crate::units::Rate;
use crate::{Bytes, Cause, Failure, Kind, Seconds, ShortBatch, ShortBatchCause};

/// What Streaming Engine allows one key in open windows. Past it, the job sticks.
const MOST_KEY_STATE: Bytes = Bytes(60e9);

/// The most that one key of a queue holds, with its stage's traffic at this multiple of the mean.
fn key_state(queue: &Queue, traffic: f64, elapsed: Seconds) -> Bytes {
    let (stage, rate) = (queue.stage, queue.stage.arriving() * (traffic * queue.share / queue.keys));
    match (&stage.windowing, &stage.state) {
        (Some(windowing), _) => windowing.state(rate, stage.element_size, elapsed),
        (_, Some(state)) => state.held(rate, elapsed),
        _ => Bytes::ZERO,
    }
}

/// The most that windows, stateful steps and batches come to hold, and the failure if that is more than they may.
/// `busiest` is each stage's peak of traffic over its mean. State that is still growing at `elapsed` is taken a month on.
pub(super) fn state(queues: &Queues, busiest: &[f64], workers: u32, elapsed: Seconds) -> (Bytes, Option<Failure>) {
    let (job, disk) = (queues.job, queues.job.options.disk);
    let (mut total, mut failure) = (Bytes::ZERO, None);
    for queue in &queues.all {
        let (stage, traffic) = (queue.stage, busiest[queue.stage_id]);
        let batches =
            stage.element_size * Rate(stage.input.values * queue.share).over((stage.filling / 2.0).min(elapsed));
        let now = key_state(queue, traffic, elapsed);
        let later = now.max(key_state(queue, 1.0, Seconds::MONTH));
        let all_keys = |each: Bytes| batches + if each > Bytes::ZERO { each * queue.keys } else { each };
        total += all_keys(later);
        let (cause, message) = match job.options.service_shuffle {
            true if later > MOST_KEY_STATE => (
                Cause::WorkItemFailed,
                "one key comes to hold over 60 GB in open windows, which is more than Streaming Engine allows",
            ),
            false if total > disk.size * f64::from(disk.count.unwrap_or(workers)) => {
                (Cause::DiskFull, "windows and state come to hold more than the workers' disks do")
            }
            _ => continue,
        };
        failure.get_or_insert(Failure {
            cause,
            step: Some(job.steps[stage.origin_step].name.clone()),
            message: message.into(),
        });
    }
    (total, failure)
}

/// The failure of a stage whose elements, commits or scratch files are too large ever to get through. `busiest` is each
/// stage's peak of traffic over its mean.
pub(super) fn past_a_limit(queues: &Queues, busiest: &[f64], cluster: &Cluster) -> Option<Failure> {
    let job = queues.job;
    let scratch = |(id, stage): (StageId, &Stage)| {
        let pool = &cluster.pools[stage.pool];
        let threads = queues.tally.peaks[id].threads.div_ceil(pool.vms().peak.max(1));
        stage.scratch(job) * f64::from(threads)
    };
    let too_large = queues.streaming().find_map(|(id, stage)| stage.too_large(busiest[id], job));
    too_large.or_else(|| scratch_overflow(queues.streaming().map(scratch).sum(), Bytes::ZERO, job))
}

pub(super) fn dropped_late(queues: &Queues) -> Rate {
    queues
        .stages
        .iter()
        .filter_map(|stage| stage.windowing.as_ref())
        .map(|rule| rule.arriving * (rule.dropped / rule.overlap()))
        .sum()
}

/// The steps whose batches never fill, and are under half full on average.
pub(super) fn short_batches(queues: &Queues) -> Vec<ShortBatch> {
    let (job, tally, mut found) = (queues.job, &queues.tally, Vec::<ShortBatch>::new());
    for (id, stage) in queues.streaming().filter(|&(id, _)| tally.totals.stages[id].bundles > 0.0) {
        let (mean, largest) =
            (tally.totals.stages[id].values / tally.totals.stages[id].bundles, tally.peaks[id].values);
        for (step, flow) in stage.inputs_of_steps() {
            let step = &job.steps[step];
            let reaching = |values| flow.of(amount(stage, 1.0, values));
            let (batch_size, mean_size, most, cause) = match (&step.kind, step.batch, &stage.keys) {
                (&Kind::GroupIntoBatches { ref keys, batch_size, max_buffering, .. }, ..) => {
                    let (keys, time) = (crate::pipeline::KeySpread::new(keys), max_buffering.unwrap_or(job.duration()));
                    let size = |share: f64| batch_size.min(1.0 + Rate(stage.input.values * share).over(time));
                    let cause =
                        if max_buffering.is_some() { ShortBatchCause::MaxBuffering } else { ShortBatchCause::SlowKeys };
                    (batch_size, 1.0 / keys.sum(|share| share / size(share)), size(keys.hottest()), cause)
                }
                (_, Some(batch), _) => {
                    (batch.size, reaching(mean).max(1.0), reaching(largest), ShortBatchCause::SmallBundles)
                }
                _ => continue,
            };
            if most < batch_size && mean_size < batch_size / 2.0 && found.iter().all(|other| other.step != step.name) {
                found.push(ShortBatch { step: step.name.clone(), batch_size, mean_size, cause });
            }
        }
    }
    found
}
