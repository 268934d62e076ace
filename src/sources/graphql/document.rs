//! The document of one call: one operation with one root field, validated before it is sent.

use apollo_compiler::ast::{self, Definition, FieldDefinition, OperationType, Selection};
use apollo_compiler::parser::Parser;
use apollo_compiler::validation::DiagnosticList;
use apollo_compiler::{ExecutableDocument, Name, Node};

use super::schema::Types;
use ctxfs_core::wording::brief;

const MAX_SELECT_BYTES: usize = 32 << 10;
const MAX_SELECT_DEPTH: usize = 20;
const MAX_REPORTED: usize = 10;

pub struct Document {
    kind: OperationType,
    pub variables: Vec<(Name, ast::Type)>,
    pub root: ast::Field,
}

impl Document {
    /// Passes each argument that `is_given` as the variable of the same name.
    pub fn new(
        kind: OperationType,
        field: &FieldDefinition,
        is_given: impl Fn(&str) -> bool,
        selection_set: Vec<Selection>,
    ) -> Self {
        let given = || field.arguments.iter().filter(|argument| is_given(&argument.name));
        let root = ast::Field {
            alias: None,
            name: field.name.clone(),
            arguments: given().map(|given| by_variable(&given.name, &given.name)).collect(),
            directives: ast::DirectiveList::new(),
            selection_set,
        };
        let variables = given().map(|given| (given.name.clone(), (*given.ty).clone())).collect();
        Self { kind, variables, root }
    }

    /// The text to send, or all that is wrong with it, a line each.
    pub fn validated(&self, types: &Types) -> Result<String, String> {
        let variables = Vec::from_iter(self.variables.iter().map(|(n, ty)| format!("${n}: {ty}")));
        let variables = if variables.is_empty() {
            String::new()
        } else {
            format!("({})", variables.join(", "))
        };
        let root = self.root.serialize().no_indent();
        let text = format!("{}{variables} {{ {root} }}", self.kind.name());
        match ExecutableDocument::parse_and_validate(&types.schema, &text, "") {
            Ok(_) => Ok(text),
            Err(failed) => Err(lines(&failed.errors)),
        }
    }
}

pub fn by_variable(argument: &Name, variable: &Name) -> Node<ast::Argument> {
    let value = Node::new(ast::Value::Variable(variable.clone()));
    Node::new(ast::Argument { name: argument.clone(), value })
}

/// Reads fields, with or without braces around them. Only the tree goes on, never the text.
pub fn parse_selection(text: &str) -> Result<Vec<Selection>, String> {
    if text.len() > MAX_SELECT_BYTES {
        return Err(format!("a selection may have at most {} KiB", MAX_SELECT_BYTES >> 10));
    }
    let text =
        if text.trim_start().starts_with('{') { text.into() } else { format!("{{{text}\n}}") };
    let mut parser = Parser::new().recursion_limit(MAX_SELECT_DEPTH);
    let document = parser.parse_ast(text, "").map_err(|failed| lines(&failed.errors))?;
    match &document.definitions[..] {
        [Definition::OperationDefinition(only)] => Ok(only.selection_set.clone()),
        _ => Err("give only the fields of the result, as in 'id owner { name }'".into()),
    }
}

/// Whether a selection on the type `parent` asks a root type for a field, existing or not. Some
/// schemas lead back to their root, where every other query would be within reach.
pub fn enters_root(types: &Types, parent: &str, selections: &[Selection]) -> bool {
    selections.iter().any(|selection| match selection {
        Selection::Field(field) if types.is_root(parent) => field.name != "__typename",
        Selection::Field(field) => types.field(parent, &field.name).is_some_and(|definition| {
            enters_root(types, definition.ty.inner_named_type(), &field.selection_set)
        }),
        Selection::InlineFragment(fragment) => {
            let on = fragment.type_condition.as_deref().unwrap_or(parent);
            types.is_root(parent) || enters_root(types, on, &fragment.selection_set)
        }
        // No fragment is ever defined, so a spread does not validate.
        Selection::FragmentSpread(_) => false,
    })
}

fn lines(errors: &DiagnosticList) -> String {
    let lines = errors.iter().take(MAX_REPORTED).map(|error| brief(&error.error.to_string(), 200));
    lines.collect::<Vec<_>>().join("\n  ")
}
