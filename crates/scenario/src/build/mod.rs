//! From a scenario's values to a job: the checks that look at more than one value, and every default.

mod graph;
mod panes;
mod read;
mod schedule;
mod services;
mod sink;
mod step;

pub(crate) use services::preset_names;
pub(crate) use sink::SINKS;
pub(crate) use step::cost;

use dfsim_core::{
    Assumption, Bytes, BytesPerSecond, Job, Kind, Machine, Mode, Model, Provenance, Quantity, Sdk, Seconds,
};

use crate::error::Checked;
use crate::node::Node;
use crate::options::Launch;
use crate::{MachineType, Path, Scenario, Segment, machines, prices};
use graph::Graph;

pub(crate) struct Built {
    pub(crate) job: Job,
    /// Each of the job's steps' place in the file.
    pub(crate) places: Vec<usize>,
}

/// What building a job had to say about it.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) warnings: Vec<String>,
    pub(crate) assumptions: Vec<Assumption>,
}

impl Notes {
    pub(crate) fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if self.warnings.last() != Some(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(crate) fn assume(&mut self, path: impl Into<String>, value: impl ToString, meaning: impl Into<String>) {
        self.assumptions.push(Assumption { path: path.into(), value: value.to_string(), meaning: meaning.into() });
    }
}

pub(crate) fn job(scenario: &Scenario, notes: &mut Notes) -> Checked<Built> {
    let root = &scenario.root;
    let table = root.table("job");
    let sdk = table.text("sdk").map(sdk).ok_or_else(|| {
        let problem = root.get("job").unwrap_or(root).problem("`sdk` is missing from [job]");
        problem.help("add `sdk = \"python\"`, \"java\" or \"go\"; it decides the processes and threads of a worker")
    })?;
    let streaming = is_streaming(root)?;
    let graph = Graph::new(root.list("step"), &scenario.steps)?;
    let services = services::services(root, notes)?;
    let builder = step::Builder { scenario, graph: &graph, sdk, streaming, services: &services };
    let steps = graph.order.iter().map(|&place| builder.step(place, notes)).collect::<Checked<Vec<_>>>()?;
    let mode = mode(root, streaming, &steps, notes)?;

    let hinted = graph.order.iter().zip(&steps).find(|(_, step)| step.hints != Default::default());
    let launch = Launch {
        given: root.table("options"),
        sdk,
        version: table.get("sdk_version").map(version).transpose()?,
        streaming,
        sdks: [Sdk::Python, Sdk::Java, Sdk::Go]
            .map(|each| each == sdk || steps.iter().any(|step| step.sdk == Some(each))),
        step_hints: hinted.map(|(&place, _)| root.list("step")[place].table("resource_hints")),
    };
    let mut resolved = launch.resolve(notes)?;
    resolved.options.flex_template = table.text("template") == Some("flex");
    if resolved.options.at_least_once {
        root.list("step").iter().try_for_each(sink::check_at_least_once)?;
    }
    let job = Job {
        mode,
        sdk,
        seed: table.get("seed").map_or(0, seed),
        measured_speed: measured_speed(root, &resolved.machine, notes)?,
        prices: prices::prices(root, &resolved, streaming, notes),
        faults: schedule::faults(root, &services, mode, notes)?,
        updates: schedule::updates(root, &resolved.options, mode, notes)?,
        max_backlog: scenario.target().backlog_limit(),
        model: model(root.table("model"), sdk, &resolved.options.machine),
        options: resolved.options,
        steps,
        services,
    };
    Ok(Built { job, places: graph.order })
}

pub(crate) fn sdk(name: &str) -> Sdk {
    match name {
        "java" => Sdk::Java,
        "go" => Sdk::Go,
        _ => Sdk::Python,
    }
}

/// A large seed would lose digits as a float.
fn seed(node: &Node) -> u64 {
    node.as_leaf().and_then(|value| value.as_integer()).map_or(node.as_number() as u64, i64::cast_unsigned)
}

fn version(node: &Node) -> Checked<(u32, u32)> {
    let mut parts = node.as_text().trim().trim_start_matches('v').split('.').map(|part| part.parse().ok());
    let version = parts.next().flatten().zip(parts.next().flatten());
    version.ok_or_else(|| {
        node.problem("sdk_version is not a Beam version").help("write one such as \"2.60\" or \"2.60.0\"")
    })
}

/// As in Beam, an unbounded read makes a job stream.
fn is_streaming(root: &Node) -> Checked<bool> {
    let unbounded = root.list("step").iter().filter(|step| step::is_enabled(step)).find_map(|step| step.get("rate"));
    let mode = root.table("job").get("mode");
    if let Some(rate) = unbounded.filter(|_| mode.is_some_and(|mode| mode.as_text() == "batch")) {
        let problem = rate.key_problem("a read with a `rate` never ends, but the job's `mode` is batch");
        return Err(problem.help("set `mode = \"streaming\"` in [job], or give the read `elements`"));
    }
    let switch =
        root.table("options").get("streaming").filter(|_| root.table("options").switch("streaming") == Some(true));
    match switch.or(mode.filter(|mode| mode.as_text() == "streaming")) {
        Some(asked) if unbounded.is_none() => {
            let problem = asked.problem("a streaming job needs a read with a `rate`, and this scenario has none");
            Err(problem.help("give a read `rate = \"5000/s\"` in place of its `elements`, or make the job a batch one"))
        }
        _ => Ok(unbounded.is_some()),
    }
}

fn mode(root: &Node, streaming: bool, steps: &[dfsim_core::Step], notes: &mut Notes) -> Checked<Mode> {
    const ONE_MODE: [(&str, &str, bool); 6] = [
        ("job", "duration", true),
        ("job", "runs_per_day", false),
        ("target", "max_latency", true),
        ("target", "max_backlog", true),
        ("target", "max_recovery", true),
        ("target", "deadline", false),
    ];
    for (table, key, for_streaming) in ONE_MODE {
        if let Some(node) = root.table(table).get(key).filter(|_| for_streaming != streaming) {
            let (this, other) = if streaming { ("streaming", "batch") } else { ("batch", "streaming") };
            return Err(node
                .key_problem(format!("`{key}` is for {other} jobs, and this is a {this} job"))
                .help("take it out"));
        }
    }
    let table = root.table("job");
    if !streaming {
        return Ok(Mode::Batch { runs_per_day: table.number("runs_per_day") });
    }
    let streams =
        || steps.iter().filter_map(|step| if let Kind::Stream(stream) = &step.kind { Some(stream) } else { None });
    let whole = streams().map(|stream| stream.traffic.length()).fold(Seconds::HOUR, Seconds::max);
    // A fault or an update tells nothing unless there is time to see what follows it.
    let whole =
        schedule::ends(root).filter(|end| *end >= whole).map(|end| end + Seconds::HOUR).fold(whole, Seconds::max);
    // Long enough that the first window, in which nothing fires, is a small part of the run.
    let whole = whole.max(dfsim_core::Step::window_wait(steps) * 10.0);
    let duration = table.time("duration").unwrap_or(whole.min(crate::format::MAX_TIME));
    if let Some(start) = streams().map(|stream| read::start(&stream.traffic)).find(|&start| start >= duration) {
        notes.warn(format!("some traffic starts at {start}, after the {duration} that are simulated"));
    }
    panes::warn(steps, notes);
    Ok(Mode::Streaming { duration })
}

fn measured_speed(root: &Node, worker: &MachineType, notes: &mut Notes) -> Checked<f64> {
    let measured = match root.table("job").get("measured_on") {
        Some(name) => machines::find_family_or_type(name.as_text()).map_err(|problem| problem.at(&name.origin))?,
        None => {
            let costs = ["cpu", "batch_cpu", "merge_cpu", "slow_elements"];
            if let Some(cost) = root.list("step").iter().find_map(|step| costs.iter().find_map(|key| step.get(key))) {
                let problem = cost
                    .key_problem("a CPU cost needs `measured_on` in [job], since machine families differ by over 2x");
                return Err(problem.help("name the family that it was measured on, as in `measured_on = \"n2\"`"));
            }
            machines::find_family_or_type("n1")?
        }
    };
    let others = (measured.family != worker.family).then_some(("job.measured_on", &measured));
    for (path, found) in [("machine_type", worker)].into_iter().chain(others) {
        if found.speed_provenance == Provenance::Assumed {
            let meaning = format!(
                "{} has no published score; a vCPU is taken as {:.2} times N1's",
                found.family, found.machine.speed
            );
            notes.assume(path, found.family, meaning);
        }
    }
    Ok(measured.machine.speed * root.table("job").number("measured_speed").unwrap_or(1.0))
}

fn model(table: &Node, sdk: Sdk, machine: &Machine) -> Model {
    let mut model = if table.text("preset") == Some("ideal") { Model::ideal(sdk) } else { Model::on(sdk, machine) };
    for (name, node) in table.entries() {
        let Some(constant) = Model::CONSTANTS.iter().find(|constant| constant.name == name) else { continue };
        let number = node.as_number();
        let value = match (constant.get)(&model) {
            Quantity::Time(_) => Quantity::Time(Seconds(number)),
            Quantity::Size(_) => Quantity::Size(Bytes(number)),
            Quantity::Speed(_) => Quantity::Speed(BytesPerSecond(number)),
            Quantity::Number(_) => Quantity::Number(number),
            Quantity::Switch(_) => Quantity::Switch(table.switch(name) == Some(true)),
        };
        (constant.set)(&mut model, value);
    }
    model
}

/// The number that the job has at a path for which the scenario states none.
pub(crate) fn default_of(path: &Path, job: &Job) -> Option<f64> {
    let keys: Vec<_> = path.segments().iter().filter_map(Segment::key).collect();
    let step = path.segments().iter().find_map(|segment| match segment {
        Segment::Step(_, name) => job.steps.iter().find(|step| step.name == *name),
        _ => None,
    });
    Some(match keys[..] {
        ["model", name] => match (Model::CONSTANTS.iter().find(|constant| constant.name == name)?.get)(&job.model) {
            Quantity::Time(Seconds(number)) | Quantity::Size(Bytes(number)) => number,
            Quantity::Speed(BytesPerSecond(number)) | Quantity::Number(number) => number,
            Quantity::Switch(_) => return None,
        },
        ["job", "scale"]
        | ["step", "fanout" | "gil" | "call_share" | "in_flight" | "files" | "salt" | "hot_key_fanout"] => 1.0,
        ["options", "num_workers"] => job.options.workers.into(),
        ["options", "min_num_workers"] => job.options.autoscaling?.min_workers.into(),
        ["options", "max_num_workers"] => job.options.autoscaling?.max_workers.into(),
        ["options", "worker_utilization_hint"] => job.options.autoscaling?.target_cpu,
        ["options", "disk_size_gb"] => job.options.disk.size / Bytes::GIB,
        ["step", "cpu"] | ["step", "cpu", "mean"] => step?.cpu.mean.0,
        ["step", "wait"] | ["step", "wait", "mean"] => step?.wait.mean.0,
        ["step", "cpu", "cv"] => step?.cpu.cv?,
        ["step", "wait", "cv"] => step?.wait.cv?,
        ["step", "memory" | "setup" | "bundle_time" | "batch_cpu" | "failure_rate" | "backlog" | "scratch", ..] => 0.0,
        ["step", "allowed_lateness"] | ["step", "late", "share"] => 0.0,
        ["step", "state", "lifetime"] => step?.state?.lifetime.0,
        ["target", "max_backlog"] if job.is_streaming() => job.max_backlog.0,
        ["service", _, "latency" | "latency_per_element", ..] | ["job", "seed"] => 0.0,
        _ => return None,
    })
}
