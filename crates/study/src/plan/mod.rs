//! The cheapest pipeline options that meet `[target]`, and the frontier of cost against time.

mod advice;
mod estimate;
mod search;
mod space;
#[cfg(test)]
mod tests;

use dfsim_core::{Detail, Run};
use dfsim_scenario::{Error, Scenario, Set};
use rayon::prelude::*;
use serde::Serialize;

use crate::Progress;
use crate::diagnosis::Symptom;
use crate::jury::{Hearing, Jury, Odds};
use crate::lab::Lab;
use crate::target::{Verdict, cost, misses, wait};
use estimate::Workload;
use search::{Search, Trial};
use space::{Lists, Pool, Shape, Space, Variant};

/// The simulations that a plan aims to stay within, at the default `confidence`. Other `[plan]` paths add to it.
pub const PLAN_RUNS: usize = 280;
/// Pools within this share of the cheapest count as no dearer, and the safest of them wins.
const TIE: f64 = 0.01;
/// With nothing uncertain, the winner is run under this many seeds.
const SEEDS: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plan {
    /// None if nothing was found that meets the target.
    pub best: Option<Choice>,
    /// What to know before spending money on `best`.
    pub caveats: Vec<String>,
    /// If `best` misses the target under some seed: the cheapest pool found that never did.
    pub safer: Option<Choice>,
    /// If `best` needs Arm, an assumed speed, a smaller disk or shuffle on the workers: the cheapest found without.
    pub plain: Option<Choice>,
    /// With no deadline, if `best` is slower than the scenario as given: the cheapest pool found that is not.
    pub as_fast: Option<Choice>,
    /// The pools that no other beats on both cost and time, cheapest first. They may miss the deadline or the budget.
    pub frontier: Vec<Choice>,
    pub runners_up: Vec<RunnerUp>,
    /// With no `best`: what stands in the way.
    pub blocked: Option<Blocked>,
    /// The scenario as given.
    pub current: Choice,
    pub search: Effort,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Choice {
    pub set: Set,
    /// The pipeline options among `set`, in the SDK's spelling.
    pub flags: Vec<String>,
    pub autoscales: bool,
    pub misses: Vec<Verdict>,
    /// How it did under other seeds and the draws from `[uncertain]`, if it was put to them.
    pub odds: Option<Odds>,
    pub result: Run,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunnerUp {
    #[serde(flatten)]
    pub choice: Choice,
    pub lost_because: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Blocked {
    /// The pool that came nearest.
    pub nearest: Choice,
    /// What limits the job there.
    pub finding: Option<Symptom>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Effort {
    /// Combinations of machine, threads, processes, disk, shuffle and pool.
    pub pools: usize,
    pub simulated: usize,
    /// Neither simulated nor ruled out by a bound, but estimated to lose. With none, `best` is proven.
    pub estimated: usize,
    /// All runs, with those of draws and seeds.
    pub simulations: usize,
}

pub fn plan(scenario: &Scenario, progress: &dyn Progress) -> Result<Plan, Error> {
    let scenario = &scenario.whole()?;
    let lab = Lab::new(scenario, progress);
    let lists = Lists::new(scenario, &scenario.job()?)?;
    let required = Jury::for_confidence(&lab)?;
    let extra = 24 * (lists.variants.len() - 1);
    progress.expect(PLAN_RUNS + extra);
    let current = lab.run(&Set::new())?;

    // A combination that Dataflow refuses is no candidate.
    let measure = |set: &Set| {
        let scenario = scenario.with(set).ok()?;
        let run = if set.is_empty() {
            current.clone()
        } else {
            scenario.simulate(Detail::NONE).inspect(|_| lab.count()).ok()?
        };
        let job = scenario.job().ok()?;
        let workload = Workload::measure(&job, &run);
        lab.count();
        Some((Variant { set: set.clone(), scenario, job, workload }, run))
    };
    let (variants, as_given): (Vec<_>, Vec<_>) = lists.variants.par_iter().filter_map(measure).unzip();
    let free = lists.is_empty();
    let space = Space::new(lists, variants);
    if space.shapes.is_empty() {
        let error = scenario.error_at("plan", "Dataflow would refuse every combination in [plan]");
        return Err(error.with_help("`dfsim run` with one of them, by --set, says why"));
    }
    let mut planner =
        Planner { lab: &lab, search: Search::new(&lab, &space, &as_given), heard: Vec::new(), fragile: false };
    planner.search.add_as_given(current, free);

    let (best, safer) = match required {
        Some(mut jury) => {
            planner.search.explore(24 + extra / 2, false);
            // The first winner only shows how much room the draws need.
            if let Some(first) = planner.favourite(false) {
                planner.hear(&mut jury, first, true);
            }
            planner.find(72 + extra / 2);
            (planner.first_to_pass(&mut jury, false), None)
        }
        None => {
            planner.find(140 + extra);
            planner.settle(&mut Jury::new(&lab, SEEDS, 0)?)
        }
    };
    let plain = best
        .filter(|&best| !planner.search.caveats(planner.trial(best)).is_empty())
        .and_then(|_| planner.favourite(true));
    let as_fast = best.and_then(|best| planner.as_fast_as_given(best));
    Ok(advice::write_up(&planner, best, [safer, plain, as_fast]))
}

struct Planner<'a> {
    lab: &'a Lab<'a>,
    search: Search<'a>,
    /// Trials that met a jury: whether they passed, and their odds.
    heard: Vec<(usize, bool, Odds)>,
    /// Whether a draw has stopped the job, and not just made it miss.
    fragile: bool,
}

impl Planner<'_> {
    fn trial(&self, index: usize) -> &Trial {
        &self.search.trials[index]
    }

    fn verdict(&self, index: usize) -> Option<(bool, Odds)> {
        self.heard.iter().find(|(heard, ..)| *heard == index).map(|&(_, passed, odds)| (passed, odds))
    }

    fn find(&mut self, budget: usize) {
        let before = self.search.trials.len();
        let left = |search: &Search| budget.saturating_sub(search.trials.len() - before);
        self.search.explore(budget * 3 / 4, false);
        self.search.explore_boldly(left(&self.search).min(budget / 4));
        self.search.explore(left(&self.search), false);
        // Where the floors leave few pools open, simulating them all proves the answer.
        let left = left(&self.search);
        let open: Vec<_> = self.search.open().take(left + 1).collect();
        if open.len() <= left {
            self.search.try_out(open);
        }
        if self.favourite(false).is_some_and(|first| !self.search.caveats(self.trial(first)).is_empty()) {
            self.search.explore(20, true);
        }
        self.look_around();
    }

    /// Tries the favourite at other sizes, for the frontier, and with Dataflow's defaults, in case they do as well.
    fn look_around(&mut self) {
        let Some((index, size)) = self.favourite(false).and_then(|first| self.trial(first).place) else { return };
        let space = self.search.space;
        let (shape, workers) = (space.shapes[index], f64::from(space.sizes[size]));
        let quota = self.lab.target.max_vcpus.unwrap_or(u32::MAX) / space.parts(&shape).0.options.machine.vcpus;
        let factors: &[f64] = if space.parts(&shape).1.job.is_streaming() {
            &[0.8, 1.15, 1.5, 2.0]
        } else {
            &[0.25, 0.5, 1.5, 2.0, 4.0, 8.0]
        };
        let nearest = |factor: &f64| {
            space.sizes.partition_point(|&size| f64::from(size) < workers * factor).min(space.sizes.len() - 1)
        };
        let sizes = factors
            .iter()
            .map(nearest)
            .chain(size.checked_sub(1))
            .filter(|&size| (1..=quota).contains(&space.sizes[size]));
        let simpler = space.shapes.iter().enumerate().filter(|(_, other)| {
            let Shape { threads_option, pool, .. } = shape;
            let default_threads = other.threads_option.is_none() && other.pool == pool;
            let fixed = other.pool == Pool::Fixed && other.threads_option == threads_option;
            other.hardware == shape.hardware
                && other.single_process == shape.single_process
                && (default_threads || fixed)
        });
        let places: Vec<_> = sizes.map(|size| (index, size)).chain(simpler.map(|(other, _)| (other, size))).collect();
        self.search.try_out(places);
    }

    /// Of the pools that cost about the least: the safest, then the fastest, then the simplest.
    fn favourite(&self, plain: bool) -> Option<usize> {
        let is_candidate = |&index: &usize| {
            let trial = self.trial(index);
            let holds = self.verdict(index).map_or_else(|| self.search.holds(trial), |(passed, _)| passed);
            holds && (!plain || self.search.caveats(trial).is_empty())
        };
        let candidates: Vec<usize> = (0..self.search.trials.len()).filter(is_candidate).collect();
        let price = |index: usize| cost(&self.trial(index).run);
        let least = candidates.iter().map(|&index| price(index)).fold(f64::INFINITY, f64::min);
        let preference = |&index: &usize| {
            let trial = self.trial(index);
            let slowness = (wait(&trial.run).0.max(1.0).ln() * 8.0).round() as i64;
            (
                !self.search.bears_full_load(trial),
                self.search.caveats(trial).len(),
                slowness,
                trial.set.len(),
                (price(index) / least * 1e6) as i64,
            )
        };
        candidates.into_iter().filter(|&index| price(index) <= least * (1.0 + TIE)).min_by_key(preference)
    }

    /// Puts a trial to the jury, and widens the search's margins to what the draws took.
    fn hear(&mut self, jury: &mut Jury, index: usize, in_full: bool) -> bool {
        if let Some((passed, _)) = self.verdict(index) {
            return passed;
        }
        let (search, trial) = (&self.search, &self.search.trials[index]);
        let pressure = |run: &Run| search.pressure(run, trial.place);
        let Hearing { passed, runs, odds } =
            jury.hear(self.lab, &trial.set, in_full, |run| pressure(run).into_iter().fold(0.0, f64::max));
        let mut margins = search.margins;
        for draw in runs.iter().skip(jury.allowed()).flatten() {
            let starved = draw.oom_kills > 0;
            for (kind, (margin, (drawn, own))) in
                margins.iter_mut().zip(pressure(draw).into_iter().zip(trial.pressure)).enumerate()
            {
                // A run that died of memory says nothing of its time.
                if own > 0.0 && (kind == 1 || !starved) {
                    *margin = margin.max(drawn / own);
                }
            }
        }
        self.fragile |= runs.iter().flatten().any(|run| !run.outcome.works());
        self.heard.push((index, passed, odds));
        if !passed || in_full {
            self.search.widen(margins);
        }
        passed
    }

    fn first_to_pass(&mut self, jury: &mut Jury, in_full: bool) -> Option<usize> {
        for _ in 0..5 {
            let favourite = self.favourite(false);
            if favourite.is_some_and(|favourite| self.hear(jury, favourite, in_full)) {
                return favourite;
            }
            self.search.explore(12, false);
        }
        let passed = self.heard.iter().filter(|(_, passed, _)| *passed).map(|(index, ..)| *index);
        passed.min_by(|&a, &b| cost(&self.trial(a).run).total_cmp(&cost(&self.trial(b).run)))
    }

    /// The winner and a safer one. A pool that meets the target by the luck of one seed gives way to one that always
    /// does, if that costs about the same, if most seeds miss, or if one stops the job and does not just delay it.
    fn settle(&mut self, jury: &mut Jury) -> (Option<usize>, Option<usize>) {
        let Some(mut first) = self.favourite(false) else { return (None, None) };
        let mut flukes = 0;
        let is_fluke = loop {
            self.fragile = false;
            if self.hear(jury, first, true) {
                return (Some(first), None);
            }
            let is_fluke = self.fragile || self.verdict(first).is_some_and(|(_, odds)| 2 * odds.met < odds.draws);
            if !is_fluke || flukes == 3 {
                break is_fluke;
            }
            // One pool's luck says little of another's, so the next cheapest gets a hearing before all must leave room.
            flukes += 1;
            self.search.reject(first);
            self.search.explore(8, false);
            match self.favourite(false) {
                Some(next) => first = next,
                None => break true,
            }
        };
        self.search.explore(12, false);
        let price = |planner: &Self, index| cost(&planner.trial(index).run);
        match self.first_to_pass(jury, false) {
            Some(safe) if is_fluke || price(self, safe) <= price(self, first) * (1.0 + TIE) => (Some(safe), None),
            safe => (Some(first), safe),
        }
    }

    fn as_fast_as_given(&mut self, best: usize) -> Option<usize> {
        let (given, margins) = (self.trial(0), self.search.margins);
        let is_open = self.lab.target.deadline.is_none() && given.run.streaming.is_none() && given.run.outcome.works();
        if !is_open || self.trial(best).run.duration <= given.run.duration * 1.1 {
            return None;
        }
        self.search.widen([0.999 / given.pressure[0], margins[1], margins[2]]);
        self.search.explore(24, false);
        let heard = std::mem::take(&mut self.heard);
        let found = self.favourite(false);
        (self.heard, self.search.margins) = (heard, margins);
        found
    }

    fn choice(&self, index: usize) -> Choice {
        let Trial { set, run, place, .. } = self.trial(index);
        let own = || self.lab.scenario.job().is_ok_and(|job| job.options.autoscaling.is_some());
        Choice {
            set: set.clone(),
            flags: self.lab.scenario.flags(set),
            autoscales: place.map_or_else(own, |(shape, _)| self.search.space.shapes[shape].autoscales),
            misses: misses(&self.lab.target, run),
            odds: self.verdict(index).map(|(_, odds)| odds),
            result: run.clone(),
        }
    }
}
