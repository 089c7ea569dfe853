//! The pieces of work that fuse into a stage, and what each costs for one bundle.

use super::demand::{Calls, Demand, Resource};
use super::keys::KeySpread;
use crate::units::Work;
use crate::{Bytes, Call, Cost, Job, Kind, Sdk, Seconds, Sink};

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
    /// A writer's buffer, which holds what the bundle has written, up to `most`.
    Buffer {
        size: Bytes,
        most: Bytes,
    },
    /// A sink's requests, each of up to so many `rows` and so many `at_once`.
    Requests {
        size: Bytes,
        rows: f64,
        at_once: f64,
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
    WriteFiles { compressed: bool },
    ReadStream { partitioned: bool },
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
            Action::Buffer { size, most } => bill.total.held += most.min(*size * elements),
            Action::Requests { size, rows, at_once } => bill.requests(self.step, elements, *size, *rows, *at_once),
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
        let work = self.job.cpu_work(time);
        self.total.cpu += work;
        if self.sdk == Sdk::Python {
            self.total.visit(Resource::Interpreter, work);
        }
    }

    fn user_cpu(&mut self, index: usize, cost: Cost, times: f64) {
        let step = &self.job.steps[index];
        let cost = Cost { mean: self.job.stated_work(cost.mean).at_pace(1.0), ..cost };
        let work = self.stated(cost, times);
        self.total.cpu += work;
        self.total.cpu_variance += variance(cost) * times;
        if self.sdk == Sdk::Python {
            let served = step.model_copies.map(|copies| Resource::Model { step: index, copies });
            self.total.visit(served.unwrap_or(Resource::Interpreter), work * step.gil);
        }
    }

    fn on_gpu(&mut self, cost: Cost, times: f64) {
        // A model does the same sums for every input of one shape, so its time is constant unless a `cv` is stated.
        let cost = Cost { mean: self.job.stated_wait(cost.mean), cv: cost.cv.or(Some(0.0)) };
        self.stated(cost, times);
        self.total.wait += cost.mean * times;
        self.total.gpu += cost.mean * times;
        self.total.wait_variance += variance(cost) * times;
    }

    fn stated(&mut self, cost: Cost, times: f64) -> Work {
        let work = Work::lasting(cost.mean * times);
        self.total.stated += work;
        self.total.steady += work * (1.0 - cost.cv.unwrap_or(1.0).min(1.0).powi(2));
        work
    }

    fn process(&mut self, index: usize, elements: f64, size: Bytes, rows: f64) {
        let step = &self.job.steps[index];
        let batch_size = step.batch.map_or(1.0, |batch| batch.size);
        let batches = batches(elements, batch_size);
        self.sdk_cpu(self.job.model.element_cpu * elements);
        self.user_cpu(index, step.cpu, elements);
        if let Some(batch) = step.batch {
            self.user_cpu(index, batch.cpu.into(), batches);
        }
        if let Some(gpu) = step.gpu {
            self.on_gpu(gpu.per_element, elements);
            self.on_gpu(gpu.per_batch.into(), batches);
        }
        let wait = Cost { mean: self.job.stated_wait(step.wait.mean), ..step.wait };
        self.stated(wait, elements);
        let total = &mut *self.total;
        total.wait += wait.mean * elements + step.bundle_time;
        total.wait_variance += variance(wait) * elements;
        total.held += step.memory.per_bundle + step.memory.per_batched * (batch_size.min(elements.ceil()) * rows);
        total.grows += step.memory.per_output * (elements * step.fanout);
        total.hazard -= (-step.failure_rate.min(1.0 - 1e-15)).ln_1p() * elements;
        // A BigQuery sink calls for its own requests.
        if let Some(call) =
            step.call.filter(|_| !matches!((&step.kind, step.sink), (Kind::Write { .. }, Sink::BigQuery { .. })))
        {
            // What a ParDo puts out beyond its input has come from the service.
            let output = step.element_size.unwrap_or(size) * step.fanout;
            let fetched = if matches!(step.kind, Kind::Map { .. }) { output.max(size) - size } else { Bytes::ZERO };
            self.total.egress += size * (elements * call.share);
            self.call(call, batches, elements * rows, (size + fetched) * elements);
        }
    }

    fn call(&mut self, call: Call, calls: f64, elements: f64, bytes: Bytes) {
        let (service, total) = (&self.job.services[call.service], &mut *self.total);
        let latency = Cost { mean: self.job.stated_wait(service.latency), cv: Some(service.latency_cv) };
        let open = latency.mean * calls + self.job.stated_wait(service.latency_per_element) * elements;
        // A bundle cannot keep more calls open than it makes.
        let in_flight = call.in_flight.min(calls * call.share).max(1.0);
        total.wait += open * (call.share / in_flight);
        total.wait_variance += variance(latency) * calls * call.share / (in_flight * in_flight);
        total.add_calls(
            &Calls { service: call.service, calls, waits: calls / in_flight, elements, bytes, open },
            call.share,
        );
    }

    fn requests(&mut self, index: usize, elements: f64, size: Bytes, rows: f64, at_once: f64) {
        let (model, step) = (&self.job.model, &self.job.steps[index]);
        let requests = batches(elements, step.batch.map_or(rows, |batch| batch.size));
        self.sdk_cpu(model.io_element_cpu * elements + size * elements / model.coder_speed);
        self.total.egress += size * elements;
        match step.call {
            Some(call) => {
                self.call(Call { in_flight: call.in_flight.max(at_once), ..call }, requests, elements, size * elements)
            }
            None => self.total.wait += model.bigquery_request_time * (requests / at_once.min(requests).max(1.0)),
        }
    }

    fn transfer(&mut self, channel: Channel, elements: f64, bytes: Bytes) {
        let (job, model) = (self.job, &self.job.model);
        self.sdk_cpu(model.io_element_cpu * elements + bytes / model.coder_speed);
        let checking =
            if job.is_streaming() && !job.options.at_least_once { model.deduplication_cpu } else { Seconds::ZERO };
        let shuffling = if job.is_streaming() { Seconds::ZERO } else { model.shuffle_element_cpu };
        // The wait, and the CPU outside the SDK's own code.
        let (wait, cpu) = match channel {
            Channel::ReadFiles { compressed: false } => (bytes / model.storage_speed, Seconds::ZERO),
            Channel::ReadFiles { compressed: true } => (bytes / model.storage_speed, bytes / model.decompression_speed),
            Channel::WriteFiles { compressed } => {
                let compressing = if compressed { bytes / model.compression_speed } else { Seconds::ZERO };
                (bytes / model.storage_speed * model.write_slowdown, compressing)
            }
            Channel::ReadStream { partitioned } => {
                let speed = if partitioned { model.kafka_speed } else { model.pubsub_speed };
                (bytes / model.storage_speed, bytes / speed + checking * elements)
            }
            Channel::ReadShuffle => {
                let sorting = if job.sorts_on_workers() { bytes / model.sort_speed } else { Seconds::ZERO };
                (bytes / model.shuffle_speed, (checking + shuffling) * elements + sorting)
            }
            Channel::WriteShuffle => (bytes / model.shuffle_speed, shuffling * elements),
        };
        let total = &mut *self.total;
        total.wait += wait;
        total.cpu += job.cpu_work(cpu);
        if matches!(channel, Channel::WriteFiles { .. } | Channel::WriteShuffle) {
            total.egress += bytes;
        }
        if !matches!(channel, Channel::ReadFiles { .. } | Channel::WriteFiles { .. }) {
            *if job.options.service_shuffle { &mut total.metered } else { &mut total.disk } += bytes;
        }
    }
}

/// A batch never outlives its bundle, so the last one may be short.
fn batches(elements: f64, size: f64) -> f64 {
    (elements / size - 1e-9).ceil().min(elements).max(0.0)
}

fn variance(cost: Cost) -> f64 {
    (cost.mean.0 * cost.cv.unwrap_or(0.0)).powi(2)
}
