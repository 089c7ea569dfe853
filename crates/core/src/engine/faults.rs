//! Things that go wrong on a schedule: lost workers, outages, a job that is down, and FlexRS preemptions.

use super::workload::{Cluster, Workload};
use crate::ids::{Id, PoolId};
use crate::pool::start_up;
use crate::random::Seed;
use crate::services::Services;
use crate::units::Instant;
use crate::{EventKind, Fault, Job, Seconds};

/// The share of a FlexRS pool that is preemptible.
const PREEMPTIBLE: f64 = 0.9;

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Lose(u32),
    Down(usize),
    Up(usize),
    JobDown(Seconds),
    /// The callers of a service that is down until then have used up their retries.
    GiveUp {
        service: usize,
        until: Instant,
    },
    /// A FlexRS worker is taken away, or only the time of the next is drawn again, for the pool's new size.
    Preempt(bool),
}

pub(super) struct Faults {
    /// Latest first.
    schedule: Vec<(Instant, Mishap)>,
    seed: Seed,
}

impl Faults {
    pub(super) fn new(job: &Job) -> Self {
        let mut faults = Self { schedule: Vec::new(), seed: Seed(job.seed).named("faults") };
        let origin = Instant::START + if job.is_streaming() { start_up(job) } else { Seconds::ZERO };
        for fault in &job.faults {
            match *fault {
                Fault::LostWorkers { at, workers } => faults.add(origin + at, Mishap::Lose(workers)),
                Fault::JobDown { at, lasts } => faults.add(origin + at, Mishap::JobDown(lasts)),
                Fault::Outage { at, service, lasts } => {
                    let until = origin + at + lasts;
                    faults.add(origin + at, Mishap::Down(service));
                    faults.add(until, Mishap::Up(service));
                    faults.add_give_up(service, origin + at, until, job);
                }
            }
        }
        if job.options.flexrs && job.model.preemption_rate > 0.0 {
            faults.add(Instant::START + start_up(job), Mishap::Preempt(false));
        }
        faults
    }

    fn add(&mut self, at: Instant, mishap: Mishap) {
        self.schedule.insert(self.schedule.partition_point(|(later, _)| *later > at), (at, mishap));
    }

    fn add_give_up(&mut self, service: usize, from: Instant, until: Instant, job: &Job) {
        let Some(backoff) = job.services[service].backoff else { return };
        let at = from + backoff.delay(1.0, job.services[service].latency, job.sdk).max(Seconds(1.0));
        if at < until {
            self.add(at, Mishap::GiveUp { service, until });
        }
    }

    pub(super) fn due(&self) -> Instant {
        self.schedule.last().map_or(Instant::NEVER, |&(at, _)| at)
    }

    pub(super) fn strike(
        &mut self,
        cluster: &mut Cluster,
        services: &mut Services,
        now: Instant,
        workload: &mut impl Workload,
    ) {
        let Some((_, mishap)) = self.schedule.pop() else { return };
        let job = cluster.job;
        match mishap {
            Mishap::Lose(count) => self.lose(count, "lost", cluster, now, workload),
            Mishap::Down(service) | Mishap::Up(service) => {
                let down = matches!(mishap, Mishap::Down(_));
                services.set_down(service, down, now);
                let state = if down { "down" } else { "up again" };
                cluster.log.add(now, EventKind::Outage, || format!("\"{}\" is {state}", services.name(service)));
            }
            Mishap::JobDown(lasts) => {
                cluster.pools.iter_mut().for_each(|pool| pool.close(now + lasts, now, workload));
                cluster.log.add(now, EventKind::Outage, || format!("the job is down for {lasts}"));
            }
            Mishap::GiveUp { service, until } => {
                cluster.pools.iter_mut().for_each(|pool| pool.fail_callers(service, now, workload));
                self.add_give_up(service, now, until, job);
            }
            Mishap::Preempt(takes) => {
                if takes {
                    self.lose(1, "preempted", cluster, now, workload);
                }
                self.seed = self.seed.nth(0);
                let an_hour = job.model.preemption_rate * PREEMPTIBLE * f64::from(cluster.pools.vms());
                let wait = Seconds::HOUR * (self.seed.exponential() / an_hour);
                self.add(now + wait.min(Seconds::MINUTE), Mishap::Preempt(wait < Seconds::MINUTE));
            }
        }
    }

    /// Dataflow replaces a lost worker with a new VM.
    fn lose(&mut self, count: u32, how: &str, cluster: &mut Cluster, now: Instant, workload: &mut impl Workload) {
        let size: u32 = cluster.pools.iter().map(|pool| pool.size()).sum();
        let pools = PoolId::zip(cluster.pools.iter());
        let mut vms: Vec<_> = pools.flat_map(|(id, pool)| pool.vms().iter().map(move |(vm, _)| (id, vm))).collect();
        let count = vms.len().min(count as usize);
        for _ in 0..count {
            self.seed = self.seed.nth(0);
            let (pool, vm) = vms.swap_remove((self.seed.uniform() * vms.len() as f64) as usize);
            workload.lose_disk();
            cluster.pools[pool].remove(vm, now, workload);
        }
        cluster.log.add(now, EventKind::WorkerLost, || format!("{count} of {size} workers {how}, and replaced"));
        cluster.pools.replenish(now);
    }
}
