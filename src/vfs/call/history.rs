//! What a call leaves in the history.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::caller::Caller;
use ctxfs_core::action::{Call, Exit, Failure};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::{Arguments, Blob, Digested, Output, hex};
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::brief;

const MAX_INLINE_OUTPUT: usize = 2 << 10;
const MAX_INLINE_ARGS: usize = 8 << 10;
/// Also bounds what a call holds in memory for the history's sake.
const MAX_KEPT: usize = 1 << 20;
const MAX_ERROR: usize = 500;

/// Enough of a stream to record it: its length, its hash, and its first bytes.
#[derive(Default)]
pub struct Fingerprint {
    bytes: Vec<u8>,
    length: usize,
    hasher: Sha256,
    /// Whether the bytes must stay out of the history, however few.
    pub is_private: bool,
}

impl Fingerprint {
    pub fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len();
        self.hasher.update(bytes);
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(MAX_KEPT - self.bytes.len())]);
    }

    pub fn start(&self) -> &[u8] {
        &self.bytes
    }

    pub fn output(&self) -> Output {
        if !self.is_private
            && self.length <= MAX_INLINE_OUTPUT
            && let Ok(text) = str::from_utf8(&self.bytes)
            && !text.contains('\0')
        {
            return Output { text: Some(text.to_owned()), digested: Digested::default() };
        }
        Output { text: None, digested: self.digested() }
    }

    fn digested(&self) -> Digested {
        let sha256 = hex(&self.hasher.clone().finalize());
        let kept = !self.is_private && self.length <= MAX_KEPT;
        let blob = kept.then(|| Blob { sha256: sha256.clone(), bytes: self.bytes.clone() });
        Digested { sha256: Some(sha256), bytes: Some(self.length), kept, blob }
    }
}

/// All that the caller asked for. Large arguments are left to a hash of them all.
pub fn arguments(call: &Call, secrets: &Secrets) -> Arguments {
    let masked = |fields: &Map<String, Value>| -> Map<String, Value> {
        fields.iter().map(|(name, value)| (secrets.mask(name), secrets.mask_json(value))).collect()
    };
    let options = json!(call.options).as_object().map(masked).unwrap_or_default();
    let mut args = masked(&call.args);
    let json = serde_json::to_vec(&args).unwrap_or_default();
    if json.len() <= MAX_INLINE_ARGS {
        return Arguments { args, options, ..Arguments::default() };
    }
    let mut bytes_left = MAX_INLINE_ARGS;
    args.retain(|name, value| {
        let size = name.len() + value.to_string().len();
        bytes_left.checked_sub(size).map(|left| bytes_left = left).is_some()
    });
    let mut whole = Fingerprint::default();
    whole.add(&json);
    let Digested { sha256, bytes, kept, blob } = whole.digested();
    Arguments { args, args_sha256: sha256, args_bytes: bytes, args_kept: kept, options, blob }
}

/// Masked output, as a result's record has it.
pub fn recorded_output(output: &[u8]) -> Output {
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(output);
    fingerprint.output()
}

/// `None` if there is nothing to say.
pub fn error(text: &str, secrets: &Secrets) -> Option<String> {
    (!text.is_empty()).then(|| brief(&secrets.mask(text), MAX_ERROR))
}

/// Runs `work` off the async workers, since the history may wait for the disk.
pub async fn write<T: Send + 'static>(
    caller: &Arc<dyn Caller>,
    work: impl FnOnce(&dyn Caller) -> Result<T> + Send + 'static,
) -> Result<T> {
    let own = Arc::clone(caller);
    caller.shares().store.run(move || work(&*own)).await
}

pub fn unrecorded(error: Error) -> Failure {
    let message = format!("cannot record the call in the history: {error}; nothing was sent.");
    Failure { is_unsent: true, ..Failure::new(Exit::Unreachable, message) }
}
