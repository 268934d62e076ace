//! Answers that are not sound JSON. rmcp drops them, so that their calls would wait for the timeout.
//! A mended copy takes the place of each, or else an error with the same id.

use std::{fmt, mem};

use bytes::Bytes;
use futures_util::TryStreamExt;
use rmcp::model::{ErrorCode, ErrorData, RequestId};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use super::message::MAX_MESSAGE_BYTES;
use super::pace::Pace;
use ctxfs_core::blocking;

/// Marks those errors. Their message is the cause.
pub const CODE: ErrorCode = ErrorCode(i32::MIN);
const CHUNK_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
struct Answer {
    result: Option<Value>,
    error: Option<ErrorData>,
    #[expect(dead_code, reason = "only whether it can be read matters")]
    params: Option<Value>,
}

/// `None` for a sound message, and for one that answers no request. Each is noted in `pace`.
pub fn replacement(message: &[u8], pace: &mut Pace) -> Option<String> {
    blocking::if_large(message.len(), || {
        let read = serde_json::from_slice::<Answer>(message);
        let is_answer = read.as_ref().is_ok_and(|it| it.result.is_some() || it.error.is_some());
        let replacement = read.err().and_then(|cause| replace(message, &cause));
        pace.note(message.len(), is_answer || replacement.is_some());
        replacement
    })
}

fn replace(message: &[u8], cause: &serde_json::Error) -> Option<String> {
    let mended = str::from_utf8(message).ok().map(without_lone_surrogates);
    if let Some(mended) = mended.filter(|it| serde_json::from_str::<Answer>(it).is_ok()) {
        return Some(mended);
    }
    let mut envelope = Envelope::default();
    // What it saw before the flaw is enough.
    serde_json::Deserializer::from_slice(message).deserialize_map(&mut envelope).ok();
    let id = envelope.id.filter(|_| envelope.is_answer)?;
    let error = ErrorData::new(CODE, cause.to_string(), None);
    Some(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string())
}

/// JavaScript leaves half of a pair behind when it cuts a text in the middle of an emoji.
fn without_lone_surrogates(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    while let Some(at) = json.find('\\') {
        let (before, escape) = json.split_at(at);
        let (length, is_lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, false),
            (Some(0xD800..=0xDFFF), _) => (6, true),
            _ => (escape.ceil_char_boundary(2), false),
        };
        mended.extend([before, if is_lone { "\u{fffd}" } else { &escape[..length] }]);
        json = &escape[length..];
    }
    mended + json.trim_end()
}

/// A server's stdout, with a replacement after each line that needs one.
pub fn with_replacements(stdout: impl AsyncRead + Send + Unpin) -> impl AsyncRead + Send + Unpin {
    let mut line = Vec::new();
    let mut pace = Pace::new();
    StreamReader::new(Box::pin(ReaderStream::with_capacity(stdout, CHUNK_BYTES).and_then(
        move |chunk| {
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
                    && let Some(error) = replacement(&whole, &mut pace)
                {
                    passed.extend(error.bytes().chain([b'\n']));
                }
            }
            pace.delayed(Ok(Bytes::from(passed)))
        },
    )))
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
