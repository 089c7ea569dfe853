//! Where a run's threads spent their time. That says which step to name, and how large a change to try.

use dfsim_core::{Bytes, PoolRun, Seconds, StageRun, Step, StepRun, ThreadTime, WorkerLayout};

use super::{Bottleneck, Case};

/// GPUs that are this busy while all threads work are full, and otherwise starved.
const FULL_GPU: f64 = 0.85;

impl Case {
    pub(super) fn longest_stages(&self) -> Vec<usize> {
        let length = |&stage: &usize| match self.job.is_streaming() {
            true => self.run.stages[stage].thread_time.total().0,
            false => self.span(&self.run.stages[stage]).0,
        };
        let mut stages: Vec<_> = (0..self.run.stages.len()).filter(|stage| length(stage) > 0.0).collect();
        stages.sort_by(|a, b| length(b).total_cmp(&length(a)));
        stages
    }

    pub fn span(&self, stage: &StageRun) -> Seconds {
        stage.start.map_or(Seconds::ZERO, |start| stage.end.unwrap_or(self.run.duration) - start)
    }

    /// A stage's steps in order, each with what it measured.
    fn steps_of<'a>(&'a self, stage: &'a StageRun) -> impl Iterator<Item = (&'a Step, &'a StepRun)> {
        let names: std::collections::HashSet<_> = stage.steps.iter().collect();
        self.job.steps.iter().zip(&self.run.steps).filter(move |(step, _)| names.contains(&step.name))
    }

    /// The step of a stage for which `measure` is greatest, if it is above zero for any.
    pub(crate) fn most<'a>(
        &'a self,
        stage: &'a StageRun,
        measure: impl Fn(&Step, &StepRun) -> f64,
    ) -> Option<&'a Step> {
        let scored = self.steps_of(stage).map(|(step, measured)| (step, measure(step, measured)));
        scored.filter(|(_, score)| *score > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(step, _)| step)
    }

    /// The threads that a stage could have had. An autoscaler shrinks the pool around a stage that cannot use it, so in
    /// batch this is at least what would do the stage's work in ten minutes.
    pub fn threads_for(&self, stage: &StageRun) -> f64 {
        let per_worker = f64::from(self.run.threads_peak.max(1));
        let had = f64::from(self.run.workers_peak.max(1)) * per_worker;
        let grows = self.job.options.autoscaling.is_some() && !self.job.is_streaming();
        let wanted = if grows { (stage.thread_time.total() / (Seconds::MINUTE * 10.0)).ceil() } else { 0.0 };
        wanted.min(f64::from(self.job.most_workers()) * per_worker).max(had)
    }

    /// The pieces that a stage's input should come in: in streaming, the threads that its traffic would keep busy.
    pub(crate) fn pieces_for(&self, stage: &StageRun) -> f64 {
        let busy = stage.thread_time.total() / self.span(stage).max(Seconds(1.0)) / stage.progress.clamp(1e-3, 1.0);
        if self.job.is_streaming() {
            (2.0 * busy).max(2.0 / stage.largest_share.max(1e-4))
        } else {
            self.threads_for(stage)
        }
    }

    /// The factor by which to enlarge the pool: twice, or more for a job that gets through less than half of its input.
    pub(crate) fn workers_short(&self) -> f64 {
        let done = self.run.stages.iter().map(|stage| stage.progress).fold(1.0, f64::min);
        if self.job.is_streaming() && !self.is_viable(&self.run) { (2.0 / done.max(0.02)).max(3.0) } else { 2.0 }
    }

    /// The time of all of a stage's threads; in streaming, where they share the threads, of all stages.
    pub fn thread_time(&self, stage: &StageRun, part: fn(&ThreadTime) -> Seconds) -> f64 {
        let stages = if self.job.is_streaming() { &self.run.stages[..] } else { std::slice::from_ref(stage) };
        let sum = |part: fn(&ThreadTime) -> Seconds| stages.iter().map(|it| part(&it.thread_time)).sum::<Seconds>();
        sum(part) / sum(ThreadTime::total).max(Seconds(1e-9))
    }

    /// The share of a VM's vCPUs in use while all its threads run this stage.
    pub fn cpu_when_full(&self, stage: &StageRun) -> f64 {
        let on_cpu = self.thread_time(stage, |time| time.cpu + time.slow_elements);
        (on_cpu * self.threads_on(stage) / f64::from(self.worker_of(stage).vcpus)).min(1.0)
    }

    /// The same of its GPUs, which are taken as full if threads mostly queue for them.
    pub fn gpu_when_full(&self, stage: &StageRun) -> f64 {
        let (time, slots) = (&stage.thread_time, self.run.gpu.map_or(1, |gpu| gpu.calls_at_once));
        match time.gpu_queue > time.total() / 2.0 {
            true => 1.0,
            false => (self.thread_time(stage, |time| time.gpu) * self.threads_on(stage) / f64::from(slots)).min(1.0),
        }
    }

    /// The workers that run a stage, which right fitting may make unlike the job's.
    pub fn worker_of(&self, stage: &StageRun) -> &WorkerLayout {
        let runs_it = |pool: &&PoolRun| pool.stages.iter().any(|&own| self.run.stages[own] == *stage);
        self.run.pools.iter().find(runs_it).map_or(&self.run.worker, |pool| &pool.worker)
    }

    fn threads_on(&self, stage: &StageRun) -> f64 {
        f64::from(if self.run.pools.len() > 1 { self.worker_of(stage).threads } else { self.run.threads_peak })
    }

    /// The busy share of the vCPUs, or of the GPUs if that is more.
    pub(crate) fn busiest_share(&self) -> f64 {
        self.run.cpu_utilization.max(self.run.gpu.map_or(0.0, |gpu| gpu.utilization))
    }

    pub fn gc_share(&self) -> f64 {
        let sum =
            |part: fn(&ThreadTime) -> Seconds| self.run.stages.iter().map(|it| part(&it.thread_time)).sum::<Seconds>();
        sum(|time| time.gc) / sum(|time| time.cpu).max(Seconds(1e-9))
    }

    /// Half of what each process has free.
    pub(crate) fn spare_megabytes(&self) -> u32 {
        ((self.run.memory.limit - self.run.memory.needed) / Bytes::MIB * 0.5 / f64::from(self.run.worker.processes))
            as u32
    }

    /// What the threads of a stage that has work for them all are short of, and in which step.
    pub(super) fn short_of<'a>(&'a self, stage: &'a StageRun) -> (Bottleneck, Option<&'a Step>) {
        let (worker, share) = (&self.run.worker, |part| self.thread_time(stage, part));
        let computing = self.most(stage, |_, measured| measured.cpu_time.0);
        let waiting = self.most(stage, |_, measured| (measured.wall_time - measured.cpu_time).0);
        let served = self.most(stage, |step, measured| step.model_copies.map_or(0.0, |_| measured.wall_time.0));
        let is_locked = share(|time| time.lock_queue) > 0.15;
        let on_gpu = self.most(stage, |step, measured| step.gpu.map_or(0.0, |_| measured.wall_time.0));
        match () {
            _ if on_gpu.is_some() && self.gpu_when_full(stage) >= FULL_GPU => (Bottleneck::GpuBound, on_gpu),
            _ if on_gpu.is_some() => (Bottleneck::GpuStarved, on_gpu),
            _ if self.cpu_when_full(stage) >= 0.7 => (Bottleneck::CpuBound, computing),
            _ if is_locked && served.is_some() => (Bottleneck::ModelBound, served),
            _ if is_locked && worker.processes < worker.vcpus => (Bottleneck::GilBound, computing),
            _ if share(|time| time.bandwidth_queue) > 0.15 => (Bottleneck::BandwidthBound, waiting),
            _ if self.run.threads_peak < worker.vcpus && share(|time| time.wait) < 0.5 => {
                (Bottleneck::TooFewThreads, computing)
            }
            _ => (Bottleneck::IoBound, waiting),
        }
    }

    /// The step that multiplies a stage's elements the most, of those that leave much of its work still to do.
    pub(crate) fn expander<'a>(&'a self, stage: &'a StageRun) -> Option<&'a Step> {
        self.fusion_breaks(stage).filter(|step| step.fanout >= 2.0).max_by(|a, b| a.fanout.total_cmp(&b.fanout))
    }

    /// The steps behind which a Reshuffle would free a good part of a stage's work. Behind a grouping it frees none,
    /// since all of a key's values are one element there.
    pub(crate) fn fusion_breaks<'a>(&'a self, stage: &'a StageRun) -> impl Iterator<Item = &'a Step> {
        let total: Seconds = self.steps_of(stage).map(|(_, measured)| measured.wall_time).sum();
        let mut left = total;
        let worth_it = self.steps_of(stage).take_while(move |(_, measured)| {
            left -= measured.wall_time;
            left > total * 0.25
        });
        worth_it
            .map(|(step, _)| step)
            .filter(|step| !step.reshuffle_after && !matches!(step.kind, dfsim_core::Kind::GroupByKey { .. }))
    }
}
