//! A best-first search over pools. Each shape offers the size at which it looks cheapest, by an estimate that the
//! nearest simulated pool corrects; the farther that one is, the more benefit of the doubt the shape gets.

mod learning;

use std::ops::Range;

use dfsim_core::{Bytes, Run, Seconds};
use dfsim_scenario::Set;

use super::estimate::{Floor, Footprint, hourly_price};
use super::space::{Pool, Shape, Space};
use crate::lab::Lab;
use crate::target::{cost, meets};
use learning::{distance, traits};

/// Pools simulated at once. Fixed, so that the answer does not depend on the number of cores.
const ROUND: usize = 4;
/// The search ends when no pool looks able to come within this factor of the best.
const HOPELESS: f64 = 1.02;

/// Time, memory and cost, each over what the target allows.
pub(super) type Pressure = [f64; 3];

pub(super) struct Trial {
    /// The shape and the index of its size. None for the scenario as given.
    pub(super) place: Option<(usize, usize)>,
    pub(super) set: Set,
    pub(super) run: Run,
    pub(super) pressure: Pressure,
    /// Whether it may be the answer.
    pub(super) eligible: bool,
}

/// What one simulated pool says about those like it.
#[derive(Clone, Copy)]
struct Lesson {
    distance: f64,
    /// Measured over estimated.
    time: f64,
    cost: f64,
    overhead: f64,
    vcpus: f64,
}

#[derive(Clone, Copy)]
struct Offer {
    size: usize,
    memory: Bytes,
    /// The cost that it might reach, raised by how far it looks from meeting the target.
    score: f64,
}

struct Prospect {
    traits: [f64; 9],
    floor: Floor,
    lesson: Lesson,
    footprint: (f64, Footprint),
    /// The sizes that have not been seen to be too small or too large.
    sizes: Range<usize>,
    tried: Vec<(usize, Bytes)>,
    /// A factor for being like pools that failed in a way that the estimate knows nothing of.
    suspicion: f64,
    offer: Option<Offer>,
    /// Set when what was learnt since may change the offer: the least that its score could now be.
    stale: Option<f64>,
}

impl Prospect {
    /// Marks the offer as out of date, by news that could have cut its score to this share. Working out an offer is
    /// most of the search's own time, so it waits until the score could matter.
    fn discount(&mut self, share: f64) {
        let score = self.stale.or(self.offer.map(|offer| offer.score)).unwrap_or(0.0);
        self.stale = Some(score * share.min(1.0));
    }
}

pub(super) struct Search<'a> {
    lab: &'a Lab<'a>,
    pub(super) space: &'a Space,
    prospects: Vec<Prospect>,
    pub(super) trials: Vec<Trial>,
    /// By how much each pressure must stay below 1, for the draws to pass too.
    pub(super) margins: Pressure,
    /// A factor on the benefit of the doubt.
    boldness: f64,
    /// The places of trials that met the target by luck, and so set no bar for the rest.
    flukes: Vec<Option<(usize, usize)>>,
}

impl<'a> Search<'a> {
    /// `as_given` holds a run of each variant.
    pub(super) fn new(lab: &'a Lab<'a>, space: &'a Space, as_given: &[Run]) -> Self {
        let footprints: Vec<_> =
            space.variants.iter().zip(as_given).map(|(variant, run)| Footprint::new(&variant.job, run)).collect();
        let prospect = |shape: &Shape| {
            let (hardware, variant) = space.parts(shape);
            let options = &hardware.options;
            let overhead = if variant.job.is_streaming() { 0.0 } else { as_given[hardware.variant].overhead.0 };
            let quota = lab.target.max_vcpus.filter(|_| !shape.autoscales).unwrap_or(u32::MAX) / options.machine.vcpus;
            Prospect {
                traits: traits(space, shape),
                floor: variant.workload.floor(&variant.job, hardware, shape),
                lesson: Lesson { distance: 3.0, time: 1.0, cost: 1.0, overhead, vcpus: f64::NAN },
                footprint: (3.0, footprints[hardware.variant]),
                // With nothing inside the quota, the smallest pool shows by how much it is missed.
                sizes: space.sizes.partition_point(|&size| size == 0)
                    ..space.sizes.partition_point(|&size| size <= quota).max(1),
                tried: Vec::new(),
                suspicion: 1.0,
                offer: None,
                stale: Some(0.0),
            }
        };
        Self {
            lab,
            space,
            prospects: space.shapes.iter().map(prospect).collect(),
            trials: Vec::new(),
            margins: [1.0; 3],
            boldness: 1.0,
            flukes: Vec::new(),
        }
    }

    pub(super) fn add_as_given(&mut self, run: Run, eligible: bool) {
        let pressure = self.pressure(&run, None);
        self.trials.push(Trial { place: None, set: Set::new(), run, pressure, eligible });
    }

    /// Whether a trial meets the target with the margins to spare.
    pub(super) fn holds(&self, trial: &Trial) -> bool {
        let spare =
            trial.pressure.iter().zip(self.margins).all(|(pressure, margin)| margin == 1.0 || pressure * margin <= 1.0);
        trial.eligible && !self.flukes.contains(&trial.place) && spare && meets(&self.lab.target, &trial.run)
    }

    pub(super) fn caveats(&self, trial: &Trial) -> &'a [&'static str] {
        trial.place.map_or(&[], |(shape, _)| &self.space.parts(&self.space.shapes[shape]).0.caveats)
    }

    /// Whether a trial's memory would hold with every thread busy.
    pub(super) fn bears_full_load(&self, trial: &Trial) -> bool {
        trial.place.is_none_or(|(shape, _)| {
            let shape = &self.space.shapes[shape];
            Footprint::new(&self.space.parts(shape).1.job, &trial.run).needed(shape) <= trial.run.memory.limit
        })
    }

    pub(super) fn widen(&mut self, margins: Pressure) {
        self.margins = margins;
        self.discount_all(1.0);
    }

    pub(super) fn reject(&mut self, trial: usize) {
        self.flukes.push(self.trials[trial].place);
        self.margins = [1.0; 3];
        self.discount_all(0.8);
    }

    fn discount_all(&mut self, share: f64) {
        self.prospects.iter_mut().for_each(|prospect| prospect.discount(share));
    }

    fn to_beat(&self, plain: bool) -> f64 {
        let holding =
            self.trials.iter().filter(|trial| self.holds(trial) && (!plain || self.caveats(trial).is_empty()));
        holding.map(|trial| cost(&trial.run)).fold(f64::INFINITY, f64::min)
    }

    /// Simulates at most `budget` pools, the most promising first; if `plain`, only those with no caveat.
    pub(super) fn explore(&mut self, budget: usize, plain: bool) {
        for _ in 0..budget.div_ceil(ROUND) {
            let best = self.to_beat(plain);
            let mut offers = Vec::new();
            for index in 0..self.prospects.len() {
                let has_caveats = !self.space.parts(&self.space.shapes[index]).0.caveats.is_empty();
                // With no pool found yet, those that must miss still show what blocks the target.
                if (plain && has_caveats) || (best.is_finite() && self.prospects[index].floor.cost(1) >= best) {
                    continue;
                }
                match self.prospects[index].stale {
                    Some(least) if least >= best * HOPELESS => continue,
                    Some(_) => {
                        (self.prospects[index].offer, self.prospects[index].stale) =
                            (self.offer(index, best.is_finite()), None)
                    }
                    None => {}
                }
                let offer = self.prospects[index].offer;
                let can_win = |offer: &Offer| self.prospects[index].floor.cost(self.space.sizes[offer.size]) < best;
                offers.extend(
                    offer.filter(|offer| offer.score < best * HOPELESS && can_win(offer)).map(|offer| (index, offer)),
                );
            }
            // Near twins would teach the same thing twice.
            let mut round: Vec<(usize, Offer)> = Vec::new();
            while round.len() < ROUND {
                let score = |(index, offer): &(usize, Offer)| {
                    let is_twin = |(other, _): &(usize, Offer)| {
                        distance(&self.prospects[*index].traits, &self.prospects[*other].traits) < 0.3
                    };
                    // A fixed pool is the easiest to foresee, so each round starts with one.
                    let out_of_turn = round.is_empty() && self.space.shapes[*index].autoscales;
                    offer.score
                        * if out_of_turn {
                            1e3
                        } else if round.iter().any(is_twin) {
                            1.05
                        } else {
                            1.0
                        }
                };
                let scores = offers.iter().map(score).enumerate();
                let Some((at, _)) = scores.min_by(|a, b| a.1.total_cmp(&b.1)) else { break };
                round.push(offers.remove(at));
            }
            if round.is_empty() {
                return;
            }
            self.simulate(round.into_iter().map(|(shape, offer)| (shape, offer.size, offer.memory)).collect());
        }
    }

    /// Explores again with more hope for every pool, in case the estimate has been unfair to some.
    pub(super) fn explore_boldly(&mut self, budget: usize) {
        self.boldness = 2.5;
        self.discount_all(0.6);
        self.explore(budget, false);
        self.boldness = 1.0;
        self.discount_all(1.0);
    }

    /// The sizes of a shape that the floor leaves a chance of meeting the target for less than `best`.
    fn open_sizes(&self, index: usize, best: f64) -> Range<usize> {
        let (floor, shape, sizes) = (&self.prospects[index].floor, &self.space.shapes[index], &self.space.sizes);
        let vcpus = self.space.parts(shape).0.options.machine.vcpus;
        let quota = self.lab.target.max_vcpus.filter(|_| !shape.autoscales).unwrap_or(u32::MAX) / vcpus;
        let best = best.min(self.lab.target.max_cost.unwrap_or(f64::INFINITY));
        // The size of the scenario's own autoscaled pool may be only where it starts.
        let grows = shape.pool == Pool::Own && shape.autoscales;
        let from = sizes.partition_point(|&size| size == 0 || (!grows && floor.time(size) > self.time_allowed(shape)));
        from..sizes.partition_point(|&size| size <= quota && floor.cost(size) <= best).max(from)
    }

    /// The pools that have been neither simulated nor ruled out.
    pub(super) fn open(&self) -> impl Iterator<Item = (usize, usize)> {
        let best = self.to_beat(false);
        (0..self.prospects.len()).flat_map(move |index| {
            let untried = move |size: &usize| self.prospects[index].tried.iter().all(|(tried, _)| tried != size);
            self.open_sizes(index, best).filter(untried).map(move |size| (index, size))
        })
    }

    /// Simulates these shapes at these sizes, unless that has been done.
    pub(super) fn try_out(&mut self, places: impl IntoIterator<Item = (usize, usize)>) {
        let mut pools: Vec<(usize, usize, Bytes)> = Vec::new();
        for (shape, size) in places {
            let seen = self.prospects[shape].tried.iter().any(|(tried, _)| *tried == size);
            if !seen && pools.iter().all(|pool| (pool.0, pool.1) != (shape, size)) {
                pools.push((shape, size, self.memory_for(shape).0));
            }
        }
        self.simulate(pools);
    }

    fn time_allowed(&self, shape: &Shape) -> f64 {
        let job = &self.space.parts(shape).1.job;
        if job.is_streaming() {
            1.0
        } else {
            self.lab.target.deadline.unwrap_or(Seconds::INFINITY).min(job.options.max_runtime).0
        }
    }

    /// A shape's memory, sized to its need if that is ours to choose, and the pressure expected on it.
    fn memory_for(&self, index: usize) -> (Bytes, f64) {
        let (shape, (distance, footprint)) = (&self.space.shapes[index], self.prospects[index].footprint);
        let hardware = self.space.parts(shape).0;
        let wanted =
            footprint.needed(shape) * (self.margins[1] / footprint.usable / (1.0 - self.lab.target.memory_headroom));
        let own = hardware.options.machine.memory;
        let step = Bytes::MIB * 256.0;
        let memory = if hardware.custom { own.max(step * (wanted * 1.005 / step).ceil()) } else { own };
        (memory, wanted / memory * (1.0 - doubt(distance) * self.boldness * 0.5))
    }

    /// The estimate of a pool's working time, and of its cost without fees.
    fn estimate(&self, shape: &Shape, workers: u32, memory: Bytes, overhead: f64) -> (f64, f64) {
        let (hardware, variant) = self.space.parts(shape);
        let (time, billed) = variant.workload.estimate(&variant.job, hardware, shape, workers.into());
        let hourly = hourly_price(hardware, memory);
        if variant.job.is_streaming() {
            // A limit on latency or on the backlog always holds, and either asks for nearly the peak.
            (time * variant.workload.peak, billed * hourly)
        } else {
            let idle = (overhead - variant.job.model.boot_time.0).max(0.0) * f64::from(workers);
            (time, (billed + idle) * hourly / Seconds::HOUR.0)
        }
    }

    fn offer(&self, index: usize, pruned: bool) -> Option<Offer> {
        let (prospect, shape, sizes) = (&self.prospects[index], &self.space.shapes[index], &self.space.sizes);
        let ((hardware, variant), lesson) = (self.space.parts(shape), prospect.lesson);
        let (memory, fill) = self.memory_for(index);
        let (fee, vcpus, allowed) =
            (variant.workload.fee(hardware), f64::from(hardware.options.machine.vcpus), self.time_allowed(shape));
        let forecast = |workers: u32| {
            let farther = (f64::from(workers) * vcpus / lesson.vcpus).ln().abs().max(0.0) * 0.3;
            let hope = 1.0 - doubt(lesson.distance + farther) * self.boldness;
            let (time, cost) = self.estimate(shape, workers, memory, lesson.overhead);
            let cost = cost * lesson.cost * if variant.job.is_streaming() && !shape.autoscales { 1.0 } else { hope };
            ((lesson.overhead + time * lesson.time * hope) * self.margins[0] / allowed, cost + fee)
        };
        let mut range = prospect.sizes.clone();
        if pruned {
            range.start = range.start.max(self.open_sizes(index, f64::INFINITY).start);
        }
        let within = sizes.get(range.clone())?;
        // If no size is fast enough, the least that is nearly as fast as any.
        let enough = (forecast(*within.last()?).0 * 1.02).max(1.0);
        let first = range.start + within.partition_point(|&size| forecast(size).0 > enough);
        let quota = self.lab.target.max_vcpus.map_or(f64::INFINITY, f64::from);
        let is_new = |size: &usize| {
            prospect.tried.iter().all(|(tried, had)| tried != size || (memory / *had - 1.0).abs() > 0.02)
        };
        let near = first.saturating_sub(1).max(range.start)..(first + 4).min(range.end);
        let offers = near.filter(is_new).take(3).map(|size| {
            let (time, cost) = forecast(sizes[size]);
            let over = |pressure: f64| 1.0 + 4.0 * (pressure - 1.0).max(0.0);
            let score = cost * over(time).powi(2) * over(fill).powi(2) * over(f64::from(sizes[size]) * vcpus / quota);
            Offer { size, memory, score: score * prospect.suspicion }
        });
        offers.min_by(|a, b| a.score.total_cmp(&b.score))
    }

    fn simulate(&mut self, pools: Vec<(usize, usize, Bytes)>) {
        let mut runnable = Vec::new();
        for (shape, size, memory) in pools {
            self.prospects[shape].tried.push((size, memory));
            self.prospects[shape].discount(0.0);
            match self.space.set(&self.space.shapes[shape], self.space.sizes[size], memory) {
                Some(set) => runnable.push(((shape, size), set)),
                None => self.prospects[shape].sizes = 0..0,
            }
        }
        let runs = self.lab.run_all(runnable.iter().map(|(_, set)| set));
        for ((place, set), run) in runnable.into_iter().zip(runs) {
            match run {
                Ok(run) => {
                    self.learn(place, &run);
                    let pressure = self.pressure(&run, Some(place));
                    self.trials.push(Trial { place: Some(place), set, run, pressure, eligible: true });
                }
                // Dataflow refuses the pool, such as one below `min_num_workers`.
                Err(_) => self.prospects[place.0].suspicion *= 1.05,
            }
        }
    }
}

/// The share by which an estimate may be too high, this far from a simulated pool.
fn doubt(distance: f64) -> f64 {
    (0.01 + 0.08 * distance).min(0.25)
}
