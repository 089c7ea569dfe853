//! The highest steady rate that a streaming pool sustains. Every pool that keeps up processes the same rate, so this,
//! and not throughput, is what tells them apart.

use dfsim_core::{Autoscaling, Detail, Job, Kind, Mode, Outcome, Seconds, Traffic, Window, simulate};

/// The search ends when its bounds are this close, as a ratio.
const PRECISION: f64 = 1.01;
/// Elements a second. A pool that cannot sustain the first sustains nothing; one that sustains the second has no limit.
const RATES: (f64, f64) = (1e-3, 1e12);

/// Source elements a second, shared among the streams as their mean traffic is, with no fault, no update and no backlog
/// at the start. An autoscaled pool is taken at its largest. Zero if it sustains no rate; none for a batch job, or if the
/// limit lies beyond what can be simulated.
pub fn capacity(job: &Job) -> Option<f64> {
    let Mode::Streaming { duration } = job.mode else { return None };
    let means: Vec<f64> = job.steps.iter().filter_map(|step| mean_rate(&step.kind, duration)).collect();
    let total: f64 = means.iter().sum();
    let mut job = settled(job);
    let mut try_rate = |rate: f64| {
        let streams =
            job.steps.iter_mut().filter_map(|step| if let Kind::Stream(s) = &mut step.kind { Some(s) } else { None });
        for (stream, mean) in streams.zip(&means) {
            let share = if total > 0.0 { mean / total } else { 1.0 / means.len() as f64 };
            (stream.traffic, stream.backlog) = (Traffic::Steps(vec![(Seconds::ZERO, rate * share)]), 0.0);
        }
        let run = simulate(&job, Detail::NONE).ok()?;
        Some(if run.outcome == Outcome::KeepsUp && run.oom_kills == 0 { Ok(()) } else { Err(run.throughput_per_s) })
    };
    search(total.clamp(1.0, RATES.1), &mut try_rate)
}

/// Bisects, but first tries the rate that an overloaded pool got through, which is usually the answer.
fn search(mut rate: f64, try_rate: &mut impl FnMut(f64) -> Option<Result<(), f64>>) -> Option<f64> {
    let (mut holds, mut breaks) = (0.0, f64::INFINITY);
    let (mut hint, mut stride) = (None, PRECISION.sqrt());
    loop {
        match try_rate(rate)? {
            Ok(()) => holds = rate,
            Err(throughput) => (breaks, hint) = (rate, hint.or(Some(throughput))),
        }
        if breaks <= holds * PRECISION || breaks < RATES.0 {
            return Some(holds);
        } else if holds > RATES.1 {
            return None;
        }
        let middle = match (holds, breaks) {
            (_, f64::INFINITY) => holds * 8.0,
            (0.0, _) => breaks / 8.0,
            _ => (holds * breaks).sqrt(),
        };
        // Step away from the hint in growing strides, until halving is the shorter step.
        rate = match hint {
            Some(hint) if holds < hint && hint < breaks / PRECISION.sqrt() => hint,
            Some(hint) if hint <= holds => middle.min(holds * stride),
            Some(_) => middle.max(breaks / stride),
            None => middle,
        };
        stride *= if hint.is_some() { stride } else { 1.0 };
    }
}

/// The job on its largest pool, for long enough to get past its setup and through a few windows.
fn settled(job: &Job) -> Job {
    let mut job = job.clone();
    let window = |kind: &Kind| match kind {
        Kind::GroupByKey { window: Some(window), .. } | Kind::Combine { window: Some(window), .. } => match *window {
            Window::Fixed(size) | Window::Sliding { size, .. } | Window::Session { gap: size } => size,
        },
        _ => Seconds::ZERO,
    };
    let longest_window = job.steps.iter().map(|step| window(&step.kind)).fold(Seconds::ZERO, Seconds::max);
    let setup: Seconds = job.steps.iter().map(|step| step.setup_per_process + step.setup_per_instance).sum();
    job.mode = Mode::Streaming { duration: Seconds::HOUR.max((longest_window + setup) * 4.0) };
    let max_workers = job.most_workers();
    // Under right fitting it is the autoscaler that shares the workers among the pools.
    let sharing = job.options.autoscaling.filter(|_| job.options.right_fitting);
    (job.options.workers, job.options.autoscaling) =
        (max_workers, sharing.map(|limits| Autoscaling { max_workers, ..limits }));
    job.faults.clear();
    job.updates.clear();
    // What a pool sustains does not depend on the target.
    job.max_backlog = Seconds::INFINITY;
    job.model.exact = false;
    job
}

fn mean_rate(kind: &Kind, duration: Seconds) -> Option<f64> {
    let Kind::Stream(stream) = kind else { return None };
    Some(match &stream.traffic {
        Traffic::Wave { mean, .. } => *mean,
        steps => steps.mean(Seconds::ZERO, duration),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the search finds, and in how many runs, for a pool that gets `overloaded` through when past its limit.
    fn found(limit: f64, overloaded: f64) -> (Option<f64>, usize) {
        let mut runs = 0;
        let mut pool = |rate: f64| {
            runs += 1;
            Some(if rate <= limit { Ok(()) } else { Err(overloaded) })
        };
        (search(1000.0, &mut pool), runs)
    }

    #[test]
    fn the_limit_is_found_whatever_the_hint() {
        for limit in [0.5, 999.0, 1000.0, 7777.0, 3e9] {
            for hint in [0.0, 0.3, 0.98, 1.0, 1.02, 5.0] {
                let (rate, runs) = found(limit, limit * hint);
                assert!((limit / PRECISION..=limit).contains(&rate.unwrap()) && runs < 40, "{limit} {hint}: {rate:?}");
            }
        }
    }

    #[test]
    fn a_good_hint_saves_the_bisection() {
        assert!(found(7777.0, 7777.0).1 <= 5);
    }

    #[test]
    fn no_capacity_is_zero_and_no_limit_is_none() {
        assert_eq!([found(0.0, 0.0).0, found(f64::INFINITY, 0.0).0], [Some(0.0), None]);
    }
}
