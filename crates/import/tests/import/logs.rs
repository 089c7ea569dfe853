//! Launchers' logs: of any release, cut short, or of a dry run.

use crate::imported;

fn log(stamp: fn(&str) -> String, lines: &[(&str, &str)]) -> String {
    lines.iter().map(|(time, text)| format!("INFO:root:{}: JOB_MESSAGE_BASIC: {text}\n", stamp(time))).collect()
}

const WHOLE: [(&str, &str); 8] = [
    ("00:00", "Worker configuration: n2-standard-2 in europe-west4-b."),
    ("00:05", "Starting 1 workers in europe-west4-b..."),
    ("00:06", "Executing operation In+Clean+By/Write"),
    ("00:50", "Autoscaling: Raised the number of workers to 1 based on the rate of progress."),
    ("04:00", "Finished operation In+Clean+By/Write"),
    ("04:01", "Executing operation By/Read+Split+A+SaveA/GroupByKey/Write+B+SaveB/GroupByKey/Write"),
    ("09:00", "Autoscaling: Resizing worker pool from 1 to 3."),
    ("20:00", "Worker pool stopped. Job finished with status DONE"),
];

#[test]
fn old_and_new_timestamps_read_alike() {
    let old = imported(&[log(|time| format!("2026-06-15T03:{time}.000Z"), &WHOLE).as_bytes()]);
    let new = imported(&[log(|time| format!("2026-06-15 03:{time}+00:00"), &WHOLE).as_bytes()]);
    assert_eq!(old.imported.scenario, new.imported.scenario);
    assert_eq!((new.number("model.boot_time"), new.text("region")), (50.0, "europe-west4".into()));
    assert_eq!(new.scenario.observed().unwrap()[0].workers, Some(3.0));
}

#[test]
fn a_logs_tail_gives_no_start_up_or_duration_and_its_branches_are_guesses() {
    let tail = imported(&[log(|time| format!("2026-06-15T03:{time}Z"), &WHOLE[4..]).as_bytes()]);
    assert!(tail.scenario.get("model.boot_time").is_none() && tail.scenario.observed().unwrap().is_empty());
    assert_eq!(tail.steps()[..3], ["In", "Clean", "By"]);
    assert!(tail.text("step.B.input").contains("Split") && tail.imported.guessed.contains(&"step.B.input".into()));
}

#[test]
fn a_go_dry_run_gives_a_job_whose_size_is_a_guess() {
    let log = r#"2027/01/03 10:00:00 Dry-run: not submitting job!
2027/01/03 10:00:00 components: {
  transforms: { key: "e1" value: { unique_name: "bigquery.Read/Impulse" spec: { urn: "beam:transform:impulse:v1" } outputs: { key: "i0" value: "n1" } } }
  transforms: { key: "e2" value: { unique_name: "bigquery.Read/bigqueryio.queryFn" spec: { urn: "beam:transform:pardo:v1" }
    inputs: { key: "i0" value: "n1" } outputs: { key: "i0" value: "n2" } } }
  transforms: { key: "s1" value: { unique_name: "bigquery.Read" subtransforms: "e1" subtransforms: "e2" } }
  transforms: { key: "e3" value: { unique_name: "main.score" spec: { urn: "beam:transform:pardo:v1" } inputs: { key: "i0" value: "n2" } } }
}
root_transform_ids: "s1"
root_transform_ids: "e3"
2027/01/03 10:00:00 {
  "type": "JOB_TYPE_BATCH", "environment": { "workerPools": [{ "kind": "harness", "machineType": "n2-standard-8" }] }
}
"#;
    let job = imported(&[log.as_bytes()]);
    assert!(job.run.steps.last().unwrap().elements_in > 1e6 && job.text("machine_type") == "n2-standard-8");
    assert!(job.imported.guessed.iter().any(|path| path.ends_with("queryFn.fanout")));
}

#[test]
fn a_streams_modes_region_and_vcpu_time_are_kept() {
    let job = r#"{"type": "JOB_TYPE_STREAMING", "location": "asia-east1", "createTime": "2026-01-01T00:00:00Z", "environment":
        {"streamingMode": "STREAMING_MODE_AT_LEAST_ONCE", "useStreamingEngineResourceBasedBilling": true, "workerPools": [{}]}}"#;
    let metrics = r#"[{"name": {"name": "TotalVcpuTime"}, "scalar": 288000, "updateTime": "2026-01-01T10:00:00Z"}]"#;
    let job = imported(&[job.as_bytes(), metrics.as_bytes()]);
    let options = job.scenario.job().unwrap().options;
    assert!(options.at_least_once && options.engine_units && job.text("region") == "asia-east1");
    assert_eq!(job.scenario.observed().unwrap()[0].vcpu_hours, Some(8.0));
}
