//! Things that go wrong on a schedule: lost workers, outages, and FlexRS preemptions.

use super::{Cluster, Workload};
use crate::fleet::start_up;
use crate::random::Seed;
use crate::{Cause, EventKind, Fault, Job, Seconds};

/// The share of a FlexRS pool that is preemptible.
const PREEMPTIBLE: f64 = 0.9;

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Lose(u32),
    Down(usize),
    Up(usize),
    /// The callers of a service that is down until then have used up their retries.
    GiveUp {
        service: usize,
        until: Seconds,
    },
    /// A FlexRS worker is taken away, or only the time of the next is drawn again, for the pool's new size.
    Preempt(bool),
}

pub(super) struct Faults {
    /// Latest first.
    schedule: Vec<(Seconds, Mishap)>,
    seed: Seed,
}

impl Faults {
    pub(super) fn new(job: &Job) -> Self {
        let mut faults = Self { schedule: Vec::new(), seed: Seed(job.seed).named("faults") };
        let origin = if job.is_streaming() { start_up(job) } else { Seconds::ZERO };
        for fault in &job.faults {
            match *fault {
                Fault::LostWorkers { at, workers } => faults.add(origin + at, Mishap::Lose(workers)),
                Fault::JobDown { .. } => {}
                Fault::Outage { at, service, lasts } => {
                    let until = origin + at + lasts;
                    faults.add(origin + at, Mishap::Down(service));
                    faults.add(until, Mishap::Up(service));
                    faults.add_give_up(service, origin + at, until, job);
                }
            }
        }
        if job.options.flexrs && job.model.preemption_rate > 0.0 {
            faults.add(start_up(job), Mishap::Preempt(false));
        }
        faults
    }

    fn add(&mut self, at: Seconds, mishap: Mishap) {
        self.schedule.insert(self.schedule.partition_point(|(later, _)| *later > at), (at, mishap));
    }

    fn add_give_up(&mut self, service: usize, from: Seconds, until: Seconds, job: &Job) {
        let Some(backoff) = job.services[service].backoff else { return };
        let at = from + backoff.delay(1.0, job.services[service].latency, job.sdk).max(Seconds(1.0));
        if at < until {
            self.add(at, Mishap::GiveUp { service, until });
        }
    }

    pub(super) fn due(&self) -> Seconds {
        self.schedule.last().map_or(Seconds::INFINITY, |&(at, _)| at)
    }

    pub(super) fn strike(&mut self, cluster: &mut Cluster, now: Seconds, workload: &mut impl Workload) {
        let Some((_, mishap)) = self.schedule.pop() else { return };
        let job = cluster.pool.site.job;
        match mishap {
            Mishap::Lose(count) => self.lose(count, "lost", cluster, now, workload),
            Mishap::Down(service) | Mishap::Up(service) => {
                let down = matches!(mishap, Mishap::Down(_));
                cluster.services.advance(now);
                let quota = &mut cluster.services.quotas[service];
                quota.outages = if down { quota.outages + 1 } else { quota.outages - 1 };
                let state = if down { "down" } else { "up again" };
                cluster.pool.meter.log.add(now, EventKind::Outage, || format!("\"{}\" is {state}", quota.service.name));
            }
            Mishap::GiveUp { service, until } => {
                let calls: Vec<_> =
                    cluster.pool.site.loads.iter().map(|load| load.mix.calls_to(service).is_some()).collect();
                cluster.pool.fail_all(|load| calls[load], Cause::ServiceUnavailable, now, workload);
                self.add_give_up(service, now, until, job);
            }
            Mishap::Preempt(takes) => {
                if takes {
                    self.lose(1, "preempted", cluster, now, workload);
                }
                self.seed = self.seed.nth(0);
                let an_hour = job.model.preemption_rate * PREEMPTIBLE * f64::from(cluster.pool.fleet.size());
                let wait = Seconds::HOUR * (self.seed.exponential() / an_hour);
                self.add(now + wait.min(Seconds::MINUTE), Mishap::Preempt(wait < Seconds::MINUTE));
            }
        }
    }

    /// Dataflow replaces a lost worker with a new VM.
    fn lose(&mut self, count: u32, how: &str, cluster: &mut Cluster, now: Seconds, workload: &mut impl Workload) {
        let size = cluster.pool.size();
        let mut places: Vec<_> = cluster.pool.fleet.iter().map(|(place, _)| place).collect();
        let count = places.len().min(count as usize);
        for _ in 0..count {
            self.seed = self.seed.nth(0);
            let place = places.swap_remove((self.seed.uniform() * places.len() as f64) as usize);
            workload.lose_disk();
            cluster.pool.remove(place, now, workload);
        }
        cluster
            .pool
            .meter
            .log
            .add(now, EventKind::WorkerLost, || format!("{count} of {size} workers {how}, and replaced"));
        cluster.pool.resize(size, now);
    }
}
