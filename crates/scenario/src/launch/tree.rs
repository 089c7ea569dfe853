//! Launchers that are data: REST bodies, Airflow's dictionaries, Beam YAML and `terraform show -json`. Terraform's and
//! Python's own syntax is turned into such data first.

use serde_json::Value;

use super::command::{self, comma_flags};
use super::{Launch, Resource, Setting, UNKNOWN, sizing};
use crate::catalogue::option;
use crate::error::{Checked, Problem, folded};
use crate::features::{AT_LEAST_ONCE, EXACTLY_ONCE};
use crate::pipeline_option::PipelineOption::*;

/// Tables of options that those beside them override, the weakest first.
const DEFAULTS: [&str; 5] =
    ["defaultargs", "defaultenvironment", "environment", "dataflowdefaultoptions", "defaultpipelineoptions"];
/// Tables that override the options beside them. They also hold the pipeline's own.
const OVERRIDES: [&str; 3] = ["options", "pipelineoptions", "parameters"];
/// Tables whose keys are the user's own words.
const FREE_TEXT: [&str; 5] =
    ["labels", "additionaluserlabels", "transformnamemapping", "transformnamemappings", "providers"];
const NAMES: [&str; 5] = ["name", "jobName", "job_name", "task_id", "address"];

pub(super) fn jobs(value: &Value) -> Checked<Vec<Launch>> {
    // A plan repeats each resource in other parts.
    let root = ["/planned_values/root_module", "/values/root_module"].iter().find_map(|path| value.pointer(path));
    let Some(root) = root else { return Ok(vec![job(value)?]) };
    let (mut modules, mut jobs) = (vec![root], Vec::new());
    while let Some(module) = modules.pop() {
        modules.extend(items(&module["child_modules"]));
        for resource in items(&module["resources"]) {
            let Some(kind) = resource["type"].as_str().and_then(Resource::of_type) else { continue };
            let mut job = Launch { terraform: Some(kind), ..job(&resource["values"])? };
            job.names.extend(names(resource));
            let changes = items(&value["resource_changes"]).filter(|change| change["address"] == resource["address"]);
            for change in changes.filter(|change| change["change"]["after_unknown"]["parameters"] == true) {
                let address = change["address"].as_str().unwrap_or_default();
                job.warnings
                    .push(format!("the `parameters` of {address} are known only after apply, and may hold options"));
            }
            jobs.push(job);
        }
    }
    Ok(jobs)
}

pub(super) fn job(value: &Value) -> Checked<Launch> {
    let mut launch = Launch { names: names(value).collect(), ..Launch::default() };
    launch.read(value, false)?;
    Ok(launch)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn names(table: &Value) -> impl Iterator<Item = String> {
    NAMES.iter().filter_map(|key| table[key].as_str().map(str::to_owned))
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(super) fn has_options(value: &Value) -> bool {
    first_option(value).is_some()
}

/// The first sizing option that is a key anywhere in it.
fn first_option(value: &Value) -> Option<&str> {
    let own = value.as_object().into_iter().flatten().find(|(key, _)| sizing(key).is_some_and(|it| it != Streaming));
    let mut inner = value.as_object().into_iter().flat_map(|table| table.values()).chain(items(value));
    own.map(|(key, _)| key.as_str()).or_else(|| inner.find_map(first_option))
}

impl Launch {
    /// With `has_own`, keys that are no options are the pipeline's own.
    fn read(&mut self, value: &Value, has_own: bool) -> Checked<()> {
        match value {
            Value::Object(table) => {
                let mut entries: Vec<_> =
                    table.iter().map(|(name, value)| (folded(name).collect::<String>(), name, value)).collect();
                let among = |keys: &[&str], key: &str| keys.iter().position(|other| *other == key);
                entries
                    .sort_by_key(|(key, ..)| (among(&OVERRIDES, key), among(&DEFAULTS, key).unwrap_or(DEFAULTS.len())));
                entries.into_iter().try_for_each(|(key, name, value)| self.read_entry(&key, name, value, has_own))
            }
            Value::Array(list) if list.iter().any(|item| item.as_str().is_some_and(|it| it.starts_with('-'))) => {
                self.read_command(list.iter().map(|item| scalar(item).unwrap_or(UNKNOWN.into())))
            }
            Value::Array(list) => {
                let mut all = Self::default();
                list.iter().try_for_each(|item| all.agree_with(job(item)?))?;
                self.settings.extend(all.settings);
                self.warnings.extend(all.warnings);
                Ok(())
            }
            Value::String(text) if text.contains("--") => self.read_command([text.clone()]),
            _ => Ok(()),
        }
    }

    fn read_command(&mut self, words: impl IntoIterator<Item = String>) -> Checked<()> {
        let words: Vec<_> = words.into_iter().collect();
        self.settings.extend(command::read(&words.iter().map(String::as_str).collect::<Vec<_>>())?);
        Ok(())
    }

    /// `key` is `name` without case or separators.
    fn read_entry(&mut self, key: &str, name: &str, value: &Value, has_own: bool) -> Checked<()> {
        let mut put =
            |name: &str, value: &str| self.settings.push(Setting { name: name.into(), value: Some(value.into()) });
        let text = value.as_str().unwrap_or_default();
        match key {
            _ if FREE_TEXT.contains(&key) => {}
            "pipeline" | "dataflowconfig" if value.is_object() && first_option(value).is_some() => {
                let why = if key == "pipeline" {
                    "state it on its step in the scenario"
                } else {
                    "Airflow does not pass it on"
                };
                self.warnings
                    .push(format!("`{}` in `{name}` is left out: {why}", first_option(value).unwrap_or_default()));
                self.read_entry("location", "location", &value["location"], false)?;
            }
            "pipeline" if value.is_object() => {}
            "location" if !text.is_empty() && !has_own => put("region", text),
            "streamingmode" if text.ends_with("AT_LEAST_ONCE") => put(ServiceOptions.name(), AT_LEAST_ONCE),
            "streamingmode" if text.ends_with("EXACTLY_ONCE") => put(ServiceOptions.name(), EXACTLY_ONCE),
            "additionalpipelineoptions" | "pipelineoptions" if !value.is_object() && !text.starts_with("${") => {
                let entries: Vec<_> = items(value).chain([value]).filter_map(scalar).collect();
                self.read_command(entries.iter().flat_map(|entry| comma_flags(entry)))?;
            }
            _ if option(name).is_some() => self.read_option(name, value)?,
            // The launcher's own arguments, or an expression for a table that may hold options.
            _ if text.starts_with("${")
                && (OVERRIDES.contains(&key)
                    || DEFAULTS.contains(&key)
                    || ["body", "**", "additionalpipelineoptions"].contains(&key)) =>
            {
                let problem =
                    Problem::plain(format!("`{name}` is worked out at launch, so the options in it are not here"));
                return Err(problem
                    .help("write its entries in its place; for Terraform, give the output of `terraform show -json`"));
            }
            _ if has_own && !value.is_object() && key != "*" => put(name, ""),
            _ => self.read(value, OVERRIDES.contains(&key))?,
        }
        Ok(())
    }

    fn read_option(&mut self, name: &str, value: &Value) -> Checked<()> {
        let modelled = sizing(name);
        let values: Vec<_> = match value {
            Value::Object(table) if modelled == Some(ResourceHints) => {
                table.iter().map(|(key, value)| format!("{key}={}", scalar(value).unwrap_or_default())).collect()
            }
            Value::Object(_) if modelled.is_some() => {
                return Err(Problem::plain(format!("`{name}` needs a value, and has a table")));
            }
            _ => items(value).chain([value]).filter_map(scalar).collect(),
        };
        // Launchers write these for an option that is not set.
        let is_unset = |value: &String| {
            let is_a_size = matches!(modelled, Some(NumWorkers | MaxNumWorkers | DiskSizeGb));
            value.is_empty()
                || is_a_size && value == "0"
                || modelled.is_none() && value == "false"
                || value.ends_with("_UNKNOWN")
                || value.ends_with("_UNSPECIFIED")
        };
        for value in values.into_iter().filter(|value| !is_unset(value)) {
            let value = match value.trim_start_matches("AUTOSCALING_ALGORITHM_") {
                "BASIC" => "THROUGHPUT_BASED",
                plain => plain,
            };
            self.settings.push(Setting { name: name.into(), value: Some(value.into()) });
        }
        Ok(())
    }
}
