//! Applying a config to a daemon that is running.

use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::variables::differences;
use super::{Service, loading};
use ctxfs_config::{Config, Inputs, Variables};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::event::Change;
use ctxfs_core::policy::{Grants, OPERATOR, Policy};
use ctxfs_core::record::{Record, hex};
use ctxfs_protocol::{Reload, Reloaded, RetrySource, Setup};
use ctxfs_sources::ConfiguredSource;
use ctxfs_store::{Actor, Bounds, SpaceName, Store};

/// Why a config is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// `ls`, `cat` or `purge`. It changes nothing while a view is mounted.
    Browse,
    /// The same for `call`.
    Call,
    Start,
    Reload,
}

#[derive(Default)]
pub struct ConfigState {
    /// Those that the sources were made from.
    pub variables: Variables,
    /// Ends once the latest config is recorded, so that the records keep the configs' order.
    last_record: Option<oneshot::Receiver<()>>,
}

#[derive(Default)]
pub struct Applied {
    changed: Vec<String>,
    /// Ends once the sources that the config no longer has are gone.
    shut_down: Option<JoinHandle<()>>,
    pub effects: Effects,
}

/// What applying a config has set going. It may wait for the store, so it is awaited only once
/// the lock is released.
#[derive(Default)]
pub struct Effects {
    record: Option<JoinHandle<()>>,
    invalidates_caches: bool,
}

impl Service {
    /// Brings the sources and every live view in line with the config as it is now. It waits for no
    /// source. An error changes nothing.
    pub(super) async fn apply(
        self: &Arc<Self>,
        state: &mut ConfigState,
        setup: Setup,
        agent: &str,
        trigger: Trigger,
    ) -> Result<Applied> {
        let ConfigState { variables, last_record } = state;
        let is_passing = matches!(trigger, Trigger::Browse | Trigger::Call);
        self.check_serves(Path::new(&setup.config))?;
        if is_passing && self.views.has_mounts() {
            self.settle_variables(&self.config(), variables, &setup.variables, false).await?;
            return Ok(Applied::default());
        }
        let mut known =
            if self.views.has_live_views() { variables.clone() } else { Variables::new() };
        known.extend(setup.variables.clone());
        let load = move |service: &Arc<Self>| {
            let inputs = Inputs::accepted(&service.services.data_dir)?.for_caller_with(known);
            Config::load(Path::new(&setup.config), &inputs)
        };
        let config = Arc::new(self.blocking(load).await?);
        if config.store_text() != self.config().store_text() {
            return Err(Error::invalid("`store` has changed; run `ctxfs stop`, and try again"));
        }
        let policy = config.policy(agent)?;
        let is_reload = trigger == Trigger::Reload;
        let settled =
            self.settle_variables(&config, variables, &setup.variables, is_reload).await?;
        let is_new = !config.is_same_as(&self.config());
        if is_new || settled != *variables {
            self.check_exposures(&config, &settled).await?;
        }
        let mut changed = differences(variables, &settled, config.source_variable_names().iter());
        changed.retain(|_| is_reload && self.views.has_live_views());
        *variables = settled;
        let old = std::mem::replace(&mut *self.services.config.write(), config.clone());
        apply_quotas(&self.services.store, config.clone());
        let record = (is_new || !changed.is_empty())
            .then(|| self.record_config(&config, changed.clone(), last_record));
        if old.text != config.text {
            self.config_changed.notify_one();
            for spaces in ["memory/shared", "memory/agents"] {
                self.services.feed.announce(&Change::Tree(spaces.into()), None);
            }
        }
        let sources = &self.services.sources;
        let (loads, ended) = sources.configure(&config, variables, self.views.has_live_views());
        if is_reload {
            sources.doubt_secrets();
        }
        let has_changed = is_new || !ended.is_empty();
        if has_changed {
            let withheld = self.regrant(sources, variables).await;
            withheld.iter().filter(|_| !is_reload).for_each(|line| tracing::warn!("{line}"));
        }
        loads.into_iter().for_each(|load| self.start_load(load));
        if !is_passing {
            self.retry_failed(&policy, is_reload);
        }
        self.services.search.models.configure(&config, variables);
        self.services.search.wake();
        let shut_down =
            (!ended.is_empty()).then(|| tokio::spawn(ConfiguredSource::shut_down(ended)));
        Ok(Applied {
            changed,
            shut_down,
            effects: Effects { record, invalidates_caches: has_changed },
        })
    }

    pub(super) async fn await_effects(&self, effects: Effects) {
        if let Some(record) = effects.record {
            _ = record.await;
        }
        if effects.invalidates_caches {
            self.catch_up().await;
        }
    }

    /// A full disk must not keep a grant from being revoked, so a failure is only logged.
    fn record_config(
        self: &Arc<Self>,
        config: &Config,
        variables: Vec<String>,
        last_record: &mut Option<oneshot::Receiver<()>>,
    ) -> JoinHandle<()> {
        let record = Record::Config { sha256: hex(&Sha256::digest(&config.text)), variables };
        let by = Actor::outside_views(OPERATOR);
        let (recorded, next) = oneshot::channel();
        let previous = last_record.replace(next);
        let service = self.clone();
        tokio::spawn(async move {
            if let Some(previous) = previous {
                _ = previous.await;
            }
            let write = move |store: &Store| store.record(&by, [record]);
            service.try_with_store("record the new config", write).await;
            drop(recorded);
        })
    }

    pub async fn reload(self: &Arc<Self>, request: Reload) -> Result<Reloaded> {
        let mut state = self.config_state.lock().await;
        let Applied { changed, shut_down, effects } =
            self.apply(&mut state, request.setup, OPERATOR, Trigger::Reload).await?;
        self.services.streaks.clear_all();
        drop(state);
        let sources = &self.services.sources;
        // It reports how each has fared.
        loading::wait_for(sources.all_loading().into_iter().map(|it| (it, None)).collect()).await;
        if let Some(shut_down) = shut_down {
            _ = shut_down.await;
        }
        let state = self.config_state.lock().await;
        let withheld = self.regrant(sources, &state.variables).await;
        withheld.iter().for_each(|line| tracing::warn!("{line}"));
        drop(state);
        self.await_effects(Effects { invalidates_caches: true, ..effects }).await;
        self.blocking(|service| {
            Ok(Reloaded { sources: service.source_health(), withheld, changed })
        })
        .await
    }

    pub async fn retry_source(self: &Arc<Self>, request: RetrySource) -> Result<()> {
        let sources = &self.services.sources;
        let await_load = async || {
            if let Some(load) = sources.loading(&request.source) {
                load.ended().await;
            }
        };
        // One that is under way may have begun before what has just been mended.
        await_load().await;
        let slots = sources.all();
        let slot = slots
            .iter()
            .find(|it| *it.name == request.source && sources.health(it).error.is_some());
        if let Some(load) = slot.and_then(|slot| sources.begin_retry(slot)) {
            self.retry_once(load);
        }
        await_load().await;
        self.catch_up().await;
        Ok(())
    }

    fn check_serves(&self, config: &Path) -> Result<()> {
        let served = &self.config().path;
        if served == config || !self.views.has_mounts() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the data folder {} is in use with the config {}; \
             run `ctxfs stop`, or give another --data",
            self.services.data_dir.display(),
            served.display()
        )))
    }
}

pub fn apply_quotas(store: &Store, config: Arc<Config>) {
    store.set_bounds(ConfiguredBounds(config));
}

struct ConfiguredBounds(Arc<Config>);

impl Bounds for ConfiguredBounds {
    fn quota(&self, space: &SpaceName) -> Option<u64> {
        match space {
            SpaceName::Memory(agent) | SpaceName::Pad(agent) => self.0.agent_quota(agent),
            SpaceName::Shared(name) => self.0.space_quota(name),
        }
    }

    fn max_version_bytes(&self) -> Option<u64> {
        self.0.retention.max_size
    }

    fn max_versions(&self) -> Option<u64> {
        self.0.retention.max_count
    }
}

/// An agent that the config no longer has keeps only what every agent has.
pub fn policy_or_none(config: &Config, agent: &str) -> Policy {
    config.policy(agent).unwrap_or_else(|_| Policy::new(agent, Grants::default()))
}
