//! Writes, joins, and the streaming mode that goes with a sink.

use dfsim_core::*;

use crate::{STREAM, assert_refused, assert_warns, batch, job, set, with};

const WRITE: &str = "step.Work.kind=write";
const AT_LEAST_ONCE: &str = "dataflow_service_options=['streaming_mode_at_least_once']";

#[test]
fn a_write_has_a_format_or_a_sink() {
    let sink = |sets: &[&str]| job(&[&[WRITE], sets].concat()).steps[1].sink;
    assert_eq!([sink(&[]), sink(&["step.Work.format=Parquet"])], [Sink::Plain, Sink::Files(FileFormat::Parquet)]);
    let inserts = "step.Work.sink=bigquery_streaming_inserts";
    assert_eq!(
        sink(&[STREAM, inserts, "step.Work.sharded=true", "step.Work.max_buffering=1 min"]),
        Sink::BigQuery {
            method: BigQueryMethod::StreamingInserts,
            sharded: true,
            max_buffering: Some(Seconds::MINUTE)
        }
    );
    assert_refused(&[WRITE, inserts, "step.Work.format=avro"], "`format` is for files");
    assert_refused(&[WRITE, "step.Work.sharded=true"], "sink");
}

#[test]
fn only_a_python_join_collects_unless_told() {
    let collects = |sets: &[&str]| {
        let join = batch("[[step]]\nname = 'Join'\nkind = 'group_by_key'\nkeys = 10\ninput = ['Read', 'Work']");
        matches!(join.with(&set(sets)).unwrap().job().unwrap().steps[2].kind, Kind::GroupByKey { collects: true, .. })
    };
    let python = "job.sdk=python";
    assert!(collects(&[python]) && collects(&["step.Join.collects=true"]));
    assert!(
        !collects(&[])
            && !collects(&[python, "step.Join.collects=false"])
            && !collects(&[python, "step.Join.input=Work"])
    );
}

#[test]
fn at_least_once_mode_brings_streaming_engine_and_refuses_what_dataflow_does() {
    let options = job(&[STREAM, AT_LEAST_ONCE]).options;
    assert!(options.at_least_once && options.service_shuffle && !job(&[AT_LEAST_ONCE]).options.at_least_once);
    assert_refused(&[STREAM, AT_LEAST_ONCE, WRITE, "step.Work.sink=bigquery_file_loads"], "file loads");
    let both = "dataflow_service_options=['streaming_mode_at_least_once', 'streaming_mode_exactly_once']";
    assert_refused(&[STREAM, both], "does not go with");
}

#[test]
fn only_a_flex_template_has_a_launcher() {
    assert_eq!(["job.template=flex", "job.template=classic"].map(|it| job(&[it]).options.flex_template), [true, false]);
}

#[test]
fn a_key_that_a_sink_has_no_use_for_gets_a_warning() {
    let warns = |sets: &[&str], expected| assert_warns(&with(&[&[WRITE], sets].concat()), expected);
    warns(
        &[STREAM, "step.Work.sink=bigquery_storage_write_at_least_once", "step.Work.shards=2"],
        "`shards` changes nothing",
    );
    warns(&["step.Work.sink=bigquery_storage_write", "step.Work.max_buffering=1 s"], "`max_buffering` changes nothing");
    warns(&[STREAM, "step.Work.sink=bigquery_file_loads"], "has no `max_buffering`");
}

#[test]
fn python_streams_to_storage_write_through_java() {
    assert_eq!(
        job(&[STREAM, WRITE, "job.sdk=python", "step.Work.sink=bigquery_storage_write"]).steps[1].sdk,
        Some(Sdk::Java)
    );
}
