//! One real run, from whichever of its files there are.

use dfsim_core::{Sdk, Seconds};
use jiff::Timestamp;

use super::json::between;
use super::{Job, Launch, Messages, Metrics, options};
use crate::draft::{Draft, Kind, Observed, Step, Value};
use crate::graph::Graph;
use crate::guess;
use crate::matching::Simulated;

#[derive(Default)]
pub(crate) struct RealRun<'a> {
    /// The file that stands for the run in messages.
    pub file: &'a str,
    pub(super) job: Option<Job>,
    pub(super) metrics: Option<Metrics>,
    pub(super) messages: Messages,
    pub(super) launches: Vec<Launch>,
}

impl RealRun<'_> {
    pub(super) fn start(&self) -> Option<Timestamp> {
        self.job.as_ref().and_then(Job::start).or(self.messages.start().filter(|_| self.messages.reach_the_start()))
    }

    pub(super) fn end(&self) -> Option<Timestamp> {
        match &self.job {
            Some(job) => job.end(),
            None => self.messages.time_of("Worker pool stopped"),
        }
    }

    fn succeeded(&self) -> bool {
        self.job.as_ref().map_or(self.messages.succeeded, |job| job.state() == "DONE")
    }

    pub(crate) fn sdk(&self) -> Option<Sdk> {
        let launched = || self.launches.iter().find_map(|launch| launch.sdk);
        self.job.as_ref().and_then(Job::sdk).or(self.messages.failure.sdk).or(self.messages.sdk).or_else(launched)
    }

    pub(crate) fn graph(&self) -> Option<Graph> {
        self.job.as_ref().and_then(Job::graph).or_else(|| self.messages.graph())
    }

    /// Whether its graph comes from a description of the job.
    pub(crate) fn has_full_graph(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.graph_size() > 0)
    }

    /// The names of the transforms in each of Dataflow's own stages.
    pub(crate) fn stages(&self) -> Vec<Vec<String>> {
        let described = self.job.as_ref().map(Job::stages).filter(|stages| !stages.is_empty());
        described.unwrap_or_else(|| self.messages.stages())
    }

    /// Gives the draft, which has its steps, everything that this run tells.
    pub(crate) fn describe(&self, draft: &mut Draft) {
        if let Some(job) = &self.job {
            draft.name = Some(job.get("name").text().to_owned()).filter(|name| !name.is_empty());
            draft.streaming |= job.is_streaming();
            if let Some(version) = job.sdk_version() {
                draft.job.state("sdk_version", &*version);
            }
        }
        draft.streaming |= self.metrics.as_ref().is_some_and(|it| it.total("TotalStreamingDataProcessed").is_some());
        let mut launched = self.launches.iter().flat_map(|launch| &launch.options);
        draft.streaming |=
            launched.any(|(name, value)| ["streaming", "enable_streaming_engine"].contains(name) && value == "true");
        if draft.streaming {
            guess::unbound_reads(&mut draft.steps);
        }
        draft.options = options::of(self, draft);
        draft.warnings.extend(
            self.launches
                .iter()
                .flat_map(|launch| &launch.warnings)
                .map(|warning| format!("Of the launch: {warning}.")),
        );
        self.time_the_pool(draft);
        self.messages.failure.describe(draft);

        let lifetime = self.lifetime().filter(|_| draft.streaming);
        // The counts of a batch job that did not finish are not those of its input.
        let usable = if draft.streaming { lifetime.is_some() } else { !self.is_unfinished() };
        if let Some(metrics) = self.metrics.as_ref().filter(|_| usable)
            && !metrics.describe(&mut draft.steps, lifetime)
        {
            draft.warnings.push("The metrics count the elements of none of these steps.".into());
        }
        if !draft.streaming && self.is_unfinished() {
            let state = self.job.as_ref().map_or("failed", Job::state).to_lowercase();
            draft
                .warnings
                .push(format!("The job's state is {state:?}, not \"done\", so its times and counts are not used."));
        } else {
            let observed = self.observed(draft);
            draft.observed.extend(observed);
        }
    }

    /// Adds this as a further run of the draft's job, of which `first` is the run that made the draft.
    pub(crate) fn observe(&self, first: &Self, draft: &mut Draft) {
        let comparable = !draft.streaming && self.succeeded() && self.job.as_ref().and_then(Job::pool).is_some();
        let Some(mut observed) = self.observed(draft).filter(|_| comparable) else {
            let why = "a further run must be a finished batch job, described with --full";
            return draft.warnings.push(format!("{} is left out: {why}.", self.file));
        };
        let own = options::of(self, draft);
        for (option, entry) in own.iter().filter(|(option, entry)| draft.options.get(option) != Some(&entry.value)) {
            observed.set.state(option, entry.value.clone());
        }
        // Empty text takes an option out.
        draft
            .options
            .iter()
            .filter(|(option, _)| own.get(option).is_none())
            .for_each(|(it, _)| observed.set.state(it, ""));
        let read = |run: &Self| run.metrics.as_ref()?.elements_read(&draft.steps);
        match read(self).zip(read(first)) {
            Some((own, first)) if own != first => observed.set.state("job.scale", Value::Number(own / first)),
            Some(_) => {}
            None => observed.note.push_str(" If its input was of another size, add `set.job.scale`."),
        }
        draft.observed.push(observed);
    }

    fn is_unfinished(&self) -> bool {
        self.job.as_ref().map_or(self.messages.failure.has_failed, |job| !matches!(job.state(), "" | "DONE"))
    }

    /// Makes the draft, which has its guesses, die as this run did.
    pub(crate) fn reproduce_failure(&self, draft: &mut Draft, run: &mut Simulated) {
        if !self.succeeded() {
            self.messages.failure.reproduce(draft, run);
        } else if self.messages.failure.is_told() {
            draft.warnings.push(
                "The job succeeded, but its log shows trouble on the way, whose retries are in its times.".into(),
            );
        }
    }

    /// From the first worker, or else the start, until the metrics were taken.
    fn lifetime(&self) -> Option<Seconds> {
        let from = self.messages.first_worker().or(self.start())?;
        Some(between(from, self.metrics.as_ref()?.time?)).filter(|lifetime| lifetime.0 > 0.0)
    }

    /// The job's own start-up and shutdown, in place of the model's.
    fn time_the_pool(&self, draft: &mut Draft) {
        let messages = &self.messages;
        let (up, ready) = (messages.first_worker(), messages.time_of("All workers have finished the startup"));
        let work_end = messages.time_of("Stopping worker pool").or(self.job.as_ref().and_then(Job::work_end));
        let end = self.end().filter(|_| !draft.streaming && !self.is_unfinished());
        for (constant, from, to, meaning) in [
            ("boot_time", self.start(), up, "until the real job's first VM was up"),
            ("harness_start_time", up, ready, "from then until its workers took work"),
            ("shutdown_time", work_end, end, "from the real job's last stage to its end"),
        ] {
            if let Some(span) = from.zip(to).map(|(from, to)| between(from, to)).filter(|span| span.0 >= 0.0) {
                draft.model.measure(constant, Seconds(span.0.round()), meaning);
            }
        }
    }

    fn observed(&self, draft: &Draft) -> Option<Observed> {
        let mut observed = Observed::default();
        let when = self.start().map(|start| start.strftime(" of %F at %R UTC").to_string());
        observed.note = format!("The run{}, for `dfsim calibrate`.", when.unwrap_or_default());
        let duration = self.start().zip(self.end()).map(|(start, end)| between(start, end));
        if let Some(duration) = duration.filter(|duration| duration.0 >= 1.0 && self.succeeded() && !draft.streaming) {
            observed.values.state("duration", Seconds(duration.0.round()));
        }
        if let Some(metrics) = &self.metrics {
            // A streaming job's totals are scaled to the time that the scenario covers.
            let scale = if draft.streaming { self.lifetime().map(|it| STREAMING_DURATION / it) } else { Some(1.0) };
            if let Some((vcpu_seconds, scale)) = metrics.total("TotalVcpuTime").zip(scale) {
                observed.values.state("vcpu_hours", Value::Number(vcpu_seconds * scale / Seconds::HOUR.0));
            }
            let names = self.job.as_ref().map(Job::names).unwrap_or_default();
            let times = metrics.wall_times(&draft.steps, &names).into_iter();
            observed.wall_time = times.filter_map(|(step, time)| Some((step, time * scale?))).collect();
            if draft.streaming {
                observed.note.push_str(&format!(" Totals are for {STREAMING_DURATION} of it."));
            }
        }
        let measured = !observed.values.is_empty() || !observed.wall_time.is_empty();
        if let Some(workers) = self.messages.peak_workers().filter(|_| measured) {
            observed.values.state("workers", Value::Count(workers));
        }
        measured.then_some(observed)
    }
}

/// What a streaming scenario covers when its traffic is steady.
pub(crate) const STREAMING_DURATION: Seconds = Seconds::HOUR;

/// Stands for a pipeline of which the files show nothing.
pub(crate) fn placeholder_steps() -> Vec<Step> {
    let read = Step { name: "Read".into(), kind: Kind::Read, ..Step::default() };
    vec![read, Step { name: "Work".into(), inputs: vec![0], ..Step::default() }]
}
