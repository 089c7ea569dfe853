//! A scenario: a file's checked values, with whatever sets and flags have replaced.

use std::path::PathBuf;
use std::sync::Arc;

use dfsim_core::{Assumption, Detail, Job, Mode, Run};

use crate::build::{self, Built, Notes};
use crate::error::{Checked, Origin, Problem, listed};
use crate::format::{self, FORMAT};
use crate::node::Node;
use crate::path::{Path, StepIndex};
use crate::source::{Source, read_text};
use crate::units::Scale;
use crate::{Error, Set, Unit, Value, options};

/// Reading a file or applying a set checks each value on its own. [`Scenario::job`] checks them together, so a file may
/// leave to a set what it lacks. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) source: Arc<Source>,
    pub(crate) root: Node,
    pub(crate) steps: Arc<StepIndex>,
    guesses: Arc<Vec<Path>>,
    /// What pasted flags had to say.
    pub(crate) flag_warnings: Arc<Vec<String>>,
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
            let document = Node::parse(&source.text)?;
            format::check_version(&document)?;
            let root = FORMAT.check(&document, "the scenario")?;
            let steps = Arc::new(StepIndex::new(&root)?);
            let guesses = Arc::new(resolve_guesses(&root, &steps)?);
            Ok(Self { source: source.clone(), root, steps, guesses, flag_warnings: Arc::default() })
        };
        read().map_err(|problem| Error::located(problem, &source))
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
            true => self.with(&Set::from_iter([("job.duration".into(), "".into())])),
            false => Ok(self.clone()),
        }
    }

    /// The scenario under the flags of a real launch command. Experiments and service options add to its own.
    pub fn with_flags(&self, words: &[impl AsRef<str>]) -> Result<Self, Error> {
        options::paste(self, words).map_err(|problem| self.locate(problem))
    }

    /// The pipeline options in `set`, as flags in this scenario's SDK. [`Scenario::with_flags`] makes the same job of
    /// them as [`Scenario::with`] makes of the options. Other paths are left out.
    pub fn flags(&self, set: &Set) -> Vec<String> {
        options::flags(self, set)
    }

    /// Every option of this scenario that bears on the model, as flags in its SDK.
    pub fn launch_flags(&self) -> Vec<String> {
        options::launch_flags(self)
    }

    pub fn job(&self) -> Result<Job, Error> {
        Ok(self.build(&mut Notes::default())?.job)
    }

    /// What the user should hear before trusting a result: advice, options that are not modelled, and guesses.
    pub fn warnings(&self) -> Vec<String> {
        let mut notes = Notes { warnings: self.flag_warnings.to_vec(), ..Notes::default() };
        // An error is for `job` to report. The warnings up to it still stand.
        let _ = self.build(&mut notes);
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
        let Built { job, places } = self.build(&mut notes)?;
        let mut run = dfsim_core::simulate(&job, detail).map_err(|refusal| {
            let step = refusal.step.map(|step| &self.root.list("step")[places[step]]);
            let origin = step.and_then(|step| step.get("name")).map_or(Origin::Nowhere, |name| name.origin.clone());
            self.locate(Problem::new(refusal.message, origin))
        })?;
        let guesses = self.guesses.iter().map(|path| Assumption {
            path: path.to_string(),
            value: path.value(&self.root).map_or("the default".into(), |value| crate::node::plain(&value)),
            meaning: "A guess, to be measured or calibrated".into(),
        });
        if run.usage.shuffle_gb > 0.0 {
            notes.assumptions.extend(crate::prices::assumed_shuffle_tiers(&job));
        }
        run.assumptions.splice(0..0, guesses.chain(notes.assumptions));
        Ok(run)
    }

    /// Its `name`, or else its file's stem.
    pub fn name(&self) -> &str {
        let stem = || std::path::Path::new(&self.source.name).file_stem()?.to_str();
        self.root.text("name").or_else(stem).unwrap_or("scenario")
    }

    /// The file as it was read, without any set or flag.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// Checks a path, and gives it in its one standard spelling.
    pub fn path(&self, path: &str) -> Result<Path, Error> {
        self.resolve(path, &Origin::Nowhere).map_err(|problem| self.locate(problem))
    }

    /// The value that the file, a set or a flag states. Experiments and service options are always lists.
    pub fn get(&self, path: &str) -> Option<Value> {
        self.resolve(path, &Origin::Nowhere).ok()?.value(&self.root)
    }

    /// The number at a path. For a varying cost that is its mean, and for keys their count.
    pub fn number(&self, path: &str) -> Result<Number, Error> {
        self.number_at(path, &Origin::Nowhere).map_err(|problem| self.locate(problem))
    }

    /// The paths in `guessed` that no set or flag has given since.
    pub fn guessed(&self) -> Vec<String> {
        self.guesses.iter().map(Path::to_string).collect()
    }

    /// An error that points at where the path got its value, or else at the nearest table around it.
    pub fn error_at(&self, path: &str, message: impl Into<String>) -> Error {
        let path = self.resolve(path, &Origin::Nowhere);
        let origin = path.map_or(Origin::Nowhere, |path| path.nearest_node(&self.root).origin.clone());
        self.locate(Problem::new(message, origin))
    }

    pub(crate) fn resolve(&self, path: &str, origin: &Origin) -> Checked<Path> {
        Path::resolve(path, &self.steps).map_err(|problem| problem.key_of(origin))
    }

    /// Returns the paths that it gave a value.
    pub(crate) fn put(&mut self, path: &str, value: &Node) -> Checked<Vec<Path>> {
        // Dataflow's switch `update` has the name of the list of updates.
        let path =
            if path == "update" && value.as_leaf().is_some_and(Value::is_bool) { "options.update" } else { path };
        let paths = self.resolve(path, &value.origin)?.put(&mut self.root, value)?;
        for given in &paths {
            if given.is(&["guessed"]) {
                self.guesses = Arc::new(resolve_guesses(&self.root, &self.steps)?);
            } else if self.guesses.iter().any(|guess| given.covers(guess)) {
                Arc::make_mut(&mut self.guesses).retain(|guess| !given.covers(guess));
            }
        }
        Ok(paths)
    }

    pub(crate) fn number_at(&self, text: &str, origin: &Origin) -> Checked<Number> {
        let path = self.resolve(text, origin)?;
        let (Scale { unit, range }, stated) = path.number(&self.root).map_err(|problem| problem.key_of(origin))?;
        let value = stated.or_else(|| build::default_of(&path, &self.job().ok()?));
        Ok(Number { value, unit, range })
    }

    pub(crate) fn locate(&self, mut problem: Problem) -> Error {
        if let Origin::Set(set, index) = &problem.origin
            && let Some(entry) = self.entry_behind(set, *index)
        {
            problem.origin = entry;
        }
        Error::located(problem, &self.source)
    }

    fn build(&self, notes: &mut Notes) -> Result<Built, Error> {
        build::job(self, notes).map_err(|problem| self.locate(problem))
    }
}

fn resolve_guesses(root: &Node, steps: &StepIndex) -> Checked<Vec<Path>> {
    let resolve = |entry: &Node| Path::resolve(entry.as_text(), steps).map_err(|problem| problem.at(&entry.origin));
    root.list("guessed").iter().map(resolve).collect()
}
