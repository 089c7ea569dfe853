//! A run's range in words: its figures rounded to what is known, the cliffs that it straddles, and what would narrow it.

use dfsim_core::{Run, Seconds};
use dfsim_study::doubts::{COST_FACTOR, Doubt, FAMILY_FACTOR, FLEXRS_WAIT, PRICE_FACTOR};
use dfsim_study::spread::{Band, Spread, Widest};

use crate::text::usd;

/// The steps to which a time of a second or more is rounded.
const TIME_STEPS: [f64; 13] =
    [1.0, 5.0, 10.0, 30.0, 60.0, 300.0, 600.0, 1800.0, 3600.0, 7200.0, 21_600.0, 43_200.0, 86_400.0];

/// `44 min (38 min to 53 min)`.
pub(crate) fn time(value: Seconds, band: Option<Band>) -> String {
    let step =
        |most: f64| TIME_STEPS.into_iter().rfind(|&step| step <= most * 0.6).unwrap_or_else(|| decimal_step(most));
    with_range(value.0, band, step, |time| Seconds(time).to_string())
}

/// `$2.10 ($1.80 to $2.50)`.
pub(crate) fn cost(value: f64, band: Option<Band>) -> String {
    with_range(value, band, decimal_step, usd)
}

fn decimal_step(most: f64) -> f64 {
    10f64.powf(most.log10().floor())
}

/// `step` gives a round step of at most a given size.
fn with_range(value: f64, band: Option<Band>, step: impl Fn(f64) -> f64, show: impl Fn(f64) -> String) -> String {
    let Some((low, high)) = band.map(|band| (band.p5.min(value), band.p95.max(value))).filter(|(low, high)| high > low)
    else {
        return show(value);
    };
    let [value, low, high] = [value, low, high].map(|figure| {
        let step = step(((high - low) / 4.0).min(figure / 10.0));
        show(if step > 0.0 { (figure / step).round() * step } else { figure })
    });
    if low == high { value } else { format!("{value} ({low} to {high})") }
}

pub(super) fn details(run: &Run, spread: &Spread) -> Vec<String> {
    let draws = |share: f64| format!("{:.0} of {} draws", share * spread.replicas as f64, spread.replicas);
    // Whether some of the draws end otherwise than the run does.
    let differs = |share: f64, holds: bool| if holds { share < 1.0 } else { share > 0.0 };
    let mut details = Vec::new();
    let memory = differs(spread.oom_rate, run.oom_kills > 0);
    if memory {
        details.push(format!("It is on the edge of its memory: workers run out of it in {}.", draws(spread.oom_rate)));
    }
    let failing = 1.0 - spread.success_rate;
    if differs(failing, !run.outcome.works()) && !(memory && (failing - spread.oom_rate).abs() < 1e-9) {
        let fails = if run.streaming.is_some() { "does not keep up" } else { "fails" };
        details.push(format!("It is near a limit: it {fails} in {}.", draws(failing)));
    }
    if differs(spread.low_cpu_rate, run.held_by_low_cpu) {
        details.push(format!(
            "It is on the edge of Dataflow's rule that a pool with under 5% of its CPU in use does not grow. The pool stays small in {}; more threads or a fixed pool avoid that.",
            draws(spread.low_cpu_rate)
        ));
    }
    if run.outcome.works() && spread.target_rate < spread.success_rate {
        let met = draws(spread.target_rate);
        details.push(match spread.late_rate {
            Some(_) => format!("It meets its target in {met}."),
            None => format!("It passes `check`, which asks for spare memory too, in {met}."),
        });
    }
    if run.failure.is_none() && spread.uncertain.iter().any(|path| path == FLEXRS_WAIT) {
        details.push("Its time leaves out FlexRS's wait of up to 6 h, and its range takes that in.".into());
    }
    if run.failure.is_none() || spread.success_rate > 0.0 {
        details.push(match &spread.widest {
            Some(widest) => format!("Ranges hold 90% of the draws. To narrow them most, {}.", remedy(widest)),
            None => "Ranges hold 90% of the draws. No one measurement would narrow them much.".into(),
        });
    }
    details
}

fn remedy(Widest { path, source }: &Widest) -> String {
    match (path.as_str(), source) {
        (COST_FACTOR, Doubt::Assumed) => "add a real run as [[observed]], and calibrate the steps' times to it".into(),
        (FAMILY_FACTOR, Doubt::Assumed) => "calibrate to a real run on this machine family".into(),
        (PRICE_FACTOR, _) => "name a saved Catalog reply as `catalog` in [prices]".into(),
        (_, Doubt::Assumed) => format!("add a real run as [[observed]], and calibrate {path} to it"),
        _ => format!("measure {path}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_rounded_to_what_is_known() {
        let band = |p5, p95| Some(Band { p5, p50: p5, p95 });
        assert_eq!(time(Seconds(2669.0), band(2291.0, 3170.0)), "44 min (38 min to 53 min)");
        assert_eq!(cost(2.0612, band(1.784, 2.541)), "$2.10 ($1.80 to $2.50)");
        assert_eq!([cost(2.0612, None), cost(2.0612, band(2.0612, 2.0612))], ["$2.06", "$2.06"]);
    }
}
