//! What the search found, told so that the user can judge it: the frontier, the losers, the risks and the obstacle.

use dfsim_core::{Bytes, Kind, Run, Seconds, StreamingRun};
use dfsim_scenario::machine;

use super::{Blocked, Effort, Plan, Planner, RunnerUp};
use crate::backlog::too_far_behind;
use crate::jury::lack_of_confidence;
use crate::knobs::{set, step_path};
use crate::lab::merged;
use crate::limit::culprit;
use crate::target::{Goal, cost, misses, peak_vcpus, recovery_share, wait};
use crate::words::{count, percent};

const FRONTIER_POINTS: usize = 8;
const RUNNERS_UP: usize = 6;

pub(super) fn write_up(planner: &Planner, best: Option<usize>, [safer, plain, as_fast]: [Option<usize>; 3]) -> Plan {
    let (search, choice) = (&planner.search, |index| planner.choice(index));
    let caveats = best.map(|best| planner.caveats(best)).unwrap_or_default();
    Plan {
        best: best.map(choice),
        caveats,
        safer: safer.map(choice),
        plain: plain.map(choice),
        as_fast: as_fast.map(choice),
        frontier: planner.frontier(best).into_iter().map(choice).collect(),
        runners_up: best.map(|best| planner.runners_up(best)).unwrap_or_default(),
        blocked: best.is_none().then(|| planner.blocked()),
        current: choice(0),
        search: Effort {
            pools: search.space.shapes.len() * search.space.sizes.len(),
            simulated: search.trials.len() - 1,
            estimated: search.open().count(),
            simulations: planner.lab.runs(),
        },
    }
}

impl Planner<'_> {
    fn run(&self, index: usize) -> &Run {
        &self.trial(index).run
    }

    /// The trials that may be an answer, cheapest first.
    fn by_cost(&self) -> Vec<usize> {
        let mut all: Vec<usize> = (0..self.search.trials.len()).filter(|&index| self.trial(index).eligible).collect();
        all.sort_by(|&a, &b| cost(self.run(a)).total_cmp(&cost(self.run(b))));
        all
    }

    fn frontier(&self, best: Option<usize>) -> Vec<usize> {
        let tradeable = |goal| matches!(goal, Goal::Deadline | Goal::MaxLatency | Goal::MaxCost);
        let sound = |&index: &usize| misses(&self.lab.target, self.run(index)).iter().all(|miss| tradeable(miss.goal));
        let sound: Vec<usize> = self.by_cost().into_iter().filter(sound).collect();
        // Each point must be this many times as fast as the one before, or be the winner.
        let thinned = |gain: f64| {
            let mut points: Vec<usize> = Vec::new();
            for &index in &sound {
                let gains = |last: &usize| wait(self.run(index)) * gain < wait(self.run(*last));
                if points.last().is_none_or(gains) || Some(index) == best {
                    points.push(index);
                }
            }
            points
        };
        let gains = std::iter::successors(Some(1.1), |gain| Some(gain * 1.2));
        gains.map(thinned).find(|points| points.len() <= FRONTIER_POINTS).unwrap_or_default()
    }

    /// The cheaper pools that miss the target, one for each way of missing; then the best of each other family.
    fn runners_up(&self, best: usize) -> Vec<RunnerUp> {
        let winner = self.run(best);
        let family = |run: &Run| machine(&run.worker.machine_type).map_or("", |machine| machine.family);
        let (mut goals, mut families, mut losers) = (Vec::new(), vec![family(winner)], Vec::new());
        let (cheaper, dearer): (Vec<usize>, Vec<usize>) =
            self.by_cost().into_iter().partition(|&index| cost(self.run(index)) < cost(winner));
        for index in cheaper.into_iter().rev().chain(dearer).filter(|&index| index != best) {
            let (run, more) = (self.run(index), cost(self.run(index)) / cost(winner) - 1.0);
            let (goal, why) = match (misses(&self.lab.target, run).into_iter().next(), self.verdict(index)) {
                (Some(miss), _) => (Some(miss.goal), miss.message),
                (None, Some((false, odds))) => (
                    Some(Goal::Confidence),
                    format!(
                        "misses the target in {} of the {} tried",
                        odds.draws - odds.met,
                        count(odds.draws as f64, "draw")
                    ),
                ),
                _ if more < -super::TIE => (Some(Goal::Confidence), "leaves too little room for chance".into()),
                _ if more <= super::TIE => (None, "costs about the same, and is no faster or safer".into()),
                _ => (None, format!("costs {} more", percent(more))),
            };
            let is_news = match goal {
                Some(goal) => more < 0.0 && !goals.contains(&goal),
                None => !families.contains(&family(run)),
            };
            if is_news && losers.len() < RUNNERS_UP {
                goals.extend(goal);
                families.extend(goal.is_none().then(|| family(run)));
                losers.push(RunnerUp { choice: self.choice(index), lost_because: why });
            }
        }
        losers
    }

    fn caveats(&self, best: usize) -> Vec<String> {
        let (lab, trial) = (self.lab, self.trial(best));
        let (run, given) = (&trial.run, self.run(0));
        let mut caveats: Vec<String> = self.search.caveats(trial).iter().map(|&caveat| caveat.into()).collect();
        if let Some((false, odds)) = self.verdict(best) {
            caveats.push(format!("It is tight: it meets the target under {} of {} seeds.", odds.met, odds.draws));
        }
        let job = lab.scenario.with(&trial.set).and_then(|chosen| chosen.job());
        if let Some(job) = job.ok().filter(|job| job.options.machine.speed > job.measured_speed * 1.05)
            && let Ok(slow) = lab.run(&merged(&trial.set, &set("job.measured_on", run.worker.machine_type.as_str())))
            && (wait(&slow) > wait(run) * 1.05 || !slow.outcome.works())
        {
            let effect = misses(&lab.target, &slow).into_iter().next().map(|miss| format!("it {}", miss.message));
            let effect = effect.unwrap_or_else(|| "it still meets the target".into());
            caveats.push(format!(
                "It counts on your code running {:.1} times as fast on this family as where it was measured. With no gain, \
                 {effect}. Try a sample first.",
                job.options.machine.speed / job.measured_speed,
            ));
        }
        let callers = |run: &Run| f64::from(run.workers_peak) * f64::from(run.threads_peak);
        let waits = lab.scenario.job().is_ok_and(|job| job.steps.iter().any(|step| step.wait.mean > Seconds::ZERO));
        if waits && run.streaming.is_none() && callers(run) > callers(given) * 1.5 {
            caveats.push(format!(
                "It runs {} at once, up from {}. If what they wait for has a limit, state it as a [service].",
                count(callers(run), "thread"),
                callers(given),
            ));
        }
        caveats.extend(self.after_a_pause(best));
        let free = run.memory.limit - run.memory.needed;
        if run.memory.fill() > 0.75 && run.memory.needed > Bytes::GIB * 2.0 {
            caveats.push(format!(
                "It leaves {free} free on a worker, so the memory that the scenario states must be right."
            ));
        }
        match &run.streaming {
            Some(StreamingRun { worst_in_own_traffic: Some(worst), .. })
                if lab.target.max_latency.or(lab.target.max_backlog).is_none() && worst.backlog > Seconds::MINUTE =>
            {
                caveats.push(format!(
                    "It is up to {} behind. Set `max_backlog` or `max_latency` in [target] to bound that.",
                    worst.backlog
                ));
            }
            Some(_) if run.cpu_utilization > 0.85 => {
                let cpu = percent(run.cpu_utilization);
                caveats.push(format!("It runs at {cpu} CPU. To plan for 25% more traffic, add --set job.scale=1.25."));
            }
            None if lab.target.deadline.is_none() => {
                caveats.push(
                    "With no `deadline` in [target], a slow pool can win. The frontier shows what speed costs.".into(),
                );
            }
            _ => {}
        }
        caveats
    }

    /// What a streaming pool makes of the backlog that a restart or an outage leaves, if that goes badly.
    fn after_a_pause(&self, best: usize) -> Option<String> {
        const PAUSE: Seconds = Seconds(300.0);
        let (trial, mut paused) = (self.trial(best), self.trial(best).set.clone());
        trial.run.streaming.as_ref()?;
        let job = self.lab.scenario.with(&trial.set).ok()?.job().ok()?;
        let (stated, mut waiting) = (crate::diagnosis::backlog(&job), 0.0);
        for (step, measured) in job.steps.iter().zip(&trial.run.steps) {
            if let Kind::Stream(stream) = &step.kind {
                let backlog = stream.backlog.max(measured.elements_in.max(measured.elements_out) * PAUSE.0);
                paused.insert(step_path(step, "backlog"), (backlog as i64).into());
                waiting += backlog;
            }
        }
        // The plan already allows for as large a backlog.
        if waiting <= stated {
            return None;
        }
        let run = self.lab.run(&paused).ok()?;
        let effect = match run.streaming.as_ref()?.backlog_clear {
            _ if run.oom_kills > 0 => format!("runs out of memory: a worker then needs {}", run.memory.needed),
            None if !run.outcome.works() => "never catches up".into(),
            Some(time) if time > PAUSE * 6.0 => format!("takes {time} to catch up"),
            _ => return None,
        };
        let advice = if stated > 0.0 { "raise the read's" } else { "give the read a" };
        Some(format!("After a pause of {PAUSE} it {effect}. To plan for that, {advice} `backlog`."))
    }

    fn blocked(&self) -> Blocked {
        let (lab, all) = (self.lab, self.by_cost());
        let shortfall = |index: usize| {
            let (trial, run) = (self.trial(index), self.run(index));
            let quota = peak_vcpus(run) / lab.target.max_vcpus.map_or(f64::INFINITY, f64::from);
            let lateness =
                lab.target.max_latency.filter(|_| run.streaming.is_some()).map_or(0.0, |limit| wait(run) / limit);
            let behind = too_far_behind(run).map_or(0.0, |worst| worst.backlog / lab.target.backlog_limit());
            let over = trial.pressure.iter().zip(self.search.margins).map(|(pressure, margin)| pressure * margin);
            let over: f64 = over
                .chain([quota, lateness, behind, recovery_share(&lab.target, run)])
                .map(|pressure| pressure.max(1.0).ln())
                .sum();
            // Among pools that come about as near, the cheapest.
            (!run.outcome.works(), self.verdict(index).is_none(), (over * 50.0).ceil() as i64)
        };
        let nearest = all.into_iter().min_by_key(|&index| shortfall(index)).unwrap_or(0);
        let mut choice = self.choice(nearest);
        let finding = culprit(lab, &choice.set, &choice.result, &choice.misses, None);
        if choice.misses.is_empty() {
            choice.misses.push(lack_of_confidence(&lab.target));
        }
        Blocked { nearest: choice, finding }
    }
}
