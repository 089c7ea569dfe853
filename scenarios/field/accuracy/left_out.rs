//! The model as it would be without one source. Each constant that the source helped to set is fitted again to the
//! other sources that did. If there are none, it goes back to what was assumed with no source at all.

use miette::Result;
use rayon::prelude::*;

use crate::case::{Case, Change};

const BATCH_POOLS: &[&str] = &["fixed-and-autoscaled", "allegro-join", "subtitles", "weather-files", "link-check"];
const START_UP: &[&str] = &["fixed-and-autoscaled", "word-count"];

/// Each constant that was set from some of the cases, those cases, and its value with no source.
const FITTED: &[(&str, &[&str], &str)] = &[
    ("model.autoscaling_scale", BATCH_POOLS, "1"),
    ("model.autoscaling_ramp_time", BATCH_POOLS, "0 s"),
    ("model.boot_time", START_UP, "60 s"),
    ("model.harness_start_time", START_UP, "140 s"),
    ("model.shutdown_billed_share", START_UP, "1"),
    ("model.idle_vcpus", &["link-check"], "0"),
    ("model.pubsub_speed", &["message-size-python", "message-size-java", "bigquery-quota"], "80 MB/s"),
    ("model.shuffle_element_cpu", &["small-shuffle"], "0 s"),
    ("model.storage_speed", &["connectors"], "150 MB/s"),
    ("model.write_slowdown", &["connectors"], "1"),
    ("model.autoscaling_dead_band", &["kafka-to-bigquery", "kafka-to-iceberg"], "0.1"),
];
const FACTORS: [f64; 7] = [1.0, 0.9, 1.1, 0.8, 1.25, 0.65, 1.5];

pub(crate) fn changes(left_out: &Case, cases: &[Case]) -> Result<Vec<(&'static str, Change)>> {
    let mut changes = Vec::new();
    for &(path, ids, unsourced) in FITTED.iter().filter(|(_, ids, _)| ids.contains(&left_out.id.as_str())) {
        let is_other = |case: &&Case| ids.contains(&case.id.as_str()) && case.source() != left_out.source();
        let others: Vec<_> = cases.iter().filter(is_other).collect();
        let miss = |factor: f64| {
            let misses = others.iter().map(|case| mean_miss(case, path, factor));
            Ok((misses.sum::<Result<f64>>()?, factor))
        };
        let misses = FACTORS.into_par_iter().map(miss).collect::<Result<Vec<_>>>()?;
        let best = misses.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| !others.is_empty());
        changes.push((path, best.map_or(Change::To(unsourced), |(_, factor)| Change::Times(factor))));
    }
    Ok(changes)
}

fn mean_miss(case: &Case, path: &str, factor: f64) -> Result<f64> {
    let predictions = case.predictions(&[(path, Change::Times(factor))])?;
    let errors: Vec<_> = predictions.iter().flat_map(|it| it.errors()).collect();
    Ok(errors.iter().map(|error| error.ln_1p().abs()).sum::<f64>() / errors.len() as f64)
}
