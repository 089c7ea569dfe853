//! The model as it would be without one source. Each constant that the source helped to set is fitted again to the
//! other sources that did. If there are none, it takes a value that owes nothing to any.

use miette::Result;
use rayon::prelude::*;

use crate::case::{Case, Change};

const BATCH_POOLS: &[&str] = &["fixed-and-autoscaled", "allegro-join", "subtitles", "weather-files", "link-check"];
const START_UP: &[&str] = &["fixed-and-autoscaled", "word-count"];

/// Each constant that was set from some of the cases, those cases, and its value with no source.
const FITTED: &[(&str, &[&str], Change)] = &[
    ("model.autoscaling_scale", BATCH_POOLS, Change::To("1")),
    ("model.autoscaling_ramp_time", BATCH_POOLS, Change::To("0 s")),
    ("model.boot_time", START_UP, Change::To("60 s")),
    ("model.harness_start_time", START_UP, Change::To("140 s")),
    ("model.shutdown_billed_share", START_UP, Change::To("1")),
    ("model.idle_vcpus", &["link-check"], Change::To("0")),
    ("model.pubsub_speed", &["message-size-python", "message-size-java", "bigquery-quota"], Change::To("80 MB/s")),
    ("model.shuffle_element_cpu", &["small-shuffle"], Change::To("0 s")),
    ("model.storage_speed", &["connectors"], Change::To("150 MB/s")),
    ("model.write_slowdown", &["connectors"], Change::To("1")),
    ("model.autoscaling_idle_time", &["allegro-join"], Change::To("30 s")),
    ("model.io_element_cpu", &["fixed-and-autoscaled"], Change::Times(2.0)),
    ("model.added_boot_share", &["weather-files", "link-check"], Change::To("1")),
];
/// The constants that a case states from the very runs that it predicts.
const STATED: &[(&str, &str)] = &[
    ("weather-files", "model.boot_time"),
    ("weather-files", "model.harness_start_time"),
    ("weather-files", "model.shutdown_time"),
    ("fixed-and-autoscaled", "model.launcher_time"),
];
const FACTORS: [f64; 7] = [1.0, 0.9, 1.1, 0.8, 1.25, 0.65, 1.5];

pub(crate) fn changes(left_out: &Case, cases: &[Case]) -> Result<Vec<(&'static str, Change)>> {
    let stated = STATED.iter().filter(|(id, _)| *id == left_out.id);
    let mut changes: Vec<_> = stated.map(|&(_, path)| (path, Change::Unstated)).collect();
    for &(path, ids, unsourced) in FITTED.iter().filter(|(_, ids, _)| ids.contains(&left_out.id.as_str())) {
        let is_other = |case: &&Case| ids.contains(&case.id.as_str()) && case.source() != left_out.source();
        let others: Vec<_> = cases.iter().filter(is_other).collect();
        let miss = |factor: f64| {
            let misses = others.iter().map(|case| mean_miss(case, path, factor));
            Ok((misses.sum::<Result<f64>>()?, factor))
        };
        let misses = FACTORS.into_par_iter().map(miss).collect::<Result<Vec<_>>>()?;
        let best = misses.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| !others.is_empty());
        changes.push((path, best.map_or(unsourced, |(_, factor)| Change::Times(factor))));
    }
    Ok(changes)
}

fn mean_miss(case: &Case, path: &str, factor: f64) -> Result<f64> {
    let predictions = case.predictions(&[(path, Change::Times(factor))])?;
    let errors: Vec<_> = predictions.iter().flat_map(|it| it.errors()).collect();
    Ok(errors.iter().map(|error| error.ln_1p().abs()).sum::<f64>() / errors.len() as f64)
}
