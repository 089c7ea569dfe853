//! A streaming job: traffic comes in steps of a few seconds, and a [`Server`] moves it through the stations.
//!
//! A day at a million messages a second is about a billion bundles, so by default [`Cohorts`] lets one event stand for
//! all the bundles of a step. Under `model.exact`, [`Bundles`] runs each on a thread, as batch does, and is the check
//! on it. Both go by the same stations, costs, bundle sizes, workers and policies.

mod autoscaler;
mod bundles;
mod cohorts;
mod network;
mod queue;
mod station;
mod traffic;
mod verdict;

pub(crate) use bundles::Bundles;
pub(crate) use cohorts::Cohorts;
pub(crate) use station::bundles_per_s;

use autoscaler::Autoscaler;
use network::Network;
use verdict::History;

use crate::engine::{Cluster, Ending, Workload};
use crate::fleet::start_up;
use crate::pipeline::{Amount, Stage};
use crate::pool::{Loss, Supply};
use crate::record::Reading;
use crate::worker::{Bundle, Site, Thread, Worker};
use crate::{Cause, Failure, Job, Outcome, Seconds, StreamingRun, Usage};

/// What moves elements through the network.
pub(crate) trait Server: Sized {
    /// The longest that it goes without looking at the traffic.
    const STEP: Seconds;
    /// Whether its own events are few enough for each to end a step.
    const STEPS_AT_EVERY_EVENT: bool;
    fn new(network: &Network, cluster: &mut Cluster) -> Self;
    /// Brings the network up to `now`.
    fn advance(&mut self, network: &mut Network, cluster: &mut Cluster, now: Seconds);
    /// Decides what happens from `now`, and returns when it must next be woken. `new_step` is true if the traffic, the
    /// pool or a service may have changed.
    fn plan(&mut self, network: &mut Network, cluster: &mut Cluster, new_step: bool, now: Seconds) -> Seconds;
    /// The oldest element that a station is working on.
    fn oldest_in_hand(&self, _station: usize) -> Seconds {
        Seconds::INFINITY
    }
    /// How long an element takes once it is read, and the elements that the network counts as done too early for it.
    fn in_transit(&self) -> (Seconds, f64);
    /// Adds what has happened since it last advanced.
    fn read(&self, _network: &Network, _reading: &mut Reading) {}
    fn take(&mut self, _: &mut Network, _: &Worker, _freed: Option<usize>, _: &Site, _now: Seconds) -> Option<Bundle> {
        None
    }
    fn finished(&mut self, _: &mut Network, _: &Thread, _now: Seconds) {}
    fn failed(&mut self, _: &mut Network, _: Thread, _now: Seconds) {}
}

pub(crate) struct Streaming<'a, S> {
    job: &'a Job,
    network: Network<'a>,
    server: S,
    autoscaler: Autoscaler,
    history: History,
    due: Seconds,
    step_ends: Seconds,
    /// Whether a service is down.
    down: bool,
    /// What had been paid for when traffic started; None until then.
    start_up_usage: Option<Usage>,
}

impl<'a, S: Server> Streaming<'a, S> {
    pub(crate) fn new(cluster: &mut Cluster<'a>, duration: Seconds) -> Self {
        let job = cluster.pool.site.job;
        let start = start_up(job);
        let network = Network::new(&cluster.pool.site, start, duration);
        let mut streaming = Self {
            job,
            server: S::new(&network, cluster),
            autoscaler: Autoscaler::new(start, job.options.autoscaling.is_some()),
            history: History::new(&network),
            network,
            due: start,
            step_ends: start,
            down: false,
            start_up_usage: None,
        };
        // Streaming stages all run at once, here on one pool that meets every hint.
        let pool = &mut cluster.pool;
        let hints = Stage::joint_hints(pool.site.stages, job);
        pool.reshape(pool.memory, hints, Seconds::ZERO, &mut streaming);
        // The first workers do the bounded work before any of the stream's, since side inputs must be complete.
        let usual = pool.warm_up;
        pool.warm_up += bounded_time(&pool.site);
        pool.resize(job.options.workers, Seconds::ZERO);
        pool.warm_up = usual;
        streaming
    }

    fn begin_step(&mut self, now: Seconds) {
        let (start, end) = (self.network.start, self.network.start + self.network.duration);
        let limits = [
            self.autoscaler.due,
            if now < self.history.tail { self.history.tail } else { end },
            self.network.next_closing(now),
            end,
        ];
        let longest = limits.into_iter().fold(now + S::STEP, Seconds::min);
        let spans = self
            .network
            .sources
            .iter()
            .map(|source| start + source.stream.traffic.span_end(now - start, longest - start));
        // Rounding must not move the step's end off the time that it is for.
        self.step_ends = spans.filter(|&ends| ends > now && ends.0 < longest.0 - 1e-6).fold(longest, Seconds::min);
        for source in &mut self.network.sources {
            source.rate = source.stream.traffic.mean(now - start, self.step_ends - start);
        }
    }

    fn stall(&self, cluster: &Cluster, now: Seconds) -> Failure {
        let (job, stages) = (self.job, cluster.pool.site.stages);
        if let Some((stage, cause)) = self.history.overfull {
            let step = Some(job.steps[stages[stage].origin_step].name.clone());
            let message = match cause {
                Cause::DiskFull => "open windows hold more than the workers' disks do",
                _ => "one key holds over 60 GB in open windows, which is more than Streaming Engine allows",
            };
            return Failure { cause, step, message: message.into() };
        }
        let down = cluster.services.quotas.iter().find(|quota| quota.outages > 0);
        let (cause, message) = match (cluster.last_death.filter(|&(at, _)| now - at < Seconds::HOUR), down) {
            (_, Some(quota)) => (Cause::ServiceUnavailable, format!("\"{}\" is down", quota.service.name)),
            (Some((_, cause @ Cause::GcThrashing)), _) => {
                (cause, "the JVMs thrash in garbage collection and restart, again and again".into())
            }
            (Some((_, cause)), _) => (cause, "the workers run out of memory and restart, again and again".into()),
            (None, None) if self.network.retries > 0.0 => {
                (Cause::WorkItemFailed, "bundles throw, and are retried without end".into())
            }
            (None, None) => (Cause::WorkItemFailed, "next to nothing is processed".into()),
        };
        let step = stages.iter().find_map(|stage| stage.culprit(cause, job)).map(|step| step.name.clone());
        Failure { cause, step, message }
    }
}

impl<S: Server> Supply for Streaming<'_, S> {
    fn take(&mut self, worker: &Worker, freed: Option<usize>, site: &Site, now: Seconds) -> Option<Bundle> {
        self.server.take(&mut self.network, worker, freed, site, now)
    }

    fn finished(&mut self, thread: &Thread, now: Seconds) {
        self.server.finished(&mut self.network, thread, now);
        self.due = now;
    }

    fn failed(&mut self, thread: Thread, _: Loss, now: Seconds) {
        if now < self.network.start + self.network.duration {
            self.server.failed(&mut self.network, thread, now);
            self.due = now;
        }
    }
}

impl<S: Server> Workload for Streaming<'_, S> {
    fn due(&self) -> Seconds {
        self.due
    }

    fn wake(&mut self, cluster: &mut Cluster, now: Seconds) -> bool {
        if self.start_up_usage.is_none() {
            self.start_up_usage = Some(cluster.pool.paid(now).usage(self.network.metered, now, self.job));
            for source in 0..self.network.sources.len() {
                self.network.arrive(source, self.network.sources[source].stream.backlog, now, now);
            }
        }
        self.server.advance(&mut self.network, cluster, now);
        let new_step = now >= self.step_ends;
        if new_step {
            let was_down =
                std::mem::replace(&mut self.down, cluster.services.quotas.iter().any(|quota| quota.outages > 0));
            self.history.note(&self.network, self.server.in_transit().0, was_down != self.down, now);
            self.history.note_state(&self.network, cluster.pool.fleet.size(), self.job, now);
            if now >= self.network.start + self.network.duration {
                return false;
            }
            if now >= self.autoscaler.due {
                self.autoscaler.look(cluster, &self.network, now);
            }
            self.network.close_windows(now, |station| self.server.oldest_in_hand(station));
            self.begin_step(now);
        }
        self.due = self.step_ends.min(self.server.plan(&mut self.network, cluster, new_step, now));
        if S::STEPS_AT_EVERY_EVENT {
            self.step_ends = self.due;
        }
        true
    }

    fn disturb(&mut self, now: Seconds) {
        self.due = now.max(self.network.start);
        self.step_ends = self.due;
    }

    fn read(&self, reading: &mut Reading) {
        let network = &self.network;
        reading.activity.elements = network.read;
        reading.arrived = network.arrived - network.starting_backlog().min(network.arrived);
        reading.latency = (network.latency_sum, network.done);
        reading.backlog_elements = network.backlog();
        reading.backlog = network.lag(reading.at, false).max(network.lag(reading.at, true));
        self.server.read(network, reading);
    }

    fn finish(mut self, cluster: &Cluster, now: Seconds) -> Ending {
        let failing = self.network.retries > self.network.counts.iter().map(|count| count.bundles).sum();
        let troubled = self.down || failing || cluster.last_death.is_some();
        let (job, outcome) = (self.job, self.history.outcome(&self.network, troubled, now));
        let failure = (outcome == Outcome::Stalled).then(|| self.stall(cluster, now));
        let network = &mut self.network;
        let backlog_elements = (network.backlog() + self.server.in_transit().1).min(network.arrived);
        let progress = if network.arrived > 0.0 { 1.0 - backlog_elements / network.arrived } else { 1.0 };
        network
            .counts
            .iter_mut()
            .filter(|count| count.end.is_none())
            .for_each(|count| (count.end, count.progress) = (Some(now), progress));
        let cost = |usage: &Usage| job.prices.bill(usage).total;
        let running_cost = cost(&cluster.pool.paid(now).usage(network.metered, now, job))
            - cost(&self.start_up_usage.unwrap_or_default());

        Ending {
            outcome,
            failure,
            throughput_per_s: (network.arrived - backlog_elements) / network.duration.0,
            retries: network.retries.round() as u64,
            metered: network.metered,
            streaming: Some(StreamingRun {
                latency: network.latency(),
                input_per_s: (network.arrived - network.starting_backlog()).max(0.0) / network.duration.0,
                backlog_elements,
                backlog_peak: self.history.lag_peak,
                backlog_clear: self.history.time_to_clear(network, now).filter(|_| outcome.works()),
                window_state_peak: self.history.state_peak,
                cost_per_hour_usd: running_cost / (network.duration / Seconds::HOUR),
                ..StreamingRun::default()
            }),
            stages: std::mem::take(&mut network.counts),
        }
    }
}

/// About how long the first pool takes over the bounded stages, one after another.
fn bounded_time(site: &Site) -> Seconds {
    let (job, machine) = (site.job, &site.shape.machine);
    let time = |stage: &Stage| {
        let across = |each: u32| (f64::from(job.options.workers) * f64::from(each)).min(stage.units()).max(1.0);
        let demand = stage.demand(Amount { bundles: 1.0, ..stage.input }, job);
        let cpu = demand.cpu / machine.speed;
        (cpu / across(machine.vcpus)).max((cpu + demand.wait) / across(site.shape.threads))
    };
    site.stages.iter().filter(|stage| stage.bounded).map(time).sum()
}
