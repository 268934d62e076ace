//! All that can be asked of a daemon. A handler takes a typed request, returns a value or a stream,
//! and knows no socket. None waits for the store on an async worker, or while it holds a lock.

mod admission;
mod approvals;
mod browse;
mod configure;
mod exposure;
mod history;
mod index;
mod inspect;
mod items;
mod lifecycle;
mod loading;
mod maintenance;
mod mounts;
pub mod offline;
mod past_runs;
mod patterns;
mod policy;
mod present;
mod purge;
mod redact;
mod registry;
mod review;
mod runs;
mod status;
mod sync;
mod telemetry;
mod tokens;
mod trace;
mod trust;
mod undo;
mod variables;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{Mutex, Notify};

use self::configure::{ConfigState, apply_quotas};
use self::exposure::Exposures;
pub use self::items::Items;
use self::lifecycle::Lifecycle;
pub use self::lifecycle::lock;
use self::registry::ViewRegistry;
pub use self::runs::ActiveRun;
use ctxfs_config::{Config, Inputs, Variables};
use ctxfs_core::blocking;
use ctxfs_core::error::Result;
use ctxfs_core::event::Feed;
use ctxfs_core::health::{Health, SourceState};
use ctxfs_core::policy::Policy;
use ctxfs_search::Search;
use ctxfs_sources::{Registry, SourceContext};
use ctxfs_store::Store;
use ctxfs_vfs::builtins;
use ctxfs_vfs::view::{MemorySnapshot, Services, may_use_source};

pub struct Service {
    services: Arc<Services>,
    /// Its lock lets one config be applied at a time, or one source be put in service.
    config_state: Mutex<ConfigState>,
    config_changed: Notify,
    /// Those that the store was opened with.
    store_variables: Variables,
    views: Arc<ViewRegistry>,
    exposures: Exposures,
    sessions: runs::Sessions,
    tracer: telemetry::Tracer,
    /// Told when there is news for the index of runs.
    unindexed: Notify,
    pub lifecycle: Lifecycle,
}

impl Service {
    /// It serves no source until a caller has handed over its variables.
    pub fn new(data_dir: PathBuf, config: &Path) -> Result<Arc<Self>> {
        let config = Config::load(config, &Inputs::accepted(&data_dir)?)?;
        let feed = Feed::default();
        // The store cannot wait for a caller's variables, so it takes those of whoever started us.
        let names = config.store_variable_names().into_iter();
        let inherited = names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        let store_variables: Variables = inherited.collect();
        let database = config.database(&store_variables)?;
        let store = Store::open(&data_dir, database.as_ref(), feed.clone())?;
        // On a full disk, the daemon has to start all the same; the next start tries again.
        if let Err(error) = store.close_cut_off() {
            tracing::warn!("cannot record the calls and runs that were cut off: {error}");
        }
        MemorySnapshot::clear_up(&data_dir);
        let secrets = store.secrets().clone();
        let context = SourceContext {
            data_dir: data_dir.clone(),
            secrets: secrets.clone(),
            feed: feed.clone(),
        };
        let search = Search::new(&data_dir);
        feed.subscribe(Arc::<Search>::downgrade(&search));
        let views = ViewRegistry::new(Handle::current());
        let services = Services {
            streaks: Arc::default(),
            provenances: Default::default(),
            digests: Default::default(),
            meter: Default::default(),
            uploads: Default::default(),
            store,
            search,
            usage: Default::default(),
            data_dir,
            sources: Arc::new(Registry::new(context)),
            feed,
            secrets,
            config: Arc::new(Arc::new(config).into()),
            views: Arc::<ViewRegistry>::downgrade(&views),
            consoles: Default::default(),
            built_ins: Box::new(builtins::Standard),
            runtime: Handle::current(),
        };
        apply_quotas(&services.store, services.config.read().clone());
        let services = Arc::new(services);
        let indexed = services.clone();
        services.search.start(move || indexed.gather_collections())?;
        Ok(Arc::new(Self {
            services,
            config_state: Mutex::default(),
            config_changed: Notify::new(),
            store_variables,
            views,
            exposures: Exposures::default(),
            sessions: Default::default(),
            tracer: Default::default(),
            unindexed: Notify::new(),
            lifecycle: Lifecycle::default(),
        }))
    }

    /// It blocks.
    pub fn has_empty_store(&self) -> bool {
        self.services.store.spaces().is_ok_and(|spaces| spaces.is_empty())
    }

    /// Ends every mount, run and source, and closes the store.
    pub async fn shut_down(self: &Arc<Self>) -> Result<()> {
        self.lifecycle.stop();
        self.unmount_all().await;
        self.lifecycle.runs_concluded().await;
        tokio::join!(self.services.sources.shut_down(), self.tracer.flush());
        self.with_store(Store::close).await
    }

    fn config(&self) -> Arc<Config> {
        self.services.config.read().clone()
    }

    /// It blocks, since it looks at folders and token files.
    fn source_health(&self) -> Vec<Health> {
        let sources = &self.services.sources;
        sources.all().iter().map(|slot| sources.health(slot)).collect()
    }

    /// The same, less those that are still loading and are not for this agent.
    fn source_health_for(&self, policy: &Policy) -> Vec<Health> {
        let mut all = self.source_health();
        all.retain(|it| it.state != SourceState::Loading || may_use_source(policy, &it.name));
        all
    }

    /// Does `work` off the async workers.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let service = self.clone();
        blocking::run(move || work(&service)).await
    }

    /// The same, for work that needs only the store.
    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.services.store.clone();
        blocking::run(move || work(&store)).await
    }
}
