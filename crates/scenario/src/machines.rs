//! The machine types of `data/machines.toml`, and the rules for custom ones.

use std::collections::HashMap;
use std::sync::LazyLock;

use dfsim_core::{Bytes, BytesPerSecond, Cores, Machine, Provenance};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::error::{Checked, Error, Problem};
use crate::gpus::GPUS;
use crate::prices;

/// Custom memory comes in steps of this many MiB.
const MEMORY_STEP: u64 = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct MachineType {
    /// Its name, vCPUs, memory and speed.
    pub machine: Machine,
    pub family: &'static str,
    pub arm: bool,
    /// Measured where the family has a CoreMark score, and otherwise assumed.
    pub speed_provenance: Provenance,
    /// Whether it takes Persistent Disks (`pd-standard`, `pd-balanced`, `pd-ssd`).
    pub persistent_disk: bool,
    pub hyperdisk: bool,
    /// Whether `pd-standard` is among them.
    pub standard_disk: bool,
    /// The type and count of the GPUs that are part of it.
    pub built_in_gpus: Option<(&'static str, u32)>,
}

impl MachineType {
    /// USD an hour for its vCPUs, memory and built-in GPUs, at Dataflow's list prices.
    pub fn hourly_price(&self, streaming: bool) -> f64 {
        let rates = prices::worker_rates(streaming, false);
        let gpus = self.built_in_gpus.map_or(0.0, |(kind, count)| GPUS[kind].hour * f64::from(count));
        gpus + f64::from(self.machine.vcpus) * rates.vcpu_hour + self.machine.memory / Bytes::GIB * rates.memory_gb_hour
    }

    pub fn is_shared_core(&self) -> bool {
        matches!(self.machine.cores, Cores::Shared(_))
    }

    /// Whether `min_cpu_platform` can be met: by that generation or a later one of the same maker.
    pub(crate) fn offers(&self, platform: &str) -> Checked<()> {
        let platforms = &CATALOGUE.platforms;
        let generation = |name: &str| platforms.iter().position(|known| known.eq_ignore_ascii_case(name.trim()));
        let unknown = || Problem::unknown("CPU platform", platform, platforms.iter().map(String::as_str));
        let asked = generation(platform).ok_or_else(unknown)?;
        let Some(newest) = &CATALOGUE.family[self.family].newest_platform else {
            return Err(
                Problem::plain(format!("{} machines take no min_cpu_platform", self.family)).help("leave it out")
            );
        };
        if newest.split(' ').next() != platforms[asked].split(' ').next() || generation(newest) < Some(asked) {
            let problem = Problem::plain(format!("min_cpu_platform: {} machines never run on {platform}", self.family));
            return Err(problem.help(format!("their newest platform is {newest}")));
        }
        Ok(())
    }
}

/// Every predefined type, family by family.
pub fn machines() -> &'static [MachineType] {
    &PREDEFINED
}

/// A predefined or custom type, in any letter case.
pub fn machine(name: &str) -> Result<MachineType, Error> {
    Ok(find(&name.trim().to_lowercase())?)
}

/// The smallest custom type of a family with at least these vCPUs and this memory, extended if need be. None if the
/// family has no custom types, or none so large.
pub fn custom_machine(family: &str, vcpus: u32, memory: Bytes) -> Option<MachineType> {
    let rules = CATALOGUE.family.get(family)?.custom.as_ref()?;
    rules.counts().filter(|&count| count >= vcpus).find_map(|vcpus| {
        let (least, most) = rules.mib(vcpus);
        let mib = ((memory / Bytes::MIB).ceil() as u64).clamp(least, 1 << 40).next_multiple_of(MEMORY_STEP);
        let name = format!("{family}-custom-{vcpus}-{mib}{}", if mib > most { "-ext" } else { "" });
        rules.fault(vcpus, mib, mib > most).is_none().then(|| custom(&name).ok())?
    })
}

pub(crate) fn find(name: &str) -> Checked<MachineType> {
    static BY_NAME: LazyLock<HashMap<&str, &MachineType>> =
        LazyLock::new(|| machines().iter().map(|found| (found.machine.name.as_str(), found)).collect());
    match BY_NAME.get(name) {
        Some(&found) => Ok(found.clone()),
        None if name.contains("custom") => custom(name),
        None => name
            .strip_suffix("-lssd")
            .and_then(|base| with_local_ssds(BY_NAME.get(base)?))
            .ok_or_else(|| unknown_machine(name)),
    }
}

fn with_local_ssds(base: &MachineType) -> Option<MachineType> {
    let least = CATALOGUE.family[base.family].lssd.get(base.machine.name.split('-').nth(1)?)?;
    let machine = Machine { name: format!("{}-lssd", base.machine.name), ..base.machine.clone() };
    (machine.vcpus >= *least).then(|| MachineType { machine, ..base.clone() })
}

/// A type of the family, or the type itself, for what only depends on the family.
pub(crate) fn find_family_or_type(name: &str) -> Checked<MachineType> {
    let name = name.trim().to_lowercase();
    match machines().iter().find(|found| found.family == name && found.machine.vcpus > 1) {
        Some(found) => Ok(found.clone()),
        None if name.contains('-') => find(&name),
        None => Err(Problem::unknown("machine family", &name, CATALOGUE.family.keys().map(String::as_str))),
    }
}

fn unknown_machine(name: &str) -> Problem {
    let names = || machines().iter().map(|found| found.machine.name.as_str());
    let problem = Problem::unknown("machine type", name, names());
    let series = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let sizes: Vec<_> = names().filter_map(|known| known.strip_prefix(series)).collect();
    if series.ends_with('-') && !sizes.is_empty() {
        problem.help(format!("{series}N comes in these sizes: {}", sizes.join(", ")))
    } else {
        let near = problem.help.clone().map_or(String::new(), |help| help + " ");
        problem.help(near + "`dfsim machines` lists the types that it knows")
    }
}

fn custom(name: &str) -> Checked<MachineType> {
    let refuse = |why: String, help: String| Err(Problem::plain(format!("{name}: {why}")).help(help));
    let (base, extended) = name.strip_suffix("-ext").map_or((name, false), |base| (base, true));
    let parts = base.split_once("custom-").and_then(|(family, size)| {
        let (vcpus, mib) = size.split_once('-')?;
        let family = if family.is_empty() { "n1" } else { family.strip_suffix('-')? };
        Some((family, vcpus.parse::<u32>().ok()?, mib.parse::<u64>().ok()?))
    });
    let Some((family_name, vcpus, mib)) = parts else {
        return refuse(
            "not a custom machine type".into(),
            "write FAMILY-custom-VCPUS-MIB, as in n2-custom-4-20480".into(),
        );
    };
    let found = CATALOGUE.family.get_key_value(family_name);
    let Some(((family_name, family), rules)) = found.and_then(|found| Some((found, found.1.custom.as_ref()?))) else {
        let with_custom = CATALOGUE.family.iter().filter(|(_, family)| family.custom.is_some());
        let names: Vec<_> = with_custom.map(|(name, _)| name.as_str()).collect();
        return refuse(format!("`{family_name}` has no custom types"), format!("these do: {}", names.join(", ")));
    };
    let Some(fault) = rules.fault(vcpus, mib, extended) else {
        return Ok(family.machine(family_name, name.into(), vcpus, mib as f64 / 1024.0));
    };
    match custom_machine(family_name, vcpus, Bytes::MIB * mib as f64) {
        Some(valid) => refuse(fault, format!("the next valid size is {}", valid.machine.name)),
        None => refuse(fault, "`dfsim machines` lists larger, predefined types".into()),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalogue {
    baseline_coremark: f64,
    platforms: Vec<String>,
    family: IndexMap<String, Family>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Family {
    coremark: f64,
    speed_assumed: bool,
    whole_cores: bool,
    arm: bool,
    disks: Disks,
    newest_platform: Option<String>,
    egress: Vec<(u32, f64)>,
    series: IndexMap<String, (f64, Vec<u32>)>,
    memory: HashMap<String, f64>,
    shared: Vec<(String, u32, f64, f64, f64)>,
    with_gpus: Vec<(String, u32, f64, String, u32)>,
    lssd: HashMap<String, u32>,
    custom: Option<CustomRules>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Disks {
    #[default]
    Persistent,
    Hyperdisk,
    Both,
    /// Persistent Disks other than `pd-standard`.
    NoStandard,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CustomRules {
    vcpus: Vec<(u32, u32, usize)>,
    mib_per_vcpu: (u64, u64),
    extended_gib: Option<u64>,
}

static CATALOGUE: LazyLock<Catalogue> =
    LazyLock::new(|| toml::from_str(include_str!("../data/machines.toml")).expect("the machine catalogue is valid"));

static PREDEFINED: LazyLock<Vec<MachineType>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for (name, family) in &CATALOGUE.family {
        for (series, (gib_per_vcpu, counts)) in &family.series {
            all.extend(counts.iter().map(|&vcpus| {
                let shape = format!("{series}-{vcpus}");
                let gib = family.memory.get(&shape).copied().unwrap_or(gib_per_vcpu * f64::from(vcpus));
                family.machine(name, format!("{name}-{shape}"), vcpus, gib)
            }));
        }
        for (shape, vcpus, gib, kind, count) in &family.with_gpus {
            let found = family.machine(name, format!("{name}-{shape}"), *vcpus, *gib);
            all.push(MachineType { built_in_gpus: Some((kind, *count)), ..found });
        }
        for (shared, vcpus, sustained, gib, gbits) in family.shared.iter().cloned() {
            let mut found = family.machine(name, shared, vcpus, gib);
            found.machine.cores = Cores::Shared(sustained);
            found.machine.egress = gigabits(gbits);
            all.push(found);
        }
    }
    all
});

impl Family {
    fn machine(&self, family: &'static str, name: String, vcpus: u32, gib: f64) -> MachineType {
        let machine = Machine {
            name,
            vcpus,
            memory: Bytes((Bytes::GIB.0 * gib).round()),
            speed: self.coremark / CATALOGUE.baseline_coremark,
            cores: if self.whole_cores { Cores::Whole } else { Cores::Hyperthreads },
            egress: gigabits(at_size(&self.egress, vcpus)),
        };
        MachineType {
            machine,
            family,
            arm: self.arm,
            speed_provenance: if self.speed_assumed { Provenance::Assumed } else { Provenance::Measured },
            persistent_disk: self.disks != Disks::Hyperdisk,
            hyperdisk: matches!(self.disks, Disks::Hyperdisk | Disks::Both),
            standard_disk: matches!(self.disks, Disks::Persistent | Disks::Both),
            built_in_gpus: None,
        }
    }
}

impl CustomRules {
    fn counts(&self) -> impl Iterator<Item = u32> {
        self.vcpus.iter().flat_map(|&(from, to, step)| (from..=to).step_by(step))
    }

    /// The rule that this size breaks, if any.
    fn fault(&self, vcpus: u32, mib: u64, extended: bool) -> Option<String> {
        let (least, most) = self.mib(vcpus);
        Some(match self.extended_gib {
            _ if !self.counts().any(|count| count == vcpus) => {
                format!("the family has no custom type of {vcpus} vCPUs")
            }
            _ if !mib.is_multiple_of(MEMORY_STEP) => "memory must be a multiple of 256 MiB".into(),
            _ if mib < least => format!("{vcpus} vCPUs need at least {least} MiB"),
            None if extended || mib > most => format!("the family has no extended memory, so at most {most} MiB"),
            Some(_) if mib > most && !extended => format!("memory above {most} MiB needs the suffix -ext"),
            Some(gib) if mib > gib * 1024 => format!("extended memory ends at {gib} GiB"),
            _ => return None,
        })
    }

    /// The least memory, and the most without `-ext`.
    fn mib(&self, vcpus: u32) -> (u64, u64) {
        (self.mib_per_vcpu.0 * u64::from(vcpus), self.mib_per_vcpu.1 * u64::from(vcpus))
    }
}

/// From a table of `(vCPUs, value)` in which each value holds until the next.
pub(crate) fn at_size(table: &[(u32, f64)], vcpus: u32) -> f64 {
    table.iter().rfind(|(from, _)| *from <= vcpus).unwrap_or(&table[0]).1
}

fn gigabits(per_second: f64) -> BytesPerSecond {
    BytesPerSecond(per_second * 1e9 / 8.0)
}
