//! How far a value can grow.

use dfsim_scenario::{Set, Value};
use dfsim_study::limit::Limit;

use super::{finding, missed, plain_value, shell};
use crate::document::{Block, Document, Tone, Verdict};
use crate::text::{number, sentence};

pub fn limit(name: &str, limit: &Limit) -> Document {
    let shown = |value: &Value| value.as_float().map_or_else(|| plain_value(value), |number| number.to_string());
    let (path, now) = (&limit.path, shown(&limit.current));
    let value = |set: &Set| set.get(path).map(shown).unwrap_or_default();
    let times = number(limit.factor.unwrap_or(1.0));
    let (tone, headline) = match (&limit.set, &limit.beyond) {
        (None, _) => (Tone::Bad, format!("No value of {path} holds: the limit lies elsewhere.")),
        (Some(set), None) => {
            (Tone::Good, format!("Nothing breaks up to {path} = {}, where the search ends.", value(set)))
        }
        (Some(set), Some(_)) if limit.holds_now && (now == "1" || limit.factor.is_none()) => {
            (Tone::Good, format!("{path} can grow to {}.", value(set)))
        }
        (Some(set), Some(_)) if limit.holds_now => {
            (Tone::Good, format!("{path} can grow to {}, which is {times} times the present {now}.", value(set)))
        }
        (Some(set), Some(_)) => {
            (Tone::Warning, format!("{path} holds up to {}, but not at the present {now}.", value(set)))
        }
    };
    let details =
        (!limit.holds_now && limit.beyond.is_none()).then(|| format!("It does not hold at the present {now}."));
    let odds = limit.odds.map(|odds| format!("There it meets the target in {} of {} draws.", odds.met, odds.draws));
    let mut document = Document::new(
        format!("{name}: its limit"),
        Verdict { tone, headline, details: details.into_iter().chain(odds).chain(note(limit)).collect() },
    );
    if let Some(beyond) = &limit.beyond {
        let refusal = beyond.refusal.iter().map(|refusal| sentence(&format!("the job is refused: {refusal}")));
        let reasons = missed(&beyond.misses).into_iter().chain(beyond.finding.as_ref().map(finding)).chain(refusal);
        document.section(format!("What breaks at {}", value(&beyond.set)), [Block::List(reasons.collect())]);
    }
    if let Some((set, run)) = limit.set.as_ref().zip(limit.result.as_ref()) {
        let changes: Vec<_> = set.iter().map(|(path, value)| format!("{path}={}", shown(value))).collect();
        let again = shell(changes.iter().flat_map(|change| ["--set", change.as_str()]));
        let blocks = [
            Block::Text(crate::run::verdict(run, None).headline),
            Block::Facts(crate::run::facts(run)),
            Block::Code(again),
        ];
        document.section(format!("At {}", value(set)), blocks);
    }
    document
}

pub(super) fn note(limit: &Limit) -> Option<String> {
    let note = "The pool autoscales, so num_workers is only its start and max_num_workers sets its size.";
    limit.is_only_the_start.then(|| note.into())
}
