//! What a store does only when daemons on several hosts share it: passing on news, and clearing
//! up after the dead.

mod locks;
mod pins;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::locks::Claims;
use super::Store;
use super::postgres::{NotificationHandler, Postgres};
use super::sql::{Tx, params};
use super::staging;
use ctxfs_core::error::Result;
use ctxfs_core::event::Change;
use ctxfs_core::node::NodeId;

/// What one daemon tells the others, as a line of JSON. A daemon that cannot read a line acts as
/// if anything may have changed.
#[derive(Serialize, Deserialize)]
pub enum Notification {
    Entry(u64, Vec<u8>),
    Node(u64),
    Tree(PathBuf),
    Verdict,
    Unlocked(u64),
    Kill(Kill),
}

/// A person's order to stop a run, on whichever host it is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kill {
    pub run: String,
    pub by: String,
}

impl From<&Change> for Notification {
    fn from(change: &Change) -> Self {
        match change {
            Change::Entry { folder, name } => Self::Entry(folder.0, name.clone().into_vec()),
            Change::Node(id) => Self::Node(id.0),
            Change::Tree(path) => Self::Tree(path.clone()),
        }
    }
}

impl NotificationHandler for Store {
    fn on_notification(&self, line: &str) {
        let change = match serde_json::from_str(line) {
            Ok(Notification::Entry(folder, name)) => {
                Change::Entry { folder: NodeId(folder), name: OsString::from_vec(name) }
            }
            Ok(Notification::Node(id)) => Change::Node(NodeId(id)),
            Ok(Notification::Tree(path)) => Change::Tree(path),
            Ok(Notification::Verdict) => return self.verdicts.send_replace(()),
            Ok(Notification::Unlocked(file)) => return self.locks.wake(NodeId(file)),
            Ok(Notification::Kill(kill)) => return drop(self.kills.send(kill)),
            Err(_) => return self.doubt_everything(),
        };
        self.advance_epoch();
        self.feed.announce(&change, None);
    }

    fn on_reconnect(self: Arc<Self>) {
        self.doubt_everything();
        self.pins.ask_for_sweep();
        self.pins.note_change();
        tokio::task::spawn_blocking(move || {
            if let Err(error) = self.locks.restate() {
                tracing::warn!("locks that have ended here may still hold on other hosts: {error}");
            }
            self.write_backlog();
        });
    }
}

impl Store {
    /// Returns once all that any host has committed has been announced on the feed.
    pub fn catch_up(&self) -> Result<()> {
        self.engine.shared().map_or(Ok(()), |postgres| postgres.catch_up())
    }

    /// Tells every daemon's [`Self::kills`].
    pub fn order_kill(&self, kill: &Kill) -> Result<()> {
        _ = self.kills.send(kill.clone());
        let Some(postgres) = self.engine.shared() else { return Ok(()) };
        postgres.write(&[], |tx| {
            tx.notify(|| Notification::Kill(kill.clone()));
            Ok(())
        })
    }

    pub fn kills(&self) -> tokio::sync::broadcast::Receiver<Kill> {
        self.kills.subscribe()
    }

    /// The same as [`Self::close_cut_off`], where another daemon can have died since this one started.
    pub fn close_others_cut_off(&self) -> Result<()> {
        self.engine.shared().map_or(Ok(()), |_| self.close_cut_off())
    }

    /// Closes the calls and runs that dead daemons left open.
    pub fn close_cut_off(&self) -> Result<()> {
        // Whoever holds a SQLite store holds it alone.
        let dead = self.engine.shared().map(|postgres| dead_daemons(postgres)).transpose()?;
        let is_dead =
            |it: &str| dead.as_ref().is_none_or(|dead| dead.iter().any(|dead| dead == it));
        let runs = self.cut_off_runs(is_dead)?;
        self.starting_or_ending(|| {
            self.close_cut_off_calls(is_dead)?;
            self.close_cut_off_sendings(is_dead)?;
            runs.iter().try_for_each(|run| self.end_cut_off_run(run))
        })
    }

    /// The same, and frees what those daemons held.
    pub fn clear_up(&self) -> Result<()> {
        self.discard_abandoned(std::mem::take(&mut self.abandoned.lock()))?;
        self.close_cut_off()?;
        self.finish_archiving()?;
        let Some(postgres) = self.engine.shared() else { return Ok(()) };
        let dead = dead_daemons(postgres)?;
        let staged = postgres.write(&[], |tx| {
            let mut staged = Vec::new();
            for daemon in &dead {
                if postgres.is_dead(tx, daemon)? {
                    tx.run("DELETE FROM locks WHERE daemon = ?1", params![&**daemon])?;
                    tx.run("DELETE FROM pins WHERE daemon = ?1", params![&**daemon])?;
                    let sql = "SELECT space, id FROM staged WHERE daemon = ?1";
                    staged.extend(tx.all(sql, params![&**daemon], staging::from_row)?);
                }
            }
            tx.run("DELETE FROM receipts WHERE made < now() - INTERVAL '1 day'", &[])?;
            Ok(staged)
        })?;
        if !dead.is_empty() {
            self.pins.ask_for_sweep();
        }
        self.discard_abandoned(staged)
    }

    fn doubt_everything(&self) {
        self.advance_epoch();
        for root in ["memory", "pad", "history"] {
            self.feed.announce(&Change::Tree(root.into()), None);
        }
        self.verdicts.send_replace(());
    }
}

/// Those that have left something behind.
fn dead_daemons(postgres: &Postgres) -> Result<Vec<String>> {
    let sql = "SELECT daemon COLLATE \"C\" FROM open_calls
               UNION SELECT daemon FROM open_runs UNION SELECT daemon FROM staged
               UNION SELECT daemon FROM locks UNION SELECT daemon FROM pins
               UNION SELECT sender FROM questions WHERE question IS NOT NULL AND sender IS NOT NULL";
    let tx = Tx::Pool(postgres);
    let daemons = tx.all(sql, &[], |row| {
        let daemon = row.text(0)?;
        Ok(postgres.is_dead(tx, daemon)?.then(|| daemon.to_owned()))
    })?;
    Ok(daemons.into_iter().flatten().collect())
}
