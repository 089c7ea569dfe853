//! Gathers what the streaming autoscaling policy observes of each pool, waits for a pressure to last before it acts,
//! and applies the updates to its limits.

use super::queues::Queues;
use crate::engine::Cluster;
use crate::ids::{Id, PoolId};
use crate::policy::Decision;
use crate::policy::streaming_autoscaling::{self, CLEAR_IN, Observed, Pressure};
use crate::record::Activity;
use crate::units::{Instant, Rate};
use crate::{Autoscaling, EventKind, Update};

/// Totals since the start.
#[derive(Clone, Copy, Default)]
struct Totals {
    at: Instant,
    activity: Activity,
    arrived: f64,
    read: f64,
    done: f64,
}

#[derive(Clone)]
struct PoolScaler {
    /// At the last few looks since the pool changed, oldest first.
    looks: Vec<Totals>,
    /// The pressure at the last look, and since when.
    pressure: (Pressure, Instant),
    /// The workers that it would add, or is starting; below zero to remove. None until it has watched for long enough.
    wants: Option<i64>,
    /// The input at its last decision, if that was to shrink.
    shrank_at: Option<Rate>,
    /// When its newest workers were ready, or it last shrank.
    changed_at: Instant,
    /// A size that has been too small for the traffic alone, and that traffic.
    too_small: (u32, Rate),
    /// The workers' worth of vCPUs or threads that it was using at its last look.
    used: f64,
}

pub(super) struct Autoscaler<'a> {
    next_look: Instant,
    /// Those still to come.
    updates: &'a [Update],
    start: Instant,
    pools: Vec<PoolScaler>,
}

impl<'a> Autoscaler<'a> {
    pub(super) fn new(cluster: &Cluster<'a>, start: Instant) -> Self {
        let on = cluster.job.options.autoscaling.is_some();
        let pool = PoolScaler {
            looks: Vec::new(),
            pressure: (Pressure::Steady, start),
            wants: (!on).then_some(0),
            shrank_at: None,
            changed_at: start,
            too_small: (0, Rate::INFINITY),
            used: 0.0,
        };
        Self {
            next_look: if on { start } else { Instant::NEVER },
            updates: &cluster.job.updates,
            start,
            pools: vec![pool; cluster.pools.len()],
        }
    }

    pub(super) fn due(&self) -> Instant {
        self.updates.first().map_or(self.next_look, |update| self.next_look.min(self.start + update.at))
    }

    pub(super) fn is_growing(&self) -> bool {
        self.pools.iter().any(|pool| pool.wants > Some(0))
    }

    /// Whether it has watched every pool, and would leave each as it is by what it has seen since then.
    pub(super) fn is_content_since(&self, then: Instant) -> bool {
        self.pools.iter().all(|pool| pool.wants == Some(0) && pool.looks.first().is_none_or(|look| look.at >= then))
    }

    /// Returns whether it changed a pool.
    pub(super) fn look(&mut self, cluster: &mut Cluster, queues: &Queues, throttled: bool, now: Instant) -> bool {
        self.update(cluster, now);
        let looks = now >= self.next_look;
        if looks {
            self.next_look += cluster.job.model.autoscaling_period;
        }
        let mut changed = false;
        for id in cluster.pools.ids() {
            let others = PoolId::zip(&self.pools).filter(|&(other, _)| other != id).map(|(_, pool)| pool.used).sum();
            let (workers, scaler) = (cluster.pools[id].size(), &mut self.pools[id]);
            let Some(limits) = cluster.pools.limits(id).filter(|_| cluster.pools.in_use().any(|it| it == id)) else {
                scaler.wants = Some(0);
                continue;
            };
            let allowed = workers.clamp(limits.min_workers, limits.max_workers);
            let decision = match allowed == workers {
                true => looks.then(|| scaler.decide(id, others, cluster, queues, throttled, now)).flatten(),
                false => Some((allowed, format!("the limits are {} to {}", limits.min_workers, limits.max_workers))),
            };
            if let Some((to, reason)) = decision {
                cluster.log.add(now, EventKind::Autoscaling, || format!("{workers} to {to} workers: {reason}"));
                cluster.pools.resize(id, to, now);
                scaler.looks.clear();
                (scaler.wants, changed) = (Some(i64::from(to) - i64::from(workers)), true);
            }
        }
        changed
    }

    fn update(&mut self, cluster: &mut Cluster, now: Instant) {
        while let Some((update, later)) = self.updates.split_first().filter(|(it, _)| self.start + it.at <= now) {
            self.updates = later;
            let Some(limits) = &mut cluster.pools.autoscaling else { continue };
            limits.max_workers = update.max_workers.unwrap_or(limits.max_workers);
            limits.min_workers = update.min_workers.unwrap_or(limits.min_workers).min(limits.max_workers);
            limits.target_cpu = update.target_cpu.unwrap_or(limits.target_cpu);
            cluster.log.add(now, EventKind::Update, || {
                format!(
                    "{} to {} workers, aiming at {:.0}% CPU",
                    limits.min_workers,
                    limits.max_workers,
                    limits.target_cpu * 100.0
                )
            });
        }
    }
}

impl PoolScaler {
    /// `others` is what the job's other pools use.
    fn decide(
        &mut self,
        id: PoolId,
        others: f64,
        cluster: &Cluster,
        queues: &Queues,
        throttled: bool,
        now: Instant,
    ) -> Option<(u32, String)> {
        let (pool, job, limits) = (&cluster.pools[id], cluster.job, cluster.pools.limits(id)?);
        // Workers that are still starting would be counted twice.
        if pool.is_booting() || now < pool.autoscaling_paused_until {
            self.looks.clear();
            self.changed_at = now;
            return None;
        }
        let tally = &queues.tally;
        let latest = Totals {
            at: now,
            activity: pool.activity(now),
            arrived: tally.totals.arrived,
            read: queues.read(),
            done: tally.totals.done,
        };
        let (window, patience) = (queues.longest_window(), job.model.autoscaling_patience);
        let remembered = (patience.max(window) / job.model.autoscaling_period).ceil().max(2.0) as usize;
        self.looks.drain(..self.looks.len().saturating_sub(remembered));
        self.looks.push(latest);
        let [first, .., previous, _] = self.looks[..] else {
            self.pressure = (Pressure::Steady, now);
            return None;
        };
        // Use is averaged over a whole window, as firing makes it jump. Traffic is taken as it is now.
        let saw_a_window = now - first.at >= window;
        let mean = |total: fn(&Totals) -> f64, since: &Totals| Rate::of(total(&latest) - total(since), now - since.at);
        let (workers, busy_vcpus) = (pool.size(), mean(|totals| totals.activity.vcpus, &first).0);
        let cpu = busy_vcpus / f64::from(workers * pool.spec().shape.machine.vcpus);
        // A window's burst is no backlog until it runs into the next, and then there is a window's time to clear it.
        let (mut unread, mut fired) = (0.0, 0.0);
        for queue in &queues.all {
            match &queue.windows {
                Some(_) if queue.fires() => {
                    fired += if saw_a_window { queue.fired.left_over * (CLEAR_IN / window).min(1.0) } else { 0.0 }
                }
                Some(_) => fired += queue.waiting_source(),
                None => unread += queue.waiting_source(),
            }
        }
        let keys = |(stage, _)| queues.of(stage).iter().map(|queue| queue.keys).sum();
        // Large bundles end in waves, which one look can miss.
        let read = mean(|totals| totals.read, &first).max(mean(|totals| totals.read, &previous));
        let done = mean(|totals| totals.done, &first);
        let seen = Observed {
            workers,
            backlog_elements: unread + fired,
            input: mean(|totals| totals.arrived, &previous),
            throughput: if fired > unread { read.min(done) } else { read },
            cpu,
            threads: mean(|totals| totals.activity.threads, &first).0
                / (f64::from(workers) * f64::from(pool.spec().shape.threads)),
            busy_vcpus,
            keys: queues.streaming().filter(|(_, stage)| stage.pool == id).map(keys).fold(0.0, f64::max),
            // Busy vCPUs show that some other branch would gain from more.
            throttled: throttled && cpu < limits.target_cpu,
            disks: job.options.disk.count,
        };
        let pressure = seen.pressure(&limits, &job.model);
        // High CPU that turns into a backlog is one pressure that has lasted.
        if pressure != self.pressure.0 && (self.pressure.0, pressure) != (Pressure::Busy, Pressure::Behind) {
            self.pressure.1 = previous.at;
        }
        self.pressure.0 = pressure;
        // Dataflow damps a pool that swings. Here it does not go back to a size that has failed, until traffic falls.
        let (band, input) = (job.model.autoscaling_dead_band, mean(|totals| totals.arrived, &first));
        let floor = if input > self.too_small.1 * (1.0 - band) { workers.min(self.too_small.0 + 1) } else { 0 };
        let mut limits = Autoscaling { min_workers: limits.min_workers.max(floor), ..limits };
        // All pools see the same backlog, so under it each may have only its share of the ceiling, by its use.
        self.used = f64::from(workers) * seen.cpu.max(seen.threads);
        let (ceiling, mut giving_way) = (cluster.pools.autoscaling?.max_workers, None);
        if pressure == Pressure::Behind && others > 0.0 {
            let share = ((f64::from(ceiling) * self.used / (self.used + others)).round() as u32).max(1);
            let is_full = limits.max_workers <= workers && seen.cpu.max(seen.threads) < limits.target_cpu;
            giving_way =
                (is_full && share < workers).then(|| Decision { to: share, reason: "another pool needs them".into() });
            limits.max_workers = limits.max_workers.min(share.max(workers)).max(limits.min_workers);
        }
        let decision = giving_way.or_else(|| streaming_autoscaling::decide(&seen, &limits, &job.model));
        let watched = saw_a_window && now - first.at >= patience;
        self.wants = decision.as_ref().map(|it| i64::from(it.to) - i64::from(workers)).or(watched.then_some(0));
        let lasted = now - self.pressure.1 >= patience && (saw_a_window || pressure == Pressure::Behind);
        let paused = now - self.changed_at < job.model.autoscaling_pause;
        let decision = decision.filter(|it| lasted && !(paused && (it.to < workers || self.shrank_at.is_some())))?;
        self.changed_at = now;
        let shrank_at = std::mem::replace(&mut self.shrank_at, (decision.to < workers).then_some(input));
        let swung = shrank_at.is_some_and(|then| input < then * (1.0 + band));
        if decision.to > workers && (swung || pressure == Pressure::Busy && done < input * (1.0 + band / 2.0)) {
            let short = (f64::from(workers) * (input / seen.throughput)) as u32;
            self.too_small = (short.clamp(workers, decision.to - 1), input);
        }
        Some((decision.to, decision.reason))
    }
}
