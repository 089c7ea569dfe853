//! Remedies that change the pool: its size, machines, disks and threads.

use dfsim_core::{Bytes, Provenance, StageRun, Step};
use dfsim_scenario::PipelineOption::{DiskSizeGb, MinNumWorkers, NumWorkers, UtilizationHint};
use dfsim_scenario::{MachineType, custom_machine, machines};

use super::remedy::{Change, Strengths, at_each, obvious};
use crate::changes::{self, MAX_WORKERS, set};
use crate::limits::{Bottleneck, Case};

impl Case {
    pub(super) fn machine(&self) -> Option<MachineType> {
        changes::own_machine(&self.job)
    }

    pub(super) fn on(&self, change: Change, machine: &MachineType) -> Strengths {
        self.named(change, &machine.machine.name, changes::machine(&self.scenario, machine))
    }

    pub(super) fn more_workers(&self) -> Strengths {
        match self.is_viable(&self.run) {
            true => self.larger_pool([2.0]),
            false => self.larger_pool([0.45, 0.7, 1.0, 3.0].map(|share| share * self.workers_short())),
        }
    }

    pub(super) fn larger_pool(&self, factors: impl IntoIterator<Item = f64>) -> Strengths {
        let (job, peak) = (&self.job, self.run.workers_peak);
        let sizes = factors.into_iter().map(|factor| (f64::from(peak) * factor).min(MAX_WORKERS.into()));
        at_each(sizes.filter(|size| *size > f64::from(peak)), |workers| match job.options.autoscaling {
            Some(_) if peak >= job.most_workers() => {
                self.option(Change::Ceiling(workers), changes::ceiling(&self.scenario, workers))
            }
            _ => self.option(Change::FixedPool(workers), changes::fixed_pool(&self.scenario, job, workers)),
        })
    }

    /// The job's own kind of pool with at most these workers, and no floor to hold them.
    pub(super) fn at_most(&self, workers: u32) -> Strengths {
        let (scenario, job) = (&self.scenario, &self.job);
        match job.options.autoscaling {
            Some(_) => self.option(
                Change::Ceiling(workers),
                changes::autoscaled_pool(scenario, job, [1, job.options.workers.min(workers), workers]),
            ),
            None => self.option(Change::FixedPool(workers), changes::fixed_pool(scenario, job, workers)),
        }
    }

    pub(super) fn smaller_pool(&self) -> Vec<Strengths> {
        let (peak, workers) = (self.run.workers_peak, f64::from(self.run.workers_peak));
        let needed = workers * self.busiest_share() / 0.75;
        let sizes = [needed, (needed.max(1.0) * workers).sqrt(), workers * 0.75];
        let scaled = changes::autoscaled_pool(&self.scenario, &self.job, [1, peak, peak]);
        vec![
            at_each(sizes.into_iter().filter(|size| size.ceil() < workers), |n| self.at_most(n)),
            self.option(Change::Autoscale(peak), scaled),
        ]
    }

    pub(super) fn steer_autoscaler(&self, kind: Bottleneck) -> Vec<Strengths> {
        let (scenario, job, peak) = (&self.scenario, &self.job, self.run.workers_peak);
        if kind == Bottleneck::NotScaling {
            let raised = (job.most_workers() * 2).min(MAX_WORKERS);
            return vec![
                self.larger_pool([3.0, 10.0]),
                obvious(self.option(Change::Ceiling(raised), changes::ceiling(scenario, raised))),
            ];
        }
        if !job.is_streaming() {
            return vec![self.option(Change::StartWith(peak), set(NumWorkers, peak))];
        }
        let floor = at_each([0.3, 0.5, 0.75, 1.0].map(|share| f64::from(peak) * share), |workers| {
            let mut changes = set(NumWorkers, workers.max(job.options.workers));
            changes.extend(set(MinNumWorkers, workers));
            changes.extend(changes::in_updates(scenario, MinNumWorkers, |floor| floor.max(workers)));
            self.option(Change::Floor(workers), changes)
        });
        vec![
            floor,
            [0.6, 0.4]
                .into_iter()
                .flat_map(|hint| self.option(Change::UtilizationHint(hint), set(UtilizationHint, hint)))
                .collect(),
        ]
    }

    /// The fastest x86 type of the same size whose speed is measured.
    pub(super) fn faster_machine(&self) -> Strengths {
        let Some(MachineType { machine: now, .. }) = self.machine() else { return Vec::new() };
        let fits = |other: &&MachineType| {
            let size = &other.machine;
            let roomy = size.memory >= now.memory.min(self.run.memory.needed * 2.0) && size.memory <= now.memory * 1.3;
            size.vcpus == now.vcpus
                && roomy
                && !other.arm
                && other.built_in_gpus.is_none()
                && other.speed_provenance != Provenance::Assumed
        };
        let fastest = machines().iter().filter(fits).max_by(|a, b| a.machine.speed.total_cmp(&b.machine.speed));
        fastest
            .filter(|other| other.machine.speed > now.speed * 1.1)
            .map(|it| self.on(Change::FasterFamily, it))
            .unwrap_or_default()
    }

    pub(super) fn less_memory(&self) -> Strengths {
        let Some(now) = self.machine() else { return Vec::new() };
        let wanted = self.run.worker.memory * (self.run.memory.fill() * 1.5);
        let alike = |other: &&MachineType| other.family == now.family && other.machine.vcpus == now.machine.vcpus;
        let custom = custom_machine(now.family, now.machine.vcpus, wanted);
        let smallest = (machines().iter().chain(&custom).filter(alike))
            .filter(|other| other.machine.memory >= wanted && other.machine.memory < now.machine.memory)
            .min_by(|a, b| a.machine.memory.0.total_cmp(&b.machine.memory.0));
        smallest.map(|other| self.on(Change::LessMemory, other)).unwrap_or_default()
    }

    pub(super) fn larger_disks(&self) -> Strengths {
        let sizes = [2.0, 4.0, 8.0, 16.0, 40.0, 100.0].map(|more| self.job.options.disk.size / Bytes::GIB * more);
        at_each(sizes, |gb| self.option(Change::Disk(gb), set(DiskSizeGb, gb)))
    }

    pub(super) fn larger_cache(&self, step: &Step) -> Strengths {
        let sizes = [0.06, 0.25, 1.0].map(|share| (f64::from(self.spare_megabytes()) * share / 50.0).floor() * 50.0);
        at_each(sizes.into_iter().filter(|&mb| mb > 0.0), |mb| {
            self.option(Change::Cache(mb), changes::cache(&self.job, step, mb))
        })
    }

    /// `threads` counts per VM, whatever the option counts.
    pub(super) fn with_threads(&self, threads: impl IntoIterator<Item = f64>) -> Strengths {
        let unit = changes::threads_per_unit(&self.job, &self.run);
        at_each(threads.into_iter().map(|threads| threads / f64::from(unit)), |option| {
            self.option(Change::Threads(option * unit), changes::threads(&self.scenario, option))
        })
    }

    pub(super) fn more_threads(&self, factor: f64) -> Strengths {
        self.with_threads([f64::from(self.run.threads_peak) * factor])
    }

    pub(super) fn less_waiting(&self, step: Option<&Step>, stage: &StageRun) -> Vec<Strengths> {
        let threads = f64::from(self.run.threads_peak);
        // Enough to fill the vCPUs, as far as memory goes.
        let filling = (1.0 / self.cpu_when_full(stage)).max(2.0);
        let most = [32.0, 128.0].map(|factor| self.threads_that_fit(threads * filling.min(factor)).max(threads + 1.0));
        let mut all = vec![self.with_threads(most), self.more_workers()];
        if let Some((step, call)) = step.and_then(|step| Some((step, step.call?))) {
            let open =
                at_each([call.in_flight * 8.0], |open| self.key(Change::OpenCalls(open), step, "in_flight", open));
            all.extend([self.batched_calls(step), open]);
        }
        all
    }

    pub(super) fn faster_start(&self) -> Vec<Strengths> {
        let mounted = self.option(Change::Fuse, changes::through_fuse(&self.job));
        let ssd = if mounted.is_empty() { Vec::new() } else { self.option(Change::Ssd, changes::disk_type("pd-ssd")) };
        vec![mounted, ssd, obvious(self.larger_pool([2.0]))]
    }
}
