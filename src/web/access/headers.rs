//! What every response tells the browser.

use std::sync::LazyLock;

use axum::http::{HeaderMap, HeaderValue};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::html::{SCRIPT, STYLE};

/// The one style sheet and the one script are in each page, and are allowed by their hashes.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
});

pub fn secure(headers: &mut HeaderMap) {
    for (name, value) in [
        ("content-security-policy", POLICY.as_str()),
        ("x-content-type-options", "nosniff"),
        // With `no-referrer`, a form's Origin would be null.
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
}
