//! The command, or other launcher, that started a job.

use dfsim_core::Sdk;
use dfsim_scenario::{LaunchOptions, launch_options};

pub(crate) struct Launch {
    pub(super) options: Vec<(&'static str, String)>,
    pub(super) sdk: Option<Sdk>,
    pub(super) warnings: Vec<String>,
}

/// What gives each SDK away, the surest first.
const MARKS: [(Sdk, &[&str]); 3] = [
    (Sdk::Go, &["go run "]),
    (
        Sdk::Java,
        &["mvn ", "gradle", "sbt ", "java -", "BeamRunJava", "-workerMachineType", "-numWorkers", "-maxNumWorkers"],
    ),
    (Sdk::Python, &["python", "BeamRunPython", ".py "]),
];

impl Launch {
    /// None if the text is no launch.
    pub(crate) fn new(text: &str) -> Result<Option<Self>, String> {
        let LaunchOptions { options, warnings } = launch_options(text).map_err(|error| error.to_string())?;
        let sdk = MARKS.iter().find(|(_, marks)| marks.iter().any(|mark| text.contains(mark))).map(|(sdk, _)| *sdk);
        let is_plain_command = sdk.is_some() && text.trim().lines().count() == 1 && text.len() < 2000;
        Ok((!options.is_empty() || is_plain_command).then_some(Self { options, sdk, warnings }))
    }

    /// From the lines of a log that hold a command.
    pub(crate) fn in_log(log: &str) -> Option<Self> {
        let log = log.replace("\r\n", "\n").replace("\\\n", " ");
        let is_command = |line: &&str| {
            ["-runner", "gcloud dataflow ", "achine_type", "achineType"].iter().any(|mark| line.contains(mark))
        };
        let unread = |why| Self {
            options: Vec::new(),
            sdk: None,
            warnings: vec![format!("the log's launch command is left out: {why}")],
        };
        log.lines()
            .filter(is_command)
            .filter(|line| line.len() < 100_000)
            .take(10)
            .find_map(|line| Self::new(line).unwrap_or_else(|why| Some(unread(why))))
    }
}
