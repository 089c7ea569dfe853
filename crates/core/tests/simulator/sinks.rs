//! What Beam and the service do without being told: writers' buffers, sinks, joins, scratch files and hard limits.

use dfsim_core::*;

use crate::jobs::*;

fn sized(size: f64, step: Step) -> Step {
    Step { element_size: Some(Bytes(size)), ..step }
}

fn write(sink: Sink) -> Step {
    Step { sink, ..step(Kind::Write { shards: None }, 1e-5) }
}

fn bigquery(method: BigQueryMethod) -> Step {
    write(Sink::BigQuery { method, sharded: false, max_buffering: None })
}

fn needed_mib(job: &Job) -> f64 {
    (run(job).memory.needed - Bytes::GIB) / Bytes::MIB
}

#[test]
fn a_writer_holds_its_upload_and_its_row_group_on_every_thread() {
    let needed = |sdk, format| {
        let source = Source { initial_splits: Some(40), ..Source::new(4e7, 40) };
        let mut job = batch(sdk, [sized(1000.0, crate::jobs::source(source)), write(Sink::Files(format))]);
        job.model.upload_buffer = Model::new(sdk).upload_buffer;
        needed_mib(&job).round()
    };
    assert_eq!(
        [needed(Sdk::Python, FileFormat::Text), needed(Sdk::Python, FileFormat::Parquet)],
        [4.0 * 16.0, 4.0 * 80.0]
    );
    assert_eq!(
        [needed(Sdk::Java, FileFormat::Text), needed(Sdk::Java, FileFormat::Parquet)],
        [4.0 * 64.0, 4.0 * 192.0]
    );
}

#[test]
fn a_java_join_holds_ten_thousand_values_of_a_key() {
    let needed = |sdk| {
        let join = Step { inputs: vec![0, 1], ..step(group(Keys::even(1.0), None), 1e-6) };
        needed_mib(&batch(sdk, [sized(1024.0, read(1e6, 1)), sized(1024.0, read(1e6, 1)), join]))
    };
    near(needed(Sdk::Java), 10_000.0 / 1024.0, 1e-6);
    assert_eq!(needed(Sdk::Go), 0.0);
}

#[test]
fn only_exactly_once_sinks_shuffle_a_stream() {
    // The read is billed once, and a shuffle twice more.
    let billed = |method| {
        let job = streaming(Sdk::Java, [sized(1000.0, stream(1000.0)), bigquery(method)]);
        (run(&job).usage.streaming_engine_gb * Bytes::GIB.0 / 3.6e9 * 10.0).round() / 10.0
    };
    use BigQueryMethod::*;
    assert_eq!([StorageWrite, StorageWriteAtLeastOnce, StreamingInserts, FileLoads].map(billed), [3.0, 1.0, 3.0, 3.0]);
    assert_eq!(run(&batch(Sdk::Java, [sized(1000.0, read(1e6, 10)), bigquery(StorageWrite)])).usage.shuffle_gb, 0.0);
}

#[test]
fn streaming_inserts_are_capped_by_their_fifty_keys() {
    // A key sends three requests of 64 rows at once, and each takes 0.1 s.
    let mut job = streaming(Sdk::Java, [sized(1024.0, stream(2e5)), bigquery(BigQueryMethod::StreamingInserts)]);
    job.model.bigquery_request_time = Seconds(0.1);
    near(run(&job).throughput_per_s, 50.0 * 3.0 * 64.0 / 0.11, 0.12);
}

#[test]
fn a_slow_stream_waits_for_its_storage_write_batches() {
    // No batch fills, so each goes after 5 s.
    let job = streaming(Sdk::Java, [sized(100.0, stream(100.0)), bigquery(BigQueryMethod::StorageWrite)]);
    near(answers(&job).latency.mean.0, 2.5, 0.02);
}

#[test]
fn a_byte_limit_counts_what_a_step_fetches() {
    let mut job = batch(Sdk::Go, [sized(100.0, read(1e4, 100)), sized(1e8, caller(0.0))]);
    job.services = vec![Service { bytes_per_s: Some(BytesPerSecond(1e8)), ..service(0.01) }];
    near(seconds(&job), 1e4, 0.01);
}

#[test]
fn a_latency_that_varies_spreads_a_stream_as_a_wait_does() {
    let mut job = streaming(Sdk::Go, [stream(100.0), caller(0.0)]);
    job.services = vec![Service { latency_cv: 1.0, ..service(0.1) }];
    // The 99th percentile of an exponential is ln 100 times its mean.
    both_ways(&job).iter().for_each(|run| near(run.streaming.as_ref().unwrap().latency.p99.0, 0.1 * 100f64.ln(), 0.1));
}

#[test]
fn scratch_files_must_fit_the_disk_on_every_thread() {
    let job = |gib| batch(Sdk::Go, [read(1e6, 100), Step { scratch: Bytes::GIB * gib, ..map(1e-3, 0.0) }]);
    // Four threads share 25 GiB.
    assert_eq!([cause(&job(6.0)), cause(&job(7.0))], [None, Some(Cause::DiskFull)]);
    let stream = |gib| streaming(Sdk::Go, [stream(100.0), Step { scratch: Bytes::GIB * gib, ..map(0.0, 1.0) }]);
    assert_eq!([cause(&stream(0.1)), cause(&stream(1.0))], [None, Some(Cause::DiskFull)]);
}

#[test]
fn an_element_or_a_commit_past_its_limit_fails_the_job() {
    let shuffled = |size| batch(Sdk::Go, [sized(size, read(10.0, 10)), step(Kind::Reshuffle, 0.0)]);
    assert_eq!([cause(&shuffled(2e9)), cause(&shuffled(3e9))], [None, Some(Cause::TooLarge)]);
    let fanned = |size, fanout| {
        streaming(Sdk::Go, [stream(0.01), sized(size, Step { fanout, ..map(0.0, 0.0) }), step(Kind::Reshuffle, 0.0)])
    };
    let causes = [(7e7, 1.0), (9e7, 1.0), (1e3, 1e5), (1e3, 2e5)].map(|(size, fanout)| cause(&fanned(size, fanout)));
    assert_eq!(causes, [None, Some(Cause::TooLarge), None, Some(Cause::TooLarge)]);
}

#[test]
fn a_right_fitted_worker_caches_by_its_own_memory() {
    // 5 GB fit a fifth of the heap on 64 GiB, so no element waits for a lookup.
    let side_inputs = vec![SideInput { from: 0, view: View::Dict }];
    let join = Step { inputs: vec![1], side_inputs, ..map(1e-4, 0.0) };
    let hinted =
        Step { hints: ResourceHints { min_ram: Bytes::GIB * 64.0, ..ResourceHints::default() }, ..map(0.0, 0.0) };
    let mut job = batch(Sdk::Java, [sized(1000.0, read(5e6, 10)), read(1e8, 100), join, hinted]);
    (job.options.right_fitting, job.model.cache_limits, job.model.side_input_lookup_time) = (true, true, Seconds(2e-3));
    near(seconds(&job), 1e8 * 1e-4 / 20.0, 0.05);
}

#[test]
fn a_shuffle_on_the_workers_sorts_and_seeks_through_what_memory_cannot_hold() {
    // Each of 5 disks writes 100 GB at 100 MB/s. Half of it spills, and is read once, merged in two passes, and sought
    // for twice as long as it is read.
    let mut job = batch(Sdk::Go, [sized(1000.0, read(5e8, 500)), step(Kind::Reshuffle, 0.0)]);
    (job.options.service_shuffle, job.options.machine.memory, job.model.bandwidth_limits) = (false, Bytes(1e11), true);
    job.options.disk =
        Disk { size: Bytes(1e12), throughput: BytesPerSecond(1e8), seek_time: Seconds(0.02), ..job.options.disk };
    (job.model.sort_memory_share, job.model.sort_passes, job.model.seek_size) = (0.5, 2.0, Bytes(1e6));
    near(seconds(&job), 1000.0 + 500.0 * 5.0, 0.02);
}

#[test]
fn a_busy_vm_loses_a_share_each_time_that_it_doubles() {
    let time = |vcpus| {
        let mut job = batch(Sdk::Go, [read(1e8, 6400), map(1e-3, 0.0)]);
        (job.options.machine, job.model.large_vm_loss) = (machine(vcpus), 0.1);
        seconds(&job) * f64::from(vcpus)
    };
    near(time(4), 2e4, 0.02);
    near(time(16), 2e4 / 0.81, 0.02);
}

#[test]
fn a_launcher_delays_the_job_and_is_not_billed() {
    let mut job = batch(Sdk::Go, [read(2e7, 100), map(1e-3, 0.0)]);
    (job.options.flex_template, job.model.launcher_time) = (true, Seconds(100.0));
    (job.model.shutdown_time, job.model.shutdown_billed_share) = (Seconds(50.0), 0.4);
    let run = run(&job);
    near(run.duration.0, 1150.0, 1e-3);
    near(run.usage.vcpu_hours * 3600.0, 20.0 * 1020.0, 1e-3);
}

#[test]
fn a_commit_is_judged_at_the_peak_of_traffic_and_then_nothing_is_processed() {
    // A minute of 1 KB values under one key is 180 MiB at 3,146 a second.
    let stalled = |peak: f64| {
        let window = Some(Window::Fixed(Seconds::MINUTE));
        let group = Kind::GroupByKey { keys: Keys::even(1.0), collects: false, salt: 1, window, emits: Emits::Values };
        let mut job = streaming(Sdk::Go, [sized(1e3, stream(1.0)), step(group, 0.0), step(Kind::Reshuffle, 0.0)]);
        let Kind::Stream(source) = &mut job.steps[0].kind else { unreachable!() };
        source.traffic = Traffic::Wave { mean: 2000.0, peak, period: Seconds(1200.0) };
        let run = run(&job);
        assert!(run.memory.limit > Bytes::ZERO);
        (run.failure.map(|failure| failure.cause), run.throughput_per_s == 0.0)
    };
    assert_eq!([stalled(3000.0), stalled(3400.0)], [(None, false), (Some(Cause::TooLarge), true)]);
}

#[test]
fn a_slow_sink_still_fills_its_requests() {
    let mut job = streaming(Sdk::Java, [sized(1024.0, stream(2000.0)), bigquery(BigQueryMethod::StreamingInserts)]);
    job.model.bigquery_request_time = Seconds(12.0);
    // Each of 50 keys has up to three requests of 64 rows open.
    let rate = run(&job).throughput_per_s;
    assert!((0.6..=1.0).contains(&(rate / (50.0 * 3.0 * 64.0 / 12.0))), "{rate}");
}

#[test]
fn file_loads_wait_for_their_trigger_and_obey_their_service() {
    let sink =
        Sink::BigQuery { method: BigQueryMethod::FileLoads, sharded: false, max_buffering: Some(Seconds(600.0)) };
    for sdk in [Sdk::Python, Sdk::Java] {
        let mut job = streaming(sdk, [sized(1e3, stream(5000.0)), write(sink)]);
        near(answers(&job).latency.mean.0, 300.0, 0.01);
        job.steps[1].call = caller(0.0).call;
        job.services = vec![Service { bytes_per_s: Some(BytesPerSecond(1e6)), ..service(0.01) }];
        near(run(&job).throughput_per_s, 1000.0, 0.05);
    }
}

#[test]
fn compressing_a_file_takes_cpu() {
    let mut job = batch(Sdk::Go, [sized(1e3, read(1e8, 1000)), write(Sink::Files(FileFormat::CompressedText))]);
    let plain = seconds(&job);
    job.model.compression_speed = BytesPerSecond(25e6);
    // 40 us for each element, beside the step's own 10.
    near(seconds(&job) / plain, 5.0, 0.01);
}
