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

/// There are enough draws for this many to be allowed to miss.
const SPARE_DRAWS: f64 = 3.0;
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

#[derive(Clone, Debug)]
pub(crate) struct Tested {
    pub(crate) passed: bool,
    /// Of the draws that were run. One that Dataflow would refuse, such as hot keys that hold more than all, is left out.
    pub(crate) odds: Odds,
    /// Whether those were all the draws.
    pub(crate) is_whole: bool,
    /// The time and cost in each draw.
    pub(crate) figures: Vec<(usize, [f64; 2])>,
    /// The draws that missed, with their runs: the nearest miss first.
    pub(crate) missed: Vec<(usize, Arc<Run>)>,
}

#[derive(Clone)]
pub(crate) struct Confidence {
    doubts: Doubts,
    /// None are drawn if nothing is in doubt, or if `confidence` is 0.
    pub(crate) draws: usize,
    allowed: usize,
    /// Draws that proved harder than they looked.
    missed_before: Vec<usize>,
}

impl Confidence {
    pub(crate) fn new(lab: &Lab) -> Result<Self, Error> {
        let (scenario, share) = (lab.scenario, lab.target.confidence);
        let is_asked = !scenario.uncertain()?.is_empty() || scenario.get("target.confidence").is_some();
        let is_drawn = share > 0.0 && (is_asked || doubts::is_drawn_by_default(scenario)?);
        let draws = if is_drawn { (SPARE_DRAWS / (1.0 - share) - 1e-6).ceil().clamp(DRAWS.0, DRAWS.1) } else { 0.0 };
        let allowed = ((1.0 - share) * draws + 1e-6) as usize;
        Ok(Self { doubts: Doubts::new(scenario)?, draws: draws as usize, allowed, missed_before: Vec::new() })
    }

    /// The same draws, of which none may miss.
    pub(crate) fn strict(&self) -> Self {
        Self { allowed: 0, ..self.clone() }
    }

    /// None if there are no draws.
    pub(crate) fn test(&self, lab: &Lab, set: &Set, depth: Depth) -> Option<Tested> {
        let scenario = lab.scenario.with(set).ok().filter(|_| self.draws > 0)?;
        let draws = Draws::new(&scenario, &self.doubts, self.draws).ok()?;
        let mut order = draws.hardest_first();
        let hardest = self.allowed + 3;
        order[hardest.min(self.draws)..].sort_by_key(|draw| !self.missed_before.contains(draw));
        if depth == Depth::Screen {
            let known = order.iter().skip(hardest).filter(|draw| self.missed_before.contains(draw)).count();
            order.truncate(hardest + known);
            // From the easiest of them, a pass shows soonest.
            order.reverse();
        }
        let (mut left, mut odds, mut missed, mut figures) = (&order[..], Odds::default(), Vec::new(), Vec::new());
        loop {
            let to_fail = (self.allowed + 1).saturating_sub(missed.len());
            let more = match depth {
                Depth::All => left.len(),
                _ if to_fail == 0 => 0,
                Depth::Screen => to_fail.min((left.len() + 1).saturating_sub(to_fail)),
            };
            if more == 0 {
                break;
            }
            let now = left.split_off(..more)?;
            let sets: Vec<_> = now.iter().map(|&draw| merged(&draws.set(draw), set)).collect();
            for (&draw, run) in now.iter().zip(lab.run_all(&sets)).filter_map(|(draw, run)| Some((draw, run.ok()?))) {
                odds.draws += 1;
                figures.push((draw, [wait(&run).0, cost(&run)]));
                match meets(&lab.target, &run) {
                    true => odds.met += 1,
                    false => missed.push((draw, Arc::new(run))),
                }
            }
        }
        missed.sort_by(|a, b| shortfall(&lab.target, &a.1).total_cmp(&shortfall(&lab.target, &b.1)));
        Some(Tested {
            passed: missed.len() <= self.allowed,
            odds,
            is_whole: order.len() == self.draws && left.is_empty(),
            figures,
            missed,
        })
    }

    /// Tests in full, and has later screens take in the draws that missed.
    pub(crate) fn confirm(&mut self, lab: &Lab, set: &Set) -> Option<Tested> {
        let tested = self.test(lab, set, Depth::All)?;
        self.missed_before.extend(tested.missed.iter().rev().take(self.allowed + 3).map(|(draw, _)| draw));
        Some(tested)
    }

    /// What lies behind the miss of the deciding draw.
    pub(crate) fn cause(&self, lab: &Lab, set: &Set, tested: &Tested) -> Option<Symptom> {
        let (draw, run) = &tested.missed[tested.missed.len().checked_sub(self.allowed + 1)?];
        let draws = Draws::new(&lab.scenario.with(set).ok()?, &self.doubts, self.draws).ok()?;
        cause(lab, &merged(&draws.set(*draw), set), run, misses(&lab.target, run).first())
    }

    /// Of the runs that missed, the one that would have to meet the target for the set to pass.
    pub(crate) fn deciding<'t>(&self, tested: &'t Tested) -> Option<&'t Run> {
        Some(&tested.missed[tested.missed.len().checked_sub(self.allowed + 1)?].1)
    }
}
