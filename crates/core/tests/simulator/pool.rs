//! Closed forms for what Dataflow does to a batch pool, and for the world outside it.

use dfsim_core::*;

use crate::jobs::*;

fn calling(service: Service) -> Job {
    Job { services: vec![service], ..batch(Sdk::Go, [gzip(4e6, 100), caller(0.0)]) }
}

#[test]
fn the_tightest_limit_of_a_service_sets_the_pace() {
    let limited = Service { elements_per_s: Some(4000.0), ..service(1e-3) };
    near(seconds(&calling(limited.clone())), 1000.0, 0.002);
    near(seconds(&calling(Service { bytes_per_s: Some(BytesPerSecond(2e5)), ..limited.clone() })), 2000.0, 0.002);
    near(seconds(&calling(Service { max_connections: Some(1.0), ..limited })), 4000.0, 0.002);
}

#[test]
fn a_quota_window_allows_one_window_more() {
    let run = run(&calling(Service { calls_per_s: Some(4000.0), quota_window: Seconds(200.0), ..service(1e-3) }));
    near(run.duration.0, 1000.0 - 200.0, 0.005);
    near(run.services["db"].peak_calls_per_s, 20_000.0, 1e-6);
    // The burst runs 16,000 a second over, and spends 800,000 in 50 s.
    near(run.services["db"].throttled.0, 750.0, 0.005);
}

#[test]
fn a_limit_holds_when_callers_also_fight_for_the_cpu() {
    let mut job = Job {
        services: vec![Service { elements_per_s: Some(15_000.0), ..service(0.0) }],
        ..batch(Sdk::Go, [gzip(3e7, 1000), caller(1e-3)])
    };
    job.options.threads = Some(200);
    near(seconds(&job), 2000.0, 0.01);
}

#[test]
fn many_callers_run_out_of_retries_where_few_get_through() {
    let backoff = Some(Backoff { initial: Seconds(0.01), factor: 2.0, max: Seconds(1.0), retries: 8 });
    let mut job = calling(Service { elements_per_s: Some(1000.0), backoff, ..service(1e-3) });
    assert_eq!(cause(&job), Some(Cause::ServiceUnavailable));
    job.steps[1].kind = Kind::Write { shards: Some(2) };
    near(seconds(&job), 4000.0, 0.01);
}

#[test]
fn an_outage_delays_callers_that_wait_and_fails_those_that_give_up() {
    let mut job = calling(service(1e-2));
    job.faults = vec![Fault::Outage { at: Seconds(100.0), service: 0, lasts: Seconds(500.0) }];
    near(seconds(&job), 2500.0, 1e-6);
    job.services[0].backoff = Some(Backoff { initial: Seconds(10.0), factor: 1.0, max: Seconds(10.0), retries: 5 });
    assert_eq!(cause(&job), Some(Cause::ServiceUnavailable));
}

fn shuffling_on_workers() -> Job {
    let mut job = batch(Sdk::Go, [gzip(1e8, 100), step(Kind::Reshuffle, 1e-6)]);
    (job.options.service_shuffle, job.model.bandwidth_limits) = (false, true);
    job.options.disk.throughput = BytesPerSecond(1e6);
    job
}

#[test]
fn a_shuffle_on_the_workers_runs_at_their_disks_speed_and_must_fit() {
    // 10 GB written and read through five disks of 1 MB/s.
    let mut job = shuffling_on_workers();
    near(seconds(&job), 4000.0, 0.02);
    job.options.disk.size = Bytes::GB;
    assert_eq!(cause(&job), Some(Cause::DiskFull));
}

#[test]
fn a_lost_worker_takes_its_shuffle_data_with_it() {
    let job = Job { faults: vec![Fault::LostWorkers { at: Seconds(3000.0), workers: 1 }], ..shuffling_on_workers() };
    assert_eq!(cause(&job), Some(Cause::ShuffleDataLost));
}

#[test]
fn dataflow_shuffle_meters_bytes_written_and_read() {
    near(
        run(&batch(Sdk::Go, [gzip(1e8, 100), step(Kind::Reshuffle, 0.0)])).usage.shuffle_gb,
        Bytes(2e10) / Bytes::GIB,
        1e-9,
    );
}

#[test]
fn the_jvm_thrashes_with_memory_free() {
    // The heap is 70% of 16 GiB.
    let holding = |share: f64| {
        let memory = Memory { per_process: Bytes::GIB * 11.2 * share, ..Memory::default() };
        batch(Sdk::Java, [read(4e7, 100), Step { memory, ..map(1e-3, 0.0) }])
    };
    assert_eq!(
        [0.88, 0.9, 1.01].map(|share| cause(&holding(share))),
        [None, Some(Cause::GcThrashing), Some(Cause::OutOfMemory)]
    );
    near(run(&holding(0.9)).duration.0, 4.0 * 150.0, 1e-3);
}

#[test]
fn a_side_input_that_outgrows_the_cache_is_fetched_again() {
    // A dict of twice the cache misses half its lookups.
    let lookup = Step { inputs: vec![1], side_inputs: vec![SideInput { from: 0, view: View::Dict }], ..map(0.0, 0.0) };
    let mut job = batch(Sdk::Java, [read(2e6, 1), gzip(4e6, 20), lookup]);
    (job.model.cache_limits, job.model.side_input_lookup_time) = (true, Seconds(0.01));
    job.options.cache = Some(CacheSize::Fixed(Bytes(1e8)));
    near(seconds(&job), 4e6 * 0.5 * 0.01 / 20.0, 1e-4);
    near((run(&job).memory.peak - Bytes::GIB).0, 1e8, 1e-9);
}

#[test]
fn a_second_sdk_gets_the_lowest_threads_a_process() {
    let job = batch(Sdk::Python, [read(1e6, 100), Step { sdk: Some(Sdk::Java), ..map(1e-2, 0.0) }]);
    let run = run(&job);
    assert_eq!((run.worker.processes, run.stages[1].peak_parallelism), (5, 5));
    near(run.duration.0, 1e4 / 5.0, 0.02);
}

#[test]
fn right_fitting_pays_for_memory_only_in_the_stage_that_asks() {
    let hungry = Step {
        hints: ResourceHints { min_ram: Bytes::GIB * 64.0, ..ResourceHints::default() },
        ..step(Kind::Reshuffle, 1e-3)
    };
    let mut job = batch(Sdk::Go, [read(7.2e7, 100), map(1e-3, 0.0), hungry]);
    job.options.right_fitting = true;
    near(run(&job).usage.memory_gb_hours, 5.0 * (16.0 + 64.0), 0.01);
}

#[test]
fn downloads_delay_every_worker_and_fuse_only_the_step() {
    let loading = |loads| {
        let mut job = batch(Sdk::Go, [gzip(4e7, 100), Step { loads: Some(loads), ..map(1e-3, 0.0) }]);
        job.model.storage_speed = BytesPerSecond(1e8);
        seconds(&job) - 2000.0 - 4e9 / 1e8 / 20.0
    };
    near(loading(LoadedFiles::Download { size: Bytes::GB * 20.0 }), 200.0, 1e-3);
    near(loading(LoadedFiles::Fuse { read: Bytes::GB * 5.0 }), 50.0, 1e-3);
}

#[test]
fn flexrs_loses_nine_workers_in_ten_at_the_stated_rate() {
    let mut job = batch(Sdk::Go, [gzip(7.2e8, 72_000), map(1e-3, 0.0)]);
    (job.options.flexrs, job.model.preemption_rate) = (true, 10.0);
    let run = run(&job);
    near(run.retries as f64 / 4.0, 0.9 * 10.0 * 5.0 * (run.duration / Seconds::HOUR), 0.15);
}

#[test]
fn new_workers_boot_before_they_help_and_every_decision_has_its_reason() {
    let mut job = batch(Sdk::Go, [read(4e7, 100), map(1e-3, 0.0)]);
    (job.options.workers, job.options.autoscaling, job.model.boot_time) =
        (1, Some(Autoscaling::new(1, 5)), Seconds(300.0));
    job.model.autoscaling_ramp_time = Seconds::ZERO;
    // One worker runs from 300 s, and four more from one boot after the first look at it.
    let run = run(&job);
    near(run.duration.0, 600.0 + (40_000.0 - 4.0 * 300.0) / 20.0, 0.02);
    assert_eq!(run.events[0].message, "1 to 5 workers: the running stages would take one worker 2 h 47 min");
}
