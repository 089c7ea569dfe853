//! What is known of each field of [`Model`]: its meaning, where it comes from, and how far off it may be.

use std::fmt;

use crate::{Assumption, Bytes, BytesPerSecond, Job, Model, Seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    Documented,
    Measured,
    Assumed,
}

/// A constant's value, whatever its unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Time(Seconds),
    Size(Bytes),
    Speed(BytesPerSecond),
    Number(f64),
    Switch(bool),
}

/// The range in which a constant's true value lies, nine times in ten.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interval {
    None,
    /// Within this factor either way. A share moves by its odds.
    Factor(f64),
    /// In the quantity's base unit, for a constant whose default is zero.
    Between(f64, f64),
}

/// One field of [`Model`], described.
#[derive(Clone, Copy, Debug)]
pub struct Constant {
    pub name: &'static str,
    pub meaning: &'static str,
    pub provenance: Provenance,
    pub doubt: Interval,
    /// The least and greatest values that make sense, in the quantity's base unit.
    pub range: (f64, f64),
    pub get: fn(&Model) -> Quantity,
    /// Ignores a quantity of another unit than `get` gives.
    pub set: fn(&mut Model, Quantity),
    /// Whether the job's result can depend on it.
    pub applies: fn(&Job) -> bool,
}

impl Job {
    /// The constants that bear on this job and have their defaults. One that differs was stated.
    pub fn default_constants(&self) -> impl Iterator<Item = &'static Constant> {
        let default = Model::on(self.sdk, &self.options.machine);
        Model::CONSTANTS
            .iter()
            .filter(move |constant| (constant.get)(&self.model) == (constant.get)(&default) && (constant.applies)(self))
    }

    pub(crate) fn assumptions(&self) -> Vec<Assumption> {
        let describe = |constant: &Constant| Assumption {
            path: format!("model.{}", constant.name),
            value: (constant.get)(&self.model).to_string(),
            meaning: constant.meaning.into(),
        };
        self.default_constants().filter(|constant| constant.provenance == Provenance::Assumed).map(describe).collect()
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Time(value) => value.fmt(f),
            Self::Size(value) => value.fmt(f),
            Self::Speed(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Switch(value) => value.fmt(f),
        }
    }
}
