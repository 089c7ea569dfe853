//! The plot itself: axes, marks, and what hovering over them shows.

use std::collections::BTreeMap;

use plotters::style::text_anchor::HPos;
use plotters::style::{Color, RGBColor};
use serde::Serialize;

use super::axis::Ruler;
use super::canvas::{At, Canvas, DASHED, Font, GRID, INK, MUTED, Pen};
use super::{Chart, Point, Rule, Scale, Style};
use crate::text;

const LANE_HEIGHT: f64 = 34.0;
const LANE: RGBColor = RGBColor(0xfb, 0xf0, 0xec);
/// More points than this in a series are too close for markers.
const MOST_MARKERS: usize = 40;

/// What to show while the pointer is nearest to a box: its left, top, right and bottom, a heading, and lines of
/// text with the series that each belongs to.
#[derive(Serialize)]
pub(crate) struct Tip([i32; 4], String, Vec<(usize, String)>);

struct Plot<'a> {
    chart: &'a Chart,
    x: Ruler,
    y: Ruler,
    /// The failures that have no value, each with a lane above the plot.
    lanes: Vec<&'static str>,
    /// For each series that is an area, the height of the stack under each of its points.
    floors: Vec<Vec<f64>>,
    /// The series that are curves.
    curves: Vec<usize>,
    rows: Option<usize>,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

impl Chart {
    /// Draws the plot from `top_left`, as high as its rows need or else `height`. Gives its lower edge.
    pub(crate) fn plot(&self, canvas: &mut Canvas, top_left: At, width: f64, height: f64) -> (f64, Vec<Tip>) {
        let plot = Plot::new(self, top_left, width, height);
        canvas.group("", |pen| plot.frame(pen, top_left));
        let layers: [(_, fn(_, &mut Pen, _)); 4] =
            [("", Plot::fills), (DASHED, Plot::dashes), ("", Plot::lines), ("", Plot::marks)];
        for (attributes, draw) in layers {
            for series in 0..self.series.len() {
                // Offset, so that equal limits show through each other's gaps.
                let offset = series * 13;
                let attributes = format!(r#"data-series="{series}" stroke-dashoffset="{offset}" {attributes}"#);
                canvas.group(&attributes, |pen| draw(&plot, pen, series));
            }
        }
        plot.name_limits(canvas);
        canvas.group(DASHED, |pen| plot.rules(pen));
        (plot.bottom + 46.0, plot.tips())
    }
}

impl<'a> Plot<'a> {
    fn new(chart: &'a Chart, (left, top): At, width: f64, height: f64) -> Self {
        let (mut xs, mut ys, mut lanes, mut floors, mut stack) = (vec![], vec![], vec![], vec![], Vec::<f64>::new());
        for series in &chart.series {
            let area = series.style == Style::Area;
            stack.resize(stack.len().max(if area { series.points.len() } else { 0 }), 0.0);
            floors.push(if area { stack.clone() } else { vec![] });
            for (i, point) in series.points.iter().enumerate() {
                xs.push(point.x);
                match (point.y, point.failure) {
                    (Some(y), _) if area => stack[i] += y,
                    (Some(y), _) => ys.push(y),
                    (None, Some(failure)) if !lanes.contains(&failure) => lanes.push(failure),
                    (None, _) => {}
                }
            }
            xs.extend(series.bars.iter().flat_map(|bar| [bar.from, bar.to]));
            ys.extend(series.band.iter().flat_map(|&(_, low, high)| [low, high]).chain(series.limit));
        }
        ys.extend(stack);
        for rule in &chart.rules {
            match *rule {
                Rule::X(x, _) => xs.push(x),
                Rule::Y(y, _) => ys.push(y),
            }
        }
        let rows = if let Scale::Names(names) = &chart.y.scale { Some(names.len()) } else { None };
        let height = rows.map_or(height, |rows| rows.max(1) as f64 * (480.0 / rows as f64).clamp(4.0, 28.0));
        let y = chart.y.fit(&ys, (height / 42.0) as usize);
        let margin =
            y.ticks.iter().map(|(_, label)| Font::SMALL.width(label)).fold(16.0, f64::max).min(width * 0.4) + 10.0;

        // Bars' labels stand beyond their ends, and need room there.
        let bars = || chart.series.iter().flat_map(|series| &series.bars).filter(|bar| !bar.label.is_empty());
        let sides = if bars().any(|bar| bar.to < bar.from) { 2.0 } else { 1.0 };
        let room =
            bars().map(|bar| Font::SMALL.width(&bar.label) / (width - margin)).fold(0.0, f64::max).min(0.6 / sides);
        let (least, most) = xs.iter().fold((f64::MAX, f64::MIN), |(least, most), &x| (least.min(x), most.max(x)));
        let least = if chart.x.scale == Scale::Fitted { least } else { least.min(0.0) };
        xs.extend(
            bars().map(|bar| bar.to + (most - least) * (room / (1.0 - sides * room)).copysign(bar.to - bar.from)),
        );

        let captioned = !y.title.is_empty() || chart.rules.iter().any(|rule| matches!(rule, Rule::X(..)));
        let top = top + if captioned { 26.0 } else { 8.0 } + lanes.len() as f64 * LANE_HEIGHT;
        let curves = (0..chart.series.len()).filter(|&i| chart.series[i].style == Style::Curve).collect();
        let x = chart.x.fit(&xs, ((width - margin) / 55.0) as usize);
        let (left, right) = (left + margin, left + width - 14.0);
        Self { chart, x, y, lanes, floors, curves, rows, left, right, top, bottom: top + height }
    }

    fn across(&self, x: f64) -> f64 {
        self.left + self.x.share(x) * (self.right - self.left)
    }

    fn down(&self, y: f64) -> f64 {
        let share = self.y.share(y);
        self.top + if self.rows.is_some() { share } else { 1.0 - share } * (self.bottom - self.top)
    }

    /// Curves often coincide. Their markers then stand side by side, this far from where they belong.
    fn dodge(&self, series: usize, index: usize) -> f64 {
        let points = &self.chart.series[series].points;
        let coincides = |other: &Point| match (other.y, points[index].y) {
            (Some(a), Some(b)) => (self.down(a) - self.down(b)).abs() < 4.0,
            (None, None) => other.failure == points[index].failure,
            _ => false,
        };
        let beside = |other: &Point| other.x == points[index].x && coincides(other);
        let crowd = self.curves.iter().filter(|&&curve| self.chart.series[curve].points.get(index).is_some_and(beside));
        let crowd: Vec<_> = crowd.collect();
        let Some(place) = crowd.iter().position(|&&curve| curve == series) else { return 0.0 };
        let room = (self.right - self.left) / points.len().min(MOST_MARKERS) as f64 * 0.55;
        (place as f64 - (crowd.len() - 1) as f64 / 2.0) * (room / crowd.len() as f64).min(11.0)
    }

    fn at(&self, x: f64, y: f64) -> At {
        (self.across(x), self.down(y))
    }

    fn place(&self, point: &Point) -> Option<At> {
        Some(self.at(point.x, point.y?))
    }

    fn lane_top(&self, lane: usize) -> f64 {
        self.top - (lane + 1) as f64 * LANE_HEIGHT - 2.0
    }

    fn frame(&self, pen: &mut Pen, (left, top): At) {
        pen.text(&Font::BODY.fit(&self.y.title, self.right - left), (left, top + 10.0), Font::BODY, HPos::Left);
        let title = Font::BODY.fit(&self.x.title, self.right - left);
        let middle = ((self.left + self.right) / 2.0).min(self.right - Font::BODY.width(&title) / 2.0);
        pen.text(&title, (middle, self.bottom + 35.0), Font::BODY, HPos::Center);
        for (lane, failure) in self.lanes.iter().enumerate() {
            let top = self.lane_top(lane);
            pen.rectangle((self.left, top), (self.right, top + LANE_HEIGHT - 2.0), LANE);
            pen.text(failure, (self.left + 5.0, top + 9.0), Font::SMALL, HPos::Left);
        }
        let mut last = f64::MIN;
        for (value, label) in self.y.ticks.iter().filter(|(_, label)| !label.is_empty()) {
            let y = self.down(*value);
            if (y - last).abs() < 14.0 {
                continue;
            }
            last = y;
            if self.rows.is_none() {
                pen.line([(self.left, y), (self.right, y)], GRID, 1.0);
            }
            pen.text(&Font::SMALL.fit(label, self.left - left - 7.0), (self.left - 7.0, y), Font::SMALL, HPos::Right);
        }
        let named = matches!(self.chart.x.scale, Scale::Names(_));
        let room = if named { ((self.right - self.left) / self.x.ticks.len() as f64 - 8.0).max(70.0) } else { 120.0 };
        let mut free_from = f64::MIN;
        for (value, label) in &self.x.ticks {
            let (x, label) = (self.across(*value), Font::SMALL.fit(label, room));
            let half = Font::SMALL.width(&label) / 2.0;
            if x - half >= free_from {
                free_from = x + half + if named { 4.0 } else { 10.0 };
                pen.line([(x, self.top), (x, self.bottom + 4.0)], GRID, 1.0);
                pen.text(&label, (x.min(self.right + 14.0 - half), self.bottom + 14.0), Font::SMALL, HPos::Center);
            }
        }
        pen.line([(self.left, self.bottom), (self.right, self.bottom)], MUTED, 1.0);
    }

    fn bar_box(&self, bar: &super::Bar) -> (At, At) {
        let half = (self.bottom - self.top) / self.rows.unwrap_or(1) as f64 * 0.38;
        let (left, right) = (self.across(bar.from.min(bar.to)), self.across(bar.from.max(bar.to)));
        let y = self.down(bar.row as f64);
        // A sliver is left between bars that touch.
        ((left, y - half), ((right - 0.5).max(left + if bar.from == bar.to { 2.0 } else { 0.5 }), y + half))
    }

    fn fills(&self, pen: &mut Pen, index: usize) {
        let (series, colour) = (&self.chart.series[index], self.chart.look(index).colour());
        if series.style == Style::Area {
            let edge = |share: f64| {
                series.points.iter().zip(&self.floors[index]).enumerate().flat_map(move |(i, (point, floor))| {
                    let level = floor + share * point.y.unwrap_or(0.0);
                    [series.points[i.saturating_sub(1)].x, point.x].map(|x| self.at(x, level))
                })
            };
            pen.fill(edge(1.0).chain(edge(0.0).rev()), colour.mix(0.8));
        }
        if !series.band.is_empty() {
            let highs = series.band.iter().map(|&(x, _, high)| self.at(x, high));
            pen.fill(highs.chain(series.band.iter().rev().map(|&(x, low, _)| self.at(x, low))), colour.mix(0.14));
        }
        for bar in &series.bars {
            let (top_left, bottom_right) = self.bar_box(bar);
            pen.rectangle(top_left, bottom_right, colour);
            let (shift, anchor) = if bar.to < bar.from { (-4.0, HPos::Right) } else { (4.0, HPos::Left) };
            pen.text(&bar.label, (self.across(bar.to) + shift, self.down(bar.row as f64)), Font::SMALL, anchor);
        }
    }

    /// Joins the points that `drawn` accepts, and leaves gaps at the others.
    fn join(&self, pen: &mut Pen, index: usize, width: f64, drawn: impl Fn(&Point) -> bool) {
        for stretch in self.chart.series[index].points.split(|point| point.y.is_none() || !drawn(point)) {
            if stretch.len() > 1 {
                let places = stretch.iter().filter_map(|point| self.place(point));
                pen.line(places, self.chart.look(index).colour(), width);
            }
        }
    }

    fn dashes(&self, pen: &mut Pen, index: usize) {
        let (series, look) = (&self.chart.series[index], self.chart.look(index));
        if let Some(y) = series.limit.map(|limit| self.down(limit)) {
            pen.line([(self.left, y), (self.right, y)], look.colour(), 1.25);
        }
        if series.style == Style::Dashed {
            self.join(pen, index, 1.75, |_| true);
        }
    }

    fn lines(&self, pen: &mut Pen, index: usize) {
        let series = &self.chart.series[index];
        // A hairline leads the eye on to the runs that failed.
        if series.style == Style::Curve && series.points.len() <= MOST_MARKERS {
            self.join(pen, index, 0.5, |_| true);
        }
        if matches!(series.style, Style::Line | Style::Curve) {
            self.join(pen, index, 2.0, |point| point.failure.is_none());
        }
    }

    fn marks(&self, pen: &mut Pen, index: usize) {
        let (series, look) = (&self.chart.series[index], self.chart.look(index));
        let every = if series.style == Style::Dots { 1 } else { series.points.len().div_ceil(MOST_MARKERS).max(1) };
        let marked = series.style == Style::Dots || series.style == Style::Curve;
        let mut last_cross = (f64::MIN, f64::MIN);
        for (i, point) in series.points.iter().enumerate() {
            let lane = self.lanes.iter().position(|&lane| Some(lane) == point.failure);
            let in_lane = lane.map(|lane| (self.across(point.x), self.lane_top(lane) + 23.0));
            let Some((x, y)) = self.place(point).or(in_lane) else { continue };
            let at = (x + self.dodge(index, i), y);
            if point.failure.is_some() {
                if (at.0 - last_cross.0).abs() + (at.1 - last_cross.1).abs() > 10.0 {
                    pen.cross(at, look.colour());
                    // In a lane no line leads to the cross, so its marker says whose it is.
                    let caption = self.left + 12.0 + Font::SMALL.width(point.failure.unwrap_or_default());
                    if point.y.is_none() && self.curves.len() > 1 && at.0 > caption {
                        pen.marker((at.0, at.1 - 13.0), look, 2.75);
                    }
                    last_cross = at;
                }
            } else if marked && i % every == 0 {
                pen.marker(at, look, if series.points.len() > MOST_MARKERS { 2.75 } else { 4.0 });
            }
            let label = Font::SMALL.fit(&point.label, (self.right - self.left) / 2.0 - 8.0);
            let fits = at.0 + 8.0 + Font::SMALL.width(&label) < self.right;
            let (shift, anchor) = if fits { (8.0, HPos::Left) } else { (-8.0, HPos::Right) };
            pen.text(&label, (at.0 + shift, at.1 - 10.0), Font { colour: INK, ..Font::SMALL }, anchor);
        }
    }

    /// Names each limit on its line: above it or else below, and further right where another name is in the way.
    fn name_limits(&self, canvas: &mut Canvas) {
        let limits = self.chart.series.iter().enumerate().filter(|(_, series)| !series.name.is_empty());
        let limits: Vec<_> = limits.filter_map(|(index, series)| Some((index, &series.name, series.limit?))).collect();
        let mut taken: Vec<At> = Vec::new();
        let are_equal = limits.len() > 1 && limits.iter().all(|it| it.2 == limits[0].2);
        for &(index, name, limit) in limits.iter().take(if are_equal { 1 } else { limits.len() }) {
            let label = format!("{}: {}", if are_equal { "All" } else { name }, self.chart.y.show(limit));
            let spots = [-8.0, 9.0].map(|shift| {
                let y = self.down(limit) + shift;
                let on_a_line = limits.iter().any(|&(.., other)| (self.down(other) - y).abs() < 6.0);
                let start =
                    taken.iter().filter(|end| (end.1 - y).abs() < 13.0).map(|end| end.0).fold(self.left, f64::max);
                (on_a_line, start + 10.0, y)
            });
            let [above, below] = spots;
            let (_, x, y) = if (below.0, below.1) < (above.0, above.1) { below } else { above };
            let end = x + 8.0 + Font::SMALL.width(&label);
            if end < self.right {
                taken.push((end + 4.0, y));
                canvas.group(&format!(r#"data-series="{index}""#), |pen| {
                    pen.marker((x, y), self.chart.look(index), 2.75);
                    pen.text(&label, (x + 8.0, y), Font::SMALL, HPos::Left);
                });
            }
        }
    }

    fn rules(&self, pen: &mut Pen) {
        for rule in &self.chart.rules {
            match rule {
                Rule::X(x, label) => {
                    let x = self.across(*x);
                    pen.line([(x, self.top), (x, self.bottom)], INK, 1.0);
                    let half = Font::SMALL.width(label) / 2.0;
                    pen.text(label, (x.min(self.right - half), self.top - 8.0), Font::SMALL, HPos::Center);
                }
                Rule::Y(y, label) => {
                    let y = self.down(*y);
                    pen.line([(self.left, y), (self.right, y)], INK, 1.0);
                    pen.text(label, (self.right, y - 8.0), Font::SMALL, HPos::Right);
                }
            }
        }
    }

    /// A tip for each bar and dot, and one for each column of pixels that other points fall in.
    fn tips(&self) -> Vec<Tip> {
        let Chart { x, y, series, .. } = self.chart;
        let around = |a: At, b: At| [a.0, a.1, b.0, b.1].map(|edge| edge.round() as i32);
        let joined = |parts: &[&str]| {
            parts.iter().filter(|part| !part.is_empty()).map(|part| text::plain(part)).collect::<Vec<_>>().join(", ")
        };
        let (mut tips, mut columns) = (Vec::new(), BTreeMap::new());
        for (index, series) in series.iter().enumerate() {
            for bar in &series.bars {
                let (top_left, bottom_right) = self.bar_box(bar);
                let value = if bar.note.is_empty() { x.show(bar.to) } else { joined(&[&bar.note]) };
                tips.push(Tip(
                    around(top_left, bottom_right),
                    joined(&[&y.show(bar.row as f64)]),
                    vec![(index, value)],
                ));
            }
            for point in series.points.iter().filter(|point| point.y.is_some() || point.failure.is_some()) {
                let value = point.y.map(|value| y.show(value)).unwrap_or_default();
                let line = (index, joined(&[&value, point.failure.unwrap_or_default(), &point.note]));
                let heading = || joined(&[&format!("{}: {}", x.label, x.show(point.x))]);
                if let (Style::Dots, Some(at)) = (series.style, self.place(point)) {
                    tips.push(Tip(around(at, at), heading(), vec![line]));
                } else {
                    let across = self.across(point.x);
                    let column = around((across, 0.0), (across, self.bottom));
                    let (x, tip) =
                        columns.entry(column[0] / 2).or_insert_with(|| (point.x, Tip(column, heading(), vec![])));
                    if *x == point.x {
                        tip.2.push(line);
                    }
                }
            }
        }
        tips.extend(columns.into_values().map(|(_, tip)| tip));
        tips
    }
}
