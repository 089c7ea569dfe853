//! The list prices, under the scenario's overrides.

use dfsim_core::{Assumption, Bytes, ComputeUnit, Job, Prices};

use crate::field::Field;
use crate::notes::Notes;
use crate::options::Resolved;
use crate::prices::{LIST, worker_rates};

pub(super) fn prices(root: Field, resolved: &Resolved, streaming: bool, notes: &mut Notes) -> Prices {
    let table = root.child("prices");
    let price = |key, listed| table.stated::<f64>(key).unwrap_or(listed);
    let mut assumed = |key: &str, listed: f64, why: &str| {
        if table.get(key).is_none() {
            notes.assume(format!("prices.{key}"), listed, why);
        }
    };
    if resolved.disk_type.price_assumed {
        assumed("disk_gb_hour", resolved.disk_type.gb_hour, "Dataflow lists no price for this disk type; an SSD's");
    }
    let compute_unit = resolved.prime.then(|| {
        let listed = if streaming { LIST.compute_unit.streaming } else { LIST.compute_unit.batch };
        assumed("compute_unit", listed, "USD for one of Prime's compute units, taken as a vCPU with 4 GiB for an hour");
        ComputeUnit { price: price("compute_unit", listed), memory: Bytes::GIB * LIST.compute_unit.gib }
    });
    let commitment = LIST.commitment.get(table.value::<&str>("commitment"));
    if commitment.is_some() && !streaming {
        notes.warn("a commitment discounts only streaming jobs, so this one pays list prices");
    }
    let place = ["worker_zone", "zone", "worker_region", "region"]
        .iter()
        .find_map(|key| root.child("options").stated::<&str>(key));
    if let Some(place) = place.filter(|place| !place.starts_with(&LIST.region) && table.get("vcpu_hour").is_none()) {
        notes.warn(format!("costs are at the prices of {}; put those of {place} in [prices]", LIST.region));
    }
    let rates = worker_rates(streaming, resolved.options.flexrs);
    Prices {
        vcpu_hour: price("vcpu_hour", rates.vcpu_hour),
        memory_gb_hour: price("memory_gb_hour", rates.memory_gb_hour),
        disk_gb_hour: price("disk_gb_hour", resolved.disk_type.gb_hour),
        shuffle_gb: table.value("shuffle_gb"),
        shuffle_tiers: if table.value("shuffle_tiers") { LIST.shuffle_tiers.clone() } else { Vec::new() },
        streaming_engine_gb: table.value("streaming_engine_gb"),
        compute_unit,
        commitment_discount: commitment.filter(|_| streaming).copied().unwrap_or(0.0),
        discount: table.value("discount"),
    }
}

/// For a run that shuffled in the service.
pub(crate) fn assumed_shuffle_tiers(job: &Job) -> Option<Assumption> {
    let tiers: Vec<_> =
        job.prices.shuffle_tiers.iter().map(|(gb, share)| format!("{gb} GB at {}%", share * 100.0)).collect();
    (!tiers.is_empty()).then(|| Assumption {
        path: "prices.shuffle_tiers".into(),
        value: "true".into(),
        meaning: format!("A job's first shuffled data costs less: {}", tiers.join(", then ")),
    })
}
