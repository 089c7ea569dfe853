//! What has gone into a streaming job and come out of it, and how long that took.

use sketches_ddsketch::{Config, DDSketch};

use crate::engine::StageCount;
use crate::ids::{Id, StageId};
use crate::pipeline::Stage;
use crate::units::Instant;
use crate::{Bytes, Latency, Seconds};

pub(super) struct Tally {
    /// In source elements: come in, and out of the pipeline's ends.
    pub arrived: f64,
    pub done: f64,
    /// By stage, also in source elements.
    pub processed: Vec<f64>,
    pub counts: Vec<StageCount>,
    /// By stage: the most values in a bundle.
    pub largest_bundle: Vec<f64>,
    pub retries: f64,
    pub metered: Bytes,
    /// Summed over `done`.
    pub latency_sum: Seconds,
    /// By stage: the time that batches take to fill, on the way through it.
    filling: Vec<Seconds>,
    whole_run: Latencies,
    since_launch: Latencies,
}

#[derive(Clone)]
struct Latencies {
    sketch: DDSketch,
    sum: Seconds,
    elements: f64,
    /// The sketch counts in whole numbers, so an element counts as this many.
    scale: f64,
}

impl Tally {
    pub(super) fn new(stages: &[Stage], start: Instant) -> Self {
        let count = |stage: &Stage| match stage.bounded {
            true => StageCount {
                start: Some(start),
                end: Some(start),
                values: stage.input.values,
                progress: 1.0,
                ..Default::default()
            },
            false => StageCount { start: Some(start), ..Default::default() },
        };
        let mut filling = vec![Seconds::ZERO; stages.len()];
        for (id, stage) in StageId::zip(stages) {
            filling[id] += stage.filling;
            stage.feeds.iter().for_each(|&(to, _)| filling[to] = filling[to].max(filling[id]));
        }
        Self {
            arrived: 0.0,
            done: 0.0,
            processed: vec![0.0; stages.len()],
            counts: stages.iter().map(count).collect(),
            largest_bundle: vec![0.0; stages.len()],
            retries: 0.0,
            metered: Bytes::ZERO,
            latency_sum: Seconds::ZERO,
            filling,
            whole_run: Latencies::new(),
            since_launch: Latencies::new(),
        }
    }

    /// Counts source elements as out of the pipeline, after this long on average but for the filling of batches.
    pub(super) fn leave(&mut self, stage: StageId, source: f64, latency: Seconds) {
        self.done += source;
        self.latency_sum += (latency + self.filling[stage] / 2.0) * source;
    }

    /// One latency that stands for so many source elements. `place` is where it came in its batch, from 0 to 1.
    pub(super) fn sample(&mut self, stage: StageId, source: f64, latency: Seconds, place: f64) {
        let latency = latency + self.filling[stage] * place;
        self.whole_run.add(latency, source);
        self.since_launch.add(latency, source);
    }

    /// The launch has lasted until now.
    pub(super) fn forget_launch(&mut self) {
        self.since_launch = Latencies::new();
    }

    pub(super) fn latency(&self, settled: bool) -> Latency {
        let Latencies { sketch, sum, elements, .. } =
            if settled && self.since_launch.elements > 0.0 { &self.since_launch } else { &self.whole_run };
        let at = |share| Seconds(sketch.quantile(share).ok().flatten().unwrap_or(0.0));
        Latency { mean: *sum / elements.max(f64::MIN_POSITIVE), p50: at(0.5), p95: at(0.95), p99: at(0.99) }
    }
}

impl Latencies {
    fn new() -> Self {
        Self { sketch: DDSketch::new(Config::new(0.005, 8192, 1e-9)), sum: Seconds::ZERO, elements: 0.0, scale: 1024.0 }
    }

    fn add(&mut self, latency: Seconds, elements: f64) {
        self.sum += latency * elements;
        self.elements += elements;
        let weight = (elements * self.scale).ceil() as u64;
        if weight > 0 {
            self.sketch.add_with_count(latency.0, weight);
        }
    }
}
