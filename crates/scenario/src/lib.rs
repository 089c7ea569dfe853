//! Scenario files and pipeline options, checked and turned into a job to simulate.
//!
//! A file is read once into a tree of checked values (`node`), by the one description of its keys (`format`). A [`Set`]
//! replaces single values in that tree (`path`). `build` and `options` then turn the tree into a [`dfsim_core::Job`],
//! with Dataflow's defaults and refusals.
//!
//! ```
//! use dfsim_core::Seconds;
//! use dfsim_scenario::{Changes, EXAMPLES, Scenario};
//!
//! let scenario = Scenario::parse(EXAMPLES[0].text, "job.toml", ".")?;
//! let changes = Changes::new().machine_type("n2-standard-4").num_workers(40).set("model.boot_time", Seconds(90.0));
//! let job = scenario.with(&changes)?.job()?;
//! assert_eq!((job.options.workers, job.model.boot_time), (40, Seconds(90.0)));
//! # Ok::<(), dfsim_scenario::Error>(())
//! ```

mod build;
mod changes;
mod error;
mod examples;
mod format;
mod machines;
mod node;
mod options;
mod path;
mod pipeline_option;
mod prices;
mod questions;
mod scenario;
mod schema;
mod set;
mod shape;
mod source;
mod traffic;
mod units;

pub use changes::{Changes, IntoValue};
pub use error::{Error, nearest};
pub use examples::{EXAMPLES, Example};
pub use machines::{MachineType, custom_machine, machine, machines};
pub use options::{OptionEffect, is_known_experiment, option};
pub use path::{Path, Segment, parse_set};
pub use pipeline_option::PipelineOption;
pub use prices::price_list;
pub use questions::{Axes, MAX_SWEEP_POINTS, Observed, Target, Uncertain};
pub use scenario::{Number, Scenario};
pub use schema::schema;
pub use set::{Set, Value, unset};
pub use units::Unit;
