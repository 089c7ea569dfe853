//! What to fit when the scenario does not say.

use dfsim_core::{Job, Kind, Run, Step};
use dfsim_scenario::{Error, Scenario};

use super::Measure;
use super::fit::{Fit, Trial, Unknown};
use super::solve::length;

/// The most values that are tried, and then fitted.
const MOST_TRIED: usize = 60;
const MOST_FITTED: usize = 20;
/// A value is left alone if doubling it moves the figures by less than about this share.
const LEAST_SLOPE: f64 = 0.02;

/// The costs that the user is least likely to know: those marked as guesses, or else all that the steps state.
/// The steps that take most time come first.
pub(super) fn candidates(scenario: &Scenario, job: &Job, run: &Run, trials: &[Trial]) -> Result<Vec<Unknown>, Error> {
    let is_seen = |measure| trials.iter().flat_map(|trial| &trial.figures).any(|(it, _)| *it == measure);
    let memory_seen = trials.iter().flat_map(|trial| &trial.figures).any(|(it, _)| it.is_of_memory());
    let stated = |step: &Step| {
        let memory = step.memory;
        let gpu = step.gpu.unwrap_or_default();
        let times = [
            ("cpu", step.cpu.mean.0),
            ("wait", step.wait.mean.0),
            ("gpu", gpu.per_element.mean.0),
            ("batch_gpu", gpu.per_batch.0),
        ];
        let sizes = [
            ("memory.per_worker", memory.per_worker.0),
            ("memory.per_process", memory.per_process.0),
            ("memory.per_instance", memory.per_instance.0),
            ("memory.per_bundle", memory.per_bundle.0),
            ("memory.per_output", memory.per_output.0),
        ];
        let all = times.into_iter().chain(sizes.into_iter().filter(|_| memory_seen));
        all.filter(|(_, value)| *value > 0.0).map(|(key, _)| format!("step.{}.{key}", step.name)).collect::<Vec<_>>()
    };
    let steps = by_time(job, run);
    let mut paths: Vec<_> = steps.iter().flat_map(|step| stated(step)).collect();
    let guessed: std::collections::HashSet<_> = scenario.guessed().into_iter().collect();
    // A profile knows the steps' costs, but not how the computer that it ran on compares with a worker.
    paths.splice(0..0, guessed.get("job.measured_speed").cloned());
    if paths.iter().any(|path| guessed.contains(path)) {
        paths.retain(|path| guessed.contains(path));
    }
    if paths.is_empty() {
        let maps = steps.iter().filter(|step| matches!(step.kind, Kind::Map { .. }));
        paths.extend(maps.map(|step| format!("step.{}.cpu", step.name)));
    }
    if memory_seen && !paths.iter().any(|path| path.contains(".memory.")) {
        let held = steps.iter().flat_map(|step| stated(step)).filter(|path| path.contains(".memory."));
        let costliest = steps.iter().find(|step| matches!(step.kind, Kind::Map { .. })).unwrap_or(&steps[0]);
        let held: Vec<_> = held.collect();
        paths.splice(
            0..0,
            if held.is_empty() { vec![format!("step.{}.memory.per_process", costliest.name)] } else { held },
        );
    }
    if is_seen(Measure::ComputeUnits) {
        // A small job's units are mostly those of its hours.
        let by_hour = job.model.engine_units_per_hour * 2.0 > Measure::ComputeUnits.of(run);
        paths.insert(0, format!("model.engine_units_per_{}", if by_hour { "hour" } else { "gb" }));
    }
    paths.iter().take(MOST_TRIED).map(|path| Unknown::new(scenario, path)).collect()
}

fn by_time<'a>(job: &'a Job, run: &Run) -> Vec<&'a Step> {
    let mut steps: Vec<_> = job.steps.iter().zip(&run.steps).collect();
    steps.sort_by(|(_, a), (_, b)| b.wall_time.0.total_cmp(&a.wall_time.0));
    steps.into_iter().map(|(step, _)| step).collect()
}

/// Keeps the unknowns on which the figures depend. A start far too low shows no slope, so the first always stays.
pub(super) fn keep_what_matters(fit: &mut Fit) {
    let slopes = fit.slopes();
    let mut ranked: Vec<_> = slopes.iter().map(|slope| length(slope)).zip(fit.unknowns.drain(..)).collect();
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    // Memory that no step states starts far too low as well.
    let is_new = |it: &Unknown| it.path.contains(".memory.") && it.number.value.is_none_or(|size| size == 0.0);
    let matters = |(rank, (slope, it)): &(usize, (f64, Unknown))| *rank == 0 || *slope >= LEAST_SLOPE || is_new(it);
    fit.unknowns = ranked.into_iter().enumerate().filter(matters).take(MOST_FITTED).map(|(_, (_, it))| it).collect();
}

/// Waiting in the costliest step, if that is not being fitted yet: what a fit of CPU alone most often lacks.
pub(super) fn missing_wait(fit: &Fit) -> Option<Unknown> {
    let cpu = fit.unknowns.iter().find(|unknown| unknown.path.ends_with(".cpu"))?;
    let path = format!("{}.wait", cpu.path.strip_suffix(".cpu")?);
    let is_new = |wait: &Unknown| wait.number.value == Some(0.0) && fit.unknowns.iter().all(|it| it.path != path);
    let wait = Unknown::new(fit.scenario, &path).ok().filter(is_new)?;
    Some(Unknown { at: cpu.at, ..wait })
}
