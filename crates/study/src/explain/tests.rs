//! `explain` on seeded jobs, each with one fault planted in it.

use dfsim_core::Detail;
use dfsim_scenario::parse_set;

use super::*;
use crate::random_jobs::{random_job, seeds};

/// The kind of finding that it should get, and the sets that plant it. `rate` is what the job gets through without it.
fn fault(choice: u64, streaming: bool, rate: f64) -> (Bottleneck, Vec<String>) {
    let quota = format!("service.api={{ latency = '1 ms', rate_limit = '{:.0}/s' }}", (rate * 0.3).max(1.0));
    let (kind, sets): (_, &[&str]) = match (choice % 7, streaming) {
        (0, _) => (Bottleneck::HotKey, &["step.Work.keys={ count = 1e6, hot = [0.7] }"]),
        (1, _) => (Bottleneck::ThrottledService, &[&quota, "step.Work.service=api", "step.Work.batch_size=100"]),
        (2, _) => (Bottleneck::TooFewKeys, &["step.Work.keys=1"]),
        (3, false) => (Bottleneck::UnsplittableInput, &["step.Read.files=1", "step.Read.format=gzip"]),
        (3, true) => (Bottleneck::TooFewPartitions, &["step.Read.partitions=1"]),
        (4, _) => (Bottleneck::OutOfMemory, &["step.Work.memory.per_process=40 GiB"]),
        (5, false) => (Bottleneck::SlowElement, &["step.Work.slow_elements=[{ count = 1, cpu = '60 h' }]"]),
        (5, true) => (Bottleneck::FailingElements, &["step.Work.failure_rate=0.05"]),
        _ => (Bottleneck::FixedShards, &["step.Write.sink=", "step.Write.shards=1", "step.Write.cpu=3 ms"]),
    };
    (kind, sets.iter().map(|&set| set.into()).collect())
}

#[test]
fn a_planted_fault_is_the_first_finding_and_has_a_fix() {
    let (mut tried, mut wrong) = (0, Vec::new());
    for seed in seeds(0..24) {
        let healthy = random_job(seed).whole().unwrap();
        let before = healthy.simulate(Detail::NONE).unwrap();
        let (kind, sets) = fault(seed, before.streaming.is_some(), before.throughput_per_s);
        let planted = healthy.with(&sets.iter().map(|set| parse_set(set).unwrap()).collect()).unwrap();
        let found = explain(&planted, &()).unwrap();
        // It counts where the job was well without the fault, and the fault at least doubles its time or stops it.
        let is_hurt = !found.result.outcome.works()
            || before.streaming.is_none() && found.result.duration > before.duration * 2.0;
        if !before.outcome.works() || before.oom_kills > 0 || before.memory.fill() > 0.9 || !is_hurt {
            continue;
        }
        tried += 1;
        let kinds: Vec<_> = found.findings.iter().map(|finding| (finding.symptom.kind, finding.fixes.len())).collect();
        println!("seed {seed}: {kind:?}, in {} runs: {kinds:?}", found.simulations);
        if kinds.first().is_none_or(|&(first, fixes)| first != kind || fixes == 0) {
            println!("  but {sets:?}\n{}", healthy.text());
            wrong.push(seed);
        }
        for fix in found.findings.iter().flat_map(|finding| &finding.fixes) {
            assert!(
                fix.result.outcome.works()
                    && planted.with(&fix.set).unwrap().simulate(Detail::NONE).unwrap() == fix.result
            );
        }
    }
    println!("{} of {tried} are right; wrong: {wrong:?}", tried - wrong.len());
    assert!(wrong.len() * 10 <= tried && tried * 3 > seeds(0..24).count());
}
