//! Making connections, and wording their failures.

use std::error::Error as _;
use std::fmt::{self, Display};
use std::future::poll_fn;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::task::JoinHandle;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::TIMEOUT;
use ctxfs_config::Database;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::tls::is_unknown_issuer;
use ctxfs_core::secret::Secrets;

/// Either end gives up on a silent host after about eleven seconds. Every query has an index made
/// for it, which a plan made while the tables were small would pass over. A transaction waits
/// for two locks in one request, which together must stay within [`TIMEOUT`].
const SETTINGS: &str = "
    SET search_path = ctxfs; SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '3s'; SET idle_in_transaction_session_timeout = '10s';
    SET idle_session_timeout = 0; SET tcp_user_timeout = '11s';
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET enable_seqscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

/// A failure that says nothing about what was asked, so that asking again may succeed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The connection is of no further use.
    Lost,
    /// Another transaction was in the way.
    Busy,
}

pub type Failure = (Error, Option<Fault>);

pub struct Dialer {
    config: Config,
    tls: MakeRustlsConnect,
    pub daemon: String,
}

impl Dialer {
    pub fn new(database: &Database, daemon: &str, secrets: &Secrets) -> Result<Self> {
        let mut config: Config = database.url.parse().map_err(|error| {
            let why = secrets.mask(&with_causes(&error));
            Error::invalid(format!(
                "cannot use the store's URL ({why}); \
                 write postgres://USER:PASSWORD@HOST:PORT/DATABASE"
            ))
        })?;
        secrets.add(&String::from_utf8_lossy(config.get_password().unwrap_or_default()));
        let uses_tls = database.tls.unwrap_or(database.ca.is_some() || !is_local(&config));
        config
            .ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable })
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .keepalives_idle(Duration::from_secs(5))
            .keepalives_interval(Duration::from_secs(2))
            .keepalives_retries(3);
        if config.get_connect_timeout().is_none() {
            // For each host, so that a dead one leaves time for the next.
            config.connect_timeout(TIMEOUT / 3);
        }
        if config.get_application_name().is_none() {
            config.application_name("ctxfs");
        }
        let trusted =
            if uses_tls { authorities(database.ca.as_deref())? } else { RootCertStore::empty() };
        Ok(Self { config, tls: tls(trusted)?, daemon: daemon.into() })
    }

    /// The task serves the connection, passes each notification to `on_notification` before any later answer,
    /// and ends with the reason why the connection did.
    pub async fn connect(
        &self,
        on_notification: impl Fn(&str) + Send + 'static,
    ) -> Result<(Client, JoinHandle<Error>), Failure> {
        let (client, mut connection) = answer(self.config.connect(self.tls.clone())).await?;
        let task = tokio::spawn(async move {
            loop {
                match poll_fn(|context| connection.poll_message(context)).await {
                    Some(Ok(AsyncMessage::Notification(notice))) => {
                        on_notification(notice.payload())
                    }
                    Some(Ok(_)) => {}
                    Some(Err(error)) => return explain(&error).0,
                    None => return Error::io("the connection was closed"),
                }
            }
        });
        let settings = format!("{SETTINGS}; SET ctxfs.daemon = '{}'", self.daemon);
        answer(client.batch_execute(&settings)).await.inspect_err(|_| task.abort())?;
        Ok((client, task))
    }
}

/// It leaves out the password.
impl Display for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        let port = self.config.get_ports().first().unwrap_or(&5432);
        match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => write!(f, "`{name}` at {host}:{port}"),
            Some(Host::Unix(folder)) => write!(f, "`{name}` at {}", folder.display()),
            None => write!(f, "`{name}`"),
        }
    }
}

fn is_local(config: &Config) -> bool {
    let is_loopback = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_loopback)
        && config.get_hostaddrs().iter().all(|address| address.is_loopback())
}

fn authorities(file: Option<&Path>) -> Result<RootCertStore> {
    let mut trusted = RootCertStore::empty();
    let Some(file) = file else {
        trusted.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(trusted);
    };
    let reading = || format!("cannot read the store's sslrootcert {}", file.display());
    let bytes = std::fs::read(file).context(reading)?;
    let pem = ctxfs_core::encoding::decode(&bytes).context(reading)?;
    trusted.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    if trusted.is_empty() {
        return Err(Error::invalid("it holds no certificate in PEM form")).context(reading);
    }
    Ok(trusted)
}

fn tls(trusted: RootCertStore) -> Result<MakeRustlsConnect> {
    let config = ClientConfig::builder_with_provider(Arc::new(ctxfs_core::os::tls::provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::io(format!("cannot set up TLS: {error}")))?;
    Ok(MakeRustlsConnect::new(config.with_root_certificates(trusted).with_no_client_auth()))
}

/// Waits for the server, though not for ever.
pub async fn answer<T>(
    request: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Failure> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(answer) => answer.map_err(|error| explain(&error)),
        Err(_) => {
            let silence = format!("it gave no answer within {} seconds", TIMEOUT.as_secs());
            Err((Error::io(silence), Some(Fault::Lost)))
        }
    }
}

/// The codes are those of <https://www.postgresql.org/docs/current/errcodes-appendix.html>.
fn explain(error: &tokio_postgres::Error) -> Failure {
    let Some(refusal) = error.as_db_error() else {
        let is_lost = error.is_closed() || error.source().is_some_and(|it| it.is::<io::Error>());
        let words = with_causes(error);
        let advice = match &words {
            _ if error.source().is_some_and(is_unknown_issuer) => {
                "; add sslrootcert=FILE to the URL"
            }
            // The client library tells this one by its words alone.
            words if words.contains("does not support TLS") => {
                "; turn on `ssl` there, or add sslmode=disable to the URL"
            }
            _ => "",
        };
        return (Error::io(words + advice), is_lost.then_some(Fault::Lost));
    };
    let code = refusal.code().code();
    let words = refusal.message();
    match code {
        "55P03" | "40P01" => {
            let words = "another change has held this part of the store too long; try again";
            (Error::new(libc::EBUSY, words), Some(Fault::Busy))
        }
        "53100" => (super::super::disk::disk_full(), None),
        "54000" if words.starts_with("index row") => {
            (Error::new(libc::ENAMETOOLONG, "the path is too long for the store's database"), None)
        }
        "42501" => {
            let words =
                format!("the store's database says: {words}; docs/guide/fleet.md has the grants");
            (Error::denied(words), None)
        }
        // The server is going or gone, has ended the session, or has become a standby.
        _ if code.starts_with("08")
            || code.starts_with("57P")
            || ["25P03", "25006"].contains(&code) =>
        {
            (Error::io(words), Some(Fault::Lost))
        }
        _ => (Error::io(format!("the database says: {words}")), None),
    }
}

fn with_causes(error: &tokio_postgres::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |words, cause| format!("{words}: {cause}"))
}
