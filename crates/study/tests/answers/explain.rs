use dfsim_report::words::evidence;
use dfsim_scenario::{EXAMPLES, Scenario};
use dfsim_study::Bottleneck::{self, *};
use dfsim_study::explain::{Explanation, Finding, explain};
use dfsim_study::target::{cost, wait};

use crate::{IDEAL, READ, WORK, assert_near, batch, run, streaming};

const PYTHON: &str = "job.sdk=python";

pub(crate) fn explained(scenario: &Scenario) -> Explanation {
    explain(scenario, &()).unwrap()
}

/// The first finding, which must be of this kind and have a fix.
#[track_caller]
pub(crate) fn first(scenario: &Scenario, kind: Bottleneck) -> Finding {
    let findings = explained(scenario).findings;
    let found: Vec<_> = findings.iter().map(|finding| (finding.symptom.kind, finding.fixes.len())).collect();
    assert!(found.first().is_some_and(|(first, fixes)| *first == kind && *fixes > 0), "no {kind:?}: {found:#?}");
    findings.into_iter().next().unwrap()
}

fn changes(finding: &Finding, path: &str) -> [bool; 2] {
    [&finding.fixes, &finding.no_help].map(|fixes| fixes.iter().any(|fix| fix.set.contains_key(path)))
}

#[test]
fn each_limit_on_parallelism_is_named_and_cured() {
    let few = "{ name = 'Read', kind = 'read', elements = 5, element_size = '100 B', files = 5 }";
    let cases = [
        (HotKey, batch(&[READ, WORK], &["step.Work.kind=group_by_key", "step.Work.keys={ count = 1e4, hot = [0.3] }"])),
        (TooFewKeys, batch(&[READ, WORK], &["step.Work.kind=group_by_key", "step.Work.keys=3"])),
        (FusedFanout, batch(&[few, "{ name = 'Expand', fanout = 8e6 }", WORK], &[])),
        (UnsplittableInput, batch(&[READ, WORK], &["step.Read.files=1", "step.Read.format=gzip"])),
        (FixedShards, batch(&[READ, WORK], &["step.Work.kind=write", "step.Work.shards=2"])),
        (SlowElement, batch(&[READ, WORK], &["step.Work.slow_elements=[{ count = 1, cpu = '4 h' }]"])),
        (
            Stragglers,
            batch(
                &[READ, WORK],
                &["step.Read.files=[1, 1, 1, 30]", "step.Read.initial_splits=4", "step.Read.reports_progress=false"],
            ),
        ),
    ];
    for (kind, scenario) in cases {
        let found = explained(&scenario);
        let finding = &found.findings[0];
        // A source that never splits again is as good as one that cannot split.
        assert!(
            finding.symptom.kind == kind || (kind, finding.symptom.kind) == (Stragglers, UnsplittableInput),
            "{kind:?}: {:?}",
            finding.symptom.kind
        );
        assert!(finding.fixes[0].result.duration < found.result.duration * 0.6, "{kind:?}");
        // A larger pool reaches a slow record sooner, so there it does help a little.
        assert!(kind == SlowElement || changes(finding, "num_workers") == [false, true], "{kind:?}: more workers");
    }
}

#[test]
fn a_hot_key_costs_its_share_on_one_thread() {
    let sets = [IDEAL, "step.Work.kind=group_by_key", "step.Work.keys={ count = 1e4, hot = [0.3] }"];
    let finding = first(&batch(&[READ, WORK], &sets), HotKey);
    // 30% of 40,000 s.
    assert!(
        evidence(&finding.symptom).contains("30% of the values: the longest bundle runs for 3 h 2"),
        "{}",
        evidence(&finding.symptom)
    );
    let salted = finding.fixes.iter().find(|fix| fix.set.contains_key("step.Work.salt")).unwrap();
    assert_near(salted.result.duration.0, 2000.0, 0.2);
}

#[test]
fn where_threads_spend_their_time_picks_the_remedy() {
    let threads = "number_of_worker_harness_threads";
    let waiting = first(&batch(&[READ, WORK], &["step.Work.cpu=100 us", "step.Work.wait=5 ms"]), IoBound);
    assert_eq!(changes(&waiting, threads), [true, false]);
    assert_eq!(changes(&first(&batch(&[READ, WORK], &[]), CpuBound), threads), [false, true]);
    let locked = first(&batch(&[READ, WORK], &[PYTHON, "experiments=['no_use_multiple_sdk_containers']"]), GilBound);
    assert_eq!([changes(&locked, "experiments"), changes(&locked, threads)], [[true, false], [false, true]]);
    first(&batch(&[READ, WORK], &["number_of_worker_harness_threads=1"]), TooFewThreads);
    first(&batch(&[READ, WORK], &[PYTHON, "step.Work.model_copies=1"]), ModelBound);
}

#[test]
fn an_oom_is_cured_by_memory_and_not_by_more_of_the_same() {
    let finding = first(&batch(&[READ, WORK], &[PYTHON, "step.Work.memory.per_process=4 GiB"]), OutOfMemory);
    assert_eq!(finding.symptom.step.as_deref(), Some("Work"));
    assert!(evidence(&finding.symptom).contains("4 GiB in each of 4 SDK processes"), "{}", evidence(&finding.symptom));
    let machines = |fixes: &[dfsim_study::explain::Fix]| {
        fixes.iter().map(|fix| fix.result.worker.machine_type.clone()).collect::<Vec<_>>()
    };
    let (cures, vain) = (machines(&finding.fixes), machines(&finding.no_help));
    assert!(cures.contains(&"n1-highmem-4".into()) && cures.iter().any(|name| name.contains("custom")), "{cures:?}");
    assert!(vain.contains(&"n1-standard-8".into()), "{vain:?}");
    assert_eq!([changes(&finding, "experiments"), changes(&finding, "num_workers")], [[true, false], [false, true]]);
    assert!(finding.fixes.iter().all(|fix| fix.misses.is_empty() && fix.result.oom_kills == 0));
}

#[test]
fn a_healthy_job_has_no_fault_but_its_size() {
    let found = explained(&batch(&[READ, WORK], &["job.scale=10", "machine_type=n1-highcpu-4"]));
    assert_eq!(found.findings.iter().map(|finding| finding.symptom.kind).collect::<Vec<_>>(), [CpuBound]);
    assert_eq!(explained(&streaming("'6000/s'", &[WORK], &["machine_type=n1-highcpu-4"])).findings.len(), 0);
}

#[test]
fn streaming_limits_are_named_and_their_fixes_keep_up() {
    first(&streaming("'20000/s'", &[WORK], &[]), CpuBound);
    first(&streaming("'6000/s'", &[WORK], &["step.Work.keys=2", "num_workers=20"]), TooFewKeys);
    first(&streaming("'6000/s'", &[WORK], &["step.Work.keys={ count = 1e4, hot = [0.5] }", "num_workers=20"]), HotKey);
    first(&streaming("'6000/s'", &[WORK], &["step.Read.partitions=2", "num_workers=20"]), TooFewPartitions);
    first(&streaming("'2000/s'", &[WORK], &["step.Work.wait=100 ms", PYTHON]), IoBound);
    let idle = streaming("'6000/s'", &[WORK], &["num_workers=20"]);
    assert!(cost(&first(&idle, Overprovisioned).fixes[0].result) < 0.3 * cost(&explained(&idle).result));
}

#[test]
fn two_limits_in_a_row_get_one_fix() {
    // Even with keys enough, 8 vCPUs take only 8,000 a second.
    let finding = first(&streaming("'20000/s'", &[WORK], &["step.Work.keys=2"]), TooFewKeys);
    assert!(["step.Work.keys.count", "num_workers"].iter().all(|path| finding.fixes[0].set.contains_key(*path)));
}

#[test]
fn every_fix_of_every_shipped_scenario_helps_and_reproduces() {
    for example in EXAMPLES.iter() {
        let scenario = Scenario::parse(example.text, example.name, ".").unwrap();
        let found = explained(&scenario);
        assert!(found.simulations <= 60, "{}", example.name);
        for (finding, fix) in
            found.findings.iter().flat_map(|finding| finding.fixes.iter().map(move |fix| (finding, fix)))
        {
            let (base, context) = (&found.result, format!("{}: {:?}", example.name, fix.actions));
            assert!(run(&scenario, &fix.set) == fix.result && fix.result.outcome.works(), "{context}");
            let gains = wait(&fix.result) < wait(base) || cost(&fix.result) < cost(base);
            assert!(gains || !base.outcome.works() || finding.symptom.kind.is_memory(), "{context}");
        }
    }
}

#[test]
fn a_hot_key_is_named_though_the_pool_is_short_of_cpu_too() {
    // The traffic needs 10 of the 8 vCPUs, and the key alone 3 threads.
    let sets = [
        PYTHON,
        "step.Work.kind=group_by_key",
        "step.Work.window=1 min",
        "step.Work.keys={ count = 1e4, hot = [0.3] }",
    ];
    first(&streaming("'10000/s'", &[WORK], &sets), HotKey);
}

#[test]
fn a_cure_for_an_oom_is_joined_with_one_for_the_limit_behind_it() {
    // Four copies overfill 15 GiB, and four partitions carry at most 800 a second.
    let sets = [
        PYTHON,
        "num_workers=1",
        "step.Work.memory.per_process=4 GiB",
        "step.Work.wait=4 ms",
        "step.Read.partitions=4",
    ];
    let finding = first(&streaming("'1500/s'", &[WORK], &sets), OutOfMemory);
    let roomy = finding.fixes.iter().find(|fix| fix.result.worker.machine_type == "n1-highmem-4").unwrap();
    assert!(roomy.set.contains_key("step.Read.partitions"), "{:?}", roomy.actions);
}

#[test]
fn a_quota_is_found_though_the_pool_is_short_of_cpu_too() {
    // Both allow 8,000 a second of the 12,000, so lifting either alone gains nothing.
    let sets = [IDEAL, "step.Work.service=db", "service.db.rate_limit=8000/s"];
    let found = explained(&streaming("'12000/s'", &[WORK], &sets));
    assert_eq!(
        found.findings.iter().map(|finding| finding.symptom.kind).collect::<Vec<_>>(),
        [ThrottledService, CpuBound]
    );
    assert!(
        ["service.db.rate_limit", "num_workers"].iter().all(|path| found.findings[0].fixes[0].set.contains_key(*path))
    );
}

#[test]
fn a_side_input_that_the_cache_cannot_hold_is_not_blamed_on_waiting_threads() {
    let table = "{ name = 'Table', kind = 'read', elements = 1e5, element_size = '2 KB' }";
    let work = "{ name = 'Work', input = 'Read', cpu = '20 us', side_inputs = [{ from = 'Table', view = 'dict' }] }";
    let found =
        explained(&batch(&[table, READ, work], &["max_cache_memory_usage_mb=50", "experiments=['use_runner_v2']"]));
    assert_eq!(found.findings[0].symptom.kind, SmallCache);
    assert_eq!(changes(&found.findings[0], "max_cache_memory_usage_mb"), [true, false]);
    assert!(found.findings.iter().all(|finding| finding.symptom.kind != IoBound));
}

#[test]
fn a_skew_whose_removal_gains_nothing_is_no_finding() {
    // The quota sets the pace: 40,000 s, in which the hot key's 12,000 s fit.
    let sets =
        [IDEAL, "step.Work.keys={ count = 1e4, hot = [0.3] }", "step.Read.service=db", "service.db.rate_limit=100/s"];
    let kinds: Vec<_> =
        explained(&batch(&[READ, WORK], &sets)).findings.iter().map(|finding| finding.symptom.kind).collect();
    assert!(kinds[0] == ThrottledService && !kinds.contains(&HotKey) && !kinds.contains(&IoBound), "{kinds:?}");
}

#[test]
fn a_join_gets_the_salt_that_it_needs_and_no_reshuffle() {
    let users = "{ name = 'Users', kind = 'read', elements = 1e5, element_size = '100 B' }";
    let join =
        "{ name = 'Join', kind = 'group_by_key', input = ['Read', 'Users'], keys = { count = 1e5, hot = [0.3] } }";
    let finding = first(&batch(&[READ, users, join, WORK], &[]), HotKey);
    assert_eq!(changes(&finding, "step.Join.reshuffle_after"), [false, false]);
    // The key is 6 of the 20 threads' work, so far more ways than that gain nothing.
    let ways = finding.fixes.iter().find_map(|fix| fix.set.get("step.Join.salt")?.as_integer()).unwrap();
    assert!((8..=64).contains(&ways), "{ways}");
}

#[test]
fn no_saving_leaves_work_undone_or_recovers_for_hours() {
    // Four workers clear two hours' backlog in 72 min. Two would need six hours, and one would never.
    let down = "fault=[{ at = '10 min', job = 'down', for = '2 h' }]";
    let found = explained(&streaming("'6000/s'", &[WORK], &[IDEAL, down, "num_workers=4", "job.duration=8 h"]));
    let fixes: Vec<_> = found.findings.iter().flat_map(|finding| &finding.fixes).collect();
    assert!(!fixes.is_empty() && fixes.iter().all(|fix| fix.result.workers_peak >= 4));
}

#[test]
fn a_full_disk_and_an_element_that_is_too_large_have_fixes() {
    let disk = first(&batch(&[READ, WORK], &["step.Work.scratch=200 GB"]), DiskFull);
    assert!(disk.fixes[0].set["disk_size_gb"].as_integer().unwrap() >= 800);
    let sets = ["step.Read.element_size=100 MB", "step.Read.reshuffle_after=true"];
    assert_eq!(
        changes(&first(&streaming("'1/s'", &[WORK], &sets), TooLarge), "step.Read.reshuffle_after"),
        [true, false]
    );
}

#[test]
fn elements_that_throw_are_named_though_an_oom_lies_behind_them() {
    let sets = [PYTHON, "step.Work.keys=1000", "step.Read.failure_rate=1e-3", "step.Work.memory.per_process=4 GiB"];
    let finding = first(&batch(&[READ, WORK], &sets), FailingElements);
    assert!(finding.fixes[0].actions.len() == 2 && finding.fixes[0].result.oom_kills == 0);
}
