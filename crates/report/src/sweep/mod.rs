//! A sweep: its summary, and its report with charts and tables.

mod charts;
mod csv;
mod measure;
mod view;

use std::collections::{BTreeMap, HashSet};

use dfsim_core::{Run, Seconds};
use dfsim_scenario::{Scenario, Set};
use dfsim_study::spread::Spread;
use dfsim_study::sweep::{Point, Sweep, THREADS};
use dfsim_study::target::verdicts;
use dfsim_study::target::{Goal, cost};
use serde::Serialize;

use crate::chart::Chart;
use crate::document::{Block, Document, Table, Tone, Verdict};
use crate::run::spread::chances;
use crate::run::{facts, layout};
use crate::text::{count, number, percent, rate, shell, usd};
use crate::{File, PAGE};
use view::{View, throughput, time, trouble_at};

const FILES: [&str; 4] = [PAGE, "summary.md", "results.csv", "results.json"];

/// What fits on a screen.
pub fn summary(scenario: &Scenario, sweep: &Sweep) -> Document {
    let view = View::new(scenario, sweep);
    let mut document = Document::new(scenario.name(), verdict(&view));
    let (table, note) = table(&view, 48, 20);
    // A terminal is narrow, and in batch the duration says the same.
    let table = if view.streaming { table } else { table.without("Throughput") };
    document.blocks.extend([Block::Table(table), Block::Text(note)]);
    document
}

/// Every file that [`files`] may give.
pub fn file_names() -> Vec<String> {
    crate::file_names(&FILES, &charts::NAMES)
}

pub fn files(scenario: &Scenario, sweep: &Sweep, command: &str) -> Vec<File> {
    let view = View::new(scenario, sweep);
    let charts = charts::charts(&view);
    let texts = || {
        let mut document = Document::new(scenario.name(), verdict(&view));
        document.warn(&sweep.warnings);
        document.section("Curves", [Block::Charts(charts.clone())]);
        if let Some((point, run)) = view.sound().next() {
            let flags = scenario.flags(&sweep.points[point].set);
            let flags = shell(flags.iter().map(String::as_str));
            let flags =
                scenario.terraform(&sweep.points[point].set).iter().fold(flags, |line, more| format!("{line}\n{more}"));
            document.section(
                "The best point",
                [Block::Text(view.name(point)), Block::Code(flags), Block::Facts(facts(run))],
            );
        }
        let (table, note) = table(&view, 300, 200);
        document.section("All points", [Block::Table(table), Block::Text(note)]);
        let markdown = document.markdown();

        let mut seen = HashSet::new();
        let assumptions = sweep.points.iter().flat_map(|point| &point.result).flat_map(|run| &run.assumptions);
        let assumptions = assumptions.filter(|assumed| seen.insert((&assumed.path, &assumed.value)));
        crate::provenance(&mut document, scenario, assumptions, command);
        [File::new(FILES[0], document.html()), File::new(FILES[1], markdown), File::new(FILES[2], csv::csv(&view))]
    };
    let (json, (texts, mut files)) =
        rayon::join(|| File::json(FILES[3], &json(sweep)), || rayon::join(texts, || Chart::files(&charts)));
    files.extend(texts.into_iter().chain([json]));
    files
}

pub fn json(sweep: &Sweep) -> impl Serialize {
    #[derive(Serialize)]
    struct Shown<'a> {
        set: &'a Set,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<&'a Run>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        misses: Option<serde_json::Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        spread: Option<&'a Spread>,
    }
    #[derive(Serialize)]
    struct Json<'a> {
        warnings: &'a [String],
        points: Vec<Shown<'a>>,
    }
    let points = sweep.points.iter().map(|Point { set, result, misses, spread }| Shown {
        set,
        result: result.as_ref().ok(),
        error: result.as_ref().err().map(ToString::to_string),
        misses: (!misses.is_empty()).then(|| crate::answers::json::verdicts(misses)),
        spread: spread.as_ref(),
    });
    Json { warnings: &sweep.warnings, points: points.collect() }
}

/// What the best point had to do.
fn rule(view: &View, point: &Point, run: &Run) -> String {
    let target = view.scenario.with(&point.set).map_or(view.scenario.target(), |scenario| scenario.target());
    let goals: Vec<_> =
        verdicts(&target, run).iter().filter(|verdict| verdict.met).map(crate::words::message).collect();
    let drawn = match point.spread {
        Some(_) => format!("A point had to do so in {} of its replicas too.", percent(target.confidence)),
        None => "That is on the scenario's own figures, with no margin for doubt: `dfsim check` adds that.".into(),
    };
    format!("It {}. {drawn}", goals.join(". It "))
}

fn verdict(view: &View) -> Verdict {
    let figures = |run: &Run| match &run.streaming {
        None => format!("{} for {}", run.duration, usd(cost(run))),
        Some(stream) => format!("{} an hour, at a p99 latency of {}", usd(cost(run)), stream.latency.p99),
    };
    let mut troubles = BTreeMap::<_, u32>::new();
    view.sweep.points.iter().filter_map(trouble_at).for_each(|trouble| *troubles.entry(trouble).or_default() += 1);
    let troubles: Vec<_> = troubles
        .iter()
        .map(|(trouble, &n)| format!("{}: {}", crate::text::lowered(trouble), number(n.into())))
        .collect();
    let all = count(view.sweep.points.len() as f64, "point");
    let troubles = if troubles.is_empty() { String::new() } else { format!(" ({})", troubles.join("; ")) };

    let Some((point, run)) = view.sound().next() else {
        let headline = format!("Nothing works among {all}{troubles}.");
        return Verdict {
            tone: Tone::Bad,
            headline,
            details: vec!["`dfsim explain` looks for fixes outside the sweep.".into()],
        };
    };
    let memory = format!("{} of {}", run.memory.peak, run.memory.limit);
    let mut details = vec![format!("Each VM runs {}, in {memory}.", layout(&run.worker))];
    let Point { misses, spread, .. } = &view.sweep.points[point];
    details.extend(misses.is_empty().then(|| rule(view, &view.sweep.points[point], run)));
    details.extend(misses.iter().map(|miss| format!("But it {}.", crate::words::message(miss))));
    details.extend(spread.iter().map(|spread| format!("Over its replicas, it {}.", chances(spread))));
    // A point that misses the target is named only where all do.
    let rivals = || view.sound().filter(|&(rival, _)| !misses.is_empty() || view.sweep.points[rival].misses.is_empty());
    let speed = |run: &Run| if view.streaming { throughput(run).unwrap_or_default() } else { -time(run) };
    // Of points as good as equal, the cheaper is named.
    let fastest = rivals()
        .reduce(|best, next| if speed(next.1) > speed(best.1) + speed(best.1).abs() * 0.01 { next } else { best });
    details.extend(fastest.filter(|&(fastest, _)| fastest != point).map(|(point, run)| match throughput(run) {
        Some(capacity) if view.streaming => {
            format!("Most capacity: {}: {}, for {}.", view.name(point), rate(capacity), figures(run))
        }
        _ => format!("Fastest: {}: {}.", view.name(point), figures(run)),
    }));
    let (working, meeting) = (view.sound().count(), rivals().count());
    let target =
        if meeting < working { format!(", and meets the target at {}", number(meeting as f64)) } else { String::new() };
    details.push(format!("The job works at {} of {all}{troubles}{target}.", number(working as f64)));
    let (tone, claim) = match (misses.is_empty(), meeting < working) {
        (true, false) => (Tone::Good, "Cheapest"),
        (true, true) => (Tone::Good, "Cheapest that meets the target"),
        (false, _) => (Tone::Warning, "Nothing meets the target. Cheapest that works"),
    };
    Verdict { tone, headline: format!("{claim}: {}: {}.", view.name(point), figures(run)), details }
}

/// What stands against a point, in a word or two.
fn remark(point: &Point) -> String {
    let missed = point.misses.iter().map(|miss| match miss.goal {
        Goal::Works => "fails",
        Goal::Deadline | Goal::MaxLatency => "too slow",
        Goal::MaxBacklog => "too far behind",
        Goal::MaxRecovery => "slow to recover",
        Goal::MaxCost => "too dear",
        Goal::MaxVcpus => "over quota",
        Goal::MemoryHeadroom => "tight on memory",
        Goal::GpuMemory => "tight on GPU memory",
        Goal::Confidence => "too risky",
    });
    match (&point.result, trouble_at(point)) {
        (Err(error), _) => format!("refused: {error}"),
        (_, Some(trouble)) => crate::text::lowered(trouble),
        (_, None) => missed.collect::<Vec<_>>().join(", "),
    }
}

/// Every point in order if there are no more than `most`, and otherwise the `best`; with a note on how to read them.
fn table(view: &View, most: usize, best: usize) -> (Table, String) {
    let points = &view.sweep.points;
    let shown: Vec<_> = if points.len() <= most { (0..points.len()).collect() } else { view.ranked[..best].to_vec() };
    // The option is a column of its own only where it differs from the threads that a VM gets.
    let as_set = |axis: usize, point: &Point| {
        point.result.as_ref().is_ok_and(|run| point.set[axis].as_integer() == Some(run.worker.threads.into()))
    };
    let repeats =
        |axis: usize| view.axes[axis].path == THREADS && shown.iter().all(|&point| as_set(axis, &points[point]));
    let columns: Vec<_> = (0..view.axes.len()).filter(|&axis| !repeats(axis)).collect();
    let axes = columns
        .iter()
        .map(|&axis| &view.axes[axis])
        .map(|axis| if axis.path == THREADS { "Threads set" } else { &axis.label });
    let measures = if view.streaming { ["Capacity", "p99", "Cost/h"] } else { ["Throughput", "Duration", "Cost"] };
    let replicated = points.iter().any(|point| point.spread.is_some());
    let mut head: Vec<_> = axes.chain(["Processes", "Threads/VM", "Memory", "CPU"]).chain(measures).collect();
    let figures = head.len();
    head.extend(replicated.then_some("On target").into_iter().chain([""]));
    let row = |&index: &usize| {
        let (point, places) = (&points[index], view.sweep.places(index));
        let mut row: Vec<_> = columns.iter().map(|&axis| view.axes[axis].names[places[axis]].clone()).collect();
        if let Ok(run @ Run { worker, memory, .. }) = &point.result {
            row.extend([worker.processes.to_string(), worker.threads.to_string()]);
            row.push(format!("{} ({})", memory.needed, percent(memory.needed / memory.limit)));
            if run.failure.is_none() {
                let throughput = throughput(run).map(rate).unwrap_or_default();
                row.extend([percent(run.cpu_utilization), throughput, Seconds(time(run)).to_string(), usd(cost(run))]);
            }
        }
        row.resize(figures, String::new());
        row.extend(
            replicated.then(|| point.spread.as_ref().map(|spread| percent(spread.target_rate)).unwrap_or_default()),
        );
        row.push(
            Some(remark(point)).filter(|remark| !remark.is_empty() || index != view.ranked[0]).unwrap_or("best".into()),
        );
        row
    };
    let mut table = Table::new(head.iter().copied(), shown.iter().map(row));
    let mut note = "Memory is what the fullest VM needs, and its share of the limit.".to_owned();
    let processes = shown.iter().flat_map(|&point| &points[point].result).map(|run| run.worker.processes);
    if let [processes] = Vec::from_iter(HashSet::<u32>::from_iter(processes))[..] {
        table = table.without("Processes");
        note = format!("Each VM runs {}. {note}", count(processes, "process"));
    }
    if shown.len() < points.len() {
        note += &format!(" These are the best {best} points; results.csv has all {}.", number(points.len() as f64));
    }
    (table, note)
}
