//! Options as the flags of a real launch: the reverse of pasting.

use dfsim_core::Sdk;

use crate::catalogue::{SERVICE_OPTIONS, option, spelled};
use crate::error::Origin;
use crate::features::{Features, LISTS, MANY_PROCESSES, ONE_PROCESS, overrides, split};
use crate::field::Field;
use crate::node::Node;
use crate::options::disk_type_name;
use crate::pipeline_option::PipelineOption::{self, *};
use crate::scenario::Scenario;
use crate::set::{Set, plain};
use crate::words::{Algorithm, Word};

impl Scenario {
    /// The pipeline options in `set`, as flags in this scenario's SDK. [`Scenario::with_flags`] makes the same job of
    /// them as [`Scenario::with`] makes of the options. Other paths are left out.
    pub fn flags(&self, set: &Set) -> Vec<String> {
        let mut changed = self.clone();
        let mut names = Vec::new();
        for (path, value) in set {
            // A value that `with` refuses has no flag.
            let Ok(given) = changed.put(path, &Node::from_value(value, &Origin::Nowhere)) else { continue };
            for (name, _) in given.iter().filter_map(|path| option(path.option()?)) {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        write(&names, Some(self.document.root().child("options")), changed.document.root())
    }

    /// Every option of this scenario that bears on the model, as flags in its SDK.
    pub fn launch_flags(&self) -> Vec<String> {
        let root = self.document.root();
        let stated = root.child("options").entries().filter_map(|(name, _)| PipelineOption::named(name));
        write(&stated.map(PipelineOption::name).collect::<Vec<_>>(), None, root)
    }
}

/// The flags that turn these options from what they were `before` into what they are in the scenario.
fn write(names: &[&str], before: Option<Field>, root: Field) -> Vec<String> {
    let sdk = root.child("job").stated("sdk").unwrap_or(Sdk::Python);
    let after = root.child("options");
    let flag = |name: &str, value: &str| format!("--{}={value}", spelled(name, sdk));
    let lists = || LISTS.into_iter().chain([ResourceHints]);
    let mut flags = Vec::new();
    let mut service_options = Vec::new();
    for &name in names.iter().filter(|name| lists().all(|list| list.name() != **name)) {
        let modelled = PipelineOption::named(name);
        let zero_is_unset = modelled.is_some_and(|option| ZERO_IS_UNSET.contains(&option));
        let was_set =
            before.is_some_and(|before| before.get(name).is_some() || Features::of(before).find(&[name]).is_some());
        let Some(node) = after.get(name).filter(|node| !(zero_is_unset && node.as_number() == 0.0)) else {
            let refuses_zero = sdk == Sdk::Python && matches!(modelled, Some(NumWorkers | MaxNumWorkers));
            flags.extend(was_set.then(|| flag(name, if zero_is_unset && !refuses_zero { "0" } else { "" })));
            continue;
        };
        let value = node.as_quantity().map_or_else(|| plain(&node.to_value()), |(number, _)| number.to_string());
        match (modelled, sdk, value.as_str()) {
            (Some(option), ..) if SERVICE_OPTIONS.contains(&option) => service_options.push(format!("{name}={value}")),
            // Go has neither switch, and Python's take no value.
            (Some(Streaming | EnableStreamingEngine), Sdk::Go, _) => {}
            (Some(Streaming | EnableStreamingEngine), Sdk::Python, "false") => {}
            (_, _, "true") => flags.push(format!("--{}", spelled(name, sdk))),
            (Some(WorkerDiskType), ..) if !value.contains('/') => {
                let kind = disk_type_name(&value);
                flags.push(flag(name, &format!("compute.googleapis.com/projects//zones//diskTypes/{kind}")));
            }
            (Some(FlexrsGoal), ..) => {
                let prefix = if sdk == Sdk::Go && value != "UNSPECIFIED" { "FLEXRS_" } else { "" };
                flags.push(flag(name, &format!("{prefix}{}", value.trim_start_matches("FLEXRS_"))));
            }
            (Some(AutoscalingAlgorithm), ..) => flags.push(flag(name, node.read::<Algorithm>().word())),
            _ => flags.push(flag(name, &value)),
        }
    }
    for list in lists() {
        let name = list.name();
        let mut entries = Vec::new();
        if names.contains(&name) {
            let (old, new) = (before.map_or(&[][..], |before| before.child(list).items()), after.child(list).items());
            let dropped = old.iter().filter(|entry| !new.iter().any(|later| overrides(later, entry)));
            // Pasted entries add up, so one that is gone needs its opposite, or else an emptied list.
            match dropped.map(undoing).collect::<Option<Vec<_>>>() {
                Some(opposites) => entries.extend(opposites.into_iter().map(str::to_owned)),
                None => flags.push(flag(name, "")),
            }
            entries.extend(new.iter().map(|entry| entry.as_text().to_owned()));
        }
        if list == ServiceOptions {
            entries.append(&mut service_options);
        }
        match sdk {
            Sdk::Python => flags.extend(entries.iter().map(|entry| flag(name, entry))),
            _ => flags.extend((!entries.is_empty()).then(|| flag(name, &entries.join(",")))),
        }
    }
    flags
}

const ZERO_IS_UNSET: [PipelineOption; 6] =
    [HarnessThreads, DiskSizeGb, NumWorkers, MaxNumWorkers, MinNumWorkers, DiskThroughputMibps];

/// The real entry that restores the default.
fn undoing(entry: &Node) -> Option<&'static str> {
    match split(entry).0 {
        "shuffle_mode" => Some("shuffle_mode=service"),
        name if ONE_PROCESS.contains(&name) => Some(MANY_PROCESSES[0]),
        _ => None,
    }
}
