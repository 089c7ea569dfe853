//! A job whose input grows, month by month: what it costs, when it first misses its target, and what would carry it.

use dfsim_core::{Detail, Run};
use dfsim_scenario::{Error, Scenario, Unit};
use rayon::prelude::*;

use crate::Progress;
use crate::changes::set;
use crate::confidence::{Confidence, Depth, Odds};
use crate::doubts::{Doubts, is_drawn_by_default};
use crate::lab::{Lab, merged};
use crate::limits::{Symptom, cause};
use crate::plan::{Choice, plan};
use crate::range::FEWEST_DRAWS;
use crate::spread::{Band, Spread, draws_of, replicate};
use crate::target::{Verdict, cost, misses};

pub const MAX_MONTHS: u32 = 120;
/// The most that the input may grow or shrink by in all.
const MOST_GROWTH: f64 = 1e6;

/// The factor by which the input grows in a month.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth(pub f64);

impl std::str::FromStr for Growth {
    type Err = String;

    /// `8%/month`, or per week, quarter or year. It compounds.
    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || "write a percentage and its period, as in 8%/month, 20%/quarter or 150%/year".to_owned();
        let text = text.to_lowercase().replace(" per ", "/").replace(" a ", "/");
        let (share, period) = text.split_once('/').filter(|(share, _)| share.contains('%')).ok_or_else(wrong)?;
        let months = match period.trim() {
            "week" | "wk" | "w" => 7.0 * 24.0 / 730.0,
            "month" | "mo" => 1.0,
            "quarter" | "q" => 3.0,
            "year" | "yr" | "y" => 12.0,
            _ => return Err(wrong()),
        };
        let share = Unit::Number.parse(&share.trim().into()).map_err(|_| wrong())?;
        if share > -1.0 {
            Ok(Self((1.0 + share).powf(1.0 / months)))
        } else {
            Err("nothing shrinks by 100% or more".into())
        }
    }
}

#[derive(Clone, Debug)]
pub struct Forecast {
    pub growth: Growth,
    pub today: Month,
    /// From month 1.
    pub months: Vec<Month>,
    /// None for a batch job with no `runs_per_day`. Its range takes a doubt to hold for all the months alike.
    pub total_usd: Option<f64>,
    pub total_range: Option<Band>,
    pub first_miss: Option<u32>,
    /// What lies behind that miss.
    pub finding: Option<Symptom>,
    /// With a miss: the plan for the largest month, if there is one.
    pub carry: Option<Carry>,
    /// USD an hour. A commitment stays at today's amount.
    pub committed_per_hour: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Month {
    pub month: u32,
    /// Its input over today's.
    pub scale: f64,
    pub misses: Vec<Verdict>,
    pub odds: Option<Odds>,
    pub spread: Option<Spread>,
    pub result: Run,
}

#[derive(Clone, Debug)]
pub struct Carry {
    /// The month that it is planned for, and its figures then.
    pub month: u32,
    pub choice: Choice,
    /// With its options from the first miss on.
    pub total_usd: Option<f64>,
}

pub fn forecast(scenario: &Scenario, growth: Growth, count: u32, progress: &dyn Progress) -> Result<Forecast, Error> {
    if !(1..=MAX_MONTHS).contains(&count) || growth.0.ln().abs() * f64::from(count) > MOST_GROWTH.ln() {
        let error = Error::new("a forecast covers 1 to 120 months, in which the input changes at most a millionfold");
        return Err(error.with_help("ask for fewer months, or less growth"));
    }
    let scenario = &scenario.whole()?;
    let committed_per_hour =
        scenario.simulate(Detail::NONE)?.streaming.and_then(|it| Some(it.commitment?.per_hour_usd));
    let scenario =
        &scenario.with(&committed_per_hour.map(|usd| set("prices.committed_per_hour", usd)).unwrap_or_default())?;
    let today = scenario.number("job.scale")?.value.unwrap_or(1.0);
    let scaled = |month: u32| set("job.scale", today * growth.0.powi(month as i32));
    if scenario
        .uncertain()?
        .iter()
        .any(|input| scenario.path(&input.path).is_ok_and(|it| it.to_string() == "job.scale"))
    {
        let error = scenario.error_at("uncertain", "`job.scale` is what a forecast grows, so it cannot be drawn too");
        return Err(error.with_help("take it out of [uncertain], and forecast at a low and a high growth"));
    }

    let lab = Lab::new(scenario, progress);
    let (confidence, doubts) = (Confidence::new(&lab)?, Doubts::new(scenario)?);
    let month = |month: u32| {
        let (set, scale) = (scaled(month), growth.0.powi(month as i32));
        let result = lab.run(&set)?;
        // The draws are those of `check`.
        let counts = confidence.count(&lab, &result);
        let count = counts.map(|(draws, _)| draws).or(is_drawn_by_default(scenario)?.then_some(FEWEST_DRAWS));
        progress.expect(1 + count.unwrap_or(0));
        let draws = count.map(|count| draws_of(&scenario.with(&set)?, &doubts, count)).transpose()?;
        let spread =
            draws.map(|draws| replicate(&lab, &draws, &set).map(|drawn| Spread::of(&draws, &drawn))).transpose()?;
        let odds = spread.as_ref().filter(|_| counts.is_some()).map(Spread::odds);
        let mut misses = misses(&lab.target, &result);
        if let Some((odds, (_, allowed))) = odds.zip(counts).filter(|_| misses.is_empty()) {
            misses.extend((odds.draws - odds.met > allowed).then(|| Verdict::of_odds(&lab.target, odds)));
        }
        Ok(Month { month, scale, misses, odds, spread, result })
    };
    let all: Vec<Result<_, Error>> = (0..=count).into_par_iter().map(month).collect();
    let mut months = all.into_iter().collect::<Result<Vec<_>, _>>()?;
    let today = months.remove(0);

    let first = months.iter_mut().find(|month| !month.misses.is_empty());
    let first_miss = first.as_ref().map(|month| month.month);
    let finding = first.and_then(|Month { month, misses: missed, result, .. }| {
        let (set, own) = (scaled(*month), misses(&lab.target, result));
        let Some(tested) = own.is_empty().then(|| confidence.test(&lab, &set, result, Depth::All)).flatten() else {
            return cause(&lab, &set, result, own.first());
        };
        *missed = vec![Verdict::of_draws(&lab.target, &tested)];
        confidence.cause(&lab, &set, &tested)
    });
    let carry = |first: u32| {
        let largest = if growth.0 < 1.0 { first } else { count };
        let choice = plan(&scenario.with(&scaled(largest)).ok()?, progress).ok()?.best?;
        let sets: Vec<_> = (first..=count).map(|month| merged(&scaled(month), &choice.set)).collect();
        let later = lab.run_all(&sets).into_iter().map(|run| run.ok()?.cost_per_month_usd);
        let earlier = months[..first as usize - 1].iter().map(|month| month.result.cost_per_month_usd);
        Some(Carry { month: largest, total_usd: earlier.chain(later).sum(), choice })
    };
    Ok(Forecast {
        growth,
        total_usd: months.iter().map(|month| month.result.cost_per_month_usd).sum(),
        total_range: months.iter().try_fold(Band { p5: 0.0, p50: 0.0, p95: 0.0 }, |sum, month| {
            let Band { p5, p50, p95 } = month.cost_range()?;
            Some(Band { p5: sum.p5 + p5, p50: sum.p50 + p50, p95: sum.p95 + p95 })
        }),
        carry: first_miss.and_then(carry),
        today,
        months,
        first_miss,
        finding,
        committed_per_hour,
    })
}

impl Month {
    /// Of the whole month.
    pub fn cost_range(&self) -> Option<Band> {
        let (spread, times) = (self.spread.as_ref()?, self.result.cost_per_month_usd? / cost(&self.result).max(1e-12));
        let Band { p5, p50, p95 } = spread.cost_per_hour_usd.or(spread.cost_usd)?;
        Some(Band { p5: p5 * times, p50: p50 * times, p95: p95 * times })
    }
}
