//! The profiler's figures, which are by transform as the runner ran them, and their sums by step.

use dfsim_core::Bytes;
use serde::Deserialize;

use crate::draft::{Kind, Step, StepIndex};

#[derive(Debug, Deserialize)]
pub(super) struct Sample {
    pub beam: String,
    /// The time of the reference workload.
    pub reference_s: f64,
    pub process_bytes: f64,
    pub options: serde_json::Value,
    transforms: Vec<Transform>,
    collections: Vec<Collection>,
    side_inputs: Vec<SideInput>,
    stored: Vec<Stored>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Transform {
    pub name: String,
    pub inputs: f64,
    pub outputs: Vec<Flow>,
    pub cpu: Time,
    pub wait: Time,
    pub gil: Option<f64>,
    pub bundle_s: f64,
    pub side_input_bytes: f64,
    /// The first DoFn instance, and a second where one was made.
    pub instances: Vec<Instance>,
    pub keys: Option<KeyCounts>,
    pub behind: Option<Behind>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct Flow {
    pub count: f64,
    pub element_bytes: f64,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) struct Time {
    pub total_s: f64,
    pub cv: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Instance {
    pub setup_s: f64,
    /// What its first element took beyond the others.
    pub warm_up_s: f64,
    pub setup_bytes: f64,
    /// Left behind by its first element; none if it got no element.
    pub kept_bytes: Option<f64>,
    pub working_bytes: f64,
}

#[derive(Debug, Deserialize)]
pub(super) struct KeyCounts {
    pub values: f64,
    pub distinct: f64,
    pub seen_once: f64,
    /// Values of the heaviest keys, in falling order.
    pub heaviest: Vec<f64>,
}

/// Of a transform fused behind a GroupByKey: the shares of its work that follow the number of values in a group, and
/// not the number of groups. None where the groups were too alike to tell.
#[derive(Debug, Deserialize)]
pub(super) struct Behind {
    pub grouping: String,
    pub cpu_per_value: Option<f64>,
    pub wait_per_value: Option<f64>,
    pub outputs_per_value: Option<f64>,
}

#[derive(Debug, Deserialize)]
struct Collection {
    transform: String,
    tag: String,
    #[serde(flatten)]
    flow: Flow,
}

#[derive(Debug, Deserialize)]
struct SideInput {
    transform: String,
    from: String,
    tag: String,
    view: String,
}

/// The files that a read matched.
#[derive(Debug, Deserialize)]
pub(super) struct Stored {
    transform: String,
    pub files: f64,
    pub bytes: f64,
}

/// The sample's figures for one step of the draft.
#[derive(Default)]
pub(super) struct Measured<'a> {
    pub transforms: Vec<&'a Transform>,
    /// None if the step did not run.
    pub input: Option<Flow>,
    pub output: Option<Flow>,
    pub stored: Option<&'a Stored>,
    /// The step of the GroupByKey behind which it is fused.
    pub behind: Option<usize>,
    /// Each side input's step and view.
    pub views: Vec<(usize, &'static str)>,
}

impl<'a> Measured<'a> {
    pub(super) fn new(sample: &'a Sample, steps: &[Step]) -> Result<Vec<Self>, String> {
        let index = StepIndex::new(steps);
        let mut all: Vec<Self> = steps.iter().map(|_| Self::default()).collect();
        for transform in &sample.transforms {
            let Some(step) = index.find(&transform.name) else {
                return Err(format!("the profile is of another pipeline, with a step {:?}", transform.name));
            };
            all[step].transforms.push(transform);
            let grouping = transform.behind.as_ref().and_then(|behind| index.find(&behind.grouping));
            all[step].behind = grouping.filter(|at| *at != step && steps[*at].kind == Kind::GroupByKey);
        }
        for stored in &sample.stored {
            index.find(&stored.transform).inspect(|step| all[*step].stored = Some(stored));
        }
        let makes = |step: &Step, leaf: &str, tag: &str| step.outputs.iter().any(|it| it.leaf == leaf && it.tag == tag);
        for side in &sample.side_inputs {
            let Some(step) = index.find(&side.transform) else { continue };
            let sources = || steps[step].side_inputs.iter().map(|input| input.from);
            let exact = sources().find(|from| makes(&steps[*from], &side.from, &side.tag));
            let from = exact.or_else(|| sources().find(|from| Some(*from) == index.find(&side.from)));
            let view = ["singleton", "list", "dict", "iterable", "multimap"].into_iter().find(|it| *it == side.view);
            all[step].views.extend(from.zip(view));
        }
        let flows: std::collections::HashMap<_, _> =
            sample.collections.iter().map(|it| ((&*it.transform, &*it.tag), it.flow)).collect();
        for (at, step) in steps.iter().enumerate() {
            all[at].input = Flow::sum(step.inputs.iter().filter_map(|input| all[*input].output));
            all[at].output = Flow::sum(step.outputs.iter().filter_map(|it| flows.get(&(&it.leaf, &it.tag)).copied()));
        }
        Ok(all)
    }

    /// The transforms that handle its `elements`, and not those that list files, or run once to clean up.
    pub(super) fn working(&self, elements: f64) -> impl Iterator<Item = &'a Transform> {
        let busy = move |it: &&Transform| it.inputs.max(it.output_count()) * 2.0 >= elements;
        self.transforms.iter().copied().filter(busy)
    }

    /// Of its transforms, the one that saw most values by key.
    pub(super) fn keys(&self) -> Option<&'a KeyCounts> {
        let counted = self.transforms.iter().filter_map(|it| it.keys.as_ref()).filter(|keys| keys.distinct > 0.0);
        counted.max_by(|a, b| a.values.total_cmp(&b.values))
    }
}

impl Transform {
    pub(super) fn output_count(&self) -> f64 {
        self.outputs.iter().map(|flow| flow.count).sum()
    }
}

impl Flow {
    fn sum(flows: impl Iterator<Item = Self>) -> Option<Self> {
        flows.reduce(|a, b| {
            let count = a.count + b.count;
            Self { count, element_bytes: (a.bytes() + b.bytes()).0 / count.max(1.0) }
        })
    }

    pub(super) fn bytes(self) -> Bytes {
        Bytes(self.count * self.element_bytes)
    }
}
