//! What a description tells about an operation's pages.

use serde_json::Value;

use super::arguments::Layout;
use super::body::Encoding;
use super::parameter::ParameterLocation;
use crate::draft::Configured;
use crate::json::{entries, items};
use crate::paging::{self, Paging, Parameter};

/// Objects of a body whose members choose the page.
const PAGING_OBJECTS: [&str; 4] = ["page", "paging", "pagination", "options"];

/// `input` is the schema of the operation's arguments.
pub fn paging(configured: &Configured, layout: &Layout, input: &Value) -> Paging {
    let in_body = match layout.body.as_ref().map(|body| body.encoding) {
        Some(Encoding::Json) => Some(paging::ParameterLocation::Json),
        Some(Encoding::Form) => Some(paging::ParameterLocation::Form),
        _ => None,
    };
    let mut parameters = Vec::new();
    for (argument, schema) in entries(&input["properties"]) {
        let (name, location) =
            match layout.bindings.iter().find(|binding| binding.argument == argument) {
                Some(binding) if binding.location == ParameterLocation::Query => {
                    (&*binding.name, Some(paging::ParameterLocation::Query))
                }
                Some(binding) if binding.location == ParameterLocation::Header => {
                    (&*binding.name, Some(paging::ParameterLocation::Header))
                }
                Some(_) => continue,
                None => (argument.strip_prefix("body.").unwrap_or(argument), in_body),
            };
        let Some(location) = location else { continue };
        let mut members = forms(schema).flat_map(|form| entries(&form["properties"])).peekable();
        if members.peek().is_none() {
            parameters.push(parameter(name.to_owned(), location, schema));
        } else if PAGING_OBJECTS.contains(&name) {
            parameters.extend(members.map(|(member, schema)| match location {
                paging::ParameterLocation::Json => {
                    parameter(format!("{name}.{member}"), location, schema)
                }
                _ => parameter(format!("{name}[{member}]"), location, schema),
            }));
        }
    }
    Paging {
        source: configured.source.to_string(),
        action: configured.path.clone(),
        rule: configured.paging.clone(),
        parameters,
        usual_location: in_body.unwrap_or_default(),
    }
}

fn parameter(name: String, location: paging::ParameterLocation, schema: &Value) -> Parameter {
    let is_text = |form: &Value| {
        form["type"] == "string" || items(&form["type"]).iter().any(|kind| kind == "string")
    };
    let number = |keyword: &str| forms(schema).find_map(|form| form[keyword].as_u64());
    let said = forms(schema).flat_map(|form| [&form["description"], &form["format"]]);
    let said = said.filter_map(Value::as_str).collect::<Vec<_>>().join(" ").to_lowercase();
    let mut words = said.split(|c: char| !c.is_alphabetic());
    Parameter {
        name,
        location,
        counts: !forms(schema).any(is_text),
        default: number("default"),
        minimum: number("minimum"),
        takes_no_id: words.any(|word| matches!(word, "cursor" | "date" | "time" | "timestamp")),
    }
}

/// The schema, and the members of its union.
fn forms(schema: &Value) -> impl Iterator<Item = &Value> {
    std::iter::once(schema).chain(items(&schema["anyOf"]))
}
