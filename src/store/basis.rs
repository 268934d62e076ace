//! What a memory rests on, and retiring the facts whose time is up.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::inode::time_at;
use super::sql::{Row, params};
use super::versions::present;
use super::{Actor, Store};
use ctxfs_core::blocking;
use ctxfs_core::citation::Citation;
use ctxfs_core::error::Result;

/// A timer stands still while the machine sleeps, and hears nothing of other hosts.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// What was noted of a file when it was saved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Basis {
    /// As the column has them.
    pub(super) sources: String,
    pub expires: Option<SystemTime>,
}

impl Basis {
    pub fn new(sources: &[Citation], expires: Option<SystemTime>) -> Self {
        let json = (!sources.is_empty()).then(|| serde_json::json!(sources).to_string());
        Self { sources: json.unwrap_or_default(), expires }
    }

    pub fn sources(&self) -> Vec<Citation> {
        let json = Some(&self.sources).filter(|json| !json.is_empty());
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// From the columns `sources` and `expires`, of which the first is at `column`.
    pub(super) fn from_row(row: Row, column: usize) -> Result<Self> {
        let expires = row.maybe_int(column + 1)?.map(time_at);
        Ok(Self { sources: row.text(column)?.to_owned(), expires })
    }

    /// Only a fact expires, and no copy of it elsewhere. `path` is within its space.
    pub fn expiry_at(&self, path: &Path) -> Option<SystemTime> {
        self.expires.filter(|_| path.starts_with("facts"))
    }

    /// Whoever brings back a fact that has expired wants it to stay.
    pub(super) fn restored(&self, now: SystemTime) -> Self {
        Self { sources: self.sources.clone(), expires: self.expires.filter(|time| *time > now) }
    }
}

impl Store {
    pub(super) async fn keep_retiring(self: Arc<Self>) {
        loop {
            let store = self.clone();
            let next = blocking::run(move || store.retire_expired()).await;
            let wait = match next {
                Ok(Some(time)) => Some(time.duration_since(SystemTime::now()).unwrap_or_default()),
                Ok(None) => self.engine.shared().map(|_| LONGEST_WAIT),
                Err(error) => {
                    tracing::warn!("cannot retire the facts that have expired: {error}");
                    Some(LONGEST_WAIT)
                }
            };
            let news = self.new_expiry.notified();
            match wait {
                Some(wait) => _ = tokio::time::timeout(wait.min(LONGEST_WAIT), news).await,
                None => news.await,
            }
        }
    }

    /// Removes the facts whose time is up, which keeps their versions. Gives when the next is due.
    fn retire_expired(&self) -> Result<Option<SystemTime>> {
        let sql = "SELECT space, path, agent, expires FROM versions
                   WHERE expires IS NOT NULL AND ended IS NULL ORDER BY expires LIMIT 1";
        let read = |row: Row| {
            let path = PathBuf::from(OsStr::from_bytes(row.bytes(1)?));
            Ok((row.int::<i64>(0)?, path, Actor::outside_views(row.text(2)?), time_at(row.int(3)?)))
        };
        while let Some((id, path, by, due)) =
            self.engine.read(|tx| tx.first(sql, params![], read))?
        {
            let space = self.spaces()?.into_iter().find(|space| space.id == id);
            let Some(space) = space.filter(|_| due <= SystemTime::now()) else {
                return Ok(Some(due));
            };
            self.freeing(|| {
                self.edit(&by, &space, |edit| match present(edit.tx, &space, &path)? {
                    Some(version) if version.basis.expires == Some(due) => {
                        edit.remove_at(&path, false)
                    }
                    _ => Ok(()),
                })
            })?;
        }
        Ok(None)
    }
}
