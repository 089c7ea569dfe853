//! What the commands that answer a question share: their output as text, JSON, Markdown or a folder.

use std::path::PathBuf;

use dfsim_core::Run;
use dfsim_report::answers;
use dfsim_report::document::Document;
use dfsim_scenario::Scenario;
use miette::Result;
use serde::Serialize;

use crate::args::{Common, command_line};
use crate::files::Folder;
use crate::output;

#[derive(clap::Args)]
struct Answer {
    /// Print the answer as Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Also write a report and charts to this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct OneFile {
    /// The scenario file
    pub(crate) scenario: PathBuf,
    #[command(flatten)]
    answer: Answer,
}

#[derive(clap::Args)]
pub(crate) struct Files {
    /// The scenario files
    #[arg(required = true)]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    answer: Answer,
}

impl OneFile {
    pub(crate) fn open(self) -> Result<(Scenario, Reply)> {
        self.open_with(dfsim_report::warnings)
    }

    pub(crate) fn open_with(self, warnings: fn(&Scenario) -> Vec<String>) -> Result<(Scenario, Reply)> {
        let scenario = self.answer.common.load(&self.scenario)?;
        let reply = self.answer.reply(warnings(&scenario))?;
        Ok((scenario, reply))
    }
}

impl Files {
    /// Each scenario comes with its path, which its warnings name too.
    pub(crate) fn open(self) -> Result<(Vec<(String, Scenario)>, Reply)> {
        let mut warnings = Vec::new();
        let load = |path: &PathBuf| {
            let (label, scenario) = (path.display().to_string(), self.answer.common.load(path)?);
            let place = if self.scenarios.len() > 1 { format!("{label}: ") } else { String::new() };
            warnings.extend(dfsim_report::warnings(&scenario).iter().map(|warning| format!("{place}{warning}")));
            Ok((label, scenario))
        };
        Ok((self.scenarios.iter().map(load).collect::<Result<_>>()?, self.answer.reply(warnings)?))
    }
}

impl Answer {
    /// Checks the folder before the work starts.
    fn reply(self, warnings: Vec<String>) -> Result<Reply> {
        warnings.iter().for_each(|warning| output::warn(warning));
        let folder = self.out.as_deref().map(|out| Folder::claim(out, answers::file_names())).transpose()?;
        Ok(Reply { json: self.common.json, markdown: self.markdown, folder, warnings })
    }
}

/// Where the answer goes.
pub(crate) struct Reply {
    pub(crate) json: bool,
    markdown: bool,
    pub(crate) folder: Option<Folder>,
    warnings: Vec<String>,
}

impl Reply {
    /// Adds those that have not been given yet, each behind the name of its `place`, if it has one.
    pub(crate) fn warn(&mut self, place: &str, warnings: Vec<String>) {
        for warning in warnings {
            if self.warnings.iter().all(|given| !given.ends_with(&warning)) {
                let warning = if place.is_empty() { warning } else { format!("{place}: {warning}") };
                output::warn(&warning);
                self.warnings.push(warning);
            }
        }
    }

    /// The page also lists the assumptions of `run`, and how to make it again from `scenario`.
    pub(crate) fn give(
        mut self,
        answer: &impl Serialize,
        document: &Document,
        scenario: &Scenario,
        run: Option<&Run>,
    ) -> Result<()> {
        self.warn("", run.map(dfsim_report::run::warnings).unwrap_or_default());
        let (answer, mut warned) = (&answers::json::with_warnings(&self.warnings, answer), document.clone());
        warned.warn(&self.warnings);
        match (self.json, self.markdown) {
            (true, _) => output::json(answer)?,
            (_, true) => output::print(&answers::markdown(&warned))?,
            _ => output::print(&document.terminal())?,
        }
        self.folder.map_or(Ok(()), |folder| {
            let mut page = warned.clone();
            dfsim_report::provenance(&mut page, scenario, run.iter().flat_map(|run| &run.assumptions), &command_line());
            folder.write(&answers::files(&warned, &page, answer))
        })
    }
}
