//! The operator's own proxy, as `HTTPS_PROXY` and its kin name it.

use std::io;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use ctxfs_config::{Endpoint, Network};

const MAX_HEAD_BYTES: usize = 16 << 10;

pub struct Upstream(Matcher);

pub struct Route(Intercept);

impl Upstream {
    pub fn new(network: &Network) -> Self {
        let text = |value: &Option<String>| value.clone().unwrap_or_default();
        let proxies =
            Matcher::builder().http(text(&network.http_proxy)).https(text(&network.https_proxy));
        Self(proxies.no(text(&network.no_proxy)).build())
    }

    /// `None` where the connection is direct.
    pub fn for_endpoint(&self, endpoint: &Endpoint) -> Option<Route> {
        if endpoint.is_loopback() {
            return None;
        }
        let scheme = if endpoint.port == 80 { "http" } else { "https" };
        self.0.intercept(&format!("{scheme}://{endpoint}").parse().ok()?).map(Route)
    }
}

impl Route {
    pub async fn tunnel(&self, endpoint: &Endpoint) -> io::Result<TcpStream> {
        let blame = |error| io::Error::other(format!("the operator's proxy: {error}"));
        self.connect(endpoint).await.map_err(blame)
    }

    async fn connect(&self, endpoint: &Endpoint) -> io::Result<TcpStream> {
        let uri = self.0.uri();
        let (Some("http"), Some(host)) = (uri.scheme_str(), uri.host()) else {
            return Err(io::Error::other("only an http:// proxy can be used"));
        };
        let address = format!("{host}:{}", uri.port_u16().unwrap_or(80));
        let mut stream = TcpStream::connect(address).await?;
        let credentials = self.0.basic_auth().and_then(|value| value.to_str().ok());
        let credentials = credentials.map(|value| format!("Proxy-Authorization: {value}\r\n"));
        let credentials = credentials.unwrap_or_default();
        let request =
            format!("CONNECT {endpoint} HTTP/1.1\r\nHost: {endpoint}\r\n{credentials}\r\n");
        stream.write_all(request.as_bytes()).await?;
        // Byte by byte, since what follows the head belongs to the agent.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if head.len() == MAX_HEAD_BYTES {
                return Err(io::Error::other("its answer is not HTTP"));
            }
            head.push(stream.read_u8().await?);
        }
        let head = String::from_utf8_lossy(&head);
        match head.split_whitespace().nth(1).and_then(|status| status.parse::<u16>().ok()) {
            Some(200..300) => Ok(stream),
            Some(status) => Err(io::Error::other(format!("it answered {status}"))),
            None => Err(io::Error::other("its answer is not HTTP")),
        }
    }
}
