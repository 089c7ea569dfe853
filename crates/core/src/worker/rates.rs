//! The rates at which a VM's lanes run, and where their time goes, from one change in the lanes to the next.

use super::cpu::{Class, Lock, Sharing};
use super::lane::{Lane, LaneId, Phase};
use super::load::{Load, Loads, lock_of};
use super::meter::Meter;
use super::servers::Contention;
use super::spec::Spec;
use crate::ids::{LoadId, StageId};
use crate::pipeline::Resource;
use crate::record::Activity;
use crate::units::Instant;
use crate::{Sdk, Seconds, ThreadTime};

#[derive(Debug, Default)]
pub(crate) struct Rates {
    since: Instant,
    /// Per second.
    pub activity: Activity,
    /// By stage, per second.
    time: Vec<(StageId, ThreadTime)>,
    /// vCPU time up to `since`.
    cpu_used: Seconds,
    /// Kept for their allocations.
    sharing: Sharing,
    classes: Vec<LikeLanes>,
}

/// The lanes that one class stands for.
#[derive(Debug)]
struct LikeLanes {
    first: LaneId,
    /// The load, phase and threads that another must have to join them, if any may.
    like: Option<(LoadId, Phase, usize)>,
    lanes: u32,
    threads: f64,
    pace: f64,
}

impl Rates {
    /// Sets each lane's pace, for a VM of this `speed` that loses the share `gc` of it.
    pub(crate) fn solve(&mut self, lanes: &mut [Lane], speed: f64, gc: f64, spec: &Spec, loads: &Loads) {
        self.gather(lanes);
        self.sharing.clear();
        for like in &self.classes {
            like.join(&mut self.sharing, &loads[like.first.load], speed * (1.0 - gc), spec);
        }
        let contention = self.sharing.share(&spec.shape.vcpus);
        self.activity = Activity::default();
        self.time.clear();
        for (class, like) in self.sharing.classes.iter().zip(&mut self.classes) {
            like.pace = class.pace(contention.stretch);
            let (load, threads, covered) = (&loads[like.first.load], Seconds(class.threads), class.threads / like.pace);
            self.activity.threads += class.threads;
            self.activity.vcpus += covered * class.cpu * contention.occupancy;
            let time = match like.first.phase {
                Phase::Setup => ThreadTime { setup: threads, ..ThreadTime::default() },
                Phase::RetryDelay => ThreadTime { retry_delay: threads, ..ThreadTime::default() },
                Phase::Slow => ThreadTime { slow_elements: threads, ..ThreadTime::default() },
                Phase::Work => {
                    self.activity.elements += covered * load.elements;
                    self.activity.gpus += covered * load.mix.gpu.0;
                    working_time(class, load, contention, gc).times(covered)
                }
            };
            match self.time.last_mut() {
                Some((stage, sum)) if *stage == like.first.stage => sum.add(&time, 1.0),
                _ => self.time.push((like.first.stage, time)),
            }
        }
        for lane in lanes {
            lane.pace = self.classes[lane.class].pace;
            lane.rate = 1.0 / lane.pace;
        }
    }

    /// Makes a class of each lane, but only one of all the like lanes that have a process to themselves. So a VM
    /// of 96 Python processes takes no longer to solve than one of two.
    fn gather(&mut self, lanes: &mut [Lane]) {
        self.classes.clear();
        lanes.sort_by_key(|lane| lane.id.process);
        for sharers in lanes.chunk_by_mut(|a, b| a.id.process == b.id.process) {
            let alone = sharers.len() == 1;
            for lane in sharers {
                let like = alone.then(|| (lane.id.load, lane.id.phase, lane.threads()));
                let twin = like.and_then(|_| self.classes.iter().position(|class| class.like == like));
                lane.class = twin.unwrap_or_else(|| {
                    self.classes.push(LikeLanes { first: lane.id, like, lanes: 0, threads: 0.0, pace: 0.0 });
                    self.classes.len() - 1
                });
                self.classes[lane.class].lanes += 1;
                self.classes[lane.class].threads += lane.threads() as f64;
            }
        }
    }

    /// Books the time since the last call, at the rates that held through it.
    pub(crate) fn book(&mut self, now: Instant, meter: &mut Meter) {
        let span = now - std::mem::replace(&mut self.since, now);
        meter.activity.add(self.activity, span);
        self.cpu_used += span * self.activity.vcpus;
        for (stage, time) in &self.time {
            meter.thread_time[*stage].add(time, span.0);
        }
    }

    /// Adds what has not been booked yet, and changes nothing.
    pub(crate) fn add_unbooked(&self, now: Instant, total: &mut Activity) {
        total.add(self.activity, now - self.since);
    }

    pub(crate) fn cpu_used(&self, now: Instant) -> Seconds {
        self.cpu_used + (now - self.since) * self.activity.vcpus
    }
}

impl LikeLanes {
    fn join(&self, vm: &mut Sharing, load: &Load, speed: f64, spec: &Spec) {
        let (threads, process) = (self.threads, Lock::of_processes(self.first.process, self.lanes));
        match self.first.phase {
            Phase::Work => load.join(vm, threads, process, speed, &spec.shape),
            Phase::Setup | Phase::RetryDelay => vm.add(Class { threads, wait: 1.0, ..Class::default() }, []),
            // A slow record is all CPU, under the same locks as the stage's other CPU.
            Phase::Slow => {
                let (class, mix) = (Class { threads, cpu: 1.0 / speed, ..Class::default() }, &load.mix);
                let share = |&(resource, work)| (lock_of(resource, process), class.cpu * (work / mix.cpu));
                match (mix.cpu.0 > 0.0, spec.stages[self.first.stage].sdk) {
                    (true, _) => vm.add(class, mix.visits.iter().map(share)),
                    (false, Sdk::Python) => vm.add(class, [(lock_of(Resource::Interpreter, process), class.cpu)]),
                    (false, _) => vm.add(class, []),
                }
            }
        }
    }
}

/// For one second of a bundle's length.
fn working_time(class: &Class, load: &Load, contention: Contention, gc: f64) -> ThreadTime {
    let cpu = Seconds(class.cpu * contention.occupancy);
    ThreadTime {
        cpu,
        cpu_queue: Seconds(class.cpu * (contention.stretch - contention.occupancy)),
        lock_queue: Seconds(class.lock_queue),
        gpu: load.mix.gpu,
        gpu_queue: Seconds(class.gpu_queue),
        wait: (load.mix.wait - load.mix.gpu).max(Seconds::ZERO),
        throttled: load.throttle.delay,
        bandwidth_queue: Seconds(class.transfer_queue),
        gc: cpu * gc,
        ..ThreadTime::default()
    }
}
