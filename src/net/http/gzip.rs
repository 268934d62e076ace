//! Unpacks answers. reqwest's own decoder silently stops after the first member of a gzip stream.

use std::io::{self, Cursor};

use async_compression::tokio::bufread::GzipDecoder;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use reqwest::{Body, Response, ResponseBuilderExt};
use tokio::io::{AsyncBufReadExt, AsyncRead};
use tokio_util::io::{ReaderStream, StreamReader};

const CHUNK_BYTES: usize = 64 << 10;

pub fn unpacked(response: Response) -> Response {
    let encoding = response.headers().get(CONTENT_ENCODING);
    if !encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip")) {
        return response;
    }
    let mut plain =
        http::Response::builder().url(response.url().clone()).body(()).unwrap_or_default();
    *plain.status_mut() = response.status();
    *plain.headers_mut() = response.headers().clone();
    plain.headers_mut().remove(CONTENT_ENCODING);
    plain.headers_mut().remove(CONTENT_LENGTH);

    let mut packed = StreamReader::new(response.bytes_stream().map_err(io::Error::other).boxed());
    let body = stream::once(async move {
        // An answer to HEAD names the encoding too.
        let reader: Box<dyn AsyncRead + Send + Unpin> = if packed.fill_buf().await?.is_empty() {
            Box::new(Cursor::new([]))
        } else {
            let mut decoder = GzipDecoder::new(packed);
            decoder.multiple_members(true);
            Box::new(decoder)
        };
        io::Result::Ok(ReaderStream::with_capacity(reader, CHUNK_BYTES))
    });
    plain.map(|()| Body::wrap_stream(body.try_flatten())).into()
}
