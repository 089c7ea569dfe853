//! Reads a Beam pipeline proto into a [`Graph`]. Nothing in the file is unpickled or run.

mod message;
mod text;

use std::collections::HashSet;

use dfsim_core::{Sdk, Seconds, Window};
use prost_reflect::{DynamicMessage, Value};

use crate::graph::{Collection, Graph, MAX_DEPTH, Op, Output, Transform};
use message::Field;

/// A pipeline that has been decoded, and has transforms.
pub(crate) struct Pipeline(Value);

impl Pipeline {
    pub(crate) fn from_binary(bytes: &[u8]) -> Option<Self> {
        Self::new(message::from_binary("Pipeline", bytes.to_vec().into())?)
    }

    pub(crate) fn from_json(json: &serde_json::Value) -> Option<Self> {
        Self::new(message::from_json(json)?)
    }

    pub(crate) fn from_text(text: &str) -> Option<Self> {
        Self::new(message::from_text(text)?)
    }

    fn new(message: DynamicMessage) -> Option<Self> {
        let pipeline = Value::Message(message);
        Field::new(&pipeline).get("components").get("transforms").exists().then_some(Self(pipeline))
    }

    /// The error says what is wrong with the file.
    pub(crate) fn graph(&self) -> Result<Graph, String> {
        let pipeline = Field::new(&self.0);
        let components = pipeline.get("components");
        let mut reader = Reader { components, seen: HashSet::new() };
        let roots = pipeline.get("root_transform_ids").list().map(|id| reader.transform(id.text(), 0));
        let mut roots: Vec<_> = roots.collect::<Result<_, _>>()?;
        // Python puts everything under one root, whose name is no part of the others'.
        if let [root] = &mut roots[..]
            && root.children.first().is_some_and(|child| !child.name.starts_with(&format!("{}/", root.name)))
            && root.op == Op::Other
        {
            roots = std::mem::take(&mut root.children);
        }
        if roots.is_empty() {
            return Err("the pipeline has no root transforms, so the file is probably cut short".into());
        }
        let collections = components.get("pcollections").entries().into_iter();
        let mut graph = Graph {
            roots,
            collections: collections.map(|(id, collection)| (id.into(), reader.collection(collection))).collect(),
            sdk_version: None,
        };
        let images = components.get("environments").entries().into_iter().filter_map(|(_, it)| image(it));
        graph.sdk_version = images.filter(|image| sdk_named(image) == graph.sdk()).find_map(version);
        Ok(graph)
    }
}

struct Reader<'a> {
    components: Field<'a>,
    seen: HashSet<&'a str>,
}

impl<'a> Reader<'a> {
    fn transform(&mut self, id: &'a str, depth: usize) -> Result<Transform, String> {
        let proto = self.components.get("transforms").at(id);
        if !proto.exists() {
            return Err(format!("the pipeline lists the transform {id:?} but does not hold it"));
        }
        if !self.seen.insert(id) {
            return Err(format!("the transform {id:?} lies inside itself, or inside two composites"));
        }
        if depth > MAX_DEPTH {
            return Err(format!("composites are nested more than {MAX_DEPTH} deep"));
        }
        let mut transform = Transform::new(proto.get("unique_name").text(), id, op(proto.get("spec")));
        for child in proto.get("subtransforms").list() {
            transform.children.push(self.transform(child.text(), depth + 1)?);
        }
        transform.class = proto.get("annotations").at("python_type").text().into();
        for item in proto.get("display_data").list() {
            let item = item.payload("LabelledPayload");
            let item = Field::new(&item);
            let number = item.get("int_value");
            let value =
                if number.exists() { number.number().to_string() } else { item.get("string_value").text().into() };
            transform.display(item.get("namespace").text(), item.get("key").text(), &value);
        }

        let par_do = proto.get("spec").payload(if transform.op == Op::ParDo { "ParDoPayload" } else { "Opaque" });
        let par_do = Field::new(&par_do);
        if par_do.get("restriction_coder_id").exists() {
            transform.op = Op::SplittableParDo;
        } else if par_do.get("state_specs").exists() || par_do.get("timer_family_specs").exists() {
            transform.op = Op::StatefulParDo;
        }
        for (tag, collection) in proto.get("inputs").entries() {
            let side_input = par_do.get("side_inputs").at(tag);
            if side_input.exists() {
                let multimap = side_input.get("access_pattern").get("urn").text().contains("multimap");
                transform.side_inputs.push((collection.text().into(), multimap.then_some("multimap")));
            } else {
                transform.inputs.push(collection.text().into());
            }
        }
        let outputs = proto.get("outputs").entries().into_iter();
        transform.outputs = outputs.map(|(tag, id)| Output { tag: tag.into(), collection: id.text().into() }).collect();

        let environment = self.components.get("environments").at(proto.get("environment_id").text());
        transform.sdk = sdk_named(par_do.get("do_fn").get("urn").text()).or_else(|| sdk_named(image(environment)?));
        let hint = |name| environment.get("resource_hints").at(&format!("beam:resources:{name}:v1")).text();
        transform.min_ram = hint("min_ram_bytes").parse().unwrap_or(0);
        transform.cpu_count = hint("cpu_count").parse().unwrap_or(0);
        transform.accelerator = hint("accelerator").into();
        Ok(transform)
    }

    fn collection(&self, proto: Field) -> Collection {
        let strategy = self.components.get("windowing_strategies").at(proto.get("windowing_strategy_id").text());
        let window_fn = strategy.get("window_fn");
        let time = |name| {
            let payload = window_fn.payload("WindowsPayload");
            let duration = Field::new(&payload).get(name);
            Some(Seconds(duration.get("seconds").number() + duration.get("nanos").number() / 1e9)).filter(|t| t.0 > 0.0)
        };
        let window = match window_fn.get("urn").text() {
            "beam:window_fn:fixed_windows:v1" => time("size").map(Window::Fixed),
            "beam:window_fn:sliding_windows:v1" => {
                time("size").zip(time("period")).map(|(size, every)| Window::Sliding { size, every })
            }
            "beam:window_fn:session_windows:v1" => time("size").map(|gap| Window::Session { gap }),
            _ => None,
        };
        Collection { unbounded: proto.get("is_bounded").number() == 1.0, window }
    }
}

fn op(spec: Field) -> Op {
    let batches = |sharded| {
        let size = Field::new(&spec.payload("GroupIntoBatchesPayload")).get("batch_size").number();
        // Java sends the largest integer for batches that are limited by bytes alone.
        Op::Batches { size: Some(size).filter(|size| (1.0..1e9).contains(size)), sharded }
    };
    let name = spec.get("urn").text().strip_prefix("beam:transform:").and_then(|urn| urn.split(':').next());
    match name.unwrap_or_default() {
        "impulse" => Op::Impulse,
        "read" | "pubsub_read" | "teststream" => Op::Read,
        "pardo" => Op::ParDo,
        "window_into" => Op::Window,
        "flatten" => Op::Flatten,
        "create_view" => Op::View,
        "group_by_key" => Op::GroupByKey,
        "combine_per_key" => Op::Combine,
        "combine_globally" => Op::CombineGlobally,
        "reshuffle" | "redistribute_by_key" | "redistribute_arbitrarily" => Op::Reshuffle,
        "group_into_batches" => batches(false),
        "group_into_batches_with_sharded_key" => batches(true),
        "write_files" | "pubsub_write" => Op::Write,
        _ => Op::Other,
    }
}

/// The SDK's own container image, whatever image the user built on it: `apache/beam_python3.11_sdk:2.79.0`.
fn image(environment: Field<'_>) -> Option<&str> {
    environment.get("capabilities").list().find_map(|urn| urn.text().strip_prefix("beam:version:sdk_base:"))
}

fn version(image: &str) -> Option<String> {
    crate::graph::release(image.rsplit_once(':')?.1)
}

/// From a DoFn's URN or an image's name.
fn sdk_named(text: &str) -> Option<Sdk> {
    let marks = [("python", Sdk::Python), ("java", Sdk::Java), (":go:", Sdk::Go), ("_go_", Sdk::Go)];
    marks.into_iter().find(|(mark, _)| text.contains(mark)).map(|(_, sdk)| sdk)
}
