//! The introspection query, and its answer rewritten as SDL.

use apollo_compiler::ast::Document;
use serde_json::Value;

use crate::json::{self, items};
use ctxfs_core::error::{Error, Result};

const BUILT_IN: [&str; 5] = ["String", "Int", "Float", "Boolean", "ID"];
/// Enough for `[[[T!]!]!]!`.
const WRAPPERS: usize = 7;

/// The query as of the specifications of 2025 and 2018, and one between them. A server refuses
/// those that are newer than itself.
pub fn queries() -> [String; 3] {
    [query(true, "isOneOf"), query(true, ""), query(false, "")]
}

fn query(deprecated_inputs: bool, one_of: &str) -> String {
    let all = "(includeDeprecated: true)";
    let status = "isDeprecated deprecationReason";
    let (all_inputs, input_status) = if deprecated_inputs { (all, status) } else { ("", "") };
    let reference = "kind name ofType { ".repeat(WRAPPERS) + "kind name" + &" }".repeat(WRAPPERS);
    format!(
        "query IntrospectionQuery {{ __schema {{ queryType {{ name }} mutationType {{ name }} \
         subscriptionType {{ name }} types {{ kind name description {one_of} \
         fields{all} {{ name description {status} \
         args{all_inputs} {{ ...Input }} type {{ ...Ref }} }} \
         inputFields{all_inputs} {{ ...Input }} enumValues{all} {{ name description {status} }} \
         interfaces {{ name }} possibleTypes {{ name }} }} }} }} \
         fragment Input on __InputValue {{ name description defaultValue {input_status} \
         type {{ ...Ref }} }} \
         fragment Ref on __Type {{ {reference} }}"
    )
}

pub fn to_sdl(json: &str) -> Result<String> {
    json::check_count(json.as_bytes()).map_err(|why| Error::invalid(format!("it {why}")))?;
    let answer: Value = serde_json::from_str(json)
        .map_err(|error| Error::invalid(format!("it is not valid JSON: {error}")))?;
    let holders = [&answer["data"]["__schema"], &answer["__schema"], &answer];
    let schema =
        holders.into_iter().find(|schema| schema["types"].is_array()).ok_or_else(|| {
            Error::invalid(
                "this JSON has no `__schema`, so it is no answer to an introspection query",
            )
        })?;
    let roots = ["query", "mutation", "subscription"].map(|kind| {
        let root = schema[format!("{kind}Type")]["name"].as_str();
        root.map(|root| format!("{kind}: {root} ")).unwrap_or_default()
    });
    let is_own = |ty: &&Value| !name(ty).starts_with("__") && !BUILT_IN.contains(&name(ty));
    let definitions: String =
        items(&schema["types"]).iter().filter(is_own).map(definition).collect();
    Ok(format!("{}schema {{ {}}}\n{definitions}", description(schema), roots.concat()))
}

fn definition(ty: &Value) -> String {
    let block = |key: &str, item| joined(&ty[key], item, " {\n", "\n", "\n}");
    let names =
        |key: &str, before, between| joined(&ty[key], |ty| name(ty).into(), before, between, "");
    let with_fields = || names("interfaces", " implements ", " & ") + &block("fields", member);
    let (keyword, body) = match ty["kind"].as_str() {
        Some("OBJECT") => ("type", with_fields()),
        Some("INTERFACE") => ("interface", with_fields()),
        Some("UNION") => ("union", names("possibleTypes", " = ", " | ")),
        Some("ENUM") => ("enum", block("enumValues", member)),
        Some("INPUT_OBJECT") => {
            let one_of = if ty["isOneOf"] == true { " @oneOf" } else { "" };
            ("input", format!("{one_of}{}", block("inputFields", member)))
        }
        _ => ("scalar", String::new()),
    };
    format!("{}{keyword} {}{body}\n", description(ty), name(ty))
}

/// A field, an argument or a value of an enum.
fn member(item: &Value) -> String {
    let arguments = joined(&item["args"], member, "(", ", ", ")");
    let mut text = format!("{}{}{arguments}", description(item), name(item));
    if item["type"].is_object() {
        text += &format!(": {}", reference(&item["type"]));
    }
    // Some servers print defaults that are not GraphQL, such as an unquoted date.
    let is_literal = |value: &&str| Document::parse(format!("{{a(b: {value}\n)}}"), "").is_ok();
    if let Some(default) = item["defaultValue"].as_str().filter(is_literal) {
        text += &format!(" = {default}\n");
    }
    if item["isDeprecated"] == true {
        text += &match &item["deprecationReason"] {
            reason @ Value::String(_) => format!(" @deprecated(reason: {reason})"),
            _ => " @deprecated".into(),
        };
    }
    text
}

fn reference(ty: &Value) -> String {
    match ty["kind"].as_str() {
        Some("NON_NULL") => format!("{}!", reference(&ty["ofType"])),
        Some("LIST") => format!("[{}]", reference(&ty["ofType"])),
        _ => name(ty).to_owned(),
    }
}

/// A JSON string is a GraphQL string too.
fn description(item: &Value) -> String {
    match &item["description"] {
        quoted @ Value::String(text) if !text.is_empty() => format!("{quoted} "),
        _ => String::new(),
    }
}

fn joined(
    list: &Value,
    item: fn(&Value) -> String,
    open: &str,
    between: &str,
    close: &str,
) -> String {
    match items(list) {
        [] => String::new(),
        items => format!("{open}{}{close}", Vec::from_iter(items.iter().map(item)).join(between)),
    }
}

fn name(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_default()
}
