//! What a write step goes to.

use dfsim_core::{BigQueryMethod, FileFormat, Sdk, Sink};

use super::Notes;
use super::step::needs;
use crate::error::Checked;
use crate::node::Node;

pub(crate) const SINKS: [(&str, BigQueryMethod); 4] = [
    ("bigquery_storage_write", BigQueryMethod::StorageWrite),
    ("bigquery_storage_write_at_least_once", BigQueryMethod::StorageWriteAtLeastOnce),
    ("bigquery_streaming_inserts", BigQueryMethod::StreamingInserts),
    ("bigquery_file_loads", BigQueryMethod::FileLoads),
];

pub(super) fn sink(node: &Node, sdk: Sdk, streaming: bool, notes: &mut Notes) -> Checked<Sink> {
    let Some(&(name, method)) = SINKS.iter().find(|(name, _)| node.text("sink") == Some(name)) else {
        needs(node, &["sharded", "max_buffering"], "sink")?;
        return Ok(match node.text("format") {
            None => Sink::Plain,
            Some("text") => Sink::Files(FileFormat::Text),
            Some("avro" | "snappy") => Sink::Files(FileFormat::Avro),
            Some("parquet") => Sink::Files(FileFormat::Parquet),
            Some(_) => Sink::Files(FileFormat::CompressedText),
        });
    };
    if let Some(format) = node.get("format") {
        return Err(format
            .key_problem(format!("`format` is for files, and this step's `sink` is {name}"))
            .help("take one of them out"));
    }
    let (sharded, max_buffering) = (node.switch("sharded") == Some(true), node.time("max_buffering"));
    let shuffles = match method {
        BigQueryMethod::StreamingInserts => true,
        BigQueryMethod::StorageWriteAtLeastOnce => false,
        BigQueryMethod::StorageWrite => streaming,
        BigQueryMethod::FileLoads => streaming && (sharded || sdk != Sdk::Python),
    };
    let buffers = streaming && method != BigQueryMethod::StorageWriteAtLeastOnce;
    let ignored = [
        ("shards", node.nonzero("shards").is_some() && (sharded || !shuffles)),
        ("sharded", sharded && !shuffles),
        ("max_buffering", max_buffering.is_some() && !buffers),
    ];
    let step = node.table("name").as_text();
    for (key, _) in ignored.into_iter().filter(|(_, is_ignored)| *is_ignored) {
        let why =
            if shuffles && key == "shards" { "beside `sharded`".into() } else { format!("for this job's {name}") };
        notes.warn(format!("step `{step}`: `{key}` changes nothing {why}"));
    }
    if streaming && method == BigQueryMethod::FileLoads && max_buffering.is_none() {
        notes.warn(format!(
            "step `{step}` has no `max_buffering`, so its latency leaves out the wait for the next load"
        ));
    }
    Ok(Sink::BigQuery { method, sharded, max_buffering })
}

pub(super) fn check_at_least_once(step: &Node) -> Checked<()> {
    match step.get("sink").filter(|_| step.text("sink") == Some("bigquery_file_loads")) {
        Some(sink) => Err(sink
            .problem("Dataflow refuses BigQuery's file loads in at-least-once mode")
            .help("use \"bigquery_storage_write_at_least_once\"")),
        None => Ok(()),
    }
}
