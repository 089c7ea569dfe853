//! What can be read off a real run, and the same figure of a simulated one.

use std::fmt;

use dfsim_core::{Cause, Failure, Run};
use dfsim_scenario::Observed;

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
}

impl Measure {
    /// Each that the run states, with its value in the base unit. `steps` are the job's.
    pub fn observed(run: &Observed, steps: &indexmap::IndexSet<String>) -> Vec<(Self, f64)> {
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
            Self::WallTime(index, name) => {
                let mut steps = run.steps.get(*index).into_iter().chain(&run.steps);
                steps.find(|step| step.name == *name).map_or(0.0, |step| step.wall_time.0)
            }
        }
    }

    /// Whether the run's figure means anything. That of a job that died early would match a short real run.
    pub(super) fn holds_for(&self, run: &Run) -> bool {
        let only_slow = |failure: &Failure| match run.streaming {
            Some(_) => run.oom_kills == 0,
            None => failure.cause == Cause::Cancelled,
        };
        *self == Self::PeakMemory || run.failure.as_ref().is_none_or(only_slow)
    }

    /// The scale on which errors are compared: a difference of 0.01 is one of 1%.
    /// The offsets keep what is only known roughly from ruling a fit: a step of no time, an autoscaler's exact peak.
    pub(super) fn scaled(&self, value: f64) -> f64 {
        match self {
            Self::WallTime(..) => (value + 5.0).ln(),
            Self::CpuUtilization => (value + 0.05).ln(),
            Self::Workers => (value + 1.0).ln() / 3.0,
            _ => value.max(1e-12).ln(),
        }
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
            Self::WallTime(_, step) => return write!(f, "wall_time.{step}"),
        })
    }
}

impl serde::Serialize for Measure {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
