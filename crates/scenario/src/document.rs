//! A file's text and checked values, and its tables of paths.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::error::{Checked, Error, Origin, Problem};
use crate::field::Field;
use crate::format::{self, FORMAT};
use crate::node::Node;
use crate::path::{Path, StepIndex};
use crate::set::Set;
use crate::source::Source;

/// A path as it was written, and what was written for it.
pub(crate) type Entries<'a> = Vec<(String, &'a Node)>;

#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub(crate) source: Arc<Source>,
    /// With whatever sets and flags have replaced.
    pub(crate) tree: Node,
    pub(crate) steps: Arc<StepIndex>,
}

impl Document {
    pub(crate) fn parse(source: Arc<Source>) -> Checked<Self> {
        let written = Node::parse(&source.text)?;
        format::check_version(&written)?;
        let tree = FORMAT.check(&written, "the scenario")?;
        let steps = Arc::new(StepIndex::new(Field::new(&tree, &FORMAT))?);
        Ok(Self { source, tree, steps })
    }

    pub(crate) fn root(&self) -> Field<'_> {
        Field::new(&self.tree, &FORMAT)
    }

    pub(crate) fn resolve(&self, path: &str, origin: &Origin) -> Checked<Path> {
        Path::resolve(path, &self.steps).map_err(|problem| problem.key_of(origin))
    }

    pub(crate) fn locate(&self, mut problem: Problem) -> Error {
        if let Origin::Set(set, index) = &problem.origin
            && let Some(entry) = self.entry_behind(set, *index)
        {
            problem.origin = entry;
        }
        self.source.error(problem)
    }

    /// Where the file holds this entry of a set, if the set is one of its variants, runs or sweep points.
    fn entry_behind(&self, set: &Set, index: usize) -> Option<Origin> {
        let (path, value) = set.get_index(index)?;
        let is_value = |node: &&Node| node.as_leaf().map_or_else(|| node.to_value() == *value, |leaf| leaf == value);
        let variants = self.root().child("variant").entries().map(|(_, table)| table);
        let runs = self.root().list("observed").map(|run| *run.child("set"));
        let axes = ["sweep", "plan"].map(|name| *self.root().child(name));
        variants.chain(runs).chain(axes).find_map(|table| {
            let entries = self.entries(table).ok()?;
            let (_, entry) = entries.iter().find(|(written, _)| written == path)?;
            let given = [*entry].into_iter().chain(entry.items()).find(is_value)?;
            entries.iter().all(|(written, _)| set.contains_key(written)).then(|| given.origin.clone())
        })
    }

    pub(crate) fn entries<'a>(&self, table: &'a Node) -> Checked<Entries<'a>> {
        let mut entries = Vec::new();
        self.flatten("", table, &mut entries);
        self.distinct(entries)
    }

    /// Dotted keys are a longer path. A table in braces, or under a quoted path, is one value.
    fn flatten<'a>(&self, prefix: &str, table: &'a Node, entries: &mut Entries<'a>) {
        for (key, value) in table.entries() {
            let path = format!("{prefix}{key}");
            let whole = (key.contains('.') || self.source.is_in_braces(&value.origin))
                && self.resolve(&path, &value.origin).is_ok_and(|path| !path.is_section());
            if value.is_table() && !whole {
                self.flatten(&format!("{path}."), value, entries);
            } else {
                entries.push((path, value));
            }
        }
    }

    /// Refuses one path under two spellings, unless a set gave the later one.
    pub(crate) fn distinct<'a>(&self, entries: Entries<'a>) -> Checked<Entries<'a>> {
        let mut seen = IndexMap::new();
        for (written, value) in entries {
            let path = self.resolve(&written, &value.origin)?.to_string();
            if let Some((earlier, _)) = seen.insert(path, (written.clone(), value))
                && matches!(value.origin, Origin::File { .. })
            {
                return Err(value.key_problem(format!("`{written}` and `{earlier}` are one path")).help("keep one"));
            }
        }
        Ok(seen.into_values().collect())
    }
}
