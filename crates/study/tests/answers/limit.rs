use dfsim_scenario::Scenario;
use dfsim_study::Bottleneck::{self, *};
use dfsim_study::limit::{Limit, limit};

use crate::{IDEAL, READ, WORK, assert_near, batch, run, streaming};

fn scale(scenario: &Scenario) -> Limit {
    limit(scenario, "job.scale", None, &()).unwrap()
}

#[track_caller]
fn assert_limit(found: &Limit, factor: f64, breaks: Bottleneck) {
    assert_near(found.factor.unwrap(), factor, 0.04);
    assert_eq!(found.breaks(), Some(breaks));
}

#[test]
fn data_grows_until_the_deadline_and_traffic_until_the_cpu_is_full() {
    let hourly = batch(&[READ, WORK], &[IDEAL, "target.deadline=1 h"]);
    let found = scale(&hourly);
    assert_limit(&found, 3600.0 / 2000.0, CpuBound);
    assert!(found.result == Some(run(&hourly, &found.set.unwrap())));
    assert_limit(&scale(&streaming("'2000/s'", &[WORK], &[IDEAL])), 8000.0 / 2000.0, CpuBound);
    assert_limit(&scale(&streaming("'500/s'", &[WORK], &[IDEAL, "step.Work.keys=2"])), 2000.0 / 500.0, TooFewKeys);
}

#[test]
fn a_job_that_misses_now_is_told_how_much_less_it_could_take() {
    let found = scale(&batch(&[READ, WORK], &[IDEAL, "target.deadline=10 min"]));
    assert!(!found.holds_now);
    assert_limit(&found, 600.0 / 2000.0, CpuBound);
}

#[test]
fn memory_grows_until_the_headroom_is_gone() {
    // Four copies and the OS's 1 GiB may fill 90% of 15 GiB.
    let job = batch(&[READ, WORK], &[IDEAL, "job.sdk=python", "step.Work.memory.per_process=1 GiB"]);
    assert_limit(&limit(&job, "step.Work.memory.per_process", None, &()).unwrap(), 12.5 / 4.0, OutOfMemory);
}

#[test]
fn workers_grow_until_a_service_pushes_back() {
    // Each worker's four threads make 400 calls a second; at 12 workers they would wait a sixth of the time.
    let sets =
        [IDEAL, "num_workers=2", "step.Work.service=db", "service.db={ latency = '9 ms', rate_limit = '4000/s' }"];
    let found = limit(&batch(&[READ, WORK], &sets), "num_workers", Some(ThrottledService), &()).unwrap();
    assert!((10..=11).contains(&found.set.unwrap()["num_workers"].as_integer().unwrap()));
}

#[test]
fn uncertain_inputs_lower_the_limit() {
    // At 95% confidence the cost is its interval's top, 2 ms.
    let sets = [IDEAL, "target.deadline=2 h", "uncertain={ 'step.Work.cpu' = ['0.5 ms', '2 ms'] }"];
    assert_near(scale(&batch(&[READ, WORK], &sets)).factor.unwrap(), 7200.0 / 4000.0, 0.06);
}

#[test]
fn a_value_may_have_no_limit_or_none_that_holds() {
    let job = batch(&[READ, WORK], &[IDEAL, "job.runs_per_day=1"]);
    assert!(limit(&job, "job.runs_per_day", None, &()).unwrap().beyond.is_none());
    let doomed = scale(&batch(&[READ, WORK], &["step.Work.memory.per_worker=20 GiB"]));
    assert_eq!((doomed.breaks(), doomed.set), (Some(OutOfMemory), None));
    for path in ["step.Wrok.cpu", "machine_type"] {
        assert!(limit(&job, path, None, &()).is_err(), "{path}");
    }
}

#[test]
fn the_pool_and_its_threads_grow_however_they_are_stated() {
    // A thread makes 100 calls a second, so the service bears 40 of them, and a few more before they wait much.
    let service =
        [IDEAL, "job.scale=10", "step.Work.service=db", "service.db={ latency = '9 ms', rate_limit = '4000/s' }"];
    let bears = |path: &str, sets: &[&str]| {
        let found =
            limit(&batch(&[READ, WORK], &[&service, sets].concat()), path, Some(ThrottledService), &()).unwrap();
        (found.set.unwrap()[&found.path].as_integer().unwrap(), found.path)
    };
    let autoscaled = ["autoscaling_algorithm=THROUGHPUT_BASED", "num_workers=30", "max_num_workers=30"];
    let (workers, path) = bears("num_workers", &autoscaled);
    assert!((10..=12).contains(&workers) && path == "max_num_workers", "{path} = {workers}");
    assert!((10..=11).contains(&bears("num_workers", &["max_num_workers=5"]).0));
    assert!((8..=9).contains(&bears("number_of_worker_harness_threads", &[]).0));
}

#[test]
fn a_limit_passes_check_and_starts_from_any_default() {
    let job = batch(&[READ, WORK], &["target.deadline=2 h"]);
    for path in ["job.measured_speed", "step.Work.wait", "step.Work.memory.per_instance"] {
        let found = limit(&job, path, None, &()).unwrap();
        let passes = |set: &dfsim_scenario::Set| {
            dfsim_study::check::check(&[("job".into(), job.with(set).unwrap())], &()).unwrap().passed
        };
        assert!(passes(&found.set.clone().unwrap()) && !passes(&found.beyond.clone().unwrap().set), "{path}");
    }
}

#[test]
fn a_value_is_found_between_two_goals_and_may_be_a_goal_itself() {
    // 1,000 s take 10 workers, and the quota allows 11.
    let job = batch(&[READ, WORK], &[IDEAL, "num_workers=3", "target.deadline=1050 s", "target.max_vcpus=44"]);
    assert_eq!(limit(&job, "num_workers", None, &()).unwrap().set.unwrap()["num_workers"], 11.into());
    // The OS takes 1 GiB of the 15.
    let found = limit(&batch(&[READ, WORK], &[IDEAL, "job.sdk=go"]), "target.memory_headroom", None, &()).unwrap();
    assert_near(found.set.unwrap()["target.memory_headroom"].as_float().unwrap(), 14.0 / 15.0, 0.02);
}
