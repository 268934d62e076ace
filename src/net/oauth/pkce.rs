//! The unguessable values of a sign-in: its `state`, and the proof key of RFC 7636.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::{SecureRandom, SystemRandom};
use sha2::{Digest, Sha256};

use ctxfs_core::error::{Error, Result};

pub fn new_state() -> Result<String> {
    random_text::<16>()
}

pub fn new_verifier() -> Result<String> {
    random_text::<32>()
}

/// By the method `S256`.
pub fn challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}

fn random_text<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map_err(|_| Error::io("the system gives no random numbers, which a sign-in needs"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_challenge_is_that_of_appendix_b() {
        assert_eq!(
            challenge("dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"),
            "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
        );
    }

    #[test]
    fn each_verifier_is_new_and_has_the_prescribed_form() {
        let verifier = new_verifier().unwrap();
        assert_eq!(verifier.len(), 43);
        assert!(verifier.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)));
        assert_ne!(verifier, new_verifier().unwrap());
        assert_ne!(new_state().unwrap(), new_state().unwrap());
    }
}
