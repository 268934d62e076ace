//! File locks between hosts. Each daemon judges its own views, and lists what it has granted in
//! a table, whose rows count for as long as the daemon is alive.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::Notification;
use crate::engine::WriteLock;
use crate::locks::{Family, Lock, Owner, Terms, blocker};
use crate::postgres::Postgres;
use crate::sql::{Tx, params};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::event::ViewId;
use ctxfs_core::node::NodeId;

const STRIPES: usize = 64;

pub struct Claims {
    postgres: Arc<Postgres>,
    /// Stands for every view of every other host.
    elsewhere: ViewId,
    stripes: [Mutex<()>; STRIPES],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Claim {
    is_range: bool,
    first: u64,
    last: u64,
    is_exclusive: bool,
}

/// The claims on one file, by daemon.
type Table = HashMap<String, HashSet<Claim>>;

impl Claims {
    pub fn new(postgres: Arc<Postgres>) -> Self {
        Self { postgres, elsewhere: ViewId::unique(), stripes: [const { Mutex::new(()) }; STRIPES] }
    }

    /// Hold it while a file's locks change, so that the table sees the changes in their order.
    pub fn lock_file(&self, file: NodeId) -> MutexGuard<'_, ()> {
        let stripe = &self.stripes[file.0 as usize % STRIPES];
        stripe.try_lock().unwrap_or_else(|| tokio::task::block_in_place(|| stripe.lock()))
    }

    /// Lists `after`, which is `before` with `wanted` added, unless another host is in the way.
    pub fn claim(
        &self,
        file: NodeId,
        (wanted, terms): (&Lock, Terms),
        (before, after): (&[Lock], &[Lock]),
    ) -> Result<Option<Lock>> {
        self.postgres.write(&[WriteLock::Locks(file)], |tx| {
            let mut table = load(tx, file)?;
            let own = table.remove(self.postgres.daemon()).unwrap_or_default();
            if own.is_empty() && !before.is_empty() {
                return Err(lost());
            }
            let blocker = self.living_blocker(tx, file, &table, (wanted, terms))?;
            if blocker.is_none() {
                self.store(tx, file, &own, after)?;
            }
            Ok(blocker)
        })
    }

    pub fn blocker(&self, file: NodeId, wanted: &Lock, terms: Terms) -> Result<Option<Lock>> {
        self.postgres.write(&[WriteLock::Locks(file)], |tx| {
            let mut table = load(tx, file)?;
            table.remove(self.postgres.daemon());
            self.living_blocker(tx, file, &table, (wanted, terms))
        })
    }

    /// Lists no more than `held`. What was lost stays lost.
    pub fn reduce(&self, file: NodeId, held: &[Lock]) -> Result<()> {
        self.postgres.write(&[WriteLock::Locks(file)], |tx| {
            let own = load(tx, file)?.remove(self.postgres.daemon());
            own.map_or(Ok(()), |own| self.store(tx, file, &own, held))
        })
    }

    pub fn files(&self) -> Result<Vec<NodeId>> {
        let sql = "SELECT DISTINCT inode FROM locks WHERE daemon = ?1";
        let daemon = self.postgres.daemon();
        Tx::Pool(&self.postgres).all(sql, params![daemon], |row| row.int(0).map(NodeId))
    }

    /// Fails if another host has taken this daemon for dead, and its locks on the file away.
    pub fn check_listed(&self, tx: Tx, file: NodeId) -> Result<Result<()>> {
        let sql = "SELECT 1 FROM locks WHERE inode = ?1 AND daemon = ?2 LIMIT 1";
        let is_listed = tx.exists(sql, params![file.0, self.postgres.daemon()])?;
        Ok(if is_listed { Ok(()) } else { Err(lost()) })
    }

    /// Removes the claims of the dead as it meets them.
    fn living_blocker(
        &self,
        tx: Tx,
        file: NodeId,
        others: &Table,
        (wanted, terms): (&Lock, Terms),
    ) -> Result<Option<Lock>> {
        for (daemon, claims) in others {
            let held: Vec<_> = claims.iter().map(|claim| claim.held_by(self.elsewhere)).collect();
            let found = blocker(&held, wanted, terms);
            if found == Ok(None) {
                continue;
            }
            if !self.postgres.is_dead(tx, daemon)? {
                return found;
            }
            tx.run(
                "DELETE FROM locks WHERE inode = ?1 AND daemon = ?2",
                params![file.0, &**daemon],
            )?;
        }
        Ok(None)
    }

    fn store(&self, tx: Tx, file: NodeId, old: &HashSet<Claim>, held: &[Lock]) -> Result<()> {
        let new: HashSet<_> = held.iter().map(Claim::of).collect();
        let run = |sql, &Claim { is_range, first, last, is_exclusive }| {
            tx.run(
                sql,
                params![file.0, self.postgres.daemon(), is_range, first, last, is_exclusive],
            )
        };
        for claim in new.difference(old) {
            run("INSERT INTO locks VALUES (?1, ?2, ?3, ?4, ?5, ?6)", claim)?;
        }
        for claim in old.difference(&new) {
            let sql = "DELETE FROM locks WHERE
                       (inode, daemon, family, first_byte, last_byte, exclusive)
                       = (?1, ?2, ?3, ?4, ?5, ?6)";
            run(sql, claim)?;
        }
        if !old.is_subset(&new) {
            tx.notify(|| Notification::Unlocked(file.0));
        }
        Ok(())
    }
}

impl Claim {
    fn of(lock: &Lock) -> Self {
        let is_range = lock.owner.family == Family::Range;
        let last = lock.last.min(i64::MAX as u64);
        Self { is_range, first: lock.first, last, is_exclusive: lock.is_exclusive }
    }

    fn held_by(self, view: ViewId) -> Lock {
        let Self { is_range, first, last, is_exclusive } = self;
        let owner =
            Owner { view, family: if is_range { Family::Range } else { Family::Flock }, id: 0 };
        Lock { owner, handle: 0, pid: 0, first, last, is_exclusive, may_be_ending: true }
    }
}

fn load(tx: Tx, file: NodeId) -> Result<Table> {
    let sql = "SELECT daemon, family, first_byte, last_byte, exclusive FROM locks WHERE inode = ?1";
    let mut table = Table::new();
    tx.all(sql, params![file.0], |row| {
        let is_range = row.int::<u8>(1)? == 1;
        let is_exclusive = row.int::<u8>(4)? == 1;
        let claim = Claim { is_range, first: row.int(2)?, last: row.int(3)?, is_exclusive };
        table.entry(row.text(0)?.into()).or_default().insert(claim);
        Ok(())
    })?;
    Ok(table)
}

fn lost() -> Error {
    Error::io(
        "the lock on this file went to another host while this one was cut off from the store; \
         close the file, and lock it again",
    )
}
