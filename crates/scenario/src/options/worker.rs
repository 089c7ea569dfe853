//! The worker VM: its type, or the size that Prime and resource hints give it.

use dfsim_core::{Bytes, Sdk, VerticalScaling};

use super::launch::{Launch, entry_value, no_gpus};
use super::runner::Runner;
use crate::error::{Checked, Problem, folded};
use crate::features::split;
use crate::machines::{self, MachineType, custom_machine, machines};
use crate::node::Node;
use crate::notes::Notes;
use crate::pipeline_option::PipelineOption::{self, MinCpuPlatform, ResourceHints};
use crate::units::Unit;

/// The least and most memory of a Prime worker, which Google documents.
const PRIME_MEMORY: (Bytes, Bytes) = (Bytes(6.0 * Bytes::GIB.0), Bytes(16.0 * Bytes::GIB.0));
/// What a Prime worker starts as, which is assumed.
const PRIME_START: &str = "n1-custom-2-8192";

pub(super) struct Worker {
    pub(super) machine: MachineType,
    pub(super) prime: bool,
    pub(super) vertical_scaling: Option<VerticalScaling>,
}

/// Resource hints for the whole pipeline.
struct Hints<'a> {
    node: &'a Node,
    min_ram: Option<Bytes>,
    cpu_count: Option<u32>,
}

impl<'a> Launch<'a> {
    pub(super) fn worker(&self, runner: Runner, flexrs: Option<&Node>, notes: &mut Notes) -> Checked<Worker> {
        let prime = self.features.on("enable_prime").is_some();
        let named = self.given.get(PipelineOption::MachineType).map(|name| *name);
        let platform = self.features.setting(MinCpuPlatform)?;
        if let Some((node, what)) = (named.zip(Some(PipelineOption::MachineType)))
            .or(platform.as_ref().zip(Some(MinCpuPlatform)))
            .filter(|_| prime)
        {
            let problem =
                node.problem(format!("Dataflow Prime (`enable_prime`) chooses its own workers, and refuses `{what}`"));
            return Err(problem
                .help(format!("take it out, or unset it with `--set {what}=`; `resource_hints` size a Prime worker")));
        }
        let default = match (self.streaming, runner.service_shuffle) {
            _ if prime => PRIME_START,
            (false, _) if flexrs.is_none() => "n1-standard-1",
            (true, false) => "n1-standard-4",
            _ => "n1-standard-2",
        };
        let mut machine = match named {
            Some(name) => machines::find(name.as_text()).map_err(|problem| problem.at(&name.origin))?,
            None => machines::find(default)?,
        };
        if let Some(name) = named {
            self.check_machine(name, &machine, runner, notes)?;
        } else {
            notes.assume(
                PipelineOption::MachineType,
                default,
                "The worker that Dataflow chooses; it may pick a newer family",
            );
        }
        let hints = self.hints(notes)?;
        if let Some(hints) = &hints {
            self.check_hints(hints.node, &machine, flexrs)?;
            machine = hints.fitted(&machine)?;
            if named.is_some() {
                notes.warn(format!(
                    "`resource_hints` override `machine_type`: the workers are {}",
                    machine.machine.name
                ));
            }
        }
        if let Some(platform) = platform {
            machine.offers(platform.as_text()).map_err(|problem| problem.at(&platform.origin))?;
            notes.warn(format!(
                "`min_cpu_platform` does not change the speed: {} has one published score",
                machine.family
            ));
        }
        let vertical_scaling = self.scales_vertically(prime, notes).then(|| VerticalScaling {
            min_memory: hints.and_then(|hints| hints.min_ram).unwrap_or(PRIME_MEMORY.0).min(machine.machine.memory),
            max_memory: PRIME_MEMORY.1.max(machine.machine.memory),
        });
        Ok(Worker { machine, prime, vertical_scaling })
    }

    fn check_machine(&self, name: &Node, machine: &MachineType, runner: Runner, notes: &mut Notes) -> Checked<()> {
        if machine.is_shared_core() {
            let name = name.as_text();
            notes.warn(format!("{name} has shared cores, which Dataflow advises against and bills as whole vCPUs"));
        }
        if machine.arm {
            self.needs_sdk(50, "an Arm machine", name)?;
            if !runner.v2 {
                let problem = name.problem(format!("{} is an Arm machine, which needs Runner v2", name.as_text()));
                return Err(problem.help("add `use_runner_v2` to `experiments`"));
            }
        }
        Ok(())
    }

    fn hints(&self, notes: &mut Notes) -> Checked<Option<Hints<'a>>> {
        let node = *self.given.child(ResourceHints);
        let mut hints = Hints { node, min_ram: None, cpu_count: None };
        for entry in node.items() {
            let name = split(entry).0;
            match folded(name).collect::<String>().as_str() {
                "minram" => hints.min_ram = Some(Bytes(entry_value(entry, Unit::Size, 1e15)?)),
                "cpucount" => hints.cpu_count = Some(entry_value(entry, Unit::Count, 1000.0)? as u32),
                "accelerator" => return Err(no_gpus(entry)),
                "maxactivebundlesperworker" => {
                    notes.warn(format!("the hint `{name}` is not modelled, so it is ignored"))
                }
                _ => return Err(Problem::unknown("resource hint", name, ["min_ram", "cpu_count"]).at(&entry.origin)),
            }
        }
        Ok((hints.min_ram.is_some() || hints.cpu_count.is_some()).then_some(hints))
    }

    fn check_hints(&self, hints: &Node, machine: &MachineType, flexrs: Option<&Node>) -> Checked<()> {
        let conflicts =
            [(flexrs.is_some(), "FlexRS"), (machine.arm, "Arm machines"), (self.sdk == Sdk::Go, "the Go SDK")];
        match conflicts.into_iter().find(|(conflict, _)| *conflict) {
            Some((_, what)) => {
                Err(hints.problem(format!("`resource_hints` do not work with {what}")).help("take them out"))
            }
            None => Ok(()),
        }
    }

    fn scales_vertically(&self, prime: bool, notes: &mut Notes) -> bool {
        let on = |name| self.features.on(name).is_some();
        let asked = [on("enable_batch_vmr"), on("enable_vertical_memory_autoscaling")];
        if !prime && asked.contains(&true) {
            notes.warn("vertical autoscaling needs the service option `enable_prime`, so it is off");
        } else if !self.streaming && asked[0] != asked[1] {
            notes.warn("vertical autoscaling is off: batch needs both `enable_batch_vmr` and `enable_vertical_memory_autoscaling`");
        }
        prime && !on("disable_vertical_memory_autoscaling") && (self.streaming || asked == [true, true])
    }

    pub(super) fn right_fitting(
        &self,
        machine: &MachineType,
        flexrs: Option<&Node>,
        autoscales: bool,
        notes: &mut Notes,
    ) -> Checked<bool> {
        let Some(hints) = self.step_hints else { return Ok(false) };
        self.check_hints(hints, machine, flexrs)?;
        let heeded = !self.streaming || (autoscales && self.features.on("enable_streaming_rightfitting").is_some());
        if !heeded {
            notes.warn(
                "steps' `resource_hints` are ignored: streaming needs autoscaling and `enable_streaming_rightfitting`",
            );
        }
        Ok(heeded)
    }
}

impl Hints<'_> {
    /// The smallest machine of the same family that meets the hints. What they leave open stays in proportion.
    fn fitted(&self, base: &MachineType) -> Checked<MachineType> {
        let vcpus = self.cpu_count.unwrap_or(base.machine.vcpus);
        let memory = self.min_ram.unwrap_or(base.machine.memory / f64::from(base.machine.vcpus) * f64::from(vcpus));
        let predefined = || {
            let fits = |found: &&MachineType| {
                found.family == base.family && found.machine.vcpus >= vcpus && found.machine.memory >= memory
            };
            machines()
                .iter()
                .filter(fits)
                .min_by(|a, b| a.hourly_price(false).total_cmp(&b.hourly_price(false)))
                .cloned()
        };
        custom_machine(base.family, vcpus, memory).or_else(predefined).ok_or_else(|| {
            self.node.problem(format!(
                "no {} machine has the {vcpus} vCPUs and {memory} that the hints ask for",
                base.family
            ))
        })
    }
}
