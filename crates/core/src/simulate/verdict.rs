//! A streaming job's verdict, which must not depend on where its run stops. Where the run ends before the scenario
//! does, or before the job has shown where it is going, the verdict comes from a longer one. What the job's own traffic
//! does to it comes from a run with no fault and no stated backlog.

use super::limits::bundles;
use crate::engine::Finished;
use crate::pipeline::Pipeline;
use crate::{Job, Kind, Mode, Outcome, Run, Seconds};

/// An undecided run is made four times as long, but at most this much longer, so many times.
const LONGEST_EXTENSION: Seconds = Seconds(6.0 * 3600.0);
const EXTENSIONS: usize = 4;
/// Under `model.exact`, a longer run with more bundles than this is made the fast way.
const MOST_BUNDLES: f64 = 1e7;

/// `shown` are the runs that were asked for, and `run` makes others.
pub(super) fn judge(
    shown: Vec<Finished>,
    jobs: &[Job],
    pipelines: &[Pipeline],
    run: impl Fn(&[Job]) -> Vec<Finished>,
) -> Vec<Run> {
    let whole = until_decided(jobs, &shown, pipelines, &run);
    let undisturbed: Vec<_> = jobs.iter().map(own_traffic).collect();
    let own = (undisturbed != jobs).then(|| {
        let first = run(&undisturbed);
        until_decided(&undisturbed, &first, pipelines, &run).unwrap_or(first)
    });
    let mut runs: Vec<_> = shown.into_iter().map(|finished| finished.run).collect();
    for (index, (run, job)) in runs.iter_mut().zip(jobs).enumerate().filter(|(_, (_, job))| job.is_streaming()) {
        if let Some(whole) = &whole {
            take_verdict(run, &whole[index].run);
        }
        let stream = run.streaming.as_mut().expect("the job streams");
        if let Some(own) = own.as_ref().map(|own| &own[index].run) {
            stream.worst_in_own_traffic = own.streaming.as_ref().and_then(|own| own.worst.clone());
            if run.outcome.works() && !own.outcome.works() {
                (run.outcome, stream.catches_up, stream.recovery) = (Outcome::FallsBehind, false, None);
            }
        }
        if run.outcome.works()
            && stream.worst_in_own_traffic.as_ref().is_some_and(|worst| worst.backlog > job.max_backlog)
        {
            run.outcome = Outcome::FallsBehind;
        }
    }
    runs
}

/// Longer runs of the jobs, unless `first` will do.
fn until_decided(
    jobs: &[Job],
    first: &[Finished],
    pipelines: &[Pipeline],
    run: impl Fn(&[Job]) -> Vec<Finished>,
) -> Option<Vec<Finished>> {
    let (mut jobs, mut latest) = (jobs.to_vec(), None::<Vec<Finished>>);
    for _ in 0..EXTENSIONS {
        let more = |(job, finished): (&Job, &Finished)| {
            let Mode::Streaming { duration } = job.mode else { return Seconds::ZERO };
            let undecided = if finished.open_ended { (duration * 3.0).min(LONGEST_EXTENSION) } else { Seconds::ZERO };
            undecided.max(job.whole_scenario() - duration)
        };
        // All streams go on, or one would seem to catch up on what the others leave it when they end.
        let more = jobs.iter().zip(latest.as_deref().unwrap_or(first)).map(more).fold(Seconds::ZERO, Seconds::max);
        if more.0 < 1e-6 {
            break;
        }
        for (job, pipeline) in jobs.iter_mut().zip(pipelines).filter(|(job, _)| job.is_streaming()) {
            job.mode = Mode::Streaming { duration: job.duration() + more };
            job.model.exact &= pipeline.stages.iter().map(|stage| bundles(stage, job)).sum::<f64>() <= MOST_BUNDLES;
        }
        latest = Some(run(&jobs));
    }
    latest
}

fn own_traffic(job: &Job) -> Job {
    let mut job = job.clone();
    if job.is_streaming() {
        job.faults.clear();
        for step in &mut job.steps {
            if let Kind::Stream(stream) = &mut step.kind {
                stream.backlog = 0.0;
            }
        }
    }
    job
}

fn take_verdict(run: &mut Run, whole: &Run) {
    let (Some(stream), Some(longer)) = (&mut run.streaming, &whole.streaming) else { return };
    if whole.outcome != run.outcome {
        (run.outcome, run.failure) = (whole.outcome, whole.failure.clone());
        run.failure.iter_mut().for_each(|failure| failure.message += ", after the time that is simulated");
    }
    (stream.catches_up, stream.recovery, stream.backlog_clear) =
        (longer.catches_up, longer.recovery, longer.backlog_clear);
    stream.worst_in_own_traffic.clone_from(&longer.worst);
    if !stream.launch.settled && longer.launch.settled && longer.catches_up {
        (stream.launch, stream.latency, stream.cost_per_hour_usd) =
            (longer.launch, longer.latency, longer.cost_per_hour_usd);
        (stream.cost_period, stream.commitment) = (longer.cost_period, longer.commitment);
        run.cost_per_month_usd = whole.cost_per_month_usd;
    }
}
