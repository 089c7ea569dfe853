//! The times and numbers of a traffic table. A whole column is read one way, and only if just one way fits it.

use dfsim_core::Seconds;
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::Offset;

use crate::error::{Checked, Problem};
use crate::units::Unit;

/// A cell's line, and its text.
type Cell<'a> = (u64, &'a str);

/// Numbers from here up are times since 1970, not since the start.
const EPOCH_SECONDS: f64 = 1e8;

/// Ways to write a date. `-`, `.` and `/` have all become `/`, and commas are gone.
const DATES: [&str; 12] = [
    "%Y/%m/%d",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d/%m/%y",
    "%b %d %Y",
    "%B %d %Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d/%b/%Y",
    "%d/%b/%y",
    "%a %b %d %Y",
];
const CLOCKS: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", ""];
const ZONES: [&str; 3] = ["", "%z", "%:z"];

pub(super) fn is_missing(cell: &str) -> bool {
    ["", "-", "nan", "null", "none", "undefined", "na", "n/a", "#n/a"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(cell))
}

pub(super) fn is_number(cell: &str) -> bool {
    ['.', ','].into_iter().any(|point| rate(cell, point).is_some())
}

pub(super) fn is_timestamp(cell: &str) -> bool {
    DATES.into_iter().any(|date| timestamp(cell, date).is_some())
}

pub(super) fn is_time(cell: &str) -> bool {
    ['.', ','].into_iter().any(|point| number(cell, point).is_some()) || span(cell).is_some() || is_timestamp(cell)
}

/// The seconds in a unit that a heading names.
pub(super) fn time_unit(word: &str) -> Option<f64> {
    let word = if word == "milliseconds" { "ms" } else { word };
    (word.len() > 1 || matches!(word, "s" | "h")).then(|| Unit::Time.read(&format!("1 {word}").into()).ok()).flatten()
}

pub(super) fn rates(cells: &[Cell], separator: u8) -> Checked<Vec<f64>> {
    let rates = numbers(cells, separator, rate, "a rate")?;
    match cells.iter().zip(&rates).find(|(_, rate)| **rate < 0.0) {
        Some(((line, text), _)) => Err(Problem::plain(format!("line {line}: the rate {text} is negative"))),
        None => Ok(rates),
    }
}

/// Seconds since the start.
pub(super) fn times(cells: &[Cell], separator: u8, heading: &str) -> Checked<Vec<f64>> {
    let first = cells.first().map_or("", |(_, text)| text);
    let from_least = |times: Vec<f64>, unit: f64| {
        let least = times.iter().copied().fold(f64::INFINITY, f64::min);
        times.into_iter().map(|time| (time - least) * unit).collect()
    };
    if is_timestamp(first) {
        return Ok(from_least(timestamps(cells)?, 1.0));
    }
    if span(first).is_some() {
        let spans = one_reading(cells, &[()], |text, ()| span(text), "a time", "")?;
        return Ok(if first.contains(':') { from_least(spans, 1.0) } else { spans });
    }
    let times = numbers(cells, separator, number, "a time")?;
    let least = times.iter().copied().fold(f64::INFINITY, f64::min);
    let unit = heading.to_lowercase().split(|c: char| !c.is_alphabetic()).find_map(time_unit);
    match least {
        // Seconds, milliseconds, microseconds or nanoseconds: only one of them gives a date in this age.
        EPOCH_SECONDS.. => Ok(from_least(times, 1e-3f64.powi(((least / EPOCH_SECONDS).log10() / 3.0) as i32))),
        ..0.0 => Ok(from_least(times, unit.unwrap_or(1.0))),
        // The years 2000 to 2099, in a spreadsheet's count of days.
        36_526.0..73_050.0 if unit.is_none_or(|unit| unit == Seconds::DAY.0) => {
            let problem = Problem::plain(format!("line {}: {first} looks like a spreadsheet's date", cells[0].0));
            Err(problem.help("format the column as dates, or head it `seconds` if it is those"))
        }
        _ => Ok(times.into_iter().map(|time| time * unit.unwrap_or(1.0)).collect()),
    }
}

fn numbers(cells: &[Cell], separator: u8, read: fn(&str, char) -> Option<f64>, what: &str) -> Checked<Vec<f64>> {
    let help = "write numbers with no thousands separator, and with other than three decimals";
    // Where commas part the cells, a point is a decimal point if it can be.
    if separator == b',' && cells.iter().all(|(_, text)| !text.contains(',')) {
        return one_reading(cells, &['.'], read, what, help);
    }
    one_reading(cells, &['.', ','], read, what, help)
}

/// Day and month may come in either order. If both fit, one that makes the table far shorter is the right one: hours
/// that run from 1/2 into 1/3 span a night, not a month.
fn timestamps(cells: &[Cell]) -> Checked<Vec<f64>> {
    let offsets = |date: &str| {
        let first = timestamp(cells[0].1, date)?;
        cells.iter().map(|(_, text)| Some(timestamp(text, date)? - first)).collect::<Option<Vec<_>>>()
    };
    let length = |offsets: &[f64]| offsets.iter().fold(0.0, |most: f64, offset| most.max(offset.abs()));
    let mut readings: Vec<_> = DATES.into_iter().filter_map(offsets).collect();
    readings.sort_by(|a, b| length(a).total_cmp(&length(b)));
    readings.dedup();
    let has_clock = cells.iter().any(|(_, text)| text.contains(':'));
    match &readings[..] {
        [_] => Ok(readings.swap_remove(0)),
        [best, next, ..] if has_clock && 2.0 * length(best) < length(next) => Ok(readings.swap_remove(0)),
        _ => one_reading(cells, &DATES, timestamp, "a date and time", "write dates as 2026-03-01"),
    }
}

/// The column under the only one of `ways` that fits every cell.
fn one_reading<W: Copy>(
    cells: &[Cell],
    ways: &[W],
    read: impl Fn(&str, W) -> Option<f64>,
    what: &str,
    help: &str,
) -> Checked<Vec<f64>> {
    let readings = ways.iter().map(|&way| cells.iter().map_while(|(_, text)| read(text, way)).collect::<Vec<_>>());
    let mut readings: Vec<_> = readings.collect();
    let furthest = readings.iter().map(Vec::len).max().unwrap_or(0);
    if let Some((line, text)) = cells.get(furthest) {
        return Err(Problem::plain(format!("line {line}: `{text}` is not {what}, or not written like the others")));
    }
    readings.retain(|reading| reading.len() == cells.len());
    match (0..cells.len()).find(|&row| readings.iter().any(|reading| reading[row] != readings[0][row])) {
        Some(row) => {
            Err(Problem::plain(format!("line {}: `{}` can be read in two ways", cells[row].0, cells[row].1)).help(help))
        }
        None => Ok(readings.swap_remove(0)),
    }
}

/// With this decimal point, and any other mark between groups of three digits.
fn number(text: &str, point: char) -> Option<f64> {
    let (whole, decimals) = text.split_once(point).unwrap_or((text, "0"));
    let groups: Vec<_> = whole.split(['.', ',', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    let grouped = groups.len() == 1
        || ((1..=3).contains(&groups[0].trim_start_matches('-').len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3));
    let plain = if text.contains(point) { format!("{}.{decimals}", groups.concat()) } else { groups.concat() };
    plain.parse().ok().filter(|number: &f64| grouped && number.is_finite())
}

/// A number, which a dashboard may have written as `1.5K` or `1200/s`.
fn rate(text: &str, point: char) -> Option<f64> {
    let text = text.strip_suffix("/s").unwrap_or(text);
    let digits = text.trim_end_matches(['k', 'K', 'M']);
    let factor = [("", 1.0), ("k", 1e3), ("K", 1e3), ("M", 1e6)]
        .into_iter()
        .find(|(suffix, _)| *suffix == &text[digits.len()..])?;
    Some(number(digits.trim_end(), point)? * factor.1)
}

/// `90 min`, or `01:30` and `01:30:00`.
fn span(text: &str) -> Option<f64> {
    if !text.contains(':') {
        return Unit::Time.read(&text.into()).ok().filter(|seconds| *seconds >= 0.0 && !text.ends_with('M'));
    }
    let parts = text.split(':').map(|part| part.parse::<f64>().ok().filter(|part| (0.0..1e6).contains(part)));
    let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| parts.len() <= 3)?;
    Some(parts.iter().zip([3600.0, 60.0, 1.0]).map(|(part, unit)| part * unit).sum())
}

/// Seconds since 1970. With no zone it is taken as UTC, since only differences matter.
fn timestamp(text: &str, date_format: &str) -> Option<f64> {
    // Browsers add the zone's name in brackets.
    let text = text.split(['(', '[']).next()?;
    let clock_at =
        text.find(':').map_or(text.len(), |colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let date = text[..clock_at].trim_end_matches(['T', ' ', ',']).replace(['-', '.'], "/").replace(',', "");
    let date =
        strtime::parse(date_format, date).and_then(|date| date.to_date()).ok().filter(|date| date.year() >= 1969)?;

    let rest = text[clock_at..].replace("GMT", "").replace("UTC", "").replace('Z', "").replace('\u{202f}', " ");
    let (clock, zone) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
    let clock = CLOCKS.into_iter().find_map(|format| strtime::parse(format, clock.trim()).ok())?;
    let zone = if zone.trim().len() == 3 { format!("{}00", zone.trim()) } else { zone.trim().into() };
    let offset =
        ZONES.into_iter().find_map(|format| strtime::parse(format, &zone).ok())?.offset().unwrap_or(Offset::UTC);
    let instant: Timestamp = offset.to_timestamp(date.to_datetime(clock.to_time().ok()?)).ok()?;
    Some(instant.as_millisecond() as f64 / 1e3)
}
