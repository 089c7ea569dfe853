//! When a streaming job has settled: its DoFns are set up, its pool has found its size, and the backlog that built up
//! meanwhile is gone.

use super::autoscaler::Autoscaler;
use super::queues::Queues;
use super::spending::bill;
use crate::engine::Cluster;
use crate::units::{Instant, Rate};
use crate::{Launch, Seconds};

/// The backlog's trend is taken over at least this long.
const TREND: Seconds = Seconds(30.0);
/// A backlog of less traffic than this is ordinary.
const SMALL_BACKLOG: Seconds = Seconds(2.0);
/// Traffic that has grown by this factor is no longer that of the launch.
const OTHER_TRAFFIC: f64 = 1.5;

pub(super) struct Launching {
    /// The launch has lasted until then, and had cost so much.
    pub until: Instant,
    cost_usd: f64,
    pub cost_at_start: f64,
    backlog_peak: Seconds,
    pub over: bool,
    /// When the newest workers will have set up.
    set_up_at: Instant,
    /// Whether a backlog that is still there could be the launch's.
    left_a_backlog: bool,
    /// The least backlog since the last look at its trend, when that look was, and the least before it.
    least: f64,
    looked_at: Instant,
    least_before: f64,
    first_rate: Option<Rate>,
    first_fault: Instant,
}

impl Launching {
    pub(super) fn new(queues: &Queues) -> Self {
        let (start, job) = (queues.start, queues.job);
        Self {
            until: start,
            cost_usd: 0.0,
            cost_at_start: 0.0,
            backlog_peak: Seconds::ZERO,
            over: false,
            set_up_at: start + setup(queues),
            left_a_backlog: job.streams().any(|stream| stream.backlog > 0.0),
            least: f64::INFINITY,
            looked_at: start,
            least_before: f64::INFINITY,
            first_rate: None,
            first_fault: job.faults.iter().map(|fault| start + fault.span().0).fold(Instant::NEVER, Instant::min),
        }
    }

    pub(super) fn is_setting_up(&self, now: Instant) -> bool {
        now < self.set_up_at
    }

    /// Returns whether the launch has lasted until now. `lag_peak` is the furthest behind that the job has been.
    pub(super) fn note(
        &mut self,
        cluster: &Cluster,
        queues: &Queues,
        autoscaler: &Autoscaler,
        resized: bool,
        lag_peak: Seconds,
        now: Instant,
    ) -> bool {
        if now == queues.start {
            self.cost_at_start = bill(cluster, queues, now).total;
            self.cost_usd = self.cost_at_start;
        } else if !self.over {
            let first_rate = *self.first_rate.get_or_insert(queues.rate());
            self.over =
                now >= self.first_fault || queues.rate() > first_rate * OTHER_TRAFFIC && first_rate > Rate::ZERO;
        }
        if self.over {
            return false;
        }
        let starting = cluster.pools.iter().any(|pool| pool.is_booting());
        if starting {
            self.set_up_at = now + setup(queues);
        }
        let mut lasts = starting || resized || self.is_setting_up(now);
        self.least = self.least.min(queues.backlog());
        if lasts {
            (self.left_a_backlog, self.looked_at, self.least, self.least_before) =
                (true, now, f64::INFINITY, queues.backlog());
        } else if self.left_a_backlog && now - self.looked_at >= TREND.max(queues.longest_window()) {
            // What rises and falls by under a hundredth of the traffic is not being worked off.
            lasts = self.least < self.least_before - queues.rate().over(now - self.looked_at) / 100.0;
            // New workers take a while to reach their pace, and their first large bundles to end.
            let too_soon = self.least > queues.rate().over(SMALL_BACKLOG)
                && now - self.until < cluster.job.model.autoscaling_patience;
            (self.left_a_backlog, self.looked_at) = (lasts || too_soon, now);
            self.least_before = std::mem::replace(&mut self.least, f64::INFINITY);
        }
        if lasts {
            (self.until, self.cost_usd, self.backlog_peak) = (now, bill(cluster, queues, now).total, lag_peak);
        }
        self.over = !self.left_a_backlog && autoscaler.is_content_since(self.until);
        lasts
    }

    pub(super) fn finish(&self, start: Instant) -> Launch {
        Launch {
            duration: self.until - start,
            settled: self.over,
            backlog_peak: self.backlog_peak,
            cost_usd: self.cost_usd,
        }
    }
}

/// Each stage sets up when the first elements reach it, so their times add; and a window's first firing comes late.
fn setup(queues: &Queues) -> Seconds {
    let setup: Seconds = queues.streaming().map(|(_, stage)| stage.setup()).sum();
    if setup > Seconds::ZERO { setup + crate::Step::window_wait(&queues.job.steps) } else { setup }
}
