//! What batch and streaming each are to the engine, and what they act on.

use crate::billing::Cover;
use crate::pipeline::Stage;
use crate::pool::{Pools, Supply};
use crate::record::{Log, Reading};
use crate::services::Services;
use crate::units::{Instant, Rate};
use crate::{Bytes, Failure, Job, Outcome, Seconds, StreamingRun};

/// One job's workers, and the log of what happens to them.
pub(crate) struct Cluster<'a> {
    pub job: &'a Job,
    pub stages: &'a [Stage],
    pub pools: Pools<'a>,
    pub log: Log,
}

pub(crate) trait Workload: Supply {
    /// Its own next event. Workers go first at equal times.
    fn due(&self) -> Instant;
    /// Handles that event. Returns false once the job is over.
    fn wake(&mut self, cluster: &mut Cluster, services: &mut Services, now: Instant) -> bool;
    /// Workers or services have changed, so it should wake at once.
    fn disturb(&mut self, now: Instant);
    /// Says that a VM is about to be lost, with what is on its disk.
    fn lose_disk(&mut self) {}
    /// Adds its own part of a reading, and changes nothing.
    fn read(&self, _reading: &mut Reading) {}
    fn finish(self, cluster: &Cluster, services: &Services, now: Instant) -> Ending;
}

/// What only the workload knows about a run.
pub(crate) struct Ending {
    pub outcome: Outcome,
    /// Whether a longer run could have another outcome.
    pub open_ended: bool,
    /// Why a stream could not really have been processed, although this run did so.
    pub stuck: Option<Failure>,
    pub held_by_low_cpu: bool,
    pub effort: f64,
    pub failure: Option<Failure>,
    pub throughput: Rate,
    pub retries: u64,
    pub metered: Bytes,
    pub cover: Cover,
    /// By stage.
    pub stages: Vec<StageCount>,
    pub streaming: Option<StreamingRun>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StageCount {
    pub start: Option<Instant>,
    pub end: Option<Instant>,
    pub running: u32,
    pub peak: u32,
    pub values: f64,
    pub progress: f64,
    pub bundles: f64,
    pub splits: u64,
    pub longest: Seconds,
}
