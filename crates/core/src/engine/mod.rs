//! One job's event loop. Batch and streaming share all of it, and differ only in the [`Workload`] that work comes from.

mod faults;
mod scaling;
mod simulation;
mod summary;
mod throttling;
mod workload;

pub(crate) use simulation::{Running, Simulated, run};
pub(crate) use summary::Finished;
pub(crate) use workload::{Cluster, Ending, StageCount, Workload};

use faults::Faults;
use scaling::{ThreadScaler, VerticalScaler};

use crate::ids::{Id, PoolId, WorkerId};
use crate::pipeline::Pipeline;
use crate::pool::{Change, Loss, Pool, Pools};
use crate::record::{Log, Reading, Timeline};
use crate::services::Services;
use crate::units::Instant;
use crate::worker::{Shape, Spec};
use crate::{Bytes, Cause, Detail, EventKind, Job, ResourceHints, Seconds};

/// How often idle instances are evicted, as in Beam's Python harness, and the slower checks are made.
const SWEEP_PERIOD: Seconds = Seconds::MINUTE;

pub(crate) struct Engine<'a, W> {
    cluster: Cluster<'a>,
    workload: W,
    pipeline: &'a Pipeline,
    now: Instant,
    faults: Faults,
    /// By pool.
    scalers: Vec<(ThreadScaler, VerticalScaler)>,
    next_sweep: Instant,
    /// When the services should next hear of the callers. That waits for all else that happens at the same instant.
    next_balance: Instant,
    /// The services' counts of changes, when last noticed.
    noticed: (u64, u64),
    timeline: Option<Timeline>,
    oom_kills: u64,
}

impl<'a, W: Workload> Engine<'a, W> {
    pub(crate) fn new(
        (job, pipeline): (&'a Job, &'a Pipeline),
        quota: Option<u32>,
        detail: Detail,
        unlimited_memory: bool,
        workload: impl FnOnce(&mut Cluster<'a>) -> W,
    ) -> Self {
        let stages = &pipeline.stages[..];
        let pool = |(pool, hints): (_, &ResourceHints)| {
            let shape = Shape::new(job, hints.machine(job), hints.gpus(job));
            Pool::new(Spec { job, stages, pool, shape, unlimited_memory }, hints.min_ram, detail.trace)
        };
        let pools = Pools::new(job, PoolId::zip(&pipeline.pools).map(pool).collect(), quota.unwrap_or(u32::MAX));
        let sweeps = stages.iter().any(|stage| !stage.residents.is_empty())
            || !job.services.is_empty()
            || job.options.vertical_scaling.is_some()
            || pools.len() > 1
            || quota.is_some();
        let mut cluster = Cluster { job, stages, pools, log: Log::default() };
        Self {
            workload: workload(&mut cluster),
            cluster,
            pipeline,
            now: Instant::START,
            faults: Faults::new(job),
            scalers: pipeline.pools.iter().map(|_| (ThreadScaler::new(job), VerticalScaler::default())).collect(),
            next_sweep: if sweeps { Instant::START + SWEEP_PERIOD } else { Instant::NEVER },
            next_balance: Instant::NEVER,
            noticed: (0, 0),
            timeline: detail.timeline.then(Timeline::new),
            oom_kills: 0,
        }
    }

    /// Handles one pool's events up to `until`, or until one calls for something else.
    fn run_workers(&mut self, id: PoolId, until: Instant) {
        let (pool, workload, mut now) = (&mut self.cluster.pools[id], &mut self.workload, self.now);
        let change = loop {
            let (due, worker) = pool.next();
            if due > until.min(workload.due()) {
                break None;
            }
            now = now.max(due);
            let change = pool.step(worker, now, workload);
            if change.is_some() || pool.loads().callers_moved() {
                break change.map(|change| (worker, change));
            }
        };
        self.now = now;
        if let Some((worker, change)) = change {
            if let Change::Died(cause) = change {
                self.kill(id, worker, cause);
            }
            self.disturb();
        }
    }

    fn disturb(&mut self) {
        self.workload.disturb(self.now);
        self.ask_for_balance();
    }

    fn ask_for_balance(&mut self) {
        if self.cluster.pools.iter().any(|pool| pool.loads().have_callers()) {
            self.next_balance = self.now;
        }
    }

    fn next_timer(&self) -> Instant {
        self.scalers.iter().map(|(threads, _)| threads.due).fold(self.faults.due().min(self.next_sweep), Instant::min)
    }

    /// Handles every timer that is due.
    fn ring(&mut self, services: &mut Services) {
        let (cluster, now) = (&mut self.cluster, self.now);
        let mut changed = self.faults.due() <= now;
        if changed {
            self.faults.strike(cluster, services, now, &mut self.workload);
        }
        for (pool, (threads, vertical)) in cluster.pools.iter_mut().zip(&mut self.scalers) {
            if threads.due <= now {
                threads.check(pool, now, &mut cluster.log);
                changed = true;
            }
            if self.next_sweep <= now {
                for id in pool.ids() {
                    changed |= pool.update(id, now, |worker, spec| worker.evict(now, spec)) == Some(true);
                }
                changed |= vertical.check(pool, now, &mut cluster.log, &mut self.workload);
            }
        }
        if self.next_sweep <= now {
            self.next_sweep += SWEEP_PERIOD;
            let before = cluster.pools.vms();
            cluster.pools.replenish(now);
            changed |= cluster.pools.quota < u32::MAX && cluster.pools.vms() != before;
        }
        if changed { self.disturb() } else { self.ask_for_balance() }
    }

    fn kill(&mut self, id: PoolId, worker: WorkerId, cause: Cause) {
        let (pool, log, now) = (&mut self.cluster.pools[id], &mut self.cluster.log, self.now);
        if cause == Cause::OutOfGpuMemory {
            log.add(now, EventKind::OomKill, || {
                "a worker's GPU ran out of memory, and its processes were restarted".into()
            });
            pool.last_kill = Some((now, cause));
            return pool.restart(worker, Loss::Failed(cause), now, &mut self.workload);
        }
        let wanted = pool.worker(worker).map_or(Bytes::ZERO, |worker| worker.memory().total());
        let (serial, memory) = (pool.vms().get(worker).map_or(0, |vm| vm.serial), pool.spec().shape.machine.memory);
        log.add(now, EventKind::OomKill, || match cause {
            Cause::GcThrashing => {
                format!("worker {serial} thrashed in GC and was restarted: {wanted} in use of {memory}")
            }
            _ => format!("worker {serial} ran out of memory and was restarted: {wanted} wanted of {memory}"),
        });
        self.oom_kills += 1;
        let (threads, vertical) = &mut self.scalers[id];
        // While a larger size is left to try, Prime goes on past a bundle's four attempts.
        let loss = if vertical.can_grow(pool) { Loss::Interrupted } else { Loss::Failed(cause) };
        pool.restart(worker, loss, now, &mut self.workload);
        threads.switch_off(pool, now, log);
        pool.last_kill = Some((now, cause));
        vertical.note_kill(pool);
        vertical.check(pool, now, log, &mut self.workload);
    }

    /// A sample leaves the clock alone, so that recording cannot change a result.
    fn sample_before(&mut self, end: Instant) {
        while let Some(at) = self.timeline.as_ref().map(Timeline::due).filter(|&at| at < end) {
            let reading = self.read(at);
            self.timeline.iter_mut().for_each(|timeline| timeline.push(reading));
        }
    }

    fn read(&mut self, at: Instant) -> Reading {
        let paid = self.cluster.pools.paid(at);
        let mut reading = Reading { at, worker_seconds: paid.workers, vcpu_seconds: paid.vcpus, ..Reading::default() };
        let mut fullest = -1.0;
        for pool in self.cluster.pools.iter_mut() {
            reading.activity.add(pool.activity(at), Seconds(1.0));
            reading.threads += pool.threads();
            reading.gpu_seconds += pool.paid(at).workers * f64::from(pool.spec().shape.gpu_slots);
            let (memory, size) = (pool.sample_memory(), pool.spec().shape.machine.memory);
            let fill = memory.iter().copied().sum::<Bytes>() / size;
            if fill > fullest {
                (fullest, reading.memory, reading.machine_memory) = (fill, memory, size);
            }
        }
        self.workload.read(&mut reading);
        reading
    }
}

impl<W: Workload> Running for Engine<'_, W> {
    fn due(&self) -> Instant {
        self.cluster.pools.first_due().0.min(self.next_timer()).min(self.workload.due()).min(self.next_balance)
    }

    fn advance(&mut self, horizon: Instant, services: &mut Services) -> bool {
        let (due, (workers, pool), timer) = (self.due(), self.cluster.pools.first_due(), self.next_timer());
        assert!(due.0 >= self.now.0 * (1.0 - 1e-6) - 1e-6, "events come in order of time");
        self.sample_before(due);
        self.now = self.now.max(due);
        if workers <= due {
            let others =
                PoolId::zip(self.cluster.pools.iter()).filter(|&(id, _)| id != pool).map(|(_, it)| it.next().0);
            let sample = self.timeline.as_ref().map_or(Instant::NEVER, Timeline::due);
            self.run_workers(pool, others.chain([timer, sample, self.next_balance]).fold(horizon, Instant::min));
        } else if timer <= due {
            self.ring(services);
        } else if self.workload.due() <= due {
            if !self.workload.wake(&mut self.cluster, services, self.now) {
                return false;
            }
        } else {
            self.next_balance = Instant::NEVER;
            self.cluster.balance(services, self.now);
            self.noticed.1 = services.delay_changes();
        }
        if self.cluster.pools.iter().any(|pool| pool.loads().callers_moved()) {
            self.next_balance = self.now;
        }
        true
    }

    fn notice(&mut self, services: &mut Services, now: Instant) {
        let (limits, delays) =
            std::mem::replace(&mut self.noticed, (services.limit_changes(), services.delay_changes()));
        let has_callers = || self.cluster.pools.iter().any(|pool| pool.loads().have_callers());
        if limits != self.noticed.0 || delays != self.noticed.1 && has_callers() {
            let now = now.max(self.now);
            self.sample_before(now);
            self.now = now;
            if limits != self.noticed.0 {
                self.disturb();
            } else {
                let callers = self.cluster.throttle(services, now);
                services.report(callers, now, &mut self.cluster.log);
            }
        }
    }

    fn vcpus(&self) -> u32 {
        self.cluster.pools.vcpus()
    }

    fn allow(&mut self, vcpus: u32) {
        self.cluster.pools.quota = vcpus;
    }

    fn now(&self) -> Instant {
        self.now
    }

    fn finish(self: Box<Self>, services: &mut Services) -> Finished {
        self.summarise(services)
    }
}
