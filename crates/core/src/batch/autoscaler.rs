//! Gathers what the batch autoscaling policy observes.

use std::collections::BTreeMap;

use super::stages::Stages;
use super::stragglers;
use crate::policy::batch_autoscaling::Observed;
use crate::pool::Pool;
use crate::units::Instant;
use crate::{Autoscaling, Seconds};

/// The running bundles whose progress is looked up. Only where there are few is one a large part of its stage.
const MOST_LOOKED_UP: usize = 256;

/// None until some bundle is at work, since there is no throughput to go by.
pub(super) fn observe(
    pool: &Pool,
    limits: &Autoscaling,
    stages: &Stages,
    throttled: bool,
    holds_shuffle: bool,
    now: Instant,
) -> Option<Observed> {
    let (spec, model) = (pool.spec(), &pool.spec().job.model);
    let taking = pool.ready().filter(|(_, worker)| worker.allowed > 0).count() as f64;
    if taking == 0.0 || stages.running() == 0.0 {
        return None;
    }
    let threads_per_worker = pool.threads() / taking;
    let mut flows = BTreeMap::<_, (f64, f64)>::new();
    for (load, (threads, rate)) in pool.working() {
        let flow = flows.entry(pool.loads()[load].stage).or_default();
        *flow = (flow.0 + threads, flow.1 + rate);
    }
    // The parts worth making of some work: each must pay for its split.
    let parts = |units: f64, time: Seconds| match model.dynamic_work_rebalancing {
        true => units.min((time / model.min_split_gain).floor()),
        false => 0.0,
    };
    let (mut work, mut done, mut elapsed, mut usable_threads) = (Seconds::ZERO, Seconds::ZERO, Seconds::ZERO, 0.0);
    for &index in stages.active.iter().filter(|&&stage| spec.stages[stage].pool == spec.pool) {
        let (stage, backlog) = (&spec.stages[index], stages.backlog(index));
        let pace = flows.get(&index).map_or(1.0, |(threads, rate)| threads / rate);
        let (bundles, length) = backlog.left(stage);
        // Slow records are not known until they are met, and more workers would not help with them then.
        let (whole, count) = (backlog.total.length().at_pace(pace), &stages.counts[index]);
        work += whole;
        done += whole * (count.values / stage.input.values.max(f64::MIN_POSITIVE));
        elapsed = elapsed.max(now - count.start.unwrap_or(now));
        usable_threads += parts(backlog.units(), length.at_pace(pace)).max(bundles);
    }
    for (_, progress) in pool.ready().flat_map(|(_, worker)| worker.running(now)).take(MOST_LOOKED_UP) {
        let seen = stragglers::observe(&progress, stages, spec);
        done += seen.time * seen.done;
    }
    let enough = f64::from(limits.max_workers) * threads_per_worker;
    for (_, progress) in pool.ready().flat_map(|(_, worker)| worker.running(now)) {
        if usable_threads >= enough {
            break;
        }
        let seen = stragglers::observe(&progress, stages, spec);
        let slow = seen.stuck.map_or(Seconds::ZERO, |(_, _, behind)| behind);
        usable_threads += 1.0 + parts(seen.spare(), seen.time * (1.0 - seen.done) + slow);
    }
    let (busy, vcpus) =
        pool.ready().filter(|(_, worker)| worker.busy() > 0).fold((0.0, 0.0), |(busy, vcpus), (_, worker)| {
            (busy + worker.activity().vcpus, vcpus + f64::from(spec.shape.machine.vcpus))
        });
    (!flows.is_empty() || busy > 0.0).then(|| Observed {
        workers: pool.size(),
        threads_per_worker,
        work: work / threads_per_worker,
        progress: (done / work).min(1.0),
        elapsed,
        usable_threads,
        cpu: busy / vcpus + model.idle_vcpus / f64::from(spec.shape.machine.vcpus),
        // Busy vCPUs show that some other stage would gain from more.
        throttled: throttled && busy / vcpus < limits.target_cpu,
        holds_shuffle,
    })
}
