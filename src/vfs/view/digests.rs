//! The hashes of files, each worked out once for as long as the file stays the same.

use std::collections::HashMap;

use bytes::Bytes;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use ctxfs_core::error::Result;
use ctxfs_core::node::NodeId;
use ctxfs_core::record::hex;

const MAX_DIGESTS: usize = 100_000;
const STEP: u64 = 1 << 20;

/// A file, and a stamp of its content.
type Key = (NodeId, u64);
/// Gives so many bytes from an offset.
type Read<'a> = &'a dyn Fn(u64, usize) -> Result<Bytes>;
type Hash = fn(u64, Read) -> Result<[u8; 32]>;

#[derive(Default)]
pub struct Digests(Mutex<HashMap<Key, [u8; 32]>>);

impl Digests {
    /// `work` opens the file only if need be, and gives its size and a reader to its argument.
    pub(super) fn known_or(
        &self,
        key: Option<Key>,
        work: impl FnOnce(Hash) -> Result<[u8; 32]>,
    ) -> Result<String> {
        if let Some(known) = key.and_then(|key| self.0.lock().get(&key).copied()) {
            return Ok(hex(&known));
        }
        let digest = work(hash)?;
        let mut known = self.0.lock();
        if known.len() >= MAX_DIGESTS {
            known.clear();
        }
        known.extend(key.map(|key| (key, digest)));
        Ok(hex(&digest))
    }
}

fn hash(size: u64, read: Read) -> Result<[u8; 32]> {
    let mut hasher = Sha256::new();
    for offset in (0..size).step_by(STEP as usize) {
        hasher.update(read(offset, STEP.min(size - offset) as usize)?);
    }
    Ok(hasher.finalize().into())
}
