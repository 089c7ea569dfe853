use dfsim_scenario::parse_set;
use dfsim_study::Bottleneck;
use dfsim_study::forecast::{Growth, forecast};

use crate::{IDEAL, READ, WORK, assert_near, batch, checked, streaming};

#[test]
fn growth_compounds_over_any_period() {
    let yearly = |text: &str| text.parse::<Growth>().map(|growth| (growth.0.powi(12) * 1e4).round() / 1e4);
    assert_eq!(
        ["10%/month", "10 % per Quarter", "150%/year", "-50%/year"].map(yearly),
        [3.1384, 1.4641, 2.5, 0.5].map(Ok)
    );
    assert!(["8", "8%", "0.08/month", "-100%/month", "8%/fortnight"].map(yearly).iter().all(Result::is_err));
}

#[test]
fn the_total_is_a_geometric_sum_and_the_plan_carries_the_last_month() {
    // 2,000 s today, and 1.1^7 is the first to be over 1.8. A run takes 11.11 vCPU-hours, at $0.0697 with memory and disk.
    let scenario = batch(&[READ, WORK], &[IDEAL, "target.deadline=1 h", "job.runs_per_day=1"]);
    let found = forecast(&scenario, Growth(1.1), 12, &()).unwrap();
    assert_eq!((found.first_miss, found.finding.map(|it| it.kind)), (Some(7), Some(Bottleneck::CpuBound)));
    assert_near(found.total_usd.unwrap(), 11.11 * 0.0697 * 730.0 / 24.0 * 1.1 * (1.1f64.powi(12) - 1.0) / 0.1, 0.01);
    let mut last = found.carry.unwrap().choice.set;
    last.extend([parse_set("job.scale=3.138").unwrap()]);
    assert!(checked(scenario.with(&last).unwrap()).passed);
}

#[test]
fn the_first_miss_is_the_first_month_that_fails_check() {
    let scenario = batch(&[READ, WORK], &["target.deadline=75 min"]);
    let month = forecast(&scenario, Growth(1.1), 12, &()).unwrap().first_miss.unwrap() as i32;
    let passes = |month| {
        let scaled = [parse_set(&format!("job.scale={}", 1.1f64.powi(month))).unwrap()].into();
        checked(scenario.with(&scaled).unwrap()).passed
    };
    assert_eq!([month - 1, month].map(passes), [true, false]);
}

#[test]
fn a_stream_outgrows_its_pool() {
    // Eight vCPUs take 8,000 a second, and 5,000 × 1.2^3 is more.
    let found = forecast(&streaming("'5000/s'", &[WORK], &[IDEAL]), Growth(1.2), 6, &()).unwrap();
    assert_eq!(found.first_miss, Some(3));
}
