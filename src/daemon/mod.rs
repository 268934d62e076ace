//! The daemon: one for each data folder. It wires the parts together and owns every view.

mod browse;
mod control;
mod exposure;
mod history;
mod index;
mod life;
mod present;
mod programs;
pub mod protocol;
mod proxy;
mod purge;
mod queue;
mod runs;
mod views;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

pub use self::life::{READY, lock, run};
use self::protocol::{Setup, Status};
use crate::blocking;
use crate::builtins;
use crate::call::Caller;
use crate::config::{Config, Inputs, Variables};
use crate::error::{Error, Result};
use crate::event::{Change, Feed};
use crate::fuse::Mount;
use crate::policy::{Grants, OPERATOR, Policy};
use crate::record::{Record, hex};
use crate::search::Search;
use crate::sources::{Failed, Health, Host, Registry};
use crate::store::{Actor, SpaceName, Store};
use crate::view::Services;

struct Daemon {
    services: Arc<Services>,
    /// The variables that callers have handed over. Its lock lets one config be applied at a time.
    variables: tokio::sync::Mutex<Variables>,
    mounts: Mutex<Vec<Arc<Mount>>>,
    exposures: exposure::Exposures,
    life: life::Life,
}

fn apply_quotas(store: &Store, config: Arc<Config>) {
    store.set_quotas(move |space| match space {
        SpaceName::Memory(agent) | SpaceName::Pad(agent) => config.agent_quota(agent),
        SpaceName::Shared(name) => config.space_quota(name),
    });
}

/// An agent that the config no longer has keeps only what every agent has.
fn policy_or_none(config: &Config, agent: &str) -> Policy {
    config.policy(agent).unwrap_or_else(|_| Policy::new(agent, Grants::default()))
}

impl Daemon {
    /// It serves no source until a caller has handed over its variables.
    fn new(data_dir: PathBuf, config: &Path) -> Result<Arc<Self>> {
        let (feed, config) =
            (Feed::default(), Config::load(config, &Inputs::accepted(&data_dir)?)?);
        // The store cannot wait for a caller's variables, so it takes those of whoever started us.
        let names = config.variable_names().into_iter();
        let inherited = names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        let database = config.database(&inherited.collect())?;
        let store = Store::open(&data_dir, database.as_ref(), feed.clone())?;
        // On a full disk, the daemon has to start all the same; the next start tries again.
        if let Err(error) = store.clear_up() {
            tracing::warn!("cannot record the calls that were cut off: {error}");
        }
        let secrets = store.secrets().clone();
        let host =
            Host { data_dir: data_dir.clone(), secrets: secrets.clone(), feed: feed.clone() };
        let search = Search::new(&data_dir);
        feed.subscribe(Arc::<Search>::downgrade(&search));
        let services = Services {
            streaks: Arc::default(),
            meter: Default::default(),
            store,
            search,
            data_dir,
            sources: Arc::new(Registry::new(host)),
            feed,
            secrets,
            config: Arc::new(config).into(),
            built_ins: Box::new(builtins::Standard),
            runtime: tokio::runtime::Handle::current(),
        };
        apply_quotas(&services.store, services.config.read().clone());
        let services = Arc::new(services);
        let indexed = services.clone();
        services.search.start(move || indexed.gather_collections())?;
        let (variables, mounts, exposures, life) = Default::default();
        Ok(Arc::new(Self { services, variables, mounts, exposures, life }))
    }

    fn config(&self) -> Arc<Config> {
        self.services.config.read().clone()
    }

    fn mounts(&self) -> Vec<Arc<Mount>> {
        self.mounts.lock().clone()
    }

    /// Brings the sources and every live view in line with the config as it is now, and gives
    /// the policy of `agent`. An error changes nothing.
    async fn apply(&self, setup: Setup, agent: &str, failed: Failed) -> Result<Policy> {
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
        for mount in self.mounts() {
            mount.catch_up().await;
        }
        Ok(policy)
    }

    /// A full disk must not keep a grant from being revoked, so a failure is only logged.
    async fn record_config(&self, config: &Config) {
        let record = Record::new("config").with("sha256", hex(&Sha256::digest(&config.text)));
        let store = self.services.store.clone();
        let write = move || store.record(&Actor::outside_views(OPERATOR), [record]);
        if let Err(error) = blocking::run(write).await {
            tracing::warn!("cannot record the new config: {error}");
        }
    }

    async fn reload(&self, setup: Setup) -> Result<Vec<Health>> {
        self.apply(setup, OPERATOR, Failed::Retry).await?;
        Ok(self.sources())
    }

    async fn retry(&self, source: &str) {
        let _one_at_a_time = self.variables.lock().await;
        self.services.sources.retry(source).await;
        for mount in self.mounts() {
            mount.catch_up().await;
        }
    }

    fn check_serves(&self, config: &Path) -> Result<()> {
        let served = &self.config().path;
        if served == config || self.mounts.lock().is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the data folder {} is in use with the config {}; run `ctxfs stop`, or give another --data",
            self.services.data_dir.display(),
            served.display()
        )))
    }

    fn sources(&self) -> Vec<Health> {
        let sources = &self.services.sources;
        sources.all().iter().map(|slot| sources.health(slot)).collect()
    }

    fn status(&self) -> Status {
        Status {
            pid: Some(std::process::id()),
            config: self.config().path.display().to_string(),
            data: self.services.data_dir.display().to_string(),
            views: self.mounts().iter().map(|mount| views::describe(mount)).collect(),
            runs: self
                .mounts()
                .iter()
                .filter_map(|mount| views::describe_run(mount.view()))
                .collect(),
            sources: self.sources(),
            store: Some(self.services.store.health()),
        }
    }
}
