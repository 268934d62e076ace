//! Keeps the JSON Schemas in `schemas/` the same as what the types generate.

use std::path::Path;
use std::{env, fs};

use serde_json::Value;

use crate::REPOSITORY;

const UPDATE: &str = "CTXFS_UPDATE_SCHEMAS";

#[track_caller]
pub fn assert_published(name: &str, schema: &Value) {
    jsonschema::meta::validate(schema).unwrap_or_else(|why| panic!("{name}: {why}"));
    let file = format!("schemas/{name}.schema.json");
    let path = Path::new(REPOSITORY).join(&file);
    let text = format!("{schema:#}\n");
    if env::var_os(UPDATE).is_some() {
        fs::write(&path, &text).unwrap();
    }
    assert!(
        fs::read_to_string(&path).is_ok_and(|present| present == text),
        "{file} is out of date; run `{UPDATE}=1 cargo test --lib is_published`"
    );
}
