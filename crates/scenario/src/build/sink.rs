//! What a write step goes to.

use dfsim_core::{BigQueryMethod, Sdk, Seconds, Sink};

use crate::error::Checked;
use crate::field::Field;
use crate::notes::Notes;
use crate::words::Word;

pub(super) fn sink(node: Field, sdk: Sdk, streaming: bool, notes: &mut Notes) -> Checked<Sink> {
    let Some(method) = node.stated::<BigQueryMethod>("sink") else {
        node.refuse_without(&["sharded", "max_buffering"], "sink")?;
        return Ok(node.stated("format").map_or(Sink::Plain, Sink::Files));
    };
    let name = method.word();
    if let Some(format) = node.get("format") {
        return Err(format
            .key_problem(format!("`format` is for files, and this step's `sink` is {name}"))
            .help("take one of them out"));
    }
    let (sharded, max_buffering) = (node.value("sharded"), node.stated::<Seconds>("max_buffering"));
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
    let step = node.child("name").as_text();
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

pub(super) fn check_at_least_once(step: Field) -> Checked<()> {
    match step.get("sink").filter(|sink| sink.read::<BigQueryMethod>() == BigQueryMethod::FileLoads) {
        Some(sink) => Err(sink
            .problem("Dataflow refuses BigQuery's file loads in at-least-once mode")
            .help("use \"bigquery_storage_write_at_least_once\"")),
        None => Ok(()),
    }
}
