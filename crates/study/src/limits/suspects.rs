//! The limits that a job may have, each with the change that lifts it. The thresholds here only save simulations.
//! The causes are those of <https://cloud.google.com/dataflow/docs/concepts/parallelism>.

use std::sync::Arc;

use dfsim_core::{Cause, Fault, Keys, Kind, Origin, Seconds, Sink, StageRun, Step};
use dfsim_scenario::PipelineOption::{MinNumWorkers, NumWorkers};
use dfsim_scenario::{Set, Unit, Value};

use super::Bottleneck::{self, *};
use super::{Case, Symptom};
use crate::changes::{self, MAX_WORKERS, service_path, set, step_path, without};
use crate::lab::merged;
use crate::target::gpu_fill;

/// Of a job's stages, and of the steps or services with some trait, those that take longest.
const MOST: usize = 4;
/// A stage may be short of pieces if it has fewer than this many for each thread.
const PIECES_A_THREAD: f64 = 4.0;
/// GPUs that are busy for less of their paid time are idle.
const IDLE_GPU: f64 = 0.3;

type Suspect = (Symptom, Set);

impl Case {
    /// What the run shows outright.
    pub(super) fn failures(self: &Arc<Self>) -> Vec<Symptom> {
        let stop = self.run.failure.as_ref().and_then(|failure| {
            let kind = match failure.cause {
                Cause::TooLarge => TooLarge,
                Cause::ShuffleDataLost => LostShuffle,
                Cause::DiskFull => DiskFull,
                Cause::WorkItemFailed if !self.job.is_streaming() => FailingElements,
                _ => return None,
            };
            Some(self.symptom(kind, failure.step.as_deref().and_then(|name| self.step(name)), None))
        });
        let memory = self.memory().filter(|symptom| symptom.kind == OutOfMemory || self.run.failure.is_none());
        self.gpu_memory().into_iter().chain(memory).chain(stop).collect()
    }

    pub(super) fn gpu_memory(self: &Arc<Self>) -> Option<Symptom> {
        let held = |step: &&Step| step.gpu.map_or(0.0, |gpu| (gpu.per_process + gpu.per_instance).0);
        let holder = self.job.steps.iter().filter(|step| step.gpu.is_some()).max_by(|a, b| held(a).total_cmp(&held(b)));
        (gpu_fill(&self.run) > 1.0 - self.target.memory_headroom).then(|| self.symptom(OutOfGpuMemory, holder, None))
    }

    pub(super) fn memory(self: &Arc<Self>) -> Option<Symptom> {
        let (run, failure) = (&self.run, self.run.failure.as_ref());
        let died = failure.is_some_and(|failure| matches!(failure.cause, Cause::OutOfMemory | Cause::GcThrashing));
        let is_low = self.gc_share() > 0.15 || run.memory.fill() > 1.0 - self.target.memory_headroom;
        let kind = if died || run.oom_kills > 0 { OutOfMemory } else { is_low.then_some(LowMemory)? };
        let holder = run.memory.parts.iter().find_map(|part| part.step.as_deref()).or_else(|| failure?.step.as_deref());
        Some(self.symptom(kind, holder.and_then(|name| self.step(name)), None))
    }

    /// What only costs money, if a fix bears that out.
    pub(crate) fn waste(self: &Arc<Self>) -> Vec<Symptom> {
        let run = &self.run;
        let floor = self.job.options.autoscaling.map(|limits| limits.min_workers);
        let is_held = floor.is_none_or(|floor| floor > 1 && run.workers_final == floor);
        let kinds = [
            (GpuIdle, run.gpu.is_some_and(|gpu| gpu.utilization < IDLE_GPU)),
            (Overprovisioned, is_held && run.workers_peak > 1 && self.busiest_share() < 0.55 && !self.is_late()),
            (SpareMemory, run.memory.fill() < 0.45),
            (ShuffleFees, run.cost_usd.shuffle > 0.2 * run.cost_usd.total),
        ];
        kinds
            .into_iter()
            .filter(|(_, is)| *is && self.is_viable(run))
            .map(|(kind, _)| self.symptom(kind, None, None))
            .collect()
    }

    /// Whether a stream's delay needs explaining, because it was behind after its launch or missed its target.
    fn is_late(&self) -> bool {
        self.run.streaming.as_ref().is_some_and(|stream| {
            let is_behind = crate::target::worst_backlog(&self.run) > Seconds::MINUTE;
            !self.is_viable(&self.run)
                || is_behind
                || self.target.max_latency.is_some_and(|limit| stream.latency.p99 > limit)
        })
    }

    pub(super) fn suspects(self: &Arc<Self>) -> Vec<Suspect> {
        if self.job.is_streaming() && !self.is_late() {
            return Vec::new();
        }
        let stages = self.longest_stages();
        let pieces = stages.iter().take(MOST).flat_map(|&stage| self.few_pieces(stage));
        let mut all: Vec<_> =
            pieces.chain(self.of_steps()).chain(self.of_services()).chain(self.of_the_pool(&stages)).collect();
        // A step can be in several stages.
        let mut seen = std::collections::HashSet::new();
        all.retain(|(symptom, lift)| !lift.is_empty() && seen.insert((symptom.kind, symptom.step.clone())));
        all
    }

    /// What keeps a stage from using all the threads.
    fn few_pieces(self: &Arc<Self>, index: usize) -> Vec<Suspect> {
        let stage = &self.run.stages[index];
        let threads = self.threads_for(stage);
        let has_tail = !self.job.is_streaming() && stage.longest_bundle > self.span(stage) * 0.3;
        let Some(origin) = self.step(&stage.origin_step) else { return Vec::new() };
        let is_short = usable_threads(stage) < threads * PIECES_A_THREAD;
        let (path, many) = (|key| step_path(origin, key), (threads * PIECES_A_THREAD * 4.0).ceil() as i64);
        let suspect = |kind, step, lift: Set| (self.symptom(kind, Some(step), Some(index)), lift);
        let fanned =
            self.expander(stage).map(|step| suspect(FusedFanout, step, set(step_path(step, "reshuffle_after"), true)));
        match (stage.origin, &origin.kind) {
            _ if !is_short && !has_tail => Vec::new(),
            (Origin::Keys, _) => keys_of(origin).map_or(Vec::new(), |keys| {
                let is_skewed = !keys.hot.is_empty() || keys.zipf.is_some();
                let even = is_skewed
                    .then(|| suspect(HotKey, origin, merged(&without(path("keys.hot")), &without(path("keys.zipf")))));
                let more = (keys.count < threads * PIECES_A_THREAD)
                    .then(|| suspect(TooFewKeys, origin, set(path("keys.count"), many)));
                even.into_iter().chain(more).collect()
            }),
            (Origin::Shards, _) => vec![suspect(FixedShards, origin, free_shards(origin))],
            (Origin::Stream, _) => vec![suspect(TooFewPartitions, origin, set(path("partitions"), many))],
            (_, Kind::Read(source))
                if source.elements > usable_threads(stage) * 1.5 || fanned.is_none() && source.elements > threads =>
            {
                match (source.splittable, source.reports_progress && self.job.model.dynamic_work_rebalancing) {
                    (false, _) => vec![suspect(UnsplittableInput, origin, set(path("files"), many))],
                    (true, false) => vec![suspect(Stragglers, origin, set(path("initial_splits"), many))],
                    (true, true) => Vec::from_iter(fanned),
                }
            }
            _ => Vec::from_iter(fanned),
        }
    }

    fn of_steps(self: &Arc<Self>) -> Vec<Suspect> {
        let mut steps: Vec<_> = self.job.steps.iter().zip(&self.run.steps).collect();
        steps.sort_by(|a, b| b.1.wall_time.0.total_cmp(&a.1.wall_time.0));
        let each = |kind: Bottleneck, lift: &dyn Fn(&Step) -> Option<Set>| {
            let stage = |step: &Step| self.run.stages.iter().rposition(|stage| stage.steps.contains(&step.name));
            let lifts = steps.iter().filter_map(|&(step, _)| Some((step, lift(step)?))).take(MOST);
            lifts.map(|(step, lift)| (self.symptom(kind, Some(step), stage(step)), lift)).collect::<Vec<_>>()
        };
        let sets_up = |step: &Step| step.setup_per_instance + step.setup_per_process > Seconds::ZERO;
        let reads_cache = |step: &Step| !step.side_inputs.is_empty() || step.state.is_some();
        let mut cache = each(SmallCache, &|step| {
            reads_cache(step).then(|| changes::cache(&self.job, step, self.spare_megabytes()))
        });
        cache.truncate(1);
        [
            each(FailingElements, &|step| (step.failure_rate > 0.0).then(|| set(step_path(step, "failure_rate"), 0))),
            each(SlowElement, &|step| (!step.slow_elements.is_empty()).then(|| cut_slow_records(step, 100))),
            each(SlowSetup, &|step| sets_up(step).then(|| without(step_path(step, "setup")))),
            cache,
        ]
        .concat()
    }

    fn of_services(self: &Arc<Self>) -> Vec<Suspect> {
        let caller =
            |service: usize| self.job.steps.iter().find(|step| step.call.is_some_and(|call| call.service == service));
        let limited = self.job.services.iter().enumerate().filter_map(|(place, service)| {
            // The job may pass a limit only at a moment that this run did not reach.
            let is_held = self.run.services.get(&service.name)?.throttled > Seconds::ZERO || !self.run.outcome.works();
            let lift = is_held.then(|| changes::raised_limits(service, 1e3))?;
            Some((
                self.symptom(ThrottledService, Some(caller(place)?), None),
                merged(&lift, &without(service_path(service, "quota_window"))),
            ))
        });
        let outage = self.job.faults.iter().find_map(|fault| match *fault {
            Fault::Outage { service, .. } => Some(caller(service)),
            Fault::JobDown { .. } => Some(None),
            _ => None,
        });
        limited.take(MOST).chain(outage.map(|step| (self.symptom(Outage, step, None), without("fault")))).collect()
    }

    fn of_the_pool(self: &Arc<Self>, stages: &[usize]) -> Vec<Suspect> {
        let (scenario, job, run) = (&self.scenario, &self.job, &self.run);
        let times = |factor: f64| (f64::from(run.workers_peak) * factor).ceil().min(MAX_WORKERS.into()) as u32;
        let pool = |kind, lift| (self.symptom(kind, None, None), lift);
        let mut all = Vec::new();
        let is_at_ceiling = run.workers_peak >= job.most_workers();
        if let Some(&stage) =
            stages.first().filter(|_| job.options.autoscaling.is_none() || !job.is_streaming() || run.gpu.is_some())
        {
            // More workers stand in for whatever its threads are short of, as many times over as the vCPUs could bear.
            let (kind, step) = self.short_of(&run.stages[stage]);
            let in_use = self.cpu_when_full(&run.stages[stage]).max(self.gpu_when_full(&run.stages[stage]));
            let factor = self.workers_short().max((1.0 / in_use).min(16.0));
            if job.options.autoscaling.is_none() || kind != CpuBound || !is_at_ceiling {
                all.push((self.symptom(kind, step, Some(stage)), changes::fixed_pool(scenario, job, times(factor))));
            }
        }
        if job.options.autoscaling.is_some() {
            let from_the_start = |workers: u32| {
                let floor = if job.is_streaming() { set(MinNumWorkers, workers) } else { Default::default() };
                [set(NumWorkers, workers), floor, changes::in_updates(scenario, MinNumWorkers, |_| workers)]
                    .into_iter()
                    .flatten()
                    .collect()
            };
            if run.held_by_low_cpu || job.is_streaming() && !is_at_ceiling && !self.catches_up() {
                all.push(pool(NotScaling, changes::fixed_pool(scenario, job, times(10.0))));
            } else if is_at_ceiling {
                all.push(pool(WorkerLimit, changes::ceiling(scenario, times(self.workers_short()))));
            }
            if run.workers_peak > job.options.workers || job.is_streaming() && self.catches_up() {
                all.push(pool(SlowScaling, from_the_start(run.workers_peak.min(job.most_workers()))));
            }
        }
        if !job.is_streaming() && run.overhead > run.duration * 0.35 {
            let constants = ["boot_time", "harness_start_time", "launcher_time", "shutdown_time"];
            let none = constants.into_iter().flat_map(|name| set(format!("model.{name}"), "0 s"));
            all.push(pool(Startup, none.chain(changes::through_fuse(job)).collect()));
        }
        all
    }

    fn catches_up(&self) -> bool {
        self.run.streaming.as_ref().is_some_and(|stream| stream.catches_up)
    }
}

/// The threads that a stage can keep busy from its start to its end.
fn usable_threads(stage: &StageRun) -> f64 {
    stage.max_parallelism.unwrap_or(f64::INFINITY).min(1.0 / stage.largest_share).max(1.0)
}

pub fn keys_of(step: &Step) -> Option<&Keys> {
    match &step.kind {
        Kind::Map { keys } => keys.as_ref(),
        Kind::GroupByKey { keys, .. } | Kind::Combine { keys, .. } | Kind::GroupIntoBatches { keys, .. } => Some(keys),
        _ => None,
    }
}

/// Leaves a write's shards to Dataflow.
pub(crate) fn free_shards(step: &Step) -> Set {
    let sharded = matches!(step.sink, Sink::BigQuery { .. }).then(|| set(step_path(step, "sharded"), true));
    merged(&without(step_path(step, "shards")), &sharded.unwrap_or_default())
}

/// The same work, in so many times the records.
pub(crate) fn cut_slow_records(step: &Step, parts: u32) -> Set {
    let cut = step.slow_elements.iter().map(|slow| {
        let entry = [("count", (slow.count * parts).into()), ("cpu", Unit::Time.write(slow.cpu.0 / f64::from(parts)))];
        Value::Table(entry.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    });
    set(step_path(step, "slow_elements"), cut.collect::<Vec<_>>())
}
