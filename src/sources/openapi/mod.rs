//! An OpenAPI description as a source: each operation is an action.
//!
//! Loading works out only what a listing shows. Schemas are converted when an action is first
//! looked at.

mod api;
mod arguments;
mod auth;
mod body;
mod body_schema;
mod bundle;
mod disk;
mod document;
mod download;
mod encode;
mod fetch;
mod flows;
mod naming;
mod operation;
mod overlay;
mod pages;
mod parameter;
mod prune;
mod request;
mod schema;
mod server;
mod style;
mod subtypes;
mod swagger;
mod syntax;
mod target;
#[cfg(test)]
mod tests;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use self::api::Api;
use self::auth::Auth;
use self::disk::Disk;
use self::document::{Document, methods};
use self::fetch::Remote;
use self::operation::Endpoint;
use self::server::Servers;
use super::draft::{self, Draft};
use super::file_state::FileState;
use super::static_source::{Parts, StaticSource};
use super::{Catalog, Problem, Source, SourceContext, names, text};
use crate::json::items;
use ctxfs_config::{Inputs, Location, OpenApiSettings, Protocol, ToolSettings};
use ctxfs_core::blocking;
use ctxfs_core::error::{Context, Result};
use ctxfs_net::http;

pub async fn load(
    name: &str,
    tool: &ToolSettings,
    settings: &OpenApiSettings,
    context: &SourceContext,
) -> Result<Arc<dyn Source>> {
    let place = || fetch::describe(&settings.description);
    let client = Arc::new(http::Client::new(&tool.access.network)?);
    let name = Arc::<str>::from(name);
    let tool = tool.clone();
    let context = context.clone();
    let owned = settings.clone();
    let loading = blocking::run(move || {
        let mut file_states = Vec::new();
        if matches!(owned.description, Location::File(_)) || !owned.overlays.is_empty() {
            file_states.push(FileState::of_accepted(&context.data_dir));
        }
        file_states.extend(owned.overlays.iter().map(|path| FileState::of(path)));
        let inputs = Inputs::accepted(&context.data_dir)?;
        let (mut bundle, mut warnings) = match &owned.description {
            Location::File(path) => {
                let mut disk = Disk::new(path, &inputs);
                let bundle = bundle::read(&mut disk)?;
                file_states.extend(disk.file_states);
                (bundle, Vec::new())
            }
            Location::Url(url) => {
                let mut remote = Remote::new(url, &owned, &client, tool.timeout, &context.data_dir);
                (bundle::read(&mut remote)?, remote.warnings)
            }
        };
        for path in &owned.overlays {
            let named = || format!("the overlay {}", path.display());
            let overlay = inputs.read(path).and_then(|input| syntax::parse(&input.bytes));
            let idle = overlay.and_then(|it| overlay::apply(&it, &mut bundle)).context(named)?;
            warnings.extend(idle.into_iter().map(|why| format!("{}: {why}", named())));
        }
        let document = Arc::new(Document::new(bundle)?);
        ctxfs_core::os::allocator::trim();
        let make = move |tool: &ToolSettings, client: Arc<http::Client>| {
            let Protocol::OpenApi(settings) = &tool.protocol else {
                unreachable!("a source keeps its kind")
            };
            let auth = Auth::new(&name, &document, settings, &tool.access, &context)?;
            let oauth = auth.oauth.clone();
            let servers = Servers::new(settings);
            let api =
                Arc::new(Api { document: document.clone(), servers, auth, client: client.clone() });
            Ok(Parts {
                catalog: Arc::new(catalog(&api, &name, tool, warnings.clone())),
                oauth,
                client,
            })
        };
        let parts = make(&ToolSettings { protocol: Protocol::OpenApi(owned), ..tool }, client)?;
        let remake =
            move |tool: &ToolSettings| make(tool, http::Client::new(&tool.access.network)?.into());
        Ok(StaticSource { parts, file_states, remake: Arc::new(remake) })
    });
    Ok(Arc::new(loading.await.context(place)?))
}

/// Reads a local description and every file that it refers to. It blocks.
pub(crate) fn read_files(description: &Path, inputs: &Inputs) -> Result<()> {
    bundle::read(&mut Disk::new(description, inputs)).map(drop)
}

fn catalog(
    api: &Arc<Api>,
    source: &Arc<str>,
    tool: &ToolSettings,
    mut warnings: Vec<String>,
) -> Catalog {
    let root = api.document.root();
    let mut drafts = Vec::new();
    warnings.extend(api.document.unread_files().map(|message| text::plain(&message)));
    for draft in drafts_of(api) {
        match draft {
            Ok(draft) => drafts.push(draft),
            Err(error) => warnings.push(text::plain(&error.to_string())),
        }
    }
    if let Err(error) = api.servers.choose(&[root])
        && !drafts.is_empty()
        && !api.document.paths().any(|(_, item)| Servers::are_named_in(item))
    {
        warnings.push(format!("no call can be sent: {error}"));
    }
    let mut catalog = draft::catalog_with(tool, source, drafts, Endpoint::finish);
    catalog.problems.extend(warnings.into_iter().map(Problem::warning));
    catalog.summary = text::first_line(&root["info"], &["summary", "title", "description"]);
    catalog.group_summaries = items(&root["tags"]).iter().filter_map(group_summary).collect();
    catalog
}

/// A draft for each operation, or the reason why there is none.
fn drafts_of(api: &Arc<Api>) -> Vec<Result<Draft<Endpoint>>> {
    let mut drafts = Vec::new();
    for (path, item) in api.document.paths() {
        match api.document.resolve(item).context(|| format!("{path} is left out")) {
            Ok(item) => {
                drafts.extend(methods(item).map(|method| Endpoint::draft(api, path, method)));
            }
            Err(error) => drafts.push(Err(error)),
        }
    }
    drafts
}

fn group_summary(tag: &Value) -> Option<(String, String)> {
    let group = names::safe(&naming::words_of(tag["name"].as_str()?));
    let summary = text::first_line(tag, &["summary", "description"]);
    (!summary.is_empty()).then_some((group, summary))
}
