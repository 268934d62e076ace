//! A GraphQL API as a source: each field of the query and mutation types is an action.
//!
//! Loading only parses the schema. Flags and selections are worked out when an action is used.

mod api;
mod arguments;
mod document;
mod endpoint;
mod fetch;
mod glossary;
mod introspection;
mod json_schema;
mod operation;
mod paging;
mod schema;
mod selected;
mod selection;
mod truncated;

use std::sync::Arc;

use apollo_compiler::ast::{FieldDefinition, OperationType};

use self::api::{Api, origin};
use self::endpoint::Endpoint;
use self::operation::RootField;
use super::draft::{self, Draft};
use super::file_state::FileState;
use super::static_source::{Parts, StaticSource};
use super::{Catalog, Problem, Source, SourceContext, effect, names, text};
use ctxfs_config::{GraphQlSettings, Location, Protocol, ToolSettings};
use ctxfs_core::action::Effect;
use ctxfs_core::error::Result;
use ctxfs_net::oauth::Session;

pub async fn load(
    name: &str,
    tool: &ToolSettings,
    settings: &GraphQlSettings,
    context: &SourceContext,
) -> Result<Arc<dyn Source>> {
    let oauth = Session::new(name, &tool.access, &[], context)?;
    let endpoint = Endpoint::new(tool, settings, oauth.clone())?;
    let schema = settings.schema.as_ref();
    let data_dir = &context.data_dir;
    let file_states = match schema {
        Some(Location::File(path)) => vec![FileState::of(path), FileState::of_accepted(data_dir)],
        _ => Vec::new(),
    };
    let (types, warnings) = fetch::schema(schema, &endpoint, tool.timeout, data_dir).await?;
    let (name, types, context) = (Arc::<str>::from(name), Arc::new(types), context.clone());
    let source = name.clone();
    let make = move |tool: &ToolSettings, endpoint: Endpoint, oauth| {
        let client = endpoint.client.clone();
        let api = Arc::new(Api { name: name.clone(), types: types.clone(), endpoint });
        Parts { catalog: Arc::new(catalog(&api, tool, warnings.clone())), oauth, client }
    };
    let parts = make(tool, endpoint, oauth);
    let remake = move |tool: &ToolSettings| {
        let Protocol::GraphQl(settings) = &tool.protocol else {
            unreachable!("a source keeps its kind")
        };
        let oauth = Session::new(&source, &tool.access, &[], &context)?;
        Ok(make(tool, Endpoint::new(tool, settings, oauth.clone())?, oauth))
    };
    Ok(Arc::new(StaticSource { parts, file_states, remake: Arc::new(remake) }))
}

fn catalog(api: &Arc<Api>, tool: &ToolSettings, mut warnings: Vec<String>) -> Catalog {
    let mut drafts = Vec::new();
    for (kind, field) in api.types.root_fields() {
        match glossary::mentions(field).find(|name| api.types.get(name).is_none()) {
            None => drafts.push(draft_of(api, kind, field)),
            Some(missing) => warnings.push(format!(
                "{} is left out: the schema does not define `{missing}`",
                origin(kind, field)
            )),
        }
    }
    let mut catalog = draft::catalog(tool, &api.name, drafts);
    catalog.problems.extend(warnings.into_iter().map(Problem::warning));
    let about = api.types.schema.schema_definition.description.as_deref().map(text::one_line);
    let types = format!("GraphQL; each type is a file in tools/{}/.types/", api.name);
    catalog.summary = about.map_or(types.clone(), |about| format!("{about} ({types})"));
    catalog.glossary = Some(api.clone());
    catalog
}

fn draft_of(api: &Arc<Api>, kind: OperationType, field: &FieldDefinition) -> Draft {
    let summary = text::one_line(field.description.as_deref().unwrap_or_default());
    let mark = if field.directives.has("deprecated") { "Deprecated. " } else { "" };
    Draft {
        group: Some(kind.name().into()),
        name: names::kebab(&field.name),
        summary: format!("{mark}{summary}").trim_end().into(),
        origin: origin(kind, field),
        effect: if kind.is_query() { Effect::Read } else { effect::of_name(&field.name) },
        operation: Arc::new(RootField { api: api.clone(), kind, field: field.clone() }),
    }
}
