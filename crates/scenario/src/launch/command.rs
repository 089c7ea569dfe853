//! A command line: Python's, Java's, Go's, sbt's or gcloud's.

use super::{Setting, sizing};
use crate::catalogue::option;
use crate::error::{Checked, Problem, folded};
use crate::features::is_known;
use crate::format;
use crate::pipeline_option::PipelineOption::Streaming;
use crate::shape::Shape;

/// Flags whose value is more flags, as `name=value` with commas between.
const COMMA_LISTS: [&str; 4] =
    ["beam_pipeline_options", "parameters", "additional_pipeline_options", "pipeline_options"];
/// Maven's and Gradle's, whose value is a command line.
const COMMAND_LINES: [&str; 3] = ["Dexec.args", "Pargs", "args"];
/// Scio's and gcloud's, whose value is a file of more flags.
const FILES: [&str; 2] = ["optionsFile", "flags-file"];
const DASHES: [char; 3] = ['-', '–', '—'];
const MAX_NESTING: usize = 4;

pub(super) fn read(words: &[&str]) -> Checked<Vec<Setting>> {
    let mut settings = Vec::new();
    read_into(&mut settings, words.iter().map(|&word| word.into()).collect(), 0)?;
    // Gradle has a `--max-workers` of its own.
    settings.retain(|it| {
        it.name != "max-workers" || !words.iter().any(|word| word.ends_with("gradle") || word.ends_with("gradlew"))
    });
    Ok(settings)
}

fn read_into(settings: &mut Vec<Setting>, words: Vec<String>, depth: usize) -> Checked<()> {
    let mut words = words.iter().flat_map(|word| split_if_several(word, 0)).peekable();
    while let Some(word) = words.next() {
        let bare = word.trim_start_matches(DASHES);
        let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value.to_owned())));
        // The program, its script and other words that are no flags.
        if name.is_empty() || (bare == word && (value.is_none() || option(name).is_none())) {
            // One of the pipeline's own flags may take several values.
            let is_own_value = settings.last().is_some_and(|it| option(&it.name).is_none()) && sizing(&word).is_some();
            refuse_options_in(if is_own_value { "" } else { &word })?;
            continue;
        }
        refuse_options_in(if option(name).is_none() { name } else { "" })?;
        let is_switch = format::options().get(name).is_some_and(|key| matches!(key.shape, Shape::Switch));
        let is_value = |next: &String| match is_switch {
            true => next.to_lowercase().parse::<bool>().is_ok(),
            false => !next.starts_with(DASHES) || next.parse::<f64>().is_ok(),
        };
        let value = value.or_else(|| words.next_if(is_value)).map(|value| unquoted(&value).to_owned());
        let is_among = |names: &[&str]| depth < MAX_NESTING && names.iter().any(|other| folded(other).eq(folded(name)));
        match value {
            Some(_) if is_among(&FILES) => {
                return Err(Problem::plain(format!("`--{name}` names a file of more options"))
                    .help("give that file to `--options-from`"));
            }
            Some(value) if is_among(&COMMAND_LINES) => read_into(settings, shell_words(&value), depth + 1)?,
            Some(value) if is_among(&COMMA_LISTS) => read_into(settings, comma_flags(&value), depth + 1)?,
            // Behind one dash, only Go's flags are names. Anything else may be a value, such as a password.
            _ if word.len() == bare.len() + 1 && option(name).is_none() && !is_gos(name) => {}
            value => {
                settings.push(Setting { name: name.to_owned(), value: value.or(is_switch.then(|| "true".into())) })
            }
        }
    }
    Ok(())
}

fn is_gos(name: &str) -> bool {
    name.len() > 1 && name.bytes().all(|letter| letter.is_ascii_lowercase() || letter == b'_')
}

/// A sizing option in a word that is no flag of its own, as in JSON that is cut short, must not pass unread.
fn refuse_options_in(word: &str) -> Checked<()> {
    let is_path = word.contains('/') && !word.contains(['=', '{', '"']);
    let mut parts =
        word.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).map(|part| part.trim_start_matches('-'));
    match parts.find(|part| sizing(part).is_some_and(|option| option != Streaming && !part.starts_with("experiment"))) {
        Some(name) if !is_path => {
            Err(Problem::plain(format!("`{name}` is there, but not in a form that dfsim can read"))
                .help(format!("give the whole of the block that holds it, in quotes, or write it as --{name}=VALUE")))
        }
        _ => Ok(()),
    }
}

/// A command that was pasted inside quotes arrives as one word, and may hold another in quotes of its own.
fn split_if_several(word: &str, depth: usize) -> Vec<String> {
    let word = word.trim_matches(|c: char| c.is_whitespace() || c == '\\');
    let name = word.split_once('=').map_or(word, |(name, _)| name);
    // A query may hold `region=1`, so a setting with no dash counts only in a run of them.
    let is_flag = |part: &str| {
        let other = part.trim_start_matches(['"', '\'']).split('=').next().unwrap_or_default();
        let is_marked =
            other.starts_with(DASHES) || part.contains('=') && option(name).is_some() && !word.starts_with(DASHES);
        other.starts_with("--") || is_marked && option(other.trim_start_matches(DASHES)).is_some()
    };
    let is_command = name.contains(char::is_whitespace) && (word.starts_with(DASHES) || word.contains("--"))
        || !COMMAND_LINES.contains(&name.trim_start_matches('-')) && word.split_whitespace().skip(1).any(is_flag);
    match is_command && depth < MAX_NESTING {
        true => shell_words(word).iter().flat_map(|word| split_if_several(word, depth + 1)).collect(),
        false => Vec::from_iter((!word.is_empty()).then(|| word.to_owned())),
    }
}

fn shell_words(line: &str) -> Vec<String> {
    let line = line.replace("\r\n", "\n");
    shlex::split(&line).unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect())
}

/// `a=1,experiments=x,y` as `--a=1` and `--experiments=x,y`. gcloud's `^~^` in front chooses another separator.
pub(super) fn comma_flags(list: &str) -> Vec<String> {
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
