//! The prices of the job's region: as the scenario states them, or else from its catalog, or else from the list.

use std::sync::Arc;

use dfsim_core::{Assumption, Bytes, Commitment, ComputeUnit, Job, Prices};

use crate::document::Document;
use crate::error::{Checked, nearest};
use crate::field::Field;
use crate::gpus::GPUS;
use crate::notes::Notes;
use crate::options::Resolved;
use crate::prices::{LIST, price_list, worker_rates};
use crate::skus::Catalog;

/// Words that follow the stem of one SKU's description in another's.
const OTHER_SKUS: [&str; 7] = ["arm", "streaming", "flexrs", "80gb", "mega", "batch", "gpu"];

struct Pricer<'a> {
    table: Field<'a>,
    catalog: Option<Arc<Catalog>>,
    /// On the list prices.
    factor: f64,
    /// The keys that the job pays for and that fell back on the list.
    listed: Vec<&'static str>,
}

impl Pricer<'_> {
    /// `stems` are what its SKU's description may start with, the best first.
    fn price(&mut self, key: &'static str, is_paid: bool, listed: f64, stems: &[&str]) -> f64 {
        let in_catalog = || stems.iter().find_map(|stem| self.catalog.as_ref()?.price(stem, &OTHER_SKUS));
        self.table.stated(key).or_else(in_catalog).unwrap_or_else(|| {
            self.listed.extend(is_paid.then_some(key));
            listed * self.factor
        })
    }
}

/// With the words for where they come from.
pub(super) fn prices(
    document: &Document,
    job: &Job,
    resolved: &Resolved,
    notes: &mut Notes,
) -> Checked<(Prices, String)> {
    let (table, region) = (document.root().child("prices"), region(document.root().child("options")));
    let file = table.get("catalog");
    let catalog = file.map(|file| document.source.catalog(file.as_text(), &region).map_err(|it| it.at(&file.origin)));
    let (ratio, is_elsewhere) = (LIST.regions.get(&region).copied(), region != LIST.region);
    let factor = if is_elsewhere { ratio.unwrap_or(1.0) * job.model.price_factor } else { 1.0 };
    let mut pricer = Pricer { table, catalog: catalog.transpose()?, factor, listed: Vec::new() };
    let mut prices = lines(&mut pricer, job, resolved, notes)?;

    prices.is_estimate = is_elsewhere && !pricer.listed.is_empty();
    let list = match ratio {
        Some(ratio) => format!("an estimate for {region}: {ratio} times the list prices of {}", price_list()),
        None => format!("the list prices of {}", price_list()),
    };
    let exact = "For exact ones, name a saved Catalog reply as `catalog` in [prices]";
    match (&pricer.catalog, file) {
        (Some(catalog), Some(file)) => {
            if !pricer.listed.is_empty() {
                let why = if catalog.is_partial { ", and lacks the reply's last page" } else { "" };
                notes.warn(format!(
                    "{} has no `{}` for {region}{why}; that is from {list}",
                    file.as_text(),
                    pricer.listed.join("`, `")
                ));
            }
            return Ok((prices, format!("{region}, in {}", file.as_text())));
        }
        _ if !prices.is_estimate => {}
        _ if ratio.is_some() => notes.warn(format!("the prices are {list}. {exact}")),
        _ => {
            let near = nearest(&region, LIST.regions.keys().map(String::as_str).chain([LIST.region.as_str()]));
            let near = near.map_or(String::new(), |near| format!(" (did you mean `{near}`?)"));
            notes.warn(format!("dfsim has no prices for `{region}`{near}, so these are {list}. {exact}"));
        }
    }
    Ok((prices, list))
}

/// Where the workers run.
pub(crate) fn region(options: Field) -> String {
    let place = ["worker_zone", "zone", "worker_region", "region"].iter().find_map(|key| options.stated::<&str>(key));
    let place = place.unwrap_or(&LIST.region).trim().to_lowercase();
    place.rsplit_once('-').filter(|(_, zone)| zone.len() == 1).map_or(place.as_str(), |(region, _)| region).into()
}

fn lines(pricer: &mut Pricer, job: &Job, resolved: &Resolved, notes: &mut Notes) -> Checked<Prices> {
    let (table, options, streaming, disk) = (pricer.table, &job.options, job.is_streaming(), resolved.disk_type);
    let mut assumed = |key: &str, listed: f64, why: &str| {
        if table.get(key).is_none() {
            notes.assume(format!("prices.{key}"), listed, why);
        }
    };
    if disk.price_assumed {
        assumed("disk_gb_hour", disk.gb_hour, "Dataflow lists no price for this disk type; an SSD's");
    }
    let compute_unit = resolved.prime.then(|| {
        let (listed, stem) = match streaming {
            true => (LIST.compute_unit.streaming, "dataflow compute units streaming"),
            false => (LIST.compute_unit.batch, "dataflow compute units batch"),
        };
        let price = pricer.price("compute_unit", true, listed, &[stem]);
        assumed("compute_unit", price, "USD for one of Prime's compute units, taken as a vCPU with 4 GiB for an hour");
        ComputeUnit { price, memory: Bytes::GIB * LIST.compute_unit.gib }
    });
    let (vcpu, memory): (&[_], &[_]) = match (streaming, options.flexrs, resolved.machine.arm) {
        (true, _, true) => {
            (&["vcpu time arm streaming", "vcpu time streaming"], &["ram time arm streaming", "ram time streaming"])
        }
        (true, ..) => (&["vcpu time streaming"], &["ram time streaming", "ram time"]),
        (_, true, _) => {
            (&["vcpu time flexrs batch", "vcpu time flexrs"], &["ram time flexrs batch", "ram time flexrs"])
        }
        (.., true) => {
            (&["vcpu time arm batch", "vcpu time batch"], &["ram time arm batch", "ram time arm", "ram time"])
        }
        _ => (&["vcpu time batch"], &["ram time batch", "ram time"]),
    };
    let (rates, plain) = (worker_rates(streaming, options.flexrs), !resolved.prime);
    let (in_service, by_unit) = (plain && options.service_shuffle, options.engine_units);
    let gpu = job.gpus().map(|gpus| &GPUS[gpus.kind]);
    Ok(Prices {
        vcpu_hour: pricer.price("vcpu_hour", plain, rates.vcpu_hour, vcpu),
        memory_gb_hour: pricer.price("memory_gb_hour", plain, rates.memory_gb_hour, memory),
        disk_gb_hour: pricer.price("disk_gb_hour", true, disk.gb_hour, &[&format!("local disk time pd {}", disk.sku)]),
        shuffle_gb: pricer.price(
            "shuffle_gb",
            in_service && !streaming,
            LIST.shuffle_gb,
            &["shuffle chargeable data processed"],
        ),
        shuffle_tiers: if table.value("shuffle_tiers") { LIST.shuffle_tiers.clone() } else { Vec::new() },
        streaming_engine_gb: pricer.price(
            "streaming_engine_gb",
            in_service && streaming && !by_unit,
            LIST.streaming_engine_gb,
            &["streaming data processed"],
        ),
        streaming_engine_unit: pricer.price(
            "streaming_engine_unit",
            plain && by_unit,
            LIST.streaming_engine_unit,
            &["streaming engine compute unit", "streaming engine compute units"],
        ),
        gpu_hour: gpu.map_or(0.0, |gpu| pricer.price("gpu_hour", true, gpu.hour, &[&format!("gpu time {}", gpu.sku)])),
        compute_unit,
        commitment: commitment(table, streaming, notes)?,
        discount: table.value("discount"),
        is_estimate: false,
    })
}

fn commitment(table: Field, streaming: bool, notes: &mut Notes) -> Checked<Option<Commitment>> {
    let Some(&discount) = LIST.commitment.get(table.value::<&str>("commitment")) else {
        // A term of "none" is allowed beside an amount, so that a variant can switch the commitment off.
        let is_off = table.get("commitment").is_some();
        return if is_off {
            Ok(None)
        } else {
            table.refuse_without(&["committed_per_hour"], "commitment").map(|()| None)
        };
    };
    if !streaming {
        notes.warn("a commitment covers only streaming jobs, so none pays for this one, and it is left out");
    }
    Ok(streaming.then(|| Commitment { discount, per_hour: table.stated("committed_per_hour") }))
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
