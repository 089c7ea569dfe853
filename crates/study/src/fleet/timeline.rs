//! A fleet over time, in a few hundred even stretches.

use dfsim_core::{Seconds, ServiceLoad};

use super::day::Day;

const STRETCHES: u32 = 288;

/// The stretch that ends `at`.
#[derive(Clone, Debug, PartialEq)]
pub struct Moment {
    pub at: Seconds,
    /// By job, when the fleet held most.
    pub vcpus: Vec<u32>,
}

pub(super) fn moments(day: &Day) -> Vec<Moment> {
    let (mut held, mut total, mut changes) = (vec![0; day.runs.len()], 0, day.changes.iter().peekable());
    let moment = |stretch: u32| {
        let at = day.length() * (f64::from(stretch) / f64::from(STRETCHES));
        let mut fullest = (total, held.clone());
        while let Some(&(_, job, change)) = changes.next_if(|(when, ..)| *when < at) {
            (held[job], total) = ((i64::from(held[job]) + change) as u32, total + change);
            if total > fullest.0 {
                fullest = (total, held.clone());
            }
        }
        Moment { at, vcpus: fullest.1 }
    };
    (1..=STRETCHES).map(moment).collect()
}

/// A service's mean load in each stretch. Its loads at single moments swing while jobs take in each other's changes.
pub(super) fn means(loads: &[ServiceLoad], moments: &[Moment]) -> Vec<ServiceLoad> {
    let (mut now, mut from, mut later) = (ServiceLoad::default(), Seconds::ZERO, loads.iter().peekable());
    let mean = |moment: &Moment| {
        let (length, mut mean) = (moment.at - from, ServiceLoad { at: moment.at, ..ServiceLoad::default() });
        while from < moment.at {
            let next = later.next_if(|load| load.at < moment.at);
            let until = next.map_or(moment.at, |next| next.at);
            mean.elements_per_s += now.elements_per_s * ((until - from) / length);
            mean.share += now.share * ((until - from) / length);
            (now, from) = (next.copied().unwrap_or(now), until);
        }
        mean
    };
    moments.iter().map(mean).collect()
}
