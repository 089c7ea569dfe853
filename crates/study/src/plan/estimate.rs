//! Two cheap judges of a pool that has not been simulated. A [`Floor`] is sound, and rules pools out. An estimate is
//! only near, and decides which pool to simulate next.

use dfsim_core::{Bytes, Cores, Detail, Job, Kind, Machine, Memory, Run, Scope, Sdk, Seconds, Step, Stream, Usage};

use super::space::{Hardware, Pool, ROOMY_CPU, Shape};
use crate::diagnosis::{backlog, peak_to_mean, usable_threads};

/// Stages beyond this many are estimated as one.
const STAGES: usize = 6;

/// What a job asks of any pool: for the whole input, or in streaming for one second of the mean traffic.
pub(super) struct Workload {
    stages: Vec<Work>,
    /// Only the costs that the steps state, less what chance could take off them.
    stated: Work,
    /// The time that the services' limits alone would take.
    service_time: f64,
    /// Shuffle and Streaming Engine data; in streaming, for an hour.
    metered: Usage,
    /// The traffic's peak over its mean.
    pub(super) peak: f64,
    pub(super) fee_share: f64,
    /// The threads that fill one vCPU in the stage that waits the most.
    pub(super) threads_per_vcpu: f64,
    pub(super) memory_needed: Bytes,
    pub(super) states_memory: bool,
    pub(super) holds_per_process: bool,
    pub(super) holds_per_thread: bool,
    /// Whether its need for workers changes over time, so that autoscaling could pay.
    pub(super) is_uneven: bool,
}

/// In seconds; CPU is that of a vCPU of speed 1.
#[derive(Clone, Copy, Default)]
struct Work {
    cpu: f64,
    /// The part of `cpu` that holds a Python process's lock.
    locked: f64,
    wait: f64,
    /// The most threads that can share it.
    usable: f64,
    /// CPU of the slowest record.
    slowest: f64,
}

impl Workload {
    /// Measures the job in one run on its own pool, rid of whatever depends on the pool or could stop the job.
    pub(super) fn measure(job: &Job, as_given: &Run) -> Self {
        let mut probe = job.clone();
        probe.options.machine.memory = Bytes::GIB * 1e6;
        probe.options.max_runtime = Seconds::DAY * 365.0;
        (probe.options.service_shuffle, probe.options.disk.count) = (true, None);
        (probe.options.right_fitting, probe.options.vertical_scaling, probe.options.max_heap) = (false, None, None);
        (probe.model.hyperthread_gain, probe.model.worker_variation, probe.model.bandwidth_limits) = (1.0, 0.0, false);
        (probe.model.bundle_cpu, probe.model.bundle_delay, probe.model.commit_time) = Default::default();
        probe.faults.clear();
        probe.steps.iter_mut().for_each(|step| step.failure_rate = 0.0);
        for service in &mut probe.services {
            (service.elements_per_s, service.bytes_per_s, service.calls_per_s, service.max_connections) =
                Default::default();
        }
        let measured = dfsim_core::simulate(&probe, Detail::NONE);
        Self::new(job, measured.as_ref().unwrap_or(as_given), as_given)
    }

    fn new(job: &Job, run: &Run, as_given: &Run) -> Self {
        let backlog = backlog(job);
        let traffic = (run.duration - run.overhead).0;
        let seconds = run.streaming.as_ref().map_or(1.0, |stream| traffic + backlog / stream.input_per_s.max(1e-9));
        let (stated, service_time) = (stated_work(job, run), service_time(job, run));
        let locked =
            if job.sdk == Sdk::Python { if stated.cpu > 0.0 { stated.locked / stated.cpu } else { 1.0 } } else { 0.0 };
        let slowest = job.steps.iter().flat_map(|step| &step.slow_elements).map(|slow| slow.cpu.0).fold(0.0, f64::max);
        let mut stages: Vec<Work> = (run.stages.iter())
            .map(|stage| {
                let (time, whole) = (&stage.thread_time, 1.0 / stage.progress.clamp(1e-3, 1.0) / seconds);
                let cpu = (time.cpu + time.slow_elements).0 * job.options.machine.speed * whole;
                let slowest = if time.slow_elements > Seconds::ZERO && !job.is_streaming() {
                    slowest * job.measured_speed
                } else {
                    0.0
                };
                Work { cpu, locked: cpu * locked, wait: time.wait.0 * whole, usable: usable_threads(stage), slowest }
            })
            .collect();
        stages.sort_by(|a, b| b.length().total_cmp(&a.length()));
        if stages.len() > STAGES {
            let rest = Work::sum(&stages.split_off(STAGES));
            stages.push(rest);
        }
        let all = Work::sum(&stages);
        let weighty = || stages.iter().filter(|stage| stage.length() > all.length() * 0.02);
        let holds = |scopes: &[Scope]| {
            let parts = as_given.memory.parts.iter().filter(|part| scopes.contains(&part.scope));
            parts.map(|part| part.bytes).sum::<Bytes>() > as_given.memory.needed * 0.1
        };
        let per_hour = if job.is_streaming() { Seconds::HOUR.0 / seconds } else { 1.0 };
        let metered = Usage {
            shuffle_gb: run.usage.shuffle_gb,
            streaming_engine_gb: run.usage.streaming_engine_gb * per_hour,
            ..Usage::default()
        };
        let fee = job.prices.bill(&metered).total;
        let least_cpu_cost = all.cpu / 3.0 / Seconds::HOUR.0 * job.prices.vcpu_hour;
        Self {
            stated,
            service_time,
            metered,
            peak: peak_to_mean(job),
            fee_share: fee / (fee + least_cpu_cost).max(1e-12),
            threads_per_vcpu: weighty().map(|stage| 1.0 + stage.wait / (stage.cpu / 2.5).max(1e-9)).fold(1.0, f64::max),
            memory_needed: as_given.memory.needed,
            states_memory: job.steps.iter().any(|step| step.memory != Memory::default()),
            holds_per_process: job.steps.iter().any(|step| step.memory.per_process > Bytes::ZERO)
                || holds(&[Scope::Process]),
            holds_per_thread: holds(&[Scope::Process, Scope::Instance, Scope::Bundle]),
            is_uneven: peak_to_mean(job) > 1.05
                || backlog > 0.0
                || (!job.is_streaming()
                    && stages.iter().any(|stage| stage.slowest > 0.0 || (stages.len() > 1 && stage.usable < 1e3))),
            stages,
        }
    }

    /// USD that do not depend on the pool.
    pub(super) fn fee(&self, hardware: &Hardware) -> f64 {
        if hardware.options.service_shuffle { hardware.prices.bill(&self.metered).total } else { 0.0 }
    }

    /// The working time of a pool, and the seconds of VM that it is billed for meanwhile. In streaming the time is
    /// for one second of the mean traffic, so below 1 if the pool keeps up.
    pub(super) fn estimate(&self, job: &Job, hardware: &Hardware, shape: &Shape, workers: f64) -> (f64, f64) {
        let vm = Vm::new(job, hardware, shape);
        let times = self.stages.iter().map(|stage| (stage, vm.time(stage, workers)));
        let disk = match hardware.options.service_shuffle {
            true => 0.0,
            false => (Bytes::GIB * self.metered.shuffle_gb / hardware.options.disk.throughput).0 / workers,
        };
        if job.is_streaming() {
            let shared = vm.time(&Work::sum(&self.stages), workers);
            let time = times.map(|(_, time)| time).fold(shared.max(self.service_time), f64::max);
            let aim = if shape.pool == Pool::Roomy { ROOMY_CPU } else { 0.8 };
            let billed = if shape.autoscales { (shared * workers / aim + 0.5).clamp(1.0, workers) } else { workers };
            return (time, billed);
        }
        let (mut total, mut billed) = (0.0, 0.0);
        for (stage, time) in times {
            let kept = if shape.autoscales { (stage.usable / vm.threads).ceil().min(workers) } else { workers };
            (total, billed) = (total + time, billed + time * kept);
        }
        let stretch = (disk.max(self.service_time) / total.max(1e-9)).max(1.0);
        (total * stretch, billed * stretch)
    }

    pub(super) fn floor(&self, job: &Job, hardware: &Hardware, shape: &Shape) -> Floor {
        let (vm, options, model) = (Vm::new(job, hardware, shape), &hardware.options, &job.model);
        // A streaming job can work off a peak later, and such a pool is not the one that the options name.
        let unbounded = self.peak > 1.0 + 1e-9 || options.right_fitting || options.vertical_scaling.is_some();
        let luck = if unbounded { 0.0 } else { 1.0 / (1.0 + 3.0 * model.worker_variation) };
        let threads =
            if options.thread_scaling && shape.threads_option.is_none() { 2.0 * vm.threads } else { vm.threads };
        let (work, fastest) = (&self.stated, vm.speed * vm.gain);
        let limits = [
            work.cpu / vm.speed / vm.capacity(vm.vcpus).max(vm.capacity(vm.cores)),
            (work.cpu / fastest + work.wait) / threads,
            work.locked / fastest / vm.processes,
        ];
        let vm_seconds = luck * limits.into_iter().fold(0.0, f64::max);
        let hourly = if options.right_fitting { 0.0 } else { hourly_price(hardware, options.machine.memory) };
        match job.is_streaming() {
            // A small backlog at the end still counts as keeping up.
            true => Floor { vm_seconds: vm_seconds * 0.9, overhead: 0.0, base_cost: hourly, worker_cost: 0.0 }
                .fixed(shape, 0.0, hourly),
            false => {
                // Unless the scenario states it, it is shorter on a stronger machine.
                let harness =
                    model.harness_start_time.min(dfsim_core::Model::on(job.sdk, &options.machine).harness_start_time);
                let (overhead, per_second) =
                    (model.boot_time + harness + model.shutdown_time, hourly / Seconds::HOUR.0);
                let base_cost = vm_seconds * per_second;
                Floor { vm_seconds, overhead: overhead.0, base_cost, worker_cost: 0.0 }.fixed(
                    shape,
                    base_cost,
                    harness.0 * per_second,
                )
            }
        }
    }
}

/// What no pool of one shape can beat, if it works at all.
#[derive(Clone, Copy)]
pub(super) struct Floor {
    vm_seconds: f64,
    overhead: f64,
    base_cost: f64,
    worker_cost: f64,
}

impl Floor {
    /// A fixed pool pays for each worker whatever it does.
    fn fixed(self, shape: &Shape, base_cost: f64, worker_cost: f64) -> Self {
        if shape.autoscales { self } else { Self { base_cost, worker_cost, ..self } }
    }

    pub(super) fn time(&self, workers: u32) -> f64 {
        self.overhead + self.vm_seconds / f64::from(workers)
    }

    pub(super) fn cost(&self, workers: u32) -> f64 {
        self.base_cost + self.worker_cost * f64::from(workers)
    }
}

/// USD an hour for one worker with this much memory.
pub(super) fn hourly_price(hardware: &Hardware, memory: Bytes) -> f64 {
    let usage = Usage {
        vcpu_hours: hardware.options.machine.vcpus.into(),
        memory_gb_hours: memory / Bytes::GIB,
        disk_gb_hours: hardware.options.disk.size / Bytes::GIB,
        ..Usage::default()
    };
    hardware.prices.bill(&usage).total
}

struct Vm {
    vcpus: f64,
    cores: f64,
    speed: f64,
    /// The speed of a vCPU whose core is otherwise idle.
    gain: f64,
    processes: f64,
    threads: f64,
}

impl Vm {
    fn new(job: &Job, hardware: &Hardware, shape: &Shape) -> Self {
        let Machine { vcpus, speed, cores, .. } = hardware.options.machine;
        let vcpus = f64::from(vcpus);
        let (cores, gain) = match cores {
            Cores::Hyperthreads => ((vcpus / 2.0).ceil(), job.model.hyperthread_gain),
            Cores::Whole | Cores::Shared(_) => (vcpus, 1.0),
        };
        Self { vcpus, cores, speed, gain, processes: shape.processes.into(), threads: shape.threads.into() }
    }

    /// The work of this many runnable threads, in busy vCPUs.
    fn capacity(&self, runnable: f64) -> f64 {
        let crowded = ((runnable - self.cores) / (self.vcpus - self.cores).max(1e-9)).clamp(0.0, 1.0);
        let alone = runnable.min(self.cores) * self.gain;
        if self.cores < self.vcpus { alone + (self.vcpus - alone) * crowded } else { alone }
    }

    /// The longer of what the threads and the CPU allow, stretched where the two meet, as queues form there.
    fn time(&self, work: &Work, workers: f64) -> f64 {
        let active = workers.min(work.usable);
        let threads = self.threads.min(work.usable / active);
        let cpu = work.cpu / self.speed;
        let on_cpu = cpu / (cpu + work.wait).max(1e-12);
        let servers = self.vcpus.min(self.processes * work.cpu / work.locked.max(1e-12)).max(1.0);
        let runnable = (threads * on_cpu).clamp(1.0, servers);
        let by_threads = (cpu * runnable / self.capacity(runnable) + work.wait) / threads;
        let by_cpu = cpu / self.capacity(servers);
        let (long, short) = (by_threads.max(by_cpu), by_threads.min(by_cpu));
        let pooled = if work.locked > 0.0 { 1.0 } else { servers.sqrt() };
        let queueing = 1.0 + 0.35 * (1.0 - on_cpu) * (short / long.max(1e-12)).powi(3) / pooled;
        (long * queueing / active).max(work.slowest / self.speed / self.gain)
    }
}

impl Work {
    fn length(&self) -> f64 {
        self.cpu + self.wait
    }

    fn sum(parts: &[Self]) -> Self {
        let total = |part: fn(&Self) -> f64| parts.iter().map(part).sum();
        Self {
            cpu: total(|w| w.cpu),
            locked: total(|w| w.locked),
            wait: total(|w| w.wait),
            usable: f64::INFINITY,
            slowest: 0.0,
        }
    }
}

fn stated_work(job: &Job, run: &Run) -> Work {
    let late =
        |step: &Step| if let Kind::Stream(Stream { late: Some(late), .. }) = step.kind { late.share } else { 0.0 };
    // Late data may be dropped before it costs anything.
    let kept = 1.0 - job.steps.iter().map(late).fold(0.0, f64::max);
    let mut work = Work::default();
    for (step, measured) in job.steps.iter().zip(&run.steps).filter(|(step, measured)| step.name == measured.name) {
        let elements = if matches!(step.kind, Kind::Read(_) | Kind::Stream(_)) {
            measured.elements_in.min(measured.elements_out)
        } else {
            measured.elements_in * kept
        };
        // Four standard deviations of the sum below its mean.
        let least =
            |cost: dfsim_core::Cost| cost.mean.0 * (elements - 4.0 * cost.cv.unwrap_or(1.0) * elements.sqrt()).max(0.0);
        let cpu = least(step.cpu) * job.measured_speed;
        work.cpu += cpu;
        work.wait += least(step.wait);
        if job.sdk == Sdk::Python && job.sdk_of(step) == Sdk::Python && step.model_copies.is_none() {
            work.locked += cpu * step.gil;
        }
    }
    work
}

fn service_time(job: &Job, run: &Run) -> f64 {
    let mut times = vec![[0.0; 3]; job.services.len()];
    for (step, measured) in job.steps.iter().zip(&run.steps) {
        let Some(call) = step.call else { continue };
        let (service, elements) = (&job.services[call.service], measured.elements_in * call.share);
        let calls = elements / step.batch.map_or(1.0, |batch| batch.size);
        let open = service.latency.0 * calls + service.latency_per_element.0 * elements;
        let needs = [(elements, service.elements_per_s), (calls, service.calls_per_s), (open, service.max_connections)];
        for (time, (need, limit)) in times[call.service].iter_mut().zip(needs) {
            *time += need / limit.unwrap_or(f64::INFINITY);
        }
    }
    times.into_iter().flatten().fold(0.0, f64::max)
}

/// A run's memory, in the terms by which another layout would change it.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    fixed: Bytes,
    per_process: Bytes,
    /// For each process that has a thread.
    per_used_process: Bytes,
    per_thread: Bytes,
    /// The share of a machine's memory that can be used.
    pub(super) usable: f64,
}

impl Footprint {
    pub(super) fn new(job: &Job, run: &Run) -> Self {
        let (processes, threads) = (f64::from(run.worker.processes), f64::from(run.worker.threads));
        let mut footprint = Self {
            fixed: run.memory.needed - job.model.process_memory * processes,
            per_process: job.model.process_memory,
            per_used_process: Bytes::ZERO,
            per_thread: Bytes::ZERO,
            usable: run.memory.limit / run.worker.memory,
        };
        for part in &run.memory.parts {
            let (each, copies) = match part.scope {
                Scope::Process if part.copies >= processes.min(threads) => {
                    (&mut footprint.per_used_process, part.copies)
                }
                // A stream that keeps up needs few instances, but its first backlog makes one for every thread.
                Scope::Instance if job.is_streaming() => (&mut footprint.per_thread, part.copies.clamp(1.0, threads)),
                Scope::Instance | Scope::Bundle if part.copies >= threads * 0.5 => (&mut footprint.per_thread, threads),
                _ => continue,
            };
            *each += part.bytes / copies;
            footprint.fixed -= part.bytes;
        }
        footprint
    }

    pub(super) fn needed(&self, shape: &Shape) -> Bytes {
        let (processes, threads) = (f64::from(shape.processes), f64::from(shape.threads));
        self.fixed
            + self.per_process * processes
            + self.per_used_process * processes.min(threads)
            + self.per_thread * threads
    }
}
