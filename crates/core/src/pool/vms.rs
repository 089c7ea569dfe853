//! The VMs that the job pays for: asked for, booted, billed and given back.

use rand_distr::{Distribution, StandardNormal};

use crate::ids::{Id, WorkerId};
use crate::random::Seed;
use crate::units::Instant;
use crate::worker::Shape;
use crate::{Bytes, BytesPerSecond, Cause, Failure, Gpus, Job, LoadedFiles, Machine, Seconds, Usage};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Vm {
    /// Counts every VM that the job has had.
    pub serial: u32,
    /// Relative to N1.
    pub speed: f64,
    billed_from: Instant,
    /// When its processes take work, after booting or after a kill.
    pub ready_at: Instant,
    /// It takes no more work, and is given back once idle.
    pub draining: bool,
    /// Whether its processes last stopped by a kill.
    pub killed: bool,
}

#[derive(Default)]
pub(crate) struct Vms {
    vms: Vec<Option<Vm>>,
    vacant: Vec<WorkerId>,
    serials: u32,
    pub peak: u32,
    /// By the VMs that have been given back.
    paid: Paid,
}

/// Seconds of each.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Paid {
    pub workers: f64,
    pub vcpus: f64,
    pub memory_gb: f64,
    pub gpus: f64,
}

/// From submission until the first VMs are up and billed.
fn first_boot(job: &Job) -> Seconds {
    let only = |applies: bool, time| if applies { time } else { Seconds::ZERO };
    only(job.options.flex_template, job.model.launcher_time)
        + only(job.options.flexrs, job.model.flexrs_wait)
        + job.model.boot_time
}

/// When a VM that is asked for now is up.
pub(super) fn booted_at(now: Instant, job: &Job) -> Instant {
    (now + job.model.boot_time * job.model.added_boot_share).max(Instant::START + first_boot(job))
}

/// From a VM being up until it takes work.
pub(super) fn getting_ready(job: &Job, gpus: Option<Gpus>) -> Seconds {
    let disk = if job.model.bandwidth_limits { job.options.disk.throughput } else { BytesPerSecond::INFINITY };
    let driver = gpus.map_or(Seconds::ZERO, |_| job.model.gpu_driver_time);
    driver + job.model.harness_start_time + downloads(job) / job.model.storage_speed.min(disk)
}

/// From submission until the first workers take work.
pub(crate) fn start_up(job: &Job) -> Seconds {
    first_boot(job) + getting_ready(job, job.options.gpus)
}

/// The failure of a job whose bundles hold so much `scratch` on one VM, beside so much of a shuffle, if it does not fit.
pub(crate) fn scratch_overflow(scratch: Bytes, shuffle: Bytes, job: &Job) -> Option<Failure> {
    let free = (job.options.disk.local_size() - job.model.os_disk - downloads(job) - shuffle).max(Bytes::ZERO);
    let step = job.steps.iter().max_by(|a, b| a.scratch.0.total_cmp(&b.scratch.0));
    (scratch > free).then(|| Failure {
        cause: Cause::DiskFull,
        step: step.map(|step| step.name.clone()),
        message: format!("one worker's bundles hold {scratch} of scratch files, and its disk has {free} free"),
    })
}

/// What each worker copies to its disk.
pub(crate) fn downloads(job: &Job) -> Bytes {
    job.steps
        .iter()
        .filter_map(|step| if let Some(LoadedFiles::Download { size }) = step.loads { Some(size) } else { None })
        .sum()
}

impl Vms {
    /// VMs held, in any state.
    pub(crate) fn len(&self) -> u32 {
        (self.vms.len() - self.vacant.len()) as u32
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (WorkerId, &Vm)> {
        WorkerId::zip(&self.vms).filter_map(|(id, vm)| Some((id, vm.as_ref()?)))
    }

    pub(crate) fn ids(&self) -> Vec<WorkerId> {
        self.iter().map(|(id, _)| id).collect()
    }

    pub(crate) fn get(&self, id: WorkerId) -> Option<&Vm> {
        self.vms.get(id.index())?.as_ref()
    }

    pub(crate) fn get_mut(&mut self, id: WorkerId) -> &mut Vm {
        self.vms[id].as_mut().expect("the VM is held")
    }

    /// Asks for a VM.
    pub(crate) fn acquire(&mut self, now: Instant, ready_at: Instant, machine: &Machine, job: &Job) -> WorkerId {
        // Speeds come in mirrored pairs after a first of the mean, so that a small pool is no luckier than a large one.
        let deviation: f64 =
            StandardNormal.sample(&mut Seed(job.seed).named("workers").nth(self.serials.div_ceil(2).into()).rng());
        let side = [if self.serials == 0 { 0.0 } else { -1.0 }, 1.0][self.serials as usize % 2];
        let limit = job.model.worker_variation_limit;
        let speed = machine.speed * (1.0 + (side * deviation * job.model.worker_variation).clamp(-limit, limit));
        let vm = Vm {
            serial: self.serials,
            speed,
            billed_from: booted_at(now, job),
            ready_at,
            draining: false,
            killed: false,
        };
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.vms.push(None);
            WorkerId::new(self.vms.len() - 1)
        });
        self.vms[id] = Some(vm);
        self.serials += 1;
        self.peak = self.peak.max(self.len());
        id
    }

    pub(crate) fn release(&mut self, id: WorkerId, now: Instant, shape: &Shape) {
        self.paid.add(&self.vms[id].take().expect("the VM is held"), now, shape);
        self.vacant.push(id);
    }

    /// What has been paid for up to `now`, where the VMs still held are of this type.
    pub(crate) fn paid(&self, now: Instant, shape: &Shape) -> Paid {
        let mut paid = self.paid;
        self.iter().for_each(|(_, vm)| paid.add(vm, now, shape));
        paid
    }
}

impl Paid {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            workers: self.workers + other.workers,
            vcpus: self.vcpus + other.vcpus,
            memory_gb: self.memory_gb + other.memory_gb,
            gpus: self.gpus + other.gpus,
        }
    }

    fn add(&mut self, vm: &Vm, now: Instant, shape: &Shape) {
        let billed = (now - vm.billed_from).max(Seconds::ZERO).0;
        self.workers += billed;
        self.vcpus += billed * f64::from(shape.machine.vcpus);
        self.memory_gb += billed * (shape.machine.memory / Bytes::GIB);
        self.gpus += billed * shape.gpus.map_or(0.0, |gpus| gpus.count.into());
    }

    /// As Dataflow meters it, with `metered` bytes through its shuffle, for a job that has run until `now`.
    pub(crate) fn usage(&self, metered: Bytes, now: Instant, job: &Job) -> Usage {
        let (hour, disk) = (Seconds::HOUR.0, job.options.disk);
        let running = (now.since_start() - first_boot(job)).0.max(0.0);
        let disks = disk.count.map_or(self.workers, |count| f64::from(count) * running);
        let (metered, by_unit) = (metered / Bytes::GIB, job.options.engine_units);
        let units = job.model.engine_units_per_gb * metered + job.model.engine_units_per_hour * running / hour;
        Usage {
            vcpu_hours: self.vcpus / hour,
            memory_gb_hours: self.memory_gb / hour,
            disk_gb_hours: (disk.size * disks + disk.boot_size * self.workers) / Bytes::GIB / hour,
            shuffle_gb: if job.is_streaming() { 0.0 } else { metered },
            streaming_engine_gb: if job.is_streaming() && !by_unit { metered } else { 0.0 },
            compute_units: if by_unit { units } else { 0.0 },
            gpu_hours: self.gpus / hour,
        }
    }
}
