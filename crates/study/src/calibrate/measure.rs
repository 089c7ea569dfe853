//! What can be read off a real run, and the same figure of a simulated one.

use std::fmt;

use dfsim_core::{Cause, Failure, Run, Sample, Seconds};
use dfsim_scenario::{Metric, Observed, Watched};

#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    Duration,
    VcpuHours,
    Cost,
    ComputeUnits,
    PeakMemory,
    Throughput,
    CpuUtilization,
    Workers,
    /// Of the step at this index of the job, which has this name.
    WallTime(usize, String),
    /// Of a run that died: the memory that it needed, over that at which it dies. It is known only to be above 1.
    Overfill,
    /// A metric's mean between two times of the traffic.
    Stretch(Metric, Seconds, Seconds),
}

/// A run that died is fitted to need this much, so that it dies under any seed.
const OVERFILL: f64 = 1.15;
/// A series is fitted in so many stretches, of which the first is left out, since the real job had no launch then.
const STRETCHES: usize = 13;

impl Measure {
    /// Each that the run states, with its value in the base unit. `steps` are the job's.
    pub fn observed(run: &Observed, steps: &indexmap::IndexSet<String>) -> Vec<(Self, f64)> {
        // The other figures of a run that died are of a part of its work, and its peak is only where it stopped.
        if run.died == Some(true) {
            return vec![(Self::Overfill, OVERFILL)];
        }
        let figures = [
            (Self::Duration, run.duration.map(|time| time.0)),
            (Self::VcpuHours, run.vcpu_hours),
            (Self::Cost, run.cost),
            (Self::ComputeUnits, run.compute_units_per_hour),
            (Self::PeakMemory, run.peak_memory.map(|size| size.0)),
            (Self::Throughput, run.throughput),
            (Self::CpuUtilization, run.cpu_utilization),
            (Self::Workers, run.workers),
        ];
        let wall_time = |(name, time): (&String, &dfsim_core::Seconds)| {
            Some((Self::WallTime(steps.get_index_of(name)?, name.clone()), time.0))
        };
        let stated = figures.into_iter().filter_map(|(measure, value)| Some((measure, value?)));
        stated.chain(run.wall_time.iter().filter_map(wall_time)).collect()
    }

    /// A series as figures to fit to.
    pub(super) fn over_time(Watched { metric, points }: &Watched) -> Vec<(Self, f64)> {
        let mean = |points: &[(Seconds, f64)]| points.iter().map(|(_, value)| value).sum::<f64>() / points.len() as f64;
        if *metric == Metric::ComputeUnitsPerHour {
            return vec![(Self::ComputeUnits, mean(points))];
        }
        let stretches: Vec<_> = points.chunks(points.len().div_ceil(STRETCHES)).collect();
        let figure = |it: &&[(Seconds, f64)]| (Self::Stretch(*metric, it[0].0, it[it.len() - 1].0), mean(it));
        stretches.iter().skip(usize::from(stretches.len() > 3)).map(figure).collect()
    }

    pub fn of(&self, run: &Run) -> f64 {
        match self {
            Self::Duration => run.duration.0,
            Self::VcpuHours => run.usage.vcpu_hours,
            Self::Cost => run.cost_usd.total,
            Self::ComputeUnits => run.usage.compute_units / ((run.duration - run.overhead) / dfsim_core::Seconds::HOUR),
            // A VM that died stopped short of its peak.
            Self::PeakMemory if run.oom_kills > 0 => run.memory.needed.0,
            Self::PeakMemory => run.memory.peak.0,
            Self::Throughput => run.throughput_per_s,
            Self::CpuUtilization => run.cpu_utilization,
            Self::Workers => run.workers_peak.into(),
            Self::Overfill => run.memory.fill(),
            Self::Stretch(metric, from, to) => {
                let place = |at: Seconds| {
                    run.timeline.partition_point(|it| it.at < at + run.overhead).min(run.timeline.len() - 1)
                };
                let samples = &run.timeline[place(*from)..=place(*to)];
                samples.iter().map(|sample| simulated(*metric, sample, run)).sum::<f64>() / samples.len() as f64
            }
            Self::WallTime(index, name) => {
                let mut steps = run.steps.get(*index).into_iter().chain(&run.steps);
                steps.find(|step| step.name == *name).map_or(0.0, |step| step.wall_time.0)
            }
        }
    }

    pub(super) fn is_of_cpu_use(&self) -> bool {
        matches!(self, Self::CpuUtilization | Self::Stretch(Metric::CpuUtilization, ..))
    }

    /// Or how much work it does.
    pub(super) fn shows_the_pool(&self) -> bool {
        matches!(
            self,
            Self::Workers
                | Self::VcpuHours
                | Self::Cost
                | Self::WallTime(..)
                | Self::Stretch(Metric::Workers | Metric::Vcpus, ..)
        )
    }

    pub(super) fn is_of_memory(&self) -> bool {
        matches!(self, Self::PeakMemory | Self::Overfill | Self::Stretch(Metric::Memory, ..))
    }

    /// Whether the run's figure means anything. That of a job that died early would match a short real run.
    pub(super) fn holds_for(&self, run: &Run) -> bool {
        let only_slow = |failure: &Failure| match run.streaming {
            Some(_) => run.oom_kills == 0,
            None => failure.cause == Cause::Cancelled,
        };
        matches!(self, Self::PeakMemory | Self::Overfill) || run.failure.as_ref().is_none_or(only_slow)
    }

    /// The scale on which errors are compared: a difference of 0.01 is one of 1%.
    /// The offsets keep what is only known roughly from ruling a fit: a step of no time, an autoscaler's exact peak.
    pub(super) fn scaled(&self, value: f64) -> f64 {
        match self {
            Self::WallTime(..) => (value + 5.0).ln(),
            Self::CpuUtilization => (value + 0.05).ln(),
            Self::Workers => (value + 1.0).ln() / 3.0,
            Self::Overfill => value.clamp(1e-12, OVERFILL).ln() * 4.0,
            // One stretch of a real stream is noisy. Its backlog swings by orders of magnitude, and never reads as zero.
            Self::Stretch(Metric::Workers | Metric::Vcpus, ..) => (value + 1.0).ln() / 4.0,
            Self::Stretch(Metric::CpuUtilization, ..) => (value + 0.05).ln() / 2.0,
            Self::Stretch(Metric::BacklogElements, ..) => (value + 1e5).ln() / 20.0,
            Self::Stretch(Metric::Freshness, ..) => (value + 60.0).ln() / 10.0,
            Self::Stretch(..) => value.max(1.0).ln() / 2.0,
            _ => value.max(1e-12).ln(),
        }
    }
}

/// What Cloud Monitoring would show at one moment of a run.
pub(super) fn simulated(metric: Metric, sample: &Sample, run: &Run) -> f64 {
    match metric {
        Metric::Workers => sample.workers,
        Metric::Vcpus => sample.workers * f64::from(run.worker.vcpus),
        Metric::CpuUtilization => sample.cpu_utilization,
        Metric::Memory => sample.memory.iter().map(|part| part.0).sum(),
        Metric::BacklogElements => sample.backlog_elements,
        Metric::Freshness => sample.backlog.0,
        Metric::ComputeUnitsPerHour => Measure::ComputeUnits.of(run),
    }
}

/// Its key in `[[observed]]`.
impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Duration => "duration",
            Self::VcpuHours => "vcpu_hours",
            Self::Cost => "cost",
            Self::ComputeUnits => "compute_units_per_hour",
            Self::PeakMemory => "peak_memory",
            Self::Throughput => "throughput",
            Self::CpuUtilization => "cpu_utilization",
            Self::Workers => "workers",
            Self::Overfill => "outcome",
            Self::Stretch(metric, from, _) => return write!(f, "{} from {from}", metric.name()),
            Self::WallTime(_, step) => return write!(f, "wall_time.{step}"),
        })
    }
}

impl serde::Serialize for Measure {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
