//! How fast elements arrive. Times count from the start of traffic.

use std::f64::consts::TAU;

use crate::Seconds;
use crate::units::Rate;

/// Elements a second.
#[derive(Clone, Debug, PartialEq)]
pub enum Traffic {
    /// In order of time, each rate held until the next. There is no traffic before the first.
    Steps(Vec<(Seconds, f64)>),
    /// A cosine that starts at its low. `peak` lies between `mean` and twice `mean`.
    Wave { mean: f64, peak: f64, period: Seconds },
}

impl Traffic {
    /// Its first `period`, over and over for at least `length`.
    pub fn repeated(&self, period: Seconds, length: Seconds) -> Self {
        let steps = match self {
            Self::Steps(steps) if steps.len() > 1 && length > period => steps,
            _ => return self.clone(),
        };
        let once = || steps.iter().take_while(|&&(at, _)| at < period);
        let turns = (0..(length / period).ceil() as u32).map(|turn| period * f64::from(turn));
        Self::Steps(turns.flat_map(|from| once().map(move |&(at, rate)| (from + at, rate))).collect())
    }

    /// The mean rate between two times.
    pub fn mean(&self, from: Seconds, to: Seconds) -> f64 {
        let to = to.max(Seconds(from.0 + 1e-6));
        let arrived = match self {
            Self::Steps(steps) => {
                let first = steps.partition_point(|&(at, _)| at <= from).saturating_sub(1);
                let held = |index: usize| {
                    let until = steps.get(index + 1).map_or(to, |&(at, _)| at.min(to));
                    steps[index].1 * (until - steps[index].0.max(from)).0
                };
                (first..steps.len())
                    .take_while(|&index| steps[index].0 < to)
                    .map(held)
                    .fold(0.0, |sum, part| sum + part)
            }
            Self::Wave { mean, peak, period } => {
                let sine = |time: Seconds| (TAU * (time / *period)).sin() * period.0 / TAU;
                mean * (to - from).0 - (peak - mean) * (sine(to) - sine(from))
            }
        };
        (arrived / (to - from).0).max(0.0)
    }

    /// The whole profile: one period of a wave, or every step, of which the last is as long as the one before it.
    pub fn length(&self) -> Seconds {
        match self {
            Self::Wave { period, .. } => *period,
            Self::Steps(steps) => match steps[..] {
                [.., (before, _), (last, _)] => last + (last - before),
                [(only, _)] if only > Seconds::ZERO => only + Seconds::HOUR,
                _ => Seconds::ZERO,
            },
        }
    }

    /// A wave's mean, or the last rate, which is held.
    pub(crate) fn in_the_long_run(&self) -> Rate {
        Rate(match self {
            Self::Wave { mean, .. } => *mean,
            Self::Steps(steps) => steps.last().map_or(0.0, |&(_, rate)| rate),
        })
    }

    /// The highest rate before a time.
    pub(crate) fn peak(&self, before: Seconds) -> Rate {
        Rate(match self {
            Self::Wave { period, .. } => self.mean(before.min(*period / 2.0), Seconds::ZERO),
            Self::Steps(steps) => {
                steps.iter().filter(|&&(at, _)| at < before).map(|&(_, rate)| rate).fold(0.0, f64::max)
            }
        })
    }

    /// Where a span from `from` should end, at `to` or before, for its mean to stand for it. Changes that come thicker
    /// than that are averaged.
    pub(crate) fn span_end(&self, from: Seconds, to: Seconds) -> Seconds {
        match self {
            Self::Steps(steps) => match &steps[steps.partition_point(|&(at, _)| at.0 <= from.0 + 1e-6)..] {
                [_, (second, _), ..] if *second < to => to,
                [(next, _), ..] => to.min(*next),
                [] => to,
            },
            Self::Wave { period, .. } => to.min(from + (*period / 48.0).max(Seconds(1.0))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rate_is_held_until_the_next() {
        let traffic = Traffic::Steps(vec![(Seconds(10.0), 100.0), (Seconds(20.0), 300.0)]);
        let means =
            [(0.0, 10.0), (0.0, 20.0), (15.0, 25.0), (30.0, 99.0)].map(|(a, b)| traffic.mean(Seconds(a), Seconds(b)));
        assert_eq!(means, [0.0, 50.0, 200.0, 300.0]);
    }

    #[test]
    fn a_wave_starts_at_its_low() {
        let wave = Traffic::Wave { mean: 100.0, peak: 150.0, period: Seconds::DAY };
        let means =
            [(0.0, 1.0), (43_200.0, 43_201.0), (0.0, 86_400.0)].map(|(a, b)| wave.mean(Seconds(a), Seconds(b)).round());
        assert_eq!(means, [50.0, 150.0, 100.0]);
    }
}
