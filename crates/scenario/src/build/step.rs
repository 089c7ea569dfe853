//! One `[[step]]`.

use dfsim_core::{
    Batch, BigQueryMethod, Bytes, Call, Emits, Keys, Kind, LoadedFiles, Memory, ResourceHints, Sdk, Seconds, Service,
    SideInput, Sink, SlowElements, State, Step, Window,
};

use super::graph::Graph;
use super::{panes, read, services, sink};
use crate::cost::cost;
use crate::document::Document;
use crate::error::Checked;
use crate::field::Field;
use crate::format;
use crate::limits::MAX_SLOW_ELEMENTS;
use crate::node::Node;
use crate::notes::Notes;
use crate::words::{StepKind, Via, Word};

pub(super) struct Builder<'a> {
    pub(super) document: &'a Document,
    pub(super) graph: &'a Graph,
    pub(super) sdk: Sdk,
    pub(super) streaming: bool,
    pub(super) services: &'a [Service],
}

pub(super) fn is_enabled(step: Field) -> bool {
    step.value("enabled")
}

impl Builder<'_> {
    pub(super) fn step(&self, place: usize, node: Field, notes: &mut Notes) -> Checked<Step> {
        let name = node.child("name").as_text();
        let step =
            self.as_written(place, node, notes).map_err(|problem| problem.within(format_args!("step `{name}`")))?;
        Ok(if is_enabled(node) { step } else { Step::new(name, Kind::Flatten, step.inputs) })
    }

    fn as_written(&self, place: usize, node: Field, notes: &mut Notes) -> Checked<Step> {
        let kind = node.value("kind");
        check_keys(node, kind)?;
        self.check_stream_keys(place, node)?;
        let inputs = self.graph.inputs(place);
        let mut step = Step::new(node.child("name").as_text(), self.kind(kind, place, node, inputs.len())?, inputs);
        step.cpu = cost(node.child("cpu"))?;
        step.wait = cost(node.child("wait"))?;
        step.fanout = node.value("fanout");
        step.element_size = node.stated("element_size");
        step.setup_per_process = node.child("setup").value("per_process");
        step.setup_per_instance = node.child("setup").value("per_instance");
        step.bundle_time = node.value("bundle_time");
        step.batch = batch(node, kind)?;
        step.memory = memory(node.child("memory"));
        step.slow_elements = slow_elements(node.child("slow_elements"))?;
        step.failure_rate = node.value("failure_rate");
        step.side_inputs =
            self.graph.sides(place).zip(node.list("side_inputs")).map(side_input).collect::<Checked<_>>()?;
        step.call = self.call(node)?;
        step.loads = node.get("loads").map(loads).transpose()?;
        step.reshuffle_after = node.value("reshuffle_after");
        step.sdk = node.stated("sdk").filter(|&sdk| sdk != self.sdk);
        step.triggering = panes::triggering(node)?;
        step.state = state(node)?;
        step.scratch = node.value("scratch");
        if kind == StepKind::Write {
            step.sink = sink::sink(node, step.sdk.unwrap_or(self.sdk), self.streaming, notes)?;
        }
        // Python's Storage Write is Java's transform. Only on a stream is there a shuffle at which the SDK can change.
        let storage_write = matches!(step.sink, Sink::BigQuery { method: BigQueryMethod::StorageWrite, .. });
        if storage_write && self.streaming && self.sdk == Sdk::Python && node.get("sdk").is_none() {
            step.sdk = Some(Sdk::Java);
        }
        let hints = node.child("resource_hints");
        step.hints = ResourceHints {
            min_ram: hints.value("min_ram"),
            cpu_count: hints.value("cpu_count"),
            machine: None,
            gpus: None,
        };
        // Not an error, so that one file can be swept over SDKs.
        if step.sdk.unwrap_or(self.sdk) == Sdk::Python {
            step.gil = node.value("gil");
            step.model_copies = node.nonzero("model_copies");
        } else if node.get("gil").is_some() || node.nonzero("model_copies").is_some() {
            notes.warn("`gil` and `model_copies` are Python's, and are ignored in steps of other SDKs");
        }
        Ok(step)
    }

    fn check_stream_keys(&self, place: usize, node: Field) -> Checked<()> {
        let why = match (self.streaming, self.graph.is_unbounded(place)) {
            _ if !is_enabled(node) => return Ok(()),
            (true, true) => return Ok(()),
            (true, false) => "steps on a stream, and no read with a `rate` feeds this one",
            (false, _) => "streaming jobs, and this is a batch job",
        };
        match node.entries().find(|(key, _)| matches!(*key, "trigger" | "accumulating" | "allowed_lateness" | "state"))
        {
            Some((key, value)) => Err(value.key_problem(format!("`{key}` is for {why}")).help("take it out")),
            None => Ok(()),
        }
    }

    fn kind(&self, kind: StepKind, place: usize, node: Field, inputs: usize) -> Checked<Kind> {
        let needed_keys = || keys(node.need("keys", "{ count = 1e6 }")?);
        let window = || node.get("window").map(window).transpose();
        Ok(match kind {
            StepKind::Read => {
                let job = (!self.graph.is_side_only(place)).then(|| self.document.root().child("job"));
                read::kind(node, job, self.streaming, &self.document.source)?
            }
            StepKind::GroupByKey => Kind::GroupByKey {
                keys: needed_keys()?,
                // Python's `CoGroupByKey` makes a list of each input's values.
                collects: node
                    .stated("collects")
                    .unwrap_or(inputs > 1 && node.stated("sdk").unwrap_or(self.sdk) == Sdk::Python),
                salt: node.value::<u32>("salt").max(1),
                window: window()?,
                emits: node.stated("emits").unwrap_or(if inputs > 1 { Emits::Values } else { Emits::Keys }),
            },
            StepKind::Combine => Kind::Combine {
                keys: node.get("keys").map_or(Ok(Keys::even(1.0)), keys)?,
                accumulator_size: node.stated("accumulator_size"),
                hot_key_fanout: node.value::<u32>("hot_key_fanout").max(1),
                merge_cpu: cost(node.get("merge_cpu").unwrap_or(node.child("cpu")))?,
                window: window()?,
            },
            StepKind::GroupIntoBatches => Kind::GroupIntoBatches {
                keys: needed_keys()?,
                batch_size: node.need("batch_size", "500")?.as_number(),
                sharded: node.value("sharded"),
                max_buffering: node.stated("max_buffering"),
            },
            StepKind::Reshuffle => Kind::Reshuffle,
            StepKind::Flatten => Kind::Flatten,
            StepKind::Write => Kind::Write { shards: node.nonzero("shards") },
            StepKind::Map => Kind::Map { keys: node.get("keys").map(keys).transpose()? },
        })
    }

    fn call(&self, node: Field) -> Checked<Option<Call>> {
        let Some(name) = node.get("service") else {
            return node.refuse_without(&["call_share", "in_flight"], "service").map(|()| None);
        };
        Ok(Some(Call {
            service: services::find(name, self.services)?,
            share: node.value("call_share"),
            in_flight: node.value("in_flight"),
        }))
    }
}

fn check_keys(node: Field, kind: StepKind) -> Checked<()> {
    let table = format::step();
    for (name, value) in node.entries() {
        if let Some(key) = table.standard(name).filter(|key| !key.applies_to(kind)) {
            let problem = value.key_problem(format!("`{name}` does not apply to a {} step", kind.word()));
            return Err(
                problem.help(format!("take it out, or set `kind` to one that has it: {}", key.kinds_in_words()))
            );
        }
    }
    Ok(())
}

fn batch(node: Field, kind: StepKind) -> Checked<Option<Batch>> {
    let Some(size) = node.stated::<f64>("batch_size") else {
        node.refuse_without(&["batch_cpu", "batch_gpu"], "batch_size")?;
        return node.child("memory").refuse_without(&["per_batched"], "batch_size").map(|()| None);
    };
    // There, `batch_size` is first of all the size of what the step emits.
    let per_batch = node
        .get("batch_cpu")
        .or(node.get("batch_gpu"))
        .or(node.get("service"))
        .or(node.child("memory").get("per_batched"));
    let batched = kind != StepKind::GroupIntoBatches || per_batch.is_some();
    Ok(batched.then(|| Batch { size, cpu: node.value("batch_cpu") }))
}

fn memory(node: Field) -> Memory {
    let size = |key| node.value(key);
    Memory {
        per_worker: size("per_worker"),
        per_process: size("per_process"),
        per_instance: size("per_instance"),
        per_bundle: size("per_bundle"),
        per_output: size("per_output"),
        per_batched: size("per_batched"),
    }
}

fn state(step: Field) -> Checked<Option<State>> {
    let Some(node) = step.get("keys").and(step.get("state")) else {
        return step.refuse_without(&["state"], "keys").map(|()| None);
    };
    let size = Bytes(node.need("size", "\"100 B\"")?.as_number());
    Ok(Some(State { size, lifetime: node.stated("lifetime").unwrap_or(Seconds::INFINITY) }))
}

fn slow_elements(list: Field) -> Checked<Vec<SlowElements>> {
    let slow = |node: Field| {
        let cpu = Seconds(node.need("cpu", "\"20 min\"")?.as_number());
        Ok(SlowElements { count: node.value("count"), cpu })
    };
    let mut all = list.each().map(slow).collect::<Checked<Vec<_>>>()?;
    all.retain(|slow| slow.count > 0);
    if all.iter().map(|slow| f64::from(slow.count)).sum::<f64>() > MAX_SLOW_ELEMENTS {
        let problem = list.problem("more than 1,000,000 slow elements");
        return Err(problem.help("so many are a spread of costs: write `cpu = { p50 = ..., p99 = ... }`"));
    }
    Ok(all)
}

fn side_input((from, node): (usize, Field)) -> Checked<SideInput> {
    Ok(SideInput { from, view: node.need("view", "\"list\"")?.read() })
}

fn loads(node: Field) -> Checked<LoadedFiles> {
    let size = Bytes(node.need("size", "\"2 GiB\"")?.as_number());
    // A download takes everything whatever `read_share` is, so that `via` alone can be varied.
    Ok(match node.value("via") {
        Via::Fuse => LoadedFiles::Fuse { read: size * node.value::<f64>("read_share") },
        Via::Download => LoadedFiles::Download { size },
    })
}

fn keys(node: Field) -> Checked<Keys> {
    const ROUNDING: f64 = 1e-9;
    let count = node.need("count", "1e6")?.as_number();
    let mut hot: Vec<_> = node.child("hot").items().iter().map(Node::as_number).filter(|&share| share > 0.0).collect();
    let total: f64 = hot.iter().sum();
    if total > 1.0 + ROUNDING {
        return Err(node
            .child("hot")
            .problem("the hot keys hold more than all the values")
            .help("shares add up to at most 1"));
    }
    let needed = hot.len() + usize::from(total < 1.0 - ROUNDING);
    if count < needed as f64 {
        let problem =
            node.problem(format!("`count` is {count}, but the hot keys and the rest of the values need {needed} keys"));
        return Err(problem.help("raise `count`, or list fewer `hot` shares"));
    }
    hot.iter_mut().for_each(|share| *share /= total.max(1.0));
    Ok(Keys { count, zipf: Some(node.value("zipf")).filter(|&zipf| zipf > 0.0), hot })
}

fn window(node: Field) -> Checked<Window> {
    if let Some(gap) = node.stated::<Seconds>("gap") {
        return Ok(Window::Session { gap });
    }
    let size = Seconds(node.need("size", "\"1 min\"")?.as_number());
    match node.stated::<Seconds>("every") {
        Some(every) if every > size => {
            Err(node.problem("`every` is longer than the window's `size`").help("swap them"))
        }
        Some(every) if every < size => Ok(Window::Sliding { size, every }),
        _ => Ok(Window::Fixed(size)),
    }
}
