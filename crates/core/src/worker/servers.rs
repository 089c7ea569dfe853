//! The closed queueing network of threads that alternate between some servers (vCPUs, a lock) and waiting.
//!
//! A real bundle alternates thousands of times, so it is simulated as progressing evenly at this network's rate.

use crate::{Cores, Machine, Model};

/// Terms of the distribution below this share of its mode are dropped.
const NEGLIGIBLE: f64 = 1e-7;
/// Standard deviations past which a tail is as small as that.
const SURE: f64 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Servers {
    count: f64,
    /// Up to this many threads, each runs at `gain`. From there the total rises evenly to `top`, at `count` threads.
    linear: f64,
    gain: f64,
    top: f64,
}

/// For one second of work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Contention {
    /// Time at the servers, queueing included.
    pub stretch: f64,
    /// Time for which a server is occupied.
    pub occupancy: f64,
}

impl Servers {
    pub(crate) fn plain(count: f64) -> Self {
        Self { count, linear: count, gain: 1.0, top: count }
    }

    pub(crate) fn vcpus(machine: &Machine, model: &Model) -> Self {
        let count = f64::from(machine.vcpus);
        let top = count * (1.0 - model.large_vm_loss).powf((count / model.small_vm_vcpus).log2().max(0.0));
        match machine.cores {
            Cores::Hyperthreads if count > 1.0 && model.hyperthread_gain > 1.0 => {
                Self { count, linear: top / 2.0, gain: model.hyperthread_gain, top }
            }
            Cores::Shared(sustained) => Self { count, linear: sustained, gain: 1.0, top: sustained },
            _ => Self { count, linear: if top < count { top / 2.0 } else { count }, gain: 1.0, top },
        }
    }

    /// Work done a second by one thread alone, and by enough to fill them.
    pub(crate) fn alone(&self) -> f64 {
        self.speed(1.0)
    }

    pub(crate) fn top(&self) -> f64 {
        self.top
    }

    /// Work done a second while this many threads are runnable.
    fn speed(&self, runnable: f64) -> f64 {
        if runnable >= self.count {
            self.top
        } else if runnable <= self.linear {
            runnable * self.gain
        } else {
            let low = self.linear * self.gain;
            low + (self.top - low) * (runnable - self.linear) / (self.count - self.linear)
        }
    }

    /// With every one of `threads` always runnable: the most contention that they can meet.
    pub(crate) fn saturated(&self, threads: f64) -> Contention {
        let threads = threads.max(1.0);
        let speed = self.speed(threads);
        Contention { stretch: threads / speed, occupancy: threads.min(self.count) / speed }
    }

    /// For `threads` that each need `ratio` seconds of a server per second of waiting.
    pub(crate) fn contention(&self, threads: f64, ratio: f64) -> Contention {
        let threads = threads.max(1.0);
        let fewer = whole(threads + 1e-6);
        let part = threads - fewer;
        if part < 1e-6 {
            return self.solve(fewer, ratio);
        }
        let (low, high) = (self.solve(fewer, ratio), self.solve(fewer + 1.0, ratio));
        Contention {
            stretch: low.stretch + (high.stretch - low.stretch) * part,
            occupancy: low.occupancy + (high.occupancy - low.occupancy) * part,
        }
    }

    /// The servers of a resource that is full when these are only `share` full.
    pub(crate) fn narrowed(&self, share: f64) -> Self {
        if share > 0.99 { *self } else { Self::plain((self.count * share).round().max(1.0)) }
    }

    /// For threads that come at random, and take this share of the servers' time. There are never
    /// more than `most`. Returns too the chance that one finds every server busy.
    pub(crate) fn open(&self, load: f64, most: f64) -> (Contention, f64) {
        let (load, limit) = (load.clamp(1e-12, 1.0 - 1e-9), self.saturated(most));
        let (mut chance, mut total, mut runnable, mut occupied, mut k) = (1.0, 1.0, 0.0, 0.0, 0.0);
        while k < self.count && chance > total * NEGLIGIBLE {
            k += 1.0;
            chance *= load * self.top / self.speed(k);
            (total, runnable) = (total + chance, runnable + chance * k);
        }
        // From there on, each count is less likely than the last by the load.
        let beyond = chance * load / (1.0 - load);
        occupied += runnable + beyond * k;
        runnable += beyond * (k + 1.0 / (1.0 - load));
        let (work, full) = ((total + beyond) * load * self.top, (chance + beyond) / (total + beyond));
        (
            Contention {
                stretch: (runnable / work).min(limit.stretch),
                occupancy: (occupied / work).min(limit.occupancy),
            },
            full,
        )
    }

    /// The chance of k runnable threads is that of k - 1, times (threads - k + 1) x ratio / speed(k).
    /// Summed outward from the mode, so that it neither overflows nor visits every k.
    fn solve(&self, threads: f64, ratio: f64) -> Contention {
        if threads <= self.linear || ratio > 1e9 {
            return self.saturated(threads);
        }
        // While the servers are full, the number of waiting threads is Poisson. Mostly it leaves them no other way.
        let waiting = self.top / ratio;
        if threads - self.count > waiting + SURE * (waiting.sqrt() + 1.0) {
            return Contention { stretch: (threads - waiting) / self.top, occupancy: self.count / self.top };
        }
        let rise = |k: f64| (threads - k + 1.0) * ratio / self.speed(k);
        let (mut mode, mut above) = (1.0, threads + 1.0);
        while above - mode > 1.0 {
            let middle = whole((mode + above) / 2.0);
            *if rise(middle) >= 1.0 { &mut mode } else { &mut above } = middle;
        }
        let (mut runnable, mut work, mut occupied) = (0.0, 0.0, 0.0);
        let mut add = |k: f64, chance: f64| {
            runnable += chance * k;
            work += chance * self.speed(k);
            occupied += chance * k.min(self.count);
        };
        let (mut k, mut chance) = (mode, 1.0);
        while chance > NEGLIGIBLE {
            add(k, chance);
            k += 1.0;
            chance *= rise(k);
        }
        (k, chance) = (mode, 1.0);
        while k > 1.0 && chance > NEGLIGIBLE {
            chance *= self.speed(k) / ((threads - k + 1.0) * ratio);
            k -= 1.0;
            add(k, chance);
        }
        Contention { stretch: runnable / work, occupancy: occupied / work }
    }
}

/// `floor`, for a count. On plain x86-64 that is a library call, and this is two instructions.
fn whole(count: f64) -> f64 {
    f64::from(count as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_server_follows_the_machine_repairman_formula() {
        for threads in [1, 2, 4, 8, 20, 21, 60] {
            let terms: Vec<f64> = (0..=threads).map(|k| (1..=k).map(|i| 3.0 / f64::from(i)).product()).collect();
            let busy = 1.0 - terms[threads as usize] / terms.iter().sum::<f64>();
            let stretch = Servers::plain(1.0).contention(threads.into(), 1.0 / 3.0).stretch;
            assert!((f64::from(threads) / (stretch + 3.0) - busy).abs() < 1e-6, "{threads} threads");
        }
    }

    #[test]
    fn a_hyperthread_gains_only_while_cores_are_spare() {
        let cpu = Servers { count: 4.0, linear: 2.0, gain: 1.5, top: 4.0 };
        assert_eq!([1.0, 2.0, 3.0, 4.0, 9.0].map(|k| cpu.speed(k)), [1.5, 3.0, 3.5, 4.0, 4.0]);
    }
}
