use std::collections::BTreeSet;

use dfsim_core::{Detail, Run};
use dfsim_scenario::{EXAMPLES, Scenario, Set};

#[test]
fn every_scenario_in_the_folder_is_built_in() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scenarios")).unwrap();
    let stems = files.filter_map(|file| Some(file.ok()?.file_name().to_str()?.strip_suffix(".toml")?.to_owned()));
    assert_eq!(stems.collect::<BTreeSet<_>>(), EXAMPLES.iter().map(|example| example.name.into()).collect());
}

#[test]
fn each_asks_a_question_and_is_valid_in_all_its_tables() {
    for example in EXAMPLES {
        let scenario = Scenario::parse(example.text, example.name, ".").expect(example.name);
        assert!(example.question().ends_with('?'), "{}", example.name);
        assert_eq!(scenario.warnings(), [""; 0], "{}", example.name);
        scenario.job().and(scenario.sweep()).and(scenario.uncertain()).expect(example.name);
        for set in scenario.variants().expect(example.name).values() {
            scenario.with(set).and_then(|variant| variant.job()).expect(example.name);
        }
    }
}

/// A shipped scenario as it is (`""`), under one of its variants, or under a set.
fn run(name: &str, case: &str) -> Run {
    let example = EXAMPLES.iter().find(|example| example.name == name).expect(name);
    let scenario = Scenario::parse(example.text, name, ".").unwrap();
    let set = match case {
        "" => Set::new(),
        _ if case.contains('=') => crate::set(&[case]),
        _ => scenario.variants().unwrap()[case].clone(),
    };
    scenario.with(&set).unwrap().simulate(Detail::NONE).unwrap()
}

#[test]
fn what_each_says_is_broken_is_cured_as_it_says() {
    let cures = [
        ("custom-memory", "extended-memory"),
        ("served-model", "four-copies"),
        ("prime", "vertical-autoscaling"),
        ("jvm-heap", "machine_type=n2-highmem-4"),
        ("side-input", "multimap"),
        ("throttled-sink", "capped-writers"),
        ("streaming-threads", "number_of_worker_harness_threads=100"),
        ("python-streaming-threads", "number_of_worker_harness_threads=6"),
        ("few-keys", "auto-sharding"),
    ];
    for (name, cure) in cures {
        assert_eq!([run(name, ""), run(name, cure)].map(|run| run.outcome.works()), [false, true], "{name}");
    }
    assert!(!run("ml-model", "number_of_worker_harness_threads=16").outcome.works());
}

#[test]
fn what_each_says_is_better_is_better() {
    type Measure = fn(&Run) -> f64;
    let (time, cost): (Measure, Measure) = (|run| run.duration.0, |run| run.cost_usd.total);
    let latency: Measure = |run| run.streaming.as_ref().unwrap().latency.p99.0;
    let recovery: Measure = |run| run.streaming.as_ref().unwrap().backlog_clear.unwrap().0;
    let comparisons = [
        ("ml-model", time, "number_of_worker_harness_threads=8", ""),
        ("io-threads", time, "number_of_worker_harness_threads=32", ""),
        ("fan-out", time, "reshuffle", "more-workers"),
        ("one-gzip", time, "avro", "reshuffle"),
        ("hot-key", time, "salt", "more-workers"),
        ("stragglers", time, "", "no-rebalancing"),
        ("machine-families", cost, "machine_type=t2d-standard-8", ""),
        ("model-files", time, "fuse", ""),
        ("shuffle", time, "on-ssds", "on-standard-disks"),
        ("thread-scaling", time, "dynamic", ""),
        ("autoscaling", cost, "", "fixed-pool"),
        ("right-fitting", cost, "", "large-workers-throughout"),
        ("multi-language", cost, "all-java", ""),
        ("flexrs", cost, "flexrs", ""),
        ("daily-wave", latency, "low-hint", ""),
        ("outage", recovery, "twice-the-workers", ""),
        ("streaming-engine", cost, "small-disks", ""),
    ];
    for (name, measure, better, worse) in comparisons {
        let (better, worse) = (run(name, better), run(name, worse));
        assert!(better.outcome.works() && measure(&better) < 0.9 * measure(&worse), "{name}");
    }
}

#[test]
fn an_update_meets_the_sale_for_less_than_a_fixed_pool() {
    let [updated, late, fixed] = ["", "no-update", "fixed-pool"].map(|case| run("sale-day", case).streaming.unwrap());
    assert!(updated.latency.p99.0 < 30.0 && late.latency.p99.0 > 30.0);
    assert!(updated.cost_per_hour_usd < 0.7 * fixed.cost_per_hour_usd);
}

#[test]
fn deduplication_holds_its_rate_times_its_lifetime() {
    // 10,000 ids of 100 B a second, of which under 2% come twice.
    for (case, seconds) in [("", 600.0), ("remember-an-hour", 3600.0)] {
        let state = run("deduplication", case).streaming.unwrap().window_state_peak;
        assert!((state.0 / (1e6 * seconds) - 1.0).abs() < 0.05, "{case}: {state}");
    }
}
