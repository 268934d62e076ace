//! Repeats a request after a passing fault, where that cannot change the outcome.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::RETRY_AFTER;
use reqwest::{Method, Response};

use super::{Client, Request};
use crate::action::{Exit, Failure};

pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
pub(super) const NOTHING_SENT: &str = "Nothing was sent.";

/// Before each repeat, unless the server names a time.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// Whether to wait longer is for the caller to decide.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl Client {
    /// Sends `request`, following redirects and outlasting brief faults. Any status is an answer.
    pub async fn send(&self, request: Request) -> Result<Response, Failure> {
        let mut outcome = self.send_once(request.clone()).await;
        for usual in PAUSES {
            let pause = match &outcome {
                Ok(response) if invites_repeat(&request, response) => {
                    retry_after(response).unwrap_or(usual)
                }
                Err(failure) if is_lost_answer(failure) && is_harmless_twice(&request) => usual,
                _ => break,
            };
            if pause > LONGEST_PAUSE {
                break;
            }
            tokio::time::sleep(pause).await;
            match self.send_once(request.clone()).await {
                // Something was sent before, so the earlier outcome is the true one.
                Err(failure) if failure.message.ends_with(NOTHING_SENT) => break,
                newer => outcome = newer,
            }
        }
        outcome
    }
}

fn is_lost_answer(failure: &Failure) -> bool {
    failure.exit == Exit::Unreachable && !failure.message.ends_with(NOTHING_SENT)
}

fn is_harmless_twice(request: &Request) -> bool {
    request.is_read || request.headers.contains_key(IDEMPOTENCY_KEY)
}

/// A PUT or DELETE that did run might answer otherwise the second time, as with 404 or 412.
/// So these are repeated only when the server says that it turned them away.
fn invites_repeat(request: &Request, response: &Response) -> bool {
    let is_idempotent = matches!(request.method, Method::PUT | Method::DELETE);
    let was_turned_away = match response.status().as_u16() {
        429 | 503 => true,
        403 => response.headers().contains_key(RETRY_AFTER),
        408 | 502 | 504 => return is_harmless_twice(request),
        _ => false,
    };
    was_turned_away && (is_idempotent || is_harmless_twice(request))
}

pub(super) fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let time = DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(time.duration_since(Timestamp::now()).try_into().unwrap_or_default())
}
