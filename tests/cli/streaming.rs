//! A stream's verdict, targets and warnings, from the file to the terminal.

use crate::{STREAMING, Scratch, assert_has, assert_near};

#[test]
fn an_hour_behind_is_not_keeping_up() {
    // Twice what the pool can do, for an hour: the last element waits for another hour.
    let burst = "[{ at = '0 s', rate = '1000/s' }, { at = '1 h', rate = '16000/s' }, { at = '2 h', rate = '1000/s' }]";
    let scratch = Scratch::new(&STREAMING.replace("\"6000/s\"", burst));
    let result = scratch.json("run job.toml --json");
    assert_near(&result["worst_in_own_traffic"]["backlog_s"], 3600.0, 0.03);
    assert_near(&result["worst_in_own_traffic"]["at_s"], 3.0 * 3600.0, 0.03);
    for (sets, status) in [("", 1), ("--set 'target.max_backlog=2 h'", 0)] {
        let text = scratch.stdout(&format!("run job.toml {sets}"));
        assert!(text.starts_with("Falls behind by"), "{text}");
        assert_has(&text, &["catches up later", "past the 1 h simulated", "the pool cannot grow"]);
        let checked = scratch.exits(&format!("check job.toml {sets}"), status);
        assert_has(&String::from_utf8_lossy(&checked.get_output().stdout), &["`target.max_backlog` sets"]);
    }
}

#[test]
fn recovery_from_downtime_is_a_target() {
    // 10 min at 6,000/s, cleared with 2,000/s to spare.
    let scratch = Scratch::new(&format!("{STREAMING}fault = [{{ at = '10 min', job = 'down', for = '10 min' }}]"));
    assert_near(&scratch.json("run job.toml --json")["recovery_s"], 1800.0, 0.05);
    assert_has(&scratch.stdout("run job.toml"), &["Keeps up", "because the job is down", "after a fault ends"]);
    scratch.exits("check job.toml --set 'target.max_recovery=35 min'", 0);
    scratch.exits("check job.toml --set 'target.max_recovery=25 min'", 1);
}

#[test]
fn a_window_is_named_in_the_headline_and_drops_late_data() {
    let sets = "--set step.Work.kind=combine --set step.Work.keys=1000 --set 'step.Work.window=1 min' \
                --set 'step.Work.cpu=10 us' --set 'step.Read.late={ share = 0.01, by = \"5 min\" }'";
    let text = Scratch::new(STREAMING).stdout(&format!("run job.toml {sets}"));
    assert_has(text.lines().next().unwrap(), &["from a window's close"]);
    assert_has(&text, &["60/s dropped"]);
}

#[test]
fn batches_that_never_fill_are_a_warning_and_in_the_report() {
    // A key gets 6 elements a second.
    let batches = "kind = 'group_into_batches', keys = 1000, batch_size = 500, max_buffering = '2 s'";
    let scratch = Scratch::new(&STREAMING.replace("cpu = \"1 ms\"", batches));
    let done = scratch.exits("run job.toml --json --out out", 0);
    assert_has(&String::from_utf8_lossy(&done.get_output().stderr), &["warning:", "never fill", "`max_buffering`"]);
    assert_has(&scratch.read("out/report.html"), &["never fill"]);
}

#[test]
fn a_bad_update_is_located() {
    let update = "update = [{ at = '10 min', min_num_workers = 200 }]";
    let scratch = Scratch::new(&format!("{STREAMING}{update}").replace("NONE", "THROUGHPUT_BASED"));
    assert_has(&scratch.refusal("run job.toml"), &["job.toml:6:", "above max_num_workers (100)"]);
}
