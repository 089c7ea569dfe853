//! What has gone into a streaming job and come out of it, and how long that took.

use sketches_ddsketch::{Config, DDSketch};

use crate::ids::{Id, StageId};
use crate::pipeline::Stage;
use crate::{Bytes, Latency, Seconds};

pub(super) struct Tally {
    pub totals: Totals,
    /// By stage: the most threads at once, the most values in a bundle, and the longest bundle.
    pub peaks: Vec<Peaks>,
    /// By stage: the time that batches take to fill, on the way through it.
    filling: Vec<Seconds>,
    whole_run: Latencies,
    since_launch: Latencies,
}

#[derive(Clone, Default)]
pub(super) struct Totals {
    /// In source elements: come in, and out of the pipeline's ends.
    pub arrived: f64,
    pub done: f64,
    /// Summed over `done`.
    pub latency: Seconds,
    pub retries: f64,
    pub metered: Bytes,
    pub stages: Vec<Processed>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Processed {
    pub source: f64,
    pub values: f64,
    pub bundles: f64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Peaks {
    pub threads: u32,
    pub values: f64,
    pub time: Seconds,
}

/// One latency, which stands for so many source elements.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub latency: Seconds,
    pub source: f64,
}

#[derive(Clone)]
struct Latencies {
    sketch: DDSketch,
    sum: Seconds,
    elements: f64,
    /// What one element counts as.
    weight: f64,
}

impl Totals {
    pub(super) fn add(&mut self, other: &Self, times: f64) {
        self.arrived += other.arrived * times;
        self.done += other.done * times;
        self.latency += other.latency * times;
        self.retries += other.retries * times;
        self.metered += other.metered * times;
        self.stages.iter_mut().zip(&other.stages).for_each(|(sum, other)| sum.add(other, times));
    }
}

impl Processed {
    pub(super) fn add(&mut self, other: &Self, times: f64) {
        self.source += other.source * times;
        self.values += other.values * times;
        self.bundles += other.bundles * times;
    }
}

impl Tally {
    /// `elements` is about how many will arrive.
    pub(super) fn new(stages: &[Stage], elements: f64) -> Self {
        let weight = f64::min(1024.0, 1e17 / elements);
        let mut filling = vec![Seconds::ZERO; stages.len()];
        for (id, stage) in StageId::zip(stages) {
            filling[id] += stage.filling;
            stage.feeds.iter().for_each(|&(to, _)| filling[to] = filling[to].max(filling[id]));
        }
        Self {
            totals: Totals { stages: vec![Processed::default(); stages.len()], ..Totals::default() },
            peaks: vec![Peaks::default(); stages.len()],
            filling,
            whole_run: Latencies::new(weight),
            since_launch: Latencies::new(weight),
        }
    }

    /// Counts source elements as out of the pipeline, after this long on average but for the filling of batches.
    pub(super) fn leave(&mut self, stage: StageId, source: f64, latency: Seconds) {
        self.totals.done += source;
        self.totals.latency += (latency + self.filling[stage] / 2.0) * source;
    }

    /// The wait for batches to fill, of an element that leaves from this stage. `place` is where it came in its batch,
    /// from 0 to 1.
    pub(super) fn filling(&self, stage: StageId, place: f64) -> Seconds {
        self.filling[stage] * place
    }

    pub(super) fn sample(&mut self, Sample { latency, source }: Sample) {
        self.whole_run.add(latency, source);
        self.since_launch.add(latency, source);
    }

    /// The launch has lasted until now.
    pub(super) fn forget_launch(&mut self) {
        self.since_launch = Latencies::new(self.since_launch.weight);
    }

    pub(super) fn latency(&self, settled: bool) -> Latency {
        let Latencies { sketch, sum, elements, .. } =
            if settled && self.since_launch.elements > 0.0 { &self.since_launch } else { &self.whole_run };
        let at = |share| Seconds(sketch.quantile(share).ok().flatten().unwrap_or(0.0));
        Latency { mean: *sum / elements.max(f64::MIN_POSITIVE), p50: at(0.5), p95: at(0.95), p99: at(0.99) }
    }
}

impl Latencies {
    fn new(weight: f64) -> Self {
        Self { sketch: DDSketch::new(Config::new(0.005, 8192, 1e-9)), sum: Seconds::ZERO, elements: 0.0, weight }
    }

    fn add(&mut self, latency: Seconds, elements: f64) {
        self.sum += latency * elements;
        self.elements += elements;
        // The sketch counts in whole numbers, whose sum must not overflow.
        let weight = (elements * self.weight).ceil() as u64;
        if weight > 0 {
            self.sketch.add_with_count(latency.0, weight);
        }
    }
}
