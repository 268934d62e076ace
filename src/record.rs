//! One event for the history, before the store gives it its place in a chain.

use std::path::Path;

use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub kind: &'static str,
    pub fields: Map<String, Value>,
}

impl Record {
    /// The store adds `seq`, `time`, `agent`, `run` and `prev`.
    pub fn new(kind: &'static str) -> Self {
        Self { kind, fields: Map::new() }
    }

    /// A record about `path`, which is relative to the mount's root.
    pub fn about(kind: &'static str, path: impl AsRef<Path>) -> Self {
        Self::new(kind).with_path("path", path)
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(key.to_owned(), value.into());
        self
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
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}
