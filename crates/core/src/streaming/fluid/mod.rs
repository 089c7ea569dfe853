//! Streaming in the limit of many bundles: elements flow, and one event stands for all the bundles of a step. Steps are
//! short while the queues' levels move, and long while they stand.

mod cost;
mod delays;
mod flow;
mod latency;
mod occupancy;
mod repeat;
mod workers;

use cost::Cost;
use delays::{MeanVm, Solver};
use flow::Flows;
use latency::{Latencies, Step};
use repeat::Repeats;
use workers::Workers;

use super::elements::Elements;
use super::queue::Queue;
use super::queues::{Queues, Source};
use super::server::Server;
use super::tally::Sample;
use crate::engine::Cluster;
use crate::ids::{Id, PoolId, QueueId};
use crate::pool::{Loss, Pool, Supply};
use crate::record::{Activity, Reading};
use crate::services::{Callers, Services};
use crate::units::{Instant, Rate};
use crate::worker::{Bundle, Load, Loads, Occupancy, Spec, Thread, Worker};
use crate::{Seconds, ThreadTime};

const SHORTEST_STEP: Seconds = Seconds(0.02);
const LONGEST_STEP: Seconds = Seconds(60.0);
/// A step aims to move the elements in flight by this share, and is at most so many times as long as the last. Under a
/// backlog it aims lower, since a long step would skip the swings in which the threads fill.
const MOVE: f64 = 0.5;
const MOVE_BEHIND: f64 = 0.1;
const GROWTH: f64 = 8.0;
/// A queue that a step drains to within this share is emptied.
const REMNANT: f64 = 0.1;

pub(crate) struct Fluid<'a> {
    queues: Queues<'a>,
    flows: Flows,
    /// By pool.
    vms: Vec<MeanVm>,
    workers: Vec<Workers>,
    /// By stage.
    mixes: Vec<Load>,
    times: Vec<ThreadTime>,
    inputs: Vec<Elements>,
    latencies: Latencies,
    drawn: Vec<Sample>,
    repeats: Repeats,
    occupancy: Vec<Occupancy>,
    began: Instant,
    next_span: Seconds,
}

impl Fluid<'_> {
    fn count_workers(&mut self, pools: &[Pool], now: Instant) {
        let mut changed = false;
        for ((pool, workers), vm) in pools.iter().zip(&mut self.workers).zip(&mut self.vms) {
            if workers.stale || workers.next_ready <= now {
                let before = (vm.workers, vm.speed);
                workers.count(pool, vm, &self.queues, &mut self.flows, now);
                changed |= before != (vm.workers, vm.speed);
            }
        }
        if self.queues.fit(self.vms.iter().map(|vm| vm.workers), pools) || changed {
            self.flows.costs.iter_mut().for_each(|cost| cost.values = f64::NAN);
        }
    }

    /// Works out each queue's cost afresh if its bundles have changed in size.
    fn renew_costs(&mut self, pools: &[Pool], values: impl Fn(QueueId, &Self) -> f64) {
        for id in self.queues.ids() {
            let (queue, values) = (&self.queues[id], values(id, self));
            if !self.flows.costs[id].is_for(values) {
                let (speed, shape) = (self.vms[queue.stage.pool].speed, &pools[queue.stage.pool].spec().shape);
                self.flows.costs[id] = Cost::new(queue, values, speed, shape, self.queues.job);
            }
        }
    }

    /// The values that a queue's next bundles are likely to have.
    fn likely_values(id: QueueId, fluid: &Self) -> f64 {
        let (queue, flow) = (&fluid.queues[id], &fluid.flows.queues[id]);
        match (&queue.windows, queue.line.total()) {
            (Some(_), total) if total.count > 0.0 => total.values / total.count,
            (Some(_), _) => flow.values,
            (None, _) => flow.size.clamp(queue.limits.least, queue.limits.most),
        }
    }

    /// How long the next step may be for what windows have fired: a part of a new burst, or the rest of an old one.
    fn span_for_bursts(&mut self, now: Instant) -> Seconds {
        let (mut new, mut longest) = (None::<Seconds>, Seconds::ZERO);
        for (id, queue) in QueueId::zip(&self.queues.all).filter(|(_, queue)| queue.fired.burst > 0.0) {
            let (flow, left) = (&self.flows.queues[id], queue.line.total().count);
            if queue.fired.at == now {
                let turn = self.flows.costs[id].turn(Self::likely_values(id, self), Default::default());
                let workers = self.vms[queue.stage.pool].workers.max(1.0);
                let (of_pool, of_slots) =
                    (turn.of_vm.max(turn.of_gpus) * left / workers, turn.key * (left / queue.limits.slots).max(1.0));
                new = Some((new.unwrap_or_default() + of_pool).max(of_slots));
                self.latencies.fired(queue.stage_id, &self.queues);
            } else if flow.rate > flow.input {
                longest = longest.max((flow.rate - flow.input).time_for(left));
            }
        }
        new.map_or(if longest > Seconds::ZERO { longest * 1.02 } else { Seconds::INFINITY }, |burst| burst / 2.0)
    }

    /// Finds the step's flows, and tells the services of them.
    fn solve(&mut self, cluster: &mut Cluster, services: &mut Services, now: Instant) {
        services.advance(now);
        let mut solver = Solver { queues: &self.queues, flows: &mut self.flows, services, mixes: &mut self.mixes };
        // Pools bear on each other through the queues between them.
        for _ in 0..self.vms.len().min(3) {
            self.vms.iter_mut().zip(cluster.pools.iter()).for_each(|(vm, pool)| solver.solve(vm, &pool.spec().shape));
        }
        self.vms.iter().for_each(|vm| self.flows.cap_threads(vm.pool, vm.threads(), &self.queues));
        self.flows.settle(&self.queues);
        self.book_times();
        let callers =
            self.queues.ids().flat_map(|id| self.flows.costs[id].demand.calls.iter().map(move |it| (id, it.service)));
        let callers = callers.filter(|&(id, _)| self.flows.queues[id].rate > Rate::ZERO).map(|(id, service)| {
            let (flow, calls) = (&self.flows.queues[id], self.flows.calls(id, &self.queues, service));
            Callers { threads: flow.bundles().over(flow.turn.working), calls, round: flow.turn.working }
        });
        services.report(callers, now, &mut cluster.log);
        self.latencies.observe(Step { queues: &self.queues, flows: &self.flows, vms: &self.vms });
        self.renew_costs(&cluster.pools, |id, fluid| fluid.flows.queues[id].values);
    }

    fn occupy_workers(&mut self, pools: &mut [Pool], now: Instant, ends: Instant) {
        for (id, pool) in PoolId::zip(pools) {
            let step = Step { queues: &self.queues, flows: &self.flows, vms: &self.vms };
            let (shape, elapsed) = (&pool.spec().shape, ends - self.workers[id].killed_at.unwrap_or(self.queues.start));
            occupancy::fullest(&mut self.occupancy, step, id, shape, &self.workers[id], elapsed);
            self.workers[id].have_returned = false;
            self.workers[id].occupy(pool, &self.occupancy, now);
            self.repeats.noting.iter_mut().for_each(|period| period.note_occupancy(id, &self.occupancy));
            for part in &self.occupancy {
                let (busy, slots) = (
                    self.times[part.stage].total().0,
                    self.queues.of(part.stage).iter().map(|it| it.limits.slots).sum(),
                );
                let peak = (busy + 3.0 * busy.sqrt())
                    .ceil()
                    .min(f64::from(part.most_threads) * self.vms[id].workers)
                    .min(slots);
                let peaks = &mut self.queues.tally.peaks[part.stage];
                peaks.threads = peaks.threads.max(peak as u32);
            }
        }
    }

    /// Whether the last step has left nothing but the bundles in hand, with room to spare.
    fn is_at_rest(&self) -> bool {
        let calm = |(queue, flow): (&Queue, &flow::Flow)| {
            flow.fullness < 1.0 && flow.waiting <= 0.0 && queue.fired.burst <= 0.0
                || flow.size > queue.limits.least && flow.size < queue.limits.most / 2.0
        };
        self.queues.all.iter().zip(&self.flows.queues).all(calm)
            && self
                .vms
                .iter()
                .all(|vm| vm.most_load() < latency::FULL && vm.busy_threads < vm.threads() * latency::FULL)
    }

    /// Where each stage's threads spend a second.
    fn book_times(&mut self) {
        for (id, stage) in self.queues.streaming() {
            let (vm, mix) = (&self.vms[stage.pool], &self.mixes[id]);
            let (mut working, mut time) = (Seconds::ZERO, ThreadTime::default());
            for flow in self.queues.ids_of(id).map(|it| &self.flows.queues[it]) {
                let (bundles, failures) = (flow.bundles().0, flow.bundles().0 * flow.turn.attempts.failures);
                time.gpu_queue += flow.turn.of_gpus * vm.gpus.crowding * bundles;
                working += flow.turn.working * bundles;
                time.retry_delay += self.queues.job.model.retry_delay * failures;
                time.setup += (flow.turn.thread - flow.turn.working) * bundles;
            }
            time.setup = (time.setup - time.retry_delay).max(Seconds::ZERO);
            (time.wait, time.throttled) = (mix.mix.wait.max(Seconds::ZERO).min(working), mix.throttle.delay);
            let rest = (working - time.wait - time.throttled - time.gpu_queue).max(Seconds::ZERO);
            time.cpu = (vm.time.cpu * (mix.mix.cpu.0 / vm.speed)).max(Seconds::ZERO).min(rest);
            time.gc = time.cpu * vm.gc;
            time.gpu = mix.mix.gpu.max(Seconds::ZERO).min(time.wait);
            time.wait -= time.gpu;
            let queued = (rest - time.cpu)
                / (vm.time.cpu_queue + vm.time.lock_queue + vm.time.bandwidth_queue).max(Seconds(1e-30));
            (time.lock_queue, time.bandwidth_queue) = (vm.time.lock_queue * queued, vm.time.bandwidth_queue * queued);
            time.cpu_queue = (rest - time.cpu - time.lock_queue - time.bandwidth_queue).max(Seconds::ZERO);
            self.times[id] = time;
        }
        for vm in &mut self.vms {
            let own = self.queues.all.iter().zip(&self.flows.queues).filter(|(queue, _)| queue.stage.pool == vm.pool);
            let (threads, bundles) =
                own.fold((0.0, Rate(1e-30)), |sum, (_, flow)| (sum.0 + flow.threads(), sum.1 + flow.bundles()));
            (vm.busy_threads, vm.mean_bundle) = (threads, bundles.time_for(threads));
        }
    }

    /// Moves one step's elements down the stages.
    fn pass(&mut self, from: Instant, to: Instant) {
        let (span, every) = (to - from, self.repeats.draw_every(&self.queues));
        self.inputs.fill(Elements::default());
        for (stage, _) in self.queues.streaming() {
            // Its times are sums, weighted by `count`.
            let input = self.inputs[stage];
            let mean = |sum: Instant| from + sum.since_start() / input.count.max(f64::MIN_POSITIVE);
            if input.count > 0.0 {
                self.queues.deliver(stage, Elements { from: mean(input.from), to: mean(input.to), ..input });
            }
            let load = self.vms[self.queues.stages[stage].pool].most_load().min(1.0);
            for id in self.queues.ids_of(stage) {
                let (flow, queue) = (self.flows.queues[id], &mut self.queues[id]);
                let (mut wanted, level) = (flow.rate.over(span), queue.line.total().count);
                if queue.windows.is_some() {
                    // The rate is for panes of the mean size, and the oldest may be larger or smaller.
                    let (fixed, each) = (queue.per_bundle.length().0.max(0.0), queue.per_value.length().0);
                    wanted = queue.line.as_much_as(wanted, |panes| panes.count * fixed + panes.values * each);
                }
                let line = &mut queue.line;
                // With nothing coming in, a level would only ever tend to zero.
                let drained = flow.input <= Rate::ZERO && flow.waiting <= 0.0 && level - wanted < level * REMNANT;
                let Some(mut elements) = line.take(if drained { level } else { wanted }) else { continue };
                // A queue with time to spare does not spread what it had at the start over the whole step.
                if flow.waiting <= 0.0 && flow.fullness > 0.0 {
                    let at_once =
                        (flow.rate / flow.fullness.max(load)).time_for((level - flow.input.over(span)).max(0.0));
                    let age = (from - elements.from + at_once).max(if input.count > 0.0 {
                        to - mean(input.to)
                    } else {
                        Seconds::ZERO
                    });
                    elements.to = elements.to.max(to - age - flow.turn.key);
                }
                let (bundles, cost, tally) =
                    (elements.count / flow.size, &self.flows.costs[id], &mut self.queues.tally);
                tally.totals.metered += cost.demand.metered * bundles
                    + self.queues.all[id].per_value.metered * (elements.values - cost.values * bundles);
                tally.totals.retries += flow.turn.attempts.failures * bundles;
                tally.peaks[stage].values = tally.peaks[stage].values.max(flow.values);
                if bundles >= 0.5 {
                    tally.peaks[stage].time = tally.peaks[stage].time.max(flow.turn.working / flow.turn.attempts.work);
                }
                let mut outputs = self.queues.process(id, elements, bundles).peekable();
                if outputs.peek().is_none() {
                    self.latencies.leave(id, elements, (from, to), &mut self.queues, every, &mut self.drawn);
                }
                for (later, sent) in outputs {
                    let sum = &mut self.inputs[later];
                    (sum.count, sum.values, sum.source) =
                        (sum.count + sent.count, sum.values + sent.values, sum.source + sent.source);
                    sum.from += (sent.from - from) * sent.count;
                    sum.to += (sent.to - from) * sent.count;
                    self.latencies.fed(later, id, sent.source, ((from - sent.from) + (to - sent.to)) / 2.0, to);
                }
            }
        }
    }

    /// The source elements in flight, apart from those that windows have fired.
    fn in_flight(&self) -> f64 {
        self.queues.all.iter().filter(|queue| !queue.fires()).map(|queue| queue.line.total().source).sum()
    }
}

impl<'a> Server<'a> for Fluid<'a> {
    const NEAR_ENOUGH: f64 = 0.02;

    fn new(queues: Queues<'a>, cluster: &mut Cluster) -> Self {
        let stages = queues.stages.len();
        Self {
            flows: Flows::new(&queues),
            vms: cluster.pools.iter().map(|pool| MeanVm::new(pool.spec())).collect(),
            workers: cluster.pools.iter().map(|_| Workers::new()).collect(),
            mixes: vec![Default::default(); stages],
            times: vec![ThreadTime::default(); stages],
            inputs: vec![Elements::default(); stages],
            latencies: Latencies::new(&queues),
            drawn: Vec::new(),
            repeats: Repeats::new(&queues),
            occupancy: Vec::new(),
            began: queues.start,
            next_span: SHORTEST_STEP,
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
        disturbed: bool,
        now: Instant,
        (firing, latest): (Instant, Instant),
    ) -> Instant {
        if disturbed {
            self.workers.iter_mut().for_each(|workers| workers.forget());
            self.next_span = self.next_span.min(Seconds(1.0));
        }
        // A repeated period tells the services nothing, and in a fleet the other jobs depend on that.
        if services.is_shared && !services.ids().is_empty() {
            self.repeats.stop();
        }
        if disturbed || services.ids().any(|service| services.delay(service) > Seconds::ZERO) {
            self.repeats.interrupt();
        }
        self.count_workers(&cluster.pools, now);
        self.queues.follow_traffic(now, latest);
        let was_repeating = self.repeats.repeating;
        self.repeats.begin_step(&self.queues, &self.vms, self.is_at_rest(), now);
        let latest = latest.min(self.repeats.due());
        if let Some(period) = self.repeats.current() {
            for (id, pool) in PoolId::zip(cluster.pools.iter_mut()).filter(|_| !was_repeating || self.repeats.changed) {
                self.workers[id].occupy(pool, &period.occupancy[id], now);
            }
            return latest;
        }
        self.renew_costs(&cluster.pools, Self::likely_values);
        let (span, latest) = (self.span_for_bursts(now).min(self.next_span).max(SHORTEST_STEP), latest.min(firing));
        // What would be left is not worth a step of its own.
        let ends = if now + span * 1.5 >= latest { latest } else { now + span };
        self.queues.follow_traffic(now, ends);
        self.flows.span = ends - now;
        self.solve(cluster, services, now);
        self.occupy_workers(&mut cluster.pools, now, ends);
        // New instances may be ready before the step would end.
        self.workers.iter().map(|workers| workers.next_ready.max(now + SHORTEST_STEP)).fold(ends, Instant::min)
    }

    fn end_step(&mut self, cluster: &mut Cluster, now: Instant) {
        let (from, before) = (std::mem::replace(&mut self.began, now), self.in_flight());
        // The step may have ended early, so its mean rate would not do.
        let (span, start) = (now - from, self.queues.start);
        let arrived = |source: &Source| Rate(source.stream.traffic.mean(from - start, now - start)).over(span);
        if self.repeats.repeating {
            let arrived = self.queues.sources.iter().map(arrived).sum();
            return self.repeats.repeat(arrived, span, &mut self.queues, &mut cluster.pools);
        }
        if span > Seconds::ZERO {
            for source in 0..self.queues.sources.len() {
                self.queues.arrive(source, arrived(&self.queues.sources[source]), from, now);
            }
            self.pass(from, now);
            for (id, stage) in self.queues.streaming() {
                cluster.pools[stage.pool].book(id, &self.times[id], span);
            }
            let after = self.in_flight();
            let moved = (after - before).abs()
                / (after.max(before) + self.queues.rate().over(SHORTEST_STEP)).max(f64::MIN_POSITIVE);
            let aim = if self.flows.are_behind(&self.queues) { MOVE_BEHIND } else { MOVE };
            self.next_span = (span * (aim / moved)).min(self.next_span.max(span) * GROWTH).min(LONGEST_STEP);
        }
        for (queue, flow) in self.queues.all.iter_mut().zip(&self.flows.queues) {
            let level = queue.line.total().count;
            (queue.waiting, queue.oldest) = ((level - flow.rate.over(flow.turn.key)).max(0.0), queue.line.oldest());
            if level <= flow.input.over(flow.turn.key) {
                queue.fired.burst = 0.0;
            }
        }
        self.repeats
            .noting
            .iter_mut()
            .for_each(|period| period.note_step(&self.times, span, &self.drawn, self.queues.lag(now)));
        self.drawn.drain(..).for_each(|sample| self.queues.tally.sample(sample));
    }

    fn read(&self, reading: &mut Reading) {
        let span = (reading.at - self.began).max(Seconds::ZERO);
        reading.arrived += self.queues.rate().over(span);
        if let Some(period) = self.repeats.current() {
            let share = self.queues.rate().over(span) / period.totals.arrived;
            period.thread_time.iter().for_each(|time| reading.activity.add(Activity::of(time), Seconds(share)));
            reading.activity.elements += self.queues.rate().over(span);
            reading.backlog = period.lag;
            return;
        }
        self.times.iter().for_each(|time| reading.activity.add(Activity::of(time), span));
        let read: Rate = self.queues.sources.iter().map(|source| self.flows.queues[source.queue].rate).sum();
        reading.activity.elements += read.over(span);
        reading.backlog_elements = (reading.backlog_elements + (self.queues.rate() - read).over(span)).max(0.0);
        reading.backlog = self.queues.lag(self.began.min(reading.at));
    }
}

/// No bundle of its own is ever on a thread.
impl Supply for Fluid<'_> {
    fn take(&mut self, _: &Worker, _: Option<usize>, _: &Spec, _: &Loads, _: Instant) -> Option<Bundle> {
        None
    }

    fn finished(&mut self, _: &Thread, _: Instant) {}

    fn failed(&mut self, _: Thread, _: Loss, _: Instant) {}

    fn failed_together(&mut self, bundles: f64, _: Instant) {
        self.queues.tally.totals.retries += bundles;
    }
}
