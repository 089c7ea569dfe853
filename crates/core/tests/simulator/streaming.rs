//! Queueing closed forms for streaming, on 8 vCPUs.

use dfsim_core::*;

use crate::jobs::*;

/// Erlang's formula for the mean time in an M/M/c queue.
fn erlang(servers: u32, rate: f64, service: f64) -> f64 {
    let (offered, c) = (rate * service, f64::from(servers));
    let term = |k: u32| (1..=k).map(|j| offered / f64::from(j)).product::<f64>();
    let queued = term(servers) * c / (c - offered);
    service + queued / ((0..servers).map(term).sum::<f64>() + queued) * service / (c - offered)
}

#[test]
fn partitions_and_threads_queue_as_m_m_c() {
    for (servers, rate, by_partitions) in [(1, 7.0, true), (4, 30.0, true), (10, 85.0, true), (4, 30.0, false)] {
        let mut job = streaming(
            Sdk::Go,
            [
                traffic(steady(rate), by_partitions.then_some(servers), 0.0),
                Step { wait: exponential(0.1), ..map(0.0, 0.0) },
            ],
        );
        (job.options.workers, job.options.threads) = (1, (!by_partitions).then_some(servers));
        job.model.max_bundle_elements = 1.0;
        for job in [exact(&job), job] {
            near(answers(&job).latency.mean.0, erlang(servers, rate, 0.1), 0.08);
        }
    }
}

#[test]
fn shared_vcpus_are_an_m_m_c_queue_too_and_obey_littles_law() {
    let mut job = streaming(Sdk::Go, [stream(30.0), Step { cpu: exponential(0.1), ..map(0.0, 0.0) }]);
    (job.options.workers, job.model.max_bundle_elements) = (1, 1.0);
    for job in [exact(&job), job] {
        let run = run(&job);
        let latency = run.streaming.unwrap().latency.mean.0;
        near(latency, erlang(4, 30.0, 0.1), 0.06);
        near(run.stages[0].thread_time.total() / Seconds::HOUR, run.throughput_per_s * latency, 0.04);
        near(run.cpu_utilization, 0.75, 0.02);
    }
}

#[test]
fn with_no_queue_latency_has_the_percentiles_of_the_work() {
    let latency =
        answers(&streaming(Sdk::Go, [stream(100.0), Step { wait: exponential(0.1), ..map(0.0, 0.0) }])).latency;
    near(latency.p50.0, 0.1 * 2f64.ln(), 0.08);
    near(latency.p99.0, 0.1 * 100f64.ln(), 0.08);
}

#[test]
fn a_backlog_clears_at_the_spare_capacity() {
    let answers = answers(&streaming(Sdk::Go, [traffic(steady(6000.0), None, 2e6), map(1e-3, 0.0)]));
    near(answers.backlog_clear.unwrap().0, 2e6 / 2000.0, 0.02);
    // The last element of the backlog waits for all the others.
    near(answers.backlog_peak.0, 2e6 / 8000.0, 0.06);
}

#[test]
fn a_job_that_is_far_too_small_falls_behind_but_does_not_stall() {
    assert_eq!(run(&streaming(Sdk::Go, [stream(1e8), map(1e-3, 0.0)])).outcome, Outcome::FallsBehind);
}

#[test]
fn a_trickle_needs_few_instances() {
    let heavy = Step {
        memory: Memory { per_instance: Bytes::GIB, ..Memory::default() },
        setup_per_instance: Seconds(30.0),
        ..map(1e-3, 0.0)
    };
    near(run(&streaming(Sdk::Go, [stream(0.01), heavy])).memory.peak / Bytes::GIB, 2.0, 1e-9);
}

#[test]
fn traffic_that_ends_in_a_trough_does_not_hide_a_pool_that_is_too_small() {
    let outcome = |busy| {
        let day_and_night = Traffic::Steps(vec![(Seconds::ZERO, busy), (Seconds(3000.0), 1000.0)]);
        run(&streaming(Sdk::Go, [traffic(day_and_night, None, 0.0), map(1e-3, 0.0)])).outcome
    };
    assert_eq!([9000.0, 12_000.0].map(outcome), [Outcome::KeepsUp, Outcome::FallsBehind]);
}

#[test]
fn one_source_that_drains_does_not_hide_another_that_grows() {
    let steps = [traffic(steady(0.0), None, 1e9), map(1e-3, 0.0), stream(1500.0), caller(0.0)];
    let services = vec![Service { elements_per_s: Some(100.0), ..service(1e-3) }];
    assert_eq!(run(&Job { services, ..streaming(Sdk::Go, steps) }).outcome, Outcome::FallsBehind);
}

#[test]
fn a_run_too_short_for_its_windows_is_refused() {
    let hourly = group(Keys::even(10.0), Some(Window::Fixed(Seconds::HOUR)));
    assert!(simulate(&streaming(Sdk::Go, [stream(10.0), step(hourly, 1e-3)]), Detail::NONE).is_err());
}

#[test]
fn a_session_that_never_pauses_outgrows_streaming_engine_however_short_the_run() {
    let endless = |size| {
        let session = group(Keys::even(1.0), Some(Window::Session { gap: Seconds::MINUTE }));
        run(&streaming(Sdk::Go, [Step { element_size: Some(Bytes(size)), ..stream(10.0) }, step(session, 0.0)])).outcome
    };
    // A month at 10 and at 40 KB a second: 26 GB and 105 GB.
    assert_eq!([1e3, 4e3].map(endless), [Outcome::KeepsUp, Outcome::Stalled]);
}

#[test]
fn a_batch_waits_to_fill_unless_its_time_runs_out() {
    // Each key gets an element every 10 s, so the mean element of 100 waits for 49.5 more.
    let latency = |max_buffering| {
        let batches =
            Kind::GroupIntoBatches { keys: Keys::even(1000.0), batch_size: 100.0, sharded: false, max_buffering };
        answers(&streaming(Sdk::Go, [stream(100.0), step(batches, 0.0)])).latency.mean.0
    };
    near(latency(None), 495.0, 0.03);
    near(latency(Some(Seconds(60.0))), 30.0, 0.03);
}

#[test]
fn a_stream_waits_for_its_side_input_to_be_built() {
    let reader =
        Step { inputs: vec![2], side_inputs: vec![SideInput { from: 1, view: View::Singleton }], ..map(0.0, 0.0) };
    near(
        answers(&streaming(Sdk::Go, [read(1e6, 100), map(8e-3, 0.0), stream(100.0), reader])).backlog_peak.0,
        1000.0,
        0.01,
    );
}

#[test]
fn long_windows_do_not_make_the_pool_swing() {
    let windows = group(Keys::even(1e4), Some(Window::Fixed(Seconds(600.0))));
    let mut job = Job {
        mode: Mode::Streaming { duration: Seconds::HOUR * 8.0 },
        ..streaming(Sdk::Go, [stream(1e4), step(windows, 1e-3)])
    };
    job.options.autoscaling = Some(Autoscaling::new(1, 100));
    // Ten vCPUs of work need 3 or 4 workers.
    let run = run(&job);
    assert!(run.outcome.works() && (3..=4).contains(&run.workers_final) && run.events.len() < 6, "{:?}", run.events);
}

#[test]
fn a_wave_may_outrun_the_pool_at_its_peak_but_not_on_average() {
    let outcome = |mean: f64| {
        let wave = Traffic::Wave { mean, peak: mean * 2.0, period: Seconds::HOUR };
        run(&Job {
            mode: Mode::Streaming { duration: Seconds::HOUR * 3.0 },
            max_backlog: Seconds::INFINITY,
            ..streaming(Sdk::Go, [traffic(wave, None, 0.0), map(1e-3, 0.0)])
        })
        .outcome
    };
    assert_eq!([7800.0, 8200.0].map(outcome), [Outcome::KeepsUp, Outcome::FallsBehind]);
}

#[test]
fn a_hot_key_pushes_back_to_the_source() {
    let stateful = step(Kind::Map { keys: Some(Keys { hot: vec![0.4], ..Keys::even(1e5) }) }, 1e-3);
    // The pool is large, so that the key has a vCPU to itself.
    let mut job = streaming(Sdk::Go, [stream(5000.0), stateful]);
    job.options.workers = 20;
    let run = run(&job);
    assert_eq!(run.outcome, Outcome::FallsBehind);
    near(run.throughput_per_s, 1000.0 / 0.4, 0.03);
}

#[test]
fn a_window_holds_its_values_and_fires_them_in_a_burst() {
    // A minute's 120,000 values take 15 s of the pool, so the mean value waits about half that.
    let minutely = |rate| {
        streaming(Sdk::Go, [stream(rate), step(group(Keys::even(1e5), Some(Window::Fixed(Seconds::MINUTE))), 1e-3)])
    };
    let answers = answers(&minutely(2000.0));
    near(answers.window_state_peak.0, 120_000.0 * 100.0, 0.01);
    near(answers.latency.mean.0, 7.5, 0.05);
    assert_eq!([7500.0, 8500.0].map(|rate| run(&minutely(rate)).outcome), [Outcome::KeepsUp, Outcome::FallsBehind]);
}

#[test]
fn sliding_windows_repeat_each_value_and_sessions_end_at_gaps() {
    let sliding = group(Keys::even(100.0), Some(Window::Sliding { size: Seconds(180.0), every: Seconds::MINUTE }));
    near(run(&streaming(Sdk::Go, [stream(1000.0), step(sliding, 1e-3)])).cpu_utilization, 3.0 / 8.0, 0.03);
    // Each key sees one value in 100 s, and a value ends its session with chance e^(-gap / 100 s).
    let sessions = combine(Keys::even(1e5), 0.0, Some(Window::Session { gap: Seconds(100.0) }));
    near(
        run(&streaming(Sdk::Go, [stream(1000.0), step(sessions, 0.0), map(1e-2, 0.0)])).cpu_utilization,
        10.0 * (-1f64).exp() / 8.0,
        0.01,
    );
}

#[test]
fn a_throttled_service_fills_every_thread() {
    let holding = Step { memory: Memory { per_instance: Bytes::MB, ..Memory::default() }, ..caller(0.0) };
    let job = Job {
        services: vec![Service { elements_per_s: Some(400.0), ..service(1e-3) }],
        ..streaming(Sdk::Go, [stream(1000.0), holding])
    };
    for job in [exact(&job), job] {
        let run = run(&job);
        near(run.throughput_per_s, 400.0, 0.02);
        near((run.memory.peak - Bytes::GIB) / Bytes::MB, 500.0, 1e-6);
    }
}

#[test]
fn a_poison_element_or_a_thrashing_jvm_stalls_the_job() {
    let mut poisoned = streaming(Sdk::Go, [stream(100.0), Step { failure_rate: 1.0, ..map(1e-3, 0.0) }]);
    poisoned.options.threads = Some(4);
    assert_eq!([cause(&poisoned), cause(&exact(&poisoned))], [Some(Cause::WorkItemFailed); 2]);
    let full = Step { memory: Memory { per_process: Bytes::GIB * 12.0, ..Memory::default() }, ..map(1e-3, 0.0) };
    assert_eq!(cause(&streaming(Sdk::Java, [stream(100.0), full])), Some(Cause::OutOfMemory));
}

#[test]
fn prime_grows_a_streaming_worker_that_runs_out() {
    let mut job = streaming(
        Sdk::Go,
        [
            stream(100.0),
            Step { memory: Memory { per_worker: Bytes::GIB * 17.0, ..Memory::default() }, ..map(1e-3, 0.0) },
        ],
    );
    job.options.vertical_scaling =
        Some(VerticalScaling { min_memory: Bytes::GIB * 6.0, max_memory: Bytes::GIB * 32.0 });
    let run = run(&job);
    assert_eq!((run.outcome, run.oom_kills), (Outcome::KeepsUp, 1));
    near(run.usage.memory_gb_hours, 2.0 * 24.0, 0.01);
}

#[test]
fn a_stream_whose_side_input_is_never_built_stalls() {
    let reader =
        Step { inputs: vec![2], side_inputs: vec![SideInput { from: 1, view: View::Singleton }], ..map(0.0, 0.0) };
    let with = |build: Step| run(&streaming(Sdk::Go, [read(1e4, 100), build, stream(100.0), reader.clone()]));
    let huge = with(Step { memory: Memory { per_process: Bytes::GIB * 500.0, ..Memory::default() }, ..map(1e-3, 0.0) });
    assert_eq!((huge.outcome, huge.failure.unwrap().cause), (Outcome::Stalled, Cause::OutOfMemory));
    assert_eq!(with(Step { failure_rate: 1.0, ..map(1e-3, 0.0) }).outcome, Outcome::Stalled);
    // Two attempts in three fail, which would end a batch job.
    assert_eq!(with(Step { failure_rate: 0.01, ..map(1e-3, 0.0) }).outcome, Outcome::KeepsUp);
}
