//! Whether a job works and meets its target, for CI.

use dfsim_core::Run;
use dfsim_scenario::{Error, Scenario, Set};
use rayon::prelude::*;
use serde::Serialize;

use crate::Progress;
use crate::diagnosis::Symptom;
use crate::jury::{Jury, jury_size};
use crate::lab::Lab;
use crate::limit::culprit;
use crate::target::{Verdict, misses, verdicts};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Checks {
    pub passed: bool,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    pub file: String,
    pub name: String,
    pub passed: bool,
    pub verdicts: Vec<Verdict>,
    /// What lies behind the first miss.
    pub finding: Option<Symptom>,
    pub result: Run,
}

/// Each scenario comes with its file's path. With `[uncertain]`, a target must also hold in its `confidence` of the draws.
pub fn check(scenarios: &[(String, Scenario)], progress: &dyn Progress) -> Result<Checks, Error> {
    // Bad input in any file comes out before the work starts.
    for (_, scenario) in scenarios {
        scenario.job()?;
        scenario.uncertain()?;
    }
    let checks: Vec<_> = scenarios.par_iter().map(|(file, scenario)| check_one(file, scenario, progress)).collect();
    let checks: Vec<Check> = checks.into_iter().collect::<Result<_, _>>()?;
    Ok(Checks { passed: checks.iter().all(|check| check.passed), checks })
}

fn check_one(file: &str, scenario: &Scenario, progress: &dyn Progress) -> Result<Check, Error> {
    let scenario = &scenario.whole()?;
    let (lab, as_given) = (Lab::new(scenario, progress), Set::new());
    let jury = Jury::for_confidence(&lab)?;
    progress.expect(1 + jury.as_ref().map_or(0, |_| jury_size(&lab.target)));
    let result = lab.run(&as_given)?;
    let mut verdicts = verdicts(&lab.target, &result);
    verdicts.extend(jury.map(|mut jury| jury.hear(&lab, &as_given, true, |_| 0.0).odds.verdict(&lab.target)));
    Ok(Check {
        file: file.into(),
        name: scenario.name().into(),
        passed: verdicts.iter().all(|verdict| verdict.met),
        verdicts,
        finding: culprit(&lab, &as_given, &result, &misses(&lab.target, &result), None),
        result,
    })
}
