//! A record as JSON. Secrets are masked in this form, so that no new field can be overlooked.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{Blob, Record, from_hex, hex};
use crate::secret::Secrets;

/// The fields that quote what an agent said or was told. The others say what happened.
pub const CONTENT_FIELDS: [&str; 13] = [
    "args",
    "options",
    "output",
    "stderr",
    "error",
    "line",
    "command",
    "task",
    "text",
    "request",
    "reply",
    "cause",
    "last_status",
];

pub struct Encoded {
    pub kind: Value,
    pub fields: Map<String, Value>,
    pub blob: Option<Blob>,
}

impl Record {
    pub fn encode(&self) -> Encoded {
        let Value::Object(mut fields) = json!(self) else { unreachable!("a record is an object") };
        let kind = fields.shift_remove("kind").unwrap_or_default();
        Encoded { kind, fields, blob: self.blob().cloned() }
    }
}

impl Encoded {
    /// The size of the arguments that it holds itself.
    pub fn argument_bytes(&self) -> usize {
        let held = ["args", "options"].iter().filter_map(|key| self.fields.get(*key));
        held.map(|value| value.to_string().len()).sum()
    }

    /// The blob's hash and size stay.
    pub fn leave_out_blob(&mut self) {
        self.blob = None;
        self.fields.retain(|key, _| key != "kept" && key != "args_kept");
        self.fields.insert("trimmed".into(), true.into());
    }

    /// Their hash and size stay.
    pub fn leave_out_arguments(&mut self) {
        self.leave_out_blob();
        self.fields.shift_remove("options");
        let args = self.fields.insert("args".into(), json!({})).unwrap_or_default().to_string();
        self.fields.entry("args_sha256").or_insert_with(|| hex(&Sha256::digest(&args)).into());
        self.fields.entry("args_bytes").or_insert(args.len().into());
    }

    /// Counts and hashes are ctxfs's own, and would only be spoilt by a chance likeness.
    pub fn masked(mut self, secrets: &Secrets) -> Self {
        for (key, value) in &mut self.fields {
            *value = match &*value {
                Value::Number(_) => continue,
                Value::String(_) if key.ends_with("sha256") => continue,
                Value::Array(_) if key == "blanked" => continue,
                Value::String(digits) if key.ends_with("_hex") => mask_hex(digits, secrets).into(),
                other => secrets.mask_json(other),
            };
        }
        self
    }
}

impl super::RecordPath {
    /// For one that lies deeper in a record than [`Encoded::masked`] knows hex digits.
    pub fn masked(self, secrets: &Secrets) -> Self {
        let path_hex = self.path_hex.map(|digits| mask_hex(&digits, secrets));
        Self { path: secrets.mask(&self.path), path_hex }
    }
}

fn mask_hex(digits: &str, secrets: &Secrets) -> String {
    hex(&secrets.mask_bytes(&from_hex(digits)))
}
