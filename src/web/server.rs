//! The listening socket, its TLS, and how long it all lasts.

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;
use url::Url;

use crate::access::{Peer, Site};
use crate::app::App;
use crate::routes;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_protocol::{AnnounceConsole, CheckToken, Client, Connection};

/// Further ones wait.
const MAX_CONNECTIONS: usize = 512;
/// For a handshake, and for a request's head.
const PATIENCE: Duration = Duration::from_secs(10);
const REVOCATION_INTERVAL: Duration = Duration::from_secs(1);

pub struct Options {
    pub listen: SocketAddr,
    pub url: Option<Url>,
    /// A certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub behind_proxy: bool,
    pub idle_timeout: Duration,
    /// Whom the sign-in link stands for.
    pub person: String,
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    app: Arc<App>,
    person: String,
    daemon: Connection<AnnounceConsole>,
}

impl Server {
    pub fn bind(client: Client, options: Options) -> Result<Self> {
        let Options { listen, url, tls, behind_proxy, idle_timeout, person } = options;
        let is_local = listen.ip().is_loopback();
        if !is_local && tls.is_none() && !behind_proxy {
            return Err(Error::invalid(format!(
                "{listen} is beyond loopback, where tokens must not travel in the clear: give --tls-cert \
                 and --tls-key, or --behind-proxy if a proxy in front provides TLS"
            )));
        }
        if url.is_none() && (behind_proxy || listen.ip().is_unspecified()) {
            return Err(Error::invalid(
                "say where people reach it, as in --url https://ctxfs.example.com",
            ));
        }
        if let Some(url) = url
            .as_ref()
            .filter(|it| it.scheme() == "http" && (tls.is_some() || !Site::is_local(it)))
        {
            return Err(Error::invalid(format!("{url} has no TLS; give an https:// URL")));
        }
        let tls = tls.map(|(chain, key)| acceptor(&chain, &key)).transpose()?;
        let listener = TcpListener::bind(listen)
            .context(|| format!("cannot listen on {listen} (--listen names another port)"))?;
        let address = listener.local_addr()?;
        let site = Site::new(address, url, tls.is_some())?;
        let ((), daemon) = client.open(AnnounceConsole { url: site.url.to_string() })?;
        Ok(Self {
            listener,
            address,
            tls,
            app: App::new(client, site, idle_timeout).into(),
            person,
            daemon,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn sign_in_link(&self) -> Result<String> {
        Ok(format!("{}sign-in?code={}", self.app.site.url, self.app.sessions.invite(&self.person)?))
    }

    /// Returns on a signal, or when the daemon stops.
    pub fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(self.serve());
        runtime.shutdown_background();
        outcome
    }

    async fn serve(self) -> Result<()> {
        let Self { listener, tls, app, mut daemon, .. } = self;
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let daemon = tokio::task::spawn_blocking(move || daemon.wait_for_close());
        let outcome = tokio::select! {
            () = accept(listener, tls, routes::all(app.clone())) => Ok(()),
            () = end_revoked(&app) => Ok(()),
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = daemon => Err(Error::io("the daemon has stopped, and this server with it")),
        };
        _ = timeout(PATIENCE, app.remote.end_all()).await;
        outcome
    }
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unusable = |file: &Path, what: &str, error: &dyn ToString| {
        Error::invalid(format!(
            "{} must hold {what} in PEM form: {}",
            file.display(),
            error.to_string()
        ))
    };
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.map_err(|it| unusable(chain, "a certificate", &it))?;
    let private = PrivateKeyDer::from_pem_file(key)
        .map_err(|it| unusable(key, "a key without a passphrase", &it))?;
    let config =
        rustls::ServerConfig::builder_with_provider(ctxfs_core::os::tls::provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_no_client_auth().with_single_cert(certificates, private)
            });
    Ok(Arc::new(config.map_err(|it| unusable(chain, "that key's certificate", &it))?).into())
}

async fn accept(listener: tokio::net::TcpListener, tls: Option<TlsAcceptor>, routes: Router) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = room.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (tls, routes) = (tls.clone(), routes.clone());
        tokio::spawn(async move {
            attend(stream, tls, routes).await;
            drop(permit);
        });
    }
}

async fn attend(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let ip = |address: SocketAddr| address.ip().to_canonical();
    let peer = Peer { remote: ip(stream.peer_addr().ok()?), local: ip(stream.local_addr().ok()?) };
    match tls {
        Some(tls) => {
            converse(timeout(PATIENCE, tls.accept(stream)).await.ok()?.ok()?, peer, routes).await
        }
        None => converse(stream, peer, routes).await,
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    routes: Router,
) -> Option<()> {
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        routes.clone().oneshot(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
    builder.serve_connection(TokioIo::new(stream), service).await.ok()
}

/// A revoked token's sandboxes would otherwise go on with their background jobs.
async fn end_revoked(app: &App) {
    loop {
        sleep(REVOCATION_INTERVAL).await;
        for hash in app.remote.hashes() {
            if let Ok(None) = app.ask(CheckToken { hash: hash.clone() }).await {
                app.remote.end(&hash);
            }
        }
    }
}
