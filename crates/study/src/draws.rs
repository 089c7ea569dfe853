//! Draws of a scenario's doubtful values: a Latin hypercube. Each input takes one value from each of so many equally
//! likely slices, so that a few dozen draws already reach both tails.

use dfsim_scenario::{Error, Scenario, Set};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use crate::doubts::{CHANCE, COST_FACTOR, Doubt, Doubts, FAMILY_FACTOR, Input};

pub(crate) struct Draws {
    pub(crate) inputs: Vec<Input>,
    pub(crate) count: usize,
    /// By input, then by draw.
    slices: Vec<Vec<usize>>,
    seed: u64,
}

impl Draws {
    pub(crate) fn new(scenario: &Scenario, doubts: &Doubts, count: usize) -> Result<Self, Error> {
        let (inputs, seed) = (doubts.inputs(scenario)?, scenario.job()?.seed % (1 << 32));
        let shuffled = |input: &Input| {
            // By its path, so that an input has the same draws whichever others there are.
            let own = input.path.bytes().fold(seed, |sum, byte| sum.wrapping_mul(131).wrapping_add(byte.into()));
            let mut slices: Vec<usize> = (0..count).collect();
            slices.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(own));
            slices
        };
        Ok(Self { slices: inputs.iter().map(shuffled).collect(), inputs, count, seed })
    }

    pub(crate) fn value(&self, input: usize, draw: usize) -> f64 {
        self.inputs[input].quantile((self.slices[input][draw] as f64 + 0.5) / self.count as f64)
    }

    /// It has the scenario's seed plus `draw`.
    pub(crate) fn set(&self, draw: usize) -> Set {
        let values = self
            .inputs
            .iter()
            .enumerate()
            .map(|(place, it)| (it.path.clone(), it.number.write(self.value(place, draw))));
        values.chain([("job.seed".into(), ((self.seed + draw as u64) as i64).into())]).collect()
    }

    /// Those that are likely to be slowest first. This guides a search, and no verdict depends on it.
    pub(crate) fn hardest_first(&self) -> Vec<usize> {
        let weight = |input: &Input| match (&*input.path, input.source) {
            (COST_FACTOR | FAMILY_FACTOR, _) => 1.0,
            (path, _) if CHANCE.contains(&path) => 1.0,
            (_, Doubt::Assumed) => 0.0,
            _ => 0.5,
        };
        let weighted: Vec<_> = self.inputs.iter().map(weight).enumerate().filter(|(_, weight)| *weight > 0.0).collect();
        let hardness =
            |draw| weighted.iter().map(|&(input, weight)| weight * self.value(input, draw).ln()).sum::<f64>();
        let mut order: Vec<_> = (0..self.count).map(|draw| (hardness(draw), draw)).collect();
        order.sort_by(|a, b| b.0.total_cmp(&a.0));
        order.into_iter().map(|(_, draw)| draw).collect()
    }
}
