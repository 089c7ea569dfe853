//! A checked value together with its shape, so that reading a key finds its default, and a misspelt key is a bug that
//! tests catch.

use std::ops::Deref;

use dfsim_core::{Bytes, Seconds};

use crate::error::Checked;
use crate::node::Node;
use crate::shape::{Key, Shape};
use crate::words::Word;

#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    node: &'a Node,
    shape: &'static Shape,
}

impl<'a> Field<'a> {
    pub(crate) fn new(node: &'a Node, shape: &'static Shape) -> Self {
        Self { node, shape }
    }

    #[inline]
    fn key(self, name: &str) -> &'static Key {
        let key = self.shape.table().and_then(|table| table.standard(name));
        key.unwrap_or_else(|| panic!("this table has no key `{name}`"))
    }

    /// Only what is stated.
    pub(crate) fn get(self, key: impl AsRef<str>) -> Option<Self> {
        let key = key.as_ref();
        // Most keys are absent, and only tests pay for looking those up.
        debug_assert_eq!(self.key(key).name, key);
        Some(Self::new(self.node.get(key)?, &self.key(key).shape))
    }

    /// What is stated, or else the default, or else a value with nothing in it.
    pub(crate) fn child(self, key: impl AsRef<str>) -> Self {
        let key = self.key(key.as_ref());
        Self::new(self.node.get(key.name).or(key.default.as_ref()).unwrap_or(Node::absent()), &key.shape)
    }

    pub(crate) fn stated<T: Read<'a>>(self, key: impl AsRef<str>) -> Option<T> {
        self.get(key).map(Self::read)
    }

    /// Of a key that has a default.
    pub(crate) fn value<T: Read<'a>>(self, key: impl AsRef<str>) -> T {
        debug_assert!(self.key(key.as_ref()).default.is_some(), "`{}` has no default", key.as_ref());
        self.child(key).read()
    }

    pub(crate) fn read<T: Read<'a>>(self) -> T {
        T::read(self.node)
    }

    /// A count for which 0 means "not set", as it does in Beam.
    pub(crate) fn nonzero(self, key: impl AsRef<str>) -> Option<u32> {
        self.stated(key).filter(|&count| count > 0)
    }

    /// A key that must be there. `example` is a value for the help.
    pub(crate) fn need(self, key: &str, example: &str) -> Checked<Self> {
        let missing = || self.problem(format!("`{key}` is missing")).help(format!("add it, as in `{key} = {example}`"));
        self.get(key).ok_or_else(missing)
    }

    /// Refuses any of `keys`, for they mean nothing without `missing`.
    pub(crate) fn refuse_without(self, keys: &[&str], missing: &str) -> Checked<()> {
        match keys.iter().find_map(|key| Some((key, self.get(key)?))) {
            Some((key, value)) => {
                Err(value.key_problem(format!("`{key}` needs `{missing}`")).help("add that, or take this out"))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn list(self, key: impl AsRef<str>) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        self.child(key).each()
    }

    /// The items of this list.
    pub(crate) fn each(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        let shape = self.shape.item().unwrap_or(&Shape::Text);
        self.node.items().iter().map(move |item| Self::new(item, shape))
    }

    /// The entries of a table whose keys the user chooses.
    pub(crate) fn named(self) -> impl Iterator<Item = (&'a str, Self)> {
        let Shape::Named(shape) = self.shape else { panic!("this table's keys are fixed") };
        self.node.entries().map(|(name, entry)| (name, Self::new(entry, shape)))
    }
}

impl<'a> Deref for Field<'a> {
    type Target = &'a Node;

    fn deref(&self) -> &Self::Target {
        &self.node
    }
}

/// What a checked value can be read as.
pub(crate) trait Read<'a> {
    fn read(node: &'a Node) -> Self;
}

impl<T: Word> Read<'_> for T {
    fn read(node: &Node) -> Self {
        T::WORDS.iter().find(|(word, _)| *word == node.as_text()).expect("a checked word is among its choices").1
    }
}

macro_rules! read {
    ($($kind:ty => |$node:ident| $value:expr;)*) => {
        $(impl<'a> Read<'a> for $kind {
            fn read($node: &'a Node) -> Self {
                $value
            }
        })*
    };
}

read! {
    f64 => |node| node.as_number();
    u32 => |node| node.as_number() as u32;
    Seconds => |node| Seconds(node.as_number());
    Bytes => |node| Bytes(node.as_number());
    bool => |node| node.as_leaf().and_then(|value| value.as_bool()) == Some(true);
    &'a str => |node| node.as_text();
}
