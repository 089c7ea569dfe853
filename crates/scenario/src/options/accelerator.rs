//! GPUs, as `worker_accelerator` and the hint `accelerator` ask for them, and the machines that take them:
//! <https://cloud.google.com/dataflow/docs/gpu/use-gpus>.

use dfsim_core::{Bytes, Gpus};

use super::launch::Launch;
use super::runner::Runner;
use crate::error::{Checked, Problem};
use crate::features::ONE_PROCESS;
use crate::gpus::{self, GPUS};
use crate::machines::{self, MachineType, machines};
use crate::node::Node;
use crate::notes::Notes;
use crate::pipeline_option::PipelineOption::{AutoscalingAlgorithm, DiskSizeGb};
use crate::words::Algorithm;

const EXAMPLE: &str = "write it as in type:nvidia-l4;count:1;install-nvidia-driver";
/// The least that Dataflow advises.
pub const GPU_DISK_GB: u32 = 50;
/// Assumed: the machine that Dataflow chooses for a GPU that attaches to N1.
const N1_HOST: &str = "n1-standard-4";

pub(super) struct Accelerator {
    /// Where it was written.
    pub(super) node: Node,
    pub(super) gpus: Gpus,
    /// Only a hint may name one.
    pub(super) machine: Option<MachineType>,
    pub(super) flex_start: bool,
}

/// The machine that so many GPUs of a type get where none is named.
pub fn gpu_host(kind: &str, count: u32) -> Option<&'static MachineType> {
    let (kind, _) = gpus::find(kind).ok()?;
    machines().iter().find(|it| (it.built_in_gpus.is_some() || it.machine.name == N1_HOST) && takes(it, kind, count))
}

fn takes(host: &MachineType, kind: &'static str, count: u32) -> bool {
    let vcpus = GPUS[kind].on_n1.iter().find(|(gpus, _)| *gpus == count).map_or(0, |&(_, vcpus)| vcpus);
    let attaches = host.machine.vcpus <= vcpus && host.machine.memory <= Bytes::GIB * (6.5 * f64::from(vcpus));
    host.built_in_gpus == Some((kind, count)) || host.family == "n1" && !host.is_shared_core() && attaches
}

impl Accelerator {
    pub(super) fn read(text: &str, node: &Node) -> Checked<Self> {
        let refuse = |why: String| Err(node.problem(why).help(EXAMPLE));
        let text = text.trim().trim_matches(['"', '\'']).to_lowercase();
        let parts = text.split(';').map(str::trim).filter(|part| !part.is_empty());
        let parts: Vec<_> = parts.map(|part| part.split_once(':').unwrap_or((part, ""))).collect();
        let Some((("type", kind), rest)) = parts.split_first() else {
            return refuse("an accelerator starts with its `type`".into());
        };
        let (kind, found) = gpus::find(kind).map_err(|problem| problem.at(&node.origin))?;
        let count = rest.first().filter(|(key, _)| *key == "count").and_then(|(_, count)| count.trim().parse().ok());
        let Some(count) = count else { return refuse("an accelerator's `count` comes after its `type`".into()) };
        let gpus = Gpus { kind, count, memory: Bytes(found.gb * 1e9), mps: false };
        let (mut read, mut has_driver) = (Self { node: node.clone(), gpus, machine: None, flex_start: false }, false);
        for &part in &rest[1..] {
            match part {
                ("install-nvidia-driver", "" | "default" | "latest") => has_driver = true,
                ("install-nvidia-driver", version) => {
                    return refuse(format!("Dataflow installs the driver `default` or `latest`, and not `{version}`"));
                }
                ("use_nvidia_mps", "") => read.gpus.mps = true,
                ("provisioning_model", "flex_start") => read.flex_start = true,
                ("machine_type", name) => {
                    read.machine = Some(machines::find(name.trim()).map_err(|it| it.at(&node.origin))?)
                }
                (other, _) => return refuse(format!("`{other}` is no part of an accelerator that dfsim knows")),
            }
        }
        if has_driver { Ok(read) } else { refuse("without `install-nvidia-driver`, no code can use the GPUs".into()) }
    }

    pub(super) fn fits(&self, host: &MachineType) -> bool {
        takes(host, self.gpus.kind, self.gpus.count)
    }

    pub(super) fn usual_host(&self) -> Checked<MachineType> {
        gpu_host(self.gpus.kind, self.gpus.count).cloned().ok_or_else(|| self.mismatch("no machine takes"))
    }

    pub(super) fn attached_to(&self, host: &MachineType) -> Checked<Gpus> {
        if self.fits(host) {
            Ok(self.gpus)
        } else {
            Err(self.mismatch(&format!("{} does not take", host.machine.name)))
        }
    }

    fn mismatch(&self, opening: &str) -> Problem {
        let Gpus { kind, count, .. } = self.gpus;
        let on_n1 = GPUS[kind].on_n1.iter().map(|(gpus, vcpus)| format!("{gpus} on N1 up to {vcpus} vCPUs"));
        let built_in = machines().iter().filter_map(|it| {
            it.built_in_gpus.filter(|(own, _)| *own == kind).map(|(_, gpus)| format!("{gpus} on {}", it.machine.name))
        });
        let pairings: Vec<_> = on_n1.chain(built_in).collect();
        self.node
            .problem(format!("{opening} {count} × {kind}"))
            .help(format!("Dataflow offers {}", pairings.join(", ")))
    }
}

impl Launch<'_> {
    pub(super) fn check_accelerator(
        &self,
        asked: &Accelerator,
        runner: Runner,
        flexrs: bool,
        notes: &mut Notes,
    ) -> Checked<()> {
        let (Gpus { kind, count, mps, .. }, node) = (asked.gpus, &asked.node);
        self.needs_sdk(GPUS[kind].least_sdk, kind, node)?;
        let is_fixed = self.given.stated(AutoscalingAlgorithm) == Some(Algorithm::None);
        let refusals = [
            (!runner.v2, "GPUs need Runner v2", "add `use_runner_v2` to `experiments`"),
            (flexrs, "GPUs do not go with FlexRS", "take one of them out"),
            (mps && count > 1, "`use_nvidia_mps` needs one GPU a worker", "take it out, or set `count:1`"),
            (
                mps && self.features.on("enable_prime").is_some(),
                "`use_nvidia_mps` does not go with Prime",
                "take one of them out",
            ),
            (
                mps && self.features.on(ONE_PROCESS[0]).is_some(),
                "`use_nvidia_mps` does not go with `no_use_multiple_sdk_containers`",
                "take one of them out",
            ),
            (
                asked.flex_start && (self.streaming || !is_fixed || self.step_hints.is_some()),
                "flex-start is for a batch job on a fixed pool, without right fitting",
                "take `provisioning_model` out, or change the job",
            ),
        ];
        if let Some((_, why, help)) = refusals.into_iter().find(|(is_refused, ..)| *is_refused) {
            return Err(node.problem(why).help(help));
        }
        if let Some(notice) = &GPUS[kind].notice {
            notes.warn(format!("Dataflow's support for {kind} {notice}"));
        }
        if count > 1 {
            notes.warn(format!(
                "the steps are taken to load their models on all {count} GPUs of a worker, and to use them evenly"
            ));
        }
        if asked.flex_start {
            notes.warn("flex-start may wait up to 1 h for its GPUs, and has prices of its own; the answer has neither");
        }
        if self.given.nonzero(DiskSizeGb).is_none_or(|gb| gb < GPU_DISK_GB) {
            notes.warn("a container for GPUs is large, so Dataflow advises a `disk_size_gb` of at least 50");
        }
        Ok(())
    }
}
