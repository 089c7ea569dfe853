//! Which batch stages are waiting, running and done, and the bundles that pass between them and the pool.

use std::collections::VecDeque;

use super::backlog::Backlog;
use crate::Cause;
use crate::engine::StageCount;
use crate::ids::{Id, StageId};
use crate::pipeline::Stage;
use crate::pool::{Loss, Pool, Supply};
use crate::units::Instant;
use crate::worker::{Bundle, Loads, Spec, Thread, Worker};

/// The failure of one bundle that fails the job.
pub(crate) const ATTEMPTS: u8 = 4;

pub(super) struct Stages {
    pub counts: Vec<StageCount>,
    /// None until the stage starts.
    pub backlogs: Vec<Option<Backlog>>,
    /// Started and not ended.
    pub active: Vec<StageId>,
    /// Those with bundles to hand out, in order of starting.
    open: VecDeque<StageId>,
    /// Those whose inputs are complete, and since when.
    pub ready: VecDeque<(Instant, StageId)>,
    /// By stage: how many of its inputs have not ended, and the stages that need it. A stream never ends.
    unmet: Vec<usize>,
    needed_by: Vec<Vec<StageId>>,
    /// Attempts started.
    pub started: u64,
    pub retries: u64,
    /// The failures of one bundle that end the job.
    pub attempts: u8,
    /// The stage whose bundle used up its attempts, and how.
    pub fatal: Option<(StageId, Cause)>,
    /// When the job must next be looked at: at once, after a stage ends or a bundle fails.
    pub due: Instant,
    pub over: bool,
}

impl Stages {
    pub(super) fn new(stages: &[Stage], attempts: u8) -> Self {
        let mut needed_by = vec![Vec::new(); stages.len()];
        for (index, stage) in StageId::zip(stages) {
            stage.needs.iter().for_each(|&need| needed_by[need].push(index));
        }
        Self {
            counts: vec![StageCount::default(); stages.len()],
            backlogs: stages.iter().map(|_| None).collect(),
            active: Vec::new(),
            open: VecDeque::new(),
            ready: StageId::zip(stages)
                .filter(|(_, stage)| stage.bounded && stage.needs.is_empty())
                .map(|(id, _)| (Instant::START, id))
                .collect(),
            unmet: stages.iter().map(|stage| stage.needs.len() + usize::from(!stage.bounded)).collect(),
            needed_by,
            started: 0,
            retries: 0,
            attempts,
            fatal: None,
            due: Instant::START,
            over: false,
        }
    }

    /// Those that are running, and then those that are ready to.
    pub(super) fn pending(&self) -> impl Iterator<Item = StageId> {
        self.active.iter().copied().chain(self.ready.iter().map(|&(_, stage)| stage))
    }

    pub(super) fn backlog(&self, stage: StageId) -> &Backlog {
        self.backlogs[stage].as_ref().expect("the stage has started")
    }

    pub(super) fn has_queued_work(&self) -> bool {
        !self.open.is_empty()
    }

    /// The threads of a pool that have nothing to do, and nothing queued.
    pub(super) fn idle_threads(&self, pool: &Pool) -> usize {
        let own = |stage: &&StageId| pool.spec().stages[**stage].pool == pool.spec().pool;
        if self.open.iter().any(|stage| own(&stage)) {
            return 0;
        }
        let running: f64 = self.active.iter().filter(own).map(|&stage| f64::from(self.counts[stage].running)).sum();
        (pool.threads() - running) as usize
    }

    pub(super) fn running(&self) -> f64 {
        self.active.iter().map(|&stage| f64::from(self.counts[stage].running)).sum()
    }

    /// Whether the stage has started to write output that a later one has not finished reading.
    pub(super) fn output_is_needed(&self, stage: StageId) -> bool {
        self.counts[stage].bundles > 0.0 && self.needed_by[stage].iter().any(|&later| self.counts[later].end.is_none())
    }

    pub(super) fn start(&mut self, stage: StageId, backlog: Backlog, now: Instant) {
        if backlog.is_empty() {
            self.counts[stage].start = Some(now);
        } else {
            self.open.push_back(stage);
        }
        self.backlogs[stage] = Some(backlog);
        self.active.push(stage);
    }

    /// Ends the stages that have nothing left, and returns whether any did.
    pub(super) fn end_finished(&mut self, now: Instant) -> bool {
        let (counts, backlogs) = (&self.counts, &self.backlogs);
        let is_done = |stage: &mut StageId| {
            counts[*stage].running == 0 && backlogs[*stage].as_ref().is_some_and(Backlog::is_empty)
        };
        let done: Vec<_> = self.active.extract_if(.., is_done).collect();
        for &stage in &done {
            self.counts[stage].end = Some(now);
            for &later in &self.needed_by[stage] {
                self.unmet[later] -= 1;
                if self.unmet[later] == 0 {
                    self.ready.push_back((now, later));
                }
            }
        }
        !done.is_empty()
    }

    pub(super) fn put_back(&mut self, bundle: Bundle) {
        let stage = bundle.stage;
        let backlog = self.backlogs[stage].as_mut().expect("the stage has started");
        if backlog.is_empty() {
            self.open.push_front(stage);
        }
        backlog.put_back(bundle);
    }

    #[inline]
    fn leave(&mut self, thread: &Thread, now: Instant) -> &mut StageCount {
        let count = &mut self.counts[thread.bundle.stage];
        count.running -= 1;
        count.longest = count.longest.max(now - thread.started);
        if count.running == 0 {
            self.due = now;
        }
        count
    }
}

impl Supply for Stages {
    #[inline(always)]
    fn take(
        &mut self,
        worker: &Worker,
        freed: Option<usize>,
        spec: &Spec,
        loads: &Loads,
        now: Instant,
    ) -> Option<Bundle> {
        let position = self.open.iter().position(|&stage| worker.can_run(stage, freed, spec))?;
        let stage = self.open[position];
        let backlog = self.backlogs[stage].as_mut()?;
        let mut bundle = backlog.take(&spec.stages[stage])?;
        bundle.draw_lifetime(loads[bundle.load].hazard_per_element);
        if backlog.is_empty() {
            self.open.remove(position);
        }
        let count = &mut self.counts[stage];
        count.running += 1;
        if count.running > count.peak {
            count.peak = count.running;
            count.start.get_or_insert(now);
        }
        self.started += 1;
        Some(bundle)
    }

    #[inline]
    fn finished(&mut self, thread: &Thread, now: Instant) {
        let count = self.leave(thread, now);
        count.values += thread.bundle.values;
        count.bundles += 1.0;
    }

    fn failed(&mut self, thread: Thread, loss: Loss, now: Instant) {
        self.leave(&thread, now);
        let mut bundle = thread.bundle;
        if let Loss::Failed(cause) = loss {
            bundle.failures = bundle.failures.saturating_add(1);
            if bundle.failures >= self.attempts {
                self.fatal.get_or_insert((bundle.stage, cause));
            }
        }
        if self.fatal.is_none() && !self.over {
            self.retries += 1;
            self.put_back(bundle);
        }
        self.due = now;
    }
}
