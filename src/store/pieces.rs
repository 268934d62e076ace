//! The pieces that content is kept in. Within a space, equal ones are stored once, and an old one
//! that is much like its successor becomes a patch to that.

use std::cell::Cell;

use sha2::{Digest, Sha256};

use super::patch;
use super::sql::{Row, Tx, params};
use ctxfs_core::error::{Error, Result};

/// A smaller piece is not worth the rows that sharing it takes.
const MIN_SHARED_BYTES: usize = 4096;
/// Reading an old version follows no more patches than this for each piece.
const MAX_DEPTH: u64 = 31;
/// What a row of `chunks` counts for.
pub const CHUNK_ROW_BYTES: i64 = 64;

/// One space's pieces, within a transaction that holds the space.
pub struct Pieces<'a> {
    tx: Tx<'a>,
    space: i64,
    growth: Cell<i64>,
}

#[derive(Clone, Copy)]
struct Refcount {
    uses: u64,
    patches: u64,
    depth: u64,
}

impl Refcount {
    const UNSHARED: Self = Self { uses: 1, patches: 0, depth: 0 };

    fn from_row(row: Row) -> Result<Self> {
        Ok(Self { uses: row.int(0)?, patches: row.int(1)?, depth: row.int(2)? })
    }
}

impl<'a> Pieces<'a> {
    pub fn new(tx: Tx<'a>, space: i64) -> Self {
        Self { tx, space, growth: Cell::default() }
    }

    /// Notes that the space takes so many bytes more, or fewer.
    pub fn count(&self, bytes: i64) {
        self.growth.update(|growth| growth + bytes);
    }

    /// What has been counted, and not taken or saved yet.
    pub fn growth(&self) -> i64 {
        self.growth.get()
    }

    pub fn take_growth(&self) -> i64 {
        self.growth.take()
    }

    /// Adds what was counted to the space's total, and gives it.
    pub fn save_growth(&self) -> Result<i64> {
        let growth = self.take_growth();
        if growth != 0 {
            let sql = "UPDATE spaces SET stored = stored + ?2 WHERE id = ?1";
            self.tx.run(sql, params![self.space, growth])?;
        }
        Ok(growth)
    }

    /// A piece with this content, for one more use.
    pub fn add(&self, data: &[u8]) -> Result<i64> {
        let sha256 = (data.len() >= MIN_SHARED_BYTES).then(|| Sha256::digest(data));
        if let Some(sha256) = &sha256 {
            let sql = "SELECT piece FROM refcounts WHERE space = ?1 AND sha256 = ?2 LIMIT 1";
            let known = self.tx.first(sql, params![self.space, &sha256[..]], |row| row.int(0))?;
            if let Some(piece) = known {
                let sql = "UPDATE refcounts SET uses = uses + 1 WHERE piece = ?1";
                return self.tx.run(sql, params![piece]).map(|_| piece);
            }
        }
        let piece = self.tx.insert("INSERT INTO pieces (data) VALUES (?1)", params![data])?;
        self.count(data.len() as i64);
        if let Some(sha256) = sha256 {
            let sql = "INSERT INTO refcounts VALUES (?1, ?2, ?3, 1, 0, 0)";
            self.tx.run(sql, params![piece, self.space, &sha256[..]])?;
        }
        Ok(piece)
    }

    /// Ends one use, and frees what nothing needs any more.
    pub fn release(&self, piece: i64) -> Result<()> {
        self.let_go(piece, 1, 0)
    }

    /// Makes a patch independent of the bases that are there only for its sake.
    pub fn rebase(&self, piece: i64) -> Result<()> {
        let Some(old) = self.size_and_base(piece)?.1 else { return Ok(()) };
        let mut base = Some(old);
        while let Some(unused) = base
            && self.refcount(unused)?.is_some_and(|it| it.uses == 0)
        {
            base = self.size_and_base(unused)?.1;
        }
        let mut data = content(self.tx, piece)?;
        if let Some(base) = base {
            data = patch::between(&content(self.tx, base)?, &data);
            self.tx.run(
                "UPDATE refcounts SET patches = patches + 1 WHERE piece = ?1",
                params![base],
            )?;
        }
        self.count(data.len() as i64 - self.size_and_base(piece)?.0);
        let sql = "UPDATE pieces SET data = ?2, base = ?3 WHERE id = ?1";
        self.tx.run(sql, params![piece, &data[..], base])?;
        self.let_go(old, 0, 1)
    }

    fn let_go(&self, piece: i64, uses: i64, patches: i64) -> Result<()> {
        let mut next = Some((piece, uses, patches));
        while let Some((piece, uses, patches)) = next {
            let sql = "UPDATE refcounts SET uses = uses - ?2, patches = patches - ?3
                       WHERE piece = ?1 AND uses + patches > 1";
            if self.tx.run(sql, params![piece, uses, patches])? > 0 {
                break;
            }
            let (bytes, base) = self.size_and_base(piece)?;
            self.tx.run("DELETE FROM refcounts WHERE piece = ?1", params![piece])?;
            self.tx.run("DELETE FROM pieces WHERE id = ?1", params![piece])?;
            self.count(-bytes);
            next = base.map(|base| (base, 0, 1));
        }
        Ok(())
    }

    /// Gives a piece more bytes at its end, unless it is shared. Says whether it did.
    pub fn extend(&self, piece: i64, data: &[u8]) -> Result<bool> {
        if let Some(Refcount { uses, patches, .. }) = self.refcount(piece)? {
            if uses + patches > 1 {
                return Ok(false);
            }
            self.tx.run("DELETE FROM refcounts WHERE piece = ?1", params![piece])?;
        }
        self.count(data.len() as i64 - self.size_and_base(piece)?.0);
        self.tx.run("UPDATE pieces SET data = ?2 WHERE id = ?1", params![piece, data])?;
        Ok(true)
    }

    /// Makes `old` a patch to `new`, which holds `data`, if that saves most of its bytes.
    pub fn shrink(&self, old: i64, new: i64, data: &[u8]) -> Result<()> {
        if old == new || data.len() < MIN_SHARED_BYTES {
            return Ok(());
        }
        let Refcount { uses, depth, .. } = self.refcount(old)?.unwrap_or(Refcount::UNSHARED);
        if uses > 1 || depth >= MAX_DEPTH {
            return Ok(());
        }
        let whole = content(self.tx, old)?;
        let patch = patch::between(data, &whole);
        if patch.len() > whole.len() / 2 {
            return Ok(());
        }
        let sql = "UPDATE pieces SET data = ?2, base = ?3 WHERE id = ?1";
        self.tx.run(sql, params![old, &patch[..], new])?;
        self.count(patch.len() as i64 - whole.len() as i64);
        // So no current file gets a patch, and no chain of them can lead back to its start.
        self.tx.run("UPDATE refcounts SET sha256 = NULL WHERE piece = ?1", params![old])?;
        let sql = "UPDATE refcounts SET patches = patches + 1,
                   depth = CASE WHEN depth > ?2 THEN depth ELSE ?2 END WHERE piece = ?1";
        self.tx.run(sql, params![new, depth + 1]).map(drop)
    }

    fn refcount(&self, piece: i64) -> Result<Option<Refcount>> {
        let sql = "SELECT uses, patches, depth FROM refcounts WHERE piece = ?1";
        self.tx.first(sql, params![piece], Refcount::from_row)
    }

    fn size_and_base(&self, piece: i64) -> Result<(i64, Option<i64>)> {
        let sql = "SELECT CAST(length(data) AS BIGINT), base FROM pieces WHERE id = ?1";
        let read = |row: Row| Ok((row.int(0)?, row.maybe_int(1)?));
        Ok(self.tx.first(sql, params![piece], read)?.unwrap_or_default())
    }
}

pub fn content(tx: Tx, piece: i64) -> Result<Vec<u8>> {
    let mut patches = Vec::new();
    let mut next = piece;
    for _ in 0..=MAX_DEPTH {
        let sql = "SELECT data, base FROM pieces WHERE id = ?1";
        let read = |row: Row| Ok((row.bytes(0)?.to_vec(), row.maybe_int(1)?));
        let (data, base) = tx.first(sql, params![next], read)?.ok_or_else(damaged)?;
        let Some(base) = base else {
            let apply = |base, patch: &Vec<u8>| patch::apply(base, patch);
            return patches.iter().rev().try_fold(data, apply).ok_or_else(damaged);
        };
        patches.push(data);
        next = base;
    }
    Err(damaged())
}

fn damaged() -> Error {
    Error::io("a part of the file is missing from the store")
}
