//! Public reports of Dataflow jobs in trouble. Each scenario has the shape of its report; where a report gives no
//! figure, the scenario's is our own. `explain` must name the cause, and agree on what helped where that is known.

use dfsim_report::words::evidence;
use dfsim_scenario::Scenario;
use dfsim_study::Bottleneck::{self, *};
use dfsim_study::explain::{Finding, Fix};

use crate::explain::explained;
use crate::{READ, WORK, batch, streaming};

const PYTHON: &str = "job.sdk=python";
const AUTOSCALED: [&str; 2] = ["autoscaling_algorithm=THROUGHPUT_BASED", "num_workers=1"];

#[track_caller]
fn cause(scenario: &Scenario, kind: Bottleneck, step: Option<&str>) -> Finding {
    let finding = explained(scenario).findings.into_iter().next().expect("a finding");
    assert_eq!((finding.symptom.kind, finding.symptom.step.as_deref()), (kind, step), "{}", evidence(&finding.symptom));
    finding
}

#[track_caller]
fn assert_sets(fixes: &[Fix], path: &str) {
    let tried: Vec<_> = fixes.iter().map(|fix| &fix.actions).collect();
    assert!(fixes.iter().any(|fix| fix.set.contains_key(path)), "nothing sets {path}: {tried:#?}");
}

/// <https://github.com/huggingface/datasets/issues/4525>: the small split passes; on the large one a process is killed.
#[test]
fn a_step_that_holds_its_bundle_outgrows_the_default_worker() {
    let job = |scale| {
        let holds = "{ name = 'Parse', cpu = '100 us', memory = { per_output = '10 KB' } }";
        batch(&[READ, holds], &[PYTHON, "machine_type=n1-standard-1", "step.Read.format=gzip", scale])
    };
    assert!(explained(&job("job.scale=0.01")).findings.iter().all(|finding| !finding.symptom.kind.is_memory()));
    cause(&job("job.scale=1"), OutOfMemory, Some("Parse"));
}

/// <https://github.com/censoredplanet/censoredplanet-analysis/pull/178>: Prime got four years through, and not all.
#[test]
fn a_backfill_outgrows_prime_in_its_join() {
    let job = |scale| {
        let meta = "{ name = 'Meta', kind = 'read', elements = 1e6, element_size = '100 B' }";
        let join = "{ name = 'Join', kind = 'group_by_key', input = ['Read', 'Meta'], collects = true, keys = { count = 1e6, hot = [0.02] } }";
        let prime = [
            "machine_type=''",
            "dataflow_service_options=['enable_prime']",
            "experiments=['enable_batch_vmr', 'enable_vertical_memory_autoscaling']",
        ];
        batch(&[READ, meta, join], &[&prime[..], &[PYTHON, "step.Read.element_size=1 KB", scale]].concat())
    };
    assert!(explained(&job("job.scale=10")).result.outcome.works());
    assert_sets(&cause(&job("job.scale=40"), OutOfMemory, Some("Join")).fixes, "step.Join.collects");
}

/// <https://github.com/apache/beam/issues/23904>: 2 GB of 10-byte records into a streaming combine crash 5 workers.
#[test]
fn a_streaming_combine_crashes_again_and_again() {
    let top = "{ name = 'Top', kind = 'combine', keys = 1000, cpu = '20 us', memory = { per_bundle = '800 MiB' } }";
    let sets =
        [PYTHON, "machine_type=n1-standard-2", "num_workers=5", "step.Read.element_size=10 B", "step.Read.backlog=2e8"];
    cause(&streaming("'1/s'", &[top], &sets), OutOfMemory, Some("Top"));
}

/// <https://github.com/apache/beam/pull/12542>: cured by n1-highmem-4.
#[test]
fn a_streaming_join_needs_a_highmem_machine() {
    let join = "{ name = 'Join', kind = 'group_by_key', collects = true, window = '10 min', keys = { count = 1000, hot = [0.5] } }";
    let finding =
        cause(&streaming("'5000/s'", &[join], &[PYTHON, "step.Read.element_size=10 KB"]), OutOfMemory, Some("Join"));
    assert!(finding.fixes.iter().any(|fix| fix.result.worker.machine_type == "n1-highmem-4"));
}

/// <https://github.com/mozilla/gcp-ingestion/issues/739> and <https://github.com/apache/beam/issues/22515>:
/// the JVM thrashes with its heap 89% full, while the VM has memory free.
#[test]
fn buffers_on_300_threads_thrash_the_jvm() {
    let write = "{ name = 'Insert', cpu = '100 us', wait = '100 ms', memory = { per_instance = '33 MiB' } }";
    let finding = cause(&streaming("'8000/s'", &[write], &["num_workers=3"]), OutOfMemory, Some("Insert"));
    assert!(evidence(&finding.symptom).contains("garbage collection"), "{}", evidence(&finding.symptom));
}

/// <https://github.com/mozilla/gcp-ingestion/issues/374>: more workers did not help, and n1-standard-16 did.
#[test]
fn more_workers_do_not_cure_a_thrashing_decoder() {
    let decode = "{ name = 'Decode', cpu = '1 ms', memory = { per_process = '10 GiB' } }";
    let finding = cause(&streaming("'4000/s'", &[decode], &[]), OutOfMemory, Some("Decode"));
    assert_sets(&finding.no_help, "num_workers");
    assert_sets(&finding.fixes, "machine_type");
}

/// <https://aaron-brown.dev/cloud/2019/09/15/dataflow-performance.html>: over 12 h on one worker; advised to regroup.
#[test]
fn one_compressed_file_keeps_the_pool_at_one_worker() {
    let read = "{ name = 'Read', kind = 'read', bytes = '1 GB', element_size = '200 B', format = 'gzip' }";
    let job = batch(&[read, "{ name = 'Insert', cpu = '2 ms', wait = '8 ms' }"], &AUTOSCALED);
    assert_sets(&cause(&job, UnsplittableInput, Some("Read")).fixes, "step.Read.reshuffle_after");
}

/// <https://www.mail-archive.com/user@beam.apache.org/msg01892.html>: combine fan-out does not apply to a join.
#[test]
fn a_join_on_hot_keys_needs_its_groups_split() {
    let users = "{ name = 'Users', kind = 'read', elements = 1e5, element_size = '100 B' }";
    let join = "{ name = 'Join', kind = 'group_by_key', input = ['Read', 'Users'], cpu = '1 ms', keys = { count = 1e5, zipf = 1.3 } }";
    let finding = cause(&batch(&[READ, users, join], &["num_workers=25"]), HotKey, Some("Join"));
    assert_sets(&finding.fixes, "step.Join.salt");
    assert!(finding.fixes.iter().all(|fix| !fix.set.contains_key("step.Join.kind")));
}

/// <https://github.com/GoogleCloudPlatform/DataflowJavaSDK/pull/488>: a window's rows go out a few to a call, on one key.
#[test]
fn small_inserts_stall_on_one_key() {
    let insert = "{ name = 'Insert', keys = { count = 50, hot = [0.6] }, service = 'bigquery', batch_size = 10 }";
    let finding = cause(&streaming("'500/s'", &[insert], &["service.bigquery.latency=200 ms"]), HotKey, Some("Insert"));
    assert_sets(&finding.fixes, "step.Insert.batch_size");
}

/// <https://github.com/bramp/morebeam/issues/1>: 20 workers fall to 1 in a library's own reshuffle. The report names
/// no cause; a grouping on very few keys gives that symptom.
#[test]
fn a_reshuffle_on_one_key_empties_the_pool() {
    let group = "{ name = 'Regroup', kind = 'group_by_key', keys = 1, emits = 'values' }";
    let job = batch(&[READ, group, WORK], &["job.sdk=go", AUTOSCALED[0], "num_workers=20", "max_num_workers=20"]);
    cause(&job, TooFewKeys, Some("Regroup"));
    assert_eq!(explained(&job).result.workers_final, 1);
}

/// <https://github.com/apache/beam/issues/33330>: matching a million names, on one worker under 2% CPU.
#[test]
fn a_stage_that_only_waits_never_scales() {
    let names = "{ name = 'Names', kind = 'read', elements = 1e6, element_size = '100 B', reshuffle_after = true }";
    let found = explained(&batch(&[names, "{ name = 'Match', cpu = '200 us', wait = '50 ms' }"], &AUTOSCALED));
    let held = found.findings.iter().find(|finding| finding.symptom.kind == NotScaling).unwrap();
    assert_sets(&held.fixes, "autoscaling_algorithm");
    assert_sets(&held.no_help, "max_num_workers");
}

/// <https://github.com/tensorflow/datasets/issues/2593>: meant for hundreds of workers, held at 2 by the project's quota.
#[test]
fn a_quota_holds_the_pool_at_two() {
    let job = batch(&[READ, WORK], &[PYTHON, AUTOSCALED[0], AUTOSCALED[1], "max_num_workers=2", "job.scale=10"]);
    let found = explained(&job);
    assert_sets(
        &found.findings.iter().find(|finding| finding.symptom.kind == WorkerLimit).unwrap().fixes,
        "max_num_workers",
    );
}

/// <https://github.com/apache/beam/issues/30646>: out of stream quota, Dataflow sees slow progress and scales further.
#[test]
fn a_read_quota_is_not_cured_by_workers() {
    let sets = ["step.Read.service=storage_api", "service.storage_api.rate_limit=5000/s", "num_workers=20"];
    let finding = cause(&batch(&[READ, WORK], &sets), ThrottledService, Some("Read"));
    assert_sets(&finding.no_help, "num_workers");
}

/// <https://github.com/GoogleCloudPlatform/cloud-sql-python-connector/issues/570>: HTTP 429, far below 4,000 connections.
#[test]
fn an_admin_api_refuses_calls_long_before_the_connections_run_out() {
    let service = "service.admin={ latency = '20 ms', call_limit = '180/min', max_connections = 4000, backoff = { initial = '1 s', factor = 2, max = '10 s', retries = 3 } }";
    let sets = [PYTHON, service, "step.Work.service=admin", "step.Work.call_share=0.01"];
    assert!(!cause(&batch(&[READ, WORK], &sets), ThrottledService, Some("Work")).fixes.is_empty());
}

/// <https://github.com/apache/beam/pull/7547>: an unbounded pool of inserts exceeds the quota, and bounding it was merged.
#[test]
fn unbounded_inserts_exceed_their_quota() {
    let insert = "{ name = 'Insert', service = 'bigquery', batch_size = 10, in_flight = 50 }";
    let sets = ["service.bigquery={ latency = '200 ms', call_limit = '1000/s' }"];
    assert_sets(
        &cause(&streaming("'20000/s'", &[insert], &sets), ThrottledService, Some("Insert")).fixes,
        "step.Insert.batch_size",
    );
}
