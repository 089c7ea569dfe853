//! The column of times: dates, clock times, or time since the start.

use dfsim_core::Seconds;
use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::Clock;
use super::cells::{Cell, number, numbers, one_reading};
use crate::error::{Checked, Problem};
use crate::units::Unit;
use crate::words::Dates;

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
const CLOCKS: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%I %p"];
/// Where several places use the same letters, the commonest.
const NAMED_ZONES: [(&str, &str); 13] = [
    (" PST", "-08"),
    (" PDT", "-07"),
    (" MST", "-07"),
    (" MDT", "-06"),
    (" CST", "-06"),
    (" CDT", "-05"),
    (" EST", "-05"),
    (" EDT", "-04"),
    (" BST", "+01"),
    (" CET", "+01"),
    (" CEST", "+02"),
    (" IST", "+0530"),
    (" JST", "+09"),
];
const ZONES: [&str; 3] = ["", "%z", "%:z"];

pub(super) fn is_timestamp(cell: &str) -> bool {
    DATES.into_iter().any(|date| timestamp(cell, date).is_some())
}

pub(super) fn is_time(cell: &str) -> bool {
    ['.', ','].into_iter().any(|point| number(cell, point).is_some()) || span(cell).is_some() || is_timestamp(cell)
}

pub(super) fn is_clock(cell: &str) -> bool {
    time_of_day(cell).is_some()
}

/// The seconds in a unit that a heading names.
pub(super) fn unit(word: &str) -> Option<f64> {
    let word = if word == "milliseconds" { "ms" } else { word };
    (word.len() > 1 || matches!(word, "s" | "h")).then(|| Unit::Time.read(&format!("1 {word}").into()).ok()).flatten()
}

/// Seconds since the start, and the clock then.
pub(super) fn read(
    cells: &[Cell],
    separator: u8,
    heading: &str,
    dates: Option<Dates>,
) -> Checked<(Vec<f64>, Option<Clock>)> {
    let first = cells.first().map_or("", |(_, text)| text);
    if let Some(spelt) = with_marks(cells) {
        return read(
            &cells.iter().zip(&spelt).map(|(&(line, _), text)| (line, text.as_str())).collect::<Vec<_>>(),
            separator,
            heading,
            dates,
        );
    }
    let least = |times: &[f64]| times.iter().copied().fold(f64::INFINITY, f64::min);
    let from_least = |times: &[f64], unit: f64| {
        let start = least(times);
        times.iter().map(|time| (time - start) * unit).collect::<Vec<_>>()
    };
    if is_timestamp(first) {
        let (times, clock) = timestamps(cells, dates)?;
        return Ok((from_least(&times, 1.0), Some(clock)));
    }
    if span(first).is_some() {
        let spans = one_reading(cells, &[()], |text, ()| span(text), "a time", "")?;
        if !is_clock(first) {
            return Ok((if first.contains(':') { from_least(&spans, 1.0) } else { spans }, None));
        }
        let spans = past_midnight(spans);
        let clock = Clock { local: least(&spans).rem_euclid(Seconds::DAY.0), utc: None };
        return Ok((from_least(&spans, 1.0), Some(clock)));
    }
    let times = numbers(cells, separator, number, "a time")?;
    let unit = heading.to_lowercase().split(|c: char| !c.is_alphabetic()).find_map(unit);
    match least(&times) {
        // Seconds, milliseconds, microseconds or nanoseconds: only one of them gives a date in this age.
        least @ EPOCH_SECONDS..f64::INFINITY => {
            let unit = 1e-3f64.powi(((least / EPOCH_SECONDS).log10() / 3.0) as i32);
            Ok((from_least(&times, unit), Some(Clock::utc(least * unit))))
        }
        ..0.0 => Ok((from_least(&times, unit.unwrap_or(1.0)), None)),
        // The years 2000 to 2099, in a spreadsheet's count of days.
        36_526.0..73_050.0 if unit.is_none_or(|unit| unit == Seconds::DAY.0) => {
            let problem = Problem::plain(format!("line {}: {first} looks like a spreadsheet's date", cells[0].0));
            Err(problem.help("format the column as dates, or head it `seconds` if it is those"))
        }
        _ => Ok((times.into_iter().map(|time| time * unit.unwrap_or(1.0)).collect(), None)),
    }
}

/// Dates such as `20261001`, or times such as `0900`, with their marks put in.
fn with_marks(cells: &[Cell]) -> Option<Vec<String>> {
    let has_zero = cells.iter().any(|(_, text)| text.starts_with('0'));
    let marked = |(_, text): &Cell| match text.len() {
        _ if !text.bytes().all(|digit| digit.is_ascii_digit()) => None,
        8 if text.starts_with("20") => {
            Some(format!("{}-{}-{}", &text[..4], &text[4..6], &text[6..])).filter(|it| is_timestamp(it))
        }
        4 if has_zero => Some(format!("{}:{}", &text[..2], &text[2..])).filter(|it| is_clock(it)),
        _ => None,
    };
    cells.iter().map(marked).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

/// Clock times that run one way, but for a jump of over half a day the other way, have passed midnight there.
fn past_midnight(times: Vec<f64>) -> Vec<f64> {
    let (day, steps) = (Seconds::DAY.0, || times.windows(2).map(|pair| pair[1] - pair[0]));
    let runs = |way: &f64| steps().all(|step| step * way >= 0.0 || step * way < -day / 2.0);
    let is_in_order = [1.0, -1.0].iter().any(|way| steps().all(|step| step * way >= 0.0));
    let Some(way) = [1.0, -1.0].into_iter().find(runs).filter(|_| !is_in_order) else { return times };
    let later = steps().scan(times[0], |time, step| {
        *time += way * (step * way).rem_euclid(day);
        Some(*time)
    });
    [times[0]].into_iter().chain(later).collect()
}

/// Day and month may come in either order. Where both fit, rows less than a day apart settle it: hours that run from 1/2
/// into 1/3 span a night, not a month.
fn timestamps(cells: &[Cell], dates: Option<Dates>) -> Checked<(Vec<f64>, Clock)> {
    let ruled_out = dates.map(|dates| if dates == Dates::DayFirst { "%m/%d" } else { "%d/%m" });
    let formats: Vec<_> =
        DATES.into_iter().filter(|date| ruled_out.is_none_or(|order| !date.starts_with(order))).collect();
    let reading = |date: &&str| cells.iter().map(|(_, text)| timestamp(text, date)).collect::<Option<Vec<_>>>();
    let mut readings: Vec<_> = formats.iter().filter_map(reading).collect();
    let utc = |clock: &Clock| clock.utc.unwrap_or_default();
    let offsets = |reading: &[Clock]| reading.iter().map(|it| utc(it) - utc(&reading[0])).collect::<Vec<_>>();
    let length = |reading: &[Clock]| offsets(reading).iter().fold(0.0, |most: f64, offset| most.max(offset.abs()));
    readings.sort_by(|a, b| length(a).total_cmp(&length(b)));
    readings.dedup();
    let has_hours = |reading: &[Clock]| {
        reading
            .windows(2)
            .any(|pair| (1.0..Seconds::DAY.0 / 2.0 + 1.0).contains(&(utc(&pair[1]) - utc(&pair[0])).abs()))
    };
    let (reading, has_date) = match &readings[..] {
        [only] => (only, true),
        [best, next, ..] if has_hours(best) && 2.0 * length(best) < length(next) => (best, true),
        [one, others @ ..] if others.iter().all(|other| offsets(other) == offsets(one)) => (one, false),
        _ => {
            let help =
                "say which comes first beside the file's name, as `dates = \"day_first\"` or `dates = \"month_first\"`";
            let read = |text: &str, date| timestamp(text, date)?.utc;
            return Err(one_reading(cells, &formats, read, "a date and time", help).expect_err("no one reading fits"));
        }
    };
    let start = *reading.iter().min_by(|a, b| utc(a).total_cmp(&utc(b))).expect("a column has a row");
    let start = if has_date { start } else { Clock { local: start.local.rem_euclid(Seconds::DAY.0), utc: None } };
    Ok((reading.iter().map(utc).collect(), start))
}

/// `90 min`, `1:30 PM`, or `01:30` and `25:30:00`.
fn span(text: &str) -> Option<f64> {
    if let Some(time) = time_of_day(text) {
        return Some(time.duration_since(jiff::civil::Time::midnight()).as_secs_f64());
    } else if !text.contains(':') {
        return Unit::Time.read(&text.into()).ok().filter(|seconds| *seconds >= 0.0 && !text.ends_with('M'));
    }
    let parts = text.split(':').map(|part| part.parse::<f64>().ok().filter(|part| (0.0..1e6).contains(part)));
    let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| parts.len() <= 3)?;
    Some(parts.iter().zip([3600.0, 60.0, 1.0]).map(|(part, unit)| part * unit).sum())
}

fn time_of_day(text: &str) -> Option<jiff::civil::Time> {
    let text = text.trim().replace(['\u{202f}', '\u{a0}'], " ").replace(".m.", "m");
    CLOCKS.into_iter().find_map(|format| strtime::parse(format, &text).ok()?.to_time().ok())
}

/// With no zone it is taken as UTC.
fn timestamp(text: &str, date_format: &str) -> Option<Clock> {
    // Browsers add the zone's name in brackets.
    let text = text.split(['(', '[']).next()?.trim_end();
    let hour_ends = text.find(':').or_else(|| {
        text.to_ascii_lowercase().strip_suffix('m')?.strip_suffix(['a', 'p']).map(|it| it.trim_end().len())
    });
    let clock_at = hour_ends.map_or(text.len(), |end| text[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let date = text[..clock_at].trim_end_matches(['T', ' ', ',']).replace(['-', '.'], "/").replace(',', "");
    let date =
        strtime::parse(date_format, date).and_then(|date| date.to_date()).ok().filter(|date| date.year() >= 1969)?;

    let rest =
        NAMED_ZONES.iter().find_map(|(name, offset)| Some(format!("{}{offset}", text[clock_at..].strip_suffix(name)?)));
    let rest = rest.as_deref().unwrap_or(&text[clock_at..]).replace("GMT", "").replace("UTC", "").replace('Z', "");
    let (clock, zone) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
    let clock = if clock.is_empty() { jiff::civil::Time::midnight() } else { time_of_day(clock)? };
    let zone = if zone.trim().len() == 3 { format!("{}00", zone.trim()) } else { zone.trim().into() };
    let offset =
        ZONES.into_iter().find_map(|format| strtime::parse(format, &zone).ok())?.offset().unwrap_or(Offset::UTC);
    let utc = offset.to_timestamp(date.to_datetime(clock)).ok()?.as_millisecond() as f64 / 1e3;
    Some(Clock { local: utc + f64::from(offset.seconds()), utc: Some(utc) })
}
