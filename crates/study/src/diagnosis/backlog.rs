//! Why a job that catches up falls too far behind. Sums over the whole run can hide that, or end before it, so the
//! cause is the one that the simulator found at the worst moment.

use dfsim_core::{BacklogCause, Step, StepRun};

use super::{Bottleneck, Exam, Symptom};
use crate::backlog::{too_far_behind, when, why};

/// Ahead of all that only slows a job, and behind workers that are killed.
const WEIGHT: f64 = 1.55;

impl Exam<'_> {
    pub(super) fn worst_moment(&self) -> Option<Symptom> {
        let worst = too_far_behind(self.run)?;
        let (name, stages) = (worst.name.as_deref(), &self.run.stages);
        let thread_time = |&stage: &usize| stages[stage].thread_time.total().0;
        let busiest = (0..stages.len()).max_by(|a, b| thread_time(a).total_cmp(&thread_time(b)))?;
        let most = |measure: fn(&Step, &StepRun) -> f64| self.most(&stages[busiest], measure);
        let is_named = |service: usize| Some(self.job.services[service].name.as_str()) == name;
        let caller = self.job.steps.iter().find(|step| step.call.is_some_and(|call| is_named(call.service)));
        let named = name.and_then(|name| self.step(name));
        let keyed = stages.iter().rposition(|stage| Some(stage.origin_step.as_str()) == name);
        let keyed = keyed.filter(|_| worst.cause == BacklogCause::Keys);
        let cap = keyed.and_then(|stage| self.cap(&stages[stage]));

        let (kind, step) = match worst.cause {
            BacklogCause::Workers | BacklogCause::Threads if self.job.options.autoscaling.is_some() => {
                (Bottleneck::WorkerLimit, None)
            }
            BacklogCause::Workers if self.cpu_when_full(&stages[busiest]) < 0.7 => (Bottleneck::WorkerLimit, None),
            BacklogCause::Workers => (Bottleneck::CpuBound, most(|_, measured| measured.cpu_time.0)),
            BacklogCause::Threads => {
                (Bottleneck::IoBound, most(|_, measured| (measured.wall_time - measured.cpu_time).0))
            }
            BacklogCause::Autoscaling | BacklogCause::WorkersStarting => (Bottleneck::SlowScaling, None),
            BacklogCause::Keys => (cap.as_ref().map_or(Bottleneck::TooFewKeys, |(kind, ..)| *kind), named),
            BacklogCause::Throttling => (Bottleneck::ThrottledService, caller),
            BacklogCause::Outage | BacklogCause::JobDown => (Bottleneck::Outage, caller),
            BacklogCause::OutOfMemory if self.run.oom_kills > 0 => return None,
            BacklogCause::OutOfMemory => (Bottleneck::OutOfMemory, None),
            BacklogCause::Retries => (Bottleneck::FailingElements, named),
            BacklogCause::Setup => {
                (Bottleneck::SlowSetup, most(|step, _| (step.setup_per_instance + step.setup_per_process).0))
            }
        };
        let (when, more) = (when(self.run, worst), cap.map(|(.., cause)| format!(" {cause}.")).unwrap_or_default());
        let evidence = format!("The job is {} behind, {when}, because {}.{more}", worst.backlog, why(worst));
        Some(Symptom::new(kind, step, WEIGHT, evidence).in_stage(keyed.unwrap_or(busiest)))
    }
}

#[cfg(test)]
mod tests {
    use dfsim_core::{Detail, Outcome, Seconds, WorstMoment};
    use dfsim_scenario::Scenario;

    use super::*;

    const JOB: &str = "
        job = { sdk = 'java', measured_on = 'n1', duration = '1 h' }
        options = { num_workers = 2, autoscaling_algorithm = 'NONE', enable_streaming_engine = true }
        model = { preset = 'ideal' }
        service.db = {}
        step = [
            { name = 'Read', kind = 'read', rate = '100/s', element_size = '100 B' },
            { name = 'Work', cpu = '1 ms', keys = { count = 100, hot = [0.5] }, service = 'db' },
        ]";

    #[test]
    fn a_moment_past_the_end_is_the_only_finding() {
        let scenario = Scenario::parse(JOB, "job.toml", ".").unwrap();
        let (job, mut run) = (scenario.job().unwrap(), scenario.simulate(Detail::NONE).unwrap());
        run.outcome = Outcome::FallsBehind;
        let cases = [
            (BacklogCause::Workers, None, Bottleneck::CpuBound),
            (BacklogCause::Keys, Some("Work"), Bottleneck::HotKey),
            (BacklogCause::Throttling, Some("db"), Bottleneck::ThrottledService),
            (BacklogCause::Retries, Some("Work"), Bottleneck::FailingElements),
        ];
        for (cause, name, kind) in cases {
            let worst = WorstMoment { at: Seconds::DAY, backlog: Seconds::HOUR, cause, name: name.map(Into::into) };
            let stream = run.streaming.as_mut().unwrap();
            (stream.catches_up, stream.worst_in_own_traffic) = (true, Some(worst));
            let found = Exam::new(&job, &run, &scenario.target()).symptoms();
            let found: Vec<_> = found.iter().map(|symptom| (symptom.kind, symptom.step.as_deref())).collect();
            assert_eq!(found, [(kind, Some("Work"))]);
        }
    }
}
