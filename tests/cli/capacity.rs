use crate::{BATCH, STREAMING, Scratch, assert_has, assert_near};

#[test]
fn a_fleet_exits_1_when_a_job_misses_and_draws_its_charts() {
    let scratch = Scratch::new(BATCH);
    std::fs::write(scratch.path("stream.toml"), STREAMING).unwrap();
    let answer = scratch.json("fleet job.toml stream.toml --json --out out");
    assert_near(&answer["quota_to_ask"], 28.0, 0.0);
    assert_has(&scratch.read("out/vcpus.svg"), &["job", "stream"]);
    assert_has(&scratch.read("out/report.html"), &["The bill, by job"]);
    scratch.exits("fleet job.toml stream.toml --max-vcpus 20", 1);
    assert_has(&scratch.refusal("fleet job.toml --max-vcpus 0"), &["--max-vcpus"]);
    assert_has(&scratch.refusal("fleet stream.toml --set \"job.starts_at=['1 h', '2 h']\""), &["starts once"]);
}

#[test]
fn a_forecast_names_its_month_and_refuses_a_bare_number() {
    let scratch = Scratch::new(STREAMING);
    // 6,000 × 1.2² is more than 8,000.
    assert_has(
        &scratch.stdout("forecast job.toml --growth 20%/month --months 4 --out out"),
        &["month 2", "--numWorkers="],
    );
    assert!(
        ["cost.svg", "time.png", "memory.svg", "workers.svg"]
            .iter()
            .all(|name| scratch.path("out").join(name).exists())
    );
    assert_has(&scratch.refusal("forecast job.toml --growth 8"), &["8%/month"]);
    assert_has(&scratch.refusal("forecast job.toml --growth 900%/month --months 120"), &["millionfold"]);
}
