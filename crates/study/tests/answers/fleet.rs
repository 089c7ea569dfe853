use dfsim_core::Cause;
use dfsim_scenario::Scenario;
use dfsim_study::fleet::{Fleet, HeldBack, fleet};

use crate::{IDEAL, READ, WORK, assert_near, batch, streaming};

fn named(scenarios: impl IntoIterator<Item = Scenario>) -> Vec<(String, Scenario)> {
    scenarios.into_iter().enumerate().map(|(place, scenario)| (format!("{place}.toml"), scenario)).collect()
}

fn together(scenarios: impl IntoIterator<Item = Scenario>, quota: Option<u32>) -> Fleet {
    fleet(&named(scenarios), quota, &()).unwrap()
}

/// 2,000 s on 20 vCPUs.
fn nightly(start: &str) -> Scenario {
    batch(&[READ, WORK], &[IDEAL, &format!("job.starts_at={start}"), "target.deadline=40 min"])
}

#[test]
fn the_quota_to_ask_for_follows_what_overlaps() {
    let peaks = ["10 min", "1 h"].map(|start| together([nightly("0 s"), nightly(start)], None).quota_to_ask);
    assert_eq!(peaks, [40, 20]);
}

#[test]
fn a_run_that_crosses_midnight_meets_the_next_days() {
    let peaks = ["23:50", "23:00"].map(|start| together([nightly("00:00"), nightly(start)], None).quota_to_ask);
    assert_eq!(peaks, [40, 20]);
}

#[test]
fn a_daily_job_starves_a_stream_on_every_day_of_its_week() {
    let table = ["service.db.latency=1 ms", "service.db.rate_limit=20000/s", "step.Work.service=db", IDEAL];
    let p99 = |length: &str| {
        let stream =
            streaming("'3000/s'", &[WORK], &[&table[..], &[length, "number_of_worker_harness_threads=8"]].concat());
        let nightly = batch(&[READ, WORK], &[&table[..], &["job.starts_at=02:00", "num_workers=50"]].concat());
        together([stream, nightly], None).jobs.remove(0).result.streaming.unwrap().latency.p99.0
    };
    assert!(p99("job.duration=1 day") > 60.0);
    assert_near(p99("job.duration=7 days"), p99("job.duration=1 day"), 0.2);
}

#[test]
fn what_cannot_be_one_fleet_is_refused() {
    let refusal = |sets: &[&str], quota| {
        let jobs =
            [batch(&[READ, WORK], &["service.db.latency=1 ms", "step.Work.service=db"]), batch(&[READ, WORK], sets)];
        fleet(&named(jobs), quota, &()).unwrap_err().to_string()
    };
    assert!(refusal(&["job.runs_per_day=1", "job.starts_at=['1 h', '7 h']"], None).contains("number of start times"));
    assert!(refusal(&["job.starts_at=300 days"], None).contains("first day"));
    assert!(refusal(&["job.starts_at=soon"], None).contains("no time of day"));
    assert!(refusal(&["service.DB.latency=1 ms", "step.Work.service=DB"], None).contains("is `db` in"));
    assert!(refusal(&["region=europe-west3"], Some(100)).contains("a quota of its own"));
}

#[test]
fn the_bill_counts_every_run_of_the_day() {
    // A run takes 11.11 vCPU-hours, at $0.0697 with memory and disk.
    let hourly = batch(&[READ, WORK], &[IDEAL, "job.runs_per_day=24"]);
    let found = together([hourly, nightly("['1 h', '13 h']")], None);
    assert_near(found.cost_per_month_usd, 11.11 * 0.0697 * 26.0 * 730.0 / 24.0, 0.01);
    assert_eq!(found.vcpus_peak, 40);
}

#[test]
fn the_job_that_comes_second_gets_what_is_left() {
    let found = together([nightly("0 s"), nightly("1 min")], Some(24));
    assert_eq!((found.vcpus_peak, found.vcpus_wanted), (24, 40));
    assert!(found.jobs[0].misses.is_empty() && found.jobs[0].held_back.is_empty() && !found.jobs[1].misses.is_empty());
    assert_eq!(found.jobs[1].held_back, [HeldBack { service: None, by: vec![0] }]);
    let refused = together([nightly("0 s"), nightly("1 min")], Some(20)).jobs.remove(1).result.failure;
    assert_eq!(refused.map(|failure| failure.cause), Some(Cause::QuotaExceeded));
}

fn caller(limit: &str) -> Scenario {
    let sets = [IDEAL, "service.db.latency=1 ms", &format!("service.db.rate_limit={limit}"), "step.Work.service=db"];
    streaming("'4000/s'", &[WORK], &sets)
}

#[test]
fn only_the_callers_of_a_service_starve_each_other() {
    let found = together([caller("6000/s"), streaming("'4000/s'", &[WORK], &[IDEAL]), caller("6000/s")], None);
    let by = |other| vec![HeldBack { service: Some("db".into()), by: vec![other] }];
    assert_eq!(found.jobs.iter().map(|job| job.held_back.clone()).collect::<Vec<_>>(), [by(2), Vec::new(), by(0)]);
    assert_near(found.jobs[0].result.throughput_per_s + found.jobs[2].result.throughput_per_s, 6000.0, 0.03);
}

#[test]
fn a_service_has_one_set_of_limits() {
    let error = fleet(&named([caller("6000/s"), caller("9000/s")]), None, &()).unwrap_err();
    assert!(error.to_string().contains("other limits in 0.toml"), "{error}");
}

/// The scenario's source measured one, two and three such jobs. Only the first is fitted to.
#[test]
fn published_jobs_share_a_bigquery_quota() {
    let text = include_str!("../../../../scenarios/field/bigquery-quota.toml");
    let one = Scenario::parse(&text[..text.find("[[observed]]\nname = \"two").unwrap()], "job.toml", ".").unwrap();
    let fitted = one.with(&dfsim_study::calibrate::calibrate(&one, &()).unwrap().set).unwrap();
    for (jobs, rate) in [(2, 32_800.0), (3, 36_000.0)] {
        let found = together(vec![fitted.clone(); jobs], None);
        let total = found.jobs.iter().map(|job| job.result.throughput_per_s).sum();
        println!("{jobs} jobs: {total:.0} rows a second, and {rate} were measured");
        assert_near(total, rate, 0.1);
    }
}
