//! Every key of the scenario file, written once with its default. Checks, paths, the reader and the JSON Schema all follow from it.

mod step;

use std::sync::LazyLock;

use dfsim_core::{Constant, Model, Quantity, Sdk};

use crate::error::{Checked, Problem};
use crate::limits::{MAX_RATE, MAX_TIME, MAX_WORKERS};
use crate::node::Node;
use crate::pipeline_option::PipelineOption::{MaxNumWorkers, MinNumWorkers, UtilizationHint};
use crate::presets::PRESETS;
use crate::shape::*;
use crate::units::Unit;
use crate::words::{JobMode, ModelPreset, Outcome, Template, Word};
use crate::{catalogue, prices};

const VERSION: f64 = 1.0;

pub(crate) static FORMAT: LazyLock<Shape> = LazyLock::new(|| {
    section(vec![
        key("version", count(1.0, VERSION), "The version of the file format").or(1),
        key("name", Shape::Text, "A title for reports"),
        key("guessed", list(Shape::Text), "Paths whose values are guesses; every answer says so"),
        key("job", job(), "What kind of job this is"),
        key("options", catalogue::shape(), "Dataflow's own pipeline options, under their Python, Go or Java names"),
        key("step", list(step::shape()), "The pipeline's steps"),
        key("service", named(service()), "Outside systems that steps call, by name"),
        key("fault", list(fault()), "Things that go wrong during the run"),
        key("update", list(update()), "Streaming: in-flight changes of the autoscaler's options"),
        key("model", model(), "Constants that Google does not publish, and switches for what-ifs"),
        key("prices", prices(), "Overrides of the list prices, in USD, and discounts"),
        key("target", target(), "What the job must achieve"),
        key("sweep", Shape::Paths, "Path = list of values; `sweep` runs every combination"),
        key("plan", Shape::Paths, "Path = list of values that `plan` may choose from"),
        key("variant", named(Shape::Paths), "Named what-ifs, each of path = value"),
        key("uncertain", Shape::Paths, "Path = [low, high], the 90% interval of a log-normal"),
        key("observed", list(observed()), "Real runs of this job"),
        key("calibrate", section(vec![key("fit", list(Shape::Text), "The paths to fit")]), "What `calibrate` fits"),
    ])
});

fn job() -> Shape {
    section(vec![
        key("mode", choice::<JobMode>(), "When absent, streaming if a read has a `rate`"),
        key("sdk", choice::<Sdk>(), "The Beam SDK that the pipeline is written in"),
        key("sdk_version", Shape::Text, "Such as \"2.60\"; the newest when absent"),
        key("measured_on", Shape::Text, "The machine family or type on which the CPU costs were measured"),
        key("measured_speed", number(1e-3, 1e3), "The measuring computer's speed over `measured_on`'s").or(1),
        key("measured_on_gpu", Shape::Text, "The GPU type on which the GPU times were measured"),
        key("seed", count(0.0, i64::MAX as f64), "Chooses the random draws").or(0),
        key("scale", number(1e-9, 1e12), "Multiplies every source that is not just a side input").or(1),
        key(
            "duration",
            time_from(1.0),
            "Streaming: how long to simulate; when absent, 1 h or enough for the traffic, faults and updates",
        ),
        key("template", choice::<Template>(), "How it is launched; a Flex Template's launcher adds to start-up")
            .or(Template::None.word()),
        key("runs_per_day", number(0.0, 1e6), "Batch: for the monthly cost"),
        key(
            "starts_at",
            list(Shape::Text),
            "In a fleet: when it is submitted, as \"02:30\" or as \"2 h 30 min\" after midnight",
        ),
    ])
}

fn service() -> Shape {
    // The defaults are those of Python's `with_exponential_backoff`.
    let backoff = vec![
        key("initial", time_from(1e-3), "The first delay").or("5 s"),
        key("factor", number(1.0, 100.0), "Each delay over the one before").or(2),
        key("max", time_from(1e-3), "The longest delay").or("1 h"),
        key("retries", count(0.0, 1e9), "Retries before the bundle fails").or(7),
    ];
    let limit = |unit| scaled(unit, 1e-6, f64::INFINITY);
    section(vec![
        key(
            "preset",
            Shape::Choice(PRESETS.keys().map(String::as_str).collect()),
            "The published quotas of a Google Cloud service",
        ),
        key("nodes", count(1.0, 1e6), "With a Bigtable preset: the cluster's nodes").or(1),
        key("latency", step::cost(), "Time per call"),
        key("latency_per_element", time(), "More time for each element in a call").or("0 s"),
        key(
            "rate_limit",
            Shape::Either(vec![limit(Unit::Rate), limit(Unit::Speed)]),
            "Elements or bytes, for the pool",
        ),
        key("call_limit", limit(Unit::Rate), "Calls, for the pool"),
        key(
            "quota_window",
            time_from(1e-3),
            "The time over which limits are metered; when absent, they hold at every moment",
        ),
        key("max_connections", count(1.0, 1e12), "Calls open at once, for the pool"),
        key("backoff", table(backoff), "How a refused call is retried; with none, a caller waits its turn"),
    ])
}

fn fault() -> Shape {
    let keys = vec![
        key("at", time(), "Since submission; in streaming, since the traffic began"),
        key("workers", count(1.0, MAX_WORKERS), "Workers that are lost"),
        key("service", Shape::Text, "The service that goes down"),
        key("job", Shape::Choice(vec!["down"]), "The job itself goes down, and processes nothing"),
        key("for", time(), "How long the service or the job stays down"),
    ];
    Shape::Table(Table { keys, forms: &[&["workers"], &["service", "for"], &["job", "for"]], ..Table::default() })
}

fn update() -> Shape {
    table(vec![
        key("at", time(), "Since the traffic began"),
        key(MinNumWorkers.name(), count(1.0, MAX_WORKERS), "The autoscaler's floor from then on"),
        key(MaxNumWorkers.name(), count(1.0, MAX_WORKERS), "The autoscaler's ceiling from then on"),
        key(UtilizationHint.name(), UtilizationHint.key().shape, "The autoscaler's target CPU from then on"),
    ])
}

fn model() -> Shape {
    let any = Model::new(Sdk::Python);
    let constants = Model::CONSTANTS.iter().map(|constant| {
        let number = |unit| scaled(unit, constant.range.0, constant.range.1);
        let shape = match (constant.get)(&any) {
            Quantity::Time(_) => scaled(Unit::Time, constant.range.0, constant.range.1.min(MAX_TIME.0)),
            Quantity::Size(_) => number(Unit::Size),
            Quantity::Speed(_) => number(Unit::Speed),
            Quantity::Number(_) => number(Unit::Number),
            Quantity::Switch(_) => Shape::Switch,
        };
        key(constant.name, shape, constant.meaning)
    });
    let preset = key("preset", choice::<ModelPreset>(), "`ideal` leaves only the costs that the scenario states")
        .or(ModelPreset::Default.word());
    section([preset].into_iter().chain(constants).collect())
}

/// The constant behind a key of `[model]`, whose keys are `preset` and then the constants in order.
pub(crate) fn constant(key: &str) -> Option<&'static Constant> {
    static TABLE: LazyLock<&Table> = LazyLock::new(|| keys_under("model").expect("the model is a table"));
    Model::CONSTANTS.get(TABLE.place(key)?.checked_sub(1)?)
}

fn prices() -> Shape {
    let usd = || number(0.0, 1e6);
    let terms = ["none"].into_iter().chain(prices::LIST.commitment.keys().map(String::as_str));
    section(vec![
        key("catalog", Shape::Text, "A saved reply of the Cloud Billing Catalog, beside the scenario"),
        key("vcpu_hour", usd(), "A vCPU for an hour"),
        key("memory_gb_hour", usd(), "A GiB of memory for an hour"),
        key("disk_gb_hour", usd(), "A GiB of disk for an hour"),
        key("shuffle_gb", usd(), "A GiB through Dataflow Shuffle"),
        key("shuffle_tiers", Shape::Switch, "Whether a job's first 5 TiB of shuffle cost less").or(true),
        key("streaming_engine_gb", usd(), "A GiB through Streaming Engine"),
        key("streaming_engine_unit", usd(), "A compute unit of Streaming Engine"),
        key("gpu_hour", usd(), "One of the job's GPUs for an hour"),
        key("compute_unit", usd(), "A Data Compute Unit of Dataflow Prime"),
        key("commitment", Shape::Choice(terms.collect()), "Streaming: a committed use discount").or("none"),
        key("committed_per_hour", usd(), "With `commitment`: what it costs each hour; the best amount when absent"),
        key("discount", share(), "The share taken off the whole bill").or(0),
    ])
}

fn target() -> Shape {
    section(vec![
        key("deadline", time_from(1.0), "Batch: the longest that a run may take"),
        key("max_cost", number(0.0, 1e15), "USD a run; in streaming, an hour"),
        key("max_latency", time_from(1e-6), "Streaming: the highest 99th percentile"),
        key(
            "max_backlog",
            time_from(1.0),
            "Streaming: the furthest that its own traffic may leave it behind; 15 min with neither this nor `max_latency`",
        ),
        key("max_recovery", time_from(1.0), "Streaming: the longest that it may take to catch up after a fault"),
        key("max_vcpus", count(1.0, 1e9), "The project's quota"),
        key("memory_headroom", number(0.0, 0.99), "The share of memory kept free").or(0.1),
        key(
            "confidence",
            share(),
            "The share of the draws that must meet the target; 0 judges only the scenario's own figures",
        )
        .or(0.95),
    ])
}

fn observed() -> Shape {
    let amount = || number(1e-9, 1e15);
    table(vec![
        key("name", Shape::Text, "A label, such as the job's id"),
        key("set", Shape::Paths, "How the run differed from this file, as path = value"),
        key("duration", time_from(1e-3), "From submission to the end"),
        key("vcpu_hours", amount(), "As Dataflow metered them"),
        key("cost", amount(), "USD"),
        key("compute_units_per_hour", amount(), "Streaming Engine's, where the job is billed by them"),
        key("peak_memory", scaled(Unit::Size, 1.0, 1e15), "On the fullest VM"),
        key("throughput", Shape::Either(vec![scaled(Unit::Rate, 1e-9, MAX_RATE), amount()]), "Source elements"),
        key("cpu_utilization", share(), "The mean busy share of the vCPUs"),
        key("workers", count(1.0, MAX_WORKERS), "The peak"),
        key("wall_time", named(scaled(Unit::Time, 0.0, 1e15)), "By step, as the console shows it"),
        key("outcome", choice::<Outcome>(), "How it ended. One that ran out of memory needed more than its peak"),
        key("monitoring", list(Shape::Text), "Streaming: saved replies of Cloud Monitoring, beside the scenario"),
    ])
}

/// Comes before any other check, since a later format may have keys that this one lacks.
pub(crate) fn check_version(document: &Node) -> Checked<()> {
    let stated = document.get("version").and_then(|node| Some((node, Unit::Count.read(node.as_leaf()?).ok()?)));
    match stated {
        Some((node, version)) if version > VERSION => {
            let problem =
                node.problem(format!("the file is of version {version}, and this dfsim reads version {VERSION}"));
            Err(problem.help("upgrade dfsim"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn root() -> &'static Table {
    FORMAT.table().expect("the scenario is a table")
}

pub(crate) fn step() -> &'static Table {
    keys_under("step").expect("steps are tables")
}

pub(crate) fn options() -> &'static Table {
    keys_under("options").expect("options are a table")
}

fn keys_under(name: &str) -> Option<&'static Table> {
    match &root().get(name)?.shape {
        Shape::List(each) | Shape::Named(each) => each.table(),
        shape => shape.table(),
    }
}

/// Each table that has keys of its own: its name, its header in a file, and how a path into it starts.
const HOMES: [(&str, &str, &str); 7] = [
    ("job", "[job]", "job"),
    ("options", "[options]", "options"),
    ("step", "a [[step]]", "step.NAME"),
    ("service", "a [service.NAME]", "service.NAME"),
    ("target", "[target]", "target"),
    ("model", "[model]", "model"),
    ("prices", "[prices]", "prices"),
];

fn home(key: &str) -> Option<(&'static str, &'static str, &'static str)> {
    HOMES.into_iter().find(|(table, ..)| keys_under(table).is_some_and(|table| table.get(key).is_some()))
}

/// Where a key that is out of place would be known.
pub(crate) fn home_of(key: &str) -> Option<&'static str> {
    match key {
        _ if root().get(key).is_some() => Some("the top of the file, above the first table"),
        _ if step::MEMORY.iter().any(|(name, _)| *name == key) => Some("a step's `memory = { ... }`"),
        _ => home(key).map(|(_, header, _)| header),
    }
}

/// For a path whose first word is neither a table nor an option.
pub(crate) fn unknown_path(word: &str) -> Problem {
    let problem = Problem::unknown("path", word, root().keys.iter().chain(&options().keys).map(|key| key.name));
    match home(word) {
        Some((.., start)) => problem.help(format!("write `{start}.{word}`")),
        None => problem.or_help("a path is an option's name, or starts with a table: `job.scale`, `step.NAME.cpu`"),
    }
}
