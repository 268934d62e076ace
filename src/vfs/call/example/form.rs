//! The forms that a value may take: its schemas, with one member picked from every union.

use std::ptr;

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use crate::call::complexity::with_stack_for;
use crate::call::shape::{list, referent, type_of};
use crate::call::validate::compile;

/// Bound the work that a hostile schema can cause.
const MAX_FORMS: usize = 32;
const MAX_STEPS: usize = 2_000;
const MAX_PARTS: usize = 64;

/// Keywords that a made-up value might miss, and that hold no schema.
const LIMITS: &str = "pattern minLength maxLength minimum maximum exclusiveMinimum \
    exclusiveMaximum multipleOf minItems maxItems uniqueItems minProperties maxProperties";
/// Keywords that can be met only by trying.
const CONDITIONS: &str = "oneOf not if then else contains minContains maxContains \
    dependentSchemas propertyNames patternProperties";

/// Schemas that all apply to one value.
#[derive(Clone)]
pub struct Form<'a> {
    root: &'a Value,
    parts: Vec<&'a Value>,
}

impl<'a> Form<'a> {
    /// The forms that meet all of `schemas`, in the order of their unions' members.
    pub fn all(root: &'a Value, schemas: &[&'a Value]) -> Vec<Self> {
        let mut forms = Vec::new();
        // Each holds a form so far, and the choices that are still to be made for it.
        let choices: Vec<_> = schemas.iter().rev().map(|s| std::slice::from_ref(*s)).collect();
        let mut unfinished = vec![(Self { root, parts: Vec::new() }, choices)];
        for _ in 0..MAX_STEPS {
            let Some((form, mut choices)) = unfinished.pop() else { break };
            match choices.pop() {
                None if forms.len() == MAX_FORMS => break,
                None => forms.push(form),
                Some(members) => {
                    let members = members.iter().take(MAX_FORMS).rev();
                    unfinished.extend(members.filter_map(|member| form.with(member, &choices)));
                }
            }
        }
        forms
    }

    fn with(&self, schema: &'a Value, choices: &[&'a [Value]]) -> Option<(Self, Vec<&'a [Value]>)> {
        if *schema == false || self.parts.len() == MAX_PARTS {
            return None;
        }
        let mut form = self.clone();
        let mut choices = choices.to_vec();
        if !self.parts.iter().any(|part| ptr::eq(*part, schema)) {
            form.parts.push(schema);
            let unions = ["oneOf", "anyOf"].map(|union| list(&schema[union]));
            choices.extend(unions.into_iter().filter(|members| !members.is_empty()));
            let certain = referent(self.root, schema).into_iter().chain(list(&schema["allOf"]));
            choices.extend(certain.rev().map(std::slice::from_ref));
        }
        Some((form, choices))
    }

    /// What each part says for `keyword`.
    pub fn each(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    pub fn least(&self, keyword: &'static str) -> usize {
        self.each(keyword).filter_map(Value::as_u64).max().unwrap_or(0) as usize
    }

    pub fn most(&self, keyword: &'static str) -> usize {
        self.each(keyword).filter_map(Value::as_u64).min().map_or(usize::MAX, |most| most as usize)
    }

    pub fn choices(&self) -> impl Iterator<Item = &'a Value> {
        self.each("const").chain(self.each("enum").flat_map(list))
    }

    /// The types that every part allows, the likeliest first.
    pub fn types(&self) -> IndexSet<&'a str> {
        let named = self.each("type").flat_map(type_names);
        let hints = [("properties", "object"), ("required", "object"), ("items", "array")];
        let implied = hints.into_iter().filter(|(hint, _)| self.each(hint).next().is_some());
        let any = ["string", "integer", "boolean", "object", "array"];
        let types = named.chain(implied.map(|(_, name)| name)).chain(any);
        types.filter(|name| self.allows(name)).collect()
    }

    pub fn allows(&self, name: &str) -> bool {
        let covers = |named| named == name || (named, name) == ("number", "integer");
        self.each("type").all(|types| type_names(types).any(covers))
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        let listed = self.each("properties").filter_map(Value::as_object);
        listed.flat_map(Map::keys).map(String::as_str)
    }

    pub fn property(&self, name: &str) -> Vec<&'a Value> {
        let pick = |part: &&'a Value| {
            let others = part.get("additionalProperties");
            part["properties"].get(name).or(others.filter(|_| part["patternProperties"].is_null()))
        };
        self.parts.iter().filter_map(pick).collect()
    }

    pub fn item(&self, index: usize) -> Vec<&'a Value> {
        let pick = |part: &&'a Value| part["prefixItems"].get(index).or_else(|| part.get("items"));
        self.parts.iter().filter_map(pick).chain(self.each("contains")).collect()
    }

    /// A test of a value whose members and items are right already. It compiles only the keywords
    /// in doubt, because a mere `ls -l` renders the help of every action in a folder.
    pub fn test(&self) -> impl Fn(&Value) -> bool {
        let only = |part: &Value, keywords: &str| -> Map<String, Value> {
            let keywords = keywords.split_whitespace();
            keywords.filter_map(|key| Some((key.to_owned(), part.get(key)?.clone()))).collect()
        };
        let doubts = |keywords| {
            let parts = self.parts.iter().map(move |part| only(part, keywords));
            parts.filter(|part| !part.is_empty()).collect::<Vec<_>>()
        };
        let limits = doubts(LIMITS);
        let conditions = doubts(CONDITIONS);
        let mut schema = only(self.root, if conditions.is_empty() { "" } else { "$defs" });
        let doubts = [limits, conditions].concat();
        schema.insert("allOf".to_owned(), json!(doubts));
        let validator = (!doubts.is_empty()).then(|| compile(&schema.into()).ok()).flatten();
        move |value| {
            self.allows(type_of(value))
                && self.each("const").all(|only| only == value)
                && self.each("enum").all(|choices| list(choices).contains(value))
                && validator.as_ref().is_none_or(|validator| {
                    with_stack_for(value, || validator.is_valid(value)).unwrap_or(false)
                })
        }
    }
}

fn type_names(types: &Value) -> impl Iterator<Item = &str> {
    list(types).iter().chain([types]).filter_map(Value::as_str)
}
