//! Finds what holds bundles up in one step: the services' delays, the wait in line for a thread, and the crowding on
//! the VMs. Each is the least at which the flows fit what there is.

use super::super::queues::Queues;
use super::cost::Delays;
use super::flow::Flows;
use crate::ids::{PoolId, QueueId, StageId};
use crate::math::{least_that_fits, root_near};
use crate::pipeline::{Calls, Demand, Stage};
use crate::services::Services;
use crate::worker::{Class, Load, Lock, Servers, Shape, Sharing, Spec};
use crate::{Bytes, Sdk, Seconds, ThreadTime};

const TOLERANCE: f64 = 2e-3;
/// The most crowding that is looked for, as a logarithm.
const MOST_CROWDING: f64 = 40.0;
/// Bunches of bundles overlap, so each crowds a VM by this many times its size. Fitted to exact runs.
const BUNCHING: f64 = 1.8;

/// A pool, as its mean VM.
#[derive(Default)]
pub(super) struct MeanVm {
    pub pool: PoolId,
    /// The workers that take work, and their speed after the share lost to GC.
    pub workers: f64,
    pub speed: f64,
    pub gc: f64,
    pub memory: Bytes,
    /// The caps on a VM's threads, in all and for each of several SDKs, and the wait in line that each makes.
    pub caps: Vec<(Option<Sdk>, f64, Seconds)>,
    pub crowding: f64,
    /// The share of it that is in use.
    pub load: f64,
    /// The share of the VM taken by bundles that come at random, the chance that one finds it full, and the crowding
    /// that comes of that.
    pub random_load: f64,
    /// The part of that whose queues are far from their caps.
    pub unbounded_load: f64,
    pub chance_full: f64,
    pub random_crowding: f64,
    pub gpus: MeanGpus,
    /// For each second of CPU: the time on a vCPU, and queued for a vCPU, a lock and the disk or network.
    pub time: ThreadTime,
    /// In the whole pool, and the time for which a bundle has one.
    pub busy_threads: f64,
    pub mean_bundle: Seconds,
    sharing: Sharing,
}

/// The same figures for that VM's GPUs.
#[derive(Default)]
pub(super) struct MeanGpus {
    pub crowding: f64,
    pub load: f64,
    pub chance_full: f64,
    pub random_crowding: f64,
}

pub(super) struct Solver<'s, 'a, 'b> {
    pub queues: &'s Queues<'a>,
    pub flows: &'s mut Flows,
    pub services: &'s mut Services<'b>,
    /// By stage: what its bundles ask for each second.
    pub mixes: &'s mut [Load],
}

impl MeanVm {
    pub(super) fn new(spec: &Spec) -> Self {
        let by_sdk = spec.job.sdks().into_iter().filter_map(|sdk| Some((Some(sdk), spec.shape.threads_of(sdk)?)));
        let caps =
            [(None, spec.shape.threads)].into_iter().chain(by_sdk.filter(|&(_, most)| most < spec.shape.threads));
        Self {
            pool: spec.pool,
            caps: caps.map(|(sdk, most)| (sdk, most.into(), Seconds::ZERO)).collect(),
            ..Self::default()
        }
    }

    /// In the whole pool.
    pub(super) fn threads(&self) -> f64 {
        self.caps[0].1 * self.workers
    }

    /// The share in use of whatever is fullest.
    pub(super) fn most_load(&self) -> f64 {
        self.load.max(self.gpus.load)
    }

    fn is_all_random(&self) -> bool {
        self.random_load >= 0.99 * self.load
    }

    fn runs(&self, stage: &Stage, sdk: Option<Sdk>) -> bool {
        stage.pool == self.pool && sdk.is_none_or(|sdk| sdk == stage.sdk)
    }
}

impl Solver<'_, '_, '_> {
    pub(super) fn solve(&mut self, vm: &mut MeanVm, shape: &Shape) {
        if shape.gpu_slots == 0 {
            return self.fit_vm(vm, shape);
        }
        root_near(vm.gpus.crowding.ln_1p(), (0.0, MOST_CROWDING), TOLERANCE, |log| {
            vm.gpus.crowding = log.exp_m1();
            self.fit_vm(vm, shape);
            self.gpu_crowding(vm, shape).ln_1p() - log
        });
    }

    fn fit_vm(&mut self, vm: &mut MeanVm, shape: &Shape) {
        root_near(vm.crowding.ln_1p(), (0.0, MOST_CROWDING), TOLERANCE, |log| {
            vm.crowding = log.exp_m1();
            self.fit_threads(vm, 0);
            let error = self.crowding(vm, shape).ln_1p() - log;
            // Where no queue is at its cap, crowding moves only latencies, and a rougher answer will do.
            if vm.is_all_random() && vm.load < 0.97 && error.abs() < 10.0 * TOLERANCE { 0.0 } else { error }
        });
    }

    /// Meets the caps from the `nth` on.
    fn fit_threads(&mut self, vm: &mut MeanVm, nth: usize) {
        let Some(&(sdk, cap, before)) = vm.caps.get(nth) else {
            for (id, stage) in self.queues.streaming().filter(|(_, stage)| stage.pool == vm.pool) {
                let line = vm.caps.iter().filter(|&&(sdk, ..)| vm.runs(stage, sdk)).map(|&(.., line)| line).sum();
                self.flows.stages[id].delays = Delays { crowding: vm.crowding, gpu_crowding: vm.gpus.crowding, line };
            }
            return self.fit_services();
        };
        let longest = self.flows.queues.iter().map(|flow| flow.turn.thread).fold(Seconds(1e-3), Seconds::max);
        least_that_fits(before.0, longest.0, TOLERANCE, |line| {
            vm.caps[nth].2 = Seconds(line);
            self.fit_threads(vm, nth + 1);
            let own = self.queues.all.iter().zip(&self.flows.queues).filter(|(queue, _)| vm.runs(queue.stage, sdk));
            own.map(|(_, flow)| flow.threads()).sum::<f64>() / (cap * vm.workers).max(1.0)
        });
    }

    fn fit_services(&mut self) {
        let (queues, flows) = (self.queues, &mut *self.flows);
        let follow = |flows: &mut Flows, services: &Services| {
            flows.costs.iter_mut().zip(&queues.all).for_each(|(cost, queue)| cost.throttle(queue, services));
            flows.follow(queues);
        };
        follow(flows, self.services);
        // One service's delay lowers the demand on another, so go round until none moves.
        for _ in 0..(2 * self.services.ids().len()).saturating_sub(1) {
            let before = self.services.delay_changes();
            for service in self.services.ids() {
                self.services.least_delay(service, |services, delay| {
                    if services.delay(service) != delay {
                        services.publish(service, delay);
                        follow(flows, services);
                    }
                    let mut total = Calls::default();
                    queues
                        .ids()
                        .for_each(|id| total.add(&flows.calls(id, queues, service), flows.queues[id].bundles().0));
                    total
                });
            }
            if before == self.services.delay_changes() {
                break;
            }
        }
    }

    /// The crowding that these flows make. Bundles that are always there share the VM as its own model says. Those
    /// that come at random also bunch, and queue for it before it is full.
    fn crowding(&mut self, vm: &mut MeanVm, shape: &Shape) -> f64 {
        let (queues, workers) = (self.queues, vm.workers.max(1.0));
        let processes = Lock::of_processes(0, shape.processes_of(Sdk::Python).len().max(1) as u32);
        let (mut of_vm, mut random, mut bunched, mut in_bunches, mut cpu) = (0.0, 0.0, 0.0, 0.0, 0.0);
        vm.unbounded_load = 0.0;
        vm.sharing.clear();
        self.flows.find_bunches(queues);
        for (id, stage) in queues.streaming() {
            let mut threads = 0.0;
            self.mix(id);
            for it in queues.ids_of(id).filter(|_| stage.pool == vm.pool) {
                let flow = &self.flows.queues[it];
                let load = flow.bundles().over(flow.turn.of_vm) / workers;
                let by_chance = load * flow.share_at_random(&queues[it]);
                threads += flow.bundles().over(flow.turn.working) / workers;
                let together = self.flows.stages[id].together / workers;
                let in_a_bunch = by_chance * (1.0 - 1.0 / together).max(0.0);
                (of_vm, random, bunched, in_bunches) =
                    (of_vm + load, random + by_chance, bunched + in_a_bunch, in_bunches + in_a_bunch * together);
                vm.unbounded_load += by_chance * (1.0 - flow.fullness * flow.fullness);
            }
            if threads > 0.0 {
                let load = &self.mixes[id];
                cpu += load.mix.cpu.0 / vm.speed / workers;
                load.join(&mut vm.sharing, threads, processes, vm.speed, shape);
            }
        }
        (vm.load, vm.random_load, vm.chance_full, vm.random_crowding) = (of_vm, random, 0.0, 0.0);
        if of_vm <= 0.0 {
            return 0.0;
        }
        // Each class's times are for a second of the whole pool's flow.
        // Where a lock or a link is fuller than the vCPUs, there are fewer servers to queue for.
        let servers = shape.vcpus.narrowed(cpu / shape.vcpus.top() / of_vm);
        let only_by_chance = vm.is_all_random() && of_vm < 0.97 && servers == shape.vcpus && !vm.sharing.has_locks();
        let contention = if only_by_chance { shape.vcpus.saturated(1.0) } else { vm.sharing.share(&shape.vcpus) };
        let alone = 1.0 / shape.vcpus.alone();
        vm.sharing.roughly = Some((contention.stretch, TOLERANCE / 4.0));
        let queued = |time: fn(&Class) -> f64| vm.sharing.classes.iter().map(time).sum::<f64>() / workers;
        let (lock_queue, link_queue) = (queued(|class| class.lock_queue), queued(|class| class.transfer_queue));
        let steady = (cpu * (contention.stretch - alone) + lock_queue + link_queue).max(0.0) / of_vm;

        let (open, chance_full) = servers.open(random, shape.threads.into());
        // Bundles that start together crowd any other out while they are there, and leave it alone in between.
        let stretch = match bunched > 0.0 && random < 1.0 {
            true => {
                let between = servers.open(random - bunched, shape.threads.into()).0.stretch;
                let (there, crowd) =
                    (bunched / (1.0 - random + bunched), (in_bunches / bunched + 1.0) * BUNCHING / servers.top());
                1.0 / ((1.0 - there) / between + there / (open.stretch + crowd))
            }
            false => open.stretch,
        };
        (vm.chance_full, vm.random_crowding) = (chance_full, (stretch - 1.0 / servers.alone()) * servers.top());
        let crowding = steady.max(vm.random_crowding);
        let occupancy = contention.occupancy.max(if servers == shape.vcpus { open.occupancy } else { 0.0 });
        vm.time = ThreadTime {
            cpu: Seconds(occupancy),
            cpu_queue: Seconds(cpu * (contention.stretch - contention.occupancy) + (crowding - steady) * of_vm),
            lock_queue: Seconds(lock_queue),
            bandwidth_queue: Seconds(link_queue),
            ..ThreadTime::default()
        };
        crowding
    }

    /// The same for the GPUs, once `crowding` has told the VM's model of the threads.
    fn gpu_crowding(&self, vm: &mut MeanVm, shape: &Shape) -> f64 {
        let (workers, mut load, mut random) = (vm.workers.max(1.0), 0.0, 0.0);
        for (queue, flow) in self.queues.all.iter().zip(&self.flows.queues).filter(|(it, _)| it.stage.pool == vm.pool) {
            let own = flow.bundles().over(flow.turn.of_gpus) / workers;
            (load, random) = (load + own, random + own * flow.share_at_random(queue));
        }
        let servers = Servers::plain(shape.gpu_slots.into());
        let (open, chance_full) = servers.open(random, shape.threads.into());
        let random_crowding = (open.stretch - 1.0) * servers.top();
        vm.gpus = MeanGpus { load, chance_full, random_crowding, ..vm.gpus };
        vm.sharing.share(&shape.vcpus);
        let queued = vm.sharing.classes.iter().map(|class| class.gpu_queue).sum::<f64>() / workers;
        if load > 0.0 { random_crowding.max(queued / load) } else { 0.0 }
    }

    /// Sums what a stage's queues ask for each second.
    fn mix(&mut self, id: StageId) {
        let (load, queues) = (&mut self.mixes[id], self.queues);
        load.mix = Demand { visits: std::mem::take(&mut load.mix.visits), ..Demand::default() };
        load.mix.visits.clear();
        load.throttle.delay = Seconds::ZERO;
        let mut more = 0.0;
        for it in queues.ids_of(id).filter(|&it| self.flows.queues[it].rate.0 > 0.0) {
            let (flow, cost) = (&self.flows.queues[it], &self.flows.costs[it]);
            let times = flow.bundles().0 * flow.turn.attempts.work;
            load.mix.add_work(&cost.demand, times);
            load.throttle.delay += flow.turn.throttled * flow.bundles().0;
            more += times * (flow.values - cost.values);
        }
        load.mix.add_work(&queues.of(id)[0].per_value, more);
    }
}

impl Flows {
    /// The calls of one bundle of a queue, with the attempts that fail.
    pub(super) fn calls(&self, id: QueueId, queues: &Queues, service: usize) -> Calls {
        let (flow, cost, mut calls) = (&self.queues[id], &self.costs[id], Calls { service, ..Calls::default() });
        if let Some((at, each)) = cost.demand.calls_to(service).zip(queues[id].per_value.calls_to(service)) {
            calls.add(at, flow.turn.attempts.work);
            calls.add(each, flow.turn.attempts.work * (flow.values - cost.values));
        }
        calls
    }
}
