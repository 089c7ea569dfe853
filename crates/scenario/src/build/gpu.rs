//! What each step asks of a GPU, or of the CPU where its workers have none.

use dfsim_core::{GpuWork, Job, Seconds, Step};

use crate::cost::cost;
use crate::error::Checked;
use crate::field::Field;
use crate::gpus;
use crate::notes::Notes;

/// `written` are the job's steps as the file has them.
pub(super) fn place(job: &mut Job, written: &[Field], table: Field, notes: &mut Notes) -> Checked<()> {
    let measured =
        table.get("measured_on_gpu").map(|name| gpus::find(name.as_text()).map_err(|it| it.at(&name.origin)));
    let (measured, own) = (measured.transpose()?.map(|(kind, _)| kind), job.options.gpus);
    let first = job.gpus();
    for (step, &node) in job.steps.iter_mut().zip(written).filter(|(_, node)| super::step::is_enabled(**node)) {
        let gpus = step.hints.gpus.or(own);
        if let Some((gpus, first)) = gpus.zip(first).filter(|(gpus, first)| gpus.kind != first.kind) {
            let problem =
                node.child("resource_hints").problem(format!("the job asks for both {} and {}", first.kind, gpus.kind));
            return Err(problem.help("dfsim knows no ratio between GPU types, so a scenario has one"));
        }
        let Some((stated, work)) = work(node)? else { continue };
        let Some(gpus) = gpus else {
            // It would have the other's GPUs if the two fuse, and none if not.
            if first.is_some() {
                let why = format!("step `{}` uses a GPU, and only other steps ask for one", step.name);
                return Err(stated.key_problem(why).help("give it the hint `accelerator` too"));
            }
            move_to_cpu(step, work, node, stated)?;
            continue;
        };
        match measured {
            _ if work.per_element.mean + work.per_batch == Seconds::ZERO => {
                notes.warn(format!("step \"{}\" has no `gpu` or `batch_gpu` time, so its GPU work is free", step.name));
            }
            None => {
                let problem = stated.key_problem("a GPU time needs `measured_on_gpu` in [job]");
                return Err(problem.help(format!(
                    "name the type that it was measured on, as in `measured_on_gpu = \"{}\"`",
                    gpus.kind
                )));
            }
            Some(measured) if measured != gpus.kind => {
                let why = format!("the GPU times were measured on {measured}, and the workers have {}", gpus.kind);
                let help = "dfsim knows no ratio between GPU types: state the times on that type, and name it here";
                return Err(table.child("measured_on_gpu").problem(why).help(help));
            }
            Some(_) => {}
        }
        if gpus.mps && work.share > 0.5 {
            notes.warn(format!(
                "`use_nvidia_mps` gains nothing unless the `gpu_share` of step \"{}\" is a half or less",
                step.name
            ));
        }
        step.gpu = Some(work);
    }
    if first.is_some() && job.steps.iter().all(|step| step.gpu.is_none()) {
        notes.warn("the GPUs are billed, but no step states its `gpu` or `batch_gpu` time, so they do nothing");
    }
    Ok(())
}

/// With the first key that states it.
fn work(step: Field) -> Checked<Option<(Field, GpuWork)>> {
    let memory = step.child("memory");
    let sizes = || memory.get("gpu_per_process").or(memory.get("gpu_per_instance"));
    let time = step.get("gpu").or(step.get("batch_gpu"));
    if time.is_none() {
        step.refuse_without(&["gpu_share", "cpu_without_gpu"], "gpu")?;
    }
    let Some(stated) = time.or_else(sizes) else { return Ok(None) };
    let work = GpuWork {
        per_element: cost(step.child("gpu"))?,
        per_batch: step.value("batch_gpu"),
        share: step.value("gpu_share"),
        per_process: memory.value("gpu_per_process"),
        per_instance: memory.value("gpu_per_instance"),
    };
    Ok(Some((stated, work)))
}

/// The model then lives in the VM's own memory.
fn move_to_cpu(step: &mut Step, work: GpuWork, node: Field, stated: Field) -> Checked<()> {
    step.cpu.mean += node.stated("cpu_without_gpu").ok_or_else(|| {
        let problem = stated.key_problem(format!("step `{}` uses a GPU, and its workers have none", step.name));
        problem.help(
            "add `worker_accelerator` to [options] or the hint `accelerator` to the step, or state `cpu_without_gpu`",
        )
    })?;
    step.memory.per_process += work.per_process;
    step.memory.per_instance += work.per_instance;
    Ok(())
}
