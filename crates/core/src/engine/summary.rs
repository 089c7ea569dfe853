//! From the engine's last state to a [`Run`].

use super::{Engine, StageCount, Workload};
use crate::fleet::start_up;
use crate::pipeline::{Amount, Demand, Pipeline, Stage};
use crate::record::Reading;
use crate::worker::Shape;
use crate::{Job, Mode, ResourceHints, Run, Seconds, StageRun, Step, StepRun, ThreadTime};

impl Engine<'_> {
    pub(super) fn finish(mut self, mut workload: impl Workload, now: Seconds) -> Run {
        let job = self.cluster.pool.site.job;
        let workers_final = self.cluster.pool.size();
        let shutdown = if job.is_streaming() { Seconds::ZERO } else { job.model.shutdown_time };
        let duration = now + shutdown;
        let threads = if job.is_streaming() { self.cluster.pool.threads() } else { 0.0 };
        self.cluster.pool.shut_down(now, &mut workload);
        self.sample_until(duration, &workload);
        let last = Reading { threads, ..self.read(duration, &workload) };
        let timeline = self.timeline.take().map(|timeline| timeline.finish(last)).unwrap_or_default();

        let ending = workload.finish(&self.cluster, now);
        let pool = self.cluster.pool;
        let paid = pool.paid(duration);
        let usage = paid.usage(ending.metered, duration, job);
        let cost_usd = job.prices.bill(&usage);
        let worker = Shape::new(job, job.options.machine.memory, ResourceHints::default()).layout();
        let order = self.pipeline.order();
        let mut rank = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, &stage)| rank[stage] = position);
        let mut trace = pool.meter.trace.map(|trace| trace.finish()).unwrap_or_default();
        trace.spans.iter_mut().for_each(|span| span.stage = rank[span.stage as usize] as u32);
        let stage_run = |&index: &usize| {
            stage_run(&self.pipeline.stages[index], &ending.stages[index], pool.meter.thread_time[index], &rank, job)
        };
        Run {
            outcome: ending.outcome,
            failure: ending.failure,
            duration,
            overhead: start_up(job).min(now) + shutdown,
            throughput_per_s: ending.throughput_per_s,
            cpu_utilization: if paid.vcpus > 0.0 { (pool.meter.activity.vcpus / paid.vcpus).min(1.0) } else { 0.0 },
            workers_peak: pool.fleet.peak,
            workers_final,
            vcpus_peak: pool.fleet.peak * worker.vcpus,
            pools: Vec::new(),
            threads_peak: worker.threads.max(pool.site.shape.threads).max(self.threads.peak),
            worker,
            memory: pool.meter.memory.finish(&self.pipeline.stages, job),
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
            steps: step_runs(self.pipeline, &ending.stages, &pool.meter.thread_time, job),
            services: self.cluster.services.finish(now),
            events: pool.meter.log.events,
            events_omitted: pool.meter.log.omitted,
            assumptions: job.assumptions(),
            timeline,
            trace,
        }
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
        start: count.start,
        end: count.end,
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
        share(time.throttled, none, &mut by(|demand| demand.calls.iter().map(|calls| calls.waits).sum()));
        share(time.bandwidth_queue, none, &mut by(|demand| (demand.egress + demand.disk).0));
        share(time.setup, none, &mut stage.residents.iter().map(|r| (r.step, (r.process_setup + r.instance_setup).0)));
        let slow =
            |step: usize| job.steps[step].slow_elements.iter().map(|slow| slow.cpu.0 * f64::from(slow.count)).sum();
        share(time.slow_elements, time.slow_elements, &mut stage.steps().into_iter().map(|step| (step, slow(step))));
        // The wait between bundles is the service's, and belongs to no step.
        let whole = stage.demand(Amount { values, keys, bundles: 1.0 }, job).wait.max(Seconds(f64::MIN_POSITIVE));
        let in_steps = tasks.iter().map(|(_, demand)| demand.wait).sum::<Seconds>() / whole;
        share(time.wait * in_steps, none, &mut by(|demand| demand.wait.0));
    }
    runs
}
