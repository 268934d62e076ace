//! What the agent receives: the model's reply as it arrives, with every secret masked.

use std::io;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, LOCATION, SET_COOKIE};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use url::{Position, Url};

use crate::proxy::PORT;
use crate::proxy::message::{Refusal, Response, remove_hop_headers};
use crate::secret::{Masker, Secrets};

/// A place below `base` is given the address that it has in the sandbox.
pub fn redirect_to_proxy(answer: &mut reqwest::Response, base: &Url) {
    let rewritten = answer.headers().get(LOCATION).and_then(|location| {
        let target = answer.url().join(location.to_str().ok()?).ok()?;
        let rest = target.path().strip_prefix(base.path().trim_end_matches('/'))?;
        let is_below =
            target.origin() == base.origin() && (rest.is_empty() || rest.starts_with('/'));
        let address = format!("http://127.0.0.1:{PORT}{rest}{}", &target[Position::AfterPath..]);
        HeaderValue::try_from(address).ok().filter(|_| is_below)
    });
    if let Some(location) = rewritten {
        answer.headers_mut().insert(LOCATION, location);
    }
}

pub fn masked(mut answer: reqwest::Response, secrets: &Secrets) -> Result<Response, Refusal> {
    let (status, mut headers) = (answer.status(), std::mem::take(answer.headers_mut()));
    if headers.get_all(CONTENT_ENCODING).iter().any(|encoding| encoding != "identity") {
        return Err(Refusal::unreachable(
            "the model's reply was withheld: it came compressed, so no key in it could be masked",
        ));
    }
    remove_hop_headers(&mut headers);
    // Masking changes the length, and a cookie may be as good as the key.
    headers.remove(CONTENT_LENGTH);
    headers.remove(SET_COOKIE);
    for value in headers.values_mut() {
        let masked = secrets.mask(&String::from_utf8_lossy(value.as_bytes()));
        *value = HeaderValue::try_from(masked).unwrap_or(HeaderValue::from_static(""));
    }
    let body = StreamBody::new(chunks(answer, secrets.masker()).map_ok(Frame::data));
    let mut response = Response::new(body.boxed_unsync());
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    Ok(response)
}

/// Every byte of a reply passes here, as the agent will see it.
fn chunks(answer: reqwest::Response, masker: Masker) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(Some((answer, masker)), |state| async move {
        let Some((mut answer, mut masker)) = state else { return Ok(None) };
        io::Result::Ok(Some(match answer.chunk().await.map_err(io::Error::other)? {
            Some(chunk) => (Bytes::from(masker.push(&chunk)), Some((answer, masker))),
            None => (Bytes::from(masker.finish()), None),
        }))
    })
}
