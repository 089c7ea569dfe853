//! A streaming job: traffic comes in steps, and a [`Server`] moves it through the stages' queues.
//!
//! A day at a million messages a second is about a billion bundles, so by default [`Fluid`] lets one event stand for
//! all the bundles of a step. Under `model.exact`, [`Exact`] runs each on a thread, as batch does, and is the check on
//! it. Neither has rules of its own: both go by [`limits`], and by the workers' and the services' models.

mod autoscaler;
mod elements;
mod exact;
mod findings;
mod fluid;
mod history;
mod launch;
mod limits;
mod queue;
mod queues;
mod server;
mod spending;
mod tally;
mod verdict;
mod windows;

pub(crate) use exact::Exact;
pub(crate) use fluid::Fluid;
pub(crate) use limits::bundles_per_s;

use autoscaler::Autoscaler;
use history::{History, Pending};
use launch::Launching;
use queues::Queues;
use server::Server;
use spending::Spending;
use tally::{Peaks, Processed};
use verdict::Verdict;

use crate::engine::{Cluster, Ending, StageCount, Workload};
use crate::pipeline::Stage;
use crate::pool::{Loss, Supply, start_up};
use crate::record::Reading;
use crate::services::Services;
use crate::units::{Instant, Rate};
use crate::worker::{Bundle, Loads, Spec, Thread, Worker};
use crate::{Cause, Failure, Outcome, Seconds, StreamingRun};

/// A step of one queue takes about as long to simulate as this many batch bundles.
const QUEUE_EFFORT: f64 = 30.0;

pub(crate) struct Streaming<'a, S> {
    server: S,
    autoscaler: Autoscaler<'a>,
    launch: Launching,
    history: History,
    verdict: Verdict,
    spending: Spending,
    /// By stage: its peak of traffic, over its mean.
    busiest: Vec<f64>,
    /// Why the stream is never processed, if it is not.
    never_starts: Option<Failure>,
    /// When the traffic ends, and when this step does.
    end: Instant,
    step_ends: Instant,
    steps: f64,
    started: bool,
    disturbed: bool,
}

impl<'a, S: Server<'a>> Streaming<'a, S> {
    /// The first workers spend the time `bounded` on the bounded stages, since side inputs must be complete.
    pub(crate) fn new(cluster: &mut Cluster<'a>, bounded: Result<Seconds, Failure>) -> Self {
        let bounded = cluster.pools.refusal().map_or(bounded, Err);
        let bounded_time = *bounded.as_ref().unwrap_or(&(cluster.job.duration() * 2.0));
        let start = Instant::START + start_up(cluster.job);
        let queues = Queues::new(cluster.job, cluster.stages, start);
        let (launch, history, verdict) = (Launching::new(&queues), History::new(&queues), Verdict::new(&queues));
        let needed: Vec<_> =
            cluster.pools.ids().filter(|&id| queues.streaming().any(|(_, stage)| stage.pool == id)).collect();
        let mut server = S::new(queues, cluster);
        cluster.pools.divide_among(&needed, Instant::START, &mut server);
        if bounded_time > Seconds::ZERO {
            cluster.pools.iter_mut().for_each(|pool| pool.close(start + bounded_time, Instant::START, &mut server));
        }
        Self {
            server,
            autoscaler: Autoscaler::new(cluster, start),
            launch,
            history,
            verdict,
            spending: Spending::default(),
            never_starts: bounded.err(),
            busiest: vec![0.0; cluster.stages.len()],
            end: start + cluster.job.duration(),
            step_ends: start,
            steps: 0.0,
            started: false,
            disturbed: true,
        }
    }

    /// Ends a step, and takes note of where the job stands.
    fn end_step(&mut self, cluster: &mut Cluster, services: &Services, now: Instant) {
        if !std::mem::replace(&mut self.started, true) {
            let queues = self.server.queues_mut();
            (0..queues.sources.len())
                .for_each(|source| queues.arrive(source, queues.sources[source].stream.backlog, now, now));
        }
        self.server.end_step(cluster, now);
        self.steps += 1.0;
        let queues = self.server.queues();
        self.busiest.iter_mut().zip(&queues.traffic).for_each(|(busiest, &traffic)| *busiest = busiest.max(traffic));
        let pending = Pending { more_workers: self.autoscaler.is_growing(), setup: self.launch.is_setting_up(now) };
        self.spending.note(cluster, queues, now);
        let behind = self.verdict.note(queues, now);
        self.history.note(cluster, services, queues, behind, pending, now);
        let throttled = services.throttling().is_some();
        let resized =
            self.autoscaler.due() <= now && now < self.end && self.autoscaler.look(cluster, queues, throttled, now);
        self.disturbed |= resized;
        if self.launch.note(cluster, queues, &self.autoscaler, resized, self.history.lag_peak, now) {
            self.history.worst = None;
            self.server.queues_mut().tally.forget_launch();
        }
    }

    fn begin_step(&mut self, cluster: &mut Cluster, services: &mut Services, now: Instant) {
        let queues = self.server.queues_mut();
        let firing = queues.fire_windows(now, S::NEAR_ENOUGH).max(now + Seconds(5e-3));
        let tail = if now < self.verdict.tail { self.verdict.tail } else { self.end };
        let latest = self.autoscaler.due().min(tail);
        let (start, longest) = (queues.start, latest.min(now + Seconds::MINUTE));
        let changes =
            queues.sources.iter().map(|source| start + source.stream.traffic.span_end(now - start, longest - start));
        // Rounding must not move the step's end off the time that it is for.
        let latest = changes.filter(|&at| at > now && at.0 < longest.0 - 1e-6).fold(longest, Instant::min);
        self.step_ends =
            self.server.begin_step(cluster, services, std::mem::take(&mut self.disturbed), now, (firing, latest));
    }

    fn stall(&self, cluster: &Cluster, services: &Services, now: Instant) -> Failure {
        let kill = cluster.pools.iter().filter_map(|pool| pool.last_kill).find(|&(at, _)| now - at < Seconds::HOUR);
        let (cause, message) =
            match (kill, services.ids().find(|&service| services.is_down(service)), services.throttling()) {
                (_, Some(service), _) => (Cause::ServiceUnavailable, format!("\"{}\" is down", services.name(service))),
                (Some((_, cause @ Cause::GcThrashing)), ..) => {
                    (cause, "the JVMs thrash in garbage collection and restart, again and again".into())
                }
                (Some((_, cause @ Cause::OutOfGpuMemory)), ..) => {
                    (cause, "the GPUs run out of memory, again and again".into())
                }
                (Some((_, cause)), ..) => (cause, "the workers run out of memory and restart, again and again".into()),
                (.., Some(service)) if self.server.queues().tally.totals.retries > 0.0 => (
                    Cause::ServiceUnavailable,
                    format!("calls to \"{}\" run out of retries, again and again", services.name(service)),
                ),
                _ if self.server.queues().tally.totals.retries > 0.0 => {
                    (Cause::WorkItemFailed, "bundles throw, and are retried without end".into())
                }
                _ => (Cause::WorkItemFailed, "next to nothing is processed".into()),
            };
        let step =
            cluster.stages.iter().find_map(|stage| stage.culprit(cause, cluster.job)).map(|step| step.name.clone());
        Failure { cause, step, message }
    }
}

impl<'a, S: Server<'a>> Supply for Streaming<'a, S> {
    fn take(
        &mut self,
        worker: &Worker,
        freed: Option<usize>,
        spec: &Spec,
        loads: &Loads,
        now: Instant,
    ) -> Option<Bundle> {
        self.server.take(worker, freed, spec, loads, now)
    }

    fn finished(&mut self, thread: &Thread, now: Instant) {
        self.server.finished(thread, now);
    }

    fn failed(&mut self, thread: Thread, loss: Loss, now: Instant) {
        if now < self.end {
            self.server.failed(thread, loss, now);
        }
    }

    fn failed_together(&mut self, bundles: f64, now: Instant) {
        if now < self.end {
            self.server.failed_together(bundles, now);
        }
    }
}

impl<'a, S: Server<'a>> Workload for Streaming<'a, S> {
    fn due(&self) -> Instant {
        self.step_ends.min(self.server.due())
    }

    fn wake(&mut self, cluster: &mut Cluster, services: &mut Services, now: Instant) -> bool {
        if now < self.step_ends {
            self.server.serve(cluster, now);
            return true;
        }
        self.end_step(cluster, services, now);
        if now < self.end {
            self.begin_step(cluster, services, now);
        }
        now < self.end
    }

    fn disturb(&mut self, now: Instant) {
        (self.step_ends, self.disturbed) = (now.max(self.server.queues().start), true);
    }

    fn read(&self, reading: &mut Reading) {
        let queues = self.server.queues();
        reading.activity.elements = queues.read();
        reading.arrived = queues.arrived_since_start();
        reading.latency = (queues.tally.totals.latency, queues.tally.totals.done);
        reading.backlog_elements = queues.backlog();
        reading.backlog = queues.lag(reading.at);
        self.server.read(reading);
    }

    fn finish(self, cluster: &Cluster, services: &Services, now: Instant) -> Ending {
        let (queues, job) = (self.server.queues(), cluster.job);
        let (tally, duration, backlog_elements) = (&queues.tally, job.duration(), queues.backlog());
        let in_queues =
            queues.all.iter().map(|queue| queue.line.total().source).sum::<f64>() + self.server.in_bundles();
        assert!(
            (in_queues - backlog_elements).abs() <= 1e-6 * tally.totals.arrived + 1e-3,
            "no element is lost or invented"
        );

        let killed = cluster.pools.iter().any(|pool| pool.last_kill.is_some_and(|(at, _)| at > self.verdict.tail));
        let troubled =
            killed || self.verdict.mostly_retries(queues) || services.ids().any(|service| services.is_down(service));
        let (window_state_peak, overfull) =
            findings::state(queues, &self.busiest, cluster.pools.workers_peak, duration);
        let stuck = findings::past_a_limit(queues, &self.busiest, cluster).filter(|_| self.never_starts.is_none());
        let hopeless = self.never_starts.clone().or(stuck.clone()).or(overfull);
        // An autoscaler that lets a backlog build and clears it, over and over, may be stopped at any point of that.
        let swings = self.autoscaler.is_growing() && now - self.history.caught_up_at < duration / 2.0;
        let outcome = match self.verdict.outcome(queues, troubled) {
            _ if hopeless.is_some() => Outcome::Stalled,
            Outcome::FallsBehind if swings => Outcome::KeepsUp,
            outcome => outcome,
        };
        let failure = hopeless.or_else(|| (outcome == Outcome::Stalled).then(|| self.stall(cluster, services, now)));
        let worsening = self.history.worst.as_ref().is_some_and(|worst| queues.start + worst.at > self.verdict.tail);
        let undecided = troubled && self.verdict.is_fading(queues)
            || worsening && outcome.works() && self.history.caught_up_at < self.verdict.tail
            || self.autoscaler.is_growing() && self.history.caught_up_at < now
            || self.verdict.is_creeping(queues) && (outcome.works() || self.history.caught_up_at > self.verdict.tail);
        let (backlog_clear, recovery) = self.history.catching_up(self.verdict.time_left(queues), now);

        // A lone bundle that sleeps after it throws is too small a part of a flow to hold its queue's front back.
        let throws = tally.totals.retries >= 1.0 && queues.all.iter().any(|queue| queue.per_value.hazard > 0.0);
        let asleep = if throws { job.model.retry_delay.min(duration) } else { Seconds::ZERO };
        let launch = self.launch.finish(queues.start);
        let settled = launch.settled && self.launch.until < now;
        let (since, paid) =
            if settled { (self.launch.until, launch.cost_usd) } else { (queues.start, self.launch.cost_at_start) };
        let (commitment, cover) = self.spending.finish(cluster, since, now);
        let hourly = (spending::bill(cluster, queues, now).total - paid) / ((now - since) / Seconds::HOUR);
        let progress = if tally.totals.arrived > 0.0 { 1.0 - backlog_elements / tally.totals.arrived } else { 1.0 };
        // What got through before a job stalled or fell behind says little of what it will do.
        let unfinished = queues.all.iter().filter(|_| !outcome.works()).flat_map(|queue| queue.line.runs());
        let count = |((stage, processed), peaks): ((&Stage, &Processed), &Peaks)| StageCount {
            start: Some(queues.start),
            end: Some(if stage.bounded { queues.start } else { now }),
            peak: peaks.threads,
            values: if stage.bounded { stage.input.values } else { processed.values },
            progress: if stage.bounded { 1.0 } else { progress },
            bundles: processed.bundles,
            longest: peaks.time,
            ..StageCount::default()
        };
        Ending {
            outcome,
            open_ended: outcome != Outcome::Stalled
                && (undecided || !settled || outcome.works() && self.history.is_recovering(now)),
            failure,
            stuck,
            held_by_low_cpu: false,
            effort: self.steps * queues.all.len() as f64 * QUEUE_EFFORT,
            throughput: Rate::of(tally.totals.arrived - backlog_elements, duration),
            retries: tally.totals.retries.round() as u64,
            metered: spending::metered(queues),
            cover,
            stages: cluster.stages.iter().zip(&tally.totals.stages).zip(&tally.peaks).map(count).collect(),
            streaming: Some(StreamingRun {
                latency: tally.latency(settled, unfinished, now),
                latency_from_window_close: queues.all.iter().any(|queue| queue.windows.is_some()),
                input_per_s: queues.arrived_since_start() / duration.0,
                backlog_elements,
                backlog_peak: self.history.lag_peak.max(asleep),
                backlog_clear: backlog_clear.filter(|_| outcome.works()),
                worst_in_own_traffic: self.history.worst.clone(),
                worst: self.history.worst,
                catches_up: outcome.works(),
                recovery: recovery.filter(|_| outcome.works()),
                launch,
                window_state_peak,
                dropped_late_per_s: findings::dropped_late(queues).0,
                short_batches: findings::short_batches(queues),
                cost_per_hour_usd: hourly - commitment.map_or(0.0, |it| it.saves_per_hour_usd),
                cost_period: now - since,
                commitment,
                capacity_per_s: None,
            }),
        }
    }
}
