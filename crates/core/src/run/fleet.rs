//! What a simulation of several jobs found. Its moments are on the clock that they share.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Run, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Together {
    /// In the order of the jobs. A run's own moments count from its submission.
    pub runs: Vec<Run>,
    /// By job: the vCPUs that it holds from each moment on.
    pub vcpus: Vec<Vec<(Seconds, u32)>>,
    pub services: BTreeMap<String, Vec<ServiceLoad>>,
}

/// What a service gets from all its callers, from a moment on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ServiceLoad {
    #[serde(rename = "at_s")]
    pub at: Seconds,
    pub elements_per_s: f64,
    /// Of its tightest limit. Zero if it has none.
    pub share: f64,
}
