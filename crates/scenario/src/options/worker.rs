//! The worker VM: its type, or the size that Prime and resource hints give it.

use dfsim_core::{Bytes, Gpus, Machine, Options, VerticalScaling};

use super::accelerator::Accelerator;
use super::hints::Hints;
use super::launch::Launch;
use super::runner::Runner;
use crate::error::Checked;
use crate::field::Field;
use crate::machines::{self, MachineType};
use crate::node::Node;
use crate::notes::Notes;
use crate::pipeline_option::PipelineOption::{self, MinCpuPlatform, WorkerAccelerator};

/// The least and most memory of a Prime worker, which Google documents.
const PRIME_MEMORY: (Bytes, Bytes) = (Bytes(6.0 * Bytes::GIB.0), Bytes(16.0 * Bytes::GIB.0));
/// The same with GPUs on N1. Machines with built-in GPUs are not resized.
const PRIME_GPU_MEMORY: (Bytes, Bytes) = (Bytes(12.0 * Bytes::GIB.0), Bytes(26.0 * Bytes::GIB.0));
/// What a Prime worker starts as, which is assumed.
const PRIME_START: &str = "n1-custom-2-8192";

pub(super) struct Worker {
    pub(super) machine: MachineType,
    pub(super) gpus: Option<Gpus>,
    pub(super) prime: bool,
    pub(super) vertical_scaling: Option<VerticalScaling>,
}

impl Launch<'_> {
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
        let (hints, option) = (Hints::of_pipeline(self.given, notes)?, self.accelerator_option(prime)?);
        let accelerator = option.as_ref().or(hints.as_ref().and_then(|hints| hints.accelerator.as_ref()));
        let mut machine = match (accelerator, named) {
            (Some(Accelerator { machine: Some(machine), .. }), _) => machine.clone(),
            (_, Some(name)) => machines::find(name.as_text()).map_err(|problem| problem.at(&name.origin))?,
            (Some(accelerator), None) => accelerator.usual_host()?,
            (None, None) => machines::find(default)?,
        };
        if let Some(name) = named {
            self.check_machine(name, &machine, runner, accelerator.is_some(), notes)?;
        } else if hints.is_none() || prime {
            let meaning = "The worker that Dataflow chooses; it may pick a newer family";
            notes.assume(PipelineOption::MachineType, &machine.machine.name, meaning);
        }
        if let Some(hints) = &hints {
            self.check_hints(hints.node, &machine, flexrs.is_some())?;
        }
        if let Some(hints) = hints.as_ref().filter(|hints| hints.ask_for_a_size()) {
            let selected = if accelerator.is_none() { self.auto_selected(hints, runner, notes)? } else { None };
            machine = selected.map_or_else(|| hints.fitted(&machine, true), Ok)?;
            if named.is_some() {
                notes.warn(format!(
                    "`resource_hints` override `machine_type`: the workers are {}",
                    machine.machine.name
                ));
            }
        }
        if let Some(accelerator) = accelerator {
            self.check_accelerator(accelerator, runner, flexrs.is_some(), notes)?;
        }
        let gpus = accelerator.map(|accelerator| accelerator.attached_to(&machine)).transpose()?;
        if let Some(platform) = platform {
            machine.offers(platform.as_text()).map_err(|problem| problem.at(&platform.origin))?;
            notes.warn(format!(
                "`min_cpu_platform` does not change the speed: {} has one published score",
                machine.family
            ));
        }
        let (least, most) = if accelerator.is_some() { PRIME_GPU_MEMORY } else { PRIME_MEMORY };
        let scales = self.scales_vertically(prime, notes) && machine.built_in_gpus.is_none();
        let vertical_scaling = scales.then(|| VerticalScaling {
            min_memory: hints.and_then(|hints| hints.min_ram).unwrap_or(least).min(machine.machine.memory),
            max_memory: most.max(machine.machine.memory),
        });
        Ok(Worker { machine, gpus, prime, vertical_scaling })
    }

    fn accelerator_option(&self, prime: bool) -> Checked<Option<Accelerator>> {
        let Some(node) = self.features.setting(WorkerAccelerator)? else { return Ok(None) };
        let asked = Accelerator::read(node.as_text(), &node)?;
        match (prime, &asked.machine) {
            (true, _) => Err(node
                .problem("Dataflow Prime refuses `worker_accelerator`")
                .help("give the hint `accelerator` in `resource_hints`")),
            (_, Some(_)) => Err(node
                .problem("only the hint `accelerator` takes a `machine_type`")
                .help("give it as an option of its own")),
            _ => Ok(Some(asked)),
        }
    }

    /// The machine that a step's hints ask for, where it is not just a larger one than the job's, and its GPUs.
    pub(crate) fn step_machine(
        &self,
        hints: Field,
        own: &Options,
        notes: &mut Notes,
    ) -> Checked<(Option<Machine>, Option<Gpus>)> {
        let (hints, runner) = (Hints::of_step(hints)?, self.runner(&mut Notes::default())?);
        let Some(accelerator) = &hints.accelerator else {
            let is_selected = hints.ask_for_a_size() && own.gpus.is_none();
            let selected = if is_selected { self.auto_selected(&hints, runner, notes)? } else { None };
            return Ok((selected.map(|it| it.machine), None));
        };
        self.check_accelerator(accelerator, runner, false, notes)?;
        let named = self.given.get(PipelineOption::MachineType).and_then(|name| machines::find(name.as_text()).ok());
        let host = accelerator.machine.clone().or(named.filter(|named| accelerator.fits(named)));
        let host = host.map_or_else(|| accelerator.usual_host(), Ok)?;
        let host = if hints.ask_for_a_size() { hints.fitted(&host, true)? } else { host };
        let gpus = accelerator.attached_to(&host)?;
        Ok((Some(host.machine), Some(gpus)))
    }

    fn check_machine(
        &self,
        name: &Node,
        machine: &MachineType,
        runner: Runner,
        has_accelerator: bool,
        notes: &mut Notes,
    ) -> Checked<()> {
        if let Some((kind, count)) = machine.built_in_gpus.filter(|_| !has_accelerator) {
            let help = format!("add `worker_accelerator = \"type:{kind};count:{count};install-nvidia-driver\"`");
            return Err(name
                .problem(format!("{} comes with GPUs, which the job must ask for", name.as_text()))
                .help(help));
        }
        if name.as_text().ends_with("-lssd") {
            notes.warn("the machine's local SSDs are neither used nor billed here: Dataflow lists no price for them");
        }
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
        self.check_hints(hints, machine, flexrs.is_some())?;
        let heeded = !self.streaming || (autoscales && self.features.on("enable_streaming_rightfitting").is_some());
        if !heeded {
            notes.warn(
                "steps' `resource_hints` are ignored: streaming needs autoscaling and `enable_streaming_rightfitting`",
            );
        }
        Ok(heeded)
    }
}
