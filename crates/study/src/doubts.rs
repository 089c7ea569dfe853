//! The values of a scenario that may be wrong, and the range in which each lies nine times in ten.

use dfsim_core::{Detail, Interval, Job, Model, Quantity, Run};
use dfsim_scenario::{Error, Number, Observed, Scenario, Set, Uncertain, Unit, unset};
use serde::Serialize;

use crate::calibrate::Measure;
use crate::changes::set;

pub const COST_FACTOR: &str = "model.cost_factor";
pub const FAMILY_FACTOR: &str = "model.family_factor";
pub const PRICE_FACTOR: &str = "model.price_factor";
pub const FLEXRS_WAIT: &str = "model.flexrs_wait";
/// Nothing that a user can measure narrows these.
pub(crate) const CHANCE: [&str; 3] = ["model.day_factor", "model.error_factor", FLEXRS_WAIT];
/// A guess is good to this factor either way.
pub(crate) const GUESS: f64 = 2.0;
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

/// A value in doubt. It is log-normal on each side of its median.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) path: String,
    pub(crate) source: Doubt,
    pub(crate) number: Number,
    pub(crate) low: f64,
    pub(crate) median: f64,
    pub(crate) high: f64,
}

impl Input {
    fn between(path: String, source: Doubt, number: Number, low: f64, high: f64) -> Self {
        Self { path, source, number, low, median: (low * high).sqrt(), high }
    }

    /// A number that is good to this factor. A share moves by its odds, which keeps it below 1.
    pub(crate) fn within(path: String, source: Doubt, number: Number, factor: f64) -> Option<Self> {
        let median = number.value.filter(|value| *value > 0.0 && value.is_finite())?;
        let is_share = number.unit == Unit::Number && number.range.1 <= 1.0;
        let moved = |factor: f64| median * factor / if is_share { 1.0 - median + median * factor } else { 1.0 };
        Some(Self { path, source, number, low: moved(1.0 / factor), median, high: moved(factor) })
    }

    /// The value that this share of the draws lie below.
    pub(crate) fn quantile(&self, share: f64) -> f64 {
        // Tukey's lambda distribution at 0.14 has the normal's shape; its scale cancels here.
        let normal = |share: f64| share.powf(0.14) - (1.0 - share).powf(0.14);
        let end = if share < 0.5 { self.low } else { self.high };
        self.median * (end / self.median).powf(normal(share).abs() / normal(0.95))
    }
}

/// What a scenario's real runs have settled, which holds whatever its options are then changed to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Doubts {
    costs_are_known: bool,
    /// Those of the families that it has run on.
    known_speeds: Vec<f64>,
}

impl Doubts {
    pub(crate) fn new(scenario: &Scenario) -> Result<Self, Error> {
        let observed = scenario.observed()?;
        if observed.is_empty() {
            return Ok(Self::default());
        }
        let launched = as_launched(scenario).unwrap_or_else(|| scenario.clone());
        let (launched, latest) = (&launched, observed.iter().rev().take(MOST_OBSERVED));
        let settling = |path| latest.clone().filter_map(move |real| settles(launched, real, path));
        Ok(Self {
            costs_are_known: settling(COST_FACTOR).next().is_some(),
            known_speeds: settling(FAMILY_FACTOR).map(|job| job.options.machine.speed).collect(),
        })
    }

    pub(crate) fn costs_are_known(&self) -> bool {
        self.costs_are_known
    }

    /// Its `[uncertain]` values, its guesses and the model's constants, each once. The ideal model has no doubt.
    pub(crate) fn inputs(&self, scenario: &Scenario) -> Result<Vec<Input>, Error> {
        let mut found = Vec::new();
        for Uncertain { path, low, high, number } in scenario.uncertain()? {
            found.push(Input::between(scenario.path(&path)?.to_string(), Doubt::Uncertain, number, low, high));
        }
        let guess =
            |path: String| scenario.number(&path).ok().and_then(|it| Input::within(path, Doubt::Guessed, it, GUESS));
        let constants = if is_ideal(scenario) { Vec::new() } else { self.constants(scenario)? };
        for input in scenario.guessed().into_iter().filter_map(guess).chain(constants) {
            if found.iter().all(|other| other.path != input.path) {
                found.push(input);
            }
        }
        Ok(found)
    }

    /// Those that bear on the job, unless the scenario states them or a real run has settled them.
    fn constants(&self, scenario: &Scenario) -> Result<Vec<Input>, Error> {
        let job = scenario.job()?;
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
                Interval::Factor(factor) => Input::within(path, Doubt::Assumed, number, factor),
                Interval::Between(low, high) => Some(Input::between(path, Doubt::Assumed, number, low, high)),
            }
        });
        let fastest = job.machines().map(|machine| machine.speed / job.options.machine.speed).fold(1.0, f64::max);
        let open = ranges.filter(|input| scenario.get(&input.path).is_none()).filter_map(|input| match &*input.path {
            COST_FACTOR if self.costs_are_known => None,
            FAMILY_FACTOR if self.known_speeds.contains(&job.options.machine.speed) => None,
            // The gain that CoreMark promises may not come at all.
            FAMILY_FACTOR => Some(Input { high: input.high.max(family_gain(scenario, &job) * fastest), ..input }),
            _ => Some(input),
        });
        Ok(open.collect())
    }
}

/// The speed of the job's machine over that of the family on which its costs were measured.
pub(crate) fn family_gain(scenario: &Scenario, job: &Job) -> f64 {
    let computer = scenario.number("job.measured_speed").ok().and_then(|number| number.value).unwrap_or(1.0);
    job.options.machine.speed / (job.measured_speed / computer)
}

/// The job with the day and the model's own error both at the top of their ranges.
pub(crate) fn on_a_slow_day(mut job: Job) -> Job {
    for constant in Model::CONSTANTS.iter().filter(|it| ["day_factor", "error_factor"].contains(&it.name)) {
        if let (Quantity::Number(value), Interval::Factor(factor)) = ((constant.get)(&job.model), constant.doubt) {
            (constant.set)(&mut job.model, Quantity::Number(value * factor));
        }
    }
    job
}

/// An exact run is too slow to be drawn unless that is asked for, and the ideal model has no doubt of its own.
pub(crate) fn is_drawn_by_default(scenario: &Scenario) -> Result<bool, Error> {
    let job = scenario.job()?;
    Ok(!(job.is_streaming() && job.model.exact) && (!is_ideal(scenario) || !scenario.uncertain()?.is_empty()))
}

pub(crate) fn is_ideal(scenario: &Scenario) -> bool {
    scenario.get("model.preset").is_some_and(|preset| preset.as_str() == Some("ideal"))
}

/// A file's observed runs were of its own options and size, whatever sets and flags now ask about.
fn as_launched(scenario: &Scenario) -> Option<Scenario> {
    let file = Scenario::parse(scenario.text(), scenario.name(), "").ok()?;
    let paths = ["options", "update", "job.scale"];
    let cleared: Set = paths.map(|path| (path.into(), unset())).into();
    let written: Set = paths.into_iter().filter_map(|path| Some((path.into(), file.get(path)?))).collect();
    (file.get("observed") == scenario.get("observed")).then(|| scenario.with(&cleared).ok()?.with(&written).ok())?
}

/// The job of an observed run, if the scenario gives the times and costs that it had, and would not with the factor at
/// `path` well off. A run that is all start-up, or a stream's throughput that is just its input, settles nothing.
fn settles(scenario: &Scenario, real: &Observed, path: &str) -> Option<Job> {
    let scenario = scenario.with(&real.set).ok()?;
    let mut figures = Measure::observed(real, &Default::default());
    figures.retain(|(measure, _)| !matches!(measure, Measure::PeakMemory | Measure::Workers | Measure::ComputeUnits));
    let matches = |scenario: &Scenario| {
        let is_near = |run: &Run, (measure, value): &(Measure, f64)| (measure.of(run) / value - 1.0).abs() <= MATCH;
        let run = scenario.simulate(Detail::NONE);
        run.is_ok_and(|run| run.failure.is_none() && figures.iter().all(|figure| is_near(&run, figure)))
    };
    let off = scenario.with(&set(path, WELL_OFF)).ok()?;
    (matches(&scenario) && !matches(&off)).then(|| scenario.job().ok())?
}

/// A real run that the scenario is far from.
#[derive(Clone, Debug, PartialEq)]
pub struct Contradiction {
    pub name: Option<String>,
    /// Simulated over real.
    pub ratio: f64,
}

/// The worst figure of the last observed run, if that is well off.
pub fn contradiction(scenario: &Scenario) -> Option<Contradiction> {
    let real = scenario.observed().ok()?.pop()?;
    let run =
        as_launched(scenario).unwrap_or_else(|| scenario.clone()).with(&real.set).ok()?.simulate(Detail::NONE).ok()?;
    let mut figures = Measure::observed(&real, &Default::default());
    figures.retain(|(measure, _)| {
        !matches!(measure, Measure::Workers) && (*measure != Measure::Overfill || run.oom_kills == 0)
    });
    let ratios = figures.into_iter().map(|(measure, value)| measure.of(&run) / value);
    let ratio = ratios.max_by(|a, b| a.ln().abs().total_cmp(&b.ln().abs()))?;
    (ratio.ln().abs() > WELL_OFF.ln()).then_some(Contradiction { name: real.name, ratio })
}
