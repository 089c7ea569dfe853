//! The keys of a `[[step]]`.

use dfsim_core::{BigQueryMethod, Emits, FileFormat, Sdk, View};

use crate::limits::{MAX_ELEMENTS, MAX_RATE, MAX_SLOW_ELEMENTS};
use crate::shape::*;
use crate::units::Unit;
use crate::words::StepKind::{self, *};
use crate::words::{Dates, Via, Word};

pub(super) const MEMORY: [(&str, &str); 8] = [
    ("per_worker", "Shared by all the processes of a VM"),
    ("per_process", "Once in each SDK process: a singleton, or `shared.Shared`"),
    ("per_instance", "Held by each DoFn instance"),
    ("per_bundle", "Held while a bundle runs"),
    ("per_output", "Held for each output until its bundle ends"),
    ("per_batched", "Held for each element of the batch in hand"),
    ("gpu_per_process", "On the GPU, for each process or served copy"),
    ("gpu_per_instance", "On the GPU, for each DoFn instance"),
];

pub(super) fn shape() -> Shape {
    let only = |kinds, keys: Vec<Key>| keys.into_iter().map(move |key| Key { kinds, ..key });
    let input = key("input", list(Shape::Text), "The step or steps that it reads; the one above when absent");
    let keyed = key("keys", keys(), "How values fall on keys. On a map, it makes the step stateful");
    let sharded =
        key("sharded", Shape::Switch, "Whether the runner may divide a key, or choose a BigQuery sink's shards")
            .or(false);
    let buffering = key("max_buffering", time(), "Streaming: a batch goes on after this long, full or not");
    let shards = key(
        "shards",
        count(0.0, 1e9),
        "A fixed number of outputs, streams or keys, which caps parallelism; 0 for none",
    )
    .or(0);
    let sink = key("sink", choice::<BigQueryMethod>(), "A BigQuery sink, which the step expands to");
    let format = key("format", choice::<FileFormat>(), "`gzip`, `bzip2` and `zstd` files cannot be split")
        .or(FileFormat::Text.word());
    let keys = (common().into_iter())
        .chain(only(&[Map, GroupByKey, Combine, GroupIntoBatches, Reshuffle, Flatten, Write], vec![input]))
        .chain(only(&[Read], read()))
        .chain(only(&[Map, GroupByKey, Combine, GroupIntoBatches], vec![keyed]))
        .chain(only(&[Map], vec![key("state", state(), "Streaming, with `keys`: what is held for each live key")]))
        .chain(only(&[GroupByKey, Combine], windowing()))
        .chain(only(&[GroupByKey], group_by_key()))
        .chain(only(&[Combine], combine()))
        .chain(only(&[GroupIntoBatches, Write], vec![sharded, buffering]))
        .chain(only(&[Read, Write], vec![format]))
        .chain(only(&[Write], vec![shards, sink]))
        .collect();
    Shape::Table(Table { keys, forms: &[&["elements"], &["bytes"], &["rate"]], section: true, ..Table::default() })
}

fn common() -> Vec<Key> {
    let setup = vec![
        key("per_instance", time(), "Once per DoFn instance").or("0 s"),
        key("per_process", time(), "Once per process").or("0 s"),
    ];
    let slow =
        vec![key("count", count(0.0, MAX_SLOW_ELEMENTS), "How many").or(1), key("cpu", time(), "What each costs")];
    let side_input =
        vec![key("from", Shape::Text, "The step that makes it"), key("view", choice::<View>(), "How the step sees it")];
    let loads = vec![
        key("size", size(), "Of all the files"),
        key("via", choice::<Via>(), "Copied to each worker at start-up, or read on demand").or(Via::Download.word()),
        key("read_share", share(), "With `fuse`: the share that a process reads").or(1),
    ];
    let hints = vec![
        key("min_ram", size(), "Per worker").or("0 B"),
        key("cpu_count", count(0.0, 1000.0), "vCPUs per worker").or(0),
        key("accelerator", Shape::Text, "GPUs per worker, as `worker_accelerator` takes them"),
    ];
    vec![
        key("name", Shape::Text, "Unique in the file"),
        key("kind", choice::<StepKind>(), "What it does; a `map` is a ParDo").or(Map.word()),
        key("enabled", Shape::Switch, "`false` passes the input through").or(true),
        key("cpu", cost(), "Time on a vCPU per input element"),
        key("wait", cost(), "Time blocked without a vCPU per input element"),
        key("gil", share(), "Python: the share of `cpu` that holds the interpreter lock").or(1),
        key("fanout", number(0.0, MAX_ELEMENTS), "Outputs per input; below 1 filters").or(1),
        key("element_size", size(), "The size of an output; the input's when absent"),
        key("setup", short(setup, Table::default()), "Time blocked once per DoFn instance, or per process"),
        key("bundle_time", time(), "Time blocked once per bundle").or("0 s"),
        key("batch_size", count(1.0, 1e12), "The step works on batches of this many elements"),
        key("batch_cpu", time(), "CPU once per batch").or("0 s"),
        key("gpu", cost(), "Time on a GPU per input element, for which the thread waits"),
        key("batch_gpu", time(), "Time on a GPU once per batch").or("0 s"),
        key("gpu_share", number(0.01, 1.0), "The share of a GPU that one call fills; under MPS, others use the rest")
            .or(1),
        key(
            "cpu_without_gpu",
            time(),
            "More CPU per input element on a worker with no GPU, in place of the GPU's time",
        ),
        key("model_copies", count(0.0, 1000.0), "Python's `large_model`: extra processes that do the step's work")
            .or(0),
        key(
            "memory",
            table(MEMORY.map(|(name, meaning)| key(name, size(), meaning).or("0 B")).into()),
            "Memory, by what holds it",
        ),
        key("scratch", size(), "Local disk held while a bundle runs").or("0 B"),
        key("slow_elements", list(table(slow)), "Single records that cost far more than the rest"),
        key("failure_rate", share(), "The chance that an element throws, which fails its bundle").or(0),
        key("side_inputs", list(table(side_input)), "Other steps' outputs that every element may look at"),
        key("service", Shape::Text, "The [service.NAME] that it calls once per element or batch"),
        key("call_share", share(), "The share that calls, such as cache misses").or(1),
        key("in_flight", count(1.0, 1e6), "Calls that one thread keeps open at once").or(1),
        key("loads", short(loads, kept()), "Files that it needs, such as a model's weights"),
        key("reshuffle_after", Shape::Switch, "Puts a Reshuffle behind the step").or(false),
        key("sdk", choice::<Sdk>(), "For a multi-language step; the job's when absent"),
        key("resource_hints", table(hints), "Right fitting"),
    ]
}

fn read() -> Vec<Key> {
    let late = vec![
        key("share", share(), "The share of the elements that are late"),
        key("by", time_from(1e-3), "How far behind the watermark they are"),
    ];
    vec![
        key("elements", count(0.0, MAX_ELEMENTS), "How many there are"),
        key("bytes", scaled(Unit::Size, 0.0, 1e21), "Their uncompressed size, in place of `elements`"),
        key("files", Shape::Either(vec![count(1.0, 1e12), list(number(0.0, 1e21))]), "A count, or relative sizes")
            .or(1),
        key("initial_splits", count(1.0, 1e12), "Ranges at the start; as Dataflow would choose when absent"),
        key("span", scaled(Unit::Time, 1e-3, 1e11), "The event time covered, for windows").or("1 day"),
        key("splittable", Shape::Switch, "`false` keeps each file on one thread"),
        key("reports_progress", Shape::Switch, "`false` for a source that is split at the start but never rebalanced")
            .or(true),
        key("rate", traffic(), "Streaming: a rate, a list of steps, a wave, or a CSV file"),
        key("partitions", count(0.0, 1e9), "Streaming: Kafka-style partitions; 0 for no limit").or(0),
        key("backlog", count(0.0, MAX_ELEMENTS), "Streaming: elements waiting at the start").or(0),
        key("late", table(late), "Streaming: data behind the watermark"),
    ]
}

fn state() -> Shape {
    let keys = vec![
        key("size", size(), "For each live key"),
        key("lifetime", time_from(1e-3), "From a key's first element until a timer clears it; for ever when absent"),
    ];
    short(keys, kept())
}

fn windowing() -> Vec<Key> {
    let keys = vec![
        key("every", time_from(1e-3), "A pane this often, for each key that has new values"),
        key("count", count(1.0, MAX_ELEMENTS), "A pane whenever a key has this many new values"),
    ];
    let trigger = Shape::Table(Table { keys, forms: &[&["every"], &["count"]], ..Table::default() });
    vec![
        key("window", window(), "Fixed, sliding or session windows"),
        key("trigger", trigger, "Streaming: early panes; with no `window`, the only ones"),
        key("accumulating", Shape::Switch, "Streaming: whether each pane holds all of its window's values so far")
            .or(false),
        key("allowed_lateness", time(), "Streaming: how long a closed window's state stays for late data").or("0 s"),
    ]
}

fn group_by_key() -> Vec<Key> {
    vec![
        key(
            "collects",
            Shape::Switch,
            "Whether a key's values are all held in memory; when absent, only in a Python join",
        ),
        key("salt", count(0.0, 1e6), "Divides each key this many ways, then merges").or(1),
        key("emits", choice::<Emits>(), "When absent, `keys` with one input and `values` for a join"),
    ]
}

fn combine() -> Vec<Key> {
    vec![
        key("accumulator_size", size(), "An input's size when absent"),
        key("hot_key_fanout", count(0.0, 1e6), "Combines each key in this many parts first").or(1),
        key("merge_cpu", cost(), "CPU per accumulator merged; `cpu` when absent"),
    ]
}

pub(super) fn cost() -> Shape {
    let keys = vec![
        key("mean", time(), "The mean").or("0 s"),
        key("cv", number(0.0, 1000.0), "Standard deviation over mean, per element"),
        key("p50", time_from(1e-12), "The median"),
        key("p99", time_from(1e-12), "The 99th percentile"),
    ];
    short(keys, Table { forms: &[&["mean", "cv"], &["p50", "p99"]], ..kept() })
}

fn keys() -> Shape {
    let keys = vec![
        key("count", count(1.0, MAX_ELEMENTS), "Distinct keys"),
        key("zipf", number(0.0, 10.0), "The exponent by which the keys that are not hot differ; 0 for even").or(0),
        key("hot", list(share()), "The shares of all values that single keys hold"),
    ];
    short(keys, kept())
}

fn window() -> Shape {
    let span = || time_from(1e-3);
    let keys = vec![
        key("size", span(), "Each window's length"),
        key("every", span(), "Sliding windows: the time between starts"),
        key("gap", span(), "Sessions: the silence that ends one"),
    ];
    short(keys, Table { forms: &[&["size", "every"], &["gap"]], ..kept() })
}

fn traffic() -> Shape {
    let rate = || scaled(Unit::Rate, 0.0, MAX_RATE);
    let step = vec![key("at", time(), "Since the traffic began"), key("rate", rate(), "Held until the next")];
    let keys = vec![
        key("mean", rate(), "A steady rate, or a wave's mean"),
        key("peak", rate(), "A wave's top, at most twice its mean"),
        key("period", time_from(1.0), "A wave's length").or("1 day"),
        key("file", Shape::Text, "A file beside the scenario: a table of times and rates, or a Cloud Monitoring reply"),
        key("csv", Shape::Text, "Another name for `file`"),
        key("dates", choice::<Dates>(), "Which comes first in a date such as 01/02/2026"),
        key("column", Shape::Text, "The heading of its rates, if it has several columns of numbers"),
        key("per", time_from(1e-3), "The time that its rates are per; as its heading says, or else 1 s"),
    ];
    let forms: &[&[&str]] = &[&["mean", "peak", "period"], &["file", "csv", "column", "per", "dates"]];
    Shape::Either(vec![short(keys, Table { forms, ..Table::default() }), list(table(step))])
}

fn size() -> Shape {
    scaled(Unit::Size, 0.0, 1e15)
}

/// A table that may be written as the value of its first key.
fn short(keys: Vec<Key>, rest: Table) -> Shape {
    Shape::Table(Table { short: Some(keys[0].name), keys, ..rest })
}

fn kept() -> Table {
    Table { keeps: true, ..Table::default() }
}
