//! What Dataflow tells about real runs: their descriptions, metrics and messages.

mod failure;
mod job;
mod json;
mod launch;
mod messages;
mod metrics;
pub(crate) mod options;
mod run;

pub(crate) use job::Job;
pub(crate) use json::Json;
pub(crate) use launch::Launch;
pub(crate) use messages::Messages;
pub(crate) use metrics::Metrics;
pub(crate) use run::{RealRun, STREAMING_DURATION, placeholder_steps};

use std::cmp::Reverse;

use dfsim_core::Seconds;
use jiff::Timestamp;

use crate::Error;
use json::between;

/// Each with the name of its file.
#[derive(Default)]
pub(crate) struct Exports<'a> {
    pub jobs: Vec<(&'a str, Job)>,
    pub metrics: Vec<(&'a str, Metrics)>,
    pub messages: Vec<(&'a str, Messages)>,
    pub launches: Vec<(&'a str, Launch)>,
}

/// How far a file's times may lie outside those of its job.
const SLACK: Seconds = Seconds(600.0);

impl<'a> Exports<'a> {
    /// Sorts the files into runs. The first is the one to build the scenario from: the newest of the fullest.
    pub(crate) fn into_runs(mut self, warnings: &mut Vec<String>) -> Result<Vec<RealRun<'a>>, Error> {
        self.jobs
            .sort_by_cached_key(|(file, job)| (Reverse((job.graph_size(), job.pool().is_some(), job.start())), *file));
        self.metrics.sort_by_key(|(file, metrics)| (Reverse(metrics.time), *file));
        self.messages.sort_by_key(|(file, messages)| (messages.start(), *file));

        let mut runs: Vec<RealRun> = Vec::new();
        for (file, job) in self.jobs {
            let mut earlier = runs.iter().filter_map(|run| Some((run.file, run.job.as_ref()?)));
            let kind = |job: &Job| (job.is_streaming(), job.sdk());
            if let Some((other, _)) = earlier.clone().find(|(_, other)| kind(other) != kind(&job)) {
                let message = format!("this job is of another pipeline than {other}; import one pipeline at a time");
                return Err(Error::new(file, message));
            }
            if !earlier.any(|(_, other)| other.id() == job.id()) {
                runs.push(RealRun { file, job: Some(job), ..RealRun::default() });
            }
        }
        if runs.is_empty() {
            let files = self.messages.iter().map(|(file, _)| *file).chain(self.metrics.iter().map(|(file, _)| *file));
            let files = files.chain(self.launches.iter().map(|(file, _)| *file));
            runs.extend(files.take(1).map(|file| RealRun { file, ..RealRun::default() }));
        }

        if let Some(first) = runs.first_mut() {
            first.launches = self.launches.into_iter().map(|(_, launch)| launch).collect();
        }

        let left_out = |file| format!("{file} is left out: by its times, it is of another run.");
        for (file, messages) in self.messages {
            match nearest(&mut runs, messages.start()).filter(|run| distance(run, messages.start()) <= SLACK) {
                Some(run) => run.messages = std::mem::take(&mut run.messages).and(messages),
                None => warnings.push(left_out(file)),
            }
        }
        let only_pair = runs.len() == 1 && self.metrics.len() == 1;
        for (file, metrics) in self.metrics {
            match nearest(&mut runs, metrics.time).filter(|run| run.metrics.is_none()) {
                Some(run) if distance(run, metrics.time) <= SLACK => run.metrics = Some(metrics),
                // They may bear the time at which they were exported.
                Some(run) if only_pair && metrics.time > run.end() && run.end().is_some() => {
                    warnings.push(format!("{file} is dated after the job's end. Check that it is of that job."));
                    run.metrics = Some(metrics);
                }
                _ => warnings.push(left_out(file)),
            }
        }
        Ok(runs)
    }
}

/// How long before or after the run the time lies; zero where that is not known.
fn distance(run: &RealRun, time: Option<Timestamp>) -> Seconds {
    let gap = |from: Option<_>, to: Option<_>| from.zip(to).map_or(Seconds::ZERO, |(from, to)| between(from, to));
    gap(time, run.start()).max(gap(run.end(), time)).max(Seconds::ZERO)
}

/// Of runs that overlap, the one that starts or ends nearest.
fn nearest<'r, 'a>(runs: &'r mut [RealRun<'a>], time: Option<Timestamp>) -> Option<&'r mut RealRun<'a>> {
    let edge = |run: &RealRun| {
        let edges = [run.start(), run.end()].into_iter().flatten().zip(time.into_iter().cycle());
        edges.map(|(edge, time)| edge.as_millisecond().abs_diff(time.as_millisecond())).min()
    };
    runs.iter_mut().min_by_key(|run| (distance(run, time).0 as u64, edge(run)))
}
