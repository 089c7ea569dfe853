//! Remedies that change the pool: its size, machines, disks and threads.

use super::remedies::{Doctor, Ladder, Remedy, doses, obvious, once};
use crate::diagnosis::Bottleneck;
use crate::knobs::{self, MAX_WORKERS, set, step_path};
use crate::lab::merged;
use crate::words::count;
use dfsim_core::{LoadedFiles, Provenance, StageRun, Step, View};
use dfsim_scenario::{MachineType, Set, custom_machine, machine, machines};

impl<'a> Doctor<'a> {
    pub(super) fn machine(&self) -> Option<MachineType> {
        machine(&self.exam.job.options.machine.name).ok().filter(|_| self.exam.job.prices.compute_unit.is_none())
    }

    pub(super) fn on(&self, action: &str, machine: &MachineType) -> Remedy {
        Remedy::new(format!("{action}: {}", machine.machine.name), knobs::machine(self.scenario, machine))
    }

    /// How many times the pool falls short of the traffic; 2 where nothing says.
    pub(super) fn shortfall(&self) -> f64 {
        let slowest = self.exam.run.stages.iter().map(|stage| stage.progress).fold(1.0, f64::min);
        let behind = self.exam.job.is_streaming() && !self.exam.run.outcome.works();
        if behind { (1.25 / slowest.max(0.01) * self.exam.peak.min(3.0)).max(1.5) } else { 2.0 }
    }

    pub(super) fn more_workers(&self) -> Ladder {
        let doses = if self.exam.run.outcome.works() && !self.exam.recovers_late { 1 } else { 3 };
        self.larger_pool([1.0, 3.0, 10.0].map(|more| more * self.shortfall()).into_iter().take(doses))
    }

    pub(super) fn larger_pool(&self, factors: impl IntoIterator<Item = f64>) -> Ladder {
        let (job, peak) = (self.exam.job, self.exam.run.workers_peak);
        let sizes = factors.into_iter().map(|factor| (f64::from(peak) * factor).min(MAX_WORKERS.into()));
        doses(sizes.filter(|size| *size > f64::from(peak)), |workers| match job.options.autoscaling {
            Some(_) if peak >= job.most_workers() => Remedy::new(
                format!("Let the pool grow to {workers} workers, within the project's quota"),
                knobs::pool(self.scenario, job, workers),
            ),
            _ => Remedy::new(
                format!("Use a fixed pool of {workers} workers"),
                merged(&knobs::fixed_pool(job, workers), &knobs::room_for(self.scenario, workers)),
            ),
        })
    }

    pub(super) fn smaller_pool(&self) -> Vec<Ladder> {
        let (job, run) = (self.exam.job, self.exam.run);
        let workers = f64::from(run.workers_peak);
        let needed = workers * run.cpu_utilization * self.exam.peak / 0.75;
        let sizes = [needed, (needed.max(1.0) * workers).sqrt(), workers * 0.5, workers * 0.75];
        let sizes = sizes.into_iter().filter(|size| *size >= needed);
        let fewer = doses(sizes.filter(|size| size.ceil() < workers), |workers| {
            let mut changes = knobs::pool(self.scenario, job, workers);
            changes.extend(self.floor(None));
            Remedy::new(format!("Use {}", count(workers, "worker")), changes)
        });
        let scaled = merged(&knobs::autoscaled_pool(self.scenario, job, run.workers_peak), &self.floor(None));
        vec![fewer, once(format!("Autoscale between 1 and {workers} workers"), scaled)]
    }

    pub(super) fn floor(&self, workers: Option<u32>) -> Set {
        let has_floor = self.exam.job.options.autoscaling.is_some_and(|limits| limits.min_workers > 1);
        workers.or(has_floor.then_some(1)).map(|workers| set("min_num_workers", workers)).unwrap_or_default()
    }

    pub(super) fn steer_autoscaler(&self, kind: Bottleneck) -> Vec<Ladder> {
        let (job, peak) = (self.exam.job, self.exam.run.workers_peak);
        if kind == Bottleneck::NotScaling {
            let raised = (job.most_workers() * 2).min(MAX_WORKERS);
            let raise = once(format!("Raise the pool's limit to {raised}"), knobs::ceiling(self.scenario, raised));
            return vec![self.larger_pool([10.0]), obvious(raise)];
        }
        let mut ladders = vec![once(format!("Start with {peak} workers"), set("num_workers", peak))];
        if job.is_streaming() {
            ladders.push(once("Have the autoscaler aim at 50% CPU", set("worker_utilization_hint", 0.5)));
            let floor = doses([0.5, 0.75].map(|share| f64::from(peak) * share), |workers| {
                let mut changes = set("num_workers", workers.max(job.options.workers));
                changes.extend(self.floor(Some(workers)));
                changes.extend(knobs::in_updates(self.scenario, "min_num_workers", |floor| floor.max(workers)));
                Remedy::new(format!("Keep at least {workers} workers"), changes)
            });
            ladders.push(floor);
        }
        ladders
    }

    /// The fastest x86 type of the same size whose speed is measured.
    pub(super) fn faster_machine(&self) -> Ladder {
        let Some(MachineType { machine: now, .. }) = self.machine() else { return Vec::new() };
        let fits = |other: &&MachineType| {
            let size = &other.machine;
            let roomy =
                size.memory >= now.memory.min(self.exam.run.memory.needed * 2.0) && size.memory <= now.memory * 1.3;
            size.vcpus == now.vcpus && roomy && !other.arm && other.speed_provenance != Provenance::Assumed
        };
        let fastest = machines().iter().filter(fits).max_by(|a, b| a.machine.speed.total_cmp(&b.machine.speed));
        let faster = fastest.filter(|other| other.machine.speed > now.speed * 1.1);
        faster.map(|other| self.on("Use a faster family", other)).into_iter().collect()
    }

    pub(super) fn less_memory(&self) -> Ladder {
        let (Some(now), run) = (self.machine(), self.exam.run) else { return Vec::new() };
        let wanted = run.worker.memory * (run.memory.needed / run.memory.limit * 1.5);
        let alike = |other: &&MachineType| other.family == now.family && other.machine.vcpus == now.machine.vcpus;
        let custom = custom_machine(now.family, now.machine.vcpus, wanted);
        let smallest = (machines().iter().chain(&custom).filter(alike))
            .filter(|other| other.machine.memory >= wanted && other.machine.memory < now.machine.memory)
            .min_by(|a, b| a.machine.memory.0.total_cmp(&b.machine.memory.0));
        smallest.map(|other| self.on("If a real run needs as little, use less memory", other)).into_iter().collect()
    }

    pub(super) fn larger_disks(&self) -> Ladder {
        let gb = self.exam.job.options.disk.size / dfsim_core::Bytes::GIB;
        doses([gb * 4.0, gb * 16.0], |gb| Remedy::new(format!("Use disks of {gb} GB"), set("disk_size_gb", gb)))
    }

    /// `threads` counts per VM, whatever the option counts.
    pub(super) fn with_threads(&self, threads: impl IntoIterator<Item = f64>) -> Ladder {
        let unit = knobs::threads_per_unit(self.exam.job, self.exam.run.worker.processes);
        doses(threads.into_iter().map(|threads| threads / f64::from(unit)), |option| {
            let action = format!("Run {} a worker", count(option * unit, "thread"));
            Remedy::new(action, knobs::threads(self.scenario, option))
        })
    }

    pub(super) fn more_threads(&self, factor: f64) -> Ladder {
        self.with_threads([f64::from(self.exam.run.threads_peak) * factor])
    }

    pub(super) fn less_waiting(&self, step: Option<&Step>, stage: &StageRun) -> Vec<Ladder> {
        let (run, threads) = (self.exam.run, f64::from(self.exam.run.threads_peak));
        // Enough to fill the vCPUs, as far as memory goes.
        let factor = (1.0 / self.exam.cpu_when_full(stage)).clamp(2.0, 32.0);
        let most = self.threads_that_fit(threads * factor).max(threads + 1.0);
        let mut ladders = vec![self.with_threads([most])];
        if let Some(step) = step {
            if step.call.is_some() {
                ladders.push(self.batched_calls(step));
                let open = step.call.map_or(1.0, |call| call.in_flight) * 8.0;
                let action =
                    format!("Keep {open} calls open from each thread of {}, with an asynchronous client", step.name);
                ladders.push(once(action, set(step_path(step, "in_flight"), open)));
            }
            if step.side_inputs.iter().any(|side| matches!(side.view, View::Iterable | View::Multimap)) {
                let mb = ((run.memory.limit - run.memory.needed) / dfsim_core::Bytes::MIB * 0.5
                    / f64::from(run.worker.processes)) as u32;
                ladders.push(once(
                    format!("Cache side inputs in {mb} MB a process"),
                    set("max_cache_memory_usage_mb", mb),
                ));
            }
        }
        ladders.push(self.more_workers());
        ladders
    }

    pub(super) fn faster_start(&self) -> Vec<Ladder> {
        let downloads =
            self.exam.job.steps.iter().filter(|step| matches!(step.loads, Some(LoadedFiles::Download { .. })));
        let mounted: Set = downloads.map(|step| (step_path(step, "loads.via"), "fuse".into())).collect();
        let ssd = if mounted.is_empty() { Vec::new() } else { once("Download to SSDs", knobs::disk_type("pd-ssd")) };
        vec![
            once("Read the files through Cloud Storage FUSE, with no download", mounted),
            ssd,
            obvious(self.more_workers()),
        ]
    }
}
