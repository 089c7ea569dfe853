//! A fit: the values found, observed against simulated, and what the runs leave open.

use dfsim_core::{Bytes, Seconds};
use dfsim_scenario::{Scenario, Set, Value};
use dfsim_study::calibrate::{Advice, Calibration, Doubt, Fitted, Measure, NOISE, Residual};

use crate::document::{Block, Document, Table, Tone, Verdict};
use crate::text::{count, number, percent, rate, shorten, usd};

const MOST_ROWS: usize = 40;

pub fn document(scenario: &Scenario, fit: &Calibration) -> Document {
    let observed = scenario.observed().unwrap_or_default();
    let name = |run: usize| observed[run].name.clone().unwrap_or(format!("run {}", run + 1));
    let mut document = Document::new(scenario.name(), verdict(fit, observed.len(), &name));

    let values =
        Table::new(["Path", "Was", "Fitted", "Within"], fit.values.iter().map(|it| value_row(it, fit.matches)));
    let within = format!("Within is one standard error, if each figure is good to about {}.", percent(NOISE));
    let within = Block::Text(if fit.matches { within } else { String::new() });
    document.section("Values", [Block::Table(values.at_most(MOST_ROWS)), within]);

    let mut residuals: Vec<_> = fit.residuals.iter().collect();
    if residuals.len() > MOST_ROWS {
        residuals.sort_by(|a, b| size(b).total_cmp(&size(a)));
    }
    let rows = residuals.into_iter().map(|residual| residual_row(residual, name(residual.run)));
    let head = ["Run", "Figure", "Observed", "Before", "Fitted", "Error"];
    document.section("Observed and simulated", [Block::Table(Table::new(head, rows).at_most(MOST_ROWS))]);

    let mut advice: Vec<_> = fit.advice.iter().map(|advice| advise(advice, &name(advice.observed))).collect();
    if advice.is_empty() && !fit.doubts.is_empty() {
        advice
            .push("No run with other threads, workers or input would help. Measure these, or fit fewer values.".into());
    }
    document.section("To settle the rest", [Block::List(advice)]);
    document
}

fn size(residual: &Residual) -> f64 {
    residual.error.unwrap_or(0.0).abs()
}

fn verdict(fit: &Calibration, runs: usize, name: &dyn Fn(usize) -> String) -> Verdict {
    let runs = count(runs as f64, "run");
    let worst = fit.residuals.iter().max_by(|a, b| size(a).total_cmp(&size(b)));
    let worst =
        worst.map_or(String::new(), |it| format!("The largest error is {}, in {}.", percent(size(it)), it.measure));
    let mut details = vec![worst];
    details.extend(
        fit.failures.iter().map(|(run, failure)| format!("Simulated, {} fails: {}", name(*run), failure.message)),
    );
    details.extend(fit.doubts.iter().map(doubt));
    if fit.chosen {
        details.push("With no [calibrate] table, the costs on which the figures depend most were fitted.".into());
    }
    let (tone, headline) = match (fit.matches, fit.doubts.len()) {
        (false, _) => {
            details.push(
                "The scenario may lack something that the real job had: a hot key, a limit, a slow setup.".into(),
            );
            (Tone::Bad, format!("No values match what was observed, in {runs}"))
        }
        (true, 0) => (Tone::Good, format!("Fitted to {runs}")),
        (true, _) => (Tone::Warning, format!("Fitted to {runs}, but other values would fit as well")),
    };
    Verdict { tone, headline, details }
}

fn doubt(Doubt { paths }: &Doubt) -> String {
    let has = |ending| paths.iter().any(|path| path.ends_with(ending));
    match &paths[..] {
        [path] => format!("The figures depend too little on {path} to settle it."),
        _ if has(".cpu") && has(".wait") => {
            format!("The runs cannot tell {} apart. That decides whether more threads help.", listed(paths))
        }
        _ => format!("The runs cannot tell {} apart.", listed(paths)),
    }
}

fn advise(advice: &Advice, run: &str) -> String {
    let figures = listed(&advice.measures.iter().map(Measure::to_string).collect::<Vec<_>>());
    let gain =
        if advice.settles.is_empty() { "narrow them".into() } else { format!("settle {}", listed(&advice.settles)) };
    if advice.change.is_empty() {
        format!("Add the {figures} of {run}, from the Dataflow console. That would {gain}.")
    } else {
        format!("Repeat {run} with {}, and add its {figures}. That would {gain}.", changes(&advice.change))
    }
}

fn changes(set: &Set) -> String {
    listed(&set.iter().map(|(path, value)| format!("{path} = {}", plain(value))).collect::<Vec<_>>())
}

fn listed(items: &[String]) -> String {
    match items {
        [a, b, c, rest @ ..] if rest.len() > 1 => format!("{a}, {b}, {c} and {} more", rest.len()),
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), String::from)
}

fn value_row(value: &Fitted, matches: bool) -> Vec<String> {
    let within = match value.settled {
        _ if !matches => String::new(),
        true => percent(value.within_factor - 1.0),
        false => "not settled".into(),
    };
    vec![shorten(&value.path, 60), value.was.as_ref().map(plain).unwrap_or_default(), plain(&value.value), within]
}

fn residual_row(residual: &Residual, run: String) -> Vec<String> {
    let figure = |value: f64| match residual.measure {
        Measure::Duration | Measure::WallTime(..) => Seconds(value).to_string(),
        Measure::VcpuHours | Measure::ComputeUnits | Measure::Workers => number(value),
        Measure::Cost => usd(value),
        Measure::PeakMemory => Bytes(value).to_string(),
        Measure::Throughput => rate(value),
        Measure::CpuUtilization => percent(value),
    };
    let [observed, before, simulated] = [residual.observed, residual.before, residual.simulated].map(figure);
    let error = residual.error.map(|error| format!("{:+.1}%", error * 100.0)).unwrap_or_default();
    vec![shorten(&run, 30), shorten(&residual.measure.to_string(), 40), observed, before, simulated, error]
}
