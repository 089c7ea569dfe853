//! Tells what a file is from its content, whatever its name.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::export::{Job, Json, Launch, Messages, Metrics};
use crate::pipeline::Pipeline;
use crate::profile::Profile;

pub(crate) enum Document {
    Pipeline(Pipeline),
    Profile(Box<Profile>),
    Job(Job),
    Metrics(Metrics),
    Messages(Messages),
    Launch(Launch),
}

/// Go's log puts this before each entry.
static GO_ENTRY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\d{4}/\d\d/\d\d \d\d:\d\d:\d\d(?:\.\d+)? ").expect("it is valid"));

const FOREIGN: &str = "not a Beam pipeline proto, nor a Dataflow job's description, metrics, messages, error or launch; \
                       or it is cut short";

/// The error says what is wrong with the file. It never quotes it, since the file may hold secrets.
pub(crate) fn recognise(bytes: &[u8]) -> Result<Vec<Document>, String> {
    if let Some(pipeline) = Pipeline::from_binary(bytes) {
        return Ok(vec![Document::Pipeline(pipeline)]);
    }
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    // A dry run logs the pipeline and the job among other entries.
    let entries = GO_ENTRY.split(&text).skip(1).filter_map(|entry| from_text(entry).ok());
    let dry_run: Vec<_> = entries.filter(|it| matches!(it, Document::Pipeline(_) | Document::Job(_))).collect();
    match from_text(&text) {
        _ if !dry_run.is_empty() => Ok(dry_run),
        // An error is often pasted with the command that led to it.
        Ok(log @ Document::Messages(_)) => {
            Ok([log].into_iter().chain(Launch::in_log(&text).map(Document::Launch)).collect())
        }
        Ok(document) => Ok(vec![document]),
        Err(error) if error == FOREIGN => Ok(vec![Document::Launch(Launch::new(&text)?.ok_or(error)?)]),
        Err(error) => Err(error),
    }
}

fn from_text(text: &str) -> Result<Document, String> {
    let log = || Messages::from_log(text).map(Document::Messages);
    match text.trim_start().chars().next() {
        None => Err("the file is empty".into()),
        Some('{' | '[') => match serde_json::from_str(text) {
            Ok(json) => from_json(json),
            Err(error) => match log() {
                None if text.contains("'") || text.contains("True") => Err(FOREIGN.into()),
                log => log.ok_or(format!("the JSON is broken or cut short: {error}")),
            },
        },
        Some(_) => match Pipeline::from_text(text) {
            Some(pipeline) => Ok(Document::Pipeline(pipeline)),
            None => from_yaml(text).and_then(from_json).or_else(|error| log().ok_or(error)),
        },
    }
}

/// `gcloud` prints a list as one YAML document an entry.
fn from_yaml(text: &str) -> Result<Value, String> {
    // The size of the file is limited already. Depth and aliases keep their limits.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        max_total_scalar_bytes: usize::MAX,
    };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false, strict_booleans: true };
    serde_saphyr::from_multiple_with_options(text, options).map(Value::Array).map_err(|error| {
        let is_job = ["createTime:", "currentState:"].iter().any(|key| text.starts_with(key));
        match error.location().filter(|_| is_job) {
            Some(at) => format!("the YAML is broken or cut short at line {}", at.line()),
            None => FOREIGN.into(),
        }
    })
}

fn from_json(mut value: Value) -> Result<Document, String> {
    if let Some([only]) = value.as_array_mut().map(Vec::as_mut_slice) {
        value = only.take();
    }
    let json = Json(&value);
    let entries = || {
        let lists = ["metrics", "jobMessages", "autoscalingEvents"].into_iter().flat_map(|key| json.get(key).list());
        lists.chain(json.list()).chain([json])
    };
    if let Some(profile) = Profile::from_json(&value) {
        profile.map(|profile| Document::Profile(Box::new(profile)))
    } else if json.get("components.transforms").exists() {
        let pipeline = Pipeline::from_json(&value).map(Document::Pipeline);
        pipeline.ok_or("it looks like a Beam pipeline, but has no transforms or a field of the wrong type".into())
    } else if Job::is(json) {
        Ok(Document::Job(Job::new(value)))
    } else if entries().any(Metrics::is_entry) {
        Ok(Document::Metrics(Metrics::new(entries())))
    } else if entries().any(Messages::is_entry) {
        let mut jobs = entries().map(|entry| entry.get("resource.labels.job_id").text()).filter(|id| !id.is_empty());
        match jobs.next().is_some_and(|first| jobs.any(|other| other != first)) {
            true => Err("these logs are of several jobs; filter them by `resource.labels.job_id`".into()),
            false => Ok(Document::Messages(Messages::new(entries()))),
        }
    } else if json.get("currentState").exists() || json.list().any(|entry| entry.get("id").exists()) {
        Err("this is too little of a job; export one with `gcloud dataflow jobs describe JOB_ID --full`".into())
    } else {
        Err(FOREIGN.into())
    }
}
