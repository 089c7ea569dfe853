//! How well the runs settle each value, and which further measurement would settle the rest.
//!
//! Near the fit the figures are taken as linear in the values' logarithms, each figure with an error of its own.

use dfsim_core::Run;
use dfsim_scenario::PipelineOption::{AutoscalingAlgorithm, HarnessThreads, NumWorkers};
use dfsim_scenario::{Set, Value};
use serde::Serialize;

use super::Measure;
use super::fit::{Fit, Trial};
use super::solve::{inverse, length, normal};
use crate::target::misses;

/// The least error that a figure is taken to have. Assumed: real runs of one job differ by a few percent.
pub const NOISE: f64 = 0.03;
/// A value whose standard error is within this factor is settled.
const SETTLED: f64 = 1.3;
/// The standard error, as a logarithm, of a value about which the runs say nothing.
const UNKNOWN: f64 = 5.0;

/// Values that the observed runs do not settle.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Doubt {
    /// Several that trade off against each other, or one that hardly moves any figure.
    pub paths: Vec<String>,
}

/// What to add to `[[observed]]`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    /// The observed run to add to or to repeat, from 0.
    pub observed: usize,
    /// What to change in a further run. Empty if the figure can be read off the run that there is.
    pub change: Set,
    pub measures: Vec<Measure>,
    /// The values that it would settle. It narrows the others.
    pub settles: Vec<String>,
}

pub(super) struct Certainty {
    slopes: Vec<Vec<f64>>,
    on_flat: Vec<bool>,
    noise: f64,
    covariance: Vec<Vec<f64>>,
}

impl Certainty {
    /// `error` is what the fit left, which counts as noise if it is more than that.
    pub(super) fn new(fit: &Fit, slopes: Vec<Vec<f64>>, error: f64) -> Self {
        let noise = error.max(NOISE);
        let mut covariance = inverse(normal(&slopes, (noise / UNKNOWN).powi(2)));
        covariance.iter_mut().flatten().for_each(|cell| *cell *= noise * noise);
        Self { slopes, on_flat: fit.unknowns.iter().map(|it| it.edge.is_some()).collect(), noise, covariance }
    }

    /// The standard error of an unknown, as a factor.
    pub(super) fn factor(&self, index: usize) -> f64 {
        if self.on_flat[index] { UNKNOWN } else { self.covariance[index][index].sqrt() }.exp()
    }

    pub(super) fn is_settled(&self, index: usize) -> bool {
        self.factor(index) <= SETTLED
    }

    fn open(&self) -> impl Iterator<Item = usize> {
        (0..self.slopes.len()).filter(|index| !self.is_settled(*index))
    }

    /// Values that would each be settled if the others were known go together.
    pub(super) fn doubts(&self, fit: &Fit) -> Vec<Doubt> {
        let matters = |index: usize| length(&self.slopes[index]) * SETTLED.ln() > self.noise / 4.0;
        let trade = |a: usize, b: usize| {
            let correlation = self.covariance[a][b] / (self.covariance[a][a] * self.covariance[b][b]).sqrt();
            matters(a) && matters(b) && correlation.abs() > 0.03
        };
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for index in self.open() {
            match groups.iter_mut().find(|group| group.iter().any(|other| trade(index, *other))) {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }
        }
        let paths = |group: Vec<usize>| group.into_iter().map(|index| fit.unknowns[index].path.clone()).collect();
        groups.into_iter().map(|group| Doubt { paths: paths(group) }).collect()
    }

    /// The best figure to read off the first run, and the best further run, of those that would help.
    pub(super) fn advice(&self, fit: &Fit, run: &Run) -> Vec<Advice> {
        let first = &fit.trials[0];
        let slopes_of = |change: &Set, measures: &[Measure]| {
            let set = first.set.clone().into_iter().chain(change.clone()).collect();
            let trials = [Trial { set, figures: measures.iter().map(|measure| (measure.clone(), 1.0)).collect() }];
            let other = Fit { trials: &trials, unknowns: fit.unknowns.clone(), ..*fit };
            let is_bearable = |run: &Run| {
                run.streaming.is_none() || change.is_empty() || misses(&fit.scenario.target(), run).is_empty()
            };
            let works =
                other.simulate(&fit.at(), &trials[0]).is_ok_and(|run| run.failure.is_none() && is_bearable(&run));
            works.then(|| other.slopes())
        };

        let readings = unread(fit, run);
        let all: Vec<_> = readings.concat();
        let slopes = slopes_of(&Set::new(), &all).unwrap_or_default();
        let reading = |measures: Vec<Measure>| {
            let rows = |slope: &Vec<f64>| {
                all.iter().zip(slope).filter(|(it, _)| measures.contains(it)).map(|(_, it)| *it).collect()
            };
            self.gain(fit, Set::new(), slopes.iter().map(rows).collect(), measures)
        };
        let further = |change: Set| {
            // The console shows these two of any run, whatever was read off the first.
            let main = if run.streaming.is_some() { Measure::CpuUtilization } else { Measure::Duration };
            let memory = first.figures.iter().map(|(it, _)| it.clone()).filter(|it| *it == Measure::PeakMemory);
            let measures: Vec<_> = [main].into_iter().chain(memory).collect();
            let slopes = slopes_of(&change, &measures)?;
            self.gain(fit, change, slopes, measures)
        };
        // Of two that help about as much, the earlier is the simpler.
        let best = |options: Vec<(f64, Advice)>| options.into_iter().reduce(|a, b| if b.0 > a.0 + 0.2 { b } else { a });
        let options = [
            readings.into_iter().filter_map(reading).collect(),
            changes(fit, run).into_iter().filter_map(further).collect(),
        ];
        options.into_iter().filter_map(best).map(|(_, advice)| advice).collect()
    }

    /// By how much, as a logarithm, these further slopes would narrow the open values; none if by less than half.
    fn gain(&self, fit: &Fit, change: Set, more: Vec<Vec<f64>>, measures: Vec<Measure>) -> Option<(f64, Advice)> {
        let slopes: Vec<_> = self.slopes.iter().zip(more).map(|(own, more)| [own.clone(), more].concat()).collect();
        let then = Some(slopes).filter(|it| it.len() == self.slopes.len()).map(|it| Self::new(fit, it, self.noise))?;
        let gains = self.open().map(|index| (self.factor(index).ln() / then.factor(index).ln().max(0.1)).ln());
        let gains: Vec<_> = gains.collect();
        let settles = self.open().filter(|index| then.is_settled(*index)).map(|index| fit.unknowns[index].path.clone());
        let advice = Advice { observed: 0, change, measures, settles: settles.collect() };
        gains.iter().any(|gain| *gain > 2.0_f64.ln()).then(|| (gains.iter().sum(), advice))
    }
}

/// What the console shows of the first run and `[[observed]]` lacks. Wall times are read together.
fn unread(fit: &Fit, run: &Run) -> Vec<Vec<Measure>> {
    let fitted = |name: &str| fit.unknowns.iter().any(|it| it.path.starts_with(&format!("step.{name}.")));
    let steps = run.steps.iter().enumerate().filter(|(_, step)| fitted(&step.name));
    let wall_times = steps.map(|(index, step)| Measure::WallTime(index, step.name.clone())).collect();
    let mut readings = vec![vec![Measure::CpuUtilization], wall_times, vec![Measure::PeakMemory]];
    readings.retain(|reading| run.streaming.is_none() || reading != &[Measure::PeakMemory]);
    for reading in &mut readings {
        reading.retain(|measure| fit.trials[0].figures.iter().all(|(seen, _)| seen != measure));
    }
    readings
}

/// Runs that users can launch by changing one option.
fn changes(fit: &Fit, run: &Run) -> Vec<Set> {
    let (threads, now) = (HarnessThreads.name(), i64::from(run.worker.threads));
    let workers = i64::from(run.workers_peak);
    let fixed =
        |workers: i64| vec![(NumWorkers.name(), Value::from(workers)), (AutoscalingAlgorithm.name(), "NONE".into())];
    let scale = fit.scenario.with(&fit.trials[0].set).ok().and_then(|it| it.number("job.scale").ok()?.value);
    // A stream in production must keep up whichever of the values in doubt are true, so it only gets more workers.
    let options = if run.streaming.is_some() {
        vec![fixed(workers * 2)]
    } else {
        vec![
            vec![(threads, (now * 4).into())],
            vec![(threads, (now / 4).max(1).into())],
            vec![(threads, (now * 16).into())],
            fixed(workers * 4),
            fixed((workers / 4).max(1)),
            vec![("job.scale", (scale.unwrap_or(1.0) / 10.0).into())],
        ]
    };
    options.into_iter().map(|set| set.into_iter().map(|(path, value)| (path.to_owned(), value)).collect()).collect()
}
