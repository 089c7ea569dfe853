//! The four figures that a sweep charts, and how a point shows in each.

use dfsim_core::Run;
use dfsim_study::spread::{Band, Spread};
use dfsim_study::target::{cost, gpu_fill};

use super::view::{View, throughput, time};
use crate::chart::{Axis, Point, Rule, Scale, Unit};
use crate::run::trouble;

/// What one chart shows.
pub(super) struct Measure {
    pub(super) name: &'static str,
    pub(super) title: &'static str,
    pub(super) axis: Axis,
    pub(super) note: &'static str,
    /// None where the run gives no figure that means anything.
    value: fn(&Run) -> Option<f64>,
    target: Option<f64>,
    /// For a kind of memory: what there is.
    pub(super) limit: Option<fn(&Run) -> Option<f64>>,
}

pub(super) fn measures(view: &View) -> [Measure; 4] {
    let target = view.scenario.target();
    let measure = |name, title, label, unit, note, value, target| Measure {
        name,
        title,
        axis: Axis::new(label, unit).scale(Scale::Wide),
        note,
        value,
        target,
        limit: None,
    };
    let note =
        "Dashed lines are each machine's limit. A cross is a run that ran out of memory, at what it would have needed.";
    let memory =
        measure("memory", "Memory per VM", "Peak memory", Unit::Size, note, |run| Some(run.memory.needed.0), None);
    let memory = Measure { limit: Some(|run| Some(run.memory.limit.0)), ..memory };
    if view.streaming {
        let capacity = "The highest steady rate that the pool sustains, at its largest size.";
        let input = view
            .sweep
            .points
            .iter()
            .filter_map(|point| Some(point.result.as_ref().ok()?.streaming.as_ref()?.input_per_s));
        let input = input.map(|rate| (rate, rate)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let input = input.filter(|(least, most)| *most <= least * 1.01).map(|(least, _)| least);
        let latency =
            "99% of elements finish within this time. A cross is a run that falls behind or runs out of memory.";
        let cost_note = "Dataflow's bill. A cross is a run that does not keep up or runs out of memory, and is billed all the same.";
        [
            memory,
            measure(
                "throughput",
                "Capacity",
                "Capacity",
                Unit::Rate,
                capacity,
                |run| throughput(run).filter(|&rate| rate > 0.0),
                input,
            ),
            measure(
                "latency",
                "Latency",
                "p99 latency",
                Unit::Time,
                latency,
                |run| run.failure.is_none().then(|| time(run)),
                target.max_latency.map(|most| most.0),
            ),
            measure(
                "cost",
                "Cost per hour",
                "Cost per hour",
                Unit::Usd,
                cost_note,
                |run| Some(cost(run)),
                target.max_cost,
            ),
        ]
    } else {
        let rate = "Source elements a second, over the whole job.";
        let duration = "From submission to the end, with start-up and shutdown.";
        [
            memory,
            measure(
                "throughput",
                "Throughput",
                "Throughput",
                Unit::Rate,
                rate,
                |run| throughput(run).filter(|_| run.outcome.works()),
                None,
            ),
            measure(
                "duration",
                "Duration",
                "Duration",
                Unit::Time,
                duration,
                |run| run.outcome.works().then(|| time(run)),
                target.deadline.map(|most| most.0),
            ),
            measure(
                "cost",
                "Cost of a run",
                "Cost",
                Unit::Usd,
                "Dataflow's bill.",
                |run| run.outcome.works().then(|| cost(run)),
                target.max_cost,
            ),
        ]
    }
}

/// Empty unless some point has GPUs.
pub(super) fn of_gpus(view: &View) -> Vec<Measure> {
    let memory = Measure {
        name: "gpu-memory",
        title: "Memory per GPU",
        axis: Axis::new("GPU memory", Unit::Size),
        note: "The dashed line is what a GPU has. A cross is a run that ran out of it, at what it would have needed.",
        value: |run| Some(run.gpu?.memory_needed.0),
        target: None,
        limit: Some(|run| Some(run.gpu?.memory_limit.0)),
    };
    let busy = Measure {
        name: "gpu-use",
        title: "GPU use",
        axis: Axis::new("Busy GPUs", Unit::Share),
        note: "The busy share of the GPU time paid for, start-up included.",
        value: |run| run.gpu.filter(|_| run.failure.is_none()).map(|gpu| gpu.utilization),
        target: None,
        limit: None,
    };
    let has_gpus = view.sweep.points.iter().any(|point| point.result.as_ref().is_ok_and(|run| run.gpu.is_some()));
    if has_gpus { vec![memory, busy] } else { Vec::new() }
}

impl Measure {
    pub(super) fn point(&self, x: f64, swept: &dfsim_study::sweep::Point) -> Point {
        let Ok(run) = &swept.result else { return Point::missing(x, "Refused") };
        let y = (self.value)(run);
        let failure = match self.name {
            "memory" => trouble(run).filter(|_| run.oom_kills > 0),
            "gpu-memory" | "gpu-use" if run.gpu.is_none() => Some("No GPU"),
            "gpu-memory" => trouble(run).filter(|_| gpu_fill(run) > 1.0),
            "throughput" if run.streaming.is_some() && y.is_some() => None,
            _ => trouble(run),
        };
        let failure = failure.or(y.is_none().then_some("No limit found"));
        let limit = self.limit.and_then(|limit| limit(run)).map(|limit| format!("limit {}", Unit::Size.show(limit)));
        let band = swept.spread.as_ref().and_then(|spread| self.band(spread));
        let band =
            band.map(|band| format!("90% from {} to {}", self.axis.unit.show(band.p5), self.axis.unit.show(band.p95)));
        let note = limit.into_iter().chain(band).collect::<Vec<_>>().join(", ");
        Point { y, failure, ..Point::new(x, 0.0).note(note) }
    }

    pub(super) fn band(&self, spread: &Spread) -> Option<Band> {
        match (self.name, spread.latency_p99_s) {
            ("memory", _) => spread.memory_needed_bytes,
            ("throughput", None) => spread.throughput_per_s,
            ("duration", _) => spread.duration_s,
            ("latency", latency) => latency,
            ("cost", _) => spread.cost_per_hour_usd.or(spread.cost_usd),
            _ => None,
        }
    }

    pub(super) fn rule(&self, rule: fn(f64, String) -> Rule) -> Option<Rule> {
        let name = if self.name == "throughput" { "Mean input" } else { "Target" };
        self.target.map(|value| rule(value, format!("{name}: {}", self.axis.unit.show(value))))
    }
}
