use std::process::Stdio;

use serde_json::Value;

use crate::{BATCH, STREAMING, Scratch, assert_has, assert_near};

#[test]
fn the_answer_comes_first_and_the_layout_is_spelled_out() {
    let text = Scratch::new(BATCH).stdout("run job.toml --set job.sdk=python --set number_of_worker_harness_threads=8");
    assert!(text.starts_with("Succeeds in 3"), "{text}");
    assert_has(&text, &["4 processes × 2 threads = 8 threads", "9 GiB of 15 GiB"]);
}

#[test]
fn running_out_of_memory_is_an_answer_that_says_what_filled_the_vm() {
    let text = Scratch::new(BATCH).stdout("run job.toml --set 'step.Work.memory.per_instance=5 GiB'");
    assert_has(&text, &["out of memory", "needs 21 GiB", "What filled the VM", "Per DoFn instance  Work"]);
}

#[test]
fn a_streaming_verdict_always_shows_the_backlog() {
    for (scale, verdict) in [(1, "Keeps up with 6,000/s"), (2, "Falls behind")] {
        let text = Scratch::new(STREAMING).stdout(&format!("run job.toml --set job.scale={scale}"));
        assert_has(&text, &[verdict, "Backlog at the end: ", "Furthest behind: "]);
    }
}

#[test]
fn flags_override_the_file_and_sets_override_both() {
    let scratch = Scratch::new(BATCH);
    assert_near(&scratch.json("run job.toml --json -- --numWorkers=10")["duration_s"], 1000.0, 0.04);
    let both = scratch.json("run job.toml --json --set num_workers=1 --set num_workers=2 -- --numWorkers=10");
    assert_eq!(both["workers_peak"], 2);
}

#[test]
fn warnings_stay_out_of_the_data() {
    let done = Scratch::new(BATCH).exits("run job.toml --json -- --my_table=orders", 0);
    assert!(serde_json::from_slice::<Value>(&done.get_output().stdout).is_ok());
    assert_has(&String::from_utf8_lossy(&done.get_output().stderr), &["warning:", "my_table"]);
}

#[test]
fn bad_input_is_located() {
    assert_has(&Scratch::new(&BATCH.replace("cpu =", "cpus =")).refusal("run job.toml"), &["job.toml:7:", "`cpu`"]);
    assert_has(&Scratch::new(BATCH).refusal("run absent.toml"), &["absent.toml"]);
    assert_has(&Scratch::new(BATCH).refusal("run job.toml --set num_workers"), &["PATH=VALUE"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let scratch = Scratch::new(BATCH);
    for line in ["run job.toml", "run job.toml --json", "machines", "schema", "init", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let done = scratch.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(done.status.success() && done.stderr.is_empty(), "{line}: {done:?}");
    }
}

#[test]
fn the_report_changes_nothing_in_the_result() {
    for scenario in [BATCH, STREAMING] {
        let scratch = Scratch::new(scenario);
        let plain = scratch.json("run job.toml --json");
        assert_eq!(scratch.json("run job.toml --json --out out"), plain);
        assert_eq!(serde_json::from_str::<Value>(&scratch.read("out/result.json")).unwrap(), plain);
        assert_has(&scratch.read("out/memory.svg"), &["by scope", "Memory (GiB)", "OS and SDK"]);
        assert_has(
            &scratch.read("out/report.html"),
            &["The bill", "dfsim run job.toml --json --out out", "measured_on"],
        );
    }
}

#[test]
fn a_trace_has_a_track_for_each_thread_on_which_nothing_overlaps() {
    let scratch = Scratch::new(BATCH);
    scratch.exits("run job.toml --trace trace.json", 0);
    let trace: Value = serde_json::from_str(&scratch.read("trace.json")).unwrap();
    let bundles =
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X" && event["pid"] != 0);
    let mut slices: Vec<_> =
        bundles.map(|event| ["pid", "tid", "ts", "dur"].map(|key| event[key].as_i64().unwrap())).collect();
    slices.sort_unstable();
    let tracks: Vec<_> = slices.chunk_by(|a, b| a[..2] == b[..2]).collect();
    assert_eq!(tracks.len(), 20);
    assert!(tracks.iter().flat_map(|track| track.windows(2)).all(|pair| pair[0][2] + pair[0][3] <= pair[1][2]));
    assert_near(&slices.iter().map(|slice| slice[3]).sum::<i64>().into(), 40_000e6, 0.01);
}

#[test]
fn the_report_of_a_huge_job_stays_small() {
    let stage = |i| format!("{{ name = \"Step {i}\", cpu = \"1 ms\", reshuffle_after = {} }},\n", i % 40 == 0);
    let steps = BATCH.replace("\n]", &format!("\n{}]", (0..2000).map(stage).collect::<String>()));
    for (scenario, sets) in [(BATCH, "--set num_workers=4000 --set job.scale=1000"), (&steps, "")] {
        let scratch = Scratch::new(scenario);
        scratch.exits(&format!("run job.toml --out out --trace trace.json {sets}"), 0);
        assert!(scratch.read("out/report.html").len() < 1_000_000);
        assert!(scratch.read("trace.json").len() < 30_000_000);
    }
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let scratch = Scratch::new(&BATCH.replace("\"Work\"", r#""W\u001b]0;x\u0007""#));
    for line in ["run job.toml", "run job.toml --set step.V.cpu=1ms", "run job.toml --set 'a\x1b]0;x\x07=1'"] {
        let done = scratch.command(line).env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1").output().unwrap();
        assert!(![done.stdout, done.stderr].concat().contains(&7), "{line}");
    }
}

#[test]
fn a_missed_target_is_part_of_the_verdict() {
    let text = Scratch::new(BATCH).stdout("run job.toml --set 'target.deadline=20 min'");
    assert_has(text.lines().nth(1).unwrap(), &["But it takes 33 min", "deadline is 20 min"]);
}

#[test]
fn replicas_give_the_chances_and_what_to_measure() {
    // The median of the interval is 1 ms, which takes 2,000 s: half of the draws are later.
    let doubts = "[uncertain]\n\"step.Work.cpu\" = [\"0.5 ms\", \"2 ms\"]\n[target]\ndeadline = \"2000 s\"";
    let scratch = Scratch::new(&format!("{BATCH}{doubts}"));
    let spread = &scratch.json("run job.toml --json --replicas 100 --out out")["spread"];
    assert_near(&spread["late_rate"], 0.5, 0.1);
    assert_near(&spread["duration_s"]["p95"], 4000.0, 0.1);
    assert_has(&scratch.read("out/sensitivity-time.svg"), &["step.Work.cpu"]);
    assert_has(
        &scratch.stdout("run job.toml --replicas 20"),
        &["runs out of memory in 0%", "Measure step.Work.cpu next"],
    );
    assert!(scratch.json("run job.toml --json --replicas 0").get("spread").is_none());
    assert_has(&scratch.refusal("run job.toml --replicas 100001"), &["--replicas"]);
}

#[test]
fn the_report_says_what_limits_the_job() {
    let scratch = Scratch::new(&BATCH.replace("files = 100", "format = \"gzip\""));
    scratch.exits("run job.toml --out out", 0);
    assert_has(
        &scratch.read("out/report.html"),
        &["What limits it", "cannot be split", "step.Read.reshuffle_after=true"],
    );
}

#[test]
fn the_answer_has_a_range_and_names_the_cliff_that_it_straddles() {
    let scratch = Scratch::new(BATCH);
    let first_line = |line: &str| scratch.stdout(line).lines().next().unwrap().to_owned();
    assert_has(&first_line("run job.toml --set model="), &["Succeeds in ", " min to ", " to $"]);
    assert!(!first_line("run job.toml --set model= --replicas 0").contains(" to "));
    // Four copies and the OS fill 15 GiB at 3.5 GiB each.
    std::fs::write(
        scratch.path("tight.toml"),
        format!("guessed = ['step.Work.memory.per_instance']\n{}", BATCH.replace("1 GiB", "3 GiB")),
    )
    .unwrap();
    assert_has(
        &scratch.stdout("run tight.toml --set model="),
        &["on the edge of its memory", "measure step.Work.memory.per_instance"],
    );
}

#[test]
fn a_jvm_that_idles_with_a_full_heap_thrashes_only_once_it_works_again() {
    let job = "job = { sdk = 'java', measured_on = 'n2', seed = 81 }
        options = { machine_type = 'n2-standard-16', max_num_workers = 14 }
        service.api = { latency = { mean = '3 ms', cv = 1 }, backoff = { initial = '1 s', retries = 20 } }
        step = [
            { name = 'Read', kind = 'read', element_size = '1073 B', elements = 115628831, files = 796 },
            { name = 'Work', cpu = { mean = '324 us', cv = 1 }, service = 'api', batch_size = 14, memory = { per_instance = '22 MiB', per_process = '40 GiB' } },
            { name = 'Group', cpu = '20 us', keys = { count = 38521, hot = [0.005] } },
            { name = 'Write', kind = 'write', shards = 70 },
        ]";
    // 40 GiB is 89% of a heap of 44.8 GiB.
    assert!(Scratch::new(job).json("run job.toml --json")["oom_kills"].as_u64().unwrap() > 0);
}
