//! A run over time.

use dfsim_core::{Run, Sample, Scope, Seconds};

use super::stage_name;
use super::tables::{main_stages, scope_name, thread_time};
use crate::chart::{Axis, Bar, Chart, Point, Scale, Series, Style, Unit};
use crate::text::{count, percent};

const MOST_STAGES: usize = 20;

pub(super) const NAMES: [&str; 11] = [
    "throughput",
    "backlog",
    "latency",
    "memory",
    "threads",
    "workers",
    "cpu",
    "gpu",
    "stages",
    "thread-time",
    "timeline",
];

pub(super) fn time_axis() -> Axis {
    Axis::new("Time since submission", Unit::Time)
}

/// The timeline's charts, in the order in which a reader wants them.
pub fn over_time(run: &Run) -> Vec<Chart> {
    let points = |value: &dyn Fn(&Sample) -> f64| run.timeline.iter().map(|s| (s.at.0, value(s))).collect::<Vec<_>>();
    let line = |name: &str, value: &dyn Fn(&Sample) -> f64| Series::new(name).line(points(value));
    let dashed =
        |name: &str, value: &dyn Fn(&Sample) -> f64| Series::new(name).points(Style::Dashed, points(value)).look(6);
    let chart = |name, title, label, unit| Chart::new(name, title, time_axis(), Axis::new(label, unit));

    let mut charts = match run.streaming {
        None => vec![
            chart("throughput", "Throughput over time", "Throughput", Unit::Rate)
                .note("Input elements of all running stages.")
                .with(line("", &|s| s.throughput_per_s)),
        ],
        Some(_) => {
            // Where nothing finished there is no latency, which is not a latency of zero.
            let latency =
                |s: &Sample| Point { y: (s.latency.0 > 0.0).then_some(s.latency.0), ..Point::new(s.at.0, 0.0) };
            let backlog = |s: &Sample| Point::new(s.at.0, s.backlog.0).note(count(s.backlog_elements, "element"));
            vec![
                chart("throughput", "Input against throughput", "Rate", Unit::Rate)
                    .note("Where fewer elements are processed than arrive, the backlog grows.")
                    .with_all([
                        line("Processed", &|s| s.throughput_per_s),
                        dashed("Arriving", &|s| s.input_per_s).look(1),
                    ]),
                chart("backlog", "Backlog over time", "Behind by", Unit::Time)
                    .note("The age of the oldest element that is not yet processed.")
                    .with(Series::new("").line(run.timeline.iter().map(backlog))),
                Chart::new(
                    "latency",
                    "Latency over time",
                    time_axis(),
                    Axis::new("Mean latency", Unit::Time).scale(Scale::Wide),
                )
                .note("From arrival to the end of the pipeline, for the elements that finished.")
                .with(Series::new("").line(run.timeline.iter().map(latency))),
            ]
        }
    };

    let used = Scope::ALL.into_iter().enumerate().filter(|&(i, _)| run.timeline.iter().any(|s| s.memory[i].0 > 0.0));
    let areas = used.map(|(i, scope)| {
        Series::new(scope_name(scope)).points(Style::Area, points(&|s| s.memory[i].0)).look([5, 3, 0, 1, 2][i])
    });
    let size =
        |s: &Sample| Point { y: (s.machine_memory.0 > 0.0).then_some(s.machine_memory.0), ..Point::new(s.at.0, 0.0) };
    let heap =
        (run.memory.limit < run.worker.memory).then(|| dashed("The SDK's limit", &|_| run.memory.limit.0).look(4));
    let kills = run.events.iter().filter(|event| event.kind == dfsim_core::EventKind::OomKill);
    let kills: Vec<_> = kills.map(|event| Point::missing(event.at.0, "Out of memory")).collect();
    charts.extend([
        chart("memory", "Memory of the fullest VM, by scope", "Memory", Unit::Size)
            .note("The scope says how many copies a VM holds: one, or one for each process, DoFn instance or running bundle.")
            .with_all(areas)
            .with(Series::new("The VM's memory").points(Style::Dashed, run.timeline.iter().map(size)).look(6))
            .with_all(heap.into_iter().chain([Series::new("").dots(kills).look(4)])),
        chart("threads", "Busy threads over time", "Threads in the pool", Unit::Count)
            .note("A gap under the dashed line is threads with nothing to do.")
            .with_all([line("Busy", &|s| s.busy_threads), dashed("Allowed", &|s| s.threads)]),
        chart("workers", "Workers over time", "Workers", Unit::Count)
            .note("The VMs being paid for, those that are still starting included.")
            .with(line("", &|s| s.workers)),
        chart("cpu", "CPU use over time", "Busy vCPUs", Unit::Share)
            .note("The busy share of the vCPUs being paid for.")
            .with(Series { limit: Some(1.0), ..line("", &|s| s.cpu_utilization) }),
    ]);
    charts.extend(run.gpu.map(|_| {
        chart("gpu", "GPU use over time", "Busy GPUs", Unit::Share)
            .note("The busy share of the GPUs being paid for.")
            .with(Series { limit: Some(1.0), ..line("", &|s| s.gpu_utilization) })
    }));
    charts
}

/// When each stage ran, and what its threads did.
pub(super) fn stages(run: &Run) -> Vec<Chart> {
    let mut shown = main_stages(run, MOST_STAGES);
    let start = |&stage: &usize| run.stages[stage].start.unwrap_or(Seconds::INFINITY).0;
    shown.sort_by(|a, b| start(a).total_cmp(&start(b)));
    let rows = || Axis::names("", shown.iter().map(|&stage| stage_name(run, stage)));
    let of_all = if shown.len() < run.stages.len() {
        format!(" The main {} of {} stages.", shown.len(), run.stages.len())
    } else {
        String::new()
    };
    let stages = || shown.iter().map(|&stage| &run.stages[stage]).enumerate();

    let ran = |name: &str, finished: bool| {
        let bars = stages().filter(|(_, stage)| stage.end.is_some() == finished).filter_map(|(row, stage)| {
            let (start, end) = (stage.start?, stage.end.unwrap_or(run.duration));
            let note = format!("{start} to {end}, {}", count(stage.bundles as f64, "bundle"));
            Some(Bar::new(row, start.0, end.0).label((end - start).to_string()).note(note))
        });
        Some(Series::new(name).bars(bars).look(if finished { 0 } else { 4 })).filter(|series| !series.bars.is_empty())
    };
    let schedule = Chart::new("stages", "Stages over time", time_axis(), rows())
        .note(format!("A stage is the steps that Dataflow fuses and runs together.{of_all}"))
        .with_all([ran("", true), ran("Never finished", false)].into_iter().flatten());

    let uses = thread_time(&Default::default()).into_iter().enumerate().map(|(kind, (name, _))| {
        let bars = stages().filter_map(|(row, stage)| {
            let (times, total) = (thread_time(&stage.thread_time), stage.thread_time.total());
            let (before, time) = (times[..kind].iter().map(|part| part.1).sum::<Seconds>(), times[kind].1);
            let note = format!("{time} ({})", percent(time / total));
            (time / total > 0.002).then(|| Bar::new(row, before / total, (before + time) / total).note(note))
        });
        // There are more uses than colours, so only those that are shown take one.
        Series::new(name).bars(bars)
    });
    let spent = Chart::new(
        "thread-time",
        "What busy threads do",
        Axis::new("Share of the stage's thread time", Unit::Share),
        rows(),
    )
    .note(format!("More threads help a stage that waits, and not one that queues.{of_all}"))
    .with_all(uses.filter(|series| !series.bars.is_empty()));
    run.streaming.is_none().then_some(schedule).into_iter().chain([spent]).collect()
}
