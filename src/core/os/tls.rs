//! The cryptography behind every TLS connection.

use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
