//! Chooses the guesses so that the scenario comes out as the real run did.
//!
//! Steps that Dataflow timed get the cost that gives their time. Where none was timed, one factor is searched for: on
//! the size of the input if that is a guess, and otherwise on the guessed CPU costs.

use std::collections::HashMap;

use dfsim_core::{Detail, Run, Seconds};
use dfsim_scenario::Scenario;

use crate::draft::{Draft, Kind, Step};
use crate::export::STREAMING_DURATION;
use crate::{guess, write};

/// A match within this share ends the search.
const CLOSE: f64 = 0.02;
/// A miss beyond this share is worth a warning.
const FAR: f64 = 0.15;
/// The most of the vCPU time paid for that is taken to have gone to the steps.
const BUSIEST: f64 = 0.9;

pub(crate) type Simulated = Result<Run, dfsim_scenario::Error>;

/// The draft with every guess made, and its simulation.
pub(crate) fn settle(draft: &Draft) -> (Draft, Simulated) {
    let mut draft = draft.clone();
    let timed = cost_timed_steps(&mut draft);
    let unknown_size = |step: &Step| step.kind == Kind::Read && !step.values.knows("elements");
    let by_size =
        !timed && draft.steps.iter().zip(guess::side_only(&draft.steps)).any(|(it, side)| unknown_size(it) && !side);
    // A job that took far longer than its steps' times had a limit that more CPU time would hide.
    let (least, most) = if timed { (0.67, 1.5) } else { (1e-4, 1e5) };
    let attempt = |factor: f64| {
        let mut filled = draft.clone();
        guess::fill(&mut filled, if by_size { factor } else { 1.0 });
        if !by_size {
            filled.steps.iter_mut().for_each(|step| step.values.scale_guessed_times(factor));
        }
        let run = simulate(&filled);
        (filled, run)
    };
    let Some(goal) = Goal::of(&draft) else { return attempt(1.0) };

    let (mut factor, mut below, mut above) = (1.0_f64, None, None);
    let mut best = attempt(factor);
    let mut miss = goal.miss(&best.1);
    for _ in 0..16 {
        if miss.abs() < CLOSE {
            break;
        }
        *if miss < 0.0 { &mut below } else { &mut above } = Some((factor, miss));
        let next = match below.zip(above) {
            // Interpolates, but keeps clear of the ends so that the bracket always shrinks.
            Some(((low, under), (high, over))) => low * (high / low).powf((under / (under - over)).clamp(0.2, 0.8)),
            None => {
                (factor * (-2.0 * miss).clamp(-3.0, 3.0).exp() * if miss < 0.0 { 2.0 } else { 0.5 }).clamp(least, most)
            }
        };
        if next == factor {
            break;
        }
        factor = next;
        let tried = attempt(factor);
        miss = goal.miss(&tried.1);
        if miss.abs() < goal.miss(&best.1).abs() {
            best = tried;
        }
    }
    if !timed && below.is_none() && !draft.streaming {
        goal.shorten_start(&mut best);
    }
    goal.report(&mut best);
    best
}

fn scenario(draft: &Draft) -> Result<Scenario, dfsim_scenario::Error> {
    Scenario::parse(&write::write(draft).0, "the imported scenario", ".")
}

pub(crate) fn simulate(draft: &Draft) -> Simulated {
    scenario(draft)?.simulate(Detail::NONE)
}

/// Gives each timed step the part of its wall time that the model does not account for, and says if there was any.
fn cost_timed_steps(draft: &mut Draft) -> bool {
    let Some(observed) = draft.observed.first().filter(|observed| !observed.wall_time.is_empty()) else { return false };
    let real: HashMap<_, _> = observed.wall_time.iter().cloned().collect();
    let paid = observed.values.number("vcpu_hours").map(|hours| Seconds::HOUR * hours);
    let mut free = draft.clone();
    free.steps.iter_mut().for_each(|step| step.values.guess("cpu", Seconds::ZERO, ""));
    guess::fill(&mut free, 1.0);
    let Ok(run) = simulate(&free) else { return false };

    let simulated: HashMap<_, _> = run.steps.iter().map(|step| (&step.name, step)).collect();
    let unexplained = |name: &String| {
        let step = simulated.get(name).filter(|step| step.elements_in + step.elements_out > 0.0)?;
        let elements = if step.elements_in > 0.0 { step.elements_in } else { step.elements_out };
        let time = (*real.get(name)? - step.wall_time).max(Seconds::ZERO);
        Some((time, elements * if draft.streaming { STREAMING_DURATION.0 } else { 1.0 }))
    };
    let times: Vec<_> =
        draft.steps.iter().map(|step| unexplained(&step.name).filter(|_| !step.values.knows("cpu"))).collect();
    // Threads cannot have been on a vCPU for longer than the job had vCPUs, so the rest was waiting.
    let paid = paid.unwrap_or(if draft.streaming { Seconds::HOUR * run.usage.vcpu_hours } else { Seconds::INFINITY });
    let on_cpu = (paid * BUSIEST / times.iter().flatten().map(|(time, _)| *time).sum::<Seconds>()).min(1.0);
    for (step, time) in draft.steps.iter_mut().zip(times) {
        let each = time.map_or(Seconds::ZERO, |(time, elements)| time / elements);
        if each.0 >= 1e-9 {
            step.values.guess("cpu", each * on_cpu, "from its wall time, which does not tell CPU from waiting");
            if on_cpu < 1.0 {
                step.values.guess("wait", each * (1.0 - on_cpu), "the rest of its wall time");
            }
        } else if matches!(step.kind, Kind::Map | Kind::Stateful) {
            step.values.guess("cpu", Seconds::ZERO, "the metrics show no time beyond the SDK's own");
        }
    }
    true
}

/// The figure of the real run to come out at.
#[derive(Clone, Copy)]
enum Goal {
    Duration(Seconds),
    VcpuTime(Seconds),
}

impl Goal {
    fn of(draft: &Draft) -> Option<Self> {
        let values = &draft.observed.first()?.values;
        let paid = || values.number("vcpu_hours").map(|hours| Self::VcpuTime(Seconds::HOUR * hours));
        values.number("duration").map(|duration| Self::Duration(Seconds(duration))).or_else(paid)
    }

    fn real_and_simulated(self, run: &Run) -> (Seconds, Seconds) {
        match self {
            Self::Duration(real) => (real, run.duration),
            Self::VcpuTime(real) => (real, Seconds::HOUR * run.usage.vcpu_hours),
        }
    }

    /// The logarithm of simulated over real. A job that does not finish counts as far too large.
    fn miss(self, run: &Simulated) -> f64 {
        let finished = run.as_ref().ok().filter(|run| run.outcome.works());
        finished.map(|run| self.real_and_simulated(run)).map_or(10.0, |(real, simulated)| (simulated / real).ln())
    }

    /// If the real job was done before a job of no work would be, its workers were quicker to start than the model's.
    fn shorten_start(self, (draft, run): &mut (Draft, Simulated)) {
        let Ok(shortest) = &run else { return };
        let (real, simulated) = self.real_and_simulated(shortest);
        let vcpus = if matches!(self, Self::VcpuTime(_)) { shortest.workers_peak * shortest.worker.vcpus } else { 1 };
        let Ok(usual) = scenario(draft).and_then(|it| it.job()).map(|job| job.model.harness_start_time) else { return };
        let needed = Seconds((usual + (real - simulated) / f64::from(vcpus)).0.round());
        if self.miss(run) >= CLOSE && needed.0 > 0.0 {
            draft.model.guess("harness_start_time", needed, "the real job was too short for the usual time");
            *run = simulate(draft);
        }
    }

    fn report(self, (draft, run): &mut (Draft, Simulated)) {
        let Some((real, simulated)) = run.as_ref().ok().map(|run| self.real_and_simulated(run)) else { return };
        let what = if matches!(self, Self::Duration(_)) { "duration" } else { "vCPU time" };
        let figures = format!("{what} is {simulated}, and the real run's was {real}");
        match self.miss(run) {
            miss if miss.abs() <= FAR => draft.notes.push(format!("With the guesses below, the {figures}.")),
            miss if miss < 0.0 => draft.warnings.push(format!(
                "The simulated {figures}. Look for what the files cannot show: a hot key, a large compressed file, \
                 a slow `setup`."
            )),
            _ => draft.warnings.push(format!("The simulated {figures}. Check the options and the guesses.")),
        }
    }
}
