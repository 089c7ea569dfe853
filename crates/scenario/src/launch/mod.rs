//! The settings in whatever launches a job: a command line, Terraform, Airflow or other Python, a REST body, Beam YAML.

mod command;
mod hcl;
mod python;
mod script;
mod tree;

use serde_json::Value;

use crate::catalogue::{OptionEffect, is_place, option, spellings};
use crate::error::{Checked, Error, Problem, listed, nearest};
use crate::features::LISTS;
use crate::pipeline_option::PipelineOption;

pub(crate) const MAX_BYTES: u64 = 64_000_000;
/// Stands for a value that is worked out only at launch.
const UNKNOWN: &str = "${}";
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

/// What a launcher's text says of Dataflow's options.
#[derive(Clone, Debug, Default)]
pub struct LaunchOptions {
    /// Each under its standard name. Empty if it sets none.
    pub options: Vec<(&'static str, String)>,
    pub warnings: Vec<String>,
}

pub fn launch_options(text: &str) -> Result<LaunchOptions, Error> {
    let Launch { settings, warnings, .. } = read(&[text], "")?;
    let known = |Setting { name, value }| Some((option(&name)?.0, value?));
    Ok(LaunchOptions { options: settings.into_iter().filter_map(known).collect(), warnings })
}

/// Text that a shell has split into `words`, or not. Of several jobs, it takes the one called `name`.
pub(crate) fn read(words: &[impl AsRef<str>], name: &str) -> Checked<Launch> {
    let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
    let mut jobs = structured(&words.join(" "))?;
    let is_script =
        matches!(words[..], [text] if !text.trim_start().starts_with('-') && text.trim().contains(char::is_whitespace));
    if jobs.is_empty() && is_script {
        jobs = script::jobs(words[0])?;
    }
    let mut launch = match jobs.len() {
        0 if is_script => Launch::default(),
        0 => Launch { settings: command::read(&words)?, ..Launch::default() },
        1 => jobs.remove(0),
        count => {
            let names: Vec<_> = jobs.iter().filter_map(|job| job.names.first().cloned()).collect();
            jobs.retain(|job| job.names.iter().any(|own| own.eq_ignore_ascii_case(name)));
            let several = Problem::plain(format!("this launches {count} jobs: {}", listed(names)));
            let help = "give only the one that you mean, or put its name in the scenario's `name`";
            jobs.pop().filter(|_| jobs.is_empty()).ok_or(several.help(help))?
        }
    };
    let is_open = |it: &Setting| it.value.as_ref().is_some_and(|value| value.contains("${") || value.contains("{{"));
    if let Some(Setting { name, .. }) = launch.settings.iter().find(|it| is_open(it) && sizing(&it.name).is_some()) {
        let help = if launch.terraform.is_some() {
            "give the output of `terraform show -json`"
        } else {
            "write the value in its place"
        };
        return Err(Problem::plain(format!("`{name}` is worked out at launch, so its value is not here")).help(help));
    }
    for Setting { name, .. } in launch.settings.extract_if(.., |it| is_open(it) && is_place(&it.name)) {
        launch.warnings.push(format!(
            "`{name}` is worked out at launch, so it is left out, and the prices may be another region's"
        ));
    }
    launch.warn_of_others();
    Ok(launch)
}

impl Launch {
    /// Never with their values, which may be secrets.
    fn warn_of_others(&mut self) {
        let mut skipped = Vec::new();
        for Setting { name, .. } in self.settings.iter().filter(|it| option(&it.name).is_none()) {
            match nearest(name, spellings().map(|(spelling, _)| spelling)) {
                Some(near) => self
                    .warnings
                    .push(format!("skipped `--{name}`, which is no Dataflow option; did you mean `--{near}`?")),
                None => skipped.push(format!("--{name}")),
            }
        }
        self.warnings
            .extend((!skipped.is_empty()).then(|| format!("skipped as the pipeline's own flags: {}", listed(skipped))));
    }

    /// Adds a part of the text that may or may not run with the others, and so must agree with them.
    fn agree_with(&mut self, other: Self) -> Checked<()> {
        let differs = |new: &&Setting| {
            let single = sizing(&new.name).filter(|it| !LISTS.contains(it) && *it != PipelineOption::ResourceHints);
            single.is_some() && self.settings.iter().any(|old| sizing(&old.name) == single && old.value != new.value)
        };
        if let Some(Setting { name, .. }) = other.settings.iter().find(differs) {
            return Err(Problem::plain(format!("`{name}` is set in two ways"))
                .help("give only the lines that hold for this job"));
        }
        let new: Vec<_> = other.settings.into_iter().filter(|it| !self.settings.contains(it)).collect();
        self.settings.extend(new);
        self.warnings.extend(other.warnings);
        Ok(())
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
    if depths.max() > Some(MAX_DEPTH) || text.split(|c| !"-!".contains(c)).any(|signs| signs.len() > MAX_DEPTH * 4) {
        return Err(Problem::plain(format!("brackets or signs are nested more than {MAX_DEPTH} deep")));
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
