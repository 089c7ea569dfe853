//! Tells which composites are one step to their user: a read, a write, a join, a combine. Any other is opened.

use crate::graph::{Op, Transform};

/// Labels that Beam gives to a part of one of its own composites, and so tell what that composite is.
/// A label matches by its start, since Beam adds numbers and class names. The first match counts.
const PARTS: &[(&str, Op)] = &[
    ("WriteImpl", Op::Write),
    ("WriteFiles", Op::Write),
    ("BatchLoads", Op::Write),
    ("StreamingInserts", Op::Write),
    ("StorageApiLoads", Op::Write),
    ("BigQueryBatchFileLoads", Op::Write),
    ("_StreamToBigQuery", Op::Write),
    ("PubsubUnboundedSink", Op::Write),
    ("SDFBoundedSourceReader", Op::Read),
    ("ParDo(OutputSingleSource)", Op::Read),
    ("PubsubUnboundedSource", Op::Read),
    ("DataflowRunner.StreamingUnboundedRead", Op::Read),
    ("KafkaIO.Read.", Op::Read),
    ("Read(CreateSource)", Op::Create),
    ("Map(decode)", Op::Create),
    ("CoGroupByKeyImpl", Op::Join),
    ("ConstructCoGbkResultFn", Op::Join),
    ("KeyWithVoid", Op::CombineGlobally),
    ("ParDo(SplitHotCold)", Op::CombineWithFanout),
    ("PreCombineHot", Op::CombineWithFanout),
    ("Combine.GroupedValues", Op::Combine),
    ("ReshufflePerKey", Op::Reshuffle),
    ("Pair with random key", Op::Reshuffle),
    ("ExpandIterable", Op::Reshuffle),
    ("ParDo(_GroupIntoBatchesDoFn)", Op::Batches { size: None, sharded: false }),
    ("ParDo(GroupIntoBatches)", Op::Batches { size: None, sharded: false }),
    ("BeamML_RunInference", Op::Inference),
];

/// What the transform is as a whole, or none if its parts are steps of their own.
pub(crate) fn as_one_step(transform: &Transform) -> Option<Op> {
    if transform.children.is_empty() {
        return Some(transform.op);
    }
    let known = Some(transform.op).filter(|op| *op != Op::Other);
    known.or_else(|| by_class(transform)).or_else(|| by_parts(transform)).or_else(|| wrapped(transform))
}

fn by_class(transform: &Transform) -> Option<Op> {
    let class = &transform.class;
    let label = transform.name.rsplit('/').next().unwrap_or_default();
    let name = class.rsplit('.').next().unwrap_or_default();
    let connector = class.starts_with("apache_beam.io.") || class.starts_with("org.apache.beam.sdk.io.");
    // Java and Go label a connector after its class unless the user gives a name: `TextIO.Read`, `textio.Write`.
    let does = |verb: &str| {
        let labelled = ["IO.", "io."].iter().any(|io| label.contains(&format!("{io}{verb}")));
        connector && name.contains(verb) || class.is_empty() && labelled
    };
    // These hand on files, or their names, and the step after them reads the records.
    let is_named = |verbs: &[&str]| {
        verbs.iter().any(|verb| connector && name.ends_with(verb) || class.is_empty() && label.ends_with(verb))
    };
    if is_named(&["ReadMatches", "MatchAll"]) {
        Some(Op::ParDo)
    } else if is_named(&["MatchFiles", "FileIO$Match", "FileIO.Match"]) {
        Some(Op::Create)
    } else if does("Write") || label == "bigquery.Write" {
        Some(Op::Write)
    } else if does("Read") || does("TypedRead") || class.starts_with("apache_beam.transforms.periodicsequence.") {
        Some(Op::Read)
    } else if class.starts_with("apache_beam.transforms.combiners.") {
        // `Count.PerElement` and its kin put a trivial map before their combine.
        transform.children.iter().filter_map(as_one_step).find(|op| is_combine(*op))
    } else {
        None
    }
}

fn by_parts(transform: &Transform) -> Option<Op> {
    let label = |child: &'_ Transform| child.name.get(transform.name.len() + 1..).map(str::to_owned);
    let labels: Vec<_> = transform.children.iter().filter_map(label).collect();
    if labels.len() == 2 && ["GroupByKey", "Combine"].iter().all(|part| labels.iter().any(|label| label == part)) {
        return Some(Op::Combine);
    }
    let (_, op) = PARTS.iter().find(|(part, _)| labels.iter().any(|label| label.starts_with(part)))?;
    let has = |op| transform.leaves().any(|leaf| leaf.op == op);
    // A user's composite may hold a part of the same name.
    let plausible = match op {
        Op::Create => has(Op::Impulse) && labels.iter().all(|label| is_part_of_create(label)),
        Op::Combine | Op::Reshuffle => has(Op::GroupByKey) || has(Op::Other),
        _ => true,
    };
    let users_own = !transform.class.is_empty() && !transform.class.contains("apache");
    (plausible && !users_own).then_some(*op)
}

fn is_part_of_create(label: &str) -> bool {
    ["Impulse", "FlatMap(<lambda", "MaybeReshuffle", "Map(decode)", "Read(CreateSource)"]
        .iter()
        .any(|part| label.starts_with(part))
}

fn is_combine(op: Op) -> bool {
    matches!(op, Op::Combine | Op::CombineGlobally | Op::CombineWithFanout)
}

/// A composite around a single step is that step, under the name that the user gave.
fn wrapped(transform: &Transform) -> Option<Op> {
    let [child] = &transform.children[..] else { return None };
    as_one_step(child)
}
