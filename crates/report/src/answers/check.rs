//! Which jobs meet their targets.

use dfsim_study::check::Checks;

use super::finding;
use crate::document::{Block, Document, Table, Tone, Verdict};
use crate::text::count;

pub fn checks(Checks { checks, .. }: &Checks) -> Document {
    let failed = checks.iter().filter(|check| !check.passed).count();
    let (tone, headline) = match (failed, checks.len()) {
        (0, 1) => (Tone::Good, "Passed: the job meets its target.".into()),
        (_, 1) => (Tone::Bad, "Failed: the job misses its target.".into()),
        (0, all) => (Tone::Good, format!("Passed: all {all} jobs meet their targets.")),
        (_, all) => (Tone::Bad, format!("Failed: {failed} of {}.", count(all as f64, "job"))),
    };
    let mut document = Document::new("dfsim check", Verdict { tone, headline, details: Vec::new() });
    for check in checks {
        let rows = check
            .verdicts
            .iter()
            .map(|verdict| vec![if verdict.met { "ok" } else { "MISS" }.into(), crate::words::message(verdict)]);
        let cause = check.finding.iter().map(|found| {
            Block::Text(format!("{}{}", if check.odds.is_some() { "In that draw: " } else { "" }, finding(found)))
        });
        document.section(&check.file, [Block::Table(Table::new(["Result", "The job"], rows))].into_iter().chain(cause));
    }
    document
}
