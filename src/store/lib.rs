//! Files and history, in transactions. `schemas/store.sql` describes the format.
//!
//! Every public method is a whole operation, such as "save this file and record it". They are
//! written once, in plain SQL, against the small [`sql::Tx`] that an engine provides.

mod basis;
mod chunks;
mod content;
mod decisions;
mod disk;
mod edit;
mod engine;
mod episodes;
mod fleet;
mod history;
mod holdings;
mod inode;
mod invitations;
pub mod locks;
mod marks;
mod migrate;
mod names;
mod pad_expiry;
mod patch;
mod paths;
mod pieces;
mod pinned_memory;
mod pins;
mod postgres;
mod precedents;
mod pressure;
mod questions;
mod quota;
mod scratch;
mod space;
mod spending;
mod sql;
mod sqlite;
mod staging;
mod sweep;
mod symlinks;
mod tallies;
mod tokens;
mod versions;
mod whole;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub use basis::Basis;
pub use content::{CHUNK_BYTES, Chunk, Draft, Revision};
pub use decisions::Ruling;
pub use disk::DiskClaim;
pub use fleet::Kill;
pub use history::{Blanker, Bookmark, Class, Position, Scope, Session, Step, Timeline};
pub use inode::{Inode, InodeId};
pub use marks::{MarkScope, Trust};
pub use migrate::{Moved, move_to_postgres, move_to_sqlite};
pub use pins::{Pin, Ticket};
pub use quota::{Bounds, NAME_BYTES, Reservation, Usage};
pub use space::{Space, SpaceName};
pub use sqlite::{IsInterrupted, NEEDED_FREE_BYTES, REPAIR_ADVICE, back_up, examine, restore};
pub use versions::{Interference, PathState, PathUndo, Restoration, SaveId, Undo, Version, Wanted};
pub use whole::NewFile;

use ctxfs_config::Database;
use ctxfs_core::error::Result;
use ctxfs_core::event::{Feed, ViewId};
use ctxfs_core::marks::RunMarks;
use ctxfs_core::reports::StoreHealth;
use ctxfs_core::share::Share;
use engine::Engine;
use pins::Pins;
use postgres::Postgres;
use sqlite::Sqlite;

const MAX_UNHEARD_KILLS: usize = 64;

pub struct Store {
    engine: Engine,
    feed: Feed,
    history: history::HistoryWriter,
    pins: Arc<Pins>,
    locks: locks::Locks,
    epoch: AtomicU64,
    quotas: quota::Quotas,
    /// Of the disk, by content that is only in memory so far.
    claimed: Share,
    crowded: pressure::Crowded,
    /// What was left unsaved by the last daemon, which had a SQLite store to itself.
    abandoned: parking_lot::Mutex<Vec<(i64, staging::StagedId)>>,
    new_expiry: tokio::sync::Notify,
    verdicts: tokio::sync::watch::Sender<()>,
    kills: tokio::sync::broadcast::Sender<Kill>,
}

/// Who makes a change.
#[derive(Clone, Debug)]
pub struct Actor {
    pub agent: Arc<str>,
    /// The view whose kernel asked for the change, and so already knows of it.
    pub view: Option<ViewId>,
    /// Names one view's life: a `ctxfs run`, or a mount until it is unmounted.
    pub run: Option<Arc<str>>,
    /// Writes that have the same one make one version.
    pub save: Option<SaveId>,
    /// What it writes gets them.
    pub marks: RunMarks,
    /// Clones share it, since a reload can turn the guard on.
    pub is_guarded: Arc<AtomicBool>,
}

impl Actor {
    /// For a change that no kernel asked for, so that every view is told of it.
    pub fn outside_views(agent: &str) -> Self {
        Self {
            agent: agent.into(),
            view: None,
            run: None,
            save: None,
            marks: RunMarks::default(),
            is_guarded: Arc::default(),
        }
    }

    pub fn saving(&self, save: SaveId) -> Self {
        Self { save: Some(save), ..self.clone() }
    }

    /// The same, through a file that [`Store::check_unpinned`] has let it open.
    pub fn saving_opened(&self, save: SaveId) -> Self {
        Self { is_guarded: Arc::default(), ..self.saving(save) }
    }

    /// The same actor, making a change that its own kernel has to be told of too.
    pub fn outside(&self) -> Self {
        Self { view: None, ..self.clone() }
    }
}

impl Store {
    /// Opens `database`, or else the data folder's own store. The caller holds that folder's lock.
    pub fn open(data_dir: &Path, database: Option<&Database>, feed: Feed) -> Result<Arc<Self>> {
        let history = history::HistoryWriter::new(data_dir);
        let engine = match database {
            Some(database) => {
                Engine::Postgres(Postgres::open(database, history.daemon(), &history.secrets)?)
            }
            None => Engine::Sqlite(Sqlite::open(data_dir, &sqlite::FORMAT)?),
        };
        let locks = locks::Locks::new(engine.shared().cloned().map(fleet::Claims::new));
        let abandoned = match engine.shared() {
            Some(_) => Vec::new(),
            None => {
                engine.read(|tx| tx.all("SELECT space, id FROM staged", &[], staging::from_row))?
            }
        };
        let store = Arc::new(Self {
            engine,
            feed,
            history,
            pins: Arc::default(),
            locks,
            epoch: AtomicU64::default(),
            quotas: quota::Quotas::default(),
            claimed: Share::default(),
            crowded: pressure::Crowded::default(),
            abandoned: abandoned.into(),
            new_expiry: Default::default(),
            verdicts: Default::default(),
            kills: tokio::sync::broadcast::Sender::new(MAX_UNHEARD_KILLS),
        });
        if let Some(postgres) = store.engine.shared() {
            postgres.listen(Arc::<Self>::downgrade(&store));
        }
        Ok(store)
    }

    /// Tells whether a daemon could use a database, and gives its name and place.
    pub fn probe(database: &Database) -> Result<String> {
        Postgres::probe(database)
    }

    /// It asks nothing of the database.
    pub fn health(&self) -> StoreHealth {
        self.engine.health()
    }

    /// Runs for as long as the daemon does, and wakes only when there is something to do.
    pub async fn run_maintenance(self: Arc<Self>) {
        tokio::join!(
            self.clone().keep_sweeping(),
            self.clone().keep_retiring(),
            self.keep_listing_pins()
        );
    }

    /// While this stays the same, no inode has changed, so a copy of one is still true.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::SeqCst)
    }

    pub fn locks(&self) -> &locks::Locks {
        &self.locks
    }

    /// Returns once all that was committed would survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.engine.sync()
    }

    /// For the daemon's end: writes what waits, syncs, and leaves all in the one file where it can.
    pub fn close(&self) -> Result<()> {
        self.flush_all_records();
        self.sync()?;
        if let Err(error) = self.engine.settle() {
            tracing::warn!("the latest changes stay in the store's log: {error}");
        }
        Ok(())
    }
}
