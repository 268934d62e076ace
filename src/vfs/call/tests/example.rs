use std::process::Command;

use super::*;

/// The words of the example for one required argument, as a shell splits them.
async fn example(schema: &Value) -> (Arc<Bench>, Option<Vec<String>>) {
    let node = json!({"$ref": "#/$defs/node"});
    let next = |next| json!({"type": "object", "properties": {"next": next}, "required": ["next"]});
    let definitions = json!({
        "node": {"anyOf": [next(node.clone()), {"type": "integer"}]},
        "tree": next(json!({"type": "array", "items": {"$ref": "#/$defs/tree"}})),
        "chain": next(json!({"anyOf": [{"$ref": "#/$defs/chain"}, {"type": "null"}]})),
        "endless": next(json!({"$ref": "#/$defs/endless"})),
    });
    let input = json!({"properties": {"x": schema}, "required": ["x"], "$defs": definitions});
    let bench = Bench::new(Effect::Read, input);
    let help = bench.call(&["--help"]).await;
    assert_eq!(help.exit, 0, "{help:?}");
    let help = String::from_utf8(help.stdout).unwrap();
    let words = help.lines().find_map(|line| line.strip_prefix("Example: ")).map(|line| {
        let split = Command::new("sh").args(["-c", &format!("printf '%s\\n' {line}")]).output();
        let split = String::from_utf8(split.unwrap().stdout).unwrap();
        split.lines().skip(1).map(str::to_owned).collect()
    });
    (bench, words)
}

#[tokio::test]
async fn the_example_meets_the_schema() {
    let schemas = json!([
        {"type": "string", "pattern": "^[0-9a-f]+$", "minLength": 40, "maxLength": 40},
        {"type": "string", "pattern": "^sk_[0-9]+_end$", "minLength": 20},
        {"type": "string", "pattern": "^(?=.*[A-Z])(?=.*\\d)(?=.*[!?]).{12,}$"},
        {"type": "string", "pattern": "(not a regex"},
        {"type": "string", "maxLength": 2, "examples": ["too long"]},
        {"type": "string", "enum": ["it's $HOME"]},
        {"const": "line\nbreak \u{202e}"},
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7, "examples": [3]},
        {"type": "integer", "maximum": -5},
        {"type": "integer", "minimum": 9007199254740993u64, "maximum": 9007199254740993u64},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.5},
        {"type": "number", "minimum": 0.25, "maximum": 0.35, "multipleOf": 0.1},
        {"type": "null"},
        {"allOf": [{"enum": ["a", "b"]}, {"enum": ["b", "c"]}]},
        {"allOf": [{"type": ["string", "integer"]}, {"type": "number", "minimum": 3}]},
        {"oneOf": [{"type": "integer"}, {"type": "integer", "maximum": 3}]},
        {"anyOf": [{"type": "string", "enum": ["7"]}, {"type": "integer"}]},
        {"type": "string", "not": {"const": "X"}},
        {"type": "array", "items": {"type": "string"}, "minItems": 3, "uniqueItems": true},
        {"type": "array", "prefixItems": [{"type": "integer"}, {"type": "boolean"}], "minItems": 2},
        {"type": "array", "contains": {"const": 4}},
        {"type": "array", "maxItems": 0},
        {"type": "object", "minProperties": 2, "additionalProperties": {"type": "integer"}},
        {"type": "object", "required": ["a"], "dependentRequired": {"a": ["b"]}},
        {"properties": {"a": {}, "b": {}}, "if": {"required": ["a"]}, "else": {"required": ["b"]}},
        {"$ref": "#/$defs/node"},
        {"$ref": "#/$defs/tree"},
        {"$ref": "#/$defs/chain"},
    ]);
    for schema in schemas.as_array().unwrap() {
        let (bench, words) = example(schema).await;
        let words = words.unwrap_or_else(|| panic!("no example for {schema}"));
        let answer = bench.call(&words.iter().map(String::as_str).collect::<Vec<_>>()).await;
        assert_eq!(answer.exit, 0, "{words:?} for {schema}: {answer:?}");
    }
}

#[tokio::test]
async fn no_example_is_shown_where_nothing_fits() {
    for schema in [
        json!({"$ref": "#/$defs/endless"}),
        json!({"type": "integer", "minimum": 2, "maximum": 1}),
        json!({"type": "array", "minItems": 1_000_000_000}),
    ] {
        assert_eq!(example(&schema).await.1, None, "for {schema}");
    }
}
