//! The pipeline's steps, as the user describes them. Costs are per input element unless they say otherwise.

use serde::Serialize;

use super::Traffic;
use crate::{Bytes, Gpus, Machine, Sdk, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub name: String,
    pub kind: Kind,
    /// Indices of earlier steps. Several are flattened, or joined by a `GroupByKey`.
    pub inputs: Vec<usize>,
    pub cpu: Cost,
    pub wait: Cost,
    /// Python: the share of `cpu` that holds the interpreter lock.
    pub gil: f64,
    pub fanout: f64,
    /// The size of an output; the input's when absent. A read always has one.
    pub element_size: Option<Bytes>,
    pub setup_per_process: Seconds,
    pub setup_per_instance: Seconds,
    pub bundle_time: Seconds,
    pub batch: Option<Batch>,
    /// Python's `large_model`: the step's work and per-process memory live in this many extra processes.
    pub model_copies: Option<u32>,
    pub memory: Memory,
    pub slow_elements: Vec<SlowElements>,
    pub failure_rate: f64,
    pub side_inputs: Vec<SideInput>,
    pub call: Option<Call>,
    pub loads: Option<LoadedFiles>,
    pub reshuffle_after: bool,
    /// The job's SDK when absent.
    pub sdk: Option<Sdk>,
    pub hints: ResourceHints,
    /// For a grouping on a stream.
    pub triggering: Triggering,
    /// For a map with keys, on a stream.
    pub state: Option<State>,
    /// For a write.
    pub sink: Sink,
    /// Local disk held while a bundle runs.
    pub scratch: Bytes,
    pub gpu: Option<GpuWork>,
}

/// What a step asks of its worker's GPUs. The thread waits for them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GpuWork {
    pub per_element: Cost,
    pub per_batch: Seconds,
    /// The share of a GPU that one call fills, which counts under MPS alone.
    pub share: f64,
    /// GPU memory for each process or served copy, and for each DoFn instance.
    pub per_process: Bytes,
    pub per_instance: Bytes,
}

/// What a write goes to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sink {
    /// Text files, or the step's service if it calls one.
    #[default]
    Plain,
    Files(FileFormat),
    /// In streaming, the write's `shards` are its streams or keys, and `sharded` leaves those to the runner. A batch
    /// goes on after `max_buffering`.
    BigQuery {
        method: BigQueryMethod,
        sharded: bool,
        max_buffering: Option<Seconds>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    Text,
    CompressedText,
    Avro,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BigQueryMethod {
    StorageWrite,
    StorageWriteAtLeastOnce,
    StreamingInserts,
    FileLoads,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Read(Source),
    Stream(Stream),
    /// A ParDo; stateful if it has keys.
    Map {
        keys: Option<Keys>,
    },
    /// `salt` is 1 for none. Python's `CoGroupByKey` is a join that `collects`.
    GroupByKey {
        keys: Keys,
        collects: bool,
        salt: u32,
        window: Option<Window>,
        emits: Emits,
    },
    /// `hot_key_fanout` is 1 for none. The accumulator is the size of an input unless given.
    Combine {
        keys: Keys,
        accumulator_size: Option<Bytes>,
        hot_key_fanout: u32,
        merge_cpu: Cost,
        window: Option<Window>,
    },
    /// Emits one element a batch.
    GroupIntoBatches {
        keys: Keys,
        batch_size: f64,
        sharded: bool,
        /// Streaming: a batch goes on after this long, full or not.
        max_buffering: Option<Seconds>,
    },
    Reshuffle,
    /// Also stands for a step that is switched off. With no inputs it gives nothing.
    Flatten,
    Write {
        shards: Option<u32>,
    },
}

/// A time that may vary from element to element.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub mean: Seconds,
    /// Standard deviation over mean, where it is stated.
    pub cv: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Batch {
    pub size: f64,
    /// Once per batch.
    pub cpu: Seconds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Memory {
    pub per_worker: Bytes,
    pub per_process: Bytes,
    pub per_instance: Bytes,
    pub per_bundle: Bytes,
    pub per_output: Bytes,
    pub per_batched: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlowElements {
    pub count: u32,
    pub cpu: Seconds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SideInput {
    /// The index of an earlier step.
    pub from: usize,
    pub view: View,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Singleton,
    List,
    Dict,
    Iterable,
    Multimap,
}

/// A call to one of the job's services, once per element or batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub service: usize,
    /// The share of elements or batches that call.
    pub share: f64,
    /// Calls that one thread keeps open at once; at least 1.
    pub in_flight: f64,
}

/// Files that a step needs, such as a model's weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoadedFiles {
    /// Each worker copies them to its disk before it takes work.
    Download { size: Bytes },
    /// Each process reads this much through Cloud Storage FUSE when it first runs the step.
    Fuse { read: Bytes },
}

/// Zero where there is no hint.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceHints {
    pub min_ram: Bytes,
    pub cpu_count: u32,
    /// The machine that they ask for, where it is not just a larger one than the job's: one that takes their GPUs, or of another family.
    pub machine: Option<Machine>,
    pub gpus: Option<Gpus>,
}

/// A bounded read.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub elements: f64,
    pub files: Files,
    /// Compressed as a whole, which costs CPU. Such a file is not `splittable` either.
    pub compressed: bool,
    pub splittable: bool,
    /// False for a source that is split at the start but never rebalanced.
    pub reports_progress: bool,
    pub initial_splits: Option<u64>,
    /// The event time that the data covers, for windows.
    pub span: Seconds,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Files {
    Equal(u64),
    /// Relative sizes, of which at least one is above zero.
    Sized(Vec<f64>),
}

/// An unbounded read.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    pub traffic: Traffic,
    pub partitions: Option<u32>,
    /// Elements waiting at the start.
    pub backlog: f64,
    pub late: Option<Late>,
}

/// The `share` of a stream's elements that arrive `by` so long behind the watermark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Late {
    pub share: f64,
    pub by: Seconds,
}

/// When a grouping emits panes besides the one at its window's close, and what they hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Triggering {
    /// With no window, the only panes.
    pub early: Option<Trigger>,
    /// Each pane holds all of its key's values in the window so far.
    pub accumulating: bool,
    pub allowed_lateness: Seconds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// Above zero.
    Every(Seconds),
    /// At least 1.
    Count(f64),
}

/// What a stateful step keeps for each live key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub size: Bytes,
    /// From a key's first element until a timer clears it. Above zero, and infinite if nothing does.
    pub lifetime: Seconds,
}

/// How values fall on keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Keys {
    /// At least 1, and more than the number of hot keys unless those hold everything.
    pub count: f64,
    pub zipf: Option<f64>,
    /// Shares of all values that single keys hold; together at most 1.
    pub hot: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    Fixed(Seconds),
    Sliding { size: Seconds, every: Seconds },
    Session { gap: Seconds },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emits {
    Keys,
    Values,
}

impl Step {
    /// A step that costs nothing of its own.
    pub fn new(name: impl Into<String>, kind: Kind, inputs: Vec<usize>) -> Self {
        Self {
            name: name.into(),
            kind,
            inputs,
            cpu: Cost::default(),
            wait: Cost::default(),
            gil: 1.0,
            fanout: 1.0,
            element_size: None,
            setup_per_process: Seconds::ZERO,
            setup_per_instance: Seconds::ZERO,
            bundle_time: Seconds::ZERO,
            batch: None,
            model_copies: None,
            memory: Memory::default(),
            slow_elements: Vec::new(),
            failure_rate: 0.0,
            side_inputs: Vec::new(),
            call: None,
            loads: None,
            reshuffle_after: false,
            sdk: None,
            hints: ResourceHints::default(),
            triggering: Triggering::default(),
            state: None,
            sink: Sink::Plain,
            scratch: Bytes::ZERO,
            gpu: None,
        }
    }
}

impl Source {
    /// Equal files of plain text.
    pub fn new(elements: f64, files: u64) -> Self {
        Self {
            elements,
            files: Files::Equal(files),
            compressed: false,
            splittable: true,
            reports_progress: true,
            initial_splits: None,
            span: Seconds::DAY,
        }
    }
}

impl Keys {
    pub fn even(count: f64) -> Self {
        Self { count, zipf: None, hot: Vec::new() }
    }
}

impl From<Seconds> for Cost {
    fn from(mean: Seconds) -> Self {
        Self { mean, cv: None }
    }
}
