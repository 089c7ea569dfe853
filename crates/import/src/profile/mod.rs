//! What the Python package measured in one local run of a pipeline, turned into the costs of the full job.

mod costs;
mod findings;
mod keys;
mod measurements;
mod size;
#[cfg(test)]
mod tests;

use dfsim_core::{Bytes, Model, Sdk, Seconds};
use serde::Deserialize;

use crate::draft::{Draft, Value};
use crate::export::{Json, options};
use measurements::{Measured, Sample};
use size::ByRead;

/// The comment beside each measured value.
const SOURCE: &str = "profiled";

/// Assumed, as in the model's own CPU times: the speed in N1 vCPUs of the computer that ties the profiler's reference
/// workload to the catalogue, a core of a 2025 AMD EPYC. CoreMark puts a whole core of the generation before at 2.8.
const ANCHOR_SPEED: f64 = 3.0;
/// Measured: the workload on that core, under conda-forge's optimised build of Python 3.14.
const ANCHOR_TIME: Seconds = Seconds(5.6e-3);
/// Assumed: nine times in ten, a pipeline's speed on another processor is within this factor of the workload's.
const SPEED_DOUBT: f64 = 1.5;

#[derive(Debug, Deserialize)]
pub(crate) struct Profile {
    name: String,
    size: Vec<ByRead>,
    files: Vec<ByRead>,
    /// In N1 vCPUs, where the user states it.
    speed: Option<f64>,
    /// None before the run, when only the rest is checked.
    sample: Option<Sample>,
}

impl Profile {
    /// None if the JSON is something else.
    pub(crate) fn from_json(json: &serde_json::Value) -> Option<Result<Self, String>> {
        Some(match json.get("dfsim_profile")?.as_u64() {
            Some(1) => Self::deserialize(json).map_err(|_| "the profile is damaged; profile the pipeline again".into()),
            _ => Err("the profile is from another version of dfsim; profile the pipeline again".into()),
        })
    }

    /// Gives the draft's steps their measured values. What did not run is left to be guessed.
    pub(crate) fn apply(&self, draft: &mut Draft) -> Result<(), String> {
        if self.speed.is_some_and(|speed| !(0.01..=100.0).contains(&speed)) {
            return Err("the speed is in N1 vCPUs, from 0.01 to 100; a recent laptop is about 3".into());
        }
        let request = size::Request::new(&self.size, &self.files, &draft.steps)?;
        let Some(sample) = &self.sample else { return Ok(()) };
        let measured = Measured::new(sample, &draft.steps)?;

        draft.name = Some(self.name.clone());
        draft.sdk = Some(Sdk::Python);
        draft.job.state("sdk_version", &*sample.beam);
        let speed = self.describe_computer(sample, draft);
        let sdk = costs::SdkCosts { model: Model::new(Sdk::Python), speed };
        let mut growth = request.apply(&measured, draft)?;
        draft.options = options::stated(Json(&sample.options), draft);
        keys::apply(&measured, &mut growth, draft);
        costs::apply(&measured, &growth, &sdk, draft);
        draft.findings = findings::of(&measured, &growth, &draft.steps);
        Ok(())
    }

    /// Returns the computer's speed.
    fn describe_computer(&self, sample: &Sample, draft: &mut Draft) -> f64 {
        draft.model.measure("process_memory", Bytes(sample.process_bytes), "Python, with the pipeline's imports");
        draft.job.state("measured_on", "n1");
        if let Some(speed) = self.speed {
            draft.job.state("measured_speed", Value::Number(speed));
            return speed;
        }
        let speed = (ANCHOR_SPEED * ANCHOR_TIME.0 / sample.reference_s).clamp(0.01, 100.0);
        let advice = "the profiling computer, in N1 vCPUs; calibrate it on one real job";
        draft.job.guess("measured_speed", Value::Number(speed), advice);
        let interval = [speed / SPEED_DOUBT, speed * SPEED_DOUBT].map(Value::Number);
        draft.uncertain.state("\"job.measured_speed\"", Value::List(interval.into()));
        speed
    }
}
