//! Triggers, late data, state, downtime, updates, and the targets of a stream.

use dfsim_core::*;
use dfsim_scenario::Scenario;

use crate::{STREAM, assert_refused, assert_tells, assert_warns, batch, job, set, with};

const ENGINE: &str = "enable_streaming_engine=true";
const COMBINE: &str = "step.Work.kind=combine";
const WINDOW: &str = "step.Work.window=1 min";
const MINUTE: Seconds = Seconds::MINUTE;

/// A stream on Streaming Engine, with more lines in the file and then these sets.
fn stream(more: &str, sets: &[&str]) -> Scenario {
    batch(more).with(&set(&[&[STREAM, ENGINE], sets].concat())).unwrap()
}

#[test]
fn a_grouping_takes_one_trigger() {
    let panes = "kind = 'combine'\nwindow = '1 h'\ntrigger = { every = '1 min' }\naccumulating = true";
    let triggering = |sets: &[&str]| stream(panes, sets).job().unwrap().steps[1].triggering;
    let early = Triggering { early: Some(Trigger::Every(MINUTE)), accumulating: true, allowed_lateness: Seconds::ZERO };
    assert_eq!(triggering(&[]), early);
    assert_eq!(
        triggering(&["step.Work.trigger.count=1000", "step.Work.allowed_lateness=1 min"]),
        Triggering { early: Some(Trigger::Count(1000.0)), accumulating: true, allowed_lateness: MINUTE }
    );
    assert_eq!(stream(panes, &[]).number("step.Work.allowed_lateness").unwrap().value, Some(0.0));
    assert_warns(&stream(panes, &["step.Work.trigger="]), "`accumulating` changes nothing");
}

#[test]
fn a_trigger_needs_no_window() {
    assert_warns(&stream("", &[COMBINE]), "has no `window`");
    assert_eq!(stream("", &[COMBINE, "step.Work.trigger.every=10 s"]).warnings(), [""; 0]);
}

#[test]
fn late_data_needs_a_window_somewhere_after_it() {
    let late = ["step.Read.late.share=1%", "step.Read.late.by=1 min"];
    let windowed = stream("[[step]]\nname = 'Sum'\nkind = 'combine'\nwindow = '1 min'", &late);
    let Kind::Stream(read) = windowed.job().unwrap().steps.remove(0).kind else { panic!("not a stream") };
    assert_eq!((read.late, windowed.warnings()), (Some(Late { share: 0.01, by: MINUTE }), vec![]));
    assert_warns(&stream("", &late), "step \"Read\" has `late` data, which changes nothing");
}

#[test]
fn state_lasts_for_ever_unless_it_has_a_lifetime() {
    let state = |sets: &[&str]| stream("keys = 1e6\nstate = '100 B'", sets).job().unwrap().steps[1].state;
    assert_eq!(state(&[]), Some(State { size: Bytes(100.0), lifetime: Seconds::INFINITY }));
    assert_eq!(
        state(&["step.Work.state.lifetime=1 min", "step.Work.state=1 KB"]),
        Some(State { size: Bytes(1000.0), lifetime: MINUTE })
    );
}

#[test]
fn a_job_can_be_down_in_either_mode() {
    let down = [Fault::JobDown { at: MINUTE, lasts: Seconds::HOUR }];
    let fault = "fault=[{ at = '1 min', job = 'down', for = '1 h' }]";
    assert_eq!([job(&[fault]).faults, job(&[fault, STREAM]).faults], [down, down]);
    // A set swaps what is down, and keeps for how long.
    assert_eq!(job(&["fault=[{ at = '1 min', service = 'db', for = '1 h' }]", "fault.0.job=down"]).faults, down);
}

const UPDATES: &str = "
    [[update]]
    at = '3 h'
    min_num_workers = 1
    worker_utilization_hint = 0.5
    [[update]]
    at = '1 min'
    min_num_workers = 150
    max_num_workers = 200
";

#[test]
fn updates_come_in_order_of_time_and_lengthen_the_run() {
    let job = stream(UPDATES, &["update.1.min_num_workers=180"]).job().unwrap();
    let raise = Update { at: MINUTE, min_workers: Some(180), max_workers: Some(200), target_cpu: None };
    let lower = Update { at: Seconds::HOUR * 3.0, min_workers: Some(1), max_workers: None, target_cpu: Some(0.5) };
    assert_eq!((job.updates, job.mode), (vec![raise, lower], Mode::Streaming { duration: Seconds::HOUR * 4.0 }));
    assert_warns(&stream(UPDATES, &["job.duration=2 h"]), "the update at 3 h comes after the 2 h");
    assert_warns(&stream(UPDATES, &["update.1.max_num_workers=5000"]), "default quota");
    assert_eq!(stream(UPDATES, &["update="]).job().unwrap().updates, []);
}

#[test]
fn the_floor_stays_under_the_ceiling_after_each_update() {
    // With Streaming Engine the ceiling is 100 by default.
    let raised = stream(UPDATES, &["update.1.max_num_workers="]).job();
    assert_tells(raised, "(150) is above max_num_workers (100) | lower the one or raise the other | job.toml:22: 150");
    let lowered = stream(UPDATES, &["update.0={ at = '3 h', max_num_workers = 149 }"]).job();
    assert_tells(lowered, "after the update at 3 h, min_num_workers (150) is above max_num_workers (149)");
}

#[test]
fn updates_need_an_autoscaler_on_streaming_engine() {
    assert_tells(batch(UPDATES).job(), "this is a batch job | take it out | job.toml:16");
    assert_tells(stream(UPDATES, &["enable_streaming_engine=false"]).job(), "only with Streaming Engine");
    let fixed = stream(UPDATES, &["autoscaling_algorithm=NONE"]);
    assert_warns(&fixed, "[[update]] changes nothing");
    assert_eq!(fixed.job().unwrap().updates, []);
}

#[test]
fn dataflows_own_update_option_is_still_taken() {
    let ways = [
        batch("[options]\nupdate = true"),
        batch("").with_flags(&["--update"]).unwrap(),
        with(&["options.update=true"]),
        with(&["update=true"]),
    ];
    for scenario in ways {
        assert_eq!(scenario.job().unwrap(), job(&[]));
    }
    assert_eq!(batch("[variant.again]\nupdate = true").variants().unwrap().len(), 1);
}

#[test]
fn the_backlog_has_a_limit_unless_latency_has() {
    let limit = |sets: &[&str]| stream("", sets).job().unwrap().max_backlog;
    assert_eq!(limit(&[]), MINUTE * 15.0);
    assert_eq!(limit(&["target.max_latency=1 s"]), Seconds::INFINITY);
    assert_eq!(limit(&["target.max_latency=1 s", "target.max_backlog=1 min"]), MINUTE);
    assert_eq!(stream("", &[]).number("target.max_backlog").unwrap().value, Some(900.0));
    assert_warns(&stream("", &["target.max_recovery=1 h"]), "`max_recovery` tests nothing without a fault");
}

#[test]
fn mistakes_are_named() {
    let cases: &[(&[&str], &str)] = &[
        (&[COMBINE, "step.Work.trigger.count=5"], "`trigger` is for streaming jobs"),
        (&[COMBINE, WINDOW, "step.Work.allowed_lateness=1 s"], "`allowed_lateness` is for streaming jobs"),
        (&["step.Work.keys=5", "step.Work.state=1 B"], "`state` is for streaming jobs"),
        (&["step.Read.late.share=0.1"], "`late` does not apply to a read without a `rate`"),
        (&["target.max_backlog=1 h"], "`max_backlog` is for streaming jobs"),
        (&["target.max_recovery=1 h"], "`max_recovery` is for streaming jobs"),
        (&[STREAM, "step.Work.trigger.count=5"], "`trigger` does not apply to a map step"),
        (&[STREAM, COMBINE, "step.Work.trigger={}"], "does not say when it fires"),
        (&[STREAM, COMBINE, "step.Work.trigger={ every = '1 s', count = 5 }"], "do not go together"),
        (&[STREAM, COMBINE, "step.Work.trigger.every=0 s"], "the least allowed is 1 ms"),
        (&[STREAM, COMBINE, "step.Work.allowed_lateness=1 s"], "`allowed_lateness` needs `window`"),
        (&[STREAM, "step.Read.late.share=0.1"], "`by` is missing"),
        (&[STREAM, "step.Work.state=1 B"], "`state` needs `keys`"),
        (&[STREAM, "step.Work.keys=5", "step.Work.state.lifetime=1 s"], "`size` is missing"),
        (&["fault=[{ at = '1 s', job = 'down' }]"], "`for` is missing"),
        (&["fault=[{ at = '1 s', job = 'up', for = '1 s' }]"], "write one of: down"),
        (&["fault=[{ at = '1 s', job = 'down', service = 'db' }]"], "do not go together"),
        (&["fault=[{ at = '1 s', workers = 1, for = '1 s' }]"], "do not go together"),
        (&[STREAM, ENGINE, "update=[{ at = '1 s' }]"], "the update changes nothing"),
        (&[STREAM, ENGINE, "update=[{ min_num_workers = 2 }]"], "`at` is missing"),
        (&[STREAM, ENGINE, "update=[{ at = '1 s', worker_utilization_hint = 1 }]"], "the most allowed is 0.9"),
    ];
    for (sets, expected) in cases {
        assert_refused(sets, expected);
    }
    let on_files = "[[step]]\nname = 'Table'\nkind = 'read'\nelements = 10\nelement_size = '1 B'
        [[step]]\nname = 'Sum'\ninput = 'Table'\nkind = 'combine'\ntrigger = { count = 5 }";
    assert_tells(stream(on_files, &[]).job(), "no read with a `rate` feeds this one | take it out | job.toml:24");
}
