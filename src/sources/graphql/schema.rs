//! A parsed schema, and the questions that the rest asks of it.

use apollo_compiler::ast::{FieldDefinition, OperationType};
use apollo_compiler::parser::Parser;
use apollo_compiler::schema::ExtendedType;
use apollo_compiler::validation::{DiagnosticList, Valid};
use apollo_compiler::{Name, Schema};

use super::introspection;
use ctxfs_core::encoding::decode;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::brief;

const MAX_DEPTH: usize = 64;
const MAX_TOKENS: usize = 4_000_000;
const MAX_REPORTED: usize = 10;

pub struct Types {
    /// Never validated as a whole: published schemas break small rules, and their servers work.
    pub schema: Valid<Schema>,
}

impl Types {
    /// Reads SDL or introspection JSON. It also gives the definitions that had to be ignored.
    pub fn parse(bytes: &[u8]) -> Result<(Self, Vec<String>)> {
        let text = decode(bytes)?;
        let is_json = text.trim_start().starts_with('{');
        let sdl = if is_json { introspection::to_sdl(&text)? } else { text.into_owned() };
        let mut parser = Parser::new().recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS);
        let document = parser.parse_ast(sdl, "schema").map_err(|failed| {
            let why = located(&failed.errors).next().unwrap_or_default();
            Error::invalid(format!("expected a GraphQL schema as SDL or introspection JSON: {why}"))
        })?;
        let builder = Schema::builder().adopt_orphan_extensions().ignore_builtin_redefinitions();
        let (schema, ignored) = match builder.add_ast(&document).build() {
            Ok(schema) => (schema, Vec::new()),
            Err(failed) => (failed.partial, located(&failed.errors).collect()),
        };
        let types = Self { schema: Valid::assume_valid(schema) };
        if types.root_fields().next().is_none() {
            return Err(Error::invalid("the schema has no queries or mutations"));
        }
        Ok((types, ignored))
    }

    pub fn get(&self, name: &str) -> Option<&ExtendedType> {
        self.schema.types.get(name)
    }

    pub fn root_fields(&self) -> impl Iterator<Item = (OperationType, &FieldDefinition)> {
        [OperationType::Query, OperationType::Mutation].into_iter().flat_map(|kind| {
            let fields = self.schema.root_operation(kind).map(|root| self.fields(root));
            fields.unwrap_or_default().into_iter().map(move |field| (kind, field))
        })
    }

    pub fn is_root(&self, name: &str) -> bool {
        self.schema.schema_definition.iter_root_operations().any(|(_, root)| root.name == name)
    }

    pub fn is_leaf(&self, name: &str) -> bool {
        self.get(name).is_some_and(ExtendedType::is_leaf)
    }

    pub fn fields(&self, name: &str) -> Vec<&FieldDefinition> {
        let fields = match self.get(name) {
            Some(ExtendedType::Object(object)) => &object.fields,
            Some(ExtendedType::Interface(interface)) => &interface.fields,
            _ => return Vec::new(),
        };
        fields.values().map(|field| &***field).collect()
    }

    pub fn field(&self, parent: &str, name: &str) -> Option<&FieldDefinition> {
        self.schema.type_field(parent, name).ok().map(|field| &***field)
    }

    /// The object types that a union or an interface stands for.
    pub fn members(&self, name: &str) -> Vec<&Name> {
        match self.get(name) {
            Some(ExtendedType::Union(union)) => union.members.iter().map(|m| &m.name).collect(),
            Some(ExtendedType::Interface(_)) => {
                let objects = self.schema.types.values().filter_map(ExtendedType::as_object);
                let members = objects.filter(|object| object.implements_interfaces.contains(name));
                members.map(|object| &object.name).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether the type is a page of a Relay connection.
    pub fn is_connection(&self, name: &str) -> bool {
        let has = |field| self.field(name, field).is_some();
        has("pageInfo") && (has("nodes") || has("edges"))
    }
}

fn located(errors: &DiagnosticList) -> impl Iterator<Item = String> {
    errors.iter().take(MAX_REPORTED).map(|error| {
        let words = brief(&error.error.to_string(), 200);
        match error.line_column_range() {
            Some(range) => format!("line {}: {words}", range.start.line),
            None => words,
        }
    })
}
