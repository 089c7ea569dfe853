//! The scenario in the making. Readers fill it, each value saying how it is known, and [`crate::write`] prints it.

use std::collections::HashMap;

use dfsim_core::{Bytes, Sdk, Seconds};
use indexmap::IndexMap;

#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    pub name: Option<String>,
    pub streaming: bool,
    pub sdk: Option<Sdk>,
    /// `[job]`, but for `mode` and `sdk`.
    pub job: Values,
    pub options: Values,
    pub model: Values,
    pub target: Values,
    /// Each after the steps that it reads.
    pub steps: Vec<Step>,
    /// `[uncertain]`, by quoted path.
    pub uncertain: Values,
    pub observed: Vec<Observed>,
    /// What the user should know. These open the scenario as comments, and are shown as warnings.
    pub warnings: Vec<String>,
    /// Further comments at the top.
    pub notes: Vec<String>,
    /// What was measured that matters most.
    pub findings: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    pub name: String,
    /// Its name in the pipeline, of which `name` may be a short form.
    pub label: String,
    pub kind: Kind,
    /// Indices of earlier steps.
    pub inputs: Vec<usize>,
    /// The files do not say what it reads, so `inputs` is a guess.
    pub disconnected: bool,
    /// They show that it branches off, but not where.
    pub has_guessed_input: bool,
    pub side_inputs: Vec<SideInput>,
    /// The primitive transforms that were folded into it. A [`Kind::Tap`] has none.
    pub leaves: Vec<Leaf>,
    /// What it hands on. If there are several, a [`Kind::Tap`] follows it for each.
    pub outputs: Vec<Output>,
    pub values: Values,
    /// A comment above the step.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    Read,
    /// A `Create` or an `Impulse`: a read of a few elements.
    Create,
    /// An unbounded read.
    Stream,
    #[default]
    Map,
    Stateful,
    /// A `WindowInto`, which costs only what the SDK adds.
    Window,
    /// A filter that stands for one output of a step with several. Its `fanout` is that output's share.
    Tap,
    Flatten,
    GroupByKey,
    Combine,
    CombineGlobally,
    GroupIntoBatches,
    Reshuffle,
    Write,
}

#[derive(Clone, Debug)]
pub(crate) struct SideInput {
    pub from: usize,
    pub view: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub(crate) struct Leaf {
    /// Its `unique_name`.
    pub name: String,
    /// Its key among the pipeline's transforms, or its id in the job.
    pub id: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Output {
    /// The name of the leaf that makes it.
    pub leaf: String,
    pub tag: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Observed {
    pub note: String,
    /// How its options differ from the scenario's.
    pub set: Values,
    pub values: Values,
    /// By step's name.
    pub wall_time: Vec<(String, Seconds)>,
}

/// A table's entries. A key may be dotted, as in `memory.per_process`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values(IndexMap<&'static str, Entry>);

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub value: Value,
    pub basis: Basis,
}

/// How a value is known. The text becomes a comment beside it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Basis {
    Stated,
    Measured(String),
    Guessed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// Printed whole.
    Count(f64),
    Number(f64),
    Time(Seconds),
    Size(Bytes),
    /// Elements a second.
    Rate(f64),
    Text(String),
    Switch(bool),
    List(Vec<Value>),
    Table(Vec<(&'static str, Value)>),
}

impl Values {
    /// A value that a file states outright.
    pub(crate) fn state(&mut self, key: &'static str, value: impl Into<Value>) {
        self.0.insert(key, Entry { value: value.into(), basis: Basis::Stated });
    }

    /// A value worked out from measurements, with where from. It replaces what was there.
    pub(crate) fn measure(&mut self, key: &'static str, value: impl Into<Value>, source: impl Into<String>) {
        self.0.insert(key, Entry { value: value.into(), basis: Basis::Measured(source.into()) });
    }

    /// A guess, with what the user should put there. It never replaces a value.
    pub(crate) fn guess(&mut self, key: &'static str, value: impl Into<Value>, advice: impl Into<String>) {
        self.0.entry(key).or_insert(Entry { value: value.into(), basis: Basis::Guessed(advice.into()) });
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).map(|entry| &entry.value)
    }

    /// In its base unit.
    pub(crate) fn number(&self, key: &str) -> Option<f64> {
        match self.get(key)? {
            Value::Count(number) | Value::Number(number) | Value::Rate(number) => Some(*number),
            Value::Time(Seconds(number)) | Value::Size(Bytes(number)) => Some(*number),
            _ => None,
        }
    }

    /// Whether the key has a value that is no guess.
    pub(crate) fn knows(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|entry| !matches!(entry.basis, Basis::Guessed(_)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Multiplies `cpu` and `wait`, where they are guesses.
    pub(crate) fn scale_guessed_times(&mut self, factor: f64) {
        for key in ["cpu", "wait"] {
            if let Some(Entry { value: Value::Time(time), basis: Basis::Guessed(_) }) = self.0.get_mut(key) {
                *time = *time * factor;
            }
        }
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(key).map(|entry| entry.value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'static str, &Entry)> {
        self.0.iter().map(|(key, entry)| (*key, entry))
    }
}

impl Kind {
    pub(crate) fn is_source(self) -> bool {
        matches!(self, Self::Read | Self::Create | Self::Stream)
    }
}

/// Finds the step into which a transform was folded.
pub(crate) struct StepIndex(HashMap<String, usize>);

impl StepIndex {
    pub(crate) fn new(steps: &[Step]) -> Self {
        let mut names = HashMap::new();
        for (index, step) in steps.iter().enumerate() {
            names.extend(step.leaves.iter().flat_map(|leaf| [(dashed(&leaf.name), index), (leaf.id.clone(), index)]));
        }
        for (index, step) in steps.iter().enumerate() {
            names.extend(step.leaves.iter().map(|leaf| (leaf.name.clone(), index)));
            names.extend(
                [(step.name.clone(), index), (step.label.clone(), index)]
                    .into_iter()
                    .filter(|(name, _)| !name.is_empty()),
            );
        }
        Self(names)
    }

    /// By name or id. A runner adds parts to either when it divides a transform: `Sum/GroupByKey/Read`.
    pub(crate) fn find(&self, transform: &str) -> Option<usize> {
        let shorter = transform.rmatch_indices('/').take(8).map(|(at, _)| &transform[..at]);
        [transform].into_iter().chain(shorter).find_map(|name| self.0.get(name).copied())
    }
}

/// The id that Dataflow makes of a name.
fn dashed(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}

impl From<Seconds> for Value {
    fn from(time: Seconds) -> Self {
        Self::Time(time)
    }
}

impl From<Bytes> for Value {
    fn from(size: Bytes) -> Self {
        Self::Size(size)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<bool> for Value {
    fn from(on: bool) -> Self {
        Self::Switch(on)
    }
}

impl From<Sdk> for Value {
    fn from(sdk: Sdk) -> Self {
        ["python", "java", "go"][sdk as usize].into()
    }
}
