//! What a write step goes to.

use dfsim_core::{BigQueryMethod, FileFormat, Sink};

use super::step::needs;
use crate::error::Checked;
use crate::node::Node;

pub(crate) const SINKS: [(&str, BigQueryMethod); 4] = [
    ("bigquery_storage_write", BigQueryMethod::StorageWrite),
    ("bigquery_storage_write_at_least_once", BigQueryMethod::StorageWriteAtLeastOnce),
    ("bigquery_streaming_inserts", BigQueryMethod::StreamingInserts),
    ("bigquery_file_loads", BigQueryMethod::FileLoads),
];

pub(super) fn sink(node: &Node) -> Checked<Sink> {
    let Some(&(name, method)) = SINKS.iter().find(|(name, _)| node.text("sink") == Some(name)) else {
        needs(node, &["sharded", "max_buffering"], "sink")?;
        return Ok(match node.text("format") {
            None => Sink::Plain,
            Some("avro" | "snappy") => Sink::Files(FileFormat::Avro),
            Some("parquet") => Sink::Files(FileFormat::Parquet),
            Some(_) => Sink::Files(FileFormat::Text),
        });
    };
    if let Some(format) = node.get("format") {
        return Err(format
            .key_problem(format!("`format` is for files, and this step's `sink` is {name}"))
            .help("take one of them out"));
    }
    Ok(Sink::BigQuery {
        method,
        sharded: node.switch("sharded") == Some(true),
        max_buffering: node.time("max_buffering"),
    })
}

pub(super) fn check_at_least_once(step: &Node) -> Checked<()> {
    match step.get("sink").filter(|_| step.text("sink") == Some("bigquery_file_loads")) {
        Some(sink) => Err(sink
            .problem("Dataflow refuses BigQuery's file loads in at-least-once mode")
            .help("use \"bigquery_storage_write_at_least_once\"")),
        None => Ok(()),
    }
}
