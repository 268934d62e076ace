//! Applying a config to a daemon that is running.

use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Daemon;
use super::protocol::{Reloaded, Setup};
use super::variables::differences;
use crate::config::{Config, Inputs, Variables};
use crate::error::{Error, Result};
use crate::event::Change;
use crate::policy::{Grants, OPERATOR, Policy};
use crate::record::{Record, hex};
use crate::sources::Failed;
use crate::store::{Actor, SpaceName, Store};

/// Why a config is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// `ls`, `cat` or `purge`. It changes nothing while a view is mounted.
    Look,
    /// The same for `call`.
    Call,
    Start,
    Reload,
}

#[derive(Default)]
pub struct Applied {
    withheld: Vec<String>,
    changed: Vec<String>,
}

impl Daemon {
    /// Brings the sources and every live view in line with the config as it is now. An error changes nothing.
    pub(super) async fn apply(
        &self,
        variables: &mut Variables,
        setup: Setup,
        agent: &str,
        occasion: Occasion,
    ) -> Result<Applied> {
        let is_passing = matches!(occasion, Occasion::Look | Occasion::Call);
        self.check_serves(Path::new(&setup.config))?;
        if is_passing && !self.mounts.lock().is_empty() {
            self.settle_variables(&self.config(), variables, &setup.variables, false).await?;
            return Ok(Applied::default());
        }
        let mut known =
            if self.live_views().is_empty() { Variables::new() } else { variables.clone() };
        known.extend(setup.variables.clone());
        let inputs = Inputs::accepted(&self.services.data_dir)?.for_caller_with(known);
        let config = Arc::new(Config::load(Path::new(&setup.config), &inputs)?);
        if config.store_text() != self.config().store_text() {
            return Err(Error::invalid("`store` has changed; run `ctxfs stop`, and try again"));
        }
        config.policy(agent)?;
        let is_reload = occasion == Occasion::Reload;
        let settled =
            self.settle_variables(&config, variables, &setup.variables, is_reload).await?;
        let is_new = !config.is_same_as(&self.config());
        if is_new || settled != *variables {
            self.check_exposures(&config, &settled).await?;
        }
        let mut changed = differences(variables, &settled, config.source_variable_names().iter());
        changed.retain(|_| is_reload && !self.live_views().is_empty());
        *variables = settled;
        let old = std::mem::replace(&mut *self.services.config.write(), config.clone());
        apply_quotas(&self.services.store, config.clone());
        if is_new {
            // At once, since the sources may take long to load.
            self.regrant(variables).await;
        }
        if is_new || !changed.is_empty() {
            self.record_config(&config, changed.clone()).await;
        }
        if old.text != config.text {
            self.life.config_changed.notify_one();
            for spaces in ["memory/shared", "memory/agents"] {
                self.services.feed.announce(&Change::Tree(spaces.into()), None);
            }
        }
        let failed = if is_passing { Failed::Keep } else { Failed::Retry };
        let has_new_sources = self.services.sources.apply(&config, variables, failed).await;
        let is_due = is_new || is_reload || has_new_sources;
        let withheld = if is_due { self.regrant(variables).await } else { Vec::new() };
        withheld.iter().for_each(|line| tracing::warn!("{line}"));
        self.services.search.models.configure(&config, variables);
        self.services.search.wake();
        self.catch_up().await;
        Ok(Applied { withheld, changed })
    }

    /// A full disk must not keep a grant from being revoked, so a failure is only logged.
    async fn record_config(&self, config: &Config, variables: Vec<String>) {
        let record = Record::Config { sha256: hex(&Sha256::digest(&config.text)), variables };
        let by = Actor::outside_views(OPERATOR);
        self.chore("record the new config", move |store| store.record(&by, [record])).await;
    }

    pub(super) async fn reload(&self, setup: Setup) -> Result<Reloaded> {
        let mut variables = self.variables.lock().await;
        let Applied { withheld, changed } =
            self.apply(&mut variables, setup, OPERATOR, Occasion::Reload).await?;
        self.services.streaks.clear_all();
        Ok(Reloaded { sources: self.sources(), withheld, changed })
    }

    pub(super) async fn retry(&self, source: &str) {
        let variables = self.variables.lock().await;
        self.services.sources.retry(source).await;
        self.regrant(&variables).await;
        self.catch_up().await;
    }

    fn check_serves(&self, config: &Path) -> Result<()> {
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
