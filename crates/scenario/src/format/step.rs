//! The keys of a `[[step]]`.

use super::*;
use crate::build::SINKS;

const KINDS: [&str; 8] =
    ["read", "map", "group_by_key", "combine", "group_into_batches", "reshuffle", "flatten", "write"];

pub(super) const MEMORY: [(&str, &str); 6] = [
    ("per_worker", "Shared by all the processes of a VM"),
    ("per_process", "Once in each SDK process: a singleton, or `shared.Shared`"),
    ("per_instance", "Held by each DoFn instance"),
    ("per_bundle", "Held while a bundle runs"),
    ("per_output", "Held for each output until its bundle ends"),
    ("per_batched", "Held for each element of the batch in hand"),
];

pub(super) fn shape() -> Shape {
    let only = |kinds, keys: Vec<Key>| keys.into_iter().map(move |key| Key { kinds, ..key });
    let input = key("input", list(Shape::Text), "The step or steps that it reads; the one above when absent");
    let keyed = key("keys", keys(), "How values fall on keys. On a map, it makes the step stateful");
    let sharded =
        key("sharded", Shape::Switch, "Whether the runner may divide a key, or choose a BigQuery sink's shards");
    let buffering = key("max_buffering", time(), "Streaming: a batch goes on after this long, full or not");
    let shards = key(
        "shards",
        count(0.0, 1e9),
        "A fixed number of outputs, streams or keys, which caps parallelism; 0 for none",
    );
    let sink = key("sink", choice(&SINKS.map(|(name, _)| name)), "A BigQuery sink, which the step expands to");
    let formats = ["text", "avro", "parquet", "snappy", "gzip", "bzip2", "zstd"];
    let format =
        key("format", choice(&formats), "`text` when absent; `gzip`, `bzip2` and `zstd` files cannot be split");
    let keys = (common().into_iter())
        .chain(only(&KINDS[1..], vec![input]))
        .chain(only(&["read"], read()))
        .chain(only(&["map", "group_by_key", "combine", "group_into_batches"], vec![keyed]))
        .chain(only(&["map"], vec![key("state", state(), "Streaming, with `keys`: what is held for each live key")]))
        .chain(only(&["group_by_key", "combine"], windowing()))
        .chain(only(&["group_by_key"], group_by_key()))
        .chain(only(&["combine"], combine()))
        .chain(only(&["group_into_batches", "write"], vec![sharded, buffering]))
        .chain(only(&["read", "write"], vec![format]))
        .chain(only(&["write"], vec![shards, sink]))
        .collect();
    Shape::Table(Table { keys, forms: &[&["elements"], &["bytes"], &["rate"]], section: true, ..Table::default() })
}

fn common() -> Vec<Key> {
    let setup =
        vec![key("per_instance", time(), "Once per DoFn instance"), key("per_process", time(), "Once per process")];
    let slow = vec![
        key("count", count(0.0, MAX_SLOW_ELEMENTS), "How many; 1 when absent"),
        key("cpu", time(), "What each costs"),
    ];
    let side_input = vec![
        key("from", Shape::Text, "The step that makes it"),
        key("view", choice(&["singleton", "list", "dict", "iterable", "multimap"]), "How the step sees it"),
    ];
    let loads = vec![
        key("size", size(), "Of all the files"),
        key("via", choice(&["download", "fuse"]), "Copied to each worker at start-up (when absent), or read on demand"),
        key("read_share", share(), "With `fuse`: the share that a process reads; 1 when absent"),
    ];
    let hints = vec![key("min_ram", size(), "Per worker"), key("cpu_count", count(0.0, 1000.0), "vCPUs per worker")];
    vec![
        key("name", Shape::Text, "Unique in the file"),
        key("kind", choice(&KINDS), "`map`, a ParDo, when absent"),
        key("enabled", Shape::Switch, "`false` passes the input through"),
        key("cpu", cost(), "Time on a vCPU per input element"),
        key("wait", cost(), "Time blocked without a vCPU per input element"),
        key("gil", share(), "Python: the share of `cpu` that holds the interpreter lock; 1 when absent"),
        key("fanout", number(0.0, MAX_ELEMENTS), "Outputs per input; 1 when absent, and below 1 filters"),
        key("element_size", size(), "The size of an output; the input's when absent"),
        key("setup", short(setup, Table::default()), "Time blocked once per DoFn instance, or per process"),
        key("bundle_time", time(), "Time blocked once per bundle"),
        key("batch_size", count(1.0, 1e12), "The step works on batches of this many elements"),
        key("batch_cpu", time(), "CPU once per batch"),
        key("model_copies", count(0.0, 1000.0), "Python's `large_model`: extra processes that do the step's work"),
        key(
            "memory",
            table(MEMORY.map(|(name, meaning)| key(name, size(), meaning)).into()),
            "Memory, by what holds it",
        ),
        key("scratch", size(), "Local disk held while a bundle runs"),
        key("slow_elements", list(table(slow)), "Single records that cost far more than the rest"),
        key("failure_rate", share(), "The chance that an element throws, which fails its bundle"),
        key("side_inputs", list(table(side_input)), "Other steps' outputs that every element may look at"),
        key("service", Shape::Text, "The [service.NAME] that it calls once per element or batch"),
        key("call_share", share(), "The share that calls, such as cache misses; 1 when absent"),
        key("in_flight", count(1.0, 1e6), "Calls that one thread keeps open at once; 1 when absent"),
        key("loads", short(loads, kept()), "Files that it needs, such as a model's weights"),
        key("reshuffle_after", Shape::Switch, "Puts a Reshuffle behind the step"),
        key("sdk", sdk(), "For a multi-language step; the job's when absent"),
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
        key("files", Shape::Either(vec![count(1.0, 1e12), list(number(0.0, 1e21))]), "A count, or relative sizes"),
        key("initial_splits", count(1.0, 1e12), "Ranges at the start; as Dataflow would choose when absent"),
        key("span", scaled(Unit::Time, 1e-3, 1e11), "The event time covered, for windows; 1 day when absent"),
        key("splittable", Shape::Switch, "`false` keeps each file on one thread"),
        key("reports_progress", Shape::Switch, "`false` for a source that is split at the start but never rebalanced"),
        key("rate", traffic(), "Streaming: a rate, a list of steps, a wave, or a CSV file"),
        key("partitions", count(0.0, 1e9), "Streaming: Kafka-style partitions; no limit when absent or 0"),
        key("backlog", count(0.0, MAX_ELEMENTS), "Streaming: elements waiting at the start"),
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
        key("accumulating", Shape::Switch, "Streaming: whether each pane holds all of its window's values so far"),
        key("allowed_lateness", time(), "Streaming: how long a closed window's state stays for late data"),
    ]
}

fn group_by_key() -> Vec<Key> {
    vec![
        key(
            "collects",
            Shape::Switch,
            "Whether a key's values are all held in memory; when absent, only in a Python join",
        ),
        key("salt", count(0.0, 1e6), "Divides each key this many ways, then merges"),
        key("emits", choice(&["keys", "values"]), "When absent, `keys` with one input and `values` for a join"),
    ]
}

fn combine() -> Vec<Key> {
    vec![
        key("accumulator_size", size(), "An input's size when absent"),
        key("hot_key_fanout", count(0.0, 1e6), "Combines each key in this many parts first"),
        key("merge_cpu", cost(), "CPU per accumulator merged; `cpu` when absent"),
    ]
}

pub(super) fn cost() -> Shape {
    let keys = vec![
        key("mean", time(), "The mean"),
        key("cv", number(0.0, 1000.0), "Standard deviation over mean, per element"),
        key("p50", time_from(1e-12), "The median"),
        key("p99", time_from(1e-12), "The 99th percentile"),
    ];
    short(keys, Table { forms: &[&["mean", "cv"], &["p50", "p99"]], ..kept() })
}

fn keys() -> Shape {
    let keys = vec![
        key("count", count(1.0, MAX_ELEMENTS), "Distinct keys"),
        key("zipf", number(0.0, 10.0), "The exponent by which the keys that are not hot differ; even when absent"),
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
        key("period", time_from(1.0), "A wave's length; 1 day when absent"),
        key("csv", Shape::Text, "A file beside the scenario, of times and rates"),
        key("column", Shape::Text, "The heading of its rates, if it has several columns of numbers"),
        key("per", time_from(1e-3), "The time that its rates are per; 1 s when absent"),
    ];
    let forms: &[&[&str]] = &[&["mean", "peak", "period"], &["csv", "column", "per"]];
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
