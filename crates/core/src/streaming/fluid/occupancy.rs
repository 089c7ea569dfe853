//! The most bundles that a VM is likely to run at once, which sets its DoFn instances and its peak of memory.

use super::super::queue::Queue;
use super::super::queues::Queues;
use super::delays::MeanVm;
use super::flow::Flows;
use super::latency::Step;
use super::workers::Workers;
use crate::ids::{PoolId, QueueId, StageId};
use crate::worker::{Occupancy, Shape};
use crate::{Bytes, Seconds};

/// The standard deviations by which a process's peak lies above its share of the VM's.
const SPREAD: f64 = 2.0;
/// Bundles that wait in line come to the threads in runs. The peak of those with no key is this many standard
/// deviations above their mean, and that of panes this many times their mean. Both are fitted to exact runs.
const RUNS: f64 = 5.0;
const RUNS_OF_PANES: f64 = 2.0;
/// The bundles of a worker that has died start again at once, with others that have come since. Fitted likewise.
const RETRIED: f64 = 1.2;

/// Some of a VM's threads, on average.
#[derive(Clone, Copy, Debug, Default)]
struct Threads {
    /// Those that are always busy, and those that come and go at random.
    steady: f64,
    random: f64,
    /// The share of the VM that the latter take, how many of them start in the pool each second, and how many at once
    /// on one VM.
    load: f64,
    starts: f64,
    together: f64,
}

impl Threads {
    fn add(&mut self, other: Self) {
        (self.steady, self.random) = (self.steady + other.steady, self.random + other.random);
        (self.load, self.starts) = (self.load + other.load, self.starts + other.starts);
        self.together = self.together.max(other.together);
    }

    /// The most that some VM is likely to have seen by now.
    fn peak(&self, vm: &MeanVm, shape: &Shape, elapsed: Seconds) -> f64 {
        if self.random <= 0.0 {
            return self.steady.ceil();
        }
        let together = self.together.max(1.0);
        let arrivals = (2.0 * self.starts * elapsed.0 / together).max(1.0);
        let by_chance = poisson_peak(self.random / together, arrivals);
        // Once the vCPUs are full, each further bundle is less likely than the last by the VM's load.
        let (load, own) =
            (vm.unbounded_load.min(0.999), (self.load / vm.unbounded_load.max(f64::MIN_POSITIVE)).min(1.0));
        let odds = arrivals * vm.chance_full * (1.0 - load) * (1.0 - load);
        let ratio = own * load / (1.0 - load + own * load);
        let queued = if odds > 1.0 && own > 0.0 { odds.ln() / -ratio.ln() } else { 0.0 };
        let full = if queued > 0.0 { own * f64::from(shape.machine.vcpus) / together } else { 0.0 };
        let waiting = (self.random - self.load * (vm.crowding + f64::from(shape.machine.vcpus))).max(0.0);
        (self.steady + (by_chance * together).max(waiting + (full + queued) * together)).round().max(1.0)
    }
}

/// The greatest that a Poisson count with this mean is likely to be at any of so many arrivals, the arrival included.
fn poisson_peak(mean: f64, arrivals: f64) -> f64 {
    if mean * arrivals < 1.0 {
        return 1.0;
    }
    let mut count = mean + (2.0 * mean * arrivals.ln()).sqrt() + arrivals.ln() / 3.0 + 1.0;
    let rarity = (arrivals / (std::f64::consts::TAU * count).sqrt()).ln().max(0.1);
    for _ in 0..2 {
        count = (rarity + count - mean) / (count / mean).ln();
    }
    count + 0.5
}

/// Fills `stages` with what each of a pool's stages has on the fullest VM.
pub(super) fn fullest(
    stages: &mut Vec<Occupancy>,
    step: Step,
    pool: PoolId,
    shape: &Shape,
    workers: &Workers,
    elapsed: Seconds,
) {
    let (vm, mut all) = (&step.vms[pool], Threads::default());
    stages.clear();
    for (id, stage) in step.queues.streaming().filter(|(_, stage)| stage.pool == pool) {
        let own = OnVm::new(id, step, workers.starting);
        let cap = f64::from(shape.most_threads(stage.sdk));
        // The bundles that have come into line while there was no worker all start at once.
        let in_line = |queue: &Queue| (queue.line.total().count / queue.limits.least).min(queue.keys).min(cap);
        let rush: f64 =
            step.queues.of(id).iter().filter(|_| workers.have_returned && stage.is_read()).map(in_line).sum();
        let rush = rush.max(workers.retried.iter().filter(|it| it.0 == id).map(|it| it.1 * RETRIED).sum());
        let threads =
            own.threads.peak(vm, shape, elapsed).max((rush / vm.workers.max(1.0)).round()).min(own.keys).min(cap);
        // New work goes to the process with the fewest threads of any stage, so each process has a peak of its own.
        let processes = shape.processes_of(stage.sdk).len() as f64;
        let others = (vm.busy_threads / vm.workers.max(1.0) - own.threads.steady - own.threads.random).max(0.0);
        let share_of_others = (1.0 - threads / (threads + others).min(cap)).max(0.0);
        let deviation = (threads / processes * (1.0 - 1.0 / processes) * share_of_others).sqrt();
        let instances = ((threads / processes + SPREAD * deviation).min(threads) * processes).round().min(cap);
        stages.push(Occupancy {
            stage: id,
            most_threads: instances as u32,
            threads,
            held: own.held(threads),
            usually_held: own.usually_held,
        });
        all.add(own.threads);
    }
    let most = stages.iter().map(|part| part.threads).fold(all.peak(vm, shape, elapsed), f64::max);
    share_out(stages, most.min(shape.threads.into()));
    stages.iter_mut().for_each(|part| part.usually_held = part.usually_held.min(part.held));
}

/// Stages do not all peak at once, so the VM's peak of threads goes to those whose bundles hold most.
fn share_out(stages: &mut [Occupancy], mut left: f64) {
    if stages.iter().map(|part| part.threads).sum::<f64>() > left {
        let each = |part: &Occupancy| part.held.0 / part.threads.max(1.0);
        stages.sort_by(|a, b| each(b).total_cmp(&each(a)));
        for part in stages.iter_mut().filter(|part| part.threads > 0.0) {
            let threads = part.threads.min(left);
            (part.held, part.threads, left) = (part.held * (threads / part.threads), threads, left - threads);
        }
        stages.sort_by_key(|part| part.stage);
    }
}

/// One stage's bundles on the mean VM.
#[derive(Default)]
struct OnVm {
    threads: Threads,
    /// The most that can run there.
    keys: f64,
    /// What the steady threads hold at their peak; what the others hold at their start, and add by their end.
    steady: Bytes,
    random: (Bytes, Bytes),
    usually_held: Bytes,
}

impl OnVm {
    fn new(stage: StageId, Step { queues, flows, vms }: Step, starting: bool) -> Self {
        let (workers, mut own) = (vms[queues.stages[stage].pool].workers.max(1.0), Self::default());
        own.threads.together = flows.stages[stage].together / workers;
        for id in queues.ids_of(stage) {
            let (queue, flow, demand) = (&queues[id], &flows.queues[id], &flows.costs[id].demand);
            let slots = queue.limits.slots / workers;
            let blocked = blocked_in_setup(id, queues, flows, starting);
            let threads = ((flow.threads() + blocked) / workers).min(slots);
            if threads <= 0.0 {
                continue;
            }
            own.keys += slots.ceil();
            own.usually_held += (demand.held + demand.grows / 2.0) * threads;
            // Bundles that start together also reach their peak together.
            let at_once = if queue.fires() {
                // Where others wait for threads too, it gets only its share of them.
                let burst = threads.max(queue.fired.burst / workers);
                if flows.stages[stage].delays.line > Seconds::ZERO { burst.min(threads * RUNS_OF_PANES) } else { burst }
            } else if flow.fullness >= 1.0 {
                if queue.keys.is_finite() || blocked > 0.0 { threads } else { threads + RUNS * threads.sqrt() }
            } else {
                own.threads.random += threads;
                own.threads.load += flow.bundles().over(flow.turn.of_vm) / workers;
                own.threads.starts += flow.bundles().0;
                own.random = (own.random.0 + demand.held * threads, own.random.1 + demand.grows * threads);
                continue;
            };
            own.threads.steady += at_once.min(slots);
            own.steady += (demand.held + demand.grows) * at_once.min(slots).ceil();
        }
        own
    }

    /// With so many threads at their peak. A lone bundle peaks at its end, and many are half done on average.
    fn held(&self, threads: f64) -> Bytes {
        let more = (threads - self.threads.steady).max(0.0);
        if threads < self.threads.steady {
            self.steady * (threads / self.threads.steady)
        } else if self.threads.random > 0.0 {
            self.steady + (self.random.0 * more + self.random.1 * more.min((more + 1.0) / 2.0)) / self.threads.random
        } else {
            self.steady * (1.0 + more / self.threads.steady.ceil().max(1.0))
        }
    }
}

/// The threads of a queue that are making DoFn instances: every bundle that finds none free makes its own.
fn blocked_in_setup(id: QueueId, queues: &Queues, flows: &Flows, starting: bool) -> f64 {
    let (queue, flow, instances) = (&queues[id], &flows.queues[id], flows.stages[queues[id].stage_id].instances);
    if instances.is_infinite() {
        return 0.0;
    }
    let setup = if starting || instances == 0.0 { queue.stage.setup() } else { queue.stage.instance_setup() };
    let short = flow.threads() >= instances * 0.999;
    let waiting = if short { flow.waiting.min(queue.line.total().count + flow.input.over(setup)) } else { 0.0 };
    waiting.max(if starting { flow.input.over(setup) } else { 0.0 }) / queue.limits.least
}
