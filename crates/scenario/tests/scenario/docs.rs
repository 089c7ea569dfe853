//! The reference pages against the code.

use std::io::Write;

use dfsim_core::{Interval, Model, Sdk};
use dfsim_scenario::{OptionEffect, option, schema};
use serde_json::Value;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");
const SCENARIO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/scenario.md");
const OPTIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/options.md");

fn between<'a>(page: &'a str, start: &str, end: &str) -> &'a str {
    page.split_once(start).and_then(|(_, rest)| rest.split_once(end)).expect(start).0
}

fn constants_table() -> String {
    let mut table = "| Key | Default | Range | Ideal | Source | Meaning |\n|---|---|---|---|---|---|\n".to_owned();
    for constant in Model::CONSTANTS {
        let [default, ideal] = [Model::new, Model::ideal].map(|model| {
            let values = [Sdk::Python, Sdk::Java, Sdk::Go].map(|sdk| (constant.get)(&model(sdk)).to_string());
            if values.iter().all(|value| *value == values[0]) { values[0].clone() } else { values.join(", ") }
        });
        let ideal = if ideal == default { "" } else { &ideal };
        let range = match constant.doubt {
            Interval::None => String::new(),
            Interval::Factor(factor) => format!("×{factor}"),
            Interval::Between(low, high) => format!("{low} to {high}"),
        };
        table += &format!(
            "| `{}` | {default} | {range} | {ideal} | {:?} | {} |\n",
            constant.name, constant.provenance, constant.meaning
        );
    }
    table
}

#[test]
fn the_table_of_constants_is_the_models() {
    let page = std::fs::read_to_string(SCENARIO).unwrap();
    let (start, end) = ("<!-- constants -->\n", "<!-- end -->");
    let (written, table) = (between(&page, start, end), constants_table());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        // Renamed into place, since the other tests are reading the page.
        let mut fresh = tempfile::Builder::new().make_in(DOCS, |path| std::fs::File::create_new(path)).unwrap();
        fresh.write_all(page.replace(&format!("{start}{written}"), &format!("{start}{table}")).as_bytes()).unwrap();
        fresh.persist(SCENARIO).unwrap();
    } else {
        assert_eq!(written, table, "run this test with UPDATE_DOCS=1 to rewrite the table");
    }
}

fn keys(schema: &Value, found: &mut Vec<String>) {
    match schema {
        Value::Array(parts) => parts.iter().for_each(|part| keys(part, found)),
        Value::Object(parts) => {
            found.extend(schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys().cloned()));
            parts.iter().filter(|(name, _)| *name != "options").for_each(|(_, part)| keys(part, found));
        }
        _ => {}
    }
}

#[test]
fn every_key_and_modelled_option_is_described() {
    let code_words = |path| {
        let page = std::fs::read_to_string(path).unwrap();
        let code = page.split('`').skip(1).step_by(2);
        code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let (schema, mut expected) = (schema(), Vec::new());
    keys(&schema, &mut expected);
    let presets = &schema["properties"]["service"]["additionalProperties"]["properties"]["preset"]["enum"];
    expected.extend(presets.as_array().unwrap().iter().map(|preset| preset.as_str().unwrap().to_owned()));
    assert!(expected.contains(&"per_batched".into()));
    let described = code_words(SCENARIO);
    expected.retain(|key| !described.contains(key));

    let described = code_words(OPTIONS);
    let options =
        schema["properties"]["options"]["properties"].as_object().unwrap().keys().map(|name| option(name).unwrap());
    let modelled = options.filter(|(_, effect)| *effect == OptionEffect::Modelled).map(|(name, _)| name.to_owned());
    expected.extend(modelled.filter(|name| !described.contains(name)));
    assert_eq!(expected, [""; 0]);
}

#[test]
fn the_example_is_a_valid_scenario() {
    let page = std::fs::read_to_string(SCENARIO).unwrap();
    assert_eq!(crate::parse(between(&page, "```toml\n", "```")).unwrap().job().unwrap().options.workers, 20);
}
