//! What a call leaves in the history.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::Caller;
use crate::action::{Call, Options};
use crate::blocking;
use crate::error::Result;
use crate::record::{Record, hex};
use crate::secret::Secrets;
use crate::wording::brief;

const MAX_INLINE_OUTPUT: usize = 2 << 10;
const MAX_INLINE_ARGS: usize = 8 << 10;
const MAX_ERROR: usize = 500;

/// Enough of a stream to record it: its start, its length and its hash.
#[derive(Default)]
pub struct Fingerprint {
    start: Vec<u8>,
    length: usize,
    hasher: Sha256,
}

impl Fingerprint {
    pub fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len();
        self.hasher.update(bytes);
        if self.length <= MAX_INLINE_OUTPUT {
            self.start.extend_from_slice(bytes);
        }
    }

    fn add_to(&self, record: Record) -> Record {
        match str::from_utf8(&self.start) {
            Ok(text) if text.len() == self.length && !text.contains('\0') => {
                record.with("output", text)
            }
            _ => {
                let hash = hex(&self.hasher.clone().finalize());
                record.with("sha256", hash).with("bytes", self.length)
            }
        }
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
    let hash = hex(&Sha256::digest(&json));
    record.with("args", args).with("args_sha256", hash).with("args_bytes", json.len())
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
        .with("ms", u64::try_from(outcome.took.as_millis()).unwrap_or(u64::MAX));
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
