//! The rules by which a streaming stage gets work: how large its bundles are, how many may be out, and when it pushes
//! back. Both ways of running go by these.
//!
//! As in Beam's Java worker, a bundle is one key's input for one stage. It holds its key from when it is made until its
//! commit ends, and a thread only while it runs, reads state, or sleeps after a failure. Between being made and
//! starting, the bundles of all stages wait in one line. How the service fills that line is not published. Assumed: a
//! queue has no more bundles in line or running than the pool has threads, and a stage takes input more slowly the
//! more is waiting for it.

use super::queue::{Queue, amount};
use crate::pipeline::{Demand, Stage};
use crate::units::Rate;
use crate::worker::Shape;
use crate::{Job, Seconds};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    /// A bundle's elements with no backlog, which is what one fetch gathers, and with any.
    pub least: f64,
    pub most: f64,
    /// The bundles that may be in line or running.
    pub slots: f64,
    /// What the waiting elements are divided among: its keys, or with none its slots.
    pub keys: f64,
    /// The bundles that are being gathered at once.
    pub fetches: f64,
    /// How long the first element of a fetch waits for the last.
    pub gathering: Seconds,
    /// The waiting elements at which it begins to push back. At `queue_limit` times as many it takes no more.
    /// Behind a window that fires in bursts, it counts the panes' values.
    pub room: f64,
    /// The mean time that a bundle is blocked to read its key's state.
    pub state_read: Seconds,
}

impl Limits {
    /// What the waiting elements are divided by while `held` keys are out. Those have had half a turn, on average, to
    /// collect theirs.
    pub(super) fn sharers(&self, held: f64) -> f64 {
        self.keys - held.min(self.keys) / 2.0
    }

    /// The elements that a free key takes.
    pub(super) fn bundle_size(&self, waiting: f64, held: f64) -> f64 {
        (waiting / self.sharers(held)).clamp(self.least, self.most)
    }

    pub(super) fn follow_traffic(&mut self, rate: Rate, job: &Job) {
        self.least = (rate.over(job.model.fetch_period) / self.fetches).floor().clamp(1.0, self.most);
        self.gathering = rate.max(Rate(f64::MIN_POSITIVE)).time_for((self.least - 1.0) * self.fetches);
    }
}

impl Queue<'_> {
    /// The values that it accepts while so many elements are waiting.
    pub(super) fn intake(&self, waiting: f64, job: &Job) -> Rate {
        let accepted =
            |waiting: f64, time| Rate::of((job.model.queue_limit * self.limits.room - waiting).max(0.0), time);
        match (&self.windows, self.stage.windowing.as_ref().and_then(|rule| rule.firing)) {
            (None, _) => accepted(waiting, job.model.queue_time),
            (Some(windows), None) => {
                accepted(waiting, job.model.queue_time) / windows.fired_at_once(Rate(1.0)).0.0.max(f64::MIN_POSITIVE)
            }
            (Some(_), Some(firing)) => {
                let (total, stage) = (self.line.total(), self.stage);
                let values = if total.count > 0.0 { total.values * (waiting.max(0.0) / total.count) } else { 0.0 };
                let held_for_each = Rate(stage.input.values) / stage.arriving();
                if held_for_each > 0.0 { accepted(values, firing.cycle()) / held_for_each } else { Rate::INFINITY }
            }
        }
    }
}

/// What is short of a fetch goes after this long, when no more seems to be coming.
pub(super) fn longest_gathering(job: &Job) -> Seconds {
    job.model.fetch_period * job.model.fetch_patience
}

/// From a bundle's end until its key is free and its output can be read.
pub(super) fn commit_time(job: &Job) -> Seconds {
    if job.options.service_shuffle { job.model.commit_time } else { job.model.local_commit_time }
}

/// The bundles a second that a stage has at most, at its mean traffic.
pub(crate) fn bundles_per_s(stage: &Stage, job: &Job) -> f64 {
    let vcpus = f64::from(job.most_workers()) * f64::from(job.options.machine.vcpus);
    let fetches = stage.keys.as_ref().map_or(vcpus * job.model.fetches_per_vcpu, |keys| keys.count());
    if stage.windowing.is_some() {
        stage.input.keys
    } else {
        stage.input.values.min(fetches / job.model.fetch_period.0)
    }
}

/// Sets the limits of one stage's queues for a pool of so many workers, and returns the stage's room. `room_after` is
/// the input whose output fills the room of a later stage.
pub(super) fn fit(queues: &mut [Queue], room_after: f64, workers: f64, shape: &Shape, job: &Job) -> f64 {
    let (stage, model, machine) = (queues[0].stage, &job.model, &shape.machine);
    let threads = workers * f64::from(shape.most_threads(stage.sdk));
    let vcpus = workers * f64::from(machine.vcpus);
    let cached = stage.state.zip(stage.keys.as_ref()).map(|(state, keys)| {
        let processes = workers * shape.processes_of(stage.sdk).len() as f64;
        (state, state.values_cached(keys, Rate(stage.input.values), processes, job))
    });
    // The time that some work takes of the whole pool, or of a service; and the time that it takes on one thread.
    let of_pool = |demand: &Demand| {
        let of_services = demand.calls.iter().map(|calls| Seconds(job.services[calls.service].share_of_limits(calls)));
        of_services.fold(shape.vm_time(demand, machine.speed).max(shape.gpu_time(demand)) / workers, Seconds::max)
    };
    let alone = |demand: &Demand| shape.time_alone(demand, machine.speed);
    // The elements that are cleared in some time, when they are spread over so many keys.
    let cleared = |time: Seconds, per_value: Seconds, per_bundle: Seconds, keys: f64| {
        (time / (per_value + per_bundle)).max((time - per_bundle * keys) / per_value)
    };
    let mut room = room_after;
    for queue in queues.iter_mut() {
        let (slots, keyed) = (queue.keys.min(threads), queue.keys.is_finite());
        let state_read =
            cached.map_or(Seconds::ZERO, |(state, cached)| state.read_time(queue.share / queue.keys, cached, job));
        let (keys, fetches) = if keyed { (queue.keys, queue.keys) } else { (slots, vcpus * model.fetches_per_vcpu) };
        queue.limits =
            Limits { least: 1.0, most: 1.0, slots, keys, fetches, room: f64::INFINITY, state_read, ..queue.limits };
        let fixed = alone(&queue.per_bundle).max(Seconds::ZERO) + state_read;
        // Where even a bundle of one element is slow, smaller bundles would only make the stage slower.
        let time = model.queue_time.max(fixed * model.bundles_in_queue);
        room = room.min(cleared(time, alone(&queue.per_value) / slots, fixed / slots, keys) / queue.share);
    }
    // Behind a window, a bundle is one pane.
    if let Some(windowing) = &stage.windowing {
        let values = stage.input.values / stage.input.keys.max(f64::MIN_POSITIVE);
        for queue in queues {
            let pane = queue.demand(values, job);
            let each = of_pool(&pane).max(alone(&pane) / queue.limits.slots);
            queue.limits.room = match windowing.firing {
                // A whole window's panes come at once, so they have the room of its length, and at least their own.
                Some(firing) => Rate::of(values, each).max(Rate(stage.input.values * queue.share)).over(firing.cycle()),
                None => (model.queue_time / each).min(room_after / values).max(1.0),
            };
        }
        return f64::INFINITY;
    }
    let keys = queues.iter().map(|queue| queue.limits.keys).sum();
    room = room
        .min(cleared(model.queue_time, of_pool(&queues[0].per_value), of_pool(&queues[0].per_bundle), keys))
        .max(1.0);
    for Queue { limits, share, per_value, .. } in queues {
        let with_every_slot_busy = (of_pool(per_value) * limits.slots).max(alone(per_value));
        let mut most = (model.max_bundle_time / with_every_slot_busy)
            .min(model.max_bundle_elements)
            .min(model.max_bundle_size / stage.element_size)
            .min(room_after / limits.slots);
        if !stage.is_read() {
            limits.room = room * *share;
            most = most.min(limits.room / limits.sharers(limits.slots).max(model.bundles_in_queue));
        }
        limits.most = most.floor().max(1.0);
    }
    room
}

/// A stage's input whose output would fill the room of a later one.
pub(super) fn room_after(stage: &Stage, rooms: &[f64]) -> f64 {
    let panes =
        if stage.windowing.is_some() { stage.input.keys / stage.input.values.max(f64::MIN_POSITIVE) } else { 0.0 };
    let each = amount(stage, panes, 1.0);
    stage.feeds.iter().map(|&(to, flow)| rooms[to] / flow.of(each)).fold(f64::INFINITY, f64::min)
}
