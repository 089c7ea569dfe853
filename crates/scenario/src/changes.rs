//! A [`Set`] that is built from numbers and units, with no text to format.

use std::ops::Deref;

use dfsim_core::{Bytes, BytesPerSecond, Seconds};

use crate::pipeline_option::PipelineOption;
use crate::set::{Set, Value, unset};

/// It derefs to a [`Set`], and is checked when a scenario takes it. Of two values for a path, the later holds.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Changes(Set);

impl Changes {
    pub fn new() -> Self {
        Self::default()
    }

    /// `path` is a [`PipelineOption`], or any path as text.
    pub fn set(mut self, path: impl Into<String>, value: impl IntoValue) -> Self {
        let path = path.into();
        // A set is applied in order, so a path that is given again must move to the end.
        self.0.shift_remove(&path);
        self.0.insert(path, value.into_value());
        self
    }

    /// For a path that takes elements or calls a second.
    pub fn rate(self, path: impl Into<String>, per_second: f64) -> Self {
        self.set(path, rate(per_second, "/s"))
    }

    /// Takes the path out, so that its default holds.
    pub fn unset(self, path: impl Into<String>) -> Self {
        self.set(path, unset())
    }

    pub fn machine_type(self, name: &str) -> Self {
        self.set(PipelineOption::MachineType, name)
    }

    /// Only the start, if the pool autoscales.
    pub fn num_workers(self, workers: u32) -> Self {
        self.set(PipelineOption::NumWorkers, workers)
    }

    pub fn max_num_workers(self, workers: u32) -> Self {
        self.set(PipelineOption::MaxNumWorkers, workers)
    }

    /// Per VM; per process in Python streaming.
    pub fn threads(self, threads: u32) -> Self {
        self.set(PipelineOption::HarnessThreads, threads)
    }
}

impl Deref for Changes {
    type Target = Set;

    fn deref(&self) -> &Set {
        &self.0
    }
}

impl From<Changes> for Set {
    fn from(changes: Changes) -> Self {
        changes.0
    }
}

/// What a path can be set to. A time, size or speed is written with its unit and all its digits.
pub trait IntoValue {
    fn into_value(self) -> Value;
}

macro_rules! into_value {
    ($($($kind:ty),+ => |$it:ident| $value:expr;)*) => {
        $($(impl IntoValue for $kind {
            fn into_value(self) -> Value {
                let $it = self;
                $value
            }
        })+)*
    };
}

into_value! {
    Value => |value| value;
    bool, i32, u32, i64, f64, &str, String => |plain| plain.into();
    u64, usize => |count| i64::try_from(count).map_or(Value::Float(count as f64), Value::Integer);
    Seconds => |time| format!("{} s", time.0).into();
    Bytes => |size| format!("{} B", size.0).into();
    BytesPerSecond => |speed| rate(speed.0, " B/s");
}

fn rate(amount: f64, unit: &str) -> Value {
    if amount == f64::INFINITY { "unlimited".into() } else { format!("{amount}{unit}").into() }
}
