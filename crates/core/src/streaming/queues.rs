//! A streaming job's queues, and the passing of elements from one stage to the next.

use std::ops::{Index, IndexMut, Range};

use rand::RngExt;

use super::elements::Elements;
use super::limits::{fit, room_after};
use super::queue::{Fired, Queue, amount};
use super::tally::{Processed, Tally};
use crate::ids::{Id, QueueId, StageId};
use crate::pipeline::Stage;
use crate::pool::Pool;
use crate::random::{Rng, Seed};
use crate::units::{Instant, Rate};
use crate::{Job, Kind, Seconds, Stream};

pub(crate) struct Queues<'a> {
    pub job: &'a Job,
    pub stages: &'a [Stage],
    /// Each after those that feed it.
    pub(super) all: Vec<Queue<'a>>,
    /// By stage. A bounded one has none.
    ranges: Vec<Range<usize>>,
    pub(super) sources: Vec<Source<'a>>,
    /// When traffic starts.
    pub start: Instant,
    pub(super) tally: Tally,
    /// By stage: its input now, over its mean.
    pub traffic: Vec<f64>,
    /// By pool: the workers that the limits are set for.
    pub(super) fitted: Vec<f64>,
    /// Rounds to whole elements, where each is simulated.
    luck: Option<Rng>,
}

pub(super) struct Source<'a> {
    pub queue: QueueId,
    pub stream: &'a Stream,
    /// Until the end of this step.
    pub rate: Rate,
    pub peak: Rate,
}

impl<'a> Queues<'a> {
    pub(super) fn new(job: &'a Job, stages: &'a [Stage], start: Instant) -> Self {
        let (mut all, mut ranges, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for (id, stage) in StageId::zip(stages) {
            let first = all.len();
            if !stage.bounded {
                all.extend(Queue::of(id, stage, start, job));
                if let (Kind::Stream(stream), true) = (&job.steps[stage.origin_step].kind, stage.is_read()) {
                    sources.push(Source {
                        queue: QueueId::new(first),
                        stream,
                        rate: Rate::ZERO,
                        peak: stream.traffic.peak(job.duration()),
                    });
                }
            }
            ranges.push(first..all.len());
        }
        let (traffic, luck) =
            (vec![0.0; stages.len()], job.model.exact.then(|| Seed(job.seed).named("rounding").rng()));
        let arriving =
            |it: &Stream| it.backlog + Rate(it.traffic.mean(Seconds::ZERO, job.duration())).over(job.duration());
        let tally = Tally::new(stages, &all, job, job.streams().map(arriving).sum());
        Self { job, stages, all, ranges, sources, start, tally, traffic, fitted: Vec::new(), luck }
    }

    pub(super) fn ids(&self) -> impl DoubleEndedIterator<Item = QueueId> + Clone + use<> {
        QueueId::first(self.all.len())
    }

    pub(super) fn ids_of(&self, stage: StageId) -> impl ExactSizeIterator<Item = QueueId> + Clone + use<> {
        self.ranges[stage].clone().map(QueueId::new)
    }

    pub(super) fn of(&self, stage: StageId) -> &[Queue<'a>] {
        &self.all[self.ranges[stage].clone()]
    }

    /// The stages that run on the stream.
    pub(super) fn streaming(&self) -> impl DoubleEndedIterator<Item = (StageId, &'a Stage)> + use<'a> {
        let stages = self.stages;
        StageId::first(stages.len()).map(move |id| (id, &stages[id])).filter(|(_, stage)| !stage.bounded)
    }

    /// Sets the limits for so many workers in each pool, and returns whether that was a change.
    pub(super) fn fit(&mut self, workers: impl Iterator<Item = f64> + Clone, pools: &[Pool]) -> bool {
        let workers = workers.map(|workers| workers.max(1.0));
        if workers.clone().eq(self.fitted.iter().copied()) {
            return false;
        }
        self.fitted = workers.collect();
        let mut rooms = vec![f64::INFINITY; self.stages.len()];
        for (id, stage) in self.streaming().rev() {
            let (queues, shape) = (&mut self.all[self.ranges[id].clone()], &pools[stage.pool].spec().shape);
            rooms[id] = fit(queues, room_after(stage, &rooms), self.fitted[stage.pool], shape, self.job);
        }
        self.traffic.fill(f64::NAN);
        true
    }

    /// Takes the traffic to be steady between these times, and sizes the fetches for it.
    pub(super) fn follow_traffic(&mut self, from: Instant, to: Instant) {
        let mut changed = self.traffic[self.all[0].stage_id].is_nan();
        for source in &mut self.sources {
            let rate = Rate(source.stream.traffic.mean(from - self.start, to - self.start));
            changed |= (std::mem::replace(&mut source.rate, rate) - rate).0.abs() > rate.0 * 1e-6;
        }
        if !changed {
            return;
        }
        self.traffic.fill(0.0);
        self.sources.iter().for_each(|source| self.traffic[self.all[source.queue].stage_id] = source.rate.0);
        for (id, stage) in self.streaming() {
            let rate = Rate(self.traffic[id]);
            for queue in &mut self.all[self.ranges[id].clone()] {
                queue.limits.follow_traffic(rate * queue.share, self.job);
                queue.windows.iter_mut().for_each(|windows| windows.expect(rate * queue.share));
            }
            self.traffic[id] = rate / stage.arriving().max(Rate(f64::MIN_POSITIVE));
            for &(to, flow) in &stage.feeds {
                self.traffic[to] += flow.of(stage.input) * self.traffic[id];
            }
        }
    }

    pub(super) fn arrive(&mut self, source: usize, count: f64, from: Instant, to: Instant) {
        self.tally.totals.arrived += count;
        self.all[self.sources[source].queue].push(Elements { count, values: count, source: count, from, to }, None);
    }

    /// Counts `elements` as processed by a queue's stage in so many bundles, and returns what it sends to each later
    /// stage. If nothing, they have left the pipeline.
    pub(super) fn process(
        &mut self,
        id: QueueId,
        elements: Elements,
        bundles: f64,
    ) -> impl Iterator<Item = (StageId, Elements)> + use<'a> {
        let Queue { stage, stage_id, .. } = self.all[id];
        self.tally.totals.stages[stage_id]
            .add(&Processed { source: elements.source, values: elements.values, bundles }, 1.0);
        let amount = amount(stage, bundles, elements.values);
        let outputs =
            stage.feeds.iter().map(move |&(to, flow)| (to, flow.of(amount))).filter(|&(_, count)| count > 0.0);
        let source = elements.source / outputs.clone().count() as f64;
        outputs.map(move |(to, count)| (to, Elements { count, values: count, source, ..elements }))
    }

    /// Divides a stage's input among its queues.
    pub(super) fn deliver(&mut self, stage: StageId, elements: Elements) {
        for queue in &mut self.all[self.ranges[stage].clone()] {
            let own = elements.times(queue.share);
            let own = queue.windows.as_mut().map_or(own, |windows| windows.receive(own));
            queue.push(own, self.luck.as_mut().map(RngExt::random));
        }
    }

    /// By stage: the time before which all of its input has been processed.
    fn watermarks(&self, now: Instant, watermarks: &mut Vec<Instant>) {
        watermarks.clear();
        watermarks.resize(self.stages.len(), now);
        for (id, stage) in self.streaming() {
            let output = self.of(id).iter().map(|queue| queue.oldest).fold(watermarks[id], Instant::min);
            stage.feeds.iter().for_each(|&(to, _)| watermarks[to] = watermarks[to].min(output));
        }
    }

    /// Fires the windows that are due, and returns when the next should be if the watermarks keep pace with the clock.
    /// A watermark counts as there when it is within the share `near` of a window's period.
    pub(super) fn fire_windows(&mut self, now: Instant, near: f64) -> Instant {
        let (mut next, mut watermarks) = (Instant::NEVER, Vec::new());
        for (id, stage) in self.streaming() {
            let Some(firing) = stage.windowing.as_ref().and_then(|rule| rule.firing) else { continue };
            // An earlier stage's firing holds this one's watermark back.
            self.watermarks(now, &mut watermarks);
            let lag = now - watermarks[id];
            let watermark = watermarks[id] + (firing.period() * near).min(lag / 2.0) + Seconds(1e-6);
            for queue in &mut self.all[self.ranges[id].clone()] {
                while let Some(panes) = queue.windows.as_mut().and_then(|it| it.fire(watermark, now + Seconds(1e-6))) {
                    let left_over = queue.line.total().source;
                    queue.push(panes, self.luck.as_mut().map(RngExt::random));
                    queue.fired = Fired { left_over, burst: queue.line.total().count, at: now };
                    queue.waiting += panes.count;
                    queue.oldest = queue.oldest.min(queue.line.oldest());
                }
                next = queue.windows.as_ref().map_or(next, |it| next.min(it.fires_early).min(it.closes + lag));
            }
        }
        next
    }

    /// Keeps everything that waits as it is, for so long.
    pub(super) fn stand_still(&mut self, span: Seconds) {
        for queue in &mut self.all {
            queue.line.postpone(span);
            queue.oldest += span;
            queue.windows.iter_mut().for_each(|windows| windows.postpone(span));
        }
    }

    /// Source elements that wait only for a window to fire, or for the rest of an element.
    pub(super) fn held(&self) -> f64 {
        self.all.iter().map(|queue| queue.carried + queue.windows.as_ref().map_or(0.0, |it| it.source)).sum()
    }

    /// Source elements that have arrived and are not fully processed.
    pub(super) fn backlog(&self) -> f64 {
        (self.tally.totals.arrived - self.tally.totals.done - self.held()).max(0.0)
    }

    /// The age of the oldest element that is not processed.
    pub(super) fn lag(&self, now: Instant) -> Seconds {
        now - self.all.iter().map(|queue| queue.oldest).fold(now, Instant::min)
    }

    /// Source elements that have arrived, apart from the backlog that the job starts with.
    pub(super) fn arrived_since_start(&self) -> f64 {
        (self.tally.totals.arrived - self.job.streams().map(|stream| stream.backlog).sum::<f64>()).max(0.0)
    }

    pub(super) fn read(&self) -> f64 {
        self.sources.iter().map(|source| self.tally.totals.stages[self.all[source.queue].stage_id].source).sum()
    }

    pub(super) fn rate(&self) -> Rate {
        self.sources.iter().map(|source| source.rate).sum()
    }

    /// The longest time between two closings of any window, or between the panes of one that never closes.
    pub(super) fn longest_window(&self) -> Seconds {
        let firings = self.stages.iter().filter_map(|stage| stage.windowing.as_ref()?.firing);
        firings.map(|firing| firing.cycle()).fold(Seconds::ZERO, Seconds::max)
    }
}

impl<'a> Index<QueueId> for Queues<'a> {
    type Output = Queue<'a>;
    fn index(&self, id: QueueId) -> &Queue<'a> {
        &self.all[id]
    }
}

impl IndexMut<QueueId> for Queues<'_> {
    fn index_mut(&mut self, id: QueueId) -> &mut Self::Output {
        &mut self.all[id]
    }
}
