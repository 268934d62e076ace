//! What all actions of a source share.

use std::sync::Arc;

use apollo_compiler::ast::{FieldDefinition, OperationType};

use super::endpoint::Endpoint;
use super::schema::Types;

pub struct Api {
    pub name: Arc<str>,
    pub types: Arc<Types>,
    pub endpoint: Endpoint,
}

pub fn origin(kind: OperationType, field: &FieldDefinition) -> String {
    format!("{} {}", kind.name(), field.name)
}
