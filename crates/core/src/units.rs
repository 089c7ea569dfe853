//! Times, sizes, work and rates, as types that cannot be mixed up.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};

use serde::Serialize;

macro_rules! unit {
    ($(#[$doc:meta])* $vis:vis $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize)]
        $vis struct $name(pub f64);

        #[allow(dead_code, reason = "not every unit needs each of these")]
        impl $name {
            $vis const ZERO: Self = Self(0.0);
            $vis const INFINITY: Self = Self(f64::INFINITY);

            $vis fn min(self, other: Self) -> Self {
                if other.0 < self.0 { other } else { self }
            }

            $vis fn max(self, other: Self) -> Self {
                if other.0 > self.0 { other } else { self }
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                self.0 -= other.0;
            }
        }

        impl Mul<f64> for $name {
            type Output = Self;
            fn mul(self, factor: f64) -> Self {
                Self(self.0 * factor)
            }
        }

        impl Div<f64> for $name {
            type Output = Self;
            fn div(self, divisor: f64) -> Self {
                Self(self.0 / divisor)
            }
        }

        impl Div for $name {
            type Output = f64;
            fn div(self, other: Self) -> f64 {
                self.0 / other.0
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
                parts.fold(Self::ZERO, Add::add)
            }
        }
    };
}

unit!(
    /// A span of time. Results give a moment as the time since the job was submitted.
    pub Seconds
);
unit!(
    /// A size. Fractional, because most sizes here are means.
    pub Bytes
);
unit!(
    /// The speed of a disk, a network link or a stream.
    pub BytesPerSecond
);
unit!(
    /// An amount of work: the seconds that it takes one thread on an idle N1 vCPU.
    pub(crate) Work
);
unit!(
    /// Elements, or whatever else is being counted, a second.
    pub(crate) Rate
);

/// A moment on the simulation's clock, which starts when the job is submitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) struct Instant(pub f64);

impl Instant {
    pub(crate) const START: Self = Self(0.0);
    pub(crate) const NEVER: Self = Self(f64::INFINITY);

    pub(crate) fn min(self, other: Self) -> Self {
        if other.0 < self.0 { other } else { self }
    }

    pub(crate) fn max(self, other: Self) -> Self {
        if other.0 > self.0 { other } else { self }
    }

    pub(crate) fn since_start(self) -> Seconds {
        Seconds(self.0)
    }
}

impl Add<Seconds> for Instant {
    type Output = Self;
    fn add(self, span: Seconds) -> Self {
        Self(self.0 + span.0)
    }
}

impl AddAssign<Seconds> for Instant {
    fn add_assign(&mut self, span: Seconds) {
        self.0 += span.0;
    }
}

impl Sub<Seconds> for Instant {
    type Output = Self;
    fn sub(self, span: Seconds) -> Self {
        Self(self.0 - span.0)
    }
}

impl Sub for Instant {
    type Output = Seconds;
    fn sub(self, earlier: Self) -> Seconds {
        Seconds(self.0 - earlier.0)
    }
}

impl Work {
    /// What takes this long on an idle N1 vCPU, or in waiting.
    pub(crate) fn lasting(time: Seconds) -> Self {
        Self(time.0)
    }

    /// The time that it takes at a `pace` of so many seconds for each of its own.
    pub(crate) fn at_pace(self, pace: f64) -> Seconds {
        Seconds(self.0 * pace)
    }
}

impl Rate {
    pub(crate) fn of(count: f64, span: Seconds) -> Self {
        Self(count / span.0)
    }

    pub(crate) fn over(self, span: Seconds) -> f64 {
        self.0 * span.0
    }

    pub(crate) fn time_for(self, count: f64) -> Seconds {
        Seconds(count / self.0)
    }
}

impl Seconds {
    pub const MINUTE: Self = Self(60.0);
    pub const HOUR: Self = Self(3600.0);
    pub const DAY: Self = Self(86_400.0);
    /// The 730 hours by which Google quotes monthly prices.
    pub const MONTH: Self = Self(730.0 * 3600.0);
}

impl Bytes {
    pub const MB: Self = Self(1e6);
    pub const GB: Self = Self(1e9);
    pub const MIB: Self = Self((1u64 << 20) as f64);
    pub const GIB: Self = Self((1u64 << 30) as f64);
}

impl Div<BytesPerSecond> for Bytes {
    type Output = Seconds;
    fn div(self, speed: BytesPerSecond) -> Seconds {
        Seconds(self.0 / speed.0)
    }
}

/// Three significant digits at most, with no trailing zeros: 1.5, 23.4, 768.
fn short(value: f64) -> f64 {
    let scale = if value < 10.0 {
        100.0
    } else if value < 100.0 {
        10.0
    } else {
        1.0
    };
    (value * scale).round() / scale
}

/// Rounded for reading: `250 us`, `12.5 s`, `33 min 20 s`, `3 h 20 min`, `2 days 4 h`.
impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pair = |small_units: f64, per_large: f64, large: &str, small: &str| {
            let total = small_units.round();
            match total % per_large {
                0.0 => format!("{} {large}", total / per_large),
                rest => format!("{} {large} {rest} {small}", (total / per_large).floor()),
            }
        };
        f.pad(&match self.0 {
            0.0 => "0 s".into(),
            s if !s.is_finite() => "for ever".into(),
            s if s < 1e-6 => format!("{} ns", short(s * 1e9)),
            s if s < 1e-3 => format!("{} us", short(s * 1e6)),
            s if s < 1.0 => format!("{} ms", short(s * 1e3)),
            s if s < 60.0 => format!("{} s", short(s)),
            s if s < 3599.5 => pair(s, 60.0, "min", "s"),
            s if s < 48.0 * 3600.0 => pair(s / 60.0, 60.0, "h", "min"),
            s => pair(s / 3600.0, 24.0, "days", "h"),
        })
    }
}

/// Rounded for reading, in binary units as machines are sized: `512 B`, `3.75 GiB`.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
        if self.0.is_infinite() {
            return f.pad("unlimited");
        }
        let power = ((self.0.max(1.0).log2() / 10.0) as usize).min(UNITS.len() - 1);
        f.pad(&format!("{} {}", short(self.0 / 1024f64.powi(power as i32)), UNITS[power]))
    }
}

impl fmt::Display for BytesPerSecond {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_infinite() { f.pad("unlimited") } else { f.pad(&format!("{} MB/s", short(self.0 / 1e6))) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_sizes_read_naturally() {
        let times = [0.00025, 12.54, 2000.0, 3599.7, 12_000.0, 187_200.0].map(|s| Seconds(s).to_string());
        assert_eq!(times, ["250 us", "12.5 s", "33 min 20 s", "1 h", "3 h 20 min", "2 days 4 h"]);
        assert_eq!([Bytes(512.0), Bytes::GIB * 3.75].map(|b| b.to_string()), ["512 B", "3.75 GiB"]);
    }
}
