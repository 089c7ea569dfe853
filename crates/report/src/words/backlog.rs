//! When and why a stream fell behind, as parts of a sentence.

use dfsim_core::{BacklogCause, Seconds, WorstMoment};

/// Whether the run ended before this moment, so that its other figures show nothing of it.
pub(crate) fn is_past_the_end(simulated: Seconds, moment: &WorstMoment) -> bool {
    moment.at > simulated + Seconds(1.0)
}

/// `3 h after traffic began (past the 1 h simulated)`.
pub(crate) fn when(simulated: Seconds, moment: &WorstMoment) -> String {
    let unseen = is_past_the_end(simulated, moment).then(|| format!(" (past the {simulated} simulated)"));
    format!("{} after traffic began{}", moment.at, unseen.unwrap_or_default())
}

/// To follow "because".
pub(crate) fn why(moment: &WorstMoment) -> String {
    let name = |unnamed| moment.name.as_deref().unwrap_or(unnamed);
    match moment.cause {
        BacklogCause::Workers => "the workers are fully busy and the pool cannot grow".into(),
        BacklogCause::Threads => "every harness thread is taken, mostly by waiting, and the pool cannot grow".into(),
        BacklogCause::Autoscaling => "the pool is too small until the autoscaler's new workers have started".into(),
        BacklogCause::Keys => format!("the keys or partitions of {} are busy, and each is serial", name("a step")),
        BacklogCause::Throttling => format!("{} throttles its callers", name("a service")),
        BacklogCause::Outage => format!("{} is down", name("a service")),
        BacklogCause::JobDown => "the job is down".into(),
        BacklogCause::WorkersStarting => "workers were lost or replaced, and the new ones are starting".into(),
        BacklogCause::OutOfMemory => "workers run out of memory and restart".into(),
        BacklogCause::Retries => format!("bundles fail in {} and wait to be retried", name("a step")),
        BacklogCause::Setup => "DoFn instances are being set up".into(),
    }
}
