//! What limits a job, and what each fix would gain. Every limit and every fix is simulated.

mod gpu;
mod memory;
mod pipeline;
mod pool;
mod remedy;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use dfsim_core::{Run, Seconds};
use dfsim_scenario::{Error, Scenario, Set};
use rayon::prelude::*;

use crate::Progress;
use crate::lab::Lab;
use crate::limits::{Bottleneck, Case, Symptom};
use crate::target::{Goal, Verdict, cost, gpu_fill, misses, wait};
pub use remedy::{Action, Change};
use remedy::{Remedy, Strengths};

/// For the progress bar.
const USUAL_RUNS: usize = 30;
/// A change of less than this share is not worth a deployment.
const WORTHWHILE: f64 = 0.05;
/// Limits beyond these get no fixes tried.
const MOST_FINDINGS: usize = 4;
/// The further limits that one fix may have to cure.
const MOST_HIDDEN: usize = 2;
/// No fix may take longer to catch up after a fault, unless the job already does.
const SLOW_RECOVERY: Seconds = Seconds::HOUR;

#[derive(Clone, Debug)]
pub struct Explanation {
    pub result: Run,
    pub misses: Vec<Verdict>,
    /// What stops the job, then by what lifting each gains, then what only wastes money.
    pub findings: Vec<Finding>,
    /// The best fixes of several findings at once, if that beats each alone.
    pub together: Option<Fix>,
    pub simulations: usize,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub symptom: Symptom,
    /// The best first. The job works under each, and recovers in time.
    pub fixes: Vec<Fix>,
    /// What people try first, and does not help here.
    pub no_help: Vec<Fix>,
}

/// One or more changes, and the run under them.
#[derive(Clone, Debug)]
pub struct Fix {
    pub actions: Vec<Action>,
    pub set: Set,
    /// The pipeline options among `set`.
    pub flags: Vec<String>,
    /// The same as Terraform arguments, if the job was read from Terraform.
    pub terraform: Option<String>,
    pub misses: Vec<Verdict>,
    pub result: Run,
}

impl Finding {
    /// A place in `fixes`.
    pub fn cheapest(&self) -> Option<usize> {
        (0..self.fixes.len()).min_by(|&a, &b| cost(&self.fixes[a].result).total_cmp(&cost(&self.fixes[b].result)))
    }
}

pub fn explain(scenario: &Scenario, progress: &dyn Progress) -> Result<Explanation, Error> {
    let (lab, as_given) = (Lab::new(scenario, progress), Set::new());
    progress.expect(USUAL_RUNS);
    let result = lab.run(&as_given)?;
    let case = Case::new(&lab, &as_given, result.clone()).expect("a job that ran can be built");
    let symptoms: Vec<_> = case.limits(&lab).into_iter().take(MOST_FINDINGS).chain(case.waste()).collect();
    let mut findings: Vec<_> = symptoms.into_par_iter().map(|symptom| try_remedies(&lab, symptom)).collect();
    // A stated fault is no news to a job that meets its target, and waste is only a suspicion, unless there is a fix.
    let is_met = misses(&lab.target, &result).is_empty();
    let needs_a_fix =
        |kind: Bottleneck| kind.is_waste() && kind != Bottleneck::GpuIdle || kind == Bottleneck::Outage && is_met;
    findings.retain(|finding| !needs_a_fix(finding.symptom.kind) || !finding.fixes.is_empty());
    let helping: Vec<_> = findings.iter().flat_map(|finding| &finding.fixes).map(|fix| fix.set.clone()).collect();
    findings.iter_mut().for_each(|finding| finding.no_help.retain(|tried| !helping.contains(&tried.set)));
    let together = together(&lab, &case, &findings);
    Ok(Explanation { misses: misses(&lab.target, &result), result, findings, together, simulations: lab.runs() })
}

fn try_remedies(lab: &Lab, symptom: Symptom) -> Finding {
    let (case, kind) = (&symptom.case, symptom.kind);
    let tried: Vec<_> =
        case.remedies(&symptom).into_par_iter().filter_map(|remedy| strongest_needed(lab, &symptom, remedy)).collect();
    let (mut fixes, mut no_help, mut follow_up) = (Vec::new(), Vec::new(), None);
    for (remedy, mut fix) in tried {
        if !case.is_viable(&case.run) && !case.is_viable(&fix.result) && cures(&symptom, &remedy, &fix.result) {
            fix = finished(lab, case, fix, &mut follow_up);
        }
        match helps(&symptom, &remedy, &fix.result) {
            // A larger pool that helps does so by lifting another limit.
            true if remedy.is_obvious && symptom.lifted.is_some() && !kind.is_of_the_pool() => {}
            true => fixes.push(fix),
            false => no_help.extend(remedy.is_obvious.then_some(fix)),
        }
    }
    // Times within about 2% count as equal, and the cheaper goes first.
    let by_time =
        |fix: &Fix| if kind.is_waste() { 0.0 } else { (case.delay(&fix.result).0.max(1e-3).ln() * 50.0).round() };
    fixes.sort_by(|a, b| by_time(a).total_cmp(&by_time(b)).then(cost(&a.result).total_cmp(&cost(&b.result))));
    Finding { symptom, fixes, no_help }
}

/// Tries a remedy's strengths in turn, and stops at the first that does about as much as lifting the limit, or after
/// which a stronger one gains nothing.
fn strongest_needed(lab: &Lab, symptom: &Symptom, strengths: Strengths) -> Option<(Remedy, Fix)> {
    let (case, mut best) = (&symptom.case, None::<(Remedy, Fix)>);
    for remedy in strengths {
        // Dataflow refuses some changes to some jobs, such as a machine type under Prime.
        let Some(fix) = Fix::new(lab, vec![remedy.action.clone()], remedy.set.clone()) else { continue };
        let helped = helps(symptom, &remedy, &fix.result);
        if let Some((before, kept)) = &best
            && helps(symptom, before, &kept.result)
            && (!helped || case.delay(&fix.result) > case.delay(&kept.result) * (1.0 - WORTHWHILE))
        {
            break;
        }
        let is_enough = |lifted: &Arc<Run>| {
            !case.is_viable(lifted) || case.delay(&fix.result) * (1.0 - WORTHWHILE) <= case.delay(lifted)
        };
        // On the workers' shuffle a larger disk is faster too.
        let is_done = helped && symptom.kind != Bottleneck::DiskFull && symptom.lifted.as_ref().is_none_or(is_enough);
        let is_cured =
            !helped && !case.is_viable(&case.run) && symptom.lifted.is_none() && cures(symptom, &remedy, &fix.result);
        best = Some((remedy, fix));
        if is_done || is_cured {
            break;
        }
    }
    best
}

/// Whether the job is rid of this limit, though it may not work yet.
fn cures(Symptom { kind, case, lifted, .. }: &Symptom, remedy: &Remedy, run: &Run) -> bool {
    let cause = |run: &Run| run.failure.as_ref().map(|failure| failure.cause);
    match lifted {
        Some(_) => !remedy.is_obvious && run.oom_kills <= case.run.oom_kills,
        None if *kind == Bottleneck::OutOfGpuMemory => gpu_fill(run) <= 1.0 - case.target.memory_headroom,
        None if kind.is_memory() => run.oom_kills == 0 && run.memory.fill() <= 1.0 - case.target.memory_headroom,
        None => cause(run) != cause(&case.run),
    }
}

/// A fix that cures one limit and bares another, with a remedy for that too. What did so for the last fix is tried first.
fn finished(lab: &Lab, case: &Case, mut fix: Fix, follow_up: &mut Option<Option<Fix>>) -> Fix {
    let joined = |first: &Fix, actions: &[Action], set: &Set| {
        Fix::new(lab, [&first.actions, actions].concat(), crate::lab::merged(&first.set, set))
    };
    if let Some(known) = follow_up {
        let again = known.as_ref().and_then(|known| joined(&fix, &known.actions, &known.set));
        return again.filter(|again| case.is_viable(&again.result)).unwrap_or(fix);
    }
    let first = fix.clone();
    for _ in 0..MOST_HIDDEN {
        let next = Case::new(lab, &fix.set, fix.result.clone()).and_then(|now| {
            let symptom = now.limits(lab).into_iter().next()?;
            strongest_needed(&lab.on(&now.scenario), &symptom, now.remedies(&symptom).into_iter().next()?)
        });
        let Some((_, next)) = next else { break };
        let set = crate::lab::merged(&fix.set, &next.set);
        let (flags, terraform) = (lab.scenario.flags(&set), lab.scenario.terraform(&set));
        fix = Fix { actions: [fix.actions, next.actions].concat(), flags, terraform, set, ..next };
        if case.is_viable(&fix.result) {
            let set = fix.set.clone().into_iter().filter(|(path, value)| first.set.get(path) != Some(value)).collect();
            *follow_up = Some(Some(Fix { actions: fix.actions[1..].into(), set, ..fix.clone() }));
            return fix;
        }
    }
    first
}

impl Fix {
    fn new(lab: &Lab, actions: Vec<Action>, set: Set) -> Option<Self> {
        let result = lab.run(&set).ok()?;
        let (flags, terraform) = (lab.scenario.flags(&set), lab.scenario.terraform(&set));
        Some(Self { actions, flags, terraform, misses: misses(&lab.target, &result), set, result })
    }
}

/// Whether a run works, does all the work that the job as given does, and is no nearer to running out of memory.
fn is_sound(case: &Case, run: &Run) -> bool {
    let base = &case.run;
    let keeps_pace = run.streaming.as_ref().zip(base.streaming.as_ref()).is_none_or(|(now, was)| {
        let (usual, slow) = (now.input_per_s * Seconds::MINUTE.0, was.recovery.unwrap_or_default().max(SLOW_RECOVERY));
        (!base.outcome.works() || now.backlog_elements <= was.backlog_elements.max(usual))
            && now.recovery.is_none_or(|time| time <= slow)
    });
    let has_room = run.oom_kills <= base.oom_kills
        && run.memory.fill() <= base.memory.fill().max(1.0 - case.target.memory_headroom)
        && gpu_fill(run) <= gpu_fill(base).max(1.0 - case.target.memory_headroom);
    case.is_viable(run) && keeps_pace && has_room
}

fn helps(Symptom { kind, case, lifted, .. }: &Symptom, remedy: &Remedy, run: &Run) -> bool {
    let (base, safe) = (&case.run, 1.0 - case.target.memory_headroom);
    let is_cheaper = cost(run) < cost(base) * (1.0 - WORTHWHILE);
    let recovery = |run: &Run| run.streaming.as_ref().and_then(|stream| stream.recovery).unwrap_or(Seconds::INFINITY);
    let goals = |run| misses(&case.target, run).into_iter().map(|miss| miss.goal).collect::<Vec<Goal>>();
    // A stream's latency moves in steps of a bundle, so a little of it is allowed.
    let slack = if run.streaming.is_some() { wait(base) + Seconds(1.0) } else { wait(base) * 0.1 };
    let is_no_worse = || wait(run) <= wait(base) + slack && goals(run).iter().all(|goal| goals(base).contains(goal));
    // Doubling the pool or the threads always gains a little at the edges, and leaves the limit where it was.
    let least = if run.streaming.is_some() { case.least_gain() } else { WORTHWHILE };
    let least = if remedy.is_obvious && lifted.is_some() { least.max(0.2) } else { least };
    match kind {
        _ if !is_sound(case, run) => false,
        kind if kind.is_memory() => {
            let was_only_slowed = base.memory.fill() <= safe && base.oom_kills == 0;
            run.memory.fill() <= safe && (!was_only_slowed || case.gain(run) >= WORTHWHILE)
        }
        Bottleneck::OutOfGpuMemory => gpu_fill(run) <= safe,
        Bottleneck::Outage if recovery(run) < recovery(base) * (1.0 - least) => true,
        kind if kind.is_waste() => is_cheaper && is_no_worse(),
        _ => case.gain(run) >= least || *kind == Bottleneck::ThrottledService && is_cheaper && is_no_worse(),
    }
}

fn together(lab: &Lab, case: &Case, findings: &[Finding]) -> Option<Fix> {
    let mut chosen: Vec<&Fix> = Vec::new();
    for finding in findings.iter().filter(|finding| !finding.symptom.kind.is_waste()) {
        let is_apart = |fix: &&Fix| chosen.iter().all(|other| fix.set.keys().all(|path| !other.set.contains_key(path)));
        chosen.extend(finding.fixes.iter().find(is_apart));
    }
    let set = chosen.iter().flat_map(|fix| fix.set.clone()).collect();
    let all = (chosen.len() > 1)
        .then(|| Fix::new(lab, chosen.iter().flat_map(|fix| fix.actions.clone()).collect(), set))??;
    let beats = |fix: &&Fix| case.delay(&all.result) < case.delay(&fix.result) * (1.0 - WORTHWHILE);
    (is_sound(case, &all.result) && chosen.iter().all(beats)).then_some(all)
}
