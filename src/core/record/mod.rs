//! The records of the history. `schemas/record.schema.json` is derived from these types, and
//! their fields are written in the order in which they are declared.

mod calls;
mod encoded;
mod files;
mod parts;
mod passwords;
mod runs;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{EnumDiscriminants, IntoStaticStr, VariantArray};

pub use self::calls::{Approval, ApprovalState, Arguments, Call, CallResult, Denied, Output};
pub use self::encoded::CONTENT_FIELDS;
pub use self::encoded::Encoded;
pub use self::files::{Miss, Missing, Pack, PackItem, Read, Rename, Restore, Write};
use self::parts::SHA256;
pub use self::parts::{Blanked, Blob, Digested, RecordPath};
pub use self::passwords::Passwords;
pub use self::runs::{Connect, Exec, Outcome, Review, Run, RunEnd, RunStart, Turn, Undo};
use crate::marks::Marks;

/// Readers should pass over kinds and fields that they do not know.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(title = "One line of a ctxfs history")]
pub struct Entry {
    /// From 1 for each agent, without gaps.
    #[schemars(range(min = 1))]
    pub seq: u64,
    /// When it was recorded.
    #[schemars(extend("format" = "date-time"), pattern("Z$"))]
    pub time: String,
    /// Whose history it is in.
    pub agent: String,
    /// The run that it belongs to.
    pub run: Option<String>,
    /// The SHA-256 of the line before, without its newline. All zeros in the first.
    #[schemars(pattern(SHA256))]
    pub prev: String,
    /// Arguments or output were left out, as the agent's quota or the disk had no room for them.
    #[serde(default)]
    pub trimmed: bool,
    #[serde(flatten)]
    pub record: Record,
}

/// What happened. The store adds the rest of an [`Entry`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, EnumDiscriminants)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[schemars(description = "")]
#[strum_discriminants(
    name(Kind),
    derive(Serialize, Deserialize, IntoStaticStr, VariantArray),
    serde(rename_all = "lowercase"),
    strum(serialize_all = "lowercase")
)]
pub enum Record {
    /// A call is about to be sent.
    Call(Call),
    /// How a call ended.
    Result(CallResult),
    /// A name was made in memory.
    Create {
        #[serde(flatten)]
        path: RecordPath,
        /// What sort of file it is, or `link` for a further name.
        r#type: String,
        /// For a link: a name that the file had already.
        #[serde(skip_serializing_if = "Option::is_none")]
        from: Option<String>,
    },
    /// A file in memory was saved.
    Write(Write),
    /// A file's permissions were changed.
    Attr {
        #[serde(flatten)]
        path: RecordPath,
        /// The new permissions.
        #[schemars(pattern("^[0-7]{4}$"))]
        mode: String,
    },
    /// A name in memory was changed.
    Rename(Rename),
    /// A name was removed from memory.
    Delete(RecordPath),
    /// A file in knowledge or memory was opened for reading, or a marked one in the pad or history.
    Read(Read),
    /// The run got marks.
    Mark {
        /// Those that it did not have before.
        marks: Marks,
        /// What gave them: a path, `network/HOST`, `workspace`, or earlier work that it continues.
        from: String,
    },
    /// A person cleared marks.
    Trust {
        // The file that had them. Without one, the agent's lines had them.
        #[serde(flatten)]
        path: Option<RecordPath>,
        /// Those that were cleared.
        marks: Marks,
        /// Who decided.
        by: String,
    },
    /// A call or a file operation was refused.
    Denied(Denied),
    /// A question for a person was asked or settled.
    Approval(Approval),
    /// Earlier versions were brought back.
    Restore(Restore),
    /// A path's content and versions were erased.
    Purge {
        #[serde(flatten)]
        path: RecordPath,
        /// How many paths were purged.
        paths: usize,
        /// How many versions were purged.
        versions: usize,
    },
    /// A day of this history was moved to an archive.
    Archive {
        /// The day that was archived.
        #[schemars(extend("format" = "date"))]
        day: String,
        /// How many records that day had.
        records: usize,
    },
    /// A blob was deleted.
    Drop {
        /// The blob's.
        #[schemars(pattern(SHA256))]
        sha256: String,
    },
    /// Text was blanked in the history.
    Redact {
        /// The records of this chain, or the blobs, in which text was blanked.
        blanked: Vec<Blanked>,
    },
    /// A run started or ended.
    Run(Run),
    /// A run's changes to memory were taken back.
    Undo(Undo),
    /// A run's changes to its workspace were applied or discarded.
    Review(Review),
    /// A token of `ctxfs serve` was made or revoked.
    Token {
        /// The token's.
        name: String,
        /// The agent that it stands for.
        of: String,
        /// Who decided.
        by: String,
        /// Whether it was revoked. If not, it was made.
        revoked: bool,
    },
    /// A confined run asked for a connection.
    Connect(Connect),
    /// A config was applied.
    Config {
        /// Of the config's text.
        #[schemars(pattern(SHA256))]
        sha256: String,
        /// The names of those that a reload changed for the live views.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        variables: Vec<String>,
    },
    /// What `pack` showed.
    Pack(Pack),
    /// The documents and memories that `search` showed.
    Found {
        /// The action's.
        path: String,
        /// What it showed.
        #[schemars(with = "Vec<PackItem>")]
        items: Vec<Value>,
    },
    /// Something was looked for, and not found.
    Miss(Miss),
    /// A line of shell or a program was run.
    Exec(Exec),
    /// A request to the agent's model, and its reply.
    Turn(Turn),
    /// Of a later release, or blanked out of shape. It holds all its fields, `kind` among them.
    #[serde(untagged)]
    #[schemars(skip)]
    #[strum_discriminants(serde(other))]
    Unknown(Map<String, Value>),
}

impl Entry {
    /// `None` if the line is damaged.
    pub fn parse(line: impl AsRef<[u8]>) -> Option<Self> {
        serde_json::from_slice(line.as_ref()).ok()
    }
}

impl Record {
    pub fn kind(&self) -> Kind {
        self.into()
    }

    /// Whether it tells of something that failed or was refused.
    pub fn is_failure(&self) -> bool {
        match self {
            Self::Result(CallResult::Ended { exit, .. }) | Self::Exec(Exec::Line { exit, .. }) => {
                *exit != 0
            }
            Self::Result(CallResult::CutOff { .. }) | Self::Denied(_) => true,
            Self::Exec(Exec::Program { banned, .. }) => banned.is_some(),
            Self::Connect(connect) => !connect.allowed || connect.error.is_some(),
            Self::Turn(turn) => turn.status.is_none_or(|status| status >= 400),
            Self::Run(Run::End(end)) => end.exit != Some(0),
            _ => false,
        }
    }

    /// What the store has to keep beside it.
    fn blob(&self) -> Option<&Blob> {
        match self {
            Self::Call(Call { arguments, .. })
            | Self::Approval(Approval { arguments: Some(arguments), .. })
            | Self::Denied(Denied::Call { arguments: Some(arguments), .. }) => {
                arguments.blob.as_ref()
            }
            Self::Result(CallResult::Ended { output, .. })
            | Self::Run(Run::End(RunEnd { output, .. }))
            | Self::Exec(Exec::Line { output, .. }) => output.digested.blob.as_ref(),
            Self::Turn(turn) => turn.digested.blob.as_ref(),
            _ => None,
        }
    }
}

impl Kind {
    /// All that this release writes.
    pub fn known() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|kind| *kind != Self::Unknown)
    }

    pub fn name(self) -> &'static str {
        self.into()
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

/// No record is from before 1970.
pub fn system_time(time: jiff::Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + time.as_duration().try_into().unwrap_or(Duration::ZERO)
}
