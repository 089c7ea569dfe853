//! The bundles that a batch stage has yet to hand out. They are made one at a time, so memory follows the threads and
//! not the input.

use std::collections::{BTreeMap, VecDeque};

use crate::ids::{LoadId, StageId};
use crate::pipeline::{Demand, Stage};
use crate::random::{Seed, Varying};
use crate::units::Work;
use crate::worker::{Bundle, Load};
use crate::{Bytes, Job};

/// What the bundles of one run of pieces have in common.
#[derive(Clone, Copy, Debug)]
struct Template {
    left: u64,
    load: LoadId,
    values: f64,
    units: f64,
    cpu: Varying,
    wait: Varying,
    /// A draw can round to nothing, and a bundle must have a length.
    least: Work,
    held: Bytes,
    grows: Bytes,
}

#[derive(Debug)]
pub(super) struct Backlog {
    /// Last first, and none used up.
    runs: Vec<Template>,
    /// Failed bundles and the residuals of splits, which go first.
    returned: VecDeque<Bundle>,
    stage: StageId,
    seed: Seed,
    made: u64,
    /// The values handed out, and the slow records among them.
    values_made: f64,
    slow_made: u32,

    /// Of all the stage's bundles.
    pub total: Demand,
    /// The part of a bundle's length that does not depend on its size.
    pub overhead: Work,
}

impl Backlog {
    /// Makes the stage's loads with `add_load`: one for each mix of CPU, waiting and calls among its pieces. A hot key can be
    /// all work on its values, where light keys are mostly work on each key.
    /// `reading` is the disk's bytes for each byte of a shuffle that it reads from the workers.
    pub(super) fn new(
        id: StageId,
        stage: &Stage,
        job: &Job,
        reading: f64,
        add_load: impl FnMut(Load) -> LoadId,
    ) -> Self {
        // A shuffle's runs are many, and of few sizes.
        let mut demands = BTreeMap::new();
        let mut mixes: Vec<((i32, i32), Demand, f64)> = Vec::new();
        let mut total = Demand::default();
        let mut runs = Vec::with_capacity(stage.pieces.len());
        for run in stage.pieces.iter().rev() {
            let size = (run.each.values.to_bits(), run.each.keys.to_bits());
            let demand = &*demands.entry(size).or_insert_with(|| {
                let mut demand = stage.demand(run.each, job);
                demand.disk = (demand.disk + stage.element_size * (run.each.values * (reading - 1.0))).max(Bytes::ZERO);
                demand
            });
            let mix = mixes.iter().position(|(mix, ..)| *mix == rough_mix(demand)).unwrap_or_else(|| {
                mixes.push((rough_mix(demand), Demand::default(), 0.0));
                mixes.len() - 1
            });
            mixes[mix].1.add(demand, run.count);
            mixes[mix].2 += run.each.values * run.count;
            total.add(demand, run.count);
            runs.push((
                mix,
                Template {
                    left: run.count as u64,
                    load: LoadId::default(),
                    values: run.each.values,
                    units: run.units,
                    cpu: Varying::new(demand.cpu.at_pace(1.0), demand.cpu_variance),
                    wait: Varying::new(demand.wait, demand.wait_variance),
                    least: demand.length() * 1e-9,
                    held: demand.held,
                    grows: demand.grows,
                },
            ));
        }
        let loads: Vec<_> =
            mixes.iter().map(|(_, demand, values)| Load::new(id, *values, demand)).map(add_load).collect();
        Self {
            runs: runs.into_iter().map(|(mix, run)| Template { load: loads[mix], ..run }).collect(),
            returned: VecDeque::new(),
            stage: id,
            seed: stage.seed,
            made: 0,
            values_made: 0.0,
            slow_made: 0,
            total,
            overhead: stage.overhead(job),
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.returned.is_empty()
    }

    /// The parts that what is left could be cut into.
    pub(super) fn units(&self) -> f64 {
        self.runs
            .iter()
            .map(|run| run.left as f64 * run.units)
            .chain(self.returned.iter().map(|bundle| bundle.units))
            .sum()
    }

    /// Bundles left, and their length, slow records apart.
    pub(super) fn left(&self, stage: &Stage) -> (f64, Work) {
        let fresh = self.total.length() * (1.0 - self.values_made / stage.input.values.max(f64::MIN_POSITIVE));
        let count = stage.input.bundles - self.made as f64 + self.returned.len() as f64;
        (count, fresh.max(Work::ZERO) + self.returned.iter().map(|bundle| bundle.length).sum())
    }

    pub(super) fn put_back(&mut self, bundle: Bundle) {
        self.returned.push_back(bundle);
    }

    #[inline(always)]
    pub(super) fn take(&mut self, stage: &Stage) -> Option<Bundle> {
        if self.returned.is_empty() { self.make(stage) } else { self.returned.pop_front() }
    }

    #[inline(always)]
    fn make(&mut self, stage: &Stage) -> Option<Bundle> {
        let run = self.runs.last_mut()?;
        let seed = self.seed.nth(self.made);
        let mut rng = seed.rng();
        let length = Work::lasting(run.cpu.draw(&mut rng) + run.wait.draw(&mut rng)).max(run.least);
        let growth = if run.grows > Bytes::ZERO { run.grows / length.0 } else { Bytes::ZERO };
        let Template { load, values, units, held, .. } = *run;
        run.left -= 1;
        if run.left == 0 {
            self.runs.pop();
        }
        self.made += 1;
        self.values_made += values;
        let first_slow = self.slow_made;
        while stage
            .slow
            .get(self.slow_made as usize)
            .is_some_and(|(at, _)| self.runs.is_empty() || at * stage.input.values < self.values_made)
        {
            self.slow_made += 1;
        }
        let (slow, lifetime) = (first_slow..self.slow_made, Work::INFINITY);
        Some(Bundle {
            stage: self.stage,
            load,
            item: 0,
            failures: 0,
            residual: false,
            slow,
            seed,
            values,
            units,
            length,
            lifetime,
            held,
            growth,
        })
    }
}

/// The share of CPU in twentieths, and the calls a second to within a factor of two.
fn rough_mix(demand: &Demand) -> (i32, i32) {
    let calls: f64 = demand.calls.iter().map(|calls| calls.calls).sum();
    ((demand.cpu / demand.length() * 20.0).round() as i32, (calls / demand.length().0).log2().round() as i32)
}
