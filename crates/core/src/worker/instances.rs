//! DoFn instances and the objects that they share, as Beam's harnesses keep them: made on demand, pooled by process and
//! stage, discarded on an exception, and evicted once their stage goes quiet. What a process or a VM has loaded stays
//! until it dies, as a singleton does.

use std::collections::{BTreeMap, BTreeSet};

use super::memory::Memory;
use crate::ids::StageId;
use crate::pipeline::Stage;
use crate::units::Instant;
use crate::{Bytes, Job, Scope, Sdk, Seconds};

#[derive(Debug, Default)]
pub(crate) struct Instances {
    /// By stage and process.
    pools: BTreeMap<(StageId, u32), InstancePool>,
    /// By step and holder.
    loaded: BTreeMap<(usize, Holder), Loaded>,
    /// The processes that have used a GPU.
    contexts: BTreeSet<u32>,
}

#[derive(Debug, Default)]
struct InstancePool {
    idle: u32,
    total: u32,
    last_used: Instant,
    /// When some of them will be set up, and how many.
    starting: Vec<(Instant, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Worker,
    Process(u32),
    ModelProcesses(u32),
}

#[derive(Debug)]
struct Loaded {
    bytes: Bytes,
    ready_at: Instant,
}

/// One stage in one process.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub stage: &'a Stage,
    pub key: (StageId, u32),
}

impl Instances {
    /// Takes an idle instance or makes one, and returns how long the thread is blocked before it can use it.
    pub(crate) fn acquire(&mut self, at: Place, now: Instant, job: &Job, memory: &mut Memory) -> Seconds {
        if at.stage.residents.is_empty() {
            return Seconds::ZERO;
        }
        let pool = self.pools.entry(at.key).or_default();
        if pool.idle > 0 {
            pool.idle -= 1;
            return Seconds::ZERO;
        }
        pool.total += 1;
        add_instances(at.stage, 1.0, memory);
        self.load(at, now, job, memory) - now
    }

    /// Has `count` instances in use from now on, making those that are missing, for bundles that are not simulated one
    /// by one.
    pub(crate) fn keep_in_use(&mut self, at: Place, count: u32, now: Instant, job: &Job, memory: &mut Memory) {
        let more = count.saturating_sub(self.pools.get(&at.key).map_or(0, |pool| pool.total));
        let ready_at = if more > 0 { self.load(at, now, job, memory) } else { now };
        add_instances(at.stage, more.into(), memory);
        let pool = self.pools.entry(at.key).or_default();
        if pool.idle < pool.total {
            pool.last_used = now;
        }
        pool.total += more;
        pool.idle = pool.total - count;
        pool.starting.push((ready_at, more));
        pool.starting.retain(|&(ready_at, _)| ready_at > now);
    }

    /// Those of a stage that [`Self::keep_in_use`] has set up, and when the next will be.
    pub(crate) fn ready(&self, stage: StageId, now: Instant) -> (u32, Instant) {
        let (mut ready, mut next) = (0, Instant::NEVER);
        for (_, pool) in self.pools.range((stage, 0)..=(stage, u32::MAX)) {
            ready += pool.total;
            for &(at, count) in pool.starting.iter().filter(|&&(at, _)| at > now) {
                (ready, next) = (ready - count, next.min(at));
            }
        }
        (ready, next)
    }

    /// Runs the stage's setups one after another, and returns when they end. One thread builds a shared object while
    /// the others wait for it.
    fn load(&mut self, at: Place, mut time: Instant, job: &Job, memory: &mut Memory) -> Instant {
        for resident in &at.stage.residents {
            let own = match resident.copies {
                Some(n) => {
                    (Holder::ModelProcesses(n), None, (resident.per_process + job.model.process_memory) * f64::from(n))
                }
                None => (Holder::Process(at.key.1), Some(at.stage.sdk), resident.per_process),
            };
            for (holder, heap, bytes) in [(Holder::Worker, None, resident.per_worker), own] {
                let loaded = self.loaded.entry((resident.step, holder)).or_insert_with(|| {
                    memory.add(holder.scope(), heap, bytes);
                    if let Some((each, _)) = resident.gpu.filter(|_| holder != Holder::Worker) {
                        // A process has one context for all its steps, and a served model has processes of its own.
                        let is_first = resident.copies.is_some() || self.contexts.insert(at.key.1);
                        let context = if is_first { job.model.gpu_context_memory } else { Bytes::ZERO };
                        memory.add_to_gpu((each + context) * f64::from(resident.copies.unwrap_or(1)));
                    }
                    Loaded {
                        bytes,
                        ready_at: if holder == Holder::Worker { time } else { time + resident.process_setup },
                    }
                });
                time = time.max(loaded.ready_at);
            }
            time += resident.instance_setup;
        }
        time
    }

    pub(crate) fn release(&mut self, at: Place, now: Instant) {
        if let Some(pool) = self.pools.get_mut(&at.key) {
            pool.idle += 1;
            pool.last_used = now;
        }
    }

    pub(crate) fn discard(&mut self, at: Place, memory: &mut Memory) {
        if let Some(pool) = self.pools.get_mut(&at.key) {
            pool.total -= 1;
            add_instances(at.stage, -1.0, memory);
        }
    }

    /// Tears down the idle instances of quiet stages. A stage with a bundle running is not quiet.
    /// Returns whether any went.
    pub(crate) fn evict(&mut self, now: Instant, stages: &[Stage], job: &Job, memory: &mut Memory) -> bool {
        let mut evicted = false;
        self.pools.retain(|&(stage, _), pool| {
            let stage = &stages[stage];
            let stays = pool.idle < pool.total || now - pool.last_used <= idle_timeout(stage.sdk, job);
            if !stays {
                evicted |= pool.total > 0;
                add_instances(stage, -f64::from(pool.total), memory);
            }
            stays
        });
        evicted
    }

    /// Scope, step, copies and bytes of all that is held.
    pub(crate) fn parts<'a>(&'a self, stages: &'a [Stage]) -> impl Iterator<Item = (Scope, usize, f64, Bytes)> {
        let shared = self.loaded.iter().map(|(&(step, holder), loaded)| {
            let copies = if let Holder::ModelProcesses(copies) = holder { copies } else { 1 };
            (holder.scope(), step, f64::from(copies), loaded.bytes)
        });
        shared.chain(self.pools.iter().flat_map(|(&(stage, _), pool)| {
            let copies = f64::from(pool.total);
            stages[stage].residents.iter().map(move |r| (Scope::Instance, r.step, copies, r.per_instance * copies))
        }))
    }
}

impl Holder {
    fn scope(self) -> Scope {
        if self == Self::Worker { Scope::Worker } else { Scope::Process }
    }
}

fn add_instances(stage: &Stage, count: f64, memory: &mut Memory) {
    for resident in &stage.residents {
        memory.add(Scope::Instance, Some(stage.sdk), resident.per_instance * count);
        memory.add_to_gpu(resident.gpu.map_or(Bytes::ZERO, |(_, each)| each * count));
    }
}

/// From each harness's source. Go and Java's legacy worker never evict.
fn idle_timeout(sdk: Sdk, job: &Job) -> Seconds {
    match sdk {
        Sdk::Java if job.options.runner_v2 && job.is_streaming() => Seconds::HOUR,
        Sdk::Java if job.options.runner_v2 => Seconds::MINUTE,
        Sdk::Python => Seconds::MINUTE,
        _ => Seconds::INFINITY,
    }
}
