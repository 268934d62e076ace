//! Searches for a small value that a schema accepts. A dead end sends it to the next form.

use std::ptr;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::form::Form;
use super::scalars::{self, VARIETY};
use crate::call::shape::list;
use ctxfs_core::wording::is_unsafe;

/// Stop a schema that requires absurdly much.
const MAX_TRIES: usize = 1_000;
const MAX_DEPTH: usize = 24;
/// The depth of an argument, which lies in the object of them all.
const ARGUMENT_DEPTH: usize = 2;
/// A vendor's example that is longer than this costs more than it teaches.
const MAX_BORROWED: usize = 60;

pub fn arguments(schema: &Value) -> Option<Map<String, Value>> {
    let mut generator = Generator { root: schema, ancestors: Vec::new(), tries_left: MAX_TRIES };
    match generator.value("", &[schema], 0)? {
        Value::Object(arguments) => Some(arguments),
        _ => None,
    }
}

struct Generator<'a> {
    root: &'a Value,
    /// The schemas of each value that contains the current one.
    ancestors: Vec<Vec<*const Value>>,
    tries_left: usize,
}

impl<'a> Generator<'a> {
    /// Each `variant` gives another value, as far as there are any.
    fn value(&mut self, name: &str, schemas: &[&'a Value], variant: usize) -> Option<Value> {
        let identity: Vec<_> = schemas.iter().map(|schema| ptr::from_ref(*schema)).collect();
        let is_too_deep = self.ancestors.contains(&identity) || self.ancestors.len() > MAX_DEPTH;
        if is_too_deep || self.tries_left == 0 {
            return None;
        }
        self.ancestors.push(identity);
        let forms = Form::all(self.root, schemas);
        let value = forms.iter().find_map(|form| self.of_form(name, form, variant));
        self.ancestors.pop();
        // Null teaches nothing, so it is the last resort.
        value.or_else(|| forms.iter().any(|form| form.test()(&Value::Null)).then_some(Value::Null))
    }

    fn of_form(&mut self, name: &str, form: &Form<'a>, variant: usize) -> Option<Value> {
        self.tries_left = self.tries_left.checked_sub(1)?;
        let fits = form.test();
        let pick = |candidates: &mut dyn Iterator<Item = Value>| {
            let mut seen = IndexSet::new();
            let fresh = candidates.filter(|value| fits(value) && seen.insert(value.to_string()));
            fresh.take(variant + 1).last()
        };
        let borrowed = || borrowed(form).cloned();
        if form.choices().next().is_some() {
            let mut choices: Vec<_> = form.choices().filter(|choice| !choice.is_null()).collect();
            choices.sort_by_key(|choice| **choice == "");
            return pick(&mut borrowed().chain(choices.into_iter().cloned()));
        }
        form.types().into_iter().find_map(|kind| match kind {
            "string" => pick(&mut borrowed().chain(scalars::strings(name, form))),
            "integer" | "number" => pick(&mut borrowed().chain(scalars::numbers(form))),
            "boolean" => pick(&mut [true, false].map(Value::from).into_iter()),
            "array" => self.array(name, form).filter(&fits),
            "object" => self.object(form, variant, &fits),
            _ => None,
        })
    }

    fn array(&mut self, name: &str, form: &Form<'a>) -> Option<Value> {
        let least = form.least("minItems").max(form.least("minContains"));
        let leading = form.each("prefixItems").map(|items| list(items).len()).max().unwrap_or(1);
        let length = least.max(leading).min(form.most("maxItems"));
        let is_unique = form.each("uniqueItems").any(|unique| *unique == true);
        let item = |index| self.value(name, &form.item(index), if is_unique { index } else { 0 });
        let items: Vec<_> = (0..length).map_while(item).collect();
        (items.len() >= least).then(|| items.into())
    }

    fn object(
        &mut self,
        form: &Form<'a>,
        variant: usize,
        fits: &dyn Fn(&Value) -> bool,
    ) -> Option<Value> {
        let mut object = Map::new();
        for name in form.each("required").flat_map(list).filter_map(Value::as_str) {
            self.add(&mut object, name, form, variant)?;
        }
        // What a count or a condition still asks for is most likely among the optional members.
        let unlisted = (1..=VARIETY).map(|number| format!("key{number}"));
        let mut smallest = None;
        let mut optional = form.names().map(str::to_owned).chain(unlisted);
        loop {
            let candidate = Some(Value::Object(object.clone())).filter(fits);
            // An empty argument shows nothing, and cannot stand in a URL's path.
            let is_too_empty = object.is_empty() && self.ancestors.len() == ARGUMENT_DEPTH;
            if candidate.is_some() && !is_too_empty {
                return candidate;
            }
            smallest = smallest.or(candidate);
            let Some(name) = optional.next() else { return smallest };
            let mut larger = object.clone();
            if self.add(&mut larger, &name, form, variant).is_some() {
                object = larger;
            }
        }
    }

    /// Adds a member, and those that it depends on.
    fn add(
        &mut self,
        object: &mut Map<String, Value>,
        name: &str,
        form: &Form<'a>,
        variant: usize,
    ) -> Option<()> {
        if object.contains_key(name) {
            return Some(());
        }
        object.insert(name.to_owned(), self.value(name, &form.property(name), variant)?);
        let needed = form.each("dependentRequired").flat_map(|needs| list(&needs[name]));
        needed.filter_map(Value::as_str).try_for_each(|name| self.add(object, name, form, variant))
    }
}

/// The scalars that the schema itself offers. Vendors' larger examples are too often invalid.
fn borrowed<'a>(form: &Form<'a>) -> impl Iterator<Item = &'a Value> {
    let examples = form.each("examples").flat_map(list).chain(form.each("example"));
    examples.chain(form.each("default")).filter(|value| match value {
        Value::String(text) => {
            (1..=MAX_BORROWED).contains(&text.len())
                && !text.contains(|c| is_unsafe(c) || c == '\n')
        }
        other => other.is_number() || other.is_boolean(),
    })
}
