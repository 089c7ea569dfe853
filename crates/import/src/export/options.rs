//! A real run's pipeline options. Only those that the model uses are copied, so a pipeline's own, which may hold
//! secrets, never are.

use dfsim_core::{Bytes, Sdk};
use dfsim_scenario::PipelineOption::{self, *};
use dfsim_scenario::{Scenario, is_known_experiment, machines, option};
use indexmap::{IndexMap, IndexSet};

use super::job::displayed;
use super::json::Json;
use super::messages::leading_number;
use super::{Job, RealRun};
use crate::draft::{Draft, Value, Values};
use crate::write::write;

/// Written even where they are the defaults, since they are what users change. Each may depend on those before it.
const POOL: [PipelineOption; 5] = [MachineType, MaxNumWorkers, NumWorkers, AutoscalingAlgorithm, HarnessThreads];
const LISTS: [PipelineOption; 3] = [Experiments, ServiceOptions, ResourceHints];

/// Options as text. A later source replaces an earlier one.
#[derive(Default)]
struct Found {
    scalars: IndexMap<PipelineOption, String>,
    entries: IndexSet<(PipelineOption, String)>,
}

/// The options of the run that a scenario takes. Any other that matters is named in a warning.
pub(super) fn of(run: &RealRun, draft: &mut Draft) -> Values {
    let mut found = Found::default();
    run.launches.iter().flat_map(|launch| &launch.options).for_each(|(name, value)| found.put(name, value));
    found.read_messages(run);
    if let Some(job) = &run.job {
        found.read_job(job);
    }
    found.read_metrics(run);
    if let Some((start, most)) = found.number(NumWorkers).zip(found.number(MaxNumWorkers)) {
        // A template's pool can be larger than the limit that it was launched with.
        let fixed = found.scalars.get(&AutoscalingAlgorithm).is_some_and(|algorithm| algorithm == "NONE");
        found
            .put(if fixed { MaxNumWorkers } else { NumWorkers }, if fixed { start.max(most) } else { start.min(most) });
    }
    let mut options = found.accepted(draft);
    region(run).inspect(|region| options.state("region", *region));
    if options.get(MachineType.name()).is_none()
        && let Some(machine) = likeliest_machine(run, draft.streaming)
    {
        options.guess(MachineType.name(), &*machine, "a machine with the memory per vCPU that the job was billed for");
    }
    options
}

/// Where its workers ran.
fn region<'a>(run: &'a RealRun) -> Option<&'a str> {
    let zone = run
        .messages
        .after("Worker configuration: ")
        .find_map(|text| text.trim_end_matches('.').split_once(" in "))
        .map(|(_, zone)| zone);
    let described = ["environment.workerZone", "environment.workerRegion", "location"]
        .map(|path| run.job.as_ref().map(|job| job.get(path).text()));
    let launched = ["worker_zone", "zone", "worker_region", "region"].map(|wanted| {
        run.launches
            .iter()
            .flat_map(|launch| &launch.options)
            .find(|(name, _)| *name == wanted)
            .map(|(_, place)| place.as_str())
    });
    let is_a_place =
        |place: &&str| place.contains('-') && place.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    let place = [zone, run.messages.region.as_deref()]
        .into_iter()
        .chain(described)
        .chain(launched)
        .flatten()
        .find(is_a_place)?;
    Some(place.rsplit_once('-').filter(|(_, zone)| zone.len() == 1).map_or(place, |(region, _)| region))
}

/// The same, of options given as a JSON object.
pub(crate) fn stated(options: Json, draft: &mut Draft) -> Values {
    let mut found = Found::default();
    options.entries().for_each(|(name, value)| found.put_json(name, value));
    found.accepted(draft)
}

impl Found {
    fn put(&mut self, name: impl AsRef<str>, value: impl ToString) {
        let value = value.to_string();
        match option(name.as_ref()).and_then(|(name, _)| PipelineOption::named(name)) {
            Some(name) if LISTS.contains(&name) => {
                let entries =
                    value.trim_matches(['[', ']']).split(',').map(|entry| entry.trim_matches([' ', '\'', '"']));
                self.entries.extend(entries.map(|entry| (name, entry.into())));
            }
            // The SDKs send these for an option that is not set.
            _ if ["", "0", "false", "False", "UNSPECIFIED", "FLEXRS_UNSPECIFIED", "UNKNOWN"].contains(&&*value) => {}
            Some(name) if name != Streaming => drop(self.scalars.insert(name, value)),
            _ => {}
        }
    }

    fn put_any(&mut self, name: impl AsRef<str>, values: impl IntoIterator<Item = impl ToString>) {
        values.into_iter().for_each(|value| self.put(&name, value));
    }

    fn put_json(&mut self, name: impl AsRef<str>, value: Json) {
        self.put_any(name, value.list().chain([value]).filter_map(Json::scalar));
    }

    fn number(&self, name: PipelineOption) -> Option<f64> {
        self.scalars.get(&name)?.parse().ok()
    }

    fn read_messages(&mut self, run: &RealRun) {
        let first = |words| run.messages.after(words).next();
        self.put_any(MachineType, first("Worker configuration: ").and_then(|text| text.split(' ').next()));
        let start = ["Starting a pool of ", "Starting "].into_iter().flat_map(|words| run.messages.after(words));
        self.put_any(NumWorkers, start.filter(|text| text.contains(" worker")).find_map(leading_number));
        let most = first("The number of workers will be between ").and_then(|text| text.split_once(" and "));
        self.put_any(MaxNumWorkers, most.and_then(|(_, most)| leading_number(most)));
    }

    fn read_job(&mut self, job: &Job) {
        for (name, value) in job.get("environment.sdkPipelineOptions.options").entries() {
            self.put_json(name, value);
        }
        for item in job.get("pipelineDescription.displayData").list() {
            self.put_any(item.get("key").text(), displayed(item));
        }
        for (name, path) in [
            (Experiments, "environment.experiments"),
            (ServiceOptions, "environment.serviceOptions"),
            (FlexrsGoal, "environment.flexResourceSchedulingGoal"),
        ] {
            self.put_json(name, job.get(path));
        }
        if let Some(pool) = job.pool() {
            for name in ["machineType", "numWorkers", "diskSizeGb", "diskType"] {
                self.put_json(name, pool.get(name));
            }
            self.put_json(HarnessThreads, pool.get("numThreadsPerWorker"));
            self.put_json(MaxNumWorkers, pool.get("autoscalingSettings.maxNumWorkers"));
            let algorithm =
                pool.get("autoscalingSettings.algorithm").text().trim_start_matches("AUTOSCALING_ALGORITHM_");
            self.put(AutoscalingAlgorithm, algorithm.replace("BASIC", "THROUGHPUT_BASED"));
        }
        job.get("runtimeUpdatableParams").entries().for_each(|(name, value)| self.put_json(name, value));
        // Of a disk type's address, only its last part is needed; the rest names the project.
        if let Some(disk) = self.scalars.get_mut(&WorkerDiskType) {
            *disk = disk.rsplit('/').next().unwrap_or_default().into();
        }

        if job.get("environment.shuffleMode").text() == "VM_BASED" && !job.is_streaming() {
            self.put(Experiments, "shuffle_mode=appliance");
        }
        if job.get("environment.streamingMode").text().ends_with("AT_LEAST_ONCE") {
            self.put(ServiceOptions, "streaming_mode_at_least_once");
        }
        if job.get("environment.useStreamingEngineResourceBasedBilling").is_true() {
            self.put(EnableStreamingEngine, true);
            self.put(ServiceOptions, "enable_streaming_engine_resource_based_billing");
        }
        let worker = job.get("environment.version.job_type").text();
        if job.sdk() == Some(Sdk::Java) && !worker.is_empty() {
            match (job.is_streaming(), worker.starts_with("FNAPI")) {
                (true, true) => self.put(Experiments, "use_runner_v2"),
                (false, false) => self.put(Experiments, "disable_runner_v2"),
                _ => {}
            }
        }
    }

    fn read_metrics(&mut self, run: &RealRun) {
        let Some(metrics) = &run.metrics else { return };
        self.put(EnableStreamingEngine, metrics.total("TotalStreamingDataProcessed").is_some());
        let vcpus = self.scalars.get(&MachineType).and_then(|name| dfsim_scenario::machine(name).ok());
        let Some(vcpus) = vcpus.map(|machine| f64::from(machine.machine.vcpus)) else { return };
        if self.number(NumWorkers).is_none() {
            self.put_any(NumWorkers, metrics.total("CurrentVcpuCount").map(|now| (now / vcpus).round()));
        }
        // The stated size of a batch job's disks need not be the one that is billed.
        let disk = metrics.total("TotalPdUsage").or(metrics.total("TotalSsdUsage"));
        let is_batch = run.job.as_ref().is_some_and(|job| !job.is_streaming());
        if let Some((disk, paid)) = disk.zip(metrics.total("TotalVcpuTime")).filter(|_| is_batch) {
            self.put(DiskSizeGb, (disk * vcpus / paid).round());
        }
    }

    /// Tries each option on an empty job, so that none keeps the scenario from running.
    fn accepted(mut self, draft: &mut Draft) -> Values {
        let mut trial =
            Draft { streaming: draft.streaming, sdk: draft.sdk, job: draft.job.clone(), ..Draft::default() };
        trial.steps = super::placeholder_steps();
        crate::guess::fill(&mut trial, 1.0);
        let job = |trial: &Draft| Scenario::parse(&write(trial).0, "", ".").and_then(|scenario| scenario.job()).ok();
        let mut before = job(&trial);
        let mut offer = |option: PipelineOption, entry: Option<&str>, text: &str, always: bool| {
            let name = option.name();
            let earlier = trial.options.clone();
            let value = match (entry, earlier.get(name)) {
                (None, _) => typed(text),
                (Some(_), Some(Value::List(items))) => Value::List([items, &[text.into()][..]].concat()),
                (Some(_), _) => Value::List(vec![text.into()]),
            };
            trial.options.state(name, value);
            match job(&trial) {
                None => {
                    let name = entry.unwrap_or(name);
                    draft.warnings.push(format!("The job's `{name}` is left out, since dfsim cannot simulate it."));
                    trial.options = earlier;
                }
                after if after == before && !always => trial.options = earlier,
                after => before = after,
            }
        };

        if let Some(on) = self.scalars.shift_remove(&EnableStreamingEngine) {
            offer(EnableStreamingEngine, None, &on, false);
        }
        for (list, entry) in &self.entries {
            let (name, value) = entry.split_once('=').unwrap_or((entry, ""));
            // Most of a job's experiments are the service's own switches.
            if is_known_experiment(name) || ["min_ram", "minRam", "cpu_count", "accelerator"].contains(&name) {
                let plain = value.chars().all(|c| c.is_ascii_alphanumeric() || " ._-:;".contains(c));
                offer(*list, Some(name), if plain { entry } else { name }, true);
            }
        }
        self.scalars.sort_by_cached_key(|name, _| POOL.iter().position(|it| it == name).unwrap_or(POOL.len()));
        self.scalars.iter().for_each(|(name, value)| offer(*name, None, value, POOL.contains(name)));
        trial.options
    }
}

fn typed(text: &str) -> Value {
    match text.parse::<f64>() {
        Ok(number) if number.fract() == 0.0 => Value::Count(number),
        Ok(number) if number.is_finite() => Value::Number(number),
        _ if text.eq_ignore_ascii_case("true") => true.into(),
        _ => text.into(),
    }
}

/// The totals give the machine's shape, but neither its family nor its size.
fn likeliest_machine(run: &RealRun, streaming: bool) -> Option<String> {
    let metrics = run.metrics.as_ref()?;
    let per_vcpu = Bytes::MIB * (metrics.total("TotalMemoryUsage")? / metrics.total("TotalVcpuTime")?);
    let fitting = machines()
        .iter()
        .filter(|it| !it.is_shared_core() && it.built_in_gpus.is_none())
        .filter(|it| (it.machine.memory / f64::from(it.machine.vcpus) / per_vcpu - 1.0).abs() < 0.03);
    let usual = if streaming { 2 } else { 1 };
    fitting.min_by_key(|it| it.machine.vcpus.abs_diff(usual)).map(|it| it.machine.name.clone())
}
