use serde_json::json;

use super::*;

fn document(schemas: Value) -> Document {
    let root = json!({"openapi": "3.0.3", "s": schemas});
    Document::parse(root.to_string().as_bytes()).unwrap()
}

/// The schema `Root` as input, with its definitions.
fn input(schemas: Value) -> Value {
    let document = document(schemas);
    let root = json!({"$ref": "#/s/Root"});
    let mut converter = Converter::for_input(&document);
    let mut schema = converter.convert(&root);
    let definitions = converter.definitions();
    schema.extend((!definitions.is_empty()).then(|| ("$defs".into(), definitions.into())));
    schema.into()
}

/// Objects that each refer to all the others.
fn dense_cycle(size: usize) -> Value {
    let name = |index| if index == 0 { "Root".to_owned() } else { format!("T{index}") };
    let link = |index| (name(index), json!({"$ref": format!("#/s/{}", name(index))}));
    let object = json!({"properties": (0..size).map(link).collect::<Schema>()});
    (0..size).map(|index| (name(index), object.clone())).collect()
}

#[test]
fn old_keywords_get_their_new_form() {
    let old = json!({"type": "integer", "nullable": true, "enum": [1], "minimum": 0,
        "exclusiveMinimum": true, "exclusiveMaximum": false, "example": 1, "required": true,
        "xml": {}});
    let new = json!({"type": ["integer", "null"], "enum": [1, null], "exclusiveMinimum": 0,
        "examples": [1]});
    assert_eq!(input(json!({"Root": old})), new);
}

#[test]
fn all_of_is_merged_and_loses_read_only_properties() {
    let schema = input(json!({
        "Base": {"type": "object", "description": "base",
            "properties": {"id": {"readOnly": true}, "n": {"type": "number", "minimum": 1}}},
        "Root": {"description": "own", "allOf": [
            {"$ref": "#/s/Base"},
            {"required": ["id", "n"], "properties": {"n": {"minimum": 2}}},
        ]},
    }));
    let n = json!({"type": "number", "minimum": 1, "allOf": [{"minimum": 2}]});
    let merged =
        json!({"description": "own", "type": "object", "properties": {"n": n}, "required": ["n"]});
    assert_eq!(schema, merged);
}

#[test]
fn a_cycle_goes_through_definitions() {
    let up = json!({"allOf": [{"$ref": "#/s/Root"}], "nullable": true});
    let schema = input(json!({"Root": {"properties": {"up": up}}}));
    let properties = json!({"up": {"anyOf": [{"$ref": "#/$defs/Root"}, {"type": "null"}]}});
    assert_eq!(
        schema,
        json!({"properties": properties, "$defs": {"Root": {"properties": properties}}})
    );
}

#[test]
fn a_variant_may_extend_its_own_union() {
    let variant = |name: &str| json!({"allOf": [{"$ref": "#/s/Root"}, {"required": [name]}]});
    let schema = input(json!({
        "Root": {"oneOf": [{"$ref": "#/s/Cat"}, {"$ref": "#/s/Dog"}]},
        "Cat": variant("purr"),
        "Dog": variant("bark"),
    }));
    assert_eq!(schema, json!({"anyOf": [{"required": ["purr"]}, {"required": ["bark"]}]}));
}

#[test]
fn dense_cycles_stay_small() {
    let schema = input(dense_cycle(30));
    assert_eq!(schema["$defs"].as_object().unwrap().len(), 30);
    assert!(schema.to_string().len() < 200_000);

    let document = document(dense_cycle(30));
    let root = json!({"$ref": "#/s/Root"});
    let output = Value::from(Converter::for_output(&document).convert(&root));
    assert_eq!(output["properties"]["T1"]["properties"]["T2"], json!({CUT_MARK: true}));
}

#[test]
fn a_port_of_kubernetes_may_be_a_number_or_a_name() {
    let port = json!({"Root": {"type": "string", "format": "int-or-string"}});
    assert_eq!(input(port), json!({"type": ["integer", "string"]}));
}
