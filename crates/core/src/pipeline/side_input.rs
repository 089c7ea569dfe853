//! Where each SDK keeps a side input, and what it costs to read what is not kept.
//!
//! Python builds a list or dict in every DoFn instance unless its cache holds it. Java reads through one cache per
//! process. Go reads a list again for each bundle. One pass over an iterable per bundle is assumed.

use super::stage::Resident;
use super::task::Action;
use crate::{Bytes, CacheSize, Job, Sdk, View};

/// Each of the caches of Java's legacy worker, where no option sets it.
pub(super) const LEGACY_CACHE: Bytes = Bytes(100e6);
/// What Streaming Engine allows a side input.
pub(crate) const STREAMING_ENGINE_LIMIT: Bytes = Bytes(80e6);

pub(crate) struct SideData {
    pub view: View,
    pub elements: f64,
    pub element_size: Bytes,
}

impl SideData {
    fn count(&self) -> f64 {
        if self.view == View::Singleton { 1.0 } else { self.elements }
    }

    pub(crate) fn encoded(&self) -> Bytes {
        self.element_size * self.count()
    }

    fn decoded(&self, job: &Job) -> Bytes {
        (self.element_size + job.model.object_overhead) * self.count()
    }
}

/// The cache of one process, for state and side inputs, on a VM of this much memory.
pub(super) fn cache_size(job: &Job, sdk: Sdk, memory: Bytes) -> Bytes {
    match (job.options.cache, sdk) {
        (_, Sdk::Java) if !job.model.cache_limits => Bytes::INFINITY,
        (Some(CacheSize::Fixed(size)), _) => size,
        (Some(CacheSize::ShareOfHeap(share)), Sdk::Java) => job.options.heap_limit(memory) * share,
        (None, Sdk::Java) if job.options.runner_v2 => job.options.heap_limit(memory) * 0.2,
        (None, Sdk::Java) => LEGACY_CACHE,
        _ => Bytes::ZERO,
    }
}

/// Adds what a step keeps of its side inputs on a VM of this `memory` to `resident`, and returns the work of reading the rest.
pub(crate) fn place(sides: &[SideData], sdk: Sdk, memory: Bytes, job: &Job, resident: &mut Resident) -> Action {
    let total: Bytes = sides.iter().map(|side| side.decoded(job)).sum();
    // Without Streaming Engine a streaming worker holds every side input whole.
    let whole = job.is_streaming() && !job.options.service_shuffle;
    let cached = if whole || total == Bytes::ZERO { 1.0 } else { (cache_size(job, sdk, memory) / total).min(1.0) };
    let (mut bytes_per_bundle, mut held, mut lookups_per_element) = (Bytes::ZERO, Bytes::ZERO, 0.0);
    for side in sides {
        let load_time = side.encoded() / job.model.storage_speed + side.encoded() / job.model.coder_speed;
        let built_whole = matches!(side.view, View::Singleton | View::List | View::Dict);
        if sdk == Sdk::Python && built_whole && cached < 1.0 {
            resident.per_instance += side.decoded(job);
            resident.instance_setup += load_time;
            continue;
        }
        resident.per_process += side.decoded(job) * cached;
        resident.process_setup += load_time * cached;
        match side.view {
            View::Dict | View::Multimap => lookups_per_element += 1.0 - cached,
            _ => bytes_per_bundle += side.encoded() * (1.0 - cached),
        }
        if sdk == Sdk::Go && matches!(side.view, View::Singleton | View::List) {
            held += side.decoded(job) * (1.0 - cached);
        }
    }
    Action::SideInput { bytes_per_bundle, held, lookups_per_element }
}
