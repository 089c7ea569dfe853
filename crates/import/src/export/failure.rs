//! How a job died, from its error or its logs, and the guesses under which the scenario dies the same way.

use std::sync::LazyLock;

use dfsim_core::{Bytes, Cause, Run, Sdk};
use dfsim_scenario::{PipelineOption, machines};
use regex::Regex;

use crate::draft::{Draft, Kind, Step, StepIndex, Value};
use crate::matching::{Simulated, simulate};

static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        r"Killed process \d+ \((?<process>[^)]*)\).*?anon-rss:(?<rss>\d+)kB",
        r"Memory is used/total/max = (?<used>\d+)/\d+/(?<heap>\d+) MB.*?gc thrashing=true",
        r"(?<jvm>java\.lang\.OutOfMemoryError|measured GC thrashing|failed with out-of-memory)",
        r"(?<gpu>CUDA out of memory|CUDA_ERROR_OUT_OF_MEMORY|OOM when allocating tensor|CUDA error: out of memory)",
        r"(?<memory>\bMemoryError|Out of memory|lost contact with the service|oom-kill)",
        r"(?<disk>No space left on device)",
        r"hot key (?:'.*?' )?was detected in step '(?<hot>[^']+)'",
        r"Quota summary \(required/available\): (?<quota>[^\n]*?)(?:\.\s|\.?$|\n)",
        r"Causes: S\d+:(?<stage>[^\n]+?) failed\.",
        r"(?<attempts>work item (?:has failed|was attempted) 4 times)",
        r"(?<failed>Workflow failed|JOB_STATE_FAILED)",
    ];
    Regex::new(&signs.join("|")).expect("they are valid")
});

/// A hot key's share of the values, which no message gives.
const HOT_SHARE: f64 = 0.3;

#[derive(Clone, Default)]
pub(super) struct Failure {
    /// The largest process that the kernel killed, or the heap in use when a JVM gave up.
    process: Option<Bytes>,
    heap_limit: Option<Bytes>,
    pub(super) sdk: Option<Sdk>,
    out_of_memory: bool,
    out_of_gpu_memory: bool,
    disk_full: bool,
    four_attempts: bool,
    pub(super) has_failed: bool,
    hot_steps: Vec<String>,
    /// What was required and available of each resource that was short.
    quotas: Vec<(f64, f64, String)>,
    /// The transforms of the stage that failed.
    pub(super) stage: Option<String>,
}

impl Failure {
    pub(super) fn read(&mut self, text: &str) {
        for sign in SIGNS.captures_iter(text) {
            let (has, text) = (|name| sign.name(name).is_some(), |name| sign.name(name).map(|it| it.as_str()));
            let size = |name, unit: Bytes| Some(unit * text(name)?.parse::<f64>().ok()?);
            let quota = |entry: &str| {
                let ((required, available), name) =
                    entry.trim().split_once(' ').and_then(|(both, name)| Some((both.split_once('/')?, name)))?;
                Some((required.parse().ok()?, available.parse().ok()?, name.to_owned()))
                    .filter(|it: &(f64, f64, _)| it.0 > it.1)
            };
            let is_java = has("heap") || has("jvm") || text("process") == Some("java");
            let is_python = text("process").is_some_and(|name| name.starts_with("python"));
            let one = Self {
                process: size("rss", Bytes(1024.0)).or(size("used", Bytes::MIB)),
                heap_limit: size("heap", Bytes::MIB),
                sdk: is_java.then_some(Sdk::Java).or(is_python.then_some(Sdk::Python)),
                out_of_memory: ["rss", "used", "jvm", "memory"].into_iter().any(has),
                out_of_gpu_memory: has("gpu"),
                disk_full: has("disk"),
                four_attempts: has("attempts"),
                has_failed: has("failed") || has("attempts") || has("stage"),
                hot_steps: Vec::from_iter(text("hot").map(str::to_owned)),
                quotas: text("quota").unwrap_or_default().split(',').filter_map(quota).collect(),
                stage: text("stage").map(str::to_owned),
            };
            *self = std::mem::take(self).and(one);
        }
    }

    pub(super) fn and(mut self, more: Self) -> Self {
        let new: Vec<_> = more.hot_steps.into_iter().filter(|step| !self.hot_steps.contains(step)).collect();
        self.hot_steps.extend(new);
        Self {
            process: self.process.into_iter().chain(more.process).reduce(Bytes::max),
            heap_limit: self.heap_limit.or(more.heap_limit),
            sdk: self.sdk.or(more.sdk),
            out_of_memory: self.out_of_memory || more.out_of_memory,
            out_of_gpu_memory: self.out_of_gpu_memory || more.out_of_gpu_memory,
            disk_full: self.disk_full || more.disk_full,
            four_attempts: self.four_attempts || more.four_attempts,
            has_failed: self.has_failed || more.has_failed,
            quotas: if self.quotas.is_empty() { more.quotas } else { self.quotas },
            stage: self.stage.or(more.stage),
            hot_steps: self.hot_steps,
        }
    }

    pub(super) fn is_told(&self) -> bool {
        self.out_of_memory
            || self.out_of_gpu_memory
            || self.disk_full
            || self.four_attempts
            || !self.hot_steps.is_empty()
            || !self.quotas.is_empty()
    }

    /// What follows from the messages without a simulation.
    pub(super) fn describe(&self, draft: &mut Draft) {
        self.hot_steps.iter().for_each(|step| add_hot_key(step, draft));
        for (required, available, name) in &self.quotas {
            draft
                .warnings
                .push(format!("The job failed for a quota: it needed {required} {name}, and {available} were free."));
            if name == "CPUs" {
                draft.warnings.push(
                    "`dfsim plan` finds the pools that fit it, once the scenario has the job's real size.".into(),
                );
                draft.target.state("max_vcpus", Value::Count(available.max(1.0)));
            }
        }
        // The VM was large enough to hold what was measured in it.
        let Some(least) = self.heap_limit.map(|heap| heap / 0.75).or(self.process) else { return };
        let standard = machines().iter().filter(|it| it.machine.name.starts_with("n1-standard-"));
        let found = standard.filter(|it| it.machine.memory > least).min_by_key(|it| it.machine.vcpus);
        found.inspect(|it| {
            draft.options.guess(
                PipelineOption::MachineType.name(),
                &*it.machine.name,
                "the job's own; add its launch command",
            )
        });
    }

    /// Makes one guess just large enough for the job to die as it did.
    pub(super) fn reproduce(&self, draft: &mut Draft, run: &mut Simulated) {
        let (key, start, step, advice, causes): (_, _, _, _, &[_]) = match self.process {
            _ if self.out_of_gpu_memory && !run.as_ref().is_ok_and(|run| run.gpu.is_some()) => {
                return draft.warnings.push(
                    "The job failed for lack of GPU memory. Add its launch command, which names the GPUs.".into(),
                );
            }
            _ if self.out_of_gpu_memory => {
                ("memory.gpu_per_process", 2e8, 1.07, "just enough to die of", &[Cause::OutOfGpuMemory])
            }
            _ if self.out_of_memory => {
                let advice = if self.process.is_some() {
                    "at least what the process held when it died"
                } else {
                    "just enough to die of"
                };
                (
                    "memory.per_process",
                    self.process.map_or(2e8, |size| size.0),
                    1.07,
                    advice,
                    &[Cause::OutOfMemory, Cause::GcThrashing],
                )
            }
            _ if self.disk_full => ("scratch", 1e9, 1.2, "just enough to fill the disk", &[Cause::DiskFull]),
            _ if self.four_attempts => {
                ("failure_rate", 1e-4, 1.2, "an element that throws each time", &[Cause::WorkItemFailed])
            }
            _ => {
                let why = "The job failed, and the files do not say why. Add the errors from its workers' logs.";
                return draft.warnings.extend((self.has_failed && self.quotas.is_empty()).then(|| why.into()));
            }
        };
        let place = self.culprit(&draft.steps);
        let stated = draft.steps[place].values.number(key).unwrap_or(0.0);
        let dies = |run: &Run| run.failure.as_ref().is_some_and(|it| causes.contains(&it.cause));
        for amount in std::iter::successors(Some(start.max(stated)), |amount| Some(amount * step)).take(130) {
            let value =
                if key == "failure_rate" { Value::Number(amount.min(1.0)) } else { Bytes(amount * 1.001).into() };
            draft.steps[place].values.remove(key);
            draft.steps[place].values.guess(key, value, advice);
            *run = simulate(draft);
            if run.as_ref().ok().is_none_or(dies) {
                break;
            }
        }
        let name = &draft.steps[place].name;
        draft.warnings.push(match key {
            "memory.per_process" => format!(
                "The job ran out of memory, or lost workers as such jobs do. The files do not show which step or scope held it, so it is \
                 put in {name:?}, and is a lower bound. `dfsim explain` gives a size that is safe for any scope."
            ),
            "memory.gpu_per_process" => format!("The job ran out of GPU memory. That is put in {name:?}, and is a lower bound."),
            "scratch" => format!("The job failed on a full disk. The files do not show what filled it, so that is put in {name:?}."),
            _ => format!(
                "The job failed because a work item failed 4 times, which is taken to be an exception in {name:?}. If its workers' \
                 logs show a lack of memory, import those too."
            ),
        });
    }

    /// The user's step in the stage that failed, and one with a model before others.
    fn culprit(&self, steps: &[Step]) -> usize {
        let index = StepIndex::new(steps);
        let failed: Vec<_> =
            self.stage.iter().flat_map(|stage| stage.split('+')).filter_map(|part| index.find(part)).collect();
        let rank = |&at: &usize| {
            let has_code = matches!(steps[at].kind, Kind::Map | Kind::Stateful);
            (
                has_code,
                failed.contains(&at),
                steps[at].values.get("memory.per_process").is_some(),
                std::cmp::Reverse(at),
            )
        };
        (0..steps.len()).max_by_key(rank).expect("a draft has steps")
    }
}

fn add_hot_key(name: &str, draft: &mut Draft) {
    let is_keyed =
        |step: &Step| matches!(step.kind, Kind::GroupByKey | Kind::Combine | Kind::Stateful | Kind::GroupIntoBatches);
    // The message may name a step that is fused behind the grouping.
    let upstream =
        std::iter::successors(StepIndex::new(&draft.steps).find(name), |&at| draft.steps[at].inputs.first().copied());
    let found = upstream.chain(0..draft.steps.len()).find(|&at| is_keyed(&draft.steps[at]));
    let place = found.unwrap_or_else(|| {
        let mut step = Step {
            name: crate::names::short(name),
            kind: Kind::GroupByKey,
            inputs: vec![draft.steps.len() - 1],
            ..Step::default()
        };
        step.values.guess("cpu", dfsim_core::Seconds(100e-6), "for each value");
        step.has_guessed_input = true;
        if draft.steps.iter().any(|other| other.name == step.name) {
            step.name += " (its grouping)";
        }
        draft.steps.push(step);
        draft.steps.len() - 1
    });
    let step = &mut draft.steps[place];
    step.values.guess("keys.hot", Value::List(vec![Value::Number(HOT_SHARE)]), "the hot key's share of the values");
    draft.warnings.push(format!(
        "Dataflow saw a hot key in {:?}, and does not say how hot. Count it, and correct `keys.hot`.",
        step.name
    ));
}
