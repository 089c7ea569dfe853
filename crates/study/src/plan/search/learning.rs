//! What a simulated pool teaches the search about those like it.

use dfsim_core::{Bytes, Cause, Outcome, Run, Seconds};
use dfsim_scenario::Target;

use super::{Lesson, Pressure, Search};
use crate::backlog::too_far_behind;
use crate::plan::estimate::Footprint;
use crate::plan::space::{Shape, Space};
use crate::target::{cost, peak_vcpus, recovers_late, recovery_share};

impl Search<'_> {
    pub(in crate::plan) fn pressure(&self, run: &Run, place: Option<(usize, usize)>) -> Pressure {
        let target = &self.lab.target;
        let time = match &run.streaming {
            None if !run.outcome.works() => 1.5,
            None => run.duration / target.deadline.unwrap_or(Seconds::DAY * 10.0),
            Some(_) => {
                let estimate = |(shape, size): (usize, usize)| {
                    self.estimate(&self.space.shapes[shape], self.space.sizes[size], run.worker.memory, 0.0).0
                };
                streaming_load(target, run, place.map_or(run.cpu_utilization, estimate))
            }
        };
        [time, run.memory.fill() / (1.0 - target.memory_headroom), cost(run) / target.max_cost.unwrap_or(f64::INFINITY)]
    }

    pub(super) fn learn(&mut self, (index, size): (usize, usize), run: &Run) {
        let (shape, workers) = (&self.space.shapes[index], self.space.sizes[size]);
        let variant = self.space.parts(shape).1;
        let cause = run.failure.as_ref().map(|failure| failure.cause);
        let starved = run.oom_kills > 0 || matches!(cause, Some(Cause::OutOfMemory | Cause::GcThrashing));
        let pressure = self.pressure(run, Some((index, size)))[0];
        let overhead = if run.streaming.is_some() { 0.0 } else { run.overhead.0 };
        let (time, price) = self.estimate(shape, workers, run.worker.memory, overhead);
        let (pace, paid) = match (&run.streaming, cause) {
            (Some(_), _) => {
                (pressure, cost(run) * (1.0 - run.cost_usd.streaming_engine / run.cost_usd.total.max(1e-12)))
            }
            (None, None) => (run.duration.0 - overhead, cost(run) - run.cost_usd.shuffle),
            // It was cancelled, so it would have taken longer still.
            (None, _) => ((run.duration.0 * 1.5).max(time), price),
        };
        let informative = !starved && matches!(cause, None | Some(Cause::Cancelled));
        let ratio = |measured: f64, estimated: f64| if estimated > 0.0 { measured / estimated } else { 1.0 };
        let lesson = Lesson {
            distance: 0.0,
            time: ratio(pace, time),
            cost: ratio(paid, price),
            overhead,
            vcpus: f64::from(workers * run.worker.vcpus),
        };

        // A pool that is late with capacity to spare is so for another reason, such as an autoscaler that lags.
        let puzzling = run.streaming.is_some()
            && run.outcome.works()
            && !recovers_late(&self.lab.target, run)
            && pressure > 1.0
            && time < if shape.autoscales { 0.95 } else { 0.7 };
        let own = &mut self.prospects[index];
        let over_quota = self.lab.target.max_vcpus.is_some_and(|quota| peak_vcpus(run) > f64::from(quota));
        if cause == Some(Cause::ServiceUnavailable) || over_quota {
            own.sizes.end = own.sizes.end.min(size);
        } else if cause == Some(Cause::DiskFull) {
            own.sizes.start = own.sizes.start.max(self.space.sizes.partition_point(|&size| size < workers * 2));
        } else if informative && pressure > 1.02 && run.memory.fill() < 0.8 {
            own.sizes.start = own.sizes.start.max(size + 1);
        }
        let (traits, pool, footprint) = (own.traits, shape.pool, Footprint::new(&variant.job, run));
        for (prospect, shape) in self.prospects.iter_mut().zip(&self.space.shapes) {
            let distance = distance(&prospect.traits, &traits);
            if distance <= prospect.footprint.0 {
                let need = |footprint: &Footprint| footprint.needed(shape) / footprint.usable;
                prospect.discount((need(&footprint) / need(&prospect.footprint.1)).powi(8));
                prospect.footprint = (distance, footprint);
            }
            if puzzling && shape.pool == pool {
                prospect.suspicion *= 1.0 + 0.1 / (1.0 + distance);
                prospect.discount(1.0);
            }
            if informative && distance <= prospect.lesson.distance {
                prospect.discount(
                    (lesson.time / prospect.lesson.time).min(1.0).powi(8) * (lesson.cost / prospect.lesson.cost),
                );
                prospect.lesson = Lesson { distance, ..lesson };
            } else if !informative && distance < 1.0 && (!starved || run.memory.fill() <= 1.0) {
                prospect.suspicion *= 1.0 + 0.1 * (1.0 - distance);
                prospect.discount(1.0);
            }
        }
    }
}

/// How near a streaming pool is to its limit, where 1 is at it. Only a pool that falls behind shows that exactly.
fn streaming_load(target: &Target, run: &Run, estimate: f64) -> f64 {
    let Some(stream) = &run.streaming else { return estimate };
    let lateness = stream.latency.p99 / target.max_latency.unwrap_or(Seconds::INFINITY);
    let behind = match too_far_behind(run) {
        // A guess at the slope: it processes all that arrives, so its throughput shows no shortfall.
        Some(worst) => 1.03 + 0.15 * (worst.backlog / target.backlog_limit()).ln(),
        None if run.outcome == Outcome::KeepsUp => 0.0,
        None => (stream.input_per_s / run.throughput_per_s.max(1e-9)).clamp(1.03, 100.0),
    };
    // A backlog clears at the spare capacity, so that part of the pool must grow as the time to recover must shrink.
    let used = estimate.min(0.99);
    let recovering = used + (1.0 - used) * recovery_share(target, run);
    let late = if lateness > 1.0 { (1.05 + 0.05 * lateness.ln()).max(estimate) } else { 0.0 };
    match behind.max(late).max(if recovers_late(target, run) { recovering } else { 0.0 }) {
        // Too low a guess costs one run; too high a guess would hide the smaller pools.
        0.0 if estimate > 1.0 => (run.cpu_utilization * 0.8).clamp(0.5, 0.8),
        0.0 => estimate.max(recovering),
        over => over,
    }
}

/// Scaled so that pools 1 apart are quite unlike.
pub(super) fn traits(space: &Space, shape: &Shape) -> [f64; 9] {
    let (hardware, machine) = (&space.hardware[shape.hardware], &space.hardware[shape.hardware].options.machine);
    let vcpus = f64::from(machine.vcpus);
    [
        0.6 * machine.speed.ln(),
        0.25 * vcpus.ln() - if machine.vcpus == 1 { 0.3 } else { 0.0 },
        0.6 * (f64::from(shape.threads) / vcpus).ln(),
        if hardware.custom { 0.0 } else { 0.05 * (machine.memory / Bytes::GIB / vcpus).ln() + 0.1 },
        if machine.cores == dfsim_core::Cores::Whole { 0.3 } else { 0.0 },
        if shape.single_process { 1.0 } else { 0.0 },
        shape.pool as u8 as f64 * 1.5,
        hardware.storage as f64,
        hardware.variant as f64 * 4.0,
    ]
}

pub(super) fn distance(a: &[f64; 9], b: &[f64; 9]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum()
}
