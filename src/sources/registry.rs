//! The configured sources: loaded, failed, or on their way.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug, debug_span};

use super::{
    Capabilities, Source, SourceContext, commands, folder, graphql, mcp, mirror, openapi, per_agent,
};
use ctxfs_config::{
    Config, FolderSettings, MirrorSettings, Protocol, Renewable, ToolSettings, Variables, Variant,
};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::health::{Health, SourceKind, SourceState};
use ctxfs_core::node::NodeRef;

pub struct Registry {
    context: SourceContext,
    servers: mcp::Options,
    slots: RwLock<Arc<[Arc<ConfiguredSource>]>>,
    /// By name. Its lock is also held while `slots` is changed.
    loads: Mutex<HashMap<Arc<str>, Load>>,
}

pub struct ConfiguredSource {
    pub name: Arc<str>,
    kind: SourceKind,
    pub capabilities: Capabilities,
    /// The error's words are free of secrets.
    pub source: Result<Arc<dyn Source>>,
    settings: Result<Settings>,
    /// It only holds the place of one that is loading.
    pub is_pending: bool,
}

/// All that a source was made from. While it stays the same, the source is kept.
#[derive(Clone, PartialEq)]
enum Settings {
    Tool(Box<ToolSettings>, Vec<Variant>),
    Folder(FolderSettings),
    Mirror(Box<MirrorSettings>),
}

/// One attempt to load a source. Pass it to [`Registry::load`], and then to [`Registry::finish`].
#[derive(Clone)]
pub struct Load {
    kind: SourceKind,
    settings: Settings,
    pub loading: Loading,
}

/// A load, for those who wait for it.
#[derive(Clone)]
pub struct Loading {
    pub name: Arc<str>,
    pub began: Instant,
    /// The source has failed with these settings before.
    pub is_retry: bool,
    ended: CancellationToken,
}

impl Loading {
    /// Returns when it has been finished, or another has taken its place.
    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }
}

impl Registry {
    pub fn new(context: SourceContext) -> Self {
        let servers = mcp::Options::default();
        Self { context, servers, slots: RwLock::default(), loads: Mutex::default() }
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
        let freshness = slot.source.as_ref().ok().and_then(|source| source.freshness());
        let doubt = freshness.as_ref().filter(|it| it.is_doubtful());
        let is_first_fetch = doubt.is_some_and(|it| it.failure.is_none());
        let error = error.or(doubt.map(|it| Error::io(format!("it {it}"))));
        let refusal = slot.source.as_ref().ok().and_then(|source| source.refusal());
        let state = match (&error, &refusal) {
            _ if slot.is_pending || is_first_fetch => SourceState::Loading,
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
            freshness,
        }
    }

    /// Loads all of a config's sources, side by side, for a command that has no daemon.
    pub async fn load_all(&self, config: &Config, variables: &Variables) {
        let (loads, _) = self.configure(config, variables, false);
        let run = async |load| self.finish(load, self.load(load).await);
        join_all(loads.iter().map(run).collect::<Vec<_>>()).await;
    }

    /// Takes up a config, and waits for nothing. Gives the loads that it calls for, and the sources
    /// that are to be shut down. With `is_in_use`, a source serves until its successor is there,
    /// or until [`Self::retire_predecessor`].
    pub fn configure(
        &self,
        config: &Config,
        variables: &Variables,
        is_in_use: bool,
    ) -> (Vec<Load>, Vec<Arc<ConfiguredSource>>) {
        self.servers.environment.adopt(variables);
        let tools = config.tool_sources().map(|(name, kind)| {
            let settings = config.tool_settings(name, variables, &self.context.secrets);
            let variants = config.variants(name, variables, &self.context.secrets);
            (name, kind, settings.map(|tool| Settings::Tool(tool.into(), variants)))
        });
        let folders = config.knowledge.iter().map(|(name, source)| {
            let settings = match source.kind {
                SourceKind::Folder => config.folder_settings(name, variables).map(Settings::Folder),
                _ => config
                    .mirror_settings(name, variables, &self.context.secrets)
                    .map(Box::new)
                    .map(Settings::Mirror),
            };
            (name, source.kind, settings)
        });
        let wanted: Vec<_> = tools.chain(folders).collect();
        let is_configured = |name: &str| config.knowledge.contains_key(name);
        folder::drop_twins_of_others(&self.context.data_dir, is_configured);
        mirror::drop_mirrors_of_others(&self.context.data_dir, is_configured);
        let mut loads = self.loads.lock();
        let is_wanted = |load: &Load| {
            wanted.iter().any(|(name, _, settings)| {
                ***name == *load.loading.name && settings.as_ref() == Ok(&load.settings)
            })
        };
        loads.extract_if(|_, load| !is_wanted(load)).for_each(|(_, it)| it.loading.ended.cancel());
        let old = self.all();
        let mut begun = Vec::new();
        let slots = wanted.into_iter().map(|(name, kind, settings)| {
            let name = Arc::<str>::from(name.as_str());
            let old = old.iter().find(|old| old.name == name && old.kind == kind);
            let is_good = |old: &&Arc<ConfiguredSource>| {
                old.settings == settings && !old.source.as_ref().is_ok_and(|it| it.is_outdated())
            };
            if let Some(old) = old.filter(|old| loads.contains_key(&name) || is_good(old)) {
                debug!(source = &*name, "source kept");
                return old.clone();
            }
            let settings = match settings {
                Ok(settings) => settings,
                Err(error) => return self.slot(name, kind, Err(error.clone()), Err(error)).into(),
            };
            let load = Load::new(name.clone(), kind, settings.clone(), false);
            loads.insert(name.clone(), load.clone());
            begun.push(load);
            let serving = old.filter(|old| is_in_use && old.source.is_ok()).cloned();
            serving.unwrap_or_else(|| self.pending(name, kind, settings))
        });
        let ended = self.replace(slots.collect());
        (begun, ended)
    }

    /// Has each `${cmd:...}` run again before its secret is next used.
    pub fn doubt_secrets(&self) {
        for slot in self.all().iter() {
            let Ok(Settings::Tool(tool, variants)) = &slot.settings else { continue };
            let all = variants.iter().flat_map(|it| &it.settings).chain([&**tool]);
            all.flat_map(ToolSettings::renewables).for_each(Renewable::doubt);
        }
    }

    /// Takes a source's former self out of service while `load` goes on, and gives it.
    pub fn retire_predecessor(&self, load: &Load) -> Vec<Arc<ConfiguredSource>> {
        let _loads = self.loads.lock();
        if !load.is_wanted() || self.source(&load.loading.name).is_none() {
            return Vec::new();
        }
        let pending = self.pending(load.loading.name.clone(), load.kind, load.settings.clone());
        self.replace(self.slots_with(&pending))
    }

    /// Gives up an attempt at a source that has failed, so that another can begin.
    pub fn abandon_retry(&self, name: &str) {
        let mut loads = self.loads.lock();
        if loads.get(name).is_some_and(|load| load.loading.is_retry) {
            loads.remove(name).inspect(|load| load.loading.ended.cancel());
        }
    }

    /// `None` if it is loading already, or if its settings are at fault.
    pub fn begin_retry(&self, slot: &Arc<ConfiguredSource>) -> Option<Load> {
        let mut loads = self.loads.lock();
        let is_current = self.all().iter().any(|other| Arc::ptr_eq(other, slot));
        let settings = slot.settings.clone().ok();
        let settings = settings.filter(|_| is_current && !loads.contains_key(&slot.name))?;
        let load = Load::new(slot.name.clone(), slot.kind, settings, true);
        loads.insert(slot.name.clone(), load.clone());
        Some(load)
    }

    /// The source, if it has failed with the settings of `load`.
    pub fn failed_as(&self, load: &Load) -> Option<Arc<ConfiguredSource>> {
        let slots = self.all();
        let slot = slots.iter().find(|slot| slot.name == load.loading.name)?;
        (slot.source.is_err() && slot.settings.as_ref() == Ok(&load.settings)).then(|| slot.clone())
    }

    pub fn loading(&self, name: &str) -> Option<Loading> {
        self.loads.lock().get(name).map(|load| load.loading.clone())
    }

    pub fn all_loading(&self) -> Vec<Loading> {
        self.loads.lock().values().map(|load| load.loading.clone()).collect()
    }

    /// `None` if the load was given up, or failed as the one before it did.
    pub async fn load(&self, load: &Load) -> Option<Arc<ConfiguredSource>> {
        let Load { kind, settings, loading: Loading { name, began, is_retry, ended } } = load;
        debug!(source = &**name, %kind, is_retry, "source loading");
        let loading = settings.load(name, &self.context, &self.servers);
        let source = ended
            .run_until_cancelled(loading.instrument(debug_span!("load", source = &**name)))
            .await?;
        let slot = self.slot(name.clone(), *kind, Ok(settings.clone()), source);
        let took = began.elapsed();
        match &slot.source {
            Ok(source) => {
                let actions = source.catalog().actions.len();
                debug!(source = &**name, actions, ?took, "source loaded");
            }
            Err(error) => {
                debug!(source = &**name, why = ?error.to_string(), ?took, "source failed")
            }
        }
        let is_repeated = |old: &Arc<ConfiguredSource>| {
            *is_retry
                && old.name == *name
                && slot.source.is_err()
                && old.source.as_ref().err() == slot.source.as_ref().err()
        };
        (!self.all().iter().any(is_repeated)).then(|| slot.into())
    }

    /// The sources as they will be with `slot`, so that it can be judged before any view has it.
    pub fn preview(&self, slot: &Arc<ConfiguredSource>) -> Self {
        Self { slots: self.slots_with(slot).into(), ..Self::new(self.context.clone()) }
    }

    /// Puts what a load gave in service. Gives the sources that are to be shut down.
    pub fn finish(
        &self,
        load: &Load,
        slot: Option<Arc<ConfiguredSource>>,
    ) -> Vec<Arc<ConfiguredSource>> {
        let mut loads = self.loads.lock();
        if !load.is_wanted() {
            return Vec::from_iter(slot);
        }
        let ended = slot.map(|slot| self.replace(self.slots_with(&slot)));
        loads.remove(&load.loading.name);
        load.loading.ended.cancel();
        ended.unwrap_or_default()
    }

    pub async fn shut_down(&self) {
        let ended = {
            let mut loads = self.loads.lock();
            loads.drain().for_each(|(_, load)| load.loading.ended.cancel());
            self.replace(Arc::default())
        };
        ConfiguredSource::shut_down(ended).await;
    }

    fn slot(
        &self,
        name: Arc<str>,
        kind: SourceKind,
        settings: Result<Settings>,
        source: Result<Arc<dyn Source>>,
    ) -> ConfiguredSource {
        let masked = |error: Error| error.reworded(self.context.secrets.mask(&error.to_string()));
        let capabilities = Capabilities::of(kind);
        ConfiguredSource {
            name,
            kind,
            capabilities,
            source: source.map_err(masked),
            settings,
            is_pending: false,
        }
    }

    fn pending(
        &self,
        name: Arc<str>,
        kind: SourceKind,
        settings: Settings,
    ) -> Arc<ConfiguredSource> {
        let why = Error::io("it is still loading, and a call to it waits for that");
        ConfiguredSource { is_pending: true, ..self.slot(name, kind, Ok(settings), Err(why)) }
            .into()
    }

    fn slots_with(&self, new: &Arc<ConfiguredSource>) -> Arc<[Arc<ConfiguredSource>]> {
        self.all().iter().map(|old| if old.name == new.name { new } else { old }.clone()).collect()
    }

    /// Gives those that are gone.
    fn replace(&self, slots: Arc<[Arc<ConfiguredSource>]>) -> Vec<Arc<ConfiguredSource>> {
        let old = std::mem::replace(&mut *self.slots.write(), slots.clone());
        let only_in = |one: &[Arc<ConfiguredSource>], other: &[Arc<ConfiguredSource>]| {
            let is_in_other = |slot: &&_| other.iter().any(|it| Arc::ptr_eq(it, slot));
            one.iter().filter(|slot| !is_in_other(slot)).cloned().collect::<Vec<_>>()
        };
        let ended = only_in(&old, &slots);
        let changed = ended.iter().cloned().chain(only_in(&slots, &old));
        for name in changed.map(|slot| slot.name.clone()).collect::<BTreeSet<_>>() {
            self.context.announce(&name);
        }
        ended
    }
}

impl Load {
    fn new(name: Arc<str>, kind: SourceKind, settings: Settings, is_retry: bool) -> Self {
        let ended = CancellationToken::new();
        Self { kind, settings, loading: Loading { name, began: Instant::now(), is_retry, ended } }
    }

    /// If not, the config has moved on.
    pub fn is_wanted(&self) -> bool {
        !self.loading.ended.is_cancelled()
    }
}

impl ConfiguredSource {
    /// Ends them side by side.
    pub async fn shut_down(slots: Vec<Arc<Self>>) {
        let shut_down = async |slot: Arc<Self>| {
            if let Ok(source) = &slot.source {
                source.shut_down().await;
                debug!(source = &*slot.name, "source shut down");
            }
        };
        join_all(slots.into_iter().map(shut_down).collect::<Vec<_>>()).await;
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
            Self::Mirror(settings) => {
                mirror::load(name, settings, context, &servers.environment, !servers.ignores_cache)
                    .await
            }
            Self::Tool(tool, variants) => {
                let mut variants = variants.clone();
                // It is being checked, so all that could fail later is tried now.
                if servers.ignores_cache {
                    tool.fetch_secrets().await?;
                    for Variant { settings, .. } in &mut variants {
                        if let Ok(own) = settings.clone() {
                            *settings = own.fetch_secrets().await.map(|()| own);
                        }
                    }
                }
                let common = match &tool.protocol {
                    Protocol::OpenApi(api) => openapi::load(name, tool, api, context).await,
                    Protocol::GraphQl(api) => graphql::load(name, tool, api, context).await,
                    Protocol::Mcp(server) => mcp::load(name, tool, server, context, servers).await,
                    Protocol::Commands(_) => {
                        commands::load(name, tool, context, &servers.environment)
                    }
                };
                Ok(per_agent::with_variants(common?, &variants, context))
            }
        }
    }
}
