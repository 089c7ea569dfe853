//! Numbers rounded for reading, and users' text made safe to show.

use std::borrow::Cow;

pub use dfsim_study::words::*;

/// Text with nothing in it that a terminal or an XML parser would act on: control characters, and marks that turn
/// the direction of writing, are spelled out as escapes.
pub fn plain(text: &str) -> Cow<'_, str> {
    let acts = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// As [`plain`], but lines and tabs stay.
pub fn plain_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(plain).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// Text that Markdown shows as it is, in a paragraph or in a table's cell.
pub fn markdown(text: &str) -> String {
    let chars: Vec<char> = plain(text).chars().collect();
    let in_word =
        |i: usize| i > 0 && chars[i - 1].is_alphanumeric() && chars.get(i + 1).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (i, &c) in chars.iter().enumerate() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if in_word(i) => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' | '@' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Words for a shell. Each side of an `=` is quoted on its own, so that a plain flag stays bare.
pub fn shell<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quoted = |word: &str| word.splitn(2, '=').flat_map(|side| quoter.quote(side)).collect::<Vec<_>>().join("=");
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// With a small first letter, to stand inside a sentence.
pub fn lowered(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}

/// As one would type it after `--set`: text goes bare.
pub fn plain_value(value: &dfsim_scenario::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// At most `most` characters, the middle left out: step names tend to differ at their ends.
pub fn shorten(text: &str, most: usize) -> String {
    let chars: Vec<char> = plain(text).chars().collect();
    if chars.len() <= most {
        return chars.into_iter().collect();
    }
    let tail = most.saturating_sub(1) / 2;
    chars[..most.saturating_sub(tail + 1)].iter().chain(&['…']).chain(&chars[chars.len() - tail..]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(plain("a\x1b[2J\nb\u{202e}東"), r"a\u{1b}[2J\nb\u{202e}東");
        assert_eq!(markdown("[a](b) | <i> _c_ num_workers"), r"\[a\](b) \| &lt;i&gt; \_c\_ num_workers");
        let words = ["--set", "a=1", "name=$(x); 'y'", "", "=b"];
        assert!(shell(words).starts_with("--set a=1 name="));
        assert_eq!(shlex::split(&shell(words)).unwrap(), words);
        assert_eq!(shorten("Read/Parse/Map", 9), "Read…/Map");
    }
}
