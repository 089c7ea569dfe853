//! Simulated pools against real ones, which were read from their sources' charts.

use dfsim::core::Detail;
use dfsim::report::chart::{Axis, Chart, Series, Unit};
use dfsim::scenario::{Scenario, Set};
use miette::{Result, miette};

use crate::case::Case;

/// Seconds, and the workers from then on.
type Trace = &'static [(f64, f64)];

const WEATHER_FILES: Trace = &[
    (0.0, 0.0),
    (37.0, 1.0),
    (144.0, 4.0),
    (235.0, 6.0),
    (265.0, 7.0),
    (308.0, 9.0),
    (354.0, 11.0),
    (383.0, 13.0),
    (855.0, 0.0),
];
/// The Storage Write run of the post that `streaming-inserts.toml` cites, from 13 minutes before its first step down.
const SHRINKING: Trace = &[(0.0, 400.0), (780.0, 94.0), (1536.0, 59.0), (2424.0, 49.0), (3000.0, 49.0)];

pub(crate) fn charts(cases: &[Case]) -> Result<[Chart; 2]> {
    let case = |id: &str| cases.iter().find(|case| case.id == id).ok_or(miette!("there is no case {id}"));
    let batch = case("weather-files")?.predictions(&[])?.remove(0).scenario;
    let stream = case("streaming-inserts")?.scenario.with(&Set::from([
        ("step.Insert.sink".into(), "bigquery_storage_write".into()),
        ("step.Format.cpu".into(), "90 us".into()),
        ("num_workers".into(), 400.into()),
        ("max_num_workers".into(), 400.into()),
        ("job.duration".into(), "48 min".into()),
    ]))?;
    Ok([
        chart(
            "pool-batch",
            "A batch pool climbs",
            "Weather files, fitted to the job's vCPU time.",
            &batch,
            WEATHER_FILES,
        )?,
        chart(
            "pool-streaming",
            "A streaming pool steps down",
            "1 GB/s into Storage Write, with its CPU cost set from the last pool.",
            &stream,
            SHRINKING,
        )?,
    ])
}

fn chart(name: &str, title: &str, note: &str, scenario: &Scenario, real: Trace) -> Result<Chart> {
    let steps = real.windows(2).flat_map(|pair| [pair[0], (pair[1].0, pair[0].1)]).chain(real.last().copied());
    let simulated = scenario.simulate(Detail::ALL)?.timeline.into_iter().map(|sample| (sample.at.0, sample.workers));
    let chart = Chart::new(name, title, Axis::new("Time", Unit::Time), Axis::new("Workers", Unit::Count)).note(note);
    Ok(chart.with_all([Series::new("Real").line(steps), Series::new("dfsim").line(simulated)]))
}
