//! What a call leaves in the history.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::Caller;
use crate::action::{Call, Exit, Failure, Options};
use crate::blocking;
use crate::error::{Error, Result};
use crate::record::{Blob, Record, hex, milliseconds};
use crate::secret::Secrets;
use crate::wording::brief;

const MAX_INLINE_OUTPUT: usize = 2 << 10;
const MAX_INLINE_ARGS: usize = 8 << 10;
/// Also bounds what a call holds in memory for the history's sake.
const MAX_KEPT: usize = 1 << 20;
const MAX_ERROR: usize = 500;

/// Enough of a stream to record it: its length, its hash, and its bytes while they are few.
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
        if self.length <= MAX_KEPT {
            self.bytes.extend_from_slice(bytes);
        } else {
            self.bytes = Vec::new();
        }
    }

    fn add_to(&self, record: Record) -> Record {
        if !self.is_private
            && self.length <= MAX_INLINE_OUTPUT
            && let Ok(text) = str::from_utf8(&self.bytes)
            && !text.contains('\0')
        {
            return record.with("output", text);
        }
        self.add_hash_to(record, "")
    }

    fn add_hash_to(&self, record: Record, prefix: &str) -> Record {
        let sha256 = hex(&self.hasher.clone().finalize());
        let record = record
            .with(&format!("{prefix}sha256"), &*sha256)
            .with(&format!("{prefix}bytes"), self.length);
        if self.is_private || self.length > MAX_KEPT {
            return record;
        }
        let blob = Some(Blob { sha256, bytes: self.bytes.clone() });
        Record { blob, ..record.with(&format!("{prefix}kept"), true) }
    }
}

/// A record of `kind` with all that the caller asked for.
pub fn of_call(kind: &'static str, path: &str, call: &Call, secrets: &Secrets) -> Record {
    let record = with_args(kind, path, &call.args, secrets);
    if call.options == Options::default() {
        return record;
    }
    record.with("options", secrets.mask_json(&serde_json::json!(call.options)))
}

/// A record of `kind` with the arguments. Large ones are left to a hash of them all.
pub fn with_args(
    kind: &'static str,
    path: &str,
    args: &Map<String, Value>,
    secrets: &Secrets,
) -> Record {
    let record = Record::about(kind, path);
    let masked = args.iter().map(|(name, value)| (secrets.mask(name), secrets.mask_json(value)));
    let mut args = Value::Object(masked.collect());
    let json = args.to_string();
    if json.len() <= MAX_INLINE_ARGS {
        return record.with("args", args);
    }
    let mut room = MAX_INLINE_ARGS;
    if let Some(args) = args.as_object_mut() {
        args.retain(|name, value| {
            let size = name.len() + value.to_string().len();
            room.checked_sub(size).map(|left| room = left).is_some()
        });
    }
    let mut whole = Fingerprint::default();
    whole.add(json.as_bytes());
    whole.add_hash_to(record.with("args", args), "args_")
}

/// Adds masked output to a record, as a result has it.
pub fn with_output(record: Record, output: &[u8]) -> Record {
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(output);
    fingerprint.add_to(record)
}

pub struct Outcome<'a> {
    pub call: u64,
    pub exit: u8,
    pub took: Duration,
    pub error: &'a str,
    pub output: &'a Fingerprint,
}

pub fn result(path: &str, outcome: &Outcome, secrets: &Secrets) -> Record {
    let record = Record::about("result", path)
        .with("call", outcome.call)
        .with("exit", outcome.exit)
        .with("ms", milliseconds(outcome.took));
    let record = outcome.output.add_to(record);
    match outcome.error {
        "" => record,
        error => record.with("error", brief(&secrets.mask(error), MAX_ERROR)),
    }
}

/// Runs `work` off the async workers, since the history may wait for the disk.
pub async fn write<T: Send + 'static>(
    caller: &Arc<dyn Caller>,
    work: impl FnOnce(&dyn Caller) -> Result<T> + Send + 'static,
) -> Result<T> {
    let caller = Arc::clone(caller);
    blocking::run(move || work(&*caller)).await
}

pub fn unrecorded(error: Error) -> Failure {
    let message = format!("cannot record the call in the history: {error}; nothing was sent.");
    Failure::new(Exit::Unreachable, message)
}
