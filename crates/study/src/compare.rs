//! Scenarios, or one scenario and its variants, side by side.

use std::collections::HashSet;

use dfsim_core::{Detail, Run};
use dfsim_scenario::{Error, Scenario, Set, Value};
use indexmap::IndexSet;
use rayon::prelude::*;
use serde::Serialize;

use crate::Progress;
use crate::confidence::{Confidence, Depth, Odds};
use crate::lab::Lab;
use crate::target::{Verdict, cost, misses, wait};

/// A case beats another if it leads by this factor, and is ahead in this share of their draws.
const CLEAR_LEAD: f64 = 1.03;
const MOST_DRAWS: f64 = 0.95;

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The baseline first.
    pub cases: Vec<Case>,
    /// Among the cases that meet their targets. None if none does.
    pub fastest: Option<Lead>,
    pub cheapest: Option<Lead>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub name: String,
    /// What a variant changes; empty for a file.
    pub set: Set,
    /// The pipeline options that are not the same in all cases. Empty text where this one states none.
    pub options: Set,
    pub misses: Vec<Verdict>,
    pub odds: Option<Odds>,
    pub result: Run,
    /// Its time and cost in each draw. Cases meet the same draws, so a slow day is slow for them all.
    drawn: Vec<(usize, [f64; 2])>,
}

/// Places in `cases`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Lead {
    pub case: usize,
    pub too_close_to_call: Vec<usize>,
}

/// Each scenario comes with a label, such as its file's path, for when two have the same name.
/// A single scenario is set beside its variants.
pub fn compare(scenarios: &[(String, Scenario)], detail: Detail, progress: &dyn Progress) -> Result<Comparison, Error> {
    let cases = named_cases(scenarios)?;
    let jobs = cases.iter().map(|(_, _, scenario)| scenario.job()).collect::<Result<Vec<_>, _>>()?;
    if let Some(odd) = jobs.iter().position(|job| job.is_streaming() != jobs[0].is_streaming()) {
        let error = cases[odd].2.error_at("job.mode", "a batch job and a streaming job have no figures in common");
        return Err(error.with_help("compare batch with batch, or streaming with streaming"));
    }
    let stated: Vec<_> =
        cases.iter().filter_map(|(_, _, scenario)| scenario.get("options")?.as_table().cloned()).collect();
    let mut differing: IndexSet<_> = stated.iter().flat_map(|options| options.keys()).collect();
    differing.retain(|name| cases.iter().any(|(_, _, scenario)| scenario.get(name) != cases[0].2.get(name)));

    let run = |(name, set, scenario): &(String, Set, Scenario)| {
        let (lab, result) = (Lab::new(scenario, progress), scenario.simulate(detail)?);
        let confidence = Confidence::new(&lab)?;
        progress.expect(confidence.count(&result).map_or(0, |(draws, _)| draws));
        let mut misses = misses(&lab.target, &result);
        let tested = misses.is_empty().then(|| confidence.test(&lab, &Set::new(), &result, Depth::All)).flatten();
        misses
            .extend(tested.iter().filter(|tested| !tested.passed()).map(|tested| Verdict::of_draws(&lab.target, tested)));
        let option = |name: &&String| (name.to_string(), scenario.get(name).unwrap_or(Value::from("")));
        let (odds, drawn) = tested.map(|tested| (tested.odds, tested.figures)).unzip();
        let (name, set, options) = (name.clone(), set.clone(), differing.iter().map(option).collect());
        Ok(Case { name, set, options, misses, odds: odds.flatten(), result, drawn: drawn.unwrap_or_default() })
    };
    let cases =
        cases.par_iter().map(run).collect::<Vec<Result<_, Error>>>().into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(Comparison { fastest: lead(&cases, 0), cheapest: lead(&cases, 1), cases })
}

fn named_cases(scenarios: &[(String, Scenario)]) -> Result<Vec<(String, Set, Scenario)>, Error> {
    let [(_, scenario)] = scenarios else {
        let distinct =
            scenarios.iter().map(|(_, scenario)| scenario.name()).collect::<HashSet<_>>().len() == scenarios.len();
        let name = |label: &str, scenario: &Scenario| if distinct { scenario.name() } else { label }.to_owned();
        return Ok(scenarios
            .iter()
            .map(|(label, scenario)| (name(label, scenario), Set::new(), scenario.clone()))
            .collect());
    };
    let variants = scenario.variants()?;
    if variants.is_empty() {
        let help = "name a second file, or add a table such as [variant.wider] with num_workers = 40";
        return Err(Error::new("there is nothing to compare this scenario with").with_help(help));
    }
    let baseline = if variants.contains_key("baseline") { "as given" } else { "baseline" };
    let all = [(baseline.into(), Set::new())].into_iter().chain(variants);
    all.map(|(name, set)| scenario.with(&set).map(|variant| (name, set, variant))).collect()
}

/// `figure` is 0 for time and 1 for cost.
fn lead(cases: &[Case], figure: usize) -> Option<Lead> {
    let of = |case: usize| [wait(&cases[case].result).0, cost(&cases[case].result)][figure];
    let meeting = || (0..cases.len()).filter(|&case| cases[case].misses.is_empty());
    let case = meeting().min_by(|&a, &b| of(a).total_cmp(&of(b)))?;
    let is_close = |&other: &usize| {
        let is_paired = cases[other].drawn.len() == cases[case].drawn.len();
        let theirs = |draw: usize| cases[other].drawn.iter().find(|(theirs, _)| *theirs == draw);
        let ahead: Vec<_> =
            cases[case].drawn.iter().filter_map(|(draw, own)| Some(own[figure] < theirs(*draw)?.1[figure])).collect();
        let wins = ahead.iter().filter(|is| **is).count() as f64;
        other != case && (of(other) < of(case) * CLEAR_LEAD || is_paired && wins < MOST_DRAWS * ahead.len() as f64)
    };
    Some(Lead { case, too_close_to_call: meeting().filter(is_close).collect() })
}
