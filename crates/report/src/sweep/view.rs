//! A sweep as a reader meets it: its axes named, and its points ranked.

use dfsim_core::Run;
use dfsim_scenario::{PipelineOption, Scenario, Value};
use dfsim_study::sweep::{MACHINE_TYPE, Point, Sweep, THREADS};

use dfsim_study::target::{cost, wait};

use crate::chart::Unit;
use crate::run::trouble;
use crate::text::{plain_value, shorten, usd};

const WORKERS: &str = PipelineOption::NumWorkers.name();
const MOST_WORKERS: &str = PipelineOption::MaxNumWorkers.name();

pub(super) struct View<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) sweep: &'a Sweep,
    pub(super) axes: Vec<Swept>,
    pub(super) streaming: bool,
    /// The indices of the points, best first: those that meet the target, those that work, the rest; each by cost.
    pub(super) ranked: Vec<usize>,
}

/// One path of the sweep.
pub(super) struct Swept {
    /// In its standard spelling.
    pub(super) path: String,
    /// For a chart's axis.
    pub(super) label: String,
    pub(super) names: Vec<String>,
    /// The values in base units, if each is a number.
    pub(super) numbers: Option<(Vec<f64>, Unit)>,
}

/// The duration, or in streaming the p99 latency.
pub(super) fn time(run: &Run) -> f64 {
    wait(run).0
}

/// In streaming, the capacity.
pub(super) fn throughput(run: &Run) -> Option<f64> {
    run.streaming.as_ref().map_or(Some(run.throughput_per_s), |stream| stream.capacity_per_s)
}

pub(super) fn trouble_at(point: &Point) -> Option<&'static str> {
    point.result.as_ref().map_or(Some("Refused"), trouble)
}

impl<'a> View<'a> {
    pub(super) fn new(scenario: &'a Scenario, sweep: &'a Sweep) -> Self {
        let first = sweep.points.iter().find(|point| point.result.is_ok());
        let job = first.and_then(|point| scenario.with(&point.set).ok()?.job().ok());
        let streaming = job.as_ref().is_some_and(|job| job.is_streaming());
        let per_process = job.is_some_and(|job| job.threads_are_per_process(job.sdk));
        let mut axes: Vec<_> = sweep.axes.iter().map(|(path, values)| Swept::new(scenario, path, values)).collect();
        let mixed = axes.iter().any(|axis| matches!(axis.path.as_str(), "job.sdk" | "job.mode"));
        for axis in axes.iter_mut().filter(|axis| axis.path == THREADS && !mixed) {
            axis.label += if per_process { " per process" } else { " per VM" };
        }

        let standing = |point: &Point| match &point.result {
            Ok(run) => ([!run.outcome.works(), trouble(run).is_some(), !point.misses.is_empty()], cost(run)),
            Err(_) => ([true; 3], f64::INFINITY),
        };
        let mut ranked: Vec<_> = sweep.points.iter().map(standing).enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        // Of points that show the same price, the fastest is the best.
        let same = |a: &([bool; 3], f64), b: &([bool; 3], f64)| a.0 == b.0 && usd(a.1) == usd(b.1);
        let tied = ranked.iter().take_while(|(_, standing)| same(standing, &ranked[0].1)).count();
        let wait = |point: usize| sweep.points[point].result.as_ref().map_or(0.0, time);
        ranked[..tied].sort_by(|a, b| wait(a.0).total_cmp(&wait(b.0)));
        Self { scenario, sweep, axes, streaming, ranked: ranked.into_iter().map(|(point, _)| point).collect() }
    }

    /// The points without trouble, best first.
    pub(super) fn sound(&self) -> impl Iterator<Item = (usize, &'a Run)> {
        let runs =
            self.ranked.iter().filter_map(|&point| Some((point, self.sweep.points[point].result.as_ref().ok()?)));
        runs.filter(|(_, run)| trouble(run).is_none())
    }

    /// The values at `places` on these axes: `n2-highmem-4, 8 threads`.
    pub(super) fn describe(&self, axes: impl IntoIterator<Item = usize>, places: &[usize]) -> String {
        axes.into_iter().map(|axis| self.axes[axis].describe(places[axis])).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn name(&self, point: usize) -> String {
        self.describe(0..self.axes.len(), &self.sweep.places(point))
    }
}

impl Swept {
    fn new(scenario: &Scenario, written: &str, values: &[Value]) -> Self {
        let path = scenario.path(written).map_or(written.into(), |path| path.to_string());
        let label = match path.as_str() {
            MACHINE_TYPE => "Machine type",
            THREADS => "Harness threads",
            WORKERS => "Workers",
            MOST_WORKERS => "Most workers",
            path => path,
        };
        let numbers = scenario.number(written).ok().and_then(|number| {
            let unit = match number.unit {
                dfsim_scenario::Unit::Time => Unit::Time,
                dfsim_scenario::Unit::Size => Unit::Size,
                dfsim_scenario::Unit::Rate => Unit::Rate,
                _ => Unit::Count,
            };
            let read = |value| number.unit.parse(value).ok().filter(|number| number.is_finite());
            Some((values.iter().map(read).collect::<Option<_>>()?, unit))
        });
        let name = |value| Some(plain_value(value)).filter(|name| !name.is_empty()).unwrap_or("default".into());
        Self {
            label: shorten(label, 60),
            names: values.iter().map(|value| shorten(&name(value), 60)).collect(),
            numbers,
            path,
        }
    }

    fn describe(&self, place: usize) -> String {
        let name = &self.names[place];
        let plural = if name == "1" { "" } else { "s" };
        match self.path.as_str() {
            MACHINE_TYPE => name.clone(),
            THREADS => {
                format!("{name} thread{plural}{}", if self.label.ends_with("process") { " per process" } else { "" })
            }
            WORKERS => format!("{name} worker{plural}"),
            _ => format!("{} = {name}", shorten(&self.path, 60)),
        }
    }
}
