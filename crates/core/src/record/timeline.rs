//! Series for charts: a bounded number of samples, merged in pairs when full.

use super::Activity;
use crate::units::Instant;
use crate::{Bytes, Sample, Seconds};

const MOST_SAMPLES: usize = 400;
const FIRST_INTERVAL: Seconds = Seconds(0.5);

/// Totals since submission, and levels at one instant. Means come from differences of totals, so nothing aliases.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    pub at: Instant,
    pub activity: Activity,
    pub worker_seconds: f64,
    pub vcpu_seconds: f64,
    /// Each GPU counts for the calls that it can run at once.
    pub gpu_seconds: f64,
    pub arrived: f64,
    /// Latency summed over finished elements, and their number.
    pub latency: (Seconds, f64),
    pub threads: f64,
    pub memory: [Bytes; 5],
    pub machine_memory: Bytes,
    pub backlog_elements: f64,
    pub backlog: Seconds,
}

pub(crate) struct Timeline {
    interval: Seconds,
    readings: Vec<Reading>,
}

impl Timeline {
    pub(crate) fn new() -> Self {
        Self { interval: FIRST_INTERVAL, readings: Vec::new() }
    }

    pub(crate) fn due(&self) -> Instant {
        Instant::START + self.interval * (self.readings.len() + 1) as f64
    }

    pub(crate) fn push(&mut self, reading: Reading) {
        self.readings.push(reading);
        if self.readings.len() == MOST_SAMPLES {
            self.readings = self.readings.chunks(2).map(|pair| merge(pair[0], pair[1])).collect();
            self.interval = self.interval * 2.0;
        }
    }

    pub(crate) fn finish(mut self, last: Reading) -> Vec<Sample> {
        // A sliver of an interval would be all noise, so it joins the one before.
        let sliver = self.readings.pop_if(|before| last.at - before.at < self.interval / 2.0);
        self.readings.push(sliver.map_or(last, |before| merge(before, last)));
        let (mut before, mut latency) = (Reading::default(), Seconds::ZERO);
        let next = |reading: Reading| {
            let mut sample = sample(&std::mem::replace(&mut before, reading), &reading);
            // Elements are counted out in steps, which can be longer than a sample.
            if sample.latency == Seconds::ZERO && sample.throughput_per_s > 0.0 {
                sample.latency = latency;
            }
            latency = sample.latency;
            sample
        };
        self.readings.into_iter().map(next).collect()
    }
}

fn merge(first: Reading, second: Reading) -> Reading {
    let total = |reading: &Reading| reading.memory.iter().copied().sum::<Bytes>();
    let fuller = if total(&first) > total(&second) { &first } else { &second };
    Reading {
        memory: fuller.memory,
        machine_memory: fuller.machine_memory,
        backlog: first.backlog.max(second.backlog),
        ..second
    }
}

fn sample(from: &Reading, to: &Reading) -> Sample {
    let ratio = |part: f64, whole: f64| if whole > 0.0 { (part / whole).max(0.0) } else { 0.0 };
    let mean = |total: fn(&Reading) -> f64| ratio(total(to) - total(from), (to.at - from.at).0);
    Sample {
        at: to.at.since_start(),
        workers: mean(|reading| reading.worker_seconds),
        threads: to.threads,
        busy_threads: mean(|reading| reading.activity.threads),
        cpu_utilization: ratio(mean(|reading| reading.activity.vcpus), mean(|reading| reading.vcpu_seconds)).min(1.0),
        gpu_utilization: ratio(mean(|reading| reading.activity.gpus), mean(|reading| reading.gpu_seconds)).min(1.0),
        throughput_per_s: mean(|reading| reading.activity.elements),
        memory: to.memory,
        machine_memory: to.machine_memory,
        input_per_s: mean(|reading| reading.arrived),
        backlog_elements: to.backlog_elements,
        backlog: to.backlog,
        latency: Seconds(ratio((to.latency.0 - from.latency.0).0, to.latency.1 - from.latency.1)),
    }
}
