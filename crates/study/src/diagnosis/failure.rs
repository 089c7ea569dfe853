//! What stopped a job, or came close to it.

use dfsim_core::{Cause, Fault, MemoryPart, Scope, Sdk, Seconds, Service, Step};

use super::{Bottleneck, Exam, FATAL, Symptom};
use crate::words::{count, percent};

impl Exam<'_> {
    pub(super) fn failures(&self) -> Vec<Symptom> {
        [self.memory(), self.outage(), self.downtime(), self.stop(), self.retries()].into_iter().flatten().collect()
    }

    fn cause(&self) -> Option<Cause> {
        self.run.failure.as_ref().map(|failure| failure.cause)
    }

    fn memory(&self) -> Option<Symptom> {
        let memory = &self.run.memory;
        let died = matches!(self.cause(), Some(Cause::OutOfMemory | Cause::GcThrashing));
        let cpu: Seconds = self.run.stages.iter().map(|stage| stage.thread_time.cpu).sum();
        let gc = self.run.stages.iter().map(|stage| stage.thread_time.gc).sum::<Seconds>() / cpu.max(Seconds(1e-9));
        let (kind, weight, fate) = if self.cause() == Some(Cause::GcThrashing) {
            (Bottleneck::OutOfMemory, FATAL, "the JVM thrashes in garbage collection and is shut down".into())
        } else if died {
            (Bottleneck::OutOfMemory, FATAL, "it is killed".into())
        } else if self.run.oom_kills > 0 {
            let heap = self.job.sdks().contains(&Sdk::Java) && memory.limit < self.run.worker.memory;
            let how =
                if heap { "the JVM thrashes in garbage collection and is shut down" } else { "workers are killed" };
            (Bottleneck::OutOfMemory, 1.6, format!("{how} {}", count(self.run.oom_kills as f64, "time")))
        } else if gc > 0.15 {
            (Bottleneck::LowMemory, gc, format!("garbage collection takes {} of the CPU", percent(gc)))
        } else if memory.needed > memory.limit * (1.0 - self.headroom) {
            (Bottleneck::LowMemory, 0.5, format!("less than {} stays free", percent(self.headroom)))
        } else {
            return None;
        };
        let largest = memory.parts.iter().find(|part| part.step.is_some()).or(memory.parts.first());
        let filled = largest.map(|part| format!(" {}.", holder(part))).unwrap_or_default();
        let evidence =
            format!("A worker needs {} and has room for {}, so {fate}.{filled}", memory.needed, memory.limit);
        let blamed = largest.and_then(|part| part.step.as_ref()).or_else(|| self.run.failure.as_ref()?.step.as_ref());
        Some(Symptom::new(kind, blamed.and_then(|name| self.step(name)), weight, evidence))
    }

    fn stop(&self) -> Option<Symptom> {
        let failure = self.run.failure.as_ref()?;
        let (kind, weight) = match failure.cause {
            Cause::OutOfMemory | Cause::GcThrashing => return None,
            Cause::WorkItemFailed => (Bottleneck::FailingElements, FATAL),
            Cause::TooLarge => (Bottleneck::TooLarge, FATAL),
            Cause::ServiceUnavailable if self.longest_outage().is_some() && !self.has_limits() => {
                (Bottleneck::Outage, FATAL)
            }
            Cause::ServiceUnavailable => (Bottleneck::ThrottledService, FATAL),
            Cause::ShuffleDataLost => (Bottleneck::LostShuffle, FATAL),
            Cause::DiskFull => (Bottleneck::DiskFull, FATAL),
            // Whatever made the job so slow matters more.
            Cause::Cancelled => (Bottleneck::TimeLimit, super::SIGNIFICANT),
        };
        let step = failure.step.as_deref().and_then(|name| self.step(name));
        Some(Symptom::new(kind, step, weight, crate::words::sentence(&failure.message)))
    }

    /// The index of a service, and how long it was down.
    pub(super) fn longest_outage(&self) -> Option<(usize, Seconds)> {
        let outages = self.job.faults.iter().filter_map(|fault| match *fault {
            Fault::Outage { at, service, lasts } if at < self.run.duration => {
                Some((service, lasts.min(self.run.duration - at)))
            }
            _ => None,
        });
        outages.max_by(|a, b| a.1.0.total_cmp(&b.1.0))
    }

    /// Whether any service can hold its callers back while it is up.
    pub(super) fn has_limits(&self) -> bool {
        let is_limited = |of: &Service| {
            of.elements_per_s.or(of.calls_per_s).or(of.max_connections).is_some() || of.bytes_per_s.is_some()
        };
        self.job.services.iter().any(is_limited)
    }

    /// An outage that the job lived through.
    fn outage(&self) -> Option<Symptom> {
        let (service, lasts) = self.longest_outage().filter(|_| self.cause().is_none())?;
        let caller = self.job.steps.iter().find(|step| step.call.is_some_and(|call| call.service == service));
        Some(self.pause(&self.job.services[service].name, caller, lasts))
    }

    /// The longest time for which the job itself was down.
    fn downtime(&self) -> Option<Symptom> {
        let pauses = self.job.faults.iter().filter_map(|fault| match *fault {
            Fault::JobDown { at, lasts } if at < self.run.duration => Some(lasts.min(self.run.duration - at)),
            _ => None,
        });
        let lasts = pauses.reduce(Seconds::max).filter(|_| self.cause().is_none())?;
        Some(self.pause("The job", None, lasts))
    }

    fn pause(&self, what: &str, caller: Option<&Step>, lasts: Seconds) -> Symptom {
        let (weight, effect) = match &self.run.streaming {
            Some(stream) => {
                let time = stream.recovery.or(stream.backlog_clear);
                let clears = time.map_or("never catches up".into(), |time| format!("takes {time} to catch up"));
                (
                    1.2 * (lasts / stream.backlog_peak).min(1.0),
                    format!("the job falls {} behind, and {clears}", stream.backlog_peak),
                )
            }
            None => (lasts / self.run.duration, "the work waits, and its workers are paid for".into()),
        };
        Symptom::new(Bottleneck::Outage, caller, weight, format!("{what} is down for {lasts}: {effect}."))
    }

    /// Elements that throw often enough to slow a job that survives them.
    fn retries(&self) -> Option<Symptom> {
        let throwing = self.job.steps.iter().filter(|step| step.failure_rate > 0.0);
        let step = throwing.max_by(|a, b| a.failure_rate.total_cmp(&b.failure_rate))?;
        let share = self.run.retries as f64 / self.run.bundles.max(1) as f64;
        let evidence = format!(
            "An element that throws fails its whole bundle: {} were run again, beside {} in all.",
            count(self.run.retries as f64, "bundle"),
            count(self.run.bundles as f64, "bundle"),
        );
        let survived = self.cause().is_none() && self.run.oom_kills == 0;
        survived.then(|| Symptom::new(Bottleneck::FailingElements, Some(step), share.min(1.0), evidence))
    }
}

fn holder(part: &MemoryPart) -> String {
    let who = part.step.as_deref().unwrap_or("The system");
    let each = |noun| format!("{} in each of {}", part.bytes / part.copies.max(1.0), count(part.copies, noun));
    match part.scope {
        _ if part.copies < 1.5 && part.scope == Scope::Bundle => format!("{who} holds {} in one bundle", part.bytes),
        Scope::Process if part.copies >= 1.5 => format!("{who} holds {}", each("SDK process")),
        Scope::Instance if part.copies >= 1.5 => format!("{who} holds {}", each("DoFn instance")),
        Scope::Bundle => format!("{who} holds {}", each("running bundle")),
        _ => format!("{who} holds {}", part.bytes),
    }
}
