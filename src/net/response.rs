//! Reads an answer's body, and tells why a request got none.

use std::error::Error;
use std::io;

use reqwest::Response;
use rustls::CertificateError;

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

fn is_unknown_issuer(mut error: &(dyn Error + 'static)) -> bool {
    // `source` passes over what an `io::Error` wraps.
    while let Some(wrapped) = error.downcast_ref().and_then(io::Error::get_ref) {
        error = wrapped;
    }
    matches!(
        error.downcast_ref(),
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_issuer_is_found_inside_io_errors() {
        let wrapped =
            |flaw| io::Error::other(io::Error::other(rustls::Error::InvalidCertificate(flaw)));
        assert!(is_unknown_issuer(&wrapped(CertificateError::UnknownIssuer)));
        assert!(!is_unknown_issuer(&wrapped(CertificateError::Expired)));
        assert!(!is_unknown_issuer(&io::Error::other("UnknownIssuer")));
    }
}
