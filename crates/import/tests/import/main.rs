//! Imports files that the tests build, and reads the scenarios back.

mod bad_input;
mod exports;
mod failures;
mod logs;
mod pipelines;
mod proto;

use dfsim_core::{Detail, Run};
use dfsim_import::{Error, File, Imported, import};
use dfsim_scenario::{Scenario, Value};

struct Outcome {
    imported: Imported,
    scenario: Scenario,
    run: Run,
}

fn try_import(files: &[&[u8]]) -> Result<Imported, Error> {
    let file = |(index, bytes): (usize, &&[u8])| File { name: format!("file{index}"), bytes: bytes.to_vec() };
    import(&files.iter().enumerate().map(file).collect::<Vec<_>>())
}

/// Whatever is imported must run.
fn imported(files: &[&[u8]]) -> Outcome {
    let imported = try_import(files).unwrap();
    println!("{}", imported.scenario);
    let scenario = Scenario::parse(&imported.scenario, "imported", ".").unwrap();
    let run = scenario.simulate(Detail::NONE).unwrap();
    Outcome { imported, scenario, run }
}

impl Outcome {
    fn steps(&self) -> Vec<&str> {
        self.run.steps.iter().map(|step| &*step.name).collect()
    }

    fn text(&self, path: &str) -> String {
        self.scenario.get(path).map(|value| value.as_str().map_or(value.to_string(), String::from)).unwrap_or_default()
    }

    fn list(&self, path: &str) -> Vec<Value> {
        self.scenario.get(path).and_then(|value| value.as_array().cloned()).unwrap_or_default()
    }

    fn number(&self, path: &str) -> f64 {
        self.scenario.number(path).unwrap().value.unwrap()
    }

    fn is_guess(&self, path: &str) -> bool {
        self.scenario.guessed().iter().any(|guess| guess == path)
    }

    fn warns(&self, words: &str) -> bool {
        self.imported.warnings.iter().any(|warning| warning.contains(words))
    }

    fn fuses(&self, a: &str, b: &str) -> bool {
        self.run.stages.iter().any(|stage| [a, b].iter().all(|name| stage.steps.iter().any(|step| step == name)))
    }
}
