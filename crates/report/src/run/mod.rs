//! One run: its summary, and its report with charts.

mod charts;
mod pipeline;
pub(crate) mod range;
pub(crate) mod spread;
mod streaming;
mod tables;
mod timeline;
mod verdict;

pub use charts::over_time;
pub use streaming::warnings;
pub use tables::memory as memory_table;
pub use verdict::{facts, layout, trouble, verdict};

use dfsim_core::Run;
use dfsim_scenario::Scenario;
use dfsim_study::explain::Explanation;
use dfsim_study::sensitivity::Sensitivity;
use dfsim_study::spread::Spread;
use dfsim_study::target::misses;
use serde::Serialize;

use crate::chart::{Axis, Chart};
use crate::document::{Block, Document, Tone};
use crate::text::shorten;
use crate::{File, PAGE, answers};

const RESULT: &str = "result.json";

/// A stage's number and steps, in a few words: `2. Group → … → Write`.
pub fn stage_name(run: &Run, stage: usize) -> String {
    let steps = match run.stages[stage].steps.as_slice() {
        [] => format!("{} (its shuffle)", shorten(&run.stages[stage].origin_step, 30)),
        [first, _, _, .., last] => [first.as_str(), "…", last].map(|name| shorten(name, 20)).join(" → "),
        steps => steps.iter().map(|name| shorten(name, 45 / steps.len())).collect::<Vec<_>>().join(" → "),
    };
    format!("{}. {steps}", stage + 1)
}

/// A run, and what further runs found out about it.
pub struct Report<'a> {
    pub scenario: &'a Scenario,
    pub run: &'a Run,
    pub spread: Option<&'a Spread>,
    pub sensitivity: Option<&'a Sensitivity>,
}

/// Every file that [`Report::files`] may give.
pub fn file_names() -> Vec<String> {
    crate::file_names(&[PAGE, RESULT], &[&charts::NAMES[..], &answers::SENSITIVITY_CHARTS].concat())
}

impl<'a> Report<'a> {
    pub fn new(scenario: &'a Scenario, run: &'a Run) -> Self {
        Self { scenario, run, spread: None, sensitivity: None }
    }

    /// The result, with the spread and sensitivity among its fields.
    pub fn json(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Json<'a> {
            warnings: Vec<String>,
            #[serde(flatten)]
            run: &'a Run,
            #[serde(skip_serializing_if = "Option::is_none")]
            spread: Option<&'a Spread>,
            #[serde(skip_serializing_if = "Option::is_none")]
            sensitivity: Option<&'a Sensitivity>,
        }
        Json { warnings: self.warnings(), run: self.run, spread: self.spread, sensitivity: self.sensitivity }
    }

    pub fn warnings(&self) -> Vec<String> {
        [crate::warnings(self.scenario), warnings(self.run)].concat()
    }

    /// What fits on a screen.
    pub fn summary(&self) -> Document {
        let mut document = self.opening();
        if self.run.oom_kills > 0 {
            document.section("What filled the VM", [Block::Table(tables::memory(self.run).at_most(8))]);
        }
        let (run, services) = (self.run, tables::services(self.run, self.scenario));
        let tables = [tables::stages(run, 10), tables::pools(run).at_most(10), tables::bill(run), services.at_most(10)];
        document.blocks.extend(tables.into_iter().filter(|table| !table.rows.is_empty()).map(Block::Table));
        // The verdict has the ranges. Their table is for those who asked for replicas.
        if self.sensitivity.is_some() {
            self.add_replicas(&mut document);
        }
        document
    }

    /// The page, the charts and the result, for a run made with [`Detail::ALL`](dfsim_core::Detail::ALL).
    pub fn files(&self, explanation: &Explanation, command: &str) -> Vec<File> {
        let (Self { scenario, run, .. }, mut page) = (self, self.opening());
        page.warn(&self.warnings());
        // The findings stand under one heading here, and their chart is for `explain` to draw.
        let findings =
            answers::explanation(scenario.name(), explanation).blocks.into_iter().filter_map(|block| match block {
                Block::Heading(finding) => Some(Block::Subheading(finding)),
                Block::Charts(_) => None,
                block => Some(block),
            });
        page.section("What limits it", findings);
        self.add_replicas(&mut page);
        let by_the_clock = |chart| Chart { x: Axis::of_run(scenario.clock(), run.overhead), ..chart };
        page.section("Over time", [Block::Charts(over_time(run).into_iter().map(by_the_clock).collect())]);
        let pipeline = Block::Figure(pipeline::figure(run));
        page.section("Stages", [pipeline, Block::Charts(charts::stages(run)), Block::Table(tables::stages(run, 50))]);
        page.section("Pools", [Block::Table(tables::pools(run).at_most(50))]);
        page.section("Threads", [Block::Charts(Vec::from_iter(timeline::chart(run)))]);
        let wall_time = "Wall time is summed over threads, as the Dataflow console shows it.";
        page.section("Steps", [Block::Text(wall_time.into()), Block::Table(tables::steps(run).at_most(50))]);
        page.section("Memory at its peak", [Block::Table(tables::memory(run).at_most(30))]);
        page.section("Services", [Block::Table(tables::services(run, scenario).at_most(50))]);
        let prices =
            format!("For the {} simulated. Prices: {}.", run.duration, scenario.price_basis().unwrap_or_default());
        page.section("The bill", [Block::Table(tables::bill(run)), Block::Text(prices)]);
        page.section("Events", [Block::Table(tables::events(run, 200))]);
        crate::provenance(&mut page, scenario, &run.assumptions, command);

        let (html, mut files) = rayon::join(|| page.html(), || Chart::files(&page.charts()));
        files.extend([File::new(PAGE, html), File::json(RESULT, &self.json())]);
        files
    }

    fn opening(&self) -> Document {
        let (mut verdict, target) = (verdict(self.run, self.spread), self.scenario.target());
        let misses = if self.run.outcome.works() { misses(&target, self.run) } else { Vec::new() };
        verdict.details.extend(misses.iter().map(|miss| format!("But it {}.", crate::words::message(miss))));
        verdict.details.extend(self.spread.into_iter().flat_map(|spread| range::details(self.run, spread)));
        let doubtful = self.spread.is_some_and(|spread| spread.target_rate < target.confidence);
        if verdict.tone == Tone::Good && (doubtful || !misses.is_empty()) {
            verdict.tone = Tone::Warning;
        }
        Document { blocks: vec![Block::Facts(facts(self.run))], ..Document::new(self.scenario.name(), verdict) }
    }

    fn add_replicas(&self, document: &mut Document) {
        if let Some((heading, blocks)) = self.spread.map(|spread| spread::section(spread, self.run.streaming.is_some()))
        {
            document.section(heading, blocks);
        }
        if let Some(found) = self.sensitivity.map(|found| answers::sensitivity(self.scenario.name(), found)) {
            document.section(
                "What moves the answer",
                [Block::Text(found.verdict.headline)].into_iter().chain(found.blocks),
            );
        }
    }
}
