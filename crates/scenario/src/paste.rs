//! Flags as they are pasted from a launch command: Python's, Java's, Go's or gcloud's.

use std::sync::Arc;

use crate::catalogue::{option, spellings};
use crate::error::{Checked, Error, Origin, Problem, folded, listed, nearest};
use crate::features::{LISTS, is_known, overrides, retain_entries};
use crate::format;
use crate::node::Node;
use crate::path::Path;
use crate::pipeline_option::PipelineOption;
use crate::scenario::Scenario;
use crate::shape::Shape;

/// Flags whose value is more flags, as `name=value` with commas between.
const COMMA_LISTS: [&str; 3] = ["beam_pipeline_options", "parameters", "additional_pipeline_options"];
/// Maven's and Gradle's, whose value is a command line.
const COMMAND_LINES: [&str; 3] = ["Dexec.args", "Pargs", "args"];
const MAX_NESTING: usize = 4;

struct Flag {
    name: String,
    value: Option<String>,
}

impl Scenario {
    /// The scenario under the flags of a real launch command. Experiments and service options add to its own.
    pub fn with_flags(&self, words: &[impl AsRef<str>]) -> Result<Self, Error> {
        paste(self, words).map_err(|problem| self.locate(problem))
    }
}

fn paste(scenario: &Scenario, words: &[impl AsRef<str>]) -> Checked<Scenario> {
    let mut flags = Vec::new();
    read(words.iter().map(|word| word.as_ref().to_owned()).collect(), 0, &mut flags);
    let mut pasted = scenario.clone();
    let (mut skipped, mut warnings) = (Vec::new(), Vec::new());
    for flag in flags {
        if let Some((name, _)) = option(&flag.name) {
            flag.apply(name, &mut pasted)?;
        } else if let Some(near) = nearest(&flag.name, spellings().map(|(spelling, _)| spelling)) {
            warnings.push(format!("skipped `--{}`, which is no Dataflow option; did you mean `--{near}`?", flag.name));
        } else {
            // Never with its value, which may be a secret.
            skipped.push(format!("--{}", flag.name));
        }
    }
    if !skipped.is_empty() {
        warnings.push(format!("skipped as the pipeline's own flags: {}", listed(skipped)));
    }
    Arc::make_mut(&mut pasted.flag_warnings).extend(warnings);
    Ok(pasted)
}

fn read(words: Vec<String>, depth: usize, flags: &mut Vec<Flag>) {
    let mut words = words.iter().flat_map(|word| split_if_several(word)).peekable();
    while let Some(word) = words.next() {
        let bare = word.trim_start_matches(['-', '–', '—']);
        let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value.to_owned())));
        // The program, its script and other words that are no flags.
        if name.is_empty() || (bare == word && (value.is_none() || option(name).is_none())) {
            continue;
        }
        let is_switch = format::options().get(name).is_some_and(|key| matches!(key.shape, Shape::Switch));
        let is_value = |next: &String| match is_switch {
            true => next.to_lowercase().parse::<bool>().is_ok(),
            false => !next.starts_with(['-', '–', '—']) || next.parse::<f64>().is_ok(),
        };
        let value = value.or_else(|| words.next_if(is_value)).map(|value| unquoted(&value).to_owned());
        let is_among =
            |names: [&str; 3]| depth < MAX_NESTING && names.iter().any(|other| folded(other).eq(folded(name)));
        match value {
            Some(value) if is_among(COMMAND_LINES) => read(shell_words(&value), depth + 1, flags),
            Some(value) if is_among(COMMA_LISTS) => read(comma_flags(&value), depth + 1, flags),
            value => flags.push(Flag { name: name.to_owned(), value: value.or(is_switch.then(|| "true".into())) }),
        }
    }
}

/// A command that was pasted inside quotes arrives as one word.
fn split_if_several(word: &str) -> Vec<String> {
    let word = word.trim_matches(|c: char| c.is_whitespace() || c == '\\');
    let (name, value) = word.split_once('=').unwrap_or((word, ""));
    let holds_flags = COMMAND_LINES.contains(&name.trim_start_matches('-'));
    let several = name.contains(char::is_whitespace) && word.contains("--")
        || (!holds_flags && value.split_whitespace().skip(1).any(|part| part.starts_with("--")));
    if several { shell_words(word) } else { Vec::from_iter((!word.is_empty()).then(|| word.to_owned())) }
}

fn shell_words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect())
}

/// `a=1,experiments=x,y` as `--a=1` and `--experiments=x,y`. gcloud's `^~^` in front chooses another separator.
fn comma_flags(list: &str) -> Vec<String> {
    let (separator, list) = list.strip_prefix('^').and_then(|rest| rest.split_once('^')).unwrap_or((",", list));
    let mut flags: Vec<String> = Vec::new();
    for part in list.split(separator).map(|part| part.trim().trim_start_matches('-')).filter(|part| !part.is_empty()) {
        let name = part.split('=').next().unwrap_or_default();
        let continues = option(name).is_none() && (name == part || is_known(name));
        match flags.last_mut() {
            Some(flag) if continues && flag.contains('=') => *flag += &format!(",{part}"),
            _ => flags.push(format!("--{part}")),
        }
    }
    flags
}

fn unquoted(value: &str) -> &str {
    value.trim().trim_matches(['"', '\'', '“', '”'])
}

impl Flag {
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
