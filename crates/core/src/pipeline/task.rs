//! The pieces of work that fuse into a stage, and what each costs for one bundle.

use super::demand::{Calls, Demand, Resource};
use super::keys::KeySpread;
use crate::units::Work;
use crate::{Bytes, Cost, Job, Sdk, Seconds};

/// A quantity of a stage's input.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amount {
    pub values: f64,
    pub keys: f64,
    pub bundles: f64,
}

/// How many elements reach some point in a stage, for each value, key and bundle of the stage's input.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Flow(pub Amount);

#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub step: usize,
    pub flow: Flow,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    /// The step's own code, on elements of `size` that each hold `rows` of the original records.
    Process {
        size: Bytes,
        rows: f64,
    },
    /// Merging the partial results of a salted or lifted grouping.
    Merge(Cost),
    Transfer {
        channel: Channel,
        size: Bytes,
    },
    /// A lifted combine's table, and the accumulators that it writes.
    PreCombine {
        keys: KeySpread,
        size: Bytes,
    },
    /// Holding one key's values, or `most` of them.
    Collect {
        size: Bytes,
        most: f64,
    },
    /// Reading again the part of a side input that is not kept.
    SideInput {
        bytes_per_bundle: Bytes,
        held: Bytes,
        lookups_per_element: f64,
    },
    /// Writing the state of each key that is new, and running the timer that clears it.
    NewKeys {
        size: Bytes,
        expire: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Channel {
    ReadFiles { compressed: bool },
    WriteFiles,
    ReadStream,
    ReadShuffle,
    WriteShuffle,
}

impl Amount {
    pub(crate) fn add(&mut self, other: Self, times: f64) {
        self.values += other.values * times;
        self.keys += other.keys * times;
        self.bundles += other.bundles * times;
    }
}

impl Flow {
    pub(crate) const PER_VALUE: Self = Self(Amount { values: 1.0, keys: 0.0, bundles: 0.0 });
    pub(crate) const PER_KEY: Self = Self(Amount { values: 0.0, keys: 1.0, bundles: 0.0 });
    pub(crate) const PER_BUNDLE: Self = Self(Amount { values: 0.0, keys: 0.0, bundles: 1.0 });

    pub(crate) fn of(self, amount: Amount) -> f64 {
        self.0.values * amount.values + self.0.keys * amount.keys + self.0.bundles * amount.bundles
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        Self::default().plus(self, factor)
    }

    pub(crate) fn plus(mut self, other: Self, times: f64) -> Self {
        self.0.add(other.0, times);
        self
    }
}

/// Keys that a pre-combine table holds, from each SDK's source.
pub(crate) fn table_capacity(sdk: Sdk) -> f64 {
    match sdk {
        Sdk::Python => 100_000.0,
        Sdk::Java => 12_000.0,
        Sdk::Go => 2_000.0,
    }
}

/// The accumulators that a lifted combine writes for a bundle of `values`: more than its keys if the table overflows.
pub(crate) fn accumulators(keys: &KeySpread, values: f64, sdk: Sdk) -> f64 {
    let filling = keys.values_to_fill(table_capacity(sdk), values);
    if filling > 0.0 { keys.sampled(filling) * values / filling } else { 0.0 }
}

impl Task {
    /// Adds the cost of one bundle to `total`.
    pub(crate) fn charge(&self, bundle: Amount, sdk: Sdk, job: &Job, total: &mut Demand) {
        let elements = self.flow.of(bundle);
        let mut bill = Charge { job, sdk, total };
        let decoded = |size: Bytes| size + job.model.object_overhead;
        match &self.action {
            Action::Process { size, rows } => bill.process(self.step, elements, *size, *rows),
            Action::Merge(cost) => bill.user_cpu(self.step, *cost, elements),
            Action::Transfer { channel, size } => bill.transfer(*channel, elements, *size * elements),
            Action::PreCombine { keys, size } => {
                let written = accumulators(keys, elements, sdk);
                bill.total.held += decoded(*size) * written.min(table_capacity(sdk));
                bill.transfer(Channel::WriteShuffle, written, *size * written);
            }
            Action::Collect { size, most } => {
                bill.total.held += decoded(*size) * (elements / bundle.keys.max(1.0)).min(*most);
            }
            Action::SideInput { bytes_per_bundle, held, lookups_per_element } => {
                bill.transfer(Channel::ReadFiles { compressed: false }, 0.0, *bytes_per_bundle);
                bill.total.wait += job.model.side_input_lookup_time * (lookups_per_element * elements);
                bill.total.held += *held;
            }
            Action::NewKeys { size, expire } => {
                bill.transfer(Channel::WriteShuffle, elements, *size * elements);
                bill.sdk_cpu(if *expire { job.model.bundle_cpu * elements } else { Seconds::ZERO });
            }
        }
    }
}

pub(crate) struct Charge<'a> {
    pub job: &'a Job,
    pub sdk: Sdk,
    pub total: &'a mut Demand,
}

impl Charge<'_> {
    /// CPU that the SDK itself spends, which in Python holds the lock.
    pub(crate) fn sdk_cpu(&mut self, time: Seconds) {
        self.total.cpu += Work::lasting(time);
        if self.sdk == Sdk::Python {
            self.total.visit(Resource::Interpreter, Work::lasting(time));
        }
    }

    fn user_cpu(&mut self, index: usize, cost: Cost, times: f64) {
        let step = &self.job.steps[index];
        let cost = Cost { mean: cost.mean * self.job.measured_speed, ..cost };
        let work = self.stated(cost, times);
        self.total.cpu += work;
        self.total.cpu_variance += variance(cost) * times;
        if self.sdk == Sdk::Python {
            let served = step.model_copies.map(|copies| Resource::Model { step: index, copies });
            self.total.visit(served.unwrap_or(Resource::Interpreter), work * step.gil);
        }
    }

    fn stated(&mut self, cost: Cost, times: f64) -> Work {
        let work = Work::lasting(cost.mean * times);
        self.total.stated += work;
        self.total.steady += work * (1.0 - cost.cv.unwrap_or(1.0).min(1.0).powi(2));
        work
    }

    fn process(&mut self, index: usize, elements: f64, size: Bytes, rows: f64) {
        let step = &self.job.steps[index];
        // A batch never outlives its bundle, so the last one may be short.
        let batch_size = step.batch.map_or(1.0, |batch| batch.size);
        let batches = (elements / batch_size - 1e-9).ceil().min(elements).max(0.0);
        self.sdk_cpu(self.job.model.element_cpu * elements);
        self.user_cpu(index, step.cpu, elements);
        if let Some(batch) = step.batch {
            self.user_cpu(index, batch.cpu.into(), batches);
        }
        self.stated(step.wait, elements);
        let total = &mut *self.total;
        total.wait += step.wait.mean * elements + step.bundle_time;
        total.wait_variance += variance(step.wait) * elements;
        total.held += step.memory.per_bundle + step.memory.per_batched * (batch_size.min(elements.ceil()) * rows);
        total.grows += step.memory.per_output * (elements * step.fanout);
        total.hazard -= (-step.failure_rate.min(1.0 - 1e-15)).ln_1p() * elements;
        if let Some(call) = step.call {
            let service = &self.job.services[call.service];
            let open = service.latency * batches + service.latency_per_element * (elements * rows);
            // A bundle cannot keep more calls open than it makes.
            let in_flight = call.in_flight.min(batches * call.share).max(1.0);
            let (waits, bytes) = (batches / in_flight, size * elements);
            total.wait += open * (call.share / in_flight);
            total.egress += bytes * call.share;
            let calls = Calls { service: call.service, calls: batches, waits, elements: elements * rows, bytes, open };
            total.add_calls(&calls, call.share);
        }
    }

    fn transfer(&mut self, channel: Channel, elements: f64, bytes: Bytes) {
        let model = &self.job.model;
        self.sdk_cpu(model.io_element_cpu * elements + bytes / model.coder_speed);
        let total = &mut *self.total;
        let shuffles = matches!(channel, Channel::ReadShuffle | Channel::WriteShuffle);
        total.wait += bytes / if shuffles { model.shuffle_speed } else { model.storage_speed };
        if channel == (Channel::ReadFiles { compressed: true }) {
            total.cpu += Work::lasting(bytes / model.decompression_speed);
        }
        if matches!(channel, Channel::WriteFiles | Channel::WriteShuffle) {
            total.egress += bytes;
        }
        if shuffles || channel == Channel::ReadStream {
            *if self.job.options.service_shuffle { &mut total.metered } else { &mut total.disk } += bytes;
        }
    }
}

fn variance(cost: Cost) -> f64 {
    (cost.mean.0 * cost.cv.unwrap_or(0.0)).powi(2)
}
