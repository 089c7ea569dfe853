use std::collections::BTreeSet;

use serde_json::json;

use crate::{BATCH, STREAMING, Scratch, assert_has, assert_near};

const GRID: &str = r#"machine_type = ["n1-standard-4", "n1-highmem-4"]
number_of_worker_harness_threads = [2, 4, 16]"#;

fn sweeping(scenario: &str, axes: &str) -> Scratch {
    Scratch::new(&format!("{scenario}[sweep]\n{axes}\n"))
}

#[test]
fn points_come_in_order_and_match_single_runs() {
    let scratch = sweeping(BATCH, GRID);
    let points = &scratch.json("sweep job.toml --json")["points"];
    assert_eq!(points[3]["set"], json!({ "machine_type": "n1-highmem-4", "number_of_worker_harness_threads": 2 }));
    let mut single =
        scratch.json("run job.toml --json --set machine_type=n1-highmem-4 --set number_of_worker_harness_threads=2");
    single.as_object_mut().unwrap().remove("warnings");
    assert_eq!(points[3]["result"], single);
    assert_eq!(scratch.list("."), ["job.toml"]);
}

#[test]
fn every_file_is_the_same_for_any_number_of_jobs() {
    let [one, two] = [1, 2].map(|jobs| {
        let scratch = sweeping(BATCH, GRID);
        let mut texts = vec![scratch.stdout(&format!("sweep job.toml --jobs {jobs}"))];
        let files =
            scratch.list("dfsim-out/job").into_iter().filter(|name| !name.ends_with("png") && !name.starts_with('.'));
        texts.extend(
            files.map(|name| scratch.read(&format!("dfsim-out/job/{name}")).replace(&format!("--jobs {jobs}"), "")),
        );
        texts
    });
    assert!(one.len() > 8 && one == two);
}

#[test]
fn a_run_that_is_out_of_memory_is_marked_everywhere() {
    let scratch = sweeping(BATCH, GRID);
    let text = scratch.stdout("sweep job.toml --out out");
    assert!(text.starts_with("Cheapest: n1-standard-4, 4 threads"), "{text}");
    assert_has(&text, &["5 of 6 points (out of memory: 1)", "17 GiB ("]);
    for chart in ["throughput", "duration", "cost"] {
        assert_has(
            &scratch.read(&format!("out/{chart}.svg")),
            &["Out of memory", "n1-highmem-4", "Harness threads per VM"],
        );
    }
    assert_has(&scratch.read("out/results.csv"), &["n1-standard-4,16,failed,out_of_memory,"]);
}

#[test]
fn a_refused_combination_is_an_error_in_its_place() {
    let scratch = sweeping(BATCH, "machine_type = [\"n1-standard-4\", \"c4-standard-4\"]\ndisk_type = [\"pd-ssd\"]");
    let points = &scratch.json("sweep job.toml --json --out out")["points"];
    assert!(points[0]["result"].is_object() && points[0].get("error").is_none());
    assert!(points[1]["error"].is_string() && points[1].get("result").is_none());
    assert_has(&scratch.read("out/duration.svg"), &["refused"]);
}

#[test]
fn a_fault_of_every_point_is_bad_input() {
    assert_has(
        &sweeping(&BATCH.replace(", measured_on = \"n1\"", ""), GRID).refusal("sweep job.toml"),
        &["measured_on"],
    );
}

#[test]
fn with_no_axes_it_sweeps_machines_and_threads_around_the_scenario() {
    let sweep = Scratch::new(BATCH).json("sweep job.toml --json --set number_of_worker_harness_threads=5");
    let values = |path: &str| -> BTreeSet<_> {
        sweep["points"].as_array().unwrap().iter().map(|point| point["set"][path].to_string()).collect()
    };
    assert!(values("machine_type").len() >= 4 && values("machine_type").contains("\"n1-standard-4\""));
    assert!(["2", "4", "5", "8"].iter().all(|threads| values("number_of_worker_harness_threads").contains(*threads)));
}

#[test]
fn capacity_is_what_the_vcpus_can_take_whatever_arrives() {
    let scratch = sweeping(STREAMING, "num_workers = [1, 2, 8]");
    let points = &scratch.json("sweep job.toml --json --out out")["points"];
    for (point, vcpus) in [4.0, 8.0, 32.0].into_iter().enumerate() {
        assert_near(&points[point]["result"]["capacity_per_s"], vcpus / 0.001, 0.03);
    }
    assert_has(&scratch.read("out/throughput.svg"), &["Capacity by workers", "Mean input: 6,000/s"]);
    assert!(scratch.path("out/latency.png").exists() && !scratch.path("out/duration.png").exists());
}

#[test]
fn any_axes_give_charts_that_say_what_they_show() {
    let cases = [
        ("\"step.Work.cpu\" = [\"2 ms\", \"500 us\", \"1 ms\"]", "Duration by step.Work.cpu"),
        ("job.sdk = [\"go\", \"java\"]", "Duration by job.sdk"),
        (
            "job.sdk = [\"go\", \"java\"]\nmachine_type = [\"n2-standard-4\", \"e2-standard-4\"]",
            "machine type and job.sdk",
        ),
        (&format!("{GRID}\nnum_workers = [1, 2]"), "n1-highmem-4, 2 workers"),
        (&format!("{GRID}\nnum_workers = [1, 2, 3, 4, 5, 6]"), "as in the best point"),
        ("num_workers = [3]", "Duration by workers"),
    ];
    for (axes, said) in cases {
        let scratch = sweeping(BATCH, axes);
        scratch.exits("sweep job.toml --out out", 0);
        assert_has(&scratch.read("out/duration.svg").replace('\n', " "), &[said]);
    }
}

#[test]
fn the_best_point_meets_the_target() {
    // A worker takes 10,000 s alone, and start-up makes each further one dearer.
    let scratch = sweeping(BATCH, "num_workers = [1, 2, 5, 10]");
    let first_line = |deadline: &str| {
        let line = format!("sweep job.toml --set 'model.shutdown_time=5 min' --set 'target.deadline={deadline}'");
        scratch.stdout(&line).lines().next().unwrap().to_owned()
    };
    assert_has(&first_line("1 h"), &["Cheapest that meets the target: 5 workers"]);
    assert_has(&first_line("1 min"), &["Nothing meets the target"]);
}

#[test]
fn replicas_put_bands_on_the_curves() {
    let scratch = sweeping(BATCH, "num_workers = [5, 10]\n[uncertain]\n\"step.Work.cpu\" = [\"0.5 ms\", \"2 ms\"]");
    let points = &scratch.json("sweep job.toml --json --replicas 100 --out out")["points"];
    assert_near(&points[1]["spread"]["duration_s"]["p95"], 2000.0, 0.1);
    assert_has(&scratch.read("out/duration.svg"), &["Shaded", "opacity=\"0.14\""]);
    assert_has(&scratch.read("out/results.csv"), &["duration_s_p95"]);
}

#[test]
fn a_set_holds_a_swept_path_under_any_spelling() {
    let scratch = sweeping(BATCH, &format!("{GRID}\nstep.Work.cpu = [\"1 ms\", \"2 ms\"]"));
    let sweep = scratch.json("sweep job.toml --json --set workerMachineType=e2-highmem-4 --set step.Work.cpu=3ms");
    let machines = sweep["points"].as_array().unwrap().iter().map(|point| &point["result"]["worker"]["machine_type"]);
    assert_eq!(machines.collect::<Vec<_>>(), ["e2-highmem-4"; 3]);
}
