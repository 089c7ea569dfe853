//! What limits a job, and what each fix would gain. Symptoms come from the run; every fix is simulated.

mod memory;
mod pipeline;
mod pool;
mod remedies;

use dfsim_core::Run;
use dfsim_scenario::{Error, Scenario, Set, Target};
use serde::Serialize;

use crate::Progress;
use crate::backlog::too_far_behind;
use crate::diagnosis::{Bottleneck, Exam, Symptom};
use crate::lab::{Lab, merged};
use crate::target::{Verdict, cost, misses, recovers_late, wait};
use remedies::{Doctor, Remedy};

/// The most simulations that an explanation takes, the job's own included.
pub const EXPLAIN_RUNS: usize = 25;
/// A change of less than this share is not worth a deployment.
const WORTHWHILE: f64 = 0.05;
/// Symptoms beyond these get no fixes tried.
const TREATED: usize = 6;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    pub result: Run,
    pub misses: Vec<Verdict>,
    /// What stops the job, then by the time that the best fix saves, then what only wastes money.
    pub findings: Vec<Finding>,
    /// The best fixes of several findings at once, if that beats each alone.
    pub together: Option<Fix>,
    pub simulations: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub symptom: Symptom,
    /// The best first. The job works under each, and recovers in time.
    pub fixes: Vec<Fix>,
    /// What people try first, and does not help here.
    pub no_help: Vec<Fix>,
}

/// A change, and the run under it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fix {
    /// What to do, in words; for a change to the pipeline, in Beam's terms.
    pub action: String,
    pub set: Set,
    /// The pipeline options among `set`.
    pub flags: Vec<String>,
    pub misses: Vec<Verdict>,
    pub result: Run,
}

pub fn explain(scenario: &Scenario, progress: &dyn Progress) -> Result<Explanation, Error> {
    let lab = Lab::new(scenario, progress);
    progress.expect(EXPLAIN_RUNS);
    let (job, result) = (scenario.job()?, lab.run(&Set::new())?);
    let exam = Exam::new(&job, &result, &lab.target);
    let symptoms = exam.symptoms();

    let mut courses: Vec<Course> = Vec::new();
    for (index, symptom) in symptoms.iter().enumerate().take(TREATED) {
        for ladder in (Doctor { scenario, exam: &exam }).remedies(symptom) {
            let is_new = |first: &Remedy| courses.iter().all(|course| course.ahead[0].set != first.set);
            if ladder.first().is_some_and(is_new) {
                courses.push(Course { symptom: index, ahead: ladder, follow_ups: 0, helps: None, fails: None });
            }
        }
    }
    treat(&lab, &result, &symptoms, &mut courses);

    let mut findings: Vec<Finding> =
        symptoms.into_iter().map(|symptom| Finding { symptom, fixes: Vec::new(), no_help: Vec::new() }).collect();
    for course in courses {
        let finding = &mut findings[course.symptom];
        match course.helps {
            Some(fix) => finding.fixes.push(fix),
            None => finding.no_help.extend(course.fails),
        }
    }
    rank(&result, &mut findings);
    let together = together(&lab, &findings);
    Ok(Explanation { misses: misses(&lab.target, &result), result, findings, together, simulations: lab.runs() })
}

/// One remedy for one symptom, in doses that are tried in turn.
struct Course {
    symptom: usize,
    ahead: Vec<Remedy>,
    follow_ups: u32,
    helps: Option<Fix>,
    fails: Option<Fix>,
}

/// Tries the next dose of every course, round by round, so that the budget is spent alike on any number of cores.
fn treat(lab: &Lab, base: &Run, symptoms: &[Symptom], courses: &mut [Course]) {
    loop {
        // One run is kept for the fixes together, and a round leaves a few for later doses.
        let left = (EXPLAIN_RUNS - 1).saturating_sub(lab.runs());
        let open = courses.iter_mut().filter(|course| !course.ahead.is_empty()).take(left.min(16));
        let (doses, round): (Vec<_>, Vec<_>) = open.map(|course| (course.ahead.remove(0), course)).unzip();
        if round.is_empty() {
            return;
        }
        let runs = lab.run_all(doses.iter().map(|dose| &dose.set));
        for ((course, dose), run) in round.into_iter().zip(doses).zip(runs) {
            // Dataflow refuses some changes to some jobs, such as a machine type under Prime.
            if let Ok(run) = run {
                course.record(lab, base, &symptoms[course.symptom], dose, run);
            }
        }
    }
}

impl Course {
    fn record(&mut self, lab: &Lab, base: &Run, symptom: &Symptom, dose: Remedy, run: Run) {
        let Ok((changed, job)) = lab.scenario.with(&dose.set).and_then(|changed| Ok((changed.clone(), changed.job()?)))
        else {
            return;
        };
        let exam = Exam::new(&job, &run, &lab.target);
        let left = exam.symptoms();
        let persists = left.iter().any(|other| other.kind == symptom.kind && other.step == symptom.step);
        // Doubling the pool or the threads always gains a little at the edges, and leaves the limit where it was.
        let is_marginal = dose.obvious && persists && base.outcome.works() && wait(&run) > wait(base) * 0.8;
        let helped = !is_marginal && helps(&lab.target, symptom.kind, base, &run);
        let outdone = |best: &Fix| wait(&run) > wait(&best.result) * (1.0 - WORTHWHILE);
        if self.helps.as_ref().is_some_and(|best| !helped || outdone(best)) {
            return self.ahead.clear();
        }
        // More workers or threads can hide a limit on speed without curing it; an OOM that is gone is cured.
        let cured = !persists && (!dose.obvious || symptom.kind.is_memory());
        let was_viable = is_viable(&lab.target, base);
        if helped && (!persists || !was_viable || symptom.kind.is_waste() || symptom.kind.is_memory()) {
            self.ahead.clear();
        } else if !is_viable(&lab.target, &run) && cured && !was_viable && self.follow_ups < 2 {
            // The change cured this symptom and bared another, so go on with that one's first remedy.
            let next = left
                .first()
                .and_then(|next| Doctor { scenario: &changed, exam: &exam }.remedies(next).into_iter().next());
            self.ahead = next.unwrap_or_default().iter().map(|next| dose.then(next)).collect();
            self.follow_ups += 1;
        }
        let obvious = dose.obvious;
        let fix = Fix::new(lab, dose.action, dose.set, run);
        if helped {
            self.helps = Some(fix);
        } else if obvious {
            self.fails = Some(fix);
        }
    }
}

impl Fix {
    fn new(lab: &Lab, action: String, set: Set, result: Run) -> Self {
        Self { action, flags: lab.scenario.flags(&set), misses: misses(&lab.target, &result), set, result }
    }
}

/// No fix is offered that is not. The time and cost that fixes are ranked by do not show a slow recovery.
fn is_viable(target: &Target, run: &Run) -> bool {
    run.outcome.works() && !recovers_late(target, run)
}

fn helps(target: &Target, kind: Bottleneck, base: &Run, run: &Run) -> bool {
    let safe = 1.0 - target.memory_headroom;
    if !is_viable(target, run) {
        false
    } else if kind.is_memory() {
        let was_slowed = base.memory.fill() <= safe && base.outcome.works();
        run.memory.fill() <= safe && (!was_slowed || wait(run) < wait(base) * (1.0 - WORTHWHILE))
    } else if run.oom_kills > base.oom_kills || run.memory.fill() > base.memory.fill().max(safe) {
        false
    } else if !is_viable(target, base) {
        true
    } else if kind.is_waste() {
        let missed = |run| misses(target, run).into_iter().map(|miss| miss.goal).collect::<Vec<_>>();
        // A stream's latency moves in steps of a bundle, so a little of it is allowed.
        let slack = if run.streaming.is_some() { wait(base) + dfsim_core::Seconds(1.0) } else { wait(base) * 0.1 };
        cost(run) < cost(base) * (1.0 - WORTHWHILE)
            && wait(run) <= wait(base) + slack
            && missed(run).iter().all(|goal| missed(base).contains(goal))
    } else {
        let cheaper = cost(run) < cost(base) * (1.0 - WORTHWHILE) && wait(run) < wait(base) * (1.0 + WORTHWHILE);
        let recovery = |run: &Run| run.streaming.as_ref().and_then(|stream| stream.recovery.or(stream.backlog_clear));
        let recovers = recovery(run).zip(recovery(base)).is_some_and(|(now, was)| now < was * 0.75);
        wait(run) < wait(base) * (1.0 - WORTHWHILE)
            || (kind == Bottleneck::ThrottledService && cheaper)
            || (kind == Bottleneck::Outage && recovers)
    }
}

fn rank(base: &Run, findings: &mut Vec<Finding>) {
    // Times within about 2% count as equal, and the cheaper goes first.
    let by_time = |fix: &Fix| ((wait(&fix.result).0.max(1e-3).ln() * 50.0).round(), cost(&fix.result));
    for finding in findings.iter_mut() {
        let waste = finding.symptom.kind.is_waste();
        let key = |fix: &Fix| if waste { (0.0, cost(&fix.result)) } else { by_time(fix) };
        finding.fixes.sort_by(|a, b| key(a).0.total_cmp(&key(b).0).then(key(a).1.total_cmp(&key(b).1)));
    }
    // These are only suspicions until a fix bears them out.
    let suspicion =
        |kind: Bottleneck| kind.is_waste() || (kind == Bottleneck::SlowScaling && too_far_behind(base).is_none());
    findings.retain(|finding| !finding.fixes.is_empty() || !suspicion(finding.symptom.kind));
    let stops =
        |finding: &Finding| finding.symptom.kind.is_memory() || (!base.outcome.works() && !finding.fixes.is_empty());
    let saved = |finding: &Finding| match finding.fixes.first() {
        // Among those that stop the job, the measured order stands.
        _ if stops(finding) || finding.symptom.kind == Bottleneck::Outage => f64::INFINITY,
        Some(_) if finding.symptom.kind.is_waste() => -1.0,
        Some(best) => (wait(base) - wait(&best.result)).0.max(0.0),
        None => 0.0,
    };
    findings.sort_by(|a, b| saved(b).total_cmp(&saved(a)));
}

fn together(lab: &Lab, findings: &[Finding]) -> Option<Fix> {
    let mut chosen: Vec<&Fix> = Vec::new();
    for finding in findings.iter().filter(|finding| !finding.symptom.kind.is_waste()) {
        let is_apart = |fix: &&Fix| chosen.iter().all(|other| fix.set.keys().all(|path| !other.set.contains_key(path)));
        chosen.extend(finding.fixes.iter().find(is_apart));
    }
    if chosen.len() < 2 {
        return None;
    }
    let set = chosen.iter().fold(Set::new(), |set, fix| merged(&set, &fix.set));
    let run = lab.run(&set).ok()?;
    let beats = |fix: &&Fix| wait(&run) < wait(&fix.result) * (1.0 - WORTHWHILE);
    let action = chosen.iter().map(|fix| fix.action.as_str()).collect::<Vec<_>>().join(". ");
    (is_viable(&lab.target, &run) && run.oom_kills == 0 && chosen.iter().all(beats))
        .then(|| Fix::new(lab, action, set, run))
}
