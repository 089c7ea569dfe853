//! One simulation of a fleet. Jobs that share nothing are simulated apart, on as many cores as there are.

use std::collections::{BTreeMap, HashMap};

use dfsim_core::{Detail, Kind, Mode, Run, Seconds, ServiceLoad, Submission, simulate_together};
use dfsim_scenario::{Error, Target};
use rayon::prelude::*;

use super::{Entry, whole_days};
use crate::Progress;
use crate::target::{shortfall, wait};

/// Times that the fleet is run for longer, because a batch run of its first day outlasted it.
const EXTENSIONS: usize = 1;
/// Of all jobs together.
const MOST_RUNS: usize = 20_000;

pub(super) struct Day {
    /// By job, and then by start.
    pub(super) runs: Vec<Vec<Run>>,
    spans: Vec<Vec<(Seconds, Seconds)>>,
    /// Each change in the vCPUs that a job holds, in order of time: when, which job, and by how many.
    pub(super) changes: Vec<(Seconds, usize, i64)>,
    pub(super) services: BTreeMap<String, Vec<ServiceLoad>>,
    peak: u32,
}

impl Day {
    pub(super) fn new(entries: &[Entry], quota: Option<u32>, progress: &dyn Progress) -> Result<Self, Error> {
        let end = |entry: &Entry, length| {
            entry.starts_until(Seconds::DAY).take(MOST_RUNS).last().unwrap_or_default() + length
        };
        let (streams, batches): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.job.is_streaming());
        let traffic = streams.iter().map(|it| end(it, it.job.duration())).fold(Seconds::ZERO, Seconds::max);
        if batches.is_empty() {
            return Self::lasting(traffic, entries, quota, progress);
        }
        // Whole days, and as many as the first day's runs reach into, since they then meet the next day's.
        let mut last = batches.iter().map(|it| end(it, it.alone.duration)).fold(traffic, Seconds::max);
        let mut extensions = 0..EXTENSIONS;
        loop {
            let length = whole_days(last);
            let day = Self::lasting(length, entries, quota, progress)?;
            let batches = entries.iter().zip(&day.spans).filter(|(entry, _)| !entry.job.is_streaming());
            let first_day = batches.flat_map(|(_, spans)| spans).filter(|(start, _)| *start < Seconds::DAY);
            last = first_day.map(|&(_, end)| end).fold(Seconds::ZERO, Seconds::max);
            if last <= length || extensions.next().is_none() {
                return Ok(day);
            }
        }
    }

    fn lasting(length: Seconds, entries: &[Entry], quota: Option<u32>, progress: &dyn Progress) -> Result<Self, Error> {
        if entries.iter().flat_map(|entry| entry.starts_until(length)).nth(MOST_RUNS).is_some() {
            return Err(Error::new(format!("the fleet has more runs in its {length} than the limit of 20,000")));
        }
        let groups = if quota.is_some() { vec![(0..entries.len()).collect()] } else { sharing_services(entries) };
        let simulate = |group: Vec<usize>| {
            let submitted: Vec<_> = group
                .iter()
                .flat_map(|&place| entries[place].starts_until(length).map(move |at| (place, at)))
                .collect();
            let submission = |&(place, at): &(usize, Seconds)| {
                let mut job = entries[place].job.clone();
                if let Mode::Streaming { duration } = job.mode {
                    job.mode = Mode::Streaming { duration: length - at };
                    for step in &mut job.steps {
                        if let Kind::Stream(stream) = &mut step.kind {
                            stream.traffic = stream.traffic.repeated(duration, length - at);
                        }
                    }
                }
                Submission { job, at }
            };
            let together = simulate_together(submitted.iter().map(submission).collect(), quota, Detail::NONE);
            group.iter().for_each(|_| progress.advance());
            together.map(|together| (submitted, together))
        };
        let (runs, spans) = (vec![Vec::new(); entries.len()], vec![Vec::new(); entries.len()]);
        let mut day = Self { runs, spans, changes: Vec::new(), services: BTreeMap::new(), peak: 0 };
        for simulated in groups.into_par_iter().with_max_len(1).map(simulate).collect::<Vec<_>>() {
            let (submitted, together) =
                simulated.map_err(|refusal| Error::new(format!("over the fleet's {length}, {refusal}")))?;
            for (((place, at), run), held) in submitted.into_iter().zip(together.runs).zip(together.vcpus) {
                let changes =
                    held.windows(2).map(|pair| (pair[1].0, place, i64::from(pair[1].1) - i64::from(pair[0].1)));
                day.changes.extend(changes);
                day.spans[place].push((at, at + run.duration));
                day.runs[place].push(run);
            }
            day.services.extend(together.services);
        }
        // What one job gives back at a moment, another can have at that moment.
        day.changes.sort_by(|a, b| a.0.0.total_cmp(&b.0.0).then(a.2.cmp(&b.2)));
        let totals = day.changes.iter().scan(0, |total, &(.., change)| {
            *total += change;
            Some(*total)
        });
        day.peak = totals.max().unwrap_or(0) as u32;
        Ok(day)
    }

    pub(super) fn vcpus_peak(&self) -> u32 {
        self.peak
    }

    pub(super) fn length(&self) -> Seconds {
        self.spans.iter().flatten().map(|&(_, end)| end).fold(Seconds::ZERO, Seconds::max)
    }

    /// The run that is furthest from the job's target, or else slowest.
    pub(super) fn worst(&self, place: usize, target: &Target) -> &Run {
        let order = |a: &&Run, b: &&Run| {
            shortfall(target, a).total_cmp(&shortfall(target, b)).then(wait(a).0.total_cmp(&wait(b).0))
        };
        self.runs[place].iter().max_by(order).expect("a job runs at least once")
    }

    /// About the vCPU time that one job holds while another runs, or at least when that starts.
    pub(super) fn vcpu_time_beside(&self, holder: usize, other: usize) -> f64 {
        let beside = |(&(from, to), run): (&(Seconds, Seconds), &Run)| {
            let overlaps = self.spans[other].iter().filter(|&&(start, end)| start < to && from <= end);
            let time: f64 = overlaps.map(|&(start, end)| (end.min(to) - start.max(from)).0.max(1.0)).sum();
            time * f64::from(run.vcpus_peak)
        };
        self.spans[holder].iter().zip(&self.runs[holder]).map(beside).sum()
    }
}

/// The jobs in groups, so that no two groups call a service of one name. Each group keeps the jobs' order.
fn sharing_services(entries: &[Entry]) -> Vec<Vec<usize>> {
    let (mut group, mut first): (Vec<_>, _) = ((0..entries.len()).collect(), HashMap::new());
    for (place, entry) in entries.iter().enumerate() {
        for service in &entry.job.services {
            let (own, other) = (group[place], group[*first.entry(&service.name).or_insert(place)]);
            group.iter_mut().filter(|it| **it == own).for_each(|it| *it = other);
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    group.into_iter().enumerate().for_each(|(place, group)| groups.entry(group).or_default().push(place));
    groups.into_values().collect()
}
