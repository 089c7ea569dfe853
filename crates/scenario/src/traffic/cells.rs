//! The numbers of a traffic table. A whole column is read one way, and only if just one way fits it.

use crate::error::{Checked, Problem};

/// A cell's line, and its text.
pub(super) type Cell<'a> = (u64, &'a str);

pub(super) fn is_missing(cell: &str) -> bool {
    ["", "-", "nan", "null", "none", "undefined", "na", "n/a", "#n/a"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(cell))
}

pub(super) fn is_number(cell: &str) -> bool {
    ['.', ','].into_iter().any(|point| rate(cell, point).is_some())
}

pub(super) fn rates(cells: &[Cell], separator: u8) -> Checked<Vec<f64>> {
    let rates = numbers(cells, separator, rate, "a rate")?;
    match cells.iter().zip(&rates).find(|(_, rate)| **rate < 0.0) {
        Some(((line, text), _)) => Err(Problem::plain(format!("line {line}: the rate {text} is negative"))),
        None => Ok(rates),
    }
}

pub(super) fn numbers(
    cells: &[Cell],
    separator: u8,
    read: fn(&str, char) -> Option<f64>,
    what: &str,
) -> Checked<Vec<f64>> {
    let help = "write numbers with no thousands separator, and with other than three decimals";
    // Where commas part the cells, a point is a decimal point if it can be.
    if separator == b',' && cells.iter().all(|(_, text)| !text.contains(',')) {
        return one_reading(cells, &['.'], read, what, help);
    }
    one_reading(cells, &['.', ','], read, what, help)
}

/// The column under the only one of `ways` that fits every cell.
pub(super) fn one_reading<W: Copy>(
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
pub(super) fn number(text: &str, point: char) -> Option<f64> {
    let (whole, decimals) = text.split_once(point).unwrap_or((text, "0"));
    let groups: Vec<_> = whole.split(['.', ',', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    let grouped = groups.len() == 1
        || ((1..=3).contains(&groups[0].trim_start_matches('-').len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3));
    let plain = if text.contains(point) { format!("{}.{decimals}", groups.concat()) } else { groups.concat() };
    plain.parse().ok().filter(|number: &f64| grouped && number.is_finite())
}

/// A number, which a dashboard may have written as `1.5K` or `1200/min`.
fn rate(text: &str, point: char) -> Option<f64> {
    let is_unit = |(_, unit): &(&str, &str)| super::times::unit(unit.trim()).is_some();
    let text = text.split_once('/').filter(is_unit).map_or(text, |(number, _)| number.trim_end());
    let digits = text.trim_end_matches(['k', 'K', 'M']);
    let factor = [("", 1.0), ("k", 1e3), ("K", 1e3), ("M", 1e6)]
        .into_iter()
        .find(|(suffix, _)| *suffix == &text[digits.len()..])?;
    Some(number(digits.trim_end(), point)? * factor.1)
}
