//! Each worker's disk, from `data/disks.toml`.

use std::sync::LazyLock;

use dfsim_core::{Bytes, BytesPerSecond, Disk, Seconds};
use indexmap::IndexMap;
use serde::Deserialize;

use super::launch::{Launch, entry_value};
use super::runner::Runner;
use crate::error::{Checked, Problem};
use crate::limits::MAX_DISK_GB;
use crate::machines::{MachineType, at_size};
use crate::notes::Notes;
use crate::pipeline_option::PipelineOption::{DiskSizeGb, DiskThroughputMibps, WorkerDiskType};
use crate::units::Unit;

const ADVISED_GB: u32 = 30;
/// Assumed to be the same without Streaming Engine as is documented with it.
const STREAMING_BOOT_GB: u32 = 30;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Disks {
    vm_limit: Vec<(u32, f64)>,
    r#type: IndexMap<String, DiskType>,
}

/// Speeds are in MiB/s.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DiskType {
    base: f64,
    per_gib: f64,
    most: f64,
    base_iops: f64,
    iops_per_gib: f64,
    hyperdisk: bool,
    pub(crate) gb_hour: f64,
    /// How the Cloud Billing Catalog names it, or the type whose price it takes.
    pub(crate) sku: String,
    pub(crate) price_assumed: bool,
}

impl DiskType {
    /// What a Hyperdisk is provisioned with, where no option says.
    pub(crate) fn provisioned_mibps(&self) -> Option<f64> {
        self.hyperdisk.then_some(self.base)
    }
}

static DISKS: LazyLock<Disks> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/disks.toml")).expect("the disk table is valid"));

/// `pd-ssd`, from that or from `compute.googleapis.com/projects/P/zones/Z/diskTypes/pd-ssd`.
pub(crate) fn type_name(written: &str) -> String {
    written.rsplit('/').next().unwrap_or_default().trim().to_lowercase()
}

impl Launch<'_> {
    pub(super) fn disk(
        &self,
        runner: Runner,
        machine: &MachineType,
        count: Option<u32>,
        notes: &mut Notes,
    ) -> Checked<(Disk, &'static DiskType)> {
        let kind = self.disk_type(runner, machine, notes)?;
        let stated = self.given.nonzero(DiskSizeGb);
        if let Some(gb) = stated.filter(|&gb| gb < ADVISED_GB) {
            notes.warn(format!("`disk_size_gb` is {gb}; Dataflow advises at least 30 GB, for the image and logs"));
        }
        let gb = f64::from(stated.unwrap_or(match (self.streaming, runner.service_shuffle) {
            (false, true) => 25,
            (false, false) => 250,
            (true, true) => STREAMING_BOOT_GB,
            (true, false) => 400,
        }));
        let mut mibps = (kind.base + kind.per_gib * gb).min(kind.most);
        if let Some(provisioned) = self.given.get(DiskThroughputMibps).filter(|n| n.as_number() > 0.0) {
            self.needs_sdk(74, "provisioned disk throughput", &provisioned)?;
            if !kind.hyperdisk {
                let problem = provisioned.problem("only a Hyperdisk has provisioned throughput");
                return Err(problem.help("take it out, or choose hyperdisk-balanced on a machine that takes it"));
            }
            mibps = provisioned.as_number();
        }
        let mibps = mibps.min(at_size(&DISKS.vm_limit, machine.machine.vcpus));
        let boot_size = Bytes::GIB * self.boot_disk_gb(count.is_some(), notes)?;
        let (throughput, seek_time) =
            (BytesPerSecond(mibps * Bytes::MIB.0), Seconds(1.0 / (kind.base_iops + kind.iops_per_gib * gb)));
        Ok((Disk { size: Bytes::GIB * gb, throughput, seek_time, count, boot_size }, kind))
    }

    /// Only a job that holds streaming disks has boot disks beside them.
    fn boot_disk_gb(&self, holds_disks: bool, notes: &mut Notes) -> Checked<f64> {
        const NAME: &str = "streaming_boot_disk_size_gb";
        match (self.features.find(&[NAME]), holds_disks) {
            (Some(entry), true) => entry_value(entry, Unit::Count, MAX_DISK_GB),
            (None, true) => Ok(STREAMING_BOOT_GB.into()),
            (Some(_), false) => {
                notes.warn(format!("`{NAME}` changes nothing: here `disk_size_gb` sizes the boot disk"));
                Ok(0.0)
            }
            (None, false) => Ok(0.0),
        }
    }

    fn disk_type(&self, runner: Runner, machine: &MachineType, notes: &mut Notes) -> Checked<&'static DiskType> {
        let Some(written) = self.given.get(WorkerDiskType) else {
            let balanced = if machine.persistent_disk { "pd-balanced" } else { "hyperdisk-balanced" };
            return Ok(&DISKS.r#type[if machine.standard_disk { "pd-standard" } else { balanced }]);
        };
        let name = type_name(written.as_text());
        let unknown =
            || Problem::unknown("disk type", &name, DISKS.r#type.keys().map(String::as_str)).at(&written.origin);
        let kind = DISKS.r#type.get(&name).ok_or_else(unknown)?;
        if !(if kind.hyperdisk { machine.hyperdisk } else { machine.persistent_disk }) {
            let takes = if kind.hyperdisk { "Persistent Disks" } else { "Hyperdisk" };
            let problem = written.problem(format!("{} cannot use {name}: it takes only {takes}", machine.machine.name));
            return Err(problem.help("leave `worker_disk_type` out to get the machine's default"));
        }
        if name == "pd-standard" && !machine.standard_disk {
            let problem = written.problem(format!("{} cannot use {name}", machine.machine.name));
            return Err(problem.help("leave `worker_disk_type` out, or choose pd-balanced or pd-ssd"));
        }
        if !kind.hyperdisk && self.streaming && runner.service_shuffle {
            notes.warn(format!("Dataflow advises against naming a Persistent Disk ({name}) with Streaming Engine"));
        }
        Ok(kind)
    }
}
