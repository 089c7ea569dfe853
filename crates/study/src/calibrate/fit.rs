//! The fit as a problem in least squares: logarithms of values in, errors of the simulated runs out.

use std::cell::LazyCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use dfsim_core::{Detail, Run};
use dfsim_scenario::{Error, Number, Scenario, Set, Unit};
use rayon::prelude::*;

use super::Measure;
use super::solve::{Point, Solver, length, moved};
use crate::Progress;

/// The error of a figure that a simulation does not give, because the job fails or is refused.
const NO_FIGURE: f64 = 8.0;
/// How far a value may move from its start: a factor of a million.
const REACH: f64 = 13.8;
/// The half-width of the differences from which slopes are judged.
const WIDTH: f64 = 0.2;
/// Slopes below this are flat.
const FLAT: f64 = 0.1;
/// Moves at which to look for the edge of a flat: factors from 10 to 10,000 up, and to 100 down.
const EDGES: [f64; 6] = [2.3, -2.3, 4.6, -4.6, 6.9, 9.2];

/// A value to fit.
#[derive(Clone)]
pub(super) struct Unknown {
    pub path: String,
    pub number: Number,
    /// The logarithm of the value to start from, or once fitted of the best.
    pub at: f64,
    /// If no figure changes near `at`: the move at which they begin to. It could be anywhere short of that.
    pub edge: Option<f64>,
}

/// A run to simulate, and the figures that it should come out at.
#[derive(Clone)]
pub(super) struct Trial {
    pub set: Set,
    pub figures: Vec<(Measure, f64)>,
}

pub(super) struct Fit<'a> {
    pub scenario: &'a Scenario,
    pub unknowns: Vec<Unknown>,
    pub trials: &'a [Trial],
    pub simulations: &'a AtomicUsize,
    pub progress: &'a dyn Progress,
}

impl Unknown {
    pub(super) fn new(scenario: &Scenario, path: &str) -> Result<Self, Error> {
        let number = scenario.number(path)?;
        let per_element = [".cpu", ".wait", ".mean", "latency"].iter().any(|ending| path.ends_with(ending));
        let usual = match number.unit {
            Unit::Time if per_element => 1e-3,
            Unit::Time => 10.0,
            Unit::Size | Unit::Speed => 1e8,
            Unit::Rate | Unit::Count => 1000.0,
            Unit::Number => 0.1,
        };
        let start = number.value.filter(|value| value.is_normal()).unwrap_or(usual);
        Ok(Self { path: path.into(), number, at: start.clamp(number.range.0, number.range.1).ln(), edge: None })
    }

    fn bounds(&self) -> (f64, f64) {
        let least = self.number.range.0.max(if self.number.unit == Unit::Count { 1.0 } else { 0.0 });
        (least.ln().max(self.at - REACH), self.number.range.1.ln().min(self.at + REACH))
    }
}

impl Fit<'_> {
    pub(super) fn at(&self) -> Vec<f64> {
        self.unknowns.iter().map(|unknown| unknown.at).collect()
    }

    /// The values as they would be written, which is also how they are simulated.
    pub(super) fn set(&self, at: &[f64]) -> Set {
        self.unknowns
            .iter()
            .zip(at)
            .map(|(it, at)| (it.path.clone(), it.number.write(it.number.round(at.exp()))))
            .collect()
    }

    /// What a trial sets holds for it, even if that is being fitted.
    pub(super) fn simulate(&self, at: &[f64], trial: &Trial) -> Result<Run, Error> {
        self.simulations.fetch_add(1, Ordering::Relaxed);
        self.progress.advance();
        let timeline = trial.figures.iter().any(|(measure, _)| matches!(measure, Measure::Stretch(..)));
        self.scenario.with(&self.set(at))?.with(&trial.set)?.simulate(Detail { timeline, trace: false })
    }

    fn residuals(&self, at: &[f64]) -> Vec<f64> {
        let of_trial = |trial: &Trial| {
            let run = self.simulate(at, trial).ok();
            let residual = |(measure, real): &(Measure, f64)| match &run {
                Some(run) if measure.holds_for(run) => measure.scaled(measure.of(run)) - measure.scaled(*real),
                _ => NO_FIGURE,
            };
            trial.figures.iter().map(residual).collect::<Vec<_>>()
        };
        self.trials.par_iter().flat_map_iter(of_trial).collect()
    }

    fn with_solver<T>(&self, budget: usize, work: impl FnOnce(&mut Solver) -> T) -> T {
        let bounds: Vec<_> = self.unknowns.iter().map(Unknown::bounds).collect();
        work(&mut Solver { residuals: &|at| self.residuals(at), bounds: &bounds, budget })
    }

    /// Moves the unknowns to their best values, within so many simulations of each trial, and gives the error left.
    pub(super) fn solve(&mut self, budget: usize) -> f64 {
        self.progress.expect(budget * self.trials.len());
        let start = Point { residuals: self.residuals(&self.at()), at: self.at() };
        let best = self.with_solver(budget, |solver| solver.solve(start));
        self.unknowns.iter_mut().zip(&best.at).for_each(|(unknown, at)| unknown.at = *at);
        best.error()
    }

    /// For each unknown, the share by which each figure changes with it; for one on a flat, at its edge.
    pub(super) fn slopes(&self) -> Vec<Vec<f64>> {
        let mut slopes = self.with_solver(usize::MAX, |solver| solver.slopes(&self.at(), WIDTH)).unwrap_or_default();
        let here = LazyCell::new(|| self.residuals(&self.at()));
        for (axis, unknown) in self.unknowns.iter().enumerate() {
            unknown.edge.inspect(|edge| slopes[axis] = self.change(&here, axis, *edge));
        }
        slopes
    }

    /// Marks the unknowns that lie on a flat. Far from its fitted value, one of them may stand in for another, which
    /// the slopes at the fit would call settled.
    pub(super) fn find_edges(&mut self) {
        let here = self.residuals(&self.at());
        for (axis, _) in self.slopes().iter().enumerate().filter(|(_, slope)| length(slope) < FLAT) {
            let shows = |by: &f64| (FLAT..NO_FIGURE / 2.0).contains(&length(&self.change(&here, axis, *by)));
            self.unknowns[axis].edge = EDGES.into_iter().find(shows);
        }
    }

    /// For each figure, whether it is well off and stays so however far each unknown moves.
    pub(super) fn unmoved(&self) -> Vec<bool> {
        let here = self.residuals(&self.at());
        let mut unmoved: Vec<_> = here.iter().map(|error| (FLAT..NO_FIGURE).contains(&error.abs())).collect();
        // More memory kills the job before it shows in the figure, but does move it.
        let fits_memory = self.unknowns.iter().any(|it| it.path.contains(".memory."));
        let figures = self.trials.iter().flat_map(|trial| &trial.figures);
        unmoved.iter_mut().zip(figures).for_each(|(unmoved, (it, _))| *unmoved &= !(fits_memory && it.is_of_memory()));
        for (axis, by) in (0..self.unknowns.len()).flat_map(|axis| [(axis, 2.3), (axis, -2.3), (axis, 4.6)]) {
            if !unmoved.contains(&true) {
                break;
            }
            let changes = self.change(&here, axis, by).into_iter().zip(&here);
            for (unmoved, (change, error)) in unmoved.iter_mut().zip(changes) {
                // A value under which the job fails says nothing of the figure.
                *unmoved &= (error + change).abs() > error.abs() * 0.7 && (error + change) * error > 0.0
                    || error + change >= NO_FIGURE;
            }
        }
        unmoved
    }

    fn change(&self, here: &[f64], axis: usize, by: f64) -> Vec<f64> {
        self.residuals(&moved(&self.at(), axis, by)).iter().zip(here).map(|(there, here)| there - here).collect()
    }
}
