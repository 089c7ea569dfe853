//! The search against a wide sweep, on seeded jobs.

use dfsim_scenario::PipelineOption::UtilizationHint;
use dfsim_scenario::machines;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

use super::*;
use crate::changes;
use crate::check::check;
use crate::confidence::Depth;
use crate::random_jobs::{Dice, random_job, seeds};
use crate::target::{cost, meets};

const WORKERS: [u32; 22] = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 19, 24, 30, 38, 48, 60, 80, 110, 150, 220, 320, 500];

/// 12 predefined machines, 5 thread counts, 3 kinds of pool and 22 sizes. Each list of sizes is in ascending order.
fn wide_sweep(scenario: &Scenario, seed: u64) -> Vec<Vec<Set>> {
    let job = scenario.job().unwrap();
    let usual = |it: &&dfsim_scenario::MachineType| {
        !it.arm && !it.is_shared_core() && it.built_in_gpus.is_none() && it.machine.vcpus <= 16
    };
    let all: Vec<_> = machines().iter().filter(usual).collect();
    let mut lists = Vec::new();
    for machine in all.sample(&mut Dice::new(seed).0, 12) {
        let threads = match (job.is_streaming(), job.threads_are_per_process(job.sdk)) {
            (true, true) => [2, 4, 12, 24, 48],
            (true, false) => [16, 50, 150, 300, 600],
            _ => [1, 2, 4, 8, 16].map(|each| each * machine.machine.vcpus),
        };
        for (threads, kind) in threads.into_iter().flat_map(|threads| (0..3).map(move |kind| (threads, kind))) {
            let pool = |workers: u32| match kind {
                0 => changes::fixed_pool(scenario, &job, workers),
                1 => changes::autoscaled_pool(scenario, &job, [1, workers, workers]),
                _ if !job.is_streaming() => changes::autoscaled_pool(scenario, &job, [1, 1, workers]),
                _ => crate::lab::merged(
                    &changes::autoscaled_pool(scenario, &job, [workers.div_ceil(3), workers, workers]),
                    &set(UtilizationHint, 0.6),
                ),
            };
            let shape = [changes::machine(scenario, machine), changes::threads(scenario, threads)];
            lists.push(WORKERS.map(|workers| shape.iter().cloned().chain([pool(workers)]).flatten().collect()).into());
        }
    }
    lists
}

/// The cheapest pool of the sweep that passes and costs less than `most`.
fn cheaper_pool(scenario: &Scenario, seed: u64, most: f64) -> Option<(f64, Set)> {
    let lab = Lab::new(scenario, &());
    let confidence = Confidence::new(&lab).unwrap();
    let first_to_pass = |sizes: Vec<Set>| {
        let runs = sizes.into_iter().filter_map(|set| Some((lab.run(&set).ok()?, set)));
        let affordable = runs.take_while(|(run, _)| !run.outcome.works() || cost(run) < most * 1.3);
        let mut candidates = affordable.filter(|(run, _)| meets(&lab.target, run) && cost(run) < most);
        let (run, set) = candidates.find(|(run, set)| {
            [Depth::Screen, Depth::All]
                .into_iter()
                .all(|depth| confidence.test(&lab, set, run, depth).unwrap().passed())
        })?;
        Some((cost(&run), set))
    };
    wide_sweep(scenario, seed).into_par_iter().filter_map(first_to_pass).min_by(|a, b| a.0.total_cmp(&b.0))
}

#[test]
fn a_plan_passes_check_and_no_pool_of_a_wide_sweep_is_five_percent_cheaper() {
    let (mut planned, mut wrong) = (0, Vec::new());
    for seed in seeds(0..3) {
        let scenario = &random_job(seed).whole().unwrap();
        let found = plan(scenario, &()).unwrap();
        if let Some(best) = &found.best {
            let launched = scenario.with_flags(&best.flags).unwrap();
            assert!(check(&[(String::new(), launched)], &()).unwrap().passed, "seed {seed}");
            planned += 1;
        }
        let price = found.best.as_ref().map_or(f64::INFINITY, |best| cost(&best.result));
        let cheaper = cheaper_pool(scenario, seed, price * 0.95);
        println!(
            "seed {seed}: ${price:.2} in {} runs: {:?}",
            found.search.simulations,
            found.best.map(|best| best.flags)
        );
        if let Some((less, set)) = cheaper {
            println!("  but ${less:.2}: {:?}\n{}", scenario.flags(&set), scenario.text());
            wrong.push(seed);
        }
    }
    let all = seeds(0..3).count();
    println!("{planned} of {all} have a plan, and {} are beaten: {wrong:?}", wrong.len());
    assert!(wrong.len() * 100 <= all && planned * 2 > all);
}
