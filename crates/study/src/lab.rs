//! Runs one scenario under many sets, and keeps count.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use dfsim_core::{Detail, Run};
use dfsim_scenario::{Error, Scenario, Set, Target};
use rayon::prelude::*;

use crate::Progress;

pub(crate) struct Lab<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) target: Target,
    pub(crate) progress: &'a dyn Progress,
    runs: Arc<AtomicUsize>,
    effort: Arc<AtomicU64>,
}

impl<'a> Lab<'a> {
    pub(crate) fn new(scenario: &'a Scenario, progress: &'a dyn Progress) -> Self {
        Self { scenario, target: scenario.target(), progress, runs: Arc::default(), effort: Arc::default() }
    }

    /// For another scenario, whose runs count with these.
    pub(crate) fn on<'b>(&'b self, scenario: &'b Scenario) -> Lab<'b> {
        Lab { runs: self.runs.clone(), effort: self.effort.clone(), ..Lab::new(scenario, self.progress) }
    }

    pub(crate) fn run(&self, set: &Set) -> Result<Run, Error> {
        let run = self.scenario.with(set)?.simulate(Detail::NONE)?;
        self.runs.fetch_add(1, Ordering::Relaxed);
        self.effort.fetch_add(run.effort as u64, Ordering::Relaxed);
        self.progress.advance();
        Ok(run)
    }

    /// In parallel; the results keep the sets' order.
    pub(crate) fn run_all<'s>(&self, sets: impl IntoIterator<Item = &'s Set>) -> Vec<Result<Run, Error>> {
        Vec::from_iter(sets).into_par_iter().map(|set| self.run(set)).collect()
    }

    pub(crate) fn effort(&self) -> u64 {
        self.effort.load(Ordering::Relaxed)
    }

    pub(crate) fn runs(&self) -> usize {
        self.runs.load(Ordering::Relaxed)
    }
}

/// Both sets; where they name one path, the second wins.
pub(crate) fn merged(first: &Set, second: &Set) -> Set {
    first.iter().chain(second).map(|(path, value)| (path.clone(), value.clone())).collect()
}
