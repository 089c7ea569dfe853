//! A shell script: its variables, and which of its commands launch a job.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Launch, Setting, UNKNOWN, command, sizing};
use crate::catalogue::option;
use crate::error::Checked;

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:(\w+)|\{(\w+)(?:\[[@*]\])?(?::?[-=]([^{}]*))?\})").expect("it is valid"));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\w+)(\+?)=").expect("it is valid"));

/// Words that may stand before a command.
const KEYWORDS: [&str; 12] =
    ["export", "local", "readonly", "declare", "-r", "-a", "then", "else", "do", "exec", "time", "{"];
/// They take flags such as `--machine-type` and `--region`, or print them, and launch no job.
const OTHER_PROGRAMS: [&str; 9] = ["echo", "printf", "gsutil", "bq", "kubectl", "helm", "terraform", "pip", "aws"];
/// A command that has not closed its quotes after so many lines never does.
const LONGEST_COMMAND: usize = 200;
const LONGEST_VALUE: usize = 100_000;

#[derive(Default)]
struct Shell {
    variables: HashMap<String, String>,
    /// The `if`s and the like that are open.
    branches: usize,
    has_defaults: bool,
}

pub(super) fn jobs(text: &str) -> Checked<Vec<Launch>> {
    let (commands, mut shell, mut jobs) = (commands(text), Shell::default(), Vec::<Launch>::new());
    for words in &commands {
        let words = shell.run(words);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let is_other = |program: &&str| match *program {
            "gcloud" => !words.contains(&"dataflow") || !words.contains(&"run"),
            program => OTHER_PROGRAMS.contains(&program),
        };
        if words.first().is_none_or(is_other) {
            continue;
        }
        let mut job = Launch { settings: command::read(&words)?, ..Launch::default() };
        let is_script = |word: &&&str| word.contains('.') && !word.starts_with('-');
        job.names.extend(
            job.settings
                .iter()
                .filter(|it| option(&it.name).is_some_and(|it| it.0 == "job_name"))
                .filter_map(|it| it.value.clone()),
        );
        job.names.push(words.iter().take(4).find(is_script).unwrap_or(&words[0]).to_string());
        job.warnings = warnings(&words, &job.settings, shell.has_defaults);
        if !jobs.iter().any(|other| other.settings == job.settings) {
            jobs.push(job);
        }
    }
    // Of several commands, those that size a job or name its runner are the launches.
    let launches = |job: &Launch| job.settings.iter().any(|it| sizing(&it.name).is_some() || it.name == "runner");
    if jobs.iter().any(launches) {
        jobs.retain(launches);
    } else if commands.len() > 1 {
        jobs.retain(|job| job.settings.iter().any(|it| option(&it.name).is_some()));
    }
    Ok(jobs)
}

fn warnings(words: &[&str], settings: &[Setting], has_defaults: bool) -> Vec<String> {
    let is_value = |place: usize| place > 0 && words[place - 1].starts_with('-') && !words[place - 1].contains('=');
    let is_open = |&(place, word): &(usize, &&str)| {
        place > 1 && word.starts_with('$') && word.len() < 40 && !word.contains(['/', '(']) && !is_value(place)
    };
    let open = words
        .iter()
        .enumerate()
        .filter(is_open)
        .map(|(_, word)| format!("`{word}` is not set here, and may hold options"));
    let is_javas = |it: &&Setting| {
        words[0].starts_with("python") && sizing(&it.name).is_some() && it.name.contains(char::is_uppercase)
    };
    let javas = settings
        .iter()
        .filter(is_javas)
        .map(|it| format!("`--{}` is Java's spelling: dfsim takes it, and a Python job would not", it.name));
    open.chain(javas).chain(has_defaults.then(|| "the script's variables are taken at their defaults".into())).collect()
}

/// Each as its words.
fn commands(text: &str) -> Vec<Vec<String>> {
    let (text, mut all) = (text.replace("\r\n", "\n").replace("\\\n", " "), Vec::<Vec<String>>::new());
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let is_whole =
            |words: &Vec<String>| !words.iter().any(|it| it.contains("=(")) || words.iter().any(|it| it.ends_with(')'));
        let (mut command, mut more) = (line.to_owned(), lines.clone());
        let whole = (0..LONGEST_COMMAND).map_while(|turn| {
            command += &if turn > 0 { format!("\n{}", more.next()?) } else { String::new() };
            Some(shlex::split(&command).filter(is_whole))
        });
        let words = match whole.flatten().next() {
            Some(words) => (lines = more, words).1,
            None => line.split_whitespace().map(str::to_owned).collect(),
        };
        // Flags that were pasted one to a line.
        all.extend((all.is_empty() || !words.first().is_none_or(|it| it.starts_with('-'))).then(Vec::new));
        for word in words {
            let ends = word.ends_with(';') || ["&&", "||", "|", "&"].contains(&word.as_str());
            let word = word.trim_end_matches([';', '&', '|']);
            all.last_mut().expect("a command is open").extend((!word.is_empty()).then(|| word.into()));
            all.extend(ends.then(Vec::new));
        }
    }
    all.retain(|words| !words.is_empty());
    all
}

impl Shell {
    /// Takes in a command's assignments, and gives the rest of its words with the variables in place.
    fn run(&mut self, words: &[String]) -> Vec<String> {
        let is_keyword =
            |word: &&String| KEYWORDS.contains(&word.as_str()) || word.ends_with(')') && !word.contains('=');
        let mut words: Vec<_> = words.iter().skip_while(is_keyword).map(|word| self.expand(word)).collect();
        match words.first().map(String::as_str) {
            Some("if" | "case" | "for" | "while" | "[" | "[[") => {
                self.branches += usize::from(!words[0].starts_with('['))
            }
            Some("fi" | "esac" | "done") => self.branches = self.branches.saturating_sub(1),
            _ => {}
        }
        // Settings with no dashes look like assignments, but are in lower case and name options.
        let is_setting = |name: &str| option(name).is_some() && name.contains(char::is_lowercase);
        let is_a_paste = words.len() > 1 && words.iter().all(|word| word.contains('='));
        while let Some(found) =
            words.first().and_then(|word| ASSIGNMENT.captures(word)).filter(|it| !(is_a_paste && is_setting(&it[1])))
        {
            let (name, adds, start) = (found[1].to_owned(), !found[2].is_empty(), found[0].len());
            let length = if words[0][start..].starts_with('(') || words[0].contains("$(") { words.len() } else { 1 };
            let value = Vec::from_iter(words.drain(..length)).join(" ").split_off(start);
            let value =
                if value.contains("$(") || value.contains('`') { UNKNOWN } else { value.trim_matches(['(', ')', ' ']) };
            let old = self.variables.get(&name);
            let value = match old {
                Some(old) if self.branches > 0 && (adds || old != value) => {
                    // Which branch runs is not known, and so neither is any option that one of them sets.
                    let names = format!("{old} {value}")
                        .split_whitespace()
                        .filter(|it| it.starts_with("--"))
                        .map(|it| format!("{}={UNKNOWN} ", it.split('=').next().unwrap_or(it)))
                        .collect::<String>();
                    if names.is_empty() { UNKNOWN.into() } else { names }
                }
                Some(old) if adds => format!("{old} {value}"),
                _ => value.into(),
            };
            self.variables.insert(name, if value.len() > LONGEST_VALUE { UNKNOWN.into() } else { value });
        }
        words
    }

    fn expand(&mut self, word: &str) -> String {
        let value = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            let default = found.get(3).map(|default| default.as_str().to_owned());
            self.has_defaults |= default.is_some() && !self.variables.contains_key(name);
            self.variables.get(name).cloned().or(default).unwrap_or_else(|| format!("${{{name}}}"))
        };
        VARIABLE.replace_all(word, value).into_owned()
    }
}
