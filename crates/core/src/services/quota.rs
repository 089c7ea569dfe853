//! One service's limits, and what the jobs have asked of it.
//!
//! A quota window is taken as a token bucket: a job may run over the limit until it has used one window's worth more,
//! and is then held to the limit evenly. A real quota may instead stop and start callers around the same mean.

use super::Callers;
use crate::ids::JobId;
use crate::pipeline::Calls;
use crate::units::Instant;
use crate::{BytesPerSecond, Model, Seconds, Service, ServiceLoad, ServiceRun};

/// A load is recorded again once it has moved by this share.
const WORTH_RECORDING: f64 = 0.01;

pub(crate) struct Quota<'a> {
    pub service: &'a Service,
    /// Outages under way.
    pub outages: u32,
    pub held_back: bool,
    /// Added to each call.
    pub delay: Seconds,
    pub callers: Vec<(JobId, Callers)>,
    /// Count the changes in what it allows, and in its delay.
    pub limit_changes: u64,
    pub delay_changes: u64,
    pub loads: Vec<ServiceLoad>,
    bursting: bool,
    /// The credit at which a spent quota allows a new burst.
    refilled: Seconds,
    /// What is left of the window, as time at the limit.
    credit: Seconds,
    /// Of the rate limits, since `since`.
    share_used: f64,
    since: Instant,
    pub run: ServiceRun,
}

impl<'a> Quota<'a> {
    pub(super) fn new(service: &'a Service, model: &Model) -> Self {
        let (credit, bursting) = (service.quota_window, service.quota_window > Seconds::ZERO);
        let (since, run, refilled) = (Instant::START, ServiceRun::default(), credit * model.quota_refill);
        Self {
            service,
            outages: 0,
            held_back: false,
            delay: Seconds::ZERO,
            callers: Vec::new(),
            limit_changes: 0,
            delay_changes: 0,
            loads: Vec::new(),
            bursting,
            refilled,
            credit,
            share_used: 0.0,
            since,
            run,
        }
    }

    /// These calls a second, as a share of the tightest limit now in force.
    pub(crate) fn pressure(&self, per_s: &Calls) -> f64 {
        match self.bursting {
            true => share(per_s.open.0, self.service.max_connections),
            false => self.service.share_of_limits(per_s),
        }
    }

    /// When the burst will have spent the quota.
    pub(super) fn spent_at(&self) -> Instant {
        match self.bursting && self.share_used > 1.0 {
            true => self.since + self.credit / (self.share_used - 1.0),
            false => Instant::NEVER,
        }
    }

    /// Returns whether the burst has spent the quota.
    pub(crate) fn advance(&mut self, now: Instant) -> bool {
        // Two jobs' clocks may round one moment differently.
        let now = now.max(self.since);
        let (spent, span, window) = (self.spent_at() <= now, now - self.since, self.service.quota_window);
        self.since = now;
        self.credit = if spent { Seconds::ZERO } else { (self.credit + span * (1.0 - self.share_used)).min(window) };
        self.bursting = self.credit > if self.bursting { Seconds::ZERO } else { self.refilled };
        if self.held_back {
            self.run.throttled += span;
        }
        self.limit_changes += u64::from(spent);
        spent
    }

    pub(super) fn record(&mut self, per_s: &Calls) {
        let at = self.since.since_start();
        self.loads.pop_if(|last| last.at == at);
        let before = self.loads.last().map_or(0.0, |last| last.elements_per_s);
        if (per_s.elements - before).abs() > before * WORTH_RECORDING {
            let share = self.service.share_of_limits(per_s);
            self.loads.push(ServiceLoad { at, elements_per_s: per_s.elements, share });
        }
    }

    /// Records the calls that get through from now on.
    pub(crate) fn serve(&mut self, per_s: &Calls, held_back: bool) {
        (self.share_used, self.held_back) = (self.service.share_of_rates(per_s), held_back);
        self.run.peak_calls_per_s = self.run.peak_calls_per_s.max(per_s.calls);
        self.run.peak_elements_per_s = self.run.peak_elements_per_s.max(per_s.elements);
        self.run.peak_bytes_per_s = self.run.peak_bytes_per_s.max(BytesPerSecond(per_s.bytes.0));
        self.run.peak_connections = self.run.peak_connections.max(per_s.open.0);
    }
}

impl Service {
    fn share_of_rates(&self, per_s: &Calls) -> f64 {
        share(per_s.elements, self.elements_per_s)
            .max(share(per_s.bytes.0, self.bytes_per_s.map(|limit| limit.0)))
            .max(share(per_s.calls, self.calls_per_s))
    }

    /// These calls a second, as a share of the tightest limit.
    pub(crate) fn share_of_limits(&self, per_s: &Calls) -> f64 {
        self.share_of_rates(per_s).max(share(per_s.open.0, self.max_connections))
    }
}

fn share(used: f64, limit: Option<f64>) -> f64 {
    limit.map_or(0.0, |limit| used / limit.max(1e-30))
}
