//! Where busy threads spend their time, and whether the pool is the right size.

use dfsim_core::{Seconds, StageRun, Step, ThreadTime};

use super::{Bottleneck, Exam, Symptom};
use crate::backlog::too_far_behind;
use crate::words::{count, percent};

impl<'a> Exam<'a> {
    /// What holds back the stages that have work for every thread: one symptom a kind, from its longest stage.
    pub(super) fn saturation(&self, capped: &[Symptom]) -> Vec<Symptom> {
        let streaming = self.job.is_streaming();
        if streaming && !self.late {
            return Vec::new();
        }
        let all: Seconds = self.run.stages.iter().map(|stage| stage.thread_time.total()).sum();
        let mut found: Vec<Symptom> = Vec::new();
        for (index, stage) in self.run.stages.iter().enumerate() {
            let time = &stage.thread_time;
            let share = if streaming { time.total() / all } else { self.span(stage) / self.run.duration };
            let is_capped = capped.iter().any(|symptom| symptom.stage == Some(index) && symptom.weight > share * 0.5);
            // One full lane backs up a whole streaming pipeline, so the other stages only look slow.
            let masked = is_capped || (streaming && !capped.is_empty() && self.run.cpu_utilization < 0.75);
            let Some(mut symptom) = self.time_sink(stage, masked) else { continue };
            symptom.weight *= share;
            match found.iter_mut().find(|other| other.kind == symptom.kind) {
                Some(other) if other.weight >= symptom.weight => other.weight += symptom.weight,
                Some(other) => *other = Symptom { weight: other.weight + symptom.weight, ..symptom.in_stage(index) },
                None => found.push(symptom.in_stage(index)),
            }
        }
        found
    }

    /// The share of a VM's vCPUs in use while all its threads run this stage; in streaming, run all stages.
    pub(crate) fn cpu_when_full(&self, stage: &StageRun) -> f64 {
        let stages = if self.job.is_streaming() { &self.run.stages[..] } else { std::slice::from_ref(stage) };
        let sum = |part: fn(&ThreadTime) -> Seconds| stages.iter().map(|s| part(&s.thread_time)).sum::<Seconds>();
        let on_cpu = sum(|time| time.cpu + time.slow_elements) / sum(ThreadTime::total);
        (on_cpu * f64::from(self.run.threads_peak) / f64::from(self.run.worker.vcpus)).min(1.0)
    }

    fn time_sink(&self, stage: &'a StageRun, masked: bool) -> Option<Symptom> {
        let time = &stage.thread_time;
        if time.total() <= Seconds::ZERO {
            return None;
        }
        let share = |part: Seconds| part / time.total();
        let of_time = |part: Seconds| format!("{} of their time", percent(share(part)));
        let cpu = self.cpu_when_full(stage);
        let in_use = format!("{} of the CPU is in use", percent(cpu));
        let computing = self.most(stage, |_, measured| measured.cpu_time.0);
        let waiting = self.most(stage, |_, measured| (measured.wall_time - measured.cpu_time).0);
        let served = self.most(stage, |step, measured| step.model_copies.map_or(0.0, |_| measured.wall_time.0));
        let (vcpus, threads) = (f64::from(self.run.worker.vcpus), f64::from(self.run.threads_peak));
        // Where no element throws, bundles fail because their calls are refused.
        let throwing = self.most(stage, |step, _| step.failure_rate);
        let refused = if throwing.is_some() { time.throttled } else { time.throttled + time.retry_delay };

        let (kind, step, weight, evidence) = if share(refused) > 0.15 && self.has_limits() {
            let (step, service) = self.throttled_caller(stage)?;
            let measured = self.run.services.get(service)?;
            let evidence = format!(
                "{service} holds its callers back for {}: threads spend {} on that, with up to {} open.",
                measured.throttled,
                of_time(refused),
                count(measured.peak_connections.ceil(), "call"),
            );
            (Bottleneck::ThrottledService, Some(step), 1.0, evidence)
        } else if masked || share(refused) > 0.5 {
            return None;
        } else if share(time.retry_delay) > 0.3 && throwing.is_some() {
            let evidence = format!("Threads spend {} waiting to retry failed bundles.", of_time(time.retry_delay));
            (Bottleneck::FailingElements, throwing, 1.0, evidence)
        } else if share(time.setup) > 0.3 {
            let step = self.most(stage, |step, _| (step.setup_per_instance + step.setup_per_process).0).or(waiting);
            let evidence = format!("Threads spend {} setting up DoFn instances.", of_time(time.setup));
            (Bottleneck::SlowSetup, step, share(time.setup), evidence)
        } else if cpu >= 0.7 {
            let total: Seconds = self.run.steps.iter().map(|step| step.cpu_time).sum();
            let most = computing.and_then(|step| self.measured.get(step.name.as_str()));
            let whose = most.map(|step| format!(", and {} takes {} of it", step.name, percent(step.cpu_time / total)));
            let evidence = format!("While the stage runs, {in_use}{}.", whose.unwrap_or_default());
            (Bottleneck::CpuBound, computing, 0.9, evidence)
        } else if share(time.lock_queue) > 0.15 && served.is_some() {
            let copies = f64::from(served.and_then(|step| step.model_copies).unwrap_or(1));
            let evidence = format!(
                "Threads spend {} queued for {}; {in_use}.",
                of_time(time.lock_queue),
                count(copies, "served model")
            );
            (Bottleneck::ModelBound, served, 1.0, evidence)
        } else if share(time.lock_queue) > 0.15 && self.run.worker.processes < self.run.worker.vcpus {
            let evidence = format!(
                "{} on {}: threads spend {} queued for the interpreter lock, and {in_use}.",
                count(self.run.worker.processes, "Python process"),
                count(vcpus, "vCPU"),
                of_time(time.lock_queue),
            );
            (Bottleneck::GilBound, computing, 1.0, evidence)
        } else if share(time.bandwidth_queue) > 0.15 {
            let link = if self.job.options.service_shuffle { "network" } else { "disk or network" };
            let evidence =
                format!("Threads spend {} queued for the VM's {link}; {in_use}.", of_time(time.bandwidth_queue));
            (Bottleneck::BandwidthBound, waiting, 1.0, evidence)
        } else if threads < vcpus && share(time.wait) < 0.5 {
            let evidence = format!("{} on {}: {in_use}.", count(threads, "thread"), count(vcpus, "vCPU"));
            (Bottleneck::TooFewThreads, computing, 1.0, evidence)
        } else {
            let evidence =
                format!("A worker's {} spend {} waiting; {in_use}.", count(threads, "thread"), of_time(time.wait));
            (Bottleneck::IoBound, waiting, 1.0, evidence)
        };
        Some(Symptom::new(kind, step, weight, evidence))
    }

    /// The stage's step whose service was throttled the longest, and that service's name.
    fn throttled_caller(&self, stage: &'a StageRun) -> Option<(&'a Step, &'a str)> {
        let name = |step: &Step| step.call.map(|call| self.job.services[call.service].name.as_str());
        let throttled = |step: &Step| name(step).and_then(|name| self.run.services.get(name)).map(|s| s.throttled.0);
        let step = self.most(stage, |step, _| throttled(step).unwrap_or(0.0))?;
        Some((step, name(step)?))
    }

    pub(super) fn pool_size(&self, capped: &[Symptom]) -> Vec<Symptom> {
        let run = self.run;
        let mut found = Vec::new();
        let mut add = |kind, weight, evidence| found.push(Symptom::new(kind, None, weight, evidence));
        let workers = count(run.workers_peak, "worker");
        let overhead = if self.job.is_streaming() { 0.0 } else { run.overhead / run.duration };
        if overhead > 0.35 {
            let evidence = format!("Starting and stopping workers takes {} of the {}.", run.overhead, run.duration);
            add(Bottleneck::Startup, overhead, evidence);
        }
        let structural: f64 = capped.iter().map(|symptom| symptom.weight).sum();
        if structural < 0.5
            && let Some((kind, weight, evidence)) = self.autoscaler(&workers)
        {
            add(kind, weight, evidence);
        }
        if !run.outcome.works() || self.late {
            return found;
        }
        let busy: Seconds = run.stages.iter().map(|stage| stage.thread_time.total()).sum();
        let occupied = busy / run.duration / (f64::from(run.workers_peak) * f64::from(run.threads_peak));
        let throttled = run.stages.iter().map(|stage| stage.thread_time.throttled).sum::<Seconds>() > busy * 0.3;
        let least = self.job.options.autoscaling.map_or(1, |autoscaling| autoscaling.min_workers);
        let held = self.job.options.autoscaling.is_none() || (least > 1 && run.workers_final == least);
        let idle = self.job.is_streaming() || throttled || occupied < 0.5;
        if held && idle && run.workers_peak > 1 && run.cpu_utilization < 0.55 {
            let evidence = format!("The {workers} use {} of the CPU that is paid for.", percent(run.cpu_utilization));
            add(Bottleneck::Overprovisioned, 0.3 * (1.0 - run.cpu_utilization), evidence);
        }
        if run.memory.needed < run.memory.limit * 0.45 {
            let (needed, has) = (run.memory.needed, run.worker.memory);
            let share = run.cost_usd.memory / run.cost_usd.total;
            let evidence =
                format!("A worker needs {needed} of its {has}, and memory is {} of the bill.", percent(share));
            add(Bottleneck::SpareMemory, share * 0.7, evidence);
        }
        let fees = run.cost_usd.shuffle / run.cost_usd.total;
        if fees > 0.2 {
            add(Bottleneck::ShuffleFees, fees * 0.5, format!("Dataflow Shuffle is {} of the bill.", percent(fees)));
        }
        found
    }

    /// Why an autoscaled pool is smaller than the work needs.
    fn autoscaler(&self, workers: &str) -> Option<(Bottleneck, f64, String)> {
        self.job.options.autoscaling?;
        let (run, streaming) = (self.run, self.job.is_streaming());
        let hurried = if streaming { self.late } else { self.working_time() > Seconds::MINUTE * 20.0 };
        let cpu = percent(run.cpu_utilization);
        if hurried && run.workers_peak >= self.job.most_workers() {
            let evidence = format!("The pool reaches its limit of {workers} with work for more.");
            Some((Bottleneck::WorkerLimit, 0.95, evidence))
        } else if hurried && run.held_by_low_cpu {
            let evidence =
                format!("The pool stays at {workers}: it uses {cpu} of its CPU, and Dataflow adds none under 5%.");
            Some((Bottleneck::NotScaling, 1.1, evidence))
        } else if !run.outcome.works() && streaming && too_far_behind(run).is_none() && run.cpu_utilization < 0.5 {
            Some((
                Bottleneck::NotScaling,
                0.5,
                format!("The job is behind, yet the pool stays at {workers} and {cpu} CPU."),
            ))
        } else if run.workers_peak > self.job.options.workers && (self.late || !streaming) {
            let start = count(self.job.options.workers, "worker");
            let model = &self.job.model;
            let boot = model.added_start_up();
            let climb = boot + model.autoscaling_ramp_time / 2.0;
            let evidence = format!("The pool grows from {start} to {workers}, and each new one takes {boot} to start.");
            Some((Bottleneck::SlowScaling, if streaming { 0.95 } else { (climb / run.duration).min(0.9) }, evidence))
        } else {
            None
        }
    }
}
