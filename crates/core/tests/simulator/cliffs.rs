//! A little more input must not move an autoscaled batch job's answer by much.

use dfsim_core::*;
use rayon::prelude::*;

use crate::generator::Dice;
use crate::jobs::*;

/// One to four stages under the default model, of 1 to 20,000 worker-minutes.
pub(crate) fn autoscaled_job(seed: u64, scale: f64) -> Job {
    let dice = &mut Dice::new(seed);
    let (sdk, elements) = (dice.pick(&[Sdk::Python, Sdk::Java, Sdk::Go]), dice.between(1e7, 2e9));
    let (files, compressed) = (dice.between(10.0, 5000.0) as u64, dice.chance(0.25));
    let read = Source { compressed, splittable: !compressed, ..Source::new((elements * scale).round(), files) };
    let mut steps = vec![Step { element_size: Some(Bytes(dice.between(50.0, 2000.0))), ..source(read) }];
    for stage in 0..dice.whole(1, 3) {
        let keys =
            Keys { zipf: dice.maybe(0.3, |dice| dice.between(0.5, 1.0)), ..Keys::even(dice.between(1e3, 1e8).round()) };
        let grouping =
            Kind::GroupByKey { keys: keys.clone(), collects: false, salt: 1, window: None, emits: Emits::Values };
        let kinds = [grouping.clone(), grouping, Kind::Reshuffle, combine(keys, 1e-6, None)];
        let kind = if stage == 0 { Kind::Map { keys: None } } else { dice.pick(&kinds) };
        let cpu = dice.between(1e-5, 2e-3);
        steps.push(Step {
            wait: Seconds(cpu * dice.sometimes(0.3, 0.1, 5.0)).into(),
            setup_per_instance: Seconds(dice.sometimes(0.2, 1.0, 30.0)),
            ..step(kind, cpu)
        });
    }
    steps.push(step(Kind::Write { shards: dice.maybe(0.25, |dice| dice.whole(20, 500)) }, 0.0));
    let mut job = Job { seed, ..batch(sdk, steps) };
    job.options.machine = machine(dice.pick(&[1, 2, 4, 8, 16]));
    (job.options.workers, job.options.autoscaling) = (1, Some(Autoscaling::new(1, dice.pick(&[10, 50, 200, 2000]))));
    job.options.threads = dice.maybe(0.2, |dice| job.options.machine.vcpus * dice.whole(2, 6));
    Job { model: Model::on(sdk, &job.options.machine), ..job }
}

#[test]
fn one_percent_more_input_is_seldom_a_cliff() {
    let moves = |seed: u64| {
        let [less, more] = [1.0, 1.01].map(|scale| run(&autoscaled_job(seed, scale)));
        (seed, more.duration / less.duration - 1.0, more.usage.vcpu_hours / less.usage.vcpu_hours - 1.0)
    };
    let all: Vec<_> = cases(3000).into_par_iter().map(moves).collect();
    let cliffs: Vec<_> = all.iter().filter(|(_, time, cost)| time.abs().max(cost.abs()) > 0.05).collect();
    println!("{} of {} move by over 5%: {cliffs:.3?}", cliffs.len(), all.len());
    assert!(cliffs.len() * 100 < all.len());
    // What is left is chance that real jobs have too: a hot key on a faster VM, or a last wave of whole files.
    assert!(cliffs.iter().filter(|(_, time, _)| *time < -0.1).count() * 1000 < all.len(), "more data ends much sooner");
}
