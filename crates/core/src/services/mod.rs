//! Outside services, which all the jobs of a simulation share. Their limits cost no event per call or per VM: each
//! publishes one extra delay per call, the least that brings demand within its limits.

mod backoff;
mod quota;

use std::cell::Cell;
use std::collections::BTreeMap;

use quota::Quota;

use crate::ids::JobId;
use crate::math::least_that_fits;
use crate::pipeline::Calls;
use crate::record::Log;
use crate::units::Instant;
use crate::{EventKind, Job, Seconds, ServiceLoad, ServiceRun};

/// The delay of a service that is down. Finite, so that sums and ratios stay numbers.
pub(crate) const DOWN: Seconds = Seconds(1e12);
const TOLERANCE: f64 = 1e-3;

/// It answers to one job at a time, by that job's own numbers for its services and by its own clock.
pub(crate) struct Services<'a> {
    quotas: Vec<Quota<'a>>,
    /// By job.
    clients: Vec<Client<'a>>,
    current: JobId,
    /// Whether this is a fleet, whose loads are recorded.
    pub is_shared: bool,
    /// Counts every change that a job should notice.
    pub changes: u64,
}

struct Client<'a> {
    job: &'a Job,
    /// When it is submitted, on the shared clock.
    start: Seconds,
    /// By its own number for a service: the quota, and the chance that a call runs out of retries under some delay.
    quotas: Vec<usize>,
    giving_up: Vec<Cell<(Seconds, f64)>>,
    /// As it last reported them, but with rounds that no delay lengthens.
    callers: Vec<Callers>,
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
    /// Services of one name are one, with the limits that the first job to name each gives it.
    pub(crate) fn new(jobs: &'a [Job], starts: &[Seconds], is_shared: bool) -> Self {
        let (mut quotas, mut places, mut clients) = (Vec::<Quota>::new(), BTreeMap::new(), Vec::new());
        for (job, &start) in jobs.iter().zip(starts) {
            let mut own = Vec::new();
            for service in &job.services {
                let place = *places.entry(&service.name).or_insert(quotas.len());
                quotas.extend((place == quotas.len()).then(|| Quota::new(service, &job.model)));
                own.push(place);
            }
            let giving_up = vec![Cell::default(); own.len()];
            clients.push(Client { job, start, quotas: own, giving_up, callers: Vec::new() });
        }
        Self { quotas, clients, current: JobId::default(), is_shared, changes: 0 }
    }

    pub(crate) fn answer_to(&mut self, job: JobId) -> &mut Self {
        self.current = job;
        self
    }

    fn client(&self) -> &Client<'a> {
        &self.clients[self.current]
    }

    fn quota(&self, service: usize) -> &Quota<'a> {
        &self.quotas[self.client().quotas[service]]
    }

    fn quota_mut(&mut self, service: usize) -> &mut Quota<'a> {
        &mut self.quotas[self.clients[self.current].quotas[service]]
    }

    pub(crate) fn ids(&self) -> std::ops::Range<usize> {
        0..self.client().quotas.len()
    }

    pub(crate) fn name(&self, service: usize) -> &'a str {
        &self.quota(service).service.name
    }

    /// Counts the changes in what the job's services allow.
    pub(crate) fn limit_changes(&self) -> u64 {
        self.ids().map(|service| self.quota(service).limit_changes).sum()
    }

    /// Likewise in their delays.
    pub(crate) fn delay_changes(&self) -> u64 {
        self.ids().map(|service| self.quota(service).delay_changes).sum()
    }

    /// When a quota next runs out, on the shared clock.
    pub(crate) fn due(&self) -> Instant {
        self.quotas.iter().map(Quota::spent_at).fold(Instant::NEVER, Instant::min)
    }

    /// Spends the quotas that have run out by then, on the shared clock.
    pub(crate) fn run_out(&mut self, now: Instant) {
        for quota in self.quotas.iter_mut().filter(|quota| quota.spent_at() <= now) {
            self.changes += u64::from(quota.advance(now));
        }
    }

    pub(crate) fn advance(&mut self, now: Instant) {
        let now = now + self.client().start;
        for service in self.ids() {
            self.changes += u64::from(self.quota_mut(service).advance(now));
        }
    }

    pub(crate) fn set_down(&mut self, service: usize, down: bool, now: Instant) {
        self.advance(now);
        let quota = self.quota_mut(service);
        quota.outages = if down { quota.outages + 1 } else { quota.outages - 1 };
        quota.limit_changes += 1;
        self.changes += 1;
    }

    pub(crate) fn is_down(&self, service: usize) -> bool {
        self.quota(service).outages > 0
    }

    /// The first service that holds the job back.
    pub(crate) fn throttling(&self) -> Option<usize> {
        self.client().callers.iter().map(|it| it.calls.service).find(|&service| self.quota(service).held_back)
    }

    pub(crate) fn delay(&self, service: usize) -> Seconds {
        self.quota(service).delay
    }

    pub(crate) fn publish(&mut self, service: usize, delay: Seconds) {
        let quota = self.quota_mut(service);
        if std::mem::replace(&mut quota.delay, delay) != delay {
            quota.delay_changes += 1;
            self.changes += 1;
        }
    }

    pub(crate) fn throttle(&self, calls: &[Calls]) -> Throttle {
        calls.iter().fold(Throttle::default(), |sum, calls| Throttle {
            delay: sum.delay + self.delay(calls.service) * calls.waits,
            refusals: sum.refusals + self.giving_up(calls.service) * calls.calls,
        })
    }

    /// Each job backs off in its own way.
    fn giving_up(&self, service: usize) -> f64 {
        let (client, delay) = (self.client(), self.delay(service));
        let (own, known) = (&client.job.services[service], &client.giving_up[service]);
        if known.get().0 != delay {
            let backoff = own.backoff.filter(|_| delay < DOWN);
            known.set((delay, backoff.map_or(0.0, |backoff| backoff.giving_up(delay, own.latency, client.job.sdk))));
        }
        known.get().1
    }

    /// The least delay that keeps a service within its limits, where this job would make `own(delay)` calls a second,
    /// and the other jobs' callers change nothing but their pace. The last call of `own` is with the answer.
    pub(crate) fn least_delay(&mut self, service: usize, mut own: impl FnMut(&mut Self, Seconds) -> Calls) -> Seconds {
        if self.is_down(service) {
            own(self, DOWN);
            return DOWN;
        }
        let before = Some(self.delay(service)).filter(|&delay| delay < DOWN).unwrap_or_default();
        Seconds(least_that_fits(before.0, 1e-2, TOLERANCE, |delay| {
            let (mut calls, quota) = (own(self, Seconds(delay)), self.quota(service));
            let others = quota.callers.iter().filter(|(job, _)| *job != self.current).map(|(_, callers)| callers);
            calls.add(&demand(others, Seconds::ZERO, Seconds(delay)), 1.0);
            quota.pressure(&calls)
        }))
    }

    /// Records the job's callers from now on, and logs each service that starts or stops holding callers back.
    pub(crate) fn report(&mut self, callers: impl IntoIterator<Item = Callers>, now: Instant, log: &mut Log) {
        self.advance(now);
        let (job, mut own) = (self.current, std::mem::take(&mut self.clients[self.current].callers));
        own.clear();
        let unhindered =
            |it: Callers| Callers { round: it.round - self.delay(it.calls.service) * it.calls.waits, ..it };
        own.extend(callers.into_iter().map(unhindered));
        for service in self.ids() {
            let (is_shared, quota) = (self.is_shared, self.quota_mut(service));
            quota.callers.retain(|(other, _)| *other != job);
            quota.callers.extend(own.iter().filter(|it| it.calls.service == service).map(|&it| (job, it)));
            let per_s = demand(quota.callers.iter().map(|(_, it)| it), Seconds::ZERO, quota.delay);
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
            if is_shared {
                quota.record(&per_s);
            }
        }
        self.clients[job].callers = own;
    }

    /// Takes the job's callers away, and says what its services have seen so far.
    pub(crate) fn leave(&mut self, now: Instant) -> BTreeMap<String, ServiceRun> {
        for service in self.ids().filter(|_| self.is_shared).collect::<Vec<_>>() {
            self.quota_mut(service).limit_changes += 1;
            self.changes += 1;
        }
        self.report([], now, &mut Log::default());
        self.ids().map(|service| (self.name(service).into(), self.quota(service).run.clone())).collect()
    }

    pub(crate) fn into_loads(self) -> BTreeMap<String, Vec<ServiceLoad>> {
        self.quotas.into_iter().map(|quota| (quota.service.name.clone(), quota.loads)).collect()
    }
}

/// The calls a second to one service, if its delay went from `present` to `delay` and nothing else changed.
pub(crate) fn demand<'a>(callers: impl IntoIterator<Item = &'a Callers>, present: Seconds, delay: Seconds) -> Calls {
    let mut total = Calls::default();
    for Callers { threads, calls, round } in callers {
        let unhindered = (*round - present * calls.waits).max(Seconds(f64::MIN_POSITIVE));
        total.add(calls, threads / (unhindered + delay * calls.waits).0);
    }
    total
}
