//! Fits values of a scenario to its `[[observed]]` runs, and tells how far those runs settle them.

mod choose;
mod doubt;
mod fit;
mod measure;
mod rewrite;
mod solve;

pub use doubt::{Advice, Doubt, NOISE};
pub use measure::Measure;
pub use rewrite::rewrite;

use std::sync::atomic::AtomicUsize;

use dfsim_core::Failure;
use dfsim_scenario::{Error, Scenario, Set, Value};
use serde::Serialize;

use crate::Progress;
use doubt::Certainty;
use fit::{Fit, Trial, Unknown};

/// Simulations of each observed run that the search may take for each value. Judging the fit takes at most 30 more.
const SEARCH: usize = 70;
const MAX_FITTED: usize = 100;
/// An error, as a root mean square, beyond which the scenario does not explain the runs.
const MISFIT: f64 = 0.05;

#[derive(Clone, Debug, Serialize)]
pub struct Calibration {
    /// The fitted values.
    pub set: Set,
    pub values: Vec<Fitted>,
    pub residuals: Vec<Residual>,
    /// Whether the fitted scenario comes within about 5% of the observed figures.
    pub matches: bool,
    /// Whether the paths were chosen here, for lack of a `[calibrate]` table.
    pub chosen: bool,
    pub doubts: Vec<Doubt>,
    pub advice: Vec<Advice>,
    /// Each observed run that fails in the fitted scenario, from 0.
    pub failures: Vec<(usize, Failure)>,
    pub simulations: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fitted {
    pub path: String,
    /// None if the scenario stated no value.
    pub was: Option<Value>,
    pub value: Value,
    /// The standard error, as a factor: 1.1 is about 10% either way.
    pub within_factor: f64,
    pub settled: bool,
}

/// One figure of one observed run, in seconds, bytes, USD or elements a second.
#[derive(Clone, Debug, Serialize)]
pub struct Residual {
    /// The observed run, from 0.
    pub run: usize,
    pub measure: Measure,
    pub observed: f64,
    pub before: f64,
    pub simulated: f64,
    /// Simulated over observed, less 1. None where zero was observed.
    pub error: Option<f64>,
}

pub fn calibrate(scenario: &Scenario, progress: &dyn Progress) -> Result<Calibration, Error> {
    let observed = scenario.observed()?;
    let Some(first) = observed.first() else {
        let error = Error::new(format!("{} has no [[observed]] run to fit to", scenario.name()));
        return Err(
            error.with_help("add one, such as `[[observed]]` with `duration = \"42 min\"`, or use `dfsim import`")
        );
    };
    let base = scenario.with(&first.set)?;
    let job = base.job()?;
    if let Some(place) =
        observed.iter().position(|run| run.compute_units_per_hour.is_some()).filter(|_| !job.options.engine_units)
    {
        let error = scenario
            .error_at(&format!("observed.{place}.compute_units_per_hour"), "this job is not billed by compute unit");
        return Err(error.with_help("add the service option `enable_streaming_engine_resource_based_billing`"));
    }
    let steps = job.steps.iter().map(|step| step.name.clone()).collect();
    let trial =
        |run: &dfsim_scenario::Observed| Trial { set: run.set.clone(), figures: Measure::observed(run, &steps) };
    let trials: Vec<_> = observed.iter().map(trial).collect();
    let simulations = AtomicUsize::new(0);
    let mut fit = Fit { scenario, unknowns: Vec::new(), trials: &trials, simulations: &simulations, progress };
    let simulate = |fit: &Fit| trials.iter().map(|trial| fit.simulate(&fit.at(), trial)).collect::<Result<Vec<_>, _>>();
    let before = simulate(&fit)?;

    let paths = scenario.fit()?;
    if paths.len() > MAX_FITTED {
        return Err(scenario.error_at("calibrate.fit", format!("at most {MAX_FITTED} values can be fitted at once")));
    }
    fit.unknowns = match &paths[..] {
        [] => choose::candidates(&base, &job, &before[0], &trials)?,
        paths => paths.iter().map(|path| Unknown::new(scenario, path)).collect::<Result<_, _>>()?,
    };
    if fit.unknowns.is_empty() {
        let error = Error::new(format!("{} has no step with a cost to fit", scenario.name()));
        return Err(error.with_help("name the paths under [calibrate], as in `fit = [\"model.boot_time\"]`"));
    }
    // A start that is refused is the user's to put right, unlike a value that the search strays to.
    scenario.with(&fit.set(&fit.at()))?.with(&first.set)?.job()?;
    let error = if paths.is_empty() { choose_and_solve(&mut fit) } else { fit.solve(SEARCH * paths.len()) };

    let after = simulate(&fit)?;
    let set = fit.set(&fit.at());
    // Waiting that was not fitted could still stand in for CPU time, so it is judged with the rest, at next to nothing.
    let rival = choose::missing_wait(&fit).filter(|_| paths.is_empty());
    fit.unknowns.extend(rival.map(|wait| Unknown { at: wait.at - 1000_f64.ln(), ..wait }));
    fit.find_edges();
    let certainty = Certainty::new(&fit, fit.slopes(), error);
    // Around a fit that misses, slopes say nothing about the truth.
    let matches = error <= MISFIT;
    let mut doubts = if matches { certainty.doubts(&fit) } else { Vec::new() };
    doubts.retain(|doubt| doubt.paths.iter().any(|path| set.contains_key(path)));
    let advice = if doubts.is_empty() { Vec::new() } else { certainty.advice(&fit, &after[0]) };

    let fitted = |(index, (path, value)): (usize, (&String, &Value))| Fitted {
        path: path.clone(),
        was: scenario.get(path),
        value: value.clone(),
        within_factor: certainty.factor(index),
        settled: matches && certainty.is_settled(index),
    };
    let mut residuals = Vec::new();
    for (run, trial) in trials.iter().enumerate() {
        residuals.extend(trial.figures.iter().cloned().map(|(measure, observed)| {
            let (before, simulated) = (measure.of(&before[run]), measure.of(&after[run]));
            let error = (observed > 0.0).then(|| simulated / observed - 1.0);
            Residual { run, measure, observed, before, simulated, error }
        }));
    }
    Ok(Calibration {
        values: set.iter().enumerate().map(fitted).collect(),
        set,
        residuals,
        matches,
        chosen: paths.is_empty(),
        doubts,
        advice,
        failures: after.into_iter().enumerate().filter_map(|(index, run)| Some((index, run.failure?))).collect(),
        simulations: simulations.into_inner(),
    })
}

/// Fits what matters among the candidates. Waiting is added if the runs call for it.
fn choose_and_solve(fit: &mut Fit) -> f64 {
    choose::keep_what_matters(fit);
    let error = fit.solve(SEARCH / 2 * fit.unknowns.len());
    let Some(wait) = choose::missing_wait(fit).filter(|_| error > NOISE) else { return error };
    let without = fit.unknowns.clone();
    fit.unknowns.push(wait);
    match fit.solve(SEARCH / 2 * fit.unknowns.len()) {
        better if better < error / 2.0 => better,
        _ => {
            fit.unknowns = without;
            error
        }
    }
}
