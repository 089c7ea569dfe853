//! A bundle: the unit of scheduling, of retry and of splitting.

use std::ops::Range;

use crate::ids::{LoadId, StageId};
use crate::random::Seed;
use crate::units::Work;
use crate::{Bytes, Cause};

#[derive(Clone, Debug)]
pub(crate) struct Bundle {
    pub stage: StageId,
    pub load: LoadId,
    /// In streaming, which of the work items it is.
    pub item: u32,
    /// Attempts that have failed.
    pub failures: u8,
    /// Whether rebalancing made it.
    pub residual: bool,
    /// Indices into the stage's slow records, which run first.
    pub slow: Range<u32>,
    pub seed: Seed,
    pub values: f64,
    /// The parts that it can be cut into.
    pub units: f64,
    /// Its work, slow records apart. A retry keeps it and a split divides it.
    pub length: Work,
    /// How far along `length` this attempt throws; infinite if it does not.
    pub lifetime: Work,
    pub held: Bytes,
    /// Memory taken per second of `length`.
    pub growth: Bytes,
}

impl Bundle {
    /// Decides where this attempt throws, given the exceptions expected in each of its values.
    #[inline]
    pub(crate) fn draw_lifetime(&mut self, hazard: f64) {
        self.lifetime = match hazard > 0.0 {
            true => self.length * (self.attempt().exponential() / (hazard * self.values)),
            false => Work::INFINITY,
        };
    }

    /// Why this attempt has failed, now that it has run as far as it will. `refusals` are the calls that run out of
    /// retries for each of its values.
    #[inline]
    pub(super) fn failure(&self, refusals: f64) -> Option<Cause> {
        if self.lifetime < self.length {
            Some(Cause::WorkItemFailed)
        } else {
            let refused = refusals > 0.0 && self.attempt().nth(1).exponential() < refusals * self.values;
            refused.then_some(Cause::ServiceUnavailable)
        }
    }

    fn attempt(&self) -> Seed {
        self.seed.nth(self.failures.into())
    }

    /// Takes `units` off the end as a bundle of their own, which pays the per-bundle `overhead` again.
    pub(crate) fn split_off(&mut self, units: f64, overhead: Work) -> Self {
        let share = units / self.units;
        let (values, length) = (self.values * share, (self.length - overhead).max(Work::ZERO) * share);
        self.units -= units;
        self.values -= values;
        self.length -= length;
        let seed = self.seed.nth(self.units.to_bits());
        Self { failures: 0, residual: true, slow: 0..0, seed, values, units, length: length + overhead, ..self.clone() }
    }
}

/// What [`Bundle::draw_lifetime`] and [`Bundle::failure`] come to on average, for a bundle that is tried until it gets
/// through.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attempts {
    pub failures: f64,
    /// The work of all attempts, over that of the last.
    pub work: f64,
}

impl Attempts {
    /// Past this many exceptions expected in a bundle, it never gets through.
    const HOPELESS: f64 = 30.0;

    /// An exception ends an attempt part of the way through, and a refused call at its end.
    #[inline]
    pub(crate) fn expected(exceptions: f64, refusals: f64) -> Self {
        if exceptions + refusals == 0.0 {
            return Self { failures: 0.0, work: 1.0 };
        }
        let (exceptions, refusals) = (exceptions.clamp(1e-30, Self::HOPELESS), refusals.min(Self::HOPELESS));
        Self { failures: (exceptions + refusals).exp_m1(), work: refusals.exp() * exceptions.exp_m1() / exceptions }
    }
}
