//! The studies that answer a question, on scenarios whose answers can be worked out by hand.

mod explain;
mod fleet;
mod forecast;
mod gpus;
mod incidents;
mod limit;
mod plan;
mod range;
mod streaming;
mod uncertainty;

use dfsim_core::{Detail, Run};
use dfsim_scenario::{Scenario, Set, parse_set};
use dfsim_study::check::{Check, check};

/// 40 million records in 100 files.
const READ: &str = "{ name = 'Read', kind = 'read', elements = 40e6, element_size = '100 B', files = 100 }";
/// After [`READ`], 40,000 s of CPU: 2,000 s on the 20 vCPUs of [`batch`].
const WORK: &str = "{ name = 'Work', cpu = '1 ms' }";
const IDEAL: &str = "model.preset=ideal";

/// A Java job on five n1-standard-4, under `sets` as `--set` takes them.
fn batch(steps: &[&str], sets: &[&str]) -> Scenario {
    let text = format!(
        "job = {{ mode = 'batch', sdk = 'java', measured_on = 'n1' }}
         options = {{ machine_type = 'n1-standard-4', num_workers = 5, autoscaling_algorithm = 'NONE' }}
         step = [{}]",
        steps.join(",\n")
    );
    let set: Set = sets.iter().map(|text| parse_set(text).unwrap()).collect();
    Scenario::parse(&text, "job.toml", ".").unwrap().with(&set).unwrap()
}

/// An hour of traffic at `rate` into two n1-standard-4 on Streaming Engine.
fn streaming(rate: &str, steps: &[&str], sets: &[&str]) -> Scenario {
    let read = format!("{{ name = 'Read', kind = 'read', rate = {rate}, element_size = '100 B' }}");
    let mode = ["job.mode=streaming", "job.duration=1 h", "num_workers=2", "enable_streaming_engine=true"];
    batch(&[&[read.as_str()], steps].concat(), &[&mode, sets].concat())
}

fn run(scenario: &Scenario, set: &Set) -> Run {
    scenario.with(set).unwrap().simulate(Detail::NONE).unwrap()
}

fn checked(scenario: Scenario) -> Check {
    check(&[("job.toml".into(), scenario)], &()).unwrap().checks.remove(0)
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value / expected - 1.0).abs() <= share, "{value} is not within {share} of {expected}");
}
