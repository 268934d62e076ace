//! Plain HTTP to a granted host.

use std::io;

use http::header::HOST;
use http::{HeaderValue, Uri, Version};
use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_util::io::{InspectReader, InspectWriter};

use super::message::{Refusal, Request, Response, announce_body, remove_hop_headers};

pub async fn forward(
    request: Request,
    server: TcpStream,
    touch: impl Fn(&[u8]) + Clone + Send + Unpin + 'static,
    revoked: impl Future<Output = ()> + Send + 'static,
) -> Result<Response, Refusal> {
    let uri = request.uri().clone();
    let (mut head, body) = request.into_parts();
    remove_hop_headers(&mut head.headers);
    announce_body(&mut head.headers, &body);
    let mut request = Request::from_parts(head, body);
    // The agent's own `Host` could pick another site on the same server.
    let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    let host = HeaderValue::from_str(host.unwrap_or_default()).map_err(failed)?;
    request.headers_mut().insert(HOST, host);
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    *request.uri_mut() = Uri::try_from(format!("{}{query}", uri.path())).map_err(failed)?;
    *request.version_mut() = Version::HTTP_11;

    let server = InspectWriter::new(InspectReader::new(server, touch.clone()), touch);
    let (mut sender, connection) = http1::handshake(TokioIo::new(server)).await.map_err(failed)?;
    // It ends when the response has been read or dropped.
    tokio::spawn(async move {
        tokio::select! {
            biased;
            () = revoked => {}
            _ = connection => {}
        }
    });
    let mut response = sender.send_request(request).await.map_err(failed)?;
    remove_hop_headers(response.headers_mut());
    Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}

fn failed(error: impl std::error::Error) -> Refusal {
    Refusal::unreachable(format!("the request got no answer: {error}"))
}
