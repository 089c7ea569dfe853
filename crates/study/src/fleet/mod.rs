//! Several jobs on one clock: what they do to each other through the services and the vCPU quota that they share.

mod day;
mod timeline;

use std::collections::{BTreeSet, HashMap};

use dfsim_core::{Detail, Job, Mode, Run, Seconds, Service, ServiceLoad};
use dfsim_scenario::{Error, Scenario, Target};
use rayon::prelude::*;

use crate::Progress;
use crate::compare::distinct_names;
use crate::doubts::{is_ideal, on_a_slow_day};
use crate::target::{Figure, Goal, Verdict, misses, shortfall, wait, worst_backlog};
use day::Day;
pub use timeline::Moment;

/// A job is held back if it takes this many times as long as it would otherwise.
const SLOWER: f64 = 1.15;
/// Of the jobs that hold another back, those that are named.
const MOST_NAMED: usize = 3;

#[derive(Clone, Debug)]
pub struct Fleet {
    pub jobs: Vec<Member>,
    pub max_vcpus: Option<u32>,
    /// The figures of vCPUs are sums over them.
    pub regions: BTreeSet<String>,
    pub vcpus_peak: u32,
    /// The peak with no quota, and the higher of that and the same on a slow day.
    pub vcpus_wanted: u32,
    pub quota_to_ask: u32,
    pub cost_per_month_usd: f64,
    pub services: Vec<SharedService>,
    pub timeline: Vec<Moment>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub file: String,
    pub name: String,
    /// On the first day.
    pub starts: Vec<Seconds>,
    /// Its worst run, with the monthly cost of them all.
    pub result: Run,
    pub misses: Vec<Verdict>,
    pub alone: Run,
    /// With no quota, and the day and the model's error both at the slow end of their ranges.
    pub misses_on_a_slow_day: Vec<Verdict>,
    pub held_back: Vec<HeldBack>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeldBack {
    /// None for the vCPU quota.
    pub service: Option<String>,
    /// Places in `jobs`, those that take most first.
    pub by: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct SharedService {
    pub service: Service,
    /// Places in `jobs`.
    pub callers: Vec<usize>,
    pub throttled: Seconds,
    /// One for each moment of the timeline: the mean since the one before.
    pub loads: Vec<ServiceLoad>,
}

/// A job, and when it is submitted.
#[derive(Clone)]
struct Entry {
    job: Job,
    target: Target,
    /// They repeat `every` so long.
    starts: Vec<Seconds>,
    every: Seconds,
    alone: Run,
}

/// Each scenario comes with its file's path. When several jobs start at once, the earlier in the list gets its vCPUs first.
pub fn fleet(
    scenarios: &[(String, Scenario)],
    max_vcpus: Option<u32>,
    progress: &dyn Progress,
) -> Result<Fleet, Error> {
    let wholes = scenarios.iter().map(|(_, scenario)| scenario.whole()).collect::<Result<Vec<_>, _>>()?;
    check_services(scenarios)?;
    if max_vcpus.is_some() {
        check_regions(scenarios)?;
    }
    progress.expect(scenarios.len() * 4);
    let entries: Vec<_> = wholes.par_iter().map(|scenario| entry(scenario, progress)).collect();
    let entries = entries.into_iter().collect::<Result<Vec<_>, _>>()?;
    let slowed = |(entry, scenario): (&Entry, &Scenario)| match is_ideal(scenario) {
        true => entry.clone(),
        false => Entry { job: on_a_slow_day(entry.job.clone()), ..entry.clone() },
    };
    let slowed: Vec<_> = entries.iter().zip(&wholes).map(slowed).collect();
    let (free, slow) = rayon::join(|| Day::new(&entries, None, progress), || Day::new(&slowed, None, progress));
    let (free, slow) = (free?, slow?);
    let limited =
        max_vcpus.filter(|&quota| quota < free.vcpus_peak()).map(|quota| Day::new(&entries, Some(quota), progress));
    let limited = limited.transpose()?;
    let day = limited.as_ref().unwrap_or(&free);

    let member = |(place, name): (usize, String)| {
        let (entry, mut result) = (&entries[place], day.worst(place, &entries[place].target).clone());
        result.cost_per_month_usd = Some(monthly(entry, &day.runs[place]));
        result.assumptions.clone_from(&entry.alone.assumptions);
        let mut missed = misses(&entry.target, &result);
        // A file's `max_vcpus` is the project's quota, so with no other it is held against the whole fleet.
        if let Some(limit) = entry.target.max_vcpus.filter(|&limit| max_vcpus.is_none() && limit < day.vcpus_peak()) {
            missed.retain(|miss| miss.goal != Goal::MaxVcpus);
            missed.push(Verdict {
                goal: Goal::MaxVcpus,
                met: false,
                figure: Figure::FleetVcpus { is: day.vcpus_peak(), limit },
            });
        }
        Member {
            file: scenarios[place].0.clone(),
            name,
            starts: entry.starts_until(Seconds::DAY).collect(),
            misses: missed,
            result,
            alone: entry.alone.clone(),
            misses_on_a_slow_day: misses(&entry.target, slow.worst(place, &entry.target)),
            held_back: held_back(place, &entries, &free, day),
        }
    };
    let jobs: Vec<_> = distinct_names(scenarios).into_iter().enumerate().map(member).collect();
    let timeline = timeline::moments(day);
    Ok(Fleet {
        max_vcpus,
        regions: scenarios.iter().map(|(_, scenario)| scenario.region()).collect(),
        vcpus_peak: day.vcpus_peak(),
        vcpus_wanted: free.vcpus_peak(),
        quota_to_ask: free.vcpus_peak().max(slow.vcpus_peak()),
        cost_per_month_usd: jobs.iter().filter_map(|job| job.result.cost_per_month_usd).sum(),
        services: day
            .services
            .iter()
            .map(|(name, loads)| shared(name, timeline::means(loads, &timeline), &entries, day))
            .collect(),
        jobs,
        timeline,
    })
}

fn entry(scenario: &Scenario, progress: &dyn Progress) -> Result<Entry, Error> {
    let (job, mut starts, alone) = (scenario.job()?, scenario.starts_at()?, scenario.simulate(Detail::NONE)?);
    progress.advance();
    let refuse = |message: &str, help: &str| Err(scenario.error_at("job.starts_at", message).with_help(help));
    let every = match (job.mode, starts.len()) {
        (Mode::Streaming { .. }, 2..) => return refuse("a streaming job starts once", "give one time"),
        (Mode::Streaming { .. }, _) => Seconds::INFINITY,
        (Mode::Batch { runs_per_day: Some(runs) }, ..2) => Seconds::DAY / runs,
        (Mode::Batch { runs_per_day: Some(runs) }, count) if runs != count as f64 => {
            return refuse("`runs_per_day` is not the number of start times", "list them all, or give only the first");
        }
        (Mode::Batch { .. }, _) => whole_days(alone.duration),
    };
    if starts
        .last()
        .is_some_and(|&last| last >= if every.0.is_finite() { every.max(Seconds::DAY) } else { Seconds::DAY })
    {
        return refuse("this start is past the fleet's first day", "give a time of day, or a lower `runs_per_day`");
    }
    starts.extend(starts.is_empty().then_some(Seconds::ZERO));
    // The day repeats, so a job that runs every hour from 05:00 also runs at 00:00.
    starts.iter_mut().for_each(|start| start.0 %= every.0);
    Ok(Entry { job, target: scenario.target(), starts, every, alone })
}

fn whole_days(time: Seconds) -> Seconds {
    Seconds::DAY * (time / Seconds::DAY).ceil().max(1.0)
}

impl Entry {
    /// Those before `end`, and the first ones whenever they are.
    fn starts_until(&self, end: Seconds) -> impl Iterator<Item = Seconds> {
        let turns = (1..).map(|turn| self.every * f64::from(turn));
        let later = turns.flat_map(|turn| self.starts.iter().map(move |&start| start + turn));
        self.starts.iter().copied().chain(later.take_while(move |&start| start < end * (1.0 - 1e-9)))
    }
}

/// A quota of vCPUs is a region's.
fn check_regions(scenarios: &[(String, Scenario)]) -> Result<(), Error> {
    let Some(((first, own), others)) = scenarios.split_first() else { return Ok(()) };
    let Some((file, other)) = others.iter().find(|(_, other)| other.region() != own.region()) else { return Ok(()) };
    let why = format!(
        "{file} runs in {} and {first} in {}, and each region has a quota of its own",
        other.region(),
        own.region()
    );
    Err(other
        .error_at("region", why)
        .with_help("run a fleet for each region, or give all the jobs one with `--set region=NAME`"))
}

/// A service of one name has one set of limits. Its latency and its callers' backoff are each job's own.
fn check_services(scenarios: &[(String, Scenario)]) -> Result<(), Error> {
    let limits =
        |it: &Service| (it.elements_per_s, it.bytes_per_s, it.calls_per_s, it.max_connections, it.quota_window);
    let mut first = HashMap::new();
    for (file, scenario) in scenarios {
        for service in scenario.job()?.services {
            let (other, known) = first.entry(service.name.to_lowercase()).or_insert((file, service.clone()));
            let path = crate::changes::service_path(&service, "rate_limit");
            if known.name != service.name {
                let error =
                    scenario.error_at(&path, format!("the service `{}` is `{}` in {other}", service.name, known.name));
                return Err(
                    error.with_help("spell it the same in both, or give it another name if it is another service")
                );
            }
            if limits(known) != limits(&service) {
                let error =
                    scenario.error_at(&path, format!("the service `{}` has other limits in {other}", service.name));
                return Err(
                    error.with_help("give it the same limits in both, or another name if it is another service")
                );
            }
        }
    }
    Ok(())
}

fn monthly(entry: &Entry, runs: &[Run]) -> f64 {
    let month = |run: &Run| run.cost_usd.total * entry.starts.len() as f64 * (Seconds::MONTH / entry.every);
    runs.iter().map(|run| run.cost_per_month_usd.unwrap_or(month(run))).sum::<f64>() / runs.len() as f64
}

/// By experiment: the job alone, among the others with no quota, and under the quota.
fn held_back(place: usize, entries: &[Entry], free: &Day, day: &Day) -> Vec<HeldBack> {
    let (entry, target) = (&entries[place], &entries[place].target);
    let is_worse = |run: &Run, base: &Run| {
        let is_slower = wait(run) > wait(base) * SLOWER + Seconds(1.0)
            || worst_backlog(run) > worst_backlog(base) * SLOWER + Seconds::MINUTE;
        is_slower || shortfall(target, run) > shortfall(target, base) + SLOWER.ln()
    };
    let others = |share: &dyn Fn(usize) -> f64| {
        let mut others: Vec<_> =
            (0..entries.len()).filter(|&other| other != place).map(|other| (other, share(other))).collect();
        others.sort_by(|a, b| b.1.total_cmp(&a.1));
        others.into_iter().take_while(|&(_, share)| share > 0.0).take(MOST_NAMED).map(|(other, _)| other).collect()
    };
    let among_others = free.worst(place, target);
    let throttling = among_others
        .services
        .iter()
        .filter(|(_, it)| it.throttled > Seconds::ZERO && is_worse(among_others, &entry.alone));
    let by_service = throttling.map(|(name, _)| {
        let load = |other: usize| entries[other].alone.services.get(name).map_or(0.0, |it| it.peak_elements_per_s);
        let overlaps = |other| free.vcpu_time_beside(other, place) > 0.0;
        HeldBack { service: Some(name.clone()), by: others(&|other| if overlaps(other) { load(other) } else { 0.0 }) }
    });
    let by_quota = is_worse(day.worst(place, target), among_others)
        .then(|| HeldBack { service: None, by: others(&|other| day.vcpu_time_beside(other, place)) });
    by_service.filter(|it| !it.by.is_empty()).chain(by_quota).collect()
}

fn shared(name: &str, loads: Vec<ServiceLoad>, entries: &[Entry], day: &Day) -> SharedService {
    let own = |place: usize| entries[place].job.services.iter().find(|service| service.name == name);
    let callers: Vec<_> = (0..entries.len()).filter(|&place| own(place).is_some()).collect();
    let seen = callers.iter().flat_map(|&place| &day.runs[place]).filter_map(|run| run.services.get(name));
    SharedService {
        service: own(callers[0]).expect("a caller names it").clone(),
        throttled: seen.map(|it| it.throttled).fold(Seconds::ZERO, Seconds::max),
        callers,
        loads,
    }
}
