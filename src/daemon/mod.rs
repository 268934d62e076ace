//! The daemon: one for each data folder. It wires the parts together and owns every view.

mod admission;
mod browse;
mod configure;
mod control;
mod exposure;
mod history;
mod index;
mod life;
mod patterns;
mod present;
mod programs;
pub mod protocol;
mod proxy;
mod purge;
mod queue;
mod redact;
mod runs;
mod status;
mod variables;
mod views;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use self::configure::apply_quotas;
pub use self::exposure::judge_servers;
pub use self::life::{READY, READY_AND_EMPTY, lock, run};
pub use self::patterns::World;
use crate::builtins;
use crate::config::{Config, Inputs, Variables};
use crate::error::Result;
use crate::event::Feed;
use crate::fuse::Mount;
use crate::search::Search;
use crate::sources::{Health, Host, Registry};
use crate::store::Store;
use crate::view::{Services, View};

struct Daemon {
    services: Arc<Services>,
    /// Those that the sources were made from. Its lock lets one config be applied at a time.
    variables: tokio::sync::Mutex<Variables>,
    /// Those that the store was opened with.
    store_variables: Variables,
    /// Mounted or not.
    views: Mutex<Vec<Weak<View>>>,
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
        let names = config.store_variable_names().into_iter();
        let inherited = names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        let store_variables: Variables = inherited.collect();
        let database = config.database(&store_variables)?;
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
        let (variables, views, mounts, exposures, life) = Default::default();
        Ok(Arc::new(Self { services, variables, store_variables, views, mounts, exposures, life }))
    }

    fn config(&self) -> Arc<Config> {
        self.services.config.read().clone()
    }

    fn mounts(&self) -> Vec<Arc<Mount>> {
        self.mounts.lock().clone()
    }

    fn live_views(&self) -> Vec<Arc<View>> {
        let views: Vec<_> = self.views.lock().iter().filter_map(Weak::upgrade).collect();
        views.into_iter().filter(|view| !view.is_closed()).collect()
    }

    fn sources(&self) -> Vec<Health> {
        let sources = &self.services.sources;
        sources.all().iter().map(|slot| sources.health(slot)).collect()
    }
}
