//! What every rule about options starts from.

use dfsim_core::Sdk;

use crate::error::Checked;
use crate::features::{Features, split};
use crate::field::Field;
use crate::node::Node;
use crate::units::{Scale, Unit};

/// What is being launched, as far as options depend on it.
pub(crate) struct Launch<'a> {
    /// The `[options]` table.
    pub(crate) given: Field<'a>,
    pub(crate) features: Features<'a>,
    pub(crate) sdk: Sdk,
    /// Major and minor; the newest when absent.
    pub(crate) version: Option<(u32, u32)>,
    pub(crate) streaming: bool,
    /// Whether each SDK runs on the workers, in the order of [`Sdk`].
    pub(crate) sdks: [bool; 3],
    /// Some step's resource hints.
    pub(crate) step_hints: Option<&'a Node>,
}

impl Launch<'_> {
    pub(super) fn runs(&self, sdk: Sdk) -> bool {
        self.sdks[sdk as usize]
    }

    pub(super) fn older_than(&self, minor: u32) -> bool {
        self.version.is_some_and(|version| version < (2, minor))
    }

    /// Refuses `what`, written at `node`, on an SDK before 2.`minor`.
    pub(super) fn needs_sdk(&self, minor: u32, what: &str, node: &Node) -> Checked<()> {
        if self.older_than(minor) {
            return Err(node.problem(format!("{what} needs Beam 2.{minor} or later")).help("raise `job.sdk_version`"));
        }
        Ok(())
    }
}

/// The number in an entry such as `min_ram=16GB`.
pub(super) fn entry_value(entry: &Node, unit: Unit, most: f64) -> Checked<f64> {
    let (name, value) = split(entry);
    let scale = Scale { unit, range: (0.0, most) };
    scale.read(&value.into()).map_err(|problem| problem.within(name).at(&entry.origin))
}
