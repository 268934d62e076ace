//! Sees a converted schema as one object's properties, through any unions.

use serde_json::{Value, json};

use super::Schema;
use super::keywords::types;
use crate::json::{entries, items};

pub struct Fields {
    /// Those of every variant.
    pub properties: Schema,
    /// What every variant requires.
    pub required: Vec<String>,
    /// What each variant requires besides. One of these lists must be given whole.
    pub choices: Vec<Vec<String>>,
    /// The schema of a property that is not listed.
    pub others: Value,
}

impl Fields {
    /// `None` unless `schema` describes only objects, and perhaps null.
    pub fn of(schema: &Schema) -> Option<Self> {
        let schema = Value::from(schema.clone());
        is_object(&schema).then(|| {
            let mut fields = Self::gather(&schema);
            if fields.others.is_null() {
                fields.others = fields.properties.is_empty().into();
            }
            for name in fields.required.iter().chain(fields.choices.iter().flatten()) {
                fields.properties.entry(name).or_insert(json!({}));
            }
            fields
        })
    }

    fn gather(schema: &Value) -> Self {
        let names = items(&schema["required"]).iter().filter_map(Value::as_str);
        let mut fields = Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: names.map(str::to_owned).collect(),
            choices: Vec::new(),
            others: schema["additionalProperties"].clone(),
        };
        for union in unions(schema) {
            fields.add_union(variants(union).map(Self::gather).collect());
        }
        fields
    }

    fn add_union(&mut self, variants: Vec<Self>) {
        let mut choices: Vec<_> = variants.iter().map(|variant| variant.required.clone()).collect();
        for name in choices.first().into_iter().flatten() {
            if choices.iter().all(|names| names.contains(name)) && !self.required.contains(name) {
                self.required.push(name.clone());
            }
        }
        choices.iter_mut().for_each(|names| names.retain(|name| !self.required.contains(name)));
        if self.choices.is_empty() && choices.iter().all(|names| !names.is_empty()) {
            self.choices = choices;
        }

        let mut forms = indexmap::IndexMap::<String, Vec<Value>>::new();
        for variant in variants {
            if !variant.others.is_null() && variant.others != false && self.others.is_null() {
                self.others = true.into();
            }
            for (name, property) in variant.properties {
                let known = forms.entry(name).or_default();
                if !known.contains(&property) {
                    known.push(property);
                }
            }
        }
        for (name, forms) in forms {
            self.properties.entry(name).or_insert_with(|| any_form(forms));
        }
    }
}

fn any_form(mut forms: Vec<Value>) -> Value {
    if forms.len() == 1 {
        return forms.remove(0);
    }
    match forms.iter().find_map(|form| form.get("description")) {
        Some(description) => json!({"description": description, "anyOf": forms}),
        None => json!({"anyOf": forms}),
    }
}

/// A schema's own `anyOf`, and those that merging had to set aside.
fn unions(schema: &Value) -> impl Iterator<Item = &Value> {
    std::iter::once(schema).chain(items(&schema["allOf"])).filter_map(|part| part.get("anyOf"))
}

fn variants(union: &Value) -> impl Iterator<Item = &Value> {
    items(union).iter().filter(|variant| variant["type"] != "null")
}

fn is_object(schema: &Value) -> bool {
    let kinds = types(&schema["type"]);
    if kinds.iter().any(|kind| kind != "object" && kind != "null") {
        return false;
    }
    let says_so = |(keyword, _): (&str, _)| {
        matches!(keyword, "properties" | "additionalProperties" | "required")
    };
    if kinds.iter().any(|kind| kind == "object") || entries(schema).any(says_so) {
        return true;
    }
    let mut all = unions(schema).flat_map(variants).peekable();
    all.peek().is_some() && all.all(is_object)
}
