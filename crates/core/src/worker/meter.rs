//! What a pool's workers report as they run. They only ever add to it.

use super::fullest::Fullest;
use crate::ThreadTime;
use crate::record::Activity;

pub(crate) struct Meter {
    pub activity: Activity,
    /// By stage.
    pub thread_time: Vec<ThreadTime>,
    pub memory: Fullest,
}

impl Meter {
    pub(crate) fn new(stages: usize) -> Self {
        Self {
            activity: Activity::default(),
            thread_time: vec![ThreadTime::default(); stages],
            memory: Fullest::default(),
        }
    }
}
