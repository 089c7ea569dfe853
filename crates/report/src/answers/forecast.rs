//! A growing job, month by month.

use dfsim_scenario::Target;
use dfsim_study::forecast::{Forecast, Month};
use dfsim_study::spread::{Band, Spread};
use dfsim_study::target::{Goal, cost, wait};

use super::plan::described;
use super::{figures, finding, how, labels, missed};
use crate::chart::{Axis, Chart, Point, Rule, Scale, Series, Style, Unit};
use crate::document::{Block, Document, Table, Tone, Verdict};
use crate::run::{range, trouble};
use crate::text::{count, number, percent, usd};

pub fn forecast(name: &str, target: &Target, forecast: &Forecast) -> Document {
    let mut document = Document::new(format!("{name}: a forecast"), verdict(forecast));
    if let Some(month) = forecast.first_miss.map(|month| &forecast.months[month as usize - 1]) {
        let reasons = missed(&month.misses).into_iter().chain(forecast.finding.as_ref().map(finding));
        document.section(format!("What breaks in month {}", month.month), [Block::List(reasons.collect())]);
        let carry = forecast.carry.as_ref().map_or_else(
            || vec![Block::Text("No pool was found that meets the target in the largest month. Run `dfsim explain` at its `job.scale`.".into())],
            |carry| {
                let total = carry.total_usd.map(|total| format!(" With that from month {} on, the total is {}.", month.month, usd(total)));
                let text = format!("In month {}: {}{}", carry.month, described(&carry.choice), total.unwrap_or_default());
                vec![Block::Text(text), Block::Code(how(&carry.choice.set, &carry.choice.flags, &carry.choice.terraform))]
            },
        );
        document.section("What would carry it through", carry);
    }
    let [time, price] = labels(forecast.today.result.streaming.is_some());
    let rows = all(forecast).map(|month| {
        let (run, [time, _, memory]) = (&month.result, figures(&month.result, None));
        let target = match (month.misses.first(), month.odds) {
            (None, _) => "met".into(),
            (Some(miss), Some(odds)) if miss.goal == Goal::Confidence => {
                format!("met in only {} of {} draws", odds.met, odds.draws)
            }
            _ => "MISS".into(),
        };
        let cost = usd(run.cost_per_month_usd.unwrap_or(cost(run)));
        let name = if month.month == 0 { "today".into() } else { month.month.to_string() };
        vec![name, number(month.scale), time, cost, number(run.workers_peak.into()), memory, target]
    });
    let price = if forecast.total_usd.is_some() { "Cost a month" } else { price };
    let table = Table::new(["Month", "Input", time, price, "Workers", "Memory", "Target"], rows);
    document.section("By month", [Block::Table(table), Block::Charts(charts(target, forecast, [time, price]))]);
    document
}

fn all(forecast: &Forecast) -> impl Iterator<Item = &Month> {
    std::iter::once(&forecast.today).chain(&forecast.months)
}

fn verdict(forecast: &Forecast) -> Verdict {
    let (months, growth) = (count(forecast.months.len() as f64, "month"), forecast.growth.0 - 1.0);
    let pace = format!("{}{} a month", if growth < 0.0 { "-" } else { "" }, percent(growth.abs()));
    let (tone, headline) = match forecast.first_miss {
        Some(month) if !forecast.today.misses.is_empty() => {
            (Tone::Bad, format!("It misses its target today, and at {pace} in month {month} too."))
        }
        Some(month) => {
            let scale = number(forecast.months[month as usize - 1].scale);
            (
                Tone::Warning,
                format!("At {pace} it first misses its target in month {month}, at {scale} times today's input."),
            )
        }
        None => (Tone::Good, format!("At {pace} it meets its target for all {months}.")),
    };
    let is_outright = |month: &&Month| month.misses.iter().any(|miss| miss.goal != Goal::Confidence);
    let outright = forecast.months.iter().find(is_outright).map(|month| month.month);
    let mut details = Vec::from_iter((outright != forecast.first_miss).then(|| {
        let later =
            outright.map_or("still meets it at the end".into(), |month| format!("misses it from month {month}"));
        format!("That is when too many of its draws miss, as `check` counts them. The usual run {later}.")
    }));
    details.push(match forecast.total_usd {
        Some(total) => {
            let repeats = forecast
                .today
                .result
                .streaming
                .as_ref()
                .map(|it| format!(", if its {} of traffic repeats", it.cost_period));
            format!(
                "The {months} cost {} as it is set up now{}.",
                range::cost(total, forecast.total_range),
                repeats.unwrap_or_default()
            )
        }
        None => "For a total, state `runs_per_day` in [job].".into(),
    });
    if forecast.total_usd.is_some() && forecast.months.iter().any(|month| !month.result.outcome.works()) {
        details.push("That counts months in which the job does not do its work, so it is too low.".into());
    }
    details
        .extend(forecast.committed_per_hour.map(|amount| format!("The commitment stays at {} an hour.", usd(amount))));
    Verdict { tone, headline, details }
}

/// A figure, if the job works, and its range.
type Ranged = (Option<f64>, Option<Band>);

fn charts(target: &Target, forecast: &Forecast, [time, price]: [&str; 2]) -> Vec<Chart> {
    let months: Vec<_> = all(forecast).map(|month| f64::from(month.month)).collect();
    let chart = |name, label: &str, unit, figure: &dyn Fn(&Month) -> Ranged| {
        let point = |month: &Month| {
            let failure = trouble(&month.result).filter(|_| !month.result.outcome.works());
            Point { y: figure(month).0, failure, ..Point::new(month.month.into(), 0.0) }
                .note(format!("{} times the input", number(month.scale)))
        };
        let bands = all(forecast).filter_map(|month| {
            let (Some(_), Some(band)) = figure(month) else { return None };
            Some((month.month.into(), band.p5, band.p95))
        });
        let series = Series::new("").curve(all(forecast).map(point)).band(bands);
        let note = if series.band.is_empty() { "" } else { "Shaded: 90% of the draws." };
        let first = forecast.first_miss.map(|month| Rule::X(month.into(), "First miss".into()));
        let (x, y) = (Axis::over("Month", Unit::Count, &months), Axis::new(label, unit).scale(Scale::Wide));
        Chart::new(name, format!("{label}, by month"), x, y).note(note).with(series).rules(first)
    };
    let band = |month: &Month, of: fn(&Spread) -> Option<Band>| month.spread.as_ref().and_then(of);
    // A batch job that fails ends early, so its time and cost mean nothing.
    let if_done =
        |month: &Month, value| (month.result.streaming.is_some() || month.result.outcome.works()).then_some(value);
    let limit = target.deadline.or(target.max_latency).map(|limit| Rule::Y(limit.0, format!("Target: {limit}")));
    let room = Series::new("Where it dies")
        .look(6)
        .points(Style::Dashed, all(forecast).map(|it| (f64::from(it.month), it.result.memory.limit.0)));
    vec![
        chart("cost", price, Unit::Usd, &|it| {
            let range = it.cost_range().or(band(it, |spread| spread.cost_usd));
            (if_done(it, it.result.cost_per_month_usd.unwrap_or(cost(&it.result))), range)
        }),
        chart("time", time, Unit::Time, &|it| {
            let time = it.result.outcome.works().then(|| wait(&it.result).0);
            (time, band(it, |spread| spread.latency_p99_s.or(spread.duration_s)))
        })
        .rules(limit),
        chart("memory", "Memory of the fullest VM", Unit::Size, &|it| {
            (Some(it.result.memory.needed.0), band(it, |spread| spread.memory_needed_bytes))
        })
        .with(room),
        chart("workers", "Workers at the peak", Unit::Count, &|it| {
            (Some(it.result.workers_peak.into()), band(it, |spread| spread.workers_peak))
        }),
    ]
}
