//! One event for the history, before the store gives it its place in a chain.

pub mod format;
mod passwords;
#[cfg(test)]
mod schema;

use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value};

pub use self::format::KINDS;
pub use self::passwords::Passwords;
#[cfg(test)]
pub use self::schema::schema;
use crate::secret::Secrets;

/// The fields that quote what an agent said or was told. The others say what happened.
pub const CONTENT_FIELDS: [&str; 10] =
    ["args", "options", "output", "error", "line", "command", "task", "text", "request", "reply"];

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub kind: &'static str,
    pub fields: Map<String, Value>,
    pub blob: Option<Blob>,
}

/// What is too large for a record, and is kept beside it. Its secrets are masked already.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub sha256: String,
    pub bytes: Vec<u8>,
}

impl Record {
    /// The store adds `seq`, `time`, `agent`, `run` and `prev`.
    pub fn new(kind: &'static str) -> Self {
        Self { kind, fields: Map::new(), blob: None }
    }

    /// A record about `path`, which is relative to the mount's root.
    pub fn about(kind: &'static str, path: impl AsRef<Path>) -> Self {
        Self::new(kind).with_path("path", path)
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(key.to_owned(), value.into());
        self
    }

    pub fn with_some(self, key: &str, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// JSON holds only Unicode, so any other path also gets its exact bytes, in `<key>_hex`.
    pub fn with_path(self, key: &str, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let record = self.with(key, path.to_string_lossy());
        match path.to_str() {
            Some(_) => record,
            None => record.with(&format!("{key}_hex"), hex(path.as_os_str().as_encoded_bytes())),
        }
    }

    /// Counts and hashes are ctxfs's own, and would only be spoilt by a chance likeness.
    pub fn masked(mut self, secrets: &Secrets) -> Self {
        for (key, value) in &mut self.fields {
            *value = match &*value {
                Value::Number(_) => continue,
                Value::String(_) if key.ends_with("sha256") => continue,
                Value::Array(_) if key == "blanked" => continue,
                Value::String(digits) if key.ends_with("_hex") => {
                    hex(&secrets.mask_bytes(&from_hex(digits))).into()
                }
                other => secrets.mask_json(other),
            };
        }
        self
    }
}

/// As a record's `ms` has it.
pub fn milliseconds(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}

pub fn from_hex(digits: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    (0..digits.len()).step_by(2).filter_map(byte).collect()
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}
