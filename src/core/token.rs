//! The bearer tokens of `ctxfs serve`, and other secrets that ctxfs makes up.

use jiff::Timestamp;
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::record::hex;

/// What is kept of a token. Its text is not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub agent: String,
    pub created: Timestamp,
}

/// 256 random bits, in hex.
pub fn random_secret() -> Result<String> {
    let mut bytes = [0; 32];
    // The kernel never gives fewer bytes than so few.
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))?;
    Ok(hex(&bytes))
}

/// Such a secret is looked up by this, so that neither a copy of the table nor the time that a
/// comparison takes gives it away.
pub fn hash(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}
