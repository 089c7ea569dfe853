//! The catalogue of machine types.

use dfsim_core::{Bytes, Cores, Provenance};
use dfsim_scenario::MachineType;
use serde::Serialize;

use crate::document::Table;
use crate::text::number;

#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    pub name: String,
    pub family: &'static str,
    pub vcpus: u32,
    pub memory_bytes: Bytes,
    /// Work per vCPU, relative to N1.
    pub speed: f64,
    pub speed_assumed: bool,
    /// Those that are built in.
    pub gpus: u32,
    pub gpu_type: Option<&'static str>,
    /// For vCPUs, memory and GPUs, without the disk.
    pub usd_per_hour: f64,
    /// The price of the work that one N1 vCPU does in an hour.
    pub usd_per_n1_vcpu_hour: f64,
    pub arm: bool,
    pub shared_core: bool,
    pub hyperdisk_only: bool,
}

impl Listing {
    pub fn new(found: &MachineType, streaming: bool) -> Self {
        let machine = &found.machine;
        let sustained = if let Cores::Shared(vcpus) = machine.cores { vcpus } else { machine.vcpus.into() };
        Self {
            name: machine.name.clone(),
            family: found.family,
            vcpus: machine.vcpus,
            memory_bytes: machine.memory,
            speed: machine.speed,
            speed_assumed: found.speed_provenance == Provenance::Assumed,
            gpus: found.built_in_gpus.map_or(0, |(_, count)| count),
            gpu_type: found.built_in_gpus.map(|(kind, _)| kind),
            usd_per_hour: found.hourly_price(streaming),
            usd_per_n1_vcpu_hour: found.hourly_price(streaming) / (sustained * machine.speed),
            arm: found.arm,
            shared_core: found.is_shared_core(),
            hyperdisk_only: !found.persistent_disk,
        }
    }
}

pub fn table(listings: &[Listing], streaming: bool) -> String {
    let row = |listing: &Listing| {
        let gpus = format!("{} × {}", listing.gpus, listing.gpu_type.unwrap_or_default());
        let notes = [
            (listing.gpus > 0, gpus.as_str()),
            (listing.arm, "Arm"),
            (listing.shared_core, "shared core"),
            (listing.hyperdisk_only, "Hyperdisk only"),
            (listing.speed_assumed, "speed assumed"),
        ];
        vec![
            listing.name.clone(),
            listing.vcpus.to_string(),
            number(listing.memory_bytes / Bytes::GIB),
            format!("{:.2}", listing.speed),
            format!("{:.3}", listing.usd_per_hour),
            format!("{:.4}", listing.usd_per_n1_vcpu_hour),
            notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| *note).collect::<Vec<_>>().join(", "),
        ]
    };
    let head = ["Machine type", "vCPUs", "GiB", "Speed", "USD/h", "USD/work", "Notes"];
    format!(
        "{}\n\nSpeed is work per vCPU, with N1 as 1. USD/work buys what one N1 vCPU does in an hour.\n\
         Dataflow's {} prices for vCPUs, memory and GPUs: {}.\n",
        Table::new(head, listings.iter().map(row)).terminal(),
        if streaming { "streaming" } else { "batch" },
        dfsim_scenario::price_list(),
    )
}
