//! How far behind a stream fell, when and why, as parts of a sentence.

use dfsim_core::{BacklogCause, Outcome, Run, Seconds, WorstMoment};

/// The worst moment of a job that catches up, and is said to fall behind only for `max_backlog`.
pub fn too_far_behind(run: &Run) -> Option<&WorstMoment> {
    let stream = run.streaming.as_ref().filter(|stream| stream.catches_up && run.outcome == Outcome::FallsBehind)?;
    stream.worst_in_own_traffic.as_ref()
}

/// Whether the run ended before this moment, so that its other figures show nothing of it.
pub fn is_past_the_end(run: &Run, moment: &WorstMoment) -> bool {
    moment.at > simulated(run) + Seconds(1.0)
}

/// `3 h after traffic began (past the 1 h simulated)`.
pub fn when(run: &Run, moment: &WorstMoment) -> String {
    let unseen = is_past_the_end(run, moment).then(|| format!(" (past the {} simulated)", simulated(run)));
    format!("{} after traffic began{}", moment.at, unseen.unwrap_or_default())
}

/// To follow "because".
pub fn why(moment: &WorstMoment) -> String {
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

fn simulated(run: &Run) -> Seconds {
    run.duration - run.overhead
}
