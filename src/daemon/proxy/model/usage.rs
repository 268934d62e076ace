//! The tokens that a reply reports, read as it passes: one JSON value, or a stream of events.

use serde_json::Value;

use super::tokens::{Reported, Tokens};

/// Of a longer value or event only the end is kept, which is where its usage is.
const MAX_HELD_BYTES: usize = 16 << 20;
/// Gemini's is the second.
const USAGE: [&str; 2] = ["usage", "usageMetadata"];
pub const BYTES_PER_TOKEN: u64 = 4;
/// Members of an event that the model did not write.
const ENVELOPE: [&str; 9] = [
    "id",
    "item_id",
    "object",
    "model",
    "type",
    "role",
    "system_fingerprint",
    "service_tier",
    "obfuscation",
];

#[derive(Default)]
pub struct Usage {
    held: Vec<u8>,
    /// Known from the first byte that is not a space, since servers mislabel their replies.
    is_json: Option<bool>,
    reported: Reported,
    /// The bytes that the model seems to have written.
    written: u64,
    /// By which the reply can be fetched again.
    pub id: Option<String>,
    /// The one that answered.
    pub model: Option<String>,
    /// The stream has said that it is over.
    pub has_ended: bool,
}

impl Usage {
    pub fn tokens(&self) -> Tokens {
        self.reported.tokens()
    }

    pub fn estimated_output(&self) -> u64 {
        self.written.div_ceil(BYTES_PER_TOKEN)
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.is_json =
            self.is_json.or(chunk.trim_ascii_start().first().map(|byte| b"{[".contains(byte)));
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            self.held.extend_from_slice(piece);
            if self.is_json != Some(true) && matches!(piece, [.., b'\n' | b'\r']) {
                self.finish();
            }
        }
        if self.held.len() > MAX_HELD_BYTES {
            self.held.drain(..MAX_HELD_BYTES / 2);
            self.written += MAX_HELD_BYTES as u64 / 2;
        }
    }

    /// Reads what is held, whole or not.
    pub fn finish(&mut self) {
        let held = std::mem::take(&mut self.held);
        let text = held.strip_prefix(b"data:").unwrap_or(&held).trim_ascii();
        if text.starts_with(b"event:") {
            return;
        }
        self.has_ended |= text == b"[DONE]";
        // Gemini streams one array, and Ollama one value a line.
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<Value>();
        while let Some(Ok(value)) = values.next() {
            value
                .as_array()
                .map_or(std::slice::from_ref(&value), Vec::as_slice)
                .iter()
                .for_each(|it| self.read(it));
        }
        let rest = &text[values.byte_offset()..];
        self.written += rest.len() as u64;
        // A value that was cut short, or one inside a binary frame, as Bedrock's are.
        for name in USAGE.map(|name| format!("{name:?}")) {
            if let Some(at) = rest.windows(name.len()).rposition(|part| part == name.as_bytes())
                && let Some(rest) = rest[at + name.len()..].trim_ascii_start().strip_prefix(b":")
                && let Some(Ok(usage)) =
                    serde_json::Deserializer::from_slice(rest).into_iter().next()
            {
                self.reported.note(&usage);
            }
        }
    }

    fn read(&mut self, event: &Value) {
        self.written += written(event);
        for holder in [event, &event["message"], &event["response"]] {
            USAGE.iter().for_each(|name| self.reported.note(&holder[name]));
            let model = ["model", "modelVersion"].iter().find_map(|name| holder[name].as_str());
            if let Some(model) =
                model.filter(|it| !it.is_empty() && self.model.as_deref() != Some(it))
            {
                self.model = Some(model.to_owned());
            }
            self.id = self.id.take().or_else(|| Some(holder["id"].as_str()?.to_owned()));
        }
    }
}

fn written(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(written).sum(),
        Value::Object(members) => members
            .iter()
            .filter(|(name, _)| !ENVELOPE.contains(&name.as_str()))
            .map(|(_, it)| written(it))
            .sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_style_is_counted_however_it_is_split() {
        let start = r#"data: {"message":{"usage":{"input_tokens":3,"cache_read_input_tokens":40,"cache_creation_input_tokens":500,"output_tokens":1}}}"#;
        let delta = r#"data: {"usage":{"input_tokens":3,"output_tokens":9}}"#;
        let done = r#"data:{"response":{"usage":{"input_tokens":8,"input_tokens_details":{"cached_tokens":5},"output_tokens":2}}}"#;
        let chat = r#"{"usage":{"prompt_tokens":7,"completion_tokens":4,"total_tokens":11}}"#;
        for (reply, expected) in [
            (format!("event: message_start\r\n{start}\r\n\r\n{delta}\r\n\r\n"), (543, 9)),
            (format!("{start}\n\ndata: {{\"usa"), (543, 1)),
            (done.into(), (8, 2)),
            (format!("data: {{\"usage\":null}}\n\ndata: {chat}\n\ndata: [DONE]\n\n"), (7, 4)),
            (format!("\n {}", chat.replace(',', ",\n")), (7, 4)),
            (chat[..chat.len() - 1].into(), (7, 4)),
            (format!(r#"{{"content":[{{"input":{chat}}}]}}"#), (0, 0)),
            (r#"{"input_tokens":12}"#.into(), (0, 0)),
            (r#"[{"usageMetadata":{"promptTokenCount":5}},{"usageMetadata":{"promptTokenCount":5,"cachedContentTokenCount":4,"candidatesTokenCount":2,"thoughtsTokenCount":30}}]"#.into(), (5, 32)),
            ("\0\0\x01\n:event{\"usage\":{\"inputTokens\":6,\"outputTokens\":2}}\x7f".into(), (6, 2)),
            (r#"{"usage":{"input_tokens":1,"output_tokens":2,"iterations":[{"input_tokens":90,"output_tokens":7},{"input_tokens":1,"output_tokens":2}]}}"#.into(), (91, 9)),
        ] {
            for size in [1, 7, reply.len()] {
                let mut usage = Usage::default();
                reply.as_bytes().chunks(size).for_each(|chunk| usage.push(chunk));
                usage.finish();
                let tokens = usage.tokens();
                assert_eq!((tokens.input() + tokens.cached, tokens.output), expected, "{reply}");
            }
        }
    }
}
