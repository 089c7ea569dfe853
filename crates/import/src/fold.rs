//! Folds a [`Graph`] into the steps that its user thinks in, each after those that it reads.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use dfsim_core::{Bytes, Sdk, Window};
use indexmap::{IndexMap, IndexSet};

use crate::composite::as_one_step;
use crate::draft::{Draft, Kind, Leaf, Output, SideInput, Step, Value};
use crate::graph::{Graph, Op, Transform};
use crate::names::short;

/// A step that still names collections, not other steps.
#[derive(Default)]
struct Part<'a> {
    step: Step,
    inputs: IndexSet<&'a str>,
    side_inputs: IndexMap<&'a str, Option<&'static str>>,
    outputs: IndexMap<&'a str, Output>,
}

/// Gives the draft its steps. The error says what is wrong with the graph.
pub(crate) fn fold(graph: &Graph, draft: &mut Draft) -> Result<(), String> {
    let mut whole = Vec::new();
    let mut stack: Vec<_> = graph.roots.iter().rev().collect();
    while let Some(transform) = stack.pop() {
        match as_one_step(transform) {
            Some(op) => whole.push((transform, op)),
            None => stack.extend(transform.children.iter().rev()),
        }
    }
    let views = whole.iter().filter(|(_, op)| *op == Op::View).flat_map(|(view, _)| view.leaves());
    let viewed: HashMap<&str, &str> = views
        .flat_map(|view| view.outputs.iter().zip(&view.inputs))
        .map(|(output, input)| (&*output.collection, &**input))
        .collect();
    let steps = whole.iter().filter(|(transform, op)| *op != Op::View && !does_nothing(transform));
    let parts = steps.map(|(transform, op)| part(graph, transform, *op, &viewed, draft.sdk)).collect();
    draft.steps = connect(with_taps(parts))?;
    draft.streaming |= draft.steps.iter().any(|step| step.kind == Kind::Stream);

    let disconnected: Vec<_> = draft.steps.iter().filter(|step| step.disconnected).collect();
    if let Some(first) = disconnected.first() {
        draft.warnings.push(format!(
            "The graph is not connected: nothing in it makes an input of {:?} ({} in all). Steps are missing, \
             and the inputs marked below are guesses.",
            first.name,
            disconnected.len()
        ));
    }
    if let Some(leaf) = graph.leaves().find(|leaf| !leaf.accelerator.is_empty()) {
        let advice =
            "Add that hint to its step, with its `gpu` time; until then its GPUs are neither simulated nor billed";
        draft.warnings.push(format!("{:?} asks for the accelerator {:?}. {advice}.", leaf.name, leaf.accelerator));
    }
    Ok(())
}

/// An empty composite, which hands on its input.
fn does_nothing(transform: &Transform) -> bool {
    let hands_on = |leaf: &Transform| leaf.outputs.iter().all(|output| leaf.inputs.contains(&output.collection));
    transform.leaves().all(|leaf| leaf.op == Op::Other && hands_on(leaf))
}

fn part<'a>(
    graph: &Graph,
    transform: &'a Transform,
    op: Op,
    viewed: &HashMap<&str, &'a str>,
    job_sdk: Option<Sdk>,
) -> Part<'a> {
    let mut part = Part::default();
    for leaf in transform.leaves() {
        part.step.leaves.push(Leaf { name: leaf.name.clone(), id: leaf.id.clone() });
        for output in leaf.outputs.iter().filter(|output| !leaf.inputs.contains(&output.collection)) {
            part.outputs.insert(&output.collection, Output { leaf: leaf.name.clone(), tag: output.tag.clone() });
        }
    }
    let source = |id: &'a String| viewed.get(&**id).copied().unwrap_or(id);
    for leaf in transform.leaves() {
        part.inputs.extend(leaf.inputs.iter().map(source));
        part.side_inputs.extend(leaf.side_inputs.iter().map(|(id, view)| (source(id), *view)));
    }
    part.inputs.retain(|id| !part.outputs.contains_key(id));
    part.side_inputs.retain(|id, _| !part.outputs.contains_key(id));

    let collection = |id: &str| graph.collections.get(id).copied().unwrap_or_default();
    let step = &mut part.step;
    (step.name, step.label) = (short(&transform.name), transform.name.clone());
    step.has_guessed_input = transform.leaves().next().is_some_and(|leaf| leaf.has_guessed_input);
    step.kind = match op {
        Op::Read | Op::SplittableParDo if part.outputs.keys().any(|id| collection(id).unbounded) => Kind::Stream,
        Op::Read | Op::SplittableParDo => Kind::Read,
        Op::Other if part.inputs.is_empty() => Kind::Read,
        Op::Flatten if part.inputs.is_empty() => Kind::Create,
        Op::Impulse | Op::Create => Kind::Create,
        Op::ParDo | Op::Inference | Op::View | Op::Other => Kind::Map,
        Op::StatefulParDo => Kind::Stateful,
        Op::Window => Kind::Window,
        Op::Flatten => Kind::Flatten,
        Op::GroupByKey | Op::Join => Kind::GroupByKey,
        Op::Combine | Op::CombineWithFanout => Kind::Combine,
        Op::CombineGlobally => Kind::CombineGlobally,
        Op::Reshuffle => Kind::Reshuffle,
        Op::Batches { .. } => Kind::GroupIntoBatches,
        Op::Write => Kind::Write,
    };
    if matches!(step.kind, Kind::GroupByKey | Kind::Combine | Kind::CombineGlobally)
        && let Some(window) = part.inputs.iter().find_map(|id| collection(id).window)
    {
        step.values.state("window", window);
    }
    describe(step, transform, op, job_sdk);
    if step.kind.is_source() && !part.inputs.is_empty() {
        step.note = Some("In the pipeline, an earlier step tells this one what to read.".into());
    }
    if step.kind.is_source() {
        part.inputs.clear();
        part.side_inputs.clear();
    }
    part
}

/// What the label or class of a write, or of a part of it, says of where it goes. The first match counts.
const WRITERS: &[(&str, &str, &str)] = &[
    ("StorageApiWriteInconsistent", "sink", "bigquery_storage_write_at_least_once"),
    ("StorageApiLoads", "sink", "bigquery_storage_write"),
    ("StorageWriteToBigQuery", "sink", "bigquery_storage_write"),
    ("StreamingInserts", "sink", "bigquery_streaming_inserts"),
    ("_StreamToBigQuery", "sink", "bigquery_streaming_inserts"),
    ("BatchLoads", "sink", "bigquery_file_loads"),
    ("BigQueryBatchFileLoads", "sink", "bigquery_file_loads"),
    ("ParquetIO", "format", "parquet"),
    ("WriteToParquet", "format", "parquet"),
    ("AvroIO", "format", "avro"),
    ("WriteToAvro", "format", "avro"),
    ("bigquery.Write", "sink", "bigquery_streaming_inserts"),
    ("parquetio.Write", "format", "parquet"),
    ("avroio.Write", "format", "avro"),
];

/// Takes over what the transform states about itself.
fn describe(step: &mut Step, transform: &Transform, op: Op, job_sdk: Option<Sdk>) {
    let values = &mut step.values;
    match op {
        Op::Impulse => values.state("elements", Value::Count(1.0)),
        Op::CombineWithFanout => values.guess("hot_key_fanout", Value::Count(10.0), "the number is only in the code"),
        Op::Inference => {
            values.guess("memory.per_process", Bytes::GIB, "the model, which each process loads once");
            values.guess("batch_size", Value::Count(100.0), "elements in one call of the model");
        }
        Op::Batches { size, sharded } => {
            if let Some(size) = size {
                values.state("batch_size", Value::Count(size));
            }
            if sharded {
                values.state("sharded", true);
            }
        }
        _ => {}
    }
    let is_named = |format: &&str| {
        let marks = [format!("{format}io"), format!("readfrom{format}"), format!("readallfrom{format}")];
        transform.all().any(|it| {
            marks.iter().any(|mark| it.class.to_lowercase().contains(mark) || it.name.to_lowercase().contains(mark))
        })
    };
    let format = transform.all().find_map(|it| it.format).or_else(|| ["parquet", "avro"].into_iter().find(is_named));
    if let Some(format) = format.filter(|_| matches!(step.kind, Kind::Read | Kind::Write)) {
        values.state("format", format);
    }
    if let Some(shards) = transform.all().find_map(|it| it.shards).filter(|_| step.kind == Kind::Write) {
        values.state("shards", Value::Count(shards.into()));
    }
    if let Some(&(_, key, value)) = WRITERS
        .iter()
        .find(|(mark, ..)| transform.all().any(|it| it.name.contains(mark) || it.class.contains(mark)))
        .filter(|_| step.kind == Kind::Write)
    {
        values.state(key, value);
    }
    if step.kind == Kind::Write && values.get("sink").is_some() {
        values.remove("format");
    }
    if let Some(guest) = transform.leaves().filter_map(|leaf| leaf.sdk).find(|sdk| Some(*sdk) != job_sdk) {
        values.state("sdk", guest);
    }
    if let Some(bytes) = transform.leaves().map(|leaf| leaf.min_ram).max().filter(|bytes| *bytes > 0) {
        values.state("resource_hints.min_ram", Bytes(bytes as f64));
    }
    if let Some(count) = transform.leaves().map(|leaf| leaf.cpu_count).max().filter(|count| *count > 0) {
        values.state("resource_hints.cpu_count", Value::Count(count.into()));
    }
}

/// Keeps the outputs that other steps read. A scenario's step has one output, so each of several gets a filter.
fn with_taps(parts: Vec<Part>) -> Vec<Part> {
    let read: HashSet<&str> =
        parts.iter().flat_map(|part| part.inputs.iter().chain(part.side_inputs.keys()).copied()).collect();
    let mut all = Vec::new();
    for mut part in parts {
        let last = part.outputs.last().map(|(_, output)| output.clone());
        part.outputs.retain(|id, _| read.contains(id));
        part.step.outputs = part.outputs.values().cloned().collect();
        if part.outputs.len() < 2 {
            part.step.outputs.extend(last.filter(|_| part.outputs.is_empty()));
            all.push(part);
            continue;
        }
        let (name, outputs) = (part.step.name.clone(), std::mem::take(&mut part.outputs));
        let (parent, share) = (all.len(), Value::Number(1.0 / outputs.len() as f64));
        all.push(part);
        for (id, output) in outputs {
            let mut step = Step { name: format!("{name}[{}]", output.tag), kind: Kind::Tap, ..Step::default() };
            step.values.guess("fanout", share.clone(), "this output's share of the step's elements");
            (step.inputs, step.outputs) = (vec![parent], vec![output.clone()]);
            all.push(Part { step, outputs: [(id, output)].into(), ..Part::default() });
        }
    }
    all
}

/// Turns collections into steps' indices, and sorts. Where the graph allows, the user's order stays.
fn connect(mut parts: Vec<Part>) -> Result<Vec<Step>, String> {
    let outputs = parts.iter().enumerate().flat_map(|(index, part)| part.outputs.keys().map(move |id| (*id, index)));
    let makers: HashMap<&str, usize> = outputs.collect();
    let mut readers = vec![Vec::new(); parts.len()];
    let mut waits = vec![0; parts.len()];
    for (index, Part { step, inputs, side_inputs, .. }) in parts.iter_mut().enumerate() {
        step.inputs.extend(inputs.iter().filter_map(|id| makers.get(id)));
        let side_input = |(id, view): (&&str, &_)| Some(SideInput { from: *makers.get(id)?, view: *view });
        step.side_inputs = side_inputs.iter().filter_map(side_input).collect();
        step.disconnected = step.inputs.len() < inputs.len()
            || step.side_inputs.len() < side_inputs.len()
            || step.inputs.is_empty() && !step.kind.is_source();
        for input in step.inputs.iter().copied().chain(step.side_inputs.iter().map(|side| side.from)) {
            readers[input].push(index);
            waits[index] += 1;
        }
    }

    let mut unsorted: Vec<_> = parts.into_iter().map(|part| part.step).collect();
    let turn = |steps: &[Step], index: usize| Reverse((steps[index].disconnected, index));
    let mut ready: BinaryHeap<_> = (0..waits.len()).filter(|i| waits[*i] == 0).map(|i| turn(&unsorted, i)).collect();
    let (mut steps, mut place, mut names) = (Vec::<Step>::new(), vec![0; waits.len()], HashMap::new());
    while let Some(Reverse((_, index))) = ready.pop() {
        let mut step = std::mem::take(&mut unsorted[index]);
        step.inputs.iter_mut().for_each(|input| *input = place[*input]);
        step.side_inputs.iter_mut().for_each(|side| side.from = place[side.from]);
        if step.inputs.is_empty() && !step.kind.is_source() {
            if steps.is_empty() {
                steps.push(Step { name: "Missing input".into(), kind: Kind::Read, ..Step::default() });
            }
            step.inputs.push(steps.len() - 1);
        }
        let plain = step.name.clone();
        while names.contains_key(&step.name) {
            let namesakes = names.entry(plain.clone()).and_modify(|count| *count += 1).or_insert(1);
            step.name = format!("{plain} ({namesakes})");
        }
        names.insert(step.name.clone(), 1);
        place[index] = steps.len();
        steps.push(step);
        for &reader in &readers[index] {
            waits[reader] -= 1;
            ready.extend((waits[reader] == 0).then(|| turn(&unsorted, reader)));
        }
    }
    match waits.iter().position(|count| *count > 0) {
        Some(stuck) => Err(format!("the graph has a cycle at or before {:?}", unsorted[stuck].name)),
        None if steps.is_empty() => Err("the pipeline has no steps".into()),
        None => Ok(steps),
    }
}

impl From<Window> for Value {
    fn from(window: Window) -> Self {
        match window {
            Window::Fixed(size) => size.into(),
            Window::Sliding { size, every } => Self::Table(vec![("size", size.into()), ("every", every.into())]),
            Window::Session { gap } => Self::Table(vec![("gap", gap.into())]),
        }
    }
}
