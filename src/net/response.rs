//! Reads an answer's body, and tells why a request got none.

use std::error::Error;

use reqwest::Response;

use ctxfs_core::os::tls::is_unknown_issuer;

/// The whole body, or `None` if it has more than `limit` bytes.
pub async fn read_body(response: &mut Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > limit {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

/// The innermost reason, which says the most. It leaves out the URL, as that may hold a key.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut innermost: &(dyn Error + 'static) = &error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    let reason = innermost.to_string();
    if is_unknown_issuer(innermost) {
        return format!("{reason}; name its authority in `ca_file` in the config");
    }
    reason
}
