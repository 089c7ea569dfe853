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

/// Each key outside `[options]`, with its own schema.
fn keys(schema: &Value) -> Vec<(&str, &Value)> {
    match schema {
        Value::Array(parts) => parts.iter().flat_map(keys).collect(),
        Value::Object(parts) => {
            let own = schema["properties"].as_object().into_iter().flatten().map(|(name, key)| (name.as_str(), key));
            own.chain(parts.iter().filter(|(name, _)| *name != "options").flat_map(|(_, part)| keys(part))).collect()
        }
        _ => Vec::new(),
    }
}

fn code_words(text: &str) -> Vec<String> {
    let code = text.split('`').skip(1).step_by(2);
    code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_')).map(str::to_owned).collect()
}

/// The manual gives a default in its key's row or paragraph, in a sentence that says "absent" or "default".
#[test]
fn the_manuals_defaults_are_the_keys() {
    // These go without saying, and the list prices have a file of their own.
    let unsaid = ["0", "0 s", "0 B", "true", "false", "default", "none"];
    let listed_elsewhere = ["shuffle_gb", "streaming_engine_gb"];
    let schema = schema();
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let defaults: Vec<_> =
        keys(&schema).into_iter().filter_map(|(name, key)| Some((name, text(key.get("default")?)))).collect();

    let page = std::fs::read_to_string(SCENARIO).unwrap().replace('\r', "");
    let passages: Vec<_> = page.split("\n\n").flat_map(|block| block.split("\n|")).collect();
    let names = |passage: &str, key: &str| code_words(passage).iter().any(|word| word == key);
    let spaced = |text: &str| format!(" {} ", text.replace(['`', '"', '(', ')', ',', ';', '\n'], " "));
    for (key, default) in &defaults {
        let sentences = passages.iter().filter(|passage| names(passage, key)).flat_map(|passage| passage.split(". "));
        let mut about_it = sentences.map(spaced).filter(|it| it.contains("absent") || it.contains("default"));
        let needs_saying = !unsaid.contains(&default.as_str()) && !listed_elsewhere.contains(key);
        assert!(
            !needs_saying || about_it.any(|it| it.contains(&spaced(default))),
            "say that `{key}` is {default} when absent"
        );
    }
    for passage in passages {
        for (end, _) in passage.match_indices(" when absent") {
            let before = spaced(&passage[..end]);
            let is_number = before.split_whitespace().rev().take(2).any(|word| word.parse::<f64>().is_ok());
            let is_theirs = |(key, default): &(&str, String)| names(passage, key) && before.ends_with(&spaced(default));
            assert!(!is_number || defaults.iter().any(is_theirs), "no key has this default: {passage}");
        }
    }
}

#[test]
fn every_key_and_modelled_option_is_described() {
    let words_of = |path| code_words(&std::fs::read_to_string(path).unwrap());
    let schema = schema();
    let mut expected: Vec<_> = keys(&schema).into_iter().map(|(name, _)| name.to_owned()).collect();
    let presets = &schema["properties"]["service"]["additionalProperties"]["properties"]["preset"]["enum"];
    expected.extend(presets.as_array().unwrap().iter().map(|preset| preset.as_str().unwrap().to_owned()));
    assert!(expected.contains(&"per_batched".into()));
    let described = words_of(SCENARIO);
    expected.retain(|key| !described.contains(key));

    let described = words_of(OPTIONS);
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
