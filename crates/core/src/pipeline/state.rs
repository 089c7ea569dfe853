//! What a stateful step keeps on a stream. Each process caches the keys that it used last, as Beam's harnesses do, and
//! a bundle whose key is not among them blocks while its state is read.

use super::fusion::{Collection, Fuser};
use super::keys::{KeySpread, chance_seen};
use super::side_input::{LEGACY_CACHE, cache_size};
use super::stage::{Resident, Stage};
use super::task::{Action, Flow};
use crate::units::Rate;
use crate::{Bytes, Job, Sdk, Seconds, State, Step};

#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyState {
    pub size: Bytes,
    lifetime: Seconds,
    /// The same, but no longer than a month or the run.
    live_for: Seconds,
    /// Its part of one process's cache.
    cache: Bytes,
}

impl KeyState {
    /// The share of the time for which a key with values at this rate is live. Its lifetime runs from its first value,
    /// and those that follow do not extend it.
    fn live(&self, rate: Rate, elapsed: Seconds) -> f64 {
        let values = rate.over(self.lifetime.min(elapsed));
        if elapsed <= self.lifetime { -(-values).exp_m1() } else { values / (1.0 + values) }
    }

    /// What one key holds on average, `elapsed` after traffic began.
    pub(crate) fn held(&self, rate: Rate, elapsed: Seconds) -> Bytes {
        self.size * self.live(rate, elapsed)
    }

    /// The latest values whose keys `processes` caches still hold.
    pub(crate) fn values_cached(&self, keys: &KeySpread, rate: Rate, processes: f64, job: &Job) -> f64 {
        let entries = self.cache * processes / (self.size + job.model.state_entry_overhead).max(Bytes(1.0));
        if entries >= 1.0 { keys.values_to_fill(entries, rate.over(self.live_for)) } else { 0.0 }
    }

    /// The mean time that a bundle is blocked, for a key with this share of the values.
    pub(crate) fn read_time(&self, share: f64, values_cached: f64, job: &Job) -> Seconds {
        (job.model.state_read_time + self.size / job.model.shuffle_speed) * (1.0 - chance_seen(share, values_cached))
    }
}

impl Fuser<'_> {
    pub(super) fn keep_state(&mut self, step: &Step, keyed: &Collection) {
        let stage = &mut self.stages[keyed.parts[0].0];
        let Some(keys) = stage.keys.as_ref().filter(|_| !stage.bounded) else { return };
        let State { size, lifetime } = step.state.unwrap_or(State { size: Bytes::ZERO, lifetime: Seconds::INFINITY });
        let state =
            KeyState { size, lifetime, live_for: lifetime.min(keyed.span.max(Seconds::MONTH)), cache: Bytes::ZERO };
        let rate = Rate(stage.input.values);
        let new = keys.sum(|share| share / (1.0 + (rate * share).over(state.live_for)));
        stage.state = Some(state);
        if step.state.is_some() {
            let keyed = Collection { parts: vec![(keyed.parts[0].0, Flow::PER_VALUE.times(new))], ..keyed.clone() };
            self.add_to_all(&keyed, Action::NewKeys { size, expire: lifetime < Seconds::INFINITY });
        }
    }
}

/// Divides each process's cache evenly among the stateful stages that it runs, and makes it hold what they put there.
pub(super) fn share_caches(stages: &mut [Stage], job: &Job) {
    let users: Vec<_> = stages.iter().filter(|stage| stage.state.is_some()).map(|it| (it.pool, it.sdk)).collect();
    for stage in stages {
        let machine = stage.state.map(|_| stage.hints(job).machine(job));
        let (Some(state), Some(keys), Some(machine)) = (&mut stage.state, &stage.keys, machine) else { continue };
        let sharers = users.iter().filter(|&&user| user == (stage.pool, stage.sdk)).count();
        let cache = match stage.sdk == Sdk::Java && !job.options.runner_v2 {
            true => job.options.legacy_state_cache.unwrap_or(LEGACY_CACHE),
            false => cache_size(job, stage.sdk, machine.memory),
        };
        state.cache = cache / sharers as f64;
        if state.size > Bytes::ZERO && state.cache > Bytes::ZERO {
            let live = keys.sum(|share| state.live(Rate(stage.input.values * share), state.live_for));
            let each_vm = if stage.sdk == Sdk::Python && !job.options.single_process { machine.vcpus } else { 1 };
            let entries = live / f64::from(job.options.workers) / f64::from(each_vm);
            let per_process = state.cache.min((state.size + job.model.state_entry_overhead) * entries);
            stage.residents.push(Resident { step: stage.origin_step, per_process, ..Resident::default() });
        }
    }
}
