//! Axes: their units, their range, and where the ticks go.

use dfsim_core::{Bytes, Seconds};
use dfsim_scenario::Clock;
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use crate::text;

/// An axis over more values than this gets round ticks in place of theirs.
const MOST_TICKED: usize = 16;

#[derive(Clone, Debug)]
pub struct Axis {
    /// Without the unit, which is added to suit the values.
    pub label: String,
    pub unit: Unit,
    pub scale: Scale,
}

/// What the values are, in base units: seconds, bytes, dollars, shares of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Rate,
    Time,
    Size,
    Usd,
    Share,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scale {
    FromZero,
    /// Linear, around the values.
    Fitted,
    /// From zero, unless the values differ so much that only a logarithmic scale shows them all.
    Wide,
    /// Ticks at these values, in ascending order, spaced by ratio where that spreads them more evenly.
    Over(Vec<f64>),
    /// The values are indices into these. On the y axis the first is at the top.
    Names(Vec<String>),
    /// The values are seconds after this moment, and are shown as clock times.
    Clock(Clock),
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Time | Self::Size if value < 0.0 => format!("-{}", self.show(-value)),
            Self::Count => text::number(value),
            Self::Rate => text::rate(value),
            Self::Time => Seconds(value).to_string(),
            Self::Size => Bytes(value).to_string(),
            Self::Usd => text::usd(value),
            Self::Share => text::percent(value),
        }
    }

    /// The size and name of the unit in which values up to `largest` read best.
    fn suited_to(self, largest: f64) -> (f64, &'static str) {
        let gib = Bytes::GIB.0;
        let units: &[(f64, &str)] = match self {
            Self::Count => &[(1.0, "")],
            Self::Rate => &[(1.0, "elements/s")],
            Self::Time => &[(1e-6, "µs"), (1e-3, "ms"), (1.0, "s"), (60.0, "min"), (3600.0, "h"), (86_400.0, "days")],
            Self::Size => &[(1.0, "B"), (1024.0, "KiB"), (Bytes::MIB.0, "MiB"), (gib, "GiB"), (gib * 1024.0, "TiB")],
            Self::Usd => &[(1.0, "USD")],
            Self::Share => &[(0.01, "%")],
        };
        *units.iter().rfind(|(size, _)| largest >= 3.0 * size).unwrap_or(&units[0])
    }
}

impl Axis {
    pub fn new(label: impl Into<String>, unit: Unit) -> Self {
        Self { label: label.into(), unit, scale: Scale::FromZero }
    }

    pub fn over(label: impl Into<String>, unit: Unit, values: &[f64]) -> Self {
        let mut values = values.to_vec();
        values.sort_by(f64::total_cmp);
        values.dedup();
        Self::new(label, unit).scale(Scale::Over(values))
    }

    pub fn names(label: impl Into<String>, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(label, Unit::Count).scale(Scale::Names(names.into_iter().map(Into::into).collect()))
    }

    /// For a run's moments, by the traffic's own clock if it has one. The traffic begins `lead` into the run.
    pub fn of_run(clock: Option<Clock>, lead: Seconds) -> Self {
        match clock {
            Some(clock) => {
                Self::new("Time", Unit::Time).scale(Scale::Clock(Clock { local: clock.local - lead.0, ..clock }))
            }
            None => Self::new("Time since submission", Unit::Time),
        }
    }

    pub fn scale(self, scale: Scale) -> Self {
        Self { scale, ..self }
    }

    pub(super) fn show(&self, value: f64) -> String {
        match &self.scale {
            Scale::Names(names) => names.get(value as usize).cloned().unwrap_or_default(),
            Scale::Clock(zero) => {
                clock_time(zero.local + value, if zero.utc.is_some() { "%b %-d, %H:%M" } else { "%H:%M" })
            }
            _ => self.unit.show(value),
        }
    }

    /// Fits the axis to `values`, with about `ticks` ticks.
    pub(super) fn fit(&self, values: &[f64], ticks: usize) -> Ruler {
        let finite = values.iter().copied().filter(|value| value.is_finite());
        let (least, most) = finite.map(|v| (v, v)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        match &self.scale {
            Scale::Names(names) => Ruler {
                title: self.label.clone(),
                range: (-0.5, names.len().max(1) as f64 - 0.5),
                log: false,
                ticks: names.iter().enumerate().map(|(i, name)| (i as f64, name.clone())).collect(),
            },
            Scale::Clock(zero) => self.by_the_clock(*zero, most.max(1.0), ticks),
            Scale::Over(values) if !values.is_empty() => self.ticked_at(values, ticks),
            Scale::Wide if least > 0.0 && most > 50.0 * least => self.logarithmic(least, most, ticks),
            Scale::Fitted if most > least => {
                let margin = (most - least) * 0.08;
                self.linear(if least < 0.0 { least - margin } else { (least - margin).max(0.0) }, most + margin, ticks)
            }
            _ if most <= 0.0 && least == 0.0 => {
                self.linear(0.0, if self.unit == Unit::Time { 5.0 } else { 1.0 }, ticks)
            }
            _ => self.linear(least.min(0.0) * 1.06, most.max(0.0) * 1.06, ticks),
        }
    }

    fn linear(&self, low: f64, high: f64, ticks: usize) -> Ruler {
        let (size, unit) = self.unit.suited_to(high.max(-low));
        // plotters looks for round numbers by repeated division, and wants them near 1.
        let decade = 10f64.powf(((high - low) / size).log10().floor());
        let marks = RangedCoordf64::from(low / size / decade..high / size / decade).key_points(ticks.max(3));
        let label = |mark: f64| match mark.abs() {
            1e3..1e6 if high / size >= 1e4 => format!("{}k", text::number(mark / 1e3)),
            _ => text::number(mark),
        };
        Ruler {
            title: if unit.is_empty() { self.label.clone() } else { format!("{} ({unit})", self.label) },
            range: (low, high),
            log: false,
            ticks: marks.into_iter().map(|mark| (mark * decade * size, label(mark * decade))).collect(),
        }
    }

    fn by_the_clock(&self, zero: Clock, most: f64, ticks: usize) -> Ruler {
        const MINUTES: [f64; 14] = [1., 2., 5., 10., 15., 30., 60., 120., 180., 360., 720., 1440., 2880., 10_080.];
        let (day, fits) = (Seconds::DAY.0, |step: &f64| most / step <= ticks.max(3) as f64);
        let step =
            MINUTES.map(|minutes| minutes * 60.0).into_iter().find(fits).unwrap_or((most / day / 3.0).ceil() * day);
        let marks = ((zero.local / step).ceil() as i64..)
            .map(|mark| mark as f64 * step)
            .take_while(|at| at - zero.local <= most);
        let label = |at: f64| clock_time(at, if at % day == 0.0 && zero.utc.is_some() { "%b %-d" } else { "%H:%M" });
        let from = zero.utc.map_or(String::new(), |_| clock_time(zero.local + most.min(600.0), ", from %b %-d %Y"));
        let ticks = marks.map(|at| (at - zero.local, label(at))).collect();
        Ruler { title: format!("{}{from}", self.label), range: (0.0, most), log: false, ticks }
    }

    fn logarithmic(&self, least: f64, most: f64, ticks: usize) -> Ruler {
        let range = (least / 1.5, most * 1.5);
        // Ones and threes alternate, so that leaving out every other mark keeps round ones.
        let decades = |last: i32| (-9..=last).flat_map(|power| [1.0, 3.0].map(|digit| digit * 10f64.powi(power)));
        let minutes = [1.0, 3.0, 10.0, 30.0, 60.0, 180.0, 360.0, 720.0, 1440.0, 4320.0, 14_400.0];
        let marks: Vec<f64> = match self.unit {
            Unit::Time => decades(1).chain(minutes.map(|minutes| minutes * 60.0)).collect(),
            Unit::Size => (0..30).map(|power| 4f64.powi(power)).collect(),
            _ => decades(18).collect(),
        };
        let shown = |mark: &f64| (range.0..=range.1).contains(mark);
        let every = marks.iter().copied().filter(shown).count().div_ceil(ticks.max(3)).next_power_of_two();
        let ticks = marks.into_iter().step_by(every).filter(shown).map(|mark| (mark, self.unit.show(mark))).collect();
        Ruler { title: format!("{} (log scale)", self.label), range, log: true, ticks }
    }

    fn ticked_at(&self, values: &[f64], ticks: usize) -> Ruler {
        let (first, last) = (values[0], values[values.len() - 1]);
        let widest_gap = |spread: fn(f64) -> f64| {
            let gaps = values.windows(2).map(|pair| spread(pair[1]) - spread(pair[0]));
            gaps.fold(0.0, f64::max) / (spread(last) - spread(first))
        };
        let log = first > 0.0 && last >= 4.0 * first && widest_gap(f64::ln) < widest_gap(|value| value);
        if values.len() > MOST_TICKED {
            let margin = (last - first) * 0.03;
            return if log {
                self.logarithmic(first, last, ticks)
            } else {
                self.linear(first - margin, last + margin, ticks)
            };
        }
        let range = if log {
            let margin = (last / first).powf(0.07);
            (first / margin, last * margin)
        } else {
            let margin = if last > first { (last - first) * 0.07 } else { first.abs().max(1.0) };
            (first - margin, last + margin)
        };
        Ruler {
            title: if log { format!("{} (log scale)", self.label) } else { self.label.clone() },
            range,
            log,
            ticks: values.iter().map(|&value| (value, self.unit.show(value))).collect(),
        }
    }
}

fn clock_time(seconds: f64, format: &str) -> String {
    jiff::Timestamp::from_second(seconds.round() as i64)
        .map(|time| time.strftime(format).to_string())
        .unwrap_or_default()
}

/// An axis fitted to its data.
pub(super) struct Ruler {
    pub(super) title: String,
    pub(super) ticks: Vec<(f64, String)>,
    range: (f64, f64),
    log: bool,
}

impl Ruler {
    /// How far along the axis a value lies, from 0 to 1.
    pub(super) fn share(&self, value: f64) -> f64 {
        let (low, high) = self.range;
        let value = value.max(low).min(high);
        if self.log { (value / low).ln() / (high / low).ln() } else { (value - low) / (high - low) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(ruler: &Ruler) -> Vec<&str> {
        ruler.ticks.iter().map(|(_, label)| label.as_str()).collect()
    }

    #[test]
    fn ticks_are_round_in_the_unit_shown() {
        let ruler = Axis::new("Memory", Unit::Size).fit(&[Bytes::GIB.0 * 15.0], 5);
        assert_eq!((ruler.title.as_str(), labels(&ruler)), ("Memory (GiB)", vec!["0", "5", "10", "15"]));
    }

    #[test]
    fn doublings_are_evenly_spaced_and_so_are_sums() {
        for values in [[1.0, 2.0, 4.0, 8.0, 16.0], [10.0, 20.0, 30.0, 40.0, 50.0]] {
            assert!((Axis::over("", Unit::Count, &values).fit(&[], 5).share(values[2]) - 0.5).abs() < 1e-9);
        }
    }

    #[test]
    fn any_values_land_on_the_axis() {
        let samples: [&[f64]; 6] = [&[], &[0.0], &[7.0], &[-3.0, 2.0], &[1e-12, 1e30], &[f64::NAN, f64::INFINITY, 1.0]];
        for values in samples {
            for scale in [Scale::FromZero, Scale::Fitted, Scale::Wide] {
                let ruler = Axis::new("", Unit::Time).scale(scale).fit(values, 6);
                assert!(!ruler.ticks.is_empty() && values.iter().all(|&v| (0.0..=1.0).contains(&ruler.share(v))));
            }
        }
    }
}
