//! How far one value can grow while the job works and meets its target, and what breaks first.

use dfsim_core::{Job, Run, Seconds};
use dfsim_scenario::PipelineOption::{self, HarnessThreads, MaxNumWorkers, MinNumWorkers, NumWorkers};
use dfsim_scenario::{Error, Number, Scenario, Set, Unit};

use crate::Progress;
use crate::changes::{self, MAX_WORKERS, in_updates, set};
use crate::confidence::{Confidence, Depth, Odds, Tested};
use crate::lab::Lab;
use crate::limits::{Bottleneck, Case, Symptom, cause};
use crate::target::{Verdict, misses};

/// For the progress bar.
const USUAL_RUNS: usize = 200;
/// The search ends this many times above or below the scenario's value.
const REACH: f64 = 1e6;
/// It narrows the limit down to this share.
const PRECISION: f64 = 0.01;
/// Or to this, once a run takes more than so much `Run::effort`.
const ROUGH: (f64, f64) = (0.05, 2e6);
/// Such a job is not followed beyond this many times the value that the search began from.
const FAR: f64 = 100.0;
/// Probes placed by the trend of the duration. If so many have not found the limit, the trend is no guide.
const AIMED_PROBES: usize = 4;
/// The answer is also tried at these shares of the way up to it.
const BELOW: [f64; 3] = [0.35, 0.7, 0.92];
/// Times that the search starts over below a value which did not hold after all.
const RESTARTS: usize = 12;

#[derive(Clone, Debug)]
pub struct Limit {
    pub path: String,
    /// Whether `num_workers` was asked for, of a pool whose size `max_num_workers` sets.
    pub is_only_the_start: bool,
    /// The scenario's own value, and whether the job holds there.
    pub current: dfsim_scenario::Value,
    pub holds_now: bool,
    /// The largest value that holds, its ratio to `current`, its draws and its run. None if no value holds.
    pub set: Option<Set>,
    pub factor: Option<f64>,
    pub odds: Option<Odds>,
    pub result: Option<Run>,
    /// None if nothing broke, as far as the search goes.
    pub beyond: Option<Beyond>,
    pub simulations: usize,
}

/// The nearest value that does not hold; if none holds, the scenario's own.
#[derive(Clone, Debug)]
pub struct Beyond {
    pub set: Set,
    pub misses: Vec<Verdict>,
    pub finding: Option<Symptom>,
    /// Why Dataflow would not start the job, in place of a result.
    pub refusal: Option<String>,
    pub result: Option<Run>,
    tested: Option<Tested>,
}

impl Limit {
    /// What gives way just beyond it.
    pub fn breaks(&self) -> Option<Bottleneck> {
        Some(self.beyond.as_ref()?.finding.as_ref()?.kind)
    }
}

/// With `until`, a value under which the run shows that bottleneck does not hold either.
pub fn limit(
    scenario: &Scenario,
    path: &str,
    until: Option<Bottleneck>,
    progress: &dyn Progress,
) -> Result<Limit, Error> {
    let scenario = &scenario.whole()?;
    let (lab, job) = (Lab::new(scenario, progress), scenario.job()?);
    let option = |path| scenario.path(path).map(|path| path.option().and_then(PipelineOption::named));
    let is_only_the_start = job.options.autoscaling.is_some() && option(path)? == Some(NumWorkers);
    let path = if is_only_the_start { MaxNumWorkers.name() } else { path };
    let (number, option) = (scenario.number(path)?, option(path)?);
    let present = match (number.value.filter(|value| *value > 0.0), option) {
        (None, Some(HarnessThreads)) => {
            let run = lab.run(&Set::new())?;
            Some((run.threads_peak / changes::threads_per_unit(&job, &run)).max(1).into())
        }
        _ => number.value,
    };
    let Some(start) = present.filter(|value| value.is_finite()) else {
        let help = format!("give it a value to start from, with --set {path}=VALUE");
        return Err(scenario.error_at(path, format!("`{path}` has no value that can be scaled")).with_help(help));
    };
    let scale = if start > 0.0 { start } else { usual(number.unit) };
    let is_pool_size = matches!(option, Some(NumWorkers | MaxNumWorkers | MinNumWorkers));
    let most = if is_pool_size { f64::from(MAX_WORKERS).max(start) } else { scale * REACH };
    let confidence = Confidence::new(&lab)?;
    progress.expect(USUAL_RUNS);
    let longest = job.options.max_runtime.min(lab.target.deadline.unwrap_or(Seconds::INFINITY));
    let ends = (scale / REACH, most);
    let mut search = Search { lab: &lab, job: &job, path, option, number, until, confidence, longest, ends };

    let here = search.confirm(start);
    if let Err(Beyond { refusal: Some(_), set, .. }) = here.as_ref().map_err(Box::as_ref) {
        lab.run(set)?;
    }
    let holds_now = here.is_ok();
    let (held, broken) = match here {
        Ok(held) => search.climb_for_certain(held, None),
        Err(broken) => match search.first_that_holds(scale, &broken) {
            Some(held) if held.value < start => search.climb_for_certain(held, Some((start, broken))),
            Some(held) => search.climb_for_certain(held, None),
            None => (None, Some(broken)),
        },
    };
    Ok(Limit {
        path: path.into(),
        is_only_the_start,
        current: number.write(start),
        holds_now,
        set: held.as_ref().map(|held| search.set(held.value)),
        factor: held.as_ref().filter(|_| start > 0.0).map(|held| held.value / start),
        odds: held.as_ref().and_then(|held| held.odds),
        result: held.map(|held| held.run),
        beyond: broken.map(|beyond| search.explained(*beyond)),
        simulations: lab.runs(),
    })
}

struct Search<'a> {
    lab: &'a Lab<'a>,
    job: &'a Job,
    path: &'a str,
    /// The pipeline option that `path` names, if any.
    option: Option<PipelineOption>,
    number: Number,
    until: Option<Bottleneck>,
    confidence: Confidence,
    /// That a batch run may take.
    longest: Seconds,
    ends: (f64, f64),
}

/// A value under which the job holds.
#[derive(Clone)]
struct Held {
    value: f64,
    run: Run,
    /// In batch, the longest that a draw which was in time took.
    time: Seconds,
    odds: Option<Odds>,
}

impl Held {
    fn precision(&self) -> f64 {
        if self.run.effort > ROUGH.1 && self.run.streaming.is_none() { ROUGH.0 } else { PRECISION }
    }
}

type Broken = (f64, Box<Beyond>);

/// Where the search for a value that is now zero begins.
fn usual(unit: Unit) -> f64 {
    match unit {
        Unit::Time | Unit::Number => 1e-3,
        Unit::Size | Unit::Speed => 1e6,
        Unit::Count | Unit::Rate => 1e3,
    }
}

impl Search<'_> {
    /// The value, and the options that must move with it for Dataflow to start the job.
    fn set(&self, value: f64) -> Set {
        let (scenario, options, count) = (self.lab.scenario, &self.job.options, value as u32);
        let mut changes = set(self.path, self.number.write(value));
        match (self.option, options.autoscaling) {
            (Some(NumWorkers), _) => changes.extend(changes::fixed_pool(scenario, self.job, count)),
            (Some(MaxNumWorkers), Some(limits)) => {
                let floors = [(NumWorkers, options.workers), (MinNumWorkers, limits.min_workers)];
                let above = floors.into_iter().filter(|(_, floor)| *floor > count);
                changes.extend(above.flat_map(|(name, _)| set(name, count)));
                // A floor that an update sets may stand under that update's own ceiling.
                if self.job.updates.iter().all(|update| update.max_workers.is_none()) {
                    changes.extend(in_updates(scenario, MinNumWorkers, |floor| floor.min(count)));
                }
            }
            (Some(HarnessThreads), _) => changes.extend(
                changes::threads(scenario, count).into_iter().filter(|(name, _)| name != HarnessThreads.name()),
            ),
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
    fn first_that_holds(&mut self, start: f64, broken: &Beyond) -> Option<Held> {
        let goal = |beyond: &Beyond| {
            let draw = beyond.tested.as_ref().and_then(Tested::deciding).map(|(_, run)| misses(&self.lab.target, run));
            draw.as_ref().unwrap_or(&beyond.misses).first().map(|miss| miss.goal)
        };
        let candidate = [0.5, 2.0].into_iter().find_map(|step: f64| {
            // `far` misses another goal than `near` does, such as a quota beside a deadline. A value between may meet both.
            let (mut near, mut far) = ((start, goal(broken)), None::<(f64, _)>);
            let (mut steps, mut halvings) = (0, 0);
            while steps < 8 {
                let between = far
                    .filter(|_| halvings < 8)
                    .and_then(|(far, _)| self.moved(near.0, (far / near.0).sqrt()).filter(|&between| between != far));
                if between.is_none() {
                    (near, steps) = (far.take().unwrap_or(near), steps + 1);
                }
                halvings += usize::from(between.is_some());
                let value = between.or_else(|| self.moved(near.0, step.powi((1 + steps) / 2)))?;
                match self.screen(value).map_err(|beyond| goal(&beyond)) {
                    Ok(_) => return Some(value),
                    Err(missed) if missed == near.1 => near.0 = value,
                    Err(missed) => far = Some((value, missed)),
                }
            }
            None
        })?;
        // A value that only just passes the screen may fail the rest of the draws, and one further on pass them.
        let further = if candidate < start { [1.0, 0.8, 0.5] } else { [1.0, 1.25, 2.0] };
        further.into_iter().find_map(|factor| self.confirm(self.number.round(candidate * factor)).ok())
    }

    /// Where the trend of two batch runs uses up the time allowed: just short of that, or else just past it. Runs near
    /// the limit are the slowest to simulate, and this needs fewer of them than halving does.
    fn aim(&self, earlier: &Held, held: &Held) -> Option<f64> {
        let (Held { value, run, time, .. }, precision) = (held, held.precision());
        let slope = (*time - earlier.time).0 / (value - earlier.value);
        let factor = 1.0 + (self.longest - *time).0 / slope / value;
        (run.streaming.is_none() && slope > 0.0)
            .then(|| self.moved(*value, (factor * (1.0 - precision / 3.0)).max(1.0 + precision * 0.75)))?
    }

    /// Climbs on the hardest draws. If the value found fails on the rest, or one below it fails, it climbs again up to that.
    fn climb_for_certain(&mut self, from: Held, mut broken: Option<Broken>) -> (Option<Held>, Option<Box<Beyond>>) {
        let mut passed = vec![from];
        for _ in 0..RESTARTS {
            broken = self.climb(&mut passed, broken);
            let (low, top) = (passed[0].value, passed[passed.len() - 1].value);
            let mut below = BELOW.map(|share| self.number.round(low + (top - low) * share)).to_vec();
            below.dedup();
            below.retain(|&value| low < value && value < top);
            let found = self.confirm(top).map_err(|beyond| (top, beyond));
            let gap =
                |held| below.iter().find_map(|&value| Some((value, self.screen(value).err()?))).map_or(Ok(held), Err);
            let failed = match found.and_then(gap) {
                Ok(held) => return (Some(held), broken.map(|(_, beyond)| beyond)),
                Err(failed) => failed,
            };
            // Those just below it were screened on the same draws, and are as likely to fail.
            passed.retain(|held| held.value < failed.0 * 0.7 || held.value == low);
            broken = Some(failed);
        }
        (passed.into_iter().next(), broken.map(|(_, beyond)| beyond))
    }

    /// Grows the last value that passed until it breaks, then halves the gap.
    fn climb(&self, passed: &mut Vec<Held>, mut broken: Option<Broken>) -> Option<Broken> {
        let (mut growth, mut aims) = (2.0_f64, 0);
        loop {
            let held = &passed[passed.len() - 1];
            let base = held.value.max(self.ends.0);
            let next = match &broken {
                None if held.value == 0.0 => self.moved(self.ends.0, REACH),
                None if held.precision() > PRECISION && base > passed[0].value * FAR => None,
                None => self.moved(base, growth).filter(|next| *next > base),
                Some((above, _)) if above / base <= 1.0 + held.precision() => None,
                Some((above, _)) => self.moved(base, (above / base).sqrt()).filter(|next| *next > base && next < above),
            };
            let Some(next) = next else { return broken };
            let ceiling = broken.as_ref().map_or(next, |(above, _)| *above);
            let aimed = passed.iter().nth_back(1).and_then(|earlier| self.aim(earlier, held));
            let aimed = aimed.filter(|&aimed| aims < AIMED_PROBES && aimed < ceiling);
            aims += usize::from(aimed.is_some());
            let next = aimed.unwrap_or(next);
            match self.screen(next) {
                Ok(held) => passed.push(held),
                Err(beyond) => broken = Some((next, beyond)),
            }
            growth = (growth * 1.5).min(8.0);
        }
    }

    fn screen(&self, value: f64) -> Result<Held, Box<Beyond>> {
        self.probe(value, |lab, set, run| self.confidence.test(lab, set, run, Depth::Screen))
    }

    fn confirm(&mut self, value: f64) -> Result<Held, Box<Beyond>> {
        let mut confidence = self.confidence.clone();
        let found = self.probe(value, |lab, set, run| confidence.confirm(lab, set, run));
        self.confidence = confidence;
        found
    }

    fn probe(&self, value: f64, test: impl FnOnce(&Lab, &Set, &Run) -> Option<Tested>) -> Result<Held, Box<Beyond>> {
        let set = &self.set(value);
        let beyond =
            Beyond { set: set.clone(), misses: Vec::new(), finding: None, refusal: None, result: None, tested: None };
        let refused = |error: Error| Beyond { refusal: Some(error.to_string()), ..beyond.clone() };
        // The value may be a part of the target.
        let changed = self.lab.scenario.with(set).map_err(refused)?;
        let lab = &self.lab.on(&changed);
        let run = lab.run(set).map_err(refused)?;
        let mut misses = misses(&lab.target, &run);
        let finding = self.until.filter(|_| misses.is_empty()).and_then(|kind| {
            let case = Case::new(lab, set, run.clone())?;
            case.limits(lab).into_iter().chain(case.waste()).find(|symptom| symptom.kind == kind)
        });
        let tested = (misses.is_empty() && finding.is_none()).then(|| test(lab, set, &run)).flatten();
        misses.extend(tested.iter().filter(|it| !it.passed()).map(|it| Verdict::of_draws(&lab.target, it)));
        if !misses.is_empty() || finding.is_some() {
            return Err(Box::new(Beyond { misses, finding, result: Some(run), tested, ..beyond }));
        }
        let times = tested.iter().flat_map(|tested| &tested.figures).map(|&(_, [time, _])| Seconds(time));
        let time = times.filter(|&time| time <= self.longest).fold(run.duration, Seconds::max);
        Ok(Held { value, time, run, odds: tested.and_then(|tested| tested.odds) })
    }

    fn explained(&self, beyond: Beyond) -> Beyond {
        let finding = beyond.finding.clone().or_else(|| {
            let changed = self.lab.scenario.with(&beyond.set).ok()?;
            let lab = &self.lab.on(&changed);
            match &beyond.tested {
                Some(tested) => self.confidence.cause(lab, &beyond.set, tested),
                None => cause(lab, &beyond.set, beyond.result.as_ref()?, beyond.misses.first()),
            }
        });
        Beyond { finding, ..beyond }
    }
}
