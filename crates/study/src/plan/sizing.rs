//! The fewest workers and the least memory with which one kind of pool passes.

use std::sync::Arc;

use dfsim_core::{Bytes, Cause, Run};
use dfsim_scenario::Set;

use super::Choice;
use super::pool::{Memory, Offer, Pool};
use super::search::Search;
use super::tuning::*;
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
    /// It met the target, and either cost too much to be screened, or was screened on too few draws.
    pub(super) is_untested: bool,
}

impl Trial {
    pub(super) fn cost(&self) -> f64 {
        cost(&self.run)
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
            set: self.set.clone(),
            autoscales: self.pool.autoscaling.is_some(),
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
        let is_untested = missed.is_none() && cost(&run) >= to_beat;
        let tested = (missed.is_none() && !is_untested).then(|| self.confidence.test(self.lab, &set, &run, Depth::Screen));
        Trial { pool, set, run, missed, tested: tested.flatten(), is_untested }
    }

    /// The run that keeps a trial from passing: its own, or that of a draw.
    pub(super) fn missing_run<'t>(&self, trial: &'t Trial) -> Option<&'t Run> {
        trial.missed.map(|_| &*trial.run).or_else(|| Some(trial.tested.as_ref()?.deciding()?.1))
    }

    /// Zero if it passes. A trial that misses only in its draws is nearer than any that misses outright.
    pub(super) fn shortfall(&self, trial: &Trial) -> f64 {
        let of_run = self.missing_run(trial).map_or(0.0, |run| shortfall(&self.lab.target, run));
        if trial.missed.is_some() { 100.0 + of_run } else { of_run }
    }

    /// The trials made on the way. It ends early where this kind of pool cannot cost less than `to_beat`.
    pub(super) fn size(&self, mut pool: Pool, mut to_beat: f64) -> Vec<Trial> {
        let sizes = self.offer.workers(&pool);
        let (mut open, mut step, mut trials) = (0..sizes.len(), FIRST_STEP, Vec::<Trial>::new());
        let mut too_little = Bytes::ZERO;
        for _ in 0..SIZING_STEPS {
            if open.is_empty() {
                break;
            }
            let place = sizes.partition_point(|&size| size < pool.workers).clamp(open.start, open.end - 1);
            pool.workers = sizes[place];
            let Some(trial) = self.try_pool(pool.clone(), to_beat) else { break };
            if let Some(refitted) = self.refitted(&trial, &mut too_little) {
                pool = refitted;
                trials.push(trial);
                continue;
            }
            let before = trials.last().filter(|last| last.pool.workers != pool.workers);
            let miss = self.missing_run(&trial).and_then(|run| misses(&self.lab.target, run).into_iter().next());
            let workers = f64::from(pool.workers);
            let wanted = if miss.is_some_and(|miss| !matches!(miss.goal, Goal::MaxCost | Goal::MaxVcpus)) {
                open.start = place + 1;
                let is_no_cure =
                    |before: &Trial| step > 2.0 && self.shortfall(before) - self.shortfall(&trial) < LEAST_GAIN;
                // The cost of a job that does not work says little of what it would cost if it did.
                let is_priced =
                    trial.run.outcome.works() || trial.run.streaming.is_some() && pool.autoscaling.is_none();
                let gives_up =
                    is_priced && trial.cost() >= to_beat || open.end == sizes.len() && before.is_some_and(is_no_cure);
                (!gives_up).then_some(workers * step)
            } else {
                open.end = place;
                to_beat = if trial.passes() { to_beat.min(trial.cost()) } else { to_beat };
                // What a pool of no workers would cost, by the trend, is the least that fewer could.
                let least = before.filter(|before| before.pool.workers > pool.workers).map_or(0.0, |before| {
                    trial.cost()
                        - workers * (before.cost() - trial.cost()).max(0.0) / (f64::from(before.pool.workers) - workers)
                });
                let share = match trial.run.streaming.is_some() && pool.autoscaling.is_none() {
                    true => (to_beat / trial.cost()).min(if trial.passes() { 1.0 / step } else { 1.0 }),
                    false => SHRINK.min(1.0 / step),
                };
                // An autoscaled stream with no floor costs much the same under any ceiling that it can bear.
                let is_loose = trial.run.streaming.is_some() && pool.autoscaling.is_some_and(|scaling| scaling.floor == 0.0);
                let least = if is_loose { least.max(trial.cost() / FAR_BEHIND) } else { least };
                (least * PROGRESS < to_beat).then_some((workers.min(trial.run.workers_peak.into()) * share).floor())
            };
            trials.push(trial);
            let Some(wanted) = wanted else { break };
            step = (step * step).min(LARGEST_STEP);
            pool.workers = wanted.ceil() as u32;
            if open.start > 0 && open.end < sizes.len() {
                let [low, high] = [open.start - 1, open.end].map(|place| sizes[place]);
                let cost_at = |size| trials.iter().rfind(|trial| trial.pool.workers == size);
                if cost_at(low).zip(cost_at(high)).is_some_and(|(low, high)| {
                    low.run.outcome.works() && high.passes() && high.cost() < low.cost() * PROGRESS
                }) {
                    break;
                }
                pool.workers = (f64::from(low) * f64::from(high)).sqrt().round() as u32;
            }
        }
        trials
    }

    /// The pool with more disk or memory if the trial lacked it, or with less memory if it had much to spare.
    fn refitted(&self, trial: &Trial, too_little: &mut Bytes) -> Option<Pool> {
        let (missing, room) = (self.missing_run(trial), 1.0 - self.lab.target.memory_headroom);
        if missing.and_then(|run| run.failure.as_ref()).is_some_and(|failure| failure.cause == Cause::DiskFull) {
            return self.offer.larger_disk(&trial.pool, 2.0);
        }
        let (Memory::Fitted(spare), Some(now)) = (trial.pool.memory, &trial.pool.machine) else { return None };
        let (has, lacking) = (now.machine.memory, missing.filter(|run| run.memory.fill() > room));
        let wanted = |run: &Run| has * (run.memory.fill() / room * MEMORY_MARGIN);
        let wanted = match lacking {
            Some(run) => wanted(run).max(has * MEMORY_MARGIN),
            // Once it has had to grow, it is no longer cut.
            None if *too_little > Bytes::ZERO || trial.run.failure.is_some() => return None,
            None => wanted(&trial.run) * spare,
        };
        let machine = Offer::with_memory(now.family, now.machine.vcpus, wanted)?;
        let change = machine.machine.memory / has;
        if change > 1.0 {
            *too_little = has;
        }
        (change > 1.0 && (lacking.is_some() || spare > 1.0) || change * MEMORY_MARGIN < 1.0 && lacking.is_none())
            .then(|| Pool { machine: Some(machine), ..trial.pool.clone() })
    }
}
