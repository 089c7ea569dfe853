//! The time that a column's numbers are per, as its heading or its cells say.

use dfsim_core::Seconds;

use crate::error::{Checked, Problem};
use crate::units::Unit;

const WORDS: [(&str, f64); 11] = [
    ("qps", 1.0),
    ("rps", 1.0),
    ("tps", 1.0),
    ("eps", 1.0),
    ("rpm", 60.0),
    ("qpm", 60.0),
    ("tpm", 60.0),
    ("minutely", 60.0),
    ("hourly", 3600.0),
    ("daily", 86_400.0),
    ("weekly", 604_800.0),
];

/// A second where it says nothing. The error is for a heading that could mean something else.
pub(super) fn per(heading: &str) -> Checked<Seconds> {
    let words = words(heading);
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    let unclear = |why: &str, help: &str| Err(Problem::plain(format!("the heading `{heading}` {why}")).help(help));
    if has(&["bytes", "kb", "mb", "gb", "kib", "mib", "gib", "mbps"]) {
        return unclear("is of bytes, and a rate counts elements", "divide the column by an element's size");
    }
    let after = (0..words.len()).filter(|&at| words[at] == "per").find_map(|at| span(&words[at + 1..]));
    let named = || WORDS.iter().find(|(word, _)| has(&[word])).map(|&(_, seconds)| seconds);
    match after.or_else(named) {
        Some(seconds) => Ok(Seconds(seconds)),
        None if has(&["count", "total", "sum"]) && !has(&["rate"]) => unclear(
            "may mean a count for each row, or for each second",
            "say which beside the file's name, as in `per = \"1 h\"` or `per = \"1 s\"`",
        ),
        None => Ok(Seconds(1.0)),
    }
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
        [unit, ..] => format!("1 {unit}"),
        [] => return None,
    };
    Unit::Time.read(&text.into()).ok().filter(|seconds| *seconds >= 1e-3)
}
