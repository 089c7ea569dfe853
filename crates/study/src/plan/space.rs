//! What `plan` may choose from: the lists of `[plan]`, and its own for every other option.

use dfsim_core::{Bytes, Job, Options, Prices, Provenance, Sdk};
use dfsim_scenario::{Axes, Error, MachineType, Scenario, Set, Value, custom_machine, machine, machines};
use rayon::prelude::*;

use super::estimate::Workload;
use crate::knobs::{self, MACHINE, MAX_WORKERS, THREADS, set};
use crate::lab::merged;

/// Combinations of the `[plan]` paths that plan has no model of. Each costs runs of its own.
const MAX_VARIANTS: usize = 200;

/// `[plan]`, sorted into the options that the search understands and the rest.
pub(super) struct Lists {
    machines: Option<Vec<Value>>,
    threads: Option<Vec<u32>>,
    /// The option that holds the pool's size, and its values.
    sizes: Option<(&'static str, Vec<u32>)>,
    /// Options among the rest, which plan must then leave alone.
    taken: Vec<String>,
    /// Every combination of the rest.
    pub(super) variants: Vec<Set>,
}

impl Lists {
    pub(super) fn new(scenario: &Scenario, job: &Job) -> Result<Self, Error> {
        let mut axes = Axes::new();
        for (path, values) in scenario.plan()? {
            axes.insert(scenario.path(&path)?.to_string(), values);
        }
        let machines = axes.shift_remove(MACHINE);
        let mut whole = |path: &str| {
            let count = |value: &Value| scenario.with(&set(path, value.clone())).ok()?.number(path).ok()?.value;
            let mut counts: Vec<u32> = axes.get(path)?.iter().map(|value| count(value).unwrap_or(0.0) as u32).collect();
            axes.shift_remove(path);
            counts.sort_unstable();
            counts.dedup();
            Some(counts)
        };
        let threads = whole(THREADS);
        let ceiling = job.options.autoscaling.and_then(|_| Some(("max_num_workers", whole("max_num_workers")?)));
        let sizes = ceiling.or_else(|| Some(("num_workers", whole("num_workers")?)));
        let combinations: f64 = axes.values().map(|values| values.len() as f64).product();
        if combinations > MAX_VARIANTS as f64 {
            let message = format!(
                "[plan] has {combinations} combinations beside machines, threads and workers; the limit is 200"
            );
            return Err(scenario.error_at("plan", message).with_help("list fewer values, or use `dfsim sweep`"));
        }
        let mut variants = vec![Set::new()];
        for (path, values) in &axes {
            let extended = |variant: &Set| {
                values.iter().map(|value| merged(variant, &set(path, value.clone()))).collect::<Vec<_>>()
            };
            variants = variants.iter().flat_map(extended).collect();
        }
        Ok(Self { machines, threads, sizes, taken: axes.into_keys().collect(), variants })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.machines.is_none() && self.threads.is_none() && self.sizes.is_none() && self.taken.is_empty()
    }

    fn takes(&self, options: &[&str]) -> bool {
        self.taken.iter().any(|taken| options.contains(&taken.as_str()))
    }

    /// In ascending order. Past 50, plan's own grow by 2% a step.
    pub(super) fn sizes(&self) -> Vec<u32> {
        let next = |size: &u32| (*size < MAX_WORKERS).then(|| (size + (size / 50).max(1)).min(MAX_WORKERS));
        self.sizes.as_ref().map_or_else(|| std::iter::successors(Some(1), next).collect(), |(_, sizes)| sizes.clone())
    }
}

/// One combination of the other `[plan]` paths, as a scenario of its own.
pub(super) struct Variant {
    pub(super) set: Set,
    pub(super) scenario: Scenario,
    pub(super) job: Job,
    pub(super) workload: Workload,
}

/// A machine with its disk and shuffle, as Dataflow resolves them.
pub(super) struct Hardware {
    pub(super) variant: usize,
    pub(super) storage: usize,
    set: Set,
    pub(super) options: Options,
    pub(super) prices: Prices,
    /// None under Prime, which picks the machine.
    pub(super) machine: Option<MachineType>,
    /// Whether its memory is ours to choose. `options` then has the least.
    pub(super) custom: bool,
    /// What the user must know before taking it.
    pub(super) caveats: Vec<&'static str>,
}

/// Everything about a pool but its size.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    pub(super) hardware: usize,
    /// The option's value; Dataflow's default when absent.
    pub(super) threads_option: Option<u32>,
    pub(super) single_process: bool,
    pub(super) pool: Pool,
    pub(super) autoscales: bool,
    /// On each VM.
    pub(super) processes: u32,
    pub(super) threads: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pool {
    Fixed,
    /// It starts at its limit.
    Autoscaled,
    /// The same, but a streaming autoscaler aims at [`ROOMY_CPU`], to meet a rise in traffic sooner.
    Roomy,
    /// As the scenario has it, but for the one option that holds the size.
    Own,
}

pub(super) struct Space {
    pub(super) variants: Vec<Variant>,
    pub(super) hardware: Vec<Hardware>,
    pub(super) shapes: Vec<Shape>,
    pub(super) sizes: Vec<u32>,
    lists: Lists,
}

impl Space {
    pub(super) fn new(lists: Lists, variants: Vec<Variant>) -> Self {
        let hardware: Vec<Hardware> =
            variants.iter().enumerate().flat_map(|(index, variant)| variant.hardware(index, &lists)).collect();
        let pools: Vec<_> = variants.iter().map(|variant| variant.pool_choices(&lists)).collect();
        let mut shapes = Vec::new();
        for (index, hardware) in hardware.iter().enumerate() {
            let (variant, options) = (&variants[hardware.variant], &hardware.options);
            for single_process in variant.process_choices(options, &lists) {
                for threads_option in variant.thread_choices(options, single_process, &lists) {
                    let (processes, threads) = layout(&variant.job, options, threads_option, single_process);
                    shapes.extend(pools[hardware.variant].iter().map(|&pool| {
                        let autoscales =
                            if pool == Pool::Own { options.autoscaling.is_some() } else { pool != Pool::Fixed };
                        Shape { hardware: index, threads_option, single_process, pool, autoscales, processes, threads }
                    }));
                }
            }
        }
        Self { sizes: lists.sizes(), variants, hardware, shapes, lists }
    }

    pub(super) fn parts(&self, shape: &Shape) -> (&Hardware, &Variant) {
        let hardware = &self.hardware[shape.hardware];
        (hardware, &self.variants[hardware.variant])
    }

    /// The set for a pool of this shape and size. `memory` counts only on a custom machine.
    pub(super) fn set(&self, shape: &Shape, workers: u32, memory: Bytes) -> Option<Set> {
        let (hardware, Variant { job, scenario, .. }) = self.parts(shape);
        let mut changes = hardware.set.clone();
        if let Some(least) = hardware.machine.as_ref().filter(|_| hardware.custom) {
            let sized = custom_machine(least.family, least.machine.vcpus, memory)?;
            changes.insert(MACHINE.into(), sized.machine.name.into());
        }
        // Lists of experiments build on each other.
        let so_far = scenario.with(&changes).ok()?;
        if shape.single_process != job.options.single_process {
            changes.extend(knobs::single_process(&so_far, shape.single_process));
        }
        let default = || shape.threads / knobs::threads_per_unit(job, shape.processes);
        if let Some(threads) = shape.threads_option.or(job.options.threads.map(|_| default())) {
            changes.extend(knobs::threads(&so_far, threads));
        }
        let capped = scenario.get("max_num_workers").is_some() && !self.lists.takes(&["max_num_workers"]);
        changes.extend(match (shape.pool, &self.lists.sizes) {
            (Pool::Fixed, _) => knobs::fixed_pool(job, workers),
            (Pool::Autoscaled | Pool::Roomy, _) => knobs::autoscaled_pool(scenario, job, workers),
            (Pool::Own, Some(("max_num_workers", _))) => knobs::ceiling(scenario, workers),
            (Pool::Own, Some((path, _))) => set(*path, workers),
            (Pool::Own, None) => knobs::pool(scenario, job, workers),
        });
        if shape.pool == Pool::Roomy {
            changes.insert("worker_utilization_hint".into(), ROOMY_CPU.into());
        }
        if shape.pool == Pool::Fixed && capped {
            changes.insert("max_num_workers".into(), workers.into());
        }
        Some(changes)
    }
}

impl Variant {
    fn hardware(&self, variant: usize, lists: &Lists) -> Vec<Hardware> {
        let own = machine(&self.job.options.machine.name).ok();
        let machines: Vec<(Option<MachineType>, bool)> = match &lists.machines {
            Some(names) => {
                names.iter().map(|name| (name.as_str().and_then(|name| machine(name).ok()), false)).collect()
            }
            None if self.job.prices.compute_unit.is_some() => vec![(None, false)],
            None => {
                let most = if self.workload.memory_needed > Bytes::GIB * 16.0 { 96 } else { 32 };
                let usable = |other: &&MachineType| {
                    other.machine.vcpus <= most && !other.is_shared_core() && Some(*other) != own.as_ref()
                };
                let predefined: Vec<_> = machines().iter().filter(usable).collect();
                // Where a family has custom types, one for each of its standard sizes.
                let customs =
                    predefined.iter().copied().chain(&own).filter(|other| other.machine.name.contains("standard"));
                let customs =
                    customs.filter_map(|other| custom_machine(other.family, other.machine.vcpus, Bytes::ZERO));
                let predefined = predefined.iter().map(|&other| (other.clone(), false));
                let all: Vec<_> = predefined.chain(customs.map(|least| (least, true))).collect();
                let unbeaten = all.iter().filter(|one| !all.iter().any(|other| outclasses(other, one)));
                [(own.clone(), false)]
                    .into_iter()
                    .chain(unbeaten.map(|(one, custom)| (Some(one.clone()), *custom)))
                    .collect()
            }
        };
        let storages = self.storage_choices(lists);
        let resolve = |pair: usize| {
            let storage = pair / machines.len();
            let ((changes, caveat), (machine, custom)) = (&storages[storage], &machines[pair % machines.len()]);
            let mut set = merged(&self.set, changes);
            let mut caveats = Vec::from_iter(*caveat);
            if let Some(machine) = machine {
                let suited = knobs::machine(&self.scenario.with(changes).ok()?, machine);
                set.extend(suited.into_iter().filter(|(path, _)| !lists.takes(&[path])));
                caveats.extend((machine.arm && !own.as_ref().is_some_and(|own| own.arm)).then_some(NEEDS_ARM));
                let is_measured_on = machine.machine.speed == self.job.measured_speed
                    && own.as_ref().is_some_and(|own| own.family == machine.family);
                caveats.extend(
                    (machine.speed_provenance == Provenance::Assumed && !is_measured_on).then_some(ASSUMED_SPEED),
                );
            }
            let Job { options, prices, .. } = self.scenario.with(&set).ok()?.job().ok()?;
            let per_vcpu = |options: &Options| options.machine.memory / f64::from(options.machine.vcpus);
            let leaner = per_vcpu(&options) < per_vcpu(&self.job.options).min(Bytes::GIB * 3.5);
            caveats.extend((leaner && !self.workload.states_memory).then_some(UNSTATED_MEMORY));
            Some(Hardware {
                variant,
                storage,
                set,
                options,
                prices,
                machine: machine.clone(),
                custom: *custom,
                caveats,
            })
        };
        (0..storages.len() * machines.len()).into_par_iter().filter_map(resolve).collect()
    }

    /// The scenario's own disks and shuffle first.
    fn storage_choices(&self, lists: &Lists) -> Vec<(Set, Option<&'static str>)> {
        let (scenario, job) = (&self.scenario, &self.job);
        let mut choices = vec![(Set::new(), None)];
        if lists.takes(&["disk_size_gb", "worker_disk_type", "experiments", "enable_streaming_engine"]) {
            return choices;
        }
        let stated = ["disk_size_gb", "worker_disk_type"].into_iter().filter(|path| scenario.get(path).is_some());
        let plain_disk: Set = stated.flat_map(knobs::without).collect();
        let keeps_files = job.steps.iter().any(|step| step.loads.is_some());
        let (plain_disk, smaller) = match keeps_files || plain_disk.is_empty() {
            true => (Set::new(), None),
            false => (plain_disk, Some(DEFAULT_DISK)),
        };
        match (job.is_streaming(), job.options.service_shuffle) {
            (_, true) if smaller.is_some() => choices.push((plain_disk, smaller)),
            (_, true) => {}
            (true, false) => choices.push((merged(&plain_disk, &set("enable_streaming_engine", true)), smaller)),
            (false, false) => choices.push((merged(&plain_disk, &knobs::worker_shuffle(scenario, false)), smaller)),
        }
        // Shuffle on the workers can only win by the fee that it saves.
        if !job.is_streaming() && (self.workload.fee_share > 0.01 || !job.options.service_shuffle) {
            for (kind, gb) in [("pd-standard", 250), ("pd-ssd", 50), ("pd-ssd", 250)] {
                let mut changes = merged(&knobs::worker_shuffle(scenario, true), &knobs::disk_type(kind));
                changes.insert("disk_size_gb".into(), gb.into());
                choices.push((changes, job.options.service_shuffle.then_some(WORKER_SHUFFLE)));
            }
        }
        choices
    }

    fn process_choices(&self, options: &Options, lists: &Lists) -> Vec<bool> {
        let own = options.single_process;
        let python = self.job.sdks().contains(&Sdk::Python) && options.machine.vcpus > 1;
        // One process can only win by the memory that it saves.
        let may_switch = python && !lists.takes(&["experiments"]) && (own || self.workload.holds_per_process);
        if may_switch { vec![false, true] } else { vec![own] }
    }

    fn thread_choices(&self, options: &Options, single_process: bool, lists: &Lists) -> Vec<Option<u32>> {
        if let Some(listed) = &lists.threads {
            return listed.iter().map(|&threads| (threads > 0).then_some(threads)).collect();
        }
        let (processes, default) = layout(&self.job, options, None, single_process);
        let unit = knobs::threads_per_unit(&self.job, processes);
        let fewer = [0.75, 0.5, 0.375, 0.25, 0.125, 0.06, 0.03, 0.015, 0.0]
            .into_iter()
            .filter(|_| self.workload.holds_per_thread);
        // Past several times the threads that fill the vCPUs, more only take memory.
        let useful = 6.0 * f64::from(options.machine.vcpus) * self.workload.threads_per_vcpu / f64::from(default);
        let more = [1.25, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 24.0, 32.0, 48.0, 64.0].into_iter();
        let more = more.filter(|factor| *factor <= useful && f64::from(default) * factor <= MOST_THREADS);
        let mut counts: Vec<u32> =
            fewer.chain(more).map(|factor| (f64::from(default / unit) * factor).round().max(1.0) as u32).collect();
        counts.extend(self.job.options.threads);
        counts.sort_unstable();
        counts.dedup();
        [None].into_iter().chain(counts.into_iter().filter(|count| count * unit != default).map(Some)).collect()
    }

    fn pool_choices(&self, lists: &Lists) -> Vec<Pool> {
        let options = &self.job.options;
        let ceiling_listed = lists.sizes.as_ref().is_some_and(|(path, _)| *path == "max_num_workers");
        if lists.takes(&["autoscaling_algorithm", "num_workers", "max_num_workers"]) {
            return vec![Pool::Own];
        }
        let fixed = !options.flexrs && !ceiling_listed;
        let own = options.autoscaling.is_some() && lists.sizes.is_some();
        let autoscaled = self.workload.is_uneven || options.autoscaling.is_some();
        let hurried = self.job.is_streaming() && self.scenario.target().max_latency.is_some();
        let roomy = hurried && self.workload.peak > 1.05 && !lists.takes(&["worker_utilization_hint"]);
        [(Pool::Fixed, fixed), (Pool::Autoscaled, autoscaled), (Pool::Roomy, roomy), (Pool::Own, own)]
            .into_iter()
            .filter(|(_, on)| *on)
            .map(|(pool, _)| pool)
            .collect()
    }
}

/// Dataflow charges the same for every family, so a type cannot win against a faster one that is otherwise its equal.
/// Each comes with whether it is custom, and so has its least memory here.
fn outclasses((one, custom): &(MachineType, bool), (other, other_custom): &(MachineType, bool)) -> bool {
    let (a, b) = (&one.machine, &other.machine);
    let kind = |of: &MachineType| (of.arm, of.persistent_disk, of.speed_provenance);
    let matches_memory = if *custom { a.memory <= b.memory } else { !other_custom && a.memory == b.memory };
    a.speed > b.speed
        && (a.vcpus, a.cores) == (b.vcpus, b.cores)
        && a.egress >= b.egress
        && matches_memory
        && kind(one) == kind(other)
}

pub(super) const ROOMY_CPU: f64 = 0.55;
/// The most threads on a VM that plan proposes of itself.
const MOST_THREADS: f64 = 1024.0;

const NEEDS_ARM: &str = "It runs on Arm: the container and every native dependency need an Arm build.";
const ASSUMED_SPEED: &str = "Its speed is assumed: Google publishes no CoreMark score for the family.";
const UNSTATED_MEMORY: &str = "It has less memory a vCPU, and no step states its memory: check a real run's peak.";
const WORKER_SHUFFLE: &str = "It shuffles on the workers' disks, so one lost VM can fail the job.";
const DEFAULT_DISK: &str = "It takes Dataflow's default disk: the container and any local files must fit on it.";

/// SDK processes and threads on each VM.
fn layout(job: &Job, options: &Options, threads: Option<u32>, single_process: bool) -> (u32, u32) {
    let vcpus = options.machine.vcpus;
    let processes = if job.sdk == Sdk::Python && !single_process { vcpus } else { 1 };
    let default = options.default_threads(job.sdk, job.is_streaming(), vcpus);
    (processes, threads.map_or(default, |threads| threads * knobs::threads_per_unit(job, processes)))
}
