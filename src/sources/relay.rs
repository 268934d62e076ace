//! Hands a response to the caller as it arrives.

use std::fmt::Write;

use reqwest::header::{CONTENT_TYPE, LOCATION, RANGE};
use reqwest::{Method, Response, StatusCode};

use super::paging::{MAX_PAGE_MIB, Paging};
use ctxfs_config::is_credential_name;
use ctxfs_core::action::{Exit, Failure, Output};
use ctxfs_core::secret::MASK;
use ctxfs_core::wording::printable;
use ctxfs_net::http::{Request, cause, wait_for};

/// Less than this within a timeout is a trickle, not a download.
const PROGRESS_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Default)]
pub struct Relay {
    pub shows_headers: bool,
}

impl Relay {
    /// Streams the body to stdout, or to stderr when the status says that the call failed.
    /// With `paging`, it says if the answer is one page of several.
    pub async fn answer(
        self,
        request: &Request,
        mut response: Response,
        paging: Option<&Paging>,
        output: &mut dyn Output,
    ) -> Result<(), Failure> {
        let status = response.status();
        if !status.is_success() && status != StatusCode::NOT_MODIFIED {
            return Err(self.refusal(response, output).await);
        }
        let shows_headers = self.shows_headers || request.method == Method::HEAD;
        Self { shows_headers }.show_head(&response, output).await;
        let is_list = paging.is_some() || status == StatusCode::ACCEPTED;
        let (length, kept) = stream(&mut response, is_list, output).await?;
        let body = kept.as_deref().and_then(|body| str::from_utf8(body).ok());

        let is_unasked_part =
            status == StatusCode::PARTIAL_CONTENT && !request.headers.contains_key(RANGE);
        if !shows_headers && (length == 0 || status == StatusCode::ACCEPTED || is_unasked_part) {
            output.stderr(head(&response, |name| name == LOCATION).as_bytes()).await;
        }
        let is_empty = length == 0 || body.is_some_and(|it| matches!(it.trim(), "{}" | "[]"));
        if status == StatusCode::ACCEPTED && request.method == Method::GET && is_empty {
            let message = "the server is still working on the answer; ask again in a while.";
            return Err(Failure::new(Exit::Failed, message).with_status(status.as_u16()));
        }
        if let Some(notice) = paging.and_then(|it| it.notice(request, response.headers(), body)) {
            output.partial(&notice).await;
        }
        Ok(())
    }

    pub async fn show_head(self, response: &Response, output: &mut dyn Output) {
        if self.shows_headers {
            output.stderr(head(response, |_| true).as_bytes()).await;
        }
    }

    /// Streams the body to stderr.
    pub async fn refusal(self, mut response: Response, output: &mut dyn Output) -> Failure {
        self.show_head(&response, output).await;
        let failure = refused(&response);
        let mut last_byte = b'\n';
        while let Ok(Some(chunk)) = response.chunk().await {
            last_byte = chunk.last().copied().unwrap_or(last_byte);
            output.stderr(&chunk).await;
        }
        if last_byte != b'\n' {
            output.stderr(b"\n").await;
        }
        failure
    }
}

/// Names the status, and the time at which the server will take the call.
pub fn refused(response: &Response) -> Failure {
    let status = response.status();
    let wait = wait_for(response).map(|wait| format!("; try again in {}s", wait.as_secs()));
    let message = format!("HTTP {status}{}", wait.unwrap_or_default());
    Failure::new(Exit::Failed, message).with_status(status.as_u16())
}

/// Gives the body's length. With `keeps`, it also gives a body that may be a page of JSON.
async fn stream(
    response: &mut Response,
    keeps: bool,
    output: &mut dyn Output,
) -> Result<(usize, Option<Vec<u8>>), Failure> {
    let status = response.status();
    let cut_short = |error| {
        let message = format!(
            "the answer was cut short: {}. The server had said {status}, so the call took effect.",
            cause(error)
        );
        Failure::new(Exit::Unreachable, message)
    };
    let media_type = response.headers().get(CONTENT_TYPE);
    let is_events = media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
    let mut kept = keeps.then(Vec::new);
    let mut length = 0;
    let mut fresh = 0;
    while let Some(chunk) = response.chunk().await.map_err(cut_short)? {
        output.stdout(&chunk).await;
        length += chunk.len();
        kept.iter_mut().for_each(|kept| kept.extend_from_slice(&chunk));
        kept.take_if(|kept| {
            let start = kept.trim_ascii_start().first();
            length > MAX_PAGE_MIB << 20 || !matches!(start, None | Some(b'{' | b'[' | 0xEF))
        });
        fresh += chunk.len();
        if is_events || fresh >= PROGRESS_BYTES {
            fresh = 0;
            output.progress();
        }
    }
    Ok((length, kept))
}

/// The status, and the headers that are `wanted`, a line each.
fn head(response: &Response, wanted: impl Fn(&str) -> bool) -> String {
    let mut text = format!("HTTP {}\n", response.status());
    for (name, value) in response.headers().iter().filter(|(name, _)| wanted(name.as_str())) {
        let is_cursor =
            ["next", "page", "continuation"].iter().any(|it| name.as_str().contains(it));
        let is_about_one =
            name.as_str().starts_with("access-control-") || name.as_str().ends_with("key-id");
        let is_secret = is_credential_name(name.as_str()) && !is_cursor && !is_about_one;
        let value = String::from_utf8_lossy(value.as_bytes());
        let _ = writeln!(text, "{name}: {}", if is_secret { MASK } else { &value });
    }
    printable(&text)
}
