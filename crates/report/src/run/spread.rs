//! How far a run's figures vary over its replicas.

use dfsim_study::spread::Spread;

use crate::chart::Unit;
use crate::document::{Block, Table};
use crate::text::{count, percent};

/// `works in 97%, runs out of memory in 3%, ...`.
pub(crate) fn chances(spread: &Spread) -> String {
    let rates = [
        ("works", Some(spread.success_rate)),
        ("runs out of memory", Some(spread.oom_rate)),
        ("is late or fails", spread.late_rate),
        ("meets the target", Some(spread.target_rate)),
    ];
    let rates = rates.into_iter().filter_map(|(what, rate)| Some(format!("{what} in {}", percent(rate?))));
    rates.collect::<Vec<_>>().join(", ")
}

pub(super) fn section(spread: &Spread, streaming: bool) -> (String, [Block; 2]) {
    let (time, cost) = match streaming {
        true => (("p99 latency", spread.latency_p99_s), ("Cost an hour", spread.cost_per_hour_usd)),
        false => (("Duration", spread.duration_s), ("Cost", spread.cost_usd)),
    };
    let figures = [
        (time, Unit::Time),
        (cost, Unit::Usd),
        (("Throughput", spread.throughput_per_s), Unit::Rate),
        (("Memory needed", spread.memory_needed_bytes), Unit::Size),
    ];
    let rows = figures.into_iter().filter_map(|((name, band), unit)| {
        let band = band?;
        Some([name.into()].into_iter().chain([band.p5, band.p50, band.p95].map(|value| unit.show(value))).collect())
    });
    let mut note = match spread.uncertain.as_slice() {
        [] => "Only the seed differs: list what you are unsure of in [uncertain].".to_owned(),
        paths => {
            format!("Each has its own seed, and draws the {} in doubt afresh.", count(paths.len() as f64, "value"))
        }
    };
    note += &format!(" The job {}.", chances(spread));
    if spread.success_rate < 1.0 && !streaming {
        note += " Runs that fail count only towards memory.";
    }
    let table = Table::new(["", "5th percentile", "Median", "95th percentile"], rows);
    (format!("Across {}", count(spread.replicas as f64, "replica")), [Block::Table(table), Block::Text(note)])
}
