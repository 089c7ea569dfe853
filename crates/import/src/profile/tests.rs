//! A made-up profile of Read, Key, Group and Use, whose full-size figures can be worked out by hand.

use dfsim_core::{Emits, Job, Keys, Kind};
use dfsim_scenario::Scenario;
use serde_json::{Value, json};

use crate::{File, Imported, import};

const STEPS: [(&str, &str); 4] = [("Read", "read"), ("Key", "pardo"), ("Group", "group_by_key"), ("Use", "pardo")];

fn pipeline() -> Value {
    let transform = |at: usize| {
        let (name, urn) = STEPS[at];
        let inputs = if at == 0 { json!({}) } else { json!({ "in": STEPS[at - 1].0 }) };
        let spec = json!({ "urn": format!("beam:transform:{urn}:v1") });
        (name.to_owned(), json!({ "uniqueName": name, "spec": spec, "inputs": inputs, "outputs": { "None": name } }))
    };
    let transforms: serde_json::Map<_, _> = (0..STEPS.len()).map(transform).collect();
    json!({ "components": { "transforms": transforms }, "rootTransformIds": STEPS.map(|(name, _)| name) })
}

/// 10,000 elements in 50 KB of files fall on 100 keys, of which 50 were seen once and one holds 40%.
fn profile(size: &str) -> Value {
    let transform = |name: &str, inputs: u32, outputs: u32, cpu: f64| {
        json!({
            "name": name, "inputs": inputs, "outputs": [{ "count": outputs, "element_bytes": 20 }],
            "cpu": { "total_s": cpu }, "wait": { "total_s": 0 }, "bundle_s": 0, "side_input_bytes": 0, "instances": [],
        })
    };
    let collection =
        |name: &str, count: u32| json!({ "transform": name, "tag": "None", "count": count, "element_bytes": 20 });
    let mut transforms =
        [("Read", 1, 10_000, 0.0), ("Key", 10_000, 10_000, 10.0), ("Group", 0, 0, 0.0), ("Use", 100, 100, 4.0)]
            .map(|(name, inputs, outputs, cpu)| transform(name, inputs, outputs, cpu));
    transforms[2]["keys"] = json!({ "values": 10_000, "distinct": 100, "seen_once": 50, "heaviest": [4000, 70, 65] });
    transforms[3]["behind"] = json!({ "grouping": "Group", "cpu_per_value": 0.75, "outputs_per_value": 0 });
    let collections =
        [("Read", 10_000), ("Key", 10_000), ("Group", 100), ("Use", 100)].map(|(it, n)| collection(it, n));
    json!({
        "dfsim_profile": 1, "name": "test", "size": [{ "value": size }], "files": [],
        "sample": {
            "beam": "2.79.0", "reference_s": 11.2e-3, "process_bytes": 150e6, "options": {},
            "transforms": transforms, "collections": collections, "side_inputs": [],
            "stored": [{ "transform": "Read", "files": 1, "bytes": 50_000 }],
        },
    })
}

fn imported(profile: &Value) -> Result<Imported, String> {
    let file = |json: &Value| File { name: "file".into(), bytes: json.to_string().into() };
    import(&[file(profile), file(&pipeline())]).map_err(|error| error.message)
}

fn job(profile: &Value) -> Job {
    Scenario::parse(&imported(profile).unwrap().scenario, "test.toml", ".").unwrap().job().unwrap()
}

fn near(got: f64, expected: f64) -> bool {
    (got / expected - 1.0).abs() < 0.01
}

#[test]
fn every_form_of_size_gives_the_same_input() {
    for size in ["100x", "1e6", "1_000_000", "5 MB", "5mb"] {
        let Kind::Read(source) = &job(&profile(size)).steps[0].kind else { panic!("{size}") };
        assert_eq!(source.elements, 1e6, "{size}");
    }
    assert!(job(&profile("500/s")).is_streaming());
}

#[test]
fn a_size_that_is_unclear_is_refused() {
    for size in ["200M", "0", "-5x", "1,5 TB", "lots", "", "1e30"] {
        assert!(imported(&profile(size)).unwrap_err().contains("is not a size"), "{size}");
    }
    let mut misnamed = profile("1x");
    misnamed["size"][0]["read"] = "Reed".into();
    assert!(imported(&misnamed).unwrap_err().contains("\"Read\""));
}

#[test]
fn keys_grow_by_the_share_seen_once_and_are_a_guess() {
    // Half the keys were seen once, so 100 times the values bring 10 times the keys.
    let Kind::GroupByKey { keys, .. } = &job(&profile("100x")).steps[2].kind else { panic!() };
    assert_eq!(*keys, Keys { count: 1000.0, zipf: None, hot: vec![0.4] });
    let guessed = |size| imported(&profile(size)).unwrap().guessed.contains(&"step.Group.keys.count".into());
    assert_eq!([guessed("100x"), guessed("1x")], [true, false]);
}

#[test]
fn work_that_follows_a_groups_size_is_charged_per_value() {
    let job = job(&profile("100x"));
    assert!(near(job.steps[2].cpu.mean.0, 3.0 / 10_000.0) && near(job.steps[3].cpu.mean.0, 1.0 / 100.0));
}

#[test]
fn a_group_that_is_taken_apart_emits_values() {
    let mut profile = profile("100x");
    profile["sample"]["transforms"][3]["behind"]["outputs_per_value"] = 1.into();
    profile["sample"]["collections"][3]["count"] = 5000.into();
    let job = job(&profile);
    assert!(matches!(job.steps[2].kind, Kind::GroupByKey { emits: Emits::Values, .. }));
    assert!(near(job.steps[3].cpu.mean.0, 4.0 / 10_000.0) && job.steps[3].fanout == 0.5);
}

#[test]
fn what_only_the_first_instance_needed_is_per_process() {
    let instance = |seconds: f64, bytes: f64| json!({ "setup_s": seconds, "warm_up_s": 0, "setup_bytes": bytes, "kept_bytes": 0, "working_bytes": 0 });
    let mut profile = profile("1x");
    profile["sample"]["transforms"][1]["instances"] = json!([instance(12.0, 900e6), instance(2.0, 100e6)]);
    let step = &job(&profile).steps[1];
    assert_eq!([step.memory.per_process.0, step.memory.per_instance.0], [800e6, 100e6]);
    assert_eq!([step.setup_per_process.0, step.setup_per_instance.0], [10.0, 2.0]);
}

#[test]
fn a_computer_half_as_fast_as_the_anchor_is_in_doubt_unless_stated() {
    let mut profile = profile("1x");
    assert!(near(job(&profile).measured_speed, 1.5));
    assert!(imported(&profile).unwrap().scenario.contains("[uncertain]\n\"job.measured_speed\" = [1, 2.25]"));
    profile["speed"] = 2.into();
    assert!(job(&profile).measured_speed == 2.0 && !imported(&profile).unwrap().scenario.contains("[uncertain]"));
}

#[test]
fn the_fitted_exponent_gives_the_first_key_its_share() {
    for exponent in [0.5, 1.0, 1.3] {
        let total: f64 = (1..=100_000).map(|rank| f64::from(rank).powf(-exponent)).sum();
        assert!(near(super::keys::zipf_exponent(1e5, 1.0 / total), exponent));
    }
}
