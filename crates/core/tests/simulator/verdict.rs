//! What a streaming verdict rests on: the whole scenario, the settled job, and the job's own traffic.

use dfsim_core::*;

use crate::jobs::*;

const HOUR: f64 = 3600.0;

fn steps(rates: &[(f64, f64)]) -> Step {
    traffic(Traffic::Steps(rates.iter().map(|&(at, rate)| (Seconds(at), rate)).collect()), None, 0.0)
}

fn autoscaled(mut job: Job, most: u32) -> Job {
    (job.model, job.options.workers) = (Model::new(job.sdk), 1);
    (job.options.autoscaling, job.prices.vcpu_hour) = (Some(Autoscaling::new(1, most)), 1.0);
    job
}

#[test]
fn the_verdict_does_not_depend_on_where_the_run_stops() {
    let wave = traffic(Traffic::Wave { mean: 7000.0, peak: 14_000.0, period: Seconds::DAY }, None, 0.0);
    let down = Fault::JobDown { at: Seconds(1800.0), lasts: Seconds(3.0 * HOUR) };
    let cases = [
        // A thousandth over, and under, what 8 vCPUs do.
        (streaming(Sdk::Go, [stream(8016.0), map(1e-3, 0.0)]), Outcome::FallsBehind),
        (streaming(Sdk::Go, [stream(7984.0), map(1e-3, 0.0)]), Outcome::KeepsUp),
        (streaming(Sdk::Go, [wave, map(1e-3, 0.0)]), Outcome::FallsBehind),
        (Job { faults: vec![down], ..streaming(Sdk::Go, [stream(4000.0), map(1e-3, 0.0)]) }, Outcome::KeepsUp),
        (autoscaled(streaming(Sdk::Go, [stream(5e4), map(1e-3, 0.0)]), 30), Outcome::KeepsUp),
        (autoscaled(streaming(Sdk::Go, [stream(5e4), map(1e-3, 0.0)]), 10), Outcome::FallsBehind),
        (streaming(Sdk::Go, [stream(2000.0), Step { failure_rate: 0.5, ..map(1e-3, 0.0) }]), Outcome::Stalled),
    ];
    for (index, (job, outcome)) in cases.into_iter().enumerate() {
        for hours in [0.1, 1.0, 4.0, 13.0, 24.0, 40.0] {
            assert_eq!(run(&lasting(hours * HOUR, job.clone())).outcome, outcome, "case {index} over {hours} h");
        }
    }
}

#[test]
fn a_pool_grows_until_each_partition_has_a_core() {
    // A partition needs 1.3 vCPUs, which a hyperthread gives only while its sibling is idle.
    let mut job = autoscaled(streaming(Sdk::Go, [traffic(steady(16_000.0), Some(16), 0.0), map(1.3e-3, 0.0)]), 100);
    job.options.machine = machine(2);
    let run = run(&lasting(24.0 * HOUR, job));
    assert_eq!((run.outcome, run.workers_peak), (Outcome::KeepsUp, 16));
}

#[test]
fn a_pool_does_not_go_back_to_a_size_that_was_too_small() {
    // One worker is 94% busy. Two look under 40% busy, as their hyperthreads are mostly alone.
    let mut job = autoscaled(streaming(Sdk::Go, [stream(1900.0), map(1e-3, 0.0)]), 10);
    job.options.machine = machine(2);
    let run = run(&lasting(6.0 * HOUR, job));
    assert_eq!((run.workers_final, run.events.len()), (2, 1), "{:?}", run.events);
}

#[test]
fn latency_and_cost_are_those_of_the_settled_job() {
    let job = autoscaled(streaming(Sdk::Go, [stream(3e4), map(1e-3, 0.0)]), 100);
    let day = run(&lasting(24.0 * HOUR, job.clone()));
    for seconds in [300.0, HOUR] {
        let (short, long) = (answers(&lasting(seconds, job.clone())), day.streaming.as_ref().unwrap());
        assert!(
            short.launch.settled && short.launch.backlog_peak > Seconds::MINUTE && short.latency.p99 < Seconds(2.0)
        );
        near(short.latency.p99.0, long.latency.p99.0, 0.2);
        near(short.cost_per_hour_usd, f64::from(4 * day.workers_final), 1e-6);
    }
}

#[test]
fn a_job_that_its_own_traffic_leaves_far_behind_does_not_keep_up() {
    // An hour at 12,000 a second takes 1.5 h to process, so its last element waits half an hour.
    let job = lasting(
        4.0 * HOUR,
        streaming(Sdk::Go, [steps(&[(0.0, 1e3), (HOUR, 12e3), (2.0 * HOUR, 1e3)]), map(1e-3, 0.0)]),
    );
    let run = run(&job);
    let stream = run.streaming.unwrap();
    let worst = stream.worst_in_own_traffic.unwrap();
    assert_eq!((run.outcome, stream.catches_up, worst.cause), (Outcome::FallsBehind, true, BacklogCause::Workers));
    near(worst.backlog.0, 1800.0, 0.03);
    near(worst.at.0, 2.5 * HOUR, 0.02);
    assert!(crate::jobs::run(&Job { max_backlog: Seconds(2000.0), ..job }).outcome.works());
}

#[test]
fn faults_and_a_stated_backlog_are_not_the_jobs_own_traffic_and_do_not_hide_it() {
    let job = |rate| Job {
        faults: vec![Fault::JobDown { at: Seconds(600.0), lasts: Seconds(HOUR) }],
        ..lasting(
            8.0 * HOUR,
            streaming(Sdk::Go, [steps(&[(0.0, 1e3), (HOUR, rate), (2.0 * HOUR, 1e3)]), map(1e-3, 0.0)]),
        )
    };
    assert_eq!([4e3, 12e3].map(|rate| run(&job(rate)).outcome), [Outcome::KeepsUp, Outcome::FallsBehind]);
    assert_eq!(answers(&job(4e3)).worst.unwrap().cause, BacklogCause::JobDown);
    assert!(run(&streaming(Sdk::Go, [traffic(steady(6000.0), None, 1e8), map(1e-3, 0.0)])).outcome.works());
}

#[test]
fn recovery_takes_the_backlog_over_the_spare_capacity() {
    // Down for 10 min at 6,000 a second, with 2,000 to spare.
    let faults = vec![Fault::JobDown { at: Seconds(1200.0), lasts: Seconds(600.0) }];
    for seconds in [1500.0, 2400.0, 2.0 * HOUR] {
        let job =
            Job { faults: faults.clone(), ..lasting(seconds, streaming(Sdk::Go, [stream(6000.0), map(1e-3, 0.0)])) };
        near(answers(&job).recovery.unwrap().0, 1800.0, 0.06);
    }
}

#[test]
fn the_worst_moment_names_its_cause() {
    let cause = |job: &Job| answers(job).worst.map(|worst| (worst.cause, worst.name));
    let named = |cause, name: &str| Some((cause, Some(name.into())));
    let hot = step(Kind::Map { keys: Some(Keys { hot: vec![0.5], ..Keys::even(1e4) }) }, 1e-3);
    assert_eq!(cause(&streaming(Sdk::Go, [stream(3000.0), hot])), named(BacklogCause::Keys, "Step1"));
    assert_eq!(cause(&streaming(Sdk::Go, [stream(3000.0), map(0.0, 1.0)])), Some((BacklogCause::Threads, None)));
    let services = vec![Service { elements_per_s: Some(100.0), ..service(1e-3) }];
    let throttled = Job { services, ..streaming(Sdk::Go, [stream(200.0), caller(0.0)]) };
    assert_eq!(cause(&throttled), named(BacklogCause::Throttling, "db"));
    let ramp = autoscaled(streaming(Sdk::Go, [steps(&[(0.0, 1e3), (1200.0, 3e4)]), map(1e-3, 0.0)]), 100);
    assert_eq!(cause(&ramp), Some((BacklogCause::Autoscaling, None)));
}

#[test]
fn a_floor_raised_before_a_ramp_meets_it() {
    let sale = steps(&[(0.0, 2e3), (2.0 * HOUR, 6e4), (3.0 * HOUR, 2e3)]);
    let mut job = lasting(5.0 * HOUR, autoscaled(streaming(Sdk::Go, [sale, map(1e-3, 0.0)]), 40));
    assert!(answers(&job).backlog_peak > Seconds::MINUTE);
    let floor = |at, workers| Update { at: Seconds(at), min_workers: Some(workers), ..Update::default() };
    job.updates = vec![floor(6000.0, 25), floor(3.0 * HOUR, 1)];
    let run = run(&job);
    assert_eq!((run.workers_peak, run.workers_final, run.streaming.unwrap().worst), (25, 1, None));
}

#[test]
fn a_long_run_that_repeats_its_periods_agrees_with_a_short_one_that_does_not() {
    let panes = step(group(Keys { zipf: Some(0.8), ..Keys::even(1e4) }, Some(Window::Fixed(Seconds::MINUTE))), 5e-4);
    let mut job = streaming(Sdk::Go, [stream(5000.0), map(5e-4, 0.0), panes]);
    job.model = Model::new(Sdk::Go);
    let [hour, day] = [HOUR, 24.0 * HOUR].map(|seconds| run(&lasting(seconds, job.clone())));
    near(day.throughput_per_s, 5000.0, 1e-3);
    near(day.cpu_utilization, hour.cpu_utilization, 0.07);
    near(day.stages[1].bundles as f64 / 1439.0, hour.stages[1].bundles as f64 / 59.0, 0.01);
    near(day.streaming.unwrap().latency.p99.0, hour.streaming.unwrap().latency.p99.0, 0.1);
}

#[test]
fn traffic_that_stops_or_trickles_is_simulated_to_the_end() {
    let night = Traffic::Steps(vec![(Seconds::ZERO, 1000.0), (Seconds::HOUR, 0.0)]);
    let wave = Traffic::Wave { mean: 500.0, peak: 1000.0, period: Seconds::HOUR };
    for (rate, backlog, elements) in
        [(night, 0.0, 3.6e6), (steady(0.0), 1e5, 1e5), (steady(1e-3), 0.0, 86.4), (wave, 0.0, 4.32e7)]
    {
        let job =
            Job { model: Model::new(Sdk::Go), ..streaming(Sdk::Go, [traffic(rate, None, backlog), map(1e-3, 0.0)]) };
        let run = run(&lasting(24.0 * HOUR, job));
        assert_eq!(run.outcome, Outcome::KeepsUp);
        near(run.throughput_per_s * 24.0 * HOUR, elements, 0.01);
    }
}

#[test]
fn a_rush_that_is_worked_off_later_catches_up_however_short_the_run() {
    // An hour at 12,000 a second more than the pool does is cleared at 7,000 a second.
    let rush = Traffic::Steps(vec![(Seconds::ZERO, 20_000.0), (Seconds::HOUR, 1000.0)]);
    let job =
        Job { max_backlog: Seconds(5.0 * HOUR), ..streaming(Sdk::Go, [traffic(rush, None, 0.0), map(1e-3, 0.0)]) };
    for hours in [0.5, 1.0, 2.0, 3.0, 24.0] {
        let run = run(&lasting(hours * HOUR, job.clone()));
        assert_eq!(run.outcome, Outcome::KeepsUp, "{hours} h");
        near(run.streaming.unwrap().backlog_clear.unwrap().0, HOUR * 12.0 / 7.0, 0.02);
    }
}

#[test]
fn a_window_that_holds_the_source_back_is_behind_and_not_stalled() {
    let window = step(group(Keys::even(1000.0), Some(Window::Fixed(Seconds(900.0)))), 1e-3);
    for hours in [1.0, 2.0, 3.0, 12.0] {
        let job = lasting(hours * HOUR, streaming(Sdk::Go, [stream(11_000.0), window.clone()]));
        assert_eq!(run(&job).outcome, Outcome::FallsBehind, "{hours} h");
    }
}

#[test]
fn a_backlog_that_has_moved_into_a_window_is_not_yet_cleared() {
    // Five minutes of 4,000 a second are cleared at the 4,000 that are spare, and the window's wait comes on top.
    let window = step(group(Keys::even(1000.0), Some(Window::Fixed(Seconds::MINUTE))), 1e-3);
    let faults = vec![Fault::JobDown { at: Seconds(600.0), lasts: Seconds(300.0) }];
    for run in both_ways(&lasting(2100.0, Job { faults, ..streaming(Sdk::Go, [stream(4000.0), window]) })) {
        let recovery = run.streaming.unwrap().recovery.unwrap();
        assert!((120.0..420.0).contains(&recovery.0), "{recovery}");
    }
}

#[test]
fn pools_share_a_tight_ceiling_by_their_need() {
    // The stages need 6 and 2.5 workers of 4 vCPUs, and the first is the first to be behind.
    let hints = ResourceHints { min_ram: Bytes::GIB * 30.0, ..ResourceHints::default() };
    let steps = [
        stream(2000.0),
        map(12e-3, 0.0),
        Step { hints: hints.clone(), ..step(Kind::Reshuffle, 0.0) },
        Step { hints, ..map(5e-3, 0.0) },
    ];
    let mut job = autoscaled(streaming(Sdk::Go, steps), 12);
    (job.options.right_fitting, job.max_backlog) = (true, Seconds::DAY);
    let run = run(&lasting(6.0 * HOUR, job));
    assert_eq!((run.outcome, run.pools.len()), (Outcome::KeepsUp, 2));
    near(run.throughput_per_s, 2000.0, 0.001);
}

#[test]
fn a_rare_peak_of_memory_kills_one_worker_and_the_job_goes_on() {
    // Two bundles run on a VM on average, and about one in 10^8 finds the 15 that fill it.
    let memory = Memory { per_bundle: Bytes::GIB * 1.05, ..Memory::default() };
    let mut job = streaming(Sdk::Go, [stream(200.0), Step { memory, ..map(1e-4, 0.1) }]);
    (job.options.workers, job.model.max_bundle_elements) = (10, 1.0);
    assert_eq!(run(&lasting(600.0, job.clone())).oom_kills, 0);
    let month = run(&lasting(720.0 * HOUR, job));
    assert!(month.outcome == Outcome::KeepsUp && (1..100).contains(&month.oom_kills), "{}", month.oom_kills);
}
