//! How far one value can grow while the job works and meets its target, and what breaks first.

use dfsim_core::{Job, Run, Seconds};
use dfsim_scenario::{Error, Number, Scenario, Set, Unit};
use serde::Serialize;

use crate::Progress;
use crate::diagnosis::{Bottleneck, Exam, Symptom};
use crate::jury::{Jury, lack_of_confidence};
use crate::knobs::{MAX_WORKERS, THREADS, in_updates, room_for, set, threads, threads_per_unit};
use crate::lab::Lab;
use crate::target::{Goal, Verdict, misses, wait};
use crate::words::sentence;

/// The search ends this many times above or below the scenario's value.
const REACH: f64 = 1e6;
/// It narrows the limit down to this share.
const PRECISION: f64 = 0.01;
/// Probes placed by the trend of the duration. If so many have not found the limit, the trend is no guide.
const AIMED_PROBES: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Limit {
    pub path: String,
    /// Why `path` is not the one that was asked for.
    pub note: Option<String>,
    /// The scenario's own value, and whether the job holds there.
    pub current: dfsim_scenario::Value,
    pub holds_now: bool,
    /// The largest value that holds, its ratio to `current`, and the run there. None if no value holds.
    pub set: Option<Set>,
    pub factor: Option<f64>,
    pub result: Option<Run>,
    /// What gives way just beyond it. None if nothing did, as far as the search goes.
    pub breaks: Option<Bottleneck>,
    pub beyond: Option<Beyond>,
    pub simulations: usize,
}

/// The nearest value that does not hold; if none holds, the scenario's own.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Beyond {
    pub set: Set,
    pub misses: Vec<Verdict>,
    pub finding: Option<Symptom>,
    /// Why Dataflow would not start the job, in place of a result.
    pub refusal: Option<String>,
    pub result: Option<Run>,
}

/// With `until`, a value under which the run shows that bottleneck does not hold either.
pub fn limit(
    scenario: &Scenario,
    path: &str,
    until: Option<Bottleneck>,
    progress: &dyn Progress,
) -> Result<Limit, Error> {
    let lab = Lab::new(scenario, progress);
    let job = scenario.job()?;
    let is_only_the_start = job.options.autoscaling.is_some() && scenario.path(path)?.option() == Some("num_workers");
    let path = if is_only_the_start { "max_num_workers" } else { path };
    let note = is_only_the_start
        .then(|| "The pool autoscales, so num_workers is only its start and max_num_workers sets its size.".into());
    let (number, resolved) = (scenario.number(path)?, scenario.path(path)?);
    let option = resolved.option();
    let present = match (number.value, option) {
        (None, Some("num_workers")) => Some(job.options.workers.into()),
        (None, Some("max_num_workers")) => job.options.autoscaling.map(|limits| limits.max_workers.into()),
        (None, Some(THREADS)) => {
            let run = lab.run(&Set::new())?;
            Some((run.threads_peak / threads_per_unit(&job, run.worker.processes)).max(1).into())
        }
        (value, _) => value,
    };
    let Some(start) = present.filter(|value| *value > 0.0 && value.is_finite()) else {
        let help = format!("give it a value above zero to start from, with --set {path}=VALUE");
        return Err(scenario.error_at(path, format!("`{path}` has no value that can be scaled")).with_help(help));
    };
    let is_pool_option = number.unit == Unit::Count && option.is_some_and(|name| name.contains("worker"));
    let most = if is_pool_option { f64::from(MAX_WORKERS).max(start) } else { start * REACH };
    let jury = Jury::for_confidence(&lab)?;
    progress.expect(if jury.is_some() { 400 } else { 15 });
    let longest = job.options.max_runtime.min(lab.target.deadline.unwrap_or(Seconds::INFINITY));
    let mut search =
        Search { lab: &lab, job: &job, path, option, number, until, jury, longest, ends: (start / REACH, most) };

    let here = search.probe(start);
    if let Err(Beyond { refusal: Some(_), set, .. }) = here.as_ref().map_err(Box::as_ref) {
        lab.run(set)?;
    }
    let holds_now = here.is_ok();
    let (held, broken) = match here {
        Ok(run) => search.climb((start, run), None),
        Err(broken) => match search.first_that_holds(start) {
            Some(held) if held.0 < start => search.climb(held, Some((start, broken))),
            Some(held) => search.climb(held, None),
            None => (None, Some(broken)),
        },
    };
    Ok(Limit {
        path: path.into(),
        note,
        current: number.write(start),
        holds_now,
        set: held.as_ref().map(|(value, _)| search.set(*value)),
        factor: held.as_ref().map(|(value, _)| value / start),
        result: held.map(|(_, run)| run),
        breaks: broken.as_ref().and_then(|beyond| beyond.finding.as_ref()).map(|finding| finding.kind),
        beyond: broken.map(|beyond| *beyond),
        simulations: lab.runs(),
    })
}

struct Search<'a> {
    lab: &'a Lab<'a>,
    job: &'a Job,
    path: &'a str,
    /// The pipeline option that `path` names, if any.
    option: Option<&'a str>,
    number: Number,
    until: Option<Bottleneck>,
    jury: Option<Jury>,
    /// That a batch run may take.
    longest: Seconds,
    ends: (f64, f64),
}

type Held = (f64, Run);

impl Search<'_> {
    /// The value, and the options that must move with it for Dataflow to start the job.
    fn set(&self, value: f64) -> Set {
        let (scenario, options, count) = (self.lab.scenario, &self.job.options, value as u32);
        let mut changes = set(self.path, self.number.write(value));
        match (self.option, options.autoscaling) {
            (Some("num_workers"), _) => changes.extend(room_for(scenario, count)),
            (Some("max_num_workers"), Some(limits)) => {
                let floors = [("num_workers", options.workers), ("min_num_workers", limits.min_workers)];
                let above = floors.into_iter().filter(|(_, floor)| *floor > count);
                changes.extend(above.flat_map(|(name, _)| set(name, count)));
                // A floor that an update sets may stand under that update's own ceiling.
                if self.job.updates.iter().all(|update| update.max_workers.is_none()) {
                    changes.extend(in_updates(scenario, "min_num_workers", |floor| floor.min(count)));
                }
            }
            (Some(THREADS), _) => {
                changes.extend(threads(scenario, count).into_iter().filter(|(name, _)| name != THREADS))
            }
            _ => {}
        }
        changes
    }

    /// The value `factor` times as large, if the path takes one that differs.
    fn moved(&self, value: f64, factor: f64) -> Option<f64> {
        let wanted = (value * factor).clamp(self.ends.0, self.ends.1);
        let three_digits = format!("{wanted:.2e}").parse().unwrap_or(wanted);
        let next =
            self.number.round(if self.number.unit == Unit::Count && wanted < 1e4 { wanted } else { three_digits });
        (next != value && next > 0.0).then_some(next)
    }

    /// Looks down and then up: less data may be the cure, or more workers.
    fn first_that_holds(&mut self, start: f64) -> Option<Held> {
        [0.5, 2.0].into_iter().find_map(|step: f64| {
            let mut value = start;
            (0..8).find_map(|tries| {
                value = self.moved(value, step.powi(1 + tries / 2))?;
                Some((value, self.probe(value).ok()?))
            })
        })
    }

    /// Where the trend of two batch runs uses up the time allowed: just short of that, or else just past it. Runs near
    /// the limit are the slowest to simulate, and this needs fewer of them than halving does.
    fn aim(&self, (from, earlier): &Held, (value, run): &Held) -> Option<f64> {
        let slope = (run.duration - earlier.duration).0 / (value - from);
        let factor = 1.0 + (self.longest - run.duration).0 / slope / value;
        (run.streaming.is_none() && slope > 0.0)
            .then(|| self.moved(*value, (factor * (1.0 - PRECISION / 3.0)).max(1.0 + PRECISION * 0.75)))?
    }

    /// Grows the value until it breaks, then halves the gap.
    fn climb(&mut self, mut held: Held, mut broken: Option<(f64, Box<Beyond>)>) -> (Option<Held>, Option<Box<Beyond>>) {
        let (mut growth, mut earlier, mut aims) = (2.0_f64, None, 0);
        loop {
            let next = match &broken {
                None => self.moved(held.0, growth).filter(|next| *next > held.0),
                Some((above, _)) if above / held.0 <= 1.0 + PRECISION => None,
                Some((above, _)) => {
                    self.moved(held.0, (above / held.0).sqrt()).filter(|next| *next > held.0 && next < above)
                }
            };
            let Some(next) = next else { return (Some(held), broken.map(|(_, beyond)| beyond)) };
            let ceiling = broken.as_ref().map_or(next, |(above, _)| *above);
            let aimed = earlier.as_ref().and_then(|earlier| self.aim(earlier, &held));
            let aimed = aimed.filter(|&aimed| aims < AIMED_PROBES && aimed < ceiling);
            aims += usize::from(aimed.is_some());
            let next = aimed.unwrap_or(next);
            match self.probe(next) {
                Ok(run) => earlier = Some(std::mem::replace(&mut held, (next, run))),
                Err(beyond) => broken = Some((next, beyond)),
            }
            growth = (growth * 1.5).min(8.0);
        }
    }

    fn probe(&mut self, value: f64) -> Result<Run, Box<Beyond>> {
        let (lab, set) = (self.lab, self.set(value));
        let run = match lab.run(&set) {
            Ok(run) => run,
            Err(error) => {
                let refusal = Some(error.to_string());
                return Err(Box::new(Beyond { set, misses: Vec::new(), finding: None, refusal, result: None }));
            }
        };
        let mut missed = misses(&lab.target, &run);
        let mut finding = culprit(lab, &set, &run, &missed, self.until);
        if missed.is_empty()
            && finding.is_none()
            && let Some(jury) = &mut self.jury
        {
            let hearing = jury
                .hear(lab, &set, false, |draw| (wait(draw) / wait(&run)).max(draw.memory.fill() / run.memory.fill()));
            if !hearing.passed {
                let mildest = hearing.runs.get(jury.allowed()).and_then(Option::as_ref);
                missed.push(lack_of_confidence(&lab.target));
                finding = mildest.and_then(|draw| culprit(lab, &set, draw, &misses(&lab.target, draw), None));
            }
        }
        if missed.is_empty() && finding.is_none() {
            return Ok(run);
        }
        Err(Box::new(Beyond { set, misses: missed, finding, refusal: None, result: Some(run) }))
    }
}

/// The symptom behind a run's first miss; with no miss, the one asked for by `until`.
pub(crate) fn culprit(
    lab: &Lab,
    set: &Set,
    run: &Run,
    missed: &[Verdict],
    until: Option<Bottleneck>,
) -> Option<Symptom> {
    let job = lab.scenario.with(set).ok()?.job().ok()?;
    let mut symptoms = Exam::new(&job, run, &lab.target).symptoms().into_iter();
    let Some(miss) = missed.first() else { return symptoms.find(|symptom| Some(symptom.kind) == until) };
    let plain = |kind| Symptom { kind, step: None, evidence: sentence(&miss.message), weight: 1.0, stage: None };
    match miss.goal {
        Goal::MaxCost => Some(plain(Bottleneck::OverBudget)),
        Goal::MaxVcpus => Some(plain(Bottleneck::OverQuota)),
        Goal::MemoryHeadroom => symptoms
            .find(|symptom| symptom.kind.is_memory())
            .map(|symptom| Symptom { kind: Bottleneck::OutOfMemory, ..symptom }),
        _ => symptoms.find(|symptom| !symptom.kind.is_waste() && symptom.kind != Bottleneck::LowMemory),
    }
}
