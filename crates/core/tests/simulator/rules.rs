//! Closed forms for the rules of a streaming worker, each held against both ways of running.

use dfsim_core::*;

use crate::jobs::*;

fn stateful(keys: f64, cpu: f64) -> Step {
    step(Kind::Map { keys: Some(Keys::even(keys)) }, cpu)
}

fn threads(stage: &StageRun, seconds: f64) -> f64 {
    stage.thread_time.total().0 / seconds
}

#[test]
fn a_commit_holds_its_key_and_not_its_thread() {
    let committing = |keys| {
        let mut job = lasting(300.0, streaming(Sdk::Go, [stream(1000.0), stateful(keys, 1e-5)]));
        (job.options.threads, job.model.commit_time) = (Some(2), Seconds(0.2));
        job.model.max_bundle_elements = 1.0;
        both_ways(&job)
    };
    // Four threads would commit 20 a second if they waited. A hundred keys commit 500.
    committing(1e6).iter().for_each(|run| near(run.throughput_per_s, 1000.0, 0.02));
    committing(100.0).iter().for_each(|run| near(run.throughput_per_s, 500.0, 0.02));
}

#[test]
fn few_keys_outgrow_the_commit_by_larger_bundles() {
    let mut job = lasting(300.0, streaming(Sdk::Go, [stream(1000.0), stateful(2.0, 0.0)]));
    job.model.commit_time = Seconds(0.1);
    // Each key gets 50 elements during a commit.
    both_ways(&job).iter().for_each(|run| near(run.stages[1].elements / run.stages[1].bundles as f64, 50.0, 0.05));
}

#[test]
fn twenty_keys_keep_at_most_twenty_threads_busy() {
    let slow = Step { wait: Seconds(0.1).into(), ..stateful(20.0, 0.0) };
    for run in both_ways(&lasting(600.0, streaming(Sdk::Go, [stream(300.0), slow]))) {
        near(run.throughput_per_s, 200.0, 0.02);
        near(threads(&run.stages[1], 600.0), 20.0, 0.01);
    }
}

#[test]
fn an_overloaded_pipeline_gets_through_what_its_vcpus_can() {
    // Back-pressure keeps the first stage from working ahead, so 8 vCPUs finish 8 / 40 ms a second.
    let panes = group(Keys::even(1000.0), Some(Window::Fixed(Seconds(10.0))));
    for last in [step(Kind::Reshuffle, 0.03), stateful(1e4, 0.03), step(panes, 0.03)] {
        let job = lasting(2400.0, streaming(Sdk::Go, [stream(400.0), map(0.01, 0.0), last]));
        both_ways(&job).iter().for_each(|run| near(run.throughput_per_s, 200.0, 0.04));
    }
}

#[test]
fn a_failed_bundle_sleeps_on_its_thread() {
    // One attempt in ten fails, so an element sleeps 10 / 9 s in all, and 20 threads finish 18 a second.
    let mut job = lasting(1800.0, streaming(Sdk::Go, [stream(30.0), Step { failure_rate: 0.1, ..map(1e-3, 0.0) }]));
    (job.options.threads, job.model.retry_delay, job.model.max_bundle_elements) = (Some(10), Seconds(10.0), 1.0);
    for run in both_ways(&job) {
        near(run.throughput_per_s, 18.0, 0.05);
        near(run.retries as f64, 2.0 * 1800.0, 0.02);
        assert!(run.cpu_utilization < 0.01 && run.stages[0].thread_time.retry_delay.0 > 19.0 * 1800.0);
        assert_eq!(run.streaming.unwrap().worst.unwrap().cause, BacklogCause::Retries);
    }
}

#[test]
fn callers_that_run_out_of_retries_do_so_at_random() {
    let backoff = Some(Backoff { initial: Seconds(0.02), factor: 1.0, max: Seconds(1.0), retries: 1 });
    let mut job = lasting(600.0, streaming(Sdk::Go, [traffic(steady(100.0), Some(1), 0.0), caller(0.0)]));
    job.services = vec![Service { elements_per_s: Some(50.0), backoff, ..service(0.01) }];
    job.model.max_bundle_elements = 1.0;
    // The quota adds 10 ms a call, which is one rejection in three at 30 ms each. Two in a row fail a call, and an
    // attempt of 20 ms then sleeps for a second: 0.1175 failures, and 0.14 s, for each element.
    let retries = [1, 2, 3].map(|seed| run(&exact(&Job { seed, ..job.clone() })).retries as f64);
    retries.iter().for_each(|&retries| near(retries, 600.0 / 0.14 * 0.1175, 0.1));
    assert!(retries[0] != retries[1] || retries[1] != retries[2]);
    assert!(run(&job).retries > 0);
}

#[test]
fn the_instances_of_a_quiet_stage_make_room_for_another() {
    let heavy = Step { memory: Memory { per_instance: Bytes::MIB * 200.0, ..Memory::default() }, ..map(0.0, 0.1) };
    let burst = |at: f64| traffic(Traffic::Steps(vec![(Seconds(at), 1000.0), (Seconds(at + 60.0), 0.0)]), None, 0.0);
    let job = |sdk| {
        let mut job = lasting(900.0, streaming(sdk, [burst(0.0), heavy.clone(), burst(600.0), heavy.clone()]));
        job.options.threads = Some(if sdk == Sdk::Python { 12 } else { 48 });
        both_ways(&job).map(|run| ((run.memory.needed - Bytes::GIB) / Bytes::MIB / 200.0).round())
    };
    // Python evicts after a minute, and Go never does.
    assert_eq!([job(Sdk::Python), job(Sdk::Go)], [[48.0; 2], [96.0; 2]]);
}

#[test]
fn bundles_that_grow_under_a_backlog_run_out_of_memory() {
    // After the outage, 500 threads each take 160 elements, which is 10 s of the pool; at 400 KB each that is 32 GB.
    let holds = Step { memory: Memory { per_output: Bytes(4e5), ..Memory::default() }, ..caller(5e-4) };
    let mut job = Job { services: vec![service(0.0)], ..lasting(600.0, streaming(Sdk::Go, [stream(1000.0), holds])) };
    job.model.fetch_period = Seconds(0.1);
    assert_eq!(both_ways(&job).map(|run| run.oom_kills), [0, 0]);
    job.faults = vec![Fault::Outage { at: Seconds(60.0), service: 0, lasts: Seconds(300.0) }];
    for run in both_ways(&job) {
        assert!(run.oom_kills > 0);
        near((run.memory.needed - Bytes::GIB).0, 32e9, 0.1);
    }
}

#[test]
fn a_thread_takes_memory() {
    let mut job = lasting(300.0, streaming(Sdk::Go, [stream(2000.0), map(0.0, 1.0)]));
    job.model.thread_memory = Bytes::MIB;
    both_ways(&job).iter().for_each(|run| near((run.memory.peak - Bytes::GIB) / Bytes::MIB, 500.0, 1e-6));
}

#[test]
fn a_stream_waits_for_its_setup_and_the_launch_is_told_apart() {
    let loading = Step { setup_per_process: Seconds(60.0), ..map(0.01, 0.0) };
    for run in both_ways(&lasting(900.0, streaming(Sdk::Go, [stream(200.0), loading]))) {
        let stream = run.streaming.unwrap();
        // The first element is done after the set-up, and before the 15 s that the backlog takes are over.
        assert!((60.0..75.0).contains(&stream.launch.backlog_peak.0), "{stream:?}");
        assert!(stream.latency.p99 < Seconds(0.1) && stream.worst.is_none(), "{stream:?}");
    }
}

#[test]
fn a_thread_that_calls_a_served_model_queues_for_its_interpreter_too() {
    // Half of the CPU is under the one process's lock and half under the model's: a ring of 4 threads keeps each busy
    // 4 / 5 of the time, where the busier alone would allow all of it.
    let served = Step { model_copies: Some(1), ..map(1e-3, 0.0) };
    let mut job = batch(Sdk::Python, [gzip(4e6, 4), map(1e-3, 0.0), served]);
    (job.options.workers, job.options.single_process) = (1, true);
    near(seconds(&job), 4000.0 / 0.8, 0.1);
}

#[test]
fn a_failed_bundle_holds_up_the_other_elements_of_its_key() {
    // Each of 10 partitions fails once in 200 s and sleeps for 10, so 5% of elements wait, and 1% for over 8 s.
    let steps = [traffic(steady(500.0), Some(10), 0.0), Step { failure_rate: 1e-4, ..map(1e-4, 0.0) }];
    let mut job = lasting(1200.0, streaming(Sdk::Go, steps));
    job.model.retry_delay = Seconds(10.0);
    for run in both_ways(&job) {
        let stream = run.streaming.unwrap();
        near(stream.latency.p99.0, 8.0, 0.1);
        assert!(stream.backlog_peak.0 >= 9.9 && stream.latency.p50.0 < 0.1);
    }
}

#[test]
fn a_long_bundle_is_refused_no_more_often_than_a_short_one() {
    // Each bundle makes one call, so the spread of its CPU time cannot move the retries for each element.
    let retries_for_each = |cpu: Cost| {
        let backoff = Some(Backoff { initial: Seconds(1.0), factor: 1.0, max: Seconds(1.0), retries: 1 });
        let mut job = lasting(1200.0, streaming(Sdk::Go, [stream(30.0), Step { cpu, ..caller(0.0) }]));
        job.services = vec![Service { elements_per_s: Some(20.0), backoff, ..service(1e-3) }];
        (job.options.threads, job.model.max_bundle_elements) = (Some(20), 1.0);
        let run = run(&exact(&job));
        run.retries as f64 / run.stages[0].elements
    };
    near(retries_for_each(exponential(0.05)), retries_for_each(Seconds(0.05).into()), 0.05);
}

#[test]
fn a_combine_passes_on_the_back_pressure_of_a_later_stage() {
    // Each element is a session of its own, and the last stage's one key takes 50 a second.
    let sessions = step(combine(Keys::even(1e9), 0.0, Some(Window::Session { gap: Seconds(1.0) })), 1e-5);
    let slow = Step { wait: Seconds(0.02).into(), ..stateful(1.0, 0.0) };
    for run in both_ways(&lasting(1800.0, streaming(Sdk::Go, [stream(200.0), sessions, slow]))) {
        near(run.stages[1].elements / 1800.0, 50.0, 0.05);
    }
}

#[test]
fn what_a_stalled_job_never_finishes_counts_in_its_latency() {
    // Nothing gets through after 100 s. Of all 1000 s of traffic, 1% has waited over 890 s by the end, and half 400 s.
    let mut job =
        Job { services: vec![service(0.0)], ..lasting(1000.0, streaming(Sdk::Go, [stream(100.0), caller(0.0)])) };
    job.faults = vec![Fault::Outage { at: Seconds(100.0), service: 0, lasts: Seconds(5000.0) }];
    for run in both_ways(&job) {
        let latency = run.streaming.unwrap().latency;
        near(latency.p99.0, 890.0, 0.02);
        near(latency.p50.0, 400.0, 0.05);
    }
}

#[test]
fn the_launch_lasts_until_the_backlog_from_a_later_stage_is_gone() {
    // 20 s of set-up leave 20 s of traffic, and a pool with a tenth to spare takes over 150 s more to clear that.
    let loading = Step { setup_per_process: Seconds(20.0), ..stateful(200.0, 0.009) };
    for run in both_ways(&lasting(1200.0, streaming(Sdk::Go, [stream(400.0), map(0.009, 0.0), loading]))) {
        let stream = run.streaming.unwrap();
        assert!(stream.launch.duration > Seconds(120.0) && stream.latency.p99 < Seconds(2.0), "{stream:?}");
    }
}
