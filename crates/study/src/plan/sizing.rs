//! The fewest workers and the least memory with which one kind of pool passes.

use std::sync::Arc;

use dfsim_core::{Bytes, Cause, Run};
use dfsim_scenario::Set;

use super::Choice;
use super::pool::{Memory, Offer, Pool};
use super::search::Search;
use super::tuning::*;
use crate::changes;
use crate::confidence::{Depth, Tested};
use crate::lab::Lab;
use crate::target::{Goal, Verdict, cost, misses, shortfall};

/// A pool that was simulated.
#[derive(Clone, Debug)]
pub(super) struct Trial {
    pub(super) pool: Pool,
    pub(super) set: Set,
    pub(super) run: Arc<Run>,
    pub(super) missed: Option<Goal>,
    /// None if there are no draws, or if it was not put to them.
    pub(super) tested: Option<Tested>,
    /// It met the target, and either cost too much to be screened or to launch, or was screened on too few draws.
    pub(super) is_untested: bool,
}

impl Trial {
    pub(super) fn cost(&self) -> f64 {
        cost(&self.run)
    }

    /// Its cost is then in proportion to its workers, whether or not it keeps up.
    fn is_fixed_stream(&self) -> bool {
        self.run.streaming.is_some() && self.pool.autoscaling.is_none()
    }

    /// As far as it has been tested.
    pub(super) fn passes(&self) -> bool {
        self.missed.is_none() && !self.is_untested && self.tested.as_ref().is_none_or(|tested| tested.passed())
    }

    pub(super) fn choice(&self, lab: &Lab) -> Choice {
        let mut misses = misses(&lab.target, &self.run);
        let failed = self.tested.iter().filter(|tested| !tested.passed());
        misses.extend(failed.map(|tested| Verdict::of_draws(&lab.target, tested)));
        Choice {
            flags: lab.scenario.flags(&self.set),
            terraform: lab.scenario.terraform(&self.set),
            set: self.set.clone(),
            autoscaling: lab
                .scenario
                .with(&self.set)
                .and_then(|it| it.job())
                .ok()
                .and_then(|job| job.options.autoscaling),
            misses,
            odds: self.tested.as_ref().and_then(|tested| tested.odds),
            result: Run::clone(&self.run),
        }
    }
}

impl Search<'_> {
    /// Simulates the pool, and screens it on the hardest draws if it costs less than `to_beat`. None if it is refused.
    pub(super) fn try_pool(&self, pool: Pool, to_beat: f64) -> Option<Trial> {
        let set = self.offer.set(&pool)?;
        let known = self.known(&set);
        if let Some(known) = known.filter(|known| !known.is_untested || known.cost() >= to_beat) {
            return Some(Trial { pool, ..known.clone() });
        }
        let run = known.map(|known| known.run.clone()).or_else(|| self.lab.run(&set).ok().map(Arc::new))?;
        Some(self.screened(pool, set, run, to_beat))
    }

    pub(super) fn screened(&self, pool: Pool, set: Set, run: Arc<Run>, to_beat: f64) -> Trial {
        let missed = misses(&self.lab.target, &run).first().map(|miss| miss.goal);
        // The hourly cost leaves out the launch, so a huge start would ride out an early fault for nothing.
        let starts_too_large = pool.autoscaling.is_some_and(|it| !it.starts_small)
            && run.streaming.as_ref().is_some_and(|it| it.launch.cost_usd > it.cost_per_hour_usd * DEAREST_LAUNCH);
        let is_untested = missed.is_none() && (cost(&run) >= to_beat || starts_too_large);
        let tested =
            (missed.is_none() && !is_untested).then(|| self.confidence.test(self.lab, &set, &run, Depth::Screen));
        Trial { pool, set, run, missed, tested: tested.flatten(), is_untested }
    }

    /// A pool that is shown beside the plan. One that is no dearer could be taken for as good, so it gets all the draws.
    pub(super) fn shown(&self, trial: &Trial, plan: Option<&Trial>) -> Trial {
        if self.missing_run(trial).is_some() || trial.tested.as_ref().is_some_and(|tested| tested.odds.is_some()) {
            return trial.clone();
        }
        let mut shown = self.screened(trial.pool.clone(), trial.set.clone(), trial.run.clone(), f64::INFINITY);
        if shown.passes() && plan.is_none_or(|plan| trial.cost() <= plan.cost()) {
            shown.tested = self.confidence.test(self.lab, &trial.set, &trial.run, Depth::All);
        }
        shown
    }

    /// The run that keeps a trial from passing: its own, or that of a draw.
    pub(super) fn missing_run<'t>(&self, trial: &'t Trial) -> Option<&'t Run> {
        trial.missed.map(|_| &*trial.run).or_else(|| Some(trial.tested.as_ref()?.deciding()?.1))
    }

    /// Zero if it passes. A trial that misses only in its draws is nearer than any that misses outright.
    pub(super) fn shortfall(&self, trial: &Trial) -> f64 {
        let of_run = self.missing_run(trial).map_or(0.0, |run| shortfall(&self.lab.target, run));
        if trial.missed.is_some() { OUTRIGHT_MISS + of_run } else { of_run }
    }

    /// The trials made on the way. It ends early where this kind of pool cannot cost less than `to_beat`.
    pub(super) fn size(&self, mut pool: Pool, mut to_beat: f64) -> Vec<Trial> {
        let sizes = self.offer.workers(&pool);
        // The sizes not yet known to be too small, or larger than needed.
        let (mut open, mut step, mut trials) = (0..sizes.len(), FIRST_STEP, Vec::<Trial>::new());
        let mut has_grown = false;
        while !open.is_empty() && trials.len() < SIZING_STEPS {
            let place = sizes.partition_point(|&size| size < pool.workers).clamp(open.start, open.end - 1);
            pool.workers = sizes[place];
            let Some(trial) = self.try_pool(pool.clone(), to_beat) else { break };
            let before = trials.last().filter(|last| last.pool.workers != pool.workers);
            let next = if let Some(refitted) = self.refitted(&trial, &mut has_grown) {
                pool = refitted;
                trials.push(trial);
                continue;
            } else if self.is_too_small(&trial) {
                open.start = place + 1;
                self.more_workers(&trial, before.filter(|_| open.end == sizes.len()), step, to_beat)
            } else {
                open.end = place;
                to_beat = if trial.passes() { to_beat.min(trial.cost()) } else { to_beat };
                fewer_workers(&trial, before, step, to_beat)
            };
            trials.push(trial);
            let is_bracketed = open.start > 0 && open.end < sizes.len();
            let next =
                if is_bracketed { next.and(between(&trials, sizes[open.start - 1], sizes[open.end])) } else { next };
            let Some(workers) = next else { break };
            (pool.workers, step) = (workers as u32, (step * step).min(LARGEST_STEP));
        }
        trials
    }

    fn is_too_small(&self, trial: &Trial) -> bool {
        let miss = self.missing_run(trial).and_then(|run| misses(&self.lab.target, run).into_iter().next());
        miss.is_some_and(|miss| !matches!(miss.goal, Goal::MaxCost | Goal::MaxVcpus))
    }

    /// None if it already costs too much, or if a long step up from the trial `before` it was no cure.
    fn more_workers(&self, trial: &Trial, before: Option<&Trial>, step: f64, to_beat: f64) -> Option<f64> {
        // The cost of a job that does not work says little of what it would cost if it did.
        let is_dear = (trial.run.outcome.works() || trial.is_fixed_stream()) && trial.cost() >= to_beat;
        let is_no_cure =
            |before: &Trial| step > LONG_STEP && self.shortfall(before) - self.shortfall(trial) < LEAST_GAIN;
        (!is_dear && !before.is_some_and(is_no_cure)).then(|| (f64::from(trial.pool.workers) * step).ceil())
    }

    /// The pool with more disk or memory if the trial lacked it, or with less memory if it had much to spare and has not
    /// had to grow.
    fn refitted(&self, trial: &Trial, has_grown: &mut bool) -> Option<Pool> {
        let (missing, room) = (self.missing_run(trial), 1.0 - self.lab.target.memory_headroom);
        if missing.and_then(|run| run.failure.as_ref()).is_some_and(|failure| failure.cause == Cause::DiskFull) {
            return self.offer.larger_disk(&trial.pool, 2.0);
        }
        let (has, lacking) = (trial.run.worker.memory, missing.filter(|run| run.memory.fill() > room));
        let need = |run: &Run| has * (run.memory.fill() / room * MEMORY_MARGIN);
        let Memory::Fitted(spare) = trial.pool.memory else { return None };
        let wanted = match lacking {
            Some(run) => need(run),
            None if *has_grown || trial.run.failure.is_some() => return None,
            None => need(&trial.run) * spare,
        };
        let Some(now) = &trial.pool.machine else {
            let hint = lacking.map(|_| changes::min_ram(self.lab.scenario, (wanted / Bytes::GIB).ceil() as u32));
            return hint.map(|hint| trial.pool.changed(hint)).filter(|hinted| *hinted != trial.pool);
        };
        let machine = Offer::with_memory(now.family, now.machine.vcpus, wanted)?;
        let change = machine.machine.memory / now.machine.memory;
        *has_grown |= change > 1.0;
        let is_worth_it = if change > 1.0 {
            lacking.is_some() || spare > 1.0
        } else {
            lacking.is_none() && change * MEMORY_MARGIN < 1.0
        };
        is_worth_it.then(|| Pool { machine: Some(machine), ..trial.pool.clone() })
    }
}

/// None if no smaller pool of this kind looks able to cost less than `to_beat`.
fn fewer_workers(trial: &Trial, before: Option<&Trial>, step: f64, to_beat: f64) -> Option<f64> {
    let (workers, cost) = (f64::from(trial.pool.workers), trial.cost());
    // What a pool of no workers would cost, by the trend, is the least that fewer could.
    let for_each_worker = |before: &Trial| (before.cost() - cost).max(0.0) / (f64::from(before.pool.workers) - workers);
    let least =
        before.filter(|it| it.pool.workers > trial.pool.workers).map_or(0.0, |it| cost - workers * for_each_worker(it));
    // An autoscaled stream with no floor costs much the same under any ceiling that it can bear.
    let has_no_floor = trial.run.streaming.is_some() && trial.pool.autoscaling.is_some_and(|it| it.floor == 0.0);
    let least = if has_no_floor { least.max(cost / FAR_BEHIND) } else { least };
    let share = match trial.is_fixed_stream() && !trial.passes() {
        true => (to_beat / cost).min(1.0),
        false => (1.0 / step).min(if trial.is_fixed_stream() { 1.0 } else { SHRINK }),
    };
    (least * PROGRESS < to_beat).then(|| (workers.min(trial.run.workers_peak.into()) * share).floor())
}

/// Halfway from a size that is too small to one that is not. None if the two cost the same.
fn between(trials: &[Trial], low: u32, high: u32) -> Option<f64> {
    let at = |size| trials.iter().rfind(|trial| trial.pool.workers == size);
    let is_flat =
        |(low, high): (&Trial, &Trial)| low.run.outcome.works() && high.passes() && high.cost() < low.cost() * PROGRESS;
    (!at(low).zip(at(high)).is_some_and(is_flat)).then(|| (f64::from(low) * f64::from(high)).sqrt().round())
}
