//! Hands a response to the caller as it arrives.

use reqwest::Response;
use reqwest::header::CONTENT_TYPE;

use super::cause;
use super::retry::retry_after;
use crate::action::{Exit, Failure, Output};

/// Less than this within a timeout is a trickle, not a download.
const PROGRESS_BYTES: usize = 64 << 10;

/// Streams the body to stdout, or to stderr when the status says that the call failed.
pub async fn relay(mut response: Response, output: &mut dyn Output) -> Result<(), Failure> {
    let status = response.status();
    if status.as_u16() >= 400 {
        let wait = retry_after(&response).map(|wait| format!("; try again in {}s", wait.as_secs()));
        let message = format!("HTTP {status}{}", wait.unwrap_or_default());
        relay_refusal(response, output).await;
        return Err(Failure::new(Exit::Failed, message).with_status(status.as_u16()));
    }
    let cut_short = |error| {
        let message = format!(
            "the answer was cut short: {}. The server had said {status}, so the call took effect.",
            cause(error)
        );
        Failure::new(Exit::Unreachable, message)
    };
    let media_type = response.headers().get(CONTENT_TYPE);
    let is_events = media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
    let mut fresh = 0;
    while let Some(chunk) = response.chunk().await.map_err(cut_short)? {
        output.stdout(&chunk).await;
        fresh += chunk.len();
        if is_events || fresh >= PROGRESS_BYTES {
            fresh = 0;
            output.progress();
        }
    }
    Ok(())
}

async fn relay_refusal(mut response: Response, output: &mut dyn Output) {
    let mut last_byte = b'\n';
    while let Ok(Some(chunk)) = response.chunk().await {
        last_byte = chunk.last().copied().unwrap_or(last_byte);
        output.stderr(&chunk).await;
    }
    if last_byte != b'\n' {
        output.stderr(b"\n").await;
    }
}
