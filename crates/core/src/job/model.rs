//! Every constant that Google does not publish, and the switches for what-ifs. Each is written once, below, with
//! where it comes from; the struct, the presets, the scenario's `[model]` keys and the docs all follow from that.

use std::fmt;

use crate::{Assumption, Bytes, BytesPerSecond, Job, Kind, Sdk, Seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    Documented,
    Measured,
    Assumed,
}

/// A constant's value, whatever its unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Time(Seconds),
    Size(Bytes),
    Speed(BytesPerSecond),
    Number(f64),
    Switch(bool),
}

/// One field of [`Model`], described.
#[derive(Clone, Copy, Debug)]
pub struct Constant {
    pub name: &'static str,
    pub meaning: &'static str,
    pub provenance: Provenance,
    /// The least and greatest values that make sense, in the quantity's base unit.
    pub range: (f64, f64),
    pub get: fn(&Model) -> Quantity,
    /// Ignores a quantity of another unit than `get` gives.
    pub set: fn(&mut Model, Quantity),
    /// Whether the job's result can depend on it.
    pub applies: fn(&Job) -> bool,
}

macro_rules! model {
    (@type Time) => { Seconds };
    (@type Size) => { Bytes };
    (@type Speed) => { BytesPerSecond };
    (@type Number) => { f64 };
    (@type Switch) => { bool };
    ($sdk:ident; $(
        #[doc = $meaning:literal]
        $name:ident: $unit:ident = $default:expr $(; ideal $ideal:expr)?, $range:expr, $provenance:ident, $applies:expr;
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
                range: $range,
                get: |model| Quantity::$unit(model.$name),
                set: |model, value| if let Quantity::$unit(value) = value { model.$name = value },
                applies: $applies,
            }),*];

            /// The default model for a job in this SDK.
            pub fn new($sdk: Sdk) -> Self {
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
const NO_TIME: Seconds = Seconds::ZERO;

// CPU times are on an N1 vCPU. Python's are three times what Beam 2.79 took on a 2025 AMD core, a ratio that is assumed.
model! { sdk;
    /// From asking for a VM until it is up and billed; public job logs show 24 to 65 s
    boot_time: Time = Seconds(60.0); ideal NO_TIME, ANY, Assumed, always;
    /// From a VM being up until its SDK processes take work; set from four public word counts
    harness_start_time: Time = Seconds(by(sdk, [185.0, 100.0, 100.0])); ideal NO_TIME, ANY, Assumed, always;
    /// From the last bundle until a batch job is done; public job logs show 30 to 57 s
    shutdown_time: Time = Seconds(45.0); ideal NO_TIME, ANY, Assumed, batch;
    /// From a kill for memory until the worker takes work again
    restart_time: Time = Seconds(30.0); ideal NO_TIME, ANY, Assumed, always;
    /// From a batch stage's inputs being complete until its first bundle
    stage_start_time: Time = Seconds(1.0); ideal NO_TIME, ANY, Assumed, batch;
    /// Standard deviation of a worker's speed, as a share of the mean
    worker_variation: Number = 0.05; ideal 0.0, (0.0, 0.5), Assumed, always;
    /// Most that a worker's speed differs from the mean, as a share of it
    worker_variation_limit: Number = 0.75, (0.0, 0.95), Assumed, |job| job.model.worker_variation > 0.2;
    /// Speed of a hyperthread whose sibling is idle, from CoreMark on N1
    hyperthread_gain: Number = 1.5; ideal 1.0, (1.0, 2.0), Measured, always;
    /// Memory that the OS and Dataflow's own processes take on a VM; Google's stated ceiling
    os_memory: Size = Bytes::GIB, ANY, Documented, always;
    /// Memory of an idle SDK process
    process_memory: Size = Bytes::MB * by(sdk, [140.0, 200.0, 50.0]); ideal Bytes::ZERO, ANY, Assumed, always;
    /// Stack and other memory of a busy harness thread, outside the heap; a JVM's stack may reach 1 MiB
    thread_memory: Size = Bytes::MIB * by(sdk, [0.25, 0.5, 0.03125]); ideal Bytes::ZERO, ANY, Assumed, always;
    /// Most that a running bundle holds in read and output buffers
    bundle_buffer: Size = Bytes::MIB * by(sdk, [26.0, 4.0, 8.0]); ideal Bytes::ZERO, ANY, Assumed, always;
    /// Memory of a decoded element beyond its encoded size
    object_overhead: Size = Bytes(by(sdk, [75.0, 48.0, 24.0])); ideal Bytes::ZERO, ANY, Assumed, holds_elements;
    /// CPU to pass one element through one fused step
    element_cpu: Time = Seconds(by(sdk, [0.8e-6, 0.1e-6, 0.1e-6])); ideal NO_TIME, ANY, Assumed, always;
    /// CPU to read, write or shuffle one element, before its bytes
    io_element_cpu: Time = Seconds(by(sdk, [7e-6, 1e-6, 1e-6])); ideal NO_TIME, ANY, Assumed, always;
    /// Bytes a second that one vCPU encodes or decodes
    coder_speed: Speed = BytesPerSecond(500e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed, always;
    /// Bytes a second that one vCPU gets out of a compressed file
    decompression_speed: Speed = BytesPerSecond(115e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed, compressed;
    /// CPU to start and finish a bundle
    bundle_cpu: Time = Seconds(by(sdk, [2e-3, 0.2e-3, 0.2e-3])); ideal NO_TIME, ANY, Assumed, always;
    /// Time that a batch thread waits for the service between bundles, after a split too
    bundle_delay: Time = Seconds(0.1); ideal NO_TIME, ANY, Assumed, batch;
    /// Bytes a second that one thread reads from or writes to storage; the best fit to Google's rates for five connectors
    storage_speed: Speed = BytesPerSecond(85e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed, always;
    /// Bytes a second that one thread reads from or writes to a shuffle
    shuffle_speed: Speed = BytesPerSecond(100e6); ideal BytesPerSecond::INFINITY, SPEED, Assumed, shuffles;
    /// Size of the first bundles read from a batch shuffle, as a multiple of what the SDK aims at in files
    shuffle_split_size: Number = 1.0, (1e-3, 1e3), Assumed, |job| batch(job) && shuffles(job);
    /// Whether a VM's disk and network limit it
    bandwidth_limits: Switch = true; ideal false, SHARE, Documented, always;
    /// Time to fetch one key of a side input that is not in the cache
    side_input_lookup_time: Time = Seconds(2e-3); ideal NO_TIME, ANY, Assumed, side_inputs;
    /// Whether side inputs must fit in the SDK's cache to be held
    cache_limits: Switch = true; ideal false, SHARE, Documented, side_inputs;
    /// Share of the JVM's heap in use at which GC takes half the time; two public reports died at 89%
    gc_thrashing_heap: Number = 0.89, (0.1, 0.99), Assumed, jvm;
    /// GC's time for each second of work grows as the heap's live over free bytes, to this power
    gc_exponent: Number = 2.0, (0.5, 8.0), Assumed, jvm;
    /// Most of a JVM's time that goes to GC
    gc_share_limit: Number = 0.99, (0.5, 0.99), Assumed, jvm;
    /// Whether GC slows a JVM that is short of thrashing
    gc_time: Switch = true; ideal false, SHARE, Assumed, jvm;
    /// Whether stragglers are split for idle threads
    dynamic_work_rebalancing: Switch = true, SHARE, Documented, batch;
    /// Time between progress reports, at which stragglers are split
    progress_period: Time = Seconds(10.0), PERIOD, Assumed, batch;
    /// Least time that a split must save
    min_split_gain: Time = Seconds(10.0), (0.1, 1e15), Assumed, batch;
    /// Time between the autoscaler's decisions
    autoscaling_period: Time = Seconds(30.0), PERIOD, Documented, autoscales;
    /// A batch pool aims at its stages' work in worker-minutes, to this power
    autoscaling_exponent: Number = 0.75, (0.1, 1.0), Assumed, |job| batch(job) && autoscales(job);
    /// How long a streaming job must be behind, busy or idle before its pool changes
    autoscaling_patience: Time = Seconds(120.0), ANY, Assumed, |job| !batch(job) && autoscales(job);
    /// The autoscaler skips a move, or an excess of CPU over its target, of less than this share
    autoscaling_dead_band: Number = 0.1, (0.0, 0.9), Assumed, autoscales;
    /// Busy share of its threads past which a streaming pool does not shrink
    autoscaling_thread_target: Number = 0.9, (0.1, 1.0), Assumed, |job| !batch(job) && autoscales(job);
    /// A streaming pool that is behind, with less than this share of its vCPUs and threads busy, is limited by keys
    autoscaling_underuse: Number = 0.5, SHARE, Assumed, |job| !batch(job) && autoscales(job);
    /// Time between the checks of dynamic thread scaling
    thread_scaling_period: Time = Seconds(60.0), PERIOD, Assumed, |job| job.options.thread_scaling;
    /// Threads added or removed at a check, per vCPU; at least one
    thread_scaling_step: Number = 0.25, SHARE, Assumed, |job| job.options.thread_scaling;
    /// Thread scaling waits until the shares of CPU and memory in use move less than this between checks
    thread_scaling_settled: Number = 0.1, (0.001, 1.0), Assumed, |job| job.options.thread_scaling;
    /// Factor by which vertical autoscaling changes memory
    vertical_scaling_step: Number = 1.5, (1.05, 10.0), Assumed, |job| job.options.vertical_scaling.is_some();
    /// Share of memory in use above which a streaming worker gets more
    vertical_scaling_up: Number = 0.9, SHARE, Assumed, |job| streaming(job) && job.options.vertical_scaling.is_some();
    /// A streaming worker gets less memory if it would then use under this share
    vertical_scaling_down: Number = 0.6, SHARE, Assumed, |job| streaming(job) && job.options.vertical_scaling.is_some();
    /// Share of a spent quota window that must come back before callers may burst again
    quota_refill: Number = 0.05, (0.001, 0.99), Assumed, |job| job.services.iter().any(|it| it.quota_window > NO_TIME);
    /// Preemptions an hour of each preemptible FlexRS worker
    preemption_rate: Number = 0.0, (0.0, 60.0), Assumed, |job| job.options.flexrs;
    /// Time over which a streaming stage gathers elements into a bundle
    fetch_period: Time = Seconds(0.1); ideal NO_TIME, ANY, Assumed, streaming;
    /// Bundles gathered at once for each vCPU, in a streaming stage with no keys
    fetches_per_vcpu: Number = 1.0, (0.01, 1e3), Assumed, streaming;
    /// Time to commit a streaming bundle to Streaming Engine, during which its key is held and its thread is free
    commit_time: Time = Seconds(0.05); ideal NO_TIME, ANY, Assumed, |job| streaming(job) && job.options.service_shuffle;
    /// The same without Streaming Engine, where state is on the workers' disks
    local_commit_time: Time = Seconds(0.02); ideal NO_TIME, ANY, Assumed, |job| streaming(job) && !job.options.service_shuffle;
    /// Memory for state and shuffle on a streaming worker without Streaming Engine
    local_state_memory: Size = Bytes::GIB; ideal Bytes::ZERO, ANY, Assumed, |job| streaming(job) && !job.options.service_shuffle;
    /// Time that a thread is blocked to read a key's state that is not in the cache, before its bytes
    state_read_time: Time = Seconds(5e-3); ideal NO_TIME, ANY, Assumed, |job| streaming(job) && stateful(job);
    /// Memory of an entry in the state cache beyond its size, from Java's streaming worker
    state_entry_overhead: Size = Bytes(200.0); ideal Bytes::ZERO, ANY, Assumed, |job| streaming(job) && stateful(job);
    /// Most elements in a streaming bundle; Java's limit for a source, taken for every stage and SDK
    max_bundle_elements: Number = 10_000.0, (1.0, 1e9), Assumed, streaming;
    /// Most input in a streaming bundle; likewise
    max_bundle_size: Size = Bytes::MB * 10.0, (1.0, 1e15), Assumed, streaming;
    /// Longest that a streaming bundle of several elements is meant to run; likewise
    max_bundle_time: Time = Seconds(10.0), PERIOD, Assumed, streaming;
    /// Input that may wait for a streaming stage before it pushes back, as the time that the pool takes to clear it
    queue_time: Time = Seconds(10.0), PERIOD, Assumed, |job| streaming(job) && shuffles(job);
    /// A streaming stage takes no more input once this many times as much is waiting
    queue_limit: Number = 2.0, (2.0, 100.0), Assumed, |job| streaming(job) && shuffles(job);
    /// No streaming bundle takes more than one part in this many of what may wait for its stage
    bundles_in_queue: Number = 4.0, (1.0, 1e3), Assumed, |job| streaming(job) && shuffles(job);
    /// Fetch periods after which a streaming bundle starts with what there is
    fetch_patience: Number = 2.0, (1.0, 1e3), Assumed, streaming;
    /// Windows and triggers that fire more often than this are taken to fire all the time
    shortest_window: Time = Seconds(5.0), PERIOD, Assumed, |job| streaming(job) && shuffles(job);
    /// Age of its oldest waiting element above which a streaming job is behind, as for Dataflow's autoscaler
    behind_after: Time = Seconds(15.0), PERIOD, Documented, streaming;
    /// A failing job that processes under this share of its traffic has stalled
    stalled_below: Number = 0.01, SHARE, Assumed, streaming;
    /// Time for which a failed streaming bundle holds its thread and key before it is tried again; Java's default
    retry_delay: Time = Seconds(10.0); ideal Seconds(1.0), PERIOD, Documented, streaming;
    /// Whether each streaming bundle is an event of its own: slow, and the check on the fast way
    exact: Switch = false, SHARE, Documented, streaming;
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

fn jvm(job: &Job) -> bool {
    job.sdks().contains(&Sdk::Java)
}

fn compressed(job: &Job) -> bool {
    job.steps.iter().any(|step| matches!(&step.kind, Kind::Read(source) if source.compressed))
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
    side_inputs(job) || job.steps.iter().any(|step| step.reshuffle_after || step.sdk.is_some() || !fuses(&step.kind))
}

fn holds_elements(job: &Job) -> bool {
    let holds = |kind: &Kind| {
        matches!(kind, Kind::GroupByKey { collects: true, .. } | Kind::Combine { .. } | Kind::GroupIntoBatches { .. })
    };
    side_inputs(job) || job.steps.iter().any(|step| holds(&step.kind))
}

impl Job {
    /// The assumed constants that bear on this job. One that differs from the default was stated, so is not among them.
    pub fn assumed_constants(&self) -> impl Iterator<Item = &'static Constant> {
        let default = Model::new(self.sdk);
        Model::CONSTANTS.iter().filter(move |constant| {
            constant.provenance == Provenance::Assumed
                && (constant.get)(&self.model) == (constant.get)(&default)
                && (constant.applies)(self)
        })
    }

    pub(crate) fn assumptions(&self) -> Vec<Assumption> {
        let describe = |constant: &Constant| Assumption {
            path: format!("model.{}", constant.name),
            value: (constant.get)(&self.model).to_string(),
            meaning: constant.meaning.into(),
        };
        self.assumed_constants().map(describe).collect()
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Time(value) => value.fmt(f),
            Self::Size(value) => value.fmt(f),
            Self::Speed(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Switch(value) => value.fmt(f),
        }
    }
}
