//! The values of a scenario that may be wrong, and the range in which each lies nine times in ten.

use dfsim_core::{Detail, Interval, Job, Quantity, Run};
use dfsim_scenario::{Error, Number, Observed, Scenario, Set, Uncertain, Unit};
use serde::Serialize;

use crate::calibrate::Measure;

pub const COST_FACTOR: &str = "model.cost_factor";
pub const FAMILY_FACTOR: &str = "model.family_factor";
pub const FLEXRS_WAIT: &str = "model.flexrs_wait";
/// A guess is good to this factor either way.
const GUESS: f64 = 2.0;
/// A scenario matches an observed run if it comes this near to each of its figures, which is about the noise of one run.
const MATCH: f64 = 0.1;
const WELL_OFF: f64 = 1.4;
/// The observed runs that are simulated to find that out, from the last.
const MOST_OBSERVED: usize = 3;

/// Why a value may be wrong, which sets how far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// In `[uncertain]`: its interval.
    Uncertain,
    /// Marked as a guess: half to double.
    Guessed,
    /// A constant that Google does not publish: the range that the model gives it.
    Assumed,
    /// A step's cost as the scenario states it: down and up by a factor of 1.25.
    Stated,
}

/// The scenario's `[uncertain]` values, its guesses and the model's constants, each once. The ideal model has no doubt.
pub(crate) fn all(scenario: &Scenario) -> Result<Vec<(Uncertain, Doubt)>, Error> {
    let mut found = Vec::new();
    for input in scenario.uncertain()? {
        found.push((Uncertain { path: scenario.path(&input.path)?.to_string(), ..input }, Doubt::Uncertain));
    }
    let guessed = scenario.guessed().into_iter().filter_map(|path| within(scenario.number(&path).ok()?, path, GUESS));
    let constants = if is_ideal(scenario) { Vec::new() } else { constants(scenario)? };
    for (input, doubt) in
        guessed.map(|it| (it, Doubt::Guessed)).chain(constants.into_iter().map(|it| (it, Doubt::Assumed)))
    {
        if found.iter().all(|(other, _)| other.path != input.path) {
            found.push((input, doubt));
        }
    }
    Ok(found)
}

pub(crate) fn is_ideal(scenario: &Scenario) -> bool {
    scenario.get("model.preset").is_some_and(|preset| preset.as_str() == Some("ideal"))
}

/// The range of a number that is good to this factor. A share moves by its odds, which keeps it below 1.
pub(crate) fn within(number: Number, path: String, factor: f64) -> Option<Uncertain> {
    let value = number.value.filter(|value| *value > 0.0 && value.is_finite())?;
    let is_share = number.unit == Unit::Number && number.range.1 <= 1.0;
    let moved = |factor: f64| if is_share { value * factor / (1.0 - value + value * factor) } else { value * factor };
    Some(Uncertain { path, low: moved(1.0 / factor), high: moved(factor), number })
}

/// Those that bear on the job, unless the scenario states them or a real run has settled them.
fn constants(scenario: &Scenario) -> Result<Vec<Uncertain>, Error> {
    let job = scenario.job()?;
    let observed = scenario.observed()?;
    let is_settled = |path: &str| {
        let mut runs = observed.iter().rev().take(MOST_OBSERVED).filter_map(|real| settling(scenario, real, path));
        match path {
            COST_FACTOR => runs.next().is_some(),
            FAMILY_FACTOR => runs.any(|real| real.options.machine.speed == job.options.machine.speed),
            _ => false,
        }
    };
    let ranges = job.default_constants().filter_map(|constant| {
        let (unit, value) = match (constant.get)(&job.model) {
            Quantity::Time(time) => (Unit::Time, time.0),
            Quantity::Size(size) => (Unit::Size, size.0),
            Quantity::Speed(speed) => (Unit::Speed, speed.0),
            Quantity::Number(number) => (Unit::Number, number),
            Quantity::Switch(_) => return None,
        };
        let (path, number) =
            (format!("model.{}", constant.name), Number { value: Some(value), unit, range: constant.range });
        match constant.doubt {
            Interval::None => None,
            Interval::Factor(factor) => within(number, path, factor),
            Interval::Between(low, high) => Some(Uncertain { path, low, high, number }),
        }
    });
    Ok(ranges.filter(|input| !is_settled(&input.path) && scenario.get(&input.path).is_none()).collect())
}

/// The job of an observed run, if the scenario gives the times and costs that it had, and would not with the factor at
/// `path` well off. A run that is all start-up, or a stream's throughput that is just its input, settles nothing.
fn settling(scenario: &Scenario, real: &Observed, path: &str) -> Option<Job> {
    let scenario = scenario.with(&real.set).ok()?;
    let mut figures = Measure::observed(real, &Default::default());
    figures.retain(|(measure, _)| !matches!(measure, Measure::PeakMemory | Measure::Workers));
    let matches = |scenario: &Scenario| {
        let is_near = |run: &Run, (measure, value): &(Measure, f64)| (measure.of(run) / value - 1.0).abs() <= MATCH;
        let run = scenario.simulate(Detail::NONE);
        run.is_ok_and(|run| run.failure.is_none() && figures.iter().all(|figure| is_near(&run, figure)))
    };
    let off = scenario.with(&Set::from([(path.into(), WELL_OFF.into())])).ok()?;
    (matches(&scenario) && !matches(&off)).then(|| scenario.job().ok())?
}
