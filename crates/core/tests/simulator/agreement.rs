//! The default streaming run against one event for each bundle, on seeded jobs that use every feature, at 60 to 150%
//! of what their pools can do. A figure agrees if it is within its tolerance of the span of three exact runs.

use dfsim_core::*;
use rayon::prelude::*;

use crate::generator::Dice;
use crate::jobs::*;

const DURATION: f64 = 1200.0;
const BUSY: f64 = 100.0;

fn keys(dice: &mut Dice) -> Keys {
    let count = dice.between(10.0, 1e6).round();
    let skews =
        [Keys::even(count), Keys::even(count), Keys { zipf: Some(dice.between(0.5, 1.2)), ..Keys::even(count) }];
    if dice.chance(0.15) { Keys { hot: vec![dice.between(0.02, 0.3)], ..Keys::even(count) } } else { dice.pick(&skews) }
}

fn grouping(dice: &mut Dice) -> Step {
    let span = Seconds(dice.pick(&[10.0, 30.0, 60.0]));
    let fixed = Window::Fixed(span);
    let window = Some(dice.pick(&[
        fixed,
        fixed,
        fixed,
        Window::Sliding { size: span * 2.0, every: span },
        Window::Session { gap: span / 4.0 },
    ]));
    let kind = if dice.chance(0.5) { group(keys(dice), window) } else { combine(keys(dice), 0.0, window) };
    let triggering = Triggering {
        early: dice.pick(&[None, None, None, Some(Trigger::Every(span / 2.0)), Some(Trigger::Count(50.0))]),
        accumulating: dice.chance(0.2),
        allowed_lateness: dice.pick(&[Seconds::ZERO, Seconds(300.0)]),
    };
    Step { triggering, ..step(kind, 0.0) }
}

/// The first step of a later stage.
fn after_a_shuffle(dice: &mut Dice) -> Step {
    let state = dice.maybe(0.5, |dice| State { size: Bytes(dice.between(10.0, 1e4)), lifetime: Seconds(600.0) });
    let batches = Kind::GroupIntoBatches {
        keys: Keys::even(20.0),
        batch_size: 100.0,
        sharded: dice.chance(0.5),
        max_buffering: Some(Seconds(5.0)),
    };
    let stateful = Step { state, ..step(Kind::Map { keys: Some(keys(dice)) }, 0.0) };
    let grouping = grouping(dice);
    dice.pick(&[step(Kind::Reshuffle, 0.0), stateful.clone(), stateful, grouping.clone(), grouping, step(batches, 0.0)])
}

fn with_costs(step: Step, calls: bool, dice: &mut Dice) -> Step {
    let cv = dice.pick(&[None, Some(1.0)]);
    let memory = Memory {
        per_process: Bytes::MB * dice.sometimes(0.2, 50.0, 1000.0),
        per_instance: Bytes::MB * dice.sometimes(0.4, 0.5, 50.0),
        per_bundle: Bytes::MB * dice.sometimes(0.15, 0.5, 20.0),
        per_output: Bytes(dice.sometimes(0.15, 1e3, 1e5)),
        ..Memory::default()
    };
    Step {
        cpu: Cost { mean: Seconds(dice.between(0.3, 3.0)), cv },
        wait: Cost { mean: Seconds(dice.sometimes(0.6, 1e-4, 2e-2)), cv },
        memory,
        fanout: dice.pick(&[1.0, 1.0, 1.0, 1.0, 0.5, 2.0]),
        setup_per_process: Seconds(dice.sometimes(0.1, 1.0, 30.0)),
        setup_per_instance: Seconds(dice.sometimes(0.1, 0.1, 10.0)),
        failure_rate: dice.sometimes(0.12, 1e-6, 1e-3),
        call: calls.then_some(Call { service: 0, share: 1.0, in_flight: 1.0 }),
        batch: dice.maybe(if calls { 0.3 } else { 0.0 }, |_| Batch { size: 50.0, cpu: Seconds::ZERO }),
        hints: ResourceHints { min_ram: Bytes::GIB * dice.sometimes(0.1, 20.0, 40.0), ..ResourceHints::default() },
        ..step
    }
}

fn source(rate: f64, dice: &mut Dice) -> Step {
    let steps = [(0.0, 0.8), (400.0, 1.3), (800.0, 0.9)].map(|(at, share)| (Seconds(at), rate * share));
    let wave = Traffic::Wave { mean: rate, peak: rate * 1.4, period: Seconds(DURATION / 2.0) };
    let stream = Stream {
        traffic: dice.pick(&[steady(rate), steady(rate), steady(rate), Traffic::Steps(steps.into()), wave]),
        partitions: dice.pick(&[None, None, Some(32)]),
        backlog: rate * dice.sometimes(0.08, 10.0, 100.0),
        late: dice.maybe(0.15, |_| Late { share: 0.01, by: Seconds(120.0) }),
    };
    Step { element_size: Some(Bytes(dice.between(100.0, 5000.0))), ..Step::new("Read", Kind::Stream(stream), vec![]) }
}

/// For a hundred times the traffic: cheaper elements, and few enough keys for each bundle to be simulated.
fn scale_up(step: &mut Step, dice: &mut Dice) {
    (step.wait.mean, step.failure_rate) = (step.wait.mean / BUSY, step.failure_rate / BUSY);
    step.memory.per_output = step.memory.per_output / 10.0;
    step.batch = step.call.map(|_| Batch { size: 500.0, cpu: Seconds::ZERO });
    step.triggering.early = step.triggering.early.filter(|trigger| matches!(trigger, Trigger::Every(_)));
    match &mut step.kind {
        Kind::GroupByKey { keys, window: Some(Window::Fixed(_) | Window::Sliding { .. }), .. } => {
            keys.count = keys.count.min(3000.0)
        }
        Kind::Map { keys: Some(keys) } | Kind::GroupByKey { keys, .. } | Kind::Combine { keys, .. } => {
            keys.count = dice.between(8.0, 50.0).round()
        }
        Kind::Stream(stream) => stream.late = None,
        _ => {}
    }
    if let Kind::GroupByKey { window: Some(window @ Window::Session { .. }), .. } = &mut step.kind {
        *window = Window::Fixed(Seconds::MINUTE);
    }
}

pub(crate) fn loaded_job(seed: u64) -> Job {
    let dice = &mut Dice::new(seed);
    let (sdk, vcpus, workers) = (dice.pick(&[Sdk::Python, Sdk::Java, Sdk::Go]), dice.pick(&[2, 4]), dice.whole(1, 4));
    let (rate, stages) = (dice.between(50.0, 600.0), dice.pick(&[1, 2, 2, 3, 3]));
    let (busy, rate) = if seed % 4 == 3 { (true, rate * BUSY) } else { (false, rate) };
    let caller = dice.maybe(0.35, |dice| dice.whole(1, stages) - 1);
    let mut steps = vec![source(rate, dice)];
    for stage in 0..stages {
        let step = if stage == 0 { map(0.0, 0.0) } else { after_a_shuffle(dice) };
        steps.push(with_costs(step, caller == Some(stage), dice));
    }
    if busy {
        steps.iter_mut().for_each(|step| scale_up(step, dice));
    }
    let mut job = Job {
        mode: Mode::Streaming { duration: Seconds(DURATION) },
        model: Model::new(sdk),
        seed,
        ..streaming(sdk, steps)
    };
    let backoff = Backoff {
        initial: Seconds(dice.between(0.1, 5.0)),
        factor: 2.0,
        max: Seconds(60.0),
        retries: dice.whole(3, 8),
    };
    job.services.extend(caller.map(|_| Service {
        elements_per_s: dice.maybe(0.6, |dice| rate * dice.between(0.7, 3.0)),
        backoff: dice.chance(0.4).then_some(backoff),
        ..service(dice.between(1e-3, 3e-2))
    }));
    let options = &mut job.options;
    (options.machine, options.workers) = (machine(vcpus), workers);
    options.threads = dice.maybe(0.15, |dice| dice.whole(4, 50));
    options.runner_v2 = sdk != Sdk::Java || dice.chance(0.5);
    options.service_shuffle = options.runner_v2 || dice.chance(0.7);
    options.autoscaling = dice.maybe(0.25, |dice| Autoscaling::new(1, workers + dice.whole(1, 8)));
    options.right_fitting = options.autoscaling.is_some();

    // The CPU costs are scaled to the load. A sliding window has each value twice.
    let volumes = run(&Job { measured_speed: 1e-6, ..job.clone() }).steps;
    let cpu = |(step, volume): (&Step, &StepRun)| match step.kind {
        Kind::GroupByKey { window: Some(Window::Sliding { .. }), .. }
        | Kind::Combine { window: Some(Window::Sliding { .. }), .. } => step.cpu.mean.0 * volume.elements_in * 2.0,
        _ => step.cpu.mean.0 * volume.elements_in,
    };
    job.measured_speed =
        dice.between(0.6, 1.5) * f64::from(vcpus * workers) / job.steps.iter().zip(&volumes).map(cpu).sum::<f64>();

    let (at, lasts) = (Seconds(dice.between(200.0, 500.0)), Seconds(dice.between(20.0, 120.0)));
    let outage = if caller.is_some() { Fault::Outage { at, service: 0, lasts } } else { Fault::JobDown { at, lasts } };
    job.faults.extend(dice.maybe(0.15, |dice| dice.pick(&[outage, Fault::LostWorkers { at, workers: 1 }])));
    if job.options.autoscaling.is_some() && dice.chance(0.2) {
        job.updates.push(Update { at, min_workers: Some(workers + 1), ..Update::default() });
    }
    job
}

fn p99(run: &Run) -> f64 {
    run.streaming.as_ref().unwrap().latency.p99.0
}

type Figure = fn(&Run) -> f64;

/// Name, figure, tolerance, and the share of jobs that must agree.
const GOALS: [(&str, Figure, f64, f64); 5] = [
    ("verdict", |run| f64::from(run.outcome as u8), 0.0, 0.98),
    ("OOM", |run| f64::from(u8::from(run.oom_kills > 0)), 0.0, 0.98),
    ("throughput", |run| run.throughput_per_s, 0.05, 0.95),
    ("memory", |run| if run.pools.len() > 1 { run.memory.fill() } else { run.memory.needed.0 }, 0.1, 0.95),
    ("p99", p99, 0.25, 0.9),
];

fn agrees(fast: f64, exact: [f64; 3], tolerance: f64) -> bool {
    let (low, high) = (exact.into_iter().fold(f64::INFINITY, f64::min), exact.into_iter().fold(0.0, f64::max));
    if tolerance == 0.0 {
        exact.contains(&fast)
    } else {
        (low * (1.0 - tolerance)..=high * (1.0 + tolerance)).contains(&fast)
    }
}

/// Whether the job is overloaded, and whether it agrees on each goal.
fn compare(job: Job) -> (bool, [bool; GOALS.len()]) {
    let (seed, fast) = (job.seed, run(&job));
    let nth = |nth: u64| run(&exact(&Job { seed: seed + 1_000_000 * nth, ..job.clone() }));
    let first = nth(0);
    // What agrees with one run agrees with the span of any three that include it.
    if GOALS.iter().all(|&(_, figure, tolerance, _)| agrees(figure(&fast), [figure(&first); 3], tolerance)) {
        return (!first.outcome.works(), [true; GOALS.len()]);
    }
    let exact = [first, nth(1), nth(2)];
    let agreed = GOALS.map(|(name, figure, tolerance, _)| {
        let (fast_figure, exact_figures) = (figure(&fast), exact.each_ref().map(figure));
        let agreed = agrees(fast_figure, exact_figures, tolerance);
        if !agreed {
            println!("seed {seed}, {:?}: {name} {fast_figure:.3e} against {exact_figures:.3?}", fast.outcome);
        }
        agreed
    });
    (!exact[0].outcome.works(), agreed)
}

fn check_agreement(usual: u64, job: impl Fn(u64) -> Job + Sync) {
    let jobs: Vec<_> = cases(usual).into_par_iter().map(|seed| compare(job(seed))).collect();
    let share = |count: usize| count as f64 / jobs.len() as f64;
    let overloaded = share(jobs.iter().filter(|(overloaded, _)| *overloaded).count());
    println!("{} jobs, of which {:.1}% do not keep up", jobs.len(), overloaded * 100.0);
    let met: [bool; GOALS.len()] = std::array::from_fn(|index| {
        let ((name, .., goal), agreed) = (GOALS[index], share(jobs.iter().filter(|(_, it)| it[index]).count()));
        println!("{name}: {:.1}% agree, and {:.0}% should", agreed * 100.0, goal * 100.0);
        agreed >= goal
    });
    assert_eq!(met, [true; GOALS.len()]);
    assert!(jobs.len() < 20 || (0.2..0.8).contains(&overloaded), "both kinds of job are tried");
}

#[test]
fn the_default_agrees_with_one_event_for_each_bundle() {
    check_agreement(20, loaded_job);
}

#[test]
fn it_agrees_with_gpus_too() {
    check_agreement(10, |seed| {
        let mut job = loaded_job(seed);
        Dice::new(!seed).gpus(&mut job);
        job
    });
}
