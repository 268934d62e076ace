//! A confined run's only way to the network: an HTTP proxy for the hosts that are granted, and a
//! relay to the agent's model.

mod address;
mod dial;
mod environment;
mod forward;
mod guard;
mod hosts;
mod message;
mod model;
mod upstream;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode, Uri};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::{Mutex, RwLock};
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::io::InspectReader;

pub use self::environment::point_at_proxy;
pub use self::hosts::serve_hosts;
use self::message::{Refusal, Request, Response};
use self::upstream::Upstream;
use ctxfs_config::{Config, Endpoint, Variables};
use ctxfs_core::error::Result;
use ctxfs_core::record::{Connect, Record};
use ctxfs_vfs::view::View;

/// Where a sandbox finds its proxy, on its own loopback.
pub const PORT: u16 = 19_080;
/// Further ones wait, so that one run cannot use up the daemon's descriptors.
const MAX_CONNECTIONS: usize = 128;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub struct Proxy {
    view: Arc<View>,
    live_config: Arc<RwLock<Arc<Config>>>,
    /// Those of whoever started the run.
    variables: Variables,
    upstream: Upstream,
    dials: Arc<Semaphore>,
    /// By endpoint, for the connections that wait for a person.
    asking: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    model: model::Connections,
    charges: Arc<model::Charges>,
    spending: Arc<model::Spending>,
}

/// A `CONNECT` that was accepted.
struct Tunnel {
    near: OnUpgrade,
    /// `None` if it leads to the proxy itself, which is how some clients reach the model.
    far: Option<(Endpoint, TcpStream)>,
}

impl Proxy {
    /// `None` for an agent with neither hosts nor a model. Otherwise the sandbox's `env` is
    /// pointed at the proxy. Fails if the model cannot be used, such as for want of its key.
    pub fn for_run(
        view: &Arc<View>,
        live_config: Arc<RwLock<Arc<Config>>>,
        variables: Variables,
        env: &mut BTreeMap<String, String>,
    ) -> Result<Option<Arc<Self>>> {
        let config = live_config.read().clone();
        let model = model::Connections::default();
        match config.model_settings(view.agent(), &variables, view.secrets())? {
            Some(settings) => drop(model.pools(&settings.network)?),
            None if config.host_grants(view.agent()).is_empty() => return Ok(None),
            None => {}
        }
        let upstream = Upstream::new(&config.callers_network(&variables, view.secrets())?);
        let dials = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let proxy = Self {
            view: view.clone(),
            live_config,
            variables,
            upstream,
            dials,
            asking: Mutex::default(),
            model,
            charges: Arc::default(),
            spending: model::Spending::new(view.clone(), view.store().clone()),
        };
        proxy.announce(env)?;
        Ok(Some(Arc::new(proxy)))
    }

    /// Returns when the view has closed, and ends every connection then.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = self.view.closed() => return,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    match accepted {
                        Ok((stream, _)) => drop(connections.spawn(self.clone().attend(stream))),
                        Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
                    }
                }
            }
        }
    }

    async fn attend(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        // One tunnel to the proxy itself is served, and none within that.
        if let Some(inner) = self.clone().converse(stream).await {
            self.converse(inner).await;
        }
    }

    /// Serves a connection to its end, unless it turns into a tunnel to the proxy itself.
    async fn converse(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Option<TokioIo<Upgraded>> {
        let accepted = Arc::new(Mutex::new(None));
        let proxy = self.clone();
        let slot = accepted.clone();
        let service = service_fn(move |request| {
            let proxy = proxy.clone();
            let slot = slot.clone();
            async move {
                let answer = proxy.answer(request, &slot).await;
                Ok::<_, Infallible>(answer.unwrap_or_else(|no| no.response(proxy.view.secrets())))
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(stream), service);
        connection.with_upgrades().await.ok()?;
        let Tunnel { near, far } = accepted.lock().take()?;
        let near = TokioIo::new(near.await.ok()?);
        let Some((endpoint, far)) = far else { return Some(near) };
        let touch = |_: &[u8]| self.view.run_state.touch();
        let mut near = InspectReader::new(near, touch);
        let mut far = InspectReader::new(far, touch);
        tokio::select! {
            // First, so that nothing which the run has read since it was barred goes out.
            biased;
            () = self.clone().revoked(endpoint) => {}
            _ = copy_bidirectional(&mut near, &mut far) => {}
        }
        None
    }

    async fn answer(
        self: &Arc<Self>,
        request: Request,
        tunnel: &Mutex<Option<Tunnel>>,
    ) -> Result<Response, Refusal> {
        let is_tunnel = request.method() == Method::CONNECT;
        let destination = match destination(request.uri(), is_tunnel) {
            Ok(destination) => destination,
            Err(refusal) => return Err(self.refuse(request, refusal).await),
        };
        let far = match destination.filter(|endpoint| *endpoint != own_endpoint()) {
            Some(endpoint) => {
                Some((endpoint.clone(), self.dial(endpoint, request.method()).await?))
            }
            None => None,
        };
        if is_tunnel {
            *tunnel.lock() = Some(Tunnel { near: hyper::upgrade::on(request), far });
            return Ok(Response::default());
        }
        match far {
            Some((endpoint, far)) => {
                let revoked = self.clone().revoked(endpoint);
                let run_state = self.view.run_state.clone();
                forward::forward(request, far, move |_: &[u8]| run_state.touch(), revoked).await
            }
            None => self.relay_to_model(request).await,
        }
    }

    fn config(&self) -> Arc<Config> {
        self.live_config.read().clone()
    }

    /// Records the refusal of a request that has no proper destination.
    async fn refuse(&self, request: Request, refusal: Refusal) -> Refusal {
        let uri = request.uri();
        let named = uri.host().and_then(|host| Endpoint::new(host, uri.port_u16().unwrap_or(0)));
        let record = connect_record(&named.unwrap_or_else(own_endpoint), request.method());
        let record = refusal.noted_in(record);
        self.record(record).await.err().unwrap_or(refusal)
    }

    /// Nothing may be sent if this fails.
    async fn record(&self, record: Connect) -> Result<(), Refusal> {
        let view = self.view.clone();
        self.view
            .shares
            .store
            .run(move || view.recorder.record(Record::Connect(record)).map(drop))
            .await
            .map_err(|error| {
                let why = format!("cannot record the connection, so nothing was sent: {error}");
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why)
            })
    }
}

fn own_endpoint() -> Endpoint {
    Endpoint::at(Ipv4Addr::LOCALHOST.into(), PORT)
}

/// `None` for a request that names no host.
fn destination(uri: &Uri, is_tunnel: bool) -> Result<Option<Endpoint>, Refusal> {
    if uri.host().is_none() && !is_tunnel {
        return Ok(None);
    }
    let port = match uri.scheme_str() {
        _ if is_tunnel => uri.port_u16(),
        Some("http") => uri.port_u16().or(Some(80)),
        _ => None,
    };
    port.and_then(|port| Endpoint::new(uri.host()?, port)).map(Some).ok_or_else(|| {
        let why = "this proxy takes an http:// URL, or CONNECT with HOST:PORT";
        Refusal::new(StatusCode::BAD_REQUEST, why)
    })
}

fn connect_record(endpoint: &Endpoint, method: &Method) -> Connect {
    Connect {
        host: endpoint.host.to_string(),
        port: endpoint.port,
        method: method.as_str().chars().take(32).collect(),
        ..Connect::default()
    }
}
