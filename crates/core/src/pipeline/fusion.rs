//! Fusion, as <https://cloud.google.com/dataflow/docs/pipeline-lifecycle> describes it. A step joins the stages of its
//! inputs, except across a shuffle, a change of SDK, or a side input that depends on the stage. A Flatten is unzipped:
//! what follows it is copied into each producer's stage. Siblings that read one shuffle fuse too.

use super::Pipeline;
use super::keys::KeySpread;
use super::side_input::{self, STREAMING_ENGINE_LIMIT, SideData};
use super::splitting::{split_elements, split_files, split_keys, target_values};
use super::stage::{Resident, Stage};
use super::state;
use super::task::{Action, Amount, Channel, Flow, Task};
use crate::ids::{Id, PoolId, StageId};
use crate::random::Seed;
use crate::{Bytes, Job, Kind, Late, LoadedFiles, Mode, Origin, Refusal, Seconds, Step};

const MOST_ELEMENTS: f64 = 1e20;

/// A PCollection: where its elements are made, and what they are like.
#[derive(Clone, Default)]
pub(super) struct Collection {
    /// Stages, each once, and the flow of the collection within each.
    pub parts: Vec<(StageId, Flow)>,
    pub size: Bytes,
    /// Original records in each element: above 1 once they are grouped into batches.
    pub rows: f64,
    /// The event time that it covers.
    pub span: Seconds,
    /// The shares of it that arrive behind the watermark.
    pub late: Vec<Late>,
}

pub(super) struct Fuser<'a> {
    pub job: &'a Job,
    pub stages: Vec<Stage>,
    pub outputs: Vec<Collection>,
    /// By stage: its workers' memory, where that is not the job's own machine's.
    memories: &'a [Bytes],
    /// The step being placed.
    pub step: usize,
}

impl Collection {
    pub(super) fn times(&self, factor: f64) -> Self {
        Self { parts: self.parts.iter().map(|&(stage, flow)| (stage, flow.times(factor))).collect(), ..self.clone() }
    }
}

pub(super) fn fuse(job: &Job) -> Result<Pipeline, Refusal> {
    let pipeline = fuse_for(job, &[])?;
    let memories: Vec<_> = pipeline.pools.iter().map(|hints| hints.machine(job).memory).collect();
    if memories.iter().all(|&memory| memory == job.options.machine.memory) {
        return Ok(pipeline);
    }
    // A cache's size follows its worker's memory, and that follows the hints of steps that are placed later.
    fuse_for(job, &pipeline.stages.iter().map(|stage| memories[stage.pool]).collect::<Vec<_>>())
}

fn fuse_for(job: &Job, memories: &[Bytes]) -> Result<Pipeline, Refusal> {
    let mut fuser = Fuser { job, stages: Vec::new(), outputs: Vec::new(), memories, step: 0 };
    let mut volumes = Vec::new();
    let mut is_read = vec![false; job.steps.len()];
    for step in &job.steps {
        step.inputs.iter().chain(step.side_inputs.iter().map(|side| &side.from)).for_each(|&from| is_read[from] = true);
    }
    for (index, step) in job.steps.iter().enumerate() {
        fuser.step = index;
        let input = fuser.flatten(step.inputs.iter().map(|&from| (from, 1.0)));
        let mut output = fuser.place(step, &input)?.times(step.fanout);
        output.size = step.element_size.unwrap_or(output.size);
        let elements = fuser.count(&output);
        if elements > MOST_ELEMENTS {
            return Err(fuser.refuse(format!("makes {elements:.1e} elements, and the limit is {MOST_ELEMENTS:e}")));
        }
        volumes.push((fuser.count(&input), elements));
        if step.reshuffle_after && is_read[index] {
            output = fuser.shuffle(&output, Origin::Reshuffle, None);
        }
        fuser.outputs.push(output);
    }
    let mut pools = Vec::new();
    for stage in &mut fuser.stages {
        let hints = stage.hints(job);
        stage.pool = PoolId::new(pools.iter().take_while(|&other| *other != hints).count());
        if stage.pool.index() == pools.len() {
            pools.push(hints);
        }
        stage.slow.sort_by(|a, b| a.0.total_cmp(&b.0));
        stage.needs.sort_unstable();
        stage.needs.dedup();
    }
    state::share_caches(&mut fuser.stages, job);
    pools.resize(pools.len().max(1), Default::default());
    Ok(Pipeline { stages: fuser.stages, volumes, pools })
}

impl Fuser<'_> {
    /// Puts the step in its stages, and returns what it emits before its fan-out.
    fn place(&mut self, step: &Step, input: &Collection) -> Result<Collection, Refusal> {
        let size = step.element_size.unwrap_or(Bytes::ZERO);
        let head =
            |stage, span| Collection { parts: vec![(stage, Flow::PER_VALUE)], size, rows: 1.0, span, late: Vec::new() };
        let placed = match &step.kind {
            Kind::Read(source) => {
                let origin = match source.splittable && source.reports_progress {
                    true => Origin::SplittableRead,
                    false => Origin::UnsplittableRead,
                };
                let stage = self.open(origin, true, source.elements, size);
                let pieces = split_files(source, size, self.stages[stage].sdk);
                self.stages[stage].input.bundles = pieces.iter().map(|run| run.count).sum();
                self.stages[stage].pieces = pieces;
                let channel = Channel::ReadFiles { compressed: source.compressed };
                self.add(stage, Flow::PER_VALUE, Action::Transfer { channel, size });
                head(stage, source.span)
            }
            Kind::Stream(stream) => {
                let Mode::Streaming { duration } = self.job.mode else {
                    return Err(self.refuse("is a stream, and the job is a batch job".into()));
                };
                let stage = self.open(Origin::Stream, false, stream.traffic.mean(Seconds::ZERO, duration), size);
                self.stages[stage].keys = stream.partitions.map(|count| KeySpread::even(count.into()));
                let channel = Channel::ReadStream { partitioned: stream.partitions.is_some() };
                self.add(stage, Flow::PER_VALUE, Action::Transfer { channel, size });
                Collection { late: stream.late.into_iter().collect(), ..head(stage, duration) }
            }
            Kind::GroupByKey { .. } | Kind::Combine { .. } | Kind::GroupIntoBatches { .. } => {
                return self.group(step, input);
            }
            Kind::Map { keys: Some(keys) } => {
                let keyed = self.shuffle(input, Origin::Keys, Some(KeySpread::new(keys)));
                self.keep_state(step, &keyed);
                keyed
            }
            Kind::Write { shards } => return self.write(step, input, *shards),
            Kind::Reshuffle => self.shuffle(input, Origin::Reshuffle, None),
            Kind::Map { .. } | Kind::Flatten => self.fusable(input),
        };
        self.process(&placed)?;
        Ok(placed)
    }

    /// The input where it is, or written out and read again if the step cannot fuse with it.
    pub(super) fn fusable(&mut self, input: &Collection) -> Collection {
        let step = &self.job.steps[self.step];
        let sides = step.side_inputs.iter().flat_map(|side| &self.outputs[side.from].parts);
        let mut upstream = std::collections::BTreeSet::new();
        let mut frontier: Vec<_> = sides.map(|&(stage, _)| stage).collect();
        while let Some(stage) = frontier.pop() {
            if upstream.insert(stage) {
                frontier.extend(&self.stages[stage].needs);
            }
        }
        // A Flatten has no code, so belongs to no SDK.
        let foreign = |stage: StageId| step.kind != Kind::Flatten && self.stages[stage].sdk != self.job.sdk_of(step);
        match input.parts.iter().any(|&(stage, _)| foreign(stage) || upstream.contains(&stage)) {
            true => self.shuffle(input, Origin::Reshuffle, None),
            false => input.clone(),
        }
    }

    /// Runs the step's own code on each part of `input`.
    pub(super) fn process(&mut self, input: &Collection) -> Result<(), Refusal> {
        let (job, step) = (self.job, &self.job.steps[self.step]);
        self.add_to_all(input, Action::Process { size: input.size, rows: input.rows });
        let mut resident = Resident {
            step: self.step,
            per_worker: step.memory.per_worker,
            per_process: step.memory.per_process,
            per_instance: step.memory.per_instance,
            process_setup: step.setup_per_process,
            instance_setup: step.setup_per_instance,
            copies: step.model_copies,
            gpu: step.gpu.map(|gpu| (gpu.per_process, gpu.per_instance)),
        };
        if let Some(LoadedFiles::Fuse { read }) = step.loads {
            resident.process_setup += read / job.model.storage_speed;
        }
        let sides = self.write_side_inputs(step, input)?;
        for &(stage, flow) in &input.parts {
            let mut resident = resident;
            if !sides.is_empty() {
                let memory = self.memories.get(stage.index()).copied().unwrap_or(job.options.machine.memory);
                self.add(stage, flow, side_input::place(&sides, job.sdk_of(step), memory, job, &mut resident));
            }
            if resident != (Resident { step: self.step, ..Resident::default() }) {
                self.stages[stage].residents.push(resident);
            }
        }
        self.scatter_slow_elements(step, input)
    }

    fn write_side_inputs(&mut self, step: &Step, input: &Collection) -> Result<Vec<SideData>, Refusal> {
        let mut sides = Vec::new();
        for side in &step.side_inputs {
            let from = self.outputs[side.from].clone();
            let data = SideData { view: side.view, elements: self.count(&from), element_size: from.size };
            if self.job.is_streaming() && self.job.options.service_shuffle && data.encoded() > STREAMING_ENGINE_LIMIT {
                return Err(self.refuse(format!(
                    "has a side input of {:.0} MB from \"{}\", and Streaming Engine allows 80 MB; \
                     load it in `setup` instead (`memory.per_process`), or join with it",
                    data.encoded() / Bytes::MB,
                    self.job.steps[side.from].name,
                )));
            }
            self.add_to_all(
                &from,
                Action::Transfer { channel: Channel::WriteFiles { compressed: false }, size: from.size },
            );
            for &(stage, _) in &input.parts {
                self.stages[stage].needs.extend(from.parts.iter().map(|&(producer, _)| producer));
            }
            sides.push(data);
        }
        Ok(sides)
    }

    fn scatter_slow_elements(&mut self, step: &Step, input: &Collection) -> Result<(), Refusal> {
        if !step.slow_elements.is_empty() && !self.bounded(input) {
            return Err(self.refuse(
                "has `slow_elements` on a stream, which has no end to count them in; \
                                    give its `cpu` a `p50` and `p99` instead"
                    .into(),
            ));
        }
        let mut seed = Seed(self.job.seed).named(&step.name);
        let total = self.count(input);
        for slow in step.slow_elements.iter().flat_map(|slow| std::iter::repeat_n(slow.cpu, slow.count as usize)) {
            seed = seed.nth(0);
            let mut at = seed.uniform() * total;
            for &(stage, flow) in &input.parts {
                let stage = &mut self.stages[stage];
                let here = flow.of(stage.input);
                if at < here {
                    stage.slow.push((at / here, self.job.stated_work(slow)));
                    break;
                }
                at -= here;
            }
        }
        Ok(())
    }

    /// Writes `input` to a shuffle, and starts the stage that reads it.
    pub(super) fn shuffle(&mut self, input: &Collection, origin: Origin, keys: Option<KeySpread>) -> Collection {
        self.add_to_all(input, Action::Transfer { channel: Channel::WriteShuffle, size: input.size });
        self.read_shuffle(input, origin, keys)
    }

    pub(super) fn read_shuffle(&mut self, input: &Collection, origin: Origin, keys: Option<KeySpread>) -> Collection {
        let output = self.follow(input, origin, keys);
        self.add_to_all(&output, Action::Transfer { channel: Channel::ReadShuffle, size: input.size });
        output
    }

    /// Starts a stage whose input is `input`.
    pub(super) fn follow(&mut self, input: &Collection, origin: Origin, keys: Option<KeySpread>) -> Collection {
        let values = self.count(input);
        let index = self.open(origin, self.bounded(input), values, input.size);
        input.parts.iter().for_each(|&(from, flow)| self.stages[from].feeds.push((index, flow)));
        let stage = &mut self.stages[index];
        stage.needs = input.parts.iter().map(|&(from, _)| from).collect();
        if stage.bounded {
            let target = (target_values(values, input.size, stage.sdk) * self.job.model.shuffle_split_size).max(1.0);
            stage.pieces = match &keys {
                Some(keys) => split_keys(keys, values, target, stage.seed),
                None => split_elements(values, target),
            };
            stage.input.bundles = stage.pieces.iter().map(|run| run.count).sum();
        }
        stage.input.keys = keys.as_ref().map_or(0.0, |keys| keys.present(values));
        stage.keys = keys;
        Collection { parts: vec![(index, Flow::PER_VALUE)], ..input.clone() }
    }

    fn open(&mut self, origin: Origin, bounded: bool, values: f64, element_size: Bytes) -> StageId {
        let step = &self.job.steps[self.step];
        let earlier = self.stages.iter().rev().take_while(|stage| stage.origin_step == self.step).count();
        self.stages.push(Stage {
            origin,
            origin_step: self.step,
            sdk: self.job.sdk_of(step),
            seed: Seed(self.job.seed).named(&step.name).nth(earlier as u64 + 1),
            pool: PoolId::default(),
            bounded,
            // A stream's bundles depend on the pool. One a fetch is enough to say what reaches later steps.
            input: Amount { values, keys: 0.0, bundles: values.min(1.0 / self.job.model.fetch_period.0) },
            element_size,
            keys: None,
            windowing: None,
            state: None,
            filling: Seconds::ZERO,
            until_visible: Seconds::ZERO,
            pieces: Vec::new(),
            tasks: Vec::new(),
            residents: Vec::new(),
            slow: Vec::new(),
            needs: Vec::new(),
            feeds: Vec::new(),
        });
        StageId::new(self.stages.len() - 1)
    }

    /// The outputs of these steps as one collection, each taken so many times.
    pub(super) fn flatten(&self, inputs: impl Iterator<Item = (usize, f64)>) -> Collection {
        let mut flows = std::collections::BTreeMap::<StageId, Flow>::new();
        let (mut bytes, mut rows, mut weight, mut span) = (Bytes::ZERO, 0.0, 0.0, Seconds::ZERO);
        let mut late: Vec<Late> = Vec::new();
        for (from, times) in inputs {
            let input = &self.outputs[from];
            for &(stage, flow) in &input.parts {
                let sum = flows.entry(stage).or_default();
                *sum = sum.plus(flow, times);
            }
            // Even an empty collection says how large its elements would be.
            let count = (self.count(input) * times).max(1e-30);
            bytes += input.size * count;
            rows += input.rows * count;
            weight += count;
            for part in &input.late {
                match late.iter_mut().find(|sum| sum.by == part.by) {
                    Some(sum) => sum.share += part.share * count,
                    None => late.push(Late { share: part.share * count, ..*part }),
                }
            }
            span = span.max(input.span);
        }
        let weight = f64::max(weight, 1e-30);
        late.iter_mut().for_each(|part| part.share /= weight);
        Collection { parts: flows.into_iter().collect(), size: bytes / weight, rows: rows / weight, span, late }
    }

    /// Its elements; of a stream, those of one second, with no regard to bounded parts.
    pub(super) fn count(&self, collection: &Collection) -> f64 {
        let bounded = self.bounded(collection);
        let parts = collection.parts.iter().filter(|&&(stage, _)| self.stages[stage].bounded == bounded);
        parts.fold(0.0, |sum, &(stage, flow)| sum + flow.of(self.stages[stage].input))
    }

    pub(super) fn bounded(&self, collection: &Collection) -> bool {
        collection.parts.iter().all(|&(stage, _)| self.stages[stage].bounded)
    }

    fn add(&mut self, stage: StageId, flow: Flow, action: Action) {
        self.stages[stage].tasks.push(Task { step: self.step, flow, action });
    }

    pub(super) fn add_to_all(&mut self, collection: &Collection, action: Action) {
        collection.parts.iter().for_each(|&(stage, flow)| self.add(stage, flow, action.clone()));
    }

    fn refuse(&self, problem: String) -> Refusal {
        Refusal { step: Some(self.step), message: format!("step \"{}\" {problem}", self.job.steps[self.step].name) }
    }
}
