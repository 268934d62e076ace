//! `history/<agent>/<YYYY-MM-DD>.jsonl`, or `.jsonl.gz` once the day is archived.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;

use super::generated::{Contents, folder};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{
    Attr, Cache, Entry, Handle, Kind, Node, NodeId, NodeRef, OpenMode, Opened, read_only,
};
use ctxfs_store::Store;

/// `agent` has a folder even before its first record.
pub fn root(store: Arc<Store>, agent: Arc<str>) -> NodeRef {
    folder("history", Agents { store, own: agent })
}

/// `history/<agent>`
pub fn days(store: Arc<Store>, agent: Arc<str>) -> NodeRef {
    folder(format!("history/{agent}"), Days { store, agent })
}

struct Agents {
    store: Arc<Store>,
    own: Arc<str>,
}

impl Contents for Agents {
    fn entries(&self) -> Result<Vec<Entry>> {
        let mut agents = self.store.agents_with_history()?;
        agents.retain(|agent| **agent != *self.own);
        agents.push(self.own.to_string());
        Ok(agents.into_iter().map(|agent| Entry::new(agent, Kind::Folder)).collect())
    }

    fn child(&self, agent: &str) -> Result<Option<NodeRef>> {
        let exists = *agent == *self.own
            || self.store.agents_with_history()?.iter().any(|other| other == agent);
        Ok(exists.then(|| days(self.store.clone(), agent.into())))
    }
}

struct Days {
    store: Arc<Store>,
    agent: Arc<str>,
}

impl Days {
    /// Those whose files are in place.
    fn archives(&self) -> Result<impl Iterator<Item = (String, PathBuf)>> {
        let days = self.store.archived_days(&self.agent)?.into_iter();
        let archive =
            |day: String| (format!("{day}.jsonl.gz"), self.store.archive_path(&self.agent, &day));
        Ok(days.map(archive).filter(|(_, path)| path.exists()))
    }
}

impl Contents for Days {
    fn entries(&self) -> Result<Vec<Entry>> {
        let days =
            self.store.history_days(&self.agent)?.into_iter().map(|day| format!("{day}.jsonl"));
        let names = self.archives()?.map(|(name, _)| name).chain(days);
        Ok(names.map(|name| Entry::new(name, Kind::File)).collect())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        if name.ends_with(".gz") {
            let found = self.archives()?.find(|(other, _)| other == name);
            return Ok(found.map(|(_, path)| Arc::new(Archive(path)) as NodeRef));
        }
        let Some(day) = name.strip_suffix(".jsonl") else { return Ok(None) };
        let file =
            || Day { store: self.store.clone(), agent: self.agent.clone(), day: day.to_owned() };
        Ok(self.store.history_end(&self.agent, day)?.map(|_| Arc::new(file()) as NodeRef))
    }
}

/// Grows without telling the kernel, so nothing about it is cached and `tail -f` can follow it.
struct Day {
    store: Arc<Store>,
    agent: Arc<str>,
    day: String,
}

impl Node for Day {
    fn id(&self) -> NodeId {
        NodeId::of(("history", &self.agent, &self.day))
    }

    fn attr(&self) -> Result<Attr> {
        let (size, time) =
            self.store.history_end(&self.agent, &self.day)?.ok_or(Error::not_found())?;
        Ok(Attr {
            cache: Cache::Never,
            ..Attr::read_only_file(size, time.try_into().unwrap_or(UNIX_EPOCH))
        })
    }

    fn open(self: Arc<Self>, mode: OpenMode) -> Result<Opened> {
        if mode.changes() {
            return Err(read_only());
        }
        Ok(Opened::Direct(self))
    }
}

impl Handle for Day {
    fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        let text = self.store.read_history(&self.agent, &self.day, offset, length)?;
        // A day that was archived under its reader must not seem to have ended.
        if text.is_empty() && self.store.history_end(&self.agent, &self.day)?.is_none() {
            return Err(Error::plain(libc::ESTALE));
        }
        Ok(text.into())
    }
}

struct Archive(PathBuf);

impl Node for Archive {
    fn id(&self) -> NodeId {
        NodeId::of(("history", self.0.parent().and_then(Path::file_name), self.0.file_name()))
    }

    fn attr(&self) -> Result<Attr> {
        let file = self.0.metadata()?;
        Ok(Attr { cache: Cache::Briefly, ..Attr::read_only_file(file.len(), file.modified()?) })
    }

    fn open(self: Arc<Self>, mode: OpenMode) -> Result<Opened> {
        if mode.changes() {
            return Err(read_only());
        }
        Ok(Opened::Direct(Arc::new(File::open(&self.0)?)))
    }
}
