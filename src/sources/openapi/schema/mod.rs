//! Converts OpenAPI's schemas to self-contained JSON Schema 2020-12.

mod fields;
mod keywords;
mod merge;
mod repair;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::mem;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

pub use self::fields::Fields;
use self::merge::merge;
use super::document::{Document, reference};
use super::subtypes::SUBTYPES;
use crate::json::{entries, footprint, items};

pub type Schema = Map<String, Value>;

/// After this many schemas, or this deep in references, the rest goes into `$defs` unrepeated.
const INLINE_SCHEMAS: usize = 1500;
const INLINE_REFERENCES: usize = 8;
/// Beyond these, which no real description nears, a schema accepts anything.
const MAX_SCHEMAS: usize = 100_000;
const MAX_COPIED_BYTES: usize = 64 << 20;
const MAX_NESTING: usize = 64;
/// The levels of properties that a result's schema shows.
const OUTPUT_DEPTH: usize = 2;
const CUT_MARK: &str = "x-truncated";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Input,
    Output,
}

pub struct Converter<'a> {
    document: &'a Document,
    direction: Direction,
    /// The references that are being expanded, the outermost first.
    open: Vec<&'a str>,
    /// Where in `open` those begin that describe the current value, not one that contains it.
    own_start: usize,
    /// The name in `$defs` of each reference that is not inlined.
    definitions: IndexMap<&'a str, String>,
    names: HashSet<String>,
    converted: usize,
    copied: usize,
    nesting: usize,
    /// How many objects contain the current value.
    depth: usize,
    /// The argument or property that is being converted.
    pub subject: &'a str,
    /// What no value could have met, and was therefore changed or dropped.
    pub flaws: IndexSet<String>,
}

impl<'a> Converter<'a> {
    pub fn for_input(document: &'a Document) -> Self {
        Self::new(document, Direction::Input)
    }

    /// Stops at a fixed depth, so its schemas need no definitions.
    pub fn for_output(document: &'a Document) -> Self {
        Self::new(document, Direction::Output)
    }

    fn new(document: &'a Document, direction: Direction) -> Self {
        Self {
            document,
            direction,
            open: Default::default(),
            own_start: 0,
            definitions: Default::default(),
            names: Default::default(),
            converted: 0,
            copied: 0,
            nesting: 0,
            depth: 0,
            subject: "body",
            flaws: IndexSet::new(),
        }
    }

    /// The result itself is never a `$ref`; what it contains may be.
    pub fn convert(&mut self, schema: &'a Value) -> Schema {
        let schema = self.schema(schema);
        self.finished(schema)
    }

    fn finished(&mut self, schema: Schema) -> Schema {
        let mut schema = self.without_one_way_properties(schema);
        let flaws = repair::impossible(&mut schema);
        self.flaws.extend(flaws.into_iter().map(|flaw| format!("`{}` {flaw}", self.subject)));
        schema
    }

    /// The `$defs` for all that was converted.
    pub fn definitions(&mut self) -> Schema {
        let mut definitions = Schema::new();
        while let Some((&reference, name)) = self.definitions.get_index(definitions.len()) {
            let name = name.clone();
            self.subject = reference.rsplit('/').next().unwrap_or_default();
            let schema = self.expand(reference);
            definitions.insert(name, self.finished(schema).into());
        }
        definitions
    }

    fn schema(&mut self, source: &'a Value) -> Schema {
        self.converted += 1;
        if self.converted > MAX_SCHEMAS
            || self.copied > MAX_COPIED_BYTES
            || self.nesting > MAX_NESTING
        {
            return Schema::new();
        }
        self.nesting += 1;
        let mut schema = keywords::plain(source, self.document);
        self.copied += schema.values().map(footprint).sum::<usize>();
        self.add_contents(source, &mut schema);
        for keyword in ["oneOf", "anyOf"] {
            // Real variants often overlap, and `oneOf` would then refuse what the API accepts.
            let variants: Vec<_> =
                items(&source[keyword]).iter().map(|v| self.convert(v)).collect();
            merge(&mut schema, merge::any_of(variants));
        }
        self.add_subtypes(source, &mut schema);
        if let Some(reference) = reference(source) {
            merge(&mut schema, self.reference(reference));
        }
        for member in items(&source["allOf"]) {
            merge(&mut schema, self.schema(member));
        }
        self.nesting -= 1;
        let is_nullable = source["nullable"] == true || source["x-nullable"] == true;
        if is_nullable { keywords::or_null(schema) } else { schema }
    }

    /// Lets a request hold the properties of any subtype. Which go together is the server's to say.
    fn add_subtypes(&mut self, source: &'a Value, schema: &mut Schema) {
        let subtypes = items(&source[SUBTYPES]);
        let own = &self.open[self.own_start..];
        let is_inherited = subtypes.iter().filter_map(reference).any(|it| own.contains(&it));
        if subtypes.is_empty() || is_inherited || self.direction == Direction::Output {
            return;
        }
        let mut variants: Vec<_> = subtypes.iter().map(|subtype| self.convert(subtype)).collect();
        variants.push(Schema::from_iter([("type".to_owned(), "object".into())]));
        if schema.get("additionalProperties") == Some(&Value::Bool(false)) {
            schema.shift_remove("additionalProperties");
        }
        merge(schema, merge::any_of(variants));
    }

    /// Converts the keywords that describe a value's properties and items.
    fn add_contents(&mut self, source: &'a Value, schema: &mut Schema) {
        if source["items"].is_object() {
            schema.insert("items".into(), self.contained(&source["items"], 0));
        }
        if let [_, ..] = items(&source["prefixItems"]) {
            let inner = items(&source["prefixItems"]).iter().map(|item| self.contained(item, 0));
            schema.insert("prefixItems".into(), inner.collect());
        }
        let others = &source["additionalProperties"];
        if self.direction == Direction::Output && self.depth >= OUTPUT_DEPTH {
            schema.shift_remove("required");
            if source["properties"].is_object() || others.is_object() {
                schema.insert(CUT_MARK.into(), true.into());
            }
            return;
        }
        if source["properties"].is_object() {
            let inner =
                entries(self.document.resolve(&source["properties"]).unwrap_or(&Value::Null));
            let inner = inner.map(|(name, property)| {
                let outer = mem::replace(&mut self.subject, name);
                let property = self.contained(property, 1);
                self.subject = outer;
                (name.to_owned(), property)
            });
            schema.insert("properties".into(), Value::Object(inner.collect()));
        }
        // Names that match a pattern are not checked, so others must be let through.
        if source.get("patternProperties").is_some() {
            schema.insert("additionalProperties".into(), true.into());
        } else if others.is_object() || others.is_boolean() {
            schema.insert("additionalProperties".into(), self.contained(others, 1));
        }
    }

    fn contained(&mut self, source: &'a Value, levels: usize) -> Value {
        if source.is_boolean() {
            return source.clone();
        }
        let outer_start = mem::replace(&mut self.own_start, self.open.len());
        self.depth += levels;
        let schema = self.convert(source);
        self.depth -= levels;
        self.own_start = outer_start;
        schema.into()
    }

    fn reference(&mut self, reference: &'a str) -> Schema {
        let (outer, own) = self.open.split_at(self.own_start);
        // A variant that extends its own union adds nothing by naming it again.
        if own.contains(&reference) {
            return Schema::new();
        }
        let is_cycle = outer.contains(&reference);
        let is_costly = self.converted > INLINE_SCHEMAS || outer.len() > INLINE_REFERENCES;
        let starts_inner_value = own.is_empty() && (self.depth > 0 || !outer.is_empty());
        let keyword = |name: &str, value: Value| Schema::from_iter([(name.into(), value)]);
        match self.direction {
            Direction::Input if starts_inner_value && (is_cycle || is_costly) => {
                keyword("$ref", format!("#/$defs/{}", self.define(reference)).into())
            }
            Direction::Output if is_cycle => keyword(CUT_MARK, true.into()),
            _ => self.expand(reference),
        }
    }

    /// A reference that leads nowhere checks nothing: the server still does.
    fn expand(&mut self, reference: &'a str) -> Schema {
        let Ok(target) = self.document.target(reference) else { return Schema::new() };
        self.open.push(reference);
        let schema = self.schema(target);
        self.open.pop();
        schema
    }

    fn define(&mut self, reference: &'a str) -> &str {
        if !self.definitions.contains_key(reference) {
            let last = reference.rsplit('/').next().unwrap_or_default();
            let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            while !self.names.insert(name.clone()) {
                name += &format!("_{}", self.definitions.len());
            }
            self.definitions.insert(reference, name);
        }
        &self.definitions[reference]
    }

    /// Drops `readOnly` properties from a request, and `writeOnly` ones from a result.
    fn without_one_way_properties(&self, mut schema: Schema) -> Schema {
        let mark = if self.direction == Direction::Input { "readOnly" } else { "writeOnly" };
        let Some(Value::Object(properties)) = schema.get_mut("properties") else { return schema };
        let marked = properties.iter().filter(|(_, property)| property[mark] == true);
        let dropped: Vec<_> = marked.map(|(name, _)| name.clone()).collect();
        properties.retain(|name, _| !dropped.contains(name));
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| !dropped.iter().any(|dropped| name == dropped));
        }
        schema
    }
}
