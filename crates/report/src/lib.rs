//! Results as terminal text, charts, HTML, CSV, Markdown and traces.

pub mod answers;
pub mod calibration;
pub mod chart;
pub mod document;
pub mod machines;
pub mod run;
pub mod sweep;
pub mod text;
pub mod trace;
pub mod words;

use dfsim_core::Assumption;
use dfsim_scenario::Scenario;

use document::{Block, Document, Table};

/// The name of a report's page.
pub const PAGE: &str = "report.html";

/// A file for the caller to write: this crate touches no disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl File {
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into() }
    }

    pub fn json(name: &str, value: &impl serde::Serialize) -> Self {
        Self::new(name, serde_json::to_string(value).expect("results have only text for keys") + "\n")
    }
}

/// These files, and both files of each of these charts.
pub fn file_names(files: &[&str], charts: &[&str]) -> Vec<String> {
    let charts = charts.iter().flat_map(|chart| [format!("{chart}.svg"), format!("{chart}.png")]);
    files.iter().map(|&file| file.into()).chain(charts).collect()
}

/// What a scenario has to say before it is run.
pub fn warnings(scenario: &Scenario) -> Vec<String> {
    scenario.warnings().into_iter().chain(contradiction(scenario)).collect()
}

/// The warning for a scenario that is far from its own real run.
pub fn contradiction(scenario: &Scenario) -> Option<String> {
    let found = dfsim_study::doubts::contradiction(scenario)?;
    let name = found.name.map_or("the last observed run".into(), |name| format!("the observed run `{name}`"));
    let share = text::percent(found.ratio);
    Some(format!(
        "the scenario gives {share} of a figure of {name}, so this answer may be as far off. Run `dfsim calibrate` first"
    ))
}

/// Ends a report with what it rests on, and how to make it again.
pub fn provenance<'a>(
    page: &mut Document,
    scenario: &Scenario,
    assumptions: impl IntoIterator<Item = &'a Assumption>,
    command: &str,
) {
    let rows = assumptions
        .into_iter()
        .map(|assumed| vec![assumed.path.clone(), assumed.value.clone(), assumed.meaning.clone()]);
    let table = Table::new(["Path", "Value", "Meaning"], rows).at_most(200);
    if !table.rows.is_empty() {
        let text = "The answer rests on these values, which no source gives. Replace one with --set PATH=VALUE.";
        page.section("Assumptions", [Block::Text(text.into()), Block::Table(table)]);
    }
    let text =
        "Save the scenario below under the name that this command gives it, with any traffic file that it reads.";
    page.section(
        "Reproduce",
        [Block::Text(text.into()), Block::Code(command.into()), Block::Code(scenario.text().into())],
    );
}
