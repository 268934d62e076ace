//! The daemon: one for each data folder. It wires the parts together and owns every view.

mod browse;
mod configure;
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
mod status;
mod views;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use self::configure::apply_quotas;
pub use self::life::{READY, lock, run};
use crate::builtins;
use crate::config::{Config, Inputs, Variables};
use crate::error::Result;
use crate::event::Feed;
use crate::fuse::Mount;
use crate::search::Search;
use crate::sources::{Health, Host, Registry};
use crate::store::Store;
use crate::view::Services;

struct Daemon {
    services: Arc<Services>,
    /// The variables that callers have handed over. Its lock lets one config be applied at a time.
    variables: tokio::sync::Mutex<Variables>,
    mounts: Mutex<Vec<Arc<Mount>>>,
    exposures: exposure::Exposures,
    life: life::Life,
}

impl Daemon {
    /// It serves no source until a caller has handed over its variables.
    fn new(data_dir: PathBuf, config: &Path) -> Result<Arc<Self>> {
        let config = Config::load(config, &Inputs::accepted(&data_dir)?)?;
        let feed = Feed::default();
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

    fn sources(&self) -> Vec<Health> {
        let sources = &self.services.sources;
        sources.all().iter().map(|slot| sources.health(slot)).collect()
    }
}
