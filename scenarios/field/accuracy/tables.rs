//! The scores, as Markdown.

use dfsim::core::{Detail, Seconds};
use dfsim::report::document::Table;
use dfsim::report::text::{number, rate, usd};
use dfsim::study::calibrate::Measure;
use dfsim::study::range::range;
use dfsim::study::spread::{Band, Spread};
use miette::Result;
use rayon::prelude::*;

use crate::case::Case;
use crate::left_out;

/// The kinds of figure, each with its goal.
const KINDS: [(&str, &str); 4] = [("Time", "10%"), ("Rate", "10%"), ("Cost and vCPU time", "10%"), ("Workers", "20%")];

/// One published figure.
struct Score {
    case: String,
    run: String,
    measure: Measure,
    published: f64,
    /// Predicted over published, less 1: as fitted, and with its source left out.
    errors: [f64; 2],
    band: Option<Band>,
}

pub(crate) struct Scores {
    all: Vec<Score>,
    /// The rows of the cases that have no figures, only variants from the slowest to the fastest.
    orders: Vec<Vec<String>>,
}

impl Scores {
    pub(crate) fn of(cases: &[Case]) -> Result<Self> {
        let (ordered, measured): (Vec<_>, Vec<_>) =
            cases.iter().partition(|case| case.scenario.get("observed").is_none());
        let all = measured.par_iter().map(|case| score(case, cases)).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            all: all.into_iter().flatten().collect(),
            orders: ordered.into_iter().map(order).collect::<Result<_>>()?,
        })
    }

    fn of_kind(&self, kind: usize) -> Vec<&Score> {
        self.all.iter().filter(|score| score.kind() == kind).collect()
    }

    pub(crate) fn headline(&self) -> String {
        let [time, rate, cost, workers] = [0, 1, 2, 3].map(|kind| mean_error(&self.of_kind(kind), 1));
        let all: Vec<_> = self.all.iter().collect();
        format!(
            "- **Published Dataflow jobs:** over {} figures, each with its source left out of the model, the mean error is {time} in\n  \
             time, {rate} in rate, {cost} in cost and {workers} in workers. The ranges hold {} of the figures.",
            all.len(),
            coverage(&all, 1)
        )
    }

    pub(crate) fn tables(&self) -> String {
        let summary = |name: &str, scores: &[&Score]| {
            let errors = [mean_error(scores, 0), mean_error(scores, 1)];
            let median = percent(median(scores.iter().map(|score| score.errors[1].abs())));
            let width = format!("{:.2}", median_width(scores));
            [name.into(), scores.len().to_string()].into_iter().chain(errors).chain([
                median,
                coverage(scores, 0),
                coverage(scores, 1),
                width,
            ])
        };
        let columns = |first| {
            [
                first,
                "Figures",
                "Mean error, as fitted",
                "Source left out",
                "Its median",
                "In range, as fitted",
                "Left out",
                "Width",
            ]
        };
        let kinds = KINDS
            .iter()
            .enumerate()
            .map(|(kind, (name, goal))| summary(&format!("{name} (goal {goal})"), &self.of_kind(kind)).collect());
        let everything = summary("All", &self.all.iter().collect::<Vec<_>>()).collect();
        let cases = self.all.chunk_by(|a, b| a.case == b.case);
        let by_case =
            cases.clone().map(|scores| summary(&scores[0].case, &scores.iter().collect::<Vec<_>>()).collect());
        let rows = cases.flat_map(|scores| scores.iter().enumerate().map(|(index, score)| score.row(index == 0)));
        let tables = [
            ("By kind of figure", Table::new(columns("Kind"), kinds.chain([everything]))),
            ("By case", Table::new(columns("Case"), by_case)),
            (
                "Each figure",
                Table::new(["Case", "Run", "Published", "dfsim", "Its range", "Error", "Source left out"], rows),
            ),
            (
                "Cases scored on their order",
                Table::new(
                    ["Case", "Published, slowest first", "dfsim's relative speeds", "Same order"],
                    self.orders.clone(),
                ),
            ),
        ];
        tables.map(|(heading, table)| format!("\n### {heading}\n\n{}\n", table.markdown())).concat()
    }
}

fn score(case: &Case, cases: &[Case]) -> Result<Vec<Score>> {
    let (fitted, apart) = (case.predictions(&[])?, case.predictions(&left_out::changes(case, cases)?)?);
    let mut scores = Vec::new();
    for (fitted, apart) in fitted.iter().zip(&apart) {
        let spread = range(&fitted.scenario, &fitted.run, None, &())?;
        for ((measure, published), errors) in fitted.figures.iter().cloned().zip(fitted.errors().zip(apart.errors())) {
            let (case, run) = (case.scenario.name().into(), fitted.name.clone());
            let band = spread.as_ref().and_then(|spread| band(&measure, spread));
            scores.push(Score { case, run, measure, published, errors: errors.into(), band });
        }
    }
    Ok(scores)
}

fn order(case: &Case) -> Result<Vec<String>> {
    let variants = case.scenario.variants()?;
    let speed = |set| Ok(case.scenario.with(set)?.simulate(Detail::NONE)?.throughput_per_s);
    let speeds = variants.values().map(speed).collect::<Result<Vec<_>>>()?;
    let relative: Vec<_> = speeds.iter().map(|speed| format!("{:.1}", speed / speeds[0])).collect();
    let same = if speeds.is_sorted_by(|slower, faster| slower * 1.05 < *faster) { "yes" } else { "no" };
    let published = variants.keys().cloned().collect::<Vec<_>>().join(", ");
    Ok(vec![case.scenario.name().into(), published, relative.join(", "), same.into()])
}

fn band(measure: &Measure, spread: &Spread) -> Option<Band> {
    match measure {
        Measure::Duration => spread.duration_s,
        Measure::Throughput => spread.throughput_per_s,
        Measure::Cost => spread.cost_usd,
        Measure::VcpuHours => spread.vcpu_hours,
        Measure::Workers if spread.latency_p99_s.is_some() => spread.workers_final,
        Measure::Workers => spread.workers_peak,
        _ => None,
    }
}

impl Score {
    /// Its place in [`KINDS`].
    fn kind(&self) -> usize {
        match self.measure {
            Measure::Duration => 0,
            Measure::Throughput => 1,
            Measure::Workers => 3,
            _ => 2,
        }
    }

    /// With the source left out, the range moves with the figure.
    fn is_in_range(&self, side: usize) -> bool {
        let moved = (1.0 + self.errors[side]) / (1.0 + self.errors[0]);
        self.band.is_some_and(|band| (band.p5 * moved..=band.p95 * moved).contains(&self.published))
    }

    fn row(&self, is_first: bool) -> Vec<String> {
        let show = |value: f64| match self.measure {
            Measure::Cost => usd(value),
            Measure::Throughput => rate(value),
            Measure::VcpuHours => format!("{} vCPU-s", number((value * Seconds::HOUR.0).round())),
            Measure::Workers => format!("{value:.0} workers"),
            _ => Seconds(value).to_string(),
        };
        let share = |end: f64| format!("{:+.0}%", (end / self.published - 1.0) * 100.0);
        let missed = if self.is_in_range(0) { "" } else { " (missed)" };
        let range = self.band.map(|band| format!("{} to {}{missed}", share(band.p5), share(band.p95)));
        let case = if is_first { self.case.clone() } else { String::new() };
        let figures = [show(self.published), show(self.published * (1.0 + self.errors[0])), range.unwrap_or_default()];
        [case, self.run.clone()]
            .into_iter()
            .chain(figures)
            .chain(self.errors.map(|error| format!("{:+.0}%", error * 100.0)))
            .collect()
    }
}

fn mean_error(scores: &[&Score], side: usize) -> String {
    percent(scores.iter().map(|score| score.errors[side].abs()).sum::<f64>() / scores.len() as f64)
}

fn coverage(scores: &[&Score], side: usize) -> String {
    percent(scores.iter().filter(|score| score.is_in_range(side)).count() as f64 / scores.len() as f64)
}

fn median_width(scores: &[&Score]) -> f64 {
    median(scores.iter().filter_map(|score| score.band).map(|band| band.p95 / band.p5))
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    values[last / 2].midpoint(values[last.div_ceil(2)])
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
