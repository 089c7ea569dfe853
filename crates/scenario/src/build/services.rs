//! Outside services, with the presets of `data/services.toml`.

use std::sync::LazyLock;

use dfsim_core::{Backoff, BytesPerSecond, Seconds, Service};
use indexmap::IndexMap;
use serde::Deserialize;

use super::Notes;
use crate::Unit;
use crate::error::{Checked, Problem};
use crate::node::Node;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Preset {
    megabytes: Option<f64>,
    elements: Option<f64>,
    calls: Option<f64>,
    connections: Option<f64>,
    window_s: Option<f64>,
    per_node: bool,
}

static PRESETS: LazyLock<IndexMap<String, Preset>> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/services.toml")).expect("the service presets are valid"));

pub(crate) fn preset_names() -> Vec<&'static str> {
    PRESETS.keys().map(String::as_str).collect()
}

pub(super) fn services(root: &Node, notes: &mut Notes) -> Checked<Vec<Service>> {
    let named = |(name, node): (&str, &Node)| {
        // A misspelt name in a set makes a service of its own, which would otherwise change nothing in silence.
        if !root.list("step").iter().any(|step| step.text("service") == Some(name)) {
            let problem = node.key_problem(format!("no step calls the service `{name}`"));
            if !matches!(node.origin, crate::error::Origin::File { .. }) {
                let known = root.table("service").entries().map(|(other, _)| other).filter(|other| *other != name);
                return Err(Problem { help: Problem::unknown("service", name, known).help, ..problem });
            }
            notes.warn(problem.message);
        }
        service(name, node)
    };
    root.table("service").entries().map(named).collect()
}

fn service(name: &str, node: &Node) -> Checked<Service> {
    let preset = node.text("preset").map(|preset| PRESETS[preset]).unwrap_or_default();
    if let Some(nodes) = node.get("nodes").filter(|_| !preset.per_node) {
        return Err(nodes.key_problem("`nodes` needs a Bigtable `preset`").help("add one, or state the `rate_limit`"));
    }
    if node.get("preset").is_some() && node.get("latency").or(node.get("latency_per_element")).is_none() {
        let problem =
            node.table("preset").problem(format!("the service `{name}` needs a `latency` beside its `preset`"));
        return Err(problem.help("a preset holds only quotas; add the time of one call, as in `latency = \"50 ms\"`"));
    }
    let (elements, bytes) = match node.table("rate_limit").as_quantity() {
        Some((bytes, Unit::Speed)) => (None, Some(bytes)),
        Some((elements, _)) => (Some(elements), None),
        None => {
            let nodes = node.number("nodes").unwrap_or(1.0);
            (preset.elements.map(|each| each * nodes), preset.megabytes.map(|megabytes| megabytes * 1e6))
        }
    };
    let latency = super::cost(node.table("latency"))?;
    let limit = |limit: Option<f64>| limit.filter(|limit| limit.is_finite());
    Ok(Service {
        name: name.into(),
        latency: latency.mean,
        latency_cv: latency.cv.unwrap_or(0.0),
        latency_per_element: node.time("latency_per_element").unwrap_or_default(),
        elements_per_s: limit(elements),
        bytes_per_s: limit(bytes).map(BytesPerSecond),
        calls_per_s: limit(node.number("call_limit").or(preset.calls)),
        quota_window: Seconds(node.number("quota_window").or(preset.window_s).unwrap_or(0.0)),
        max_connections: node.number("max_connections").or(preset.connections),
        backoff: node.get("backoff").map(backoff).transpose()?,
    })
}

/// What is left out is as in Python's `with_exponential_backoff`.
fn backoff(node: &Node) -> Checked<Backoff> {
    let (initial, max) = (node.time("initial"), node.time("max"));
    if initial.zip(max).is_some_and(|(initial, max)| initial > max) {
        return Err(node.problem("the backoff's `initial` delay is above its `max`").help("swap them"));
    }
    let initial = initial.unwrap_or(Seconds(5.0).min(max.unwrap_or(Seconds::INFINITY)));
    Ok(Backoff {
        initial,
        factor: node.number("factor").unwrap_or(2.0),
        max: max.unwrap_or(Seconds::HOUR.max(initial)),
        retries: node.count("retries").unwrap_or(7),
    })
}

pub(super) fn find(name: &Node, services: &[Service]) -> Checked<usize> {
    let wanted = name.as_text();
    services.iter().position(|service| service.name == wanted).ok_or_else(|| {
        let problem = Problem::unknown("service", wanted, services.iter().map(|service| service.name.as_str()));
        problem.or_help(&format!("describe it in a [service.{wanted}] table")).at(&name.origin)
    })
}
