//! Latencies, drawn for a few thousand elements of a run. The queues' levels give the time that elements take on
//! average. What they leave out is drawn here: the spread of each bundle's time, waits that come of chance, and retries.

use rand::RngExt;
use rand_distr::Exp1;

use super::super::elements::Elements;
use super::super::limits::longest_gathering;
use super::super::queues::Queues;
use super::super::tally::Sample;
use super::delays::MeanVm;
use super::flow::Flows;
use crate::Seconds;
use crate::ids::{QueueId, StageId};
use crate::random::{Rng, Seed, Varying};
use crate::units::{Instant, Rate};

/// With this share of it in use, a VM has nothing to spare for a run of bad luck.
pub(super) const FULL: f64 = 0.98;
const DRAWS: f64 = 4096.0;
/// Both fitted to exact runs: the standard deviations over which a backlog drifts, and the share of `queue_time` past
/// which back-pressure ends a wait that comes of chance.
const DRIFT: f64 = 2.5;
const LONGEST_WAIT: f64 = 0.15;

/// What a step has found.
#[derive(Clone, Copy)]
pub(super) struct Step<'s, 'a> {
    pub queues: &'s Queues<'a>,
    pub flows: &'s Flows,
    pub vms: &'s [MeanVm],
}

/// An element's way through one queue.
#[derive(Clone, Copy, Debug, Default)]
struct Passage {
    /// The time that the queue's level accounts for with no backlog.
    counted: Seconds,
    /// Without retries.
    mean: Seconds,
    variance: f64,
    /// How far the luck of arrivals may have moved a backlog. It is the same for all elements of one moment.
    drift: Seconds,
    /// Failures expected, the time that each costs, and how many happen each second.
    failures: f64,
    per_failure: Seconds,
    failures_per_s: f64,
    bundles: Rate,
}

pub(super) struct Latencies {
    /// By stage: the queues that last fed it, with their source elements and the mean age of those.
    feeders: Vec<Vec<(QueueId, f64, Seconds)>>,
    fed_at: Vec<Instant>,
    /// By queue, as it was when it last had work.
    passages: Vec<Passage>,
    backlogged: Vec<Seconds>,
    /// By stage: what held its watermark back when its windows last fired.
    stragglers: Vec<Passage>,
    /// By stage: the source elements that have left it since the last draw.
    undrawn: Vec<f64>,
    rng: Rng,
}

impl Latencies {
    pub(super) fn new(queues: &Queues) -> Self {
        Self {
            feeders: vec![Vec::new(); queues.stages.len()],
            fed_at: vec![Instant::NEVER; queues.stages.len()],
            passages: vec![Passage::default(); queues.all.len()],
            backlogged: vec![Seconds::ZERO; queues.all.len()],
            stragglers: vec![Passage::default(); queues.stages.len()],
            undrawn: vec![0.0; queues.stages.len()],
            rng: Seed(queues.job.seed).named("latencies").rng(),
        }
    }

    /// Takes in the step that is ending.
    pub(super) fn observe(&mut self, step: Step) {
        for id in step.queues.ids().filter(|&id| step.flows.queues[id].rate.0 > 0.0) {
            let (flow, queue) = (&step.flows.queues[id], &step.queues[id]);
            // Where a bundle's own cost counts, larger ones soon make up for bad luck.
            let stretched = flow.waiting > 0.0 && flow.size >= queue.limits.most
                || step.vms[queue.stage.pool].most_load() > FULL
                    && queue.per_bundle.cpu.0 < 0.1 * queue.per_value.cpu.0 * flow.values;
            self.backlogged[id] =
                if stretched && queue.stage.is_read() { self.backlogged[id] + step.flows.span } else { Seconds::ZERO };
            self.passages[id] = passage(id, self.backlogged[id], step);
        }
    }

    /// A queue has sent elements of this mean age to a stage.
    pub(super) fn fed(&mut self, to: StageId, from: QueueId, source: f64, age: Seconds, now: Instant) {
        if std::mem::replace(&mut self.fed_at[to], now) != now {
            self.feeders[to].clear();
        }
        self.feeders[to].push((from, source, age));
    }

    /// A stage's windows have fired. They waited for the slowest element before them, not the mean one.
    pub(super) fn fired(&mut self, stage: StageId, queues: &Queues) {
        self.stragglers[stage] = self.slowest_before(stage, queues);
    }

    fn slowest_before(&self, stage: StageId, queues: &Queues) -> Passage {
        let mut slowest = Passage::default();
        for &(id, ..) in &self.feeders[stage] {
            let own = self.passages[id];
            let before =
                if queues[id].fires() { Passage::default() } else { self.slowest_before(queues[id].stage_id, queues) };
            if before.mean + own.mean > slowest.mean {
                (slowest.mean, slowest.counted) = (before.mean + own.mean, before.counted + own.counted);
            }
            slowest.drift = slowest.drift.max(before.drift + own.drift);
            slowest.variance = slowest.variance.max(before.variance + own.variance);
            slowest.bundles += own.bundles;
            slowest.failures_per_s = own.failures_per_s + slowest.failures_per_s.max(before.failures_per_s);
            slowest.failures = slowest.failures.max(own.failures).max(before.failures);
            slowest.per_failure = slowest.per_failure.max(own.per_failure).max(before.per_failure);
        }
        slowest
    }

    /// Elements have left the pipeline from this queue, evenly through a step. A latency is drawn for each so many
    /// source elements at most, and added to `drawn`.
    pub(super) fn leave(
        &mut self,
        id: QueueId,
        elements: Elements,
        (from, to): (Instant, Instant),
        queues: &mut Queues,
        every: f64,
        drawn: &mut Vec<Sample>,
    ) {
        let (stage, ages, own) = (queues[id].stage_id, (from - elements.from, to - elements.to), self.passages[id]);
        let (mean, elapsed) = ((ages.0 + ages.1) / 2.0, to - queues.start);
        queues.tally.leave(
            stage,
            elements.source,
            mean.max(own.counted).min(elapsed) + (own.mean - own.counted).max(Seconds::ZERO),
        );
        let of_the_run = queues.tally.totals.done * (queues.job.duration() / elapsed) / DRAWS;
        let source = every.min(of_the_run).max(elements.source / DRAWS).max(f64::MIN_POSITIVE);
        // What is owed from a time of fewer draws is not made up from this step's elements.
        self.undrawn[stage] = self.undrawn[stage].min(source) + elements.source;
        let draws = (self.undrawn[stage] / source).floor();
        for draw in 0..draws as u32 {
            let along = (f64::from(draw) + self.rng.random::<f64>()) / draws;
            let latency = self.draw(id, ages.0 + (ages.1 - ages.0) * along, elapsed, queues);
            drawn.push(Sample { latency: latency.min(elapsed) + queues.tally.key_waits(stage, &mut self.rng), source });
            self.undrawn[stage] -= source;
        }
    }

    /// Follows one element back to its source or its window.
    fn draw(&mut self, mut id: QueueId, mut age: Seconds, elapsed: Seconds, queues: &Queues) -> Seconds {
        let mut drawn = Seconds::ZERO;
        loop {
            let (own, stage) = (self.passages[id], queues[id].stage_id);
            drawn += Varying::new(own.mean, own.variance).draw(&mut self.rng) + own.drift * self.rng.random::<f64>();
            if own.failures > 0.0 {
                // Those that would still be failing have not left.
                let rarity = own.failures.recip().ln_1p();
                let left = -(-rarity * (elapsed / own.per_failure).ceil()).exp_m1();
                drawn += own.per_failure * (-(-left * self.rng.random::<f64>()).ln_1p() / rarity).floor();
            }
            age -= own.counted;
            let feeders = &self.feeders[stage];
            let total: f64 = feeders.iter().map(|&(_, source, _)| source).sum();
            if queues[id].fires() {
                return drawn + age.max(Seconds::ZERO) + self.straggler(stage);
            } else if total <= 0.0 {
                return drawn + age.max(Seconds::ZERO);
            }
            let mut at = self.rng.random::<f64>() * total;
            let &(feeder, _, own_age) =
                feeders.iter().find(|&&(_, source, _)| (at -= source, at <= 0.0).1).unwrap_or(&feeders[0]);
            age += own_age - feeders.iter().map(|&(_, source, age)| age * (source / total)).sum();
            id = feeder;
        }
    }

    /// How long a window waits for its last element, beyond the mean.
    fn straggler(&mut self, stage: StageId) -> Seconds {
        let Passage { mean, counted, drift, failures, per_failure, failures_per_s, variance, bundles } =
            self.stragglers[stage];
        // The greatest of the gamma times of the bundles that could be last, by Wilson and Hilferty's approximation.
        let deviation = Seconds(variance.sqrt());
        let rarity = (bundles.over(deviation) / self.rng.sample::<f64, _>(Exp1)).ln().max(0.0);
        let (skew, normal) = ((deviation / mean.max(Seconds(1e-30)) / 3.0).min(1.0), (2.0 * rarity + 1.0).sqrt() - 1.0);
        let longest = mean * (1.0 - skew * skew + normal * skew).powi(3);
        let mean = (longest - counted).max(Seconds::ZERO) + drift * self.rng.random::<f64>();
        // Of the bundles asleep when the window ends, a share fail again, and again.
        let asleep = failures_per_s * per_failure.0 / self.rng.sample::<f64, _>(Exp1);
        let again = if asleep > 1.0 { asleep.ln() / failures.recip().ln_1p() } else { 0.0 };
        let last = asleep * (failures / (1.0 + failures)).powf(again.floor());
        mean + if asleep > 1.0 { per_failure * (again.floor() + 1.0 - 1.0 / last) } else { Seconds::ZERO }
    }
}

fn passage(id: QueueId, backlogged: Seconds, Step { queues, flows, vms }: Step) -> Passage {
    let (queue, flow, cost) = (&queues[id], &flows.queues[id], &flows.costs[id]);
    let (vm, turn, limits) = (&vms[queue.stage.pool], flow.turn, &queue.limits);
    let (attempts, line) = (turn.attempts, flows.stages[queue.stage_id].delays.line);
    let (working, of_vm) = (turn.working / attempts.work, turn.of_vm / attempts.work);
    let of_gpus = turn.of_gpus / attempts.work;
    let once = working + line + (turn.key - turn.slot);
    let pace = working.0 / cost.demand.length().0.max(working.0 / 1e12);
    let spread =
        (cost.demand.cpu_variance + cost.demand.wait_variance) * (cost.values / flow.values.max(1e-9)) * pace * pace;
    let mut passage = Passage {
        counted: turn.key,
        // With nothing to spare, the luck of arrivals adds up as a random walk.
        drift: Seconds(DRIFT * (backlogged.0 * limits.least / flow.input.max(flow.rate).0).sqrt()),
        mean: once,
        variance: spread,
        failures: attempts.failures,
        per_failure: if attempts.failures > 0.0 { (turn.key - once) / attempts.failures } else { Seconds::ZERO },
        bundles: flow.bundles(),
        failures_per_s: flow.bundles().0 * attempts.failures,
    };
    if queue.fires() {
        // Panes of unlike lengths leave one by one, and the last have the VM to themselves.
        let (crowded, unlike) =
            (of_vm * vm.crowding + of_gpus * vm.gpus.crowding, (spread / (working.0 * working.0)).min(1.0));
        let mean = once - crowded * unlike;
        return Passage {
            counted: turn.key - crowded * unlike,
            mean,
            variance: spread * (1.0 - crowded / working).powi(2),
            ..passage
        };
    }
    let mut add = |mean: Seconds, variance: f64| {
        (passage.mean, passage.variance) = (passage.mean + mean, passage.variance + variance)
    };
    // A wait that comes with this chance, and is then exponential.
    let variance = |wait: Seconds, chance: f64| wait.0 * wait.0 * (2.0 / chance.max(1e-9) - 1.0);
    // Bundles that start together share the VM with each other as well as with the rest.
    let bunched = of_vm
        * ((flows.stages[queue.stage_id].together / vm.workers
            - vm.crowding
            - (working - of_vm * vm.crowding) / of_vm.max(Seconds(1e-30)))
        .max(0.0)
            / (1.0 - vm.random_load.min(0.8)));
    let bunched = bunched.min(queues.job.model.queue_time * LONGEST_WAIT);
    let by_chance = of_vm * vm.random_crowding.min(vm.crowding) + bunched;
    add(bunched, 0.7 * variance(by_chance, vm.chance_full.max(0.4)));
    let for_gpus = of_gpus * vm.gpus.random_crowding.min(vm.gpus.crowding);
    add(Seconds::ZERO, 0.7 * variance(for_gpus, vm.gpus.chance_full.max(0.4)));

    let gathering = if queue.stage.is_read() {
        limits.gathering
    } else {
        flow.rate.time_for(limits.least - 1.0).min(longest_gathering(queues.job))
    };
    add(gathering / 2.0, gathering.0 * gathering.0 / 12.0);
    if flow.waiting > 0.0 {
        // The level counts the mean wait for a key, and an element may come at any point of that key's turn.
        add(Seconds::ZERO, if flow.size < limits.most { once.0 * once.0 / 12.0 } else { 0.0 });
        return passage;
    }

    // Sakasegawa's approximation to the wait for one of several servers: the queue's keys, or the pool's threads.
    let elapsed = queues.job.duration();
    let wait_for = |servers: f64, used: f64, time: Seconds| {
        let chance = if servers * (1.0 - used) * (1.0 - used) > 20.0 {
            0.0
        } else {
            used.powf((2.0 * (servers + 1.0)).sqrt() - 1.0)
        };
        let wait = time * (chance / (servers * (1.0 - used).max(1e-9)) * (1.0 + spread / (time.0 * time.0)) / 2.0);
        (wait.min(Seconds((elapsed.0 * time.0 / servers).sqrt() / 2.0)), chance)
    };
    let (mut wait, mut chance) = wait_for(queue.keys.min(limits.slots), flow.fullness, once);
    if line == Seconds::ZERO && vm.busy_threads < vm.threads() {
        let for_thread = wait_for(vm.threads(), vm.busy_threads / vm.threads(), vm.mean_bundle);
        (wait, chance) = if for_thread.0 > wait { for_thread } else { (wait, chance) };
    }
    // A later stage pushes back before its queue has grown far.
    let wait = if queue.stage.is_read() { wait } else { wait.min(queues.job.model.queue_time * LONGEST_WAIT) };
    // A queue that grows makes the bundles grow, which drains it.
    let standing = flow.rate.time_for(limits.least * limits.sharers(limits.slots));
    if limits.most > limits.least && wait > standing {
        add(standing, standing.0 * standing.0 / 3.0);
    } else {
        add(wait, variance(wait, chance));
    }
    passage
}
