//! The way in: jobs are fused into stages, checked against the simulator's limits, and run.

mod limits;
mod verdict;

use std::cell::Cell;

use crate::batch::{ATTEMPTS, Batch};
use crate::engine::{self, Engine, Running, Simulated};
use crate::ids::{Id, JobId};
use crate::pipeline::Pipeline;
use crate::pool::start_up;
use crate::services::Services;
use crate::streaming::{Exact, Fluid, Streaming};
use crate::{Cause, Detail, Failure, Job, Mode, Refusal, Run, Scope, Seconds, Together};

/// A job of a fleet, and when it is submitted.
#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    pub job: Job,
    pub at: Seconds,
}

/// How the jobs of one simulation stand to each other.
#[derive(Clone, Copy)]
struct Setting<'a> {
    starts: &'a [Seconds],
    max_vcpus: Option<u32>,
    is_fleet: bool,
}

const ALONE: Setting = Setting { starts: &[Seconds::ZERO], max_vcpus: None, is_fleet: false };

/// Runs the job. A job that fails is a [`Run`] like any other.
pub fn simulate(job: &Job, detail: Detail) -> Result<Run, Refusal> {
    Ok(simulate_all(std::slice::from_ref(job), ALONE, detail)?.runs.remove(0))
}

/// Runs the jobs on one clock. Services of one name are shared, with the limits that the first job to name each gives
/// it. Under `max_vcpus`, a pool gets the workers that there is room for when it asks.
pub fn simulate_together(fleet: Vec<Submission>, max_vcpus: Option<u32>, detail: Detail) -> Result<Together, Refusal> {
    let (jobs, starts): (Vec<_>, Vec<_>) = fleet.into_iter().map(|it| (it.job, it.at)).unzip();
    simulate_all(&jobs, Setting { starts: &starts, max_vcpus, is_fleet: true }, detail)
}

fn simulate_all(jobs: &[Job], setting: Setting, detail: Detail) -> Result<Together, Refusal> {
    let pipelines = jobs.iter().map(Pipeline::new).collect::<Result<Vec<_>, _>>()?;
    jobs.iter().zip(&pipelines).try_for_each(|(job, pipeline)| limits::check(job, pipeline))?;
    let efforts = vec![Cell::new(0.0); jobs.len()];
    let run = |jobs: &[Job], detail, unlimited_memory| {
        let mut simulated = run_once(jobs, &pipelines, setting, &[], detail, unlimited_memory);
        // Only a run shows whether a stream passes a hard limit. If it does, its figures are those of a stalled job.
        if simulated.finished.iter().any(|it| it.stuck.is_some()) {
            let stuck: Vec<_> = simulated.finished.into_iter().map(|it| it.stuck).collect();
            simulated = run_once(jobs, &pipelines, setting, &stuck, detail, unlimited_memory);
        }
        efforts.iter().zip(&simulated.finished).for_each(|(sum, it)| sum.update(|sum| sum + it.run.effort));
        simulated
    };
    let Simulated { finished, vcpus, services } = run(jobs, detail, false);
    let mut runs = verdict::judge(finished, jobs, &pipelines, |jobs| run(jobs, Detail::NONE, false).finished);
    if runs.iter().any(|run| run.oom_kills > 0 || run.gpu.is_some_and(|gpu| gpu.fill() > 1.0)) {
        let unlimited = run(jobs, Detail::NONE, true).finished;
        runs.iter_mut().zip(unlimited).for_each(|(run, unlimited)| note_memory_needed(run, unlimited.run));
    }
    runs.iter_mut().zip(&efforts).for_each(|(run, effort)| run.effort = effort.get());
    Ok(Together { runs, vcpus, services })
}

fn run_once(
    jobs: &[Job],
    pipelines: &[Pipeline],
    Setting { starts, max_vcpus, is_fleet }: Setting,
    stuck: &[Option<Failure>],
    detail: Detail,
    unlimited: bool,
) -> Simulated {
    let submit = |id: JobId, quota| -> Box<dyn Running> {
        let plan @ (job, pipeline) = (&jobs[id], &pipelines[id]);
        if !job.is_streaming() {
            return Box::new(Engine::new(plan, quota, detail, unlimited, |it| Batch::new(it, ATTEMPTS)));
        }
        let stuck = stuck.get(id.index()).cloned().flatten();
        let bounded = stuck.map_or_else(|| run_bounded_stages(job, pipeline, unlimited), Err);
        match job.model.exact {
            true => Box::new(Engine::new(plan, quota, detail, unlimited, |it| Streaming::<Exact>::new(it, bounded))),
            false => Box::new(Engine::new(plan, quota, detail, unlimited, |it| Streaming::<Fluid>::new(it, bounded))),
        }
    };
    engine::run(starts, max_vcpus, Services::new(jobs, starts, is_fleet), submit)
}

/// How long a streaming job's first pool takes over its bounded stages, run as a batch job of their own, or why it
/// never ends them.
fn run_bounded_stages(job: &Job, pipeline: &Pipeline, unlimited_memory: bool) -> Result<Seconds, Failure> {
    if !pipeline.stages.iter().any(|stage| stage.bounded) {
        return Ok(Seconds::ZERO);
    }
    let mut batch = Job { mode: Mode::Batch { runs_per_day: None }, faults: Vec::new(), ..job.clone() };
    (batch.options.autoscaling, batch.options.vertical_scaling, batch.options.threads) = (None, None, None);
    batch.model.shutdown_time = Seconds::ZERO;
    // A streaming job retries a bundle without end.
    let submit = |_, _| -> Box<dyn Running> {
        Box::new(Engine::new((&batch, pipeline), None, Detail::NONE, unlimited_memory, |it| Batch::new(it, u8::MAX)))
    };
    let services = Services::new(std::slice::from_ref(&batch), ALONE.starts, false);
    let run = engine::run(ALONE.starts, None, services, submit).finished.remove(0).run;
    match run.failure {
        Some(failure) => {
            Err(Failure { message: format!("a bounded stage never ends: {}", failure.message), ..failure })
        }
        None => Ok((run.duration - start_up(job)).max(Seconds::ZERO)),
    }
}

/// Says how much memory a run that had kills needed, from the same run with no limit on it.
fn note_memory_needed(run: &mut Run, unlimited: Run) {
    if let Some((gpu, wanted)) = run.gpu.as_mut().zip(unlimited.gpu).filter(|(gpu, _)| gpu.fill() > 1.0) {
        gpu.memory_needed = gpu.memory_needed.max(wanted.memory_needed);
        if let Some(failure) = run.failure.as_mut().filter(|failure| failure.cause == Cause::OutOfGpuMemory) {
            failure.message += &format!("; a GPU needs {} and has {}", gpu.memory_needed, gpu.memory_limit);
        }
    }
    if run.oom_kills > 0 && unlimited.memory.needed > run.memory.needed {
        (run.memory.needed, run.memory.parts) = (unlimited.memory.needed, unlimited.memory.parts);
        if run.pools.len() > 1 {
            run.memory.limit = unlimited.memory.limit;
        }
    }
    let for_memory = |cause| matches!(cause, Cause::OutOfMemory | Cause::GcThrashing);
    if let Some(failure) = run.failure.as_mut().filter(|failure| for_memory(failure.cause) && run.oom_kills > 0) {
        failure.step =
            run.memory.parts.iter().find(|part| part.scope != Scope::System).and_then(|part| part.step.clone());
        failure.message += &format!("; a VM needs {} and dies at {}", run.memory.needed, run.memory.limit);
    }
}
