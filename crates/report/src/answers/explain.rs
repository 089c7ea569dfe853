//! What limits a job, with the simulated fixes.

use dfsim_core::{Run, Seconds};
use dfsim_study::explain::{Explanation, Fix};
use dfsim_study::target::{Verdict, wait};

use super::{figures, how, labels, missed};
use crate::chart::{Axis, Bar, Chart, Series, Unit};
use crate::document::{Block, Document, Table, Tone};
use crate::text::shorten;
use crate::words::{action, evidence, gist, message, title};

pub(super) const CHART: &str = "fixes";

pub fn explanation(name: &str, explanation: &Explanation) -> Document {
    let base = &explanation.result;
    let mut verdict = crate::run::verdict(base, None);
    if base.outcome.works() && !explanation.misses.is_empty() {
        verdict.tone = Tone::Warning;
        verdict.details.extend(missed(&explanation.misses));
    }
    if explanation.findings.is_empty() {
        verdict.details.push("No limit that was lifted gains much, and nothing stands out as a waste.".into());
    }
    if explanation.findings.iter().any(|finding| !finding.fixes.is_empty()) && base.outcome.works() {
        verdict.details.push("Each change in per cent is from the job as given.".into());
    }
    let mut document = Document::new(format!("{name}: what limits it"), verdict);
    document.blocks.push(Block::Charts(Vec::from_iter(chart(explanation))));

    for (place, finding) in explanation.findings.iter().enumerate() {
        let mut blocks = vec![Block::Text(evidence(&finding.symptom))];
        if finding.symptom.kind.is_memory() {
            blocks.push(Block::Table(crate::run::memory_table(base).at_most(6)));
        }
        blocks.extend(trials(&finding.fixes, finding.cheapest(), &finding.no_help, explanation));
        if finding.fixes.is_empty() {
            blocks.push(Block::Text("No change to the options or the pipeline was found that clearly helps.".into()));
        }
        document.section(format!("{}. {}", place + 1, title(&finding.symptom)), blocks);
    }
    document.section("Together", trials(explanation.together.as_slice(), None, &[], explanation));
    document.blocks.retain(|block| !matches!(block, Block::Charts(charts) if charts.is_empty()));
    document
}

/// A table of the changes that were simulated, then how to make each that helps.
fn trials(fixes: &[Fix], cheapest: Option<usize>, no_help: &[Fix], explanation: &Explanation) -> Vec<Block> {
    let base = &explanation.result;
    let named: Vec<_> = ('A'..).zip(fixes).map(|(letter, fix)| (format!("Fix {letter}"), fix)).collect();
    let is_partial = |run: &Run| base.oom_kills > 0 && run.oom_kills == 0;
    let vain = no_help.iter().map(|fix| (if is_partial(&fix.result) { "Not enough" } else { "No help" }.into(), fix));
    let mark = |place| if fixes.len() > 1 && cheapest == Some(place) { ", cheapest" } else { "" };
    let all = named.iter().enumerate().map(|(place, (name, fix))| (format!("{name}{}", mark(place)), *fix)).chain(vain);
    let clearing = |run: &Run| run.streaming.as_ref()?.backlog_clear.filter(|time| *time > Seconds::MINUTE);
    let shows_clearing = fixes.iter().any(|fix| clearing(&fix.result).is_some());
    let rows = all.map(|(name, Fix { actions, result: run, .. })| {
        let [time, cost, memory] = figures(run, Some(base));
        let cost = if run.outcome.works() { cost } else { String::new() };
        let clears = shows_clearing.then(|| clearing(run).map(|time| time.to_string()).unwrap_or_default());
        [name, actions.iter().map(action).collect::<Vec<_>>().join(". "), time, cost, memory]
            .into_iter()
            .chain(clears)
            .collect()
    });
    let [time, price] = labels(base.streaming.is_some());
    let table = Table::new(
        ["", "Change", time, price, "Memory"].into_iter().chain(shows_clearing.then_some("Catches up in")),
        rows,
    );
    let commands = named.iter().map(|(name, fix)| format!("{name}: {}", how(&fix.set, &fix.flags, &fix.terraform)));
    // A fix is not to blame for a goal that the job already missed.
    let harms = named.iter().flat_map(|(name, fix)| {
        let is_new = |miss: &&Verdict| explanation.misses.iter().all(|old| old.goal != miss.goal);
        fix.misses
            .iter()
            .filter(is_new)
            .map(move |miss| Block::Text(format!("Under {name} the job {}.", message(miss))))
    });
    let is_old = |miss: &Verdict| explanation.misses.iter().any(|old| old.goal == miss.goal);
    let short: Vec<_> = named
        .iter()
        .filter(|(_, fix)| base.outcome.works() && fix.misses.iter().any(is_old))
        .map(|(name, _)| name.as_str())
        .collect();
    let harms = harms.chain(
        (!short.is_empty())
            .then(|| Block::Text(format!("The job still misses its target under {}.", short.join(" and ")))),
    );
    let code = (!fixes.is_empty()).then(|| Block::Code(commands.collect::<Vec<_>>().join("\n")));
    (!table.rows.is_empty()).then_some(Block::Table(table)).into_iter().chain(code).chain(harms).collect()
}

fn chart(explanation: &Explanation) -> Option<Chart> {
    let base = &explanation.result;
    let label = |fix: &Fix| fix.actions.iter().map(gist).collect::<Vec<_>>().join(". ");
    let fixes = explanation.findings.iter().flat_map(|finding| {
        let helping = finding.fixes.iter().map(|fix| (1, label(fix), &fix.result));
        helping.chain(finding.no_help.iter().map(|fix| (2, label(fix), &fix.result)))
    });
    let together = explanation.together.iter().map(|fix| (1, "The best fixes together".into(), &fix.result));
    let rows: Vec<_> = [(0, "As given".into(), base)].into_iter().chain(fixes).chain(together).collect();
    let [time, _] = labels(base.streaming.is_some());
    let series =
        [("As given", 6), ("Helps", 0), ("Does not help", 4)].into_iter().enumerate().map(|(group, (name, look))| {
            let bars = rows.iter().enumerate().filter(|(_, row)| row.0 == group).map(|(row, (_, action, run))| {
                let [shown, cost, _] = figures(run, None);
                let length = if run.outcome.works() { wait(run).0 } else { 0.0 };
                Bar::new(row, 0.0, length).label(format!("{shown}, {cost}")).note(action)
            });
            Series::new(name).bars(bars).look(look)
        });
    let names = Axis::names("", rows.iter().map(|(_, action, _)| shorten(action, 44)));
    let chart = Chart::new(CHART, "What each change gives", Axis::new(time, Unit::Time), names);
    (rows.len() > 1)
        .then(|| chart.note("Every bar is a simulated run.").with_all(series.filter(|series| !series.bars.is_empty())))
}
