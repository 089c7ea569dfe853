//! A job's messages and autoscaling events: `jobs.messages.list`, `gcloud dataflow logs list`, or a launcher's log.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use dfsim_core::Sdk;
use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use regex::Regex;

use super::failure::Failure;
use super::json::Json;
use crate::graph::{Graph, Op, Output, Transform};

#[derive(Default)]
pub(crate) struct Messages {
    /// In order of time.
    lines: Vec<(Timestamp, String)>,
    /// The workers that were running, each time that their number changed.
    pool: Vec<(Timestamp, f64)>,
    /// A launcher's log says how the job ended.
    pub(super) succeeded: bool,
    /// It also shows the SDK, by its loggers' names.
    pub(super) sdk: Option<Sdk>,
    pub(super) failure: Failure,
    /// Cloud Logging's entries name it.
    pub(super) region: Option<String>,
}

/// A message behind its time, as each release of the SDKs prints it.
static STAMPED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)): (?:JOB_MESSAGE_\w+: )?([^\r\n]*)")
        .expect("it is valid")
});

/// Dataflow's names for the parts into which it divides a GroupByKey.
const SHUFFLE_PARTS: [&str; 5] = ["/Reify", "/Write", "/Read", "/GroupByWindow", "/Session"];

impl Messages {
    pub(crate) fn is_entry(json: Json) -> bool {
        ["messageText", "textPayload", "eventType", "jsonPayload.message"].iter().any(|key| json.get(key).exists())
    }

    pub(crate) fn new<'a>(entries: impl Iterator<Item = Json<'a>>) -> Self {
        let mut messages = Self::default();
        for entry in entries {
            let texts = [
                "messageText",
                "textPayload",
                "description.messageText",
                "jsonPayload.message",
                "jsonPayload.exception",
            ];
            let text = texts.map(|key| entry.get(key).text()).concat();
            messages.failure.read(&text);
            messages.region = messages.region.or_else(|| entry.get("resource.labels.region").scalar());
            let Some(time) = entry.get("time").time().or(entry.get("timestamp").time()) else { continue };
            messages.push(time, text);
            if entry.get("eventType").text() == "CURRENT_NUM_WORKERS_CHANGED" {
                messages.pool.push((time, entry.get("currentNumWorkers").number().unwrap_or(0.0)));
            }
        }
        Self::default().and(messages)
    }

    /// From a log in which the SDK prints each message behind its time. None if it holds no message of Dataflow's.
    pub(crate) fn from_log(log: &str) -> Option<Self> {
        // A log that was copied from a web page has no-break spaces.
        let log = log.replace('\u{a0}', " ");
        let mut messages =
            Self { succeeded: log.contains("JOB_STATE_DONE") || log.contains("status DONE"), ..Self::default() };
        let loggers = [("apache_beam.", Sdk::Python), ("org.apache.beam.", Sdk::Java)];
        messages.sdk = loggers.into_iter().find(|(logger, _)| log.contains(logger)).map(|(_, sdk)| sdk);
        messages.failure.read(&log);
        for line in STAMPED.captures_iter(&log) {
            line[1].parse().into_iter().for_each(|time| messages.push(time, line[2].into()));
        }
        let dataflow = |(_, text): &(_, String)| text.to_lowercase().contains("worker") || text.contains("operation");
        (messages.failure.is_told() || messages.lines.iter().any(dataflow)).then(|| Self::default().and(messages))
    }

    fn push(&mut self, time: Timestamp, text: String) {
        let resized = ["number of workers to ", "Resized worker pool from ", "Resizing worker pool from "]
            .iter()
            .find_map(|lead| text.split_once(lead));
        let workers = resized.and_then(|(_, rest)| {
            leading_number(
                rest.split_once(" to ").filter(|(from, _)| from.parse::<u32>().is_ok()).map_or(rest, |(_, to)| to),
            )
        });
        self.pool.extend(workers.map(|workers| (time, workers)));
        self.lines.push((time, text));
    }

    pub(super) fn and(mut self, more: Self) -> Self {
        self.lines.extend(more.lines);
        self.lines.sort_by_key(|(time, _)| *time);
        self.pool.extend(more.pool);
        self.pool.sort_by_key(|(time, _)| *time);
        Self {
            failure: self.failure.and(more.failure),
            region: self.region.or(more.region),
            succeeded: self.succeeded || more.succeeded,
            sdk: self.sdk.or(more.sdk),
            ..self
        }
    }

    pub(super) fn start(&self) -> Option<Timestamp> {
        self.lines.first().map(|(time, _)| *time)
    }

    /// When a message first said this.
    pub(super) fn time_of(&self, words: &str) -> Option<Timestamp> {
        self.lines.iter().find(|(_, text)| text.contains(words)).map(|(time, _)| *time)
    }

    /// What follows these words, in each message that has them.
    pub(super) fn after<'a>(&'a self, words: &'a str) -> impl Iterator<Item = &'a str> {
        self.lines.iter().filter_map(move |(_, text)| Some(text.split_once(words)?.1.trim_end()))
    }

    /// Whether they go back to before the job had a worker. A log's tail does not.
    pub(super) fn reach_the_start(&self) -> bool {
        let says =
            |marks: &[&str]| self.lines.iter().position(|(_, text)| marks.iter().any(|mark| text.contains(mark)));
        let launch = says(&["Worker configuration: ", "Starting ", "Autoscaling is enabled", "Fusing "]);
        launch.is_some_and(|launch| {
            says(&["Resizing worker pool", "Stopping worker pool"]).is_none_or(|later| launch < later)
        })
    }

    /// None if a worker was at work before any message says that one had started.
    pub(super) fn first_worker(&self) -> Option<Timestamp> {
        let (up, _) = *self.pool.iter().find(|(_, workers)| *workers > 0.0)?;
        let is_work = |text: &str| {
            let from = text.split_once("worker pool from ").and_then(|(_, rest)| leading_number(rest));
            from.is_some_and(|from| from > 0.0)
                || text.contains("Reduced the number")
                || text.starts_with("Finished operation") && text.contains('+')
        };
        self.lines.iter().take_while(|(time, _)| *time <= up).all(|(_, text)| !is_work(text)).then_some(up)
    }

    pub(super) fn peak_workers(&self) -> Option<f64> {
        self.pool.iter().map(|(_, workers)| *workers).filter(|workers| *workers > 0.0).reduce(f64::max)
    }

    /// The transforms in each of Dataflow's stages.
    pub(super) fn stages(&self) -> Vec<Vec<String>> {
        let named = self.after("Finished operation ").chain(self.failure.stage.as_deref());
        let started: IndexSet<_> = self.after("Executing operation ").collect();
        // A log's tail may show only the end of a stage, and an error only its name.
        let all: IndexSet<_> = named.filter(|stage| !started.contains(stage)).chain(started.iter().copied()).collect();
        let stages: Vec<Vec<_>> = all.iter().map(|stage| stage.split('+').collect()).collect();
        // The parts of a splittable DoFn go by its id, so they are named after what comes before them.
        let mut readers = HashMap::new();
        for pair in stages.iter().flat_map(|stage| stage.windows(2)).filter(|pair| pair[1].starts_with("ref_")) {
            let within = pair[0].rsplit_once('/').map_or(pair[0], |(within, _)| within);
            readers.entry(pair[1].split('/').next()).or_insert_with(|| format!("{within}/SDFBoundedSourceReader"));
        }
        let named = |part: &&str| readers.get(&part.split('/').next()).cloned().unwrap_or((*part).into());
        stages.iter().map(|stage| stage.iter().map(named).collect()).collect()
    }

    /// The graph as far as the stages show it: no side inputs, state or windows.
    pub(super) fn graph(&self) -> Option<Graph> {
        let stages = self.stages();
        let fused_into: HashMap<_, _> =
            self.after("Fusing consumer ").filter_map(|it| it.split_once(" into ")).collect();
        let written: HashSet<_> = stages.iter().flatten().filter_map(|part| part.strip_suffix("/Write")).collect();
        let read = stages.iter().filter_map(|stage| stage[0].strip_suffix("/Read"));
        let shuffles: HashSet<_> = read.filter(|name| written.contains(name)).collect();
        let whole = |part: &str| -> String {
            let shuffle = SHUFFLE_PARTS.iter().find_map(|it| part.strip_suffix(it)).filter(|it| shuffles.contains(it));
            shuffle.unwrap_or(part).into()
        };

        let mut leaves: IndexMap<String, Transform> = IndexMap::new();
        // A stage of one transform is Dataflow's own: it opens a shuffle or makes a view.
        for stage in stages.iter().filter(|stage| stage.len() > 1) {
            let parts: HashSet<_> = stage.iter().map(String::as_str).collect();
            for (place, part) in stage.iter().enumerate() {
                let name = whole(part);
                let op = match place {
                    _ if shuffles.contains(&*name) => Op::GroupByKey,
                    _ if name.ends_with("Impulse") => Op::Impulse,
                    0 => Op::Read,
                    _ => Op::ParDo,
                };
                let leaf = leaves.entry(name.clone()).or_insert_with(|| Transform {
                    outputs: vec![Output { tag: "out0".into(), collection: name.clone() }],
                    ..Transform::new(&name, part, op)
                });
                // A stage may branch, so the part before is its producer only where no message says otherwise.
                let producer = fused_into.get(&**part).copied().filter(|producer| parts.contains(producer));
                // Nothing reads from a write, so what follows one is another branch. Branches are taken to be alike.
                let ends_branch = |part: &String| part.ends_with("/Write");
                let is_branch = producer.is_none() && place > 0 && ends_branch(&stage[place - 1]);
                let length = stage[place..].iter().position(ends_branch).map_or(1, |last| last + 1);
                let fork = stage[..place.saturating_sub(length).max(1)]
                    .iter()
                    .rposition(|it| !ends_branch(it))
                    .filter(|_| is_branch);
                leaf.has_guessed_input |= is_branch;
                let input =
                    place.checked_sub(1).map(|before| whole(producer.unwrap_or(&stage[fork.unwrap_or(before)])));
                leaf.inputs.extend(input.filter(|input| *input != name && !leaf.inputs.contains(input)));
            }
        }
        (!leaves.is_empty()).then(|| Graph::from_leaves(leaves.into_values().collect()))
    }
}

pub(super) fn leading_number(text: &str) -> Option<f64> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
