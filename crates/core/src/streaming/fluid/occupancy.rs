//! The most bundles that a VM is likely to run at once, which sets its DoFn instances and its peak of memory.

use super::super::queues::Queues;
use super::delays::MeanVm;
use super::flow::Flows;
use crate::Seconds;
use crate::ids::StageId;
use crate::worker::{Load, Occupancy, Shape};

/// The standard deviations by which a process's peak lies above its share of the VM's.
const SPREAD: f64 = 2.0;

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
    /// The most that some VM is likely to have seen by now.
    fn peak(&self, vm: &MeanVm, shape: &Shape, elapsed: Seconds) -> f64 {
        if self.random <= 0.0 {
            return self.steady.ceil();
        }
        let together = self.together.max(1.0);
        let arrivals = (self.starts * elapsed.0 / together).max(1.0);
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
    (queues, flows, mixes): (&Queues, &Flows, &[(Load, f64)]),
    (vm, shape): (&MeanVm, &Shape),
    starting: bool,
    elapsed: Seconds,
) {
    let (workers, mut all) = (vm.workers.max(1.0), Threads::default());
    stages.clear();
    let mut waves = vec![0.0; queues.stages.len()];
    for (id, stage) in queues.streaming().filter(|(_, stage)| stage.pool == vm.pool) {
        let mut own = Threads { together: mixes[id].1 / workers, ..Threads::default() };
        let (mut part, mut keys) = (Occupancy { stage: id, ..Occupancy::default() }, 0.0);
        let (mut held, mut grows) = (crate::Bytes::ZERO, crate::Bytes::ZERO);
        for it in queues.ids_of(id) {
            let (queue, flow, demand) = (&queues[it], &flows.queues[it], &flows.costs[it].demand);
            let blocked = blocked_in_setup(id, it, queues, flows, starting);
            let threads = (flow.threads() + blocked).min(queue.limits.slots) / workers;
            if threads <= 0.0 {
                continue;
            }
            keys += (queue.limits.slots / workers).ceil();
            if queue.fires() || flow.fullness >= 1.0 {
                // Bundles that start together also reach their peak together.
                let at_once = if queue.fires() {
                    threads.max(queue.fired.burst.min(queue.limits.slots) / workers)
                } else {
                    threads
                };
                own.steady += at_once;
                held += (demand.held + demand.grows) * at_once.ceil();
            } else {
                own.random += threads;
                own.load += flow.bundles().over(flow.turn.of_vm) / workers;
                own.starts += flow.bundles().0;
                (part.held, grows) = (part.held + demand.held * threads, grows + demand.grows * threads);
            }
            part.usually_held += (demand.held + demand.grows / 2.0) * threads;
        }
        // Bundles of one length that fill a VM end together, and so what they send on starts together.
        let wave = waves[id] * f64::from(u8::from(keys > 0.0));
        let most = own
            .peak(vm, shape, elapsed)
            .max(wave.round())
            .min(keys)
            .min(shape.threads_of(stage.sdk).unwrap_or(u32::MAX).min(shape.threads).into());
        let demand = &flows.costs[queues.ids_of(id).last().expect("a stage has a queue")].demand;
        if vm.crowding > 2.0 * f64::from(shape.machine.vcpus)
            && demand.cpu_variance < 0.05 * demand.cpu.0 * demand.cpu.0
            && (own.steady > 0.0 || wave > 0.0)
        {
            let flow = &flows.queues[queues.ids_of(id).last().expect("a stage has a queue")];
            for &(to, through) in stage.feeds.iter().filter(|&&(to, _)| queues.stages[to].windowing.is_none()) {
                let size = flows.queues[queues.ids_of(to).last().expect("a stage has a queue")].size;
                waves[to] = f64::max(
                    waves[to],
                    own.steady.max(wave.min(most)) * through.of(super::super::queue::amount(stage, 1.0, flow.values))
                        / size.max(1.0),
                );
            }
        }
        let random = (most - own.steady).max(0.0);
        // A lone bundle peaks at its end, and many are half done on average.
        let each = if own.random > 0.0 {
            (part.held * random + grows * random.min((random + 1.0) / 2.0)) / own.random
        } else {
            held * (random / own.steady.ceil().max(1.0))
        };
        // New work goes to the process with the fewest threads of any stage, so each process has a peak of its own.
        let (processes, cap) = (
            shape.processes_of(stage.sdk).len() as f64,
            shape.threads_of(stage.sdk).unwrap_or(u32::MAX).min(shape.threads),
        );
        let others = (1.0
            - most / (most + (vm.busy_threads / workers - own.steady - own.random).max(0.0)).min(cap.into()))
        .max(0.0);
        let each_process = most / processes + SPREAD * (most / processes * (1.0 - 1.0 / processes) * others).sqrt();
        let instances = (each_process.min(most) * processes).round().min(cap.into());
        stages.push(Occupancy {
            most_threads: if most > 0.0 { instances as u32 } else { 0 },
            threads: most,
            held: held + each,
            ..part
        });
        all = Threads {
            steady: all.steady + own.steady,
            random: all.random + own.random,
            load: all.load + own.load,
            starts: all.starts + own.starts,
            together: all.together.max(own.together),
        };
    }
    // Stages do not all peak at once, so the VM's peak goes to those whose bundles hold most.
    let mut left =
        stages.iter().map(|part| part.threads).fold(all.peak(vm, shape, elapsed), f64::max).min(shape.threads.into());
    if stages.iter().map(|part| part.threads).sum::<f64>() > left {
        let each = |part: &Occupancy| part.held.0 / part.threads.max(1.0);
        stages.sort_by(|a, b| each(b).total_cmp(&each(a)));
        for part in stages.iter_mut().filter(|part| part.threads > 0.0) {
            let threads = part.threads.min(left);
            (part.held, part.threads, left) = (part.held * (threads / part.threads), threads, left - threads);
        }
        stages.sort_by_key(|part| part.stage);
    }
    stages.iter_mut().for_each(|part| part.usually_held = part.usually_held.min(part.held));
}

/// The threads of a queue that are making DoFn instances: every bundle that finds none free makes its own.
fn blocked_in_setup(stage: StageId, id: crate::ids::QueueId, queues: &Queues, flows: &Flows, starting: bool) -> f64 {
    let (queue, flow, instances) = (&queues[id], &flows.queues[id], flows.stages[stage].instances);
    if instances.is_infinite() {
        return 0.0;
    }
    let setup = if starting || instances == 0.0 { queue.stage.setup() } else { queue.stage.instance_setup() };
    let short = flow.threads() >= instances * 0.999;
    let waiting = if short { flow.waiting.min(queue.line.total().count + flow.input.over(setup)) } else { 0.0 };
    waiting.max(if starting { flow.input.over(setup) } else { 0.0 }) / queue.limits.least
}
