//! Limits on the backlog and on recovery, and pools that are updated in flight.

use dfsim_core::{BacklogCause, Outcome, Run, Seconds, StreamingRun, WorstMoment};
use dfsim_scenario::{Scenario, Set};
use dfsim_study::Bottleneck;
use dfsim_study::limit::limit;
use dfsim_study::plan::plan;
use dfsim_study::sweep::capacity;
use dfsim_study::target::{Goal, misses, verdicts};

use crate::explain::explained;
use crate::{IDEAL, WORK, assert_near, run, streaming};

/// Twice the 8,000/s that the pool can do, for an hour. Its last element waits for another hour.
const BURST: &str =
    "[{ at = '0 s', rate = '1000/s' }, { at = '1 h', rate = '16000/s' }, { at = '2 h', rate = '1000/s' }]";
const DOWN: &str = "fault=[{ at = '20 min', job = 'down', for = '10 min' }]";
const AUTOSCALED: [&str; 3] = [IDEAL, "autoscaling_algorithm=THROUGHPUT_BASED", "max_num_workers=40"];
const FLOOR: &str = "update=[{ at = '10 min', min_num_workers = 25 }]";
const PINNED: &str = "plan={ machine_type = ['n1-standard-4'], number_of_worker_harness_threads = [0] }";

fn steady(sets: &[&str]) -> Scenario {
    streaming("'6000/s'", &[WORK], &[&[IDEAL], sets].concat())
}

/// A run that keeps up, with some of its figures replaced.
fn run_with(change: impl Fn(&mut StreamingRun)) -> Run {
    let mut run = run(&steady(&[]), &Set::new());
    change(run.streaming.as_mut().unwrap());
    run
}

fn missed(sets: &[&str], run: &Run) -> Vec<(Goal, String)> {
    misses(&steady(sets).target(), run)
        .into_iter()
        .map(|miss| (miss.goal, dfsim_report::words::message(&miss)))
        .collect()
}

#[test]
fn too_far_behind_is_told_in_the_terms_of_its_limit() {
    let worst =
        WorstMoment { at: Seconds::HOUR * 3.0, backlog: Seconds::HOUR, cause: BacklogCause::Workers, name: None };
    let allowed = run_with(|stream| (stream.catches_up, stream.worst_in_own_traffic) = (true, Some(worst.clone())));
    let goals = verdicts(&steady(&["target.max_backlog=1 h"]).target(), &allowed);
    assert!(goals.iter().all(|verdict| verdict.met) && goals[1].goal == Goal::MaxBacklog);

    let mut behind = Run { outcome: Outcome::FallsBehind, ..allowed };
    let message = "is 1 h behind its own traffic 3 h after traffic began (past the 1 h simulated), and catches up \
                   later; the limit is 15 min, which `target.max_backlog` sets";
    assert_eq!(missed(&[], &behind), [(Goal::MaxBacklog, message.into())]);
    behind.streaming.as_mut().unwrap().catches_up = false;
    assert_eq!(missed(&[], &behind)[0].0, Goal::Works);
}

#[test]
fn recovery_is_held_against_its_limit() {
    let run = run_with(|stream| stream.recovery = Some(Seconds::MINUTE * 30.0));
    assert_eq!(missed(&["target.max_recovery=30 min"], &run), []);
    let message = "takes 30 min to catch up after a fault; the limit is 20 min";
    assert_eq!(missed(&["target.max_recovery=20 min"], &run), [(Goal::MaxRecovery, message.into())]);
}

#[test]
fn the_quota_counts_the_vcpus_of_all_pools() {
    let run = Run { vcpus_peak: 20, ..run_with(|_| {}) };
    assert_eq!(missed(&["target.max_vcpus=8"], &run), [(Goal::MaxVcpus, "uses 20 vCPUs; the quota is 8".into())]);
}

#[test]
fn capacity_is_that_of_the_highest_ceiling() {
    let sets = [&AUTOSCALED[..], &["max_num_workers=2", "update=[{ at = '10 min', max_num_workers = 5 }]"]].concat();
    assert_near(capacity(&steady(&sets).job().unwrap()).unwrap(), 20_000.0, 0.02);
}

#[test]
fn a_plan_may_go_below_the_floor_of_an_update() {
    let sets = [&AUTOSCALED[..], &[FLOOR, PINNED]].concat();
    assert_eq!(plan(&steady(&sets), &()).unwrap().best.unwrap().result.workers_peak, 2);
    let best = plan(&steady(&[&sets[..], &["plan.max_num_workers=[2]"]].concat()), &()).unwrap().best.unwrap();
    assert_eq!(best.set["update.0.min_num_workers"], 2.into());
}

#[test]
fn a_limit_on_the_ceiling_takes_the_floor_of_an_update_along() {
    let sets = [&AUTOSCALED[..], &[FLOOR, "num_workers=40", "target.max_vcpus=40"]].concat();
    let found = limit(&steady(&sets), "max_num_workers", None, &()).unwrap();
    assert_eq!(found.set.unwrap()["max_num_workers"], 10.into());
}

#[test]
fn a_burst_is_explained_whether_or_not_the_run_reaches_it() {
    for duration in ["job.duration=30 min", "job.duration=5 h"] {
        let found = explained(&streaming(BURST, &[WORK], &[IDEAL, duration]));
        assert_eq!((found.misses[0].goal, found.findings[0].symptom.kind), (Goal::MaxBacklog, Bottleneck::CpuBound));
        assert_eq!(found.findings[0].fixes[0].misses, [], "{duration}");
    }
}

#[test]
fn a_plan_stays_within_the_backlog() {
    // Three workers leave the burst's last element waiting for 20 min, and four for none.
    let workers = |limit| {
        let scenario = streaming(
            BURST,
            &[WORK],
            &[IDEAL, "job.duration=5 h", PINNED, "plan.autoscaling_algorithm=['NONE']", limit],
        );
        plan(&scenario, &()).unwrap().best.unwrap().result.workers_peak
    };
    assert_eq!(["target.max_backlog=", "target.max_backlog=30 min"].map(workers), [4, 3]);
}

#[test]
fn fixes_and_plans_recover_in_time() {
    // 3.6M elements wait. Four workers clear them in 6 min with 10,000/s to spare, and five in 4 min 17 s.
    let scenario = steady(&[DOWN, "target.max_recovery=5 min", PINNED, "plan.autoscaling_algorithm=['NONE']"]);
    let found = explained(&scenario);
    assert_eq!((found.misses[0].goal, found.findings[0].symptom.kind), (Goal::MaxRecovery, Bottleneck::Outage));
    assert!(!found.findings[0].fixes.is_empty());
    assert!(found.findings.iter().flat_map(|finding| &finding.fixes).all(|fix| fix.misses.is_empty()));
    assert_eq!(plan(&scenario, &()).unwrap().best.unwrap().result.workers_peak, 5);
}

#[test]
fn a_target_is_checked_on_the_traffic_that_a_short_duration_leaves_out() {
    let burst = streaming(BURST, &[WORK], &[IDEAL, "target.max_latency=30 s"]);
    let checks = dfsim_study::check::check(&[("job.toml".into(), burst)], &()).unwrap();
    assert!(!checks.passed && checks.checks[0].result.streaming.as_ref().unwrap().latency.p99 > Seconds::HOUR / 2.0);
}
