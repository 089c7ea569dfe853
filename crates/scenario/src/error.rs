//! Errors that point at the line, set or flag that caused them.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use miette::{Diagnostic, LabeledSpan, NamedSource, SourceCode};

use crate::set::Set;

/// Bad input. `Display` gives the cause alone; as a [`Diagnostic`] it also shows the place and what to write.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    help: Option<String>,
    snippet: Option<(NamedSource<Arc<str>>, Range<usize>)>,
}

/// Where a value was written.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    File {
        key: Range<usize>,
        value: Range<usize>,
    },
    /// A set, and the entry's place in it.
    Set(Arc<Set>, usize),
    Flag(Arc<str>),
    Nowhere,
}

/// An error that has yet to meet its file.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub(crate) message: String,
    pub(crate) help: Option<String>,
    pub(crate) origin: Origin,
}

pub(crate) type Checked<T> = Result<T, Problem>;

impl Problem {
    pub(crate) fn new(message: impl Into<String>, origin: Origin) -> Self {
        Self { message: message.into(), help: None, origin }
    }

    /// For code that does not know where its input came from. A caller adds that.
    pub(crate) fn plain(message: impl Into<String>) -> Self {
        Self::new(message, Origin::Nowhere)
    }

    /// A name that is not among `known`. The help offers the nearest, or all of them if they are few.
    pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        let help = match nearest(name, known.iter().copied()) {
            Some(near) => Some(format!("did you mean `{near}`?")),
            None => (1..=16).contains(&known.len()).then(|| format!("write one of: {}", known.join(", "))),
        };
        Self { help, ..Self::plain(format!("unknown {what} `{name}`")) }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn or_help(self, help: &str) -> Self {
        if self.help.is_some() { self } else { self.help(help) }
    }

    pub(crate) fn at(self, origin: &Origin) -> Self {
        Self { origin: origin.clone(), ..self }
    }

    /// Points at the key, not at its value.
    pub(crate) fn key_of(self, origin: &Origin) -> Self {
        match origin {
            Origin::File { key, .. } => self.at(&Origin::File { key: key.clone(), value: key.clone() }),
            other => self.at(other),
        }
    }

    pub(crate) fn within(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }
}

impl Error {
    /// An error with no place.
    pub fn new(message: impl Into<String>) -> Self {
        Problem::plain(message).into()
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub(crate) fn located(Problem { mut message, help, origin }: Problem, file: &str, text: &Arc<str>) -> Self {
        let whole = |name: &str, text: &str| (name.to_owned(), Arc::from(text), 0..text.len());
        let (name, text, span) = match origin {
            Origin::File { value, .. } => (file.to_owned(), text.clone(), value),
            Origin::Set(set, index) => {
                let entry = set.get_index(index).map(|(path, value)| format!("{path}={value}"));
                whole("--set", &entry.unwrap_or_default())
            }
            Origin::Flag(flag) => whole("flag", &flag),
            Origin::Nowhere => return Problem { message, help, origin }.into(),
        };
        let start = text.floor_char_boundary(span.start);
        let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |length| start + length);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        // A snippet of nothing, or of a generated line, would only hide the message.
        let readable = !span.is_empty() || start > 0;
        let snippet = if readable && line_end - line_start <= 400 {
            Some((NamedSource::new(name, text), start..span.end.clamp(start, line_end)))
        } else if readable {
            message = format!("{name}, line {}: {message}", text[..start].matches('\n').count() + 1);
            None
        } else {
            message = format!("{name}: {message}");
            None
        };
        Self(Box::new(Details { message, help, snippet }))
    }
}

impl From<Problem> for Error {
    fn from(Problem { message, help, .. }: Problem) -> Self {
        Self(Box::new(Details { message, help, snippet: None }))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl Diagnostic for Error {
    fn help(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.0.help.as_ref()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.0.snippet.as_ref()?.0)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let span = self.0.snippet.as_ref()?.1.clone();
        Some(Box::new([LabeledSpan::new_primary_with_span(None, span)].into_iter()))
    }
}

/// The letters and digits that tell names apart, whatever their case and separators.
pub(crate) fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).map(|c| c.to_ascii_lowercase())
}

/// The known name that `name` is likeliest to be a slip for, if any is near.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| folded(name).take(200).collect::<String>();
    let name = fold(name);
    let scored = known.into_iter().filter_map(|candidate| {
        let other = fold(candidate);
        let distance = strsim::osa_distance(&name, &other);
        let begins_or_ends =
            |whole: &str, part: &str| part.len() >= 4 && (whole.starts_with(part) || whole.ends_with(part));
        let part = begins_or_ends(&other, &name) || begins_or_ends(&name, &other);
        (distance <= name.len().max(other.len()) / 3 || part).then_some((distance, candidate))
    });
    scored.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}

/// The first few of many names, for a sentence.
pub(crate) fn listed(names: Vec<String>) -> String {
    const SHOWN: usize = 6;
    match names.len().saturating_sub(SHOWN) {
        0 => names.join(", "),
        rest => format!("{} and {rest} more", names[..SHOWN].join(", ")),
    }
}
