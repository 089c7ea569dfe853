//! Resource hints, for the whole pipeline or for a step, and the machines that they come to.

use dfsim_core::{Bytes, Sdk};

use super::accelerator::Accelerator;
use super::launch::{Launch, entry_value};
use super::runner::Runner;
use crate::error::{Checked, Problem, folded};
use crate::features::split;
use crate::field::Field;
use crate::machines::{self, MachineType, custom_machine, machines};
use crate::node::Node;
use crate::notes::Notes;
use crate::pipeline_option::PipelineOption::{self, MinCpuPlatform, ResourceHints, WorkerAccelerator, WorkerDiskType};
use crate::units::Unit;

pub(super) struct Hints<'a> {
    pub(super) node: &'a Node,
    pub(super) min_ram: Option<Bytes>,
    cpu_count: Option<u32>,
    pub(super) accelerator: Option<Accelerator>,
}

impl<'a> Hints<'a> {
    pub(super) fn of_pipeline(options: Field<'a>, notes: &mut Notes) -> Checked<Option<Self>> {
        let node = *options.child(ResourceHints);
        let mut hints = Self { node, min_ram: None, cpu_count: None, accelerator: None };
        for entry in node.items() {
            let (name, value) = split(entry);
            match folded(name).collect::<String>().as_str() {
                "minram" => hints.min_ram = Some(Bytes(entry_value(entry, Unit::Size, 1e15)?)),
                "cpucount" => hints.cpu_count = Some(entry_value(entry, Unit::Count, 1000.0)? as u32),
                "accelerator" => hints.accelerator = Some(Accelerator::read(value, entry)?),
                "maxactivebundlesperworker" => {
                    notes.warn(format!("the hint `{name}` is not modelled, so it is ignored"))
                }
                _ => {
                    let known = ["min_ram", "cpu_count", "accelerator"];
                    return Err(Problem::unknown("resource hint", name, known).at(&entry.origin));
                }
            }
        }
        Ok((hints.ask_for_a_size() || hints.accelerator.is_some()).then_some(hints))
    }

    pub(super) fn of_step(table: Field<'a>) -> Checked<Self> {
        Ok(Self {
            node: *table,
            min_ram: table.stated("min_ram").filter(|&size| size > Bytes::ZERO),
            cpu_count: table.nonzero("cpu_count"),
            accelerator: table.get("accelerator").map(|it| Accelerator::read(it.as_text(), &it)).transpose()?,
        })
    }

    pub(super) fn ask_for_a_size(&self) -> bool {
        self.min_ram.is_some() || self.cpu_count.is_some()
    }

    /// The smallest machine of the same family that meets them. What they leave open stays in proportion.
    pub(super) fn fitted(&self, base: &MachineType, may_be_custom: bool) -> Checked<MachineType> {
        let vcpus = self.cpu_count.unwrap_or(base.machine.vcpus);
        let memory = self.min_ram.unwrap_or(base.machine.memory / f64::from(base.machine.vcpus) * f64::from(vcpus));
        let fits = |found: &&MachineType| {
            let is_alike = (found.family, found.built_in_gpus) == (base.family, base.built_in_gpus);
            is_alike && found.machine.vcpus >= vcpus && found.machine.memory >= memory
        };
        let predefined = machines()
            .iter()
            .filter(fits)
            .min_by(|a, b| a.hourly_price(false).total_cmp(&b.hourly_price(false)))
            .cloned();
        let custom = custom_machine(base.family, vcpus, memory);
        let found = if may_be_custom { custom.or(predefined) } else { predefined.or(custom) };
        found.ok_or_else(|| {
            self.node.problem(format!(
                "no {} machine has the {vcpus} vCPUs and {memory} that the hints ask for",
                base.family
            ))
        })
    }
}

impl Launch<'_> {
    pub(super) fn check_hints(&self, hints: &Node, machine: &MachineType, flexrs: bool) -> Checked<()> {
        let conflicts = [
            (flexrs, "FlexRS"),
            (machine.arm, "Arm machines"),
            (self.sdk == Sdk::Go, "the Go SDK"),
            (
                self.features.setting(WorkerAccelerator)?.is_some(),
                "`worker_accelerator`; the hint `accelerator` asks for GPUs",
            ),
        ];
        match conflicts.into_iter().find(|(conflict, _)| *conflict) {
            Some((_, what)) => {
                Err(hints.problem(format!("`resource_hints` do not work with {what}")).help("take one of them out"))
            }
            None => Ok(()),
        }
    }

    /// The machine that Auto VM Selection gives hints with no accelerator, where it is on:
    /// <https://cloud.google.com/dataflow/docs/guides/auto-vm-selection>. It prefers N4, which takes no Persistent Disk.
    pub(super) fn auto_selected(
        &self,
        hints: &Hints,
        runner: Runner,
        notes: &mut Notes,
    ) -> Checked<Option<MachineType>> {
        let is_pinned =
            self.given.get(PipelineOption::MachineType).is_some() || self.features.setting(MinCpuPlatform)?.is_some();
        if is_pinned || !runner.service_shuffle || self.features.on("enable_prime").is_some() {
            return Ok(None);
        }
        let base =
            machines::find(if self.given.get(WorkerDiskType).is_some() { "n2-standard-2" } else { "n4-standard-2" })?;
        let chosen = hints.fitted(&base, false)?;
        let meaning = "What Auto VM Selection prefers for the hints; where that is short, it takes C4, N2 or E2";
        notes.assume(ResourceHints, &chosen.machine.name, meaning);
        Ok(Some(chosen))
    }
}
