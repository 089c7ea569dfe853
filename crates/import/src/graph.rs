//! The pipeline as Beam builds it: a tree of transforms, whose leaves pass collections to each other.
//! A proto and a job's export both give one.

use std::collections::HashMap;

use dfsim_core::{Sdk, Window};
use indexmap::IndexMap;

pub(crate) const MAX_DEPTH: usize = 100;

#[derive(Default)]
pub(crate) struct Graph {
    pub roots: Vec<Transform>,
    /// By id. Only a proto describes them.
    pub collections: HashMap<String, Collection>,
    pub sdk_version: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Collection {
    pub unbounded: bool,
    pub window: Option<Window>,
}

#[derive(Clone, Default)]
pub(crate) struct Transform {
    /// The full name, as in `Write/WriteImpl/WriteBundles`.
    pub name: String,
    pub id: String,
    pub op: Op,
    /// The class that implements it, where known.
    pub class: String,
    pub children: Vec<Transform>,
    /// Ids of collections.
    pub inputs: Vec<String>,
    pub has_guessed_input: bool,
    /// Each with its view, where known.
    pub side_inputs: Vec<(String, Option<&'static str>)>,
    pub outputs: Vec<Output>,
    pub sdk: Option<Sdk>,
    pub min_ram: u64,
    pub cpu_count: u32,
    pub accelerator: String,
    /// A scenario's name for the format of the files that it reads.
    pub format: Option<&'static str>,
    pub shards: Option<u32>,
}

#[derive(Clone)]
pub(crate) struct Output {
    pub tag: String,
    pub collection: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Op {
    Impulse,
    Create,
    Read,
    ParDo,
    StatefulParDo,
    SplittableParDo,
    Inference,
    Window,
    Flatten,
    /// Makes a collection into a side input, which is no work of its own.
    View,
    GroupByKey,
    Join,
    Combine,
    CombineGlobally,
    CombineWithFanout,
    Reshuffle,
    Batches {
        size: Option<f64>,
        sharded: bool,
    },
    Write,
    #[default]
    Other,
}

impl Graph {
    /// Nests leaves by their names, for an export, which lists no composites.
    pub(crate) fn from_leaves(leaves: Vec<Transform>) -> Self {
        Self { roots: nest(leaves, 0, 0), ..Self::default() }
    }

    pub(crate) fn leaves(&self) -> impl Iterator<Item = &Transform> {
        self.roots.iter().flat_map(Transform::leaves)
    }

    /// The SDK that built the pipeline. Go is never the guest in another's pipeline, and only Python names its classes.
    pub(crate) fn sdk(&self) -> Option<Sdk> {
        let used = |sdk: &Sdk| self.leaves().any(|leaf| leaf.sdk == Some(*sdk));
        let python = self.roots.iter().any(|root| root.class.starts_with("apache_beam."));
        let hosts = if python { [Sdk::Go, Sdk::Python, Sdk::Java] } else { [Sdk::Go, Sdk::Java, Sdk::Python] };
        hosts.into_iter().find(used)
    }
}

/// Groups leaves whose names agree up to `from` by the next part of their names.
fn nest(leaves: Vec<Transform>, from: usize, depth: usize) -> Vec<Transform> {
    let mut groups: IndexMap<String, Vec<Transform>> = IndexMap::new();
    for leaf in leaves {
        let end = if depth < MAX_DEPTH { part_end(&leaf.name, from) } else { leaf.name.len() };
        groups.entry(leaf.name[..end].into()).or_default().push(leaf);
    }
    let composite = |(name, members): (String, Vec<Transform>)| {
        let (mut children, deeper): (Vec<_>, Vec<_>) = members.into_iter().partition(|leaf| leaf.name == name);
        if children.len() == 1 && deeper.is_empty() {
            return children.remove(0);
        }
        children.extend(nest(deeper, name.len() + 1, depth + 1));
        Transform { children, ..Transform::new(&name, "", Op::Other) }
    };
    groups.into_iter().map(composite).collect()
}

/// Where the part of a name that starts at `from` ends. A slash in brackets is part of a label: `Map(a/b)`.
fn part_end(name: &str, from: usize) -> usize {
    let mut open = 0;
    let ends = |byte: u8| {
        open += i64::from(byte == b'(') - i64::from(byte == b')');
        byte == b'/' && open <= 0
    };
    name.bytes().skip(from).position(ends).map_or(name.len(), |length| from + length)
}

impl Transform {
    pub(crate) fn new(name: &str, id: &str, op: Op) -> Self {
        Self { name: if name.is_empty() { id } else { name }.into(), id: id.into(), op, ..Self::default() }
    }

    /// Itself and everything inside it, outermost first.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || stack.pop().inspect(|next| stack.extend(next.children.iter().rev())))
    }

    pub(crate) fn leaves(&self) -> impl Iterator<Item = &Self> {
        self.all().filter(|transform| transform.children.is_empty())
    }

    /// Takes what matters from an item of display data. None of its text is kept: a path or a query can hold a secret.
    pub(crate) fn display(&mut self, namespace: &str, key: &str, value: &str) {
        if self.class.is_empty() && namespace.starts_with("org.apache.beam.") {
            self.class = namespace.into();
        }
        let value = value.to_ascii_lowercase();
        let whole_file = |name: &str| match name {
            "gzip" | "gz" | "deflate" | "zip" => Some("gzip"),
            "bzip2" | "bz2" | "lzma" | "xz" => Some("bzip2"),
            "zstd" | "zst" => Some("zstd"),
            _ => None,
        };
        let container = ["avro", "parquet"].into_iter().find(|format| value.contains(format));
        match key {
            "shards" | "numShards" => self.shards = value.parse().ok().filter(|shards| *shards > 0),
            "compression" | "compressionType" | "compressionMode" if value == "uncompressed" => {
                self.format = self.format.filter(|format| whole_file(format).is_none()).or(Some("text"));
            }
            "compression" | "compressionType" | "compressionMode" => self.format = whole_file(&value).or(self.format),
            "file_pattern" | "filePattern" => {
                self.format = self.format.or(value.rsplit_once('.').and_then(|(_, ending)| whole_file(ending)));
            }
            "source" => self.format = container.or(self.format),
            _ => {}
        }
    }
}

/// `2.79.0` from that or from `2.79.0.dev`.
pub(crate) fn release(version: &str) -> Option<String> {
    let numbers: Vec<_> = version.split(['.', '-']).take(3).filter(|part| part.parse::<u32>().is_ok()).collect();
    (numbers.len() == 3).then(|| numbers.join("."))
}
