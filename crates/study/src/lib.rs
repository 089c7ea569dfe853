//! Questions that take many runs: sweeps, plans, explanations and fits.

pub mod calibrate;
mod changes;
pub mod check;
pub mod compare;
mod confidence;
pub mod doubts;
mod draws;
pub mod explain;
pub mod fleet;
pub mod forecast;
mod lab;
pub mod limit;
pub mod limits;
pub mod plan;
mod progress;
#[cfg(test)]
mod random_jobs;
pub mod range;
pub mod sensitivity;
pub mod spread;
pub mod sweep;
pub mod target;
pub mod words;

pub use confidence::Odds;
pub use limits::{Bottleneck, Symptom};
pub use progress::Progress;
