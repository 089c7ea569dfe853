//! A fit: the values found, observed against simulated, and what the runs leave open.

use dfsim_core::{Bytes, Seconds};
use dfsim_scenario::{Metric, Scenario, Set, Value};
use dfsim_study::calibrate::{Advice, Calibration, Curve, Doubt, Fitted, Measure, NOISE, Residual};

use crate::chart::{Axis, Chart, Series, Style, Unit};
use crate::document::{Block, Document, Table, Tone, Verdict};
use crate::text::{count, number, percent, rate, sentence, shorten, usd};

const MOST_ROWS: usize = 40;
pub(crate) const CHARTS: [&str; 6] = ["workers", "vcpus", "cpu", "memory", "backlog", "freshness"];

pub fn document(scenario: &Scenario, fit: &Calibration) -> Document {
    let observed = scenario.observed().unwrap_or_default();
    let name = |run: usize| observed[run].name.clone().unwrap_or(format!("run {}", run + 1));
    let mut document = Document::new(scenario.name(), verdict(fit, observed.len(), &name));

    let values =
        Table::new(["Path", "Was", "Fitted", "Within"], fit.values.iter().map(|it| value_row(it, fit.matches)));
    let within = format!("Within is one standard error, if each figure is good to about {}.", percent(NOISE));
    let within = Block::Text(if fit.matches { within } else { String::new() });
    document.section("Values", [Block::Table(values.at_most(MOST_ROWS)), within]);

    let mut residuals = summed_up(&fit.residuals);
    if residuals.len() > MOST_ROWS {
        residuals.sort_by(|a, b| size(b).total_cmp(&size(a)));
    }
    let rows = residuals.iter().map(|residual| residual_row(residual, name(residual.run)));
    let head = ["Run", "Figure", "Observed", "Before", "Fitted", "Error"];
    document.section("Observed and simulated", [Block::Table(Table::new(head, rows).at_most(MOST_ROWS))]);

    // The charts are of the last run that has any.
    let curves = fit.curves.iter().filter(|curve| Some(curve.run) == fit.curves.last().map(|last| last.run));
    document.blocks.push(Block::Charts(curves.map(|curve| chart(scenario, curve)).collect()));

    let mut advice: Vec<_> = fit.advice.iter().map(|advice| advise(advice, &name(advice.observed))).collect();
    if advice.is_empty() && !fit.doubts.is_empty() {
        advice
            .push("No run with other threads, workers or input would help. Measure these, or fit fewer values.".into());
    }
    document.section("To settle the rest", [Block::List(advice)]);
    document
}

/// With the stretches of each series as one, their mean.
fn summed_up(residuals: &[Residual]) -> Vec<Residual> {
    let are_one = |a: &Residual, b: &Residual| a.run == b.run && metric(a).is_some() && metric(a) == metric(b);
    let whole = |parts: &[Residual]| {
        let mean = |figure: fn(&Residual) -> f64| parts.iter().map(figure).sum::<f64>() / parts.len() as f64;
        let (observed, simulated) = (mean(|it| it.observed), mean(|it| it.simulated));
        let error = parts.iter().any(|it| it.error.is_some()).then(|| simulated / observed - 1.0);
        let unmoved = parts.iter().all(|it| it.unmoved);
        Residual { observed, before: mean(|it| it.before), simulated, error, unmoved, ..parts[0].clone() }
    };
    residuals.chunk_by(are_one).map(whole).collect()
}

fn metric(residual: &Residual) -> Option<Metric> {
    if let Measure::Stretch(metric, ..) = residual.measure { Some(metric) } else { None }
}

fn figure_name(residual: &Residual) -> String {
    metric(residual).map_or_else(|| residual.measure.to_string(), |metric| format!("mean {}", metric.name()))
}

fn unit(metric: Metric) -> Unit {
    match metric {
        Metric::CpuUtilization => Unit::Share,
        Metric::Memory => Unit::Size,
        Metric::Freshness => Unit::Time,
        _ => Unit::Count,
    }
}

fn chart(scenario: &Scenario, curve: &Curve) -> Chart {
    let label = sentence(curve.metric.name()).trim_end_matches('.').replace("VCPU", "vCPU");
    let time = scenario
        .clock()
        .map_or(Axis::new("Time since the traffic began", Unit::Time), |it| Axis::of_run(Some(it), Seconds::ZERO));
    let line = |name, style, points: &[(Seconds, f64)]| {
        Series::new(name).points(style, points.iter().map(|&(at, value)| (at.0, value)))
    };
    Chart::new(
        CHARTS[curve.metric as usize],
        format!("{label}, real against simulated"),
        time,
        Axis::new(label, unit(curve.metric)),
    )
    .note("The simulated job is launched at the start, and the real one was already running.")
    .with(line("Real", Style::Line, &curve.observed).look(6))
    .with(line("Fitted", Style::Line, &curve.simulated).look(0))
    .with(line("Before the fit", Style::Dashed, &curve.before).look(1))
}

fn size(residual: &Residual) -> f64 {
    residual.error.unwrap_or(0.0).abs()
}

fn verdict(fit: &Calibration, runs: usize, name: &dyn Fn(usize) -> String) -> Verdict {
    let runs = count(runs as f64, "run");
    let (unmoved, fitted): (Vec<_>, Vec<_>) = summed_up(&fit.residuals).into_iter().partition(|it| it.unmoved);
    // A stream's backlog and freshness hardly count in the fit, so they do not judge it.
    let judges =
        |it: &&Residual| it.error.is_some() && !matches!(metric(it), Some(Metric::BacklogElements | Metric::Freshness));
    let apart = if fitted.iter().any(|it| it.error.is_some() && !judges(&it)) {
        ", but for backlog and freshness, which count little"
    } else {
        ""
    };
    let worst = fitted.iter().filter(judges).max_by(|a, b| size(a).total_cmp(&size(b)));
    let mut details = Vec::from_iter(
        worst.map(|it| format!("The largest error is {}, in {}{apart}.", percent(size(it)), figure_name(it))),
    );
    details.extend((!unmoved.is_empty()).then(|| {
        let names = listed(&unmoved.iter().map(figure_name).collect::<Vec<_>>());
        format!(
            "No fitted value brings {names} near, so the fit leaves that out. Check it, or add what the scenario lacks."
        )
    }));
    let guesses: Vec<_> = fit.values.iter().filter(|it| it.stays_a_guess).map(|it| it.path.clone()).collect();
    details
        .extend((!guesses.is_empty()).then(|| {
            format!("{} stays a guess: the runs do not show which scope holds the memory.", listed(&guesses))
        }));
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
                "The scenario may lack something that the real job had: a hot key, a limit, a floor of workers, a slow setup.".into(),
            );
            (Tone::Bad, format!("No values match what was observed, in {runs}"))
        }
        (true, 0) if !unmoved.is_empty() => (Tone::Warning, format!("Fitted to {runs}, but not to all their figures")),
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
        Measure::Overfill => format!("needs {} of its memory", percent(value)),
        Measure::Stretch(metric, ..) => unit(metric).show(value),
    };
    let [observed, before, simulated] = [residual.observed, residual.before, residual.simulated].map(figure);
    let observed = if residual.measure == Measure::Overfill { "out of memory".into() } else { observed };
    let error = residual.error.map(|error| format!("{:+.1}%", error * 100.0)).unwrap_or_default();
    vec![shorten(&run, 30), shorten(&figure_name(residual), 40), observed, before, simulated, error]
}
