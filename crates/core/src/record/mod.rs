//! What a run measures as it goes.

mod fullest;
mod timeline;
mod trace;

pub(crate) use fullest::Fullest;
pub(crate) use timeline::{Reading, Timeline};
pub(crate) use trace::Tracer;

use crate::services::Callers;
use crate::{Detail, Event, EventKind, Seconds, ThreadTime};

/// One kind, such as the kills of a crash loop, must not crowd out the others.
const MOST_OF_A_KIND: usize = 200;

pub(crate) struct Meter {
    pub activity: Activity,
    /// By stage.
    pub thread_time: Vec<ThreadTime>,
    pub callers: Callers,
    pub memory: Fullest,
    pub log: Log,
    pub trace: Option<Tracer>,
}

/// What the pool is doing; summed over time, in seconds of each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Activity {
    pub vcpus: f64,
    pub threads: f64,
    pub elements: f64,
}

#[derive(Default)]
pub(crate) struct Log {
    pub events: Vec<Event>,
    pub omitted: u64,
    by_kind: [usize; EventKind::Update as usize + 1],
}

impl Meter {
    pub(crate) fn new(stages: usize, detail: Detail) -> Self {
        Self {
            activity: Activity::default(),
            thread_time: vec![ThreadTime::default(); stages],
            callers: Callers::default(),
            memory: Fullest::default(),
            log: Log::default(),
            trace: detail.trace.then(Tracer::default),
        }
    }
}

impl Activity {
    pub(crate) fn add(&mut self, rates: Self, span: Seconds) {
        self.vcpus += rates.vcpus * span.0;
        self.threads += rates.threads * span.0;
        self.elements += rates.elements * span.0;
    }
}

impl Log {
    pub(crate) fn add(&mut self, at: Seconds, kind: EventKind, message: impl FnOnce() -> String) {
        let logged = &mut self.by_kind[kind as usize];
        *logged += 1;
        if *logged > MOST_OF_A_KIND {
            self.omitted += 1;
        } else {
            self.events.push(Event { at, kind, message: message() });
        }
    }
}
