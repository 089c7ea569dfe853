//! Several jobs together: who misses, who starves whom, and the quota to ask for.

use dfsim_core::Seconds;
use dfsim_study::fleet::{Fleet, HeldBack, Member, Moment, SharedService};

use super::{figures, pool};
use crate::chart::{Axis, Bar, Chart, Point, Rule, Series, Style, Unit};
use crate::document::{Block, Document, Table, Tone, Verdict};
use crate::text::{count, number, percent, rate, shorten, usd};
use crate::words::message;

pub(super) const CHARTS: [&str; 4] = ["vcpus", "service-limits", "service-rates", "bill"];

/// More series than this cannot be told apart.
const MOST_SERIES: usize = 6;
const MOST_ROWS: usize = 40;

pub fn fleet(fleet: &Fleet) -> Document {
    let mut document = Document::new("dfsim fleet", verdict(fleet));
    let mut jobs: Vec<_> = fleet.jobs.iter().collect();
    jobs.sort_by_key(|job| job.misses.is_empty());
    let rows = jobs.iter().map(|job| {
        let [together, alone] = [&job.result, &job.alone].map(|run| {
            let [time, ..] = figures(run, None);
            if run.streaming.is_some() && run.outcome.works() { format!("p99 {time}") } else { time }
        });
        let starts = match job.starts[..] {
            [start] => start.to_string(),
            _ => count(job.starts.len() as f64, "run"),
        };
        let target = if job.misses.is_empty() { "met" } else { "MISS" };
        let month = monthly(job);
        let cells = [
            starts,
            number(job.result.vcpus_peak.into()),
            together,
            alone,
            usd(month),
            percent(month / fleet.cost_per_month_usd.max(1e-12)),
        ];
        [shorten(&job.name, 40)].into_iter().chain(cells).chain([target.into()]).collect()
    });
    let head = ["Job", "Starts", "vCPUs", "Together", "Alone", "A month", "Of the bill", "Target"];
    document.blocks.push(Block::Table(Table::new(head, rows).at_most(MOST_ROWS)));

    let missing = jobs.iter().flat_map(|job| job.misses.iter().map(|miss| format!("{} {}.", job.name, message(miss))));
    document.section("What misses", [Block::List(missing.take(MOST_ROWS).collect())]);
    let held = jobs.iter().flat_map(|job| job.held_back.iter().map(|held| held_back(fleet, job, held)));
    document.section("Who starves whom", [Block::List(held.take(MOST_ROWS).collect())]);
    let at_risk = jobs.iter().filter(|job| job.misses.is_empty());
    let at_risk =
        at_risk.filter_map(|job| Some(format!("{} {}.", job.name, message(job.misses_on_a_slow_day.first()?))));
    document.section("On a slow day", [Block::List(at_risk.take(MOST_ROWS).collect())]);
    let services = fleet.services.iter().map(|shared| {
        let (load, share) = (peak(shared, |it| it.elements_per_s), peak(shared, |it| it.share));
        let share = if share > 0.0 { percent(share) } else { "no limit".into() };
        vec![
            shorten(&shared.service.name, 40),
            number(shared.callers.len() as f64),
            rate(load),
            share,
            shared.throttled.to_string(),
        ]
    });
    let services = Table::new(["Service", "Jobs", "Peak elements", "Of its limit", "Throttled for"], services);
    document.section("Services", [Block::Table(services.at_most(MOST_ROWS))]);
    document.blocks.push(Block::Charts(charts(fleet)));
    document
}

fn monthly(job: &Member) -> f64 {
    job.result.cost_per_month_usd.unwrap_or_default()
}

fn peak(shared: &SharedService, figure: fn(&dfsim_core::ServiceLoad) -> f64) -> f64 {
    shared.loads.iter().map(figure).fold(0.0, f64::max)
}

fn verdict(fleet: &Fleet) -> Verdict {
    let missing = fleet.jobs.iter().filter(|job| !job.misses.is_empty()).count();
    let figures =
        format!("{} at the peak, for {} a month", count(fleet.vcpus_peak, "vCPU"), usd(fleet.cost_per_month_usd));
    let all = count(fleet.jobs.len() as f64, "job");
    let (tone, headline) = match missing {
        0 if fleet.jobs.iter().any(|job| !job.misses_on_a_slow_day.is_empty()) => {
            (Tone::Warning, format!("The fleet of {all} meets its targets, but not on a slow day: {figures}."))
        }
        0 => (Tone::Good, format!("The fleet of {all} meets its targets: {figures}.")),
        1 => (Tone::Bad, format!("1 of {all} misses its target: {figures}.")),
        _ => (Tone::Bad, format!("{missing} of {all} miss their targets: {figures}.")),
    };
    let [wanted, ask] = [fleet.vcpus_wanted, fleet.quota_to_ask].map(|vcpus| number(vcpus.into()));
    let margin = if ask == wanted { String::new() } else { format!(", and {ask} on a slow day") };
    let quota = match fleet.max_vcpus {
        Some(quota) if quota >= fleet.quota_to_ask => format!("The quota of {} is enough", count(quota, "vCPU")),
        _ => format!("Ask for a quota of {}", count(fleet.quota_to_ask, "vCPU")),
    };
    let mut details = vec![format!("{quota}: with no limit, the jobs take {wanted}{margin}.")];
    if fleet.regions.len() > 1 {
        let regions = Vec::from_iter(fleet.regions.iter().map(String::as_str)).join(", ");
        details[0] =
            format!("The jobs run in {regions}, and each region has its own quota. For that, run a fleet for each.");
    }
    if fleet.jobs.iter().any(|job| job.held_back.iter().any(|held| held.service.is_some())) {
        details.push("Throttled pools do not grow, so they may take more once their services have room.".into());
    }
    let length = fleet.timeline.last().map_or(Seconds::ZERO, |moment| moment.at);
    let streams = fleet
        .jobs
        .iter()
        .any(|job| job.result.streaming.is_some())
        .then(|| format!("the streams' {length} of traffic"));
    let batches = fleet.jobs.iter().any(|job| job.result.streaming.is_none()).then(|| "each day's batch runs".into());
    details
        .push(format!("The month repeats {}.", streams.into_iter().chain(batches).collect::<Vec<_>>().join(", and ")));
    Verdict { tone, headline, details }
}

fn held_back(fleet: &Fleet, job: &Member, HeldBack { service, by }: &HeldBack) -> String {
    let others = by.iter().map(|&other| fleet.jobs[other].name.as_str()).collect::<Vec<_>>().join(", ");
    match service {
        Some(service) => format!("{} is throttled at {service}, whose limit goes to {others} too.", job.name),
        None if others.is_empty() => {
            format!("{} needs more than the quota: alone it has {}.", job.name, pool(&job.alone, None))
        }
        None => format!("{} is short of workers, since the quota goes to {others} too.", job.name),
    }
}

fn charts(fleet: &Fleet) -> Vec<Chart> {
    let time = || Axis::new("Time since the fleet's day began", Unit::Time);
    let mut largest: Vec<_> = (0..fleet.jobs.len()).collect();
    largest.sort_by(|&a, &b| monthly(&fleet.jobs[b]).total_cmp(&monthly(&fleet.jobs[a])));
    let (named, rest) = largest.split_at(if largest.len() > MOST_SERIES { MOST_SERIES - 1 } else { largest.len() });
    let area = |name: String, jobs: &[usize]| {
        let point = |moment: &Moment| (moment.at.0, jobs.iter().map(|&job| f64::from(moment.vcpus[job])).sum());
        Series::new(name).points(Style::Area, fleet.timeline.iter().map(point))
    };
    let quota = fleet.max_vcpus.map(|quota| Rule::Y(quota.into(), format!("Quota: {}", number(quota.into()))));
    let vcpus = Chart::new("vcpus", "vCPUs over time, by job", time(), Axis::new("vCPUs", Unit::Count))
        .note("The most that the fleet holds in each stretch, workers that are starting included.")
        .with_all(named.iter().map(|&job| area(shorten(&fleet.jobs[job].name, 32), &[job])))
        .with_all((!rest.is_empty()).then(|| area(count(rest.len() as f64, "other job"), rest)))
        .rules(quota);

    let services = |name, title, y: Axis, limited: bool, figure: fn(&dfsim_core::ServiceLoad) -> f64| {
        let mut shown: Vec<_> =
            fleet.services.iter().filter(|it| (peak(it, |load| load.share) > 0.0) == limited).collect();
        shown.sort_by(|a, b| peak(b, figure).total_cmp(&peak(a, figure)));
        let line = |shared: &&SharedService| {
            let points =
                shared.loads.iter().map(|load| Point::new(load.at.0, figure(load)).note(rate(load.elements_per_s)));
            Series::new(shorten(&shared.service.name, 32)).line(points)
        };
        let left = if shown.len() > MOST_SERIES {
            format!(" The busiest {MOST_SERIES} of {}.", shown.len())
        } else {
            String::new()
        };
        let chart = Chart::new(name, title, time(), y)
            .note(format!("What gets through from all jobs, as the mean of each stretch.{left}"));
        let chart = chart
            .with_all(shown.iter().take(MOST_SERIES).map(line))
            .rules(limited.then(|| Rule::Y(1.0, "Limit".into())));
        (!shown.is_empty()).then_some(chart)
    };
    let limited =
        services("service-limits", "Load on each service", Axis::new("Share of its limit", Unit::Share), true, |it| {
            it.share
        });
    let unlimited =
        services("service-rates", "Load on services with no limit", Axis::new("Load", Unit::Rate), false, |it| {
            it.elements_per_s
        });

    let dearest = || largest.iter().take(20).map(|&job| &fleet.jobs[job]);
    let bars = dearest().enumerate().map(|(row, job)| Bar::new(row, 0.0, monthly(job)).label(usd(monthly(job))));
    let names = Axis::names("", dearest().map(|job| shorten(&job.name, 32)));
    let bill = Chart::new("bill", "The bill, by job", Axis::new("Cost a month", Unit::Usd), names)
        .note(if largest.len() > 20 { format!("The dearest 20 of {}.", largest.len()) } else { String::new() })
        .with(Series::new("").bars(bars));
    [Some(vcpus), limited, unlimited, Some(bill)].into_iter().flatten().collect()
}
