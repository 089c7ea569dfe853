//! Runs side by side, each against the first.

use dfsim_core::{Bytes, Run, Sample, Seconds};
use dfsim_study::compare::{Case, Comparison, Lead};
use dfsim_study::target::{cost, wait};

use super::{figures, labels, plain_value, pool, with_change};
use crate::chart::{Axis, Bar, Chart, Series, Unit};
use crate::document::{Block, Document, Table, Tone, Verdict};
use crate::text::{count, percent, rate, shorten, usd};

pub(super) const CHARTS: [&str; 7] = ["time", "cost", "throughput", "backlog", "memory", "workers", "cpu"];

/// More lines than this cannot be told apart.
const MOST_LINES: usize = 7;

pub fn comparison(comparison: &Comparison) -> Document {
    let (cases, base) = (&comparison.cases, &comparison.cases[0].result);
    let [time, price] = labels(base.streaming.is_some());
    let mut document = Document::new("dfsim compare", verdict(comparison));
    let target = |case: &Case| match case.misses.first() {
        _ if !case.result.outcome.works() => String::new(),
        Some(miss) => crate::words::message(miss),
        None => "met".into(),
    };
    let rows = cases.iter().map(|case| {
        let [time, cost, memory] = figures(&case.result, Some(base));
        vec![case.name.clone(), time, cost, memory, target(case)]
    });
    document.blocks.push(Block::Table(Table::new(["Case", time, price, "Memory", "Target"], rows)));

    let details = cases.iter().map(|Case { name, result: run, .. }| {
        let versus = (base.outcome.works() || base.streaming.is_some()).then_some(base.throughput_per_s);
        let last = match (&run.streaming, run.cost_per_month_usd) {
            (Some(stream), _) => match stream.backlog_clear.filter(|time| *time > Seconds::MINUTE) {
                Some(time) => format!("{}, cleared in {time}", stream.backlog_peak),
                None => stream.backlog_peak.to_string(),
            },
            (None, month) => month.map(usd).unwrap_or_default(),
        };
        let throughput = with_change(
            rate(run.throughput_per_s),
            run.throughput_per_s,
            versus.filter(|_| run.throughput_per_s > 0.0),
        );
        vec![
            name.clone(),
            pool(run, (run.workers_final != run.workers_peak).then_some(run.workers_peak)),
            percent(run.cpu_utilization),
            throughput,
            last,
        ]
    });
    let monthly = cases.iter().all(|case| case.result.cost_per_month_usd.is_some());
    let mut details = Table::new(
        ["Case", "Pool", "CPU", "Throughput", if base.streaming.is_some() { "Furthest behind" } else { "A month" }],
        details,
    );
    if !monthly {
        details.rows.iter_mut().chain([&mut details.head]).for_each(|row| row.truncate(4));
    }
    document.blocks.push(Block::Table(details));

    let shown = |value| Some(plain_value(value)).filter(|value| !value.is_empty()).unwrap_or("default".into());
    let options =
        cases.iter().map(|case| [case.name.clone()].into_iter().chain(case.options.values().map(shown)).collect());
    let head = ["Case"].into_iter().chain(cases[0].options.keys().map(String::as_str));
    let options = Table::new(head, options.filter(|_| !cases[0].options.is_empty()));
    document.section("Options that differ", [Block::Table(options)]);
    let changes = cases.iter().filter_map(|case| {
        let others = case.set.iter().filter(|(path, _)| !case.options.contains_key(*path));
        let set: Vec<_> = others.map(|(path, value)| format!("{path} = {}", plain_value(value))).collect();
        (!set.is_empty()).then(|| format!("{}: {}", case.name, set.join(", ")))
    });
    document.section("What else each variant changes", [Block::List(changes.collect())]);
    document.blocks.push(Block::Charts(charts(cases)));
    document
}

fn verdict(Comparison { cases, fastest, cheapest }: &Comparison) -> Verdict {
    let missing = cases.iter().filter(|case| !case.misses.is_empty()).count();
    let mut details = vec![format!("Each change in per cent is from {}.", cases[0].name)];
    let Some((fastest, cheapest)) = fastest.as_ref().zip(cheapest.as_ref()) else {
        let works = cases.iter().any(|case| case.result.outcome.works());
        let headline = if works { "No case meets its target." } else { "The job works in no case." };
        return Verdict { tone: Tone::Bad, headline: headline.into(), details };
    };
    let failing = cases.iter().filter(|case| !case.result.outcome.works()).count();
    let all = count(cases.len() as f64, "case");
    details.extend((failing > 0).then(|| format!("The job does not work in {failing} of {all}.")));
    details.extend(
        (missing > failing).then(|| format!("It misses its target in {missing} of {all}, and none of those can win.")),
    );
    let shown = |lead: &Lead| figures(&cases[lead.case].result, Some(&cases[0].result));
    let called = |title: &str, lead: &Lead, column: usize| {
        let name = &cases[lead.case].name;
        match lead.too_close_to_call.iter().map(|&other| cases[other].name.as_str()).collect::<Vec<_>>().join(", ") {
            others if others.is_empty() => format!("{title}: {name}, at {}.", shown(lead)[column]),
            others => format!("{title}: too close to call between {name} and {others}."),
        }
    };
    let headline = match fastest == cheapest && fastest.too_close_to_call.is_empty() {
        true => format!(
            "Fastest and cheapest: {}, at {} and {}.",
            cases[fastest.case].name,
            shown(fastest)[0],
            shown(fastest)[1]
        ),
        false => format!("{} {}", called("Fastest", fastest, 0), called("Cheapest", cheapest, 1)),
    };
    Verdict { tone: if missing == 0 { Tone::Good } else { Tone::Warning }, headline, details }
}

fn charts(cases: &[Case]) -> Vec<Chart> {
    let (base, streaming) = (&cases[0].result, cases[0].result.streaming.is_some());
    let bars = |name: &str, label: &str, unit, column: usize, value: fn(&Run) -> f64| {
        let series = cases.iter().enumerate().map(|(row, Case { result: run, .. })| {
            let length = if run.outcome.works() || (streaming && column == 1) { value(run) } else { 0.0 };
            let shown = figures(run, Some(base));
            Series::new("")
                .look(row)
                .bars([Bar::new(row, 0.0, length).label(&shown[if length > 0.0 { column } else { 0 }])])
        });
        let names = Axis::names("", cases.iter().map(|case| shorten(&case.name, 32)));
        Chart::new(name, format!("{label}, by case"), Axis::new(label, unit), names).with_all(series)
    };
    let over_time = |name: &str, label: &str, unit, value: fn(&Sample) -> f64| {
        let lines = cases.iter().take(MOST_LINES).map(|case| {
            Series::new(shorten(&case.name, 32))
                .line(case.result.timeline.iter().map(|sample| (sample.at.0, value(sample))))
        });
        let note = if cases.len() > MOST_LINES {
            format!("The first {MOST_LINES} of {} cases.", cases.len())
        } else {
            String::new()
        };
        let chart = Chart::new(
            name,
            format!("{label} over time"),
            Axis::of_run(
                cases[0].clock.filter(|_| cases.iter().all(|case| case.clock == cases[0].clock)),
                base.overhead,
            ),
            Axis::new(label, unit),
        );
        chart.note(note).with_all(lines)
    };
    let [time, price] = labels(streaming);
    let mut charts =
        vec![bars("time", time, Unit::Time, 0, |run| wait(run).0), bars("cost", price, Unit::Usd, 1, cost)];
    if !base.timeline.is_empty() {
        charts.push(over_time("throughput", "Throughput", Unit::Rate, |sample| sample.throughput_per_s));
        charts.extend(
            streaming.then(|| over_time("backlog", "Backlog", Unit::Time, |&Sample { backlog: Seconds(age), .. }| age)),
        );
        charts.extend([
            over_time("memory", "Memory of the fullest VM", Unit::Size, |sample| {
                sample.memory.into_iter().sum::<Bytes>().0
            }),
            over_time("workers", "Workers", Unit::Count, |sample| sample.workers),
            over_time("cpu", "CPU use", Unit::Share, |sample| sample.cpu_utilization),
        ]);
    }
    charts
}
