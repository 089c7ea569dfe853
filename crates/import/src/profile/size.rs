//! From the size that the user gives for the full input to the size of each read.

use std::collections::HashSet;

use dfsim_core::{Bytes, Seconds};
use dfsim_scenario::{Unit, nearest};
use serde::Deserialize;

use super::SOURCE;
use super::measurements::{Flow, Measured};
use crate::draft::{Draft, Kind, Step, Value};
use crate::guess::side_only;

/// A source that later steps blow up this much holds names or ranges, and its own bytes say nothing of the input's.
const NAMES_OF_INPUT: f64 = 100.0;
const MOST: f64 = 1e18;

/// A value for one read, or for all main reads together.
#[derive(Debug, Deserialize)]
pub(super) struct ByRead {
    read: Option<String>,
    value: String,
}

#[derive(Clone, Copy)]
enum Size {
    Stored(Bytes),
    Elements(f64),
    TimesSample(f64),
    Rate(f64),
}

/// Each value, with the steps that share it.
pub(super) struct Request {
    sizes: Vec<(Vec<usize>, Size)>,
    files: Vec<(Vec<usize>, f64)>,
}

impl Request {
    pub(super) fn new(sizes: &[ByRead], files: &[ByRead], steps: &[Step]) -> Result<Self, String> {
        if sizes.is_empty() {
            return Err("the full input's size is missing".into());
        }
        let count = |text: &str| {
            let count = Unit::Count.parse(&text.into()).ok().filter(|count| (1.0..=1e9).contains(count));
            count.ok_or(format!("{text:?} is not a number of files"))
        };
        Ok(Self {
            sizes: sizes.iter().map(|it| Ok((it.steps(steps)?, size(&it.value)?))).collect::<Result<_, String>>()?,
            files: files.iter().map(|it| Ok((it.steps(steps)?, count(&it.value)?))).collect::<Result<_, String>>()?,
        })
    }

    /// Sizes the sources. Returns how many times the sample each is, by step, and 1 for other steps.
    pub(super) fn apply(&self, measured: &[Measured], draft: &mut Draft) -> Result<Vec<f64>, String> {
        let sample = |step: usize| measured[step].output.unwrap_or_default();
        let stored = |step: usize| measured[step].stored.map_or(sample(step).bytes().0, |stored| stored.bytes);
        let mut growth = vec![1.0; measured.len()];
        for (reads, size) in &self.sizes {
            let elements: f64 = reads.iter().map(|read| sample(*read).count).sum();
            let name = draft.steps[reads[0]].name.clone();
            if elements == 0.0 {
                return Err(format!("{name:?} read nothing, so there is nothing to measure; check the sample"));
            }
            let times = match *size {
                Size::TimesSample(times) => times,
                Size::Elements(count) | Size::Rate(count) => count / elements,
                Size::Stored(full) => {
                    let bytes: f64 = reads.iter().map(|read| stored(*read)).sum();
                    let created = reads.iter().all(|read| draft.steps[*read].kind == Kind::Create);
                    let outgrows = |flow: Flow| flow.bytes().0 > NAMES_OF_INPUT * bytes;
                    if bytes <= 0.0 || created && measured.iter().filter_map(|step| step.output).any(outgrows) {
                        return Err(format!(
                            "the elements of {name:?} only name the input, so its bytes are unknown; give the size \
                             as a number of those elements (the sample has {elements}) or a multiple, as in 1000x"
                        ));
                    }
                    if reads.iter().any(|read| measured[*read].stored.is_none()) {
                        draft.warnings.push(format!(
                            "The stored size of {name:?} is unknown, so the full size is taken as that of its encoded \
                             elements. If the input is compressed, give a number of elements instead."
                        ));
                    }
                    full.0 / bytes
                }
            };
            for &read in reads {
                let (step, full) = (&mut draft.steps[read], sample(read).count * times);
                let source = format!("the sample had {}", sample(read).count);
                step.values.remove("elements");
                if let Size::Rate(_) = size {
                    (step.kind, draft.streaming) = (Kind::Stream, true);
                    step.values.remove("format");
                    step.values.measure("rate", Value::Rate(full), source);
                    // Keys are counted over an hour of traffic.
                    growth[read] = times * Seconds::HOUR.0;
                } else {
                    step.values.measure("elements", Value::Count(full.max(sample(read).count.min(1.0))), source);
                    growth[read] = times;
                }
            }
        }
        for (reads, files) in &self.files {
            let all: f64 = reads.iter().map(|read| stored(*read) * growth[*read]).sum();
            for &read in reads {
                let share = stored(read) * growth[read] / all.max(1.0);
                if draft.steps[read].kind != Kind::Stream {
                    draft.steps[read].values.state("files", Value::Count((files * share).max(1.0)));
                }
            }
        }
        let windowed = !draft.streaming && draft.steps.iter().any(|step| step.values.get("window").is_some());
        let sides = draft.steps.iter().flat_map(|step| step.side_inputs.iter().map(|side| side.from));
        let used: HashSet<_> = draft.steps.iter().flat_map(|step| step.inputs.clone()).chain(sides).collect();
        for (at, Step { kind, values, .. }) in draft.steps.iter_mut().enumerate() {
            let Some(flow) = measured[at].output.filter(|_| kind.is_source()) else { continue };
            values.measure("element_size", Bytes(flow.element_bytes), SOURCE);
            if *kind == Kind::Stream {
                continue;
            }
            // Such as the patterns that tell another read what to read.
            if !used.contains(&at) && !values.knows("elements") {
                values.measure("elements", Value::Count(flow.count), SOURCE);
            }
            values.guess(
                "elements",
                Value::Count(flow.count),
                "as in the sample; give this read a size if it is larger",
            );
            if let Some(stored) = measured[at].stored {
                // A sample is seldom a whole file, so files are taken to grow in size as much as in number.
                let files = (stored.files * growth[at].sqrt()).max(1.0);
                values.guess("files", Value::Count(files), "a compressed file is read by one thread");
            }
            if windowed {
                values.guess("span", Seconds::DAY, "the event time that the input covers");
            }
        }
        Ok(growth)
    }
}

impl ByRead {
    /// Without a name: the reads that are not just side inputs or, if there are none, such `Create`s.
    fn steps(&self, steps: &[Step]) -> Result<Vec<usize>, String> {
        let sources = || steps.iter().enumerate().filter(|(_, step)| step.kind.is_source());
        let Some(name) = &self.read else {
            let side = side_only(steps);
            let main = |kind| sources().filter(|(at, it)| !side[*at] && it.kind == kind).map(|(at, _)| at).collect();
            // A pipeline may take all its data as side inputs of one element.
            let found = [main(Kind::Read), main(Kind::Create)].into_iter().find(|it: &Vec<_>| !it.is_empty());
            return found.ok_or("the pipeline has no main input; name the read to size, as in Read=2TB".into());
        };
        sources().find(|(_, step)| step.name == *name || step.label == *name).map(|(at, _)| vec![at]).ok_or_else(|| {
            let names: Vec<_> = sources().map(|(_, step)| &*step.name).collect();
            match nearest(name, names.iter().copied()) {
                Some(near) => format!("the pipeline has no read {name:?}; did you mean {near:?}?"),
                None => format!("the pipeline has no read {name:?}; its reads are {names:?}"),
            }
        })
    }
}

fn size(text: &str) -> Result<Size, String> {
    let read = |unit: Unit, text: &str| unit.parse(&text.into()).ok().filter(|it| *it > 0.0 && *it <= MOST);
    let times = text.trim().strip_suffix(['x', 'X', '×']).and_then(|times| read(Unit::Number, times));
    // `200M` could be elements or bytes.
    let in_bytes = text.to_lowercase().contains('b');
    (times.map(Size::TimesSample))
        .or_else(|| read(Unit::Count, text).map(Size::Elements))
        .or_else(|| read(Unit::Size, text).filter(|_| in_bytes).map(|bytes| Size::Stored(Bytes(bytes))))
        .or_else(|| read(Unit::Rate, text).map(Size::Rate))
        .ok_or(format!(
            "{text:?} is not a size; give stored bytes (2TB), elements (5e9), a multiple of the sample (1000x) or a \
             rate (5000/s)"
        ))
}
