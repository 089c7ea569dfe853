//! From a scenario's values to a job: the checks that look at more than one value.

mod gpu;
mod graph;
mod panes;
mod prices;
mod read;
mod schedule;
mod services;
mod sink;
mod step;

pub(crate) use prices::{assumed_shuffle_tiers, region};
pub(crate) use read::profile;

use dfsim_core::{
    Bytes, BytesPerSecond, Job, Kind, Machine, Mode, Model, Prices, Provenance, Quantity, Sdk, Seconds, Step,
};

use crate::document::Document;
use crate::error::Checked;
use crate::features::Features;
use crate::field::{Field, Read};
use crate::format;
use crate::limits::MAX_TIME;
use crate::machines::{self, MachineType};
use crate::notes::Notes;
use crate::options::{DiskType, Launch};
use crate::pipeline_option::PipelineOption;
use crate::target::Target;
use crate::words::{JobMode, ModelPreset, Template};
use graph::Graph;

pub(crate) struct Built {
    pub(crate) job: Job,
    /// Each of the job's steps' place in the file.
    pub(crate) places: Vec<usize>,
    pub(crate) disk_type: &'static DiskType,
    pub(crate) price_basis: String,
}

pub(crate) fn job(document: &Document, notes: &mut Notes) -> Checked<Built> {
    let root = document.root();
    let table = root.child("job");
    let sdk = table.stated("sdk").ok_or_else(|| {
        let problem = root.get("job").unwrap_or(root).problem("`sdk` is missing from [job]");
        problem.help("add `sdk = \"python\"`, \"java\" or \"go\"; it decides the processes and threads of a worker")
    })?;
    let streaming = is_streaming(root)?;
    let written: Vec<_> = root.list("step").collect();
    let graph = Graph::new(&written, &document.steps)?;
    let services = services::services(root, notes)?;
    let builder = step::Builder { document, graph: &graph, sdk, streaming, services: &services };
    let mut steps =
        graph.order.iter().map(|&place| builder.step(place, written[place], notes)).collect::<Checked<Vec<_>>>()?;
    let mode = mode(root, streaming, &steps, notes)?;

    let written: Vec<_> = graph.order.iter().map(|&place| written[place]).collect();
    let is_hinted = |(step, node): &(&mut Step, &Field)| {
        let accelerator = node.get("resource_hints").and_then(|hints| hints.get("accelerator"));
        step.hints != Default::default() || accelerator.is_some() && step::is_enabled(**node)
    };
    let sdks =
        [Sdk::Python, Sdk::Java, Sdk::Go].map(|each| each == sdk || steps.iter().any(|step| step.sdk == Some(each)));
    let hinted: Vec<_> = steps.iter_mut().zip(&written).filter(is_hinted).collect();
    let launch = Launch {
        given: root.child("options"),
        features: Features::of(root.child("options")),
        sdk,
        version: table.get("sdk_version").map(version).transpose()?,
        streaming,
        sdks,
        step_hints: hinted.first().map(|(_, node)| *node.child("resource_hints")),
    };
    let mut resolved = launch.resolve(notes)?;
    for (step, node) in hinted {
        let asked = launch.step_machine(node.child("resource_hints"), &resolved.options, notes)?;
        if resolved.options.right_fitting {
            (step.hints.machine, step.hints.gpus) = asked;
        }
    }
    resolved.options.flex_template = table.value::<Template>("template") == Template::Flex;
    if resolved.options.at_least_once {
        root.list("step").try_for_each(sink::check_at_least_once)?;
    }
    let mut job = Job {
        mode,
        sdk,
        seed: seed(table.child("seed")),
        measured_speed: measured_speed(root, &resolved.machine, notes)?,
        prices: Prices::default(),
        faults: schedule::faults(root, &services, mode, notes)?,
        updates: schedule::updates(root, &resolved.options, mode, notes)?,
        max_backlog: Target::read(root).backlog_limit(),
        model: model(root.child("model"), sdk, &resolved.options.machine),
        options: resolved.options.clone(),
        steps,
        services,
    };
    gpu::place(&mut job, &written, table, notes)?;
    let price_basis;
    (job.prices, price_basis) = prices::prices(document, &job, &resolved, notes)?;
    Ok(Built { job, places: graph.order, disk_type: resolved.disk_type, price_basis })
}

/// A large seed would lose digits as a float.
fn seed(node: Field) -> u64 {
    node.as_leaf().and_then(|value| value.as_integer()).map_or(node.as_number() as u64, i64::cast_unsigned)
}

fn version(node: Field) -> Checked<(u32, u32)> {
    let mut parts = node.as_text().trim().trim_start_matches('v').split('.').map(|part| part.parse().ok());
    let version = parts.next().flatten().zip(parts.next().flatten());
    version.ok_or_else(|| {
        node.problem("sdk_version is not a Beam version").help("write one such as \"2.60\" or \"2.60.0\"")
    })
}

/// As in Beam, an unbounded read makes a job stream.
fn is_streaming(root: Field) -> Checked<bool> {
    let unbounded = root.list("step").filter(|step| step::is_enabled(*step)).find_map(|step| step.get("rate"));
    let mode = root.child("job").get("mode");
    if let Some(rate) = unbounded.filter(|_| mode.is_some_and(|mode| mode.read::<JobMode>() == JobMode::Batch)) {
        let problem = rate.key_problem("a read with a `rate` never ends, but the job's `mode` is batch");
        return Err(problem.help("set `mode = \"streaming\"` in [job], or give the read `elements`"));
    }
    let switch = root.child("options").get(PipelineOption::Streaming).filter(|switch| switch.read());
    match switch.or(mode.filter(|mode| mode.read::<JobMode>() == JobMode::Streaming)) {
        Some(asked) if unbounded.is_none() => {
            let problem = asked.problem("a streaming job needs a read with a `rate`, and this scenario has none");
            Err(problem.help("give a read `rate = \"5000/s\"` in place of its `elements`, or make the job a batch one"))
        }
        _ => Ok(unbounded.is_some()),
    }
}

fn mode(root: Field, streaming: bool, steps: &[Step], notes: &mut Notes) -> Checked<Mode> {
    const ONE_MODE: [(&str, &str, bool); 6] = [
        ("job", "duration", true),
        ("job", "runs_per_day", false),
        ("target", "max_latency", true),
        ("target", "max_backlog", true),
        ("target", "max_recovery", true),
        ("target", "deadline", false),
    ];
    for (table, key, for_streaming) in ONE_MODE {
        if let Some(node) = root.child(table).get(key).filter(|_| for_streaming != streaming) {
            let (this, other) = if streaming { ("streaming", "batch") } else { ("batch", "streaming") };
            return Err(node
                .key_problem(format!("`{key}` is for {other} jobs, and this is a {this} job"))
                .help("take it out"));
        }
    }
    let table = root.child("job");
    if !streaming {
        return Ok(Mode::Batch { runs_per_day: table.stated("runs_per_day") });
    }
    let streams =
        || steps.iter().filter_map(|step| if let Kind::Stream(stream) = &step.kind { Some(stream) } else { None });
    let whole = streams().map(|stream| stream.traffic.length()).fold(Seconds::HOUR, Seconds::max);
    // A fault or an update tells nothing unless there is time to see what follows it.
    let whole =
        schedule::ends(root).filter(|end| *end >= whole).map(|end| end + Seconds::HOUR).fold(whole, Seconds::max);
    // Long enough that the first window, in which nothing fires, is a small part of the run.
    let whole = whole.max(Step::window_wait(steps) * 10.0);
    let duration = table.stated("duration").unwrap_or(whole.min(MAX_TIME));
    if let Some(start) = streams().map(|stream| read::start(&stream.traffic)).find(|&start| start >= duration) {
        notes.warn(format!("some traffic starts at {start}, after the {duration} that are simulated"));
    }
    panes::warn(steps, notes);
    Ok(Mode::Streaming { duration })
}

fn measured_speed(root: Field, worker: &MachineType, notes: &mut Notes) -> Checked<f64> {
    let measured = match root.child("job").get("measured_on") {
        Some(name) => machines::find_family_or_type(name.as_text()).map_err(|problem| problem.at(&name.origin))?,
        None => {
            let costs = ["cpu", "batch_cpu", "merge_cpu", "slow_elements", "cpu_without_gpu"];
            if let Some(cost) = root.list("step").find_map(|step| costs.iter().find_map(|key| step.get(key))) {
                let problem = cost
                    .key_problem("a CPU cost needs `measured_on` in [job], since machine families differ by over 2x");
                return Err(problem.help("name the family that it was measured on, as in `measured_on = \"n2\"`"));
            }
            machines::find_family_or_type("n1")?
        }
    };
    let others = (measured.family != worker.family).then_some(("job.measured_on", &measured));
    for (path, found) in [(PipelineOption::MachineType.name(), worker)].into_iter().chain(others) {
        if found.speed_provenance == Provenance::Assumed {
            let meaning = format!(
                "{} has no published score; a vCPU is taken as {:.2} times N1's",
                found.family, found.machine.speed
            );
            notes.assume(path, found.family, meaning);
        }
    }
    Ok(measured.machine.speed * root.child("job").value::<f64>("measured_speed"))
}

fn model(table: Field, sdk: Sdk, machine: &Machine) -> Model {
    let mut model = match table.value("preset") {
        ModelPreset::Default => Model::on(sdk, machine),
        ModelPreset::Ideal => Model::ideal(sdk),
    };
    for (name, node) in table.entries() {
        let Some(constant) = format::constant(name) else { continue };
        let number = node.as_number();
        let value = match (constant.get)(&model) {
            Quantity::Time(_) => Quantity::Time(Seconds(number)),
            Quantity::Size(_) => Quantity::Size(Bytes(number)),
            Quantity::Speed(_) => Quantity::Speed(BytesPerSecond(number)),
            Quantity::Number(_) => Quantity::Number(number),
            Quantity::Switch(_) => Quantity::Switch(bool::read(node)),
        };
        (constant.set)(&mut model, value);
    }
    model
}
