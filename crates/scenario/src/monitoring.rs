//! A saved reply of Cloud Monitoring: <https://cloud.google.com/monitoring/api/ref_v3/rest/v3/projects.timeSeries/list>.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Checked, Problem};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Page {
    #[serde(default)]
    time_series: Vec<Series>,
    #[serde(default)]
    next_page_token: String,
    #[serde(default)]
    execution_errors: Vec<Value>,
    #[serde(default)]
    unreachable: Vec<Value>,
    #[serde(rename = "unit")]
    _unit: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Series {
    pub(crate) metric: Labelled,
    #[serde(default)]
    pub(crate) resource: Labelled,
    pub(crate) metric_kind: MetricKind,
    /// Once read, in order of time.
    #[serde(default)]
    pub(crate) points: Vec<Point>,
}

#[derive(Clone, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Labelled {
    #[serde(rename = "type", default)]
    pub(crate) kind: String,
    #[serde(default)]
    pub(crate) labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum MetricKind {
    Gauge,
    Delta,
    Cumulative,
}

/// Its times are whole seconds since 1970, since an interval starts a millisecond after the one before it ends.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Point {
    pub(crate) start: i64,
    pub(crate) end: i64,
    /// Of a distribution, its count.
    pub(crate) value: f64,
}

impl TryFrom<Value> for Point {
    type Error = &'static str;

    fn try_from(point: Value) -> Result<Self, Self::Error> {
        let time = |key: &str| {
            Some((point["interval"][key].as_str()?.parse::<Timestamp>().ok()?.as_millisecond() + 500).div_euclid(1000))
        };
        let end = time("endTime").ok_or("a point has no `endTime`")?;
        let value = &point["value"];
        // The API writes a 64-bit integer as text, and leaves out a count of zero.
        let mut numbers =
            [&value["int64Value"], &value["doubleValue"], &value["distributionValue"]["count"]].into_iter();
        let number = numbers.find_map(|it| it.as_f64().or_else(|| it.as_str()?.parse().ok()));
        let value = number.or(value.get("distributionValue").map(|_| 0.0)).filter(|it| it.is_finite() && *it >= 0.0);
        Ok(Self { start: time("startTime").unwrap_or(end), end, value: value.ok_or("a point's value is no amount")? })
    }
}

pub(crate) fn is_json(text: &str) -> bool {
    text.trim_start().strip_prefix('[').unwrap_or(text).trim_start().starts_with('{')
}

/// The text holds the reply's pages one after another, or a list of series. A series that spans pages is joined.
pub(crate) fn read(text: &str) -> Checked<Vec<Series>> {
    let foreign = |error| {
        Problem::plain(format!("this is no reply of Cloud Monitoring's timeSeries.list: {error}"))
            .help("save that reply's JSON as it is")
    };
    let all: Vec<Series> = if text.trim_start().starts_with('[') {
        serde_json::from_str(text).map_err(foreign)?
    } else {
        let pages: Vec<Page> =
            serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().map_err(foreign)?;
        if pages.last().is_some_and(|page| !page.next_page_token.is_empty()) {
            return Err(Problem::plain("the reply has a `nextPageToken`, so points are missing")
                .help("append its further pages to the file"));
        } else if pages.iter().any(|page| !page.execution_errors.is_empty() || !page.unreachable.is_empty()) {
            return Err(Problem::plain("the reply reports errors, so points may be missing").help("fetch it again"));
        }
        pages.into_iter().flat_map(|page| page.time_series).collect()
    };
    let mut joined = BTreeMap::new();
    for mut series in all.into_iter().filter(|series| !series.points.is_empty()) {
        let points = std::mem::take(&mut series.points);
        joined.entry((series.metric.clone(), series.resource.clone())).or_insert(series).points.extend(points);
    }
    for series in joined.values_mut() {
        series.points.sort_by_key(|point| point.end);
        series.points.dedup_by_key(|point| point.end);
    }
    match joined.is_empty() {
        true => Err(Problem::plain("the reply holds no points").help("check its filter and its interval")),
        false => Ok(joined.into_values().collect()),
    }
}

impl Series {
    /// For a running total: what was added between each two points. One that falls has been reset.
    pub(crate) fn increases(&self) -> impl Iterator<Item = Point> {
        self.points.windows(2).map(|pair| {
            let [before, point] = [pair[0], pair[1]];
            let value = if point.value >= before.value { point.value - before.value } else { point.value };
            Point { start: before.end, end: point.end, value }
        })
    }
}
