//! What a run measures as it goes.

mod timeline;
mod trace;

use std::collections::BTreeMap;

pub(crate) use timeline::{Reading, Timeline};
pub(crate) use trace::Tracer;

use crate::units::Instant;
use crate::{Event, EventKind, Seconds, ThreadTime};

/// One kind, such as the kills of a crash loop, must not crowd out the others.
const MOST_OF_A_KIND: usize = 200;

/// What the pool is doing; summed over time, in seconds of each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Activity {
    pub vcpus: f64,
    /// Calls running on GPUs.
    pub gpus: f64,
    pub threads: f64,
    pub elements: f64,
}

#[derive(Default)]
pub(crate) struct Log {
    pub events: Vec<Event>,
    pub omitted: u64,
    by_kind: BTreeMap<EventKind, usize>,
}

impl Activity {
    /// Of threads that spend so much time in each way, every second.
    pub(crate) fn of(time: &ThreadTime) -> Self {
        Self { vcpus: time.cpu.0, gpus: time.gpu.0, threads: time.total().0, elements: 0.0 }
    }

    pub(crate) fn add(&mut self, rates: Self, span: Seconds) {
        self.vcpus += rates.vcpus * span.0;
        self.gpus += rates.gpus * span.0;
        self.threads += rates.threads * span.0;
        self.elements += rates.elements * span.0;
    }
}

impl Log {
    pub(crate) fn add(&mut self, at: Instant, kind: EventKind, message: impl FnOnce() -> String) {
        let logged = self.by_kind.entry(kind).or_default();
        *logged += 1;
        if *logged > MOST_OF_A_KIND {
            self.omitted += 1;
        } else {
            self.events.push(Event { at: at.since_start(), kind, message: message() });
        }
    }
}
