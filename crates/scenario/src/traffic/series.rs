//! Traffic from Cloud Monitoring's counts.

use std::collections::{BTreeMap, BTreeSet};

use dfsim_core::Seconds;

use super::{Clock, Profile};
use crate::error::{Checked, Problem, listed};
use crate::monitoring::{self, MetricKind, Point, Series};

/// Series that differ in these are the same elements at several places, and so must not be added up.
const PLACES: [&str; 5] = ["subscription_id", "topic_id", "job_id", "ptransform", "pcollection"];

const LONG_GAP: Seconds = Seconds(3600.0);

/// `wanted` is the value of a label, and chooses among the series.
pub(super) fn profile(text: &str, wanted: Option<&str>) -> Checked<Profile> {
    let mut all = monitoring::read(text)?;
    let labels =
        |it: &Series| it.resource.labels.clone().into_iter().chain(it.metric.labels.clone()).collect::<Vec<_>>();
    let place = |it: &Series| {
        labels(it)
            .into_iter()
            .filter(|(key, _)| PLACES.contains(&key.as_str()))
            .map(|(_, value)| value)
            .collect::<Vec<_>>()
    };
    if let Some(wanted) = wanted {
        let known: BTreeSet<_> = all.iter().flat_map(place).collect();
        all.retain(|it| labels(it).iter().any(|(_, value)| value.eq_ignore_ascii_case(wanted.trim())));
        all.first().ok_or_else(|| Problem::unknown("series", wanted, known.iter().map(String::as_str)))?;
    }
    let places: BTreeSet<_> = all.iter().map(|it| (&it.metric.kind, place(it))).collect();
    if places.len() > 1 {
        let names = places.into_iter().map(|(kind, mut place)| place.pop().unwrap_or(kind.clone())).collect();
        return Err(Problem::plain(format!("several series could be the traffic: {}", listed(names)))
            .help("choose one with `column`"));
    }
    // Where a count has no point, nothing arrived.
    let mut changes = BTreeMap::<i64, f64>::new();
    for series in &all {
        for Point { start, end, value } in counts(series)?.into_iter().filter(|point| point.end > point.start) {
            *changes.entry(start).or_default() += value / (end - start) as f64;
            *changes.entry(end).or_default() -= value / (end - start) as f64;
        }
    }
    changes.pop_last().ok_or_else(|| Problem::plain("it has too few points to give a rate"))?;
    let start = *changes.keys().next().expect("a count has two ends");
    let rates = changes.into_iter().scan(0.0, |rate, (at, change)| {
        *rate += change;
        Some((Seconds((at - start) as f64), ((*rate * 1e6).round() / 1e6).max(0.0)))
    });
    let rates: Vec<_> = rates.collect();
    let gap = rates
        .windows(2)
        .filter(|pair| pair[0].1 == 0.0)
        .map(|pair| pair[1].0 - pair[0].0)
        .fold(Seconds::ZERO, Seconds::max);
    let warning = (gap > LONG_GAP).then(|| format!("it has no point for {gap}, which is taken as no traffic"));
    Ok(Profile { rates, warning, per: Ok(Seconds(1.0)), clock: Some(Clock::utc(start as f64)) })
}

/// The elements in each interval.
fn counts(series: &Series) -> Checked<Vec<Point>> {
    let kind = &series.metric.kind;
    let is_count = kind.ends_with("_count") && !kind.ends_with("request_count") || kind.ends_with("/message_sizes");
    // Of a user's own metrics, a gauge could be anything.
    let is_googles = ["pubsub.", "dataflow.", "compute."].iter().any(|service| kind.starts_with(service));
    let is_own_count = !is_googles && (series.metric_kind != MetricKind::Gauge || kind.ends_with("rate"));
    if kind.contains("byte") || !is_count && !is_own_count {
        let help = "fetch a count of elements, such as pubsub.googleapis.com/subscription/sent_message_count";
        return Err(Problem::plain(format!("{kind} does not count elements that arrive")).help(help));
    }
    Ok(match series.metric_kind {
        MetricKind::Delta => series.points.clone(),
        MetricKind::Gauge if !kind.ends_with("job/element_count") => {
            // A count that was aligned as a rate. Each point is the mean since the one before.
            let step = series.points.windows(2).map(|pair| pair[1].end - pair[0].end).min().unwrap_or(0);
            series
                .points
                .iter()
                .map(|it| Point { start: it.end - step, end: it.end, value: it.value * step as f64 })
                .collect()
        }
        _ => series.increases().collect(),
    })
}
