//! The crate through its public interface, one file per behaviour.

mod docs;
mod file;
mod flags;
mod gpus;
mod launchers;
mod machines;
mod modules;
mod options;
mod paths;
mod prices;
mod questions;
mod shipped;
mod sinks;
mod streaming;
mod traffic;
mod values;

use dfsim_core::Job;
use dfsim_scenario::{Error, Scenario, Set, parse_set};
use miette::Diagnostic;

const BATCH: &str = r#"
[job]
sdk = "java"
measured_on = "n1"

[[step]]
name = "Read"
kind = "read"
elements = 1000
element_size = "100 B"

[[step]]
name = "Work"
cpu = { mean = "1 ms", cv = 2 }
"#;

/// Sets that make [`BATCH`] stream.
const STREAM: &str = "step.Read.rate=1000/s";

fn parse(text: &str) -> Result<Scenario, Error> {
    Scenario::parse(text, "job.toml", ".")
}

/// [`BATCH`] with more lines, which go on in its last step.
fn batch(more: &str) -> Scenario {
    parse(&format!("{BATCH}{more}")).unwrap()
}

fn set(entries: &[&str]) -> Set {
    entries.iter().map(|entry| parse_set(entry).unwrap()).collect()
}

fn with(entries: &[&str]) -> Scenario {
    batch("").with(&set(entries)).unwrap()
}

fn job(entries: &[&str]) -> Job {
    with(entries).job().unwrap()
}

/// An error's message and help, then the text that it points at.
fn told(error: &Error) -> String {
    let help = error.help().map(|help| help.to_string()).unwrap_or_default();
    let place = error.labels().and_then(|mut labels| labels.next()).map(|label| {
        let contents = error.source_code().unwrap().read_span(label.inner(), 0, 0).unwrap();
        format!("{}:{}: {}", contents.name().unwrap(), contents.line() + 1, String::from_utf8_lossy(contents.data()))
    });
    format!("{error} | {help} | {}", place.unwrap_or_default())
}

#[track_caller]
fn assert_tells<T: std::fmt::Debug>(result: Result<T, Error>, expected: &str) {
    let told = told(&result.expect_err(expected));
    assert!(told.contains(expected), "expected `{expected}` in: {told}");
}

#[track_caller]
fn assert_refused(entries: &[&str], expected: &str) {
    assert_tells(batch("").with(&set(entries)).and_then(|scenario| scenario.job()), expected);
}

#[track_caller]
fn assert_warns(scenario: &Scenario, expected: &str) {
    scenario.job().unwrap();
    let warnings = scenario.warnings().join("\n");
    assert!(warnings.contains(expected), "expected `{expected}` in: {warnings}");
}
