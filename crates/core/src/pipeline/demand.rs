//! What some work asks of a VM and of the services outside it.

use crate::units::Work;
use crate::{Bytes, Seconds};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Demand {
    pub cpu: Work,
    /// The parts of `cpu` that hold some other resource of the VM as well.
    pub visits: Vec<(Resource, Work)>,
    pub wait: Seconds,
    /// The part of `wait` that is spent on a GPU.
    pub gpu: Seconds,
    pub cpu_variance: f64,
    pub wait_variance: f64,
    /// The costs that the scenario states, and the part of them that does not vary, by their `cv`.
    pub stated: Work,
    pub steady: Work,
    /// Sent from the VM, which is the direction that Compute Engine limits.
    pub egress: Bytes,
    pub disk: Bytes,
    /// Billed by Dataflow Shuffle or Streaming Engine.
    pub metered: Bytes,
    /// Memory from start to end.
    pub held: Bytes,
    /// Further memory, taken evenly on the way.
    pub grows: Bytes,
    /// Exceptions expected.
    pub hazard: f64,
    pub calls: Vec<Calls>,
}

/// What a VM's threads queue for, besides its vCPUs, disk and network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resource {
    /// The interpreter lock of the thread's own Python process.
    Interpreter,
    /// The processes that serve a step's model.
    Model { step: usize, copies: u32 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Calls {
    pub service: usize,
    pub calls: f64,
    /// Times that the thread waits: fewer than the calls where several are in flight.
    pub waits: f64,
    pub elements: f64,
    pub bytes: Bytes,
    /// Summed over the calls.
    pub open: Seconds,
}

impl Demand {
    /// The time on an idle N1 vCPU. Progress is counted in this, whatever the machine.
    pub(crate) fn length(&self) -> Work {
        (self.cpu + Work::lasting(self.wait)).max(Work(1e-100))
    }

    /// From 0 for costs that vary like an exponential, or whose `cv` is not stated, to 1 for constant ones.
    pub(crate) fn steadiness(&self) -> f64 {
        self.steady / self.stated.max(Work(f64::MIN_POSITIVE))
    }

    pub(crate) fn visit(&mut self, resource: Resource, work: Work) {
        match self.visits.iter_mut().find(|(visited, _)| *visited == resource) {
            Some((_, sum)) => *sum += work,
            None => self.visits.push((resource, work)),
        }
    }

    /// Adds what it asks of a VM's time, and nothing else.
    pub(crate) fn add_work(&mut self, other: &Self, times: f64) {
        self.cpu += other.cpu * times;
        other.visits.iter().for_each(|&(resource, work)| self.visit(resource, work * times));
        self.stated += other.stated * times;
        self.steady += other.steady * times;
        self.wait += other.wait * times;
        self.gpu += other.gpu * times;
        self.egress += other.egress * times;
        self.disk += other.disk * times;
    }

    pub(crate) fn add(&mut self, other: &Self, times: f64) {
        self.add_work(other, times);
        self.cpu_variance += other.cpu_variance * times;
        self.wait_variance += other.wait_variance * times;
        self.metered += other.metered * times;
        self.held += other.held * times;
        self.grows += other.grows * times;
        self.hazard += other.hazard * times;
        other.calls.iter().for_each(|calls| self.add_calls(calls, times));
    }

    pub(crate) fn add_calls(&mut self, other: &Calls, times: f64) {
        let at = self.calls.iter().position(|calls| calls.service == other.service).unwrap_or_else(|| {
            self.calls.push(Calls { service: other.service, ..Calls::default() });
            self.calls.len() - 1
        });
        self.calls[at].add(other, times);
    }

    pub(crate) fn calls_to(&self, service: usize) -> Option<&Calls> {
        self.calls.iter().find(|calls| calls.service == service)
    }

    pub(crate) fn times(&self, factor: f64) -> Self {
        let mut scaled = Self::default();
        scaled.add(self, factor);
        scaled
    }

    /// The same mix, for one second of length.
    pub(crate) fn per_second(&self) -> Self {
        let mut mix = self.times(1.0 / self.length().0);
        mix.wait = Seconds((1.0 - mix.cpu.0).max(0.0));
        mix
    }
}

impl Calls {
    pub(crate) fn add(&mut self, other: &Self, times: f64) {
        self.calls += other.calls * times;
        self.waits += other.waits * times;
        self.elements += other.elements * times;
        self.bytes += other.bytes * times;
        self.open += other.open * times;
    }
}
