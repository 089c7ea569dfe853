//! Whether a target is met in enough of the draws. `check`, `plan`, `limit` and `compare` all ask this, of the same draws.

use std::sync::Arc;

use dfsim_core::Run;
use dfsim_scenario::{Error, Set};
use serde::Serialize;

use crate::doubts::{self, Doubts};
use crate::draws::Draws;
use crate::lab::{Lab, merged};
use crate::limits::{Symptom, cause};
use crate::target::{cost, meets, misses, shortfall, wait};

/// There are enough draws for three to be allowed to miss, or one if a run takes more than this `Run::effort`.
const LARGE_JOB: f64 = 1.5e5;
const DRAWS: (f64, f64) = (20.0, 600.0);

/// How many of the draws met the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Odds {
    pub met: usize,
    pub draws: usize,
}

/// Which of the draws are run. A search screens many sets on the hardest, and confirms only its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// The hardest few. A set that fails on these has failed for certain.
    Screen,
    All,
}

/// A draw that Dataflow would refuse, such as hot keys that hold more than everything, is left out.
#[derive(Clone, Debug)]
pub(crate) struct Tested {
    /// None after only a screen.
    pub(crate) odds: Option<Odds>,
    /// The time and cost in each draw.
    pub(crate) figures: Vec<(usize, [f64; 2])>,
    /// The draws that missed, with their runs: the nearest miss first.
    pub(crate) missed: Vec<(usize, Arc<Run>)>,
    count: usize,
    allowed: usize,
}

impl Tested {
    pub(crate) fn passed(&self) -> bool {
        self.missed.len() <= self.allowed
    }

    /// Of the draws that missed, the one that would have to meet the target for the set to pass.
    pub(crate) fn deciding(&self) -> Option<(usize, &Run)> {
        let (draw, run) = &self.missed[self.missed.len().checked_sub(self.allowed + 1)?];
        Some((*draw, run))
    }
}

#[derive(Clone)]
pub(crate) struct Confidence {
    doubts: Doubts,
    /// False if nothing is in doubt.
    is_drawn: bool,
    is_strict: bool,
    /// Draws that proved harder than they looked, each with the number of draws that it is one of.
    missed_before: Vec<(usize, usize)>,
}

impl Confidence {
    pub(crate) fn new(lab: &Lab) -> Result<Self, Error> {
        let scenario = lab.scenario;
        let is_asked = !scenario.uncertain()?.is_empty() || scenario.get("target.confidence").is_some();
        let is_drawn = is_asked || doubts::is_drawn_by_default(scenario)?;
        Ok(Self { doubts: Doubts::new(scenario)?, is_drawn, is_strict: false, missed_before: Vec::new() })
    }

    /// The same draws, of which none may miss.
    pub(crate) fn strict(&self) -> Self {
        Self { is_strict: true, ..self.clone() }
    }

    /// The draws of the set whose own run this is, and how many may miss. There are none at a `confidence` of 0.
    pub(crate) fn count(&self, lab: &Lab, run: &Run) -> Option<(usize, usize)> {
        let (risk, spare) = (
            1.0 - Some(lab.target.confidence).filter(|&share| self.is_drawn && share > 0.0)?,
            if run.effort > LARGE_JOB { 1.0 } else { 3.0 },
        );
        let count = (spare / risk - 1e-6).ceil().clamp(DRAWS.0, DRAWS.1);
        Some((count as usize, if self.is_strict { 0 } else { (risk * count + 1e-6) as usize }))
    }

    /// None if there are no draws.
    pub(crate) fn test(&self, lab: &Lab, set: &Set, run: &Run, depth: Depth) -> Option<Tested> {
        let (count, allowed) = self.count(lab, run)?;
        let draws = Draws::new(&lab.scenario.with(set).ok()?, &self.doubts, count).ok()?;
        let mut order = draws.hardest_first();
        if depth == Depth::Screen {
            let mut places = 0..;
            order.retain(|&draw| places.next() < Some(allowed + 2) || self.missed_before.contains(&(count, draw)));
            // From the easiest of them, a pass shows soonest.
            order.reverse();
        }
        let (mut left, mut missed, mut figures) = (&order[..], Vec::new(), Vec::new());
        loop {
            let to_fail = (allowed + 1).saturating_sub(missed.len());
            let more =
                if depth == Depth::All { left.len() } else { to_fail.min((left.len() + 1).saturating_sub(to_fail)) };
            let Some(now) = left.split_off(..more).filter(|now| !now.is_empty()) else { break };
            let sets: Vec<_> = now.iter().map(|&draw| merged(&draws.set(draw), set)).collect();
            for (&draw, run) in now.iter().zip(lab.run_all(&sets)).filter_map(|(draw, run)| Some((draw, run.ok()?))) {
                figures.push((draw, [wait(&run).0, cost(&run)]));
                missed.extend((!meets(&lab.target, &run)).then(|| (draw, Arc::new(run))));
            }
        }
        missed.sort_by(|a, b| shortfall(&lab.target, &a.1).total_cmp(&shortfall(&lab.target, &b.1)));
        let odds = Odds { met: figures.len() - missed.len(), draws: figures.len() };
        Some(Tested { odds: (depth == Depth::All).then_some(odds), figures, missed, count, allowed })
    }

    /// Tests in full, and has later screens take in the draws that missed by most.
    pub(crate) fn confirm(&mut self, lab: &Lab, set: &Set, run: &Run) -> Option<Tested> {
        let tested = self.test(lab, set, run, Depth::All)?;
        self.missed_before
            .extend(tested.missed.iter().rev().take(tested.allowed + 2).map(|&(draw, _)| (tested.count, draw)));
        Some(tested)
    }

    /// What lies behind the miss of the deciding draw.
    pub(crate) fn cause(&self, lab: &Lab, set: &Set, tested: &Tested) -> Option<Symptom> {
        let (draw, run) = tested.deciding()?;
        let draws = Draws::new(&lab.scenario.with(set).ok()?, &self.doubts, tested.count).ok()?;
        cause(lab, &merged(&draws.set(draw), set), run, misses(&lab.target, run).first())
    }
}
