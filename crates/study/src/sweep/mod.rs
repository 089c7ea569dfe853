//! Every combination of the values in `[sweep]`.

mod capacity;
mod defaults;

pub use capacity::capacity;

use dfsim_core::{Detail, Run};
use dfsim_scenario::{Axes, Error, PipelineOption, Scenario, Set, Target};
use indexmap::IndexSet;
use rayon::prelude::*;

use crate::Progress;
use crate::spread::{Spread, spread};
use crate::target::{Verdict, misses};
use crate::words::number;

pub const MACHINE_TYPE: &str = PipelineOption::MachineType.name();
pub const THREADS: &str = PipelineOption::HarnessThreads.name();

/// Different warnings that a sweep passes on; past that they tend to be one warning with other numbers.
const MOST_WARNINGS: usize = 12;
/// Points times replicas.
const MOST_RUNS: usize = 10_000_000;

#[derive(Clone, Debug)]
pub struct Sweep {
    pub axes: Axes,
    /// In the order of nested loops, with the last axis innermost.
    pub points: Vec<Point>,
    /// Those of all points, each once.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Point {
    pub set: Set,
    /// An error if Dataflow would refuse this combination.
    pub result: Result<Run, Error>,
    /// The parts of `[target]` that it misses.
    pub misses: Vec<Verdict>,
    pub spread: Option<Spread>,
}

/// Runs the scenario's `[sweep]`, or with none, machine types and thread counts around its own. If every combination
/// is refused, the fault is the scenario's, and that is the error.
pub fn sweep(scenario: &Scenario, replicas: Option<usize>, progress: &dyn Progress) -> Result<Sweep, Error> {
    let listed = scenario.sweep()?;
    let axes = if listed.is_empty() { defaults::axes(scenario)? } else { listed };
    let count: usize = axes.values().map(Vec::len).product();
    let runs = count.saturating_mul(replicas.unwrap_or(0));
    if runs > MOST_RUNS {
        let message = format!("the sweep's replicas come to {} runs; the limit is 10M", number(runs as f64));
        return Err(Error::new(message).with_help("ask for fewer replicas, or sweep fewer values"));
    }
    progress.expect(count + runs);
    let point = |index: usize| {
        let values = axes.iter().zip(places(&axes, index));
        let set = values.map(|((path, values), place)| (path.clone(), values[place].clone())).collect();
        let changed = scenario.with(&set);
        let warnings = changed.as_ref().map(Scenario::warnings).unwrap_or_default();
        let point = changed.and_then(|changed| {
            let run = simulate(&changed)?;
            let spread = replicas.map(|replicas| spread(scenario, &set, replicas, progress)).transpose()?;
            let misses = judge(&changed.target(), &run, spread.as_ref());
            Ok(Point { set: set.clone(), result: Ok(run), misses, spread })
        });
        progress.advance();
        (point.unwrap_or_else(|error| Point { set, result: Err(error), misses: Vec::new(), spread: None }), warnings)
    };
    // Neighbours can differ a thousandfold in cost, so each point may go to any core.
    let (points, warnings): (Vec<_>, Vec<_>) = (0..count).into_par_iter().with_max_len(1).map(point).unzip();
    if let Err(error) = &points[0].result
        && points.iter().all(|point| point.result.is_err())
    {
        return Err(error.clone());
    }
    let warnings: IndexSet<_> = warnings.into_iter().flatten().collect();
    let more = warnings.len().checked_sub(MOST_WARNINGS).filter(|&more| more > 0);
    let more = more.map(|more| format!("other points have {more} more warnings; `dfsim run` shows those of one point"));
    Ok(Sweep { axes, points, warnings: warnings.into_iter().take(MOST_WARNINGS).chain(more).collect() })
}

/// The scenario with each path of its `[sweep]` that `set` names held at that value, and no longer swept over it.
pub fn pinned(scenario: &Scenario, set: &Set) -> Result<Scenario, Error> {
    let mut pins = Set::new();
    for swept in scenario.sweep()?.into_keys() {
        let path = scenario.path(&swept)?;
        let given = set.iter().rfind(|(given, _)| scenario.path(given).is_ok_and(|given| given == path));
        pins.extend(given.map(|(_, value)| (format!("sweep.{swept}"), vec![value.clone()].into())));
    }
    scenario.with(&pins)
}

fn simulate(scenario: &Scenario) -> Result<Run, Error> {
    let mut run = scenario.simulate(Detail::NONE)?;
    if let Some(streaming) = &mut run.streaming {
        streaming.capacity_per_s = capacity(&scenario.job()?);
    }
    Ok(run)
}

fn judge(target: &Target, run: &Run, spread: Option<&Spread>) -> Vec<Verdict> {
    let mut misses = misses(target, run);
    if let Some(spread) = spread.filter(|spread| misses.is_empty() && spread.target_rate < target.confidence) {
        misses.push(Verdict::of_odds(target, spread.odds()));
    }
    misses
}

impl Sweep {
    /// For each axis, the place in it of this point's value.
    pub fn places(&self, point: usize) -> Vec<usize> {
        places(&self.axes, point)
    }

    /// The point with the values at these places.
    pub fn at(&self, places: &[usize]) -> &Point {
        &self.points[self.axes.values().zip(places).fold(0, |index, (values, place)| index * values.len() + place)]
    }
}

fn places(axes: &Axes, mut point: usize) -> Vec<usize> {
    let mut places = vec![0; axes.len()];
    for (place, values) in places.iter_mut().zip(axes.values()).rev() {
        (point, *place) = (point / values.len(), point % values.len());
    }
    places
}
