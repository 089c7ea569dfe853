//! The input of one stage for a group of keys of about one weight: the hottest key alone, or a million light ones.

use super::elements::{Elements, Line};
use super::limits::Limits;
use super::windows::OpenWindows;
use crate::Job;
use crate::ids::StageId;
use crate::pipeline::{Amount, Demand, KeyGroup, KeySpread, Stage};
use crate::units::Instant;

/// Keys within this ratio of each other's weight share a queue.
const LIKE_KEYS: f64 = 8.0;

pub(crate) struct Queue<'a> {
    pub stage_id: StageId,
    pub stage: &'a Stage,
    /// Its keys or partitions; infinite if nothing is serial.
    pub keys: f64,
    /// Of the stage's input.
    pub share: f64,
    pub(super) line: Line,
    pub(super) windows: Option<OpenWindows<'a>>,
    pub(super) limits: Limits,
    /// What a bundle costs for each value, and what is left of its cost with none.
    pub per_value: Demand,
    pub per_bundle: Demand,
    /// Source elements that came to less than one element here, and go on with the next.
    pub carried: f64,
    /// As of the last step: the elements that no bundle has taken, and the oldest that is not processed.
    pub waiting: f64,
    pub oldest: Instant,
    pub fired: Fired,
}

/// A queue's latest firing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fired {
    /// The source elements that earlier firings had left unprocessed.
    pub left_over: f64,
    /// All the panes that then waited; zero once they are done.
    pub burst: f64,
    pub at: Instant,
}

impl<'a> Queue<'a> {
    pub(super) fn of(id: StageId, stage: &'a Stage, start: Instant, job: &Job) -> Vec<Self> {
        // Keys, their share, and the weight of the heaviest.
        let mut parts: Vec<(f64, f64, f64)> = Vec::new();
        for &KeyGroup { count, share } in stage.keys.iter().flat_map(KeySpread::groups) {
            // The hottest key sets the pace, so it is not averaged with lighter ones.
            let like = if parts.len() == 1 { 1.0 + 1e-9 } else { LIKE_KEYS };
            match parts.last_mut() {
                Some(part) if share * like > part.2 => (part.0, part.1) = (part.0 + count, part.1 + count * share),
                _ => parts.push((count, count * share, share)),
            }
        }
        if parts.is_empty() {
            parts.push((f64::INFINITY, 1.0, 0.0));
        }
        const MANY: f64 = 1e5;
        let demand = |values| stage.demand(amount(stage, 1.0, values), job);
        let (mut per_value, mut per_bundle) = (demand(MANY + 1.0).times(1.0 / MANY), demand(1.0));
        per_value.add(&per_bundle, -1.0 / MANY);
        per_bundle.add(&per_value, -1.0);
        let queue = |(keys, share, _)| Self {
            stage_id: id,
            stage,
            keys,
            share,
            line: Line::default(),
            windows: stage.windowing.as_ref().map(|rule| OpenWindows::new(rule, keys, start)),
            limits: Limits::default(),
            per_value: per_value.clone(),
            per_bundle: per_bundle.clone(),
            carried: 0.0,
            waiting: 0.0,
            oldest: Instant::NEVER,
            fired: Fired::default(),
        };
        parts.into_iter().map(queue).collect()
    }

    /// What one bundle of so many values costs.
    pub(super) fn demand(&self, values: f64, job: &Job) -> Demand {
        let mut demand = self.stage.demand(amount(self.stage, 1.0, values), job);
        demand.wait += self.limits.state_read;
        demand
    }

    /// Whether its work comes in bursts.
    pub(super) fn fires(&self) -> bool {
        self.stage.windowing.as_ref().is_some_and(|rule| rule.firing.is_some())
    }

    /// `luck`, from 0 to 1, rounds to whole elements where each is simulated.
    pub(super) fn push(&mut self, mut elements: Elements, luck: Option<f64>) {
        if let Some(luck) = luck.filter(|_| elements.count > 0.0) {
            let whole = (elements.count + luck).floor();
            (elements.count, elements.values) = (whole, elements.values * whole / elements.count);
        }
        self.carried += elements.source;
        if elements.count > 0.0 {
            self.line.push(Elements { source: std::mem::take(&mut self.carried), ..elements });
        }
    }

    /// `waiting`, in source elements.
    pub(super) fn waiting_source(&self) -> f64 {
        let total = self.line.total();
        if total.count > 0.0 { total.source * (self.waiting / total.count).min(1.0) } else { 0.0 }
    }
}

/// So many bundles of a stage's input. Behind a window, a bundle is one pane.
pub(super) fn amount(stage: &Stage, bundles: f64, values: f64) -> Amount {
    let keys = match stage.windowing {
        Some(_) => bundles,
        None => values * stage.input.keys / stage.input.values.max(f64::MIN_POSITIVE),
    };
    Amount { values, keys, bundles }
}
