//! The range that comes with a run's answer, and the one value that would narrow it most.

use dfsim_core::Run;
use dfsim_scenario::{Error, Scenario, Set, Uncertain};
use rayon::prelude::*;

use crate::Progress;
use crate::doubts::{self, COST_FACTOR, Doubt, FAMILY_FACTOR};
use crate::lab::Lab;
use crate::spread::{Replica, Spread, Widest, replicate};

/// The draws of a small job, and of a large one.
const MOST_DRAWS: f64 = 40.0;
const FEWEST_DRAWS: f64 = 8.0;
/// The `Run::effort` that all the draws may take: up to about 50 ms of one core in batch, and 0.7 s in streaming.
const BATCH_EFFORT: f64 = 4e5;
const STREAMING_EFFORT: f64 = 1.2e7;
/// For so many draws, one more input is moved to both of its ends.
const DRAWS_FOR_EACH_TRIED: usize = 8;
/// Nothing that a user can measure narrows these.
const CHANCE: [&str; 2] = ["model.day_factor", "model.flexrs_wait"];

/// The spread of the scenario whose own result is `run`. With no `replicas` asked for, a larger job gets fewer, and there
/// are none for an exact run, or for an ideal one with nothing uncertain.
pub fn range(
    scenario: &Scenario,
    run: &Run,
    replicas: Option<usize>,
    progress: &dyn Progress,
) -> Result<Option<Spread>, Error> {
    let is_certain = doubts::is_ideal(scenario) && scenario.uncertain()?.is_empty();
    let count = match replicas {
        Some(0) => return Ok(None),
        Some(count) => count,
        None if is_certain || run.streaming.is_some() && scenario.job()?.model.exact => return Ok(None),
        None => {
            let effort = if run.streaming.is_some() { STREAMING_EFFORT } else { BATCH_EFFORT };
            (effort / run.effort).clamp(FEWEST_DRAWS, MOST_DRAWS) as usize
        }
    };
    progress.expect(count);
    let (lab, doubts) = (Lab::new(scenario, progress), doubts::all(scenario)?);
    let inputs: Vec<_> = doubts.iter().map(|(input, _)| input.clone()).collect();
    let drawn = replicate(&lab, &inputs, &Set::new(), count)?;
    Ok(Some(Spread { widest: widest(&lab, doubts, &drawn, run), ..Spread::of(&inputs, &drawn) }))
}

/// The draws point to some inputs, and those are then moved one at a time.
fn widest(lab: &Lab, mut doubts: Vec<(Uncertain, Doubt)>, drawn: &[(Set, Replica)], run: &Run) -> Option<Widest> {
    doubts.retain(|(input, _)| !CHANCE.contains(&input.path.as_str()));
    let base = Replica::new(&lab.target, run);
    // A job that stops working counts as if its time and cost had both doubled.
    let size = |replica: &Replica| if replica.works == base.works { replica.size } else { base.size + 4f64.ln() };
    let sizes: Vec<_> = drawn.iter().map(|(_, replica)| size(replica)).collect();
    let mut ranked: Vec<_> = doubts
        .into_iter()
        .map(|(input, source)| {
            let values: Vec<_> = drawn
                .iter()
                .filter_map(|(draw, _)| input.number.unit.parse(&draw[&input.path]).ok())
                .map(f64::ln)
                .collect();
            // Among many constants, a few draws single one out by chance more often than not.
            let is_likely = source != Doubt::Assumed || [COST_FACTOR, FAMILY_FACTOR].contains(&input.path.as_str());
            (correlation(&values, &sizes).abs() + if is_likely { 0.5 } else { 0.0 }, input, source)
        })
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.truncate((drawn.len() / DRAWS_FOR_EACH_TRIED).clamp(1, 8));
    if ranked.len() > 1 {
        ranked.par_iter_mut().with_max_len(1).for_each(|(swing, input, _)| {
            let moved = |end: f64| lab.run(&Set::from([(input.path.clone(), input.number.write(end))])).ok();
            let ends = [input.low, input.high].into_iter().filter_map(moved);
            *swing = ends.map(|run| (size(&Replica::new(&lab.target, &run)) - base.size).abs()).sum();
        });
    }
    let (_, input, source) =
        ranked.into_iter().filter(|(swing, ..)| *swing > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(Widest { path: input.path, source })
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let covariance = |a: &[f64], b: &[f64]| {
        let (mean_a, mean_b) = (mean(a), mean(b));
        a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f64>()
    };
    covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt().max(1e-12)
}
