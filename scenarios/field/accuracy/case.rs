//! One published case, and its predictions.
//!
//! A case with `[calibrate]` is fitted to its first observed run and predicts the others. Runs named `JOB: RUN` are
//! fitted job by job. A case without it is predicted from the model's defaults alone.

use std::path::Path;

use dfsim::core::{Detail, Run};
use dfsim::scenario::{Observed, Scenario, Set, Value};
use dfsim::study::calibrate::{Measure, calibrate};
use miette::{IntoDiagnostic, Result, miette};

pub(crate) struct Case {
    /// Its file's stem.
    pub id: String,
    pub scenario: Scenario,
}

/// A change to a constant of the model.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Times(f64),
    To(&'static str),
    /// Takes out what the case states.
    Unstated,
}

pub(crate) struct Prediction {
    pub name: String,
    /// As fitted, with the run's own settings, and with the run that it was fitted to as its only observed one.
    pub scenario: Scenario,
    pub run: Run,
    /// Each published figure.
    pub figures: Vec<(Measure, f64)>,
}

impl Case {
    pub(crate) fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let mut paths: Vec<_> = folder.read_dir().into_diagnostic()?.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|ending| ending == "toml"));
        paths.sort();
        let id = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        paths.iter().map(|path| Ok(Self { id: id(path), scenario: Scenario::load(path)? })).collect()
    }

    /// The first address that its file cites.
    pub(crate) fn source(&self) -> &str {
        self.scenario.text().split_whitespace().find(|word| word.starts_with("https://")).unwrap_or(&self.id)
    }

    pub(crate) fn predictions(&self, changes: &[(&str, Change)]) -> Result<Vec<Prediction>> {
        let observed: Vec<_> = self.scenario.observed()?.into_iter().enumerate().collect();
        let job = |real: &Observed| Some(real.name.as_ref()?.split_once(": ")?.0.to_owned());
        let mut predictions = Vec::new();
        for mut runs in observed.chunk_by(|(_, a), (_, b)| job(a) == job(b)) {
            let mut fitted = Set::from([("observed".into(), Vec::<Value>::new().into())]);
            if !self.scenario.fit()?.is_empty() {
                let (index, first) = &runs[0];
                fitted["observed"] = Vec::from_iter(self.scenario.get(&format!("observed.{index}"))).into();
                let changes = self.changed(&first.set, changes)?;
                fitted.extend(calibrate(&self.scenario.with(&fitted)?.with(&changes)?, &())?.set);
                runs = &runs[1..];
            }
            for (_, real) in runs {
                let scenario =
                    self.scenario.with(&fitted)?.with(&real.set)?.with(&self.changed(&real.set, changes)?)?;
                let (name, run) = (real.name.clone().unwrap_or_default(), scenario.simulate(Detail::NONE)?);
                if let Some(failure) = &run.failure {
                    return Err(miette!("{}, {name} fails, and the real job did not: {}", self.id, failure.message));
                }
                // A pool that stopped at its ceiling says little of the autoscaler.
                let ceiling = scenario.job()?.options.autoscaling.map(|limits| f64::from(limits.max_workers));
                let mut figures = Measure::observed(real, &Default::default());
                figures.retain(|(measure, value)| !(matches!(measure, Measure::Workers) && Some(*value) == ceiling));
                predictions.push(Prediction { name, scenario, run, figures });
            }
        }
        Ok(predictions)
    }

    /// The constants for a run with these settings. One that the case states stays, unless it is taken out.
    fn changed(&self, set: &Set, changes: &[(&str, Change)]) -> Result<Set> {
        let (scenario, mut changed) = (self.scenario.with(set)?, Set::new());
        for &(path, change) in changes {
            let number = scenario.number(path)?;
            let value = match change {
                Change::Unstated => "".into(),
                _ if scenario.get(path).is_some() => continue,
                Change::Times(factor) => number.write(number.value.unwrap_or_default() * factor),
                Change::To(value) => value.into(),
            };
            changed.insert(path.into(), value);
        }
        Ok(changed)
    }
}

impl Prediction {
    /// Predicted over published, less 1.
    pub(crate) fn errors(&self) -> impl Iterator<Item = f64> {
        self.figures.iter().map(|(measure, published)| match measure {
            // What is published of a stream is where its pool settles.
            Measure::Workers if self.run.streaming.is_some() => f64::from(self.run.workers_final) / published - 1.0,
            _ => measure.of(&self.run) / published - 1.0,
        })
    }
}
