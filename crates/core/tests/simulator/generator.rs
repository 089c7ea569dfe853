//! Seeded random jobs that use every feature at once.

use dfsim_core::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::jobs::*;

pub(crate) struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub(crate) fn chance(&mut self, chance: f64) -> bool {
        self.0.random_bool(chance)
    }

    /// Even in the logarithm.
    pub(crate) fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0.random_range(low.ln()..high.ln()).exp()
    }

    pub(crate) fn whole(&mut self, low: u32, high: u32) -> u32 {
        self.between(low.into(), f64::from(high) + 1.0) as u32
    }

    pub(crate) fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.0.random_range(0..options.len())].clone()
    }

    pub(crate) fn maybe<T>(&mut self, chance: f64, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.chance(chance).then(|| make(self))
    }

    /// A value with this chance, and otherwise zero.
    pub(crate) fn sometimes(&mut self, chance: f64, low: f64, high: f64) -> f64 {
        self.maybe(chance, |dice| dice.between(low, high)).unwrap_or(0.0)
    }

    fn cost(&mut self, chance: f64) -> Cost {
        Cost {
            mean: Seconds(self.sometimes(chance, 1e-6, 2e-2)),
            cv: self.pick(&[None, Some(0.0), Some(0.3), Some(1.0), Some(4.0)]),
        }
    }

    pub(crate) fn keys(&mut self) -> Keys {
        let hot = self.pick(&[vec![], vec![], vec![0.3], vec![0.5, 0.2]]);
        Keys {
            count: self.between(1.0, 1e7).round() + hot.len() as f64,
            zipf: self.maybe(0.3, |dice| dice.between(0.5, 2.0)),
            hot,
        }
    }

    fn window(&mut self) -> Option<Window> {
        let span = Seconds(self.between(1.0, 900.0));
        self.pick(&[
            None,
            Some(Window::Fixed(span)),
            Some(Window::Sliding { size: span * 3.0, every: span }),
            Some(Window::Session { gap: span }),
        ])
    }

    fn read(&mut self, streaming: bool) -> Step {
        if streaming {
            let rate = self.between(0.1, 1e5);
            let steps = Traffic::Steps(vec![
                (Seconds::ZERO, rate),
                (Seconds(200.0), rate * 5.0),
                (Seconds(401.5), self.sometimes(0.8, 1.0, 1e4)),
            ]);
            let wave = Traffic::Wave {
                mean: rate,
                peak: rate * self.between(1.0, 2.0),
                period: Seconds(self.between(60.0, 3600.0)),
            };
            let mut step = traffic(
                self.pick(&[steady(rate), steps, wave]),
                self.maybe(0.3, |dice| dice.whole(1, 64)),
                self.sometimes(0.2, 1.0, 1e7),
            );
            if let Kind::Stream(stream) = &mut step.kind {
                stream.late = self
                    .maybe(0.2, |dice| Late { share: dice.between(1e-3, 1.0), by: Seconds(dice.between(1.0, 1e3)) });
            }
            return step;
        }
        let equal = Files::Equal(self.whole(1, 300).into());
        source(Source {
            files: self.pick(&[equal.clone(), equal, Files::Sized(vec![9.0, 0.0, 1.0, 0.01])]),
            compressed: self.chance(0.2),
            splittable: self.chance(0.8),
            reports_progress: self.chance(0.9),
            initial_splits: self.maybe(0.2, |dice| dice.whole(1, 100).into()),
            ..Source::new(self.sometimes(0.97, 1.0, 3e6).round(), 1)
        })
    }

    fn kind(&mut self) -> Kind {
        let (keys, window, parts) = (self.keys(), self.window(), self.pick(&[1, 1, 8]));
        match self.0.random_range(0..12) {
            0 => Kind::Map { keys: Some(keys) },
            1 | 2 => Kind::GroupByKey {
                keys,
                collects: self.chance(0.3),
                salt: parts,
                window,
                emits: self.pick(&[Emits::Keys, Emits::Values]),
            },
            3 | 4 => Kind::Combine {
                keys,
                accumulator_size: Some(Bytes(16.0)),
                hot_key_fanout: parts,
                merge_cpu: self.cost(0.5),
                window,
            },
            5 => Kind::GroupIntoBatches {
                keys,
                batch_size: self.whole(1, 500).into(),
                sharded: self.chance(0.5),
                max_buffering: self.pick(&[None, Some(Seconds(5.0))]),
            },
            6 => self.pick(&[Kind::Reshuffle, Kind::Flatten]),
            7 => Kind::Write { shards: self.maybe(0.5, |dice| dice.whole(1, 20)) },
            _ => Kind::Map { keys: None },
        }
    }

    fn step(&mut self, index: usize, streaming: bool, services: usize) -> Step {
        let earlier = |dice: &mut Self| dice.0.random_range(0..index);
        let mut inputs = vec![if self.chance(0.7) { index - 1 } else { earlier(self) }];
        inputs.extend(self.maybe(0.2, earlier).filter(|other| *other != inputs[0]));
        let views = [View::Singleton, View::List, View::Dict, View::Iterable, View::Multimap];
        let mut size = |high| Bytes(self.sometimes(0.12, high / 1e3, high));
        let (per_worker, per_process, per_instance) = (size(8e9), size(8e9), size(2e9));
        let memory = Memory {
            per_worker,
            per_process,
            per_instance,
            per_bundle: size(2e9),
            per_output: size(1e5),
            per_batched: size(1e7),
        };
        let files = Bytes(self.between(1e6, 2e10));
        Step {
            cpu: self.cost(0.8),
            wait: self.cost(0.4),
            gil: self.pick(&[1.0, 1.0, 0.4, 0.0]),
            fanout: self.pick(&[1.0, 1.0, 1.0, 1.0, 0.0, 0.01, 0.5, 7.0]),
            element_size: self.maybe(0.2, |dice| Bytes(dice.between(1.0, 1e4))),
            setup_per_process: Seconds(self.sometimes(0.1, 0.1, 100.0)),
            setup_per_instance: Seconds(self.sometimes(0.1, 0.1, 100.0)),
            bundle_time: Seconds(self.sometimes(0.1, 0.01, 5.0)),
            batch: self.maybe(0.15, |dice| Batch { size: dice.whole(1, 100).into(), cpu: dice.cost(0.8).mean }),
            model_copies: self.maybe(0.05, |dice| dice.whole(1, 3)),
            memory,
            slow_elements: Vec::from_iter(self.maybe(if streaming { 0.0 } else { 0.1 }, |dice| SlowElements {
                count: dice.whole(1, 30),
                cpu: Seconds(dice.between(1.0, 2000.0)),
            })),
            failure_rate: self.sometimes(0.1, 1e-8, 1e-3),
            side_inputs: Vec::from_iter(
                self.maybe(0.1, |dice| SideInput { from: earlier(dice), view: dice.pick(&views) }),
            ),
            call: self.maybe(if services > 0 { 0.4 } else { 0.0 }, |dice| Call {
                service: dice.0.random_range(0..services),
                share: dice.pick(&[1.0, 0.1, 0.0]),
                in_flight: dice.pick(&[1.0, 1.0, 10.0]),
            }),
            loads: self.maybe(0.05, |dice| {
                dice.pick(&[LoadedFiles::Download { size: files / 10.0 }, LoadedFiles::Fuse { read: files }])
            }),
            reshuffle_after: self.chance(0.15),
            sdk: self.maybe(0.05, |dice| dice.pick(&[Sdk::Python, Sdk::Java])),
            hints: ResourceHints {
                min_ram: Bytes(self.sometimes(0.1, 1e9, 6e10)),
                cpu_count: self.sometimes(0.05, 1.0, 16.0) as u32,
                ..ResourceHints::default()
            },
            scratch: Bytes(self.sometimes(0.05, 1e6, 1e10)),
            sink: self.sink(),
            ..Step::new("Step", self.kind(), inputs)
        }
    }

    fn sink(&mut self) -> Sink {
        use BigQueryMethod::*;
        let method = self.pick(&[StorageWrite, StorageWriteAtLeastOnce, StreamingInserts, FileLoads]);
        let bigquery = Sink::BigQuery { method, sharded: self.chance(0.3), max_buffering: None };
        self.pick(&[Sink::Plain, Sink::Files(FileFormat::Parquet), bigquery])
    }

    fn service(&mut self, index: usize) -> Service {
        Service {
            latency_cv: self.pick(&[0.0, 0.0, 1.0]),
            name: format!("service{index}"),
            latency: Seconds(self.sometimes(0.9, 1e-4, 0.05)),
            latency_per_element: Seconds(self.sometimes(0.2, 1e-6, 1e-3)),
            elements_per_s: self.maybe(0.4, |dice| dice.between(100.0, 1e5)),
            bytes_per_s: self.maybe(0.2, |dice| BytesPerSecond(dice.between(1e4, 1e7))),
            calls_per_s: self.maybe(0.2, |dice| dice.between(100.0, 1e5)),
            quota_window: Seconds(self.sometimes(0.3, 1.0, 600.0)),
            max_connections: self.maybe(0.3, |dice| dice.whole(1, 100).into()),
            backoff: self.maybe(0.4, |dice| Backoff {
                initial: Seconds(dice.between(0.01, 5.0)),
                factor: 2.0,
                max: Seconds(60.0),
                retries: dice.whole(1, 1000),
            }),
        }
    }

    fn streaming_features(&mut self, job: &mut Job) {
        for step in &mut job.steps {
            let (every, count) =
                (Trigger::Every(Seconds(self.between(1.0, 300.0))), Trigger::Count(self.whole(1, 1000).into()));
            let state = State {
                size: Bytes(self.between(1.0, 1e5)),
                lifetime: self.pick(&[Seconds(600.0), Seconds::INFINITY]),
            };
            match step.kind {
                Kind::GroupByKey { .. } | Kind::Combine { .. } => {
                    step.triggering = Triggering {
                        early: self.pick(&[None, None, Some(every), Some(count)]),
                        accumulating: self.chance(0.3),
                        allowed_lateness: Seconds(self.sometimes(0.3, 1.0, 1e3)),
                    }
                }
                Kind::Map { keys: Some(_) } => step.state = self.chance(0.5).then_some(state),
                _ => {}
            }
        }
        if job.options.autoscaling.is_some() && job.options.service_shuffle && self.chance(0.3) {
            let (at, floor) = (Seconds(self.between(1.0, 1000.0)), self.whole(1, 20));
            job.updates.push(Update {
                at,
                min_workers: Some(floor),
                max_workers: Some(floor + self.whole(1, 10)),
                target_cpu: Some(0.5),
            });
        }
    }

    /// On every worker, or through the hints of the steps that use them.
    pub(crate) fn gpus(&mut self, job: &mut Job) {
        let count = self.pick(&[1, 1, 2]);
        let gpus = Gpus { count, mps: count == 1 && self.chance(0.3), ..GPU };
        let is_hinted = job.options.right_fitting && self.chance(0.5);
        job.options.gpus = (!is_hinted).then_some(gpus);
        for step in job.steps.iter_mut().filter(|step| matches!(step.kind, Kind::Map { .. })) {
            step.gpu = self.maybe(0.7, |dice| GpuWork {
                per_element: Cost { mean: step.cpu.mean * job.measured_speed * dice.between(0.05, 1.0), ..step.cpu },
                per_batch: step.batch.map_or(Seconds::ZERO, |batch| batch.cpu),
                share: dice.pick(&[1.0, 0.5, 0.25]),
                per_process: Bytes(dice.sometimes(0.5, 1e8, 5e9)),
                per_instance: Bytes(dice.sometimes(0.15, 1e6, 1e9)),
            });
            step.hints.gpus = step.gpu.and(is_hinted.then_some(gpus));
        }
    }

    fn options(&mut self, job: &mut Job) {
        let (streaming, options) = (job.is_streaming(), &mut job.options);
        let cores = self.pick(&[Cores::Hyperthreads, Cores::Hyperthreads, Cores::Whole, Cores::Shared(0.5)]);
        options.machine = Machine { speed: self.between(0.9, 2.3), cores, ..machine(self.pick(&[1, 2, 4, 8])) };
        options.workers = self.whole(1, 12);
        options.autoscaling = self.maybe(0.4, |dice| Autoscaling::new(1, options.workers + dice.whole(1, 30)));
        options.threads = self.maybe(0.4, |dice| dice.whole(1, 40));
        options.single_process = self.chance(0.2);
        options.runner_v2 = self.chance(0.8);
        options.service_shuffle = self.chance(0.8);
        options.disk.throughput = BytesPerSecond(self.between(3e6, 3e8));
        options.disk.count =
            options.autoscaling.filter(|_| streaming && !options.service_shuffle).map(|limits| limits.max_workers);
        options.thread_scaling = !streaming && options.threads.is_none() && self.chance(0.3);
        let memory = options.machine.memory;
        options.vertical_scaling =
            self.maybe(0.15, |_| VerticalScaling { min_memory: memory * 0.75, max_memory: memory * 2.0 });
        options.right_fitting = self.chance(0.5);
        options.flexrs = !streaming && self.chance(0.1);
        options.cache = self.maybe(0.2, |dice| CacheSize::Fixed(Bytes(dice.between(1e6, 1e9))));
        (options.flex_template, options.at_least_once) = (self.chance(0.1), self.chance(0.2));
        options.disk.seek_time = Seconds(self.sometimes(0.5, 1e-4, 1e-2));
        options.max_runtime = Seconds::DAY;
    }
}

pub(crate) fn random_job(seed: u64, streaming: bool) -> Job {
    let dice = &mut Dice::new(seed);
    let services: Vec<_> = (0..dice.pick(&[0, 0, 1, 2])).map(|index| dice.service(index)).collect();
    let reads = dice.pick(&[1, 1, 2]);
    let count = reads + dice.whole(1, 6) as usize;
    // A streaming job may have a bounded read too.
    let step = |index| match index < reads {
        true => dice.read(streaming && (index == 0 || !seed.is_multiple_of(3))),
        false => dice.step(index, streaming, services.len()),
    };
    let steps: Vec<_> = (0..count).map(step).collect();
    let sdk = dice.pick(&[Sdk::Python, Sdk::Java, Sdk::Go]);
    let mut job = Job { seed, services, ..batch(sdk, steps) };
    if streaming {
        job.mode =
            Mode::Streaming { duration: Seconds(dice.between(60.0, 2000.0)) + Step::window_wait(&job.steps) * 2.0 };
    }
    if dice.chance(0.7) {
        job.model = Model::new(sdk);
    }
    job.model.preemption_rate = 2.0;
    dice.options(&mut job);
    let at = Seconds(dice.between(1.0, 1000.0));
    job.faults.extend(dice.maybe(0.2, |dice| Fault::LostWorkers { at, workers: dice.whole(1, 20) }));
    let outage =
        dice.maybe(0.3, |dice| Fault::Outage { at: at / 2.0, service: 0, lasts: Seconds(dice.between(1.0, 1000.0)) });
    job.faults.extend(outage.filter(|_| !job.services.is_empty()));
    if streaming {
        dice.streaming_features(&mut job);
    }
    job.faults
        .extend(dice.maybe(0.1, |dice| Fault::JobDown { at: at / 3.0, lasts: Seconds(dice.between(1.0, 500.0)) }));
    job.prices = Prices {
        vcpu_hour: 0.056,
        memory_gb_hour: 0.0036,
        disk_gb_hour: 5e-5,
        shuffle_gb: 0.011,
        streaming_engine_gb: 0.018,
        streaming_engine_unit: 0.089,
        gpu_hour: 0.42,
        commitment: dice
            .maybe(0.2, |dice| Commitment { discount: 0.4, per_hour: dice.maybe(0.5, |it| it.between(0.1, 9.0)) }),
        ..Prices::default()
    };
    job.options.engine_units = streaming && job.options.service_shuffle && dice.chance(0.3);
    if dice.chance(0.25) {
        dice.gpus(&mut job);
    }
    job
}
