//! Repeats a request after a passing fault, where that cannot change the outcome.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::{Method, Response, StatusCode};
use tracing::debug;

use super::redirect::redirect;
use super::{Client, Request};
use ctxfs_core::action::{Exit, Failure, Output};
use ctxfs_core::wording::printable;

pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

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
                    wait_for(response).unwrap_or(usual)
                }
                Err(failure) if is_lost_answer(failure) && is_harmless_twice(&request) => usual,
                _ => break,
            };
            if pause > LONGEST_PAUSE {
                break;
            }
            let why = if outcome.is_ok() { "its status" } else { "its answer was lost" };
            debug!(why, ?pause, "HTTP request to be repeated");
            tokio::time::sleep(pause).await;
            match self.send_once(request.clone()).await {
                // Something was sent before, so the earlier outcome is the true one.
                Err(failure) if failure.is_unsent => break,
                newer => outcome = newer,
            }
        }
        outcome
    }

    /// The same, and asks again for as long as the server says that a read's answer is coming.
    /// The call's timeout ends that.
    pub async fn send_until_ready(
        &self,
        mut request: Request,
        output: &mut dyn Output,
    ) -> Result<Response, Failure> {
        let asked = request.url.clone();
        loop {
            let response = self.send(request.clone()).await?;
            output.status(response.status().as_u16());
            // A monitor answers with 200, and says by `Retry-After` that the work goes on.
            let is_monitor = request.url != asked && response.status().is_success();
            let is_coming =
                request.is_read && (is_monitor || response.status() == StatusCode::ACCEPTED);
            let Some(pause) = retry_after(&response).filter(|_| is_coming) else {
                if is_monitor {
                    let place = printable(request.url.path());
                    let line = format!(
                        "note: the server answered 202, and this is what its {place} says.\n"
                    );
                    output.stderr(line.as_bytes()).await;
                }
                return Ok(response);
            };
            if let Some(location) = header(&response, "location") {
                redirect(&mut request, StatusCode::SEE_OTHER, location).map_err(|why| {
                    let message = format!("HTTP 202: its `Location` was not followed: {why}");
                    Failure::new(Exit::Failed, message)
                })?;
            }
            if pause > LONGEST_PAUSE {
                let line = format!("HTTP 202: the answer is due in {}s.\n", pause.as_secs());
                output.stderr(line.as_bytes()).await;
            }
            debug!(why = "its answer is not ready", ?pause, "HTTP request to be repeated");
            tokio::time::sleep(pause.max(PAUSES[0])).await;
        }
    }
}

fn is_lost_answer(failure: &Failure) -> bool {
    failure.exit == Exit::Unreachable && !failure.is_unsent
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
        403 => wait_for(response).is_some(),
        408 | 502 | 504 => return is_harmless_twice(request),
        _ => false,
    };
    was_turned_away && (is_idempotent || is_harmless_twice(request))
}

/// How long the server asks to be left alone.
pub fn wait_for(response: &Response) -> Option<Duration> {
    retry_after(response).or_else(|| rate_limit_reset(response))
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = header(response, "retry-after")?;
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    Some(until(response, DateTimeParser::new().parse_timestamp(text).ok()?))
}

/// Servers send these headers with every answer, so they count only once the limit is used up.
fn rate_limit_reset(response: &Response) -> Option<Duration> {
    let limit = |part: &str| {
        let names = ["x-ratelimit", "ratelimit", "x-rate-limit"].map(|it| format!("{it}-{part}"));
        names.iter().find_map(|name| header(response, name)?.parse::<f64>().ok())
    };
    let is_used_up = match response.status().as_u16() {
        429 => limit("remaining").is_none_or(|left| left == 0.0),
        403 => limit("remaining") == Some(0.0),
        _ => false,
    };
    // By its size it is a count of seconds, a Unix time, or one in milliseconds.
    let milliseconds = match limit("reset").filter(|_| is_used_up)? {
        seconds @ ..1e9 => return Duration::try_from_secs_f64(seconds).ok(),
        time @ ..1e12 => time * 1e3,
        time => time,
    };
    Some(until(response, Timestamp::from_millisecond(milliseconds as i64).ok()?))
}

/// By the server's clock, if it tells the time.
fn until(response: &Response, time: Timestamp) -> Duration {
    let date =
        header(response, "date").and_then(|it| DateTimeParser::new().parse_timestamp(it).ok());
    time.duration_since(date.unwrap_or_else(Timestamp::now)).try_into().unwrap_or_default()
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    Some(response.headers().get(name)?.to_str().ok()?.trim())
}
