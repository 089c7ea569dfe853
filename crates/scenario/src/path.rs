//! Paths: the one way to name a value, whether or not the file holds it, and to replace it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use crate::cost::cost;
use crate::error::{Checked, Error, Problem};
use crate::field::{Field, Read};
use crate::format::{self, FORMAT};
use crate::limits::MAX_STEPS;
use crate::node::{Data, Name, Node};
use crate::pipeline_option::PipelineOption;
use crate::set::Value;
use crate::shape::{Shape, Table};
use crate::units::Scale;
use crate::words::StepKind;
use crate::{catalogue, features};

/// Reads `PATH=VALUE`, where the value is TOML or else bare text.
pub fn parse_set(text: &str) -> Result<(String, Value), Error> {
    let splits = || text.match_indices('=').map(|(at, _)| (text[..at].trim(), text[at + 1..].trim()));
    // A step's name may hold `=`, and so may a value.
    let names_a_key = |(path, _): &(&str, &str)| {
        !path.starts_with("step.") || path.split('.').skip(2).any(|key| format::step().get(key).is_some())
    };
    let Some((path, value)) = splits().find(names_a_key).or_else(|| splits().next()) else {
        return Err(Error::new(format!("`{text}` gives no value")).with_help("write PATH=VALUE, as in num_workers=20"));
    };
    let value = match value.parse() {
        Ok(Value::Datetime(_)) => value.into(),
        Ok(value) => value,
        Err(_) if value.starts_with(['[', '{']) && path != "name" => {
            let error = Error::new(format!("the value for `{path}` is not valid TOML: {value}"));
            return Err(
                error.with_help(r#"quote the text inside it, as in '{ mean = "1 ms", cv = 1 }' or '["a", "b"]'"#)
            );
        }
        Err(_) => value.into(),
    };
    Ok((path.into(), value))
}

/// The place of each step in the file, by name.
#[derive(Debug)]
pub(crate) struct StepIndex(HashMap<String, usize>);

impl StepIndex {
    pub(crate) fn new(root: Field) -> Checked<Self> {
        let steps: Vec<_> = root.list("step").collect();
        if steps.is_empty() {
            return Err(root.problem("the scenario has no [[step]]").help("`dfsim init` prints one to start from"));
        }
        if let Some(extra) = steps.get(MAX_STEPS) {
            return Err(extra.problem(format!("the scenario has {} steps; the limit is 10,000", steps.len())));
        }
        let mut places = HashMap::new();
        for (place, step) in steps.iter().enumerate() {
            let name = step.need("name", "\"Parse\"")?;
            if name.as_text().trim().is_empty() {
                return Err(name.problem("a step's name is empty"));
            }
            if places.insert(name.as_text().to_owned(), place).is_some() {
                return Err(name.problem(format!("two steps are named `{}`", name.as_text())).help("rename one"));
            }
        }
        Ok(Self(places))
    }

    pub(crate) fn find(&self, name: &str) -> Checked<usize> {
        self.0.get(name).copied().ok_or_else(|| {
            let mut names: Vec<_> = self.0.iter().collect();
            names.sort_by_key(|(_, place)| **place);
            Problem::unknown("step", name, names.into_iter().map(|(name, _)| name.as_str()))
        })
    }

    /// The longest step name that `text` starts with, bare or in quotes, and the rest.
    fn split<'a>(&self, text: &'a str) -> Checked<(Segment, &'a str)> {
        let ends = || [text.len()].into_iter().chain(text.rmatch_indices('.').map(|(dot, _)| dot));
        let named =
            |end: usize| [&text[..end], unquoted(&text[..end])].into_iter().find_map(|n| self.0.get_key_value(n));
        if let Some((end, (name, &place))) = ends().find_map(|end| Some((end, named(end)?))) {
            return Ok((Segment::Step(place, name.clone()), text.get(end + 1..).unwrap_or_default()));
        }
        let before_key = |&end: &usize| format::step().get(first_word(&text[end + 1..]).0).is_some();
        let name = &text[..ends().skip(1).filter(before_key).last().or(ends().last()).unwrap_or_default()];
        self.find(name).map(|place| (Segment::Step(place, name.into()), ""))
    }
}

/// A checked path. It prints in its standard spelling, with an option under its bare Python name.
#[derive(Clone, Debug)]
pub struct Path {
    segments: Vec<Segment>,
    /// The shape of the scenario, then of what each segment leads to.
    shapes: Vec<&'static Shape>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Key(std::borrow::Cow<'static, str>),
    /// A place in a list, from 0.
    Item(usize),
    /// A step's place in the file, and its name.
    Step(usize, String),
}

impl Path {
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The standard name of the pipeline option that this is, if it is one.
    pub fn option(&self) -> Option<&str> {
        match self.segments.as_slice() {
            [Segment::Key(table), Segment::Key(name)] if table == "options" => Some(name),
            _ => None,
        }
    }

    pub(crate) fn resolve(text: &str, steps: &StepIndex) -> Checked<Self> {
        let mut path = Self { segments: Vec::with_capacity(5), shapes: vec![&FORMAT] };
        let mut rest = text.trim();
        let first = first_word(rest).0;
        if format::root().get(first).is_none() {
            if catalogue::option(first).is_none() {
                let problem = format::unknown_path(first);
                return Err(if steps.0.contains_key(first) {
                    problem.help(format!("write `step.{rest}`"))
                } else {
                    problem
                });
            }
            path.descend("options")?;
        }
        while !rest.is_empty() {
            rest = if path.is(&["step"]) {
                let (step, rest) = steps.split(rest)?;
                path.push(step, path.shape().item().unwrap_or(&Shape::Anything));
                rest
            } else {
                path.descend(rest)?
            };
        }
        Ok(path)
    }

    /// Follows the first word of `text`, and returns the rest.
    fn descend<'a>(&mut self, text: &'a str) -> Checked<&'a str> {
        let (word, rest) = first_word(text);
        let shape = self.shape();
        match (shape, shape.item().zip(word.parse().ok()), shape.table()) {
            (Shape::Paths, ..) => {
                self.push(Segment::Key(text.to_owned().into()), &Shape::Anything);
                return Ok("");
            }
            (Shape::Named(each), ..) => self.push(Segment::Key(word.to_owned().into()), each),
            (_, Some((item, place)), _) => self.push(Segment::Item(place), item),
            (_, _, Some(table)) => {
                let key = table.key(word)?;
                self.push(Segment::Key(key.name.into()), &key.shape);
            }
            (Shape::List(_), ..) => {
                let problem = Problem::plain(format!("`{self}` is a list, and `{word}` is no place in it"));
                return Err(problem.help(format!("count from 0, as in `{self}.0`")));
            }
            _ => return Err(Problem::plain(format!("`{self}` is one value, and has no `{word}`"))),
        }
        Ok(rest)
    }

    fn push(&mut self, segment: Segment, shape: &'static Shape) {
        self.segments.push(segment);
        self.shapes.push(shape);
    }

    fn child(&self, key: &str) -> Checked<Self> {
        let mut child = self.clone();
        child.descend(&if key.contains('.') && !matches!(self.shape(), Shape::Paths) {
            format!("\"{key}\"")
        } else {
            key.into()
        })?;
        Ok(child)
    }

    fn shape(&self) -> &'static Shape {
        self.shapes[self.segments.len()]
    }

    pub(crate) fn is(&self, keys: &[&str]) -> bool {
        self.segments.len() == keys.len()
            && self.segments.iter().zip(keys).all(|(segment, key)| segment.key() == Some(key))
    }

    pub(crate) fn is_section(&self) -> bool {
        self.is(&["step"]) || matches!(self.shape(), Shape::Named(_) | Shape::Table(Table { section: true, .. }))
    }

    /// Whether a value for this path settles `other`: it holds it, is its plain value, or takes its place.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let Some((last, way)) = self.segments.split_last() else { return true };
        let Some(rest) = other.segments.strip_prefix(way) else { return false };
        let table = self.shapes[way.len()].table().zip(last.key());
        match rest.first() {
            Some(next) => {
                next == last || table.zip(next.key()).is_some_and(|((table, key), next)| table.excludes(key, next))
            }
            None => table.is_some_and(|(table, key)| table.short == Some(key)),
        }
    }

    fn node<'a>(&self, root: &'a Node) -> Option<&'a Node> {
        self.segments.iter().try_fold(root, |node, segment| segment.of(node))
    }

    pub(crate) fn nearest_node<'a>(&self, root: &'a Node) -> &'a Node {
        self.segments.iter().try_fold(root, |node, segment| segment.of(node).ok_or(node)).unwrap_or_else(|last| last)
    }

    /// In its short form, where it has one.
    pub(crate) fn value(&self, root: &Node) -> Option<Value> {
        let node = self.node(root)?;
        let short = self.shape().table().and_then(|table| node.get(table.short?));
        Some(short.filter(|_| node.entries().count() == 1).unwrap_or(node).to_value())
    }

    /// The default of its key, if that is the same in every job.
    pub(crate) fn fixed_default(&self) -> Option<&'static Node> {
        let (last, way) = self.segments.split_last()?;
        self.shapes[way.len()].table()?.standard(last.key()?)?.default.as_ref()
    }

    /// The full path of the number that this one stands for, what it takes, and what it holds.
    pub(crate) fn number(self, root: &Node) -> Checked<(Self, Scale, Option<f64>)> {
        let node = self.node(root);
        let not_one = || Problem::plain(format!("`{self}` does not hold one number"));
        if let Some(Table { short: Some(short), keeps, .. }) = self.shape().table() {
            let more = node.is_some_and(|node| node.is_list() || node.entries().any(|(key, _)| key != *short));
            if more && !keeps {
                return Err(not_one().help("name one of its parts, or vary `job.scale`"));
            }
            let (full, scale, stated) = self.child(short)?.number(root)?;
            let percentiles = node.filter(|node| node.get("p50").is_some()).map(|node| Field::new(node, self.shape()));
            return Ok((full, scale, stated.or_else(|| Some(cost(percentiles?).ok()?.mean.0))));
        }
        let stated = node.and_then(Node::as_quantity);
        let scale = self.shape().alternatives().iter().find_map(|shape| match shape {
            Shape::Number(scale) if stated.is_none_or(|(_, unit)| unit == scale.unit) => Some(*scale),
            _ => None,
        });
        let scale = scale.filter(|_| !node.is_some_and(Node::is_list));
        let scale = scale.ok_or_else(|| not_one().help("name a time, size, rate, count or plain number"))?;
        Ok((self, scale, stated.map(|(number, _)| number)))
    }

    /// Checks the value and puts it in the tree. Returns the paths that it gave a value.
    pub(crate) fn put(self, root: &mut Node, value: &Node) -> Checked<Vec<Self>> {
        let renames = matches!(self.segments.as_slice(), [_, Segment::Step(..), key] if key.key() == Some("name"));
        let removes = value.as_leaf().and_then(Value::as_str).is_some_and(|text| text.trim().is_empty());
        if renames || self.is(&["step"]) || (removes && matches!(self.segments.last(), Some(Segment::Step(..)))) {
            let problem = value.key_problem("a set cannot add, drop or rename steps");
            return Err(problem.help("switch a step on or off with `step.NAME.enabled`"));
        }
        if self.is_section() && value.is_table() {
            let mut given = Vec::new();
            for (key, part) in value.entries() {
                given.extend(self.child(key).map_err(|problem| problem.key_of(&part.origin))?.put(root, part)?);
            }
            return Ok(given);
        }
        if let Some(Table { short: Some(short), keeps: true, .. }) = self.shape().table()
            && !(value.is_table() || removes)
        {
            return self.child(short)?.put(root, value);
        }
        let checked = if removes { None } else { Some(self.shape().check(value, &self.to_string())?) };
        if checked.is_some() || self.node(root).is_some() {
            self.place(root, 0, checked, value)?;
        }
        if let Some(option) = self.option().and_then(PipelineOption::named) {
            features::drop_other_spellings(root, option);
        }
        Ok(vec![self])
    }

    fn place(&self, node: &mut Node, depth: usize, checked: Option<Node>, given: &Node) -> Checked<()> {
        let last = depth + 1 == self.segments.len();
        let key = match (&self.segments[depth], &mut node.data) {
            (Segment::Key(key), _) => key,
            (&Segment::Item(place) | &Segment::Step(place, _), Data::List(items)) if place < items.len() => {
                let items = Arc::make_mut(items);
                match checked {
                    _ if !last => return self.place(&mut items[place], depth + 1, checked, given),
                    Some(checked) => items[place] = checked,
                    None => drop(items.remove(place)),
                }
                return Ok(());
            }
            _ => {
                let problem = given.key_problem(format!("`{self}` is past the end of its list"));
                return Err(problem.help("places count from 0; to add an item, set the whole list"));
            }
        };
        if checked.is_some() {
            make_room(node, self.shapes[depth], key, checked.as_ref().filter(|_| last))?;
        }
        let entries = node.entries_mut();
        let place = entries.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
            entries.push((Name::clone(key), Node::table_of(Vec::new(), &given.origin)));
            entries.len() - 1
        });
        match checked {
            _ if !last => return self.place(&mut entries[place].1, depth + 1, checked, given),
            Some(checked) => entries[place].1 = checked,
            None => drop(entries.remove(place)),
        }
        Ok(())
    }
}

/// Drops what a new value for `key` rules out: the keys of another form, or of a step's former kind.
fn make_room(node: &mut Node, shape: &'static Shape, key: &str, value: Option<&Node>) -> Checked<()> {
    let Some(table) = shape.table() else { return Ok(()) };
    if matches!(key, "mean" | "cv") && node.get("p50").is_some() {
        // Percentiles become a mean and a cv, so that the one not set is kept.
        let cost = cost(Field::new(node, shape))?;
        let moments = [("mean", format!("{} s", cost.mean.0).into()), ("cv", cost.cv.unwrap_or_default().into())];
        let moments = Value::Table(moments.into_iter().map(|(key, value)| (key.to_owned(), value)).collect());
        *node = table.check(&Node::from_value(&moments, &node.origin), key)?;
    }
    let kind = value.filter(|_| key == "kind").map(StepKind::read);
    let of_other_kind = |name: &str| kind.zip(table.get(name)).is_some_and(|(kind, key)| !key.applies_to(kind));
    node.entries_mut().retain(|(name, _)| !table.excludes(key, name) && !of_other_kind(name));
    Ok(())
}

impl Segment {
    pub(crate) fn key(&self) -> Option<&str> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    fn of<'a>(&self, node: &'a Node) -> Option<&'a Node> {
        match self {
            Self::Key(key) => node.get(key),
            Self::Item(place) | Self::Step(place, _) => node.items().get(*place),
        }
    }
}

impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        self.segments == other.segments
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let shown = &self.segments[usize::from(self.option().is_some())..];
        for (depth, segment) in shown.iter().enumerate() {
            f.write_str(if depth == 0 { "" } else { "." })?;
            match segment {
                Segment::Key(key) if key.contains('.') && matches!(self.shapes[depth], Shape::Named(_)) => {
                    write!(f, "\"{key}\"")?
                }
                Segment::Key(key) => f.write_str(key)?,
                Segment::Item(place) => write!(f, "{place}")?,
                Segment::Step(_, name) => f.write_str(name)?,
            }
        }
        Ok(())
    }
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// Up to the first dot outside quotes, and what follows it.
fn first_word(text: &str) -> (&str, &str) {
    let quoted = text.strip_prefix('"').and_then(|text| text.split_once("\"."));
    quoted.or_else(|| text.split_once('.').filter(|_| unquoted(text) == text)).unwrap_or((unquoted(text), ""))
}
