//! Stages that cannot use the threads they have, by the causes in
//! <https://cloud.google.com/dataflow/docs/concepts/parallelism>.

use dfsim_core::{Keys, Kind, Origin, Seconds, StageRun, Step};

use super::{Bottleneck, Exam, Symptom};
use crate::words::{count, number, percent};

/// The share of a thread above which a key cannot keep up once it has to queue for a vCPU or the interpreter.
const FULL_KEY: f64 = 0.7;

impl<'a> Exam<'a> {
    pub(super) fn parallelism(&self, index: usize) -> Option<Symptom> {
        let stage = &self.run.stages[index];
        let found = match self.job.is_streaming() {
            true => self.saturated_lanes(stage),
            false => self.indivisible_pieces(stage).or_else(|| self.long_tail(stage)),
        };
        found.map(|symptom| symptom.in_stage(index))
    }

    fn indivisible_pieces(&self, stage: &'a StageRun) -> Option<Symptom> {
        let (usable, threads, span) = (usable_threads(stage), self.threads_for(stage), self.span(stage));
        let vcpus = threads / f64::from(self.run.threads_peak.max(1)) * f64::from(self.run.worker.vcpus);
        let time = &stage.thread_time;
        let held_elsewhere = time.cpu > span * vcpus * 0.7 || time.throttled > time.total() * 0.5;
        if usable > threads * 0.7 || held_elsewhere {
            return None;
        }
        let (kind, step, cause) = self.cap(stage)?;
        let busy = (time.total() / span).round().clamp(1.0, threads);
        let idle = match self.job.options.autoscaling {
            Some(_) => "and the autoscaler has no work for more".into(),
            None => format!("while {} wait", number(threads - busy)),
        };
        let effect = match kind {
            Bottleneck::HotKey => format!("{} on one thread {idle}", stage.longest_bundle),
            _ => format!("{} on {} {idle}", span, count(busy, "thread")),
        };
        let weight = span / self.run.duration * (1.0 - usable / threads);
        Some(Symptom::new(kind, Some(step), weight, format!("{cause}: {effect}.")))
    }

    /// Streaming: a key, shard or partition is served by one thread at a time, and the busiest has no time to spare.
    fn saturated_lanes(&self, stage: &'a StageRun) -> Option<Symptom> {
        let (usable, demand, time) = (usable_threads(stage), self.keys_needed(stage), &stage.thread_time);
        let queued = time.cpu_queue + time.lock_queue + time.throttled + time.bandwidth_queue;
        // Lanes also look busy under light traffic, when they run many tiny bundles.
        // So a job that keeps up with steady traffic has no full lane, whatever else delays it.
        let strained = !self.run.outcome.works() || self.peak > 1.001 || self.is_catching_up();
        if !(self.late && strained) {
            return None;
        }
        if demand < usable * 0.85 || usable >= self.threads_for(stage) || queued > self.key_time(stage) * 0.5 {
            return self.full_key(stage);
        }
        let (kind, step, cause) = self.cap(stage)?;
        let evidence = format!(
            "{cause}: at most {} can work at once, of {}, and the traffic needs {}.",
            count(usable.round(), "thread"),
            number(self.threads_for(stage)),
            number(demand.ceil()),
        );
        Some(Symptom::new(kind, Some(step), 1.0 + 0.5 * (1.0 - usable / demand), evidence))
    }

    /// Streaming: a key whose own work all but fills a thread, which no larger pool cures, whatever else is busy.
    fn full_key(&self, stage: &'a StageRun) -> Option<Symptom> {
        let time = &stage.thread_time;
        // A busy key runs few, large bundles, so commits take next to none of its time.
        let load = self.at_peak(stage, time.cpu + time.wait) * stage.largest_share;
        let (kind, step, cause) = self.cap(stage).filter(|_| stage.origin == Origin::Keys && load >= FULL_KEY)?;
        let evidence = format!("{cause}: its work alone needs {} of the one thread that a key gets.", percent(load));
        Some(Symptom::new(kind, Some(step), 1.0 + 0.5 * (1.0 - FULL_KEY / load), evidence))
    }

    /// What caps a stage's parallelism, and at which step.
    pub(super) fn cap(&self, stage: &'a StageRun) -> Option<(Bottleneck, &'a Step, String)> {
        let origin = self.step(&stage.origin_step)?;
        let pieces = stage.max_parallelism.unwrap_or(f64::INFINITY);
        let few_elements = matches!(&origin.kind, Kind::Read(source) if source.elements <= pieces);
        let (kind, cause) = match stage.origin {
            Origin::Keys => match keys_of(origin) {
                Some(keys) if stage.largest_share * keys.count < 1.5 && keys.hot.is_empty() => (
                    Bottleneck::TooFewKeys,
                    format!("There {} only {}, and a key is serial", verb(keys.count), count(keys.count, "key")),
                ),
                _ => (Bottleneck::HotKey, format!("One key holds {} of the values", percent(stage.largest_share))),
            },
            Origin::Shards => (Bottleneck::FixedShards, format!("The output is fixed at {}", count(pieces, "shard"))),
            Origin::Stream => (Bottleneck::TooFewPartitions, format!("The source has {}", count(pieces, "partition"))),
            Origin::UnsplittableRead if !few_elements || self.expander(stage).is_none() => {
                let cause = match stage.largest_share * pieces > 1.5 {
                    true => {
                        format!("One piece that cannot be split holds {} of the input", percent(stage.largest_share))
                    }
                    false => format!("The input is {} that cannot be split", count(pieces, "piece")),
                };
                (Bottleneck::UnsplittableInput, cause)
            }
            Origin::UnsplittableRead | Origin::SplittableRead | Origin::Reshuffle => {
                let elements = count(usable_threads(stage).round(), "element");
                return Some(match self.expander(stage) {
                    Some(step) => (
                        Bottleneck::FusedFanout,
                        step,
                        format!(
                            "The stage starts from {elements}, and the {} that each expands to stay on its thread",
                            number(step.fanout)
                        ),
                    ),
                    None => (
                        Bottleneck::SlowElement,
                        self.most(stage, |_, measured| measured.wall_time.0).unwrap_or(origin),
                        format!("The stage has only {elements}, and one element is never divided"),
                    ),
                });
            }
        };
        Some((kind, origin, cause))
    }

    /// The step that multiplies a stage's elements the most, of those that leave much of its work still to do.
    pub(crate) fn expander(&self, stage: &'a StageRun) -> Option<&'a Step> {
        let expanding = self.fusion_breaks(stage).into_iter().filter(|step| step.fanout >= 2.0);
        expanding.max_by(|a, b| a.fanout.total_cmp(&b.fanout))
    }

    /// The steps behind which a Reshuffle would free a good part of a stage's work.
    pub(crate) fn fusion_breaks(&self, stage: &'a StageRun) -> Vec<&'a Step> {
        let total: Seconds = self.steps_of(stage).map(|(_, measured)| measured.wall_time).sum();
        let mut left = total;
        let worth_it = self.steps_of(stage).take_while(|(_, measured)| {
            left -= measured.wall_time;
            left > total * 0.25
        });
        worth_it.map(|(step, _)| step).collect()
    }

    /// A stage that ends on a few long bundles, though its input could be divided.
    fn long_tail(&self, stage: &'a StageRun) -> Option<Symptom> {
        let span = self.span(stage);
        let even = stage.thread_time.total() / self.threads_for(stage);
        let weight = (span - even) / self.run.duration;
        if stage.longest_bundle < span * 0.3 || even > span * 0.8 {
            return None;
        }
        let slowest = |step: &Step| step.slow_elements.iter().map(|slow| slow.cpu.0).fold(0.0, f64::max);
        let effect = format!(
            "the longest bundle runs for {}, and the stage takes {span} where even work would take {even}",
            stage.longest_bundle
        );
        if let Some(step) = self.most(stage, |step, _| slowest(step))
            && stage.thread_time.slow_elements > (span - even) * 0.5
        {
            let evidence =
                format!("One record costs {} of CPU and is never divided: {effect}.", Seconds(slowest(step)));
            return Some(Symptom::new(Bottleneck::SlowElement, Some(step), weight, evidence));
        }
        let origin = self.step(&stage.origin_step)?;
        let unreported = matches!(&origin.kind, Kind::Read(source) if source.splittable && !source.reports_progress);
        let (kind, cause) = match stage.origin {
            _ if unreported => (Bottleneck::Stragglers, "The source reports no progress, so no straggler is split"),
            _ if !self.job.model.dynamic_work_rebalancing => (Bottleneck::Stragglers, "Rebalancing is switched off"),
            Origin::UnsplittableRead => (Bottleneck::UnsplittableInput, "The last files cannot be split"),
            Origin::Shards => (Bottleneck::FixedShards, "The last shards cannot be split"),
            _ => return None,
        };
        Some(Symptom::new(kind, Some(origin), weight, format!("{cause}: {effect}.")))
    }
}

/// The threads that a stage can keep busy from its start to its end.
pub(crate) fn usable_threads(stage: &StageRun) -> f64 {
    stage.max_parallelism.unwrap_or(f64::INFINITY).min(1.0 / stage.largest_share).max(1.0)
}

pub(crate) fn keys_of(step: &Step) -> Option<&Keys> {
    match &step.kind {
        Kind::Map { keys } => keys.as_ref(),
        Kind::GroupByKey { keys, .. } | Kind::Combine { keys, .. } | Kind::GroupIntoBatches { keys, .. } => Some(keys),
        _ => None,
    }
}

fn verb(count: f64) -> &'static str {
    if count < 1.5 { "is" } else { "are" }
}
