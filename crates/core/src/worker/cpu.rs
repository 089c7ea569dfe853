//! How fast each class of thread on one VM runs, given all the others: they share the vCPUs, the locks that they visit
//! (Python's interpreters, served models and GPUs), and the VM's disk and network.
//!
//! A mix of classes is solved as the one-class network with the same mean and variance of runnable threads. That is
//! exact for one class. A lock is a network of its own, and a thread queued for it counts as waiting on the VM.

use super::servers::{Contention, Servers};
use crate::math::{fixed_point, root};

const TOLERANCE: f64 = 1e-4;
/// Locks that slow the same threads are solved in turn, at most this many times over.
const MOST_ROUNDS: usize = 50;

/// Like threads. Times are seconds per second of a bundle's length.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Class {
    pub threads: f64,
    /// On this VM's vCPU.
    pub cpu: f64,
    pub wait: f64,
    /// The time that its bytes take of the VM's disk or network.
    pub transfer: f64,
    /// From 0 for costs that vary like an exponential to 1 for constant costs, which fall into step behind a lock.
    pub steadiness: f64,
    /// Solved: time queued for the locks that are held on a vCPU, and for the GPUs.
    pub lock_queue: f64,
    pub gpu_queue: f64,
    /// Solved: time queued for the disk or network.
    pub transfer_queue: f64,
    /// Solved: the part of `cpu` under locks that threads queue for.
    pub contended: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lock {
    pub id: u32,
    /// Threads that can hold it at once: the copies of a served model.
    pub holders: u32,
    /// A class's threads are spread evenly over this many such locks, one to a process.
    pub copies: u32,
}

/// The part of a class's `cpu` that holds one lock, or of its `wait` that holds a GPU.
#[derive(Clone, Copy, Debug)]
struct Visit {
    lock: Lock,
    class: usize,
    time: f64,
    /// Solved.
    queue: f64,
}

/// The threads of one VM.
#[derive(Debug, Default)]
pub(crate) struct Sharing {
    pub classes: Vec<Class>,
    visits: Vec<Visit>,
    visits_several: bool,
    /// The stretch of the vCPUs to start from, and how near is near enough, where a rough answer will do.
    pub roughly: Option<(f64, f64)>,
}

impl Lock {
    /// The interpreter locks of `copies` processes, of which `first` is one.
    pub(crate) fn of_processes(first: u32, copies: u32) -> Self {
        Self { id: first, holders: 1, copies }
    }

    const GPUS: u32 = u32::MAX;

    pub(crate) fn of_gpus(slots: u32) -> Self {
        Self { id: Self::GPUS, holders: slots, copies: 1 }
    }

    pub(crate) fn of_model(step: usize, copies: u32) -> Self {
        Self { id: Self::GPUS - 1 - step as u32, holders: copies, copies: 1 }
    }
}

impl Class {
    /// Seconds that one second of length takes.
    pub(crate) fn pace(&self, stretch: f64) -> f64 {
        self.cpu * stretch + self.lock_queue + self.gpu_queue + self.wait + self.transfer_queue
    }
}

impl Sharing {
    pub(crate) fn clear(&mut self) {
        self.classes.clear();
        self.visits.clear();
        self.visits_several = false;
    }

    pub(crate) fn add(&mut self, class: Class, visits: impl IntoIterator<Item = (Lock, f64)>) {
        let (index, before) = (self.classes.len(), self.visits.len());
        let visits = visits.into_iter().filter(|&(_, time)| time > 0.0);
        self.visits.extend(visits.map(|(lock, time)| Visit { lock, class: index, time, queue: 0.0 }));
        self.visits_several |= self.visits.len() > before + 1;
        self.classes.push(class);
    }

    pub(crate) fn has_locks(&self) -> bool {
        !self.visits.is_empty()
    }

    /// Fills in each class's queueing, and returns the contention for the vCPUs.
    pub(crate) fn share(&mut self, vcpus: &Servers) -> Contention {
        self.visits.sort_unstable_by_key(|visit| (visit.lock, visit.class));
        let mut contention = self.share_vcpus(vcpus);
        let load =
            |classes: &[Class], stretch| classes.iter().map(|c| c.threads * c.transfer / c.pace(stretch)).sum::<f64>();
        if load(&self.classes, contention.stretch) > 1.0 {
            // The least delay, in proportion to each class's bytes, that brings the link down to its speed.
            let mut excess = |delay: f64| {
                self.classes.iter_mut().for_each(|class| class.transfer_queue = class.transfer * delay);
                contention = self.share_vcpus(vcpus);
                1.0 - 1.0 / load(&self.classes, contention.stretch)
            };
            let delay = root(0.0, 1e5, TOLERANCE, &mut excess);
            excess(delay);
        }
        contention
    }

    fn share_vcpus(&mut self, vcpus: &Servers) -> Contention {
        let threads: f64 = self.classes.iter().filter(|class| class.cpu > 0.0).map(|class| class.threads).sum();
        let (least, most) = (vcpus.saturated(1.0), vcpus.saturated(threads));
        let mut contention = least;
        let (guess, tolerance) = self.roughly.unwrap_or((0.0, TOLERANCE));
        let stretch = fixed_point(
            guess.min(most.stretch).max(least.stretch),
            least.stretch,
            most.stretch,
            tolerance,
            |stretch| {
                self.share_locks(stretch);
                if most.stretch > least.stretch {
                    contention = self.runnable(stretch).contention(vcpus, threads, stretch);
                }
                contention.stretch
            },
        );
        Contention { stretch, occupancy: contention.occupancy.min(stretch) }
    }

    fn share_locks(&mut self, stretch: f64) {
        for _ in 0..if self.visits_several { MOST_ROUNDS } else { 1 } {
            let paces = |classes: &[Class]| classes.iter().map(|class| class.pace(stretch)).sum::<f64>();
            let before = paces(&self.classes);
            for visits in self.visits.chunk_by_mut(|a, b| a.lock == b.lock) {
                share_lock(visits, &mut self.classes, stretch);
            }
            if (paces(&self.classes) - before).abs() <= TOLERANCE * before {
                break;
            }
        }
    }

    /// The threads that want a vCPU. However many want a lock, the VM sees only those that hold it.
    fn runnable(&mut self, stretch: f64) -> Runnable {
        let mut runnable = Runnable::default();
        self.classes.iter_mut().for_each(|class| class.contended = 0.0);
        for visits in self.visits.chunk_by(|a, b| a.lock == b.lock) {
            let Lock { id, holders, copies } = visits[0].lock;
            if id != Lock::GPUS && threads_at(visits, &self.classes) > f64::from(holders) {
                let mut holding = 0.0;
                for visit in visits {
                    let class = &mut self.classes[visit.class];
                    holding += class.threads * visit.time * stretch / class.pace(stretch);
                    class.contended += visit.time;
                }
                runnable.add(f64::from(holders * copies), holding / f64::from(holders * copies));
            }
        }
        for class in &self.classes {
            runnable.add(class.threads, (class.cpu - class.contended) * stretch / class.pace(stretch));
        }
        runnable
    }
}

/// The threads that may want one copy of a lock.
fn threads_at(visits: &[Visit], classes: &[Class]) -> f64 {
    visits.iter().map(|visit| classes[visit.class].threads).sum::<f64>() / f64::from(visits[0].lock.copies)
}

/// Solves one lock, given the stretch of the vCPUs and the queueing for other locks.
fn share_lock(visits: &mut [Visit], classes: &mut [Class], stretch: f64) {
    let (holders, copies) = (f64::from(visits[0].lock.holders), f64::from(visits[0].lock.copies));
    let threads = threads_at(visits, classes);
    if threads <= holders {
        return;
    }
    let (lock, is_gpu) = (Servers::plain(holders), visits[0].lock.id == Lock::GPUS);
    // Busy vCPUs do not slow a GPU.
    let held = if is_gpu { 1.0 } else { stretch };
    fixed_point(1.0, 1.0, threads / holders, TOLERANCE, |lock_stretch| {
        let (mut at_lock, mut steady) = (Runnable::default(), 0.0);
        for visit in visits.iter_mut() {
            let (class, queue) = (&mut classes[visit.class], visit.time * held * (lock_stretch - 1.0));
            let total = if is_gpu { &mut class.gpu_queue } else { &mut class.lock_queue };
            *total = (*total - std::mem::replace(&mut visit.queue, queue)).max(0.0) + queue;
            let share = visit.time * held * lock_stretch / class.pace(stretch);
            at_lock.add(class.threads / copies, share);
            steady += class.threads / copies * share * class.steadiness;
        }
        let varying = at_lock.contention(&lock, threads, lock_stretch).stretch;
        let in_step = at_lock.in_step(holders, threads, lock_stretch);
        varying + (in_step - varying) * steady / at_lock.mean.max(f64::MIN_POSITIVE)
    });
}

/// The number of threads at some servers, where each is there for its own share of the time.
#[derive(Default)]
struct Runnable {
    mean: f64,
    squares: f64,
}

impl Runnable {
    fn add(&mut self, threads: f64, share: f64) {
        self.mean += threads * share;
        self.squares += threads * share * share;
    }

    /// The like threads that would give the same mean and variance, and their work per second of waiting.
    fn as_one_class(&self, most: f64, stretch: f64) -> (f64, f64) {
        if self.squares <= 0.0 {
            return (1.0, 0.0);
        }
        let threads = (self.mean * self.mean / self.squares).min(most);
        (threads, self.mean / ((threads - self.mean).max(0.0) * stretch))
    }

    fn contention(&self, servers: &Servers, most: f64, stretch: f64) -> Contention {
        let (threads, ratio) = self.as_one_class(most, stretch);
        servers.contention(threads, ratio)
    }

    /// The stretch if no thread ever queued until the servers were full.
    fn in_step(&self, servers: f64, most: f64, stretch: f64) -> f64 {
        let (threads, ratio) = self.as_one_class(most, stretch);
        (threads / servers - 1.0 / ratio).max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(vcpus: f64, classes: impl IntoIterator<Item = (Class, Vec<(Lock, f64)>)>) -> Vec<f64> {
        let mut vm = Sharing::default();
        classes.into_iter().for_each(|(class, visits)| vm.add(class, visits));
        let stretch = vm.share(&Servers::plain(vcpus)).stretch;
        vm.classes.iter().map(|class| (1000.0 / class.pace(stretch)).round() / 1000.0).collect()
    }

    fn class(threads: f64, cpu: f64) -> Class {
        Class { threads, cpu, wait: 1.0 - cpu, ..Class::default() }
    }

    fn python(first: u32, copies: u32, class: Class) -> (Class, Vec<(Lock, f64)>) {
        (class, vec![(Lock::of_processes(first, copies), class.cpu)])
    }

    #[test]
    fn waiting_threads_are_not_slowed_by_busy_ones() {
        assert_eq!(rates(4.0, [(class(8.0, 1.0), vec![]), (class(8.0, 0.0), vec![])]), [0.5, 1.0]);
    }

    #[test]
    fn each_lock_is_a_network_of_its_own() {
        // Four threads at one part in four keep one server 79.4% busy; pooling the locks would give 89%.
        assert_eq!(rates(4.0, [0, 1, 2, 3].map(|id| python(id, 1, class(4.0, 0.25)))), [0.794; 4]);
        assert_eq!(rates(4.0, [python(0, 4, class(16.0, 0.25))]), [0.794]);
    }

    #[test]
    fn threads_queue_at_each_lock_that_they_visit() {
        // Two like servers in a ring of n threads are each busy n / (n + 1) of the time.
        let halves = [0, 1].map(|id| (Lock::of_processes(id, 1), 0.5)).to_vec();
        let each = rates(64.0, [(class(4.0, 1.0), halves)])[0];
        assert!((each * 4.0 * 0.5 / 0.8 - 1.0).abs() < 0.1, "{each}");
    }

    #[test]
    fn constant_costs_fall_into_step_behind_a_lock() {
        let steady = |threads| python(0, 1, Class { steadiness: 1.0, ..class(threads, 0.25) });
        assert_eq!([rates(2.0, [steady(4.0)]), rates(2.0, [steady(8.0)])], [[1.0], [0.5]]);
    }

    #[test]
    fn a_link_holds_its_threads_to_its_speed() {
        let sender = Class { transfer: 0.5, ..class(8.0, 0.1) };
        assert_eq!(rates(8.0, [(sender, vec![]), (class(1.0, 0.0), vec![])]), [0.25, 1.0]);
    }
}
