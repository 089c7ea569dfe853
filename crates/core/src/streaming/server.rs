//! What the two ways of running a stream have in common.

use super::queues::Queues;
use crate::engine::Cluster;
use crate::pool::Supply;
use crate::record::Reading;
use crate::services::Services;
use crate::units::Instant;

/// What moves elements through the queues. Within a step, the traffic, the workers and the services stay as they are.
pub(crate) trait Server<'a>: Supply {
    /// A watermark within this share of a window's period fires it.
    const NEAR_ENOUGH: f64;
    fn new(queues: Queues<'a>, cluster: &mut Cluster) -> Self;
    fn queues(&self) -> &Queues<'a>;
    fn queues_mut(&mut self) -> &mut Queues<'a>;
    /// Returns when the step ends, which is by the next firing and by the next change of any other kind: `ends_by`.
    /// `disturbed` is whether workers or services have changed.
    fn begin_step(
        &mut self,
        cluster: &mut Cluster,
        services: &mut Services,
        disturbed: bool,
        now: Instant,
        ends_by: (Instant, Instant),
    ) -> Instant;
    /// Brings the queues up to `now`, which may be before the step was to end.
    fn end_step(&mut self, cluster: &mut Cluster, now: Instant);
    /// Source elements that are in no queue's line, and not yet out of the pipeline.
    fn in_bundles(&self) -> f64 {
        0.0
    }
    /// Its next event within the step, and the handling of it.
    fn due(&self) -> Instant {
        Instant::NEVER
    }
    fn serve(&mut self, _: &mut Cluster, _now: Instant) {}
    /// Adds what has happened since the step began.
    fn read(&self, _reading: &mut Reading) {}
}
