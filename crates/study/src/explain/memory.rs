//! Remedies for a full worker, from <https://cloud.google.com/dataflow/docs/guides/troubleshoot-oom>.

use dfsim_core::{Bytes, Kind, MemoryPart, Scope, Sdk, Step, View};
use dfsim_scenario::PipelineOption::{self, Experiments};
use dfsim_scenario::{MachineType, Set, Unit, Value, custom_machine, machines};

use super::remedy::{Change, Strengths, at_each, obvious};
use crate::changes::{self, set, step_path};
use crate::doubts::GUESS;
use crate::lab::merged;
use crate::limits::{Bottleneck, Case};

/// A family with high-memory, custom and extended types, for those that lack them.
const ALL_ROUNDER: &str = "n2d";

impl Case {
    pub(super) fn more_room(&self) -> Vec<Strengths> {
        if let safe @ [_, ..] = &self.safe_in_any_scope()[..] {
            return vec![safe.to_vec()];
        }
        let (run, memory) = (&self.run, &self.run.memory);
        let (threads, unit) = (f64::from(run.threads_peak), f64::from(changes::threads_per_unit(&self.job, run)));
        let fit = self.threads_that_fit(threads - 1.0);
        let fewer = [fit, fit / 2.0, 1.0].map(|threads| (threads / unit).floor().max(1.0) * unit);
        let mut all = vec![
            self.custom_size(),
            obvious(self.larger(Change::MoreMemory, |now, other| other.1 > now.1 * 1.2 && other.0 >= now.0)),
            obvious(self.with_threads(fewer.into_iter().filter(|fewer| *fewer < threads))),
        ];
        all.extend(self.job.prices.compute_unit.map(|_| self.prime_memory()).into_iter().flatten());
        for part in memory.parts.iter().filter(|part| part.bytes > memory.needed * 0.15).take(2) {
            all.extend(
                part.step
                    .as_deref()
                    .and_then(|name| self.step(name))
                    .map(|step| self.leaner(step, part))
                    .unwrap_or_default(),
            );
        }
        let per_process: Bytes =
            memory.parts.iter().filter(|part| part.scope == Scope::Process).map(|part| part.bytes).sum();
        if self.job.sdk == Sdk::Python && run.worker.processes > 1 && per_process > memory.needed * 0.15 {
            all.push(self.option(Change::OneProcess, changes::single_process(&self.scenario, true)));
        }
        all.push(obvious(
            self.larger(Change::BiggerMachine, |now, other| other.0 >= now.0 * 2 && other.1 >= now.1 * 0.95),
        ));
        all.push(obvious(self.larger_pool([2.0])));
        all
    }

    /// Empty unless the job dies of memory that is a guess, and some machine would hold it.
    fn safe_in_any_scope(&self) -> Strengths {
        self.guessed_memory()
            .filter(|_| self.run.oom_kills > 0)
            .map(|guessed| self.room_for_a_guess(guessed))
            .unwrap_or_default()
    }

    /// For such a job, the lists of `[plan]` that keep to that machine, and to the job's own processes and threads.
    pub(crate) fn plan_for_a_guess(&self) -> Option<Set> {
        let safe =
            self.safe_in_any_scope().into_iter().next().filter(|it| it.action.change == Change::RoomForAGuess)?;
        let experiments = self.scenario.get(Experiments.name()).unwrap_or(Value::Array(Vec::new()));
        let lists = [
            (PipelineOption::MachineType, safe.action.name.into()),
            (PipelineOption::HarnessThreads, self.job.options.threads.unwrap_or(0).into()),
            (Experiments, experiments),
        ];
        let own = self.scenario.plan().ok()?;
        let open = lists.into_iter().filter(|(option, _)| {
            own.keys().all(|path| self.scenario.path(path).is_ok_and(|it| it.to_string() != option.name()))
        });
        Some(open.map(|(option, value)| (format!("plan.{option}"), Value::Array(vec![value]))).collect())
    }

    /// What the steps whose memory is a guess hold on the fullest VM, if that is much of it.
    fn guessed_memory(&self) -> Option<Bytes> {
        let (guessed, memory) = (self.scenario.guessed(), &self.run.memory);
        let is_guessed = |step: &Step| guessed.iter().any(|path| path.starts_with(&step_path(step, "memory")));
        let parts = memory
            .parts
            .iter()
            .filter(|part| part.step.as_deref().and_then(|name| self.step(name)).is_some_and(is_guessed));
        Some(parts.map(|part| part.bytes).sum()).filter(|&held: &Bytes| held > memory.needed * 0.15)
    }

    /// Every other remedy rests on which scope holds the memory. More of it for the same processes and threads does not.
    fn room_for_a_guess(&self, guessed: Bytes) -> Strengths {
        let wanted = self.run.worker.memory * ((self.run.memory.needed + guessed * (GUESS - 1.0)) / self.room());
        let gib = (wanted / Bytes::GIB).ceil();
        let Some(now) = self.machine() else {
            return self.option(Change::PrimeMemory(gib as u32), changes::min_ram(&self.scenario, gib as u32));
        };
        let is_alike = |it: &&MachineType| {
            (it.family, it.machine.vcpus, it.built_in_gpus) == (now.family, now.machine.vcpus, now.built_in_gpus)
        };
        let predefined = machines()
            .iter()
            .filter(is_alike)
            .filter(|it| it.machine.memory >= wanted && it.machine.memory < wanted * 1.5);
        let custom =
            [now.family, ALL_ROUNDER].map(|family| custom_machine(family, now.machine.vcpus, Bytes::GIB * gib));
        let same_size =
            predefined.cloned().chain(custom.into_iter().flatten()).filter(|it| it.machine.vcpus == now.machine.vcpus);
        same_size.flat_map(|other| self.on(Change::RoomForAGuess, &other)).collect()
    }

    /// Where to start looking for the most threads a VM, up to `most`, that leave the headroom free. At least 1.
    pub(super) fn threads_that_fit(&self, most: f64) -> f64 {
        let (memory, had) = (&self.run.memory, f64::from(self.run.threads_peak));
        let need = |threads: f64| -> Bytes {
            let scaled = |part: &MemoryPart| match part.scope {
                Scope::Instance | Scope::Bundle if part.copies > 1.5 || had < 1.5 => {
                    part.bytes * (threads / part.copies.clamp(1.0, had))
                }
                // A process that is given no work loads nothing.
                Scope::Process if part.step.is_some() => part.bytes * (threads / part.copies).min(1.0),
                _ => part.bytes,
            };
            memory.parts.iter().map(scaled).sum()
        };
        let counts: Vec<u32> = (1..=most as u32).collect();
        counts.partition_point(|&threads| need(threads.into()) <= self.room()).max(1) as f64
    }

    fn room(&self) -> Bytes {
        self.run.memory.limit * (1.0 - self.target.memory_headroom)
    }

    /// The smallest types of the family that `wanted` accepts, given the vCPUs and memory a vCPU now and of it.
    fn larger(&self, change: Change, wanted: impl Fn((u32, Bytes), (u32, Bytes)) -> bool) -> Strengths {
        let Some(now) = self.machine() else { return Vec::new() };
        let size = |of: &MachineType| (of.machine.vcpus, of.machine.memory / f64::from(of.machine.vcpus));
        let smallest = |family: &str| {
            let fitting = machines().iter().filter(|other| other.family == family && !other.is_shared_core());
            let mut fitting: Vec<_> = fitting.filter(|other| wanted(size(&now), size(other))).collect();
            fitting.sort_by_key(|other| (other.machine.vcpus, other.machine.memory.0 as u64));
            let vcpus = fitting.first()?.machine.vcpus;
            Some(fitting.into_iter().take_while(|other| other.machine.vcpus == vcpus).collect::<Vec<_>>())
        };
        let types = smallest(now.family).or_else(|| smallest(ALL_ROUNDER)).unwrap_or_default();
        let tried = if types.first().is_some_and(|first| size(first).1 < size(&now).1 * 1.2) { 1 } else { 2 };
        types.into_iter().take(tried).flat_map(|other| self.on(change, other)).collect()
    }

    /// Whole GiB that would leave the headroom free, with each of a few margins.
    fn enough_memory(&self) -> [f64; 3] {
        let wanted = self.run.worker.memory * (self.run.memory.needed / self.room()).max(1.05);
        [1.12, 1.5, 2.5].map(|margin| (wanted * margin / Bytes::GIB).ceil())
    }

    fn prime_memory(&self) -> [Strengths; 2] {
        let hinted = at_each(self.enough_memory(), |gib| {
            self.option(Change::PrimeMemory(gib), changes::min_ram(&self.scenario, gib))
        });
        let mut experiments =
            self.scenario.get(Experiments.name()).and_then(|list| list.as_array().cloned()).unwrap_or_default();
        experiments.extend(["enable_batch_vmr", "enable_vertical_memory_autoscaling"].map(Into::into));
        let is_off = self.job.options.vertical_scaling.is_none() && !self.job.is_streaming();
        [hinted, if is_off { self.option(Change::VerticalScaling, set(Experiments, experiments)) } else { Vec::new() }]
    }

    fn custom_size(&self) -> Strengths {
        let Some(now) = self.machine() else { return Vec::new() };
        let sized = |gib: f64| {
            let of = |family| custom_machine(family, now.machine.vcpus, Bytes::GIB * gib);
            let other = of(now.family).or_else(|| of(ALL_ROUNDER))?;
            let mut remedy = self.on(Change::MoreMemory, &other).pop()?;
            // A family whose sizes start higher would bring more threads, and so need more memory again.
            if other.machine.vcpus > now.machine.vcpus && !self.job.is_streaming() {
                remedy.set.extend(changes::threads(&self.scenario, self.run.threads_peak));
            }
            Some(remedy)
        };
        let is_predefined = |gib: &f64| {
            let size = |of: &MachineType| (of.family, of.machine.vcpus);
            machines().iter().any(|it| size(it) == size(&now) && it.machine.memory == Bytes::GIB * *gib)
        };
        self.enough_memory().into_iter().take_while(|gib| !is_predefined(gib)).filter_map(sized).collect()
    }

    /// Changes to the pipeline that shrink what one step holds.
    fn leaner(&self, step: &Step, part: &MemoryPart) -> Vec<Strengths> {
        let (held, excess) = (step.memory, (self.run.memory.needed - self.room()).max(Bytes::ZERO));
        // The factor by which this part must shrink.
        let shrink = (1.1 / (1.0 - excess / part.bytes).max(0.02)).max(2.0);
        let mut all = Vec::new();
        if part.scope == Scope::Instance && held.per_instance > Bytes::ZERO {
            let shared =
                set(step_path(step, "memory.per_process"), Unit::Size.write((held.per_instance + held.per_process).0));
            all.push(self.named(
                Change::SharedMemory,
                &step.name,
                merged(&set(step_path(step, "memory.per_instance"), "0 B"), &shared),
            ));
        }
        if part.scope == Scope::Process && held.per_process > Bytes::ZERO && self.job.sdk_of(step) == Sdk::Python {
            let copies =
                [(part.copies / shrink).floor().max(1.0), 1.0].into_iter().filter(|copies| *copies < part.copies);
            all.push(at_each(copies, |copies| self.key(Change::ModelCopies(copies), step, "model_copies", copies)));
        }
        let views = step.side_inputs.iter().enumerate().filter_map(|(place, side)| {
            let lazy = match side.view {
                View::List => "iterable",
                View::Dict => "multimap",
                _ => return None,
            };
            Some((step_path(step, &format!("side_inputs.{place}.view")), lazy.into()))
        });
        all.push(self.named(Change::LazySideInputs, &step.name, views.collect()));
        if let Kind::GroupByKey { collects: true, .. } = step.kind {
            all.push(self.key(Change::Iterate, step, "collects", false));
            all.extend(self.spread_keys(step, shrink * 2.0, Bottleneck::HotKey));
        }
        let batch = match step.kind {
            Kind::GroupIntoBatches { batch_size, .. } => Some(batch_size),
            _ => step.batch.filter(|_| held.per_batched > Bytes::ZERO).map(|batch| batch.size),
        };
        let sizes = batch.into_iter().flat_map(|size| [size / shrink, size / shrink / 4.0]).map(f64::floor);
        all.push(at_each(sizes, |size| self.key(Change::BatchSize(size), step, "batch_size", size)));
        if part.scope == Scope::Bundle && held.per_output > Bytes::ZERO {
            all.push(self.key(Change::EmitAsMade, step, "memory.per_output", "0 B"));
            all.extend(step.inputs.first().map(|&input| self.reshuffle(&self.job.steps[input])));
        }
        all
    }
}
