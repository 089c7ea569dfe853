//! Questions that take many runs: sweeps, plans, explanations and fits.

pub mod backlog;
pub mod calibrate;
pub mod check;
pub mod compare;
mod diagnosis;
pub mod doubts;
pub mod explain;
mod jury;
mod knobs;
mod lab;
pub mod limit;
pub mod plan;
mod progress;
pub mod range;
pub mod sensitivity;
pub mod spread;
pub mod sweep;
pub mod target;
pub mod words;

pub use diagnosis::{Bottleneck, Symptom};
pub use progress::Progress;
