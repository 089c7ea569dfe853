//! The parts of a run, as tables.

use dfsim_core::{Run, Scope, Seconds, StageRun, StepRun, ThreadTime};

use super::stage_name;
use super::verdict::{layout, machine};
use crate::document::Table;
use crate::text::{number, percent, rate, shorten, usd};

pub(super) fn scope_name(scope: Scope) -> &'static str {
    match scope {
        Scope::System => "OS and SDK",
        Scope::Worker => "Per worker",
        Scope::Process => "Per process",
        Scope::Instance => "Per DoFn instance",
        Scope::Bundle => "Per bundle",
    }
}

/// What makes up the memory that the fullest VM needs.
pub fn memory(run: &Run) -> Table {
    let rows = run.memory.parts.iter().map(|part| {
        vec![
            scope_name(part.scope).into(),
            shorten(part.step.as_deref().unwrap_or_default(), 60),
            number(part.copies),
            (part.bytes / part.copies.max(1.0)).to_string(),
            part.bytes.to_string(),
            percent(part.bytes / run.memory.needed),
        ]
    });
    Table::new(["Scope", "Step", "Copies", "Each", "In all", "Share"], rows)
}

/// The indices of the `most` stages that matter most, in the order in which they run.
pub(super) fn main_stages(run: &Run, most: usize) -> Vec<usize> {
    let weight = |&index: &usize| {
        let stage = &run.stages[index];
        let ran = stage.start.map(|start| stage.end.unwrap_or(run.duration) - start).unwrap_or_default();
        if run.streaming.is_some() { stage.thread_time.total().0 } else { ran.0 }
    };
    let mut stages: Vec<_> = (0..run.stages.len()).collect();
    stages.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    stages.truncate(most);
    stages.sort_unstable();
    stages
}

pub(super) fn thread_time(time: &ThreadTime) -> [(&'static str, Seconds); 10] {
    [
        ("on a vCPU", time.cpu + time.slow_elements),
        ("on a GPU", time.gpu),
        ("queued for a GPU", time.gpu_queue),
        ("waiting", time.wait),
        ("queued for a vCPU", time.cpu_queue),
        ("queued for a lock", time.lock_queue),
        ("throttled", time.throttled),
        ("in setup", time.setup),
        ("on disk or network", time.bandwidth_queue),
        ("waiting to retry", time.retry_delay),
    ]
}

pub(super) fn stages(run: &Run, most: usize) -> Table {
    let row = |index: usize| {
        let stage: &StageRun = &run.stages[index];
        let total = stage.thread_time.total();
        let (what, time) =
            thread_time(&stage.thread_time).into_iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0)).unwrap_or_default();
        let took = match (stage.start, stage.end) {
            _ if run.streaming.is_some() => rate(stage.elements / (run.duration - run.overhead).0),
            (Some(start), Some(end)) => (end - start).to_string(),
            (Some(_), None) => format!("{} done", percent(stage.progress)),
            (None, _) => "-".into(),
        };
        let mostly = if total.0 > 0.0 { format!("{what} ({})", percent(time / total)) } else { String::new() };
        vec![stage_name(run, index), took, number(stage.peak_parallelism.into()), mostly]
    };
    let name = if run.stages.len() > most {
        format!("Stage (the main {most} of {})", run.stages.len())
    } else {
        "Stage".into()
    };
    let took = if run.streaming.is_some() { "Elements" } else { "Takes" };
    Table::new([&name, took, "Peak threads", "Threads are mostly"], main_stages(run, most).into_iter().map(row))
}

/// Empty unless right fitting made several.
pub(super) fn pools(run: &Run) -> Table {
    let rows = run.pools.iter().filter(|_| run.pools.len() > 1).map(|pool| {
        let stages: Vec<_> = pool.stages.iter().map(|stage| (stage + 1).to_string()).collect();
        let workers = [pool.workers_peak, pool.workers_final].map(|workers| number(workers.into()));
        let rest = [layout(&pool.worker), shorten(&stages.join(", "), 40)];
        [machine(&pool.worker)].into_iter().chain(workers).chain(rest).collect()
    });
    Table::new(["Pool", "Peak workers", "At the end", "Each VM", "Stages"], rows)
}

/// The steps that take the most thread time first.
pub(super) fn steps(run: &Run) -> Table {
    let mut steps: Vec<&StepRun> = run.steps.iter().collect();
    steps.sort_by(|a, b| b.wall_time.0.total_cmp(&a.wall_time.0));
    let elements = if run.streaming.is_some() { rate } else { number };
    let rows = steps.into_iter().map(|step| {
        let times = [step.wall_time, step.cpu_time].map(|time| time.to_string());
        let input = if step.elements_in > 0.0 { elements(step.elements_in) } else { String::new() };
        [shorten(&step.name, 80), input, elements(step.elements_out)].into_iter().chain(times).collect()
    });
    Table::new(["Step", "In", "Out", "Wall time", "On a vCPU"], rows)
}

pub(super) fn services(run: &Run, scenario: &dfsim_scenario::Scenario) -> Table {
    let stated = scenario.job().map(|job| job.services).unwrap_or_default();
    let rows = stated.iter().filter_map(|service| {
        let measured = run.services.get(&service.name)?;
        let load =
            |peak: String, limit: Option<String>| limit.map_or(peak.clone(), |limit| format!("{peak} of {limit}"));
        Some(vec![
            shorten(&service.name, 60),
            load(rate(measured.peak_calls_per_s), service.calls_per_s.map(rate)),
            load(rate(measured.peak_elements_per_s), service.elements_per_s.map(rate)),
            load(measured.peak_bytes_per_s.to_string(), service.bytes_per_s.map(|limit| limit.to_string())),
            load(number(measured.peak_connections), service.max_connections.map(number)),
            measured.throttled.to_string(),
        ])
    });
    Table::new(["Service", "Peak calls", "Peak elements", "Peak bytes", "Connections", "Throttled for"], rows)
}

pub(super) fn bill(run: &Run) -> Table {
    let Run { cost_usd: bill, usage, .. } = run;
    let lines = [
        ("vCPUs", usage.vcpu_hours, "vCPU-hours", bill.vcpu),
        ("Memory", usage.memory_gb_hours, "GB-hours", bill.memory),
        ("Disks", usage.disk_gb_hours, "GB-hours", bill.disk),
        ("Dataflow Shuffle", usage.shuffle_gb, "GB", bill.shuffle),
        ("Streaming Engine", usage.streaming_engine_gb, "GB", bill.streaming_engine),
        ("Compute units", usage.compute_units, "units", bill.compute_units),
        ("GPUs", usage.gpu_hours, "GPU-hours", bill.gpu),
        ("Unused commitment", 0.0, "", bill.unused_commitment),
        ("Total", 0.0, "", bill.total),
    ];
    let rows = lines.into_iter().filter(|&(_, used, _, cost)| used > 0.0 || cost > bill.total * 1e-9).map(
        |(line, used, unit, cost)| {
            let used = if used > 0.0 { format!("{} {unit}", number(used)) } else { String::new() };
            vec![line.into(), used, usd(cost), percent(if cost > 0.0 { cost / bill.total } else { 0.0 })]
        },
    );
    let cost = if run.streaming.is_some() { format!("Cost in {}", run.duration) } else { "Cost".into() };
    Table::new(["Bill", "Used", &cost, "Share"], rows)
}

pub(super) fn events(run: &Run, most: usize) -> Table {
    let mut rows: Vec<_> =
        run.events.iter().take(most).map(|event| vec![event.at.to_string(), event.message.clone()]).collect();
    let more = run.events_omitted + (run.events.len() - rows.len()) as u64;
    rows.extend((more > 0).then(|| vec![String::new(), format!("… and {} more", number(more as f64))]));
    Table::new(["At", "What happened, and why"], rows)
}
