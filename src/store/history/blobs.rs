//! Arguments and outputs that are too large for a record, kept under their SHA-256.

use crate::sql::{Tx, params};
use crate::{Actor, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::{Blob, Record};

pub enum StoredBlob {
    Bytes(Vec<u8>),
    Dropped,
}

/// What was dropped stays dropped, even if a call gives it again.
pub fn keep(tx: Tx, blob: &Blob) -> Result<()> {
    let sql = "INSERT INTO blobs VALUES (?1, 0, ?2) ON CONFLICT (sha256) DO NOTHING";
    tx.run(sql, params![&*blob.sha256, &*blob.bytes]).map(drop)
}

impl Store {
    pub fn blob(&self, sha256: &str) -> Result<Vec<u8>> {
        match self.kept(sha256)? {
            Some(StoredBlob::Bytes(bytes)) => Ok(bytes),
            Some(StoredBlob::Dropped) => Err(Error::invalid(format!(
                "{sha256} was dropped; `ctxfs history --kind drop` says when"
            ))),
            None => Err(never_kept(sha256)),
        }
    }

    /// `None` if it was dropped, or never kept.
    pub fn blob_if_kept(&self, sha256: &str) -> Result<Option<Vec<u8>>> {
        Ok(match self.kept(sha256)? {
            Some(StoredBlob::Bytes(bytes)) => Some(bytes),
            Some(StoredBlob::Dropped) | None => None,
        })
    }

    pub fn drop_blob(&self, by: &Actor, sha256: &str) -> Result<()> {
        self.with_chain(by, |tx, chain| {
            let sql = "UPDATE blobs SET dropped = 1, data = ?2 WHERE sha256 = ?1";
            if tx.run(sql, params![sha256, &b""[..]])? == 0 {
                return Err(never_kept(sha256));
            }
            chain.append(&Record::Drop { sha256: sha256.to_owned() })
        })?;
        self.engine.scrub()
    }

    pub(super) fn kept(&self, sha256: &str) -> Result<Option<StoredBlob>> {
        let sql = "SELECT dropped, data FROM blobs WHERE sha256 = ?1";
        self.engine.read(|tx| {
            tx.first(sql, params![sha256], |row| match row.int::<u8>(0)? {
                0 => Ok(StoredBlob::Bytes(row.bytes(1)?.into())),
                _ => Ok(StoredBlob::Dropped),
            })
        })
    }
}

fn never_kept(sha256: &str) -> Error {
    Error::invalid(format!(
        "nothing is kept under {sha256}; give the hash from a record that has `kept` or `args_kept`"
    ))
}
