//! What a JSON Schema says about a value, seen through `$ref`, `allOf`, `anyOf` and `oneOf`.
//!
//! This guides parsing and help. Whether a value is valid is the validator's to say.

use std::ptr;

use indexmap::IndexSet;
use percent_encoding::percent_decode_str;
use serde_json::Value;

// Under another name, since `items` is a schema's keyword here.
pub use ctxfs_sources::json::items as list;

/// Bounds the work that a hostile schema can cause.
const MAX_PARTS: usize = 256;

#[derive(Clone)]
pub struct Shape<'a> {
    root: &'a Value,
    parts: Vec<Part<'a>>,
}

#[derive(Clone, Copy)]
struct Part<'a> {
    schema: &'a Value,
    reach: Reach,
}

/// How a subschema was reached from the schema that a shape describes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// It always applies.
    Certain,
    /// Through the first member of each union on the way.
    FirstChoice,
    OtherChoice,
}

impl<'a> Shape<'a> {
    pub fn of(root: &'a Value) -> Self {
        let mut shape = Self { root, parts: Vec::new() };
        shape.gather(root, Reach::Certain);
        shape
    }

    fn gather(&mut self, schema: &'a Value, reach: Reach) {
        if self.parts.len() >= MAX_PARTS || self.schemas().any(|seen| ptr::eq(seen, schema)) {
            return;
        }
        self.parts.push(Part { schema, reach });
        for member in referent(self.root, schema).into_iter().chain(list(&schema["allOf"])) {
            self.gather(member, reach);
        }
        for union in ["anyOf", "oneOf"] {
            let members = list(&schema[union]);
            let first = members.iter().position(|member| member["type"] != "null");
            for (index, member) in members.iter().enumerate() {
                let choice =
                    if Some(index) == first { Reach::FirstChoice } else { Reach::OtherChoice };
                self.gather(member, reach.max(choice));
            }
        }
    }

    fn schemas(&self) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().map(|part| part.schema)
    }

    fn child(&self, pick: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let mut child = Self { root: self.root, parts: Vec::new() };
        for part in &self.parts {
            if let Some(schema) = pick(part.schema) {
                child.gather(schema, part.reach);
            }
        }
        child
    }

    /// This shape with every union settled on its first member.
    pub fn first_choice(&self) -> Self {
        let chosen = self.parts.iter().filter(|part| part.reach != Reach::OtherChoice);
        let parts = chosen.map(|part| Part { reach: Reach::Certain, ..*part }).collect();
        Self { root: self.root, parts }
    }

    pub fn property(&self, name: &str) -> Self {
        let listed = self.child(|schema| schema["properties"].get(name));
        if listed.parts.is_empty() {
            self.child(|schema| schema.get("additionalProperties"))
        } else {
            listed
        }
    }

    pub fn items(&self) -> Self {
        self.child(|schema| schema.get("items"))
    }

    pub fn item_at(&self, index: usize) -> Self {
        self.child(|schema| schema["prefixItems"].get(index).or_else(|| schema.get("items")))
    }

    /// The first value that any part gives for `keyword`.
    pub fn keyword(&self, keyword: &str) -> Option<&'a Value> {
        self.schemas().find_map(|schema| schema.get(keyword))
    }

    pub fn default(&self) -> Option<&'a Value> {
        self.keyword("default").filter(|value| !value.is_null())
    }

    /// The names of the known properties, in the schema's order.
    pub fn names(&self) -> IndexSet<&'a str> {
        let listed = self.schemas().filter_map(|schema| schema["properties"].as_object());
        let listed = listed.flat_map(|properties| properties.keys().map(String::as_str));
        listed.chain(self.required()).collect()
    }

    pub fn required(&self) -> IndexSet<&'a str> {
        let certain = self.parts.iter().filter(|part| part.reach == Reach::Certain);
        certain.flat_map(|part| list(&part.schema["required"])).filter_map(Value::as_str).collect()
    }

    /// Whether properties that it does not name are welcome: it invites them, or names none.
    pub fn is_open(&self) -> bool {
        let said = || {
            let keywords = ["additionalProperties", "unevaluatedProperties", "patternProperties"];
            self.schemas().flat_map(move |schema| keywords.map(|key| schema.get(key))).flatten()
        };
        said().any(|others| *others != false) || (said().count() == 0 && self.names().is_empty())
    }

    /// The values that `enum` and `const` name.
    pub fn choices(&self) -> Vec<&'a Value> {
        self.schemas().flat_map(choices).collect()
    }

    /// Whether a member of its union takes this type without listing choices.
    pub fn takes_any(&self, name: &str) -> bool {
        self.parts.iter().any(|Part { schema, reach }| {
            let leads_on =
                ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| schema.get(key).is_some());
            *reach != Reach::Certain
                && !leads_on
                && types(schema).contains(&name)
                && choices(schema).is_empty()
        })
    }

    /// The types other than null that it names or implies. None means any.
    pub fn types(&self) -> IndexSet<&'a str> {
        self.schemas().flat_map(types).filter(|name| *name != "null").collect()
    }

    pub fn names_type(&self, name: &str) -> bool {
        self.types().contains(name)
    }

    pub fn allows_type(&self, name: &str) -> bool {
        let types = self.types();
        types.is_empty() || types.contains(name) || (name == "integer" && types.contains("number"))
    }

    /// Whether some part takes this value, going by its type and its choices alone.
    pub fn fits(&self, value: &Value) -> bool {
        let name = type_of(value);
        let takes = |schema| {
            let types = types(schema);
            let choices = choices(schema);
            let typed = types.contains(&name) || (name == "integer" && types.contains(&"number"));
            typed && (choices.is_empty() || choices.contains(&value))
        };
        self.types().is_empty() || self.schemas().any(takes)
    }
}

/// What the `$ref` of `schema` points to.
pub fn referent<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
    root.pointer(&percent_decode_str(pointer).decode_utf8().ok()?)
}

pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn choices(schema: &Value) -> Vec<&Value> {
    list(&schema["enum"]).iter().chain(schema.get("const")).collect()
}

fn types(schema: &Value) -> Vec<&str> {
    match &schema["type"] {
        Value::String(name) => vec![name],
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        _ if schema.get("properties").is_some() => vec!["object"],
        _ if schema.get("items").is_some() => vec!["array"],
        _ => choices(schema).into_iter().map(type_of).collect(),
    }
}
