//! What a value may look like, and the terms in which keys are described.

use std::sync::OnceLock;

use crate::error::Origin;
use crate::limits::MAX_TIME;
use crate::node::{Data, Node};
use crate::set::Value;
use crate::units::{Scale, Unit};
use crate::words::{StepKind, Word};

const SLOTS: usize = 256;

#[derive(Debug)]
pub(crate) enum Shape {
    Number(Scale),
    Switch,
    Text,
    Choice(Vec<&'static str>),
    Machine,
    /// A list of words, any of which may be several joined by commas.
    Words,
    /// One item alone is a list of one.
    List(Box<Shape>),
    Table(Table),
    /// A table whose keys the user chooses.
    Named(Box<Shape>),
    /// A table of paths, checked when a command asks for it.
    Paths,
    Either(Vec<Shape>),
    Anything,
}

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(crate) keys: Vec<Key>,
    /// The key that a plain value in place of the table stands for.
    pub(crate) short: Option<&'static str>,
    /// Whether setting such a plain value keeps the table's other keys.
    pub(crate) keeps: bool,
    /// Groups of keys that exclude each other.
    pub(crate) forms: &'static [&'static [&'static str]],
    /// Whether it is a part of the file rather than one value. Setting a table on it changes only the keys given.
    pub(crate) section: bool,
    /// For pipeline options, which have many spellings: the key that one stands for.
    pub(crate) spelling: Option<fn(&str) -> Option<&'static str>>,
    /// By the [`slot`] of a name, the first key that could have it. Building a job looks up hundreds.
    pub(crate) starts: OnceLock<Box<[usize; SLOTS]>>,
}

#[derive(Debug)]
pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) meaning: &'static str,
    /// The kinds of step that take it; all if empty.
    pub(crate) kinds: &'static [StepKind],
    /// Only one that is the same in every job.
    pub(crate) default: Option<Node>,
}

impl Shape {
    /// This shape, or each that it offers a choice of.
    pub(crate) fn alternatives(&self) -> &[Self] {
        if let Self::Either(shapes) = self { shapes } else { std::slice::from_ref(self) }
    }

    pub(crate) fn table(&self) -> Option<&Table> {
        self.alternatives().iter().find_map(|shape| if let Self::Table(table) = shape { Some(table) } else { None })
    }

    pub(crate) fn item(&self) -> Option<&Self> {
        self.alternatives().iter().find_map(|shape| if let Self::List(item) = shape { Some(&**item) } else { None })
    }
}

impl Key {
    /// Gives it a default, written as in a file.
    pub(crate) fn or(self, default: impl Into<Value>) -> Self {
        let value = default.into();
        let quantity = match self.shape.alternatives()[0] {
            Shape::Number(scale) => Some((scale.read(&value).expect("a default is in range"), scale.unit)),
            _ => None,
        };
        Self { default: Some(Node { data: Data::Leaf(value.into(), quantity), origin: Origin::Nowhere }), ..self }
    }

    pub(crate) fn applies_to(&self, kind: StepKind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&kind)
    }

    pub(crate) fn kinds_in_words(&self) -> String {
        self.kinds.iter().map(|kind| kind.word()).collect::<Vec<_>>().join(", ")
    }
}

impl Table {
    pub(crate) fn get(&self, name: &str) -> Option<&Key> {
        self.standard(self.spelling.map_or(Some(name), |standard| standard(name))?)
    }

    /// By its standard name alone.
    #[inline]
    pub(crate) fn standard(&self, name: &str) -> Option<&Key> {
        Some(&self.keys[self.place(name)?])
    }

    #[inline]
    pub(crate) fn place(&self, name: &str) -> Option<usize> {
        let starts = self.starts.get_or_init(|| {
            let mut starts = Box::new([self.keys.len(); SLOTS]);
            self.keys.iter().enumerate().rev().for_each(|(place, key)| starts[slot(key.name)] = place);
            starts
        });
        (starts[slot(name)]..self.keys.len()).find(|&place| self.keys[place].name == name)
    }

    pub(crate) fn is_options(&self) -> bool {
        self.spelling.is_some()
    }

    /// Whether each key belongs to a form, and no form has both.
    pub(crate) fn excludes(&self, one: &str, other: &str) -> bool {
        let share_a_form = |keys: &[&str]| self.forms.iter().any(|form| keys.iter().all(|key| form.contains(key)));
        share_a_form(&[one]) && share_a_form(&[other]) && !share_a_form(&[one, other])
    }
}

fn slot(name: &str) -> usize {
    let byte = |byte: Option<&u8>| byte.map_or(0, |&byte| usize::from(byte));
    (name.len() + 19 * byte(name.as_bytes().first()) + 7 * byte(name.as_bytes().last())) % SLOTS
}

pub(crate) fn key(name: &'static str, shape: Shape, meaning: &'static str) -> Key {
    Key { name, shape, meaning, kinds: &[], default: None }
}

pub(crate) fn scaled(unit: Unit, least: f64, most: f64) -> Shape {
    Shape::Number(Scale { unit, range: (least, most) })
}

pub(crate) fn count(least: f64, most: f64) -> Shape {
    scaled(Unit::Count, least, most)
}

pub(crate) fn number(least: f64, most: f64) -> Shape {
    scaled(Unit::Number, least, most)
}

pub(crate) fn choice<T: Word>() -> Shape {
    Shape::Choice(T::WORDS.iter().map(|(word, _)| *word).collect())
}

pub(crate) fn share() -> Shape {
    number(0.0, 1.0)
}

pub(crate) fn time() -> Shape {
    time_from(0.0)
}

pub(crate) fn time_from(least_seconds: f64) -> Shape {
    scaled(Unit::Time, least_seconds, MAX_TIME.0)
}

pub(crate) fn list(item: Shape) -> Shape {
    Shape::List(Box::new(item))
}

pub(crate) fn named(each: Shape) -> Shape {
    Shape::Named(Box::new(each))
}

pub(crate) fn table(keys: Vec<Key>) -> Shape {
    Shape::Table(Table { keys, ..Table::default() })
}

pub(crate) fn section(keys: Vec<Key>) -> Shape {
    Shape::Table(Table { keys, section: true, ..Table::default() })
}
