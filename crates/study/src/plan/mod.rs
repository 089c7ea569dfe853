//! The cheapest pipeline options that pass `check`, bolder ways to save, and the frontier of cost against time.
//!
//! `plan` has no model of its own: every figure that it goes by is from a simulation. `pool` says what it may choose,
//! `sizing` finds the fewest workers and least memory for one kind of pool, and `search` moves from kind to kind.

mod bolder;
mod caveats;
mod gpus;
mod pool;
mod rivals;
mod search;
mod sizing;
#[cfg(test)]
mod tests;
mod tuning;

use dfsim_core::{Run, Seconds};
use dfsim_scenario::{Error, Scenario, Set, Unit};
use serde::Serialize;

use crate::Progress;
use crate::changes::set;
use crate::confidence::{Confidence, Odds};
use crate::lab::Lab;
use crate::limits::Case;
use crate::limits::{Symptom, cause};
use crate::target::{Verdict, misses};
pub use bolder::{Bet, Saving};
pub use caveats::Caveat;
pub use gpus::{BreakEven, OnGpus};
use pool::{Memory, Offer, Pool};
pub use rivals::{Loss, RunnerUp};
use search::Search;
use sizing::Trial;
pub use tuning::MOST_SPEED_UP;

#[derive(Clone, Debug)]
pub struct Plan {
    /// None if nothing was found that meets the target.
    pub best: Option<Choice>,
    /// What to know before spending money on `best`.
    pub caveats: Vec<Caveat>,
    /// What could cost less, and has yet to be tried on Dataflow.
    pub bolder: Vec<Saving>,
    /// If `best` misses the target in some draws: a pool like it that misses in none.
    pub safer: Option<Choice>,
    /// If `best` is on another family or has less memory than the steps vouch for: the same on the scenario's own machine.
    pub plain: Option<Choice>,
    /// With no deadline, if `best` is slower than the scenario as given: a pool like it that is not.
    pub as_fast: Option<Choice>,
    /// For a job with a model: how GPUs compare with CPUs alone.
    pub gpus: Option<OnGpus>,
    /// The pools that no other beats on both cost and time, cheapest first. They may miss the deadline or the budget.
    pub frontier: Vec<Choice>,
    pub runners_up: Vec<RunnerUp>,
    /// With no `best`: what stands in the way.
    pub blocked: Option<Blocked>,
    /// The scenario as given.
    pub current: Choice,
    pub search: Effort,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub set: Set,
    /// The pipeline options among `set`, in the SDK's spelling.
    pub flags: Vec<String>,
    /// The same as Terraform arguments, if the job was read from Terraform.
    pub terraform: Option<String>,
    /// None for a fixed pool.
    pub autoscaling: Option<dfsim_core::Autoscaling>,
    pub misses: Vec<Verdict>,
    /// How it did in the draws, if it was put to them all.
    pub odds: Option<Odds>,
    pub result: Run,
}

#[derive(Clone, Debug)]
pub struct Blocked {
    /// The pool that came nearest.
    pub nearest: Choice,
    /// What limits the job there.
    pub finding: Option<Symptom>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Effort {
    /// The pools that were simulated in the search for `best`.
    pub simulated: usize,
    /// All runs, with those of draws.
    pub simulations: usize,
}

pub fn plan(scenario: &Scenario, progress: &dyn Progress) -> Result<Plan, Error> {
    let scenario = &scenario.whole()?;
    let lab = Lab::new(scenario, progress);
    progress.expect(tuning::USUAL_RUNS);
    let given = lab.run(&Set::new())?;
    let pinned = Case::new(&lab, &Set::new(), given.clone()).and_then(|case| case.plan_for_a_guess());
    let offer = Offer::new(&scenario.with(&pinned.clone().unwrap_or_default())?)?;
    let mut search = Search::new(&lab, &offer, Confidence::new(&lab)?);
    let current = search.add_as_given(given);
    let other_kind = gpus::other_kind(&offer, scenario, &current.run);
    let best = search.cheapest(offer.start(&current.run).into_iter().chain(other_kind.clone()).collect());
    let Some(nearest) = best.clone().or_else(|| search.nearest()) else {
        let error = scenario.error_at("plan", "Dataflow would refuse every combination in [plan]");
        return Err(error.with_help("`dfsim run` with one of them, by --set, says why"));
    };

    let mut caveats = best.as_ref().map(|best| caveats::of(&lab, best, &current.run)).unwrap_or_default();
    caveats.extend(pinned.map(|_| Caveat::GuessedMemory));
    let like_best =
        |other: &dyn Fn(&Search, &Trial) -> Option<Trial>| Some(other(&search, best.as_ref()?)?.choice(&lab));
    Ok(Plan {
        safer: like_best(&safer),
        plain: like_best(&|search, best| caveats.iter().any(Caveat::is_of_the_machine).then(|| plain(search, best))?),
        as_fast: like_best(&|search, best| as_fast(search, best, &current.run)),
        gpus: best.as_ref().and_then(|best| gpus::beside(&search, best, other_kind.is_some())),
        bolder: bolder::savings(&search, &nearest, best.is_some()),
        frontier: rivals::frontier(&search, best.as_ref()),
        runners_up: best.as_ref().map(|best| rivals::runners_up(&search, best)).unwrap_or_default(),
        blocked: best.is_none().then(|| blocked(&search, &nearest)),
        best: best.map(|best| best.choice(&lab)),
        caveats,
        current: current.choice(&lab),
        search: Effort { simulated: search.trials().count(), simulations: lab.runs() },
    })
}

fn safer(search: &Search, best: &Trial) -> Option<Trial> {
    best.tested.as_ref().filter(|tested| !tested.missed.is_empty())?;
    search.under(search.lab, search.confidence.strict()).cheapest_of(vec![best.pool.clone()])
}

fn plain(search: &Search, best: &Trial) -> Option<Trial> {
    let own = search.offer.own_machine().filter(|own| best.pool.machine.as_ref() != Some(own))?;
    let pool = Pool { memory: Memory::AsIs, ..search.offer.moved(best, own) };
    search.under(search.lab, search.confidence.clone()).cheapest_of(vec![pool])
}

fn as_fast(search: &Search, best: &Trial, given: &Run) -> Option<Trial> {
    let is_open = search.lab.target.deadline.is_none() && given.streaming.is_none() && given.outcome.works();
    if !is_open || best.run.duration <= given.duration * tuning::CLEARLY_FASTER {
        return None;
    }
    // The time as given has no margin for doubt, so this one needs none.
    let mut changes = set("target.deadline", Unit::Time.write((given.duration + Seconds(1.0)).0));
    changes.extend(set("target.confidence", 0));
    let hurried = search.lab.scenario.with(&changes).ok()?;
    let lab = search.lab.on(&hurried);
    let pools = vec![best.pool.clone(), search.offer.as_given(given)];
    let found = search.under(&lab, Confidence::new(&lab).ok()?).cheapest_of(pools)?;
    let tested = search.confidence.clone().confirm(search.lab, &found.set, &found.run);
    Some(Trial { tested, ..found }).filter(|trial| trial.passes())
}

fn blocked(search: &Search, nearest: &Trial) -> Blocked {
    let (lab, set) = (search.lab, &nearest.set);
    let finding = match nearest.tested.as_ref() {
        Some(tested) => search.confidence.cause(lab, set, tested),
        None => cause(lab, set, &nearest.run, misses(&lab.target, &nearest.run).first()),
    };
    Blocked { nearest: nearest.choice(lab), finding }
}
