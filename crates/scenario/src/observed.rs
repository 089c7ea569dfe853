//! Real runs: the figures that were read off them, and what Cloud Monitoring saw of a stream over time.

use std::collections::BTreeMap;

use dfsim_core::{Bytes, Seconds};
use indexmap::IndexMap;
use serde::Serialize;

use crate::error::{Checked, Error, Problem};
use crate::field::Field;
use crate::monitoring::Series;
use crate::node::Node;
use crate::scenario::Scenario;
use crate::set::Set;
use crate::words::Outcome;

/// A real run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub name: Option<String>,
    pub set: Set,
    pub duration: Option<Seconds>,
    pub vcpu_hours: Option<f64>,
    pub cost: Option<f64>,
    pub compute_units_per_hour: Option<f64>,
    pub peak_memory: Option<Bytes>,
    /// Elements a second.
    pub throughput: Option<f64>,
    pub cpu_utilization: Option<f64>,
    /// The peak.
    pub workers: Option<f64>,
    /// By step name.
    pub wall_time: IndexMap<String, Seconds>,
    /// Whether it ran out of memory, where it says.
    pub died: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Workers,
    Vcpus,
    CpuUtilization,
    /// Bytes, on the fullest VM.
    Memory,
    BacklogElements,
    /// Seconds.
    Freshness,
    ComputeUnitsPerHour,
}

impl Metric {
    pub fn name(self) -> &'static str {
        match self {
            Self::Workers => "workers",
            Self::Vcpus => "vCPUs",
            Self::CpuUtilization => "CPU use",
            Self::Memory => "memory",
            Self::BacklogElements => "backlog",
            Self::Freshness => "freshness",
            Self::ComputeUnitsPerHour => "compute units",
        }
    }
}

/// One metric of a running stream. Its times count from the start of the traffic.
#[derive(Clone, Debug, PartialEq)]
pub struct Watched {
    pub metric: Metric,
    pub points: Vec<(Seconds, f64)>,
}

/// By the end of a metric's type. Of two for one figure, the first is used.
const METRICS: [(&str, Metric); 13] = [
    ("job/current_num_vcpus", Metric::Vcpus),
    ("job/active_worker_instances", Metric::Workers),
    ("job/target_worker_instances", Metric::Workers),
    ("job/aggregated_worker_utilization", Metric::CpuUtilization),
    ("instance/cpu/utilization", Metric::CpuUtilization),
    ("worker/memory/bytes_used", Metric::Memory),
    ("memory/balloon/ram_used", Metric::Memory),
    ("subscription/num_undelivered_messages", Metric::BacklogElements),
    ("job/backlog_elements", Metric::BacklogElements),
    ("subscription/oldest_unacked_message_age", Metric::Freshness),
    ("job/system_lag", Metric::Freshness),
    ("job/data_watermark_age", Metric::Freshness),
    ("job/total_secu_usage", Metric::ComputeUnitsPerHour),
];

impl Scenario {
    pub fn observed(&self) -> Result<Vec<Observed>, Error> {
        let runs = self.document.root().list("observed").map(|run| self.observed_run(run));
        runs.collect::<Checked<_>>().map_err(|problem| self.locate(problem))
    }

    /// The series in the `monitoring` files of the observed run at this place. They are set against the traffic by their
    /// dates, or if that has none, from their first point.
    pub fn watched(&self, place: usize) -> Result<Vec<Watched>, Error> {
        let Some(files) = self.document.root().list("observed").nth(place).and_then(|run| run.get("monitoring")) else {
            return Ok(Vec::new());
        };
        let (job, mut all) = (self.job()?, Vec::new());
        let refuse = |problem: Problem| self.locate(problem.at(&files.origin));
        if !job.is_streaming() {
            return Err(refuse(
                Problem::plain("`monitoring` is for a streaming job")
                    .help("for a batch job, state its `duration` and the like"),
            ));
        }
        for file in files.each() {
            all.extend(self.document.source.monitoring(file.as_text()).map_err(|it| self.locate(it.at(&file.origin)))?);
        }
        let figures = by_metric(&all).map_err(refuse)?;
        let first = figures.values().filter_map(|points| points.keys().next()).min().map_or(0.0, |&first| first as f64);
        let start = self.clock().and_then(|clock| clock.utc).unwrap_or(first);
        let watched = figures.into_iter().map(|(metric, points)| {
            let points = points.into_iter().map(|(at, value)| (Seconds(at as f64 - start), value));
            match points.filter(|&(at, _)| at >= Seconds::ZERO && at <= job.duration()).collect::<Vec<_>>() {
                points if points.is_empty() => Err(refuse(
                    Problem::plain("a series has no point in the time of the traffic")
                        .help("fetch both for the same interval"),
                )),
                points => Ok(Watched { metric, points }),
            }
        });
        watched.collect()
    }

    fn observed_run(&self, run: Field) -> Checked<Observed> {
        if run.entries().all(|(key, _)| matches!(key, "name" | "set")) {
            let problem = run.problem("this observed run holds no measurement");
            return Err(problem.help("add what the real job showed, such as `duration = \"42 min\"`"));
        }
        let wall_time = |(step, time): (&str, &Node)| {
            self.document.steps.find(step).map_err(|problem| problem.key_of(&time.origin))?;
            Ok((step.to_owned(), Seconds(time.as_number())))
        };
        Ok(Observed {
            name: run.stated("name").map(str::to_owned),
            set: self.set(&run.child("set"))?,
            duration: run.stated("duration"),
            vcpu_hours: run.stated("vcpu_hours"),
            cost: run.stated("cost"),
            compute_units_per_hour: run.stated("compute_units_per_hour"),
            peak_memory: run.stated("peak_memory"),
            throughput: run.stated("throughput"),
            cpu_utilization: run.stated("cpu_utilization"),
            workers: run.stated("workers"),
            wall_time: run.child("wall_time").entries().map(wall_time).collect::<Checked<_>>()?,
            died: run.stated("outcome").map(|outcome: Outcome| outcome == Outcome::OutOfMemory),
        })
    }
}

/// Each figure by the minute, with its series put together.
fn by_metric(all: &[Series]) -> Checked<BTreeMap<Metric, BTreeMap<i64, f64>>> {
    if let Some(other) = all.iter().find(|series| METRICS.iter().all(|(kind, _)| !series.metric.kind.ends_with(kind))) {
        let known: Vec<_> = METRICS.iter().map(|(kind, _)| *kind).collect();
        return Err(Problem::plain(format!("dfsim cannot fit to {}", other.metric.kind))
            .help(format!("it takes {}", known.join(", "))));
    }
    for label in ["job_id", "subscription_id"] {
        let mut values =
            all.iter().filter_map(|series| series.metric.labels.get(label).or(series.resource.labels.get(label)));
        if let Some((one, other)) = values.next().and_then(|one| Some((one, values.find(|other| *other != one)?))) {
            return Err(Problem::plain(format!("the series are of both {one} and {other}"))
                .help(format!("filter them by `{label}`")));
        }
    }
    let mut figures = BTreeMap::new();
    for (kind, metric) in METRICS {
        // By minute and then by resource, since a worker's containers and a job's stages add up.
        let mut parts = BTreeMap::<_, BTreeMap<_, f64>>::new();
        for series in all.iter().filter(|series| series.metric.kind.ends_with(kind)) {
            let by_minute: BTreeMap<_, _> = match metric {
                Metric::ComputeUnitsPerHour => {
                    series.increases().map(|it| (it.end / 60, it.value * 3600.0 / (it.end - it.start) as f64)).collect()
                }
                _ => series.points.iter().map(|it| (it.end / 60, it.value)).collect(),
            };
            for (minute, value) in by_minute {
                let part = parts.entry(minute * 60).or_default().entry(&series.resource).or_default();
                *part = if metric == Metric::Freshness { part.max(value) } else { *part + value };
            }
        }
        let whole = |values: Vec<f64>| match metric {
            Metric::CpuUtilization => values.iter().sum::<f64>() / values.len() as f64,
            Metric::Memory | Metric::Freshness => values.into_iter().fold(0.0, f64::max),
            _ => values.iter().sum(),
        };
        if !parts.is_empty() {
            figures
                .entry(metric)
                .or_insert(parts.into_iter().map(|(at, parts)| (at, whole(parts.into_values().collect()))).collect());
        }
    }
    Ok(figures)
}
