//! The tokens that a reply reports, read as it passes: one JSON value, or server-sent events.

use serde_json::Value;

/// Of a longer value or event only the end is kept, which is where its usage is.
const MAX_HELD_BYTES: usize = 16 << 20;
const USAGE: &[u8] = br#""usage""#;

#[derive(Default)]
pub struct Usage {
    held: Vec<u8>,
    /// Known from the first byte that is not a space, since servers mislabel their replies.
    is_json: Option<bool>,
    input: u64,
    cache_written: u64,
    cache_read: u64,
    output: u64,
}

impl Usage {
    /// With what was read from a cache, or written to one.
    pub fn input(&self) -> u64 {
        self.input.saturating_add(self.cache_written).saturating_add(self.cache_read)
    }

    pub fn output(&self) -> u64 {
        self.output
    }

    pub fn total(&self) -> u64 {
        self.input().saturating_add(self.output)
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.is_json = self.is_json.or(chunk.trim_ascii_start().first().map(|byte| *byte == b'{'));
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            self.held.extend_from_slice(piece);
            if self.is_json != Some(true) && matches!(piece, [.., b'\n' | b'\r']) {
                self.finish();
            }
        }
        if self.held.len() > MAX_HELD_BYTES {
            self.held.drain(..MAX_HELD_BYTES / 2);
        }
    }

    /// Reads what is held, whole or not.
    pub fn finish(&mut self) {
        let held = std::mem::take(&mut self.held);
        let text = held.strip_prefix(b"data:").unwrap_or(&held);
        let Some(last) = text.windows(USAGE.len()).rposition(|part| part == USAGE) else { return };
        if let Ok(whole) = serde_json::from_slice::<Value>(text) {
            for holder in [&whole, &whole["message"], &whole["response"]] {
                self.note(&holder["usage"]);
            }
        } else if let Some(rest) = text[last + USAGE.len()..].trim_ascii_start().strip_prefix(b":")
            && let Some(Ok(usage)) = serde_json::Deserializer::from_slice(rest).into_iter().next()
        {
            self.note(&usage);
        }
    }

    /// A stream repeats its counts as they grow.
    fn note(&mut self, usage: &Value) {
        let raise = |count: &mut u64, name: &str| {
            *count = usage[name].as_u64().unwrap_or_default().max(*count);
        };
        raise(&mut self.input, "input_tokens");
        raise(&mut self.input, "prompt_tokens");
        raise(&mut self.cache_written, "cache_creation_input_tokens");
        raise(&mut self.cache_read, "cache_read_input_tokens");
        raise(&mut self.output, "output_tokens");
        raise(&mut self.output, "completion_tokens");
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
        ] {
            for size in [1, 7, reply.len()] {
                let mut usage = Usage::default();
                reply.as_bytes().chunks(size).for_each(|chunk| usage.push(chunk));
                usage.finish();
                assert_eq!((usage.input(), usage.output()), expected, "{reply}");
            }
        }
    }
}
