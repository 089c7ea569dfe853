//! A scenario: a file's checked values, with whatever sets and flags have replaced.

use std::path::PathBuf;
use std::sync::Arc;

use dfsim_core::{Assumption, Detail, Job, Mode, Run};

use crate::build::{self, Built};
use crate::defaults;
use crate::document::Document;
use crate::error::{Checked, Error, Origin, Problem, listed};
use crate::launch::Resource;
use crate::node::Node;
use crate::notes::Notes;
use crate::path::Path;
use crate::set::{Set, Value, plain, unset};
use crate::source::Source;
use crate::text::read_text;
use crate::traffic::Clock;
use crate::units::{Scale, Unit};

/// Reading a file or applying a set checks each value on its own. [`Scenario::job`] checks them together, so a file may
/// leave to a set what it lacks. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) document: Document,
    guesses: Arc<Vec<Path>>,
    /// What pasted flags had to say.
    pub(crate) flag_warnings: Arc<Vec<String>>,
    /// The resource that its options were taken from.
    pub(crate) terraform: Option<Resource>,
}

/// A path that holds a number, for studies that search along it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    /// In seconds, bytes or per second. The default if the scenario states none, and none if there is no default.
    pub value: Option<f64>,
    pub unit: Unit,
    /// The least and greatest values that the path takes.
    pub range: (f64, f64),
}

impl Number {
    /// The nearest number that the path takes and that reads well: four significant digits, whole if it is a count.
    pub fn round(&self, value: f64) -> f64 {
        self.unit.read(&self.write(value)).unwrap_or(value)
    }

    /// What to put in a [`Set`]. It reads back as exactly [`Number::round`].
    pub fn write(&self, value: f64) -> Value {
        self.unit.write(value.clamp(self.range.0, self.range.1))
    }
}

impl Scenario {
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = read_text(path, Source::MAX_BYTES).map_err(Error::new)?;
        Self::parse(&text, &path.display().to_string(), path.parent().unwrap_or(path))
    }

    /// `name` stands for the text in errors. Traffic files are looked for in `dir`.
    pub fn parse(text: &str, name: &str, dir: impl Into<PathBuf>) -> Result<Self, Error> {
        let source = Arc::new(Source::new(text, name, dir.into()));
        let read = || {
            let document = Document::parse(source.clone())?;
            let guesses = Arc::new(resolve_guesses(&document)?);
            Ok(Self { document, guesses, flag_warnings: Arc::default(), terraform: None })
        };
        read().map_err(|problem| source.error(problem))
    }

    /// The scenario with these values in place of its own, applied in order.
    pub fn with(&self, set: &Set) -> Result<Self, Error> {
        let shared = Arc::new(set.clone());
        let mut changed = self.clone();
        for (index, (path, value)) in set.iter().enumerate() {
            let value = Node::from_value(value, &Origin::Set(shared.clone(), index));
            changed.put(path, &value).map_err(|problem| self.locate(problem))?;
        }
        Ok(changed)
    }

    /// The scenario without a `job.duration` that leaves some of a stream's traffic, faults or updates out. A target
    /// must hold in all of them. An exact run is left as short as it is.
    pub fn whole(&self) -> Result<Self, Error> {
        let job = self.job()?;
        let is_short = matches!(job.mode, Mode::Streaming { duration } if duration < job.whole_scenario());
        match is_short && !job.model.exact && self.get("job.duration").is_some() {
            true => self.with(&Set::from_iter([("job.duration".into(), unset())])),
            false => Ok(self.clone()),
        }
    }

    pub fn job(&self) -> Result<Job, Error> {
        Ok(self.build(&mut Notes::default())?.job)
    }

    /// What the user should hear before trusting a result: advice, options that are not modelled, and guesses.
    pub fn warnings(&self) -> Vec<String> {
        let mut notes = Notes { warnings: self.flag_warnings.to_vec(), ..Notes::default() };
        // An error is for `job` to report. The warnings up to it still stand.
        let _ = self.build(&mut notes);
        for rate in self.document.root().list("step").filter_map(|step| step.get("rate")) {
            let profile =
                build::profile(rate, &self.document.source).ok().flatten().filter(|_| rate.get("per").is_none());
            profile
                .and_then(|it| it.warning.clone())
                .inspect(|warning| notes.warn(format!("in the traffic's file, {warning}")));
        }
        if self.guessed().iter().any(|path| path.contains(".memory.per_")) {
            notes.warn(
                "where memory is a guess, so is its scope: do not count on fewer threads or processes to save any",
            );
        }
        if !self.guesses.is_empty() {
            notes.warn(format!(
                "the answer rests on guessed values: {}. Measure or calibrate each, then take it out of `guessed`",
                listed(self.guessed())
            ));
        }
        notes.warnings
    }

    /// Runs the job. The run's assumptions include this scenario's guesses.
    pub fn simulate(&self, detail: Detail) -> Result<Run, Error> {
        let mut notes = Notes::default();
        let Built { job, places, .. } = self.build(&mut notes)?;
        let mut run = dfsim_core::simulate(&job, detail).map_err(|refusal| {
            let step = refusal.step.map(|step| &self.document.root().child("step").items()[places[step]]);
            let origin = step.and_then(|step| step.get("name")).map_or(Origin::Nowhere, |name| name.origin.clone());
            self.locate(Problem::new(refusal.message, origin))
        })?;
        let guesses = self.guesses.iter().map(|path| Assumption {
            path: path.to_string(),
            value: path.value(&self.document.tree).map_or("the default".into(), |value| plain(&value)),
            meaning: "A guess, to be measured or calibrated".into(),
        });
        if run.usage.shuffle_gb > 0.0 {
            notes.assumptions.extend(build::assumed_shuffle_tiers(&job));
        }
        run.assumptions.splice(0..0, guesses.chain(notes.assumptions));
        Ok(run)
    }

    /// Where its prices come from, as in `the list prices of us-central1, June 2026`.
    pub fn price_basis(&self) -> Result<String, Error> {
        Ok(self.build(&mut Notes::default())?.price_basis)
    }

    /// The time at which its traffic begins, if a file of it has clock times.
    pub fn clock(&self) -> Option<Clock> {
        let mut rates = self.document.root().list("step").filter_map(|step| step.get("rate"));
        rates.find_map(|rate| build::profile(rate, &self.document.source).ok()??.clock)
    }

    /// Where its workers run.
    pub fn region(&self) -> String {
        build::region(self.document.root().child("options"))
    }

    /// Its `name`, or else its file's stem.
    pub fn name(&self) -> &str {
        let stem = || std::path::Path::new(&self.document.source.name).file_stem()?.to_str();
        self.document.root().stated("name").or_else(stem).unwrap_or("scenario")
    }

    /// The file as it was read, without any set or flag.
    pub fn text(&self) -> &str {
        &self.document.source.text
    }

    /// Checks a path, and gives it in its one standard spelling.
    pub fn path(&self, path: &str) -> Result<Path, Error> {
        self.document.resolve(path, &Origin::Nowhere).map_err(|problem| self.locate(problem))
    }

    /// The value that the file, a set or a flag states. Experiments and service options are always lists.
    pub fn get(&self, path: &str) -> Option<Value> {
        self.document.resolve(path, &Origin::Nowhere).ok()?.value(&self.document.tree)
    }

    /// The number at a path, or else its default. For a varying cost that is its mean, and for keys their count.
    pub fn number(&self, path: &str) -> Result<Number, Error> {
        self.number_at(path, &Origin::Nowhere).map_err(|problem| self.locate(problem))
    }

    /// The paths in `guessed` that no set or flag has given since.
    pub fn guessed(&self) -> Vec<String> {
        self.guesses.iter().map(Path::to_string).collect()
    }

    /// An error that points at where the path got its value, or else at the nearest table around it.
    pub fn error_at(&self, path: &str, message: impl Into<String>) -> Error {
        let path = self.document.resolve(path, &Origin::Nowhere);
        let origin = path.map_or(Origin::Nowhere, |path| path.nearest_node(&self.document.tree).origin.clone());
        self.locate(Problem::new(message, origin))
    }

    /// Returns the paths that it gave a value.
    pub(crate) fn put(&mut self, path: &str, value: &Node) -> Checked<Vec<Path>> {
        // Dataflow's switch `update` has the name of the list of updates.
        let path =
            if path == "update" && value.as_leaf().is_some_and(Value::is_bool) { "options.update" } else { path };
        let paths = self.document.resolve(path, &value.origin)?.put(&mut self.document.tree, value)?;
        for given in &paths {
            if given.is(&["guessed"]) {
                self.guesses = Arc::new(resolve_guesses(&self.document)?);
            } else if self.guesses.iter().any(|guess| given.covers(guess)) {
                Arc::make_mut(&mut self.guesses).retain(|guess| !given.covers(guess));
            }
        }
        Ok(paths)
    }

    pub(crate) fn number_at(&self, text: &str, origin: &Origin) -> Checked<Number> {
        let path = self.document.resolve(text, origin)?;
        let (path, scale, stated) = path.number(&self.document.tree).map_err(|problem| problem.key_of(origin))?;
        let Scale { unit, range } = scale;
        let default = || defaults::of(&path, unit, &self.document);
        let (value, unit) = stated.map_or_else(default, |stated| (Some(stated), unit));
        Ok(Number { value, unit, range })
    }

    pub(crate) fn locate(&self, problem: Problem) -> Error {
        self.document.locate(problem)
    }

    fn build(&self, notes: &mut Notes) -> Result<Built, Error> {
        build::job(&self.document, notes).map_err(|problem| self.locate(problem))
    }
}

fn resolve_guesses(document: &Document) -> Checked<Vec<Path>> {
    let resolve =
        |entry: &Node| Path::resolve(entry.as_text(), &document.steps).map_err(|problem| problem.at(&entry.origin));
    document.root().child("guessed").items().iter().map(resolve).collect()
}
