//! Prints a [`Draft`] as a commented scenario.

use dfsim_core::{Sdk, Seconds};
use dfsim_scenario::Unit;

use crate::draft::{Basis, Draft, Kind, Observed, Step, Value, Values};
use crate::guess;

const WIDTH: usize = 118;

/// The scenario's text, and the paths of the guesses in it.
pub(crate) fn write(draft: &Draft) -> (String, Vec<String>) {
    let mut body = Writer::default();
    body.text.push_str("\n[job]\n");
    body.entry("job", "mode", &if draft.streaming { "streaming" } else { "batch" }.into(), &Basis::Stated);
    let basis = draft.sdk.map_or(Basis::Guessed("or \"java\", \"go\"".into()), |_| Basis::Stated);
    body.entry("job", "sdk", &draft.sdk.unwrap_or(Sdk::Python).into(), &basis);
    body.entries("job", &draft.job);
    body.text.push_str("\n[options]\n");
    if draft.options.is_empty() {
        body.comment("The files give no pipeline options, so Dataflow's defaults apply.");
    }
    body.entries("options", &draft.options);
    if !draft.model.is_empty() {
        body.text.push_str("\n[model]\n");
        body.entries("model", &draft.model);
    }
    let side_only = guess::side_only(&draft.steps);
    (0..draft.steps.len()).for_each(|index| body.step(&draft.steps, index, &side_only));
    if !draft.target.is_empty() {
        body.text.push_str("\n[target]\n");
        body.entries("target", &draft.target);
    }
    if !draft.uncertain.is_empty() {
        body.text.push_str("\n[uncertain]\n");
        body.entries("uncertain", &draft.uncertain);
    }
    draft.observed.iter().for_each(|observed| body.observed(observed));

    let mut head = Writer::default();
    head.comment("Written by `dfsim import`.");
    for warning in draft.warnings.iter().chain(&draft.notes) {
        head.text.push_str("#\n");
        head.comment(warning);
    }
    head.text.push_str("\nversion = 1\n");
    head.text.extend(draft.name.as_deref().map(|name| format!("name = {}\n", quoted(name))));
    if !body.guessed.is_empty() {
        head.text.push('\n');
        head.comment("Every command reminds you of these. Once you have corrected one, take it off the list.");
        head.text.push_str("guessed = [\n");
        head.text.extend(body.guessed.iter().map(|path| format!("  {},\n", quoted(path))));
        head.text.push_str("]\n");
    }
    (head.text + &body.text, body.guessed)
}

#[derive(Default)]
struct Writer {
    text: String,
    guessed: Vec<String>,
}

impl Writer {
    fn step(&mut self, steps: &[Step], index: usize, side_only: &[bool]) {
        let step = &steps[index];
        let path = format!("step.{}", step.name);
        let name = |index: &usize| Value::from(&*steps[*index].name);
        self.text.push('\n');
        if let Some(note) = &step.note {
            self.comment(note);
        }
        self.text.push_str("[[step]]\n");
        self.entry(&path, "name", &name(&index), &Basis::Stated);
        if let Some(kind) = kind(step.kind) {
            self.entry(&path, "kind", &kind.into(), &Basis::Stated);
        }

        let is_guess = step.disconnected || step.has_guessed_input;
        let basis = if is_guess { Basis::Guessed("the files do not say".into()) } else { Basis::Stated };
        match step.inputs[..] {
            [] => {}
            [input] if input + 1 == index && !is_guess && (input == 0 || !steps[input].kind.is_source()) => {}
            [input] => self.entry(&path, "input", &name(&input), &basis),
            _ => self.entry(&path, "input", &Value::List(step.inputs.iter().map(name).collect()), &basis),
        }
        if !step.side_inputs.is_empty() {
            let tables = step.side_inputs.iter().map(|side| {
                let view = side.view.unwrap_or_else(|| guess::view(&steps[side.from], side_only[side.from]));
                Value::Table(vec![("from", name(&side.from)), ("view", view.into())])
            });
            let basis = match step.side_inputs.iter().all(|side| side.view.is_some()) {
                true => Basis::Stated,
                false => Basis::Guessed("the view: singleton, list, dict or iterable".into()),
            };
            self.entry(&path, "side_inputs", &Value::List(tables.collect()), &basis);
        }
        self.entries(&path, &step.values);
    }

    fn observed(&mut self, observed: &Observed) {
        self.text.push('\n');
        self.comment(&observed.note);
        self.text.push_str("[[observed]]\n");
        for (path, entry) in observed.set.iter() {
            self.text.push_str(&format!("set.{path} = {}\n", toml(&entry.value)));
        }
        self.entries("observed", &observed.values);
        for (step, wall_time) in &observed.wall_time {
            self.text.push_str(&format!("wall_time.{} = {}\n", quoted(step), time(*wall_time)));
        }
    }

    fn entries(&mut self, table: &str, values: &Values) {
        values.iter().for_each(|(key, entry)| self.entry(table, key, &entry.value, &entry.basis));
    }

    fn entry(&mut self, table: &str, key: &str, value: &Value, basis: &Basis) {
        let line = format!("{key} = {}", toml(value));
        self.text.push_str(&match basis {
            Basis::Stated => format!("{line}\n"),
            Basis::Measured(source) => format!("{line:<30} # {}\n", one_line(source)),
            Basis::Guessed(advice) => format!("{line:<30} # GUESS: {}\n", one_line(advice)),
        });
        self.guessed.extend(matches!(basis, Basis::Guessed(_)).then(|| format!("{table}.{key}")));
    }

    fn comment(&mut self, text: &str) {
        let mut line = String::from("#");
        for word in one_line(text).split_whitespace() {
            if line.len() > 1 && line.len() + word.len() >= WIDTH {
                self.text.extend([&std::mem::replace(&mut line, "#".into()), "\n"]);
            }
            line.extend([" ", word]);
        }
        self.text.extend([&line, "\n"]);
    }
}

/// So that a name in a comment cannot end it.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn kind(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Read | Kind::Create | Kind::Stream => "read",
        Kind::Map | Kind::Stateful | Kind::Window | Kind::Tap => return None,
        Kind::Flatten => "flatten",
        Kind::GroupByKey => "group_by_key",
        Kind::Combine | Kind::CombineGlobally => "combine",
        Kind::GroupIntoBatches => "group_into_batches",
        Kind::Reshuffle => "reshuffle",
        Kind::Write => "write",
    })
}

pub(crate) fn toml(value: &Value) -> String {
    match value {
        Value::Count(count) => grouped(*count),
        Value::Number(number) => Unit::Number.write(*number).to_string().trim_end_matches(".0").into(),
        Value::Time(seconds) => time(*seconds),
        Value::Size(bytes) => Unit::Size.write(bytes.0).to_string(),
        Value::Rate(rate) => Unit::Rate.write(*rate).to_string(),
        Value::Text(text) => quoted(text),
        Value::Switch(on) => on.to_string(),
        Value::List(items) => format!("[{}]", items.iter().map(toml).collect::<Vec<_>>().join(", ")),
        Value::Table(entries) => {
            let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key} = {}", toml(value))).collect();
            format!("{{ {} }}", entries.join(", "))
        }
    }
}

/// On one line whatever it holds, so that it also serves as a key. TOML reads JSON's escapes, but needs one more.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// `10_000_000`.
fn grouped(count: f64) -> String {
    let mut digits = format!("{count:.0}");
    if digits.len() > 4 {
        (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, '_'));
    }
    digits
}

/// From a minute up, in whole seconds, as a job's times are known.
fn time(time: Seconds) -> String {
    if time < Seconds::MINUTE {
        return Unit::Time.write(time.0).to_string();
    }
    let seconds = time.0.round() as u64;
    let parts = [(seconds / 3600, "h"), (seconds / 60 % 60, "min"), (seconds % 60, "s")];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count} {unit}")).collect();
    quoted(&parts.join(" "))
}
