//! Whether a target is met in enough of the draws from `[uncertain]`.

use dfsim_core::Run;
use dfsim_scenario::{Error, Set, Target};
use serde::Serialize;

use crate::lab::{Lab, merged};
use crate::spread::draws;
use crate::target::{Goal, Verdict, meets};
use crate::words::percent;

/// How many of the draws met the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Odds {
    pub met: usize,
    pub draws: usize,
}

impl Odds {
    pub(crate) fn verdict(self, target: &Target) -> Verdict {
        Verdict {
            goal: Goal::Confidence,
            met: self.draws - self.met <= allowed_misses(target, self.draws),
            message: format!(
                "meets the target in {} of {} draws; {} must",
                self.met,
                self.draws,
                percent(target.confidence)
            ),
        }
    }
}

/// The verdict of a jury that stopped early.
pub(crate) fn lack_of_confidence(target: &Target) -> Verdict {
    let message = format!("misses the target in over {} of the draws", percent(1.0 - target.confidence));
    Verdict { goal: Goal::Confidence, met: false, message }
}

/// The draws on which `plan`, `limit` and `check` judge `confidence`: enough that three may miss.
pub(crate) fn jury_size(target: &Target) -> usize {
    (3.0 / (1.0 - target.confidence) - 1e-6).ceil().clamp(20.0, 600.0) as usize
}

pub(crate) fn allowed_misses(target: &Target, draws: usize) -> usize {
    ((1.0 - target.confidence) * draws as f64 + 1e-6) as usize
}

/// Draws that judge one set after another. It tries first those that failed before, so most sets fall in a few runs.
pub(crate) struct Jury {
    draws: Vec<Set>,
    allowed: usize,
}

/// The runs of a jury's draws, as far as they were needed.
pub(crate) struct Hearing {
    pub(crate) passed: bool,
    /// None where Dataflow would refuse the draw.
    pub(crate) runs: Vec<Option<Run>>,
    pub(crate) odds: Odds,
}

impl Jury {
    pub(crate) fn new(lab: &Lab, size: usize, allowed: usize) -> Result<Self, Error> {
        Ok(Self { draws: draws(lab.scenario, &lab.scenario.uncertain()?, &Set::new(), size)?, allowed })
    }

    /// The jury for `confidence`; none unless that is stated or something is uncertain.
    pub(crate) fn for_confidence(lab: &Lab) -> Result<Option<Self>, Error> {
        let size = jury_size(&lab.target);
        let uncertain = !lab.scenario.uncertain()?.is_empty() || lab.scenario.get("target.confidence").is_some();
        uncertain.then(|| Self::new(lab, size, allowed_misses(&lab.target, size))).transpose()
    }

    /// Stops as soon as too many draws have missed, unless `in_full`. `hardness` orders the draws for the next time.
    pub(crate) fn hear(&mut self, lab: &Lab, set: &Set, in_full: bool, hardness: impl Fn(&Run) -> f64) -> Hearing {
        let (mut runs, mut missed) = (Vec::new(), 0);
        let is_met = |run: &Option<Run>| run.as_ref().is_some_and(|run| meets(&lab.target, run));
        while runs.len() < self.draws.len() && (in_full || missed <= self.allowed) {
            let more = if in_full { self.draws.len() } else { runs.len().max(self.allowed + 1) };
            let sets: Vec<Set> = self.draws[runs.len()..].iter().take(more).map(|draw| merged(draw, set)).collect();
            runs.extend(lab.run_all(&sets).into_iter().map(Result::ok));
            missed = runs.iter().filter(|run| !is_met(run)).count();
        }
        let key = |run: &Option<Run>| (!is_met(run), run.as_ref().map_or(f64::INFINITY, &hardness));
        let mut heard: Vec<_> = self.draws.drain(..runs.len()).zip(runs).map(|pair| (key(&pair.1), pair)).collect();
        heard.sort_by(|(a, _), (b, _)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        let (draws, runs): (Vec<_>, Vec<_>) = heard.into_iter().map(|(_, pair)| pair).unzip();
        self.draws.splice(0..0, draws);
        Hearing { passed: missed <= self.allowed, odds: Odds { met: runs.len() - missed, draws: runs.len() }, runs }
    }

    pub(crate) fn allowed(&self) -> usize {
        self.allowed
    }
}
