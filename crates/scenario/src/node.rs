//! A tree of values that remember where they were written. Branches are shared, so changing one value copies only the
//! way down to it. The getters trust that a shape has checked the tree.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Checked, Origin, Problem};
use crate::set::Value;
use crate::units::Unit;

pub(crate) type Name = Cow<'static, str>;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) data: Data,
    pub(crate) origin: Origin,
}

#[derive(Clone, Debug)]
pub(crate) enum Data {
    /// As written, and the number that it was read as.
    Leaf(Arc<Value>, Option<(f64, Unit)>),
    List(Arc<Vec<Node>>),
    Table(Arc<Vec<(Name, Node)>>),
    /// Stands for a value that is not there, and has no keys.
    Absent,
}

static ABSENT: Node = Node { data: Data::Absent, origin: Origin::Nowhere };

impl Node {
    pub(crate) fn absent() -> &'static Self {
        &ABSENT
    }

    pub(crate) fn parse(text: &str) -> Checked<Self> {
        let table = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let (before, rest) = text.split_at(text.floor_char_boundary(span.start));
            let line = &text[before.rfind('\n').map_or(0, |newline| newline + 1)..];
            let line = line.lines().next().unwrap_or_default();
            let help = match rest {
                _ if error.message().contains("duplicate") => "give each key once; every step starts with [[step]]",
                _ if line.contains('\r') => {
                    "its lines end in a lone carriage return; save it with LF or CRLF line ends"
                }
                _ if line.starts_with("```") => "take out the ``` lines that came with it from a Markdown page",
                _ if line.contains('\u{a0}') => "this line has a no-break space, as from a web page; type a plain one",
                rest if rest.starts_with(',') => "write numbers with no comma, as in 1_000_000 or 0.5",
                _ => "text and values with units go in straight quotes, as in \"5 ms\"",
            };
            let origin = Origin::File { key: span.clone(), value: span };
            Problem::new(format!("not valid TOML: {}", error.message()), origin).help(help)
        })?;
        Ok(Self::from_file(0..0, Spanned::new(0..0, DeValue::Table(table.into_inner()))))
    }

    fn from_file(key: Range<usize>, value: Spanned<DeValue>) -> Self {
        let origin = Origin::File { key, value: value.span() };
        let float = |digits: &str| Value::Float(digits.parse().unwrap_or(f64::NAN));
        let leaf = match value.into_inner() {
            DeValue::Array(items) => {
                let items = items.into_iter().map(|item| Self::from_file(item.span(), item));
                return Self::list_of(items.collect(), &origin);
            }
            DeValue::Table(entries) => {
                let entry = |(key, value): (Spanned<Cow<str>>, _)| {
                    (Name::Owned(key.get_ref().to_string()), Self::from_file(key.span(), value))
                };
                return Self::table_of(entries.into_iter().map(entry).collect(), &origin);
            }
            DeValue::String(text) => Value::String(text.into_owned()),
            DeValue::Integer(n) => i64::from_str_radix(n.as_str(), n.radix()).map_or(float(n.as_str()), Value::Integer),
            DeValue::Float(n) => float(n.as_str()),
            DeValue::Boolean(switch) => Value::Boolean(switch),
            DeValue::Datetime(time) => Value::String(time.to_string()),
        };
        Self::leaf(leaf, &origin)
    }

    pub(crate) fn from_value(value: &Value, origin: &Origin) -> Self {
        match value {
            Value::Array(items) => Self::list_of(items.iter().map(|v| Self::from_value(v, origin)).collect(), origin),
            Value::Table(entries) => {
                let entries = entries.iter().map(|(key, value)| (key.clone().into(), Self::from_value(value, origin)));
                Self::table_of(entries.collect(), origin)
            }
            leaf => Self::leaf(leaf.clone(), origin),
        }
    }

    pub(crate) fn leaf(value: impl Into<Value>, origin: &Origin) -> Self {
        Self { data: Data::Leaf(Arc::new(value.into()), None), origin: origin.clone() }
    }

    pub(crate) fn list_of(items: Vec<Self>, origin: &Origin) -> Self {
        Self { data: Data::List(Arc::new(items)), origin: origin.clone() }
    }

    pub(crate) fn table_of(entries: Vec<(Name, Self)>, origin: &Origin) -> Self {
        Self { data: Data::Table(Arc::new(entries)), origin: origin.clone() }
    }

    pub(crate) fn to_value(&self) -> Value {
        match &self.data {
            Data::Leaf(value, _) => Value::clone(value),
            Data::List(items) => Value::Array(items.iter().map(Self::to_value).collect()),
            _ => Value::Table(self.entries().map(|(key, value)| (key.to_owned(), value.to_value())).collect()),
        }
    }

    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message, self.origin.clone())
    }

    pub(crate) fn key_problem(&self, message: impl Into<String>) -> Problem {
        Problem::plain(message).key_of(&self.origin)
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self.data, Data::Table(_))
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.data, Data::List(_))
    }

    pub(crate) fn as_leaf(&self) -> Option<&Value> {
        if let Data::Leaf(value, _) = &self.data { Some(value) } else { None }
    }

    pub(crate) fn as_text(&self) -> &str {
        self.as_leaf().and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn as_quantity(&self) -> Option<(f64, Unit)> {
        if let Data::Leaf(_, quantity) = self.data { quantity } else { None }
    }

    pub(crate) fn as_number(&self) -> f64 {
        self.as_quantity().map_or(0.0, |(number, _)| number)
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let entries = if let Data::Table(entries) = &self.data { entries.as_slice() } else { &[] };
        entries.iter().map(|(key, value)| (key.as_ref(), value))
    }

    /// Makes this a table, if it is anything else.
    pub(crate) fn entries_mut(&mut self) -> &mut Vec<(Name, Self)> {
        if !self.is_table() {
            self.data = Data::Table(Arc::default());
        }
        let Data::Table(entries) = &mut self.data else { unreachable!("just made a table") };
        Arc::make_mut(entries)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().find(|(name, _)| *name == key).map(|(_, value)| value)
    }
}
