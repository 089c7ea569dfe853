//! Whether a streaming job keeps up, from how its backlog moves at the end of a run.
//!
//! A stage that ends behind is catching up only if it works faster than its input comes in the long run. So a wave that
//! happens to end in a trough does not hide a pool that is too small.

use super::queues::Queues;
use crate::ids::StageId;
use crate::units::{Instant, Rate};
use crate::{Outcome, Seconds};

/// A stage must outrun its input by this share to count as catching up.
const MARGIN: f64 = 1e-3;
/// A backlog is creeping up if its low point has grown by this factor, and is over a second of traffic or,
/// in a short run, `MARGIN` of it.
const CREEP: f64 = 1.02;

/// One stage, over the last stretch of the run.
#[derive(Clone, Copy, Debug, Default)]
struct Drain {
    /// What may wait for it in the ordinary way: a window's burst, as time.
    burst: Seconds,
    /// At the last note: all that it had processed, and whether it was behind.
    processed: f64,
    behind: bool,
    /// Processed while it was behind, and in how long.
    drained: f64,
    time: Seconds,
}

pub(super) struct Verdict {
    /// The last stretch of the run starts then, and is so long.
    pub tail: Instant,
    stretch: Seconds,
    noted: Instant,
    /// When any stage last processed anything.
    processed_at: Instant,
    /// By stage.
    drains: Vec<Drain>,
    /// By stage: the source elements that pass through it, on average and in the long run.
    usual: Vec<Rate>,
    needs: Vec<Rate>,
    /// The least backlog, as time at the traffic's rate, in the last stretch but one and in the last.
    lows: [Seconds; 2],
    /// Retries less bundles that got through, when the last stretch began.
    excess_retries: f64,
}

impl Verdict {
    pub(super) fn new(queues: &Queues) -> Self {
        let (duration, window) = (queues.job.duration(), queues.longest_window());
        let stretch = (duration / 4.0).min(Seconds::MINUTE * 10.0);
        let stretch = if window > Seconds::ZERO { window * (stretch / window).ceil() } else { stretch };
        let (mut drains, mut needs) =
            (vec![Drain::default(); queues.stages.len()], vec![Rate::ZERO; queues.stages.len()]);
        let mut usual = needs.clone();
        for source in &queues.sources {
            let (id, traffic) = (queues[source.queue].stage_id, &source.stream.traffic);
            needs[id] = traffic.in_the_long_run();
            usual[id] = Rate(traffic.mean(Seconds::ZERO, duration));
        }
        for (id, stage) in queues.streaming() {
            let own = stage.windowing.as_ref().and_then(|rule| rule.firing).map(|firing| firing.period());
            drains[id].burst = drains[id].burst.max(own.unwrap_or_default());
            let feeds = || stage.feeds.iter().filter(|(_, flow)| *flow != Default::default());
            for &(to, _) in feeds() {
                drains[to].burst = drains[to].burst.max(drains[id].burst);
                needs[to] = needs[to] + needs[id] / feeds().count() as f64;
                usual[to] = usual[to] + usual[id] / feeds().count() as f64;
            }
        }
        Self {
            tail: queues.start + duration - stretch,
            stretch,
            noted: queues.start,
            processed_at: queues.start,
            drains,
            usual,
            needs,
            lows: [Seconds::INFINITY; 2],
            excess_retries: 0.0,
        }
    }

    /// Returns whether any stage is behind.
    pub(super) fn note(&mut self, queues: &Queues, now: Instant) -> bool {
        let span = now - std::mem::replace(&mut self.noted, now);
        for (id, _) in queues.streaming() {
            let (drain, processed) = (&mut self.drains[id], queues.tally.totals.stages[id].source);
            if processed > drain.processed + 1e-6 {
                self.processed_at = now;
            }
            if now > self.tail && drain.behind {
                (drain.drained, drain.time) = (drain.drained + processed - drain.processed, drain.time + span);
            }
            // Where a quiet hour follows a busy one, what waits is a backlog though it is little beside the mean.
            let rate = self.usual[id] * queues.traffic[id].clamp(0.1, 1.0);
            let burst = (self.usual[id] * queues.traffic[id].max(1.0)).over(drain.burst);
            let most = rate.over(queues.job.model.behind_after) + burst;
            let waiting = waiting(id, queues);
            (drain.processed, drain.behind) = (processed, waiting > most && waiting > 1.0);
        }
        if now <= self.tail {
            self.excess_retries = excess_retries(queues);
        }
        if now > self.tail - self.stretch {
            let low = &mut self.lows[usize::from(now > self.tail)];
            *low = low.min(queues.rate().max(Rate(1e-30)).time_for(queues.backlog()));
        }
        self.drains.iter().any(|drain| drain.behind)
    }

    /// For each stage that ends behind: its backlog, how fast that is drained, and how fast it must be to shrink.
    fn behind<'a>(&'a self, queues: &'a Queues) -> impl Iterator<Item = (f64, Rate, Rate)> + 'a {
        queues.streaming().filter(|&(id, _)| self.drains[id].behind && self.drains[id].time > Seconds::ZERO).map(
            |(id, _)| (waiting(id, queues), Rate::of(self.drains[id].drained, self.drains[id].time), self.needs[id]),
        )
    }

    /// `troubled` is whether anything has been failing: workers, bundles or a service.
    pub(super) fn outcome(&self, queues: &Queues, troubled: bool) -> Outcome {
        let none = if troubled { queues.job.model.stalled_below } else { 1e-9 };
        // A trickle can be retried without end and leave nothing in the queues.
        let all_retried =
            troubled && queues.backlog() > 0.0 && queues.backlog() >= queues.tally.totals.arrived * (1.0 - none);
        // With nothing failing, a stage that stands still is only held back by one that does not.
        let stopped = |(_, rate, need): (f64, Rate, Rate)| rate <= need * none;
        let held_back = !troubled && self.processed_at > self.tail;
        if all_retried || !held_back && self.behind(queues).any(stopped) {
            Outcome::Stalled
        } else if self.behind(queues).any(|(_, rate, need)| rate <= need * (1.0 + MARGIN)) {
            Outcome::FallsBehind
        } else {
            Outcome::KeepsUp
        }
    }

    /// Whether most attempts in the last stretch failed.
    pub(super) fn mostly_retries(&self, queues: &Queues) -> bool {
        excess_retries(queues) > self.excess_retries
    }

    /// Whether a stage gets so little done that it may be on its way to a stall.
    pub(super) fn is_fading(&self, queues: &Queues) -> bool {
        self.behind(queues).any(|(_, rate, need)| rate <= need * (10.0 * queues.job.model.stalled_below))
    }

    /// Whether the backlog is growing too slowly to have shown yet, or has only just begun to.
    pub(super) fn is_creeping(&self, queues: &Queues) -> bool {
        let brief = self.drains.iter().any(|drain| drain.behind && drain.time < self.stretch * 0.9);
        let least = Seconds(1.0).min(queues.job.duration() * MARGIN);
        brief || self.lows[1] > (self.lows[0] * CREEP).max(least) && self.lows[1] < Seconds::DAY
    }

    /// How much longer the backlog at the end would take to clear.
    pub(super) fn time_left(&self, queues: &Queues) -> Seconds {
        self.behind(queues)
            .map(|(backlog, rate, need)| (rate - need).max(Rate::ZERO).time_for(backlog))
            .fold(Seconds::ZERO, Seconds::max)
    }
}

fn excess_retries(queues: &Queues) -> f64 {
    queues.tally.totals.retries - queues.tally.totals.stages.iter().map(|count| count.bundles).sum::<f64>()
}

fn waiting(stage: StageId, queues: &Queues) -> f64 {
    queues.of(stage).iter().map(|queue| queue.waiting_source()).sum()
}
