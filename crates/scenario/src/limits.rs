//! The most that a scenario may state.

use dfsim_core::Seconds;

pub(crate) const MAX_STEPS: usize = 10_000;
pub(crate) const MAX_WORKERS: f64 = 100_000.0;
pub(crate) const MAX_THREADS: f64 = 10_000.0;
pub(crate) const MAX_ELEMENTS: f64 = 1e18;
pub(crate) const MAX_SLOW_ELEMENTS: f64 = 1e6;
pub(crate) const MAX_RATE: f64 = 1e12;
pub(crate) const MAX_TIME: Seconds = Seconds(400.0 * Seconds::DAY.0);
pub(crate) const MAX_DISK_GB: f64 = 65_536.0;
