//! The fullest that any VM has been, and what filled it.

use std::collections::BTreeMap;

use super::memory::Memory;
use super::spec::Spec;
use crate::ids::StageId;
use crate::pipeline::{Amount, Stage};
use crate::{Bytes, Job, MemoryPart, MemoryUse, Scope};

/// What a VM holds is listed again only after it has grown by this share, since listing visits every thread.
const RELIST: f64 = 0.002;

#[derive(Default)]
pub(crate) struct Fullest {
    /// What was asked for, which at a kill is more than fitted.
    wanted: Bytes,
    resident: Bytes,
    limit: Bytes,
    listed: Bytes,
    system: Bytes,
    contents: Contents,
    /// The fullest since each reader last took it.
    since_sample: (Bytes, [Bytes; 5]),
    since_check: Bytes,
    /// The most that was asked of one GPU.
    pub gpu: Bytes,
}

/// What the steps hold on a VM.
#[derive(Default)]
pub(super) struct Contents {
    /// Scope, step, copies and bytes of what they keep between bundles.
    pub kept: Vec<(Scope, usize, f64, Bytes)>,
    /// By stage: bundles and their bytes.
    pub in_hand: BTreeMap<StageId, (f64, Bytes)>,
}

impl Fullest {
    #[inline]
    pub(super) fn observe(&mut self, memory: &Memory, spec: &Spec, list: impl FnOnce() -> Contents) {
        let wanted = memory.total();
        (self.since_check, self.gpu) = (self.since_check.max(wanted), self.gpu.max(memory.gpu));
        if wanted > self.since_sample.0 {
            self.since_sample = (wanted, memory.fitted(&spec.shape));
        }
        if wanted > self.wanted {
            self.wanted = wanted;
            self.resident = self.resident.max(memory.resident(&spec.shape));
            self.limit = memory.limit(&spec.shape, spec.job);
            if wanted > self.listed * (1.0 + RELIST) {
                (self.listed, self.system, self.contents) = (wanted, spec.shape.system_memory, list());
            }
        }
    }

    /// The fullest VM since the last call, by scope. `vms` are as they stand now.
    pub(crate) fn take_sample<'a>(&mut self, vms: impl Iterator<Item = &'a Memory>, spec: &Spec) -> [Bytes; 5] {
        let (wanted, by_scope) = std::mem::take(&mut self.since_sample);
        let standing = vms.max_by(|a, b| a.total().0.total_cmp(&b.total().0));
        standing.filter(|memory| memory.total() > wanted).map_or(by_scope, |memory| memory.fitted(&spec.shape))
    }

    /// The most that any VM has wanted at an event since the last call.
    pub(crate) fn take_check(&mut self) -> Bytes {
        std::mem::take(&mut self.since_check)
    }

    pub(crate) fn finish(self, stages: &[Stage], job: &Job) -> MemoryUse {
        let mut sums = BTreeMap::from([((Scope::System, None), (1.0, self.system))]);
        let mut add = |scope, step, copies: f64, bytes: Bytes| {
            let sum: &mut (f64, Bytes) = sums.entry((scope, step)).or_default();
            *sum = (sum.0 + copies, sum.1 + bytes);
        };
        self.contents.kept.iter().for_each(|&(scope, step, copies, bytes)| add(scope, Some(step), copies, bytes));
        for (&stage, &(copies, bytes)) in &self.contents.in_hand {
            for (step, share) in bundle_shares(&stages[stage], job) {
                let stacks = if step.is_none() { job.model.thread_memory * copies } else { Bytes::ZERO };
                add(Scope::Bundle, step, copies, bytes * share + stacks);
            }
        }
        let scale = self.wanted / self.listed.max(Bytes(1.0));
        let part = |((scope, step), (copies, bytes)): ((Scope, Option<usize>), (f64, Bytes))| MemoryPart {
            scope,
            step: step.map(|step| job.steps[step].name.clone()),
            copies,
            bytes: bytes * scale,
        };
        let mut parts: Vec<_> = sums.into_iter().map(part).filter(|part| part.bytes >= Bytes(1.0)).collect();
        parts.sort_by(|a, b| b.bytes.0.total_cmp(&a.bytes.0));
        MemoryUse { peak: self.resident, needed: self.wanted, limit: self.limit, parts }
    }
}

/// Each step's share of what the stage's largest bundle holds. The rest is the SDK's buffers.
fn bundle_shares(stage: &Stage, job: &Job) -> Vec<(Option<usize>, f64)> {
    let per_key = |amount: &Amount| amount.values / amount.keys.max(1.0);
    let largest = stage.pieces.iter().map(|run| run.each).max_by(|a, b| per_key(a).total_cmp(&per_key(b)));
    let amount = largest.unwrap_or(Amount { keys: stage.input.keys.min(1.0), bundles: 1.0, ..stage.input });
    let whole = stage.demand(amount, job);
    let total = (whole.held + whole.grows).max(Bytes(f64::MIN_POSITIVE));
    let mut shares = BTreeMap::new();
    for (step, demand) in stage.demand_by_step(amount, job) {
        *shares.entry(Some(step)).or_insert(0.0) += (demand.held + demand.grows) / total;
    }
    shares.insert(None, 1.0 - shares.values().sum::<f64>());
    shares.into_iter().collect()
}
