//! Prime's vertical autoscaling: <https://cloud.google.com/dataflow/docs/vertical-autoscaling>. It changes memory alone,
//! by replacing the workers. The shares of memory at which a streaming job is resized are assumed.

use super::{Decision, percent};
use crate::{Bytes, Model, Seconds, VerticalScaling};

/// Batch grows after this many kills.
const BATCH_KILLS: u32 = 4;
/// Horizontal autoscaling waits this long after a resize, and so does the next step down.
pub(crate) const PAUSE: Seconds = Seconds(600.0);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Observed {
    pub streaming: bool,
    pub memory: Bytes,
    /// These three are since the last resize.
    pub kills: u32,
    pub peak: Bytes,
    pub age: Seconds,
    /// The largest size at which a worker has been killed.
    pub too_small: Bytes,
}

pub(crate) fn decide(seen: &Observed, limits: &VerticalScaling, model: &Model) -> Option<Decision<Bytes>> {
    let step = model.vertical_scaling_step;
    let (larger, smaller) = ((seen.memory * step).min(limits.max_memory), (seen.memory / step).max(limits.min_memory));
    let used = || format!("memory {} used", percent(seen.peak / seen.memory));
    if larger > seen.memory && seen.kills >= if seen.streaming { 1 } else { BATCH_KILLS } {
        Some(Decision {
            to: larger,
            reason: format!(
                "{} killed for memory",
                if seen.kills == 1 { "a worker".into() } else { format!("{} workers", seen.kills) }
            ),
        })
    } else if !seen.streaming {
        None
    } else if larger > seen.memory && seen.peak / seen.memory > model.vertical_scaling_up {
        Some(Decision { to: larger, reason: used() })
    } else {
        let fits = seen.peak / smaller < model.vertical_scaling_down && smaller > seen.too_small;
        (smaller < seen.memory && fits && seen.age >= PAUSE).then(|| Decision { to: smaller, reason: used() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gib(streaming: bool, memory: f64, kills: u32, peak: f64) -> Option<f64> {
        let (memory, peak) = (Bytes::GIB * memory, Bytes::GIB * peak);
        let seen = Observed { streaming, memory, kills, peak, age: Seconds::HOUR, too_small: Bytes::ZERO };
        let limits = VerticalScaling { min_memory: Bytes::GIB * 6.0, max_memory: Bytes::GIB * 16.0 };
        decide(&seen, &limits, &Model::new(crate::Sdk::Go)).map(|decision| decision.to / Bytes::GIB)
    }

    #[test]
    fn batch_grows_after_four_kills_up_to_the_top_and_never_shrinks() {
        let cases = [(8.0, 3, 8.0), (8.0, 4, 8.0), (12.0, 4, 12.0), (16.0, 9, 16.0), (12.0, 0, 1.0)];
        assert_eq!(
            cases.map(|(memory, kills, peak)| gib(false, memory, kills, peak)),
            [None, Some(12.0), Some(16.0), None, None]
        );
    }

    #[test]
    fn streaming_goes_both_ways() {
        let cases = [(1, 8.0), (0, 7.5), (0, 5.0), (0, 2.0)];
        assert_eq!(cases.map(|(kills, peak)| gib(true, 8.0, kills, peak)), [Some(12.0), Some(12.0), None, Some(6.0)]);
    }
}
