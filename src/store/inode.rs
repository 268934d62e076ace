//! A stored file's attributes, and the row that holds them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::sql::{Param, Row, Tx, params};
use super::{Actor, Basis, Revision, Space, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::FileMarks;
use ctxfs_core::node::{AttrChange, Kind, NewNode, NodeId};
use ctxfs_core::record::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InodeId(pub(super) i64);

impl From<InodeId> for NodeId {
    fn from(id: InodeId) -> Self {
        Self(id.0.cast_unsigned())
    }
}

impl From<InodeId> for Param<'_> {
    fn from(id: InodeId) -> Self {
        Self::Int(id.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inode {
    pub id: InodeId,
    pub kind: Kind,
    pub mode: u32,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub communal: bool,
    pub device: u32,
    pub links: u32,
    pub size: u64,
    pub revision: u64,
    /// The last revision that did more than append.
    pub rewritten: u64,
    pub accessed: SystemTime,
    pub modified: SystemTime,
    pub changed: SystemTime,
    pub touched: SystemTime,
    pub marks: FileMarks,
    pub basis: Basis,
}

/// A query whose rows [`Inode::from_row`] reads.
macro_rules! select_inodes {
    ($rest:literal) => {
        concat!(
            "SELECT id, mode, uid, gid, communal, device, links, size, revision, rewritten, ",
            "accessed, modified, changed, touched, marks, sources, expires FROM inodes ",
            $rest
        )
    };
}
pub(super) use select_inodes;

impl Inode {
    pub(super) fn new(id: InodeId, new: &NewNode) -> Self {
        let now = SystemTime::now();
        Self {
            id,
            kind: new.kind,
            mode: new.mode,
            uid: new.uid,
            gid: new.gid,
            communal: false,
            device: new.device,
            links: if new.kind == Kind::Folder { 2 } else { 1 },
            size: new.target.as_ref().map_or(0, |target| target.as_os_str().len() as u64),
            revision: 0,
            rewritten: 0,
            accessed: now,
            modified: now,
            changed: now,
            touched: now,
            marks: FileMarks::default(),
            basis: Basis::default(),
        }
    }

    pub fn content(&self) -> Revision {
        Revision { inode: self.id, number: self.revision, size: self.size }
    }

    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    pub(super) fn from_row(row: Row) -> Result<Self> {
        let mode: u32 = row.int(1)?;
        Ok(Self {
            id: InodeId(row.int(0)?),
            kind: Kind::from_mode(mode),
            mode: mode & 0o7777,
            uid: row.maybe_int(2)?,
            gid: row.maybe_int(3)?,
            communal: row.int::<i64>(4)? != 0,
            device: row.int(5)?,
            links: row.int(6)?,
            size: row.int(7)?,
            revision: row.int(8)?,
            rewritten: row.int(9)?,
            accessed: time_at(row.int(10)?),
            modified: time_at(row.int(11)?),
            changed: time_at(row.int(12)?),
            touched: time_at(row.int(13)?),
            marks: FileMarks::from_bits(row.int(14)?),
            basis: Basis::from_row(row, 15)?,
        })
    }

    pub(super) fn load(tx: Tx, id: InodeId) -> Result<Self> {
        tx.first(select_inodes!("WHERE id = ?1"), params![id], Self::from_row)?
            .ok_or(Error::not_found())
    }

    pub(super) fn insert(&self, tx: Tx, target: Option<&Path>) -> Result<()> {
        let mut values = self.values().to_vec();
        values.push(target.map(|target| target.as_os_str().as_bytes()).into());
        let sql = "INSERT INTO inodes
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?18, ?15, ?16, ?17)";
        tx.run(sql, &values)?;
        self.add_to_total(tx, self.charge())
    }

    pub(super) fn update(&self, tx: Tx) -> Result<()> {
        self.add_to_total(tx, self.charge() - Self::load(tx, self.id)?.charge())?;
        let sql = "UPDATE inodes SET mode = ?2, uid = ?3, gid = ?4, communal = ?5, device = ?6,
                   links = ?7, size = ?8, revision = ?9, rewritten = ?10, accessed = ?11,
                   modified = ?12, changed = ?13, touched = ?14, marks = ?15,
                   sources = ?16, expires = ?17 WHERE id = ?1";
        tx.run(sql, &self.values()).map(drop)
    }

    fn values(&self) -> [Param<'_>; 17] {
        *params![
            self.id,
            self.kind.mode_bits() | self.mode,
            self.uid,
            self.gid,
            self.communal,
            self.device,
            self.links,
            self.size,
            self.revision,
            self.rewritten,
            self.accessed,
            self.modified,
            self.changed,
            self.touched,
            self.marks,
            &*self.basis.sources,
            self.basis.expires,
        ]
    }
}

impl Store {
    pub fn inode(&self, id: InodeId) -> Result<Inode> {
        self.engine.glance(|tx| Inode::load(tx, id))
    }

    pub fn symlink_target(&self, id: InodeId) -> Result<PathBuf> {
        let sql = "SELECT target FROM inodes WHERE id = ?1 AND target IS NOT NULL";
        let read = |row: Row| Ok(OsStr::from_bytes(row.bytes(0)?).into());
        self.engine.read(|tx| tx.first(sql, params![id], read))?.ok_or(Error::plain(libc::EINVAL))
    }

    /// Sets all but the size, which is a change of content.
    pub fn set_attr(&self, by: &Actor, space: &Space, id: InodeId, to: &AttrChange) -> Result<()> {
        self.edit(by, space, |edit| {
            let mut inode = Inode::load(edit.tx, id)?;
            inode.mode = to.mode.unwrap_or(inode.mode);
            inode.uid = to.uid.unwrap_or(inode.uid);
            inode.gid = to.gid.unwrap_or(inode.gid);
            inode.accessed = to.accessed.unwrap_or(inode.accessed);
            inode.modified = to.modified.unwrap_or(inode.modified);
            inode.communal &= to.mode.is_none();
            edit.update(&mut inode)?;
            to.modified.map_or(Ok(()), |time| inode.content().backdate(edit.tx, time))?;
            edit.mode_changed(&inode)?;
            edit.record_on(id, |path| Record::Attr { path, mode: format!("{:04o}", inode.mode) })
        })
    }

    /// Notes that a file was used, which puts off its expiry.
    pub fn touch(&self, id: InodeId) -> Result<()> {
        let sql = "UPDATE inodes SET touched = ?2 WHERE id = ?1";
        self.engine.write(&[], |tx| tx.run(sql, params![id, SystemTime::now()]))?;
        self.advance_epoch();
        Ok(())
    }
}

/// Times beyond the years 1677 to 2262 are clamped.
impl From<SystemTime> for Param<'_> {
    fn from(time: SystemTime) -> Self {
        let nanos = |span: Duration| i64::try_from(span.as_nanos()).unwrap_or(i64::MAX);
        Self::Int(
            time.duration_since(UNIX_EPOCH).map_or_else(|before| -nanos(before.duration()), nanos),
        )
    }
}

pub(super) fn time_at(nanos: i64) -> SystemTime {
    let span = Duration::from_nanos(nanos.unsigned_abs());
    if nanos < 0 { UNIX_EPOCH - span } else { UNIX_EPOCH + span }
}
