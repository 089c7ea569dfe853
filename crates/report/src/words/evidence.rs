//! A limit's name, what the run shows of it, and what lifting it gains.

use dfsim_core::{Cause, Fault, Kind, MemoryPart, Scope, Sdk, Seconds, StageRun, Step};
use dfsim_study::limits::{Case, keys_of};
use dfsim_study::target::{cost, too_far_behind, worst_backlog};
use dfsim_study::{Bottleneck, Symptom};

use super::{when, why};
use crate::text::{count, number, percent, sentence, usd};

/// `Hot key in Join`.
pub fn title(symptom: &Symptom) -> String {
    let what = match symptom.kind {
        Bottleneck::OutOfMemory => "Out of memory",
        Bottleneck::LowMemory => "Little memory to spare",
        Bottleneck::OutOfGpuMemory => "Short of GPU memory",
        Bottleneck::GpuBound => "GPUs full",
        Bottleneck::GpuStarved => "GPUs starved",
        Bottleneck::GpuIdle => "Idle GPUs",
        Bottleneck::FailingElements => "Elements that throw",
        Bottleneck::LostShuffle => "Shuffle data lost",
        Bottleneck::DiskFull => "Disks full",
        Bottleneck::TooLarge => "An element or a commit is too large",
        Bottleneck::TimeLimit => "Cancelled at the time limit",
        Bottleneck::HotKey => "Hot key",
        Bottleneck::TooFewKeys => "Too few keys",
        Bottleneck::TooFewPartitions => "Too few partitions",
        Bottleneck::FusedFanout => "Fan-out fused with its consumers",
        Bottleneck::UnsplittableInput => "Input that cannot be split",
        Bottleneck::FixedShards => "Fixed shards",
        Bottleneck::SlowElement => "Slow records",
        Bottleneck::Stragglers => "Stragglers",
        Bottleneck::ThrottledService => "Throttled calls",
        Bottleneck::SmallCache => "A cache that is too small",
        Bottleneck::Outage => "An outage",
        Bottleneck::CpuBound => "Short of CPU",
        Bottleneck::IoBound => "Waiting threads",
        Bottleneck::GilBound => "Python's interpreter lock",
        Bottleneck::ModelBound => "Too few model copies",
        Bottleneck::BandwidthBound => "Short of disk or network speed",
        Bottleneck::TooFewThreads => "Too few threads",
        Bottleneck::SlowSetup => "Slow set-up",
        Bottleneck::WorkerLimit => "Pool at its limit",
        Bottleneck::NotScaling => "Pool does not scale up",
        Bottleneck::SlowScaling => "Pool scales up late",
        Bottleneck::Startup => "Mostly start-up",
        Bottleneck::Overprovisioned => "Idle workers",
        Bottleneck::SpareMemory => "Unused memory",
        Bottleneck::ShuffleFees => "Shuffle fees",
        Bottleneck::OverBudget => "Over budget",
        Bottleneck::OverQuota => "Over the vCPU quota",
    };
    symptom.step.as_ref().map_or(what.into(), |step| format!("{what} in {step}"))
}

pub fn evidence(symptom: &Symptom) -> String {
    let case = &*symptom.case;
    let (step, stage) =
        (symptom.step.as_deref().and_then(|name| case.step(name)), symptom.stage.map(|it| &case.run.stages[it]));
    let measured = match (stage.and_then(|stage| in_stage(symptom.kind, case, stage, step)), symptom.kind) {
        (Some(measured), _) => measured,
        (_, kind) if kind.is_memory() => memory(case, step),
        (_, kind) => in_job(kind, case, step),
    };
    let worst = too_far_behind(&case.run).filter(|_| symptom.lifted.is_some()).map(|worst| {
        format!(
            " The job is {} behind, {}, because {}.",
            worst.backlog,
            when(case.run.duration - case.run.overhead, worst),
            why(worst)
        )
    });
    sentence(&measured) + &worst.unwrap_or_default() + &lifted(symptom).unwrap_or_default()
}

fn lifted(Symptom { kind, lifted, case, .. }: &Symptom) -> Option<String> {
    let (run, base) = (lifted.as_ref()?, &case.run);
    let how = match kind {
        _ if run.workers_peak > base.workers_peak && kind.is_of_the_pool() => {
            format!("On {}", count(run.workers_peak, "worker"))
        }
        _ => "Without this limit".into(),
    };
    Some(match (run.streaming.as_ref().zip(base.streaming.as_ref()), run.outcome.works(), base.outcome.works()) {
        (_, false, _) => format!(" {how} the job still does not work, since it has another."),
        (None, _, true) => format!(" {how} the job takes {} in place of {}.", run.duration, base.duration),
        (None, ..) => format!(" {how} the job succeeds in {}.", run.duration),
        (Some((now, was)), _, true) if now.recovery.is_some() && was.recovery.is_some() => {
            let [now, was] = [now, was].map(|stream| stream.recovery.unwrap_or_default());
            format!(" {how} it catches up after the fault in {now} in place of {was}.")
        }
        (Some((now, was)), _, true) => format!(
            " {how} its p99 is {} in place of {}, and its worst backlog {} in place of {}.",
            now.latency.p99,
            was.latency.p99,
            worst_backlog(run),
            worst_backlog(base)
        ),
        (Some(_), ..) => format!(" {how} the job keeps up."),
    })
}

fn in_stage(kind: Bottleneck, case: &Case, stage: &StageRun, step: Option<&Step>) -> Option<String> {
    let (worker, pieces) = (case.worker_of(stage), stage.max_parallelism.unwrap_or_default());
    let of_time = |part| format!("{} of their time", percent(case.thread_time(stage, part)));
    let in_use = format!("{} of the CPU is in use while all of them work", percent(case.cpu_when_full(stage)));
    let (threads, vcpus) = (count(case.run.threads_peak, "thread"), count(worker.vcpus, "vCPU"));
    let effect = match case.job.is_streaming() {
        true if matches!(kind, Bottleneck::HotKey | Bottleneck::TooFewKeys) => {
            ", and a key gets one thread at a time".into()
        }
        true => ", and each gets one thread at a time".into(),
        false => format!(
            ": the longest bundle runs for {}, and the pool has {}",
            stage.longest_bundle,
            count(case.threads_for(stage), "thread")
        ),
    };
    Some(match kind {
        Bottleneck::HotKey => format!("one key holds {} of the values{effect}", percent(stage.largest_share)),
        Bottleneck::TooFewKeys => format!("its values fall on only {}{effect}", count(keys_of(step?)?.count, "key")),
        Bottleneck::TooFewPartitions => format!("the source has {}{effect}", count(pieces, "partition")),
        Bottleneck::FixedShards => format!("the output is fixed at {}{effect}", count(pieces, "shard")),
        Bottleneck::UnsplittableInput => {
            format!(
                "the input is {} that cannot be split, the largest {} of it{effect}",
                count(pieces, "piece"),
                percent(stage.largest_share)
            )
        }
        Bottleneck::Stragglers => format!("its bundles are never split once they have started{effect}"),
        Bottleneck::FusedFanout => {
            format!("the {} elements that each one expands to stay on its thread{effect}", number(step?.fanout))
        }
        Bottleneck::SlowElement => {
            let slowest = step?.slow_elements.iter().map(|slow| slow.cpu).fold(Seconds::ZERO, Seconds::max);
            format!("one record costs {slowest} of CPU and is never divided{effect}")
        }
        Bottleneck::SlowSetup => format!("threads spend {} setting up DoFn instances", of_time(|time| time.setup)),
        Bottleneck::SmallCache => {
            format!("what its cache cannot hold is read again, and threads spend {} waiting", of_time(|time| time.wait))
        }
        Bottleneck::CpuBound => {
            let total: Seconds = case.run.steps.iter().map(|step| step.cpu_time).sum();
            let most = case.run.steps.iter().find(|measured| step.is_some_and(|step| step.name == measured.name));
            let whose = most.map(|step| {
                format!(", and {} takes {} of the job's CPU time", step.name, percent(step.cpu_time / total))
            });
            format!("a worker's {threads} can fill its {vcpus}{}", whose.unwrap_or_default())
        }
        Bottleneck::ModelBound => {
            format!(
                "threads spend {} queued for {}; {in_use}",
                of_time(|time| time.lock_queue),
                count(step?.model_copies?, "served model")
            )
        }
        Bottleneck::GpuBound => {
            let blind = if case.job.options.autoscaling.is_some() { ", and the autoscaler sees only that" } else { "" };
            format!("threads spend {} queued for a GPU; {in_use}{blind}", of_time(|time| time.gpu_queue))
        }
        Bottleneck::GpuStarved => format!(
            "{} on {vcpus} keep a worker's GPUs {} busy; {in_use}",
            count(worker.threads, "thread"),
            percent(case.gpu_when_full(stage)),
        ),
        Bottleneck::GilBound => format!(
            "{} on {vcpus}: threads spend {} queued for the interpreter lock; {in_use}",
            count(worker.processes, "Python process"),
            of_time(|time| time.lock_queue),
        ),
        Bottleneck::BandwidthBound => {
            let link = if case.job.options.service_shuffle { "network" } else { "disk or network" };
            format!("threads spend {} queued for the VM's {link}; {in_use}", of_time(|time| time.bandwidth_queue))
        }
        Bottleneck::TooFewThreads => format!("{threads} on {vcpus}: {in_use}"),
        Bottleneck::IoBound => format!("a worker's {threads} spend {} waiting; {in_use}", of_time(|time| time.wait)),
        _ => return None,
    })
}

fn in_job(kind: Bottleneck, Case { job, run, target, .. }: &Case, step: Option<&Step>) -> String {
    let (workers, cpu, bill) = (count(run.workers_peak, "worker"), percent(run.cpu_utilization), &run.cost_usd);
    let service = step.and_then(|step| Some(&job.services[step.call?.service].name));
    match kind {
        Bottleneck::ThrottledService => {
            let measured = service.and_then(|name| Some((name, run.services.get(name)?)));
            measured.map_or(String::new(), |(name, it)| {
                format!(
                    "its calls to {name} are held back for {}, with up to {} open",
                    it.throttled,
                    number(it.peak_connections.ceil())
                )
            })
        }
        Bottleneck::Outage => {
            let lengths = job.faults.iter().filter_map(|fault| match *fault {
                Fault::Outage { lasts, .. } | Fault::JobDown { lasts, .. } => Some(lasts),
                _ => None,
            });
            let effect =
                run.streaming.as_ref().map_or("the work waits, and its workers are paid for".into(), |stream| {
                    let clears = stream
                        .recovery
                        .or(stream.backlog_clear)
                        .map_or("never catches up".into(), |time| format!("takes {time} to catch up"));
                    format!("the job falls {} behind, and {clears}", stream.backlog_peak)
                });
            let what = service.map_or("the job".into(), |name| format!("the service {name}"));
            format!("{what} is down for {}: {effect}", lengths.fold(Seconds::ZERO, Seconds::max))
        }
        Bottleneck::FailingElements => {
            format!(
                "an element that throws fails its whole bundle, and the job has {}",
                count(run.retries as f64, "retry")
            )
        }
        Bottleneck::WorkerLimit => format!("the pool reaches its limit of {workers} with work for more"),
        Bottleneck::NotScaling if run.held_by_low_cpu => {
            format!("the pool stays at {workers}: it uses {cpu} of its CPU, and Dataflow adds none under 5%")
        }
        Bottleneck::NotScaling => format!("the job is behind, yet the pool stays at {workers} and {cpu} CPU"),
        Bottleneck::SlowScaling => {
            format!(
                "the pool grows to {workers} only once it is short, and each new one takes {} to start",
                job.model.added_start_up()
            )
        }
        Bottleneck::Startup => format!("starting and stopping takes {} of the {}", run.overhead, run.duration),
        Bottleneck::Overprovisioned => format!("the {workers} use {cpu} of the CPU that is paid for"),
        Bottleneck::SpareMemory => {
            format!(
                "a worker needs {} of its {}, and memory is {} of the bill",
                run.memory.needed,
                run.worker.memory,
                percent(bill.memory / bill.total)
            )
        }
        Bottleneck::GpuIdle => {
            let busy = percent(run.gpu.map_or(0.0, |gpu| gpu.utilization));
            format!(
                "they are busy for {busy} of the time that is paid for, and are {} of the bill",
                percent(bill.gpu / bill.total)
            )
        }
        Bottleneck::OutOfGpuMemory => {
            run.gpu.zip(step.and_then(|step| Some((step, step.gpu?)))).map_or(String::new(), |(gpu, (step, own))| {
                let each = if step.model_copies.is_some() { "served copy" } else { "SDK process" };
                let held = [(own.per_process, each), (own.per_instance, "DoFn instance")]
                    .into_iter()
                    .filter(|(size, _)| size.0 > 0.0);
                let held: Vec<_> =
                    held.map(|(size, holder)| format!(". {} puts {size} on it for each {holder}", step.name)).collect();
                format!("a GPU needs {} and has {}{}", gpu.memory_needed, gpu.memory_limit, held.concat())
            })
        }
        Bottleneck::ShuffleFees => format!("Dataflow Shuffle is {} of the bill", percent(bill.shuffle / bill.total)),
        Bottleneck::OverBudget => {
            format!("it costs {}, of {} allowed", usd(cost(run)), usd(target.max_cost.unwrap_or_default()))
        }
        Bottleneck::OverQuota => format!("its {workers} have {}", count(run.vcpus_peak, "vCPU")),
        _ => run.failure.as_ref().map(|failure| failure.message.clone()).unwrap_or_default(),
    }
}

fn memory(case: &Case, step: Option<&Step>) -> String {
    let (run, memory) = (&case.run, &case.run.memory);
    let thrashes = "the JVM thrashes in garbage collection and is shut down";
    let fate = match run.failure.as_ref().map(|failure| failure.cause) {
        Some(Cause::GcThrashing) => thrashes.into(),
        Some(Cause::OutOfMemory) => "it is killed".into(),
        _ if run.oom_kills > 0 => {
            let heap = case.job.sdks().contains(&Sdk::Java) && memory.limit < run.worker.memory;
            format!("{} {}", if heap { thrashes } else { "workers are killed" }, count(run.oom_kills as f64, "time"))
        }
        _ if memory.fill() > 1.0 - case.target.memory_headroom => {
            format!("less than {} stays free", percent(case.target.memory_headroom))
        }
        _ => format!("garbage collection takes {} of the CPU", percent(case.gc_share())),
    };
    let largest = memory.parts.iter().find(|part| part.step.is_some()).or(memory.parts.first());
    let filled = largest.map(|part| format!(". {}", holder(part, step))).unwrap_or_default();
    format!("a worker needs {} and has room for {}, so {fate}{filled}", memory.needed, memory.limit)
}

fn holder(part: &MemoryPart, step: Option<&Step>) -> String {
    let who = part.step.as_deref().unwrap_or("The system");
    let each =
        |noun| format!("{who} holds {} in each of {}", part.bytes / part.copies.max(1.0), count(part.copies, noun));
    let collects = step.is_some_and(|step| matches!(step.kind, Kind::GroupByKey { collects: true, .. }));
    match part.scope {
        Scope::Bundle if collects => {
            format!("{who} holds {}, since all of a key's values are in memory at once", part.bytes)
        }
        Scope::Bundle if part.copies < 1.5 => format!("{who} holds {} in one bundle", part.bytes),
        Scope::Process if part.copies >= 1.5 => each("SDK process"),
        Scope::Instance if part.copies >= 1.5 => each("DoFn instance"),
        Scope::Bundle => each("running bundle"),
        _ => format!("{who} holds {}", part.bytes),
    }
}
