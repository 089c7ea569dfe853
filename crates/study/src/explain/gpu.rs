//! Remedies for GPUs that are out of memory, full, starved or idle, from
//! <https://cloud.google.com/dataflow/docs/gpu/develop-with-gpus>.

use dfsim_core::{Bytes, Sdk, Seconds, StageRun, Step};
use dfsim_scenario::PipelineOption::Experiments;
use dfsim_scenario::{Set, Unit, machine, machines};

use super::remedy::{Change, Strengths, at_each, obvious};
use crate::changes::{self, MAX_WORKERS, set, step_path};
use crate::lab::merged;
use crate::limits::Case;

const RIGHT_FITTING: &str = "enable_streaming_rightfitting";

impl Case {
    pub(super) fn fewer_gpu_copies(&self, step: &Step) -> Vec<Strengths> {
        let (gpu, threads) = (step.gpu.unwrap_or_default(), f64::from(self.run.threads_peak));
        let mut all = Vec::new();
        if self.job.sdk_of(step) == Sdk::Python && gpu.per_process > Bytes::ZERO {
            all.push(self.one_copy(step));
            all.push(self.option(Change::OneProcess, changes::single_process(&self.scenario, true)));
        }
        if gpu.per_instance > Bytes::ZERO {
            let shared = set(
                step_path(step, "memory.gpu_per_process"),
                Unit::Size.write((gpu.per_instance + gpu.per_process).0),
            );
            let changes = merged(&set(step_path(step, "memory.gpu_per_instance"), "0 B"), &shared);
            all.push(self.named(Change::SharedMemory, &step.name, changes));
        }
        let fitting = threads * (1.0 - self.target.memory_headroom) / crate::target::gpu_fill(&self.run);
        all.push(obvious(self.with_threads([fitting, fitting / 4.0].map(f64::floor))));
        all.push(obvious(self.larger_pool([2.0])));
        all.push(self.no_gpus());
        all
    }

    pub(super) fn more_from_gpus(&self) -> Vec<Strengths> {
        let mps = changes::mps(&self.job).map(|mps| self.option(Change::Mps, mps));
        vec![self.enough_gpus(), mps.unwrap_or_default(), obvious(self.more_threads(2.0))]
    }

    /// The autoscaler overshoots on a backlog, so a stream's pool is sized from its peak of traffic.
    fn enough_gpus(&self) -> Strengths {
        let (job, run) = (&self.job, &self.run);
        let Some(gpu) = run.gpu.filter(|_| job.is_streaming() && run.pools.len() == 1) else {
            return self.more_workers();
        };
        let busy: Seconds = run.stages.iter().map(|stage| stage.thread_time.gpu).sum();
        let needed =
            busy / job.duration() / f64::from(gpu.calls_at_once) * job.peak_input() / run.throughput_per_s.max(1e-9);
        let sizes = [1.25, 1.6, 2.5].map(|margin| (needed * margin).ceil().min(MAX_WORKERS.into()));
        at_each(sizes, |workers| {
            self.option(Change::FixedPool(workers), changes::fixed_pool(&self.scenario, job, workers))
        })
    }

    pub(super) fn feed_gpus(&self, step: &Step, stage: &StageRun) -> Vec<Strengths> {
        let threads = f64::from(self.worker_of(stage).threads);
        let larger = self.more_vcpus();
        // More processes each load the model, unless they share one copy.
        let sharing = larger.iter().filter_map(|larger| {
            let mut both = larger.clone();
            both.set.extend(self.one_copy(step).pop()?.set);
            both.action.change = Change::MoreVcpusAGpu;
            Some(both)
        });
        let sharing = sharing.filter(|_| self.job.sdk_of(step) == Sdk::Python).collect();
        vec![
            self.with_threads([2.0, 4.0, 16.0].map(|more| threads * more)),
            larger,
            sharing,
            self.option(Change::ProcessEachVcpu, changes::single_process(&self.scenario, false)),
            self.own_pool(),
            self.more_workers(),
        ]
    }

    pub(super) fn fewer_gpus(&self) -> Vec<Strengths> {
        [vec![self.no_gpus(), self.own_pool()], self.smaller_pool()].concat()
    }

    fn no_gpus(&self) -> Strengths {
        let mut off = changes::without_gpus(&self.scenario, &self.job);
        off.extend(self.plain_machine());
        self.option(Change::NoGpus, off)
    }

    fn one_copy(&self, step: &Step) -> Strengths {
        at_each((step.model_copies != Some(1)).then_some(1.0), |n| {
            self.key(Change::ModelCopies(n), step, "model_copies", n)
        })
    }

    /// The next machines of the same series that take the same GPUs.
    fn more_vcpus(&self) -> Strengths {
        let Some(now) = self.machine().filter(|_| self.run.worker.gpus > 0) else { return Vec::new() };
        let larger = machines().iter().filter(|other| {
            let is_alike = other.built_in_gpus == now.built_in_gpus && other.family == now.family;
            is_alike && other.machine.name.contains("-standard-") && other.machine.vcpus >= now.machine.vcpus * 2
        });
        larger.take(3).flat_map(|other| self.on(Change::BiggerMachine, other)).collect()
    }

    /// Right fitting: the steps that use a GPU get a pool of their own, behind a Reshuffle.
    fn own_pool(&self) -> Strengths {
        let (job, mut changes) = (&self.job, changes::without_gpus(&self.scenario, &self.job));
        let may_fit = !job.is_streaming() || job.options.autoscaling.is_some();
        let users = || job.steps.iter().filter(|step| step.gpu.is_some());
        let Some((gpus, first)) = job.gpus().filter(|gpus| gpus.count == 1 && may_fit).zip(users().next()) else {
            return Vec::new();
        };
        let hint = changes::accelerator(gpus.kind, gpus.mps);
        for step in users() {
            changes.extend(set(step_path(step, "resource_hints.accelerator"), hint.as_str()));
            let feeders = step.inputs.iter().map(|&input| &job.steps[input]).filter(|input| input.gpu.is_none());
            let is_costly = |later: &&Step| later.gpu.is_none() && later.cpu.mean > Seconds::ZERO;
            let feeds_work =
                job.steps.iter().filter(is_costly).any(|later| later.inputs.iter().any(|&it| job.steps[it] == *step));
            let cuts = feeders.chain(feeds_work.then_some(step));
            changes.extend(cuts.flat_map(|cut| set(step_path(cut, "reshuffle_after"), true)));
        }
        changes.extend(self.plain_machine());
        if job.is_streaming() {
            changes.extend(changes::listed(&self.scenario, Experiments, RIGHT_FITTING, Some(RIGHT_FITTING)));
        }
        self.named(Change::GpuPool, &first.name, changes)
    }

    /// Empty if the job's own machine runs without GPUs too.
    fn plain_machine(&self) -> Set {
        let plain = machine(changes::PLAIN_MACHINE)
            .ok()
            .filter(|_| self.machine().is_some_and(|own| own.built_in_gpus.is_some()));
        plain.map(|plain| changes::machine(&self.scenario, &plain)).unwrap_or_default()
    }
}
