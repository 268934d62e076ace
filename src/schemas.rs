//! Keeps the JSON Schemas in `schemas/` the same as what the types generate.

use std::path::Path;
use std::{env, fs};

use crate::{action, config, record};

const UPDATE: &str = "CTXFS_UPDATE_SCHEMAS";

#[test]
fn the_files_are_what_the_types_generate() {
    for (name, schema) in [
        ("action", schemars::schema_for!(action::Description).to_value()),
        ("config", config::schema()),
        ("record", record::schema()),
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
