//! The search against trying everything, on seeded random scenarios.

use dfsim_scenario::Scenario;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::knobs::set;
use crate::target::meets;

const MACHINES: [&str; 14] = [
    "n1-standard-1",
    "n1-standard-4",
    "n1-highmem-4",
    "n1-highcpu-8",
    "n2-standard-8",
    "n2-highmem-2",
    "n2d-highcpu-8",
    "n2d-standard-2",
    "e2-standard-4",
    "e2-highmem-8",
    "t2d-standard-1",
    "t2d-standard-4",
    "c2d-highmem-4",
    "c3d-highcpu-16",
];

/// `DFSIM_PLAN_SEEDS=0..200` tries others.
fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("DFSIM_PLAN_SEEDS").unwrap_or("0..8".into());
    range.split_once("..").map(|(from, to)| from.parse().unwrap()..to.parse().unwrap()).unwrap()
}

/// A job, and a `[plan]` of 360 pools that leaves the search no other choice.
fn random_job(seed: u64) -> (String, String) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut between = |low: f64, high: f64| low * (high / low).powf(rng.random());
    let (streaming, sdk) = (seed % 4 == 3, ["python", "java", "go"][seed as usize % 3]);
    let (cpu, hot) = (between(100.0, 3000.0), between(0.0005, 0.05));
    let (wait, vcpus) = (cpu * between(0.02, 15.0), between(8.0, 60.0));
    let (per_process, per_instance) = (between(20.0, 3000.0), between(5.0, if streaming { 100.0 } else { 1500.0 }));
    let (rate, allowed) = (vcpus / cpu * 1e6, between(0.6, 4.0));
    let (mode, source, target) = match streaming {
        true if seed % 8 == 3 => ("'streaming', duration = '30 min'", format!("rate = '{rate:.0}/s'"), String::new()),
        true => (
            "'streaming', duration = '30 min'",
            format!("rate = {{ mean = '{rate:.0}/s', peak = '{:.0}/s', period = '15 min' }}", rate * 1.5),
            format!("max_latency = '{:.0} s'", allowed * 10.0),
        ),
        false => {
            let format = if between(1.0, 4.0) < 1.5 { "gzip" } else { "text" };
            let source =
                format!("elements = {:.0}, files = {:.0}, format = '{format}'", rate * 600.0, between(40.0, 300.0));
            ("'batch'", source, format!("deadline = '{:.0} s'", 300.0 + 600.0 * allowed))
        }
    };
    let group = format!(
        "{{ name = 'Group', kind = 'group_by_key', cpu = '{:.0} us', keys = {{ count = 1e5, hot = [{hot}] }} }},",
        cpu * 0.3
    );
    let job = format!(
        "job = {{ mode = {mode}, sdk = '{sdk}', measured_on = 'n1', seed = {seed} }}
         options = {{ machine_type = 'n1-standard-4', num_workers = 5, autoscaling_algorithm = 'NONE', enable_streaming_engine = {streaming} }}
         target = {{ {target} }}
         step = [
           {{ name = 'Read', kind = 'read', element_size = '200 B', {source} }},
           {{ name = 'Work', cpu = '{cpu:.0} us', wait = '{wait:.0} us', memory = {{ per_process = '{per_process:.0} MiB', per_instance = '{per_instance:.0} MiB' }} }},
           {}
         ]\n",
        if !streaming && between(1.0, 4.0) < 2.0 { &group } else { "" },
    );
    let machines: Vec<_> = MACHINES.sample(&mut rng, 8).collect();
    let threads = if streaming && sdk != "python" { [8, 16, 32, 64, 300] } else { [2, 4, 8, 16, 32] };
    let grid = format!(
        "[plan]
         machine_type = {machines:?}
         number_of_worker_harness_threads = {threads:?}
         num_workers = [1, 2, 3, 5, 8, 12, 20, 30, 50]
         autoscaling_algorithm = ['NONE']
         experiments = [[]]"
    );
    (job, grid)
}

fn parse(text: &str) -> Scenario {
    Scenario::parse(text, "random.toml", ".").unwrap()
}

/// Every combination of `[plan]`, with its run.
fn try_everything(scenario: &Scenario) -> Vec<(Set, Run)> {
    let mut sets = vec![Set::new()];
    for (path, values) in scenario.plan().unwrap() {
        sets = sets
            .iter()
            .flat_map(|so_far| values.iter().map(|value| crate::lab::merged(so_far, &set(&path, value.clone()))))
            .collect();
    }
    let runs = Lab::new(scenario, &()).run_all(&sets);
    sets.into_iter().zip(runs.into_iter().map(Result::unwrap)).collect()
}

/// The cost of the cheapest pool that meets the target. If that is a fluke, which most seeds miss or one seed stops,
/// the cost of the cheapest that meets it under every seed.
fn least_cost(scenario: &Scenario, every: &[(Set, Run)]) -> Option<f64> {
    let lab = Lab::new(scenario, &());
    let mut meeting: Vec<_> = every.iter().filter(|(_, run)| meets(&lab.target, run)).collect();
    meeting.sort_by(|a, b| cost(&a.1).total_cmp(&cost(&b.1)));
    let reseeded = |set: &Set| -> Vec<Run> {
        lab.run_all(&crate::spread::draws(scenario, &[], set, SEEDS).unwrap()).into_iter().map(Result::unwrap).collect()
    };
    let met = |runs: &[Run]| runs.iter().filter(|run| meets(&lab.target, run)).count();
    let runs = reseeded(&meeting.first()?.0);
    let fluke = 2 * met(&runs) < SEEDS || runs.iter().any(|run| !run.outcome.works());
    let steady = meeting.iter().find(|(set, _)| !fluke || met(&reseeded(set)) == SEEDS);
    Some(cost(&steady.unwrap_or(&meeting[0]).1))
}

/// No run that works is faster or cheaper than the floor of its pool.
fn assert_floors_hold(seed: u64, scenario: &Scenario, every: &[(Set, Run)]) {
    let job = scenario.job().unwrap();
    let lists = Lists::new(scenario, &job).unwrap();
    let workload = Workload::measure(&job, &scenario.simulate(Detail::NONE).unwrap());
    let variant = Variant { set: lists.variants[0].clone(), scenario: scenario.clone(), job, workload };
    let space = Space::new(lists, vec![variant]);
    for (set, run) in every.iter().filter(|(_, run)| run.outcome.works()) {
        let is_its = |shape: &&Shape| {
            space.parts(shape).0.options.machine.name == run.worker.machine_type && shape.threads == run.worker.threads
        };
        let shape = space.shapes.iter().find(is_its).unwrap();
        let (hardware, variant) = space.parts(shape);
        let floor = variant.workload.floor(&variant.job, hardware, shape);
        let time = if run.streaming.is_some() { 1.0 } else { run.duration.0 };
        assert!(floor.time(run.workers_peak) <= time, "seed {seed}: {set:?} beats its floor of time");
        assert!(floor.cost(run.workers_peak) <= cost(run), "seed {seed}: {set:?} beats its floor of cost");
    }
}

#[test]
fn a_plan_is_within_two_percent_of_trying_everything() {
    let (mut feasible, mut faults) = (0, Vec::new());
    for seed in seeds() {
        let (job, grid) = random_job(seed);
        let listed = parse(&(job.clone() + &grid));
        let every = try_everything(&listed);
        assert_floors_hold(seed, &listed, &every);
        let least = least_cost(&listed, &every);

        let [guided, free] = [listed, parse(&job)].map(|scenario| plan(&scenario, &()).unwrap());
        assert_eq!(guided.best.is_some(), least.is_some(), "{job}{grid}");
        let Some(least) = least else { continue };
        feasible += 1;
        for (name, found) in [("with [plan]", guided), ("without", free)] {
            let best = found.best.as_ref().unwrap_or_else(|| panic!("no plan {name} for\n{job}{grid}"));
            let ratio = cost(&best.result) / least;
            println!("seed {seed} {name}: {ratio:.3} of the least, in {} runs", found.search.simulations);
            if !best.misses.is_empty() || ratio > 1.02 || found.search.simulations > 300 {
                faults.push(format!("{ratio} times the least {name}, {:?}, for\n{job}{grid}", found.search));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(feasible * 2 > seeds().count(), "too few scenarios have an answer to compare");
}
