//! The simulator from outside. Expected values come from closed forms, from an independent slow model, or from
//! relations that must hold between runs.

mod agreement;
mod batch;
mod bill;
mod cliffs;
mod generator;
mod gpus;
mod jobs;
mod pool;
mod properties;
mod rules;
mod sinks;
mod streaming;
mod together;
mod triggers;
mod twin;
mod verdict;
