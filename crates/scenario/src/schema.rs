//! The scenario file's JSON Schema, for editors. It shows the standard spellings; dfsim itself reads more.

use dfsim_core::Sdk;
use serde_json::{Map, Value, json};

use crate::catalogue;
use crate::format::FORMAT;
use crate::machines::machines;
use crate::shape::{Shape, Table};
use crate::units::{Scale, Unit};

pub fn schema() -> Value {
    let mut schema = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": "dfsim scenario" });
    extend(&mut schema, of(&FORMAT));
    extend(&mut schema, json!({ "required": ["job", "step"] }));
    schema
}

fn of(shape: &Shape) -> Value {
    match shape {
        Shape::Number(scale) => number(*scale),
        Shape::Switch => json!({ "type": "boolean" }),
        Shape::Text => json!({ "type": "string" }),
        Shape::Choice(words) => json!({ "enum": words }),
        Shape::Machine => {
            let names: Vec<_> = machines().iter().map(|found| &found.machine.name).collect();
            json!({ "anyOf": [{ "enum": names }, { "type": "string", "pattern": "custom-[0-9]+-[0-9]+(-ext)?$" }] })
        }
        Shape::Words => json!({ "type": ["array", "string"], "items": { "type": "string" } }),
        Shape::List(item) if item.table().is_some() => json!({ "type": "array", "items": of(item) }),
        Shape::List(item) => json!({ "anyOf": [{ "type": "array", "items": of(item) }, of(item)] }),
        Shape::Table(table) => match table.short.and_then(|short| table.get(short)) {
            Some(short) => json!({ "anyOf": [of(&short.shape), object(table)] }),
            None => object(table),
        },
        Shape::Named(each) => json!({ "type": "object", "additionalProperties": of(each) }),
        Shape::Paths => json!({ "type": "object" }),
        Shape::Either(shapes) => json!({ "anyOf": shapes.iter().map(of).collect::<Vec<_>>() }),
        Shape::Anything => json!({}),
    }
}

fn number(Scale { unit, range: (least, most) }: Scale) -> Value {
    let (pattern, example) = match unit {
        Unit::Count | Unit::Number => return json!({ "type": ["number", "string"], "minimum": least, "maximum": most }),
        Unit::Time => (r"[0-9] *[A-Za-zµμ]+ *$", "1.5 s"),
        Unit::Size => (r"[0-9] *[A-Za-z]+ *$", "1.5 GiB"),
        Unit::Rate => ("/|^unlimited$", "5000/s"),
        Unit::Speed => ("/|^unlimited$", "100 MB/s"),
    };
    json!({ "type": "string", "pattern": pattern, "examples": [example] })
}

fn object(table: &Table) -> Value {
    let mut properties = Map::new();
    for key in &table.keys {
        let kinds = if key.kinds.is_empty() { String::new() } else { format!(" (for {})", key.kinds_in_words()) };
        let mut property = json!({ "description": format!("{}{kinds}", key.meaning) });
        extend(&mut property, of(&key.shape));
        if let Some(default) = &key.default {
            property["default"] = json!(default.to_value());
        }
        properties.insert(key.name.into(), property);
    }
    if table.is_options() {
        let java = table.keys.iter().map(|key| (catalogue::spelled(key.name, Sdk::Java), key.name));
        for (spelling, name) in catalogue::spellings().map(|(alias, name)| (alias.to_owned(), name)).chain(java) {
            let same = json!({ "$ref": format!("#/properties/options/properties/{name}") });
            properties.entry(spelling).or_insert(same);
        }
    }
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn extend(schema: &mut Value, more: Value) {
    if let (Value::Object(schema), Value::Object(more)) = (schema, more) {
        schema.extend(more);
    }
}
