//! Whether a model should run on GPUs: both plans where its steps have times for both, and otherwise the speed-up at
//! which they would cost the same.

use dfsim_core::{Bytes, Job, Run, Sdk, Seconds, Step};
use dfsim_scenario::PipelineOption::{DiskSizeGb, FlexrsGoal, WorkerAccelerator};
use dfsim_scenario::{GPU_DISK_GB, MachineType, Scenario, Set, Unit, gpu_host, machines};
use rayon::prelude::*;
use serde::Serialize;

use super::Choice;
use super::pool::{Offer, Pool};
use super::search::Search;
use super::sizing::Trial;
use super::tuning::*;
use crate::changes::{self, set, step_path, without};

#[derive(Clone, Debug)]
pub enum OnGpus {
    /// The cheapest pool without GPUs if the plan has them, and with them if not. None if no such pool meets the target.
    Compared(Option<Box<Choice>>),
    BreakEven(Vec<BreakEven>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BreakEven {
    pub steps: Vec<String>,
    pub gpu: String,
    /// The machine that the plan was set against.
    pub machine_type: String,
    pub holds_model: bool,
    /// The steps' time on one vCPU over their time on the GPU, above which the GPU costs less. None if it never does.
    pub speed_up: Option<f64>,
}

/// Where to start looking on the other side, if the scenario has the times for it.
pub(super) fn other_kind(offer: &Offer, scenario: &Scenario, run: &Run) -> Option<Pool> {
    offer.job.steps.iter().find(|step| scenario.get(&step_path(step, "cpu_without_gpu")).is_some())?;
    let measured = scenario.get("job.measured_on_gpu");
    let kind = if offer.job.gpus().is_some() { None } else { Some(measured.as_ref()?.as_str()?) };
    let (accelerator, host) = switch(scenario, &offer.job, kind)?;
    let given = Pool { accelerator, threads: None, single_process: false, ..offer.as_given(run) };
    let hosts = offer.machines.as_deref().unwrap_or(std::slice::from_ref(host));
    let pools = hosts.iter().map(|host| Pool { machine: Some(host.clone()), ..given.clone() });
    // Prime takes no machine type.
    pools.chain([given.clone()]).find(|pool| offer.job_of(pool).is_some())
}

/// What gives each worker one GPU of this type, or none, and a small machine for that.
fn switch(scenario: &Scenario, job: &Job, kind: Option<&str>) -> Option<(Set, &'static MachineType)> {
    let named = |name| machines().iter().find(|it| it.machine.name == name);
    let Some(kind) = kind else { return Some((changes::without_gpus(scenario, job), named(changes::PLAIN_MACHINE)?)) };
    let mut changes = set(WorkerAccelerator, changes::accelerator(kind, false));
    changes.extend(set(DiskSizeGb, ((job.options.disk.size / Bytes::GIB) as u32).max(GPU_DISK_GB)));
    changes.extend(if job.options.flexrs { without(FlexrsGoal) } else { Default::default() });
    Some((changes, gpu_host(kind, 1)?))
}

pub(super) fn beside(search: &Search, best: &Trial, has_both: bool) -> Option<OnGpus> {
    if has_both {
        let others = search.trials().filter(|it| it.run.gpu.is_some() != best.run.gpu.is_some() && it.missed.is_none());
        let cheapest =
            others.filter(|it| search.missing_run(it).is_none()).min_by(|a, b| a.cost().total_cmp(&b.cost()));
        let other = cheapest
            .and_then(|it| search.under(search.lab, search.confidence.clone()).cheapest_of(vec![it.pool.clone()]));
        return Some(OnGpus::Compared(other.map(|other| Box::new(other.choice(search.lab)))));
    }
    let job = &search.offer.job;
    let found: Vec<_> = match best.run.gpu {
        Some(gpu) => {
            Vec::from_iter(break_even(search, best, job.steps.iter().filter(|it| it.gpu.is_some()).collect(), gpu.kind))
        }
        None => {
            let model = model(&job.steps, &best.run)?;
            USUAL_GPUS.par_iter().filter_map(|kind| break_even(search, best, vec![model], kind)).collect()
        }
    };
    (!found.is_empty()).then_some(OnGpus::BreakEven(found))
}

/// The step that takes most of the CPU, if it works as a model does.
fn model<'a>(steps: &'a [Step], run: &Run) -> Option<&'a Step> {
    let total: Seconds = run.steps.iter().map(|step| step.cpu_time).sum();
    let (step, _) = steps.iter().zip(&run.steps).find(|(_, measured)| measured.cpu_time > total * MODEL_SHARE)?;
    let is_batched = step.batch.is_some_and(|batch| batch.cpu > Seconds::ZERO);
    let is_loaded = step.model_copies.is_some() || step.loads.is_some() || step.memory.per_process.0 >= MODEL_BYTES;
    (is_batched || is_loaded).then_some(step)
}

fn break_even(search: &Search, best: &Trial, steps: Vec<&Step>, kind: &str) -> Option<BreakEven> {
    let (scenario, job, on_gpus) = (search.lab.scenario, &search.offer.job, best.run.gpu.is_some());
    let (accelerator, host) = switch(scenario, job, (!on_gpus).then_some(kind))?;
    let other = |speed_up: f64| {
        let rest =
            [accelerator.clone(), changes::machine(scenario, host), set("job.measured_on_gpu", kind), without("plan")];
        scenario.with(&steps.iter().map(|step| at_speed_up(job, step, speed_up)).chain(rest).flatten().collect()).ok()
    };
    // The plan's own pool is the best of a search, so the CPUs that are set against it are too.
    let middle = other(MOST_SPEED_UP.sqrt())?;
    let (lab, offer) = (search.lab.on(&middle), Offer::new(&middle).ok()?);
    let start = Pool { single_process: false, ..offer.as_given(&best.run) };
    let usual = job.options.default_threads(job.sdk, job.is_streaming(), host.machine.vcpus);
    let unit = if job.threads_are_per_process(job.sdk) { host.machine.vcpus } else { 1 };
    let searched =
        on_gpus.then(|| Search::new(&lab, &offer, search.confidence.clone()).cheapest(vec![start.clone()])).flatten();
    let plain = [None, Some(usual / unit * 4)].map(|threads| Pool { threads, ..start.clone() });
    let pools = searched.map_or(plain.into(), |found| vec![found.pool]);
    let holds_model = lab.run(&Set::new()).ok()?.gpu.is_none_or(|gpu| gpu.fill() <= 1.0 - lab.target.memory_headroom);
    // Whether a pool of the other kind beats the plan.
    let is_beaten = |speed_up: f64| {
        let other = other(speed_up)?;
        let (lab, offer) = (search.lab.on(&other), Offer::new(&other).ok()?);
        let found = Search::new(&lab, &offer, search.confidence.clone()).size_all(pools.clone(), best.cost());
        Some(found.is_some_and(|found| found.passes() && found.cost() < best.cost()))
    };
    let pays = |speed_up| Some(is_beaten(speed_up)? != on_gpus);
    let mut range = pays(MOST_SPEED_UP)?.then_some((1.0, MOST_SPEED_UP));
    for _ in 0..SPEED_UP_STEPS {
        let Some((low, high)) = range else { break };
        let middle = f64::sqrt(low * high);
        range = Some(if pays(middle)? { (low, middle) } else { (middle, high) });
    }
    Some(BreakEven {
        steps: steps.iter().map(|step| step.name.clone()).collect(),
        gpu: kind.into(),
        machine_type: pools[0].machine.as_ref().unwrap_or(host).machine.name.clone(),
        holds_model,
        speed_up: range.map(|(_, high)| high.ceil()),
    })
}

/// Gives a step the time that it lacks. On a GPU, all its CPU time and one copy of its model move there.
fn at_speed_up(job: &Job, step: &Step, speed_up: f64) -> Set {
    let (size, batch_cpu) = step.batch.map_or((1.0, Seconds::ZERO), |batch| (batch.size, batch.cpu));
    let time = |key, time: Seconds| set(step_path(step, key), Unit::Time.write(time.0));
    match step.gpu {
        Some(gpu) => time("cpu_without_gpu", (gpu.per_element.mean + gpu.per_batch / size) * speed_up),
        None => {
            let moved = ["cpu", "batch_cpu", "memory.per_process"].map(|key| without(step_path(step, key)));
            let model = set(step_path(step, "memory.gpu_per_process"), Unit::Size.write(step.memory.per_process.0));
            let shared = (job.sdk_of(step) == Sdk::Python).then(|| set(step_path(step, "model_copies"), 1));
            let gpu = time("gpu", (step.cpu.mean + batch_cpu / size) / speed_up);
            moved.into_iter().chain([model, gpu]).chain(shared).flatten().collect()
        }
    }
}
