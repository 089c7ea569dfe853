//! What is said of a streaming run: whether it keeps up, its worst moment, its figures and its warnings.

use dfsim_core::{CommitmentUse, Job, Outcome, Run, Seconds, ShortBatch, ShortBatchCause, StreamingRun, WorstMoment};
use dfsim_study::spread::Spread;
use dfsim_study::target::too_far_behind;

use super::{range, trouble};
use crate::document::Fact;
use crate::text::{count, lowered, number, rate, usd};
use crate::words::{is_past_the_end, when, why};

/// The worst moment of a job that catches up, if nobody would call that keeping up, whatever the target allows.
pub(super) fn far_behind(stream: &StreamingRun) -> Option<&WorstMoment> {
    stream.worst_in_own_traffic.as_ref().filter(|worst| stream.catches_up && worst.backlog > Job::USUAL_MAX_BACKLOG)
}

pub(super) fn headline(run: &Run, stream: &StreamingRun, spread: Option<&Spread>) -> String {
    let (input, p99) =
        (rate(stream.input_per_s), range::time(stream.latency.p99, spread.and_then(|it| it.latency_p99_s)));
    let hourly = range::cost(stream.cost_per_hour_usd, spread.and_then(|it| it.cost_per_hour_usd));
    let from = if stream.latency_from_window_close { " from a window's close" } else { "" };
    let figures = format!("{input}, at a p99 latency of {p99}{from}, for {hourly} an hour");
    match (run.outcome, too_far_behind(run).or(far_behind(stream))) {
        (Outcome::Stalled, _) => {
            format!("Stalls, and still costs {hourly} an hour: {}.", lowered(trouble(run).unwrap_or_default()))
        }
        (_, Some(worst)) => format!("Falls behind by {}, and catches up later: {figures}.", worst.backlog),
        (Outcome::KeepsUp, None) => format!("Keeps up with {figures}."),
        _ if stream.worst.is_none() && run.throughput_per_s >= 0.99 * stream.input_per_s => {
            format!("Falls behind in the long run, though not in the simulated time: {figures}.")
        }
        _ => format!("Falls behind: it processes {} of {input}, for {hourly} an hour.", rate(run.throughput_per_s)),
    }
}

pub(super) fn details(run: &Run, stream: &StreamingRun) -> Vec<String> {
    let told = |opening: &str, moment: &WorstMoment| {
        format!(
            "{opening} {} behind, {}, because {}.",
            moment.backlog,
            when(run.duration - run.overhead, moment),
            why(moment)
        )
    };
    let unseen = stream
        .worst_in_own_traffic
        .as_ref()
        .filter(|own| stream.catches_up && is_past_the_end(run.duration - run.overhead, own));
    let own = too_far_behind(run).or(far_behind(stream)).or(unseen);
    let is_own = |worst: &&WorstMoment| {
        own.is_some_and(|own| own.cause == worst.cause && (own.at - worst.at).0.abs() <= Seconds::MINUTE.0)
    };

    let mut details = Vec::from_iter(own.map(|own| told("Its own traffic leaves it", own)));
    if too_far_behind(run).is_some() {
        details.push("That is more than `target.max_backlog` allows.".into());
    }
    if unseen.is_some() {
        details.push("The other figures leave that out. Raise `job.duration` to take it in.".into());
    }
    details.extend(
        stream.worst.iter().filter(|worst| !is_own(worst)).map(|worst| told("At this run's worst it is", worst)),
    );
    let clears = stream.backlog_clear.map(|time| format!(" The largest backlog clears in {time}.")).unwrap_or_default();
    let left = count(stream.backlog_elements, "element");
    details.push(format!("Backlog at the end: {left}. Furthest behind: {}.{clears}", stream.backlog_peak));
    if stream.launch.duration > Seconds::ZERO && !stream.launch.settled {
        let advice = if stream.catches_up { " Raise `job.duration` to see it settled." } else { "" };
        details.push(format!("The run ends before the job settles, so latency and cost include the launch.{advice}"));
    }
    details
}

pub(super) fn facts(run: &Run, stream: &StreamingRun) -> Vec<Fact> {
    let StreamingRun { latency, launch, window_state_peak: state, dropped_late_per_s: dropped, .. } = stream;
    let repeats = |month| format!(", {} a month if this {} of traffic repeats", usd(month), stream.cost_period);
    let monthly = run.cost_per_month_usd.map(repeats).unwrap_or_default();
    let percentiles = match run.throughput_per_s > 0.0 {
        true => format!("p50 {}, p95 {}, p99 {}", latency.p50, latency.p95, latency.p99),
        false => "no element finishes".into(),
    };
    let launched = (launch.duration > Seconds::ZERO).then(|| {
        let over = if launch.settled { "settles after" } else { "not settled after" };
        format!("{over} {}, up to {} behind, for {}", launch.duration, launch.backlog_peak, usd(launch.cost_usd))
    });
    let facts = [
        (
            "Latency",
            Some(percentiles),
            "After the launch, from an element's arrival or its window's close to the end of the pipeline. p99 is the time that 99% stay within.",
        ),
        (
            "Throughput",
            Some(format!("{} of {} arriving", rate(run.throughput_per_s), rate(stream.input_per_s))),
            "Source elements fully processed. The backlog is those that have arrived and are not; how far behind is the age of the oldest.",
        ),
        (
            "Cost",
            Some(format!("{} an hour{monthly}", usd(stream.cost_per_hour_usd))),
            "Dataflow's own bill after the launch, without other services. A month is 730 hours.",
        ),
        (
            "Commitment",
            stream.commitment.map(commitment),
            "It is paid in every hour, used or not. The best amount is that for this traffic, hour by hour.",
        ),
        (
            "Launch",
            launched,
            "From the start of traffic until the DoFns are set up, the pool has found its size and the backlog is gone. Its cost counts from submission.",
        ),
        (
            "Recovery",
            stream.recovery.map(|time| format!("catches up {time} after a fault ends")),
            "The longest of all faults, projected past the end of the run if need be.",
        ),
        (
            "State",
            (state.0 > 0.0).then(|| state.to_string()),
            "The most that windows and stateful steps come to hold, over the whole job. State that only grows is taken a month on.",
        ),
        (
            "Late data",
            (*dropped > 0.0).then(|| format!("{} dropped", rate(*dropped))),
            "Values that come after their window's allowed lateness, at the mean traffic.",
        ),
        (
            "Simulated",
            Some(format!("{} of traffic, with {}", run.duration - run.overhead, count(run.retries as f64, "retry"))),
            "Traffic starts when the first workers are ready.",
        ),
    ];
    facts.into_iter().filter_map(|(name, value, meaning)| Some(Fact { name, value: value?, meaning })).collect()
}

fn commitment(used: CommitmentUse) -> String {
    let (amount, best) = (usd(used.per_hour_usd), usd(used.best_per_hour_usd));
    let better = format!("the best is {best}, which saves {}", usd(used.best_saves_per_hour_usd));
    match used.saves_per_hour_usd {
        _ if used.best_saves_per_hour_usd <= 0.0 && used.per_hour_usd == 0.0 => "none pays".into(),
        saves if amount == best => format!("{amount} an hour is the best amount, and saves {} an hour", usd(saves)),
        saves if saves > 0.0 => format!("{amount} an hour saves {} an hour; {better}", usd(saves)),
        saves => format!("{amount} an hour does not pay: it costs {} an hour more than none; {better}", usd(-saves)),
    }
}

/// What only a run can show, beside its scenario's own warnings.
pub fn warnings(run: &Run) -> Vec<String> {
    let loses = |used: &CommitmentUse| used.saves_per_hour_usd < 0.0;
    let losing = run.streaming.iter().filter_map(|stream| stream.commitment.filter(loses));
    let short = run.streaming.iter().flat_map(|stream| &stream.short_batches).map(short_batch);
    short.chain(losing.map(|used| format!("a commitment of {}", commitment(used)))).collect()
}

fn short_batch(ShortBatch { step, batch_size, mean_size, cause }: &ShortBatch) -> String {
    let advice = match cause {
        ShortBatchCause::SmallBundles => {
            "a batch ends with its bundle. To batch across bundles, put a `group_into_batches` step before it"
        }
        ShortBatchCause::MaxBuffering => "`max_buffering` sends each on first. Raise it, or use fewer keys",
        ShortBatchCause::SlowKeys => "a key gets too few elements. Set `max_buffering`, or use fewer keys",
    };
    let (mean, size) = (number(*mean_size), number(*batch_size));
    let when = if *cause == ShortBatchCause::SlowKeys { "do not fill in the simulated time" } else { "never fill" };
    format!("the batches of step \"{step}\" {when}, and hold {mean} of {size} on average: {advice}")
}

#[cfg(test)]
mod tests {
    use dfsim_core::{BacklogCause, Detail, Launch, PoolRun};
    use dfsim_scenario::Scenario;

    use super::*;
    use crate::document::Tone;
    use crate::run::{Report, verdict};

    const JOB: &str = "
        job = { sdk = 'java', measured_on = 'n1', duration = '4 h' }
        options = { machine_type = 'n1-standard-4', num_workers = 2, autoscaling_algorithm = 'NONE' }
        model = { preset = 'ideal' }
        step = [{ name = 'Read', kind = 'read', rate = '6000/s', element_size = '100 B', cpu = '1 ms' }]";

    fn scenario() -> Scenario {
        Scenario::parse(JOB, "job.toml", ".").unwrap()
    }

    /// A run whose streaming figures are only those that `fill` gives.
    fn run(outcome: Outcome, fill: impl Fn(&mut StreamingRun)) -> Run {
        let mut stream =
            StreamingRun { input_per_s: 6000.0, cost_per_hour_usd: 2.0, catches_up: true, ..Default::default() };
        stream.latency.p99 = Seconds(3.0);
        fill(&mut stream);
        Run { outcome, streaming: Some(stream), ..scenario().simulate(Detail::NONE).unwrap() }
    }

    fn moment(hours: f64, minutes_behind: f64, cause: BacklogCause) -> Option<WorstMoment> {
        let (at, backlog) = (Seconds::HOUR * hours, Seconds::MINUTE * minutes_behind);
        Some(WorstMoment { at, backlog, cause, name: Some("db".into()) })
    }

    #[track_caller]
    fn assert_says(run: &Run, said: &[&str], unsaid: &[&str]) {
        let text = Report::new(&scenario(), run).summary().terminal();
        said.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
        unsaid.iter().for_each(|part| assert!(!text.contains(part), "`{part}` in:\n{text}"));
    }

    #[test]
    fn a_quiet_run_says_nothing_of_what_did_not_happen() {
        let headline = "Keeps up with 6,000/s, at a p99 latency of 3 s, for $2.00 an hour.";
        let unsaid = ["because", "aunch", "Recovery", "State", "Late data", "Pool"];
        assert_says(&run(Outcome::KeepsUp, |_| {}), &[headline], &unsaid);
        let windowed = run(Outcome::KeepsUp, |stream| stream.latency_from_window_close = true);
        assert!(verdict(&windowed, None).headline.contains("a p99 latency of 3 s from a window's close"));
    }

    #[test]
    fn far_behind_is_not_keeping_up_whatever_the_target_allows() {
        let behind = |outcome, minutes| {
            run(outcome, |stream| {
                stream.worst = moment(3.0, minutes, BacklogCause::Throttling);
                stream.worst_in_own_traffic = stream.worst.clone();
            })
        };
        let cases = [
            (Outcome::KeepsUp, 15.0, Tone::Good, "Keeps up"),
            (Outcome::KeepsUp, 16.0, Tone::Warning, "Falls behind by 16 min, and catches up later"),
            (Outcome::FallsBehind, 2.0, Tone::Bad, "Falls behind by 2 min, and catches up later"),
        ];
        for (outcome, minutes, tone, opening) in cases {
            let verdict = verdict(&behind(outcome, minutes), None);
            assert!(verdict.tone == tone && verdict.headline.starts_with(opening), "{verdict:?}");
            let moment = format!("{minutes} min behind, 3 h after traffic began, because db throttles its callers.");
            let lines = |part: &str| verdict.details.iter().filter(|line| line.contains(part)).count();
            assert_eq!([lines(&moment), lines("max_backlog")], [1, usize::from(tone == Tone::Bad)]);
        }
    }

    #[test]
    fn a_job_that_never_catches_up_is_not_said_to() {
        let run = run(Outcome::FallsBehind, |stream| {
            (stream.worst, stream.catches_up) = (moment(4.0, 120.0, BacklogCause::Workers), false);
            stream.worst_in_own_traffic = stream.worst.clone();
        });
        assert_says(&run, &["Falls behind: it processes", "the pool cannot grow"], &["catches up", "max_backlog"]);
    }

    #[test]
    fn a_fault_and_a_moment_past_the_end_are_both_told() {
        let run = run(Outcome::KeepsUp, |stream| {
            stream.worst = moment(1.0, 40.0, BacklogCause::JobDown);
            stream.worst_in_own_traffic = moment(9.0, 5.0, BacklogCause::Autoscaling);
            stream.recovery = Some(Seconds::HOUR * 2.0);
        });
        let said = [
            "Keeps up",
            "5 min behind, 9 h after traffic began (past the 4 h simulated)",
            "40 min behind, 1 h after traffic began, because the job is down.",
            "catches up 2 h after a fault ends",
        ];
        assert_says(&run, &said, &[]);
    }

    #[test]
    fn the_launch_is_told_apart() {
        let launch = Launch { duration: Seconds(600.0), settled: true, backlog_peak: Seconds(240.0), cost_usd: 0.5 };
        let launched = |launch| run(Outcome::KeepsUp, |stream| stream.launch = launch);
        assert_says(&launched(launch), &["settles after 10 min, up to 4 min behind, for $0.50"], &["include"]);
        assert_says(&launched(Launch { settled: false, ..launch }), &["latency and cost include the launch"], &[]);
    }

    #[test]
    fn state_late_data_pools_and_retries_are_shown() {
        let mut run = run(Outcome::KeepsUp, |stream| {
            (stream.window_state_peak, stream.dropped_late_per_s) = (dfsim_core::Bytes::GIB * 3.0, 60.0);
        });
        let small = PoolRun { worker: run.worker.clone(), stages: vec![0], workers_peak: 1, workers_final: 1 };
        let mut large = small.clone();
        large.worker.machine_type = "n1-highmem-4".into();
        run.pools = vec![small, large];
        run.stages[0].thread_time.retry_delay = run.stages[0].thread_time.total() * 3.0;
        let said = ["3 GiB", "60/s dropped", "2 in 2 pools (8 vCPUs)", "n1-highmem-4", "waiting to retry (75%)"];
        assert_says(&run, &said, &[]);
    }

    #[test]
    fn a_short_batch_is_a_warning_with_something_to_try() {
        let cause = ShortBatchCause::MaxBuffering;
        let batch = ShortBatch { step: "Batch".into(), batch_size: 500.0, mean_size: 12.0, cause };
        let warning = "the batches of step \"Batch\" never fill, and hold 12 of 500 on average: \
                       `max_buffering` sends each on first. Raise it, or use fewer keys";
        assert_eq!(warnings(&run(Outcome::KeepsUp, |stream| stream.short_batches = vec![batch.clone()])), [warning]);
    }
}
