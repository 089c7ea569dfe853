//! A running stream, from Cloud Monitoring's series to a fit and its charts.

use serde_json::{Value, json};

use crate::{STREAMING, Scratch, assert_has, assert_near};

/// A point a minute for four hours from 09:00.
fn series(metric: &str, kind: &str, labels: Value, value: impl Fn(u32) -> f64) -> Value {
    let time = |minute: u32| format!("2026-11-27T{:02}:{:02}:00Z", 9 + minute / 60, minute % 60);
    let point = |minute| json!({ "interval": { "startTime": time(minute), "endTime": time(minute + 1) }, "value": { "doubleValue": value(minute) } });
    let points: Vec<_> = (0..240).rev().map(point).collect();
    json!({ "metric": { "type": metric }, "resource": { "labels": labels }, "metricKind": kind, "points": points })
}

#[test]
fn a_stream_is_fitted_to_its_series_and_drawn_by_the_clock() {
    // At 1.5 ms an element, 2,000 and then 4,000 a second keep 3 and then 6 of its 8 vCPUs busy.
    let rate = |minute| if minute < 120 { 2000.0 } else { 4000.0 };
    let scenario = STREAMING.replace("\"6000/s\"", "{ file = 'sent.json' }").replace(", duration = \"1 h\"", "");
    let scratch = Scratch::new(&format!("{scenario}observed = [{{ monitoring = ['cpu.json', 'memory.json'] }}]"));
    let save = |name, series: &[Value]| {
        std::fs::write(scratch.path(name), json!({ "timeSeries": series }).to_string()).unwrap()
    };
    save(
        "sent.json",
        &[series("pubsub.googleapis.com/subscription/sent_message_count", "DELTA", json!({}), |at| rate(at) * 60.0)],
    );
    let cpu = series("dataflow.googleapis.com/job/aggregated_worker_utilization", "GAUGE", json!({}), |at| {
        rate(at) * 1.5e-3 / 8.0
    });
    save("cpu.json", &[cpu]);
    let memory = |vm, gib: f64| {
        series("dataflow.googleapis.com/worker/memory/bytes_used", "GAUGE", json!({ "worker_id": vm }), |_| {
            gib * 1024f64.powi(3)
        })
    };
    save("memory.json", &[memory("a", 5.0), memory("b", 4.0)]);

    let fit = scratch.json("calibrate job.toml --json --write --out fit");
    assert_eq!((&fit["matches"], &fit["advice"]), (&json!(true), &json!([])));
    let run = scratch.json("run job.toml --json --replicas 0 --out run");
    assert_near(&run["cpu_utilization"], 4.5 / 8.0, 0.03);
    assert_near(&run["memory"]["peak_bytes"], 5.0 * 1024f64.powi(3), 0.04);
    assert_has(&scratch.read("fit/cpu.svg"), &["Real", "Fitted", "11:00"]);
    assert_has(&scratch.read("run/throughput.svg"), &["11:00", "Nov 27 2026"]);
}

#[test]
fn an_answer_to_terraform_gives_terraform_arguments() {
    let scratch = Scratch::new(STREAMING);
    std::fs::write(
        scratch.path("main.tf"),
        "resource \"google_dataflow_flex_template_job\" \"j\" {\n num_workers = 1\n}",
    )
    .unwrap();
    assert_has(&scratch.stdout("explain job.toml --options-from main.tf"), &["# In Terraform", "num_workers = "]);
    assert_has(&scratch.refusal("run job.toml --options-from missing.tf"), &["cannot read missing.tf"]);
}
