//! The stages that a grouping expands to: salting, combiner lifting, hot key fan-out and windows.

use super::fusion::{Collection, Fuser};
use super::keys::{KeySpread, chance_seen};
use super::task::{Action, Flow, accumulators, table_capacity};
use super::windows::{Windowing, sessions};
use crate::units::Rate;
use crate::{Bytes, Cost, Emits, Kind, Origin, Refusal, Sdk, Seconds, Step, Trigger, Window};

/// The values of a key that Java's `CoGbkResult` keeps in memory.
const JAVA_JOIN_VALUES: f64 = 10_000.0;

impl Fuser<'_> {
    pub(super) fn group(&mut self, step: &Step, input: &Collection) -> Result<Collection, Refusal> {
        match step.kind {
            Kind::GroupByKey { ref keys, collects, salt, window, emits } => {
                let (keys, salt) = (self.in_windows(KeySpread::new(keys), window, input), f64::from(salt));
                // A salted join sends every input but the largest to each part of a key.
                let bytes = |&&from: &&usize| self.count(&self.outputs[from]) * self.outputs[from].size.0;
                let largest = step.inputs.iter().max_by(|a, b| bytes(a).total_cmp(&bytes(b)));
                let sent = self
                    .flatten(step.inputs.iter().map(|from| (*from, if Some(from) == largest { 1.0 } else { salt })));
                let original = self.count(input) / self.count(&sent).max(f64::MIN_POSITIVE);
                let grouped = self.shuffle(&windowed(&sent, window), Origin::Keys, Some(keys.divided(salt)));
                let grouped = self.await_window(grouped, window, None);
                self.process(&grouped)?;
                if collects || step.inputs.len() > 1 && self.job.sdk_of(step) == Sdk::Java {
                    let most = if collects { f64::INFINITY } else { JAVA_JOIN_VALUES };
                    self.add_to_all(&grouped, Action::Collect { size: grouped.size, most });
                }
                Ok(match emits {
                    Emits::Values => grouped.times(original),
                    Emits::Keys => self.merge_parts(&grouped, &keys, salt, step.cpu),
                })
            }
            Kind::Combine { ref keys, accumulator_size, hot_key_fanout, merge_cpu, window } => {
                // Batch lifts unless windows overlap or merge. Streaming lifts only a global combine.
                let by_count = matches!(step.triggering.early, Some(Trigger::Count(_)));
                let lifted = matches!(window, None | Some(Window::Fixed(_)))
                    && (self.bounded(input) || keys.count == 1.0 && !by_count);
                let keys = self.in_windows(KeySpread::new(keys), window, input);
                let (size, fanout) = (accumulator_size.unwrap_or(input.size), f64::from(hot_key_fanout));
                let mut combined = if lifted {
                    self.lift(input, &keys, fanout, size, merge_cpu)?
                } else {
                    let grouped = self.shuffle(&windowed(input, window), Origin::Keys, Some(keys.divided(fanout)));
                    self.process(&grouped)?;
                    Collection { size, ..grouped }
                };
                if (window.is_some() || step.triggering.early.is_some()) && !self.bounded(input) {
                    // Values are added as they come; only what follows waits for the window.
                    combined = self.follow(
                        &Collection { size: Bytes::ZERO, ..combined },
                        Origin::Keys,
                        Some(keys.divided(fanout)),
                    );
                    self.add_to_all(&per_key(&combined), Action::Merge(Cost::default()));
                    combined.size = size;
                }
                let combined = self.await_window(combined, window, Some(size));
                Ok(self.merge_parts(&combined, &keys, fanout, merge_cpu))
            }
            Kind::GroupIntoBatches { ref keys, batch_size, sharded, max_buffering } => {
                let (keys, values) = (KeySpread::new(keys), self.count(input));
                // A bounded key may end before its batch is full, and a stream's batch may run out of time.
                let size = |rate: f64| max_buffering.map_or(batch_size, |most| batch_size.min(1.0 + rate * most.0));
                let (batches, filling) = match self.bounded(input) {
                    true => (keys.sum(|share| (share * values / batch_size - 1e-9).ceil().min(share * values)), 0.0),
                    false => (
                        keys.sum(|share| share * values / size(share * values)),
                        keys.sum(|share| size(share * values) - 1.0),
                    ),
                };
                let (rows, filling) =
                    if batches > 0.0 { (values / batches, filling / values) } else { (batch_size, 0.0) };
                let grouped = match sharded {
                    true => self.shuffle(input, Origin::Reshuffle, None),
                    false => self.shuffle(input, Origin::Keys, Some(keys)),
                };
                self.stages[grouped.parts[0].0].filling = Seconds(filling);
                self.process(&grouped)?;
                self.add_to_all(&grouped, Action::Collect { size: grouped.size, most: batch_size });
                Ok(Collection { size: grouped.size * rows, rows: grouped.rows * rows, ..grouped.times(1.0 / rows) })
            }
            _ => unreachable!("only groupings are expanded"),
        }
    }

    /// Combines within each bundle upstream, so that the shuffle carries accumulators, and merges those.
    fn lift(
        &mut self,
        input: &Collection,
        keys: &KeySpread,
        fanout: f64,
        size: Bytes,
        merge: Cost,
    ) -> Result<Collection, Refusal> {
        let input = self.fusable(input);
        self.process(&input)?;
        self.add_to_all(&input, Action::PreCombine { keys: keys.clone(), size });
        let mut written = Collection { size, ..input.clone() };
        let mut bundles = 0.0;
        for (stage, flow) in &mut written.parts {
            let stage = &self.stages[*stage];
            let total = stage.pieces.iter().map(|run| run.count * accumulators(keys, flow.of(run.each), stage.sdk));
            let per_bundle = if stage.bounded { total.sum::<f64>() / stage.input.bundles.max(1.0) } else { 1.0 };
            *flow = Flow::PER_BUNDLE.times(per_bundle);
            bundles += stage.input.bundles;
        }
        // A key gets one accumulator from each table that saw it, however hot it is.
        let capacity = table_capacity(self.job.sdk_of(&self.job.steps[self.step]));
        let per_table = keys.values_to_fill(capacity, self.count(&input) / f64::max(bundles, 1.0));
        let spread = keys.reweighted(|share| chance_seen(share, per_table)).divided(fanout);
        let merged = self.read_shuffle(&written, Origin::Keys, Some(spread));
        self.add_to_all(&merged, Action::Merge(merge));
        Ok(merged)
    }

    /// One element for each key, after a second shuffle if each was divided into `parts`.
    fn merge_parts(&mut self, grouped: &Collection, keys: &KeySpread, parts: f64, merge: Cost) -> Collection {
        if parts <= 1.0 {
            return per_key(grouped);
        }
        let stage = &self.stages[grouped.parts[0].0];
        let values =
            stage.input.values * stage.windowing.as_ref().and_then(Windowing::period).map_or(1.0, |period| period.0);
        let spread = keys.reweighted(|share| (share * values).min(parts));
        let whole = keys.present(values) / keys.divided(parts).present(values).max(f64::MIN_POSITIVE);
        let merged = self.shuffle(&per_key(grouped), Origin::Keys, Some(spread));
        self.add_to_all(&merged, Action::Merge(merge));
        merged.times(whole)
    }

    /// In a bounded input, each window of a key is a group of its own.
    fn in_windows(&self, keys: KeySpread, window: Option<Window>, input: &Collection) -> KeySpread {
        match window {
            Some(window) if self.bounded(input) => window.groups(&keys, input.span),
            _ => keys,
        }
    }

    /// Sets how many groups the stage of `grouped` emits, and makes a stream wait in its windows. A combine keeps an
    /// `accumulator` for each key in place of its values.
    fn await_window(&mut self, grouped: Collection, window: Option<Window>, accumulator: Option<Bytes>) -> Collection {
        let (stage, triggering) = (&mut self.stages[grouped.parts[0].0], self.job.steps[self.step].triggering);
        let Some(keys) = stage.keys.as_ref().filter(|_| window.is_some() || triggering.early.is_some()) else {
            return grouped;
        };
        if !stage.bounded {
            let mut windowing =
                Windowing::new(window, triggering, accumulator, &grouped.late, grouped.span, &self.job.model);
            windowing.arriving = Rate(stage.input.values);
            let panes = windowing.panes(keys, windowing.arriving);
            (stage.input.values, stage.input.keys) = (panes.values, panes.keys);
            stage.windowing = Some(windowing);
        } else if let Some(Window::Session { gap }) = window.filter(|_| stage.input.keys > 0.0) {
            let rate = Rate::of(stage.input.values, grouped.span);
            let sessions = keys.sum(|share| sessions(rate * share, gap, grouped.span).over(grouped.span));
            let per_key = sessions / stage.input.keys;
            stage.pieces.iter_mut().for_each(|run| run.each.keys *= per_key);
            stage.input.keys = sessions;
        }
        Collection { late: Vec::new(), ..grouped }
    }
}

fn windowed(input: &Collection, window: Option<Window>) -> Collection {
    input.times(window.map_or(1.0, Window::overlap))
}

fn per_key(grouped: &Collection) -> Collection {
    Collection { parts: vec![(grouped.parts[0].0, Flow::PER_KEY)], ..grouped.clone() }
}
