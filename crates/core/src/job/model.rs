//! Every constant that Google does not publish, and the switches for what-ifs. Each is written once, below, with
//! where it comes from; the struct, the presets, the scenario's `[model]` keys and the docs all follow from that.

use super::constant::{Constant, Interval, Provenance, Quantity};
use crate::{Bytes, BytesPerSecond, FileFormat, Job, Kind, Machine, Sdk, Seconds, Sink};

macro_rules! model {
    (@type Time) => { Seconds };
    (@type Size) => { Bytes };
    (@type Speed) => { BytesPerSecond };
    (@type Number) => { f64 };
    (@type Switch) => { bool };
    (@doubt) => { Interval::None };
    (@doubt $factor:expr) => { Interval::Factor($factor) };
    (@doubt $low:expr, $high:expr) => { Interval::Between($low, $high) };
    ($sdk:ident, $power:ident; $(
        #[doc = $meaning:literal]
        $name:ident: $unit:ident = $default:expr $(; ideal $ideal:expr)?, $range:expr,
        $provenance:ident $(($($doubt:expr),+))?, $applies:expr;
    )*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Model {
            $(#[doc = $meaning] pub $name: model!(@type $unit),)*
        }

        impl Model {
            pub const CONSTANTS: &[Constant] = &[$(Constant {
                name: stringify!($name),
                meaning: $meaning.trim_ascii(),
                provenance: Provenance::$provenance,
                doubt: model!(@doubt $($($doubt),+)?),
                range: $range,
                get: |model| Quantity::$unit(model.$name),
                set: |model, value| if let Quantity::$unit(value) = value { model.$name = value },
                applies: $applies,
            }),*];

            /// The default model for a job in this SDK, on four N1 vCPUs.
            pub fn new(sdk: Sdk) -> Self {
                Self::with_power(sdk, 4.0)
            }

            /// The same on a given machine.
            pub fn on(sdk: Sdk, machine: &Machine) -> Self {
                Self::with_power(sdk, (f64::from(machine.vcpus) * machine.speed).max(1.0))
            }

            /// `power` is a VM's, in N1 vCPUs.
            fn with_power($sdk: Sdk, $power: f64) -> Self {
                Self { $($name: $default),* }
            }

            /// Only the costs that the job states, so that a result can be checked by hand.
            pub fn ideal(sdk: Sdk) -> Self {
                let mut model = Self::new(sdk);
                $($(model.$name = $ideal;)?)*
                model
            }
        }
    };
}

const ANY: (f64, f64) = (0.0, 1e15);
const SPEED: (f64, f64) = (1.0, f64::INFINITY);
const PERIOD: (f64, f64) = (1.0, 86_400.0);
const SHARE: (f64, f64) = (0.0, 1.0);
const FACTOR: (f64, f64) = (1e-3, 1e3);
const NO_TIME: Seconds = Seconds::ZERO;

// CPU times are on an N1 vCPU. Python's are three times what Beam 2.79 took on a 2025 AMD core, a ratio that is assumed.
// The numbers after `Assumed` or `Measured` are the constant's `Interval`.
model! { sdk, power;
    /// The steps' real times over the stated ones. Its range closes once the scenario matches an observed run
    cost_factor: Number = 1.0, FACTOR, Assumed(1.12), states_times;
    /// CPU times on the job's machine family, over what CoreMark predicts from the one that they were measured on
    family_factor: Number = 1.0, FACTOR, Assumed(1.25), |job| job.machines().any(|it| it.speed != job.measured_speed);
    /// Times on one day over the usual; a job that was run again cost 8 to 17% more
    day_factor: Number = 1.0, FACTOR, Measured(1.13), always;
    /// Real times over the model's, for all that it leaves out; from the misses on public jobs
    error_factor: Number = 1.0, FACTOR, Measured(1.14), always;
    /// A region's real prices over those estimated from Compute Engine's; the public ones lie within 8%
    price_factor: Number = 1.0, FACTOR, Measured(1.1), |job| job.prices.is_estimate;
    /// Streaming Engine's compute units for each GiB that passes through it; Google's benchmarks show 0.005 to 0.015
    engine_units_per_gb: Number = 0.009, (0.0, 1e3), Measured(2.5), |job| job.options.engine_units;
    /// Its units an hour with next to no data; from a small public job, and a benchmark with no shuffle
    engine_units_per_hour: Number = 0.2; ideal 0.0, (0.0, 1e6), Measured(2.5), |job| job.options.engine_units;
    /// Time for which FlexRS holds a job before it starts, which may be up to 6 h
    flexrs_wait: Time = NO_TIME, (0.0, 21_600.0), Assumed(600.0, 21_600.0), |job| job.options.flexrs;
    /// Time that a Flex Template's launcher takes to build the job; two public jobs show 110 and 165 s
    launcher_time: Time = Seconds(140.0); ideal NO_TIME, ANY, Measured(1.5), |job| job.options.flex_template;
    /// From a job's start until its first VMs are up and billed; public job logs show 20 to 73 s
    boot_time: Time = Seconds(55.0); ideal NO_TIME, ANY, Measured(1.4), always;
    /// The share of that which a VM takes when it is added later; public traces show 22 to 43 s
    added_boot_share: Number = 0.55; ideal 1.0, SHARE, Measured(1.8), always;
    /// From a VM being up until its SDK processes take work. Two thirds of the default are CPU work, so it follows the machine
    harness_start_time: Time = Seconds((by(sdk, [185.0, 95.0, 95.0]) * (1.0 + 2.0 / power) / 3.0).round()); ideal NO_TIME, ANY, Measured(1.4), always;
    /// More time for a VM with GPUs, which installs their driver
    gpu_driver_time: Time = Seconds(120.0); ideal NO_TIME, ANY, Assumed(2.0), |job| job.gpus().is_some();
    /// From the last bundle until a batch job is done; recent job logs show 32 to 57 s
    shutdown_time: Time = Seconds(by(sdk, [43.0, 48.0, 48.0])); ideal NO_TIME, ANY, Measured(1.4), batch;
    /// The share of that for which the VMs are still billed
    shutdown_billed_share: Number = 0.4; ideal 1.0, SHARE, Measured(2.0), batch;
    /// From a kill for memory until the worker takes work again
    restart_time: Time = Seconds(30.0); ideal NO_TIME, ANY, Assumed(2.0), always;
    /// From a batch stage's inputs being complete until its first bundle
    stage_start_time: Time = Seconds(1.0); ideal NO_TIME, ANY, Assumed(3.0), batch;
    /// Standard deviation of a worker's speed, as a share of the mean
    worker_variation: Number = 0.05; ideal 0.0, (0.0, 0.5), Assumed(2.0), always;
    /// Most that a worker's speed differs from the mean, as a share of it
    worker_variation_limit: Number = 0.75, (0.0, 0.95), Assumed(1.2), |job| job.model.worker_variation > 0.2;
    /// Speed of a hyperthread whose sibling is idle, from CoreMark on N1
    hyperthread_gain: Number = 1.5; ideal 1.0, (1.0, 2.0), Measured(1.1), always;
    /// Share of a busy VM's speed that is lost each time that its vCPUs double beyond `small_vm_vcpus`
    large_vm_loss: Number = 0.05; ideal 0.0, (0.0, 0.25), Assumed(2.5), large_vm;
    /// vCPUs up to which a VM loses nothing by its size
    small_vm_vcpus: Number = 4.0, (1.0, 1e3), Assumed(1.5), large_vm;
    /// vCPUs that a VM's own processes keep busy, which the batch autoscaler sees
    idle_vcpus: Number = 0.08; ideal 0.0, (0.0, 1e3), Assumed(1.5), |job| batch(job) && autoscales(job);
    /// Memory that the OS and Dataflow's own processes take on a VM; Google's stated ceiling
    os_memory: Size = Bytes::GIB, ANY, Documented, always;
    /// Disk that the OS and the container images take, which `scratch` and a shuffle cannot have
    os_disk: Size = Bytes::GIB * 10.0; ideal Bytes::ZERO, ANY, Assumed(1.8), |job| sorts(job) || job.steps.iter().any(|step| step.scratch.0 > 0.0);
    /// Memory of an idle SDK process
    process_memory: Size = Bytes::MB * by(sdk, [140.0, 200.0, 50.0]); ideal Bytes::ZERO, ANY, Assumed(1.5), always;
    /// GPU memory that each process takes for its CUDA context
    gpu_context_memory: Size = Bytes::MB * 300.0; ideal Bytes::ZERO, ANY, Assumed(2.0), |job| job.gpus().is_some();
    /// Stack and other memory of a busy harness thread, outside the heap; a JVM's stack may reach 1 MiB
    thread_memory: Size = Bytes::MIB * by(sdk, [0.25, 0.5, 0.03125]); ideal Bytes::ZERO, ANY, Assumed(2.0), always;
    /// Most that a running bundle holds in read and output buffers
    bundle_buffer: Size = Bytes::MIB * by(sdk, [26.0, 4.0, 8.0]); ideal Bytes::ZERO, ANY, Assumed(2.0), always;
    /// Memory that a file writer holds for its upload, from each SDK's source. Java holds 1 MiB in streaming
    upload_buffer: Size = Bytes::MIB * by(sdk, [16.0, 64.0, 16.0]); ideal Bytes::ZERO, ANY, Documented, writes;
    /// Most that a Parquet writer holds of a row group, from each SDK's source
    row_group_size: Size = Bytes::MIB * by(sdk, [64.0, 128.0, 128.0]), ANY, Documented, writes;
    /// Memory of a decoded element beyond its encoded size
    object_overhead: Size = Bytes(by(sdk, [75.0, 48.0, 24.0])); ideal Bytes::ZERO, ANY, Assumed(2.0), holds_elements;
    /// CPU to pass one element through one fused step
    element_cpu: Time = Seconds(by(sdk, [0.8e-6, 0.1e-6, 0.1e-6])); ideal NO_TIME, ANY, Assumed(2.0), always;
    /// CPU to read, write or shuffle one element, before its bytes; low enough for the fastest public jobs
    io_element_cpu: Time = Seconds(by(sdk, [3.5e-6, 1e-6, 1e-6])); ideal NO_TIME, ANY, Assumed(2.5), always;
    /// CPU to check one streamed or shuffled element against those already seen, which at-least-once mode leaves out
    deduplication_cpu: Time = Seconds(1e-6); ideal NO_TIME, ANY, Assumed(3.0), |job| streaming(job) && !job.options.at_least_once;
    /// Bytes a second that one vCPU encodes or decodes
    coder_speed: Speed = BytesPerSecond(500e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed(2.0), always;
    /// Bytes a second that one vCPU takes from a stream with no partitions, such as Pub/Sub; from runs at two message sizes
    pubsub_speed: Speed = BytesPerSecond(by(sdk, [14.5e6, 19e6, 19e6])); ideal BytesPerSecond::INFINITY, SPEED, Measured(1.5), |job| job.streams().any(|it| it.partitions.is_none());
    /// The same from a stream with partitions, such as Kafka
    kafka_speed: Speed = BytesPerSecond(80e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed(2.0), |job| job.streams().any(|it| it.partitions.is_some());
    /// Bytes a second that one vCPU gets out of a compressed file
    decompression_speed: Speed = BytesPerSecond(115e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed(1.6), compressed;
    /// Bytes a second that one vCPU puts into one
    compression_speed: Speed = BytesPerSecond(25e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed(3.0), compresses;
    /// CPU to start and finish a bundle
    bundle_cpu: Time = Seconds(by(sdk, [2e-3, 0.2e-3, 0.2e-3])); ideal NO_TIME, ANY, Assumed(2.0), always;
    /// Time that a batch thread waits for the service between bundles, after a split too
    bundle_delay: Time = Seconds(0.1); ideal NO_TIME, ANY, Assumed(3.0), batch;
    /// Bytes a second that one thread reads from storage; from Google's rate for Cloud Storage, its fastest connector
    storage_speed: Speed = BytesPerSecond(270e6); ideal BytesPerSecond::INFINITY, SPEED, Measured(2.0), always;
    /// How many times as long a write takes; from Google's rates for BigQuery's files and Bigtable
    write_slowdown: Number = 4.5; ideal 1.0, FACTOR, Measured(1.5), writes;
    /// Time of one request of a BigQuery sink that names no `service`; from a public job's rate on 50 keys
    bigquery_request_time: Time = Seconds(0.05); ideal NO_TIME, ANY, Measured(2.0), bigquery;
    /// Share of the rows that wait in state for a Storage Write batch; from the bytes billed to a public job
    bigquery_buffered_share: Number = 0.55; ideal 0.0, SHARE, Measured(2.0), |job| streaming(job) && bigquery(job);
    /// Bytes a second for which automatic sharding adds a shard
    shard_speed: Speed = BytesPerSecond(2.5e6), SPEED, Assumed(3.0), |job| streaming(job) && bigquery(job);
    /// Bytes a second that one thread reads from or writes to a shuffle
    shuffle_speed: Speed = BytesPerSecond(100e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed(2.5), shuffles;
    /// More CPU for each element that goes into a batch shuffle, and again for each that comes out; from a public job
    shuffle_element_cpu: Time = Seconds(4e-6); ideal NO_TIME, ANY, Measured(4.0), |job| batch(job) && shuffles(job);
    /// Bytes a second that one vCPU sorts, in a batch shuffle on the workers
    sort_speed: Speed = BytesPerSecond(50e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed(3.0), sorts;
    /// Share of a VM's memory in which such a shuffle can be sorted without reading its disk
    sort_memory_share: Number = 0.5; ideal 0.0, SHARE, Assumed(2.0), sorts;
    /// Times that the rest is read or written on the way to being sorted
    sort_passes: Number = 2.0; ideal 0.0, (0.0, 100.0), Assumed(1.6), sorts;
    /// Bytes of it that one seek gets
    seek_size: Size = Bytes::MIB / 8.0; ideal Bytes::INFINITY, SPEED, Assumed(2.5), sorts;
    /// Size of the first bundles read from a batch shuffle, as a multiple of what the SDK aims at in files
    shuffle_split_size: Number = 1.0, (1e-3, 1e3), Assumed(2.0), |job| batch(job) && shuffles(job);
    /// Whether a VM's disk and network limit it
    bandwidth_limits: Switch = true; ideal false, SHARE, Documented, always;
    /// Time to fetch one key of a side input that is not in the cache
    side_input_lookup_time: Time = Seconds(2e-3); ideal NO_TIME, ANY, Assumed(3.0), side_inputs;
    /// Whether side inputs must fit in the SDK's cache to be held
    cache_limits: Switch = true; ideal false, SHARE, Documented, side_inputs;
    /// Share of the JVM's heap in use at which GC takes half the time; two public reports died at 89%
    gc_thrashing_heap: Number = 0.89, (0.1, 0.99), Assumed(1.5), jvm;
    /// GC's time for each second of work grows as the heap's live over free bytes, to this power
    gc_exponent: Number = 2.0, (0.5, 8.0), Assumed(1.4), jvm;
    /// Most of a JVM's time that goes to GC
    gc_share_limit: Number = 0.99, (0.5, 0.99), Assumed(1.5), jvm;
    /// Whether GC slows a JVM that is short of thrashing
    gc_time: Switch = true; ideal false, SHARE, Assumed, jvm;
    /// Whether stragglers are split for idle threads
    dynamic_work_rebalancing: Switch = true, SHARE, Documented, batch;
    /// Time between progress reports, at which stragglers are split
    progress_period: Time = Seconds(10.0), PERIOD, Assumed(1.5), batch;
    /// Least time that a split must save
    min_split_gain: Time = Seconds(10.0), (0.1, 1e15), Assumed(2.0), batch;
    /// Time between the autoscaler's decisions
    autoscaling_period: Time = Seconds(30.0), PERIOD, Documented, autoscales;
    /// A batch pool aims at its stages' work in worker-minutes, to this power; public pools of 2 to 500 workers bear it out
    autoscaling_exponent: Number = 0.75, (0.1, 1.0), Assumed(1.1), |job| batch(job) && autoscales(job);
    /// A batch pool's aim is also multiplied by this
    autoscaling_scale: Number = 0.45, (0.01, 100.0), Measured(1.4), |job| batch(job) && autoscales(job);
    /// Time into a stage over which a batch pool climbs to that aim
    autoscaling_ramp_time: Time = Seconds(300.0), (0.0, 86_400.0), Measured(1.6), |job| batch(job) && autoscales(job);
    /// Mean time for which a batch pool keeps workers that it no longer needs; a public pool kept them 3 to 4 min
    autoscaling_idle_time: Time = Seconds(210.0), PERIOD, Measured(1.4), |job| batch(job) && autoscales(job);
    /// How long a streaming job must be behind, busy or idle before its pool changes
    autoscaling_patience: Time = Seconds(120.0), ANY, Assumed(1.7), |job| !batch(job) && autoscales(job);
    /// Time after any change for which a streaming pool does not shrink, and after shrinking does not grow
    autoscaling_pause: Time = Seconds(510.0), ANY, Measured(1.3), |job| !batch(job) && autoscales(job);
    /// Share of the way to its aim that a streaming pool shrinks in one step, as a power of their ratio
    autoscaling_step_down: Number = 0.5, (0.05, 1.0), Measured(1.5), |job| !batch(job) && autoscales(job);
    /// Most that a streaming pool grows in one step, as a factor; public traces show 2 to 4
    autoscaling_step_up: Number = 4.0, (1.5, 1e6), Measured(1.5), |job| !batch(job) && autoscales(job);
    /// A streaming pool aims this share under its target CPU, and skips a move or an excess of less
    autoscaling_dead_band: Number = 0.1, (0.0, 0.9), Assumed(2.0), |job| !batch(job) && autoscales(job);
    /// Busy share of its threads past which a streaming pool does not shrink
    autoscaling_thread_target: Number = 0.9, (0.1, 1.0), Assumed(2.0), |job| !batch(job) && autoscales(job);
    /// A streaming pool that is behind, with less than this share of its vCPUs and threads busy, is limited by keys
    autoscaling_underuse: Number = 0.5, SHARE, Assumed(1.5), |job| !batch(job) && autoscales(job);
    /// Time between the checks of dynamic thread scaling
    thread_scaling_period: Time = Seconds(60.0), PERIOD, Assumed(2.0), |job| job.options.thread_scaling;
    /// Threads added or removed at a check, per vCPU; at least one
    thread_scaling_step: Number = 0.25, SHARE, Assumed(2.0), |job| job.options.thread_scaling;
    /// Thread scaling waits until the shares of CPU and memory in use move less than this between checks
    thread_scaling_settled: Number = 0.1, (0.001, 1.0), Assumed(2.0), |job| job.options.thread_scaling;
    /// Factor by which vertical autoscaling changes memory
    vertical_scaling_step: Number = 1.5, (1.05, 10.0), Assumed(1.3), |job| job.options.vertical_scaling.is_some();
    /// Share of memory in use above which a streaming worker gets more
    vertical_scaling_up: Number = 0.9, SHARE, Assumed(2.0), |job| streaming(job) && job.options.vertical_scaling.is_some();
    /// A streaming worker gets less memory if it would then use under this share
    vertical_scaling_down: Number = 0.6, SHARE, Assumed(1.5), |job| streaming(job) && job.options.vertical_scaling.is_some();
    /// Share of a spent quota window that must come back before callers may burst again
    quota_refill: Number = 0.05, (0.001, 0.99), Assumed(3.0), |job| job.services.iter().any(|it| it.quota_window > NO_TIME);
    /// Preemptions an hour of each preemptible FlexRS worker
    preemption_rate: Number = 0.0, (0.0, 60.0), Assumed(0.01, 0.5), |job| job.options.flexrs;
    /// Time over which a streaming stage gathers elements into a bundle
    fetch_period: Time = Seconds(0.1); ideal NO_TIME, ANY, Assumed(2.0), streaming;
    /// Bundles gathered at once for each vCPU, in a streaming stage with no keys
    fetches_per_vcpu: Number = 1.0, (0.01, 1e3), Assumed(2.0), streaming;
    /// Time to commit a streaming bundle to Streaming Engine, during which its key is held and its thread is free
    commit_time: Time = Seconds(0.05); ideal NO_TIME, ANY, Assumed(2.0), |job| streaming(job) && job.options.service_shuffle;
    /// The same without Streaming Engine, where state is on the workers' disks
    local_commit_time: Time = Seconds(0.02); ideal NO_TIME, ANY, Assumed(2.0), |job| streaming(job) && !job.options.service_shuffle;
    /// Memory for state and shuffle on a streaming worker without Streaming Engine
    local_state_memory: Size = Bytes::GIB; ideal Bytes::ZERO, ANY, Assumed(1.7), |job| streaming(job) && !job.options.service_shuffle;
    /// Time that a thread is blocked to read a key's state that is not in the cache, before its bytes
    state_read_time: Time = Seconds(5e-3); ideal NO_TIME, ANY, Assumed(3.0), |job| streaming(job) && stateful(job);
    /// Memory of an entry in the state cache beyond its size, from Java's streaming worker
    state_entry_overhead: Size = Bytes(200.0); ideal Bytes::ZERO, ANY, Assumed(1.5), |job| streaming(job) && stateful(job);
    /// Most elements in a streaming bundle; Java's limit for a source, taken for every stage and SDK
    max_bundle_elements: Number = 10_000.0, (1.0, 1e9), Assumed(2.0), streaming;
    /// Most input in a streaming bundle; likewise
    max_bundle_size: Size = Bytes::MB * 10.0, (1.0, 1e15), Assumed(2.0), streaming;
    /// Longest that a streaming bundle of several elements is meant to run; likewise
    max_bundle_time: Time = Seconds(10.0), PERIOD, Assumed(2.0), streaming;
    /// Input that may wait for a streaming stage before it pushes back, as the time that the pool takes to clear it
    queue_time: Time = Seconds(10.0), PERIOD, Assumed(2.0), |job| streaming(job) && shuffles(job);
    /// A streaming stage takes no more input once this many times as much is waiting
    queue_limit: Number = 2.0, (2.0, 100.0), Assumed(1.5), |job| streaming(job) && shuffles(job);
    /// No streaming bundle takes more than one part in this many of what may wait for its stage
    bundles_in_queue: Number = 4.0, (1.0, 1e3), Assumed(2.0), |job| streaming(job) && shuffles(job);
    /// Fetch periods after which a streaming bundle starts with what there is
    fetch_patience: Number = 2.0, (1.0, 1e3), Assumed(1.5), streaming;
    /// Windows and triggers that fire more often than this are taken to fire all the time
    shortest_window: Time = Seconds(5.0), PERIOD, Assumed(1.2), |job| streaming(job) && shuffles(job);
    /// Age of its oldest waiting element above which a streaming job is behind, as for Dataflow's autoscaler
    behind_after: Time = Seconds(15.0), PERIOD, Documented, streaming;
    /// A failing job that processes under this share of its traffic has stalled
    stalled_below: Number = 0.01, SHARE, Assumed(2.0), streaming;
    /// Time for which a failed streaming bundle holds its thread and key before it is tried again; Java's default
    retry_delay: Time = Seconds(10.0); ideal Seconds(1.0), PERIOD, Documented, streaming;
    /// Whether each streaming bundle is an event of its own: slow, and the check on the fast way
    exact: Switch = false, SHARE, Documented, streaming;
}

impl Model {
    /// From asking for one more VM until it takes work, apart from any downloads.
    pub fn added_start_up(&self) -> Seconds {
        self.boot_time * self.added_boot_share + self.harness_start_time
    }
}

fn by(sdk: Sdk, python_java_go: [f64; 3]) -> f64 {
    python_java_go[sdk as usize]
}

fn always(_: &Job) -> bool {
    true
}

fn streaming(job: &Job) -> bool {
    job.is_streaming()
}

fn batch(job: &Job) -> bool {
    !job.is_streaming()
}

fn autoscales(job: &Job) -> bool {
    job.options.autoscaling.is_some()
}

fn states_times(job: &Job) -> bool {
    let any = |step: &crate::Step| {
        step.cpu.mean + step.wait.mean > NO_TIME || step.batch.is_some() || step.call.is_some() || step.gpu.is_some()
    };
    job.steps.iter().any(any)
}

fn large_vm(job: &Job) -> bool {
    f64::from(job.options.machine.vcpus) > job.model.small_vm_vcpus
}

fn writes(job: &Job) -> bool {
    side_inputs(job) || job.steps.iter().any(|step| matches!(step.kind, Kind::Write { .. }))
}

fn bigquery(job: &Job) -> bool {
    job.steps.iter().any(|step| matches!(step.sink, Sink::BigQuery { .. }))
}

fn sorts(job: &Job) -> bool {
    job.sorts_on_workers() && shuffles(job)
}

fn jvm(job: &Job) -> bool {
    job.sdks().contains(&Sdk::Java)
}

fn compressed(job: &Job) -> bool {
    job.steps.iter().any(|step| matches!(&step.kind, Kind::Read(source) if source.compressed))
}

fn compresses(job: &Job) -> bool {
    job.steps.iter().any(|step| step.sink == Sink::Files(FileFormat::CompressedText))
}

fn side_inputs(job: &Job) -> bool {
    job.steps.iter().any(|step| !step.side_inputs.is_empty())
}

fn stateful(job: &Job) -> bool {
    job.steps.iter().any(|step| matches!(step.kind, Kind::Map { keys: Some(_) }))
}

fn shuffles(job: &Job) -> bool {
    let fuses = |kind: &Kind| {
        matches!(
            kind,
            Kind::Read(_) | Kind::Stream(_) | Kind::Map { keys: None } | Kind::Flatten | Kind::Write { shards: None }
        )
    };
    side_inputs(job)
        || bigquery(job)
        || job.steps.iter().any(|step| step.reshuffle_after || step.sdk.is_some() || !fuses(&step.kind))
}

fn holds_elements(job: &Job) -> bool {
    let holds = |kind: &Kind| {
        matches!(kind, Kind::GroupByKey { collects: true, .. } | Kind::Combine { .. } | Kind::GroupIntoBatches { .. })
    };
    side_inputs(job) || job.steps.iter().any(|step| holds(&step.kind) || step.inputs.len() > 1)
}
