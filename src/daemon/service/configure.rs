//! Applying a config to a daemon that is running.

use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::Service;
use super::variables::differences;
use ctxfs_config::{Config, Inputs, Variables};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::event::Change;
use ctxfs_core::policy::{Grants, OPERATOR, Policy};
use ctxfs_core::record::{Record, hex};
use ctxfs_protocol::{Reload, Reloaded, RetrySource, Setup};
use ctxfs_sources::OnFailed;
use ctxfs_store::{Actor, SpaceName, Store};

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
    withheld: Vec<String>,
    changed: Vec<String>,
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
    /// Brings the sources and every live view in line with the config as it is now. An error changes nothing.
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
        config.policy(agent)?;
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
        if is_new {
            // At once, since the sources may take long to load.
            self.regrant(variables).await;
        }
        let record = (is_new || !changed.is_empty())
            .then(|| self.record_config(&config, changed.clone(), last_record));
        if old.text != config.text {
            self.config_changed.notify_one();
            for spaces in ["memory/shared", "memory/agents"] {
                self.services.feed.announce(&Change::Tree(spaces.into()), None);
            }
        }
        let failed = if is_passing { OnFailed::Keep } else { OnFailed::Retry };
        let has_new_sources = self.services.sources.apply(&config, variables, failed).await;
        let is_due = is_new || is_reload || has_new_sources;
        let withheld = if is_due { self.regrant(variables).await } else { Vec::new() };
        withheld.iter().for_each(|line| tracing::warn!("{line}"));
        self.services.search.models.configure(&config, variables);
        self.services.search.wake();
        Ok(Applied { withheld, changed, effects: Effects { record, invalidates_caches: true } })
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
        let Applied { withheld, changed, effects } =
            self.apply(&mut state, request.setup, OPERATOR, Trigger::Reload).await?;
        self.services.streaks.clear_all();
        drop(state);
        self.await_effects(effects).await;
        self.blocking(|service| {
            Ok(Reloaded { sources: service.source_health(), withheld, changed })
        })
        .await
    }

    pub async fn retry_source(self: &Arc<Self>, request: RetrySource) -> Result<()> {
        let state = self.config_state.lock().await;
        self.services.sources.retry(&request.source).await;
        self.regrant(&state.variables).await;
        drop(state);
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
    store.set_quotas(move |space| match space {
        SpaceName::Memory(agent) | SpaceName::Pad(agent) => config.agent_quota(agent),
        SpaceName::Shared(name) => config.space_quota(name),
    });
}

/// An agent that the config no longer has keeps only what every agent has.
pub fn policy_or_none(config: &Config, agent: &str) -> Policy {
    config.policy(agent).unwrap_or_else(|_| Policy::new(agent, Grants::default()))
}
