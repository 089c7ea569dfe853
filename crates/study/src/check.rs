//! Whether a job works and meets its target, for CI.

use dfsim_core::Run;
use dfsim_scenario::{Error, Scenario, Set};
use rayon::prelude::*;

use crate::Progress;
use crate::confidence::{Confidence, Depth, Odds};
use crate::lab::Lab;
use crate::limits::{Symptom, cause};
use crate::target::{Verdict, misses, verdicts};

#[derive(Clone, Debug)]
pub struct Checks {
    pub passed: bool,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub file: String,
    pub name: String,
    pub passed: bool,
    pub verdicts: Vec<Verdict>,
    /// What lies behind the first miss.
    pub finding: Option<Symptom>,
    /// None if there are no draws, or if the job misses its target without them.
    pub odds: Option<Odds>,
    pub result: Run,
}

/// Each scenario comes with its file's path. A target must also hold in its `confidence` of the draws.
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
    let confidence = Confidence::new(&lab)?;
    let result = lab.run(&as_given)?;
    progress.expect(1 + confidence.count(&lab, &result).map_or(0, |(draws, _)| draws));
    let mut verdicts = verdicts(&lab.target, &result);
    let misses_outright = verdicts.iter().any(|verdict| !verdict.met);
    let tested = (!misses_outright).then(|| confidence.test(&lab, &as_given, &result, Depth::All)).flatten();
    verdicts.extend(tested.iter().map(|tested| Verdict::of_draws(&lab.target, tested)));
    let finding = match &tested {
        Some(tested) => confidence.cause(&lab, &as_given, tested),
        None => cause(&lab, &as_given, &result, misses(&lab.target, &result).first()),
    };
    Ok(Check {
        file: file.into(),
        name: scenario.name().into(),
        passed: verdicts.iter().all(|verdict| verdict.met),
        verdicts,
        finding,
        odds: tested.and_then(|tested| tested.odds),
        result,
    })
}
