//! Arguments and outputs that are too large for a record, kept under their SHA-256.

use super::Chain;
use crate::sql::params;
use crate::{Actor, SpaceName, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::{Encoded, Output, Record};

/// Arguments this short add little to their record, and always stay.
const SHORT_ARGUMENT_BYTES: usize = 256;
/// Refusals get one part in this many of what blobs get, so that they cannot crowd those out.
const PARTS_FOR_REFUSALS: u64 = 4;

pub enum StoredBlob {
    Bytes(Vec<u8>),
    Dropped,
}

impl Chain<'_> {
    /// Stores the record's blob, or leaves out of the record what the agent has no room for.
    pub(super) fn keep_what_fits(&self, record: &mut Encoded, is_refusal: bool) -> Result<()> {
        let agent = &*self.by.agent;
        // What was dropped stays dropped, even if a call gives it again.
        let is_known =
            |sha256| self.tx.exists("SELECT 1 FROM blobs WHERE sha256 = ?1", params![sha256]);
        let new = match &record.blob {
            Some(blob) if !is_known(&*blob.sha256)? => Some(blob),
            _ => None,
        };
        let inline = is_refusal.then(|| record.argument_bytes());
        let inline = inline.filter(|bytes| *bytes > SHORT_ARGUMENT_BYTES).unwrap_or(0);
        let bytes = (inline + new.map_or(0, |blob| blob.bytes.len())) as u64;
        if bytes == 0 {
            return Ok(());
        }
        let (account, parts) =
            if is_refusal { ("refusals", PARTS_FOR_REFUSALS) } else { ("blobs", 1) };
        let allowance = self.store.allowance(&SpaceName::Memory(self.by.agent.clone())) / parts;
        let sql = "SELECT bytes FROM history_usage WHERE agent = ?1 AND account = ?2";
        let used: u64 = self.tx.first(sql, params![agent, account], |row| row.int(0))?.unwrap_or(0);
        if used + bytes > allowance || !self.store.engine.has_free_bytes(bytes)? {
            if is_refusal {
                record.leave_out_arguments()
            } else {
                record.leave_out_blob()
            }
            return Ok(());
        }
        let sql = "INSERT INTO history_usage VALUES (?1, ?2, ?3) ON CONFLICT (agent, account)
                   DO UPDATE SET bytes = history_usage.bytes + excluded.bytes";
        self.tx.run(sql, params![agent, account, bytes])?;
        if let Some(blob) = new {
            let sql =
                "INSERT INTO blobs VALUES (?1, 0, ?2, ?3, ?4) ON CONFLICT (sha256) DO NOTHING";
            self.tx.run(sql, params![&*blob.sha256, &*blob.bytes, agent, account])?;
        }
        Ok(())
    }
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

    /// What a record says was printed, unless that was too large, or has been dropped.
    pub fn output_if_kept(&self, output: &Output) -> Result<Option<Vec<u8>>> {
        match &output.digested.sha256 {
            Some(sha256) => self.blob_if_kept(sha256),
            None => Ok(Some(output.text.clone().unwrap_or_default().into())),
        }
    }

    pub fn drop_blob(&self, by: &Actor, sha256: &str) -> Result<()> {
        self.freeing(|| {
            self.with_chain(by, |tx, chain| {
                let sql = "UPDATE history_usage SET bytes = bytes - length(data) FROM blobs
                           WHERE sha256 = ?1 AND blobs.agent = history_usage.agent
                           AND blobs.account = history_usage.account";
                tx.run(sql, params![sha256])?;
                let sql = "UPDATE blobs SET dropped = 1, data = ?2 WHERE sha256 = ?1";
                if tx.run(sql, params![sha256, &b""[..]])? == 0 {
                    return Err(never_kept(sha256));
                }
                chain.append(&Record::Drop { sha256: sha256.to_owned() })
            })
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
