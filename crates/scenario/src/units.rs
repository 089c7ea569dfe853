//! Numbers as people write them, and back.

use crate::error::{Checked, Error, Problem};
use crate::set::{Value, plain};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Seconds.
    Time,
    /// Bytes.
    Size,
    /// Elements or calls a second.
    Rate,
    /// Bytes a second.
    Speed,
    /// A whole number.
    Count,
    Number,
}

/// A unit, and the least and greatest values allowed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub(crate) unit: Unit,
    pub(crate) range: (f64, f64),
}

impl Scale {
    pub(crate) fn read(self, value: &Value) -> Checked<f64> {
        let (least, most) = self.range;
        let out_of_range = |side: &str, limit: f64| {
            let limit = match self.unit {
                Unit::Count | Unit::Number if limit >= 1e7 || (limit > 0.0 && limit < 1e-4) => format!("{limit:e}"),
                Unit::Count | Unit::Number => limit.to_string(),
                unit => plain(&unit.write(limit)),
            };
            Err(Problem::plain(format!("{value} is out of range: the {side} allowed is {limit}")))
        };
        match self.unit.read(value)? {
            number if number < least => out_of_range("least", least),
            number if number > most => out_of_range("most", most),
            // Adding zero turns -0 into 0.
            number => Ok(number + 0.0),
        }
    }
}

impl Unit {
    /// The value in this unit's base: seconds, bytes, or so many a second.
    pub fn parse(self, value: &Value) -> Result<f64, Error> {
        Ok(self.read(value)?)
    }

    pub(crate) fn read(self, value: &Value) -> Checked<f64> {
        let bare = matches!(self, Self::Count | Self::Number);
        let text = value.as_str().map(|text| text.trim().to_lowercase().replace(['µ', 'μ'], "u"));
        let plain_number = match value {
            Value::Integer(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            _ => text.as_deref().and_then(decimal),
        };
        let number = match (self, text.as_deref()) {
            _ if plain_number.is_some() => plain_number.filter(|number| bare && number.is_finite()),
            (Self::Time, Some(text)) => seconds(text),
            (Self::Size, Some(text)) => bytes(text),
            (Self::Rate | Self::Speed, Some("unlimited")) => Some(f64::INFINITY),
            (Self::Rate, Some(text)) => per_second(text, decimal),
            (Self::Speed, Some(text)) => per_second(text, bytes),
            (Self::Number, Some(text)) => text.strip_suffix('%').and_then(decimal).map(|percent| percent / 100.0),
            _ => None,
        };
        // A NaN, as from one overflow divided by another, would pass every check of its range.
        number.filter(|number| !number.is_nan() && (self != Self::Count || number.fract() == 0.0)).ok_or_else(|| {
            let (what, examples) = self.described();
            let fault = match text {
                _ if plain_number.is_some() && !bare => "has no unit".into(),
                Some(text) if text.contains(',') => "has a comma, which could mean decimals or thousands".into(),
                _ => format!("is not {what}"),
            };
            Problem::plain(format!("{value} {fault}")).help(format!("write {what}, such as {examples}"))
        })
    }

    /// The number, to four significant digits in a unit that suits it. A count is rounded to a whole number alone.
    pub fn write(self, number: f64) -> Value {
        const TIMES: [(f64, &str); 7] =
            [(1e-9, "ns"), (1e-6, "us"), (1e-3, "ms"), (1.0, "s"), (60.0, "min"), (3600.0, "h"), (86_400.0, "days")];
        const SIZES: [(f64, &str); 6] = [(1.0, "B"), (1e3, "KB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB"), (1e15, "PB")];
        const BINARY: [(f64, &str); 2] = [((1u64 << 30) as f64, "GiB"), ((1u64 << 20) as f64, "MiB")];
        let in_unit = |(factor, name): (f64, &str)| format!("{} {name}", significant(number / factor));
        let largest = |units: &[(f64, &'static str)]| *units.iter().rfind(|unit| unit.0 <= number).unwrap_or(&units[0]);
        let size = || {
            let exact = BINARY.into_iter().find(|(factor, _)| number % factor == 0.0 && number / factor < 1e4);
            in_unit(exact.filter(|_| number > 0.0).unwrap_or(largest(&SIZES)))
        };
        match self {
            Self::Rate | Self::Speed if number.is_infinite() => "unlimited".into(),
            Self::Time if number == 0.0 => "0 s".into(),
            Self::Time => in_unit(largest(&TIMES)).into(),
            Self::Size => size().into(),
            Self::Speed => format!("{}/s", size()).into(),
            Self::Rate => format!("{}/s", significant(number)).into(),
            Self::Count => Value::Integer(number.round() as i64),
            Self::Number => Value::Float(significant(number)),
        }
    }

    pub(crate) fn described(self) -> (&'static str, &'static str) {
        match self {
            Self::Time => ("a time with its unit", r#""250 us", "1.5 s" or "1h 30m""#),
            Self::Size => ("a size with its unit", r#""500 B", "1 KB" or "1.5 GiB""#),
            Self::Rate => ("a rate with its unit", r#""5000/s" or "300000/min""#),
            Self::Speed => ("a speed with its unit", r#""100 MB/s""#),
            Self::Count => ("a whole number", "20, 1_000_000 or 1e6"),
            Self::Number => ("a number", "2 or 0.25"),
        }
    }
}

fn significant(number: f64) -> f64 {
    format!("{number:.3e}").parse().unwrap_or(number)
}

fn decimal(text: &str) -> Option<f64> {
    text.trim().replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
}

/// `1.5e3 ms` as 1500 and `1ms`. The libraries know the units, but read only whole nanoseconds and bytes.
fn amount_and_unit(text: &str) -> Option<(f64, String)> {
    let amount = text.trim_end_matches(char::is_alphabetic);
    Some((decimal(amount)?, format!("1{}", text.get(amount.len()..).filter(|unit| !unit.is_empty())?)))
}

fn seconds(text: &str) -> Option<f64> {
    let (amount, unit) = amount_and_unit(text).unwrap_or((1.0, text.into()));
    let nanoseconds = amount * humantime::parse_duration(&unit).ok()?.as_nanos() as f64;
    // Rounding makes 0.7 ms and 700 us the same number.
    Some((nanoseconds * 1e3).round() / 1e12)
}

fn bytes(text: &str) -> Option<f64> {
    let (amount, unit) = amount_and_unit(text.trim())?;
    let unit = unit.replace("bytes", "b").replace("byte", "b");
    Some((amount * parse_size::parse_size(unit).ok()? as f64 * 1e3).round() / 1e3)
}

fn per_second(text: &str, amount: fn(&str) -> Option<f64>) -> Option<f64> {
    let (what, per) = text.split_once('/')?;
    let per = per.trim();
    let span = if per.starts_with(char::is_alphabetic) { seconds(&format!("1{per}")) } else { seconds(per) };
    Some(amount(what)? / span.filter(|&span| span > 0.0)?)
}
