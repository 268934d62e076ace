//! What the model receives: the agent's request, below the configured URL and with the key.

use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use url::{Url, form_urlencoded};

use crate::proxy::message::{Refusal, remove_hop_headers};
use ctxfs_config::is_credential_name;

/// With these a server could be made to pick another host or path, or to send a key in pieces.
const STEERING: [&str; 6] =
    ["host", "forwarded", "x-forwarded-", "x-original-", "x-rewrite-", "range"];

/// `asked` gives only the rest of the path, and the parameters that `base` does not set.
pub fn url(base: &Url, asked: &Uri) -> Result<Url, Refusal> {
    if !stays_below(asked.path()) {
        return Err(Refusal::forbidden(
            "the path could lead outside the model's URL; write it without `..` or `%25`",
        ));
    }
    let mut url = base.clone();
    if asked.path() != "/" {
        url.set_path(&format!("{}{}", base.path().trim_end_matches('/'), asked.path()));
    }
    let is_free = |pair: &&str| {
        let name = form_urlencoded::parse(pair.as_bytes()).next();
        name.is_some_and(|(name, _)| base.query_pairs().all(|(fixed, _)| fixed != name))
    };
    let own = asked.query().unwrap_or_default().split('&').filter(is_free);
    let query = base.query().into_iter().chain(own).collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    Ok(url)
}

/// Servers differ in how often they decode a path, and in what they take to end a segment.
fn stays_below(path: &str) -> bool {
    let Ok(decoded) = percent_decode_str(path).decode_utf8() else { return false };
    path.starts_with('/')
        && !decoded.contains(|c: char| c == '%' || c.is_control())
        && !decoded.split(['/', '\\']).any(|segment| segment.trim_start().starts_with(".."))
}

pub fn headers(mut asked: HeaderMap, fixed: &[(String, String)]) -> http::Result<HeaderMap> {
    remove_hop_headers(&mut asked);
    let mut headers = HeaderMap::new();
    for (name, value) in asked.iter().filter(|(name, _)| is_passed_on(name.as_str())) {
        headers.append(name, value.clone());
    }
    for (name, value) in fixed {
        let mut value = HeaderValue::from_bytes(value.as_bytes())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name)?, value);
    }
    // A key could not be masked in a compressed reply.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    Ok(headers)
}

fn is_passed_on(name: &str) -> bool {
    let is_credential = is_credential_name(name) && name != "idempotency-key";
    !is_credential && !STEERING.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(base: &str, asked: &str) -> Option<String> {
        url(&base.parse().unwrap(), &asked.parse().unwrap()).ok().map(String::from)
    }

    #[test]
    fn a_request_stays_below_the_url() {
        for (base, asked, expected) in [
            ("https://m.test", "/v1/messages?beta=true", "https://m.test/v1/messages?beta=true"),
            ("https://m.test/v1/", "/a%2Fb", "https://m.test/v1/a%2Fb"),
            ("https://m.test/v1/chat", "/", "https://m.test/v1/chat"),
            ("https://m.test", "//other.test/a", "https://m.test//other.test/a"),
            ("https://m.test/v1?key=1", "/a?k%65y=2&b=3", "https://m.test/v1/a?key=1&b=3"),
        ] {
            assert_eq!(joined(base, asked).as_deref(), Some(expected));
        }
        for asked in ["/..", "/a/../..", "/%2e%2E/a", "/..%2fa", "/a%5c..", "/..;/a", "/%252e", "*"]
        {
            assert_eq!(joined("https://m.test/v1", asked), None, "{asked}");
        }
    }
}
