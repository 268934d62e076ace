//! What the agent receives: the model's reply as it arrives, with every secret masked.

use std::io;

use async_compression::tokio::bufread::GzipDecoder;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, LOCATION, SET_COOKIE};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio_util::io::{ReaderStream, StreamReader};
use url::{Position, Url};

use super::turn::Turn;

use crate::proxy::PORT;
use crate::proxy::message::{Refusal, Response, remove_hop_headers};
use ctxfs_core::secret::{Masker, Secrets};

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

pub fn masked(
    mut answer: reqwest::Response,
    secrets: &Secrets,
    mut turn: Turn,
) -> Result<Response, Refusal> {
    let status = answer.status();
    let mut headers = std::mem::take(answer.headers_mut());
    turn.status = Some(status.as_u16());
    let received = answer.bytes_stream().map_err(io::Error::other);
    let encodings = headers.get_all(CONTENT_ENCODING).iter().filter(|name| *name != "identity");
    let plain = match encodings.collect::<Vec<_>>()[..] {
        [] => received.boxed(),
        [only] if only == "gzip" => {
            let mut decoder = GzipDecoder::new(StreamReader::new(received));
            decoder.multiple_members(true);
            ReaderStream::new(decoder).boxed()
        }
        _ => {
            return Err(Refusal::unreachable(
                "the model's reply was withheld: it came compressed, \
                 so no key in it could be masked",
            ));
        }
    };
    headers.remove(CONTENT_ENCODING);
    remove_hop_headers(&mut headers);
    // Masking changes the length, and a cookie may be as good as the key.
    headers.remove(CONTENT_LENGTH);
    headers.remove(SET_COOKIE);
    for value in headers.values_mut() {
        let masked = secrets.mask(&String::from_utf8_lossy(value.as_bytes()));
        *value = HeaderValue::try_from(masked).unwrap_or(HeaderValue::from_static(""));
    }
    let body = StreamBody::new(chunks(plain, secrets.masker(), turn).map_ok(Frame::data));
    let mut response = Response::new(body.boxed_unsync());
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    Ok(response)
}

/// Every byte of a reply passes here, as the agent will see it.
fn chunks(
    plain: BoxStream<'static, io::Result<Bytes>>,
    masker: Masker,
    turn: Turn,
) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(Some((plain, masker, turn)), |state| async move {
        let Some((mut plain, mut masker, mut turn)) = state else { return Ok(None) };
        let Some(chunk) = plain.try_next().await? else {
            turn.complete().await;
            return Ok(Some((Bytes::from(masker.finish()), None)));
        };
        turn.receive(&chunk);
        io::Result::Ok(Some((Bytes::from(masker.push(&chunk)), Some((plain, masker, turn)))))
    })
}
