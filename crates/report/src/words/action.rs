//! What to do, in Beam's terms.

use dfsim_study::explain::{Action, Change::*};

use crate::text::{count, percent, sentence};

/// With its condition and its means.
pub fn action(action: &Action) -> String {
    let [condition, gist, means] = parts(action);
    let gist = if condition.is_empty() { gist } else { format!("{condition}, {gist}") };
    sentence(&(gist + &means)).trim_end_matches('.').into()
}

/// Without them, for a label.
pub fn gist(action: &Action) -> String {
    sentence(&parts(action)[1]).trim_end_matches('.').into()
}

fn parts(Action { change, name, sdk }: &Action) -> [String; 3] {
    let by_sdk = |python_java_go: [&'static str; 3]| python_java_go[*sdk as usize];
    let with = |python_java_go| format!(", with {}", by_sdk(python_java_go));
    let singleton = with(["shared.Shared", "a static field", "sync.Once"]);
    let (gist, means) = match *change {
        FixedPool(n) => (format!("use a fixed pool of {}", count(n, "worker")), String::new()),
        Ceiling(n) => (format!("set the pool's limit to {}", count(n, "worker")), String::new()),
        Floor(n) => (format!("keep at least {}", count(n, "worker")), String::new()),
        StartWith(n) => (format!("start with {}", count(n, "worker")), String::new()),
        Autoscale(n) => (format!("autoscale between 1 and {n} workers"), String::new()),
        UtilizationHint(share) => (format!("have the autoscaler aim at {} CPU", percent(share)), String::new()),
        Threads(n) => (format!("run {} a worker", count(n, "thread")), String::new()),
        FasterFamily => (format!("use a faster family: {name}"), String::new()),
        MoreMemory => (format!("use more memory: {name}"), String::new()),
        RoomForAGuess => (format!("use {name}, with room for twice the guessed memory in any scope"), String::new()),
        LessMemory => (format!("use less memory: {name}"), String::new()),
        BiggerMachine => (format!("use a bigger machine: {name}"), String::new()),
        PrimeMemory(gib) => (format!("ask Prime for {gib} GiB a worker"), String::new()),
        VerticalScaling => ("turn on vertical autoscaling".into(), String::new()),
        OneProcess => ("run one Python process a worker".into(), ", which uses one vCPU".into()),
        ProcessEachVcpu => {
            ("run one Python process a vCPU".into(), ": drop the experiment no_use_multiple_sdk_containers".into())
        }
        Disk(gb) => (format!("use disks of {gb} GB"), String::new()),
        Ssd => ("use SSDs".into(), String::new()),
        Fuse => ("read the files through Cloud Storage FUSE".into(), ", with no download".into()),
        ServiceShuffle => ("use Dataflow Shuffle".into(), String::new()),
        StreamingEngine => ("use Streaming Engine".into(), String::new()),
        WorkerShuffle => ("shuffle on the workers' SSDs".into(), ", where a lost VM can fail the job".into()),
        Cache(mb) => (format!("give each process a cache of {mb} MB"), String::new()),
        DeadLetter => {
            (format!("catch the error in {name}"), ", and send those elements to a dead-letter output".into())
        }
        ModelCopies(n) => (
            format!("serve {name} from {}", count(n, "shared copy")),
            format!(": model_copies={n}, or MultiProcessShared"),
        ),
        Mps => ("let the processes use the GPU at once".into(), ", with NVIDIA's Multi-Process Service".into()),
        GpuPool => (
            format!("give {name} a pool of its own, the only one with GPUs"),
            ", with Reshuffles and the hint accelerator".into(),
        ),
        NoGpus => ("run without GPUs".into(), String::new()),
        MoreVcpusAGpu => {
            (format!("use {name} with one shared copy of the model"), ": model_copies=1, or MultiProcessShared".into())
        }
        Partitions(n) => (format!("give the source {n} partitions"), String::new()),
        FreeShards => (format!("let Dataflow choose the shards of {name}"), String::new()),
        Shards(n) => (format!("write {n} shards in {name}"), String::new()),
        SplittableFormat => ("store the input as Avro or Parquet".into(), ", which split".into()),
        SplittableDoFn => (format!("make {name} a splittable DoFn"), String::new()),
        ReportProgress => (format!("have {name} report progress and split"), String::new()),
        InitialSplits(n) => (format!("split {name} into {n} ranges at the start"), String::new()),
        Files(n) => (format!("store the input as {n} equal files"), String::new()),
        CutSlowRecords(n) => {
            (format!("cut each slow record into {n} before {name}"), ", or make it a splittable DoFn".into())
        }
        Salt { ways, is_join } => {
            let then = if is_join { ", copying the smaller side to each" } else { ", then merge the parts" };
            (format!("salt the keys of {name} {ways} ways"), then.into())
        }
        Combine => (
            format!("make {name} a {}", by_sdk(["CombinePerKey", "Combine.perKey", "beam.CombinePerKey"])),
            String::new(),
        ),
        HotKeyFanout(n) => (
            format!("fan {name} out {n} ways"),
            with(["with_hot_key_fanout", "withHotKeyFanout", "a first combine on a salted key"]),
        ),
        ShardedKeys => (
            format!("let Dataflow shard the keys of {name}"),
            with(["GroupIntoBatches.WithShardedKey", "withShardedKey()", "a sharded key"]),
        ),
        FinerKey(n) => (format!("give {name} a finer key"), format!(", {n} for each one now")),
        Reshuffle => (
            format!(
                "add {} after {name}",
                by_sdk(["beam.Reshuffle()", "Redistribute.arbitrarily()", "beam.Reshuffle"])
            ),
            String::new(),
        ),
        NoReshuffle => (format!("drop the Reshuffle after {name}"), String::new()),
        PassReferences => {
            (format!("have {name} pass on where its data is stored"), ", and add the time to fetch it".into())
        }
        SharedSetup => (format!("set {name} up once a process"), singleton),
        SharedMemory => (format!("share what {name} holds within a process"), singleton),
        LazySideInputs => (
            format!("read the side inputs of {name} on demand"),
            with(["AsIter or AsMultiMap", "View.asIterable or View.asMultimap", "an iterator"]),
        ),
        Iterate => {
            let join =
                by_sdk([", which in a join takes a GroupByKey of tagged values in place of CoGroupByKey", "", ""]);
            (format!("iterate over a key's values in {name} without collecting them"), join.into())
        }
        BatchSize(n) => (format!("use batches of {n} in {name}"), String::new()),
        EmitAsMade => (format!("have {name} emit each output as it is made"), String::new()),
        BatchCalls(n) => (
            format!("send {n} elements a call from {name}"),
            with(["BatchElements", "a buffer flushed in @FinishBundle", "a buffer flushed in FinishBundle"]),
        ),
        OpenCalls(n) => {
            (format!("keep {n} calls open from each thread of {name}"), ", with an asynchronous client".into())
        }
        RaiseLimits(factor) => (format!("have the limits of {name} raised {factor} times"), String::new()),
        WaitInTurn => (format!("make {name} wait its turn"), ", with a rate limiter and no cap on retries".into()),
    };
    let condition = match change {
        LessMemory => "if a real run needs as little",
        FasterFamily => "if your code gains what CoreMark does",
        Combine => "if its values can be merged in any order",
        FinerKey(_) => "if its logic allows",
        SharedSetup | SharedMemory => "if it is thread-safe",
        _ => "",
    };
    [condition.into(), gist, means]
}
