//! How far behind a streaming job has been, when and why, and how long it took to catch up.

use std::collections::BTreeMap;

use super::queues::Queues;
use crate::engine::Cluster;
use crate::services::{DOWN, Services};
use crate::units::Instant;
use crate::{BacklogCause, Cause, Seconds, ThreadTime, WorstMoment};

/// With this share of its vCPUs or threads busy, a pool is full.
const FULL: f64 = 0.85;
/// Where the threads' time goes is judged over at least this long.
const LOOK_BACK: Seconds = Seconds(15.0);

/// What the pool is waiting for, if anything.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    pub more_workers: bool,
    pub setup: bool,
}

#[derive(Default)]
pub(super) struct History {
    pub lag_peak: Seconds,
    pub worst: Option<WorstMoment>,
    /// At the last note: the time and the lag.
    noted: (Instant, Seconds),
    /// Each pool's thread time at two earlier times, the older first.
    thread_times: [(Instant, Vec<ThreadTime>); 2],
    /// The lag that each cause has added since the job last had none.
    causes: BTreeMap<(BacklogCause, Option<String>), Seconds>,
    /// The largest backlog, when it was, and when it was next gone.
    largest: Option<(f64, Instant, Option<Instant>)>,
    /// The ends of the faults that the job has not recovered from, earliest last.
    faults: Vec<Instant>,
    recovery: Option<Seconds>,
    /// At the last note, and when it would be gone at the rate at which it was then shrinking.
    unread: (f64, Instant),
    was_behind: bool,
    behind_at: Instant,
    pub caught_up_at: Instant,
}

impl History {
    pub(super) fn new(queues: &Queues) -> Self {
        let mut faults: Vec<_> =
            queues.job.faults.iter().map(|fault| queues.start + fault.span().0 + fault.span().1).collect();
        faults.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self { faults, ..Self::default() }
    }

    pub(super) fn note(
        &mut self,
        cluster: &Cluster,
        services: &Services,
        queues: &Queues,
        behind: bool,
        pending: Pending,
        now: Instant,
    ) {
        let lag = queues.lag(now).min(now - queues.start);
        self.lag_peak = self.lag_peak.max(lag);
        let span = now - self.noted.0;
        self.note_cause(cluster, services, queues, pending, lag, now);

        let backlog = queues.tally.totals.arrived - queues.read();
        let (before, forecast) = self.unread;
        let shrinking = backlog < before;
        self.unread = (backlog, if shrinking { now + span * (backlog / (before - backlog)) } else { Instant::NEVER });
        // A long step can run past the moment.
        let cleared = forecast.max(now - span).min(now);
        match &mut self.largest {
            largest if behind && largest.is_none_or(|(most, ..)| backlog > most) => {
                *largest = Some((backlog, now, None))
            }
            Some((most, _, gone @ None)) if !behind && (!shrinking || backlog < *most / 100.0) => *gone = Some(cleared),
            // A backlog that has only moved into a window comes out again when that fires.
            Some((.., gone @ Some(_))) if behind && gone.is_some_and(|at| now - at < queues.longest_window()) => {
                *gone = None
            }
            _ => {}
        }
        if behind {
            self.behind_at = now;
        }
        // Lost workers may leave a job behind only later, while their replacements start.
        let settled = !behind
            && now - self.behind_at >= queues.longest_window()
            && !cluster.pools.iter().any(|pool| pool.is_starting());
        if !behind && self.was_behind || settled {
            for &ended in self.faults.iter().filter(|&&ended| ended < now) {
                self.recovery = Some(self.recovery.unwrap_or_default().max(if self.was_behind {
                    (cleared - ended).max(Seconds::ZERO)
                } else {
                    Seconds::ZERO
                }));
            }
            self.faults.retain(|&ended| !settled || ended >= now);
        }
        self.was_behind = behind;
        if !behind {
            self.caught_up_at = now;
        }
    }

    fn note_cause(
        &mut self,
        cluster: &Cluster,
        services: &Services,
        queues: &Queues,
        pending: Pending,
        lag: Seconds,
        now: Instant,
    ) {
        let threshold = cluster.job.model.behind_after;
        let (at, before) = std::mem::replace(&mut self.noted, (now, lag));
        if lag > threshold && lag > before && now > at {
            let cause = cause(cluster, services, queues, pending, &self.thread_times[0], at, now);
            *self.causes.entry(cause).or_default() += lag - before;
            if self.worst.as_ref().is_none_or(|worst| lag > worst.backlog) {
                let ((cause, name), _) =
                    self.causes.iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0)).expect("one was just added");
                self.worst =
                    Some(WorstMoment { at: now - queues.start, backlog: lag, cause: *cause, name: name.clone() });
            }
        } else if lag <= threshold {
            self.causes.clear();
        }
        if now - self.thread_times[1].0 >= LOOK_BACK {
            self.thread_times.swap(0, 1);
            self.thread_times[1] = (now, cluster.pools.iter().map(|pool| pool.thread_time()).collect());
        }
    }

    /// Whether a fault has ended that the job has not yet recovered from.
    pub(super) fn is_recovering(&self, now: Instant) -> bool {
        self.faults.last().is_some_and(|&ended| ended < now)
    }

    /// The time to clear the largest backlog, and the longest recovery, where what is left now takes `left`.
    pub(super) fn catching_up(&self, left: Seconds, now: Instant) -> (Option<Seconds>, Option<Seconds>) {
        let clear = self.largest.map(|(_, at, gone)| gone.unwrap_or(now + left) - at);
        let unfinished =
            self.faults.last().filter(|_| self.was_behind && self.is_recovering(now)).map(|&ended| now + left - ended);
        let recovery = self.recovery.into_iter().chain(unfinished).reduce(Seconds::max);
        (clear.filter(|&time| time < Seconds::INFINITY), recovery.filter(|&time| time < Seconds::INFINITY))
    }
}

/// What has held the job back since the `last` note. `before` is each pool's thread time at an earlier time.
fn cause(
    cluster: &Cluster,
    services: &Services,
    queues: &Queues,
    pending: Pending,
    (since, before): &(Instant, Vec<ThreadTime>),
    last: Instant,
    now: Instant,
) -> (BacklogCause, Option<String>) {
    let (job, pools, span) = (cluster.job, &cluster.pools, now - *since);
    let named = |cause, name: &str| (cause, Some(name.to_string()));
    let killed = |at: Instant| now - at < job.model.restart_time + Seconds::MINUTE;
    let calls = |service: &usize| queues.stages.iter().any(|stage| stage.calls(*service, job));
    if pools.iter().any(|pool| pool.is_closed(last + (now - last) / 2.0)) {
        return (BacklogCause::JobDown, None);
    } else if let Some(service) = services.ids().filter(calls).find(|&service| services.delay(service) == DOWN) {
        return named(BacklogCause::Outage, services.name(service));
    } else if pools.iter().any(|pool| pool.last_kill.is_some_and(|(at, _)| killed(at))) {
        return (BacklogCause::OutOfMemory, None);
    } else if let Some(service) = services.throttling() {
        return named(BacklogCause::Throttling, services.name(service));
    } else if pending.more_workers {
        return (BacklogCause::Autoscaling, None);
    } else if pools.iter().any(|pool| pool.is_starting()) {
        return (BacklogCause::WorkersStarting, None);
    } else if pending.setup {
        return (BacklogCause::Setup, None);
    }
    for (pool, before) in pools.iter().zip(before).filter(|(pool, _)| pool.size() > 0) {
        let mut time = pool.thread_time();
        time.add(before, -1.0);
        let (queued, vcpus) = (
            time.cpu_queue + time.lock_queue + time.gpu_queue + time.bandwidth_queue,
            pool.size() * pool.spec().shape.machine.vcpus,
        );
        if time.retry_delay > time.total() / 2.0 {
            let step = queues.stages.iter().find_map(|stage| stage.culprit(Cause::WorkItemFailed, job));
            return (BacklogCause::Retries, step.map(|step| step.name.clone()));
        } else if time.cpu > span * (FULL * f64::from(vcpus)) || queued > time.total() / 2.0 {
            return (BacklogCause::Workers, None);
        } else if time.total() > span * (FULL * pool.threads()) {
            return (BacklogCause::Threads, None);
        }
    }
    // The last stage with a line is the one that holds the others back.
    let serial = || queues.all.iter().rev().filter(|queue| queue.keys <= queue.limits.slots && queue.oldest < now);
    let slowest = serial()
        .find(|queue| queue.waiting >= queue.limits.most)
        .or(serial().min_by(|a, b| a.oldest.0.total_cmp(&b.oldest.0)));
    slowest.map_or((BacklogCause::Threads, None), |queue| {
        named(BacklogCause::Keys, &job.steps[queue.stage.origin_step].name)
    })
}
