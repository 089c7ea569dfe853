use crate::{BATCH, STREAMING, Scratch, assert_has, assert_near};

fn stdout(scratch: &Scratch, line: &str, status: i32) -> String {
    String::from_utf8(scratch.exits(line, status).get_output().stdout.clone()).unwrap()
}

#[test]
fn each_printed_fix_can_be_pasted_back() {
    let scratch = Scratch::new(&BATCH.replace("\"Work\"", "\"Bob's step\"").replace("1 GiB", "5 GiB"));
    let text = scratch.stdout("explain job.toml");
    assert_has(&text, &["1. Out of memory in Bob's step", "No help"]);
    let changes: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("  Fix ")?.split_once(": ")).collect();
    assert!(changes.len() >= 3, "{text}");
    for (_, change) in changes {
        let flags = if change.starts_with("--set") { "" } else { "--" };
        assert_eq!(scratch.json(&format!("run job.toml --json {flags} {change}"))["outcome"], "succeeded", "{change}");
    }
}

#[test]
fn plan_prints_flags_or_exits_1() {
    let scratch = Scratch::new(BATCH);
    assert_has(
        &scratch.stdout("plan job.toml --set 'target.deadline=10 min'"),
        &["Use ", "--num_workers=", "the plan"],
    );
    let impossible = "plan job.toml --set 'target.deadline=10 min' --set target.max_vcpus=4";
    assert_has(&stdout(&scratch, impossible, 1), &["No pool", "the deadline is 10 min"]);
}

#[test]
fn answers_do_not_depend_on_the_cores() {
    let scratch = Scratch::new(&BATCH.replace("model = { preset = \"ideal\" }", "target = { deadline = \"20 min\" }"));
    for command in ["explain", "plan", "limit", "sensitivity"] {
        let [one, two] = [1, 2].map(|jobs| scratch.stdout(&format!("{command} job.toml --json --jobs {jobs}")));
        assert!(one == two, "{command}");
    }
}

#[test]
fn limit_scales_the_traffic_and_refuses_what_it_cannot() {
    let scratch = Scratch::new(STREAMING);
    assert_near(&scratch.json("limit job.toml --json")["set"]["job.scale"], 8000.0 / 6000.0, 0.04);
    for path in ["", "job.scale"] {
        let doubled = scratch.json(&format!("limit job.toml {path} --json -- --num_workers=4"));
        assert_near(&doubled["set"]["job.scale"], 16000.0 / 6000.0, 0.04);
    }
    assert_has(&scratch.refusal("limit job.toml step.Wrok.cpu"), &["did you mean `Work`"]);
    assert_has(&scratch.refusal("limit job.toml --until slow"), &["throttled_service"]);
}

#[test]
fn compare_takes_files_or_variants_of_one_mode() {
    let scratch = Scratch::new(BATCH);
    std::fs::write(scratch.path("wide.toml"), BATCH.replace("num_workers = 5", "num_workers = 10")).unwrap();
    std::fs::write(scratch.path("stream.toml"), STREAMING).unwrap();
    let markdown = scratch.stdout("compare job.toml wide.toml --markdown --out out");
    assert_has(&markdown, &["| job |", "| wide |", "(-50%)"]);
    assert!(!markdown.contains(".png") && scratch.read("out/summary.md").contains("(workers.png)"));
    assert_has(&scratch.read("out/workers.svg"), &["job", "wide"]);
    assert_has(&scratch.refusal("compare job.toml"), &["nothing to compare"]);
    assert_has(&scratch.refusal("compare job.toml stream.toml"), &["stream.toml", "no figures in common"]);
}

#[test]
fn check_names_each_miss_and_its_cause() {
    let scratch = Scratch::new(BATCH);
    std::fs::write(scratch.path("behind.toml"), STREAMING.replace("6000/s", "9000/s")).unwrap();
    assert_has(&stdout(&scratch, "check job.toml behind.toml", 1), &["1 of 2", "falls behind", "Short of CPU in Work"]);
    for (target, status) in [("max_vcpus=20", 0), ("max_vcpus=19", 1), ("memory_headroom=0.9", 1), ("max_cost=0.1", 1)]
    {
        scratch.exits(&format!("check job.toml --set target.{target}"), status);
    }
    scratch.refusal("check job.toml missing.toml");
}

#[test]
fn bad_tables_are_refused_at_their_line() {
    let cases = [
        ("plan", "[plan]\nnum_workers = []", "num_workers = []"),
        ("plan", "[plan]\n'step.Wrok.cpu' = ['1 ms']", "did you mean `Work`"),
        ("check", "[uncertain]\n'step.Work.cpu' = ['2 ms', '1 ms']", "inverted"),
        ("sensitivity", "[uncertain]\n'step.Work.cpu' = ['2 ms', '1 ms']", "inverted"),
        ("compare", "[variant.a]\nnum_wrokers = 2", "num_wrokers = 2"),
    ];
    for (command, table, message) in cases {
        assert_has(
            &Scratch::new(&format!("{BATCH}{table}")).refusal(&format!("{command} job.toml")),
            &["job.toml:", message],
        );
    }
}

#[test]
fn warnings_travel_with_every_answer() {
    let scratch =
        Scratch::new(&format!("{BATCH}observed = [{{ duration = '3 h' }}]\nvariant.b = {{ num_workers = 9 }}"));
    for command in ["run", "sweep", "explain", "plan", "limit", "compare", "check", "sensitivity"] {
        let warnings = scratch.json(&format!("{command} job.toml --json"))["warnings"].to_string();
        // It takes 2,000 s.
        assert_has(&warnings, &["19% of a figure of the last observed run"]);
    }
    assert_has(&scratch.stdout("check job.toml --markdown"), &["Warning: the scenario gives"]);
    scratch.stdout("explain job.toml --out out");
    ["out/summary.md", "out/report.html"]
        .iter()
        .for_each(|file| assert_has(&scratch.read(file), &["Warning: the scenario gives"]));
}
