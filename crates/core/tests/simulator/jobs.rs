//! Small jobs under the ideal model, whose results can be worked out by hand.

use dfsim_core::*;

pub(crate) fn machine(vcpus: u32) -> Machine {
    let (memory, egress) = (Bytes::GIB * 4.0 * f64::from(vcpus), BytesPerSecond(1e9));
    Machine { name: "test".into(), vcpus, memory, speed: 1.0, cores: Cores::Hyperthreads, egress }
}

pub(crate) const GPU: Gpus = Gpus { kind: "test", count: 1, memory: Bytes(16e9), mps: false };

/// Five workers of 4 vCPUs and 16 GiB. Each step reads the one before, unless it is a read or names its inputs.
pub(crate) fn batch(sdk: Sdk, steps: impl IntoIterator<Item = Step>) -> Job {
    let mut job = Job::new(Mode::Batch { runs_per_day: None }, sdk, machine(4), 5);
    job.model = Model::ideal(sdk);
    for (index, mut step) in steps.into_iter().enumerate() {
        step.name = format!("{}{index}", step.name);
        if step.inputs.is_empty() && !matches!(step.kind, Kind::Read(_) | Kind::Stream(_)) {
            step.inputs = vec![index - 1];
        }
        job.steps.push(step);
    }
    job
}

/// An hour on two such workers.
pub(crate) fn streaming(sdk: Sdk, steps: impl IntoIterator<Item = Step>) -> Job {
    let mut job = Job { mode: Mode::Streaming { duration: Seconds::HOUR }, ..batch(sdk, steps) };
    job.options.workers = 2;
    job
}

pub(crate) fn source(source: Source) -> Step {
    Step { element_size: Some(Bytes(100.0)), ..Step::new("Read", Kind::Read(source), vec![]) }
}

pub(crate) fn read(elements: f64, files: u64) -> Step {
    source(Source::new(elements, files))
}

/// One bundle a file.
pub(crate) fn gzip(elements: f64, files: u64) -> Step {
    source(Source { splittable: false, ..Source::new(elements, files) })
}

pub(crate) fn traffic(traffic: Traffic, partitions: Option<u32>, backlog: f64) -> Step {
    Step {
        element_size: Some(Bytes(100.0)),
        ..Step::new("Read", Kind::Stream(Stream { traffic, partitions, backlog, late: None }), vec![])
    }
}

pub(crate) fn steady(rate: f64) -> Traffic {
    Traffic::Steps(vec![(Seconds::ZERO, rate)])
}

pub(crate) fn stream(rate: f64) -> Step {
    traffic(steady(rate), None, 0.0)
}

pub(crate) fn step(kind: Kind, cpu: f64) -> Step {
    Step { cpu: Seconds(cpu).into(), ..Step::new("Step", kind, vec![]) }
}

pub(crate) fn map(cpu: f64, wait: f64) -> Step {
    Step { wait: Seconds(wait).into(), ..step(Kind::Map { keys: None }, cpu) }
}

pub(crate) fn exponential(mean: f64) -> Cost {
    Cost { mean: Seconds(mean), cv: Some(1.0) }
}

pub(crate) fn group(keys: Keys, window: Option<Window>) -> Kind {
    Kind::GroupByKey { keys, collects: false, salt: 1, window, emits: Emits::Keys }
}

pub(crate) fn combine(keys: Keys, merge_cpu: f64, window: Option<Window>) -> Kind {
    Kind::Combine { keys, accumulator_size: None, hot_key_fanout: 1, merge_cpu: Seconds(merge_cpu).into(), window }
}

/// A step that calls the job's first service once an element.
pub(crate) fn caller(cpu: f64) -> Step {
    Step { call: Some(Call { service: 0, share: 1.0, in_flight: 1.0 }), ..map(cpu, 0.0) }
}

pub(crate) fn service(latency: f64) -> Service {
    Service { name: "db".into(), latency: Seconds(latency), ..Service::default() }
}

pub(crate) fn exact(job: &Job) -> Job {
    Job { model: Model { exact: true, ..job.model.clone() }, ..job.clone() }
}

/// The job by default, and with one event for each bundle.
pub(crate) fn both_ways(job: &Job) -> [Run; 2] {
    [run(job), run(&exact(job))]
}

pub(crate) fn lasting(seconds: f64, job: Job) -> Job {
    Job { mode: Mode::Streaming { duration: Seconds(seconds) }, ..job }
}

pub(crate) fn answers(job: &Job) -> StreamingRun {
    run(job).streaming.unwrap()
}

pub(crate) fn run(job: &Job) -> Run {
    simulate(job, Detail::NONE).unwrap()
}

#[track_caller]
pub(crate) fn seconds(job: &Job) -> f64 {
    let run = run(job);
    assert_eq!(run.failure, None);
    run.duration.0
}

pub(crate) fn cause(job: &Job) -> Option<Cause> {
    run(job).failure.map(|failure| failure.cause)
}

#[track_caller]
pub(crate) fn near(actual: f64, expected: f64, share: f64) {
    assert!((actual - expected).abs() <= share * expected.abs(), "{actual} is not within {share} of {expected}");
}

/// How many seeded cases to try: `usual`, or `DFSIM_CASES` for a long run.
pub(crate) fn cases(usual: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|number| number.parse().expect("a whole number"));
    let first = number("DFSIM_SEED").unwrap_or(0);
    first..first + number("DFSIM_CASES").unwrap_or(usual)
}

pub(crate) fn together(
    jobs: impl IntoIterator<Item = (Job, f64)>,
    max_vcpus: Option<u32>,
) -> Result<Together, Refusal> {
    let fleet = jobs.into_iter().map(|(job, at)| Submission { job, at: Seconds(at) });
    simulate_together(fleet.collect(), max_vcpus, Detail::NONE)
}
