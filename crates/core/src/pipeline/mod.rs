//! From steps to fused stages, with what a bundle of each costs.

mod demand;
mod fusion;
mod grouping;
mod keys;
mod side_input;
mod sink;
mod size_limits;
mod splitting;
mod stage;
mod state;
mod task;
mod windows;

pub(crate) use demand::{Calls, Demand, Resource};
pub(crate) use keys::{KeyGroup, KeySpread};
pub(crate) use stage::Stage;
pub(crate) use task::{Amount, Flow};
pub(crate) use windows::{Firing, Windowing};

use crate::ids::{Id, StageId};
use crate::{Job, Refusal, ResourceHints};

pub(crate) struct Pipeline {
    /// Each after the stages that feed it. A side input may come from a later one.
    pub stages: Vec<Stage>,
    /// Elements into and out of each step.
    pub volumes: Vec<(f64, f64)>,
    /// By pool: the hints that its stages share.
    pub pools: Vec<ResourceHints>,
}

impl Pipeline {
    pub(crate) fn new(job: &Job) -> Result<Self, Refusal> {
        fusion::fuse(job)
    }

    /// The stages, each after all that it needs.
    pub(crate) fn order(&self) -> Vec<StageId> {
        let mut placed = vec![false; self.stages.len()];
        let mut order = Vec::new();
        let mut path: Vec<_> = StageId::first(self.stages.len()).rev().collect();
        while let Some(&stage) = path.last() {
            let before = path.len();
            path.extend(self.stages[stage].needs.iter().rev().filter(|&&need| !placed[need]));
            if path.len() == before {
                path.pop();
                if !std::mem::replace(&mut placed[stage], true) {
                    order.push(stage);
                }
            }
        }
        order
    }
}
