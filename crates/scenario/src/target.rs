//! What a job must achieve.

use dfsim_core::{Job, Seconds};

use crate::field::Field;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub deadline: Option<Seconds>,
    /// USD a run; in streaming, an hour.
    pub max_cost: Option<f64>,
    /// Of the 99th percentile.
    pub max_latency: Option<Seconds>,
    /// As stated. [`Target::backlog_limit`] has the default.
    pub max_backlog: Option<Seconds>,
    pub max_recovery: Option<Seconds>,
    pub max_vcpus: Option<u32>,
    /// The share of memory kept free.
    pub memory_headroom: f64,
    /// The share of the draws that must meet the target; 0 judges only the scenario's own figures.
    pub confidence: f64,
}

impl Target {
    pub(crate) fn read(root: Field) -> Self {
        let table = root.child("target");
        Self {
            deadline: table.stated("deadline"),
            max_cost: table.stated("max_cost"),
            max_latency: table.stated("max_latency"),
            max_backlog: table.stated("max_backlog"),
            max_recovery: table.stated("max_recovery"),
            max_vcpus: table.stated("max_vcpus"),
            memory_headroom: table.value("memory_headroom"),
            confidence: table.value("confidence"),
        }
    }

    /// The furthest that its own traffic may leave a stream behind. A stated latency takes the usual limit's place.
    pub fn backlog_limit(&self) -> Seconds {
        self.max_backlog.unwrap_or(if self.max_latency.is_some() { Seconds::INFINITY } else { Job::USUAL_MAX_BACKLOG })
    }
}
