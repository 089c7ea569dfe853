//! What `plan` may choose, from the lists of `[plan]` and its own, and the options that each choice comes to.

use dfsim_core::{Bytes, Job, Provenance, Run};
use dfsim_scenario::PipelineOption::{self, *};
use dfsim_scenario::{Axes, Error, Scenario, Set, Value, custom_machine, machine, machines};

use super::sizing::Trial;
use super::tuning::*;
use crate::changes::{self, MAX_WORKERS, set};
use crate::doubts::family_gain;

type Machine = dfsim_scenario::MachineType;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pool {
    /// None under Prime, which picks the machine.
    pub(super) machine: Option<Machine>,
    pub(super) memory: Memory,
    /// The option's value; Dataflow's default when absent.
    pub(super) threads: Option<u32>,
    pub(super) single_process: bool,
    /// With autoscaling, the ceiling.
    pub(super) workers: u32,
    pub(super) autoscaling: Option<Autoscaling>,
    /// Changes to the disks, the shuffle and Prime's memory.
    pub(super) others: Set,
    /// What puts the job on GPUs or takes it off them; empty for as it is given.
    pub(super) accelerator: Set,
    /// A value for each other path of `[plan]`. These win over all the rest.
    pub(super) listed: Set,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Memory {
    AsIs,
    /// The machine gives way to the smallest of its family and vCPUs that has this many times the need.
    Fitted(f64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Autoscaling {
    /// As a share of the ceiling.
    pub(super) floor: f64,
    pub(super) hint: Option<f64>,
    /// Whether it starts as the scenario's own does, and not at its ceiling.
    pub(super) starts_small: bool,
}

/// The pools that differ from one in a single way.
pub(super) type Moves = fn(&Offer, &Trial) -> Vec<Pool>;
pub(super) const MOVES: [Moves; 7] =
    [Offer::listed, Offer::threads, Offer::families, Offer::sizes, Offer::scaling, Offer::memory, Offer::disks];

pub(super) struct Offer {
    scenario: Scenario,
    pub(super) job: Job,
    pub(super) machines: Option<Vec<Machine>>,
    threads: Option<Vec<Option<u32>>>,
    /// The sizes that a fixed pool may have, and the ceilings of an autoscaled one. None where that kind is ruled out.
    workers: [Option<Vec<u32>>; 2],
    others: Axes,
    /// Whether `[plan]` has any list. The scenario as given is then no answer.
    pub(super) is_listed: bool,
}

impl Offer {
    pub(super) fn new(scenario: &Scenario) -> Result<Self, Error> {
        let (job, mut others) = (scenario.job()?, Axes::new());
        for (path, values) in scenario.plan()? {
            let resolved = scenario.path(&path)?;
            let is_drawn =
                scenario.uncertain()?.iter().any(|input| scenario.path(&input.path).is_ok_and(|it| it == resolved));
            if is_drawn || resolved.to_string().starts_with("target.") {
                let why = if is_drawn {
                    "is in [uncertain] too, so the draws would replace it"
                } else {
                    "is what `plan` must meet"
                };
                return Err(scenario
                    .error_at(&format!("plan.{path}"), format!("`{path}` {why}"))
                    .with_help("take it out of [plan]"));
            }
            others.insert(resolved.to_string(), values);
        }
        let is_listed = !others.is_empty();
        let counts = |values: &[Value], option: PipelineOption| {
            let count = |value: &Value| scenario.with(&set(option, value.clone())).ok()?.get(option.name());
            let count =
                |value| Some(dfsim_scenario::Unit::Count.parse(&count(value)?).ok()? as u32).filter(|&it| it > 0);
            values.iter().map(count).collect::<Vec<_>>()
        };
        let algorithms = others.shift_remove(AutoscalingAlgorithm.name());
        let allows = |autoscales: bool| {
            let does = |value: &Value| {
                value.as_str().is_some_and(|name| name.trim().eq_ignore_ascii_case("NONE") != autoscales)
            };
            algorithms.as_ref().is_none_or(|values| values.iter().any(does))
        };
        // Beside a list of ceilings, a list of `num_workers` is of sizes to start from.
        let by_ceiling = others.contains_key(MaxNumWorkers.name()) && allows(true);
        let size = if by_ceiling { MaxNumWorkers } else { NumWorkers };
        let listed =
            others.shift_remove(size.name()).map(|values| counts(&values, size).into_iter().flatten().collect());
        let mut sizes: Vec<u32> = listed.unwrap_or_else(|| (1..=MAX_WORKERS).collect());
        sizes.sort_unstable();
        let fixed = allows(false) && !job.options.flexrs && (!by_ceiling || algorithms.is_some());
        let named = |names: Vec<Value>| names.iter().filter_map(|name| machine(name.as_str()?).ok()).collect();
        Ok(Self {
            machines: others.shift_remove(MachineType.name()).map(named),
            threads: others.shift_remove(HarnessThreads.name()).map(|values| counts(&values, HarnessThreads)),
            workers: [fixed, allows(true)].map(|is_offered| is_offered.then(|| sizes.clone())),
            scenario: scenario.clone(),
            job,
            others,
            is_listed,
        })
    }

    /// The scenario's machine, if it is one that may be chosen.
    pub(super) fn own_machine(&self) -> Option<Machine> {
        let own = changes::own_machine(&self.job);
        own.filter(|own| self.machines.as_ref().is_none_or(|listed| listed.contains(own)))
    }

    pub(super) fn as_given(&self, run: &Run) -> Pool {
        let (options, first) =
            (&self.job.options, |(path, values): (&String, &Vec<Value>)| (path.clone(), values[0].clone()));
        Pool {
            machine: self.own_machine().or_else(|| self.machines.as_ref()?.first().cloned()),
            memory: if self.machines.is_some() { Memory::AsIs } else { Memory::Fitted(1.0) },
            threads: self.threads.as_ref().map_or(options.threads, |listed| listed[listed.len() / 2]),
            single_process: options.single_process,
            workers: run.workers_peak.max(1),
            autoscaling: self.workers[0].is_none().then(Autoscaling::default),
            others: Set::new(),
            accelerator: Set::new(),
            listed: self.others.iter().map(first).collect(),
        }
    }

    /// The pool as given, or else the first combination of the lists that Dataflow would start.
    pub(super) fn start(&self, run: &Run) -> Option<Pool> {
        let given = self.as_given(run);
        let machines = self.machines.iter().flatten().map(|it| Pool { machine: Some(it.clone()), ..given.clone() });
        let mut pools: Vec<_> = [given.clone()].into_iter().chain(machines).collect();
        for (path, values) in &self.others {
            let with = |pool: &Pool| values.iter().map(|value| pool.listing(path, value)).collect::<Vec<_>>();
            pools = pools.iter().flat_map(with).take(MOST_STARTS).collect();
        }
        let kinds =
            |pool: Pool| [None, Some(Autoscaling::default())].map(|autoscaling| Pool { autoscaling, ..pool.clone() });
        pools.into_iter().flat_map(kinds).find(|pool| !self.workers(pool).is_empty())
    }

    /// The sizes at which Dataflow would start such a pool, in ascending order.
    pub(super) fn workers(&self, pool: &Pool) -> &[u32] {
        let sizes = self.workers[usize::from(pool.autoscaling.is_some())].as_deref().unwrap_or_default();
        let starts = |&workers: &u32| self.job_of(&Pool { workers, ..pool.clone() }).is_some();
        // Only a listed value, such as a floor or a ceiling, can rule out some sizes and not others.
        match sizes
            .first()
            .zip(sizes.last())
            .filter(|_| self.is_listed)
            .map(|(first, last)| (starts(first), starts(last)))
        {
            Some((false, true)) => &sizes[sizes.partition_point(|size| !starts(size))..],
            Some((true, false)) => &sizes[..sizes.partition_point(starts)],
            Some((false, false)) => &[],
            _ => sizes,
        }
    }

    pub(super) fn job_of(&self, pool: &Pool) -> Option<Job> {
        self.scenario.with(&self.set(pool)?).ok()?.job().ok()
    }

    /// None if the scenario does not take those values.
    pub(super) fn set(&self, pool: &Pool) -> Option<Set> {
        let (job, mut all) = (&self.job, crate::lab::merged(&pool.accelerator, &pool.others));
        // Lists of experiments build on each other.
        let mut add =
            |more: &dyn Fn(&Scenario) -> Set| self.scenario.with(&all).map(|so_far| all.extend(more(&so_far))).ok();
        add(&|so_far| pool.machine.as_ref().map(|machine| changes::machine(so_far, machine)).unwrap_or_default())?;
        add(&|so_far| changes::single_process(so_far, pool.single_process))?;
        if pool.threads != job.options.threads {
            add(&|so_far| {
                pool.threads.map_or_else(|| changes::without(HarnessThreads), |it| changes::threads(so_far, it))
            })?;
        }
        add(&|so_far| match pool.autoscaling {
            None => changes::fixed_pool(so_far, job, pool.workers),
            Some(Autoscaling { floor, hint, starts_small }) => {
                let floor = ((f64::from(pool.workers) * floor).round() as u32).max(1);
                let start = if starts_small { job.options.workers.clamp(floor, pool.workers) } else { pool.workers };
                let mut changes = changes::autoscaled_pool(so_far, job, [floor, start, pool.workers]);
                changes.extend(hint.map(|hint| (UtilizationHint.into(), hint.into())));
                changes
            }
        })?;
        all.extend(pool.listed.clone());
        Some(all)
    }

    /// The smallest machine of that family and size with the memory, or else the largest.
    pub(super) fn with_memory(family: &str, vcpus: u32, wanted: Bytes) -> Option<Machine> {
        let wanted = wanted.max(Bytes::GIB * (LEAST_GIB_PER_VCPU * f64::from(vcpus)));
        let custom = custom_machine(family, vcpus, wanted);
        let alike = |it: &&Machine| it.family == family && it.machine.vcpus == vcpus && !it.is_shared_core();
        let rank = |it: &Machine| (it.machine.memory < wanted, (it.machine.memory - wanted).0.abs() as u64);
        machines().iter().chain(&custom).filter(alike).min_by_key(|it| rank(it)).cloned()
    }

    /// The pool on another machine, with as many vCPUs and threads in all.
    pub(super) fn moved(&self, from: &Trial, machine: Machine) -> Pool {
        let ratio = f64::from(machine.machine.vcpus) / f64::from(from.run.worker.vcpus);
        let scaled = |count: u32, ratio: f64| (f64::from(count) * ratio).round().max(1.0) as u32;
        let keeps =
            self.threads.is_some() || self.job.threads_are_per_process(self.job.sdk) && !from.pool.single_process;
        let threads = from.pool.threads.map(|threads| if keeps { threads } else { scaled(threads, ratio) });
        Pool { machine: Some(machine), threads, workers: scaled(from.pool.workers, 1.0 / ratio), ..from.pool.clone() }
    }

    fn resized(&self, from: &Trial, family: &str, vcpus: u32) -> Option<Pool> {
        let spare = if let Memory::Fitted(spare) = from.pool.memory { spare } else { 1.0 };
        let used =
            (from.run.memory.fill() / (1.0 - self.scenario.target().memory_headroom) * MEMORY_MARGIN * spare).min(1.0);
        let memory = from.run.worker.memory * (used * f64::from(vcpus) / f64::from(from.run.worker.vcpus));
        Some(Pool { memory: Memory::Fitted(spare), ..self.moved(from, Self::with_memory(family, vcpus, memory)?) })
    }

    /// Dataflow charges the same for every family, so beside the one that was measured, a family is tried only if no
    /// faster one comes with about the same memory.
    pub(super) fn families_on(&self, from: &Trial, arm: bool) -> Vec<Pool> {
        let measured = self.job.options.machine.speed / family_gain(&self.scenario, &self.job);
        let mut types: Vec<_> =
            machines().iter().filter(|it| it.arm == arm && it.machine.speed >= measured * 0.999).collect();
        types.retain(|it| !it.is_shared_core() && it.built_in_gpus.is_none() && VCPUS.contains(&it.machine.vcpus));
        let distance = |it: &&Machine| (f64::from(it.machine.vcpus) / f64::from(from.run.worker.vcpus)).ln().abs();
        let nearest = types
            .chunk_by(|a, b| a.family == b.family)
            .filter_map(|family| family.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b))));
        let sizes = if (2..=FEW_WORKERS).contains(&from.pool.workers) { 1..=2 } else { 1..=1 };
        let pools = nearest.flat_map(|it| {
            sizes.clone().filter_map(move |times| self.resized(from, it.family, it.machine.vcpus * times))
        });
        let pools: Vec<_> = pools.collect();
        let is_beaten = |one: &Machine| {
            pools.iter().filter_map(|pool| pool.machine.as_ref()).any(
                |Machine { machine: other, speed_provenance, .. }| {
                    let is_alike = other.vcpus == one.machine.vcpus
                        && (1.0..SAME_MEMORY).contains(&(other.memory / one.machine.memory));
                    let is_surer =
                        *speed_provenance == Provenance::Measured && one.speed_provenance == Provenance::Assumed;
                    let is_better = other.speed > one.machine.speed || other.speed == one.machine.speed && is_surer;
                    is_alike && is_better && one.machine.speed > measured * 1.001
                },
            )
        };
        pools.iter().filter(|pool| !pool.machine.as_ref().is_some_and(is_beaten)).cloned().collect()
    }

    fn families(&self, from: &Trial) -> Vec<Pool> {
        match (&self.machines, self.own_machine()) {
            (Some(listed), _) => listed.iter().map(|machine| self.moved(from, machine.clone())).collect(),
            (None, Some(own)) => self.families_on(from, own.arm),
            (None, None) => Vec::new(),
        }
    }

    fn sizes(&self, from: &Trial) -> Vec<Pool> {
        let Some(now) = from.pool.machine.as_ref().filter(|_| self.machines.is_none()) else { return Vec::new() };
        let sizes = VCPUS.into_iter().filter(|&vcpus| vcpus <= 16.max(now.machine.vcpus * 2));
        sizes.filter_map(|vcpus| self.resized(from, now.family, vcpus)).collect()
    }

    pub(super) fn threads(&self, from: &Trial) -> Vec<Pool> {
        let unit = changes::threads_per_unit(&self.job, &from.run);
        let now = f64::from(from.run.worker.threads / unit);
        let own = THREAD_FACTORS.map(|factor| (now * factor + factor.ln().signum() * 0.45).round().max(1.0) as u32);
        let vcpus = from.run.worker.vcpus;
        let most = (MOST_THREADS_A_VCPU * vcpus)
            .max(MOST_THREADS)
            .max(2 * self.job.options.default_threads(self.job.sdk, self.job.is_streaming(), vcpus));
        let own = own.into_iter().map(|threads| Some(threads.min(most / unit))).chain([None]);
        let counts = self.threads.clone().unwrap_or_else(|| own.collect());
        let mut pools: Vec<_> = counts.into_iter().map(|threads| Pool { threads, ..from.pool.clone() }).collect();
        let mps = changes::mps(&self.job).filter(|_| from.run.gpu.is_some());
        pools.extend(mps.map(|accelerator| Pool { accelerator, ..from.pool.clone() }));
        if from.run.worker.processes > 1 || from.pool.single_process {
            pools.push(Pool { single_process: !from.pool.single_process, ..from.pool.clone() });
        }
        pools
    }

    fn scaling(&self, from: &Trial) -> Vec<Pool> {
        let Some(now) = from.pool.autoscaling else { return Vec::new() };
        let floors = FLOORS.map(|floor| Autoscaling { floor, ..now });
        let hints = HINTS.map(Some).into_iter().chain([None]).map(|hint| Autoscaling { hint, ..now });
        let streaming = floors.into_iter().chain(hints).filter(|_| self.job.is_streaming());
        let all = streaming.chain([Autoscaling { starts_small: !now.starts_small, ..now }]);
        all.map(|autoscaling| Pool { autoscaling: Some(autoscaling), ..from.pool.clone() }).collect()
    }

    /// A cache or a JVM's heap can be worth more memory than the job needs.
    fn memory(&self, from: &Trial) -> Vec<Pool> {
        let spare = SPARE_MEMORY.into_iter().filter(|_| from.pool.memory != Memory::AsIs);
        spare.map(|spare| Pool { memory: Memory::Fitted(spare), ..from.pool.clone() }).collect()
    }

    /// Disks set a job's pace only where the workers shuffle on them.
    fn disks(&self, from: &Trial) -> Vec<Pool> {
        if self.job.options.service_shuffle {
            return Vec::new();
        }
        let sizes = DISK_FACTORS.map(|factor| self.larger_disk(&from.pool, factor));
        let kinds = ["pd-standard", "pd-ssd"].map(|kind| from.pool.changed(changes::disk_type(kind)));
        sizes.into_iter().flatten().chain(kinds).collect()
    }

    pub(super) fn larger_disk(&self, pool: &Pool, factor: f64) -> Option<Pool> {
        let gb = self.job_of(pool)?.options.disk.size / Bytes::GIB;
        Some(pool.changed(set(DiskSizeGb, (gb * factor).round().max(30.0) as i64)))
    }

    fn listed(&self, from: &Trial) -> Vec<Pool> {
        self.others
            .iter()
            .flat_map(|(path, values)| values.iter().map(|value| from.pool.listing(path, value)))
            .collect()
    }
}

impl Pool {
    fn listing(&self, path: &str, value: &Value) -> Self {
        Self { listed: crate::lab::merged(&self.listed, &set(path, value.clone())), ..self.clone() }
    }

    pub(super) fn changed(&self, changes: Set) -> Self {
        Self { others: crate::lab::merged(&self.others, &changes), ..self.clone() }
    }
}
