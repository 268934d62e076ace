//! What all views of a daemon share.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::{Digests, UsageLog, View};
use crate::call::Streaks;
use crate::guard::Provenances;
use crate::metrics::Meter;
use crate::run_state::RunState;
use crate::shares::Uploads;
use crate::trees::generated::Layout;
use ctxfs_config::Config;
use ctxfs_core::event::Feed;
use ctxfs_core::node::NodeRef;
use ctxfs_core::secret::Secrets;
use ctxfs_search::Search;
use ctxfs_sources::{Catalog, Registry};
use ctxfs_store::Store;

pub struct Services {
    pub data_dir: PathBuf,
    pub store: Arc<Store>,
    pub sources: Arc<Registry>,
    pub search: Arc<Search>,
    pub usage: UsageLog,
    pub feed: Feed,
    pub secrets: Secrets,
    pub streaks: Arc<Streaks>,
    pub provenances: Provenances,
    pub digests: Digests,
    pub meter: Meter,
    pub uploads: Uploads,
    pub config: Arc<RwLock<Arc<Config>>>,
    /// The URL of each `ctxfs serve` that is running.
    pub consoles: Mutex<Vec<String>>,
    pub built_ins: Box<dyn BuiltIns>,
    pub views: Weak<dyn OpenViews>,
    pub runtime: tokio::runtime::Handle,
}

/// The parts of a view that are made from the view itself, and so only once it is in use.
pub trait BuiltIns: Send + Sync {
    fn readme(&self, view: &Weak<View>) -> NodeRef;
    fn state(&self, view: &Weak<View>, services: &Arc<Services>, run: &RunState) -> Layout;
    fn actions(&self, view: &Weak<View>) -> Catalog;
}

/// The daemon's registry of views, as far as the metrics need it.
pub trait OpenViews: Send + Sync {
    fn open_views(&self) -> Vec<Arc<View>>;
}
