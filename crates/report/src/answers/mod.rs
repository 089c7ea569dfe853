//! The answers of `explain`, `plan`, `limit`, `compare`, `check`, `fleet`, `forecast` and `sensitivity`, as documents.

mod check;
mod compare;
mod explain;
mod fleet;
mod forecast;
pub mod json;
mod limit;
mod plan;
mod uncertainty;

pub use check::checks;
pub use compare::comparison;
pub use explain::explanation;
pub use fleet::fleet;
pub use forecast::forecast;
pub use limit::limit;
pub use plan::plan;
pub(crate) use uncertainty::CHARTS as SENSITIVITY_CHARTS;
pub use uncertainty::{sensitivity, tornadoes};

use dfsim_core::Run;
use dfsim_scenario::Set;
use dfsim_study::Symptom;
use dfsim_study::target::{Verdict, cost, wait};

use crate::chart::Chart;
use crate::document::{Block, Document};
use crate::text::{count, lowered, percent, plain_value, sentence, shell, usd};
use crate::words::{evidence, message, title};
use crate::{File, PAGE};

const SUMMARY: &str = "summary.md";
const ANSWER: &str = "answer.json";

/// Every file that [`files`] may give.
pub fn file_names() -> Vec<String> {
    let charts = [
        &compare::CHARTS[..],
        &uncertainty::CHARTS,
        &fleet::CHARTS,
        &crate::calibration::CHARTS,
        &[explain::CHART, plan::CHART],
    ]
    .concat();
    crate::file_names(&[PAGE, SUMMARY, ANSWER], &charts)
}

/// An answer as a page, as Markdown and as JSON, with its charts. `page` is the document with its provenance.
pub fn files(document: &Document, page: &Document, answer: &impl serde::Serialize) -> Vec<File> {
    let charts =
        document.blocks.iter().flat_map(|block| if let Block::Charts(charts) = block { &charts[..] } else { &[] });
    let mut files = Chart::files(&charts.cloned().collect::<Vec<_>>());
    files.extend([File::new(PAGE, page.html()), File::new(SUMMARY, document.markdown()), File::json(ANSWER, answer)]);
    files
}

/// Markdown that stands alone, as in a pull request: it links to no chart.
pub fn markdown(document: &Document) -> String {
    let blocks = document.blocks.iter().filter(|block| !matches!(block, Block::Charts(_))).cloned().collect();
    Document { blocks, ..document.clone() }.markdown()
}

fn finding(symptom: &Symptom) -> String {
    format!("{}. {}", title(symptom), evidence(symptom))
}

/// What [`wait`] and [`cost`] are for this kind of job.
fn labels(streaming: bool) -> [&'static str; 2] {
    if streaming { ["p99 latency", "Cost an hour"] } else { ["Duration", "Cost"] }
}

/// `-35%`, `+4%`, `×12`; nothing for no change.
fn change(value: f64, base: f64) -> String {
    match value / base {
        ratio if !ratio.is_finite() || (ratio - 1.0).abs() < 0.005 => String::new(),
        ratio if ratio >= 3.0 => format!("×{}", crate::text::number((ratio * 10.0).round() / 10.0)),
        ratio => format!("{}{}", if ratio > 1.0 { "+" } else { "-" }, percent((ratio - 1.0).abs().max(0.01))),
    }
}

/// `33 min (-35%)`.
fn with_change(shown: impl ToString, value: f64, base: Option<f64>) -> String {
    match base.map(|base| change(value, base)).filter(|change| !change.is_empty()) {
        Some(change) => format!("{} ({change})", shown.to_string()),
        None => shown.to_string(),
    }
}

/// Time, cost and memory, each with its change from a base run that works.
fn figures(run: &Run, base: Option<&Run>) -> [String; 3] {
    let base = base.filter(|base| base.outcome.works() && run.outcome.works());
    let time = match crate::run::trouble(run).filter(|_| !run.outcome.works()) {
        Some(trouble) => lowered(trouble),
        None => with_change(wait(run), wait(run).0, base.map(|base| wait(base).0)),
    };
    [
        time,
        with_change(usd(cost(run)), cost(run), base.map(cost)),
        format!("{} of {}", run.memory.needed, run.memory.limit),
    ]
}

/// `20 × n2-highmem-4, 8 threads`. An autoscaled pool has the `most` workers.
fn pool(run: &Run, most: Option<u32>) -> String {
    let workers = crate::text::number(most.unwrap_or(run.workers_peak).into());
    let workers = if most.is_some() { format!("up to {workers}") } else { workers };
    if run.pools.len() > 1 {
        let types: Vec<_> = run.pools.iter().map(|pool| pool.worker.machine_type.as_str()).collect();
        return format!(
            "{workers} workers in pools of {}, {}",
            types.join(" and "),
            count(run.worker.threads, "thread")
        );
    }
    let single = if run.worker.processes > 1 {
        format!(" in {}", count(run.worker.processes, "process"))
    } else {
        String::new()
    };
    let gpus = run.gpu.map(|gpu| format!(" with {} × {}", run.worker.gpus, gpu.kind)).unwrap_or_default();
    format!("{workers} × {}{gpus}, {}{single}", run.worker.machine_type, count(run.worker.threads, "thread"))
}

fn missed(misses: &[Verdict]) -> Vec<String> {
    misses.iter().map(|miss| sentence(&format!("it {}", message(miss)))).collect()
}

/// How to make a change: Dataflow's flags for its options, and `--set` for the rest, which only dfsim takes.
fn how(set: &Set, flags: &[String], terraform: &Option<String>) -> String {
    let rest =
        set.iter().filter(|(path, _)| path.contains('.')).map(|(path, value)| format!("{path}={}", plain_value(value)));
    let rest: Vec<String> = rest.flat_map(|entry| ["--set".into(), entry]).collect();
    let between = (!rest.is_empty() && !flags.is_empty()).then_some("--");
    let line = shell(rest.iter().map(String::as_str).chain(between).chain(flags.iter().map(String::as_str)));
    let is_taken_out = flags.iter().any(|flag| flag.ends_with('='));
    let line = if is_taken_out { line + "  # in a launch, leave out what is empty here" } else { line };
    terraform.iter().fold(line, |line, arguments| format!("{line}\n{arguments}"))
}
