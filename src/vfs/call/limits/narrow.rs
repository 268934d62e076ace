//! The input schema as a limited agent sees it. It informs; `enforce` is what holds.

use serde_json::{Value, json};

use super::sites::{self, Step};
use crate::call::shape::{Shape, list};
use ctxfs_core::policy::{Rule, Terms};

pub fn input(original: &Value, terms: &Terms) -> Value {
    let mut input = original.clone();
    for limit in &terms.limits {
        for rule in &limit.rules {
            for site in sites::declared(original, rule) {
                narrow(&mut input, &site, rule, limit.asks);
            }
        }
    }
    input
}

fn narrow(input: &mut Value, site: &[Step], rule: &Rule, asks: bool) {
    let name = site[0].name.as_str();
    let is_top = site.len() == 1;
    let shape = Shape::of(input).property(name);
    let description = shape.keyword("description").and_then(Value::as_str).unwrap_or_default();
    let description = format!("{} {description}", note(rule, is_top, asks)).trim().to_owned();
    let offered: Vec<_> = shape.choices().into_iter().cloned().collect();

    let property = &mut input["properties"][name];
    if !property.is_object() {
        *property = json!({});
    }
    match (asks, is_top) {
        (true, _) => {}
        (false, true) => restrict(property, rule, &offered),
        (false, false) => also(property, below(site, rule)),
    }
    if !description.is_empty() {
        property["description"] = description.into();
    }
    let constant = rule.constant();
    if let Some(constant) = constant.filter(|_| is_top) {
        property["default"] = constant.clone();
    }

    let mut required = list(&input["required"]).to_vec();
    if constant.is_some() && is_top {
        required.retain(|other| other != name);
    } else if constant.is_none() && !asks && !required.contains(&name.into()) {
        required.push(name.into());
    }
    input["required"] = required.into();
}

/// What the help would not show otherwise.
fn note(rule: &Rule, is_top: bool, asks: bool) -> String {
    let Rule { key, schema, .. } = rule;
    let subject = if is_top { "it" } else { key };
    match rule.constant() {
        _ if asks => format!("Needs a person's approval unless {subject} fits {schema}."),
        Some(_) if is_top => "Fixed.".to_owned(),
        Some(constant) => format!("{key} is fixed at {constant}."),
        None if is_top && schema.get("enum").is_some() => String::new(),
        None => format!("Limit: {subject} must fit {schema}."),
    }
}

fn restrict(property: &mut Value, rule: &Rule, offered: &[Value]) {
    let default = property.get("default").filter(|default| rule.admits(default)).cloned();
    if rule.constant().is_some() {
        *property = rule.schema.clone();
    } else if let named @ [_, ..] = list(&rule.schema["enum"]) {
        let fits = |it: &&Value| rule.admits(it) && (offered.is_empty() || offered.contains(it));
        *property = json!({ "enum": named.iter().filter(fits).collect::<Vec<_>>() });
    } else {
        merge(property, rule);
    }
    if let Some(keywords) = property.as_object_mut() {
        keywords.retain(|keyword, _| !matches!(keyword.as_str(), "default" | "examples"));
        keywords.extend(default.map(|default| ("default".to_owned(), default)));
    }
}

fn merge(property: &mut Value, rule: &Rule) {
    if let Some(Value::Array(choices)) = property.get_mut("enum") {
        choices.retain(|choice| rule.admits(choice));
    }
    for (keyword, value) in rule.schema.as_object().into_iter().flatten() {
        let own = &property[keyword];
        let bound = keyword.to_lowercase();
        let replaces = match (own.as_f64(), value.as_f64()) {
            (Some(own), Some(new)) if bound.contains("max") => new < own,
            (Some(own), Some(new)) if bound.contains("min") => new > own,
            _ => own.is_null(),
        };
        if replaces {
            property[keyword] = value.clone();
        } else if keyword != "type" {
            also(property, json!({ keyword: value }));
        }
    }
}

/// A schema for the site's first step that says what the rest must be.
fn below(site: &[Step], rule: &Rule) -> Value {
    let [step, next, ..] = site else { return rule.schema.clone() };
    let mut schema = json!({ "properties": { &next.name: below(&site[1..], rule) } });
    if rule.constant().is_none() {
        schema["required"] = json!([next.name]);
    }
    if step.is_list { json!({ "items": schema }) } else { schema }
}

fn also(property: &mut Value, schema: Value) {
    property["allOf"] = list(&property["allOf"]).iter().cloned().chain([schema]).collect();
}
