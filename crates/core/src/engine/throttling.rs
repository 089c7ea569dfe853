//! Brings the threads that call services and the services' delays into line with each other.

use super::Cluster;
use crate::Seconds;
use crate::math::fixed_point;
use crate::services::{Callers, DOWN, Services, demand};
use crate::units::Instant;

const TOLERANCE: f64 = 1e-3;

impl Cluster<'_> {
    /// Publishes the delays that fit the bundles now running.
    pub(super) fn balance(&mut self, services: &mut Services, now: Instant) {
        services.advance(now);
        let mut callers = self.throttle(services, now);
        // One service's delay lowers the demand on another, so go round until none moves.
        for _ in 0..2 * services.ids().len() - 1 {
            let before = services.delay_changes();
            for service in services.ids() {
                // A delay frees CPU, which speeds the callers up again; so try each estimate on the workers.
                let usual = Some(services.delay(service)).filter(|&delay| delay < DOWN).unwrap_or_default();
                let guess = if services.is_down(service) { DOWN } else { usual };
                fixed_point(guess.0, 0.0, DOWN.0, TOLERANCE, |tried| {
                    if services.delay(service) != Seconds(tried) {
                        services.publish(service, Seconds(tried));
                        callers = self.throttle(services, now);
                    }
                    let own = || callers.iter().filter(|it| it.calls.service == service);
                    services.least_delay(service, |_, delay| demand(own(), Seconds(tried), delay)).0
                });
            }
            if before == services.delay_changes() {
                break;
            }
        }
        services.report(callers, now, &mut self.log);
    }

    /// Slows the callers by the delays as they stand, and returns them. That visits every worker.
    pub(super) fn throttle(&mut self, services: &Services, now: Instant) -> Vec<Callers> {
        let mut callers = Vec::new();
        for pool in self.pools.iter_mut() {
            pool.throttle(services, now);
            for (load, (threads, rate)) in pool.working() {
                let round = Seconds(threads / rate);
                callers.extend(pool.loads()[load].mix.calls.iter().map(|&calls| Callers { threads, calls, round }));
            }
        }
        callers
    }
}
