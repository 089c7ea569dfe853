//! What all the workers of a pool go by. Nothing changes it while they run.

use super::shape::Shape;
use crate::Job;
use crate::ids::PoolId;
use crate::pipeline::Stage;

pub(crate) struct Spec<'a> {
    pub job: &'a Job,
    pub stages: &'a [Stage],
    pub pool: PoolId,
    pub shape: Shape,
    /// Memory never runs out and GC costs nothing: the run that finds how much memory is needed.
    pub unlimited_memory: bool,
}
