//! Which worker runs the job, where it shuffles, and the service's modes that depend on those.

use dfsim_core::Sdk;

use super::launch::Launch;
use crate::error::{Checked, Problem};
use crate::features::{
    AT_LEAST_ONCE, ENGINE_OFF, ENGINE_ON, ENGINE_UNITS, EXACTLY_ONCE, RUNNER_V2_OFF, RUNNER_V2_ON, split,
};
use crate::node::Node;
use crate::notes::Notes;
use crate::pipeline_option::PipelineOption::{AutoscalingAlgorithm, EnableStreamingEngine, FlexrsGoal, HarnessThreads};
use crate::words::Algorithm;

#[derive(Clone, Copy)]
pub(super) struct Runner {
    pub(super) v2: bool,
    /// Dataflow Shuffle in batch, Streaming Engine in streaming.
    pub(super) service_shuffle: bool,
}

impl<'a> Launch<'a> {
    pub(super) fn runner(&self, notes: &mut Notes) -> Checked<Runner> {
        let v2 = self.runner_v2(notes)?;
        let service_shuffle = if self.streaming { self.streaming_engine(v2, notes)? } else { self.dataflow_shuffle()? };
        Ok(Runner { v2, service_shuffle })
    }

    fn runner_v2(&self, notes: &mut Notes) -> Checked<bool> {
        let on = self.features.find(RUNNER_V2_ON);
        let only_java = !self.runs(Sdk::Python) && !self.runs(Sdk::Go);
        if self.sdk == Sdk::Python && self.older_than(45) && on.is_none() {
            notes.warn("Python before 2.45 may run on the legacy worker, but is modelled on Runner v2");
        }
        let Some(off) = self.features.find(RUNNER_V2_OFF) else {
            return Ok(on.is_some() || !only_java || !(self.streaming || self.older_than(54)));
        };
        let refused = |why: &str| Err(off.problem(format!("`{}` {why}", off.as_text())).help("take it out"));
        match on {
            Some(on) => refused(&format!("contradicts `{}`", on.as_text())),
            None if only_java => Ok(false),
            None => refused("is refused: Python, Go and multi-language pipelines run only on Runner v2"),
        }
    }

    fn streaming_engine(&self, runner_v2: bool, notes: &mut Notes) -> Checked<bool> {
        let switch = self.given.stated(EnableStreamingEngine);
        let asked = switch == Some(true) || self.features.find(ENGINE_ON).or(self.features.on(AT_LEAST_ONCE)).is_some();
        if let Some(off) = self.features.find(ENGINE_OFF).filter(|_| runner_v2 || asked) {
            let why = if runner_v2 { "Runner v2 cannot stream without it" } else { "another option switches it on" };
            return Err(off.problem(format!("`disable_streaming_engine` is refused: {why}")).help("take it out"));
        }
        if runner_v2 && !asked && (switch == Some(false) || self.sdk == Sdk::Java) {
            notes.warn(
                "streaming on Runner v2 always uses Streaming Engine, so `enable_streaming_engine` is taken as true",
            );
        }
        Ok(runner_v2 || asked)
    }

    pub(super) fn at_least_once(&self, notes: &mut Notes) -> Checked<bool> {
        let asked = self.features.on(AT_LEAST_ONCE).is_some();
        if let Some(other) = self.features.on(EXACTLY_ONCE).filter(|_| asked) {
            return Err(other
                .problem(format!("`{EXACTLY_ONCE}` does not go with `{AT_LEAST_ONCE}`"))
                .help("take one of them out"));
        }
        if asked && !self.streaming {
            notes.warn(format!("`{AT_LEAST_ONCE}` is for streaming jobs only, so it is ignored"));
        }
        Ok(asked && self.streaming)
    }

    /// Whether Streaming Engine is billed by its own compute units. Under Prime, those convert to Prime's.
    pub(super) fn engine_units(&self, runner: Runner, notes: &mut Notes) -> bool {
        let (asked, has_engine) = (self.features.on(ENGINE_UNITS).is_some(), self.streaming && runner.service_shuffle);
        if asked && !has_engine {
            notes.warn(format!("`{ENGINE_UNITS}` changes nothing: this job does not use Streaming Engine"));
        }
        has_engine && (asked || self.features.on(AT_LEAST_ONCE).is_some())
    }

    fn dataflow_shuffle(&self) -> Checked<bool> {
        let Some(entry) = self.features.find(&["shuffle_mode"]) else { return Ok(true) };
        match split(entry).1.to_lowercase().as_str() {
            "service" | "auto" => Ok(true),
            "appliance" => Ok(false),
            other => Err(Problem::unknown("shuffle_mode", other, ["service", "appliance"]).at(&entry.origin)),
        }
    }

    /// The option that turns FlexRS on, if one does.
    pub(super) fn flexrs(&self, runner: Runner, notes: &mut Notes) -> Checked<Option<&'a Node>> {
        let Some(goal) = self.given.get(FlexrsGoal).filter(|goal| goal.as_text().ends_with("COST_OPTIMIZED")) else {
            return Ok(None);
        };
        let conflicts = [
            (self.streaming, "a streaming job"),
            (
                self.given.stated(AutoscalingAlgorithm) == Some(Algorithm::None),
                "autoscaling_algorithm NONE; it always autoscales",
            ),
            (!runner.service_shuffle, "shuffle_mode=appliance; it needs Dataflow Shuffle"),
            (self.given.get("worker_zone").or(self.given.get("zone")).is_some(), "a zone"),
            (self.features.on("enable_prime").is_some(), "Dataflow Prime"),
        ];
        if let Some((_, what)) = conflicts.into_iter().find(|(conflict, _)| *conflict) {
            return Err(goal
                .problem(format!("FlexRS (`flexrs_goal`) does not go with {what}"))
                .help("take one of them out"));
        }
        notes.warn("a FlexRS job may wait up to 6 h before it starts, which only the range of its duration takes in");
        Ok(Some(*goal))
    }

    pub(super) fn thread_scaling(&self, runner: Runner, notes: &mut Notes) -> Checked<bool> {
        const NAME: &str = "enable_dynamic_thread_scaling";
        let Some(entry) = self.features.on(NAME) else { return Ok(false) };
        if self.streaming {
            notes.warn(format!("`{NAME}` is for batch jobs only, so it is ignored"));
            return Ok(false);
        }
        if let Some(threads) = self.given.get(HarnessThreads).filter(|n| n.as_number() > 0.0) {
            let problem = threads.problem(format!("Dataflow refuses `number_of_worker_harness_threads` with `{NAME}`"));
            return Err(problem.help("take one out; 0 threads counts as not set"));
        }
        self.needs_sdk(if self.sdk == Sdk::Java { 29 } else { 21 }, NAME, entry)?;
        match self.features.find(RUNNER_V2_OFF) {
            _ if runner.v2 => Ok(true),
            Some(off) => {
                Err(off.problem(format!("Dataflow refuses `{}` with `{NAME}`", off.as_text())).help("take one out"))
            }
            None => {
                Err(entry.problem(format!("`{NAME}` needs Runner v2")).help("add `use_runner_v2` to `experiments`"))
            }
        }
    }
}
