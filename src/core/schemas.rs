//! Tests that `schemas/` holds what this crate's types generate.

use ctxfs_testing::assert_published;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use crate::{action, record};

#[test]
fn the_action_schema_is_published() {
    assert_published("action", schemars::schema_for!(action::Description).as_value());
}

#[test]
fn the_record_schema_is_published() {
    assert_published("record", &record_schema());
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
