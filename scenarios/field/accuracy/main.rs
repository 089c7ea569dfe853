//! Scores the scenarios in the folder above against their published figures. It rewrites the tables and the charts of
//! docs/accuracy.md, and the README's figures:
//!
//! ```text
//! cargo run --example accuracy
//! ```

mod case;
mod left_out;
mod pools;
mod tables;

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, miette};

use case::Case;
use tables::Scores;

const START: &str = "<!-- accuracy: start -->\n";
const END: &str = "<!-- accuracy: end -->";

fn main() -> Result<()> {
    files()?.into_iter().try_for_each(|(path, text)| std::fs::write(path, text)).into_diagnostic()
}

/// Each file that shows a score, as it should be.
fn files() -> Result<Vec<(PathBuf, String)>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let cases = Case::all_in(&root.join("scenarios/field"))?;
    let scores = Scores::of(&cases)?;
    let mut files = Vec::new();
    for (page, part) in [("docs/accuracy.md", scores.tables()), ("README.md", scores.headline())] {
        let text = std::fs::read_to_string(root.join(page)).into_diagnostic()?;
        let around = text.split_once(START).zip(text.split_once(END));
        let ((before, _), (_, after)) = around.ok_or(miette!("{page} lacks its markers"))?;
        files.push((root.join(page), format!("{before}{START}{part}\n{END}{after}")));
    }
    let image = |chart: dfsim::report::chart::Chart| (root.join(format!("docs/img/{}.svg", chart.name)), chart.svg());
    files.extend(pools::charts(&cases)?.into_iter().map(image));
    Ok(files)
}

#[test]
fn the_published_scores_are_fresh() {
    for (path, text) in files().unwrap() {
        let is_fresh = std::fs::read_to_string(&path).is_ok_and(|written| written == text);
        assert!(is_fresh, "{} is stale; run `cargo run --example accuracy`", path.display());
    }
}
