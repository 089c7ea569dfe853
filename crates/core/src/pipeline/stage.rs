//! A fused stage: one input, and the tasks that each of its elements passes through on one thread.

use super::demand::Demand;
use super::keys::KeySpread;
use super::splitting::Pieces;
use super::state::KeyState;
use super::task::{Action, Amount, Charge, Flow, Task};
use super::windows::Windowing;
use crate::ids::{PoolId, StageId};
use crate::random::Seed;
use crate::units::{Rate, Work};
use crate::{Bytes, Cause, Gpus, Job, Machine, Origin, ResourceHints, Sdk, Seconds, Step};

/// Action that costs nothing still needs a length, for a service or a disk to stretch.
const LEAST_PER_VALUE: Work = Work(1e-12);

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub origin: Origin,
    pub origin_step: usize,
    pub sdk: Sdk,
    pub seed: Seed,
    pub pool: PoolId,
    /// False where the input is a stream. Amounts are then per second, at the mean traffic.
    pub bounded: bool,
    pub input: Amount,
    pub element_size: Bytes,
    /// Where each key, shard or partition is serial.
    pub keys: Option<KeySpread>,
    /// In streaming, the input waits in these windows, and the stage runs on their panes.
    pub windowing: Option<Windowing>,
    /// In streaming, what a stateful step at its head keeps.
    pub state: Option<KeyState>,
    /// In streaming, the time that its batches take to fill.
    pub filling: Seconds,
    /// The longest that what it has written then waits for a load job.
    pub until_visible: Seconds,
    /// A bounded input, as first split.
    pub pieces: Vec<Pieces>,
    pub tasks: Vec<Task>,
    pub residents: Vec<Resident>,
    /// Slow records: where each lies in the input, from 0 to 1 and in order, and its work.
    pub slow: Vec<(f64, Work)>,
    /// Stages that must end first.
    pub needs: Vec<StageId>,
    /// Stages whose main input it writes.
    pub feeds: Vec<(StageId, Flow)>,
}

/// What a step keeps on a worker between bundles, and the time to make it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Resident {
    pub step: usize,
    pub per_worker: Bytes,
    pub per_process: Bytes,
    pub per_instance: Bytes,
    pub process_setup: Seconds,
    pub instance_setup: Seconds,
    /// Processes of its own that hold `per_process`, in place of the SDK's.
    pub copies: Option<u32>,
    /// GPU memory for each process and for each instance, if it uses a GPU.
    pub gpu: Option<(Bytes, Bytes)>,
}

impl Stage {
    /// What one bundle of this much input costs.
    pub(crate) fn demand(&self, bundle: Amount, job: &Job) -> Demand {
        let model = &job.model;
        let mut total = Demand::default();
        self.tasks.iter().for_each(|task| task.charge(bundle, self.sdk, job, &mut total));
        Charge { job, sdk: self.sdk, total: &mut total }.sdk_cpu(model.bundle_cpu);
        total.held += model.bundle_buffer.min(self.element_size * bundle.values + total.egress);
        if self.bounded {
            total.wait += model.bundle_delay;
        }
        total.wait = total.wait.max((LEAST_PER_VALUE * bundle.values.max(1.0) - total.cpu).at_pace(1.0));
        total
    }

    /// The cost of each task for one bundle, by step.
    pub(crate) fn demand_by_step(&self, bundle: Amount, job: &Job) -> impl Iterator<Item = (usize, Demand)> {
        self.tasks.iter().map(move |task| {
            let mut demand = Demand::default();
            task.charge(bundle, self.sdk, job, &mut demand);
            (task.step, demand)
        })
    }

    /// The part of a bundle's length that does not depend on its size.
    pub(crate) fn overhead(&self, job: &Job) -> Work {
        self.demand(Amount { bundles: 1.0, ..Amount::default() }, job).length()
    }

    /// The steps that run in it, in order and once each.
    pub(crate) fn steps(&self) -> Vec<usize> {
        let runs = |task: &&Task| matches!(task.action, Action::Process { .. } | Action::Merge(_));
        let mut steps: Vec<_> = self.tasks.iter().filter(runs).map(|task| task.step).collect();
        steps.dedup();
        steps
    }

    /// The steps' own code, and what reaches each.
    pub(crate) fn inputs_of_steps(&self) -> impl Iterator<Item = (usize, Flow)> {
        self.tasks
            .iter()
            .filter(|task| matches!(task.action, Action::Process { .. }))
            .map(|task| (task.step, task.flow))
    }

    /// The values that a stream brings it at the mean traffic. Its windows may repeat or drop some.
    pub(crate) fn arriving(&self) -> Rate {
        self.windowing.as_ref().map_or(Rate(self.input.values), |windowing| windowing.arriving)
    }

    /// A fused stage gets the union of its steps' hints.
    pub(crate) fn hints(&self, job: &Job) -> ResourceHints {
        let hints = self.steps().into_iter().filter(|_| job.options.right_fitting).map(|step| &job.steps[step].hints);
        let ResourceHints { min_ram, cpu_count, machine, gpus } =
            hints.fold(ResourceHints::default(), ResourceHints::union);
        // A hint that the job's own machine meets asks for nothing, unless Prime could shrink that machine.
        let (own, may_shrink) = (&job.options.machine, job.options.vertical_scaling.is_some());
        let is_met = min_ram <= own.memory && cpu_count <= own.vcpus;
        let gpus = gpus.filter(|&it| Some(it) != job.options.gpus || machine.as_ref().is_some_and(|it| it != own));
        let machine = machine.filter(|it| gpus.is_some() || it != own && !is_met);
        let base = machine.as_ref().unwrap_or(own);
        ResourceHints {
            min_ram: if min_ram > base.memory || may_shrink { min_ram } else { Bytes::ZERO },
            cpu_count: if cpu_count > base.vcpus { cpu_count } else { 0 },
            machine,
            gpus,
        }
    }

    /// The parts that a bounded input can be cut into.
    pub(crate) fn units(&self) -> f64 {
        self.pieces.iter().fold(0.0, |sum, run| sum + run.count * run.units)
    }

    pub(crate) fn calls(&self, service: usize, job: &Job) -> bool {
        let calls = |step: usize| job.steps[step].call.is_some_and(|call| call.service == service && call.share > 0.0);
        self.steps().into_iter().any(calls)
    }

    /// The bytes that it reads from a shuffle.
    pub(crate) fn shuffled_input(&self) -> Bytes {
        if self.is_read() { Bytes::ZERO } else { self.element_size * self.input.values }
    }

    pub(crate) fn is_read(&self) -> bool {
        matches!(self.origin, Origin::SplittableRead | Origin::UnsplittableRead | Origin::Stream)
    }

    /// The step most likely to have failed a bundle in this way, where that does not depend on what else ran.
    pub(crate) fn culprit<'a>(&self, cause: Cause, job: &'a Job) -> Option<&'a Step> {
        let weight = |demand: &Demand| match cause {
            Cause::WorkItemFailed => demand.hazard,
            Cause::OutOfGpuMemory => demand.gpu.0,
            Cause::ServiceUnavailable => demand.calls.iter().map(|calls| calls.calls).sum(),
            _ => 0.0,
        };
        let weights = self.demand_by_step(self.input, job).map(|(step, demand)| (step, weight(&demand)));
        weights.filter(|&(_, weight)| weight > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(step, _)| &job.steps[step])
    }

    /// The local disk that one running bundle holds.
    pub(crate) fn scratch(&self, job: &Job) -> Bytes {
        self.steps().into_iter().map(|step| job.steps[step].scratch).sum()
    }

    /// The time to make one more instance.
    pub(crate) fn instance_setup(&self) -> Seconds {
        self.residents.iter().map(|resident| resident.instance_setup).sum()
    }

    /// The time until a new process has its first instance.
    pub(crate) fn setup(&self) -> Seconds {
        self.residents.iter().map(|resident| resident.process_setup + resident.instance_setup).sum()
    }
}

impl ResourceHints {
    fn union(self, other: &Self) -> Self {
        let size =
            |hints: &&Self| (hints.gpus.map(|gpus| gpus.count), hints.machine.as_ref().map(|it| it.memory.0 as u64));
        let larger = std::cmp::max_by_key(&self, other, size);
        Self {
            min_ram: self.min_ram.max(other.min_ram),
            cpu_count: self.cpu_count.max(other.cpu_count),
            ..larger.clone()
        }
    }

    /// The GPUs of each worker in a pool with these hints.
    pub(crate) fn gpus(&self, job: &Job) -> Option<Gpus> {
        self.gpus.or(job.options.gpus)
    }

    /// The machine of a pool with these hints, before vertical autoscaling.
    pub(crate) fn machine(&self, job: &Job) -> Machine {
        let base = self.machine.as_ref().unwrap_or(&job.options.machine);
        Machine { memory: base.memory.max(self.min_ram), vcpus: base.vcpus.max(self.cpu_count), ..base.clone() }
    }
}
