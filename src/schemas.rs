//! Keeps the JSON Schemas in `schemas/` the same as what the types generate.

use std::path::Path;
use std::{env, fs};

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use crate::{action, config, record};

const UPDATE: &str = "CTXFS_UPDATE_SCHEMAS";

#[test]
fn the_files_are_what_the_types_generate() {
    for (name, schema) in [
        ("action", schemars::schema_for!(action::Description).to_value()),
        ("config", config::schema()),
        ("record", record_schema()),
    ] {
        jsonschema::meta::validate(&schema).unwrap_or_else(|why| panic!("{name}: {why}"));
        let file = format!("schemas/{name}.schema.json");
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&file);
        let text = format!("{schema:#}\n");
        if env::var_os(UPDATE).is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert!(
            fs::read_to_string(&path).is_ok_and(|present| present == text),
            "{file} is out of date; run `{UPDATE}=1 cargo test --lib schemas::`"
        );
    }
}

/// A record leaves out what it lacks, so no field is ever `null`.
fn record_schema() -> Value {
    let without_null = |schema: &mut Schema| {
        if let Some(Value::Array(types)) = schema.get("type") {
            schema.insert("type".into(), types[0].clone());
        }
        if let Some(Value::Array(forms)) = schema.get_mut("anyOf") {
            forms.retain(|form| form["type"] != "null");
        }
        if schema.get("type").is_some_and(|kind| kind == "integer") {
            schema.remove("format");
        }
    };
    let settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(without_null));
    settings.into_generator().into_root_schema_for::<record::Entry>().to_value()
}
