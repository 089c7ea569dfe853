//! A sweep's charts. One axis goes across and the others become lines; if those would be too many, the chart is a
//! slice through the best point. A sweep of names alone is drawn as bars.

use std::collections::HashSet;

use dfsim_core::Run;
use dfsim_study::sweep::{MACHINE_TYPE, THREADS};

use dfsim_study::target::cost;

use super::measure::{Measure, measures, of_gpus};
use super::view::{View, time, trouble_at};
use crate::chart::{Axis, Bar, Chart, Point, Rule, Scale, Series, Style};
use crate::run::layout;
use crate::text::{lowered, number};

pub(super) const NAMES: [&str; 8] =
    ["gpu-memory", "gpu-use", "memory", "throughput", "duration", "latency", "cost", "tradeoff"];

const MOST_LINES: usize = 10;
const MOST_BARS: usize = 40;
const MOST_ACROSS: usize = 200;

/// Which points a chart shows.
struct Slice {
    across: usize,
    /// The places on that axis.
    columns: Vec<usize>,
    /// The axes that tell lines apart.
    apart: Vec<usize>,
    /// For each line, its places on all axes.
    lines: Vec<Vec<usize>>,
    /// What is left out, for the chart's note.
    note: String,
}

impl Slice {
    fn new(view: &View) -> Self {
        let View { axes, sweep, .. } = view;
        let size = |axis: usize| axes[axis].names.len();
        let rank = |&axis: &usize| {
            let path = axes[axis].path.as_str();
            (size(axis) > 1, axes[axis].numbers.is_some(), path == THREADS, path != MACHINE_TYPE, size(axis))
        };
        let across = (0..axes.len()).max_by_key(rank).unwrap_or_default();
        let mut others: Vec<_> = (0..axes.len()).filter(|&axis| axis != across && size(axis) > 1).collect();
        others.sort_by_key(|&axis| axes[axis].path != MACHINE_TYPE);
        let fit = (2..=others.len())
            .take_while(|&n| others[..n].iter().map(|&axis| size(axis)).product::<usize>() <= MOST_LINES);
        let held = others.split_off(fit.last().unwrap_or(others.len().min(1)));

        let best = sweep.places(view.ranked[0]);
        let mut note = String::new();
        if !held.is_empty() {
            note += &format!(" At {}, as in the best point.", view.describe(held, &best));
        }
        // Numbers are thinned evenly; of too many names, the best stay.
        let mut keep = |axis: usize, most: usize| {
            let mut places: Vec<usize> = (0..size(axis)).collect();
            if let Some((numbers, _)) = &axes[axis].numbers {
                places.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
                let most = most.min(places.len());
                places = (0..most).map(|i| places[i * (places.len() - 1) / (most - 1).max(1)]).collect();
            } else if places.len() > most {
                let mut seen = HashSet::new();
                places = view
                    .ranked
                    .iter()
                    .map(|&point| sweep.places(point)[axis])
                    .filter(|&place| seen.insert(place))
                    .take(most)
                    .collect();
            }
            if places.len() < size(axis) {
                let which = if axes[axis].numbers.is_some() { "" } else { "the best " };
                note +=
                    &format!(" Shows {which}{most} of {} values of {}.", number(size(axis) as f64), axes[axis].path);
            }
            places
        };
        let columns = keep(
            across,
            if axes[across].numbers.is_some() {
                MOST_ACROSS
            } else if others.is_empty() {
                MOST_BARS
            } else {
                MOST_LINES
            },
        );
        let mut lines = vec![best];
        for &axis in &others {
            let places = keep(axis, MOST_LINES);
            lines = lines.iter().flat_map(|line| places.iter().map(move |&place| moved(line, axis, place))).collect();
        }
        Self { across, columns, apart: others, lines, note }
    }

    fn points<'a>(&self, view: &View<'a>, line: &[usize]) -> Vec<&'a dfsim_study::sweep::Point> {
        self.columns.iter().map(|&place| view.sweep.at(&moved(line, self.across, place))).collect()
    }

    fn curves(&self, view: &View, measure: &Measure) -> Chart {
        let across = &view.axes[self.across];
        let (x, xs): (Axis, Vec<f64>) = match &across.numbers {
            Some((numbers, unit)) => {
                let xs: Vec<_> = self.columns.iter().map(|&place| numbers[place]).collect();
                (Axis::over(&across.label, *unit, &xs), xs)
            }
            None => (self.names(view), (0..self.columns.len()).map(|column| column as f64).collect()),
        };
        let mut chart = self.chart(view, measure, x, measure.axis.clone()).rules(measure.rule(Rule::Y));
        for (look, line) in self.lines.iter().enumerate() {
            let points = self.points(view, line);
            let runs = || xs.iter().zip(&points).filter_map(|(&x, point)| Some((x, point.result.as_ref().ok()?)));
            let name = match runs().next() {
                Some((_, run)) if self.apart.is_empty() => run.worker.machine_type.clone(),
                _ => view.describe(self.apart.iter().copied(), line),
            };
            let mut series =
                Series::new(name).look(look).curve(xs.iter().zip(&points).map(|(&x, point)| measure.point(x, point)));
            let bands = xs.iter().zip(&points).zip(&series.points).filter(|(_, drawn)| drawn.y.is_some());
            let bands = bands.filter_map(|((&x, point), _)| Some((x, measure.band(point.spread.as_ref()?)?)));
            series.band = bands.map(|(x, band)| (x, band.p5, band.p95)).collect();
            let limits: Vec<_> = runs().filter_map(|(x, run)| Some((x, measure.limit?(run)?))).collect();
            if limits.windows(2).all(|pair| pair[0].1 == pair[1].1) {
                series.limit = limits.first().map(|&(_, limit)| limit);
            } else {
                chart.series.push(Series::new("").look(look).points(Style::Dashed, limits));
            }
            chart.series.push(series);
        }
        if chart.series.iter().any(|series| !series.band.is_empty()) {
            chart.note += " Shaded: 90% of the replicas.";
        }
        chart
    }

    fn bars(&self, view: &View, measure: &Measure) -> Chart {
        let mut names = Vec::new();
        let mut series =
            [("", 0), ("In trouble", 4), ("The machine's limit", 6)].map(|(name, look)| Series::new(name).look(look));
        for (row, swept) in self.points(view, &self.lines[0]).into_iter().enumerate() {
            let Point { y, failure, .. } = measure.point(0.0, swept);
            let name = &view.axes[self.across].names[self.columns[row]];
            names.push(failure.map_or(name.clone(), |failure| format!("{name} ({})", lowered(failure))));
            let bar = y.map(|y| {
                Bar::new(row, 0.0, y).label(if measure.limit.is_some() {
                    String::new()
                } else {
                    measure.axis.unit.show(y)
                })
            });
            series[usize::from(failure.is_some())].bars.extend(bar);
            let limit = swept.result.as_ref().ok().and_then(|run| measure.limit?(run));
            series[2].bars.extend(limit.map(|limit| Bar::new(row, limit, limit)));
        }
        let chart = self.chart(view, measure, measure.axis.clone().scale(Scale::FromZero), Axis::names("", names));
        let note = if measure.limit.is_some() {
            "What the fullest one needs."
        } else {
            measure.note.split(" A cross").next().unwrap_or_default()
        };
        chart
            .note(format!("{note}{}", self.note))
            .rules(measure.rule(Rule::X))
            .with_all(series.into_iter().filter(|series| !series.bars.is_empty()))
    }

    fn names(&self, view: &View) -> Axis {
        let across = &view.axes[self.across];
        Axis::names(&across.label, self.columns.iter().map(|&place| &across.names[place]))
    }

    fn chart(&self, view: &View, measure: &Measure, x: Axis, y: Axis) -> Chart {
        let word = |&axis: &usize| match &view.axes[axis] {
            swept if swept.path == THREADS => "threads".into(),
            swept if swept.label.starts_with(char::is_uppercase) => swept.label.to_lowercase(),
            swept => swept.label.clone(),
        };
        let by: Vec<String> = self.apart.iter().chain([&self.across]).map(word).collect();
        Chart::new(measure.name, format!("{} by {}", measure.title, by.join(" and ")), x, y)
            .note(format!("{}{}", measure.note, self.note))
    }
}

fn moved(places: &[usize], axis: usize, place: usize) -> Vec<usize> {
    let mut places = places.to_vec();
    places[axis] = place;
    places
}

pub(super) fn charts(view: &View) -> Vec<Chart> {
    let slice = Slice::new(view);
    let as_bars = slice.apart.is_empty() && view.axes[slice.across].numbers.is_none();
    let draw = |measure: &Measure| if as_bars { slice.bars(view, measure) } else { slice.curves(view, measure) };
    let measures = measures(view);
    measures.iter().chain(&of_gpus(view)).map(draw).chain(tradeoff(view, &measures[2], &measures[3])).collect()
}

/// Every point that works, whatever the number of axes.
fn tradeoff(view: &View, time_measure: &Measure, cost_measure: &Measure) -> Option<Chart> {
    let dot = |(point, run): (usize, &Run)| {
        Point::new(time(run), cost(run)).note(format!("{}; {}", view.name(point), layout(&run.worker)))
    };
    let mut sound: Vec<_> = view.sound().collect();
    sound.sort_by(|a, b| cost(a.1).total_cmp(&cost(b.1)));
    // From cheap to dear, a point is on the frontier if it is faster than all before it.
    let mut fastest = f64::INFINITY;
    let (mut frontier, mut rest): (Vec<_>, Vec<_>) = sound.into_iter().partition(|(_, run)| {
        time(run) < {
            let before = fastest;
            fastest = fastest.min(time(run));
            before
        }
    });
    for points in [&mut frontier, &mut rest] {
        // Points that would hide each other are drawn once, on a grid that grows until they are few enough.
        let mut cells_per_e = 100.0;
        while points.len() > 400 {
            let mut taken = HashSet::new();
            points
                .retain(|(_, run)| taken.insert([time(run), cost(run)].map(|value| (value.ln() * cells_per_e) as i64)));
            cells_per_e /= 1.5;
        }
    }
    let best = view.sound().next()?;
    let best = Series::new(format!("Best: {}", view.name(best.0))).dots([dot(best)]).look(11);
    let failing = view.sweep.points.iter().filter(|point| trouble_at(point).is_some()).count();
    let note = format!(
        "A dot is a point of the sweep; lower and further left is better.{}",
        if failing > 0 { " Points in trouble are left out." } else { "" }
    );
    let title = format!("{} against {}", cost_measure.title, time_measure.title.to_lowercase());
    let chart = Chart::new("tradeoff", title, time_measure.axis.clone(), cost_measure.axis.clone()).note(note);
    let series = [
        Series::new("Another is cheaper and faster").dots(rest.into_iter().map(dot)).look(12),
        Series::new("The frontier").dots(frontier.into_iter().map(dot)).look(7),
        best,
    ];
    Some(
        chart
            .with_all(series.into_iter().filter(|series| !series.points.is_empty()))
            .rules(time_measure.rule(Rule::X).into_iter().chain(cost_measure.rule(Rule::Y))),
    )
}
