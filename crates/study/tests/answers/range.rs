use dfsim_core::{Interval, Model, Provenance, Quantity, Sdk};
use dfsim_scenario::{Scenario, Set};
use dfsim_study::range::range;
use dfsim_study::spread::{Band, Spread};

use crate::{IDEAL, READ, WORK, assert_near, batch, run};

/// 20,000 s of work, beside which start-up and its doubt are small.
const LONG: &str = "job.scale=10";

fn ranged(scenario: &Scenario, replicas: Option<usize>) -> Option<Spread> {
    range(scenario, &run(scenario, &Set::new()), replicas, &()).unwrap()
}

fn time_width(sets: &[&str]) -> f64 {
    let Band { p5, p95, .. } = ranged(&batch(&[READ, WORK], sets), Some(400)).unwrap().duration_s.unwrap();
    p95 / p5
}

/// Independent log-normal factors add as the squares of their logarithms.
fn width_of(factors: &[f64]) -> f64 {
    (2.0 * factors.iter().map(|factor| factor.ln().powi(2)).sum::<f64>().sqrt()).exp()
}

#[test]
fn every_assumed_number_has_a_range() {
    let is_number =
        |constant: &&dfsim_core::Constant| !matches!((constant.get)(&Model::new(Sdk::Go)), Quantity::Switch(_));
    for constant in Model::CONSTANTS.iter().filter(is_number).filter(|it| it.provenance == Provenance::Assumed) {
        assert_ne!(constant.doubt, Interval::None, "{}", constant.name);
    }
}

#[test]
fn a_range_is_seeded_and_left_out_where_nothing_is_in_doubt() {
    let job = batch(&[READ, WORK], &[]);
    assert_eq!(ranged(&job, None).unwrap(), ranged(&job, None).unwrap());
    assert_eq!([ranged(&job, Some(0)), ranged(&batch(&[READ, WORK], &[IDEAL]), None)], [None, None]);
}

#[test]
fn the_doubts_in_the_model_the_costs_the_day_and_the_family_add_up() {
    assert_near(time_width(&[LONG]), width_of(&[1.14, 1.13, 1.12]), 0.05);
    let on_n2d = ["job.measured_on=n2", "machine_type=n2d-standard-4", LONG];
    assert_near(time_width(&on_n2d), width_of(&[1.14, 1.13, 1.12, 1.25]), 0.06);
}

#[test]
fn a_real_run_that_matches_takes_away_the_doubt_in_the_costs() {
    // The work, and about 200 s of start-up and shutdown.
    assert_near(time_width(&[LONG, "observed=[{ duration = '20200 s' }]"]), width_of(&[1.14, 1.13]), 0.04);
    assert_near(time_width(&[LONG, "observed=[{ duration = '40000 s' }]"]), width_of(&[1.14, 1.13, 1.12]), 0.05);
}

#[test]
fn a_real_run_that_is_all_start_up_settles_nothing() {
    let tiny = "observed=[{ duration = '160 s', set = { 'job.scale' = 1e-6 } }]";
    assert_near(run(&batch(&[READ, WORK], &["job.scale=1e-6"]), &Set::new()).duration.0, 160.0, 0.09);
    assert_near(time_width(&[LONG, tiny]), width_of(&[1.14, 1.13, 1.12]), 0.05);
}

#[test]
fn nothing_is_named_where_only_chance_is_left() {
    assert_eq!(
        ranged(&batch(&[READ, WORK], &[LONG, "observed=[{ duration = '20200 s' }]"]), None).unwrap().widest,
        None
    );
}

#[test]
fn a_guess_is_the_first_thing_to_measure() {
    let widest = |sets: &[&str]| ranged(&batch(&[READ, WORK], sets), None).unwrap().widest.unwrap().path;
    assert_eq!(widest(&[LONG, "guessed=['step.Work.cpu', 'step.Read.element_size']"]), "step.Work.cpu");
    assert_eq!(widest(&[LONG, "machine_type=n2d-standard-4"]), "model.family_factor");
}

#[test]
fn the_range_of_a_flexrs_job_takes_in_its_wait_and_its_cost_does_not() {
    let sets = ["flexrs_goal=COST_OPTIMIZED", "autoscaling_algorithm=", "max_num_workers=5"];
    let spread = ranged(&batch(&[READ, WORK], &sets), None).unwrap();
    let (time, cost) = (spread.duration_s.unwrap(), spread.cost_usd.unwrap());
    assert!(time.p95 > 5.0 * 3600.0 && cost.p95 < 2.0 * cost.p5, "{time:?}, {cost:?}");
}
