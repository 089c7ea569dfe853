//! What a command has to say, written once and shown in a terminal, as Markdown or as a page.
//! All text in a document is plain: each format escapes it.

mod html;
mod markdown;
mod terminal;

pub(crate) use html::FIGURE_WIDTH;
pub use html::Figure;

use crate::chart::Chart;

/// A table's cell with more characters than this may wrap.
const SHORT_CELL: usize = 36;

#[derive(Clone, Debug)]
pub struct Document {
    pub title: String,
    pub verdict: Verdict,
    pub blocks: Vec<Block>,
}

/// The answer, which comes first.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub tone: Tone,
    pub headline: String,
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Debug)]
pub enum Block {
    Heading(String),
    Subheading(String),
    Text(String),
    List(Vec<String>),
    /// A command or a file, to be copied.
    Code(String),
    Facts(Vec<Fact>),
    Table(Table),
    /// Drawn in a page, linked as `NAME.png` in Markdown, left out in a terminal.
    Charts(Vec<Chart>),
    /// A drawing that only a page shows.
    Figure(Figure),
}

/// A figure, with the definition that a page shows under it.
#[derive(Clone, Debug)]
pub struct Fact {
    pub name: &'static str,
    pub value: String,
    pub meaning: &'static str,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Document {
    pub fn new(title: impl Into<String>, verdict: Verdict) -> Self {
        Self { title: title.into(), verdict, blocks: Vec::new() }
    }

    /// Puts warnings right under the verdict. A terminal gets them on standard error instead.
    pub fn warn(&mut self, warnings: &[String]) {
        let warnings: Vec<_> =
            warnings.iter().map(|warning| format!("Warning: {}.", warning.trim_end_matches('.'))).collect();
        self.blocks.splice(0..0, (!warnings.is_empty()).then_some(Block::List(warnings)));
    }

    pub fn charts(&self) -> Vec<Chart> {
        self.blocks
            .iter()
            .flat_map(|block| if let Block::Charts(charts) = block { &charts[..] } else { &[] })
            .cloned()
            .collect()
    }

    /// Adds blocks under a heading, unless they are all empty.
    pub fn section(&mut self, heading: impl Into<String>, blocks: impl IntoIterator<Item = Block>) {
        let mut blocks = blocks.into_iter().filter(|block| !block.is_empty()).peekable();
        if blocks.peek().is_some() {
            self.blocks.push(Block::Heading(heading.into()));
            self.blocks.extend(blocks);
        }
    }
}

impl Block {
    fn is_empty(&self) -> bool {
        match self {
            Self::Heading(text) | Self::Subheading(text) | Self::Text(text) | Self::Code(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Facts(facts) => facts.is_empty(),
            Self::Table(table) => table.rows.is_empty(),
            Self::Charts(charts) => charts.is_empty(),
            Self::Figure(_) => false,
        }
    }
}

impl Table {
    pub fn new(head: impl IntoIterator<Item = impl Into<String>>, rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self { head: head.into_iter().map(Into::into).collect(), rows: rows.into_iter().collect() }
    }

    /// Keeps the first `most` rows, and says how many more there were.
    pub fn at_most(mut self, most: usize) -> Self {
        if self.rows.len() > most + 1 {
            let mut last = vec![String::new(); self.head.len()];
            last[0] = format!("… {} more", crate::text::number((self.rows.len() - most) as f64));
            self.rows.truncate(most);
            self.rows.push(last);
        }
        self
    }

    pub fn without(mut self, column: &str) -> Self {
        if let Some(column) = self.head.iter().position(|name| name == column) {
            [&mut self.head].into_iter().chain(&mut self.rows).for_each(|row| drop(row.remove(column)));
        }
        self
    }

    /// For each column, whether it holds only short figures, which are set flush right.
    fn figures(&self) -> Vec<bool> {
        let figure = |cell: &String| {
            let digits = cell.trim_start_matches(['$', '+', '-', '<', '>', '…']);
            cell.len() <= 24
                && !cell.contains(". ")
                && (digits.is_empty() || digits.starts_with(|c: char| c.is_ascii_digit()))
        };
        (0..self.head.len()).map(|column| self.rows.iter().all(|row| row.get(column).is_none_or(figure))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chart::{Axis, Series, Unit};

    const NAME: &str = "</script><img src=x>|[a](b)\x1b[2J\n```";

    fn document() -> Document {
        let name = || NAME.to_string();
        let axis = || Axis::new(NAME, Unit::Count);
        let chart = Chart::new("c", NAME, axis(), axis()).note(NAME).with(Series::new(NAME).dots([(1.0, 1.0)]));
        let mut document = Document::new(NAME, Verdict { tone: Tone::Good, headline: name(), details: vec![name()] });
        let facts = Block::Facts(vec![Fact { name: "Fact", value: name(), meaning: "" }]);
        let table = Block::Table(Table::new([NAME], [vec![name()]]));
        document
            .section(NAME, [Block::Text(name()), Block::List(vec![name()]), facts, table, Block::Charts(vec![chart])]);
        document
    }

    #[test]
    fn text_stays_text_in_every_format() {
        let (html, markdown, terminal) = (document().html(), document().markdown(), document().terminal());
        assert!(!html.contains("<img") && html.matches("</script>").count() == html.matches("<script").count());
        assert!(!markdown.contains("<img") && !markdown.contains("[a](b)") && !markdown.contains("```"));
        assert!([html, markdown, terminal].iter().all(|text| !text.contains("\x1b[2J")));
    }

    #[test]
    fn code_cannot_close_its_fence() {
        let document = Document { blocks: vec![Block::Code("a\n```\nb".into())], ..document() };
        assert!(document.markdown().ends_with("````\na\n```\nb\n````\n"));
    }

    #[test]
    fn figures_are_set_flush_right() {
        let rows = [["a", "$1.50"], ["bcd", "$12.00"]].map(|row| row.map(String::from).to_vec());
        let table = Table::new(["Name", "Cost"], rows);
        assert_eq!(table.markdown(), "| Name | Cost |\n|---|--:|\n| a | \\$1.50 |\n| bcd | \\$12.00 |");
        assert!(table.terminal().ends_with("a      $1.50\nbcd   $12.00"), "{}", table.terminal());
    }
}
