//! What windows and triggers do to a grouping's keys and values, as in Beam's `ReduceFnRunner`. Each key's values are
//! taken to arrive at random, and a repeated delay to fire for all keys together.

use super::keys::KeySpread;
use super::task::Amount;
use crate::units::Rate;
use crate::{Bytes, Kind, Late, Model, Seconds, Step, Trigger, Triggering, Window};

/// How a stream's values wait in a grouping, and leave it in panes. Amounts count panes as `keys`.
#[derive(Clone, Debug)]
pub(crate) struct Windowing {
    window: Option<Window>,
    pub(super) triggering: Triggering,
    /// What a combine keeps for a key, in place of its values.
    accumulator: Option<Bytes>,
    /// The time that a window is open. A global one is open for the whole run, or a month if its panes only grow.
    length: Seconds,
    span: Seconds,
    /// The shares of values that come after their window has closed: in its allowed lateness, and past it.
    late: f64,
    pub dropped: f64,
    /// None where panes come all the time, and not in bursts.
    pub firing: Option<Firing>,
    /// Values at the mean traffic.
    pub arriving: Rate,
}

/// When all keys fire together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Firing {
    /// Between closings, which wait for the watermark. Infinite for the global window.
    pub closes_every: Seconds,
    /// Between early panes, which go by the clock. Infinite if there are none.
    pub early_every: Seconds,
}

/// Sessions that end, of a key with values at this `rate`. A value ends its session if the next comes after the gap,
/// and a key that never pauses is taken to close once in `span`.
pub(super) fn sessions(rate: Rate, gap: Seconds, span: Seconds) -> Rate {
    (rate * (-rate.over(gap)).exp()).max(rate.min(Rate::of(1.0, span)))
}

/// The chance of any value, where so many are expected.
fn any(expected: f64) -> f64 {
    -(-expected).exp_m1()
}

impl Windowing {
    pub(super) fn new(
        window: Option<Window>,
        triggering: Triggering,
        accumulator: Option<Bytes>,
        late: &[Late],
        span: Seconds,
        model: &Model,
    ) -> Self {
        let length = match window {
            Some(Window::Fixed(size) | Window::Sliding { size, .. } | Window::Session { gap: size }) => size,
            None if triggering.accumulating && accumulator.is_none() => span.max(Seconds::MONTH),
            None => span,
        };
        // A value falls anywhere in its window, so one that is a little behind may still find it open.
        let past =
            |time: Seconds| late.iter().map(|late| late.share * ((late.by - time) / length).clamp(0.0, 1.0)).sum();
        let (closed, dropped): (f64, f64) =
            if window.is_some() { (past(Seconds::ZERO), past(triggering.allowed_lateness)) } else { (0.0, 0.0) };
        let closes_every = window.map_or(Some(Seconds::INFINITY), Window::period);
        let early_every = match triggering.early {
            Some(Trigger::Every(every)) if every >= model.shortest_window && every < length => every,
            _ => Seconds::INFINITY,
        };
        let firing = closes_every
            .filter(|&every| every >= model.shortest_window && every.min(early_every) < Seconds::INFINITY)
            .map(|closes_every| Firing { closes_every, early_every });
        Self {
            window,
            triggering,
            accumulator,
            length,
            span,
            late: closed - dropped,
            dropped,
            firing,
            arriving: Rate::ZERO,
        }
    }

    pub(crate) fn period(&self) -> Option<Seconds> {
        self.window.and_then(Window::period)
    }

    /// The windows that each key has open at once.
    pub(crate) fn overlap(&self) -> f64 {
        self.window.map_or(1.0, Window::overlap)
    }

    /// For one key with values at this rate: the windows that it ends, and the time that each is open.
    fn windows(&self, rate: Rate) -> (Rate, Seconds) {
        match self.window {
            Some(Window::Session { gap }) => {
                let ends = sessions(rate, gap, self.span);
                (ends, Seconds(1.0 / ends.0 - 1.0 / rate.0).max(Seconds::ZERO))
            }
            _ => (Rate::of(self.overlap(), self.length), self.length),
        }
    }

    /// What one key emits a second with values at this `rate`: in early panes, as windows close, and in late panes.
    fn by_timing(&self, rate: Rate) -> [Amount; 3] {
        let on_time = rate * (1.0 - self.late - self.dropped);
        let (windows, open) = self.windows(on_time.max(Rate(1e-30)));
        let values = on_time / windows;
        // The early panes of a window, and the share of its values that they take.
        let (panes, taken) = match self.triggering.early {
            Some(Trigger::Every(every)) if every < open => {
                let firings = if self.window.is_some() { (open / every - 1e-9).ceil() - 1.0 } else { open / every };
                (firings * any(values * (every / open)), every * firings / open)
            }
            Some(Trigger::Count(count)) => {
                // A closing window finds a pane half full, on average.
                let left = if self.window.is_some() { values.min((count - 1.0) / 2.0) } else { 0.0 };
                ((values - left) / count, 1.0 - left / values.max(f64::MIN_POSITIVE))
            }
            _ => (0.0, 0.0),
        };
        // Every key that a window has seen gets its on-time pane, even an empty one.
        let closings = match self.window {
            Some(Window::Session { .. }) => 1.0,
            Some(_) => any(values),
            None => 0.0,
        };
        let repeats = self.triggering.accumulating && self.accumulator.is_none();
        let (early, closing, each_late) = match repeats {
            true => (values * taken * (panes + 1.0) / 2.0, values, 1.0 + values),
            false => (values * taken, values * (1.0 - taken), 1.0),
        };
        let amount = |panes: f64, values: f64, times: Rate| Amount {
            values: values * times.0,
            keys: panes * times.0,
            bundles: panes * times.0,
        };
        let closing = if self.window.is_some() { closing } else { 0.0 };
        [amount(panes, early, windows), amount(closings, closing, windows), amount(1.0, each_late, rate * self.late)]
    }

    /// All that leaves a second, where values come at this rate.
    pub(super) fn panes(&self, keys: &KeySpread, rate: Rate) -> Amount {
        let mut total = Amount::default();
        for group in keys.groups() {
            self.by_timing(rate * group.share).into_iter().for_each(|amount| total.add(amount, group.count));
        }
        total
    }

    /// Whether any pane leaves as its values come, and not with those of all keys.
    pub(crate) fn fires_at_once(&self) -> bool {
        let untimed = |firing: Firing| self.triggering.early.is_some() && firing.early_every == Seconds::INFINITY;
        self.late > 0.0 || self.firing.is_none_or(untimed)
    }

    /// What one key emits for each of its values: at once, at the next early firing, and when the window closes.
    pub(crate) fn per_value(&self, rate: Rate) -> [Amount; 3] {
        let rate = rate.max(Rate(1e-30));
        let [early, closing, late] = self.by_timing(rate);
        let timed = self.firing.map_or([false; 2], |firing| [firing.early_every < Seconds::INFINITY, true]);
        let mut amounts = [Amount::default(); 3];
        amounts[0].add(late, 1.0 / rate.0);
        amounts[if timed[0] { 1 } else { 0 }].add(early, 1.0 / rate.0);
        amounts[if timed[1] { 2 } else { 0 }].add(closing, 1.0 / rate.0);
        amounts
    }

    /// The most that one key holds, with values of this size at this rate, `elapsed` after traffic began.
    pub(crate) fn state(&self, rate: Rate, size: Bytes, elapsed: Seconds) -> Bytes {
        let Triggering { early, accumulating, allowed_lateness } = self.triggering;
        // The values of a key's open windows, and how many of those there are.
        let (open, windows) = match self.window {
            // A session goes on until a gap comes, and a busy key may never have one.
            Some(Window::Session { gap }) => (rate.over(gap).exp_m1().min(rate.over(elapsed)), 1.0),
            Some(_) => (rate.over(self.length) * (1.0 + 1.0 / self.overlap()) / 2.0, self.overlap()),
            None => (rate.over(elapsed), 1.0),
        };
        let closed = if accumulating { allowed_lateness.min(elapsed) } else { Seconds::ZERO };
        let values = match early {
            Some(Trigger::Every(every)) if !accumulating => open.min(rate.over(every)),
            Some(Trigger::Count(count)) if !accumulating => open.min(count * windows),
            _ => open + rate.over(closed),
        };
        match self.accumulator {
            Some(accumulator) => accumulator * (any(open / windows) * windows * (1.0 + closed / self.length)),
            None => size * values,
        }
    }
}

impl Window {
    /// How many windows each value falls in.
    pub(crate) fn overlap(self) -> f64 {
        match self {
            Self::Sliding { size, every } => size / every,
            _ => 1.0,
        }
    }

    /// The time between closings. Sessions close one by one, so have none.
    pub(crate) fn period(self) -> Option<Seconds> {
        match self {
            Self::Fixed(every) | Self::Sliding { every, .. } => Some(every),
            Self::Session { .. } => None,
        }
    }

    /// The groups that a bounded input of `values` over `span` makes. Sessions are merged key by key, so a key stays
    /// on one thread.
    pub(crate) fn groups(self, keys: &KeySpread, span: Seconds) -> KeySpread {
        keys.divided(self.period().map_or(1.0, |every| (span / every).max(1.0)))
    }
}

impl Step {
    /// The longest that an element waits for windows to close, on its way through these steps.
    pub fn window_wait(steps: &[Self]) -> Seconds {
        let mut waits: Vec<Seconds> = Vec::with_capacity(steps.len());
        for step in steps {
            let own = match step.kind {
                Kind::GroupByKey { window, .. } | Kind::Combine { window, .. } => window.and_then(Window::period),
                _ => None,
            };
            let before = step.inputs.iter().map(|&input| waits[input]).fold(Seconds::ZERO, Seconds::max);
            waits.push(before + own.unwrap_or_default());
        }
        waits.into_iter().fold(Seconds::ZERO, Seconds::max)
    }
}
