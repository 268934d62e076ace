//! Answers that are not sound JSON. rmcp drops them, so that their calls would wait for the timeout.
//! An error with the same id takes the place of each.

use std::{fmt, mem};

use bytes::Bytes;
use futures_util::TryStreamExt;
use rmcp::model::{ErrorCode, ErrorData, RequestId};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use super::remote::MAX_MESSAGE_BYTES;

/// Marks those errors. Their message is the cause.
pub const CODE: ErrorCode = ErrorCode(i32::MIN);
const CHUNK_BYTES: usize = 16 << 10;

/// `None` for a sound message, and for one that answers no request.
pub fn stand_in(message: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    #[expect(dead_code, reason = "only whether they can be read matters")]
    struct Answer {
        result: Option<Value>,
        error: Option<ErrorData>,
    }
    let cause = serde_json::from_slice::<Answer>(message).err()?;
    let mut envelope = Envelope::default();
    // What it saw before the flaw is enough.
    serde_json::Deserializer::from_slice(message).deserialize_map(&mut envelope).ok();
    let id = envelope.id.filter(|_| envelope.is_answer)?;
    let error = ErrorData::new(CODE, cause.to_string(), None);
    Some(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string())
}

/// A server's stdout, with a stand-in after each line that needs one.
pub fn with_stand_ins(stdout: impl AsyncRead + Send + Unpin) -> impl AsyncRead + Send + Unpin {
    let mut line = Vec::new();
    StreamReader::new(ReaderStream::with_capacity(stdout, CHUNK_BYTES).map_ok(move |chunk| {
        let mut passed = Vec::with_capacity(chunk.len());
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            passed.extend(piece);
            if line.len() <= MAX_MESSAGE_BYTES {
                line.extend(piece);
            }
            // rmcp itself reports a line that is too long.
            if piece.ends_with(b"\n")
                && let whole = mem::take(&mut line)
                && whole.len() <= MAX_MESSAGE_BYTES
                && let Some(error) = stand_in(&whole)
            {
                passed.extend(error.bytes().chain([b'\n']));
            }
        }
        Bytes::from(passed)
    }))
}

#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    is_answer: bool,
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    /// serde_json skips a value of any depth, and does not look into its strings.
    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            self.is_answer |= key == "result" || key == "error";
            if key == "id" {
                self.id = fields.next_value()?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
