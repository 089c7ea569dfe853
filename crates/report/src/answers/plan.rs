//! The cheapest options that meet the target, and the case for them.

use dfsim_scenario::{PipelineOption, Target};
use dfsim_study::plan::{Bet, BreakEven, Caveat, Choice, Loss, MOST_SPEED_UP, OnGpus, Plan, RunnerUp, Saving};
use dfsim_study::target::{Goal, cost, wait};

use super::{figures, finding, how, labels, missed};
use crate::chart::{Axis, Chart, Point, Rule, Scale, Series, Unit};
use crate::document::{Block, Document, Table, Tone, Verdict};
use crate::text::{count, number, percent, plain_value};

pub(super) const CHART: &str = "frontier";

/// The look of the runners-up in the chart.
const RUNNER_UP: usize = 6;

pub fn plan(name: &str, target: &Target, plan: &Plan) -> Document {
    let [time, price] = labels(plan.current.result.streaming.is_some());
    let mut document = Document::new(format!("{name}: a plan"), verdict(plan));
    let flags = |choice: &Choice| Block::Code(how(&choice.set, &choice.flags, &choice.terraform));

    if let Some(best) = &plan.best {
        document.blocks.extend((!best.set.is_empty()).then(|| flags(best)));
        document.section("Before you rely on it", [Block::List(plan.caveats.iter().map(caveat).collect())]);
    }
    if let Some(blocked) = &plan.blocked {
        let reasons = missed(&blocked.nearest.misses).into_iter().chain(blocked.finding.as_ref().map(finding));
        let hint = "To try changes to the pipeline itself, run `dfsim explain` with these flags after `--`.";
        document.section("The nearest", [Block::Text(described(&blocked.nearest)), flags(&blocked.nearest)]);
        document.section("What blocks it", [Block::List(reasons.collect()), Block::Text(hint.into())]);
    }
    if let Some((gpus, best)) = plan.gpus.as_ref().zip(plan.best.as_ref()) {
        document.section("GPUs or CPUs", on_gpus(gpus, best));
    }
    let bolder = plan.bolder.iter().flat_map(|saving| {
        let gain = saving
            .saves
            .map_or("meet the target".into(), |share| format!("save {} of the plan's cost", percent(share)));
        let text = format!("{} could {gain}: {} {}", bet(saving.bet), described(&saving.choice), trial_run(saving));
        [Block::Text(text), flags(&saving.choice)]
    });
    document.section("Bolder, after one trial run", bolder);
    let others = [
        ("Meets the target in every draw", &plan.safer),
        ("On your own machine type", &plan.plain),
        ("No slower than as given", &plan.as_fast),
    ];
    for (heading, choice) in others.into_iter().filter_map(|(heading, choice)| Some((heading, choice.as_ref()?))) {
        let text =
            described(choice) + &plan.best.as_ref().map(|best| against(choice, best, "the plan")).unwrap_or_default();
        document.section(heading, [Block::Text(text), flags(choice)]);
    }

    let row = |choice: &Choice, remark: String| {
        let [time, cost, _] = figures(&choice.result, None);
        vec![pool(choice), time, cost, remark]
    };
    let frontier = plan.frontier.iter().map(|choice| {
        let best = plan.best.as_ref();
        let remark = match choice.misses.first().map(|miss| miss.goal) {
            _ if best.is_some_and(|best| best.set == choice.set) => "the plan",
            Some(Goal::MaxCost) => "too dear",
            Some(Goal::Confidence) => "misses in too many draws",
            Some(_) => "too slow",
            None if best.is_some_and(|best| cost(&choice.result) <= cost(&best.result)) => {
                "costs about the same, and is no simpler"
            }
            None => "",
        };
        row(choice, remark.into())
    });
    let frontier = Block::Table(Table::new(["Pool", time, price, ""], frontier));
    document.section("Cost against time", [frontier, Block::Charts(Vec::from_iter(chart(target, plan)))]);
    let losers = plan.runners_up.iter().map(|loser| row(&loser.choice, lost_because(loser)));
    document.section("Runners-up", [Block::Table(Table::new(["Pool", time, price, "Why it lost"], losers))]);
    let (pools, runs) = (count(plan.search.simulated as f64, "pool"), number(plan.search.simulations as f64));
    document.blocks.push(Block::Text(format!("It simulated {pools}, in {runs} runs with their draws.")));
    document
}

fn verdict(plan: &Plan) -> Verdict {
    let mut details = vec![format!("As given: {}", described(&plan.current))];
    let misses = plan.current.misses.iter().filter(|_| plan.current.result.outcome.works());
    details.extend(misses.map(|miss| format!("As given, it {}.", crate::words::message(miss))));
    let Some(best) = &plan.best else {
        return Verdict { tone: Tone::Bad, headline: "No pool was found that meets the target.".into(), details };
    };
    let odds =
        best.odds.map(|odds| format!("It meets the target in {} of {}.", odds.met, count(odds.draws as f64, "draw")));
    if best.set.is_empty() {
        let headline = format!("Keep the options as they are: {}", described(best));
        return Verdict { tone: Tone::Good, headline, details: odds.into_iter().collect() };
    }
    let summary = odds.unwrap_or_default() + &against(best, &plan.current, "the job as given");
    details.splice(0..0, Some(summary.trim().to_owned()).filter(|summary| !summary.is_empty()));
    Verdict { tone: Tone::Good, headline: format!("Use {}", described(best)), details }
}

fn on_gpus(gpus: &OnGpus, best: &Choice) -> Vec<Block> {
    let other = if best.result.gpu.is_some() { "without GPUs" } else { "with GPUs" };
    match gpus {
        OnGpus::Compared(None) => vec![Block::Text(format!("No pool {other} was found that meets the target."))],
        OnGpus::Compared(Some(choice)) => {
            let text = format!("The cheapest {other}: {}{}", described(choice), against(choice, best, "the plan"));
            vec![Block::Text(text), Block::Code(how(&choice.set, &choice.flags, &choice.terraform))]
        }
        OnGpus::BreakEven(points) => {
            let told = points.iter().map(|BreakEven { steps, gpu, machine_type, holds_model, speed_up }| {
                let (steps, against) = (steps.join(", "), if best.result.gpu.is_some() { "against" } else { "on" });
                match speed_up {
                    _ if !holds_model => format!("{gpu} has too little memory for the model of {steps}."),
                    Some(times) => format!(
                        "{gpu} pays if it runs {steps} about {} times as fast as one vCPU does, or more ({against} {machine_type}).",
                        number(*times)
                    ),
                    None => format!("{gpu} would not pay even at {} times one vCPU's speed ({against} {machine_type}).", number(MOST_SPEED_UP)),
                }
            });
            let advice = "That takes the whole step and its model to move. State both `gpu` and `cpu_without_gpu` for a real comparison.";
            vec![Block::List(told.collect()), Block::Text(advice.into())]
        }
    }
}

/// Empty if the base does not work, since its cost then means little.
fn against(choice: &Choice, base: &Choice, name: &str) -> String {
    match cost(&choice.result) / cost(&base.result) - 1.0 {
        _ if !base.result.outcome.works() => String::new(),
        -0.005..0.005 => format!(" It costs the same as {name}."),
        more => format!(" It costs {} {} than {name}.", percent(more.abs()), if more > 0.0 { "more" } else { "less" }),
    }
}

pub(super) fn caveat(caveat: &Caveat) -> String {
    let backlog = "To plan for that, give the read such a `backlog`.";
    match *caveat {
        Caveat::NeedsArm => "It runs on Arm: the container and every native dependency need an Arm build.".into(),
        Caveat::FasterFamily { gain, assumed } => format!(
            "Its figures take your code to run {gain:.1} times as fast on this family as where it was measured{}. \
             The draws allow for no gain at all, but it would then cost more.",
            if assumed { ", a speed that is assumed" } else { ", as CoreMark does" }
        ),
        Caveat::GuessedMemory => "The job dies of memory that is a guess, so this keeps its vCPUs and threads, with room for twice the guess. \
             Measure that memory, and a cheaper pool may do.".into(),
        Caveat::UnstatedMemory => {
            "It has less memory a vCPU, and no step states its memory: check a real run's peak.".into()
        }
        Caveat::MoreCallers { now, before } => format!(
            "It runs {} at once, up from {}. If what they wait for has a limit, state it as a [service].",
            count(now, "thread"),
            number(before),
        ),
        Caveat::LittleFreeMemory(free) => {
            format!("It leaves {free} free on a worker, so the memory that the scenario states must be right.")
        }
        Caveat::PauseFillsMemory { pause, needed } => {
            format!("After a pause of {pause} it runs out of memory: a worker then needs {needed}. {backlog}")
        }
        Caveat::PauseIsSlowToClear { pause, time } => {
            let effect = time.map_or("never catches up".into(), |time| format!("takes {time} to catch up"));
            format!("After a pause of {pause} it {effect}. {backlog}")
        }
        Caveat::FallsBehind(age) => {
            format!("It is up to {age} behind. Set `max_backlog` or `max_latency` in [target] to bound that.")
        }
        Caveat::Retries(bundles) => format!(
            "It runs {} again because elements throw, which dfsim takes as chance. A record that always throws fails the job, \
             so send those to a dead-letter output.",
            count(bundles as f64, "bundle")
        ),
        Caveat::NoDeadline => {
            "With no `deadline` in [target], a slow pool can win. The frontier shows what speed costs.".into()
        }
    }
}

fn bet(bet: Bet) -> &'static str {
    match bet {
        Bet::Speed => "Knowing the job's real speed",
        Bet::Arm => "Arm",
        Bet::ShuffleOnWorkers => "Shuffling on the workers, where one lost VM can fail the job,",
        Bet::ShuffleInService => "Shuffling in the service",
        Bet::DefaultDisk => "Dataflow's default disk",
    }
}

pub(super) fn trial_run(Saving { bet, choice, .. }: &Saving) -> String {
    let (machine, streaming) = (&choice.result.worker.machine_type, choice.result.streaming.is_some());
    let (work, figure) = if streaming { ("for an hour", "CPU use") } else { ("on a tenth of the input", "vCPU hours") };
    let calibrate = format!("{work} on {machine}, add its {figure} as [[observed]], calibrate, and plan again");
    match bet {
        Bet::Speed => format!("To settle it, run {calibrate}."),
        Bet::Arm => format!("To settle it, build the container and its native dependencies for Arm. Run {calibrate}."),
        Bet::ShuffleOnWorkers => {
            "To settle it, run it once in full and compare the bills: a sample would fit in memory.".into()
        }
        Bet::ShuffleInService => format!("To settle it, run it {work} and compare the bills."),
        Bet::DefaultDisk => format!("To settle it, run it {work} and see that the container and its local files fit."),
    }
}

pub(super) fn lost_because(RunnerUp { choice, loss }: &RunnerUp) -> String {
    match loss {
        Loss::Misses => choice.misses.first().map(crate::words::message).unwrap_or_default(),
        Loss::Dearer(share) => format!("costs {} more than the plan", percent(*share)),
        Loss::Tie => "costs about the same as the plan, and is no simpler".into(),
    }
}

/// `up to 20 × n2-highmem-4, 8 threads, at least 5`.
fn pool(Choice { result, autoscaling, set, .. }: &Choice) -> String {
    let floor = autoscaling.filter(|it| it.min_workers > 1).map(|it| format!(", at least {}", it.min_workers));
    let stated = |option: PipelineOption| set.get(option.name()).map(plain_value).filter(|value| !value.is_empty());
    let hint = stated(PipelineOption::UtilizationHint).map(|hint| format!(", hint {hint}"));
    let disk = stated(PipelineOption::DiskSizeGb).map(|gb| format!(", {gb} GB disks"));
    [Some(super::pool(result, autoscaling.map(|it| it.max_workers))), floor, hint, disk].into_iter().flatten().collect()
}

pub(super) fn described(choice: &Choice) -> String {
    let (run, pool) = (&choice.result, pool(choice));
    let [time, cost, memory] = figures(run, None);
    match (&run.streaming, run.outcome.works()) {
        (_, false) => format!("{pool}: {time}."),
        (None, true) => format!("{pool}: {time} for {cost}; memory {memory}."),
        (Some(stream), true) => {
            let clears =
                stream.backlog_clear.filter(|time| time.0 > 60.0).map(|time| format!("; clears its backlog in {time}"));
            format!("{pool}: {cost} an hour, at a p99 of {time}; memory {memory}{}.", clears.unwrap_or_default())
        }
    }
}

fn chart(target: &Target, plan: &Plan) -> Option<Chart> {
    let streaming = plan.current.result.streaming.is_some();
    let [time, price] = labels(streaming);
    let point = |choice: &Choice| Point::new(wait(&choice.result).0, cost(&choice.result)).note(pool(choice));
    let dots = |name: &str, choices: Vec<&Choice>, look| {
        let working = choices.into_iter().filter(|choice| choice.result.outcome.works());
        let label = if look == RUNNER_UP { "" } else { name };
        Some(Series::new(name).dots(working.map(|choice| point(choice).label(label))).look(look))
            .filter(|series| !series.points.is_empty())
    };
    let marked = [
        dots("Runners-up", plan.runners_up.iter().map(|loser| &loser.choice).collect(), RUNNER_UP),
        dots("As given", vec![&plan.current], 1),
        dots("The plan", plan.best.iter().collect(), 2),
    ];
    let limit = if streaming { target.max_latency } else { target.deadline };
    let rules = limit
        .map(|limit| Rule::X(limit.0, "Target".into()))
        .into_iter()
        .chain(target.max_cost.map(|most| Rule::Y(most, "Budget".into())));
    let chart = Chart::new(
        CHART,
        "Cost against time",
        Axis::new(time, Unit::Time).scale(Scale::Wide),
        Axis::new(price, Unit::Usd),
    )
    .note("No pool that was simulated is both cheaper and clearly faster than one on the frontier.")
    .with(Series::new("Frontier").curve(plan.frontier.iter().rev().map(point)))
    .with_all(marked.into_iter().flatten())
    .rules(rules);
    (!plan.frontier.is_empty()).then_some(chart)
}
