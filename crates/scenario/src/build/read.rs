//! A `read` step: files, or traffic.

use std::sync::Arc;

use dfsim_core::{FileFormat, Files, Kind, Seconds, Source, Stream, Traffic};

use super::panes;
use crate::error::Checked;
use crate::field::Field;
use crate::limits::{MAX_ELEMENTS, MAX_RATE};
use crate::node::Node;
use crate::source;
use crate::traffic::Profile;

const BOUNDED: &[&str] = &["files", "format", "initial_splits", "span", "splittable", "reports_progress"];
const UNBOUNDED: &[&str] = &["partitions", "backlog", "late"];

/// `job` is the `[job]` table, where its `scale` applies to this read.
pub(super) fn kind(node: Field, job: Option<Field>, streaming: bool, files: &source::Source) -> Checked<Kind> {
    let rate = node.get("rate");
    if rate.or(node.get("elements")).or(node.get("bytes")).is_none() {
        let example = if streaming { "`rate = \"5000/s\"`" } else { "`elements = 1e6` or `bytes = \"1 TB\"`" };
        return Err(node
            .child("name")
            .problem("the read does not say how much it reads")
            .help(format!("add {example}")));
    }
    let (foreign, this) = if rate.is_some() { (BOUNDED, "with") } else { (UNBOUNDED, "without") };
    if let Some((key, value)) = foreign.iter().find_map(|key| Some((key, node.get(key)?))) {
        return Err(value.key_problem(format!("`{key}` does not apply to a read {this} a `rate`")).help("take it out"));
    }
    let size = node.need("element_size", "\"1 KB\"")?;
    let (factor, scale) = job.map_or((1.0, None), |job| (job.value("scale"), job.get("scale")));
    let within = |amount: f64, limit: f64, what: &str| match amount * factor {
        scaled if scaled <= limit => Ok(scaled),
        scaled => Err(scale.unwrap_or(node).problem(format!("{scaled:.1e} {what} are past the limit of {limit:e}"))),
    };
    if let Some(rate) = rate {
        let traffic = traffic(rate, files, &|rate| within(rate, MAX_RATE, "elements a second"))?;
        let backlog = within(node.value("backlog"), MAX_ELEMENTS, "elements")?.round();
        let late = node.get("late").map(panes::late).transpose()?.filter(|late| late.share > 0.0);
        return Ok(Kind::Stream(Stream { traffic, partitions: node.nonzero("partitions"), backlog, late }));
    }
    let stated = match node.stated::<f64>("bytes") {
        Some(_) if size.as_number() == 0.0 => {
            return Err(size.problem("with `bytes`, `element_size` must be above zero"));
        }
        Some(bytes) => bytes / size.as_number(),
        None => node.child("elements").as_number(),
    };
    let elements = within(stated, MAX_ELEMENTS, "elements")?;
    bounded(node, if elements > 0.0 { elements.round().max(1.0) } else { 0.0 }).map(Kind::Read)
}

fn bounded(node: Field, elements: f64) -> Checked<Source> {
    let files = node.child("files");
    let files = if files.is_list() {
        if files.items().iter().all(|size| size.as_number() == 0.0) {
            return Err(files
                .problem("`files` lists no size above zero")
                .help("write relative sizes, as in [5, 1, 1]"));
        }
        Files::Sized(files.items().iter().map(Node::as_number).collect())
    } else {
        Files::Equal(files.as_number() as u64)
    };
    let compressed = node.value::<FileFormat>("format") == FileFormat::CompressedText;
    let splittable = node.stated("splittable").unwrap_or(!compressed);
    if compressed && splittable {
        let problem = node.child("splittable").problem("a file that is compressed as a whole cannot be split");
        return Err(problem.help("for compression inside Avro or Parquet, write `format = \"snappy\"`"));
    }
    Ok(Source {
        elements,
        files,
        compressed,
        splittable,
        reports_progress: node.value("reports_progress"),
        initial_splits: node.stated("initial_splits").map(|splits: f64| splits as u64),
        span: node.value("span"),
    })
}

fn traffic(node: Field, files: &source::Source, scaled: &dyn Fn(f64) -> Checked<f64>) -> Checked<Traffic> {
    if node.is_list() {
        return steps(node, scaled).map(Traffic::Steps);
    }
    if let Some(profile) = profile(node, files)? {
        let per =
            node.stated("per").map_or_else(|| profile.per.clone().map_err(|problem| problem.at(&node.origin)), Ok)?;
        return profile
            .rates
            .iter()
            .map(|&(at, rate)| Ok((at, scaled(rate / per.0)?)))
            .collect::<Checked<_>>()
            .map(Traffic::Steps);
    }
    let mean = node.need("mean", "\"5000/s\"")?.as_number();
    if node.get("peak").or(node.get("period")).is_none() {
        return Ok(Traffic::Steps(vec![(Seconds::ZERO, scaled(mean)?)]));
    }
    let peak = node.need("peak", "\"8000/s\"")?;
    if !(mean..=2.0 * mean).contains(&peak.as_number()) {
        let problem = peak.problem("a wave's `peak` lies between its `mean` and twice its `mean`");
        return Err(problem.help("for sharper peaks, list the rates: [{ at = \"0 s\", rate = \"1000/s\" }, ...]"));
    }
    Ok(Traffic::Wave { mean: scaled(mean)?, peak: scaled(peak.as_number())?, period: node.value("period") })
}

/// The file that a `rate` names, if it names one.
pub(crate) fn profile(rate: Field, files: &source::Source) -> Checked<Option<Arc<Profile>>> {
    if rate.is_list() || ["file", "csv", "column", "per", "dates"].iter().all(|key| rate.get(key).is_none()) {
        return Ok(None);
    }
    let file = rate.get("csv").map_or_else(|| rate.need("file", "\"traffic.csv\""), Ok)?;
    if let Some(other) = rate.get("file").filter(|_| rate.get("csv").is_some()) {
        return Err(other.key_problem("`file` and `csv` are one key").help("keep one"));
    }
    let profile = files.traffic(file.as_text(), rate.stated("column"), rate.stated("dates"));
    profile.map(Some).map_err(|problem| problem.at(&file.origin))
}

fn steps(list: Field, scaled: &dyn Fn(f64) -> Checked<f64>) -> Checked<Vec<(Seconds, f64)>> {
    let step = |node: Field| {
        Ok((Seconds(node.need("at", "\"0 s\"")?.as_number()), scaled(node.need("rate", "\"1000/s\"")?.as_number())?))
    };
    let mut steps = list.each().map(step).collect::<Checked<Vec<_>>>()?;
    steps.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    match steps.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(pair) => Err(list.problem(format!("`rate` has two entries at {}", pair[0].0)).help("keep one")),
        None if steps.is_empty() => {
            Err(list.problem("`rate` is an empty list").help("write a rate, such as \"5000/s\""))
        }
        None => Ok(steps),
    }
}

pub(super) fn start(traffic: &Traffic) -> Seconds {
    if let Traffic::Steps(steps) = traffic { steps[0].0 } else { Seconds::ZERO }
}
