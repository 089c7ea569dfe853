//! What has gone into a streaming job and come out of it, and how long that took.

use rand::RngExt;
use sketches_ddsketch::{Config, DDSketch};

use super::elements::Elements;
use super::queue::Queue;
use crate::ids::{Id, StageId};
use crate::pipeline::Stage;
use crate::random::Rng;
use crate::units::{Instant, Rate};
use crate::{Bytes, Job, Latency, Seconds};

/// Unfinished elements are counted in parts of at most one in this many of all that have arrived.
const PARTS: f64 = 1000.0;

pub(super) struct Tally {
    pub totals: Totals,
    /// By stage: the most threads at once, the most values in a bundle, and the longest bundle.
    pub peaks: Vec<Peaks>,
    /// By stage, on the way through it.
    waits: Vec<KeyWaits>,
    retry_delay: Seconds,
    whole_run: Latencies,
    since_launch: Latencies,
}

/// Waits of single keys, which a queue of many keys does not show.
#[derive(Clone, Copy, Default)]
struct KeyWaits {
    /// For batches to fill.
    filling: Seconds,
    /// The chance that an element finds its key held by a bundle that has failed.
    blocked: f64,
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
    pub(super) fn new(stages: &[Stage], queues: &[Queue], job: &Job, elements: f64) -> Self {
        let weight = f64::min(1024.0, 1e17 / elements);
        let (mut waits, mut blocked) = (vec![KeyWaits::default(); stages.len()], vec![0.0; stages.len()]);
        for queue in queues.iter().filter(|queue| queue.windows.is_none()) {
            let failures = Rate(queue.stage.input.values * queue.share / queue.keys * queue.per_value.hazard);
            blocked[queue.stage_id] += queue.share * failures.over(job.model.retry_delay).min(1.0);
        }
        for (id, stage) in StageId::zip(stages) {
            // Behind a window, latency counts from its firing.
            let before = if stage.windowing.is_some() { 0.0 } else { waits[id].blocked };
            let own = KeyWaits {
                filling: waits[id].filling + stage.filling + stage.until_visible,
                blocked: (before + blocked[id]).min(1.0),
            };
            waits[id] = own;
            for &(to, _) in &stage.feeds {
                waits[to] = KeyWaits {
                    filling: waits[to].filling.max(own.filling),
                    blocked: waits[to].blocked.max(own.blocked),
                };
            }
        }
        Self {
            totals: Totals { stages: vec![Processed::default(); stages.len()], ..Totals::default() },
            peaks: vec![Peaks::default(); stages.len()],
            waits,
            retry_delay: job.model.retry_delay,
            whole_run: Latencies::new(weight),
            since_launch: Latencies::new(weight),
        }
    }

    /// Counts source elements as out of the pipeline, after this long on average but for their keys' waits.
    pub(super) fn leave(&mut self, stage: StageId, source: f64, latency: Seconds) {
        self.totals.done += source;
        let KeyWaits { filling, blocked } = self.waits[stage];
        self.totals.latency += (latency + (filling + self.retry_delay * blocked) / 2.0) * source;
    }

    /// Draws the waits of its keys for an element that leaves from this stage.
    pub(super) fn key_waits(&self, stage: StageId, rng: &mut Rng) -> Seconds {
        let (KeyWaits { filling, blocked }, luck) = (self.waits[stage], rng.random::<f64>());
        if luck < blocked {
            filling * rng.random::<f64>() + self.retry_delay * (luck / blocked)
        } else {
            filling * ((luck - blocked) / (1.0 - blocked))
        }
    }

    pub(super) fn sample(&mut self, Sample { latency, source }: Sample) {
        self.whole_run.add(latency, source);
        self.since_launch.add(latency, source);
    }

    /// The launch has lasted until now.
    pub(super) fn forget_launch(&mut self) {
        self.since_launch = Latencies::new(self.since_launch.weight);
    }

    /// The `unfinished` elements count with the time that they have waited by `now`.
    pub(super) fn latency<'a>(
        &self,
        settled: bool,
        unfinished: impl Iterator<Item = &'a Elements>,
        now: Instant,
    ) -> Latency {
        let mut all =
            if settled && self.since_launch.elements > 0.0 { &self.since_launch } else { &self.whole_run }.clone();
        for run in unfinished {
            let parts = (PARTS * run.source / self.totals.arrived).ceil();
            for part in 0..parts as u32 {
                all.add(now - (run.from + (run.to - run.from) * ((f64::from(part) + 0.5) / parts)), run.source / parts);
            }
        }
        let Latencies { sketch, sum, elements, .. } = all;
        let at = |share| Seconds(sketch.quantile(share).ok().flatten().unwrap_or(0.0));
        Latency { mean: sum / elements.max(f64::MIN_POSITIVE), p50: at(0.5), p95: at(0.95), p99: at(0.99) }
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
