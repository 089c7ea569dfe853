//! The settings in whatever launches a job: a command line, Terraform, Airflow or other Python, a REST body, Beam YAML.

mod command;
mod hcl;
mod python;
mod tree;

use serde_json::Value;

use crate::catalogue::{OptionEffect, option};
use crate::error::{Checked, Error, Problem};
use crate::pipeline_option::PipelineOption;

pub(crate) const MAX_BYTES: u64 = 64_000_000;
/// Brackets that may be open at once, since the parsers recurse.
const MAX_DEPTH: usize = 64;

/// A flag, an argument or a key, which may be one of the pipeline's own.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Setting {
    pub(crate) name: String,
    pub(crate) value: Option<String>,
}

/// One launch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    /// What it goes by, for choosing among several.
    names: Vec<String>,
    /// The later of two holds.
    pub(crate) settings: Vec<Setting>,
    pub(crate) warnings: Vec<String>,
    pub(crate) terraform: Option<Resource>,
}

/// A Terraform resource for a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Classic,
    Flex,
}

impl Resource {
    fn of_type(name: &str) -> Option<Self> {
        match name {
            "google_dataflow_job" => Some(Self::Classic),
            "google_dataflow_flex_template_job" => Some(Self::Flex),
            _ => None,
        }
    }
}

/// The option of that name, if it bears on the answer.
fn sizing(name: &str) -> Option<PipelineOption> {
    option(name)
        .filter(|(_, effect)| *effect == OptionEffect::Modelled)
        .and_then(|(name, _)| PipelineOption::named(name))
}

/// The real pipeline options in a launcher's text, each under its standard name. Empty if it holds none.
pub fn launch_options(text: &str) -> Result<Vec<(&'static str, String)>, Error> {
    let known = |Setting { name, value }| Some((option(&name)?.0, value?));
    Ok(read(&[text], "")?.settings.into_iter().filter_map(known).collect())
}

/// Text that a shell has split into `words`, or not. Of several jobs, it takes the one called `name`.
pub(crate) fn read(words: &[impl AsRef<str>], name: &str) -> Checked<Launch> {
    let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
    let mut jobs = structured(&words.join(" "))?;
    let launch = match jobs.len() {
        0 => Launch { settings: command::read(&words)?, ..Launch::default() },
        1 => jobs.remove(0),
        count => {
            let names: Vec<_> = jobs.iter().filter_map(|job| job.names.first().cloned()).collect();
            jobs.retain(|job| job.names.iter().any(|own| own.eq_ignore_ascii_case(name)));
            let several = Problem::plain(format!("this launches {count} jobs: {}", crate::error::listed(names)));
            let help = "give only the one that you mean, or put its name in the scenario's `name`";
            jobs.pop().filter(|_| jobs.is_empty()).ok_or(several.help(help))?
        }
    };
    let is_open = |it: &&Setting| it.value.as_ref().is_some_and(|value| value.contains("${") || value.contains("{{"));
    match launch.settings.iter().filter(is_open).find(|it| sizing(&it.name).is_some()) {
        Some(Setting { name, .. }) => {
            Err(Problem::plain(format!("`{name}` is worked out at launch, so its value is not here"))
                .help("write the value in its place; for Terraform, give the output of `terraform show -json`"))
        }
        None => Ok(launch),
    }
}

/// By the first language in which the text parses and sets an option. None does for a command line.
fn structured(text: &str) -> Checked<Vec<Launch>> {
    if !["{", "[", "(", " = ", ": ", ":\n", ":\r"].iter().any(|mark| text.contains(mark)) {
        return Ok(Vec::new());
    }
    let depths = text.bytes().scan(0usize, |depth, byte| {
        *depth = (*depth + usize::from(b"{[(".contains(&byte))).saturating_sub(usize::from(b"}])".contains(&byte)));
        Some(*depth)
    });
    if depths.max() > Some(MAX_DEPTH) {
        return Err(Problem::plain(format!("brackets are nested more than {MAX_DEPTH} deep")));
    }
    let text = &textwrap::dedent(&text.replace(['“', '”'], "\""));
    let of_data = |value: Option<Value>| {
        value.filter(|it| it.is_object() || it.is_array()).map_or(Ok(Vec::new()), |it| tree::jobs(&it))
    };
    let readers: [&dyn Fn() -> Checked<Vec<Launch>>; 4] =
        [&|| of_data(serde_json::from_str(text).ok()), &|| hcl::jobs(text), &|| python::jobs(text), &|| {
            of_data(serde_saphyr::from_str(text).ok())
        }];
    let sets_options =
        |job: &Launch| job.terraform.is_some() || job.settings.iter().any(|it| option(&it.name).is_some());
    let found = readers.into_iter().map(|read| Ok(read()?.into_iter().filter(sets_options).collect::<Vec<_>>()));
    found.into_iter().find(|jobs| !jobs.as_ref().is_ok_and(Vec::is_empty)).unwrap_or(Ok(Vec::new()))
}
