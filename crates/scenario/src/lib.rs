//! Scenario files and pipeline options, checked and turned into a job to simulate.
//!
//! A file is read once into a tree of checked values (`node`), by the one description of its keys (`format`). A [`Set`]
//! replaces single values in that tree (`path`). `build` and `options` then turn the tree into a [`dfsim_core::Job`],
//! with Dataflow's defaults and refusals.
//!
//! Each module imports only those before it:
//!
//! 1. Values: `set`, `error`, `notes`, `limits`, `units`, `words`, `node`.
//! 2. Files and built-in data: `text`, `monitoring`, `traffic`, `skus`, `source`, `examples`, `prices`, `gpus`, `machines`, `presets`.
//! 3. The keys: `shape`, `pipeline_option`, `catalogue`, `format`, `schema`, `check`.
//! 4. Reading and changing them: `field`, `cost`, `target`, `features`, `path`, `document`, `changes`, `launch`.
//! 5. The job: `options`, `build`, `defaults`.
//! 6. The way in: `scenario`, `questions`, `observed`, `flags`, `terraform`, `paste`.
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
mod catalogue;
mod changes;
mod check;
mod cost;
mod defaults;
mod document;
mod error;
mod examples;
mod features;
mod field;
mod flags;
mod format;
mod gpus;
mod launch;
mod limits;
mod machines;
mod monitoring;
mod node;
mod notes;
mod observed;
mod options;
mod paste;
mod path;
mod pipeline_option;
mod presets;
mod prices;
mod questions;
mod scenario;
mod schema;
mod set;
mod shape;
mod skus;
mod source;
mod target;
mod terraform;
mod text;
mod traffic;
mod units;
mod words;

pub use catalogue::{OptionEffect, option};
pub use changes::{Changes, IntoValue};
pub use error::{Error, nearest};
pub use examples::{EXAMPLES, Example};
pub use features::is_known as is_known_experiment;
pub use launch::{LaunchOptions, launch_options};
pub use machines::{MachineType, custom_machine, machine, machines};
pub use observed::{Metric, Observed, Watched};
pub use options::{GPU_DISK_GB, gpu_host};
pub use path::{Path, Segment, parse_set};
pub use pipeline_option::PipelineOption;
pub use prices::price_list;
pub use questions::{Axes, MAX_SWEEP_POINTS, Uncertain};
pub use scenario::{Number, Scenario};
pub use schema::schema;
pub use set::{Set, Value, unset};
pub use target::Target;
pub use traffic::Clock;
pub use units::Unit;
