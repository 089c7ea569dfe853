use dfsim_core::Detail;
use dfsim_scenario::{EXAMPLES, Scenario};
use dfsim_study::Bottleneck;
use dfsim_study::check::check;
use dfsim_study::plan::{Bet, Caveat, Plan, plan};
use dfsim_study::target::{Goal, cost, wait};

use crate::{IDEAL, READ, WORK, assert_near, batch, run, streaming};

fn planned(scenario: &Scenario) -> Plan {
    plan(scenario, &()).unwrap()
}

#[test]
fn every_shipped_plan_meets_its_target_and_reproduces_from_its_flags() {
    for example in EXAMPLES.iter() {
        let scenario = Scenario::parse(example.text, example.name, ".").unwrap().whole().unwrap();
        let found = planned(&scenario);
        let Some(best) = found.best else { continue };
        let not_flags = best.set.clone().into_iter().filter(|(path, _)| path.contains('.')).collect();
        let pasted =
            scenario.with(&not_flags).unwrap().with_flags(&best.flags).unwrap().simulate(Detail::NONE).unwrap();
        assert!(best.misses.is_empty() && run(&scenario, &best.set) == best.result, "{}", example.name);
        assert!(pasted == best.result, "{}", example.name);
        assert!(
            !found.current.misses.is_empty() || cost(&best.result) <= cost(&found.current.result) * 1.02,
            "{}",
            example.name
        );
        assert!(found.frontier.is_sorted_by_key(|point| cost(&point.result)), "{}", example.name);
    }
}

#[test]
fn a_stream_gets_the_fewest_workers_that_keep_up() {
    // 21,000 a second at 1 ms need 21 vCPUs.
    let lists = "plan={ machine_type = ['n1-standard-4'], autoscaling_algorithm = ['NONE'] }";
    let found = planned(&streaming("'21000/s'", &[WORK], &[IDEAL, lists]));
    assert_eq!(found.best.unwrap().result.workers_peak, 6);
    assert_eq!(found.runners_up[0].choice.misses[0].goal, Goal::Works);
}

#[test]
fn a_quota_calls_for_faster_vcpus_and_can_rule_everything_out() {
    // 40,000 s of N1 in 1,200 s take 33 of its vCPUs, or 14.6 of the fastest family's.
    let job = |quota| batch(&[READ, WORK], &[IDEAL, "target.deadline=20 min", quota]);
    let best = planned(&job("target.max_vcpus=16")).best.unwrap().result;
    assert!((15..=16).contains(&(best.workers_peak * best.worker.vcpus)));
    let blocked = planned(&job("target.max_vcpus=8"));
    assert!(blocked.best.is_none() && blocked.blocked.is_some());
}

#[test]
fn an_impossible_deadline_names_what_blocks_it() {
    let found =
        planned(&batch(&[READ, WORK], &["step.Read.files=1", "step.Read.format=gzip", "target.deadline=10 min"]));
    let blocked = found.blocked.unwrap();
    assert_eq!(blocked.nearest.misses[0].goal, Goal::Deadline);
    assert_eq!(blocked.finding.unwrap().kind, Bottleneck::UnsplittableInput);
}

#[test]
fn a_model_too_large_for_any_predefined_type_gets_a_custom_one() {
    let sets =
        ["job.sdk=python", "step.Work.memory.per_process=40 GiB", "target.deadline=1 h", "plan={ experiments = [[]] }"];
    let best = planned(&batch(&[READ, WORK], &sets)).best.unwrap().result;
    assert!(best.worker.machine_type.ends_with("-ext"), "{}", best.worker.machine_type);
}

#[test]
fn a_listed_winner_on_arm_says_so_and_comes_with_one_that_is_not() {
    let found = planned(&batch(
        &[READ, WORK],
        &["target.deadline=1 h", "plan={ machine_type = ['n1-standard-4', 'c4a-standard-4'] }"],
    ));
    assert_eq!(found.best.unwrap().result.worker.machine_type, "c4a-standard-4");
    assert!(matches!(found.caveats[..], [Caveat::NeedsArm, Caveat::FasterFamily { assumed: true, .. }, ..]));
    assert_eq!(found.plain.unwrap().result.worker.machine_type, "n1-standard-4");
}

#[test]
fn a_plan_under_uncertainty_passes_check() {
    let uncertain =
        "uncertain={ 'step.Work.cpu' = ['0.5 ms', '2 ms'], 'step.Work.memory.per_process' = ['1 GiB', '4 GiB'] }";
    let job = batch(
        &[READ, WORK],
        &["job.sdk=python", "step.Work.memory.per_process=2 GiB", "target.deadline=30 min", uncertain],
    );
    let found = planned(&job);
    let best = found.best.unwrap();
    assert!(check(&[("job".into(), job.with(&best.set).unwrap())], &()).unwrap().passed);
    // Twice the CPU must fit in the deadline too.
    assert!(wait(&best.result).0 < 0.7 * 1800.0);
}

#[test]
fn other_paths_in_plan_are_chosen_too() {
    let sets = [
        "step.Read.files=1",
        "step.Read.format=gzip",
        "target.deadline=1 h",
        "plan={ 'step.Read.reshuffle_after' = [false, true] }",
    ];
    assert_eq!(
        planned(&batch(&[READ, WORK], &sets)).best.unwrap().set["step.Read.reshuffle_after"].as_bool(),
        Some(true)
    );
}

#[test]
fn a_read_that_has_a_backlog_is_not_told_to_get_one() {
    // Two workers have under 10% to spare, so five minutes of traffic take them over half an hour.
    let is_told = |backlog: &str| {
        let sets = [IDEAL, "job.duration=6 h", "plan.machine_type=['n1-standard-4']", "plan.num_workers=[2]", backlog];
        planned(&streaming("'7400/s'", &[WORK], &sets))
            .caveats
            .iter()
            .any(|it| matches!(it, Caveat::PauseIsSlowToClear { .. }))
    };
    assert_eq!(
        ["step.Read.backlog=0", "step.Read.backlog=1000", "step.Read.backlog=3e6"].map(is_told),
        [true, true, false]
    );
}

#[test]
fn the_first_answer_keeps_the_architecture_and_shuffle_and_needs_no_gain_in_speed() {
    let sets = ["step.Read.element_size=5 KB", "step.Work.keys=1000000", "target.deadline=30 min"];
    let job = batch(&[READ, WORK], &sets);
    let found = planned(&job);
    let best = found.best.unwrap();
    let machine = dfsim_scenario::machine(&best.result.worker.machine_type).unwrap();
    assert!(!machine.arm && best.result.cost_usd.shuffle > 0.0 && best.odds.unwrap().met >= 57);
    let no_gain = job.with(&[("job.measured_on".into(), machine.machine.name.into())].into()).unwrap();
    assert!(run(&no_gain, &best.set).duration.0 <= 1800.0);
    let on_workers = found.bolder.iter().find(|saving| saving.bet == Bet::ShuffleOnWorkers).unwrap();
    assert_near(on_workers.saves.unwrap(), 1.0 - cost(&on_workers.choice.result) / cost(&best.result), 1e-9);
}

#[test]
fn a_job_that_fails_as_given_gets_the_disk_and_memory_that_it_needs() {
    let sets =
        ["job.sdk=python", "step.Work.scratch=60 GB", "step.Work.memory.per_process=6 GiB", "target.deadline=1 h"];
    let job = batch(&[READ, WORK], &sets);
    let best = planned(&job).best.unwrap();
    assert!(check(&[("job".into(), job.with_flags(&best.flags).unwrap())], &()).unwrap().passed);
}

#[test]
fn a_sudden_rise_in_traffic_gets_a_floor_or_a_lower_hint() {
    let rate = "[{ at = '0 s', rate = '8000/s' }, { at = '2 h', rate = '16000/s' }, { at = '2h 20m', rate = '64000/s' }, { at = '3 h', rate = '8000/s' }, { at = '8 h', rate = '8000/s' }]";
    let sets = [
        IDEAL,
        "model.boot_time=3 min",
        "job.duration=",
        "target.max_backlog=20 s",
        "plan.machine_type=['n1-standard-4']",
    ];
    let best =
        planned(&streaming(rate, &[WORK], &[&sets[..], &["plan.autoscaling_algorithm=['THROUGHPUT_BASED']"]].concat()))
            .best
            .unwrap();
    assert!(
        ["min_num_workers", "worker_utilization_hint"].iter().any(|path| best.set.contains_key(*path)),
        "{:?}",
        best.set
    );
}

#[test]
fn a_list_whose_first_combination_is_refused_still_gets_a_plan() {
    let lists = [
        "plan={ worker_disk_type = ['hyperdisk-balanced', 'pd-ssd'], machine_type = ['n1-standard-4'] }",
        "plan={ num_workers = [20, 30], max_num_workers = [10, 40] }",
        "plan={ max_num_workers = [5], autoscaling_algorithm = ['NONE'] }",
        "plan={ min_num_workers = [12], autoscaling_algorithm = ['THROUGHPUT_BASED'] }",
    ];
    for list in lists {
        assert!(planned(&batch(&[READ, WORK], &[IDEAL, "target.deadline=1 h", list])).best.is_some(), "{list}");
    }
    for list in ["plan={ 'target.deadline' = ['5 min'] }", "plan.num_workers=[0]"] {
        assert!(plan(&batch(&[READ, WORK], &[list]), &()).is_err(), "{list}");
    }
}

#[test]
fn prime_is_asked_for_the_memory_that_the_job_needs() {
    let prime = [
        "machine_type=",
        "dataflow_service_options=['enable_prime']",
        "step.Work.memory.per_worker=20 GiB",
        "target.deadline=2 h",
    ];
    assert!(planned(&batch(&[READ, WORK], &prime)).best.unwrap().flags.join(" ").contains("min_ram"));
}

#[test]
fn a_pool_that_is_shown_as_no_dearer_and_missing_nothing_passes_check() {
    for example in EXAMPLES.iter().filter(|example| ["thread-scaling", "side-input", "starter"].contains(&example.name))
    {
        let scenario = Scenario::parse(example.text, example.name, ".").unwrap();
        let found = planned(&scenario);
        let price = cost(&found.best.unwrap().result);
        let shown = found.frontier.iter().chain(found.runners_up.iter().map(|loser| &loser.choice));
        for choice in shown.filter(|choice| choice.misses.is_empty() && cost(&choice.result) <= price) {
            assert!(
                check(&[(String::new(), scenario.with(&choice.set).unwrap())], &()).unwrap().passed,
                "{}",
                example.name
            );
        }
    }
}
