//! Several pools in one job, and several jobs in one simulation.

use dfsim_core::*;

use crate::generator::random_job;
use crate::jobs::*;

fn hungry(step: Step) -> Step {
    Step { hints: ResourceHints { min_ram: Bytes::GIB * 64.0, ..ResourceHints::default() }, ..step }
}

#[test]
fn right_fitting_gives_a_stream_a_pool_for_each_hint() {
    // 30 vCPUs of work fill 10 workers to the target, and 2 vCPUs fill one, which alone holds the 40 GiB.
    let model =
        Step { memory: Memory { per_process: Bytes::GIB * 40.0, ..Memory::default() }, ..step(Kind::Reshuffle, 2e-3) };
    let mut job = streaming(Sdk::Go, [stream(1000.0), map(0.03, 0.0), hungry(model)]);
    (job.options.right_fitting, job.options.autoscaling) = (true, Some(Autoscaling::new(1, 40)));
    (job.prices.memory_gb_hour, job.model.fetch_period) = (1.0, Seconds(0.1));
    for run in both_ways(&job) {
        let pools: Vec<_> =
            run.pools.iter().map(|pool| (pool.workers_final, pool.worker.memory / Bytes::GIB)).collect();
        assert_eq!((run.outcome, run.oom_kills, pools[1]), (Outcome::KeepsUp, 0, (1, 64.0)));
        assert!((10..=11).contains(&pools[0].0), "{pools:?}");
        near(run.streaming.unwrap().cost_per_hour_usd, f64::from(pools[0].0) * 16.0 + 64.0, 0.02);
    }
}

#[test]
fn batch_stages_with_other_hints_run_side_by_side_on_the_same_number_of_workers() {
    // Two branches of 8,000 s on two workers each; then the second has all four, for its last 16,000 s.
    let mut job = batch(Sdk::Go, [read(8e6, 800), map(1e-3, 0.0), read(24e6, 2400), hungry(map(1e-3, 0.0))]);
    (job.options.right_fitting, job.options.workers) = (true, 4);
    let run = run(&job);
    assert_eq!(run.workers_peak, 4);
    near(run.stages[0].end.unwrap().0, 1000.0, 0.02);
    near(run.duration.0, 2000.0, 0.02);
    near(run.usage.memory_gb_hours * 3600.0, 2.0 * 16.0 * 1000.0 + 64.0 * (2.0 * 1000.0 + 4.0 * 1000.0), 0.02);
}

fn calling(job: Job) -> Job {
    Job { services: vec![Service { elements_per_s: Some(4000.0), ..service(1e-3) }], ..job }
}

#[test]
fn jobs_share_a_service_of_one_name() {
    // Each gets half of the limit until the smaller is done.
    let jobs = [2e6, 6e6].map(|elements| calling(batch(Sdk::Go, [gzip(elements, 20), caller(0.0)])));
    let runs = together(jobs.map(|job| (job, 0.0)), None).unwrap().runs;
    near(runs[0].duration.0, 1000.0, 0.01);
    near(runs[1].duration.0, 2000.0, 0.01);
}

#[test]
fn streams_that_each_fit_a_limit_can_overrun_it_together() {
    let job = calling(streaming(Sdk::Go, [stream(3000.0), caller(0.0)]));
    assert_eq!(run(&job).outcome, Outcome::KeepsUp);
    for run in together([(job.clone(), 0.0), (job, 0.0)], None).unwrap().runs {
        assert_eq!(run.outcome, Outcome::FallsBehind);
        near(run.throughput_per_s, 2000.0, 0.03);
    }
}

#[test]
fn jobs_that_share_nothing_run_as_they_do_alone() {
    for seed in cases(20) {
        let mut jobs = [random_job(seed, false), random_job(seed + 1000, true)];
        for job in &mut jobs {
            job.steps.iter_mut().for_each(|step| step.call = None);
            job.faults.retain(|fault| !matches!(fault, Fault::Outage { .. }));
            job.services.clear();
        }
        // A second run that one job needs is made of both, so only the effort may differ.
        let results = |runs: Vec<Run>| runs.into_iter().map(|run| Run { effort: 0.0, ..run }).collect::<Vec<_>>();
        let alone: Result<Vec<_>, _> = jobs.iter().map(|job| simulate(job, Detail::NONE)).collect();
        let fleet = together(jobs.map(|job| (job, 0.0)), None).map(|fleet| fleet.runs);
        assert_eq!(fleet.map(results), alone.map(results), "seed {seed}");
    }
}

#[test]
fn a_later_job_shares_a_limit_only_from_its_start() {
    // The first has done 2 of its 4 million by 500 s, and the rest takes 1,000 s at half the limit.
    let job = calling(batch(Sdk::Go, [gzip(4e6, 20), caller(0.0)]));
    let fleet = together([(job.clone(), 0.0), (job, 500.0)], None).unwrap();
    fleet.runs.iter().for_each(|run| near(run.duration.0, 1500.0, 0.01));
    let load = &fleet.services["db"];
    let calls: f64 = load.windows(2).map(|pair| pair[0].elements_per_s * (pair[1].at - pair[0].at).0).sum();
    near(calls, 8e6, 0.02);
    assert!(load.iter().all(|load| load.share <= 1.01));
}

#[test]
fn a_quota_gives_a_pool_what_is_left() {
    // 20,000 s of work takes 1,000 s on five workers. The second job has two, until the first gives its own back.
    let job = batch(Sdk::Go, [read(20e6, 2000), map(1e-3, 0.0)]);
    let [first, second] = &together([(job.clone(), 0.0), (job.clone(), 10.0)], Some(28)).unwrap().runs[..] else {
        unreachable!()
    };
    near(first.duration.0, 1000.0, 0.01);
    near(second.duration.0, 990.0 + (20e3 - 990.0 * 8.0) / 20.0, 0.03);

    let causes = |at| {
        together([(job.clone(), 0.0), (job.clone(), at)], Some(22)).unwrap().runs.remove(1).failure.map(|it| it.cause)
    };
    assert_eq!([causes(10.0), causes(1100.0)], [Some(Cause::QuotaExceeded), None]);
}
