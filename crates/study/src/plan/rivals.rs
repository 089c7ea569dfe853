//! The other pools that are worth showing: those on the frontier, and those that a reader might think better.

use dfsim_scenario::machine;
use rayon::prelude::*;

use super::Choice;
use super::search::Search;
use super::sizing::Trial;
use super::tuning::{CLEARLY_FASTER, FRONTIER_POINTS, RUNNERS_UP, TIE};
use crate::target::{Goal, misses, wait};

#[derive(Clone, Debug)]
pub struct RunnerUp {
    pub choice: Choice,
    pub loss: Loss,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// Its `misses` say how.
    Misses,
    /// By this share of the plan's cost.
    Dearer(f64),
    /// It costs about the same, and has more threads or changes, or is slower.
    Tie,
}

fn by_cost<'s>(search: &'s Search) -> Vec<&'s Trial> {
    let mut all: Vec<_> = search.trials().collect();
    all.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
    all
}

pub(super) fn frontier(search: &Search, best: Option<&Trial>) -> Vec<Choice> {
    let is_traded = |goal| matches!(goal, Goal::Deadline | Goal::MaxLatency | Goal::MaxCost);
    let is_sound = |trial: &&Trial| {
        let runs = search.missing_run(trial).into_iter().chain([&*trial.run]);
        runs.flat_map(|run| misses(&search.lab.target, run)).all(|miss| is_traded(miss.goal))
    };
    let sound: Vec<_> = by_cost(search).into_iter().filter(is_sound).collect();
    // Each point must be this many times as fast as the one before, or be the plan.
    let thinned = |gain: f64| {
        let mut points: Vec<&Trial> = Vec::new();
        for &trial in &sound {
            let is_best = best.is_some_and(|best| best.set == trial.set);
            if is_best || points.last().is_none_or(|last| wait(&trial.run) * gain < wait(&last.run)) {
                points.push(trial);
            }
        }
        points
    };
    let mut gains = std::iter::successors(Some(CLEARLY_FASTER), |gain| Some(gain * CLEARLY_FASTER)).map(thinned);
    let points = gains.find(|points| points.len() <= FRONTIER_POINTS).unwrap_or_default();
    points.into_par_iter().map(|trial| search.shown(trial, best).choice(search.lab)).collect()
}

/// The cheaper pools that miss the target, one for each way of missing; then the best of each other family.
pub(super) fn runners_up(search: &Search, best: &Trial) -> Vec<RunnerUp> {
    let family = |trial: &Trial| machine(&trial.run.worker.machine_type).map_or("", |machine| machine.family);
    let (cheaper, dearer): (Vec<_>, Vec<_>) = by_cost(search).into_iter().partition(|trial| trial.cost() < best.cost());
    let (mut goals, mut families, mut losers) = (Vec::new(), vec![family(best)], Vec::new());
    for trial in cheaper.into_iter().rev().chain(dearer) {
        let ratio = trial.cost() / best.cost();
        let loss = match search.missing_run(trial).map(|_| trial.missed.unwrap_or(Goal::Confidence)) {
            Some(goal) if ratio < 1.0 && !goals.contains(&goal) => {
                goals.push(goal);
                Loss::Misses
            }
            None if !families.contains(&family(trial)) && (ratio >= 1.0 || trial.passes()) => {
                families.push(family(trial));
                if ratio > TIE { Loss::Dearer(ratio - 1.0) } else { Loss::Tie }
            }
            _ => continue,
        };
        losers.push((trial, loss));
    }
    losers.truncate(RUNNERS_UP);
    let shown = |(trial, loss): (&Trial, Loss)| {
        let trial = search.shown(trial, Some(best));
        RunnerUp { loss: if trial.passes() { loss } else { Loss::Misses }, choice: trial.choice(search.lab) }
    };
    losers.into_par_iter().map(shown).collect()
}
