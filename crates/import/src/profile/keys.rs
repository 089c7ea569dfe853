//! The keys of the full input, from those of a sample.

use dfsim_core::Bytes;

use super::SOURCE;
use super::measurements::{KeyCounts, Measured};
use crate::draft::{Draft, Kind, Value, Values};

/// A key is listed on its own from this share of the values.
const HOT: f64 = 0.01;

/// Gives each keyed step its keys, and carries `growth` from the sources to the output of every step.
pub(super) fn apply(measured: &[Measured], growth: &mut [f64], draft: &mut Draft) {
    for (at, step) in draft.steps.iter_mut().enumerate().filter(|(_, step)| !step.kind.is_source()) {
        let count = |input: &usize| measured[*input].output.unwrap_or_default().count;
        let sample: f64 = step.inputs.iter().map(count).sum();
        let full: f64 = step.inputs.iter().map(|input| count(input) * growth[*input]).sum();
        let times = if sample > 0.0 { full / sample } else { 1.0 };
        let keyed = matches!(step.kind, Kind::GroupByKey | Kind::Combine | Kind::Stateful | Kind::GroupIntoBatches);
        let keys = measured[at].keys().filter(|_| keyed);
        // A join's input that has about one value for each key, as a table of users has, brings its keys with it.
        let least = |keys: &KeyCounts| {
            let is_unique =
                |input: &&usize| step.inputs.len() > 1 && (0.5..=1.0).contains(&(count(input) / keys.distinct));
            step.inputs.iter().filter(is_unique).map(|input| growth[*input]).fold(0.0, f64::max)
        };
        let more_keys = keys.map_or(1.0, |keys| describe(keys, times, least(keys), &mut step.values));
        growth[at] = match step.kind {
            Kind::GroupByKey if keys.is_some_and(|keys| emits_values(measured, at, keys)) => {
                step.values.measure("emits", "values", "later steps make an output for each value");
                // A join's outputs follow its largest input, and not the sum of them all.
                let largest =
                    step.inputs.iter().max_by(|a, b| (count(a) * growth[**a]).total_cmp(&(count(b) * growth[**b])));
                largest.map_or(times, |input| growth[*input])
            }
            Kind::GroupByKey => {
                step.values.measure("emits", "keys", SOURCE);
                if let Some(groups) = measured[at].output.filter(|groups| groups.count > 0.0) {
                    let size = Bytes(groups.element_bytes * times / more_keys);
                    step.values.measure("element_size", size, "of a group, at full size");
                }
                more_keys
            }
            Kind::Combine | Kind::CombineGlobally => more_keys,
            _ => times,
        };
    }
}

/// Whether what follows a grouping takes its groups apart again.
fn emits_values(measured: &[Measured], grouping: usize, keys: &KeyCounts) -> bool {
    let fused = measured.iter().filter(|step| step.behind == Some(grouping)).flat_map(|step| &step.transforms);
    fused.filter_map(|it| Some((it.behind.as_ref()?, it.output_count()))).any(|(behind, outputs)| {
        let outnumber_groups = outputs > 1.5 * keys.distinct;
        behind.outputs_per_value.map_or(outnumber_groups, |share| share > 0.5)
    })
}

/// Returns how many times the sample's keys the full input has.
fn describe(keys: &KeyCounts, times: f64, least: f64, values: &mut Values) -> f64 {
    // A new value is a new key with the chance seen_once / values (Good, 1953), so that keys grow as values to the
    // power seen_once / distinct. That power is taken to last.
    let more = times.powf(keys.seen_once / keys.distinct).max(least);
    let (mut hot, mut rest, mut next) = (Vec::new(), keys.values, None);
    for &count in &keys.heaviest {
        let even = rest / (keys.distinct - hot.len() as f64);
        // Among many keys, chance alone puts some well above the mean.
        if count <= even + 5.0 * even.sqrt() + 3.0 {
            break;
        }
        if count < HOT * keys.values {
            next = Some(count / rest);
            break;
        }
        // Rounded down, so that the shares as written leave room for the other keys.
        hot.push(Value::Number((count / keys.values * 1e4).floor() / 1e4));
        rest -= count;
    }
    let count = (keys.distinct * more).round().max(hot.len() as f64 + 1.0);
    match times == 1.0 {
        true => values.measure("keys.count", Value::Count(count), SOURCE),
        false => values.guess("keys.count", Value::Count(count), format!("the sample had {}", keys.distinct)),
    }
    if let Some(share) = next {
        let exponent = zipf_exponent(count - hot.len() as f64, share);
        values.guess("keys.zipf", Value::Number(exponent), "fitted to the heaviest key that is not hot");
    }
    if !hot.is_empty() {
        values.measure("keys.hot", Value::List(hot), SOURCE);
    }
    more
}

/// The exponent at which the first of `count` keys holds `share`.
pub(super) fn zipf_exponent(count: f64, share: f64) -> f64 {
    // The sum of rank^-s, by the Euler-Maclaurin formula.
    let total = |s: f64| (count.powf(1.0 - s) - 1.0) / (1.0 - s) + (1.0 + count.powf(-s)) / 2.0 + s / 12.0;
    let (mut low, mut high) = (0.0, 3.0);
    for _ in 0..30 {
        let middle = (low + high) / 2.0;
        *if total(middle) * share > 1.0 { &mut low } else { &mut high } = middle;
    }
    low
}
