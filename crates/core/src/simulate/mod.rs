//! The way in: jobs are fused into stages, checked against the simulator's limits, and run.

mod limits;
mod verdict;

use std::cell::Cell;

use crate::batch::{ATTEMPTS, Batch};
use crate::engine::{self, Engine, Finished, Running};
use crate::ids::{Id, JobId};
use crate::pipeline::Pipeline;
use crate::pool::start_up;
use crate::services::Services;
use crate::streaming::{Exact, Fluid, Streaming};
use crate::{Cause, Detail, Failure, Fault, Job, Mode, Refusal, Run, Scope, Seconds, Service};

/// Runs the job. A job that fails is a [`Run`] like any other.
pub fn simulate(job: &Job, detail: Detail) -> Result<Run, Refusal> {
    Ok(simulate_together(std::slice::from_ref(job), detail)?.remove(0))
}

/// Runs the jobs on one clock, all submitted at once. Services of one name are shared, with the limits that the first
/// job to name each gives it.
pub fn simulate_together(jobs: &[Job], detail: Detail) -> Result<Vec<Run>, Refusal> {
    let shared = sharing_services(jobs);
    let pipelines = shared.iter().map(Pipeline::new).collect::<Result<Vec<_>, _>>()?;
    shared.iter().zip(&pipelines).try_for_each(|(job, pipeline)| limits::check(job, pipeline))?;
    let efforts = vec![Cell::new(0.0); jobs.len()];
    let run = |jobs: &[Job], detail, unlimited_memory| {
        let mut finished = run_once(jobs, &pipelines, &[], detail, unlimited_memory);
        // Only a run shows whether a stream passes a hard limit. If it does, its figures are those of a stalled job.
        if finished.iter().any(|it| it.stuck.is_some()) {
            let stuck: Vec<_> = finished.into_iter().map(|it| it.stuck).collect();
            finished = run_once(jobs, &pipelines, &stuck, detail, unlimited_memory);
        }
        efforts.iter().zip(&finished).for_each(|(sum, it)| sum.update(|sum| sum + it.run.effort));
        finished
    };
    let mut runs =
        verdict::judge(run(&shared, detail, false), &shared, &pipelines, |jobs| run(jobs, Detail::NONE, false));
    if runs.iter().any(|run| run.oom_kills > 0) {
        let unlimited = run(&shared, Detail::NONE, true);
        runs.iter_mut().zip(unlimited).for_each(|(run, unlimited)| note_memory_needed(run, unlimited.run));
    }
    for ((run, job), effort) in runs.iter_mut().zip(jobs).zip(&efforts) {
        run.effort = effort.get();
        run.services.retain(|name, _| job.services.iter().any(|service| service.name == *name));
    }
    Ok(runs)
}

/// The jobs, each with the services of all.
fn sharing_services(jobs: &[Job]) -> Vec<Job> {
    let (mut services, mut jobs) = (Vec::<Service>::new(), jobs.to_vec());
    for job in &mut jobs {
        let mut place_of = |service: &Service| {
            services.iter().position(|known| known.name == service.name).unwrap_or_else(|| {
                services.push(service.clone());
                services.len() - 1
            })
        };
        let places: Vec<_> = job.services.iter().map(&mut place_of).collect();
        job.steps.iter_mut().filter_map(|step| step.call.as_mut()).for_each(|call| call.service = places[call.service]);
        for fault in &mut job.faults {
            if let Fault::Outage { service, .. } = fault {
                *service = places[*service];
            }
        }
    }
    jobs.iter_mut().for_each(|job| job.services.clone_from(&services));
    jobs
}

fn run_once(
    jobs: &[Job],
    pipelines: &[Pipeline],
    stuck: &[Option<Failure>],
    detail: Detail,
    unlimited_memory: bool,
) -> Vec<Finished> {
    let engines = JobId::zip(jobs.iter().zip(pipelines)).map(|(id, (job, pipeline))| -> Box<dyn Running> {
        let plan = (id, job, pipeline);
        if !job.is_streaming() {
            return Box::new(Engine::new(plan, detail, unlimited_memory, |it| Batch::new(it, ATTEMPTS)));
        }
        let stuck = stuck.get(id.index()).cloned().flatten();
        let bounded = stuck.map_or_else(|| run_bounded_stages(job, pipeline, unlimited_memory), Err);
        match job.model.exact {
            true => Box::new(Engine::new(plan, detail, unlimited_memory, |it| Streaming::<Exact>::new(it, bounded))),
            false => Box::new(Engine::new(plan, detail, unlimited_memory, |it| Streaming::<Fluid>::new(it, bounded))),
        }
    });
    engine::run(engines.collect(), Services::new(jobs))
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
    let plan = (JobId::default(), &batch, pipeline);
    let engine = Engine::new(plan, Detail::NONE, unlimited_memory, |it| Batch::new(it, u8::MAX));
    let run = engine::run(vec![Box::new(engine)], Services::new(std::slice::from_ref(&batch))).remove(0).run;
    match run.failure {
        Some(failure) => {
            Err(Failure { message: format!("a bounded stage never ends: {}", failure.message), ..failure })
        }
        None => Ok((run.duration - start_up(job)).max(Seconds::ZERO)),
    }
}

/// Says how much memory a run that had kills needed, from the same run with no limit on it.
fn note_memory_needed(run: &mut Run, unlimited: Run) {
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
