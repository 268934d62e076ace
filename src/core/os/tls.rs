//! What every TLS connection shares.

use std::error::Error;
use std::io;

use rustls::CertificateError;
use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn is_unknown_issuer(mut error: &(dyn Error + 'static)) -> bool {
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
