//! Hands a response to the caller as it arrives.

use reqwest::Response;

use super::cause;
use crate::action::{Exit, Failure, Output};

/// Streams the body to stdout, or to stderr when the status says that the call failed.
pub async fn relay(mut response: Response, output: &mut dyn Output) -> Result<(), Failure> {
    let status = response.status();
    if status.as_u16() >= 400 {
        relay_refusal(response, output).await;
        return Err(
            Failure::new(Exit::Failed, format!("HTTP {status}")).with_status(status.as_u16())
        );
    }
    let cut_short = |error| {
        let message = format!(
            "the answer was cut short: {}. The server had said {status}, so the call took effect.",
            cause(error)
        );
        Failure::new(Exit::Unreachable, message)
    };
    while let Some(chunk) = response.chunk().await.map_err(cut_short)? {
        output.stdout(&chunk).await;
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
