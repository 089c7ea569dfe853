//! From the engine's last state to a [`Run`].

use super::Engine;
use super::workload::{StageCount, Workload};
use crate::ids::{Id, PoolId, StageId};
use crate::pipeline::{Amount, Demand, Pipeline, Stage};
use crate::pool::{Pool, start_up};
use crate::record::Reading;
use crate::services::Services;
use crate::units::Instant;
use crate::worker::Shape;
use crate::{
    Bytes, Failure, GpuUse, Job, MemoryUse, Mode, PoolRun, Run, Seconds, Span, StageRun, Step, StepRun, ThreadTime,
    Trace,
};

pub(crate) struct Finished {
    pub run: Run,
    /// Whether a longer run could have another outcome.
    pub open_ended: bool,
    /// Why a stream could not really have been processed, although this run did so.
    pub stuck: Option<Failure>,
}

impl<W: Workload> Engine<'_, W> {
    pub(super) fn summarise(mut self, services: &mut Services) -> Finished {
        let (job, stages, now) = (self.cluster.job, self.cluster.stages, self.now);
        let order = self.pipeline.order();
        let mut rank = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, &stage)| rank[stage] = position);
        let pool_run = |(id, pool): (PoolId, &Pool)| PoolRun {
            worker: pool.spec().shape.layout(),
            stages: (0..order.len()).filter(|&rank| stages[order[rank]].pool == id).collect(),
            workers_peak: pool.vms().peak,
            workers_final: pool.size(),
        };
        let pools: Vec<_> = PoolId::zip(self.cluster.pools.iter()).map(pool_run).collect();

        let shutdown = if job.is_streaming() { Seconds::ZERO } else { job.model.shutdown_time };
        let end = now + shutdown;
        let threads = if job.is_streaming() { self.cluster.pools.iter().map(|pool| pool.threads()).sum() } else { 0.0 };
        self.cluster.pools.iter_mut().for_each(|pool| pool.close(Instant::NEVER, now, &mut self.workload));
        self.sample_before(end);
        let last = Reading { threads, ..self.read(end) };
        let timeline = self.timeline.take().map(|timeline| timeline.finish(last)).unwrap_or_default();

        let ending = self.workload.finish(&self.cluster, services, now);
        let paid = self.cluster.pools.paid(now + shutdown * job.model.shutdown_billed_share);
        let usage = paid.usage(ending.metered, end, job);
        let cost_usd = job.prices.bill(&usage).covered(ending.cover);
        // Where hints take every stage, no VM is of the job's own type.
        let hinted =
            self.pipeline.pools.first().filter(|_| self.pipeline.pools.len() == 1).cloned().unwrap_or_default();
        let worker = Shape::new(job, hinted.machine(job), hinted.gpus(job)).layout();
        let gpu = gpu_use(&self.cluster.pools, &last);
        let (workers_peak, vcpus_peak) = (self.cluster.pools.workers_peak, self.cluster.pools.vcpus_peak);
        let Records { thread_time, memory, trace } = Records::of(self.cluster.pools.into_vec(), &rank, stages, job);
        let stage_run = |&id: &StageId| stage_run(&stages[id], &ending.stages[id], thread_time[id], &rank, job);
        let most_threads = pools.iter().map(|pool| pool.worker.threads).chain(self.scalers.iter().map(|it| it.0.peak));
        let run = Run {
            outcome: ending.outcome,
            failure: ending.failure,
            duration: end.since_start(),
            overhead: start_up(job).min(now.since_start()) + shutdown,
            throughput_per_s: ending.throughput.0,
            cpu_utilization: if paid.vcpus > 0.0 { (last.activity.vcpus / paid.vcpus).min(1.0) } else { 0.0 },
            workers_peak,
            workers_final: pools.iter().map(|pool| pool.workers_final).sum(),
            vcpus_peak,
            threads_peak: most_threads.fold(worker.threads, u32::max),
            held_by_low_cpu: ending.held_by_low_cpu,
            effort: ending.effort,
            pools,
            worker,
            memory,
            gpu,
            oom_kills: self.oom_kills,
            bundles: ending.stages.iter().map(|stage| stage.bundles.round() as u64).fold(0, u64::saturating_add),
            splits: ending.stages.iter().map(|stage| stage.splits).sum(),
            retries: ending.retries,
            usage,
            cost_usd,
            cost_per_month_usd: match job.mode {
                Mode::Batch { runs_per_day } => {
                    runs_per_day.map(|runs| cost_usd.total * runs * (Seconds::MONTH / Seconds::DAY))
                }
                Mode::Streaming { .. } => {
                    ending.streaming.as_ref().map(|run| run.cost_per_hour_usd * (Seconds::MONTH / Seconds::HOUR))
                }
            },
            streaming: ending.streaming,
            stages: order.iter().map(stage_run).collect(),
            steps: step_runs(self.pipeline, &ending.stages, &thread_time, job),
            services: services.leave(now),
            events: self.cluster.log.events,
            events_omitted: self.cluster.log.omitted,
            assumptions: job.assumptions(),
            timeline,
            trace,
        };
        Finished { run, open_ended: ending.open_ended, stuck: ending.stuck }
    }
}

fn gpu_use(pools: &[Pool], last: &Reading) -> Option<GpuUse> {
    let (gpus, shape) = pools.iter().find_map(|pool| Some((pool.spec().shape.gpus?, &pool.spec().shape)))?;
    Some(GpuUse {
        kind: gpus.kind,
        utilization: if last.gpu_seconds > 0.0 { (last.activity.gpus / last.gpu_seconds).min(1.0) } else { 0.0 },
        calls_at_once: shape.gpu_slots,
        memory_needed: pools.iter().map(Pool::gpu_memory).fold(Bytes::ZERO, Bytes::max),
        memory_limit: gpus.memory,
    })
}

/// What the pools recorded, put together.
struct Records {
    /// By stage.
    thread_time: Vec<ThreadTime>,
    /// Of the VM that came nearest to its limit.
    memory: MemoryUse,
    trace: Trace,
}

impl Records {
    /// `rank` is each stage's place in the result.
    fn of(pools: Vec<Pool>, rank: &[usize], stages: &[Stage], job: &Job) -> Self {
        let thread_time = vec![ThreadTime::default(); stages.len()];
        let (mut all, count) =
            (Self { thread_time, memory: MemoryUse::default(), trace: Trace::default() }, pools.len());
        for (index, (meter, tracer)) in pools.into_iter().map(Pool::into_records).enumerate() {
            all.thread_time.iter_mut().zip(&meter.thread_time).for_each(|(sum, time)| sum.add(time, 1.0));
            let memory = meter.memory.finish(stages, job);
            if index == 0 || memory.fill() > all.memory.fill() {
                all.memory = memory;
            }
            let Trace { spans, omitted } = tracer.map(|tracer| tracer.finish()).unwrap_or_default();
            all.trace.omitted += omitted;
            all.trace.spans.extend(spans.into_iter().map(|span| Span {
                worker: span.worker * count as u32 + index as u32,
                stage: rank[span.stage as usize] as u32,
                ..span
            }));
        }
        // No worker of a job that never starts has a reading.
        if all.memory.limit == Bytes::ZERO {
            all.memory.limit = job.options.machine.memory;
        }
        all
    }
}

fn stage_run(stage: &Stage, count: &StageCount, thread_time: ThreadTime, rank: &[usize], job: &Job) -> StageRun {
    let (max_parallelism, largest_share) = if stage.bounded {
        let largest = stage.pieces.iter().map(|run| run.each.values / run.units).fold(0.0, f64::max);
        (Some(stage.units()), if largest > 0.0 { largest / stage.input.values } else { 0.0 })
    } else {
        let hottest = stage.keys.as_ref().map(|keys| keys.hottest());
        (hottest.map(|share| 1.0 / share), hottest.unwrap_or(0.0))
    };
    let mut inputs: Vec<_> = stage.needs.iter().map(|&need| rank[need]).collect();
    inputs.sort_unstable();
    let rebalances = job.model.dynamic_work_rebalancing || !stage.bounded;
    StageRun {
        steps: stage.steps().into_iter().map(|step| job.steps[step].name.clone()).collect(),
        inputs,
        origin: stage.origin,
        origin_step: job.steps[stage.origin_step].name.clone(),
        peak_parallelism: count.peak,
        max_parallelism: if rebalances { max_parallelism } else { Some(stage.input.bundles) },
        largest_share,
        start: count.start.map(Instant::since_start),
        end: count.end.map(Instant::since_start),
        elements: count.values,
        progress: count.progress,
        bundles: count.bundles.round() as u64,
        splits: count.splits,
        longest_bundle: count.longest,
        thread_time,
    }
}

/// Shares each stage's thread time among its steps, by what a mean bundle asks of each.
fn step_runs(pipeline: &Pipeline, counts: &[StageCount], times: &[ThreadTime], job: &Job) -> Vec<StepRun> {
    let blank = |(step, &(elements_in, elements_out)): (&Step, &(f64, f64))| StepRun {
        name: step.name.clone(),
        elements_in,
        elements_out,
        wall_time: Seconds::ZERO,
        cpu_time: Seconds::ZERO,
    };
    let mut runs: Vec<_> = job.steps.iter().zip(&pipeline.volumes).map(blank).collect();
    for ((stage, count), time) in pipeline.stages.iter().zip(counts).zip(times) {
        let values = if count.bundles > 0.0 {
            count.values / count.bundles
        } else {
            stage.input.values / stage.input.bundles.max(1.0)
        };
        let keys = values * stage.input.keys / stage.input.values.max(f64::MIN_POSITIVE);
        let tasks: Vec<_> = stage.demand_by_step(Amount { values, keys, bundles: 1.0 }, job).collect();
        // `spent` goes to the steps in proportion to their weights; `on_cpu` of it was on a vCPU.
        let mut share = |spent: Seconds, on_cpu: Seconds, weights: &mut dyn Iterator<Item = (usize, f64)>| {
            let weights: Vec<_> = weights.filter(|&(_, weight)| weight > 0.0).collect();
            let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
            for (step, weight) in weights {
                runs[step].wall_time += spent * (weight / total);
                runs[step].cpu_time += on_cpu * (weight / total);
            }
        };
        let by = |weight: fn(&Demand) -> f64| tasks.iter().map(move |(step, demand)| (*step, weight(demand)));
        let none = Seconds::ZERO;
        share(time.cpu + time.cpu_queue + time.lock_queue, time.cpu, &mut by(|demand| demand.cpu.0));
        share(time.gpu + time.gpu_queue, none, &mut by(|demand| demand.gpu.0));
        share(time.throttled, none, &mut by(|demand| demand.calls.iter().map(|calls| calls.waits).sum()));
        share(time.bandwidth_queue, none, &mut by(|demand| (demand.egress + demand.disk).0));
        share(time.setup, none, &mut stage.residents.iter().map(|r| (r.step, (r.process_setup + r.instance_setup).0)));
        share(
            time.retry_delay,
            none,
            &mut by(|demand| demand.hazard + demand.calls.iter().map(|it| it.calls).sum::<f64>()),
        );
        let slow =
            |step: usize| job.steps[step].slow_elements.iter().map(|slow| slow.cpu.0 * f64::from(slow.count)).sum();
        share(time.slow_elements, time.slow_elements, &mut stage.steps().into_iter().map(|step| (step, slow(step))));
        // The wait between bundles is the service's, and belongs to no step.
        let whole = stage.demand(Amount { values, keys, bundles: 1.0 }, job);
        let whole = (whole.wait - whole.gpu).max(Seconds(f64::MIN_POSITIVE));
        let in_steps = tasks.iter().map(|(_, demand)| demand.wait - demand.gpu).sum::<Seconds>() / whole;
        share(time.wait * in_steps.min(1.0), none, &mut by(|demand| (demand.wait - demand.gpu).0));
    }
    runs
}
