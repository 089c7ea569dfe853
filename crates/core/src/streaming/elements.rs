//! Elements on their way through a streaming job, and a line of them, oldest first, in bounded memory.

use std::collections::VecDeque;

use crate::Seconds;
use crate::units::Instant;

const MOST_RUNS: usize = 2048;

/// Elements that arrived at the job evenly between two times. Behind a window they are panes, and count from its firing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Elements {
    pub count: f64,
    /// What panes hold; otherwise `count`.
    pub values: f64,
    /// The source elements that they stand for. A stage with several outputs divides these among them, so that each
    /// comes out of the pipeline's ends exactly once.
    pub source: f64,
    pub from: Instant,
    pub to: Instant,
}

#[derive(Debug, Default)]
pub(super) struct Line {
    runs: VecDeque<Elements>,
    /// Its times mean nothing.
    total: Elements,
}

impl Elements {
    pub(super) fn times(self, share: f64) -> Self {
        Self { count: self.count * share, values: self.values * share, source: self.source * share, ..self }
    }

    fn add(&mut self, other: Self) {
        (self.count, self.values, self.source) =
            (self.count + other.count, self.values + other.values, self.source + other.source);
        (self.from, self.to) = (self.from.min(other.from), self.to.max(other.to));
    }
}

impl Line {
    pub(super) fn total(&self) -> &Elements {
        &self.total
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = &Elements> {
        self.runs.iter()
    }

    pub(super) fn oldest(&self) -> Instant {
        self.runs.front().map_or(Instant::NEVER, |run| run.from)
    }

    pub(super) fn postpone(&mut self, span: Seconds) {
        self.runs.iter_mut().for_each(|run| (run.from, run.to) = (run.from + span, run.to + span));
    }

    pub(super) fn push(&mut self, run: Elements) {
        self.total.add(run);
        self.runs.push_back(run);
        if self.runs.len() == MOST_RUNS {
            // Joins neighbours up to an even size, so that old runs do not grow faster than new ones.
            let even = self.total.count / (MOST_RUNS / 4) as f64;
            for run in std::mem::take(&mut self.runs) {
                match self.runs.back_mut() {
                    Some(last) if last.count + run.count <= even => last.add(run),
                    _ => self.runs.push_back(run),
                }
            }
        }
    }

    /// How many of the oldest are as much `work` as so many of the mean size.
    pub(super) fn as_much_as(&self, count: f64, work: impl Fn(&Elements) -> f64) -> f64 {
        let (mut wanted, mut found) = (work(&self.total) * (count / self.total.count), 0.0);
        if self.runs.len() < 2 || wanted <= 0.0 {
            return count;
        }
        for run in &self.runs {
            if work(run) > wanted {
                return found + run.count * (wanted / work(run));
            }
            (wanted, found) = (wanted - work(run), found + run.count);
        }
        found
    }

    /// Takes the oldest `count`, or all there is. A crumb that rounding would leave goes too.
    pub(super) fn take(&mut self, count: f64) -> Option<Elements> {
        let (mut taken, mut wanted) = (None::<Elements>, count);
        while let Some(first) = self.runs.front_mut().filter(|_| wanted > 0.0) {
            let mut part = *first;
            if first.count > wanted + count * 1e-13 + 1e-9 {
                let share = wanted / first.count;
                part = Elements { to: first.from + (first.to - first.from) * share, ..first.times(share) };
                *first = Elements { from: part.to, ..first.times(1.0 - share) };
                wanted = 0.0;
            } else {
                wanted -= part.count;
                self.runs.pop_front();
            }
            match &mut taken {
                Some(taken) => taken.add(part),
                None => taken = Some(part),
            }
        }
        // Where little is left, it is counted afresh, or it would be lost in the rounding of what has gone.
        match self.runs.len() {
            0 | 1 => self.total = self.runs.front().copied().unwrap_or_default(),
            _ => self.total.add(taken.unwrap_or_default().times(-1.0)),
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_backlog_keeps_its_times_in_bounded_memory() {
        let mut line = Line::default();
        for second in (0..100_000).map(f64::from) {
            line.push(Elements {
                count: 10.0,
                values: 10.0,
                source: 5.0,
                from: Instant(second),
                to: Instant(second + 1.0),
            });
        }
        assert!(line.runs.len() < MOST_RUNS);
        let taken = line.take(250_000.0).unwrap();
        assert_eq!(
            [taken.source, taken.to.0, line.oldest().0, line.total.count].map(f64::round),
            [125e3, 25e3, 25e3, 750e3]
        );
    }
}
