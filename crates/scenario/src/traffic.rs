//! Traffic tables as monitoring tools and spreadsheets export them: a column of times and a column of rates, under
//! any titles, in any order. What could be read two ways is refused with its line.

mod cells;
mod heading;
mod series;
mod times;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use dfsim_core::Seconds;

use crate::error::{Checked, Problem};
use crate::limits::MAX_TIME;
use crate::monitoring;
use crate::text::read_text;
use crate::words::Dates;

pub(crate) const MAX_BYTES: u64 = 64_000_000;
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// The lines in which the table must start.
const PREAMBLE: usize = 100;

#[derive(Debug)]
pub(crate) struct Profile {
    /// In order of time since the start.
    pub(crate) rates: Vec<(Seconds, f64)>,
    /// The time that they are per, or why the file does not settle that.
    pub(crate) per: Checked<Seconds>,
    pub(crate) clock: Option<Clock>,
    /// What it may have misread, unless the scenario states `per`.
    pub(crate) warning: Option<String>,
}

/// A moment, in seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    /// As the file's own clock shows it. With no date, seconds since midnight.
    pub local: f64,
    /// None with no date.
    pub utc: Option<f64>,
}

impl Clock {
    fn utc(seconds: f64) -> Self {
        Self { local: seconds, utc: Some(seconds) }
    }
}

/// A row's line in the file, and its cells.
type Row = (u64, csv::StringRecord);

pub(crate) fn load(path: &Path, column: Option<&str>, dates: Option<Dates>) -> Checked<Arc<Profile>> {
    let text = read_text(path, MAX_BYTES).map_err(Problem::plain)?;
    let within = |problem: Problem| problem.within(path.display());
    let profile =
        if monitoring::is_json(&text) { series::profile(&text, column) } else { profile(&text, column, dates) };
    match profile.map_err(within)? {
        profile if profile.rates.last().is_some_and(|&(at, _)| at > MAX_TIME) => {
            Err(within(Problem::plain("it is longer than the limit of 400 days")))
        }
        profile => Ok(Arc::new(Profile { per: profile.per.map_err(within), ..profile })),
    }
}

fn profile(text: &str, column: Option<&str>, dates: Option<Dates>) -> Checked<Profile> {
    let table = Table::find(text)?;
    let rate_column = table.rate_column(column)?;
    // Monitoring tools leave a cell empty where they have no sample. The rate before it holds on.
    let sampled: Vec<_> = table.rows.iter().filter(|(_, row)| !cells::is_missing(cell(row, rate_column))).collect();
    let times: Vec<_> = sampled.iter().map(|(line, row)| (*line, table.time(row))).collect();
    let times: Vec<_> = times.iter().map(|(line, time)| (*line, time.as_ref())).collect();
    let (times, clock) = times::read(&times, table.separator, table.heading(table.time_column), dates)?;
    let rates: Vec<_> = sampled.iter().map(|(line, row)| (*line, cell(row, rate_column))).collect();
    let mut units = rates.iter().filter_map(|&(line, text)| Some((line, &text[text.find('/')?..])));
    let unit = units.next().map(|(_, unit)| unit);
    if let Some((line, _)) = units.find(|&(_, other)| Some(other) != unit) {
        return Err(Problem::plain(format!("line {line} has another unit than the rows above it")));
    }
    let titles = table.above.iter().rev().skip(1).flat_map(|(_, row)| row);
    let heading = unit.unwrap_or(table.heading(rate_column));
    let per = heading::per(heading, titles);
    let is_unsure = matches!(per, Ok(None)) && !heading::is_of_a_rate(heading);
    let warning = is_unsure
        .then(|| format!("`{heading}` names no unit, so it is taken as per second; if it is not, state `per`"));
    let per = per.map(|per| per.unwrap_or(Seconds(1.0)));
    let rates = cells::rates(&rates, table.separator)?;

    let mut points: Vec<_> =
        times.into_iter().zip(rates).zip(&sampled).map(|((at, rate), row)| (at, rate, row.0)).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    points.dedup_by(|a, b| (a.0, a.1) == (b.0, b.1));
    if let Some(pair) = points.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let problem = Problem::plain(format!("lines {} and {} give two rates for one time", pair[0].2, pair[1].2));
        return Err(problem.help("export one series, summed, with its times in UTC"));
    }
    points.first().ok_or_else(|| Problem::plain("it holds no rate"))?;
    Ok(Profile { rates: points.into_iter().map(|(at, rate, _)| (Seconds(at), rate)).collect(), per, clock, warning })
}

struct Table {
    separator: u8,
    /// The rows above the data, of which the last is usually the header.
    above: Vec<Row>,
    rows: Vec<Row>,
    time_column: usize,
}

impl Table {
    /// The first separator under which some row holds a time and a number.
    fn find(text: &str) -> Checked<Self> {
        let start =
            |separator| Some((separator, rows(text, separator).take(PREAMBLE).position(|(_, row)| is_data(&row))?));
        let Some((separator, start)) = SEPARATORS.into_iter().find_map(start) else {
            let problem = Problem::plain("found no row with a time and a rate");
            return Err(problem.help(
                "write rows such as `2026-03-01 09:00:00,5000`, or `1800,5000` with seconds; a date needs its year",
            ));
        };
        let mut above: Vec<_> = rows(text, separator).collect();
        let mut rows = above.split_off(start);
        // A first row that has a time but no readable rate is data all the same.
        while let Some(row) = above.pop_if(|(_, row)| row.len() == rows[0].1.len() && times::is_time(cell(row, 0))) {
            rows.insert(0, row);
        }
        rows.retain(|(_, row)| !above.last().is_some_and(|(_, header)| header == row));
        // Totals and notes below the data.
        let starts_with_digit = |row| cell(row, 0).starts_with(|c: char| c.is_ascii_digit());
        let last = rows.iter().rposition(|(_, row)| starts_with_digit(row) || is_data(row));
        rows.truncate(last.unwrap_or(0) + 1);
        let width = above.last().map_or(0, |(_, header)| header.len()).max(rows[0].1.len());
        if let Some((line, _)) = rows.iter().find(|(_, row)| row.iter().skip(width).any(|extra| !extra.is_empty())) {
            let problem = Problem::plain(format!("line {line} has more cells than the rows above it"));
            return Err(
                problem.help("write numbers with no thousands separator and with a decimal point, or quote them")
            );
        }
        let mut table = Self { separator, above, rows, time_column: 0 };
        table.time_column = table.find_time_column();
        Ok(table)
    }

    /// With its clock time, where that has the next column to itself.
    fn time<'a>(&self, row: &'a csv::StringRecord) -> Cow<'a, str> {
        let (time, next) = (cell(row, self.time_column), cell(row, self.time_column + 1));
        let apart = !time.contains(':')
            && times::is_timestamp(time)
            && (times::is_clock(next) || next.contains(':') && times::is_timestamp(&format!("{time} {next}")));
        if apart { format!("{time} {next}").into() } else { time.into() }
    }

    fn header(&self) -> Option<&csv::StringRecord> {
        let filled = |(_, row): &&Row| row.iter().filter(|cell| !cell.is_empty()).count() > 1;
        self.above.iter().rfind(filled).or(self.above.last()).map(|(_, row)| row)
    }

    fn heading(&self, column: usize) -> &str {
        self.header().map_or("", |header| cell(header, column))
    }

    /// The one of timestamps, or else the one headed as a time, or else the first of numbers.
    fn find_time_column(&self) -> usize {
        let first = &self.rows[0].1;
        let timed = || (0..first.len()).filter(|&column| times::is_time(cell(first, column)));
        let headed = |column: &usize| {
            let heading = self.heading(*column).to_lowercase();
            let word = heading.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
            let words = ["at", "t", "ts", "time", "timestamp", "date", "datetime", "epoch", "elapsed", "offset"];
            words.contains(&word) || times::unit(word).is_some()
        };
        let stamped = timed().find(|&column| times::is_timestamp(cell(first, column)));
        stamped.or_else(|| timed().find(headed)).or_else(|| timed().next()).unwrap_or(0)
    }

    fn rate_column(&self, wanted: Option<&str>) -> Checked<usize> {
        let width = self.rows.iter().map(|(_, row)| row.len()).max().unwrap_or(0);
        let numeric = |column: &usize| self.rows.iter().any(|(_, row)| cells::is_number(cell(row, *column)));
        let mut columns: Vec<_> = (0..width).filter(|&column| column != self.time_column).filter(numeric).collect();
        // The row numbers that pandas and R write first, under no heading.
        if columns.len() > 1 && self.header().is_some() && self.heading(0).is_empty() {
            columns.retain(|&column| column != 0);
        }
        let headings = || columns.iter().map(|&column| self.heading(column));
        match (wanted, &columns[..]) {
            (Some(wanted), _) => {
                let found = columns.iter().find(|&&column| self.heading(column).eq_ignore_ascii_case(wanted.trim()));
                found.copied().ok_or_else(|| Problem::unknown("column", wanted, headings()))
            }
            (None, &[only]) => Ok(only),
            (None, _) if headings().any(str::is_empty) => {
                let problem =
                    Problem::plain(format!("line {} has more numbers than a time and a rate", self.rows[0].0));
                Err(problem.help("quote numbers that hold a comma, or head each column and choose one with `column`"))
            }
            (None, _) => {
                let problem = Problem::plain(format!(
                    "several columns could be the rate: {}",
                    headings().collect::<Vec<_>>().join(", ")
                ));
                Err(problem.help("choose one, as in `rate = { file = \"traffic.csv\", column = \"NAME\" }`"))
            }
        }
    }
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    let rows = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    // A record's position is where the one before it ended, which may be blank lines earlier.
    let line = |row: &csv::StringRecord| {
        let Some(position) = row.position() else { return 0 };
        let blank = text.as_bytes()[position.byte() as usize..].iter().take_while(|byte| b"\r\n".contains(byte));
        position.line() + blank.filter(|&&byte| byte == b'\n').count() as u64
    };
    rows.filter(|row| row.iter().any(|cell| !cell.is_empty())).map(move |row| (line(&row), row))
}

fn cell(row: &csv::StringRecord, column: usize) -> &str {
    row.get(column).unwrap_or_default()
}

fn is_data(row: &csv::StringRecord) -> bool {
    row.iter().any(cells::is_number)
        && row.iter().filter(|cell| times::is_time(cell) || cells::is_number(cell)).count() >= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_heading_that_may_be_a_count_is_warned_of() {
        let warns = |heading: &str| {
            let table = format!("time,{heading}\n00:00,100\n01:00,200\n");
            profile(&table, None, None).unwrap().warning.is_some()
        };
        assert!(warns("messages"));
        for heading in ["rate", "Value", "messages per minute"] {
            assert!(!warns(heading), "{heading}");
        }
    }
}
