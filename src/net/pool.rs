//! Connection pools, with the certificates and proxies that a source is configured with.

use std::env;
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, Identity, NoProxy, Proxy};
use tokio::sync::OnceCell;
use url::Url;

use super::address::is_loopback;
use super::response::cause;
use ctxfs_config::Network;
use ctxfs_core::action::{Exit, Failure};
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const USER_AGENT: &str = concat!("ctxfs/", env!("CARGO_PKG_VERSION"));

/// Nothing is set up before the first request. No pool follows redirects.
#[derive(Default)]
pub struct Pools {
    network: Network,
    /// For plain HTTP to this machine, which needs neither a proxy nor the system's certificates.
    local: OnceCell<reqwest::Client>,
    anonymous: OnceCell<reqwest::Client>,
    with_identity: OnceCell<reqwest::Client>,
}

impl Pools {
    /// Refuses certificates that cannot be used, so that `check` reports them.
    pub fn new(network: &Network) -> Result<Self> {
        authorities(network)?;
        identity(network)?;
        Ok(Self { network: network.clone(), ..Self::default() })
    }

    /// The pool for the source's own servers.
    pub async fn own(&self, url: &Url) -> Result<&reqwest::Client, Failure> {
        self.get(url, self.network.identity.is_some()).await
    }

    /// A server that a redirect led to sees no client certificate.
    pub(super) async fn for_hop(
        &self,
        url: &Url,
        is_cross_origin: bool,
    ) -> Result<&reqwest::Client, Failure> {
        let with_identity = self.network.identity.is_some() && !is_cross_origin;
        self.get(url, with_identity).await
    }

    async fn get(&self, url: &Url, with_identity: bool) -> Result<&reqwest::Client, Failure> {
        let is_local = url.scheme() == "http" && is_loopback(url);
        let cell = match (is_local, with_identity) {
            (true, _) => &self.local,
            (false, false) => &self.anonymous,
            (false, true) => &self.with_identity,
        };
        let build = || {
            let mut network = self.network.clone();
            network.identity.take_if(|_| !with_identity);
            // Reading the system's certificates takes a while.
            blocking::run(move || if is_local { build_local() } else { build_remote(&network) })
        };
        cell.get_or_try_init(build)
            .await
            .map_err(|why| Failure::unsent(Exit::Unreachable, format!("cannot set up HTTP: {why}")))
    }
}

fn builder() -> ClientBuilder {
    // This fails only when a provider is installed already.
    let _ = ctxfs_core::os::tls::provider().install_default();
    reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        // The daemon's own environment is that of whoever happened to start it.
        .no_proxy()
}

fn build_local() -> Result<reqwest::Client> {
    builder().tls_certs_only([]).build().map_err(|error| Error::io(cause(error)))
}

fn build_remote(network: &Network) -> Result<reqwest::Client> {
    let trusted = [system_authorities(network)?, authorities(network)?].concat();
    if trusted.is_empty() {
        tracing::warn!("HTTPS will fail until ca-certificates is installed");
    }
    let mut builder = builder().tls_certs_only(trusted);
    if let Some(identity) = identity(network)? {
        builder = builder.identity(identity);
    }
    let proxies = [
        ("HTTP_PROXY", network.http_proxy.as_deref().map(Proxy::http)),
        ("HTTPS_PROXY", network.https_proxy.as_deref().map(Proxy::https)),
    ];
    for (name, proxy) in proxies {
        let Some(proxy) = proxy else { continue };
        let proxy = proxy.map_err(|_| Error::invalid(format!("{name} is not a proxy's URL")))?;
        let exceptions = network.no_proxy.as_deref().and_then(NoProxy::from_string);
        builder = builder.proxy(proxy.no_proxy(exceptions));
    }
    builder.build().map_err(|error| Error::io(cause(error)))
}

fn system_authorities(network: &Network) -> Result<Vec<Certificate>> {
    use rustls_native_certs::{load_certs_from_paths, load_native_certs};
    let dirs = network.system_ca_dirs.iter().flat_map(env::split_paths);
    let mut named: Vec<_> = dirs.map(|dir| load_certs_from_paths(None, Some(&dir))).collect();
    named.extend(network.system_ca_file.iter().map(|file| load_certs_from_paths(Some(file), None)));
    let found = if named.is_empty() {
        load_native_certs().certs
    } else if named.iter().all(|loaded| loaded.certs.is_empty()) {
        return Err(Error::invalid("SSL_CERT_FILE or SSL_CERT_DIR names no PEM certificate"));
    } else {
        named.into_iter().flat_map(|loaded| loaded.certs).collect()
    };
    // A system's store often holds a certificate or two that cannot be read.
    let usable =
        found.iter().filter(|&der| rustls::RootCertStore::empty().add(der.clone()).is_ok());
    Ok(usable.filter_map(|der| Certificate::from_der(der).ok()).collect())
}

fn authorities(network: &Network) -> Result<Vec<Certificate>> {
    let Some(pem) = &network.ca else { return Ok(Vec::new()) };
    let found = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| Error::invalid("`ca_file` holds no certificate; give it in PEM form"))
}

fn identity(network: &Network) -> Result<Option<Identity>> {
    network.identity.as_deref().map(Identity::from_pem).transpose().map_err(|_| {
        Error::invalid(
            "`client_cert` and `client_key` must hold a certificate and its key \
             in PEM form, without a passphrase",
        )
    })
}
