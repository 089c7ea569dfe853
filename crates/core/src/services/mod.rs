//! Outside services, which all the jobs of a simulation share. Their limits cost no event per call or per VM: each
//! publishes one extra delay per call, the least that brings demand within its limits.

mod backoff;
mod quota;

use std::collections::BTreeMap;

use quota::Quota;

use crate::ids::{Id, JobId};
use crate::math::least_that_fits;
use crate::pipeline::Calls;
use crate::record::Log;
use crate::units::Instant;
use crate::{EventKind, Job, Sdk, Seconds, ServiceRun};

/// The delay of a service that is down. Finite, so that sums and ratios stay numbers.
pub(crate) const DOWN: Seconds = Seconds(1e12);
const TOLERANCE: f64 = 1e-3;

pub(crate) struct Services<'a> {
    quotas: Vec<Quota<'a>>,
    /// By job, as each last reported them, but with rounds that no delay lengthens.
    callers: Vec<Vec<Callers>>,
    /// Counts the changes in what the services allow, and in their delays.
    pub limit_changes: u64,
    pub delay_changes: u64,
}

/// Like threads that call one service, over and over.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Callers {
    pub threads: f64,
    /// What each asks in one round of its work, and how long a round takes under the present delay.
    pub calls: Calls,
    pub round: Seconds,
}

/// What the services do to some calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Throttle {
    /// Further waiting.
    pub delay: Seconds,
    /// Calls that run out of retries.
    pub refusals: f64,
}

impl<'a> Services<'a> {
    /// All the jobs list the same services.
    pub(crate) fn new(jobs: &'a [Job]) -> Self {
        let quotas = jobs.iter().take(1).flat_map(|job| job.services.iter().map(|it| Quota::new(it, &job.model)));
        Self { quotas: quotas.collect(), callers: vec![Vec::new(); jobs.len()], limit_changes: 0, delay_changes: 0 }
    }

    pub(crate) fn ids(&self) -> std::ops::Range<usize> {
        0..self.quotas.len()
    }

    pub(crate) fn name(&self, service: usize) -> &'a str {
        &self.quotas[service].service.name
    }

    /// When a quota next runs out.
    pub(crate) fn due(&self) -> Instant {
        self.quotas.iter().map(Quota::spent_at).fold(Instant::NEVER, Instant::min)
    }

    pub(crate) fn advance(&mut self, now: Instant) {
        self.limit_changes += u64::from(self.due() <= now);
        self.quotas.iter_mut().for_each(|quota| quota.advance(now));
    }

    pub(crate) fn set_down(&mut self, service: usize, down: bool, now: Instant) {
        self.advance(now);
        let quota = &mut self.quotas[service];
        quota.outages = if down { quota.outages + 1 } else { quota.outages - 1 };
        self.limit_changes += 1;
    }

    pub(crate) fn is_down(&self, service: usize) -> bool {
        self.quotas[service].outages > 0
    }

    /// The first service that holds this job back.
    pub(crate) fn throttling(&self, job: JobId) -> Option<usize> {
        self.callers[job].iter().map(|callers| callers.calls.service).find(|&service| self.quotas[service].held_back)
    }

    pub(crate) fn delay(&self, service: usize) -> Seconds {
        self.quotas[service].delay
    }

    /// `sdk` decides the jitter of the callers' backoff.
    pub(crate) fn publish(&mut self, service: usize, delay: Seconds, sdk: Sdk) {
        let quota = &mut self.quotas[service];
        let before = std::mem::replace(&mut quota.delay, delay);
        if before != delay {
            let backoff = quota.service.backoff.filter(|_| delay < DOWN);
            quota.giving_up = backoff.map_or(0.0, |backoff| backoff.giving_up(delay, quota.service.latency, sdk));
            self.delay_changes += 1;
        }
    }

    pub(crate) fn throttle(&self, calls: &[Calls]) -> Throttle {
        calls.iter().fold(Throttle::default(), |sum, calls| {
            let quota = &self.quotas[calls.service];
            Throttle {
                delay: sum.delay + quota.delay * calls.waits,
                refusals: sum.refusals + quota.giving_up * calls.calls,
            }
        })
    }

    /// The least delay that keeps a service within its limits, where this job would make `own(delay)` calls a second,
    /// and the other jobs' callers change nothing but their pace. The last call of `own` is with the answer.
    pub(crate) fn least_delay(
        &mut self,
        job: JobId,
        service: usize,
        mut own: impl FnMut(&mut Self, Seconds) -> Calls,
    ) -> Seconds {
        if self.is_down(service) {
            own(self, DOWN);
            return DOWN;
        }
        let others = JobId::zip(&self.callers).filter(|&(other, _)| other != job).flat_map(|(_, callers)| callers);
        let (others, present): (Vec<_>, _) = (others.copied().collect(), self.delay(service));
        let before = if present < DOWN { present } else { Seconds::ZERO };
        Seconds(least_that_fits(before.0, 1e-2, TOLERANCE, |delay| {
            let mut calls = own(self, Seconds(delay));
            calls.add(&demand(&others, service, Seconds::ZERO, Seconds(delay)), 1.0);
            self.quotas[service].pressure(&calls)
        }))
    }

    /// Records a job's callers from now on, and logs each service that starts or stops holding callers back.
    pub(crate) fn report(
        &mut self,
        job: JobId,
        callers: impl IntoIterator<Item = Callers>,
        now: Instant,
        log: &mut Log,
    ) {
        self.advance(now);
        self.callers[job].clear();
        let unhindered =
            |it: Callers| Callers { round: it.round - self.quotas[it.calls.service].delay * it.calls.waits, ..it };
        self.callers[job].extend(callers.into_iter().map(unhindered));
        for (service, quota) in self.quotas.iter_mut().enumerate() {
            let per_s = demand(self.callers.iter().flatten(), service, Seconds::ZERO, quota.delay);
            let held_back = quota.delay > Seconds::ZERO && per_s.calls > 0.0;
            if held_back != quota.held_back && quota.outages == 0 {
                log.add(now, EventKind::Throttling, || match held_back {
                    true => {
                        format!("\"{}\" holds callers to {:.0} elements a second", quota.service.name, per_s.elements)
                    }
                    false => format!("\"{}\" no longer holds callers back", quota.service.name),
                });
            }
            quota.serve(&per_s, held_back);
        }
    }

    /// Takes a job's callers away, and says what the services have seen so far.
    pub(crate) fn leave(&mut self, job: JobId, now: Instant) -> BTreeMap<String, ServiceRun> {
        self.limit_changes += u64::from(!self.callers[job].is_empty());
        self.report(job, [], now, &mut Log::default());
        self.quotas.iter().map(|quota| (quota.service.name.clone(), quota.run.clone())).collect()
    }
}

/// The calls a second to a service, if its delay went from `present` to `delay` and nothing else changed.
pub(crate) fn demand<'a>(
    callers: impl IntoIterator<Item = &'a Callers>,
    service: usize,
    present: Seconds,
    delay: Seconds,
) -> Calls {
    let mut total = Calls::default();
    for Callers { threads, calls, round } in callers.into_iter().filter(|it| it.calls.service == service) {
        let unhindered = (*round - present * calls.waits).max(Seconds(f64::MIN_POSITIVE));
        total.add(calls, threads / (unhindered + delay * calls.waits).0);
    }
    total
}
