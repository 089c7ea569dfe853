//! Compute units and commitments.

use dfsim_core::*;

use crate::jobs::*;

/// A day on eight vCPUs at $1 an hour each.
fn day(commitment: Option<Commitment>) -> Job {
    let mut job = lasting(Seconds::DAY.0, streaming(Sdk::Go, [stream(1000.0), map(1e-3, 0.0)]));
    job.prices = Prices { vcpu_hour: 1.0, commitment, ..Prices::default() };
    job
}

#[test]
fn a_commitment_is_a_fee_and_the_spend_beyond_what_it_covers() {
    // Google's formula: F + max(0, S - F / (1 - d)).
    for (fee, expected) in [(Some(3.0), 6.0), (Some(10.0), 10.0), (None, 4.8)] {
        let run = answers(&day(Some(Commitment { discount: 0.4, per_hour: fee })));
        near(run.cost_per_hour_usd, expected, 1e-3);
        let used = run.commitment.unwrap();
        near(used.saves_per_hour_usd, 8.0 - expected, 1e-3);
        near(used.best_per_hour_usd, 4.8, 1e-3);
    }
}

#[test]
fn a_commitment_does_not_cover_gpus() {
    let mut job = day(Some(Commitment { discount: 0.4, per_hour: None }));
    (job.options.gpus, job.prices.gpu_hour) = (Some(GPU), 5.0);
    near(answers(&job).cost_per_hour_usd, 4.8 + 2.0 * 5.0, 1e-3);
}

#[test]
fn compute_units_take_the_place_of_the_fee_for_data() {
    let mut job = day(None);
    (job.prices.streaming_engine_gb, job.prices.streaming_engine_unit) = (1.0, 3.0);
    let by_data = run(&job);
    (job.options.engine_units, job.model.engine_units_per_gb, job.model.engine_units_per_hour) = (true, 0.5, 2.0);
    let by_unit = run(&job).cost_usd;
    assert_eq!((by_unit.streaming_engine, by_data.cost_usd.compute_units), (0.0, 0.0));
    assert!(by_data.usage.streaming_engine_gb > 8.0);
    near(by_unit.compute_units, 3.0 * (0.5 * by_data.usage.streaming_engine_gb + 2.0 * 24.0), 1e-3);
}
