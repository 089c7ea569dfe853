//! A batch job: each stage starts when those it needs have ended, and the job ends with its last stage, with the fourth
//! failure of one bundle, or at its time limit.

mod autoscaler;
mod backlog;
mod sorting;
mod stages;
mod stragglers;

use std::collections::BTreeSet;

use backlog::Backlog;
pub(crate) use stages::ATTEMPTS;
use stages::Stages;

use crate::engine::{Cluster, Ending, Workload};
use crate::ids::{Id, LoadId, PoolId, StageId};
use crate::pipeline::Stage;
use crate::policy::batch_autoscaling::Policy;
use crate::pool::{Loss, Supply, scratch_overflow, start_up};
use crate::services::Services;
use crate::units::{Instant, Rate, Work};
use crate::worker::{Bundle, Loads, Spec, Thread, Worker};
use crate::{Bytes, Cause, EventKind, Failure, Job, Machine, Outcome, Step};

/// As parts of [`crate::Run::effort`]: a bundle whose pace must be solved for, because it shares a service or the
/// vCPUs with others, and a look at one running thread.
const SHARING_EFFORT: f64 = 4.0;
const THREAD_EFFORT: f64 = 0.05;

pub(crate) struct Batch<'a> {
    job: &'a Job,
    plan: &'a [Stage],
    stages: Stages,
    /// By pool.
    autoscalers: Vec<Policy>,
    /// By stage.
    too_large: Vec<Option<Failure>>,
    /// By stage, or empty if none has any.
    scratch: Vec<Bytes>,
    next_report: Instant,
    next_scaling: Instant,
    /// The attempts that had started when a scan last found nothing that could be split.
    nothing_to_split_at: Option<u64>,
    failure: Option<Failure>,
    /// The running threads, summed over all the times that the job was looked at.
    threads_seen: f64,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(cluster: &mut Cluster<'a>, attempts: u8) -> Self {
        let (job, plan) = (cluster.job, cluster.stages);
        let every = |period, on: bool| if on { Instant::START + period } else { Instant::NEVER };
        let mut stages = Stages::new(plan, attempts);
        let mut first = pools_of(stages.ready.iter().map(|&(_, stage)| stage), plan);
        first.resize(first.len().max(1), PoolId::default());
        cluster.pools.divide_among(&first, Instant::START, &mut stages);
        Self {
            job,
            plan,
            stages,
            autoscalers: vec![Policy::default(); cluster.pools.len()],
            too_large: plan.iter().map(|stage| stage.too_large(1.0, job)).collect(),
            scratch: match job.steps.iter().any(|step| step.scratch > Bytes::ZERO) {
                true => plan.iter().map(|stage| stage.scratch(job)).collect(),
                false => Vec::new(),
            },
            next_report: every(job.model.progress_period, job.model.dynamic_work_rebalancing),
            next_scaling: every(job.model.autoscaling_period, job.options.autoscaling.is_some()),
            nothing_to_split_at: None,
            failure: cluster.pools.refusal(),
            threads_seen: 0.0,
        }
    }

    /// Starts the stages that can start, and returns when the next can.
    fn start_stages(&mut self, cluster: &mut Cluster, now: Instant) -> Instant {
        let delay = self.job.model.stage_start_time;
        while let Some((_, id)) = self.stages.ready.pop_front_if(|(since, _)| *since + delay <= now) {
            let (stage, pool) = (&self.plan[id], &mut cluster.pools[self.plan[id].pool]);
            let reading = sorting::disk_for_each_byte(stage.shuffled_input(), pool);
            self.stages.start(id, Backlog::new(id, stage, self.job, reading, |load| pool.add_load(load)), now);
        }
        self.stages.ready.front().map_or(Instant::NEVER, |&(since, _)| since + delay)
    }

    /// Moves the job's workers to the pools whose stages have work.
    fn fit_pools(&mut self, cluster: &mut Cluster, now: Instant) {
        let needed = pools_of(self.stages.pending(), self.plan);
        let before: Vec<_> = cluster.pools.in_use().collect();
        if needed.is_empty() || needed == before {
            return;
        }
        for &pool in needed.iter().filter(|pool| !before.contains(pool)) {
            let Machine { vcpus, memory, .. } = cluster.pools[pool].spec().shape.machine;
            let stage =
                self.stages.pending().find(|&stage| self.plan[stage].pool == pool).expect("a stage needs the pool");
            let step = &self.job.steps[self.plan[stage].origin_step].name;
            cluster.log.add(now, EventKind::RightFitting, || {
                format!("new workers of {vcpus} vCPUs and {memory}, for the stage from \"{step}\"")
            });
        }
        cluster.pools.divide_among(&needed, now, &mut self.stages);
    }

    /// The shuffle data on the workers' disks that a stage has yet to read.
    fn shuffle_on_disks(&self) -> Bytes {
        if self.job.options.service_shuffle {
            return Bytes::ZERO;
        }
        let producers = StageId::first(self.plan.len()).filter(|&index| self.stages.output_is_needed(index));
        let written = |index: StageId| {
            let (stage, done) = (&self.plan[index], self.stages.counts[index].values / self.plan[index].input.values);
            let unread = stage.feeds.iter().filter(|&&(to, _)| self.stages.counts[to].end.is_none());
            unread.map(|&(to, flow)| self.plan[to].element_size * (flow.of(stage.input) * done)).sum::<Bytes>()
        };
        producers.map(written).sum()
    }

    fn autoscale(&mut self, cluster: &mut Cluster, services: &Services, now: Instant) {
        let (throttled, holds_shuffle) = (services.throttling().is_some(), self.shuffle_on_disks() > Bytes::ZERO);
        for id in cluster.pools.ids() {
            cluster.pools[id].keep_the_busy(now);
            let pool = &cluster.pools[id];
            if let Some(limits) = cluster.pools.limits(id).filter(|_| now >= pool.autoscaling_paused_until)
                && let Some(seen) = autoscaler::observe(pool, &limits, &self.stages, throttled, holds_shuffle, now)
                && let Some(decision) = self.autoscalers[id].decide(&seen, &limits, &self.job.model, now)
            {
                let message = || format!("{} to {} workers: {}", seen.workers, decision.to, decision.reason);
                cluster.log.add(now, EventKind::Autoscaling, message);
                cluster.pools.resize(id, decision.to, now);
            }
        }
    }

    /// The failure, if some worker's running bundles hold more scratch files than its disk does.
    fn full_disk(&self, cluster: &Cluster, now: Instant) -> Option<Failure> {
        let workers = cluster.pools.iter().flat_map(|pool| pool.ready());
        let held = workers.map(|(_, worker)| worker.running(now).map(|(_, at)| self.scratch[at.bundle.stage]).sum());
        let shuffle = self.shuffle_on_disks() / f64::from(cluster.pools.vms().max(1));
        scratch_overflow(held.fold(Bytes::ZERO, Bytes::max), shuffle, self.job)
    }

    fn fail(&mut self, cause: Cause, step: Option<&Step>, message: String) {
        self.failure.get_or_insert(Failure { cause, step: step.map(|step| step.name.clone()), message });
    }

    fn check_for_failure(&mut self, cluster: &Cluster, ended_a_stage: bool, now: Instant) {
        let job = self.job;
        if let Some((stage, cause)) = self.stages.fatal {
            let how = match cause {
                Cause::OutOfMemory => "its worker ran out of memory",
                Cause::OutOfGpuMemory => "its GPU ran out of memory",
                Cause::GcThrashing => "its JVM thrashed in garbage collection",
                Cause::ServiceUnavailable => "a call ran out of retries",
                _ => "an element threw",
            };
            self.fail(
                cause,
                self.plan[stage].culprit(cause, job),
                format!("a bundle failed {} times: {how}", self.stages.attempts),
            );
        }
        if self.failure.is_none() && now.since_start() >= start_up(job) {
            self.failure = self.stages.active.iter().find_map(|&stage| self.too_large[stage].clone());
        }
        if ended_a_stage && job.model.bandwidth_limits {
            let free = (job.options.disk.size - job.model.os_disk).max(Bytes::ZERO);
            let (data, disks) = (self.shuffle_on_disks(), free * f64::from(cluster.pools.vms()));
            if data > disks {
                self.fail(
                    Cause::DiskFull,
                    None,
                    format!("the shuffle holds {data}, and the workers' disks have {disks} free"),
                );
            }
        }
        if now.since_start() >= job.options.max_runtime {
            let running = self.stages.active.first().map(|&stage| &job.steps[self.plan[stage].origin_step]);
            self.fail(
                Cause::Cancelled,
                running,
                format!("Dataflow cancelled the job after {}", job.options.max_runtime),
            );
        }
    }
}

/// The pools that these stages run on, in order and once each.
fn pools_of(stages: impl Iterator<Item = StageId>, plan: &[Stage]) -> Vec<PoolId> {
    stages.map(|stage| plan[stage].pool).collect::<BTreeSet<_>>().into_iter().collect()
}

impl Supply for Batch<'_> {
    #[inline(always)]
    fn take(
        &mut self,
        worker: &Worker,
        freed: Option<usize>,
        spec: &Spec,
        loads: &Loads,
        now: Instant,
    ) -> Option<Bundle> {
        self.stages.take(worker, freed, spec, loads, now)
    }

    #[inline]
    fn finished(&mut self, thread: &Thread, now: Instant) {
        self.stages.finished(thread, now);
    }

    fn failed(&mut self, thread: Thread, loss: Loss, now: Instant) {
        self.stages.failed(thread, loss, now);
    }
}

impl Workload for Batch<'_> {
    #[inline]
    fn due(&self) -> Instant {
        self.stages.due
    }

    fn wake(&mut self, cluster: &mut Cluster, services: &mut Services, now: Instant) -> bool {
        let model = &self.job.model;
        self.threads_seen += self.stages.running() + 1.0;
        let mut next_start;
        loop {
            next_start = self.start_stages(cluster, now);
            let ended = self.stages.fatal.is_none() && self.stages.end_finished(now);
            self.check_for_failure(cluster, ended, now);
            if !ended {
                break;
            }
        }
        // Even a job with nothing to do waits for its workers.
        let done = self.stages.active.is_empty() && self.stages.ready.is_empty();
        if self.failure.is_some() || done && now.since_start() >= start_up(self.job) {
            self.stages.over = true;
            if now.since_start() >= self.job.options.max_runtime {
                // A cancelled job is reported as far as it had got, unfinished bundles included.
                for pool in cluster.pools.iter() {
                    for (_, at) in pool.ready().flat_map(|(_, worker)| worker.running(now)) {
                        let done = stragglers::observe(&at, &self.stages, pool.spec()).done;
                        self.stages.counts[at.bundle.stage].values += at.bundle.values * done;
                    }
                }
            }
            return false;
        }
        if cluster.pools.len() > 1 {
            self.fit_pools(cluster, now);
        }
        if now >= self.next_scaling {
            self.next_scaling += model.autoscaling_period;
            self.autoscale(cluster, services, now);
        }
        if now >= self.next_report {
            self.next_report += model.progress_period;
            if self.nothing_to_split_at != Some(self.stages.started) {
                let mut divisible = false;
                for pool in cluster.pools.iter_mut() {
                    let idle = self.stages.idle_threads(pool);
                    divisible |= idle == 0 && pool.size() > 0
                        || idle > 0 && stragglers::rebalance(pool, &mut self.stages, idle, now);
                }
                self.nothing_to_split_at = (!divisible).then_some(self.stages.started);
            }
        }
        if self.stages.has_queued_work() {
            cluster.pools.iter_mut().for_each(|pool| pool.dispatch(now, &mut self.stages));
        }
        if !self.scratch.is_empty() {
            self.failure = self.full_disk(cluster, now);
        }
        let last = Instant::START + if done { start_up(self.job) } else { self.job.options.max_runtime };
        self.stages.due = [next_start, self.next_report, self.next_scaling].into_iter().fold(last, Instant::min);
        if self.failure.is_some() {
            self.stages.due = now;
        }
        true
    }

    fn disturb(&mut self, now: Instant) {
        self.stages.due = now;
    }

    fn lose_disk(&mut self) {
        if self.shuffle_on_disks() > Bytes::ZERO {
            self.fail(Cause::ShuffleDataLost, None, "a worker was lost with the shuffle data on its disk".into());
        }
    }

    fn finish(mut self, cluster: &Cluster, _: &Services, now: Instant) -> Ending {
        let mut shapes = cluster.pools.iter().map(|pool| &pool.spec().shape);
        let shares = !self.job.services.is_empty() || shapes.any(|shape| shape.threads > shape.machine.vcpus);
        let mut metered = Bytes::ZERO;
        let (mut source_elements, mut length, mut length_done) = (0.0, Work::ZERO, Work::ZERO);
        for (index, (stage, count)) in StageId::zip(self.plan.iter().zip(&mut self.stages.counts)) {
            count.progress =
                if count.end.is_some() { 1.0 } else { (count.values / stage.input.values.max(1.0)).min(1.0) };
            let backlog = self.stages.backlogs[index]
                .take()
                .unwrap_or_else(|| Backlog::new(index, stage, self.job, 1.0, |_| LoadId::default()));
            metered += backlog.total.metered * count.progress;
            length += backlog.total.length();
            length_done += backlog.total.length() * count.progress;
            source_elements += if stage.is_read() { stage.input.values } else { 0.0 };
        }
        // Of a job that failed, the share of all the work that was done.
        let processed = if length > Work::ZERO { source_elements * (length_done / length) } else { 0.0 };
        Ending {
            outcome: if self.failure.is_some() { Outcome::Failed } else { Outcome::Succeeded },
            failure: self.failure,
            open_ended: false,
            stuck: None,
            held_by_low_cpu: self.autoscalers.iter().any(Policy::was_held_by_low_cpu),
            effort: self.stages.started as f64 * if shares { SHARING_EFFORT } else { 1.0 }
                + self.threads_seen * THREAD_EFFORT,
            throughput: Rate(processed / (now + self.job.model.shutdown_time).0.max(f64::MIN_POSITIVE)),
            retries: self.stages.retries,
            metered,
            cover: Default::default(),
            stages: self.stages.counts,
            streaming: None,
        }
    }
}
