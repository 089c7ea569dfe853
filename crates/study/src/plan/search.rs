//! From the scenario's own pool, tries each way in which a pool can differ, and goes on from whatever is cheaper.

use std::sync::Arc;

use dfsim_core::Run;
use dfsim_scenario::Set;
use indexmap::IndexMap;
use rayon::prelude::*;

use super::pool::{Autoscaling, MOVES, Offer, Pool};
use super::sizing::Trial;
use super::tuning::*;
use crate::confidence::Confidence;
use crate::lab::Lab;
use crate::target::wait;

pub(super) struct Search<'a> {
    pub(super) lab: &'a Lab<'a>,
    pub(super) offer: &'a Offer,
    pub(super) confidence: Confidence,
    /// By their sets. Pools that are sized at once see only the earlier trials, so the cores do not change the answer.
    trials: IndexMap<String, Trial>,
    /// Where each descent ended.
    leaders: Vec<Pool>,
}

impl<'a> Search<'a> {
    pub(super) fn new(lab: &'a Lab<'a>, offer: &'a Offer, confidence: Confidence) -> Self {
        Self { lab, offer, confidence, trials: IndexMap::new(), leaders: Vec::new() }
    }

    /// A new search among the same pools, by another test.
    pub(super) fn under<'b>(&'b self, lab: &'b Lab<'b>, confidence: Confidence) -> Search<'b> {
        Search::new(lab, self.offer, confidence)
    }

    pub(super) fn add_as_given(&mut self, run: Run) -> Trial {
        let pool = Pool {
            autoscaling: self.offer.job.options.autoscaling.map(|_| Autoscaling::default()),
            ..self.offer.as_given(&run)
        };
        let trial = self.screened(pool, Set::new(), Arc::new(run), f64::INFINITY);
        self.keep((!self.offer.is_listed).then(|| trial.clone()));
        trial
    }

    pub(super) fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.trials.values()
    }

    pub(super) fn known(&self, set: &Set) -> Option<&Trial> {
        self.trials.get(&format!("{set:?}"))
    }

    fn keep(&mut self, trials: impl IntoIterator<Item = Trial>) {
        self.trials.extend(trials.into_iter().map(|trial| (format!("{:?}", trial.set), trial)));
    }

    /// Sizes each of these kinds of pool, and returns the best that came of it.
    pub(super) fn size_all(&mut self, mut pools: Vec<Pool>, to_beat: f64) -> Option<Trial> {
        pools.dedup();
        let trials: Vec<_> =
            pools.into_par_iter().with_max_len(1).flat_map_iter(|pool| self.size(pool, to_beat)).collect();
        let best = self.best_of(&trials).cloned();
        self.keep(trials);
        best
    }

    /// The cheapest that passes, or else the cheapest of those that come about nearest.
    fn best_of<'t>(&self, trials: impl IntoIterator<Item = &'t Trial>) -> Option<&'t Trial> {
        let rank = |trial: &Trial| (!trial.passes(), (self.shortfall(trial) / LEAST_GAIN).ceil() as u64, trial.cost());
        let judged = trials.into_iter().filter(|trial| !trial.is_untested);
        judged.min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal))
    }

    pub(super) fn nearest(&self) -> Option<Trial> {
        self.best_of(self.trials()).cloned()
    }

    /// Moves from the pool for as long as that gains, unless it stays far dearer than `rival`.
    fn descend(&mut self, start: Pool, rival: f64) -> Option<Trial> {
        let mut here = self.size_all(vec![start], f64::INFINITY)?;
        let (mut unmoved, mut has_learnt) = (0, false);
        for (turn, moves) in MOVES.iter().cycle().take(MOVES.len() * PASSES).enumerate() {
            // The first pool that passes shows which draws are hard for its kind, before the search relies on the screen.
            if here.passes() && !std::mem::replace(&mut has_learnt, true) && !self.confirm(here.clone()).passes() {
                here = self.size_all(vec![here.pool], f64::INFINITY)?;
            }
            let is_worth_another_pass = here.cost() <= rival * FAR_BEHIND && !self.is_spent(1);
            let gives_up = !here.passes() && self.is_spent(3) || turn >= MOVES.len() && !is_worth_another_pass;
            if unmoved == MOVES.len() || gives_up {
                break;
            }
            let to_beat = if here.passes() { here.cost() / PROGRESS } else { rival * FAR_BEHIND };
            let pools = moves(self.offer, &here).into_iter().filter(|pool| *pool != here.pool).collect();
            match self.size_all(pools, to_beat).filter(|next| self.is_better(next, &here)) {
                Some(next) => (here, unmoved) = (next, 0),
                None => unmoved += 1,
            }
        }
        self.leaders.push(here.pool.clone());
        Some(here)
    }

    fn is_better(&self, next: &Trial, here: &Trial) -> bool {
        match here.passes() {
            true => next.passes() && next.cost() * PROGRESS < here.cost(),
            false => next.passes() || self.shortfall(next) + LEAST_GAIN < self.shortfall(here),
        }
    }

    /// Whether the runs so far have taken so many times the effort that is allowed.
    fn is_spent(&self, times: u64) -> bool {
        self.lab.effort() > MOST_EFFORT * times
    }

    /// Fixed and autoscaled pools suit different machines, so each has a search of its own.
    fn explore(&mut self, start: Pool) -> Option<()> {
        let fixed = self.descend(Pool { autoscaling: None, ..start.clone() }, f64::INFINITY);
        let rival = fixed.as_ref().filter(|fixed| fixed.passes()).map_or(f64::INFINITY, Trial::cost);
        let scaled = match start.autoscaling {
            Some(_) => start,
            None => Pool { autoscaling: Some(Autoscaling::default()), ..fixed.map_or(start, |fixed| fixed.pool) },
        };
        self.descend(scaled, rival);

        // Fewer threads may cost no more. Other sizes give the frontier, and may happen to fit the last wave of files.
        let found = self.nearest().filter(|found| !self.offer.workers(&found.pool).is_empty())?;
        let fewer = |pool: &Pool| pool.threads < found.pool.threads;
        let tied = if found.passes() { found.cost() * TIE } else { 0.0 };
        self.size_all(self.offer.threads(&found).into_iter().filter(fewer).collect(), tied);
        let sizes = self.offer.workers(&found.pool);
        let resized = |factor: f64| {
            let place = sizes.partition_point(|&size| f64::from(size) < f64::from(found.pool.workers) * factor);
            self.try_pool(Pool { workers: sizes[place.min(sizes.len() - 1)], ..found.pool.clone() }, tied)
        };
        let trials: Vec<_> = WORKER_FACTORS.into_par_iter().filter_map(resized).collect();
        self.keep(trials);
        Some(())
    }

    pub(super) fn cheapest(&mut self, starts: Vec<Pool>) -> Option<Trial> {
        for start in starts {
            self.explore(start);
        }
        self.confirmed(|search, failed, explores| {
            let resized = search
                .size_all([std::slice::from_ref(&failed.pool), &search.leaders[..]].concat(), f64::INFINITY)
                .filter(Trial::passes);
            // If the new draws ask much more of this kind of pool, another kind may now be the cheapest.
            if explores && !search.is_spent(1) && resized.is_none_or(|resized| resized.cost() > failed.cost() * TIE) {
                search.explore(failed.pool);
            }
        })
    }

    /// The cheapest of these kinds of pool.
    pub(super) fn cheapest_of(mut self, pools: Vec<Pool>) -> Option<Trial> {
        self.size_all(pools, f64::INFINITY);
        self.confirmed(|search, failed, _| drop(search.size_all(vec![failed.pool], f64::INFINITY)))
    }

    /// Puts the favourite to all the draws. If it fails, the screen has learnt harder ones, and `search_again` goes by those.
    fn confirmed(&mut self, search_again: impl Fn(&mut Self, Trial, bool)) -> Option<Trial> {
        for round in 0..CONFIRMATIONS {
            let trial = self.confirm(self.favourite()?.clone());
            match trial.passes() {
                true => return Some(trial),
                false => search_again(self, trial, round < EXPLORATIONS),
            }
        }
        None
    }

    fn confirm(&mut self, mut trial: Trial) -> Trial {
        if trial.tested.as_ref().is_some_and(|tested| tested.odds.is_none()) {
            trial.tested = self.confidence.confirm(self.lab, &trial.set, &trial.run);
        }
        if !trial.passes() {
            let is_only_screened =
                |other: &&mut Trial| other.passes() && other.tested.as_ref().is_some_and(|it| it.odds.is_none());
            self.trials.values_mut().filter(is_only_screened).for_each(|other| other.is_untested = true);
        }
        self.keep([trial.clone()]);
        trial
    }

    /// Of the pools that cost about the least: the one with the fewest threads a vCPU, then changes, then the fastest.
    fn favourite(&self) -> Option<&Trial> {
        let passing = || self.trials().filter(|trial| trial.passes());
        let least = passing().map(Trial::cost).fold(f64::INFINITY, f64::min);
        let preference = |trial: &&Trial| {
            let is_change = |(path, value): &(&String, &_)| self.lab.scenario.get(path).as_ref() != Some(*value);
            let threads = trial.run.worker.threads.div_ceil(trial.run.worker.vcpus);
            (threads, trial.set.iter().filter(is_change).count(), wait(&trial.run).0.to_bits())
        };
        passing().filter(|trial| trial.cost() <= least * TIE).min_by_key(preference)
    }
}
