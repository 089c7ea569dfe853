//! The command, or other launcher, that started a job.

use dfsim_core::Sdk;
use dfsim_scenario::launch_options;

pub(crate) struct Launch {
    pub(super) options: Vec<(&'static str, String)>,
    pub(super) sdk: Option<Sdk>,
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
    /// None if the text sets no pipeline option.
    pub(crate) fn new(text: &str) -> Result<Option<Self>, String> {
        let options = launch_options(text).map_err(|error| error.to_string())?;
        let sdk = MARKS.iter().find(|(_, marks)| marks.iter().any(|mark| text.contains(mark))).map(|(sdk, _)| *sdk);
        Ok((!options.is_empty()).then_some(Self { options, sdk }))
    }

    /// From the lines of a log that hold a command.
    pub(crate) fn in_log(log: &str) -> Option<Self> {
        let log = log.replace("\r\n", "\n").replace("\\\n", " ");
        let is_command = |line: &&str| {
            ["-runner", "gcloud dataflow ", "achine_type", "achineType"].iter().any(|mark| line.contains(mark))
        };
        log.lines()
            .filter(is_command)
            .filter(|line| line.len() < 100_000)
            .take(10)
            .find_map(|line| Self::new(line).ok()?)
    }
}
