//! The service's limits on one element and on one commit: <https://cloud.google.com/dataflow/quotas>. A bundle that is
//! past one fails however often it is tried.

use super::stage::Stage;
use super::task::{Action, Amount, Channel};
use crate::{BigQueryMethod, Bytes, Cause, Failure, Job, Sink, Trigger};

const ELEMENT: Bytes = Bytes(2.0 * Bytes::GIB.0);
const STREAMING_ENGINE_ELEMENT: Bytes = Bytes(80e6);
/// From Beam's `OperationalLimits`.
const STREAMING_ENGINE_COMMIT: Bytes = Bytes(180.0 * Bytes::MIB.0);
/// <https://cloud.google.com/bigquery/quotas>
const BIGQUERY_REQUEST: Bytes = Bytes(10e6);

impl Stage {
    /// At so many times the mean `traffic`.
    pub(crate) fn too_large(&self, traffic: f64, job: &Job) -> Option<Failure> {
        let engine = job.is_streaming() && job.options.service_shuffle;
        let limit = if engine { STREAMING_ENGINE_ELEMENT } else { ELEMENT };
        let (item, mut committed) = (self.smallest_work_item(traffic), Bytes::ZERO);
        self.tasks.iter().filter(|task| task.flow.of(self.input) > 0.0).find_map(|task| {
            let step = || Some(job.steps[task.step].name.clone());
            if let Action::Requests { size, .. } = task.action
                && size > BIGQUERY_REQUEST
                && !matches!(job.steps[task.step].sink, Sink::BigQuery { method: BigQueryMethod::FileLoads, .. })
            {
                let message =
                    format!("a row of {size} is sent to BigQuery, which allows {BIGQUERY_REQUEST} in a request");
                return Some(Failure { cause: Cause::TooLarge, step: step(), message });
            }
            let (Action::Transfer { channel: Channel::WriteShuffle, size }
            | Action::PreCombine { size, .. }
            | Action::NewKeys { size, .. }) = task.action
            else {
                return None;
            };
            committed += size * if matches!(task.action, Action::PreCombine { .. }) { 1.0 } else { task.flow.of(item) };
            let message = if size > limit {
                format!("an element of {size} is shuffled, and the service allows {limit}")
            } else if engine && !self.bounded && committed > STREAMING_ENGINE_COMMIT {
                let what = if self.windowing.is_some() { "one key's pane" } else { "one element" };
                format!("{what} makes a commit of {committed}, and Streaming Engine allows {STREAMING_ENGINE_COMMIT}")
            } else {
                return None;
            };
            Some(Failure { cause: Cause::TooLarge, step: step(), message })
        })
    }

    /// The input that cannot be divided among commits: one element, or the hottest key's pane.
    fn smallest_work_item(&self, traffic: f64) -> Amount {
        let pane = self.windowing.as_ref().zip(self.keys.as_ref()).and_then(|(windowing, keys)| {
            let values =
                self.input.values * traffic * keys.hottest() * windowing.firing?.period().0 / windowing.overlap();
            Some(if let Some(Trigger::Count(count)) = windowing.triggering.early { values.min(count) } else { values })
        });
        Amount { values: pane.unwrap_or(1.0), keys: 1.0, bundles: 1.0 }
    }
}
