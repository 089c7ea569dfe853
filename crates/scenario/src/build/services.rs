//! Outside services.

use dfsim_core::{Backoff, BytesPerSecond, Seconds, Service};

use crate::cost::cost;
use crate::error::{Checked, Origin, Problem};
use crate::field::Field;
use crate::notes::Notes;
use crate::presets::PRESETS;
use crate::units::Unit;

pub(super) fn services(root: Field, notes: &mut Notes) -> Checked<Vec<Service>> {
    let named = |(name, node): (&str, Field)| {
        // A misspelt name in a set makes a service of its own, which would otherwise change nothing in silence.
        if !root.list("step").any(|step| step.stated::<&str>("service") == Some(name)) {
            let problem = node.key_problem(format!("no step calls the service `{name}`"));
            if !matches!(node.origin, Origin::File { .. }) {
                let known = root.child("service").entries().map(|(other, _)| other).filter(|other| *other != name);
                return Err(Problem { help: Problem::unknown("service", name, known).help, ..problem });
            }
            notes.warn(problem.message);
        }
        service(name, node)
    };
    root.child("service").named().map(named).collect()
}

fn service(name: &str, node: Field) -> Checked<Service> {
    let preset = node.stated::<&str>("preset").map(|preset| PRESETS[preset]).unwrap_or_default();
    if let Some(nodes) = node.get("nodes").filter(|_| !preset.per_node) {
        return Err(nodes.key_problem("`nodes` needs a Bigtable `preset`").help("add one, or state the `rate_limit`"));
    }
    if node.get("preset").is_some() && node.get("latency").or(node.get("latency_per_element")).is_none() {
        let problem =
            node.child("preset").problem(format!("the service `{name}` needs a `latency` beside its `preset`"));
        return Err(problem.help("a preset holds only quotas; add the time of one call, as in `latency = \"50 ms\"`"));
    }
    let (elements, bytes) = match node.child("rate_limit").as_quantity() {
        Some((bytes, Unit::Speed)) => (None, Some(bytes)),
        Some((elements, _)) => (Some(elements), None),
        None => {
            let nodes: f64 = node.value("nodes");
            (preset.elements.map(|each| each * nodes), preset.megabytes.map(|megabytes| megabytes * 1e6))
        }
    };
    let latency = cost(node.child("latency"))?;
    let limit = |limit: Option<f64>| limit.filter(|limit| limit.is_finite());
    Ok(Service {
        name: name.into(),
        latency: latency.mean,
        latency_cv: latency.cv.unwrap_or(0.0),
        latency_per_element: node.value("latency_per_element"),
        elements_per_s: limit(elements),
        bytes_per_s: limit(bytes).map(BytesPerSecond),
        calls_per_s: limit(node.stated("call_limit").or(preset.calls)),
        quota_window: Seconds(node.stated("quota_window").or(preset.window_s).unwrap_or(0.0)),
        max_connections: node.stated("max_connections").or(preset.connections),
        backoff: node.get("backoff").map(backoff).transpose()?,
    })
}

fn backoff(node: Field) -> Checked<Backoff> {
    let (initial, max) = (node.stated::<Seconds>("initial"), node.stated::<Seconds>("max"));
    if initial.zip(max).is_some_and(|(initial, max)| initial > max) {
        return Err(node.problem("the backoff's `initial` delay is above its `max`").help("swap them"));
    }
    // A default gives way to a stated delay that it would cross.
    let initial = initial.unwrap_or(node.value::<Seconds>("initial").min(max.unwrap_or(Seconds::INFINITY)));
    Ok(Backoff {
        initial,
        factor: node.value("factor"),
        max: max.unwrap_or(initial.max(node.value("max"))),
        retries: node.value("retries"),
    })
}

pub(super) fn find(name: Field, services: &[Service]) -> Checked<usize> {
    let wanted = name.as_text();
    services.iter().position(|service| service.name == wanted).ok_or_else(|| {
        let problem = Problem::unknown("service", wanted, services.iter().map(|service| service.name.as_str()));
        problem.or_help(&format!("describe it in a [service.{wanted}] table")).at(&name.origin)
    })
}
