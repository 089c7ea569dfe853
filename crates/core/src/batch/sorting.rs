//! A batch shuffle on the workers' disks. What fits in memory is sorted there. The rest is written and read again in
//! merges, and is then fetched in small pieces, each after a seek. How the service does this is not published.

use crate::Bytes;
use crate::pool::Pool;

/// The disk's time to hand over each byte of a shuffle of this `size`, as bytes at its full speed.
pub(super) fn disk_for_each_byte(size: Bytes, pool: &Pool) -> f64 {
    let (job, memory) = (pool.spec().job, pool.spec().shape.machine.memory);
    if !job.sorts_on_workers() || !job.model.bandwidth_limits || size <= Bytes::ZERO {
        return 1.0;
    }
    let spilled = (1.0 - memory * (job.model.sort_memory_share * f64::from(pool.size())) / size).max(0.0);
    let disk = job.options.disk;
    let seeks = if disk.seek_time.0 > 0.0 { disk.seek_time / (job.model.seek_size / disk.throughput) } else { 0.0 };
    spilled * (1.0 + job.model.sort_passes + seeks)
}
