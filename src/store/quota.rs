//! Quotas. Each space keeps a running total of what its files are charged, so that a check costs
//! the same however many there are.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde::Serialize;

use super::sql::{Tx, params};
use super::{Inode, Space, SpaceName, Store};
use ctxfs_core::error::{Error, Result};

/// What each name costs, so that a quota also bounds the number of files.
pub const NAME_BYTES: u64 = 4096;
/// Old versions may take this many times the quota, and so may blobs.
const TIMES_QUOTA: u64 = 4;
/// Where there is no quota, they may take one part in this many of the disk.
const PARTS_OF_DISK: u64 = 10;

#[derive(Default)]
pub struct Quotas {
    config: RwLock<Option<Box<dyn Bounds>>>,
    /// Growth that is promised but not yet committed, by [`account`].
    reserved: Mutex<HashMap<SpaceName, u64>>,
}

/// What the config says on how much is kept.
pub trait Bounds: Send + Sync + 'static {
    fn quota(&self, space: &SpaceName) -> Option<u64>;

    /// The most that a space's old versions may take, if it is not the usual.
    fn max_version_bytes(&self) -> Option<u64> {
        None
    }

    /// The most versions that a path may have.
    fn max_versions(&self) -> Option<u64> {
        None
    }
}

/// A space's `used`, `stored` and `inherited`.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub used: u64,
    pub stored: i64,
    pub inherited: i64,
}

/// In bytes.
#[derive(Clone, Copy, Serialize)]
pub struct Usage {
    pub limit: Option<u64>,
    pub used: u64,
}

/// A share of a quota, held until what it was taken for is committed or given up.
pub struct Reservation {
    store: Arc<Store>,
    account: SpaceName,
    bytes: u64,
}

impl Store {
    /// A limit may change at any time. Lowering it below what is used only stops growth.
    pub fn set_bounds(&self, bounds: impl Bounds) {
        *self.quotas.config.write() = Some(Box::new(bounds));
    }

    pub(super) fn bound(&self, read: impl FnOnce(&dyn Bounds) -> Option<u64>) -> Option<u64> {
        self.quotas.config.read().as_deref().and_then(read)
    }

    /// What may be kept of the past beside a space's files, unless the config says otherwise.
    pub(super) fn allowance(&self, space: &SpaceName) -> u64 {
        let of_disk = self.engine.disk_bytes() / PARTS_OF_DISK;
        self.limit(space).map_or(of_disk, |quota| quota.saturating_mul(TIMES_QUOTA))
    }

    pub fn usage(&self, space: &SpaceName) -> Result<Usage> {
        let account = account(space);
        let reserved = self.quotas.reserved.lock().get(&account).copied().unwrap_or(0);
        Ok(Usage {
            limit: self.limit(&account),
            used: self.engine.glance(|tx| used(tx, &account))? + reserved,
        })
    }

    /// What is committed under each quota, whether or not it has a limit.
    pub fn all_usage(&self) -> Result<Vec<(SpaceName, Usage)>> {
        let spaces = self.engine.read(|tx| {
            tx.all("SELECT name, used FROM spaces", &[], |row| {
                Ok(SpaceName::parse(row.text(0)?).zip(Some(row.int::<u64>(1)?)))
            })
        })?;
        let mut accounts = HashMap::new();
        for (space, used) in spaces.into_iter().flatten() {
            *accounts.entry(account(&space)).or_default() += used;
        }
        let usage = |(account, used)| {
            let limit = self.limit(&account);
            (account, Usage { limit, used })
        };
        Ok(accounts.into_iter().map(usage).collect())
    }

    /// It starts out empty.
    pub fn reservation(self: &Arc<Self>, space: &Space) -> Reservation {
        Reservation { store: self.clone(), account: account(&space.name), bytes: 0 }
    }

    /// Takes `bytes` of the space's quota, until [`Self::unreserve`] gives them back.
    fn reserve(&self, space: &SpaceName, bytes: u64) -> Result<()> {
        self.reserve_beside(space, bytes, |account| self.engine.glance(|tx| used(tx, account)))
    }

    /// The same, for bytes that `tx` has added already.
    pub(super) fn reserve_written(&self, tx: Tx, space: &SpaceName, bytes: u64) -> Result<()> {
        self.reserve_beside(space, bytes, |account| Ok(used(tx, account)?.saturating_sub(bytes)))
    }

    /// It reserves first and asks then, so that no lock is held while the database answers.
    fn reserve_beside(
        &self,
        space: &SpaceName,
        bytes: u64,
        committed: impl FnOnce(&SpaceName) -> Result<u64>,
    ) -> Result<()> {
        let account = account(space);
        let mut all = self.quotas.reserved.lock();
        let reserved = *all.entry(account.clone()).and_modify(|sum| *sum += bytes).or_insert(bytes);
        drop(all);
        let Some(limit) = self.limit(&account) else { return Ok(()) };
        let fits =
            |used| if used + reserved > limit { Err(exceeded(&account, limit)) } else { Ok(()) };
        committed(&account).and_then(fits).inspect_err(|_| self.unreserve(space, bytes))
    }

    pub(super) fn unreserve(&self, space: &SpaceName, bytes: u64) {
        if bytes > 0
            && let Some(reserved) = self.quotas.reserved.lock().get_mut(&account(space))
        {
            *reserved -= bytes;
        }
    }

    pub(super) fn limit(&self, space: &SpaceName) -> Option<u64> {
        self.bound(|bounds| bounds.quota(&account(space)))
    }
}

fn used(tx: Tx, account: &SpaceName) -> Result<u64> {
    let pad = match account {
        SpaceName::Memory(agent) => Some(SpaceName::Pad(agent.clone()).to_string()),
        _ => None,
    };
    let sql = "SELECT used FROM spaces WHERE name IN (?1, ?2)";
    let name = account.to_string();
    Ok(tx.all(sql, params![&*name, pad.as_deref()], |row| row.int::<u64>(0))?.iter().sum())
}

impl Reservation {
    pub fn grow_to(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.bytes {
            self.store.reserve(&self.account, bytes - self.bytes)?;
            self.bytes = bytes;
        }
        Ok(())
    }

    pub fn shrink_to(&mut self, bytes: u64) {
        self.store.unreserve(&self.account, self.bytes.saturating_sub(bytes));
        self.bytes = self.bytes.min(bytes);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Inode {
    /// What it counts for. Without a name it counts for nothing, so deleting frees at once.
    pub(super) fn charge(&self) -> i64 {
        let names = if self.is_folder() { self.links.min(1) } else { self.links };
        (self.charged_size() + u64::from(names) * NAME_BYTES).cast_signed()
    }

    /// How much of its content is in its space's total.
    pub fn charged_size(&self) -> u64 {
        if self.links == 0 { 0 } else { self.size }
    }

    pub(super) fn add_to_total(&self, tx: Tx, bytes: i64) -> Result<()> {
        if bytes != 0 {
            let sql = "UPDATE spaces SET used = used + ?2 WHERE id = ?1";
            tx.run(sql, params![self.id.space_id(), bytes])?;
        }
        Ok(())
    }
}

impl Space {
    pub(super) fn totals(&self, tx: Tx) -> Result<Totals> {
        let sql = "SELECT used, stored, inherited FROM spaces WHERE id = ?1";
        let totals = tx.first(sql, params![self.id], |row| {
            Ok(Totals { used: row.int(0)?, stored: row.int(1)?, inherited: row.int(2)? })
        })?;
        Ok(totals.unwrap_or_default())
    }
}

/// The space whose quota applies: an agent's pad shares that of its memory.
fn account(space: &SpaceName) -> SpaceName {
    match space {
        SpaceName::Pad(agent) => SpaceName::Memory(agent.clone()),
        other => other.clone(),
    }
}

fn exceeded(account: &SpaceName, limit: u64) -> Error {
    let (what, table) = match account {
        SpaceName::Shared(name) => (format!("memory/shared/{name}"), "spaces"),
        agent => (format!("the memory and pad of {}", agent.owner()), "agents"),
    };
    let message = format!(
        "{what} would exceed the quota of {limit} bytes; \
         delete files there, or ask the operator to raise `quota` under [{table}]"
    );
    Error::new(libc::EDQUOT, message)
}
