//! What passes through the proxy, and what the proxy says itself.

use std::io;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;

use ctxfs_core::record::Connect;
use ctxfs_core::secret::Secrets;

pub type Request = http::Request<Incoming>;
pub type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Response = http::Response<Body>;

const HOP_HEADERS: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Removes the headers that concern one connection alone (RFC 9110, section 7.6.1).
pub fn remove_hop_headers(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<_> = lists.flat_map(|list| list.split(',')).map(String::from).collect();
    for name in named.iter().map(|name| name.trim()).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}

/// Unless told so, hyper takes a GET of unknown length to have no body.
pub fn announce_body(headers: &mut HeaderMap, body: &Incoming) {
    if !hyper::body::Body::is_end_stream(body) && !headers.contains_key(CONTENT_LENGTH) {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
}

/// Why a request went no further.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    why: String,
}

impl Refusal {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into() }
    }

    pub fn forbidden(why: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, why)
    }

    pub fn unreachable(why: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, why)
    }

    pub fn noted_in(&self, record: Connect) -> Connect {
        let why = Some(self.why.clone());
        if self.status.is_server_error() {
            Connect { allowed: true, error: why, ..record }
        } else {
            Connect { allowed: false, reason: why, ..record }
        }
    }

    pub fn response(&self, secrets: &Secrets) -> Response {
        let text = format!("ctxfs: {}", secrets.mask(&self.why));
        let body = Full::new(Bytes::from(format!("{text}\n"))).map_err(io::Error::other);
        let mut response = Response::new(body.boxed_unsync());
        *response.status_mut() = self.status;
        let plain = HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, plain);
        // Of a refused tunnel, most clients show the status line at best.
        if let Ok(phrase) = ReasonPhrase::try_from(text) {
            response.extensions_mut().insert(phrase);
        }
        response
    }
}
