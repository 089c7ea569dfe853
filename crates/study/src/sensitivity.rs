//! Which input or assumed constant moves the answer most, and so what to measure next. Each is moved on its own.

use dfsim_core::{Job, Run};
use dfsim_scenario::{Error, Scenario, Set, Value};
use rayon::prelude::*;
use serde::Serialize;

use crate::Progress;
use crate::changes::{service_path, step_path};
pub use crate::doubts::Doubt;
use crate::doubts::{Doubts, Input};
use crate::lab::Lab;
use crate::target::{cost, meets, wait};

/// Steps whose stated costs are varied, from the one with the most wall time or memory down.
const STEPS: usize = 5;
/// The factor by which each of those is moved either way.
const STATED: f64 = 1.25;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sensitivity {
    pub streaming: bool,
    pub base: Figures,
    /// Those that change whether the target is met, then by how far they move any one figure.
    pub inputs: Vec<Influence>,
    pub simulations: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Figures {
    pub works: bool,
    pub meets_target: bool,
    /// The duration, or in streaming the p99 latency.
    pub time_s: f64,
    /// A run, or in streaming an hour.
    pub cost_usd: f64,
    pub memory_needed_bytes: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Influence {
    pub path: String,
    pub source: Doubt,
    pub low: End,
    pub high: End,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct End {
    pub value: Value,
    #[serde(flatten)]
    pub figures: Figures,
}

pub fn sensitivity(scenario: &Scenario, progress: &dyn Progress) -> Result<Sensitivity, Error> {
    let lab = Lab::new(scenario, progress);
    let (job, run) = (scenario.job()?, lab.run(&Set::new())?);
    let doubts = Doubts::new(scenario)?;
    let mut ranges = doubts.inputs(scenario)?;
    for path in stated_costs(&job, &run, doubts.costs_are_known()) {
        let number = scenario.number(&path).ok().filter(|_| ranges.iter().all(|other| other.path != path));
        ranges.extend(number.and_then(|number| Input::within(path, Doubt::Stated, number, STATED)));
    }

    progress.expect(2 * ranges.len() + 1);
    let figures = |run: &Run| Figures {
        works: run.outcome.works(),
        meets_target: meets(&lab.target, run),
        time_s: wait(run).0,
        cost_usd: cost(run),
        memory_needed_bytes: run.memory.needed.0,
    };
    let base = figures(&run);
    // An end that Dataflow would refuse, such as hot keys that hold more than everything, says nothing.
    let influence = |Input { path, low, high, number, source, .. }| {
        let [low, high] = [low, high].map(|end| {
            let value = number.write(end);
            let run = lab.run(&Set::from([(path.clone(), value.clone())])).ok()?;
            Some(End { value, figures: figures(&run) })
        });
        Some(Influence { path, source, low: low?, high: high? })
    };
    let mut inputs: Vec<Influence> = ranges.into_par_iter().filter_map(influence).collect();
    inputs.sort_by(|a, b| b.decides(&base).cmp(&a.decides(&base)).then(b.swing(&base).total_cmp(&a.swing(&base))));
    Ok(Sensitivity { streaming: job.is_streaming(), base, inputs, simulations: lab.runs() })
}

impl Influence {
    /// Whether the job works, or meets its target, at one end and not at another.
    pub fn decides(&self, base: &Figures) -> bool {
        let differs = |end: &End| (end.figures.works, end.figures.meets_target) != (base.works, base.meets_target);
        differs(&self.low) || differs(&self.high)
    }

    /// The widest range that it gives time, cost or memory, as a share of that figure.
    pub fn swing(&self, base: &Figures) -> f64 {
        let range = |figure: fn(&Figures) -> f64| {
            let all = [&self.low.figures, base, &self.high.figures].map(figure);
            let width = all.into_iter().fold(f64::MIN, f64::max) - all.into_iter().fold(f64::MAX, f64::min);
            if figure(base) > 0.0 { width / figure(base) } else { 0.0 }
        };
        range(|at| at.time_s).max(range(|at| at.cost_usd)).max(range(|at| at.memory_needed_bytes))
    }
}

fn stated_costs(job: &Job, run: &Run, calibrated: bool) -> Vec<String> {
    let mut busiest: Vec<_> = run.steps.iter().collect();
    busiest.sort_by(|a, b| b.wall_time.0.total_cmp(&a.wall_time.0));
    let mut paths = Vec::new();
    for step in busiest
        .iter()
        .take(if calibrated { 0 } else { STEPS })
        .filter_map(|busy| job.steps.iter().find(|step| step.name == busy.name))
    {
        paths.extend(["cpu", "wait", "batch_cpu", "gpu", "batch_gpu"].map(|key| step_path(step, key)));
        paths.extend(step.call.map(|call| service_path(&job.services[call.service], "latency")));
    }
    for name in run.memory.parts.iter().filter_map(|part| part.step.as_ref()).take(STEPS) {
        let scopes = ["worker", "process", "instance", "bundle", "output", "batched"];
        paths.extend(scopes.map(|scope| format!("step.{name}.memory.per_{scope}")));
    }
    paths
}
