//! Spaces: the separate writable trees.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;

use super::Store;
use super::engine::WriteLock;
use super::inode::{Inode, InodeId};
use super::sql::{Tx, params};
use ctxfs_core::error::Result;
use ctxfs_core::node::{Kind, NewNode};
use ctxfs_core::policy::EPISODES;

const INODE_BITS: u32 = 36;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SpaceName {
    Memory(Arc<str>),
    Pad(Arc<str>),
    Shared(Arc<str>),
}

impl SpaceName {
    /// From the form in which it is displayed and stored.
    pub(super) fn parse(text: &str) -> Option<Self> {
        match text.split_once('/')? {
            ("memory", agent) => Some(Self::Memory(agent.into())),
            ("pad", agent) => Some(Self::Pad(agent.into())),
            ("shared", name) => Some(Self::Shared(name.into())),
            _ => None,
        }
    }

    /// Where `agent` finds the space, relative to its mount's root.
    pub fn path_for(&self, agent: &str) -> PathBuf {
        match self {
            Self::Memory(owner) if **owner == *agent => "memory".into(),
            Self::Memory(owner) => format!("memory/agents/{owner}").into(),
            Self::Pad(_) => "pad".into(),
            Self::Shared(name) => format!("memory/shared/{name}").into(),
        }
    }

    /// The agent that it belongs to, or the name that agents share it under.
    pub fn owner(&self) -> &Arc<str> {
        let (Self::Memory(name) | Self::Pad(name) | Self::Shared(name)) = self;
        name
    }

    pub fn is_scratch(&self) -> bool {
        matches!(self, Self::Pad(_))
    }

    pub(super) fn first_folders(&self) -> &'static [&'static str] {
        match self {
            Self::Memory(_) => &["facts", "procedures", EPISODES],
            Self::Pad(_) | Self::Shared(_) => &[],
        }
    }
}

impl Display for SpaceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory(agent) => write!(f, "memory/{agent}"),
            Self::Pad(agent) => write!(f, "pad/{agent}"),
            Self::Shared(name) => write!(f, "shared/{name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Space {
    pub name: SpaceName,
    pub(super) id: i64,
}

impl InodeId {
    pub fn space_id(self) -> i64 {
        self.0 >> INODE_BITS
    }
}

impl Space {
    pub fn root(&self) -> InodeId {
        InodeId(self.id << INODE_BITS)
    }

    /// The first inode number that belongs to the next space.
    pub(super) fn end(&self) -> InodeId {
        InodeId((self.id + 1) << INODE_BITS)
    }

    pub(super) fn next_inode(&self, tx: Tx) -> Result<InodeId> {
        tx.run("UPDATE spaces SET last_inode = last_inode + 1 WHERE id = ?1", params![self.id])?;
        let sql = "SELECT last_inode FROM spaces WHERE id = ?1";
        let last = tx.first(sql, params![self.id], |row| row.int(0))?;
        Ok(InodeId(self.root().0 + last.unwrap_or(0)))
    }
}

impl Store {
    /// Finds a space, making it on first use.
    pub fn space(&self, name: SpaceName) -> Result<Space> {
        if let Some(space) = self.engine.read(|tx| find(tx, &name))? {
            return Ok(space);
        }
        self.engine.write(&[WriteLock::NewSpace], |tx| {
            find(tx, &name)?.map_or_else(|| create(tx, &name), Ok)
        })
    }

    pub fn spaces(&self) -> Result<Vec<Space>> {
        let spaces = self.engine.read(|tx| {
            tx.all("SELECT id, name FROM spaces ORDER BY name", &[], |row| {
                let id = row.int(0)?;
                Ok(SpaceName::parse(row.text(1)?).map(|name| Space { name, id }))
            })
        })?;
        Ok(spaces.into_iter().flatten().collect())
    }
}

fn find(tx: Tx, name: &SpaceName) -> Result<Option<Space>> {
    tx.first("SELECT id FROM spaces WHERE name = ?1", params![&*name.to_string()], |row| {
        Ok(Space { name: name.clone(), id: row.int(0)? })
    })
}

fn create(tx: Tx, name: &SpaceName) -> Result<Space> {
    let sql = "INSERT INTO spaces (name, last_inode) VALUES (?1, 0)";
    let space = Space { name: name.clone(), id: tx.insert(sql, params![&*name.to_string()])? };
    let folder =
        |id| Inode { communal: true, ..Inode::new(id, &NewNode::new(Kind::Folder, 0o755)) };
    let mut root = folder(space.root());
    for name in name.first_folders() {
        let child = folder(space.next_inode(tx)?);
        child.insert(tx, None)?;
        super::names::add_entry(tx, root.id, name.as_ref(), child.id)?;
        root.links += 1;
    }
    root.insert(tx, None)?;
    Ok(space)
}
