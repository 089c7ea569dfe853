//! Several jobs on one clock, with the services and the vCPU quota that they share. Each job keeps a clock of its own,
//! which starts when it is submitted.

use std::collections::BTreeMap;

use super::summary::Finished;
use crate::events::Tournament;
use crate::ids::{Id, JobId};
use crate::services::Services;
use crate::units::Instant;
use crate::{Seconds, ServiceLoad};

/// A job that is under way, whatever its workload.
pub(crate) trait Running {
    fn due(&self) -> Instant;
    /// Handles its next event, and with a worker's those that follow up to `horizon`. Returns false once the job is over.
    fn advance(&mut self, horizon: Instant, services: &mut Services) -> bool;
    /// Takes in what has changed in the services, by this job's doing or another's.
    fn notice(&mut self, services: &mut Services, now: Instant);
    /// The vCPUs that it holds, and the most that it may.
    fn vcpus(&self) -> u32;
    fn allow(&mut self, vcpus: u32);
    fn now(&self) -> Instant;
    fn finish(self: Box<Self>, services: &mut Services) -> Finished;
}

/// By job, but for the services. Moments are on the shared clock.
pub(crate) struct Simulated {
    pub finished: Vec<Finished>,
    pub vcpus: Vec<Vec<(Seconds, u32)>>,
    pub services: BTreeMap<String, Vec<ServiceLoad>>,
}

/// Runs the jobs to their ends. `submit` starts one, which may have so many vCPUs.
pub(crate) fn run<'a>(
    starts: &[Seconds],
    quota: Option<u32>,
    mut services: Services,
    submit: impl Fn(JobId, Option<u32>) -> Box<dyn Running + 'a>,
) -> Simulated {
    let mut running: Vec<Option<Box<dyn Running>>> = starts.iter().map(|_| None).collect();
    let mut finished: Vec<_> = starts.iter().map(|_| None).collect();
    let mut vcpus = vec![vec![(Seconds::ZERO, 0)]; starts.len()];
    let (mut agenda, mut now, mut held) = (Agenda::new(starts), Instant::START, 0);
    loop {
        let ((due, id), changes) = (agenda.first(), services.changes);
        if due == Instant::NEVER {
            break;
        } else if services.due() < due {
            now = now.max(services.due());
            services.run_out(now);
        } else {
            let (start, before) = (starts[id], vcpus[id].last().map_or(0, |&(_, vcpus)| vcpus));
            let allowed = quota.map(|quota| quota.saturating_sub(held - before));
            let job = running[id].get_or_insert_with(|| submit(id, allowed));
            allowed.into_iter().for_each(|allowed| job.allow(allowed));
            agenda.set(id, Instant::NEVER);
            let horizon = (agenda.first().0.min(services.due()) - start).max(job.due());
            // A job that has only just been submitted may have nothing to do before another has.
            let goes_on = job.due() + start > due || job.advance(horizon, services.answer_to(id));
            now = now.max(due).max(job.now() + start);
            let after = if goes_on { job.vcpus() } else { 0 };
            held = held - before + after;
            vcpus[id].extend((after != before).then(|| (now.since_start(), after)));
            if goes_on {
                job.notice(services.answer_to(id), now - start);
                agenda.set(id, job.due() + start);
            } else {
                finished[id] = running[id].take().map(|job| job.finish(&mut services));
            }
        }
        if services.changes != changes {
            for (id, job) in JobId::zip(&mut running).filter_map(|(id, job)| Some((id, job.as_mut()?))) {
                job.notice(services.answer_to(id), now - starts[id]);
                agenda.set(id, job.due() + starts[id]);
            }
        }
    }
    let finished = finished.into_iter().map(|it| it.expect("every job ends")).collect();
    Simulated { finished, vcpus, services: services.into_loads() }
}

/// When each job is next due, on the shared clock.
struct Agenda {
    dues: Vec<Instant>,
    order: Tournament,
}

impl Agenda {
    fn new(starts: &[Seconds]) -> Self {
        let mut agenda = Self { dues: vec![Instant::NEVER; starts.len()], order: Tournament::new() };
        agenda.order.reserve(starts.len());
        JobId::zip(starts).for_each(|(id, &start)| agenda.set(id, Instant::START + start));
        agenda
    }

    fn set(&mut self, id: JobId, due: Instant) {
        self.dues[id] = due;
        self.order.set(id.index(), due.0);
    }

    fn first(&self) -> (Instant, JobId) {
        let first = self.order.first();
        (self.dues.get(first).copied().unwrap_or(Instant::NEVER), JobId::new(first))
    }
}
