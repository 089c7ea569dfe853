//! What the draws cannot tell about a plan, because the scenario does not state it.

use dfsim_core::{Bytes, Job, Kind, Memory, Provenance, Run, Seconds};

use super::sizing::Trial;
use crate::changes::step_path;
use crate::doubts::family_gain;
use crate::lab::Lab;

/// The length of a restart or a short outage.
const PAUSE: Seconds = Seconds(300.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caveat {
    NeedsArm,
    /// Its cost counts on this gain over the family that was measured, which may itself be `assumed`.
    FasterFamily {
        gain: f64,
        assumed: bool,
    },
    /// It has less memory a vCPU than as given, and no step states its memory.
    UnstatedMemory,
    /// The job dies of memory that is a guess, so the search kept its vCPUs, processes and threads.
    GuessedMemory,
    /// It has so many threads in all, which wait for something that has no stated limit.
    MoreCallers {
        now: f64,
        before: f64,
    },
    /// It leaves this much free on a worker.
    LittleFreeMemory(Bytes),
    /// The backlog of a pause takes this much memory, which it lacks.
    PauseFillsMemory {
        pause: Seconds,
        needed: Bytes,
    },
    /// It takes so long to work off the backlog of a pause; None if it never does.
    PauseIsSlowToClear {
        pause: Seconds,
        time: Option<Seconds>,
    },
    /// It falls this far behind, which no stated target limits.
    FallsBehind(Seconds),
    /// It runs so many bundles again, because elements throw by chance.
    Retries(u64),
    NoDeadline,
}

impl Caveat {
    pub(super) fn is_of_the_machine(&self) -> bool {
        matches!(self, Self::NeedsArm | Self::FasterFamily { .. } | Self::UnstatedMemory)
    }
}

pub(super) fn of(lab: &Lab, best: &Trial, given: &Run) -> Vec<Caveat> {
    let Ok((chosen, job)) = lab.scenario.with(&best.set).and_then(|it| Ok((it.job()?, it)).map(|(job, it)| (it, job)))
    else {
        return Vec::new();
    };
    let (run, target, machine) = (&*best.run, &lab.target, best.pool.machine.as_ref());
    let was_arm = dfsim_scenario::machine(&given.worker.machine_type).is_ok_and(|machine| machine.arm);
    let (gain, assumed) =
        (family_gain(&chosen, &job), machine.is_some_and(|it| it.speed_provenance == Provenance::Assumed));
    let per_vcpu = |run: &Run| run.worker.memory / f64::from(run.worker.vcpus);
    let is_leaner = per_vcpu(run) < per_vcpu(given).min(Bytes::GIB * 3.5);
    let [now, before] = [run, given].map(|run| f64::from(run.workers_peak) * f64::from(run.threads_peak));
    let waits = run.streaming.is_none() && job.steps.iter().any(|step| step.wait.mean > Seconds::ZERO);
    let behind = run.streaming.as_ref().and_then(|stream| Some(stream.worst_in_own_traffic.as_ref()?.backlog));
    let is_tight = run.memory.fill() > 0.75 && run.memory.needed > Bytes::GIB * 2.0;
    let all = [
        (machine.is_some_and(|it| it.arm) && !was_arm).then_some(Caveat::NeedsArm),
        (gain > 1.05).then_some(Caveat::FasterFamily { gain, assumed }),
        (is_leaner && job.steps.iter().all(|step| step.memory == Memory::default())).then_some(Caveat::UnstatedMemory),
        (waits && now > before * 1.5).then_some(Caveat::MoreCallers { now, before }),
        (run.retries > 0 && job.steps.iter().any(|step| step.failure_rate > 0.0))
            .then_some(Caveat::Retries(run.retries)),
        after_a_pause(lab, best, &job),
        is_tight.then_some(Caveat::LittleFreeMemory(run.memory.limit - run.memory.needed)),
        behind
            .filter(|&it| it > Seconds::MINUTE && target.max_latency.or(target.max_backlog).is_none())
            .map(Caveat::FallsBehind),
        (run.streaming.is_none() && target.deadline.is_none()).then_some(Caveat::NoDeadline),
    ];
    all.into_iter().flatten().collect()
}

/// What a streaming pool makes of the backlog that a pause leaves, if that goes badly and no larger one is stated.
fn after_a_pause(lab: &Lab, best: &Trial, job: &Job) -> Option<Caveat> {
    let mut paused = best.set.clone();
    for (step, measured) in job.steps.iter().zip(&best.run.steps) {
        let backlog = measured.elements_in.max(measured.elements_out) * PAUSE.0;
        if matches!(&step.kind, Kind::Stream(stream) if stream.backlog < backlog) {
            paused.insert(step_path(step, "backlog"), (backlog as i64).into());
        }
    }
    let run = (paused != best.set).then(|| lab.run(&paused).ok())??;
    let time = run.streaming.as_ref()?.backlog_clear;
    match time.map_or(!run.outcome.works(), |time| time > PAUSE * 6.0) {
        _ if run.oom_kills > 0 => Some(Caveat::PauseFillsMemory { pause: PAUSE, needed: run.memory.needed }),
        is_slow => is_slow.then_some(Caveat::PauseIsSlowToClear { pause: PAUSE, time }),
    }
}
