//! The range that comes with a run's answer, and the one value that would narrow it most.

use dfsim_core::Run;
use dfsim_scenario::{Error, Scenario, Set};
use rayon::prelude::*;

use crate::Progress;
use crate::doubts::{self, CHANCE, COST_FACTOR, Doubt, Doubts, FAMILY_FACTOR};
use crate::draws::Draws;
use crate::lab::Lab;
use crate::spread::{Replica, Spread, Widest, draws_of, replicate};

/// The draws of a small job, and of a large one.
const MOST_DRAWS: usize = 40;
pub const FEWEST_DRAWS: usize = 8;
/// The `Run::effort` that all the draws may take: up to about 50 ms of one core in batch, and 0.7 s in streaming.
const BATCH_EFFORT: f64 = 4e5;
const STREAMING_EFFORT: f64 = 1.2e7;
/// For so many draws, one more input is tried alone.
const DRAWS_FOR_EACH_TRIED: usize = 5;
/// An input is worth naming if it alone moves the answer by this share of the draws' standard deviation.
const WORTH_NAMING: f64 = 0.7;

/// The spread of the scenario whose own result is `run`. With no `replicas` asked for, a larger job gets fewer, and there
/// are none for an exact run, or for an ideal one with nothing uncertain.
pub fn range(
    scenario: &Scenario,
    run: &Run,
    replicas: Option<usize>,
    progress: &dyn Progress,
) -> Result<Option<Spread>, Error> {
    let count = match replicas {
        Some(0) => return Ok(None),
        Some(count) => count,
        None if !doubts::is_drawn_by_default(scenario)? => return Ok(None),
        None => {
            let effort = if run.streaming.is_some() { STREAMING_EFFORT } else { BATCH_EFFORT };
            ((effort / run.effort) as usize).clamp(FEWEST_DRAWS, MOST_DRAWS)
        }
    };
    progress.expect(count);
    let (lab, draws) = (Lab::new(scenario, progress), draws_of(scenario, &Doubts::new(scenario)?, count)?);
    let drawn = replicate(&lab, &draws, &Set::new())?;
    Ok(Some(Spread { widest: widest(&lab, &draws, &drawn, run), ..Spread::of(&draws, &drawn) }))
}

/// The draws point to some inputs, and those are then moved one at a time.
fn widest(lab: &Lab, draws: &Draws, drawn: &[(usize, Replica)], run: &Run) -> Option<Widest> {
    let base = Replica::new(&lab.target, run);
    // A job that stops working counts as if its time and cost had both doubled.
    let size = |replica: &Replica| if replica.works == base.works { replica.size } else { base.size + 4f64.ln() };
    let sizes: Vec<_> = drawn.iter().map(|(_, replica)| size(replica)).collect();
    let mut ranked: Vec<_> = (draws.inputs.iter().enumerate())
        .filter(|(_, input)| !CHANCE.contains(&input.path.as_str()))
        .map(|(place, input)| {
            let values: Vec<_> = drawn.iter().map(|&(draw, _)| draws.value(place, draw).ln()).collect();
            // Among many constants, a few draws single one out by chance more often than not.
            let is_likely =
                input.source != Doubt::Assumed || [COST_FACTOR, FAMILY_FACTOR].contains(&input.path.as_str());
            let correlation = covariance(&values, &sizes) / (deviation(&values) * deviation(&sizes)).max(1e-12);
            let worse = if correlation < 0.0 { input.low } else { input.high };
            let set = Set::from([(input.path.clone(), input.number.write(worse))]);
            (
                correlation.abs() + if is_likely { 0.5 } else { 0.0 },
                set,
                Widest { path: input.path.clone(), source: input.source },
            )
        })
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.truncate((drawn.len() / DRAWS_FOR_EACH_TRIED).clamp(1, 8));
    let tried = ranked.into_par_iter().with_max_len(1).filter_map(|(_, set, widest)| {
        Some(((size(&Replica::new(&lab.target, &lab.run(&set).ok()?)) - base.size).abs(), widest))
    });
    let (swing, widest) = tried.collect::<Vec<_>>().into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    (swing > WORTH_NAMING * deviation(&sizes)).then_some(widest)
}

fn covariance(a: &[f64], b: &[f64]) -> f64 {
    let [mean_a, mean_b] = [a, b].map(|values| values.iter().sum::<f64>() / values.len() as f64);
    a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f64>() / a.len() as f64
}

fn deviation(values: &[f64]) -> f64 {
    covariance(values, values).sqrt()
}
