//! When a grouping on a stream fires, and the late data that it meets.

use dfsim_core::{Kind, Late, Seconds, Step, Stream, Trigger, Triggering};

use crate::error::Checked;
use crate::field::Field;
use crate::notes::Notes;

pub(super) fn triggering(step: Field) -> Checked<Triggering> {
    if step.get("window").is_none() {
        step.refuse_without(&["allowed_lateness"], "window")?;
    }
    Ok(Triggering {
        early: step.get("trigger").map(trigger).transpose()?,
        accumulating: step.value("accumulating"),
        allowed_lateness: step.value("allowed_lateness"),
    })
}

fn trigger(node: Field) -> Checked<Trigger> {
    node.stated("every").map(Trigger::Every).or(node.stated("count").map(Trigger::Count)).ok_or_else(|| {
        node.problem("the trigger does not say when it fires").help("write { every = \"10 s\" } or { count = 1000 }")
    })
}

pub(super) fn late(node: Field) -> Checked<Late> {
    Ok(Late { share: node.need("share", "0.01")?.as_number(), by: Seconds(node.need("by", "\"5 min\"")?.as_number()) })
}

/// Of what is missing, and of what is stated to no effect.
pub(super) fn warn(steps: &[Step], notes: &mut Notes) {
    let mut feeds_a_window = vec![false; steps.len()];
    for (index, step) in steps.iter().enumerate().rev() {
        if feeds_a_window[index] || is_windowed(step) {
            step.inputs.iter().for_each(|&input| feeds_a_window[input] = true);
        }
    }
    for (step, feeds_a_window) in steps.iter().zip(feeds_a_window) {
        let Triggering { early, accumulating, allowed_lateness } = step.triggering;
        let warning = match step.kind {
            Kind::Stream(Stream { late: Some(_), .. }) if !feeds_a_window => {
                "has `late` data, which changes nothing: no step after it has a `window`"
            }
            Kind::GroupByKey { window: None, .. } | Kind::Combine { window: None, .. } if early.is_none() => {
                "has no `window`, so on a stream each key is taken to fire once a second. Add one, or a `trigger`"
            }
            Kind::GroupByKey { window: None, .. } if accumulating => {
                "accumulates with no `window`, so its panes grow without end. They are taken at their mean size in the \
                 first month"
            }
            _ if accumulating && early.is_none() && allowed_lateness == Seconds::ZERO => {
                "fires once a window, so `accumulating` changes nothing. Add a `trigger` or `allowed_lateness`"
            }
            _ => continue,
        };
        notes.warn(format!("step \"{}\" {warning}", step.name));
    }
}

fn is_windowed(step: &Step) -> bool {
    matches!(step.kind, Kind::GroupByKey { window: Some(_), .. } | Kind::Combine { window: Some(_), .. })
}
