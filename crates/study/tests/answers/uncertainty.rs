use dfsim_core::Detail;
use dfsim_scenario::{Scenario, Set, parse_set};
use dfsim_study::check::check;
use dfsim_study::compare::{Lead, compare};
use dfsim_study::sensitivity::{Doubt, sensitivity};
use dfsim_study::spread::spread;

use crate::{IDEAL, READ, WORK, assert_near, batch};

/// Its median is 1 ms, for a run of 2,000 s.
const CPU: &str = "uncertain={ 'step.Work.cpu' = ['0.5 ms', '2 ms'] }";

#[test]
fn an_interval_of_cpu_gives_one_of_time_and_a_chance_of_being_late() {
    let found = spread(&batch(&[READ, WORK], &[IDEAL, CPU, "target.deadline=2000 s"]), &Set::new(), 200, &()).unwrap();
    let band = found.duration_s.unwrap();
    [(band.p5, 1000.0), (band.p50, 2000.0), (band.p95, 4000.0)]
        .into_iter()
        .for_each(|(is, ought)| assert_near(is, ought, 0.04));
    assert_near(found.late_rate.unwrap(), 0.5, 0.06);
    assert_eq!((found.success_rate, found.oom_rate), (1.0, 0.0));
}

#[test]
fn the_chance_of_an_oom_is_that_of_the_memory_being_too_large() {
    // Four copies and the OS overflow 15 GiB above 3.5 GiB, the interval's top.
    let memory = "uncertain={ 'step.Work.memory.per_process' = ['1 GiB', '3.5 GiB'] }";
    let found = spread(&batch(&[READ, WORK], &[IDEAL, "job.sdk=python", memory]), &Set::new(), 200, &()).unwrap();
    assert_eq!((found.oom_rate, found.success_rate), (0.05, 0.95));
}

#[test]
fn a_path_that_is_set_is_not_drawn() {
    let set = Set::from([parse_set("step.Work.cpu=2 ms").unwrap()]);
    let band = spread(&batch(&[READ, WORK], &[IDEAL, CPU]), &set, 20, &()).unwrap().duration_s.unwrap();
    [band.p5, band.p95].into_iter().for_each(|time| assert_near(time, 4000.0, 0.03));
}

#[test]
fn check_holds_the_target_to_its_confidence() {
    // 3,000 s is one standard deviation above the median, so 83% of draws are within it.
    let passes = |confidence| {
        let job = batch(&[READ, WORK], &[IDEAL, CPU, "target.deadline=3000 s", confidence]);
        check(&[("job".into(), job)], &()).unwrap().passed
    };
    assert_eq!(["target.confidence=0.75", "target.confidence=0.95"].map(passes), [true, false]);
}

#[test]
fn the_cpu_cost_matters_on_a_long_job_and_start_up_on_a_short_one() {
    let long = sensitivity(&batch(&[READ, WORK], &[CPU]), &()).unwrap();
    assert_eq!((long.inputs[0].path.as_str(), long.inputs[0].source), ("step.Work.cpu", Doubt::Uncertain));
    assert_near(long.inputs[0].high.figures.time_s - long.inputs[0].low.figures.time_s, 3000.0, 0.08);
    let short = sensitivity(&batch(&[READ, WORK], &["job.scale=0.001"]), &()).unwrap();
    assert_eq!((short.inputs[0].path.as_str(), short.inputs[0].source), ("model.harness_start_time", Doubt::Assumed));
}

#[test]
fn check_takes_in_the_models_own_doubt_unless_confidence_is_zero() {
    // About 2,200 s. Three factors of about 1.13 put the 95th percentile 23% above that.
    let passes = |sets: &[&str]| check(&[("job".into(), batch(&[READ, WORK], sets))], &()).unwrap().passed;
    assert!(!passes(&["target.deadline=2400 s"]) && passes(&["target.deadline=3200 s"]));
    assert!(passes(&["target.deadline=2400 s", "target.confidence=0"]));
}

#[test]
fn compare_calls_only_a_clear_lead_and_only_among_cases_that_meet_the_target() {
    let compared = |variant: &str, deadline: &str| {
        compare(&[("job".into(), batch(&[READ, WORK], &[variant, deadline]))], Detail::NONE, &()).unwrap()
    };
    let doubled = compared("variant.b={ num_workers = 10 }", "target.deadline=");
    assert_eq!(doubled.fastest, Some(Lead { case: 1, too_close_to_call: vec![] }));
    assert_eq!(doubled.cases[1].options, Set::from([parse_set("num_workers=10").unwrap()]));
    // CoreMark has N2D ahead of N2, and the draws allow for no gain.
    let families = batch(
        &[READ, WORK],
        &["job.measured_on=n2", "machine_type=n2-standard-4", "variant.b={ machine_type = 'n2d-standard-4' }"],
    );
    assert_eq!(
        compare(&[("job".into(), families)], Detail::NONE, &()).unwrap().fastest.unwrap().too_close_to_call,
        [0]
    );
    assert_eq!(compared("variant.b={ num_workers = 20 }", "target.deadline=30 min").cheapest.unwrap().case, 1);
}

#[test]
fn a_real_run_still_counts_when_a_flag_changes_the_pool() {
    let text = format!("{}\nobserved = [{{ duration = '2200 s' }}]", batch(&[READ, WORK], &[]).text());
    let wider = Scenario::parse(&text, "job.toml", ".").unwrap().with_flags(&["--numWorkers=20"]).unwrap();
    assert!(!spread(&wider, &Set::new(), 8, &()).unwrap().uncertain.contains(&"model.cost_factor".into()));
}
