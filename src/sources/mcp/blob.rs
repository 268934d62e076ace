//! Bytes as servers send them: in Base64, often with wrapped lines or without padding.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

pub fn decode(encoded: &str) -> Result<Vec<u8>, base64::DecodeError> {
    let digits = encoded.replace(|c: char| c.is_ascii_whitespace(), "");
    BASE64_STANDARD_NO_PAD.decode(digits.trim_end_matches('='))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_may_be_missing_but_not_in_the_middle() {
        for encoded in ["QUJDRA==", "QUJDRA", "QUJD\r\nRA==\n"] {
            assert_eq!(decode(encoded).unwrap(), b"ABCD");
        }
        assert_eq!(decode("QQ==QQ=="), Err(base64::DecodeError::InvalidByte(2, b'=')));
    }
}
