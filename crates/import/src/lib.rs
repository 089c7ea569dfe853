//! Scenarios from Beam pipeline protos and from exports of Dataflow jobs.
//!
//! Each file is recognised by its content. A pipeline's graph is folded into a draft of steps, the other files add what
//! they state or measured, guesses fill the rest, and the draft is printed.

mod composite;
mod draft;
mod export;
mod fold;
mod fusion;
mod graph;
mod guess;
mod input;
mod matching;
mod names;
mod pipeline;
mod profile;
mod write;

use draft::Draft;
use export::{Exports, RealRun};
use input::Document;
use pipeline::Pipeline;

/// The largest file that is read.
pub const MAX_BYTES: u64 = 500_000_000;

/// A file to import. `name` is for messages.
#[derive(Clone, Debug)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Imported {
    /// The text of a scenario file.
    pub scenario: String,
    /// The paths of the values in it that are guesses.
    pub guessed: Vec<String>,
    /// What is missing from the files, or does not agree.
    pub warnings: Vec<String>,
    /// From a profile: the largest costs, memory and skew.
    pub findings: Vec<String>,
}

#[derive(Clone, Debug, thiserror::Error, miette::Diagnostic)]
#[error("{file}: {message}")]
pub struct Error {
    pub file: String,
    pub message: String,
}

impl Error {
    fn new(file: &str, message: impl Into<String>) -> Self {
        Self { file: file.into(), message: message.into() }
    }
}

/// Makes one scenario of the files, whatever their order.
pub fn import(files: &[File]) -> Result<Imported, Error> {
    let (mut pipeline, mut profile, mut exports) = (None, None, Exports::default());
    let recognised = files.iter().map(|File { name, bytes }| {
        let documents = input::recognise(bytes).map_err(|message| Error::new(name, message))?;
        Ok(documents.into_iter().map(move |document| (name, document)))
    });
    for (name, document) in recognised.collect::<Result<Vec<_>, Error>>()?.into_iter().flatten() {
        match document {
            Document::Pipeline(proto) => {
                if let Some((other, _)) = pipeline.replace((&**name, proto)) {
                    return Err(Error::new(name, format!("{other} is a pipeline too; import one at a time")));
                }
            }
            Document::Profile(measured) => {
                if let Some((other, _)) = profile.replace((name, measured)) {
                    return Err(Error::new(name, format!("{other} is a profile too; import one at a time")));
                }
            }
            Document::Job(job) => exports.jobs.push((name, job)),
            Document::Metrics(metrics) => exports.metrics.push((name, metrics)),
            Document::Messages(messages) => exports.messages.push((name, messages)),
            Document::Launch(launch) => exports.launches.push((name, launch)),
        }
    }

    let mut draft = Draft::default();
    let runs = exports.into_runs(&mut draft.warnings)?;
    if let Some((name, _)) = profile.as_ref().filter(|_| pipeline.is_none()) {
        return Err(Error::new(name, "a profile needs the proto of its pipeline beside it"));
    }
    let source = lay_out(&mut draft, pipeline, runs.first())?;
    if let Some((name, profile)) = &profile {
        profile.apply(&mut draft).map_err(|message| Error::new(name, message))?;
    }
    if let Some((first, further)) = runs.split_first() {
        first.describe(&mut draft);
        further.iter().for_each(|run| run.observe(first, &mut draft));
    }

    let (mut draft, mut simulated) = matching::settle(&draft);
    runs.first().inspect(|run| run.reproduce_failure(&mut draft, &mut simulated));
    match simulated {
        Ok(simulated) => {
            if let Some(run) = runs.first() {
                fusion::compare(&mut draft, &run.stages(), &simulated);
            }
        }
        // Measurements took a run to make, so they are kept.
        Err(error) if profile.is_some() => {
            draft.warnings.push(format!("As it stands, it cannot be simulated: {error}"))
        }
        Err(error) => return Err(Error::new(source, format!("it cannot be simulated: {error}"))),
    }
    let (scenario, guessed) = write::write(&draft);
    Ok(Imported { scenario, guessed, warnings: draft.warnings, findings: draft.findings })
}

/// Gives the draft its SDK and steps from the best graph that there is, and names the file that they came from.
fn lay_out<'a>(
    draft: &mut Draft,
    pipeline: Option<(&'a str, Pipeline)>,
    run: Option<&RealRun<'a>>,
) -> Result<&'a str, Error> {
    const FULL: &str = "`gcloud dataflow jobs describe JOB_ID --full`";
    draft.sdk = run.and_then(RealRun::sdk);
    let (file, graph) = match (pipeline, run) {
        (Some((file, pipeline)), _) => (file, Some(pipeline.graph().map_err(|message| Error::new(file, message))?)),
        (None, Some(run)) => {
            let graph = run.graph();
            if graph.is_some() && !run.has_full_graph() {
                let lacks = "The steps come from the job's messages, which show no side inputs, state or windows.";
                draft.warnings.push(format!("{lacks} For those, add the pipeline's proto or {FULL}."));
            }
            (run.file, graph)
        }
        (None, None) => return Err(Error::new("import", "no file was given")),
    };
    let Some(graph) = graph else {
        let lacks = "The files hold no graph, so one read and one step stand for the pipeline.";
        draft.warnings.push(format!("{lacks} For the real steps, add the pipeline's proto or {FULL}."));
        draft.steps = export::placeholder_steps();
        return Ok(file);
    };
    draft.sdk = draft.sdk.or(graph.sdk());
    if let Some(version) = &graph.sdk_version {
        draft.job.state("sdk_version", version.as_str());
    }
    fold::fold(&graph, draft).map_err(|message| Error::new(file, message))?;
    Ok(file)
}
