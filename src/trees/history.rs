//! `history/<agent>/<YYYY-MM-DD>.jsonl`

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;

use super::generated::{Contents, folder};
use crate::error::{Error, Result};
use crate::node::{Attr, Cache, Entry, Handle, Kind, Node, NodeId, NodeRef, OpenMode, Opened};
use crate::store::Store;

/// `agent` has a folder even before its first record.
pub fn root(store: Arc<Store>, agent: Arc<str>) -> NodeRef {
    folder("history", Agents { store, own: agent })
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
        let days = || Days { store: self.store.clone(), agent: agent.into() };
        Ok(exists.then(|| folder(format!("history/{agent}"), days())))
    }
}

struct Days {
    store: Arc<Store>,
    agent: Arc<str>,
}

impl Contents for Days {
    fn entries(&self) -> Result<Vec<Entry>> {
        let days = self.store.history_days(&self.agent)?;
        Ok(days.into_iter().map(|day| Entry::new(format!("{day}.jsonl"), Kind::File)).collect())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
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

    fn open(self: Arc<Self>, _mode: OpenMode) -> Result<Opened> {
        Ok(Opened::Direct(self))
    }
}

impl Handle for Day {
    fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        self.store.read_history(&self.agent, &self.day, offset, length).map(Bytes::from)
    }
}
