//! A sweep as a spreadsheet: a row for each point, in base units, under the names of the JSON result.

use dfsim_study::sweep::Point;
use serde_json::{Value, json};

use super::view::View;
use crate::text::{plain, plain_value};

/// The columns that a point fills.
fn figures(point: &Point) -> Vec<(&'static str, Value)> {
    let Ok(run) = &point.result else { return Vec::new() };
    let mut figures = vec![
        ("outcome", json!(run.outcome)),
        ("failure", json!(run.failure.as_ref().map(|failure| failure.cause))),
        ("meets_target", json!(point.misses.is_empty())),
        ("worker_machine_type", json!(run.worker.machine_type)),
        ("processes_per_vm", json!(run.worker.processes)),
        ("threads_per_vm", json!(run.worker.threads)),
        ("workers_peak", json!(run.workers_peak)),
        ("vcpus_peak", json!(run.vcpus_peak)),
        ("duration_s", json!(run.duration)),
        ("throughput_per_s", json!(run.throughput_per_s)),
        ("cpu_utilization", json!(run.cpu_utilization)),
        ("memory_peak_bytes", json!(run.memory.peak.0.round() as u64)),
        ("memory_needed_bytes", json!(run.memory.needed.0.round() as u64)),
        ("memory_limit_bytes", json!(run.memory.limit.0.round() as u64)),
        ("oom_kills", json!(run.oom_kills)),
        ("vcpu_hours", json!(run.usage.vcpu_hours)),
        ("cost_usd", json!(run.cost_usd.total)),
        ("cost_per_month_usd", json!(run.cost_per_month_usd)),
        ("gpu_utilization", json!(run.gpu.map(|gpu| gpu.utilization))),
        ("gpu_memory_needed_bytes", json!(run.gpu.map(|gpu| gpu.memory_needed.0.round() as u64))),
    ];
    if let Some(spread) = &point.spread {
        let (time, cost) = (spread.latency_p99_s.or(spread.duration_s), spread.cost_per_hour_usd.or(spread.cost_usd));
        let names = match run.streaming {
            Some(_) => ["latency_p99_s_p5", "latency_p99_s_p95", "cost_per_hour_usd_p5", "cost_per_hour_usd_p95"],
            None => ["duration_s_p5", "duration_s_p95", "cost_usd_p5", "cost_usd_p95"],
        };
        let ends = [time, cost].map(|band| [json!(band.map(|band| band.p5)), json!(band.map(|band| band.p95))]);
        figures.extend([("success_rate", json!(spread.success_rate)), ("oom_rate", json!(spread.oom_rate))]);
        figures.extend(names.into_iter().zip(ends.into_iter().flatten()));
    }
    if let Some(stream) = &run.streaming {
        figures.extend([
            ("cost_per_hour_usd", json!(stream.cost_per_hour_usd)),
            ("capacity_per_s", json!(stream.capacity_per_s)),
            ("latency_p50_s", json!(stream.latency.p50)),
            ("latency_p95_s", json!(stream.latency.p95)),
            ("latency_p99_s", json!(stream.latency.p99)),
            ("backlog_elements", json!(stream.backlog_elements)),
            ("backlog_peak_s", json!(stream.backlog_peak)),
            ("own_traffic_backlog_s", json!(stream.worst_in_own_traffic.as_ref().map_or(0.0, |worst| worst.backlog.0))),
            ("worst_cause", json!(stream.worst.as_ref().map(|worst| worst.cause))),
            ("catches_up", json!(stream.catches_up)),
            ("recovery_s", json!(stream.recovery)),
            ("launch_s", json!(stream.launch.duration)),
            ("window_state_peak_bytes", json!(stream.window_state_peak.0.round() as u64)),
            ("dropped_late_per_s", json!(stream.dropped_late_per_s)),
        ]);
    }
    figures
}

/// A spreadsheet would run text that starts like a formula; an apostrophe keeps it text.
fn inert(text: &str) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    format!("{}{}", if formula { "'" } else { "" }, plain(text))
}

pub(super) fn csv(view: &View) -> Vec<u8> {
    let points = view.sweep.points.iter().filter(|point| point.result.is_ok());
    let widest = points.max_by_key(|point| point.result.as_ref().is_ok_and(|run| run.streaming.is_some()));
    let columns = widest.map(figures).unwrap_or_default();
    let paths = view.sweep.axes.keys().map(String::as_str);
    let head = paths.chain(columns.iter().map(|(name, _)| *name)).chain(["error"]).map(inert).collect();
    let rows = view.sweep.points.iter().map(|point| {
        let cell = |(_, figure)| match figure {
            Value::Null => String::new(),
            Value::String(text) => text,
            number => number.to_string(),
        };
        let mut row: Vec<_> = point.set.values().map(|value| inert(&plain_value(value))).collect();
        row.extend(figures(point).into_iter().map(cell));
        row.resize(point.set.len() + columns.len(), String::new());
        row.push(point.result.as_ref().err().map(|error| inert(&error.to_string())).unwrap_or_default());
        row
    });
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    [head]
        .into_iter()
        .chain(rows)
        .try_for_each(|row: Vec<String>| writer.write_record(row))
        .expect("rows are equally long");
    writer.into_inner().expect("writing to memory cannot fail")
}

#[cfg(test)]
mod tests {
    #[test]
    fn formulas_stay_text_and_numbers_stay_numbers() {
        assert_eq!(
            ["=1+1", " @SUM(A1)", "-2+3", "-2.5", "a=b"].map(super::inert),
            ["'=1+1", "' @SUM(A1)", "'-2+3", "-2.5", "a=b"]
        );
    }
}
