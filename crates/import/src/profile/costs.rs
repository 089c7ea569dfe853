//! Each step's time, outputs and memory, from the sums of a sample.

use dfsim_core::{Bytes, Model, Seconds};

use super::SOURCE;
use super::measurements::{Behind, Flow, Measured, Time, Transform};
use crate::draft::{Draft, Kind, Step, Value, Values};

// Below these a figure is noise, or Beam's own. The first two are for each transform.
const LEAST_MEMORY: Bytes = Bytes(2e6);
const LEAST_SETUP: Seconds = Seconds(0.02);
const LEAST_BUNDLE_TIME: Seconds = Seconds(5e-3);
/// Waiting, as a share of CPU time.
const LEAST_WAIT: f64 = 0.05;
const LEAST_RARE_WAIT: Seconds = Seconds(0.2);
/// Costs from fewer elements than this are guesses.
const FEW_ELEMENTS: f64 = 30.0;

/// What the model charges for the SDK's own work. A measured time includes that, so it is taken off.
pub(super) struct SdkCosts {
    pub model: Model,
    /// Of the computer that measured.
    pub speed: f64,
}

/// Time in the whole sample.
#[derive(Clone, Copy, Default)]
struct Work {
    cpu: f64,
    locked: f64,
    wait: f64,
    /// Sums over transforms, whose costs are taken to vary independently, of the variance of their totals.
    cpu_variance: f64,
    wait_variance: f64,
}

pub(super) fn apply(measured: &[Measured], growth: &[f64], sdk: &SdkCosts, draft: &mut Draft) {
    let emits = |at: usize, what: &str| draft.steps[at].values.get("emits") == Some(&what.into());
    // The scenario counts a grouping's values where the pipeline passes groups.
    let passed = |at: usize| if emits(at, "values") { measured[at].input } else { measured[at].output };
    // The values that a join would have had in the sample, if its inputs had been in the proportions of the full job.
    let in_proportion = |at: usize| {
        let counts = || {
            draft.steps[at]
                .inputs
                .iter()
                .map(|&input| (measured[input].output.unwrap_or_default().count, growth[input]))
        };
        let (sample, full): (f64, f64) = (counts().map(|it| it.0).sum(), counts().map(|it| it.0 * it.1).sum());
        if emits(at, "values") && sample > 0.0 { full / growth[at] / sample } else { 1.0 }
    };
    let mut elements = Vec::new();
    let mut work = vec![Work::default(); measured.len()];
    for (at, (step, seen)) in draft.steps.iter().zip(measured).enumerate() {
        let real = if step.kind.is_source() { seen.output } else { seen.input }.unwrap_or_default().count;
        let inputs = step.inputs.iter().filter_map(|&input| Some(passed(input)?.count * in_proportion(input)));
        elements.push(if step.kind.is_source() { real } else { inputs.sum() });
        // A join's own transforms on either side of its shuffle all work on its values.
        for transform in seen.working(if step.kind == Kind::GroupByKey { 0.0 } else { real }) {
            // What follows the size of a group must grow with the values, and fall on the hot keys.
            let grouping =
                seen.behind.filter(|grouping| emits(*grouping, "keys") && sees_values(seen, &measured[*grouping]));
            let grouping = grouping.zip(transform.behind.as_ref());
            let (cpu, wait) = grouping.map_or((0.0, 0.0), |(_, behind)| shares_per_value(behind));
            work[at].add(transform, 1.0 - cpu, 1.0 - wait, seen.behind.is_none());
            grouping.inspect(|(grouping, _)| work[*grouping].add(transform, cpu, wait, false));
        }
    }
    let mut idle = Vec::new();
    for (at, step) in draft.steps.iter_mut().enumerate() {
        let seen = &measured[at];
        for side in &mut step.side_inputs {
            side.view = seen.views.iter().find(|(from, _)| *from == side.from).map(|(_, view)| *view).or(side.view);
        }
        let has_code = matches!(step.kind, Kind::Map | Kind::Stateful);
        if elements[at] == 0.0 || seen.transforms.is_empty() && has_code {
            idle.extend(has_code.then(|| format!("{:?}", step.name)));
            continue;
        }
        describe_outputs(step, seen, elements[at]);
        describe_time(step, seen, work[at], elements[at], growth[at], sdk);
        describe_instances(&mut step.values, seen, unmodelled_views(measured, at, growth, &sdk.model));
    }
    if !idle.is_empty() {
        let (count, some) = (idle.len(), idle[..idle.len().min(5)].join(", "));
        draft
            .warnings
            .push(format!("No element of the sample ran through {some} ({count} in all): those are guessed."));
    }
}

/// False once the groups have been reduced to something much smaller, such as a sum.
fn sees_values(step: &Measured, grouping: &Measured) -> bool {
    2.0 * step.input.unwrap_or_default().element_bytes >= grouping.output.unwrap_or_default().element_bytes
}

/// Where groups are all alike, work is taken to follow the values, which is the costlier case.
fn shares_per_value(behind: &Behind) -> (f64, f64) {
    (behind.cpu_per_value.unwrap_or(1.0), behind.wait_per_value.unwrap_or(1.0))
}

impl Work {
    fn add(&mut self, transform: &Transform, cpu_share: f64, wait_share: f64, with_spread: bool) {
        let cpu = transform.cpu.total_s * cpu_share;
        self.cpu += cpu;
        self.locked += cpu * transform.gil.unwrap_or(1.0);
        self.wait += transform.wait.total_s * wait_share;
        let variance = |time: Time| (time.total_s * time.cv.unwrap_or(0.0)).powi(2) / transform.inputs.max(1.0);
        if with_spread {
            self.cpu_variance += variance(transform.cpu);
            self.wait_variance += variance(transform.wait);
        }
    }
}

fn describe_outputs(step: &mut Step, seen: &Measured, elements: f64) {
    let values = &mut step.values;
    if let Some(table) = seen.transforms.iter().find(|it| it.name.ends_with("/Precombine"))
        && let Some(accumulators) = table.outputs.first().filter(|flow| flow.count > 0.0)
    {
        values.measure("accumulator_size", Bytes(accumulators.element_bytes), SOURCE);
    }
    let Some(Flow { count, element_bytes }) = seen.output else { return };
    if matches!(step.kind, Kind::Map | Kind::Stateful | Kind::Tap) {
        values.measure("fanout", Value::Number(count / elements), SOURCE);
    }
    let makes_elements =
        matches!(step.kind, Kind::Map | Kind::Stateful | Kind::Tap | Kind::Combine | Kind::CombineGlobally);
    if makes_elements && count > 0.0 {
        values.measure("element_size", Bytes(element_bytes), SOURCE);
    }
    // A model's batches are in its measured time and memory.
    if step.kind == Kind::Map {
        values.remove("batch_size");
        values.remove("memory.per_process");
    }
}

fn describe_time(step: &mut Step, seen: &Measured, work: Work, elements: f64, growth: f64, sdk: &SdkCosts) {
    let model = &sdk.model;
    let transfer =
        |flow: Option<Flow>| model.io_element_cpu + Bytes(flow.unwrap_or_default().element_bytes) / model.coder_speed;
    let compressed = ["gzip", "bzip2", "zstd"].iter().any(|it| step.values.get("format") == Some(&(*it).into()));
    let inflated = Bytes(seen.output.filter(|_| compressed).unwrap_or_default().element_bytes);
    let (modelled, waits) = match step.kind {
        Kind::Map | Kind::Stateful | Kind::GroupByKey | Kind::Combine | Kind::CombineGlobally => (Seconds::ZERO, true),
        // This computer's disk, or its link to a bucket, says nothing of a worker's.
        Kind::Read => (transfer(seen.output) + inflated / model.decompression_speed, seen.stored.is_none()),
        Kind::Write if !seen.transforms.is_empty() => (transfer(seen.input), false),
        _ => return,
    };
    let per_element = |total: f64| total / elements;
    let cpu = (per_element(work.cpu) - (model.element_cpu + modelled).0 / sdk.speed).max(0.0);
    let mut set = |key, mean: f64, variance: f64| {
        let cv = (per_element(variance).sqrt() / mean * 100.0).round() / 100.0;
        let value = match mean > 0.0 && variance > 0.0 {
            true => Value::Table(vec![("mean", Seconds(mean).into()), ("cv", Value::Number(cv))]),
            false => Seconds(mean).into(),
        };
        match elements < FEW_ELEMENTS && growth > 1.0 {
            true => step.values.guess(key, value, format!("profiled on only {elements}; use a larger sample")),
            false => step.values.measure(key, value, SOURCE),
        }
    };
    if cpu > 0.0 || matches!(step.kind, Kind::Map | Kind::Stateful) {
        // The spread of a time so short is that of the clock and the caches.
        set("cpu", cpu, if cpu > 10.0 * model.element_cpu.0 { work.cpu_variance } else { 0.0 });
    }
    // A few pauses make a total that is no larger than its own error. They may be the computer's, or rare calls.
    let is_steady = work.wait > 3.0 * work.wait_variance.sqrt() || elements < FEW_ELEMENTS;
    if waits && is_steady && work.wait > LEAST_WAIT * work.cpu && work.wait > LEAST_SETUP.0 {
        set("wait", per_element(work.wait), work.wait_variance);
    } else if waits && work.wait > work.cpu.max(LEAST_RARE_WAIT.0) {
        step.values.guess(
            "wait",
            Seconds(per_element(work.wait)),
            "from a few long pauses; take it out if the step calls nothing",
        );
    }
    let gil = (work.locked / work.cpu * 100.0).round() / 100.0;
    if cpu > 0.0 && gil < 1.0 {
        step.values.measure("gil", Value::Number(gil), SOURCE);
    }
    // With one bundle a key has one accumulator, so this shows only what is dearer than adding a value.
    let merges = seen.transforms.iter().filter(|it| it.name.ends_with("/Merge") && it.inputs >= FEW_ELEMENTS);
    if matches!(step.kind, Kind::Combine)
        && let Some(merge) =
            merges.map(|it| it.cpu.total_s / it.inputs).find(|merge| *merge > 2.0 * per_element(work.cpu))
    {
        step.values.measure("merge_cpu", Seconds(merge), SOURCE);
    }
}

/// The memory of a step's side inputs, at full size, beyond what the model gives them from their encoded size.
fn unmodelled_views(measured: &[Measured], step: usize, growth: &[f64], model: &Model) -> Bytes {
    let held = measured[step].views.iter().filter(|(_, view)| ["singleton", "list", "dict"].contains(view));
    let (mut sample, mut full) = (Bytes::ZERO, Bytes::ZERO);
    for (from, _) in held {
        let flow = measured[*from].output.unwrap_or_default();
        let decoded = flow.bytes() + model.object_overhead * flow.count;
        (sample, full) = (sample + decoded, full + decoded * growth[*from]);
    }
    let beyond = Bytes(measured[step].transforms.iter().map(|it| it.side_input_bytes).sum()) - sample;
    if beyond > LEAST_MEMORY && sample > Bytes::ZERO { beyond * (full / sample) } else { Bytes::ZERO }
}

/// What only the first instance needed is per process. Without a second to compare, all is taken to be per instance.
fn describe_instances(values: &mut Values, seen: &Measured, views: Bytes) {
    let mut sizes = [Bytes::ZERO, views, Bytes::ZERO];
    let mut times = [Seconds::ZERO; 3];
    let mut unsure = false;
    for transform in &seen.transforms {
        let (Some(first), Some(last)) = (transform.instances.first(), transform.instances.last()) else { continue };
        let fed = if last.kept_bytes.is_some() { last } else { first };
        let each = last.setup_bytes + fed.kept_bytes.unwrap_or(0.0);
        let all = first.setup_bytes + first.kept_bytes.unwrap_or(0.0);
        let working = first.working_bytes.max(last.working_bytes);
        for (sum, size) in sizes.iter_mut().zip([all - each, each, working]) {
            *sum += if Bytes(size) > LEAST_MEMORY { Bytes(size) } else { Bytes::ZERO };
        }
        let setup = last.setup_s + fed.warm_up_s;
        let parts = [first.setup_s + first.warm_up_s - setup, setup, transform.bundle_s];
        for ((sum, time), least) in times.iter_mut().zip(parts).zip([LEAST_SETUP, LEAST_SETUP, LEAST_BUNDLE_TIME]) {
            *sum += if Seconds(time) > least { Seconds(time) } else { Seconds::ZERO };
        }
        let compared = if fed.kept_bytes.is_some() && transform.instances.len() > 1 { last.setup_bytes } else { 0.0 };
        unsure |= (transform.instances.len() < 2 || last.kept_bytes.is_none()) && Bytes(each - compared) > LEAST_MEMORY;
    }
    for (key, time) in ["setup.per_process", "setup.per_instance", "bundle_time"].into_iter().zip(times) {
        (time > Seconds::ZERO).then(|| values.measure(key, time, SOURCE));
    }
    for (key, size) in ["memory.per_process", "memory.per_instance", "memory.per_bundle"].into_iter().zip(sizes) {
        match key {
            _ if size == Bytes::ZERO => {}
            "memory.per_instance" if unsure => values.guess(key, size, "measured, but it may be `per_process`"),
            _ => values.measure(key, size, SOURCE),
        }
    }
}
