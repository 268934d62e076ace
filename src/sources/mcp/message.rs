//! What holds for a message on any transport.

use rmcp::model::{ClientRequest, CustomRequest};
use serde_json::Value;

/// The most that one message may hold, on any transport.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
pub const JSON_OR_EVENTS: &str = "application/json, text/event-stream";

pub fn message(method: &str, params: Value) -> ClientRequest {
    ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)))
}
