//! The time that a column's numbers are per, as its heading or its cells say.

use dfsim_core::Seconds;

use crate::error::{Checked, Problem};
use crate::units::Unit;

const PER: [&str; 8] = ["per", "a", "an", "each", "every", "pro", "par", "por"];
const RATES: [(&str, f64); 7] =
    [("qps", 1.0), ("rps", 1.0), ("tps", 1.0), ("eps", 1.0), ("rpm", 60.0), ("qpm", 60.0), ("tpm", 60.0)];
const MULTIPLES: [(&str, f64); 5] =
    [("k", 1e3), ("thousand", 1e3), ("thousands", 1e3), ("million", 1e6), ("millions", 1e6)];
/// Each may be the rate's unit, or only how often it was sampled.
const UNCLEAR: [&str; 15] = [
    "count", "total", "sum", "min", "mins", "minute", "minutes", "minutely", "hr", "hour", "hours", "hourly", "day",
    "daily", "weekly",
];

/// The time that a column's numbers are per, by its heading or else by the titles above it. None where they name no unit.
pub(super) fn per<'a>(heading: &str, titles: impl Iterator<Item = &'a str>) -> Checked<Option<Seconds>> {
    let own = words(heading);
    let has = |wanted: &[&str]| own.iter().any(|word| wanted.contains(&word.as_str()));
    let unclear = |why: &str, help: &str| Err(Problem::plain(format!("the heading `{heading}` {why}")).help(help));
    if has(&["bytes", "kb", "mb", "gb", "kib", "mib", "gib", "mbps"]) {
        return unclear("is of bytes, and a rate counts elements", "divide the column by an element's size");
    }
    let multiple = MULTIPLES.iter().find(|(word, _)| has(&[word])).map(|&(_, times)| times);
    let has_a_span =
        own.windows(2).any(|pair| pair[0].parse::<u32>().is_ok() && ["m", "h"].contains(&pair[1].as_str()));
    match titles.map(words).fold(stated(&own), |found, title| found.or_else(|| stated(&title))) {
        None if has(&UNCLEAR) || has_a_span => unclear(
            "does not settle what time its numbers are per",
            "say which beside the file's name, as in `per = \"1 h\"` or `per = \"1 s\"`",
        ),
        None if multiple.is_none() => Ok(None),
        seconds => Ok(Some(Seconds(seconds.unwrap_or(1.0) / multiple.unwrap_or(1.0)))),
    }
}

fn stated(words: &[String]) -> Option<f64> {
    let after = (0..words.len()).filter(|&at| PER.contains(&words[at].as_str())).find_map(|at| span(&words[at + 1..]));
    after.or_else(|| RATES.iter().find(|(rate, _)| words.iter().any(|word| word == rate)).map(|&(_, seconds)| seconds))
}

/// Whether a heading that names no unit is that of a rate, or what monitoring tools call any metric that they export.
pub(super) fn is_of_a_rate(heading: &str) -> bool {
    heading.is_empty() || words(heading).iter().any(|word| ["rate", "throughput", "value"].contains(&word.as_str()))
}

/// In lower case, with `per` for a slash, and a break wherever a capital or a digit starts or ends.
fn words(text: &str) -> Vec<String> {
    let letters: Vec<_> = text.replace('/', " per ").chars().collect();
    let goes_on = |a: &char, b: &char| {
        a.is_ascii_digit() && b.is_ascii_digit()
            || a.is_alphabetic() && b.is_alphabetic() && (a.is_uppercase() || b.is_lowercase())
    };
    let words = letters.chunk_by(goes_on).filter(|word| word[0].is_alphanumeric());
    words.map(|word| String::from_iter(word).to_lowercase()).collect()
}

/// `minute`, or `5 min`.
fn span(words: &[String]) -> Option<f64> {
    let text = match words {
        [count, unit, ..] if count.parse::<u32>().is_ok() => format!("{count} {unit}"),
        // A single letter with more behind it is part of a name, as in `orders/h1`.
        [unit, rest @ ..] if unit.len() > 1 || unit == "s" || rest.is_empty() => format!("1 {unit}"),
        _ => return None,
    };
    Unit::Time.read(&text.into()).ok().filter(|seconds| *seconds >= 1e-3)
}
