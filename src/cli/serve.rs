//! `serve` and `mcp`

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use url::Url;

use super::arguments::Confinement;
use super::flags::{duration, host_path};
use super::output;
use super::run::read_task;
use super::terminal::{client, person, quiet_client};
use ctxfs_config::console_url;
use ctxfs_core::error::Result;
use ctxfs_protocol::Project;
use ctxfs_sandbox::run::find_workspace;
use ctxfs_web::{Options, Server};

#[derive(Args)]
pub struct ServeArguments {
    /// The address and port, or a port on loopback; port 0 is any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7457", value_parser = address)]
    listen: SocketAddr,
    /// Where people and agents reach it, if that is elsewhere [default: the config's `console_url`]
    #[arg(long, value_parser = console_url)]
    url: Option<Url>,
    /// Serve HTTPS with this certificate chain, in PEM form
    #[arg(long, value_name = "FILE", value_parser = host_path(), requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", value_parser = host_path(), requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS, as a proxy in front provides it
    #[arg(long, conflicts_with = "tls_cert")]
    behind_proxy: bool,
    /// End a remote agent's sandbox once it has had no call for this long
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = duration)]
    idle_timeout: Duration,
}

pub fn serve(project: &Project, arguments: ServeArguments) -> Result<()> {
    let ServeArguments { listen, url, tls_cert, tls_key, behind_proxy, idle_timeout } = arguments;
    let url = url.or(project.load()?.console_url);
    let options = Options {
        listen,
        url,
        tls: tls_cert.zip(tls_key),
        behind_proxy,
        idle_timeout,
        person: person(),
    };
    let server = Server::bind(quiet_client(project), options)?;
    output::complain(format_args!(
        "listening on {}; this link signs you in, once:",
        server.address()
    ));
    output::line(server.sign_in_link()?)?;
    server.run()
}

pub fn mcp(project: &Project, confinement: Confinement) -> Result<ExitCode> {
    let agent = confinement.agent.name(project)?;
    let workspace =
        confinement.workspace.map(|named| find_workspace(project, &named)).transpose()?;
    let task = confinement.task.as_deref().map(read_task).transpose()?;
    ctxfs_web::serve_stdio(client(project), agent, workspace, task).map(ExitCode::from)
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text
        .trim_start_matches(':')
        .parse::<u16>()
        .ok()
        .map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let named = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    on_loopback.or_else(named).ok_or("give an address and a port, such as 127.0.0.1:7457")
}
