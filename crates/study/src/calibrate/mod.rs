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

use dfsim_core::{Failure, Job, Run, Seconds};
use dfsim_scenario::{Error, Metric, Observed, Scenario, Set, Value, Watched};
use serde::Serialize;

use crate::Progress;
use doubt::Certainty;
use fit::{Fit, Trial, Unknown};

/// Simulations of each observed run that the search may take for each value. Judging the fit takes at most 30 more.
const SEARCH: usize = 70;
const MAX_FITTED: usize = 100;
/// An error, as a root mean square, beyond which the scenario does not explain the runs.
const MISFIT: f64 = 0.05;
/// A peak above this share of the VM is one at which it may have died.
const AT_THE_LIMIT: f64 = 0.95;

#[derive(Clone, Debug, Serialize)]
pub struct Calibration {
    /// The fitted values.
    pub set: Set,
    pub values: Vec<Fitted>,
    pub residuals: Vec<Residual>,
    pub curves: Vec<Curve>,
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
    /// Memory that a run died of, or that no step stated. Its scope is a guess, and the real size may be larger.
    pub stays_a_guess: bool,
}

/// A metric of an observed stream over the time of its traffic.
#[derive(Clone, Debug, Serialize)]
pub struct Curve {
    pub run: usize,
    pub metric: Metric,
    pub observed: Vec<(Seconds, f64)>,
    pub before: Vec<(Seconds, f64)>,
    pub simulated: Vec<(Seconds, f64)>,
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
    /// No fitted value brings it near, so it was left out of the fit.
    pub unmoved: bool,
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
    let steps = job.steps.iter().map(|step| step.name.clone()).collect();
    let watched = observed.iter().enumerate().map(|(place, run)| scenario.with(&run.set)?.watched(place));
    let watched = watched.collect::<Result<Vec<_>, _>>()?;
    let trial = |(run, watched): (&Observed, &Vec<Watched>)| {
        let over_time = watched.iter().filter(|_| run.died != Some(true)).flat_map(Measure::over_time);
        Trial { set: run.set.clone(), figures: Measure::observed(run, &steps).into_iter().chain(over_time).collect() }
    };
    let trials: Vec<_> = observed.iter().zip(&watched).map(trial).collect();
    for (place, (run, trial)) in observed.iter().zip(&trials).enumerate() {
        check_run(scenario, place, run, trial, &scenario.with(&run.set)?.job()?)?;
    }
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
    let start = fit.unknowns.clone();
    let solve = |fit: &mut Fit| if paths.is_empty() { choose_and_solve(fit) } else { fit.solve(SEARCH * paths.len()) };
    let mut error = solve(&mut fit);
    let mut unmoved = if error > MISFIT { fit.unmoved() } else { Vec::new() };
    let is_some = |wanted: bool| unmoved.contains(&wanted);
    let moving = without(&trials, &unmoved);
    if is_some(true) && is_some(false) {
        (fit.trials, fit.unknowns) = (&moving, start);
        error = solve(&mut fit);
    } else {
        unmoved.clear();
    }

    let after = simulate(&fit)?;
    let set = fit.set(&fit.at());
    // Waiting that was not fitted could still stand in for CPU time, so it is judged with the rest, at next to nothing.
    let rival = choose::missing_wait(&fit).filter(|_| paths.is_empty());
    fit.unknowns.extend(rival.map(|wait| Unknown { at: wait.at - 1000_f64.ln(), ..wait }));
    fit.find_edges();
    let certainty = Certainty::new(&fit, fit.slopes(), error);
    // Around a fit that misses, slopes say nothing about the truth.
    let matches = error <= MISFIT;
    let has_died = observed.iter().any(|run| run.died == Some(true));
    let mut doubts = if matches && !has_died { certainty.doubts(&fit) } else { Vec::new() };
    doubts.retain(|doubt| doubt.paths.iter().any(|path| set.contains_key(path)));
    let advice = if doubts.is_empty() { Vec::new() } else { certainty.advice(&fit, &after[0]) };

    let stays_a_guess =
        |path: &str| path.contains(".memory.") && (has_died || paths.is_empty() && scenario.get(path).is_none());
    let fitted = |(index, (path, value)): (usize, (&String, &Value))| Fitted {
        path: path.clone(),
        was: scenario.get(path),
        value: value.clone(),
        within_factor: certainty.factor(index),
        settled: matches && certainty.is_settled(index) && !stays_a_guess(path),
        stays_a_guess: stays_a_guess(path),
    };
    let (mut residuals, mut unmoved) = (Vec::new(), unmoved.into_iter());
    for (run, trial) in trials.iter().enumerate() {
        residuals.extend(trial.figures.iter().cloned().map(|(measure, observed)| {
            let (before, simulated) = (measure.of(&before[run]), measure.of(&after[run]));
            let error = (observed > 0.0 && measure != Measure::Overfill).then(|| simulated / observed - 1.0);
            Residual { run, measure, observed, before, simulated, error, unmoved: unmoved.next() == Some(true) }
        }));
    }
    Ok(Calibration {
        values: set.iter().enumerate().map(fitted).collect(),
        set,
        residuals,
        curves: curves(watched, &before, &after),
        matches,
        chosen: paths.is_empty(),
        doubts,
        advice,
        failures: after.into_iter().enumerate().filter_map(|(index, run)| Some((index, run.failure?))).collect(),
        simulations: simulations.into_inner(),
    })
}

fn check_run(scenario: &Scenario, place: usize, run: &Observed, trial: &Trial, job: &Job) -> Result<(), Error> {
    let refuse = |key: &str, why: &str, help: &str| {
        Err(scenario.error_at(&format!("observed.{place}.{key}"), why).with_help(help))
    };
    if trial.figures.iter().any(|(it, _)| *it == Measure::ComputeUnits) && !job.options.engine_units {
        let help = "add the service option `enable_streaming_engine_resource_based_billing`";
        return refuse("compute_units_per_hour", "this job is not billed by compute unit", help);
    }
    let is_full = trial
        .figures
        .iter()
        .any(|(it, bytes)| it.is_of_memory() && *bytes > job.options.machine.memory.0 * AT_THE_LIMIT);
    if is_full && run.died.is_none() && job.options.vertical_scaling.is_none() && !job.options.right_fitting {
        let help = "if it died there, add `outcome = \"out_of_memory\"`; if not, `outcome = \"succeeded\"`";
        return refuse("peak_memory", "this peak is the VM's whole memory, so the job may have needed more", help);
    }
    let has = |wanted: fn(&Measure) -> bool| trial.figures.iter().any(|(it, _)| wanted(it));
    if job.is_streaming()
        && job.options.autoscaling.is_some()
        && has(Measure::is_of_cpu_use)
        && !has(Measure::shows_the_pool)
    {
        let help = "add the pool's size: `job/current_num_vcpus` in `monitoring`, or `vcpu_hours`";
        return refuse("cpu_utilization", "an autoscaler holds CPU use near its target whatever the steps cost", help);
    }
    if trial.figures.is_empty() {
        refuse("outcome", "this observed run holds no measurement", "add its `duration`")
    } else {
        Ok(())
    }
}

/// The trials less the figures that are marked, in order over all of them.
fn without(trials: &[Trial], marked: &[bool]) -> Vec<Trial> {
    let (mut trials, mut marked) = (trials.to_vec(), marked.iter());
    trials.iter_mut().for_each(|trial| trial.figures.retain(|_| marked.next() != Some(&true)));
    trials
}

fn curves(watched: Vec<Vec<Watched>>, before: &[Run], after: &[Run]) -> Vec<Curve> {
    let all = watched.into_iter().enumerate().flat_map(|(run, all)| all.into_iter().map(move |it| (run, it)));
    let curve = |(run, Watched { metric, points }): (usize, Watched)| {
        let [before, simulated] = [&before[run], &after[run]].map(|run| {
            let during = run.timeline.iter().filter(|sample| sample.at > run.overhead);
            during.map(|sample| (sample.at - run.overhead, measure::simulated(metric, sample, run))).collect()
        });
        Curve { run, metric, observed: points, before, simulated }
    };
    all.filter(|(_, it)| it.metric != Metric::ComputeUnitsPerHour).map(curve).collect()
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
