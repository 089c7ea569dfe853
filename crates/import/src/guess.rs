//! Fills in what the files leave open, so that the scenario runs. Every value from here is marked as a guess.

use dfsim_core::{Bytes, Sdk, Seconds};
use dfsim_scenario::PipelineOption;

use crate::draft::{Draft, Kind, Step, Value};

const ELEMENTS: f64 = 1e7;
const FEW_ELEMENTS: f64 = 1000.0;
const RATE: f64 = 1000.0;
const ELEMENTS_PER_FILE: f64 = 1e5;
const ELEMENTS_PER_KEY: f64 = 100.0;

/// `size` scales the guessed batch inputs.
pub(crate) fn fill(draft: &mut Draft, size: f64) {
    let sdk = draft.sdk.unwrap_or(Sdk::Python);
    let side_only = side_only(&draft.steps);
    if draft.streaming {
        unbound_reads(&mut draft.steps);
    }
    let mut is_read = vec![false; draft.steps.len()];
    draft.steps.iter().flat_map(|step| &step.inputs).for_each(|input| is_read[*input] = true);
    let elements = (ELEMENTS * size).max(1.0);
    let keys = if draft.streaming { FEW_ELEMENTS } else { (elements / ELEMENTS_PER_KEY).max(1.0) };

    // With no read, the data comes from the code behind a single element, as in Go's `bigquery.Read`.
    let has_input =
        draft.steps.iter().zip(&side_only).any(|(it, side)| matches!(it.kind, Kind::Read | Kind::Stream) && !side);
    let is_impulse: Vec<_> =
        draft.steps.iter().map(|it| it.kind == Kind::Create && it.values.number("elements") == Some(1.0)).collect();

    for (index, Step { kind, values, inputs, .. }) in draft.steps.iter_mut().enumerate() {
        let few = *kind == Kind::Create || side_only[index] || draft.streaming;
        match kind {
            Kind::Stream => values.guess("rate", Value::Rate(RATE), "elements that arrive"),
            Kind::Read | Kind::Create if values.get("bytes").is_none() => {
                values.guess("elements", Value::Count(if few { FEW_ELEMENTS } else { elements }), "elements to read");
            }
            Kind::Stateful | Kind::GroupByKey | Kind::Combine | Kind::GroupIntoBatches => {
                values.guess("keys.count", Value::Count(keys), "distinct keys; add `keys.hot` if a few hold much");
            }
            Kind::Write if is_read[index] => {
                values.guess("fanout", Value::Number(1.0 / ELEMENTS_PER_FILE), "file names or failures per element");
            }
            _ => {}
        }
        if kind.is_source() {
            values.guess("element_size", Bytes(100.0), "encoded size of an element");
        }
        match kind {
            Kind::Read if values.get("files").is_none() => {
                let files = (values.number("elements").unwrap_or(elements) / ELEMENTS_PER_FILE).clamp(1.0, 1e4);
                values.guess("files", Value::Count(files), "files, or a list of their relative sizes");
            }
            Kind::Map | Kind::Stateful => {
                let python = values.get("sdk").map_or(sdk == Sdk::Python, |guest| *guest == Sdk::Python.into());
                let cpu = Seconds(if python { 100e-6 } else { 10e-6 });
                values.guess("cpu", cpu, "per element; add `wait` for calls to other systems");
                if !has_input && !side_only[index] && inputs.iter().all(|input| is_impulse[*input]) {
                    values.guess("fanout", Value::Count(elements), "the elements that it reads or makes");
                    values.guess("element_size", Bytes(100.0), "encoded size of an element");
                }
                // A step that makes a side input of the main data keeps little of it.
                let sifts = side_only[index] && inputs.iter().any(|input| !side_only[*input]);
                let fanout = if sifts { (FEW_ELEMENTS / elements).min(1.0) } else { 1.0 };
                values.guess("fanout", Value::Number(fanout), "outputs per input");
            }
            Kind::GroupIntoBatches => values.guess("batch_size", Value::Count(100.0), "elements in a batch"),
            _ => {}
        }
    }
    match draft.options.get(PipelineOption::MachineType.name()) {
        Some(machine) if draft.job.get("measured_on").is_none() => draft.job.state("measured_on", machine.clone()),
        _ => draft.job.guess("measured_on", "n1", "the machine family on which the `cpu` costs hold"),
    }
}

/// For each step, whether all that it makes ends in side inputs.
pub(crate) fn side_only(steps: &[Step]) -> Vec<bool> {
    let (mut feeds_side, mut feeds_main) = (vec![false; steps.len()], vec![false; steps.len()]);
    for (index, step) in steps.iter().enumerate().rev() {
        feeds_main[index] |= !feeds_side[index];
        step.side_inputs.iter().for_each(|side| feeds_side[side.from] = true);
        for &input in &step.inputs {
            feeds_side[input] |= feeds_side[index];
            feeds_main[input] |= feeds_main[index];
        }
    }
    feeds_main.into_iter().map(|main| !main).collect()
}

/// A streaming job's export does not say which reads are unbounded: take those that feed the main path.
pub(crate) fn unbound_reads(steps: &mut [Step]) {
    let side_only = side_only(steps);
    for kind in [Kind::Read, Kind::Create] {
        if steps.iter().any(|step| step.kind == Kind::Stream) {
            return;
        }
        for (step, _) in steps.iter_mut().zip(&side_only).filter(|(step, side)| step.kind == kind && !**side) {
            step.kind = Kind::Stream;
            step.values.remove("format");
            step.values.remove("elements");
        }
    }
}

/// The likeliest view of a side input that comes from this step. Java names it; in Python it is only in the code.
pub(crate) fn view(from: &Step, side_only: bool) -> &'static str {
    let java = [("View.AsSingleton", "singleton"), ("View.AsIterable", "iterable"), ("View.AsMap", "dict")];
    let named = java.into_iter().find(|(label, _)| from.leaves.iter().any(|leaf| leaf.name.contains(label)));
    match named {
        Some((_, view)) => view,
        None if from.kind == Kind::CombineGlobally => "singleton",
        None if side_only => "list",
        None => "iterable",
    }
}
