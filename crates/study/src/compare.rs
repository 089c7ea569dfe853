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
    pub warnings: Vec<String>,
    pub clock: Option<dfsim_scenario::Clock>,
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

    let cases = cases
        .into_iter()
        .map(|(name, set, scenario)| Ok((name, set, scenario.whole()?)))
        .collect::<Result<Vec<_>, Error>>()?;
    let results: Vec<_> = cases.par_iter().map(|(_, _, scenario)| scenario.simulate(detail)).collect();
    let results = results.into_iter().collect::<Result<Vec<_>, _>>()?;
    let case = |((name, set, scenario), result): (&(String, Set, Scenario), &Run)| {
        let lab = Lab::new(scenario, progress);
        let (confidence, mut misses) = (Confidence::new(&lab)?, misses(&lab.target, result));
        let test = |run: &Run| {
            progress.expect(confidence.count(&lab, run)?.0);
            confidence.test(&lab, &Set::new(), run, Depth::All)
        };
        let tested = misses.is_empty().then(|| test(result)).flatten();
        misses.extend(tested.iter().filter(|it| !it.passed()).map(|it| Verdict::of_draws(&lab.target, it)));
        // Cases are set against each other in the draws of the largest, which has fewest.
        let largest = results.iter().max_by(|a, b| a.effort.total_cmp(&b.effort)).unwrap_or(result);
        let is_same = confidence.count(&lab, largest) == confidence.count(&lab, result);
        let paired = if is_same || !misses.is_empty() { tested.clone() } else { test(largest) };
        let option = |name: &&String| (name.to_string(), scenario.get(name).unwrap_or(Value::from("")));
        Ok(Case {
            name: name.clone(),
            set: set.clone(),
            clock: scenario.clock(),
            options: differing.iter().map(option).collect(),
            misses,
            odds: tested.and_then(|tested| tested.odds),
            result: result.clone(),
            warnings: scenario.warnings(),
            drawn: paired.map(|tested| tested.figures).unwrap_or_default(),
        })
    };
    let cases: Vec<Result<_, Error>> = cases.par_iter().zip(&results).map(case).collect();
    let cases = cases.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(Comparison { fastest: lead(&cases, 0), cheapest: lead(&cases, 1), cases })
}

/// The scenarios' own names, or their labels if two have the same.
pub(crate) fn distinct_names(scenarios: &[(String, Scenario)]) -> Vec<String> {
    let distinct =
        scenarios.iter().map(|(_, scenario)| scenario.name()).collect::<HashSet<_>>().len() == scenarios.len();
    scenarios.iter().map(|(label, scenario)| if distinct { scenario.name() } else { label }.to_owned()).collect()
}

fn named_cases(scenarios: &[(String, Scenario)]) -> Result<Vec<(String, Set, Scenario)>, Error> {
    let [(_, scenario)] = scenarios else {
        let named = distinct_names(scenarios).into_iter().zip(scenarios);
        return Ok(named.map(|(name, (_, scenario))| (name, Set::new(), scenario.clone())).collect());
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
    // The middle draw takes in what the scenario's own figure leaves out, such as FlexRS's wait.
    let of = |case: usize| {
        let Case { drawn, result, .. } = &cases[case];
        let mut drawn: Vec<_> = drawn.iter().map(|(_, figures)| figures[figure]).collect();
        drawn.sort_by(f64::total_cmp);
        drawn.get(drawn.len() / 2).copied().unwrap_or([wait(result).0, cost(result)][figure])
    };
    let meeting = || (0..cases.len()).filter(|&case| cases[case].misses.is_empty());
    let case = meeting().min_by(|&a, &b| of(a).total_cmp(&of(b)))?;
    let is_close = |&other: &usize| {
        let theirs = |draw: usize| cases[other].drawn.iter().find(|(theirs, _)| *theirs == draw);
        let ahead: Vec<_> =
            cases[case].drawn.iter().filter_map(|(draw, own)| Some(own[figure] < theirs(*draw)?.1[figure])).collect();
        let wins = ahead.iter().filter(|is| **is).count() as f64;
        other != case && (of(other) < of(case) * CLEAR_LEAD || wins < MOST_DRAWS * ahead.len() as f64)
    };
    Some(Lead { case, too_close_to_call: meeting().filter(is_close).collect() })
}
