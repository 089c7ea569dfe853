//! The simulator's own limits, past which a job is refused.

use crate::events::WorkerKey;
use crate::pipeline::{Pipeline, Stage};
use crate::pool::{downloads, start_up};
use crate::streaming::bundles_per_s;
use crate::worker::{Shape, ThreadKey};
use crate::{Job, Mode, Refusal, Seconds, Step};

/// About ten seconds of simulating.
const MOST_BUNDLES: f64 = 1e8;
const MOST_THREADS: f64 = 2e7;
const LONGEST_START_UP: Seconds = Seconds(1000.0 * Seconds::DAY.0);

/// The bundles of a stage that are events of their own.
pub(super) fn bundles(stage: &Stage, job: &Job) -> f64 {
    match job.mode {
        _ if stage.bounded => stage.input.bundles,
        Mode::Streaming { duration } if job.model.exact => bundles_per_s(stage, job) * duration.0,
        _ => 0.0,
    }
}

pub(super) fn check(job: &Job, pipeline: &Pipeline) -> Result<(), Refusal> {
    let refuse = |step, message| Err(Refusal { step, message });
    let options = &job.options;
    let shapes = pipeline.pools.iter().map(|hints| Shape::new(job, hints.machine(job), hints.gpus(job)));
    let (threads, workers) =
        (shapes.map(|shape| shape.threads as usize).max().unwrap_or(0), job.most_workers() as usize);
    if threads > ThreadKey::INDICES / 2 || workers > WorkerKey::INDICES / 2 || (threads * workers) as f64 > MOST_THREADS
    {
        let (each, pool) = (ThreadKey::INDICES / 2, WorkerKey::INDICES / 2);
        let limits = format!("{pool} workers, {each} threads a worker and {MOST_THREADS:e} threads in all");
        return refuse(
            None,
            format!("{workers} workers of {threads} threads are too many to simulate; the limits are {limits}"),
        );
    }
    let without_gpus = pipeline.stages.iter().filter(|stage| pipeline.pools[stage.pool].gpus(job).is_none());
    if job.steps.iter().any(|step| step.gpu.is_some())
        && let Some(step) = without_gpus.flat_map(Stage::steps).find(|&step| job.steps[step].gpu.is_some())
    {
        return refuse(Some(step), format!("step \"{}\" uses a GPU, and its workers have none", job.steps[step].name));
    }
    let (simulated, bundles) = (pipeline.stages.iter(), |stage: &Stage| bundles(stage, job));
    let total: f64 = simulated.clone().map(bundles).sum();
    if total > MOST_BUNDLES {
        let largest = simulated.max_by(|a, b| bundles(a).total_cmp(&bundles(b))).map(|stage| stage.origin_step);
        let advice = if job.model.exact && job.is_streaming() {
            "shorten `duration`, or leave out `model.exact`"
        } else {
            "give it fewer files or splits"
        };
        return refuse(
            largest,
            format!("the job has {total:.1e} bundles, and the limit is {MOST_BUNDLES:e}; {advice}"),
        );
    }
    if start_up(job) > LONGEST_START_UP {
        return refuse(None, format!("a worker would take {} to start; check `loads` and `[model]`", start_up(job)));
    }
    if job.is_streaming() && job.whole_scenario() == Seconds::INFINITY {
        return refuse(None, "a fault never ends; give it a length".into());
    }
    let wait = Step::window_wait(&job.steps);
    if matches!(job.mode, Mode::Streaming { duration } if duration <= wait * 2.0) {
        let advice = format!("leave `duration` out, or make it more than {}", wait * 2.0);
        return refuse(None, format!("windows take {wait} to close, and must close twice for a verdict; {advice}"));
    }
    let (files, disk) = (downloads(job), options.disk.local_size());
    if files > disk {
        let step = job.steps.iter().position(|step| step.loads.is_some());

        return refuse(
            step,
            format!(
                "each worker downloads {files}, and its disk holds {disk}; raise `disk_size_gb`, or read through FUSE"
            ),
        );
    }
    Ok(())
}
