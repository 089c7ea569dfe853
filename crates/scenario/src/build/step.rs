//! One `[[step]]`.

use dfsim_core::{
    Batch, BigQueryMethod, Call, Cost, Emits, Keys, Kind, LoadedFiles, Memory, ResourceHints, Sdk, Seconds, Service,
    SideInput, Sink, SlowElements, State, Step, View, Window,
};

use super::graph::Graph;
use super::{Notes, panes, read, services, sink};
use crate::Scenario;
use crate::error::Checked;
use crate::format::{self, MAX_SLOW_ELEMENTS};
use crate::node::Node;

/// Standard deviations from the median of a normal distribution to its 99th percentile.
const Z_99: f64 = 2.326_347_874_040_841;

pub(super) struct Builder<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) graph: &'a Graph,
    pub(super) sdk: Sdk,
    pub(super) streaming: bool,
    pub(super) services: &'a [Service],
}

pub(super) fn is_enabled(step: &Node) -> bool {
    step.switch("enabled") != Some(false)
}

impl Builder<'_> {
    pub(super) fn step(&self, place: usize, notes: &mut Notes) -> Checked<Step> {
        let node = &self.scenario.root.list("step")[place];
        let name = node.table("name").as_text();
        let step =
            self.as_written(place, node, notes).map_err(|problem| problem.within(format_args!("step `{name}`")))?;
        Ok(if is_enabled(node) { step } else { Step::new(name, Kind::Flatten, step.inputs) })
    }

    fn as_written(&self, place: usize, node: &Node, notes: &mut Notes) -> Checked<Step> {
        let kind = node.text("kind").unwrap_or("map");
        check_keys(node, kind)?;
        self.check_stream_keys(place, node)?;
        let inputs = self.graph.inputs(place);
        let mut step = Step::new(node.table("name").as_text(), self.kind(kind, place, node, inputs.len())?, inputs);
        step.cpu = cost(node.table("cpu"))?;
        step.wait = cost(node.table("wait"))?;
        step.fanout = node.number("fanout").unwrap_or(1.0);
        step.element_size = node.size("element_size");
        step.setup_per_process = node.table("setup").time("per_process").unwrap_or_default();
        step.setup_per_instance = node.table("setup").time("per_instance").unwrap_or_default();
        step.bundle_time = node.time("bundle_time").unwrap_or_default();
        step.batch = batch(node, kind)?;
        step.memory = memory(node.table("memory"));
        step.slow_elements = slow_elements(node.table("slow_elements"))?;
        step.failure_rate = node.number("failure_rate").unwrap_or(0.0);
        step.side_inputs =
            self.graph.sides(place).zip(node.list("side_inputs")).map(side_input).collect::<Checked<_>>()?;
        step.call = self.call(node)?;
        step.loads = node.get("loads").map(loads).transpose()?;
        step.reshuffle_after = node.switch("reshuffle_after") == Some(true);
        step.sdk = node.text("sdk").map(super::sdk).filter(|&sdk| sdk != self.sdk);
        step.triggering = panes::triggering(node)?;
        step.state = state(node)?;
        step.scratch = node.size("scratch").unwrap_or_default();
        if kind == "write" {
            step.sink = sink::sink(node, step.sdk.unwrap_or(self.sdk), self.streaming, notes)?;
        }
        // Python's Storage Write is Java's transform. Only on a stream is there a shuffle at which the SDK can change.
        let storage_write = matches!(step.sink, Sink::BigQuery { method: BigQueryMethod::StorageWrite, .. });
        if storage_write && self.streaming && self.sdk == Sdk::Python && node.get("sdk").is_none() {
            step.sdk = Some(Sdk::Java);
        }
        let hints = node.table("resource_hints");
        step.hints = ResourceHints {
            min_ram: hints.size("min_ram").unwrap_or_default(),
            cpu_count: hints.count("cpu_count").unwrap_or(0),
        };
        // Not an error, so that one file can be swept over SDKs.
        if step.sdk.unwrap_or(self.sdk) == Sdk::Python {
            step.gil = node.number("gil").unwrap_or(1.0);
            step.model_copies = node.nonzero("model_copies");
        } else if node.get("gil").is_some() || node.nonzero("model_copies").is_some() {
            notes.warn("`gil` and `model_copies` are Python's, and are ignored in steps of other SDKs");
        }
        Ok(step)
    }

    fn check_stream_keys(&self, place: usize, node: &Node) -> Checked<()> {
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

    fn kind(&self, kind: &str, place: usize, node: &Node, inputs: usize) -> Checked<Kind> {
        let needed_keys = || keys(node.need("keys", "{ count = 1e6 }")?);
        let window = || node.get("window").map(window).transpose();
        Ok(match kind {
            "read" => {
                let scale = self.scenario.root.table("job").get("scale").filter(|_| !self.graph.is_side_only(place));
                read::kind(node, scale, self.streaming, &self.scenario.source)?
            }
            "group_by_key" => Kind::GroupByKey {
                keys: needed_keys()?,
                // Python's `CoGroupByKey` makes a list of each input's values.
                collects: node
                    .switch("collects")
                    .unwrap_or(inputs > 1 && node.text("sdk").map_or(self.sdk, super::sdk) == Sdk::Python),
                salt: node.nonzero("salt").unwrap_or(1),
                window: window()?,
                emits: if node.text("emits").map_or(inputs > 1, |emits| emits == "values") {
                    Emits::Values
                } else {
                    Emits::Keys
                },
            },
            "combine" => Kind::Combine {
                keys: node.get("keys").map_or(Ok(Keys::even(1.0)), keys)?,
                accumulator_size: node.size("accumulator_size"),
                hot_key_fanout: node.nonzero("hot_key_fanout").unwrap_or(1),
                merge_cpu: cost(node.get("merge_cpu").unwrap_or(node.table("cpu")))?,
                window: window()?,
            },
            "group_into_batches" => Kind::GroupIntoBatches {
                keys: needed_keys()?,
                batch_size: node.need("batch_size", "500")?.as_number(),
                sharded: node.switch("sharded") == Some(true),
                max_buffering: node.time("max_buffering"),
            },
            "reshuffle" => Kind::Reshuffle,
            "flatten" => Kind::Flatten,
            "write" => Kind::Write { shards: node.nonzero("shards") },
            _ => Kind::Map { keys: node.get("keys").map(keys).transpose()? },
        })
    }

    fn call(&self, node: &Node) -> Checked<Option<Call>> {
        let Some(name) = node.get("service") else {
            return needs(node, &["call_share", "in_flight"], "service").map(|()| None);
        };
        Ok(Some(Call {
            service: services::find(name, self.services)?,
            share: node.number("call_share").unwrap_or(1.0),
            in_flight: node.number("in_flight").unwrap_or(1.0),
        }))
    }
}

fn check_keys(node: &Node, kind: &str) -> Checked<()> {
    for (name, value) in node.entries() {
        if let Some(key) = format::step().get(name).filter(|key| !key.applies_to(kind)) {
            let problem = value.key_problem(format!("`{name}` does not apply to a {kind} step"));
            return Err(
                problem.help(format!("take it out, or set `kind` to one that has it: {}", key.kinds.join(", ")))
            );
        }
    }
    Ok(())
}

/// Refuses any of `keys`, for they mean nothing without `missing`.
pub(super) fn needs(node: &Node, keys: &[&str], missing: &str) -> Checked<()> {
    match keys.iter().find_map(|key| Some((key, node.get(key)?))) {
        Some((key, value)) => {
            Err(value.key_problem(format!("`{key}` needs `{missing}`")).help("add that, or take this out"))
        }
        None => Ok(()),
    }
}

/// Percentiles are those of a log-normal.
pub(crate) fn cost(node: &Node) -> Checked<Cost> {
    if node.get("p50").or(node.get("p99")).is_none() {
        let mean = if node.get("cv").is_some() { node.need("mean", "\"1 ms\"")? } else { node.table("mean") };
        return Ok(Cost { mean: Seconds(mean.as_number()), cv: node.number("cv") });
    }
    let (median, tail) = (node.need("p50", "\"1 ms\"")?.as_number(), node.need("p99", "\"20 ms\"")?.as_number());
    if !(1.0..=1000.0).contains(&(tail / median)) {
        let problem = node.problem("`p99` must be between `p50` and 1,000 times `p50`");
        return Err(problem.help("state rarer and slower records as `slow_elements`"));
    }
    let variance = ((tail / median).ln() / Z_99).powi(2);
    Ok(Cost { mean: Seconds(median * (variance / 2.0).exp()), cv: Some(variance.exp_m1().sqrt()) })
}

fn batch(node: &Node, kind: &str) -> Checked<Option<Batch>> {
    let Some(size) = node.number("batch_size") else {
        needs(node, &["batch_cpu"], "batch_size")?;
        return needs(node.table("memory"), &["per_batched"], "batch_size").map(|()| None);
    };
    // There, `batch_size` is first of all the size of what the step emits.
    let per_batch = node.get("batch_cpu").or(node.get("service")).or(node.table("memory").get("per_batched"));
    let batched = kind != "group_into_batches" || per_batch.is_some();
    Ok(batched.then(|| Batch { size, cpu: node.time("batch_cpu").unwrap_or_default() }))
}

fn memory(node: &Node) -> Memory {
    let size = |key| node.size(key).unwrap_or_default();
    Memory {
        per_worker: size("per_worker"),
        per_process: size("per_process"),
        per_instance: size("per_instance"),
        per_bundle: size("per_bundle"),
        per_output: size("per_output"),
        per_batched: size("per_batched"),
    }
}

fn state(step: &Node) -> Checked<Option<State>> {
    let Some(node) = step.get("keys").and(step.get("state")) else {
        return needs(step, &["state"], "keys").map(|()| None);
    };
    let size = dfsim_core::Bytes(node.need("size", "\"100 B\"")?.as_number());
    Ok(Some(State { size, lifetime: node.time("lifetime").unwrap_or(Seconds::INFINITY) }))
}

fn slow_elements(list: &Node) -> Checked<Vec<SlowElements>> {
    let slow = |node: &Node| {
        let cpu = Seconds(node.need("cpu", "\"20 min\"")?.as_number());
        Ok(SlowElements { count: node.count("count").unwrap_or(1), cpu })
    };
    let mut all = list.items().iter().map(slow).collect::<Checked<Vec<_>>>()?;
    all.retain(|slow| slow.count > 0);
    if all.iter().map(|slow| f64::from(slow.count)).sum::<f64>() > MAX_SLOW_ELEMENTS {
        let problem = list.problem("more than 1,000,000 slow elements");
        return Err(problem.help("so many are a spread of costs: write `cpu = { p50 = ..., p99 = ... }`"));
    }
    Ok(all)
}

fn side_input((from, node): (usize, &Node)) -> Checked<SideInput> {
    let view = match node.need("view", "\"list\"")?.as_text() {
        "singleton" => View::Singleton,
        "list" => View::List,
        "dict" => View::Dict,
        "iterable" => View::Iterable,
        _ => View::Multimap,
    };
    Ok(SideInput { from, view })
}

fn loads(node: &Node) -> Checked<LoadedFiles> {
    let size = dfsim_core::Bytes(node.need("size", "\"2 GiB\"")?.as_number());
    // A download takes everything whatever `read_share` is, so that `via` alone can be varied.
    Ok(match node.text("via") {
        Some("fuse") => LoadedFiles::Fuse { read: size * node.number("read_share").unwrap_or(1.0) },
        _ => LoadedFiles::Download { size },
    })
}

fn keys(node: &Node) -> Checked<Keys> {
    const ROUNDING: f64 = 1e-9;
    let count = node.need("count", "1e6")?.as_number();
    let mut hot: Vec<_> = node.list("hot").iter().map(Node::as_number).filter(|&share| share > 0.0).collect();
    let total: f64 = hot.iter().sum();
    if total > 1.0 + ROUNDING {
        return Err(node
            .table("hot")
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
    Ok(Keys { count, zipf: node.number("zipf").filter(|&zipf| zipf > 0.0), hot })
}

fn window(node: &Node) -> Checked<Window> {
    if let Some(gap) = node.time("gap") {
        return Ok(Window::Session { gap });
    }
    let size = Seconds(node.need("size", "\"1 min\"")?.as_number());
    match node.time("every") {
        Some(every) if every > size => {
            Err(node.problem("`every` is longer than the window's `size`").help("swap them"))
        }
        Some(every) if every < size => Ok(Window::Sliding { size, every }),
        _ => Ok(Window::Fixed(size)),
    }
}
