//! The real binary, in a scratch folder.

mod answers;
mod browser;
mod capacity;
mod catalogue;
#[cfg(unix)]
mod docs;
mod files;
mod monitoring;
mod random;
mod real_jobs;
mod run;
mod streaming;
mod sweep;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use assert_cmd::assert::{Assert, OutputAssertExt};
use serde_json::Value;

/// 40,000 s of CPU on 20 vCPUs, so 2,000 s. Each thread holds 1 GiB, beside the OS's 1 GiB.
const BATCH: &str = r#"
job = { mode = "batch", sdk = "go", measured_on = "n1" }
model = { preset = "ideal" }
options = { machine_type = "n1-standard-4", num_workers = 5, autoscaling_algorithm = "NONE" }
step = [
    { name = "Read", kind = "read", elements = 40e6, element_size = "100 B", files = 100 },
    { name = "Work", cpu = "1 ms", memory = { per_instance = "1 GiB" } },
]
"#;

/// 8 vCPUs at 1 ms an element can take 8,000 a second.
const STREAMING: &str = r#"
job = { mode = "streaming", sdk = "java", measured_on = "n1", duration = "1 h" }
model = { preset = "ideal" }
options = { machine_type = "n1-standard-4", num_workers = 2, autoscaling_algorithm = "NONE", enable_streaming_engine = true }
step = [{ name = "Read", kind = "read", rate = "6000/s", element_size = "100 B" }, { name = "Work", cpu = "1 ms" }]
"#;

/// A folder that holds `job.toml`.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new(scenario: &str) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        fs::write(scratch.path("job.toml"), scenario).unwrap();
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `line` is split as a shell would.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dfsim"));
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path()).env("NO_COLOR", "1");
        command
    }

    fn exits(&self, line: &str, status: i32) -> Assert {
        self.command(line).output().unwrap().assert().code(status)
    }

    fn stdout(&self, line: &str) -> String {
        String::from_utf8(self.exits(line, 0).get_output().stdout.clone()).unwrap()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.stdout(line)).unwrap()
    }

    /// The message of a command that must turn its input down, and print no answer.
    fn refusal(&self, line: &str) -> String {
        String::from_utf8(self.exits(line, 2).stdout("").get_output().stderr.clone()).unwrap()
    }
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, share: f64) {
    assert!((value.as_f64().unwrap() / expected - 1.0).abs() <= share, "{value} is not near {expected}");
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
