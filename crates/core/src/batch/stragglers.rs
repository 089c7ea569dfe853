//! Dynamic work rebalancing: at a progress report with idle threads and nothing queued, one scan splits the longest.

use super::stages::Stages;
use crate::Seconds;
use crate::ids::WorkerId;
use crate::policy::rebalancing::{self, Cut, Observed};
use crate::pool::Pool;
use crate::units::{Instant, Work};
use crate::worker::{Phase, Progress, Spec};

/// A bundle's progress, as the policy sees it.
pub(super) fn observe(progress: &Progress, stages: &Stages, spec: &Spec) -> Observed {
    let Progress { bundle, phase, done, pace, ref slow_left } = *progress;
    let (slow, overhead) = (&spec.stages[bundle.stage].slow, stages.backlog(bundle.stage).overhead);
    let stuck = (phase == Phase::Slow).then(|| {
        let behind: Work = slow_left.clone().map(|record| slow[record as usize].1).sum();
        ((slow[slow_left.start as usize - 1].1 - done).at_pace(pace), slow_left.len() as u32, behind.at_pace(pace))
    });
    Observed {
        units: bundle.units,
        done: if phase == Phase::Work { (done / bundle.length).clamp(0.0, 1.0) } else { 0.0 },
        time: (bundle.length - overhead).max(Work::ZERO).at_pace(pace),
        overhead: overhead.at_pace(pace),
        stuck,
    }
}

/// Splits up to `idle` bundles, and returns whether any could be split at all, now or later.
pub(super) fn rebalance(pool: &mut Pool, stages: &mut Stages, idle: usize, now: Instant) -> bool {
    let least_gain = pool.spec().job.model.min_split_gain;
    let (mut cuts, mut divisible) = (Vec::new(), false);
    // Nothing shorter can be among the longest, or gain enough.
    let mut shortest = least_gain;
    for (id, worker) in pool.ready().filter(|(_, worker)| worker.busy() > 0) {
        for (thread, progress) in worker.running(now).filter(|(_, progress)| progress.bundle.units > 1.0) {
            let seen = observe(&progress, stages, pool.spec());
            divisible = divisible || seen.spare() > 0.0;
            // A range refuses a split until it has started.
            if progress.phase != Phase::Setup && seen.remaining() >= shortest {
                cuts.extend(rebalancing::decide(&seen, least_gain).map(|cut| (cut, id, thread)));
            }
        }
        if cuts.len() > 2 * idle {
            shortest = keep_longest(&mut cuts, idle);
        }
    }
    if cuts.len() > idle {
        keep_longest(&mut cuts, idle);
    }
    for (cut, id, thread) in cuts {
        let residual = pool.update(id, now, |worker, _| {
            worker.split(thread, |bundle| {
                let mut rest = bundle.split_off(cut.units, stages.backlog(bundle.stage).overhead);
                rest.slow = bundle.slow.end - cut.slow_records..bundle.slow.end;
                bundle.slow.end = rest.slow.start;
                rest
            })
        });
        if let Some(residual) = residual {
            stages.counts[residual.stage].splits += 1;
            stages.put_back(residual);
        }
    }
    divisible
}

/// Keeps `count` cuts, and returns the time left of the longest that it drops.
fn keep_longest(cuts: &mut Vec<(Cut, WorkerId, usize)>, count: usize) -> Seconds {
    let (_, &mut (dropped, ..), _) =
        cuts.select_nth_unstable_by(count, |a, b| b.0.remaining.0.total_cmp(&a.0.remaining.0));
    cuts.truncate(count);
    dropped.remaining
}
