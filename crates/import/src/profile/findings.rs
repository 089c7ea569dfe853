//! What a profile found that matters most: the largest costs, memory and skew.

use dfsim_core::Bytes;

use super::measurements::{Measured, Transform};
use crate::draft::{Step, Value};

const MOST_NAMED: usize = 3;

pub(super) fn of(measured: &[Measured], growth: &[f64], steps: &[Step]) -> Vec<String> {
    let largest = |title: &str, mut found: Vec<(f64, String)>| {
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        let named: Vec<_> = found.into_iter().take(MOST_NAMED).map(|(_, text)| text).collect();
        format!("{title}: {}", if named.is_empty() { "none of note".into() } else { named.join("; ") })
    };
    // At full size, which is that of a step's input.
    let total = |at: usize, time: fn(&Transform) -> f64| {
        measured[at].transforms.iter().map(|it| time(it)).sum::<f64>()
            * growth[steps[at].inputs.first().copied().unwrap_or(at)]
    };
    let times = |at| {
        [
            total(at, |it| it.cpu.total_s),
            if steps[at].values.get("wait").is_some() { total(at, |it| it.wait.total_s) } else { 0.0 },
        ]
    };
    let all: f64 = (0..steps.len()).flat_map(times).sum();
    let costs = steps.iter().enumerate().filter_map(|(at, step)| {
        let [cpu, wait] = times(at);
        let (share, kind) = ((cpu + wait) / all, if wait > cpu { "waiting" } else { "CPU" });
        (share >= 0.01).then(|| (share, format!("{} takes {:.0}% of it, mostly {kind}", step.name, share * 100.0)))
    });
    let memory = steps.iter().flat_map(|step| {
        ["memory.per_process", "memory.per_instance", "memory.per_bundle"].into_iter().filter_map(|key| {
            let size = step.values.number(key)?;
            Some((size, format!("{} holds {} {}", step.name, Bytes(size), key["memory.".len()..].replace('_', " "))))
        })
    });
    let skew = steps.iter().filter_map(|step| {
        let Some(Value::List(shares)) = step.values.get("keys.hot") else { return None };
        let Value::Number(share) = shares.first()? else { return None };
        Some((*share, format!("one key has {:.0}% of the values in {}", share * 100.0, step.name)))
    });
    vec![largest("time", costs.collect()), largest("memory", memory.collect()), largest("skew", skew.collect())]
}
