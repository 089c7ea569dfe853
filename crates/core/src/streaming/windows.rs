//! The open windows of one group of keys, and their firing.

use super::elements::Elements;
use crate::Seconds;
use crate::pipeline::{Amount, Firing, Windowing};
use crate::units::{Instant, Rate};

pub(super) struct OpenWindows<'a> {
    pub rule: &'a Windowing,
    keys: f64,
    /// What each value makes at once, at the present traffic, and the share of the values that go on in that way.
    at_once: (Amount, f64),
    /// Values since the last firing of any kind, and since the last closing.
    since_firing: f64,
    since_closing: f64,
    /// The values of a window that its early panes have stood for so far.
    fired_early: f64,
    /// Source elements that wait for a firing.
    pub source: f64,
    /// When the open window ends, and when the next early panes are due.
    pub closes: Instant,
    pub fires_early: Instant,
    start: Instant,
}

impl<'a> OpenWindows<'a> {
    pub(super) fn new(rule: &'a Windowing, keys: f64, start: Instant) -> Self {
        let closes = rule.firing.map_or(Instant::NEVER, |firing| start + firing.closes_every);
        let fires_early = rule.firing.map_or(Instant::NEVER, |firing| firing.next_early(start, start));
        Self {
            rule,
            keys,
            at_once: Default::default(),
            since_firing: 0.0,
            since_closing: 0.0,
            fired_early: 0.0,
            source: 0.0,
            closes,
            fires_early,
            start,
        }
    }

    pub(super) fn postpone(&mut self, span: Seconds) {
        [&mut self.start, &mut self.closes, &mut self.fires_early].into_iter().for_each(|at| *at += span);
    }

    pub(super) fn expect(&mut self, values: Rate) {
        if self.rule.fires_at_once() {
            let [at_once, early, closing] = self.rule.per_value(values / self.keys);
            let share = at_once.values / (at_once.values + early.values + closing.values).max(f64::MIN_POSITIVE);
            self.at_once = (at_once, if self.rule.firing.is_some() { share } else { 1.0 });
        }
    }

    /// The panes that values at this rate fire at once, and what those hold.
    pub(super) fn fired_at_once(&self, values: Rate) -> (Rate, Rate) {
        (values * self.at_once.0.keys, values * self.at_once.0.values)
    }

    /// Takes in values, and returns the panes that they fire at once.
    pub(super) fn receive(&mut self, values: Elements) -> Elements {
        let (each, share) = self.at_once;
        self.since_firing += values.count;
        self.since_closing += values.count;
        self.source += values.source * (1.0 - share);
        Elements {
            count: each.keys * values.count,
            values: each.values * values.count,
            source: values.source * share,
            ..values
        }
    }

    /// The panes that are due. Their wait is no part of latency, so they count from when they were due.
    pub(super) fn fire(&mut self, watermark: Instant, now: Instant) -> Option<Elements> {
        let firing = self.rule.firing?;
        let mut panes = Amount::default();
        let (from, to) = if self.closes <= watermark {
            let windows = ((watermark - self.closes) / firing.closes_every).floor() + 1.0;
            let values = std::mem::take(&mut self.since_closing);
            let [_, early, closing] = self.rule.per_value(Rate::of(values / self.keys, firing.closes_every * windows));
            panes.add(closing, values);
            // A late closing shifts values between it and the early panes, and none may be lost by that.
            let unfired = values - std::mem::take(&mut self.fired_early);
            panes.values = (panes.values + early.values * unfired).max(0.0);
            panes.keys += if firing.early_panes() == 0.0 { early.keys * values } else { 0.0 };
            let first = self.closes;
            self.closes += firing.closes_every * windows;
            (first, self.closes - firing.closes_every)
        } else if self.fires_early <= now {
            let [_, early, _] = self.rule.per_value(Rate::of(self.since_firing / self.keys, firing.early_every));
            panes.add(early, self.since_firing / firing.early_share());
            self.fired_early += self.since_firing / firing.early_share();
            let due = std::mem::replace(&mut self.fires_early, firing.next_early(self.start, now));
            (due, due)
        } else {
            return None;
        };
        self.since_firing = 0.0;
        Some(Elements { count: panes.keys, values: panes.values, source: std::mem::take(&mut self.source), from, to })
    }
}

impl Firing {
    pub(crate) fn period(self) -> Seconds {
        self.closes_every.min(self.early_every)
    }

    /// Between two closings, or between the panes of a window that never closes.
    pub(super) fn cycle(self) -> Seconds {
        if self.closes_every < Seconds::INFINITY { self.closes_every } else { self.early_every }
    }

    /// Between two closings.
    fn early_panes(self) -> f64 {
        if self.early_every < self.closes_every {
            (self.closes_every / self.early_every - 1e-9).ceil() - 1.0
        } else {
            0.0
        }
    }

    /// The share of the time whose values go out in early panes.
    fn early_share(self) -> f64 {
        if self.closes_every < Seconds::INFINITY {
            self.early_every * self.early_panes() / self.closes_every
        } else {
            1.0
        }
    }

    /// The delay starts again with each window.
    fn next_early(self, start: Instant, after: Instant) -> Instant {
        if self.early_panes() == 0.0 {
            return Instant::NEVER;
        }
        let elapsed = after - start + Seconds(1e-6);
        let opened = Seconds(elapsed.0 - elapsed.0 % self.closes_every.0);
        let nth = ((elapsed - opened) / self.early_every).floor() + 1.0;
        start
            + opened
            + if nth <= self.early_panes() { self.early_every * nth } else { self.closes_every + self.early_every }
    }
}
