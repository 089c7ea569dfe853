//! Randomness by name. Two configurations must face the same workload, or curves are noise; so each draw comes from a
//! hash of what it is for, never from a stream whose order depends on the schedule.

use std::convert::Infallible;

use rand::{RngExt, TryRng};
use rand_distr::{Distribution, Exp1, Gamma, LogNormal, StandardNormal};

use crate::Seconds;

/// SplitMix64. Each bundle has a generator of its own, and this one takes no time to seed.
pub(crate) struct Rng(u64);

impl TryRng for Rng {
    type Error = Infallible;

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        Ok(mixed ^ (mixed >> 31))
    }

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|word| (word >> 32) as u32)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Seed(pub u64);

impl Seed {
    pub(crate) fn named(self, name: &str) -> Self {
        name.bytes().fold(self, |seed, byte| seed.nth(byte.into()))
    }

    /// Cheap enough to call for every bundle: [`Self::rng`] does the real mixing.
    #[inline]
    pub(crate) fn nth(self, index: u64) -> Self {
        Self((self.0.rotate_left(23) ^ index).wrapping_add(1).wrapping_mul(0xD6E8_FEB8_6659_FD93))
    }

    #[inline]
    pub(crate) fn rng(self) -> Rng {
        Rng(self.0)
    }

    pub(crate) fn uniform(self) -> f64 {
        self.rng().random()
    }

    pub(crate) fn exponential(self) -> f64 {
        Exp1.sample(&mut self.rng())
    }
}

/// A time with a given mean and variance. A sum of gammas is a gamma, so one draw covers a whole bundle.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Varying {
    Constant(Seconds),
    Gamma(Gamma<f64>),
    /// For a deviation above the mean, where a gamma would have most of its draws near zero.
    LongTailed(LogNormal<f64>),
    /// The cube of a normal with this mean and deviation: Wilson and Hilferty's gamma, for a large shape.
    Cubed(f64, f64),
}

impl Varying {
    pub(crate) fn new(mean: Seconds, variance: f64) -> Self {
        let shape = mean.0 * mean.0 / variance;
        if let Some(times) =
            (shape < 0.999).then(|| LogNormal::from_mean_cv(mean.0, shape.sqrt().recip()).ok()).flatten()
        {
            return Self::LongTailed(times);
        }
        match Gamma::new(shape, variance / mean.0) {
            Ok(gamma) if shape < 100.0 => Self::Gamma(gamma),
            Ok(_) if shape < 1e12 => {
                Self::Cubed(mean.0.cbrt() * (1.0 - 1.0 / (9.0 * shape)), mean.0.cbrt() / (3.0 * shape.sqrt()))
            }
            _ => Self::Constant(mean),
        }
    }

    #[inline]
    pub(crate) fn draw(&self, rng: &mut Rng) -> Seconds {
        match self {
            Self::Constant(time) => *time,
            Self::Gamma(gamma) => Seconds(gamma.sample(rng)),
            Self::LongTailed(times) => Seconds(times.sample(rng)),
            Self::Cubed(mean, deviation) => Seconds((mean + deviation * rng.sample::<f64, _>(StandardNormal)).powi(3)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_tail_keeps_its_median() {
        // A log-normal whose cv is 7 has a median of its mean over the root of 50.
        let time = Varying::new(Seconds(1.0), 49.0);
        let below = (0..10_000).filter(|&bundle| time.draw(&mut Seed(1).nth(bundle).rng()).0 < 50f64.sqrt().recip());
        assert!((4850..5150).contains(&below.count()));
    }

    #[test]
    fn draws_have_the_mean_and_variance_asked_for() {
        for variance in [4.5, 4.0, 0.1, 0.01] {
            let time = Varying::new(Seconds(2.0), variance);
            let draws: Vec<_> = (0..100_000).map(|bundle| time.draw(&mut Seed(1).nth(bundle).rng()).0).collect();
            let mean = draws.iter().sum::<f64>() / 1e5;
            let measured = draws.iter().map(|draw| (draw - mean).powi(2)).sum::<f64>() / 1e5;
            assert!((mean - 2.0).abs() < 4.0 * (variance / 1e5).sqrt() && (measured / variance - 1.0).abs() < 0.05);
        }
    }
}
