//! What each queue gets through in one step, given what holds its bundles up.
//!
//! A queue's level, counting what its bundles have in hand, decides how many are out and how large they are, and so its
//! rate. The step is implicit: it runs at the rate that belongs to the level at its end. So a long step lands on the
//! steady state, and no step can exceed a cap.

use super::super::queue::{Queue, amount};
use super::super::queues::Queues;
use super::cost::{Cost, Delays, Turn};
use crate::Seconds;
use crate::ids::{PoolId, QueueId, StageId};
use crate::math::root_near;
use crate::units::Rate;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flow {
    /// Elements in and out.
    pub input: Rate,
    pub rate: Rate,
    /// A bundle's elements, its values, and its time.
    pub size: f64,
    pub values: f64,
    pub turn: Turn,
    /// The share in use of the bundles that may be out.
    pub fullness: f64,
    /// Elements in no bundle at the step's end.
    pub waiting: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StageFlow {
    pub delays: Delays,
    /// The threads that have a DoFn instance to run, in the whole pool.
    pub instances: f64,
    /// Values that reach it, and the most that may from any one stage.
    pub input: Rate,
    intake: Rate,
    /// The values that reach it at once, as the output of one bundle or of several that started together, and the
    /// bundles that those start in the pool.
    at_once: f64,
    pub together: f64,
    /// The stages that it held back in the last step, and what the others sent it.
    held_back: (f64, Rate),
    /// Whether a later stage holds it back.
    pub paced: bool,
}

pub(super) struct Flows {
    pub span: Seconds,
    /// By queue.
    pub costs: Vec<Cost>,
    pub queues: Vec<Flow>,
    /// By stage.
    pub stages: Vec<StageFlow>,
    /// By queue, in the last step.
    last: Vec<Flow>,
    pushing_back: bool,
}

impl Flow {
    pub(super) fn bundles(&self) -> Rate {
        if self.rate > Rate::ZERO { self.rate / self.size } else { Rate::ZERO }
    }

    pub(super) fn threads(&self) -> f64 {
        self.bundles().over(self.turn.thread)
    }

    /// The share of its bundles that come at random, and are not always there.
    pub(super) fn share_at_random(&self, queue: &Queue) -> f64 {
        if queue.fires() { 0.0 } else { 1.0 - self.fullness.powi(queue.limits.slots.min(32.0) as i32) }
    }

    /// What it sends on through one of its stage's outputs.
    pub(super) fn output(&self, queue: &Queue, through: crate::pipeline::Flow) -> Rate {
        self.bundles() * through.of(amount(queue.stage, 1.0, self.values))
    }
}

impl Flows {
    pub(super) fn new(queues: &Queues) -> Self {
        Self {
            span: Seconds::ZERO,
            costs: queues.all.iter().map(|_| Cost::default()).collect(),
            queues: vec![Flow::default(); queues.all.len()],
            stages: vec![StageFlow::default(); queues.stages.len()],
            last: vec![Flow::default(); queues.all.len()],
            pushing_back: false,
        }
    }

    /// Works out every queue's flow, for the delays in `stages`.
    pub(super) fn follow(&mut self, queues: &Queues) {
        if !self.pushing_back {
            self.stages.iter_mut().for_each(|stage| stage.intake = Rate::INFINITY);
            self.pushing_back = self.pass_on(queues);
        }
        if self.pushing_back {
            self.push_back(queues);
            self.pass_on(queues);
        }
    }

    /// Whether a backlog has made any queue's bundles large.
    pub(super) fn are_behind(&self, queues: &Queues) -> bool {
        let behind = |(flow, queue): (&Flow, &Queue)| {
            flow.waiting > 0.0 && !queue.fires() && flow.size >= queue.limits.most / 2.0
        };
        self.queues.iter().zip(&queues.all).any(behind)
    }

    /// Works out what reaches each stage at once. Bundles that start together end together.
    pub(super) fn find_bunches(&mut self, queues: &Queues) {
        self.stages.iter_mut().for_each(|stage| stage.at_once = 0.0);
        for (id, stage) in queues.streaming() {
            let (mut started, mut taken, mut values, mut squares) = (0.0, 0.0, 0.0, 0.0);
            for it in queues.ids_of(id) {
                let (queue, flow) = (&queues[it], &self.queues[it]);
                let own = flow.bundles().0 * flow.values;
                (values, squares) = (values + own, squares + own * flow.values);
                if queue.windows.is_none() {
                    let size = self.least(queue);
                    let bundles = (self.stages[id].at_once * queue.share / size).min(queue.limits.slots);
                    (started, taken) = (started + bundles, taken + bundles * size);
                }
            }
            self.stages[id].together = f64::max(started, 1.0);
            let ending = amount(stage, self.stages[id].together, f64::max(taken, squares / values));
            for &(to, through) in stage.feeds.iter().filter(|_| values > 0.0) {
                self.stages[to].at_once = self.stages[to].at_once.max(through.of(ending));
            }
        }
    }

    /// The delays are found only to a tolerance, and a cap must hold outright.
    pub(super) fn cap_threads(&mut self, pool: PoolId, most: f64, queues: &Queues) {
        let own = || queues.ids().filter(|&id| queues[id].stage.pool == pool);
        let threads: f64 = own().map(|id| self.queues[id].threads()).sum();
        if threads > most {
            own().for_each(|id| self.queues[id].rate = self.queues[id].rate * (most / threads));
        }
    }

    /// Notes who held whom back, for the next step.
    pub(super) fn settle(&mut self, queues: &Queues) {
        self.last.clone_from(&self.queues);
        self.pushing_back = self.stages.iter().any(|stage| stage.paced);
        self.stages.iter_mut().for_each(|stage| stage.held_back = (0.0, Rate::ZERO));
        for (id, stage) in queues.streaming().filter(|_| self.pushing_back) {
            for &(to, through) in &stage.feeds {
                match self.stages[id].paced {
                    true => self.stages[to].held_back.0 += 1.0,
                    false => {
                        self.stages[to].held_back.1 +=
                            queues.ids_of(id).map(|it| self.queues[it].output(&queues[it], through)).sum()
                    }
                }
            }
        }
        // Any sender may be the first to be held back.
        self.stages
            .iter_mut()
            .filter(|stage| stage.held_back.0 == 0.0)
            .for_each(|stage| stage.held_back.1 = Rate::ZERO);
    }

    /// Follows the traffic down the stages, and returns whether any queue gets more than it accepts.
    fn pass_on(&mut self, queues: &Queues) -> bool {
        self.stages.iter_mut().for_each(|stage| stage.input = Rate::ZERO);
        queues.sources.iter().for_each(|source| self.stages[queues[source.queue].stage_id].input = source.rate);
        let mut overfull = false;
        for (id, stage) in queues.streaming() {
            for it in queues.ids_of(id) {
                self.queues[it] = self.serve(it, &queues[it], self.stages[id].input * queues[it].share);
            }
            let allowed = self.allowed(id, queues, |it| self.queues[it]);
            self.stages[id].paced = allowed < 1.0;
            for it in queues.ids_of(id) {
                if allowed < 1.0 {
                    self.queues[it] = self.slowed(it, &queues[it], allowed);
                }
                let flow = &self.queues[it];
                overfull |= self.stages[id].input * queues[it].share > queues[it].intake(flow.waiting, queues.job);
                stage
                    .feeds
                    .iter()
                    .for_each(|&(to, through)| self.stages[to].input += flow.output(&queues[it], through));
            }
        }
        overfull
    }

    /// The share of these flows that the later stages accept.
    fn allowed(&self, stage: StageId, queues: &Queues, flow: impl Fn(QueueId) -> Flow) -> f64 {
        let limited = queues.stages[stage].feeds.iter().filter(|&&(to, _)| self.stages[to].intake < Rate::INFINITY);
        let shares = limited.map(|&(to, through)| {
            self.stages[to].intake / queues.ids_of(stage).map(|it| flow(it).output(&queues[it], through)).sum::<Rate>()
        });
        shares.fold(1.0, f64::min)
    }

    /// Sets each stage's intake to what it accepts at the step's end, if it works as fast as it can until then.
    fn push_back(&mut self, queues: &Queues) {
        let (span, patience) = (self.span, queues.job.model.queue_time);
        for (id, _) in queues.streaming().rev().filter(|(_, stage)| !stage.is_read()) {
            let fastest = |it: QueueId| match queues[it].windows {
                Some(_) => self.full(it, &queues[it], 1.0, self.costs[it].values),
                None => self.full(it, &queues[it], queues[it].limits.most, queues[it].limits.most),
            };
            // The elements that a queue gets at once for each value of the stage's input.
            let part = |it: QueueId| {
                queues[it].windows.as_ref().map_or(1.0, |windows| windows.fired_at_once(Rate(1.0)).0.0)
                    * queues[it].share
            };
            // Its queues are held back together, so by the shares in which their input comes.
            let most = queues.ids_of(id).map(|it| fastest(it).rate / part(it)).fold(Rate::INFINITY, Rate::min);
            let fires = queues.of(id)[0].fires();
            let allowed =
                if fires { 1.0 } else { self.allowed(id, queues, |it| Flow { rate: most * part(it), ..fastest(it) }) };
            let (senders, others) = self.stages[id].held_back;
            let intakes = queues.ids_of(id).map(|it| {
                let (queue, flow) = (&queues[it], fastest(it));
                if fires {
                    return queue.intake(queue.waiting - self.last[it].rate.over(span) / 2.0, queues.job) / queue.share;
                }
                let rate = if allowed < 1.0 { most * part(it) * allowed } else { flow.rate };
                let waiting =
                    queue.line.total().count - rate.over(flow.turn.key) + (others * part(it) - rate).over(span);
                let intake = queue.intake(waiting, queues.job) * (patience / (patience + span * senders.max(1.0)));
                intake.min(queue.intake(0.0, queues.job)) / queue.share
            });
            self.stages[id].intake = intakes.fold(Rate::INFINITY, Rate::min);
        }
    }

    /// The elements of a bundle with no backlog.
    fn least(&self, queue: &Queue) -> f64 {
        queue.limits.bundle_size(self.stages[queue.stage_id].at_once * queue.share, 0.0)
    }

    /// With as many bundles out as there may be.
    #[inline]
    fn full(&self, id: QueueId, queue: &Queue, size: f64, values: f64) -> Flow {
        let stage = &self.stages[queue.stage_id];
        let turn = self.costs[id].turn(values, stage.delays);
        let slots = queue.limits.slots.min(stage.instances * (turn.slot / turn.thread));
        let rate = Rate(size * (queue.keys / turn.key.0).min(slots / turn.slot.0));
        Flow { rate, size, values, turn, fullness: 1.0, ..Flow::default() }
    }

    fn serve(&self, id: QueueId, queue: &Queue, values: Rate) -> Flow {
        let (limits, total, span) = (&queue.limits, queue.line.total(), self.span);
        let (input, values) = queue.windows.as_ref().map_or((values, values), |windows| windows.fired_at_once(values));
        let available = total.count + input.over(span);
        if available <= 0.0 {
            return Flow { size: limits.least, values: self.costs[id].values, ..Flow::default() };
        }
        let each = if queue.windows.is_some() { (total.values + values.over(span)) / available } else { 1.0 };
        let least = self.least(queue);
        let mut full = self.full(id, queue, least, least * each);
        // Panes that fire together run together to their ends, and do not thin out as they go.
        let together = Rate::of(queue.fired.burst, full.turn.key).min(Rate::of(available, span));
        let unhindered = Rate::of(available, span + full.turn.key).max(together);
        if unhindered <= full.rate {
            return Flow { input, rate: unhindered, fullness: unhindered / full.rate, ..full };
        }
        // What the step needs to run with bundles of this size: all that it processes, has in hand, and leaves waiting.
        let needs = |flow: &Flow| {
            flow.rate.over(span + flow.turn.key) + flow.size * limits.sharers(flow.bundles().over(flow.turn.key))
        };
        if limits.most > least && needs(&full) < available {
            // Bundles grow only as those in hand end, and the ones in hand are half way through on average.
            let size = self.last[id].size.max(least);
            let longest = self.full(id, queue, size, size).turn.key + span * 2.0;
            root_near(size.ln(), (least.ln(), limits.most.ln()), 1e-4, |log| {
                full = self.full(id, queue, log.exp(), log.exp());
                (available / needs(&full)).min(longest / full.turn.key).ln()
            });
        }
        Flow { input, waiting: (available - full.rate.over(span + full.turn.key)).max(0.0), ..full }
    }

    fn slowed(&self, id: QueueId, queue: &Queue, share: f64) -> Flow {
        let flow = self.queues[id];
        let rate = flow.rate * share;
        let left = queue.line.total().count + (flow.input - rate).over(self.span);
        let waiting = (left - rate.over(flow.turn.key)).max(0.0);
        let size = queue.limits.bundle_size(waiting, flow.bundles().over(flow.turn.key) * share).max(self.least(queue));
        let full = self.full(id, queue, size, flow.values * size / flow.size);
        let rate = rate.min(full.rate);
        Flow {
            input: flow.input,
            rate,
            fullness: if rate > Rate::ZERO { rate / full.rate } else { 0.0 },
            waiting,
            ..full
        }
    }
}
