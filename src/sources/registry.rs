//! The configured sources, loaded or failed.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use parking_lot::RwLock;
use tracing::{Instrument, debug, debug_span};

use super::{Capabilities, Source, SourceContext, folder, graphql, mcp, openapi};
use ctxfs_config::{Config, FolderSettings, Protocol, ToolSettings, Variables};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::event::Change;
use ctxfs_core::health::{Health, SourceKind, SourceState};
use ctxfs_core::node::NodeRef;

pub struct Registry {
    context: SourceContext,
    servers: mcp::Options,
    slots: RwLock<Arc<[Arc<ConfiguredSource>]>>,
}

pub struct ConfiguredSource {
    pub name: Arc<str>,
    kind: SourceKind,
    pub capabilities: Capabilities,
    /// The error's words are free of secrets.
    pub source: Result<Arc<dyn Source>>,
    settings: Result<Settings>,
}

/// All that a source was made from. While it stays the same, the source is kept.
#[derive(Clone, PartialEq)]
enum Settings {
    Tool(Box<ToolSettings>),
    Folder(FolderSettings),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFailed {
    Retry,
    Keep,
}

impl Registry {
    pub fn new(context: SourceContext) -> Self {
        Self { context, servers: mcp::Options::default(), slots: RwLock::default() }
    }

    /// Makes it ask every MCP server for its lists, cached or not.
    pub fn ignoring_cache(mut self) -> Self {
        self.servers.ignores_cache = true;
        self
    }

    pub fn all(&self) -> Arc<[Arc<ConfiguredSource>]> {
        self.slots.read().clone()
    }

    pub fn source(&self, name: &str) -> Option<Arc<dyn Source>> {
        self.slots.read().iter().find(|slot| *slot.name == *name)?.source.clone().ok()
    }

    pub fn documents(&self, name: &str, agent: &Arc<str>) -> Option<NodeRef> {
        self.source(name)?.documents(agent)
    }

    pub fn health(&self, slot: &ConfiguredSource) -> Health {
        let (actions, error) = match &slot.source {
            Ok(source) => (
                source.catalog().actions.len(),
                source.fault().or_else(|| source.oauth()?.awaited_login()),
            ),
            Err(error) => (0, Some(error.clone())),
        };
        let refusal = slot.source.as_ref().ok().and_then(|source| source.refusal());
        let state = match (&error, &refusal) {
            (Some(_), _) => SourceState::Failed,
            (None, Some(_)) => SourceState::Refused,
            (None, None) => SourceState::Ok,
        };
        let cause = error.as_ref().and_then(Error::cause);
        let error = error.map(|error| error.to_string()).or(refusal);
        Health {
            name: slot.name.to_string(),
            kind: slot.kind,
            state,
            actions,
            error: error.map(|error| self.context.secrets.mask(&error)),
            cause,
            unconverted: slot.source.as_ref().map(|it| it.unconverted()).unwrap_or_default(),
        }
    }

    /// Loads what is new or changed, side by side, and ends what the config no longer has.
    /// Says whether any source is another than before.
    pub async fn apply(&self, config: &Config, variables: &Variables, failed: OnFailed) -> bool {
        self.servers.environment.adopt(variables);
        let tools = config.tool_sources().map(|(name, kind)| {
            let settings = config.tool_settings(name, variables, &self.context.secrets);
            (name, kind, settings.map(Box::new).map(Settings::Tool))
        });
        let folders = config.knowledge.keys().map(|name| {
            (
                name,
                SourceKind::Folder,
                config.folder_settings(name, variables).map(Settings::Folder),
            )
        });
        folder::drop_twins_of_others(&self.context.data_dir, |name| {
            config.knowledge.contains_key(name)
        });
        let wanted: Vec<_> = tools.chain(folders).collect();
        let loads = wanted
            .into_iter()
            .map(|(name, kind, settings)| self.slot(name, kind, settings, failed));
        let slots = join_all(loads.collect::<Vec<_>>()).await;
        self.replace(slots.into()).await
    }

    /// Loads one source again, if anything is wrong with it.
    pub async fn retry(&self, name: &str) {
        let mut slots = self.all().to_vec();
        let is_failing = |slot: &ConfiguredSource| self.health(slot).error.is_some();
        for slot in slots.iter_mut().filter(|slot| *slot.name == *name && is_failing(slot)) {
            *slot = self.load(name, slot.kind, slot.settings.clone()).await;
        }
        self.replace(slots.into()).await;
    }

    pub async fn shut_down(&self) {
        self.replace(Arc::default()).await;
    }

    async fn slot(
        &self,
        name: &str,
        kind: SourceKind,
        settings: Result<Settings>,
        failed: OnFailed,
    ) -> Arc<ConfiguredSource> {
        let is_same = |old: &&Arc<ConfiguredSource>| *old.name == *name && old.settings == settings;
        let is_kept = |old: &&Arc<ConfiguredSource>| match &old.source {
            Ok(source) => !source.is_outdated(),
            Err(_) => failed == OnFailed::Keep,
        };
        if let Some(old) = self.all().iter().find(is_same).filter(is_kept) {
            debug!(source = name, "source kept");
            return old.clone();
        }
        self.load(name, kind, settings).await
    }

    async fn load(
        &self,
        name: &str,
        kind: SourceKind,
        settings: Result<Settings>,
    ) -> Arc<ConfiguredSource> {
        let is_reload = self.all().iter().any(|old| *old.name == *name);
        debug!(source = name, %kind, is_reload, "source loading");
        let began = Instant::now();
        let source = match &settings {
            Ok(settings) => {
                let loading = settings.load(name, &self.context, &self.servers);
                loading.instrument(debug_span!("load", source = name)).await
            }
            Err(error) => Err(error.clone()),
        };
        let took = began.elapsed();
        match &source {
            Ok(source) => {
                debug!(
                    source = name,
                    actions = source.catalog().actions.len(),
                    ?took,
                    "source loaded"
                );
            }
            Err(error) => {
                let why = self.context.secrets.mask(&error.to_string());
                debug!(source = name, ?why, ?took, "source failed");
            }
        }
        let masked = |error: Error| error.reworded(self.context.secrets.mask(&error.to_string()));
        Arc::new(ConfiguredSource {
            name: name.into(),
            kind,
            capabilities: Capabilities::of(kind),
            source: source.map_err(masked),
            settings,
        })
    }

    async fn replace(&self, slots: Arc<[Arc<ConfiguredSource>]>) -> bool {
        let old = std::mem::replace(&mut *self.slots.write(), slots.clone());
        let is_kept = |slot: &Arc<ConfiguredSource>| slots.iter().any(|new| Arc::ptr_eq(new, slot));
        let has_changed = old.len() != slots.len() || !old.iter().all(is_kept);
        if has_changed {
            for root in ["tools", "knowledge"] {
                self.context.feed.announce(&Change::Tree(root.into()), None);
            }
        }
        let ended = old.iter().filter(|slot| !is_kept(slot));
        join_all(ended.map(|slot| slot.shut_down()).collect::<Vec<_>>()).await;
        has_changed
    }
}

impl ConfiguredSource {
    async fn shut_down(&self) {
        if let Ok(source) = &self.source {
            source.shut_down().await;
            debug!(source = &*self.name, "source shut down");
        }
    }
}

impl Settings {
    async fn load(
        &self,
        name: &str,
        context: &SourceContext,
        servers: &mcp::Options,
    ) -> Result<Arc<dyn Source>> {
        match self {
            Self::Folder(settings) => folder::load(name, settings, context),
            Self::Tool(settings) => match &settings.protocol {
                Protocol::OpenApi(api) => openapi::load(name, settings, api, context).await,
                Protocol::GraphQl(api) => graphql::load(name, settings, api, context).await,
                Protocol::Mcp(server) => mcp::load(name, settings, server, context, servers).await,
            },
        }
    }
}
