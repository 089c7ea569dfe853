//! What to simulate. Whoever builds a [`Job`] has already applied Dataflow's defaults and checked each value: numbers
//! are finite and not negative, indices are in range, and every step comes after the steps that it reads.

mod constant;
mod model;
mod options;
mod step;
mod traffic;

pub use constant::{Constant, Interval, Provenance, Quantity};
pub use model::Model;
pub use options::*;
pub use step::*;
pub use traffic::Traffic;

use serde::Serialize;

use crate::units::Work;
use crate::{Bytes, BytesPerSecond, Prices, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub mode: Mode,
    pub sdk: Sdk,
    pub seed: u64,
    /// The speed, as in [`Machine::speed`], of the vCPU on which the steps' CPU costs were measured.
    pub measured_speed: f64,
    pub options: Options,
    pub steps: Vec<Step>,
    pub services: Vec<Service>,
    pub faults: Vec<Fault>,
    /// Streaming with autoscaling, in order of time.
    pub updates: Vec<Update>,
    /// Streaming: a job that its own traffic leaves further behind than this does not keep up.
    pub max_backlog: Seconds,
    pub model: Model,
    pub prices: Prices,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Batch {
        runs_per_day: Option<f64>,
    },
    /// `duration` is the traffic to simulate, which starts when the first workers are ready.
    Streaming {
        duration: Seconds,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sdk {
    Python,
    Java,
    Go,
}

/// A system outside the job. Limits apply to the whole pool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub name: String,
    pub latency: Seconds,
    /// Standard deviation over mean, from call to call.
    pub latency_cv: f64,
    pub latency_per_element: Seconds,
    pub elements_per_s: Option<f64>,
    pub bytes_per_s: Option<BytesPerSecond>,
    pub calls_per_s: Option<f64>,
    /// The rate limits are metered over this long, so a job may burst by one window's worth.
    pub quota_window: Seconds,
    pub max_connections: Option<f64>,
    /// With none, a caller waits its turn and never fails.
    pub backoff: Option<Backoff>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    pub initial: Seconds,
    pub factor: f64,
    pub max: Seconds,
    pub retries: u32,
}

/// `at` counts from submission in batch, and from the start of traffic in streaming.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    LostWorkers {
        at: Seconds,
        workers: u32,
    },
    Outage {
        at: Seconds,
        service: usize,
        lasts: Seconds,
    },
    /// Nothing is processed. The workers are still billed, and their processes start afresh at the end.
    JobDown {
        at: Seconds,
        lasts: Seconds,
    },
}

/// An in-flight change of a streaming job's options, `at` a time since the start of traffic. What it leaves out stays.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Update {
    pub at: Seconds,
    pub min_workers: Option<u32>,
    pub max_workers: Option<u32>,
    pub target_cpu: Option<f64>,
}

/// Why a job cannot be simulated: Dataflow would refuse it, or it is past one of the simulator's limits.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The index of the step at fault, if one is.
    pub step: Option<usize>,
    pub message: String,
}

impl Fault {
    /// When it begins, and how long it lasts.
    pub(crate) fn span(self) -> (Seconds, Seconds) {
        match self {
            Self::LostWorkers { at, .. } => (at, Seconds::ZERO),
            Self::Outage { at, lasts, .. } | Self::JobDown { at, lasts } => (at, lasts),
        }
    }
}

impl Job {
    /// A stream's whole scenario goes on for this long after a fault or an update.
    const AFTERMATH: Seconds = Seconds(1200.0);

    /// For a job with no target of its own.
    pub const USUAL_MAX_BACKLOG: Seconds = Seconds(900.0);

    /// A job with no steps yet, on a fixed pool, under the default model and at no cost.
    pub fn new(mode: Mode, sdk: Sdk, machine: Machine, workers: u32) -> Self {
        let disk = Disk {
            size: Bytes::GIB * 25.0,
            throughput: BytesPerSecond::INFINITY,
            seek_time: Seconds::ZERO,
            count: None,
            boot_size: Bytes::ZERO,
        };
        Self {
            model: Model::on(sdk, &machine),
            mode,
            sdk,
            seed: 0,
            measured_speed: 1.0,
            options: Options::new(machine, disk, workers),
            steps: Vec::new(),
            services: Vec::new(),
            faults: Vec::new(),
            updates: Vec::new(),
            max_backlog: Self::USUAL_MAX_BACKLOG,
            prices: Prices::default(),
        }
    }

    pub fn is_streaming(&self) -> bool {
        matches!(self.mode, Mode::Streaming { .. })
    }

    /// Whether `number_of_worker_harness_threads` counts for each of this SDK's processes, and not for the VM.
    pub fn threads_are_per_process(&self, sdk: Sdk) -> bool {
        self.is_streaming() && sdk == Sdk::Python
    }

    pub(crate) fn sorts_on_workers(&self) -> bool {
        !self.is_streaming() && !self.options.service_shuffle
    }

    /// Of the traffic; zero in batch.
    pub fn duration(&self) -> Seconds {
        if let Mode::Streaming { duration } = self.mode { duration } else { Seconds::ZERO }
    }

    /// A CPU time that is known for an N1 vCPU, as the model takes it.
    pub(crate) fn cpu_work(&self, time: Seconds) -> Work {
        Work::lasting(time * (self.model.day_factor * self.model.error_factor * self.model.family_factor))
    }

    /// Likewise a CPU time that a step states.
    pub(crate) fn stated_work(&self, time: Seconds) -> Work {
        self.cpu_work(time * (self.measured_speed * self.model.cost_factor))
    }

    /// Likewise a wait that a step or a service states.
    pub(crate) fn stated_wait(&self, time: Seconds) -> Seconds {
        time * (self.model.day_factor * self.model.error_factor * self.model.cost_factor)
    }

    /// The most workers that it may ever have.
    pub fn most_workers(&self) -> u32 {
        let ceilings = self.options.autoscaling.map(|limits| limits.max_workers).into_iter();
        ceilings.chain(self.updates.iter().filter_map(|update| update.max_workers)).fold(self.options.workers, u32::max)
    }

    /// The job's own machine, and those that right fitting may add.
    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        let hinted = self.steps.iter().filter_map(|step| step.hints.machine.as_ref());
        std::iter::once(&self.options.machine).chain(hinted.filter(|_| self.options.right_fitting))
    }

    /// Those of its own workers, or else of the first pool that right fitting adds with any.
    pub fn gpus(&self) -> Option<Gpus> {
        self.options
            .gpus
            .or_else(|| self.steps.iter().find_map(|step| step.hints.gpus).filter(|_| self.options.right_fitting))
    }

    /// The elements a second of all its streams, each at its peak.
    pub fn peak_input(&self) -> f64 {
        self.streams().map(|stream| stream.traffic.peak(self.duration()).0).sum()
    }

    pub(crate) fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.steps.iter().filter_map(|step| if let Kind::Stream(stream) = &step.kind { Some(stream) } else { None })
    }

    pub fn sdk_of(&self, step: &Step) -> Sdk {
        step.sdk.unwrap_or(self.sdk)
    }

    /// The SDKs that run on each worker, in a fixed order.
    pub fn sdks(&self) -> Vec<Sdk> {
        let used = |sdk: &Sdk| *sdk == self.sdk || self.steps.iter().any(|step| step.sdk == Some(*sdk));
        [Sdk::Python, Sdk::Java, Sdk::Go].into_iter().filter(used).collect()
    }

    /// The time that covers all the traffic, faults and updates that a streaming job states.
    pub fn whole_scenario(&self) -> Seconds {
        let faults = self.faults.iter().map(|fault| fault.span().0 + fault.span().1);
        let events = faults.chain(self.updates.iter().map(|update| update.at)).map(|at| at + Self::AFTERMATH);
        self.streams().map(|stream| stream.traffic.length()).chain(events).fold(Seconds::ZERO, Seconds::max)
    }
}
