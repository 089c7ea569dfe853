//! Streaming with one event for each bundle. Fetches arrive as a Poisson process, and a bundle's key falls on a worker
//! at random. Dataflow moves key ranges to even out the load, so a faster worker gets more, and a bundle whose worker
//! is full goes to another.

use std::collections::VecDeque;

use rand::RngExt;
use rand_distr::Exp1;

use super::elements::Elements;
use super::limits::{commit_time, longest_gathering};
use super::queue::amount;
use super::queues::Queues;
use super::server::Server;
use super::tally::Sample;
use crate::engine::Cluster;
use crate::events::Slots;
use crate::ids::{Id, LoadId, QueueId, WorkerId};
use crate::pipeline::Demand;
use crate::pool::{Loss, Pool, Supply};
use crate::random::{Rng, Seed, Varying};
use crate::services::Services;
use crate::units::{Instant, Rate, Work};
use crate::worker::{Bundle, Load, Loads, Spec, Thread, Worker};
use crate::{Bytes, Seconds};

/// Back-pressure and the mixes of the loads are looked at this often.
const STEP: Seconds = Seconds(0.1);
/// Workers drawn for a bundle before any will do.
const DRAWS: usize = 16;

/// A bundle, from when it is made until its commit ends.
struct WorkItem {
    queue: QueueId,
    elements: Elements,
    hazard: f64,
    metered: Bytes,
}

/// The bundles of one queue.
#[derive(Default)]
struct Outstanding {
    load: LoadId,
    /// Waiting for a thread, each with its place in the one line of all stages.
    line: VecDeque<(u64, Bundle)>,
    /// Those that hold a key, and those of them that are committing.
    held: f64,
    committing: f64,
    /// When a bundle was last made, or nothing was waiting.
    served_at: Instant,
    /// What they have asked for lately, and their values, if that has changed since the load was set.
    asked: (Demand, f64),
    stale: bool,
}

pub(crate) struct Exact<'a> {
    queues: Queues<'a>,
    /// By queue.
    outstanding: Vec<Outstanding>,
    items: Slots<WorkItem>,
    /// Items, in the order in which their commits end.
    commits: VecDeque<(Instant, usize)>,
    /// By stage and by what it feeds: the output that it may still start on.
    allowances: Vec<Vec<f64>>,
    /// By stage: its bundles on threads.
    running: Vec<u32>,
    /// By source.
    next_fetch: Vec<Instant>,
    joined_line: u64,
    step_began: Instant,
    due: Instant,
    rng: Rng,
}

impl Exact<'_> {
    /// Makes a bundle for each free key that has input, as far as the later stages allow.
    fn make_bundles(&mut self, id: QueueId, now: Instant) {
        let (queue, own, job) = (&self.queues[id], &mut self.outstanding[id], self.queues.job);
        let (limits, keys, stage, stage_id) = (queue.limits, queue.keys, queue.stage, queue.stage_id);
        let size = limits.bundle_size(queue.line.total().count, own.held).round();
        let least = if now - own.served_at > longest_gathering(job) { 1.0 } else { limits.least };
        loop {
            let (own, line) = (&mut self.outstanding[id], &mut self.queues[id].line);
            let free = own.held + 1.0 <= keys.round() && own.held - own.committing + 1.0 <= limits.slots.round();
            if line.total().count < 0.5 {
                own.served_at = now;
            }
            if line.total().count < least - 0.5 || !free || self.allowances[stage_id].iter().any(|&left| left < 0.0) {
                return;
            }
            let Some(elements) = line.take(size) else { return };
            (own.held, own.served_at) = (own.held + 1.0, now);
            for (left, &(_, flow)) in self.allowances[stage_id].iter_mut().zip(&stage.feeds) {
                *left -= flow.of(amount(stage, 1.0, elements.values));
            }
            let bundle = self.make(id, elements);
            self.join_line(id, bundle);
        }
    }

    fn make(&mut self, id: QueueId, elements: Elements) -> Bundle {
        let (queue, own) = (&self.queues[id], &mut self.outstanding[id]);
        let demand = queue.demand(elements.values, self.queues.job);
        own.asked.0.add(&demand, 1.0);
        (own.asked.1, own.stale) = (own.asked.1 + elements.values, true);
        let cpu = Varying::new(demand.cpu.at_pace(1.0), demand.cpu_variance).draw(&mut self.rng);
        let wait = Varying::new(demand.wait, demand.wait_variance).draw(&mut self.rng);
        let length = Work::lasting(cpu + wait).max(demand.length() * 1e-9);
        let item = self.items.insert(WorkItem {
            queue: id,
            elements,
            hazard: demand.hazard / elements.values,
            metered: demand.metered,
        });
        Bundle {
            stage: queue.stage_id,
            load: own.load,
            item: item as u32,
            failures: 0,
            residual: false,
            slow: 0..0,
            seed: Seed(0),
            values: elements.values,
            units: 1.0,
            length,
            lifetime: Work::INFINITY,
            held: demand.held,
            growth: demand.grows / length.0,
        }
    }

    /// Each attempt has its own luck.
    fn join_line(&mut self, id: QueueId, mut bundle: Bundle) {
        bundle.seed = Seed(self.rng.random());
        bundle.draw_lifetime(self.items[bundle.item as usize].hazard);
        self.joined_line += 1;
        self.outstanding[id].line.push_back((self.joined_line, bundle));
    }

    /// The queue whose bundle has waited longest, among those that `may_run`.
    fn first_in_line(&self, mut may_run: impl FnMut(QueueId) -> bool) -> Option<QueueId> {
        let heads = QueueId::zip(&self.outstanding).filter_map(|(id, own)| Some((own.line.front()?.0, id)));
        heads.filter(|&(_, id)| may_run(id)).min().map(|(_, id)| id)
    }

    /// The keys of a queue that are on this worker and not running. They are spread evenly.
    fn free_keys(&self, id: QueueId, worker: &Worker, freed: Option<usize>) -> f64 {
        let queue = &self.queues[id];
        queue.limits.keys / self.queues.fitted[queue.stage.pool]
            - worker.busy_with(self.outstanding[id].load, freed) as f64
    }

    fn start_bundles(&mut self, pool: &mut Pool, now: Instant) {
        let (ids, own) = (pool.ids().count(), pool.spec().pool);
        let fastest = pool.spec().shape.machine.speed * (1.0 + 3.0 * self.queues.job.model.worker_variation);
        while let Some(id) = self.first_in_line(|id| self.queues[id].stage.pool == own).filter(|_| ids > 0) {
            let (mut first, keys) = (0, self.queues[id].keys / self.queues.fitted[own]);
            for _ in 0..DRAWS {
                first = self.rng.random_range(0..ids);
                let Some(worker) = pool.worker(WorkerId::new(first)) else { continue };
                let free = if keys.is_finite() { self.free_keys(id, worker, None) / keys } else { 1.0 };
                if worker.busy() >= worker.allowed || self.rng.random::<f64>() < free * worker.speed() / fastest {
                    break;
                }
            }
            if !(0..ids).any(|offset| pool.offer(WorkerId::new((first + offset) % ids), now, self)) {
                return;
            }
        }
    }

    fn commit(&mut self, item: usize, now: Instant) {
        let WorkItem { queue, elements, metered, .. } = self.items.remove(item);
        let (own, stage) = (&mut self.outstanding[queue], self.queues[queue].stage_id);
        (own.held, own.committing) = (own.held - 1.0, own.committing - 1.0);
        let tally = &mut self.queues.tally;
        tally.totals.metered += metered;
        tally.peaks[stage].values = tally.peaks[stage].values.max(elements.values);
        let mut outputs = self.queues.process(queue, elements, 1.0).peekable();
        if outputs.peek().is_none() {
            let latency = now - (elements.from + (elements.to - elements.from) * self.rng.random::<f64>());
            self.queues.tally.leave(stage, elements.source, latency);
            let latency = latency + self.queues.tally.key_waits(stage, &mut self.rng);
            self.queues.tally.sample(Sample { latency, source: elements.source });
        }
        outputs.for_each(|(stage, elements)| self.queues.deliver(stage, elements));
    }

    fn fetch_after(&mut self, source: usize, now: Instant) {
        let (rate, queue) = (self.queues.sources[source].rate, self.queues.sources[source].queue);
        self.next_fetch[source] =
            now + rate.time_for(self.queues[queue].limits.least) * self.rng.sample::<f64, _>(Exp1);
    }

    /// What a stage accepts is saved up for two steps at most, so that it comes evenly.
    fn allow(&mut self, span: Seconds) {
        let job = self.queues.job;
        for (id, stage) in self.queues.streaming() {
            for (left, &(to, _)) in self.allowances[id].iter_mut().zip(&stage.feeds) {
                let intakes = self.queues.of(to).iter().map(|it| it.intake(it.line.total().count, job) / it.share);
                let intake = intakes.fold(Rate::INFINITY, Rate::min);
                *left = intake.over(STEP * 2.0).min(*left + intake.over(span));
            }
        }
    }

    /// Sets each load to the mean of its latest bundles.
    fn renew_loads(&mut self, pool: &mut Pool, services: &Services, now: Instant) {
        let mut loads = Vec::new();
        for (queue, own) in self.queues.all.iter().zip(&mut self.outstanding) {
            if queue.stage.pool == pool.spec().pool && std::mem::take(&mut own.stale) {
                let (demand, values) = &mut own.asked;
                loads.push((own.load, Load::new(queue.stage_id, *values, demand)));
                // Those still out count for more than those that have ended.
                let kept = 1.0 - 1.0 / (own.held + 2.0);
                (*demand, *values) = (demand.times(kept), *values * kept);
            }
        }
        pool.replace_loads(loads, services, now);
    }
}

impl<'a> Server<'a> for Exact<'a> {
    const NEAR_ENOUGH: f64 = 0.0;

    fn new(queues: Queues<'a>, cluster: &mut Cluster) -> Self {
        let outstanding = queues.all.iter().map(|queue| {
            let load = Load::new(queue.stage_id, 1.0, &queue.demand(1.0, queues.job));
            Outstanding { load: cluster.pools[queue.stage.pool].add_load(load), ..Outstanding::default() }
        });
        Self {
            outstanding: outstanding.collect(),
            items: Slots::default(),
            commits: VecDeque::new(),
            allowances: queues.stages.iter().map(|stage| vec![0.0; stage.feeds.len()]).collect(),
            next_fetch: vec![Instant::NEVER; queues.sources.len()],
            running: vec![0; queues.stages.len()],
            joined_line: 0,
            step_began: queues.start,
            due: Instant::NEVER,
            rng: Seed(queues.job.seed).named("bundles").rng(),
            queues,
        }
    }

    fn queues(&self) -> &Queues<'a> {
        &self.queues
    }

    fn queues_mut(&mut self) -> &mut Queues<'a> {
        &mut self.queues
    }

    fn begin_step(
        &mut self,
        cluster: &mut Cluster,
        services: &mut Services,
        _: bool,
        now: Instant,
        (firing, latest): (Instant, Instant),
    ) -> Instant {
        let taking = |pool: &Pool| pool.ready().filter(|(_, worker)| worker.allowed > 0).count() as f64;
        self.queues.fit(cluster.pools.iter().map(taking), &cluster.pools);
        let ends = latest.min(firing).min(now + STEP);
        self.queues.follow_traffic(now, ends);
        (0..self.next_fetch.len()).for_each(|source| self.fetch_after(source, now));
        self.allow(now - self.step_began);
        self.step_began = now;
        self.serve(cluster, now);
        cluster.pools.iter_mut().for_each(|pool| self.renew_loads(pool, services, now));
        ends
    }

    fn end_step(&mut self, _: &mut Cluster, _: Instant) {
        for queue in &mut self.queues.all {
            (queue.waiting, queue.oldest) = (queue.line.total().count, queue.line.oldest());
        }
        for (_, item) in self.items.iter() {
            self.queues[item.queue].oldest = self.queues[item.queue].oldest.min(item.elements.from);
        }
    }

    fn in_bundles(&self) -> f64 {
        self.items.iter().map(|(_, item)| item.elements.source).sum()
    }

    fn due(&self) -> Instant {
        self.due
    }

    fn serve(&mut self, cluster: &mut Cluster, now: Instant) {
        for source in 0..self.next_fetch.len() {
            if self.next_fetch[source] <= now {
                let limits = self.queues[self.queues.sources[source].queue].limits;
                self.queues.arrive(source, limits.least, now - limits.gathering, now);
                self.fetch_after(source, now);
            }
        }
        while let Some((_, item)) = self.commits.pop_front_if(|&mut (ends, _)| ends <= now) {
            self.commit(item, now);
        }
        // No queue is always the first to use its stage's allowance.
        let count = self.outstanding.len();
        let first = self.rng.random_range(0..count);
        (0..count).for_each(|offset| self.make_bundles(QueueId::new((first + offset) % count), now));
        cluster.pools.iter_mut().for_each(|pool| self.start_bundles(pool, now));
        let commit = self.commits.front().map_or(Instant::NEVER, |&(ends, _)| ends);
        self.due = self.next_fetch.iter().copied().fold(commit, Instant::min);
    }
}

impl Supply for Exact<'_> {
    fn take(&mut self, worker: &Worker, freed: Option<usize>, spec: &Spec, _: &Loads, _: Instant) -> Option<Bundle> {
        let id = self.first_in_line(|id| {
            let queue = &self.queues[id];
            worker.can_run(queue.stage_id, freed, spec)
                && (queue.keys.is_infinite() || self.free_keys(id, worker, freed) > 0.0)
        })?;
        let (_, bundle) = self.outstanding[id].line.pop_front()?;
        assert!(self.outstanding[id].held <= self.queues[id].keys.round(), "a key runs one bundle at a time");
        let (running, peaks) = (&mut self.running[bundle.stage], &mut self.queues.tally.peaks[bundle.stage]);
        *running += 1;
        peaks.threads = peaks.threads.max(*running);
        Some(bundle)
    }

    fn finished(&mut self, thread: &Thread, now: Instant) {
        let (item, peaks) = (thread.bundle.item as usize, &mut self.queues.tally.peaks[thread.bundle.stage]);
        self.running[thread.bundle.stage] -= 1;
        peaks.time = peaks.time.max(now - thread.started);
        self.outstanding[self.items[item].queue].committing += 1.0;
        self.commits.push_back((now + commit_time(self.queues.job), item));
        self.due = now;
    }

    fn failed(&mut self, thread: Thread, _: Loss, now: Instant) {
        self.running[thread.bundle.stage] -= 1;
        self.queues.tally.totals.retries += 1.0;
        self.join_line(self.items[thread.bundle.item as usize].queue, thread.bundle);
        self.due = now;
    }
}
