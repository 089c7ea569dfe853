//! Several jobs on one clock, with the services that they share.

use super::summary::Finished;
use crate::services::Services;
use crate::units::Instant;

/// A job that is under way, whatever its workload.
pub(crate) trait Running {
    fn due(&self) -> Instant;
    /// Handles its next event, and with a worker's those that follow up to `horizon`. Returns false once the job is over.
    fn advance(&mut self, horizon: Instant, services: &mut Services) -> bool;
    /// Takes in what has changed in the services, by this job's doing or another's.
    fn notice(&mut self, services: &mut Services, now: Instant);
    fn now(&self) -> Instant;
    fn finish(self: Box<Self>, services: &mut Services) -> Finished;
}

/// Runs the jobs to their ends, and returns their results in the same order.
pub(crate) fn run<'a>(jobs: Vec<Box<dyn Running + 'a>>, mut services: Services) -> Vec<Finished> {
    let mut running: Vec<_> = jobs.into_iter().enumerate().collect();
    let (mut finished, mut now) = (Vec::new(), Instant::START);
    while let Some(first) = (0..running.len()).min_by(|&a, &b| running[a].1.due().0.total_cmp(&running[b].1.due().0)) {
        let others = running.iter().enumerate().filter(|&(index, _)| index != first).map(|(_, (_, job))| job.due());
        let (horizon, job) = (others.fold(services.due(), Instant::min), &mut running[first].1);
        if services.due() < job.due() {
            now = now.max(services.due());
            services.advance(now);
        } else {
            let goes_on = job.advance(horizon, &mut services);
            now = now.max(job.now());
            if !goes_on {
                let (index, job) = running.remove(first);
                finished.push((index, job.finish(&mut services)));
            }
        }
        running.iter_mut().for_each(|(_, job)| job.notice(&mut services, now));
    }
    finished.sort_by_key(|&(index, _)| index);
    finished.into_iter().map(|(_, finished)| finished).collect()
}
