//! Options as the arguments of the Terraform resource that a job was read from.

use indexmap::IndexMap;

use crate::catalogue::option;
use crate::launch::Resource;
use crate::pipeline_option::PipelineOption::{self, *};
use crate::scenario::Scenario;
use crate::set::Set;

impl Scenario {
    /// The pipeline options in `set`, as arguments to change. None if the scenario's did not come from Terraform.
    pub fn terraform(&self, set: &Set) -> Option<String> {
        let (is_flex, mut lines) = (self.terraform? == Resource::Flex, Vec::new());
        let mut lists = IndexMap::<_, Vec<String>>::new();
        for flag in self.flags(set) {
            let (name, value) = flag.trim_start_matches('-').split_once('=').unwrap_or((&flag[2..], "true"));
            let known = option(name).and_then(|(name, _)| PipelineOption::named(name));
            let argument = match known {
                Some(MachineType) => Some("machine_type"),
                Some(MaxNumWorkers) => Some("max_workers"),
                Some(EnableStreamingEngine) => Some("enable_streaming_engine"),
                Some(it @ (NumWorkers | AutoscalingAlgorithm)) if is_flex => Some(it.name()),
                _ => None,
            };
            match (argument, known) {
                _ if value.is_empty() => lines.push(format!("# Take out {}.", argument.unwrap_or(name))),
                (Some(argument), Some(AutoscalingAlgorithm)) => {
                    lines.push(format!(
                        "{argument} = \"AUTOSCALING_ALGORITHM_{}\"",
                        if value == "NONE" { value } else { "BASIC" }
                    ));
                }
                (Some(argument), Some(MachineType)) => lines.push(format!("{argument} = {}", quoted(value))),
                (Some(argument), _) => lines.push(format!("{argument} = {value}")),
                (_, Some(Experiments | ServiceOptions)) => {
                    lists.entry("additional_experiments").or_default().extend(value.split(',').map(quoted));
                }
                _ if is_flex => {
                    lists.entry("additional_pipeline_options").or_default().push(quoted(&format!("{name}={value}")))
                }
                _ => lines.push(format!("# This resource has no argument for {flag}, so build the template with it.")),
            }
        }
        lines.extend(lists.iter().map(|(name, entries)| format!("{name} = [{}]", entries.join(", "))));
        (!lines.is_empty()).then(|| {
            format!(
                "# In Terraform. Keep a list's other entries, and take these out of `parameters`.\n{}",
                lines.join("\n")
            )
        })
    }
}

fn quoted(text: &str) -> String {
    hcl::Value::from(text).to_string()
}
