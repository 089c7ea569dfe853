//! Gathers what the thread and vertical scaling policies observe, and carries out what they decide.

use std::collections::BTreeMap;

use crate::policy::{thread_scaling, vertical_scaling};
use crate::pool::{Pool, Supply};
use crate::record::Log;
use crate::units::Instant;
use crate::{Bytes, EventKind, Job, Seconds};

pub(super) struct ThreadScaler {
    pub due: Instant,
    /// By VM: its CPU time, and what was seen, at the last check.
    before: BTreeMap<u32, (Seconds, thread_scaling::Observed)>,
    pub peak: u32,
}

impl ThreadScaler {
    pub(super) fn new(job: &Job) -> Self {
        let due =
            if job.options.thread_scaling { Instant::START + job.model.thread_scaling_period } else { Instant::NEVER };
        Self { due, before: BTreeMap::new(), peak: 0 }
    }

    pub(super) fn check(&mut self, pool: &mut Pool, now: Instant, log: &mut Log) {
        let (model, machine) = (&pool.spec().job.model, pool.spec().shape.machine.clone());
        self.due += model.thread_scaling_period;
        let before = std::mem::take(&mut self.before);
        // Like workers decide alike, so they share a line of the log.
        let mut moves = BTreeMap::new();
        for id in pool.ids() {
            let (Some(worker), Some(vm)) = (pool.worker(id).filter(|worker| worker.allowed > 0), pool.vms().get(id))
            else {
                continue;
            };
            let (used_before, seen_before) = before.get(&vm.serial).copied().unwrap_or_default();
            let seen = thread_scaling::Observed {
                threads: worker.allowed,
                all_busy: worker.busy() >= worker.allowed,
                cpu: (worker.cpu_used(now) - used_before) / (model.thread_scaling_period * f64::from(machine.vcpus)),
                memory: worker.memory().total() / machine.memory,
            };
            self.before.insert(vm.serial, (worker.cpu_used(now), seen));
            if let Some(decision) = thread_scaling::decide(&seen_before, &seen, machine.vcpus, model) {
                pool.update(id, now, |worker, _| worker.allowed = decision.to);
                self.peak = self.peak.max(decision.to);
                moves.entry((seen.threads, decision.to)).or_insert((0, decision.reason)).0 += 1;
            }
        }
        for ((from, to), (workers, reason)) in moves {
            let plural = if workers == 1 { "" } else { "s" };
            log.add(now, EventKind::ThreadScaling, || {
                format!("{from} to {to} threads: {reason} ({workers} worker{plural})")
            });
        }
    }

    /// A kill for memory switches the feature off for the rest of the job.
    pub(super) fn switch_off(&mut self, pool: &mut Pool, now: Instant, log: &mut Log) {
        if std::mem::replace(&mut self.due, Instant::NEVER) < Instant::NEVER {
            for id in pool.ids() {
                pool.update(id, now, |worker, spec| worker.allowed = worker.allowed.min(spec.shape.threads));
            }
            log.add(now, EventKind::ThreadScaling, || "switched off after a kill for memory: 1 thread a vCPU".into());
        }
    }
}

#[derive(Default)]
pub(super) struct VerticalScaler {
    kills: u32,
    resized_at: Instant,
    /// Since the last resize, or the last decision to stay.
    peak: Bytes,
    too_small: Bytes,
}

impl VerticalScaler {
    pub(super) fn can_grow(&self, pool: &Pool) -> bool {
        pool.spec()
            .job
            .options
            .vertical_scaling
            .is_some_and(|limits| pool.spec().shape.machine.memory < limits.max_memory)
    }

    pub(super) fn note_kill(&mut self, pool: &Pool) {
        self.kills += 1;
        self.too_small = self.too_small.max(pool.spec().shape.machine.memory);
    }

    /// Returns whether it replaced the workers.
    pub(super) fn check(&mut self, pool: &mut Pool, now: Instant, log: &mut Log, supply: &mut impl Supply) -> bool {
        let (job, memory) = (pool.spec().job, pool.spec().shape.machine.memory);
        let Some(mut limits) = job.options.vertical_scaling.filter(|_| pool.size() > 0) else { return false };
        limits.min_memory = limits.min_memory.max(pool.min_ram);
        self.peak = self.peak.max(pool.check_memory());
        let Self { kills, peak, too_small, .. } = *self;
        let (streaming, age) = (job.is_streaming(), now - self.resized_at);
        let seen = vertical_scaling::Observed { streaming, memory, kills, peak, age, too_small };
        let Some(decision) = vertical_scaling::decide(&seen, &limits, &job.model) else {
            if age >= vertical_scaling::PAUSE {
                (self.resized_at, self.peak) = (now, Bytes::ZERO);
            }
            return false;
        };
        log.add(now, EventKind::VerticalScaling, || {
            format!("{memory} to {} a worker: {}", decision.to, decision.reason)
        });
        pool.change_memory(decision.to, now, supply);
        pool.check_memory();
        pool.autoscaling_paused_until = now + vertical_scaling::PAUSE;
        *self = Self { resized_at: now, too_small, ..Self::default() };
        true
    }
}
