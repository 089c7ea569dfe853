//! A scenario under the options of a real launch.

use std::sync::Arc;

use crate::catalogue::option;
use crate::error::{Checked, Error, Origin, Problem};
use crate::features::{LISTS, overrides, retain_entries};
use crate::format;
use crate::launch::{self, Launch, Setting};
use crate::node::Node;
use crate::path::Path;
use crate::pipeline_option::PipelineOption;
use crate::scenario::Scenario;
use crate::shape::Shape;
use crate::text::read_text;

impl Scenario {
    /// The scenario under a real launch: a command's flags, or the text of another launcher. Experiments and service
    /// options add to its own.
    pub fn with_flags(&self, words: &[impl AsRef<str>]) -> Result<Self, Error> {
        if words.iter().all(|word| word.as_ref().trim().is_empty()) {
            return Ok(self.clone());
        }
        paste(self, words).map_err(|problem| self.locate(problem))
    }

    /// The same, from a file.
    pub fn with_options_from(&self, file: &std::path::Path) -> Result<Self, Error> {
        let text = read_text(file, launch::MAX_BYTES).map_err(Error::new)?;
        paste(self, &[text]).map_err(|problem| self.locate(problem.within(file.display())))
    }
}

fn paste(scenario: &Scenario, words: &[impl AsRef<str>]) -> Checked<Scenario> {
    let Launch { settings, warnings, terraform, .. } = launch::read(words, scenario.name())?;
    if settings.is_empty() && warnings.is_empty() && terraform.is_none() {
        let problem = Problem::plain("found no flag or setting in the launch's text");
        return Err(problem.help("give flags such as --num_workers=7, or Terraform, Airflow, a REST body or Beam YAML"));
    }
    let mut pasted = scenario.clone();
    for (setting, (name, _)) in settings.iter().filter_map(|setting| Some((setting, option(&setting.name)?))) {
        setting.apply(name, &mut pasted)?;
    }
    Arc::make_mut(&mut pasted.flag_warnings).extend(warnings);
    pasted.terraform = terraform.or(pasted.terraform);
    Ok(pasted)
}

impl Setting {
    fn apply(&self, name: &'static str, scenario: &mut Scenario) -> Checked<Vec<Path>> {
        let shape = &format::options().key(name)?.shape;
        let written = self.value.as_ref().map_or(String::new(), |value| format!("={value}"));
        let origin = Origin::Flag(format!("--{}{written}", self.name).into());
        let value = match (&self.value, shape) {
            (Some(value), _) => Node::leaf(value.as_str(), &origin),
            (None, Shape::Anything) => Node::leaf(true, &origin),
            (None, _) => return Err(Problem::new(format!("`--{}` needs a value", self.name), origin)),
        };
        let (Some(list), Shape::Words, false) = (PipelineOption::named(name), shape, value.as_text().is_empty()) else {
            return scenario.put(&format!("options.{name}"), &value);
        };
        // Entries add up, and override the scenario's own. Two pasted ones that contradict are left to be refused.
        let added = shape.check(&value, name)?;
        let stays = |entry: &Node| {
            matches!(entry.origin, Origin::Flag(_)) || !added.items().iter().any(|later| overrides(later, entry))
        };
        if let Some((_, options)) = scenario.document.tree.entries_mut().iter_mut().find(|(key, _)| key == "options") {
            retain_entries(options, if LISTS.contains(&list) { &LISTS } else { std::slice::from_ref(&list) }, stays);
        }
        let entries = [scenario.document.root().child("options").child(list).items(), added.items()].concat();
        scenario.put(name, &Node::list_of(entries, &origin))
    }
}
