//! The mean mix of CPU and waiting in some like bundles of a stage. Draws set a bundle's length, never its mix, so all
//! those on a VM progress at one rate.

use std::ops::Index;

use super::cpu::{Class, Lock, Sharing};
use super::shape::Shape;
use crate::ids::{Id, LoadId, StageId};
use crate::pipeline::{Demand, Resource};
use crate::services::{Services, Throttle};

/// Callers may move by this share before the services' delays are worked out again.
const DRIFT: f64 = 0.02;

/// Quantities are per second of a bundle's length, unless their names say otherwise.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Load {
    pub stage: StageId,
    pub mix: Demand,
    pub elements: f64,
    pub hazard_per_element: f64,
    pub throttle: Throttle,
}

/// A pool's loads, and the threads at work in those that call a service.
#[derive(Default)]
pub(crate) struct Loads {
    loads: Vec<Load>,
    /// By load: now, and when the services last heard.
    callers: Vec<(i32, i32)>,
    moved: bool,
}

impl Load {
    /// From what `values` of the stage's input costs.
    pub(crate) fn new(stage: StageId, values: f64, demand: &Demand) -> Self {
        Self {
            stage,
            mix: demand.per_second(),
            elements: values / demand.length().0,
            hazard_per_element: demand.hazard / values,
            throttle: Throttle::default(),
        }
    }

    /// Adds `threads` of this load in `process`, on a VM of this `speed`.
    pub(crate) fn join(&self, vm: &mut Sharing, threads: f64, process: Lock, speed: f64, shape: &Shape) {
        let mix = &self.mix;
        let class = Class {
            threads,
            cpu: mix.cpu.0 / speed,
            wait: (mix.wait + self.throttle.delay).0,
            transfer: shape.transfer_time(mix).0,
            steadiness: mix.steadiness(),
            ..Class::default()
        };
        let locks = mix.visits.iter().map(|&(resource, work)| (lock_of(resource, process), work.0 / speed));
        vm.add(class, locks.chain([(Lock::of_gpus(shape.gpu_slots), mix.gpu.0)]));
    }
}

pub(super) fn lock_of(resource: Resource, process: Lock) -> Lock {
    match resource {
        Resource::Interpreter => process,
        Resource::Model { step, copies } => Lock::of_model(step, copies),
    }
}

impl Loads {
    pub(crate) fn add(&mut self, load: Load) -> LoadId {
        self.moved |= !load.mix.calls.is_empty();
        self.loads.push(load);
        self.callers.push((0, 0));
        LoadId::new(self.loads.len() - 1)
    }

    pub(crate) fn replace(&mut self, id: LoadId, load: Load) {
        self.moved |= !load.mix.calls.is_empty();
        self.loads[id] = load;
    }

    pub(super) fn count_threads(&mut self, id: LoadId, change: i32) {
        if !self.loads[id].mix.calls.is_empty() {
            let (now, heard) = &mut self.callers[id];
            *now += change;
            self.moved |= f64::from(now.abs_diff(*heard)) > DRIFT * f64::from(*heard);
        }
    }

    pub(crate) fn have_callers(&self) -> bool {
        self.loads.iter().any(|load| !load.mix.calls.is_empty())
    }

    /// Whether the services should hear of the callers again.
    #[inline]
    pub(crate) fn callers_moved(&self) -> bool {
        self.moved
    }

    /// Takes on the services' delays, and returns whether that changed any load.
    pub(crate) fn throttle(&mut self, services: &Services) -> bool {
        self.moved = false;
        self.callers.iter_mut().for_each(|(now, heard)| *heard = *now);
        let mut changed = false;
        for load in &mut self.loads {
            let throttle = services.throttle(&load.mix.calls);
            changed |= std::mem::replace(&mut load.throttle, throttle) != throttle;
        }
        changed
    }
}

impl Index<LoadId> for Loads {
    type Output = Load;
    #[inline]
    fn index(&self, id: LoadId) -> &Load {
        &self.loads[id]
    }
}
