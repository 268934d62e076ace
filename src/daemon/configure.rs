//! Applying a config to a daemon that is running.

use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Daemon;
use super::protocol::Setup;
use crate::call::Caller;
use crate::config::{Config, Inputs, Variables};
use crate::error::{Error, Result};
use crate::event::Change;
use crate::policy::{Grants, OPERATOR, Policy};
use crate::record::{Record, hex};
use crate::sources::{Failed, Health};
use crate::store::{Actor, SpaceName, Store};

impl Daemon {
    /// Brings the sources and every live view in line with the config as it is now, and gives
    /// the policy of `agent`. An error changes nothing.
    pub(super) async fn apply(&self, setup: Setup, agent: &str, failed: Failed) -> Result<Policy> {
        let mut variables = self.variables.lock().await;
        let inputs = Inputs::accepted(&self.services.data_dir)?;
        let config = Arc::new(Config::load(Path::new(&setup.config), &inputs)?);
        self.check_serves(&config.path)?;
        if config.store_text() != self.config().store_text() {
            return Err(Error::invalid("`store` has changed; run `ctxfs stop`, and try again"));
        }
        let policy = config.policy(agent)?;
        // A caller that lacks a variable does not take a working source away from the others.
        let merged: Variables = variables.clone().into_iter().chain(setup.variables).collect();
        if merged != *variables || !config.is_same_as(&self.config()) {
            self.check_exposures(&config, &merged).await?;
        }
        *variables = merged;
        let old = std::mem::replace(&mut *self.services.config.write(), config.clone());
        apply_quotas(&self.services.store, config.clone());
        for mount in self.mounts() {
            mount.view().set_policy(policy_or_none(&config, mount.view().agent()));
        }
        if !config.is_same_as(&old) {
            self.record_config(&config).await;
        }
        if old.text != config.text {
            self.life.config_changed.notify_one();
            for spaces in ["memory/shared", "memory/agents"] {
                self.services.feed.announce(&Change::Tree(spaces.into()), None);
            }
        }
        self.services.sources.apply(&config, &variables, failed).await;
        self.services.search.models.configure(&config, &variables);
        self.services.search.wake();
        self.catch_up().await;
        Ok(policy)
    }

    /// A full disk must not keep a grant from being revoked, so a failure is only logged.
    async fn record_config(&self, config: &Config) {
        let record = Record::new("config").with("sha256", hex(&Sha256::digest(&config.text)));
        let by = Actor::outside_views(OPERATOR);
        self.chore("record the new config", move |store| store.record(&by, [record])).await;
    }

    pub(super) async fn reload(&self, setup: Setup) -> Result<Vec<Health>> {
        self.apply(setup, OPERATOR, Failed::Retry).await?;
        self.services.streaks.clear_all();
        Ok(self.sources())
    }

    pub(super) async fn retry(&self, source: &str) {
        let _one_at_a_time = self.variables.lock().await;
        self.services.sources.retry(source).await;
        self.catch_up().await;
    }

    pub(super) fn check_serves(&self, config: &Path) -> Result<()> {
        let served = &self.config().path;
        if served == config || self.mounts.lock().is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the data folder {} is in use with the config {}; \
             run `ctxfs stop`, or give another --data",
            self.services.data_dir.display(),
            served.display()
        )))
    }

    /// Returns once every kernel has been told of every change so far.
    async fn catch_up(&self) {
        for mount in self.mounts() {
            mount.catch_up().await;
        }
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
