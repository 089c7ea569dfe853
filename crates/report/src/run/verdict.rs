//! A run in a few sentences and figures.

use dfsim_core::{Cause, Outcome, Run, Seconds, WorkerLayout};
use dfsim_study::spread::Spread;
use dfsim_study::target::too_far_behind;

use super::{range, streaming};
use crate::document::{Fact, Tone, Verdict};
use crate::text::{count, lowered, number, percent, rate, sentence, usd};

/// What went wrong with a run, in a word or two. A job that got through after losing workers to memory counts.
pub fn trouble(run: &Run) -> Option<&'static str> {
    match (run.failure.as_ref().map(|failure| failure.cause), run.outcome) {
        (Some(Cause::OutOfMemory), _) => Some("Out of memory"),
        (Some(Cause::GcThrashing), _) => Some("Out of heap"),
        (Some(Cause::OutOfGpuMemory), _) => Some("Out of GPU memory"),
        (Some(Cause::QuotaExceeded), _) => Some("No quota left"),
        (Some(Cause::WorkItemFailed), _) => Some("Bundles keep failing"),
        (Some(Cause::ServiceUnavailable), _) => Some("Service unavailable"),
        (Some(Cause::ShuffleDataLost), _) => Some("Shuffle data lost"),
        (Some(Cause::DiskFull), _) => Some("Disk full"),
        (Some(Cause::TooLarge), _) => Some("Past a size limit"),
        (Some(Cause::Cancelled), _) => Some("Cancelled at the time limit"),
        (None, Outcome::Failed | Outcome::Stalled) => Some("No progress"),
        _ if run.oom_kills > 0 => Some("Out of memory at times"),
        _ if too_far_behind(run).is_some() => Some("Too far behind"),
        (None, Outcome::FallsBehind) => Some("Falls behind"),
        (None, Outcome::Succeeded | Outcome::KeepsUp) => None,
    }
}

/// `4 processes × 2 threads`, or where the threads do not divide evenly, `4 processes, 6 threads in all`.
pub fn layout(WorkerLayout { processes, threads, .. }: &WorkerLayout) -> String {
    match *processes {
        0 | 1 => format!("1 process with {}", count(*threads, "thread")),
        _ if threads % processes == 0 => {
            format!("{processes} processes × {} = {}", count(threads / processes, "thread"), count(*threads, "thread"))
        }
        _ => format!("{processes} processes, {} in all", count(*threads, "thread")),
    }
}

/// `n2-standard-4 (4 vCPUs, 16 GiB)`.
pub(super) fn machine(worker: &WorkerLayout) -> String {
    let gpus = if worker.gpus > 0 { format!(", {}", count(worker.gpus, "GPU")) } else { String::new() };
    format!("{} ({}, {}{gpus})", worker.machine_type, count(worker.vcpus, "vCPU"), worker.memory)
}

/// With a `spread`, its figures come with their ranges.
pub fn verdict(run: &Run, spread: Option<&Spread>) -> Verdict {
    let spread = spread.filter(|spread| spread.replicas >= dfsim_study::range::FEWEST_DRAWS);
    let why = lowered(trouble(run).unwrap_or_default());
    let cost = usd(run.cost_usd.total);
    let mut details: Vec<String> = run.failure.iter().map(|failure| sentence(&failure.message)).collect();
    if run.held_by_low_cpu {
        details.push(
            "Its pool stays small, because Dataflow does not add workers while under 5% of the CPU is in use.".into(),
        );
    }
    let headline = match &run.streaming {
        None if run.outcome.works() => format!(
            "Succeeds in {}, for {}.",
            range::time(run.duration, spread.and_then(|it| it.duration_s)),
            range::cost(run.cost_usd.total, spread.and_then(|it| it.cost_usd))
        ),
        None => format!("Fails after {}, having cost {cost}: {why}.", run.duration),
        Some(stream) => {
            details.extend(streaming::details(run, stream));
            streaming::headline(run, stream, spread)
        }
    };
    if run.oom_kills > 0 && run.failure.is_none() {
        details.push(format!("Workers run out of memory {}.", count(run.oom_kills as f64, "time")));
    }
    let tone = match trouble(run) {
        None if run.streaming.as_ref().and_then(streaming::far_behind).is_some() => Tone::Warning,
        None => Tone::Good,
        Some(_) if run.outcome.works() => Tone::Warning,
        Some(_) => Tone::Bad,
    };
    Verdict { tone, headline, details }
}

pub fn facts(run: &Run) -> Vec<Fact> {
    let fact = |name, value, meaning| Fact { name, value, meaning };
    let Run { worker, memory, .. } = run;
    let mut pool = match run.pools.len() {
        0 | 1 => format!("{} × {}", number(run.workers_peak.into()), machine(worker)),
        pools => format!("{} in {pools} pools ({})", number(run.workers_peak.into()), count(run.vcpus_peak, "vCPU")),
    };
    if run.workers_final != run.workers_peak {
        pool += &format!(" at the peak, {} at the end", number(run.workers_final.into()));
    }
    let scaled =
        if run.threads_peak > worker.threads { format!(", scaled up to {}", run.threads_peak) } else { String::new() };
    let limit = match memory.limit < worker.memory {
        true => format!("the {} that the SDK allows", memory.limit),
        false => memory.limit.to_string(),
    };
    let used = match memory.needed > memory.limit {
        true => format!("needs {}, more than {limit}", memory.needed),
        false => format!("{} of {limit} ({})", memory.peak, percent(memory.peak / memory.limit)),
    };
    let runs = |month: f64| number(month / run.cost_usd.total.max(1e-12) * (Seconds::DAY / Seconds::MONTH));
    let monthly = run
        .cost_per_month_usd
        .map(|month| format!(", {} a month at {} a day", usd(month), runs(month)))
        .unwrap_or_default();
    let retries = count(run.retries as f64, "retry");

    let mut facts = vec![
        fact("Workers", pool, "The pool at its largest."),
        fact("Each VM", layout(worker) + &scaled, "SDK processes, and the harness threads that run bundles in them."),
        fact(
            "Memory",
            used,
            "The fullest VM at its fullest, against the use at which it dies. Java and Go may die before the VM is full.",
        ),
        fact("CPU", format!("{} busy", percent(run.cpu_utilization)), "The busy share of the vCPU time paid for."),
    ];
    facts.extend(run.gpu.map(|gpu| {
        let held = format!("{} of {} ({})", gpu.memory_needed, gpu.memory_limit, percent(gpu.fill()));
        let launch = if run.streaming.is_some() { " with the launch" } else { "" };
        let value = format!("{}, {} busy{launch}; needs {held}", gpu.kind, percent(gpu.utilization));
        fact("GPUs", value, "The busy share of the GPU time paid for, and the memory of the fullest.")
    }));
    facts.extend(match &run.streaming {
        Some(stream) => streaming::facts(run, stream),
        None => vec![
            fact("Duration", format!("{}, of which start-up and shutdown {}", run.duration, run.overhead), "From submission to the end."),
            fact("Throughput", rate(run.throughput_per_s), "Source elements fully processed, over the whole duration."),
            fact("Cost", format!("{} a run{monthly}", usd(run.cost_usd.total)), "Dataflow's own bill, without other services."),
            fact(
                "Bundles",
                format!("{}, with {} and {retries}", number(run.bundles as f64), count(run.splits as f64, "split")),
                "A bundle is a range of elements on one thread. A split gives the rest of a straggler to an idle thread.",
            ),
        ],
    });
    facts
}
