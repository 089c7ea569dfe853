//! The discrete-event simulator of a Dataflow worker pool. It touches no file, clock, thread or terminal.

mod batch;
mod billing;
mod engine;
mod events;
mod ids;
mod job;
mod math;
mod pipeline;
mod policy;
mod pool;
mod random;
mod record;
mod run;
mod services;
mod simulate;
mod streaming;
mod units;
mod worker;

pub use billing::{Bill, Commitment, CommitmentUse, ComputeUnit, Prices, Usage};
pub use job::*;
pub use run::*;
pub use simulate::{Submission, simulate, simulate_together};
pub use units::{Bytes, BytesPerSecond, Seconds};
