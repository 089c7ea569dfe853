//! How Dataflow lays out SDK processes and harness threads on a VM, from
//! <https://cloud.google.com/dataflow/docs/guides/troubleshoot-oom>.

use std::ops::Range;

use super::servers::Servers;
use crate::pipeline::{Demand, Resource};
use crate::{Bytes, BytesPerSecond, Gpus, Job, Machine, Sdk, Seconds, Step, WorkerLayout};

/// What every worker of the pool is like.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub machine: Machine,
    pub gpus: Option<Gpus>,
    pub vcpus: Servers,
    pub threads: u32,
    /// The calls that its GPUs run at once. Zero with none.
    pub gpu_slots: u32,
    /// What limits its egress, and its disk.
    links: Option<(BytesPerSecond, BytesPerSecond)>,
    /// By SDK: its processes' numbers.
    processes: [Range<u32>; 3],
    /// In a multi-language pipeline, the threads that any process may run.
    threads_per_process: Option<u32>,
    /// The OS and the idle processes.
    pub system_memory: Bytes,
    /// The SDK whose process has a memory limit of its own, and that limit: the JVM's heap, or Go's cap.
    pub heap: Option<(Sdk, Bytes)>,
}

impl Shape {
    pub(crate) fn new(job: &Job, machine: Machine, gpus: Option<Gpus>) -> Self {
        let sdks = job.sdks();
        let mut count = 0;
        let processes = [Sdk::Python, Sdk::Java, Sdk::Go].map(|sdk| {
            let first = count;
            if sdks.contains(&sdk) {
                count += if sdk == Sdk::Python && !job.options.single_process { machine.vcpus } else { 1 };
            }
            first..count
        });
        let own = |sdk: Sdk| processes[sdk as usize].len() as u32;
        let threads = |sdk| threads_of(job, sdk, machine.vcpus, own(sdk));
        let lowest = sdks.iter().map(|&sdk| threads(sdk).div_ceil(own(sdk))).min().filter(|_| sdks.len() > 1);
        let local_state = job.is_streaming() && !job.options.service_shuffle;
        let heap = [(Sdk::Java, job.options.heap_limit(machine.memory)), (Sdk::Go, machine.memory * 0.9)];
        Self {
            vcpus: Servers::vcpus(&machine, &job.model),
            threads: sdks
                .iter()
                .map(|&sdk| lowest.map_or(u32::MAX, |each| each.saturating_mul(own(sdk))).min(threads(sdk)))
                .max()
                .unwrap_or(1),
            gpu_slots: gpus.map_or(0, |gpus| gpus.count * if gpus.mps { calls_under_mps(job, count) } else { 1 }),
            links: job.model.bandwidth_limits.then_some((machine.egress, job.options.disk.throughput)),
            threads_per_process: lowest,
            system_memory: job.model.os_memory
                + job.model.process_memory * f64::from(count)
                + if local_state { job.model.local_state_memory } else { Bytes::ZERO },
            heap: heap.into_iter().find(|(sdk, _)| sdks.contains(sdk)),
            processes,
            machine,
            gpus,
        }
    }

    pub(crate) fn processes_of(&self, sdk: Sdk) -> Range<u32> {
        self.processes[sdk as usize].clone()
    }

    pub(crate) fn processes(&self) -> u32 {
        self.processes[2].end
    }

    /// The threads that one SDK may run on the VM, where several SDKs share it.
    #[inline]
    pub(crate) fn threads_of(&self, sdk: Sdk) -> Option<u32> {
        self.threads_per_process.map(|each| each.saturating_mul(self.processes_of(sdk).len() as u32))
    }

    /// The threads of a VM that can run one SDK's stages.
    pub(crate) fn most_threads(&self, sdk: Sdk) -> u32 {
        self.threads_of(sdk).unwrap_or(self.threads).min(self.threads)
    }

    /// The time that some work takes of the VM's disk or network.
    pub(crate) fn transfer_time(&self, demand: &Demand) -> Seconds {
        self.links.map_or(Seconds::ZERO, |(egress, disk)| (demand.egress / egress).max(demand.disk / disk))
    }

    /// The time that some work takes with a VM of this `speed` to itself.
    pub(crate) fn time_alone(&self, demand: &Demand, speed: f64) -> Seconds {
        demand.cpu.at_pace(1.0 / (speed * self.vcpus.alone())) + demand.wait
    }

    /// The time that some work takes of the whole VM, its GPUs apart: of the resource that it uses most, with all that are like it.
    pub(crate) fn vm_time(&self, demand: &Demand, speed: f64) -> Seconds {
        let holders = |resource| match resource {
            Resource::Interpreter => self.processes_of(Sdk::Python).len().max(1) as f64,
            Resource::Model { copies, .. } => copies.into(),
        };
        let locks = demand.visits.iter().map(|&(resource, work)| (work / holders(resource)).0 / self.vcpus.alone());
        Seconds(locks.fold(demand.cpu.0 / self.vcpus.top(), f64::max) / speed).max(self.transfer_time(demand))
    }

    /// The time that some work takes of all the VM's GPUs.
    pub(crate) fn gpu_time(&self, demand: &Demand) -> Seconds {
        demand.gpu / f64::from(self.gpu_slots.max(1))
    }

    pub(crate) fn layout(&self) -> WorkerLayout {
        let Machine { name, vcpus, memory, .. } = self.machine.clone();
        let gpus = self.gpus;
        let (gpus, processes) = (gpus.map_or(0, |gpus| gpus.count), self.processes());
        WorkerLayout { machine_type: name, vcpus, memory, gpus, processes, threads: self.threads }
    }
}

/// One for each process that holds a model, as far as the largest call leaves room on the GPU.
fn calls_under_mps(job: &Job, processes: u32) -> u32 {
    let calls = |step: &Step| Some(((1.0 / step.gpu?.share + 1e-9) as u32).min(step.model_copies.unwrap_or(processes)));
    job.steps.iter().filter_map(calls).min().unwrap_or(1).max(1)
}

fn threads_of(job: &Job, sdk: Sdk, vcpus: u32, processes: u32) -> u32 {
    match (job.options.threads, job.is_streaming()) {
        (Some(each), _) if job.threads_are_per_process(sdk) => each.saturating_mul(processes),
        (Some(threads), ..) => threads,
        (None, streaming) => job.options.default_threads(sdk, streaming, vcpus),
    }
}
