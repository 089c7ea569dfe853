//! A speed trick, with no rule of its own. A job that is at rest between its windows does the same in every period,
//! while its pool and its traffic stay the same. So a period is simulated once and noted, and is then repeated: the
//! totals go on at its rates, and the queues stand still. The peak of the traffic is always simulated.

use std::collections::BTreeMap;

use super::super::queues::Queues;
use super::super::tally::{Sample, Totals};
use super::delays::MeanVm;
use crate::ids::PoolId;
use crate::pool::Pool;
use crate::units::{Instant, Rate};
use crate::worker::Occupancy;
use crate::{Bytes, Seconds, ThreadTime};

/// Traffic within this share of a noted period's repeats it.
const ALIKE: f64 = 0.04;
/// Periods are repeated only in a run of so many that no chart could show a single one.
const LEAST_PERIODS: f64 = 200.0;
/// Peaks that come of chance grow with time, so a period is noted afresh once the run is this many times as old.
const AGEING: f64 = 4.0;
/// The latencies drawn for a noted period: more where there are few such periods.
const DRAWS: (f64, f64) = (48.0, 1024.0);

/// Those used again in a run, and a prime above the number that a period has.
const DRAWS_IN_ALL: f64 = 8192.0;
const STRIDE: usize = 1_000_003;

/// The workers in each pool with their memory, and the level of each source's traffic.
type Conditions = (Vec<(u32, u64)>, Vec<i32>);

/// What happened in one period.
#[derive(Default)]
pub(super) struct Period {
    pub totals: Totals,
    /// By stage.
    pub thread_time: Vec<ThreadTime>,
    /// By pool, when it was fullest.
    pub occupancy: Vec<Vec<Occupancy>>,
    pub latencies: Vec<Sample>,
    pub lag: Seconds,
    /// The source elements for which it has been repeated, and the latencies that have been used again for them.
    repeated: (f64, usize),
    began: Instant,
    /// The source elements in windows and in flight when it began.
    held: (f64, f64),
}

pub(super) struct Repeats {
    pub length: Seconds,
    /// Repeating stops by then, so that the end of the run is simulated.
    until: Instant,
    noted: BTreeMap<Conditions, Period>,
    /// By the workers in each pool: the most traffic from each source that they have been seen to bear.
    borne: BTreeMap<Vec<(u32, u64)>, Vec<Rate>>,
    pub noting: Option<Period>,
    /// Whether the queues are as a noted period leaves them, and the conditions of the period that is being repeated.
    can_repeat: bool,
    conditions: Conditions,
    pub repeating: bool,
    /// Whether that is another period than in the last step.
    pub changed: bool,
}

impl Repeats {
    pub(super) fn new(queues: &Queues) -> Self {
        let (job, window) = (queues.job, queues.longest_window());
        let length = if window > Seconds::ZERO { window } else { Seconds::MINUTE };
        // A quota's window remembers bursts, which a repeated period does not have.
        let suits =
            job.duration() >= length * LEAST_PERIODS && job.services.iter().all(|it| it.quota_window == Seconds::ZERO);
        Self {
            length,
            until: if suits { queues.start + job.duration() - length * 2.0 } else { Instant::START },
            noted: BTreeMap::new(),
            borne: BTreeMap::new(),
            noting: None,
            can_repeat: false,
            conditions: Conditions::default(),
            repeating: false,
            changed: false,
        }
    }

    pub(super) fn interrupt(&mut self) {
        (self.noting, self.can_repeat) = (None, false);
    }

    /// For the rest of the run.
    pub(super) fn stop(&mut self) {
        self.until = Instant::START;
    }

    /// When the step must end.
    pub(super) fn due(&self) -> Instant {
        match &self.noting {
            Some(period) => period.began + self.length,
            None if self.repeating => self.until,
            None => Instant::NEVER,
        }
    }

    /// The source elements for which a latency should be drawn, if a period is being noted.
    pub(super) fn draw_every(&self, queues: &Queues) -> f64 {
        let draws = (DRAWS.1 / (self.noted.len() as f64).max(1.0)).max(DRAWS.0);
        let noting = self.noting.is_some() && queues.rate() > Rate::ZERO;
        if noting { queues.rate().over(self.length) / draws } else { f64::INFINITY }
    }

    /// The period that stands for the coming step, if one does.
    pub(super) fn current(&self) -> Option<&Period> {
        self.noted.get(&self.conditions).filter(|_| self.repeating)
    }

    fn observe(&mut self, rates: impl ExactSizeIterator<Item = Rate>, vms: &[MeanVm]) {
        let (pools, levels) = &mut self.conditions;
        pools.clear();
        pools.extend(vms.iter().map(|vm| (vm.workers as u32, vm.memory.0 as u64)));
        levels.resize(rates.len(), 0);
        self.changed = false;
        for (level, rate) in levels.iter_mut().zip(rates) {
            let now = (rate.0.ln() / ALIKE).round() as i32;
            self.changed |= std::mem::replace(level, now) != now;
        }
    }

    /// Decides whether the coming step repeats a period. `at_rest` is whether the last step left nothing waiting.
    pub(super) fn begin_step(&mut self, queues: &Queues, vms: &[MeanVm], at_rest: bool, now: Instant) {
        self.repeating = false;
        if now >= self.until {
            return self.interrupt();
        }
        if let Some(period) = self.noting.take_if(|period| now >= period.began + self.length) {
            self.can_repeat = at_rest && self.note(period, queues, vms, now);
        }
        if self.can_repeat {
            self.observe(queues.sources.iter().map(|source| source.rate), vms);
            let fresh = |period: &Period| now - queues.start < (period.began + self.length - queues.start) * AGEING;
            let borne = |most: &Vec<Rate>| {
                most.iter()
                    .zip(&queues.sources)
                    .all(|(&most, it)| it.rate <= most * (1.0 + 1e-6) || it.rate * (1.0 + ALIKE) < it.peak)
            };
            self.repeating = self.noted.get(&self.conditions).is_some_and(fresh)
                && self.borne.get(&self.conditions.0).is_some_and(borne);
            self.can_repeat = self.repeating;
        }
        if !self.repeating && self.noting.is_none() && at_rest {
            let thread_time = vec![ThreadTime::default(); queues.stages.len()];
            let (totals, held) = (queues.tally.totals.clone(), (queues.held(), queues.backlog()));
            self.noting = Some(Period {
                totals,
                thread_time,
                occupancy: vec![Vec::new(); vms.len()],
                began: now,
                held,
                ..Period::default()
            });
        }
    }

    /// Takes so many source elements through the current period.
    pub(super) fn repeat(&mut self, arrived: f64, span: Seconds, queues: &mut Queues, pools: &mut [Pool]) {
        let period = self.noted.get_mut(&self.conditions).expect("the period is being repeated");
        let (share, done) = (arrived / period.totals.arrived, queues.tally.totals.done);
        queues.tally.totals.add(&period.totals, share);
        queues.tally.totals.done = done + arrived;
        for (id, stage) in queues.streaming() {
            pools[stage.pool].book(id, &period.thread_time[id], Seconds(share));
        }
        queues.stand_still(span);
        // Its latencies are used in turn, with a stride that mixes them.
        let source = period.totals.arrived * (queues.job.duration() / self.length) / DRAWS_IN_ALL;
        period.repeated.0 += arrived;
        while period.repeated.0 >= source {
            period.repeated = (period.repeated.0 - source, (period.repeated.1 + STRIDE) % period.latencies.len());
            queues.tally.sample(Sample { source, ..period.latencies[period.repeated.1] });
        }
    }

    /// Keeps a period if it has left the queues as it found them, and returns whether it has.
    fn note(&mut self, mut period: Period, queues: &Queues, vms: &[MeanVm], now: Instant) -> bool {
        let before = std::mem::replace(&mut period.totals, queues.tally.totals.clone());
        period.totals.add(&before, -1.0);
        let (arrived, (held, in_flight)) = (period.totals.arrived, period.held);
        let alike = |before: f64, after: f64, scale: f64| (after - before).abs() <= scale * 2.0 * ALIKE;
        if period.latencies.is_empty()
            || arrived < 1.0
            || !alike(held, queues.held(), arrived)
            || !alike(in_flight, queues.backlog(), in_flight.min(arrived))
        {
            return false;
        }
        let span = (period.began - queues.start, now - queues.start);
        let rates = queues.sources.iter().map(|source| Rate(source.stream.traffic.mean(span.0, span.1)));
        self.observe(rates.clone(), vms);
        let borne = self.borne.entry(self.conditions.0.clone()).or_insert_with(|| rates.clone().collect());
        borne.iter_mut().zip(rates).for_each(|(most, rate)| *most = most.max(rate));
        self.noted.insert(self.conditions.clone(), period);
        true
    }
}

impl Period {
    pub(super) fn note_step(&mut self, times: &[ThreadTime], span: Seconds, drawn: &[Sample], lag: Seconds) {
        self.thread_time.iter_mut().zip(times).for_each(|(sum, time)| sum.add(time, span.0));
        self.latencies.extend(drawn);
        self.lag = self.lag.max(lag);
    }

    pub(super) fn note_occupancy(&mut self, pool: PoolId, occupancy: &[Occupancy]) {
        let held = |parts: &[Occupancy]| parts.iter().map(|part| part.held + Bytes(part.threads)).sum::<Bytes>();
        if held(occupancy) >= held(&self.occupancy[pool]) {
            // It is held throughout a repeat, where it must not slow GC as it does for a moment.
            let usual = |(index, part): (usize, &Occupancy)| Occupancy {
                usually_held: self.occupancy[pool]
                    .get(index)
                    .map_or(part.usually_held, |it| it.usually_held.min(part.usually_held)),
                ..*part
            };
            self.occupancy[pool] = occupancy.iter().enumerate().map(usual).collect();
        }
    }
}
