//! Closed forms for triggers, late data and state.

use dfsim_core::*;

use crate::jobs::*;

const MINUTELY: Option<Window> = Some(Window::Fixed(Seconds::MINUTE));

/// 100 values a second on 10 keys, grouped at 1 ms a value, and then 10 ms for each pane.
fn triggered(window: Option<Window>, triggering: Triggering, late: Option<Late>) -> Job {
    let read = Stream { traffic: steady(100.0), partitions: None, backlog: 0.0, late };
    let read = Step { kind: Kind::Stream(read), ..stream(0.0) };
    streaming(Sdk::Go, [read, Step { triggering, ..step(group(Keys::even(10.0), window), 1e-3) }, map(1e-2, 0.0)])
}

fn early(trigger: Trigger, accumulating: bool) -> Triggering {
    Triggering { early: Some(trigger), accumulating, ..Triggering::default() }
}

/// Holds both ways, and the figures for the mean traffic, to so many panes and values a minute for each key.
#[track_caller]
fn each_minute(job: &Job, panes: f64, values: f64) {
    for run in both_ways(job) {
        near(run.steps[1].elements_out * 6.0, panes, 0.01);
        near(run.stages[1].bundles as f64 / 600.0, panes, 0.04);
        near(run.stages[1].elements / 600.0, values, 0.04);
        near(run.stages[1].thread_time.cpu.0 / 600.0, panes * 1e-2 + values * 1e-3, 0.04);
    }
}

#[test]
fn early_panes_divide_a_window_and_accumulating_ones_repeat_it() {
    let every = Trigger::Every(Seconds(10.0));
    each_minute(&triggered(MINUTELY, Triggering::default(), None), 1.0, 600.0);
    each_minute(&triggered(MINUTELY, early(every, false), None), 6.0, 600.0);
    // 100 + 200 + ... + 600.
    each_minute(&triggered(MINUTELY, early(every, true), None), 6.0, 2100.0);
    each_minute(&triggered(None, early(every, false), None), 6.0, 600.0);
}

#[test]
fn a_count_fires_for_each_so_many_values_and_the_close_for_the_rest() {
    // The pane that is open at the close is half full on average.
    each_minute(&triggered(MINUTELY, early(Trigger::Count(50.0), false), None), 11.5 + 1.0, 600.0);
    each_minute(&triggered(None, early(Trigger::Count(50.0), false), None), 12.0, 600.0);
}

#[test]
fn late_data_fires_its_window_again_or_is_dropped() {
    let late = Some(Late { share: 0.01, by: Seconds(300.0) });
    let lenient = Triggering { allowed_lateness: Seconds(600.0), ..Triggering::default() };
    each_minute(&triggered(MINUTELY, lenient, late), 7.0, 600.0);
    // Each of the six late panes has all 595 values so far.
    each_minute(&triggered(MINUTELY, Triggering { accumulating: true, ..lenient }, late), 7.0, 594.0 + 6.0 * 595.0);
    let strict = triggered(MINUTELY, Triggering::default(), late);
    each_minute(&strict, 1.0, 594.0);
    assert_eq!([&strict, &triggered(MINUTELY, lenient, late)].map(|job| answers(job).dropped_late_per_s), [1.0, 0.0]);
    // A value 15 s behind finds its window closed only if it fell in the last quarter.
    near(
        answers(&triggered(MINUTELY, Triggering::default(), Some(Late { share: 0.2, by: Seconds(15.0) })))
            .dropped_late_per_s,
        5.0,
        1e-9,
    );
}

#[test]
fn a_window_holds_what_it_has_not_discarded() {
    let state = |triggering| answers(&triggered(MINUTELY, triggering, None)).window_state_peak.0 / 100.0 / 100.0;
    let (every, allowed_lateness) = (Trigger::Every(Seconds(10.0)), Seconds(300.0));
    // In seconds of traffic.
    near(state(early(every, false)), 10.0, 1e-6);
    near(state(early(every, true)), 60.0, 1e-6);
    near(state(Triggering { allowed_lateness, ..early(every, true) }), 360.0, 1e-6);
}

fn remembering(keys: f64, cache: Bytes) -> Job {
    let state = Some(State { size: Bytes(100.0), lifetime: Seconds(600.0) });
    let mut job =
        streaming(Sdk::Go, [stream(200.0), Step { state, ..step(Kind::Map { keys: Some(Keys::even(keys)) }, 0.0) }]);
    (job.options.cache, job.model.state_read_time) = (Some(CacheSize::Fixed(cache)), Seconds(0.01));
    job
}

#[test]
fn state_is_the_new_keys_of_one_lifetime_and_the_cache_holds_what_fits() {
    // 120,000 ids of 100 B, on two workers.
    for (cache, cached) in [(Bytes::GB, 6e6), (Bytes::MB, 1e6)] {
        let run = run(&remembering(1e12, cache));
        near(run.streaming.unwrap().window_state_peak.0, 12e6, 1e-3);
        near((run.memory.peak - Bytes::GIB).0, cached, 1e-3);
    }
}

#[test]
fn a_key_that_is_not_in_the_cache_blocks_its_thread() {
    // The two caches hold 5,000 of 20,000 keys, so three reads in four miss.
    for (keys, cache, misses) in [(2e4, Bytes(25e4), 0.75), (2e4, Bytes::ZERO, 1.0), (1e12, Bytes::GB, 1.0)] {
        for run in both_ways(&lasting(900.0, remembering(keys, cache))) {
            near(run.stages[1].thread_time.wait.0 / 900.0, 200.0 * 0.01 * misses, 0.02);
        }
    }
    assert!(run(&remembering(1e3, Bytes::GB)).stages[1].thread_time.wait < Seconds(1.0));
}

#[test]
fn batches_that_can_never_fill_are_named() {
    let short = |steps: [Step; 2]| {
        let mut job = streaming(Sdk::Go, steps);
        job.model.fetch_period = Seconds(0.1);
        answers(&job).short_batches.iter().map(|short| (short.cause, short.mean_size.round())).collect::<Vec<_>>()
    };
    let of_500 = |step| Step { batch: Some(Batch { size: 500.0, cpu: Seconds::ZERO }), ..step };
    let keyed = step(Kind::Map { keys: Some(Keys::even(1e9)) }, 0.0);
    assert_eq!(short([stream(1e5), of_500(keyed)]), [(ShortBatchCause::SmallBundles, 1.0)]);
    assert_eq!(short([stream(1e5), of_500(map(0.0, 0.0))]), []);
    let batches = |keys, max_buffering| {
        step(Kind::GroupIntoBatches { keys: Keys::even(keys), batch_size: 500.0, sharded: false, max_buffering }, 0.0)
    };
    assert_eq!(short([stream(100.0), batches(10.0, Some(Seconds(5.0)))]), [(ShortBatchCause::MaxBuffering, 51.0)]);
    assert_eq!(short([stream(100.0), batches(36_000.0, None)]), [(ShortBatchCause::SlowKeys, 11.0)]);
    assert_eq!(short([stream(100.0), batches(10.0, None)]), []);
}

#[test]
fn state_that_outlives_the_run_is_given_at_its_full_size() {
    near(answers(&lasting(60.0, remembering(1e12, Bytes::GB))).window_state_peak.0, 12e6, 1e-3);
}

#[test]
fn a_late_closing_loses_none_of_the_early_panes_values() {
    // The first stage keeps the watermark 5 s behind the clock by which the early panes go.
    let triggering = early(Trigger::Every(Seconds(30.0)), false);
    let window = Step { triggering, ..step(group(Keys::even(100.0), Some(Window::Fixed(Seconds::MINUTE))), 1e-3) };
    let mut job = streaming(Sdk::Go, [stream(20.0), map(0.0, 5.0), window]);
    job.model.max_bundle_elements = 1.0;
    for run in both_ways(&job) {
        near(run.stages[1].elements, 20.0 * 3600.0, 0.02);
    }
}
