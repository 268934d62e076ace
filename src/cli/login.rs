//! `login`. It writes to the token store, where a running daemon looks at every call, and has the
//! daemon load a source again that failed without it.

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{env, thread};

use tokio::runtime::Runtime;
use url::Url;

use super::output;
use super::terminal::client;
use crate::config::{Flow, McpEndpoint, McpSettings, Protocol, ToolSettings};
use crate::error::{Context, Error, Result};
use crate::protocol::{Project, RetrySource, variables};
use crate::sources::http::is_loopback;
use crate::sources::oauth::{Authorization, Provider, Session};
use crate::sources::{Host, mcp, openapi};
use crate::wording::shell_word;

const PATIENCE: Duration = Duration::from_secs(15 * 60);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

pub fn login(project: &Project, source: &str, device: bool) -> Result<()> {
    let config = project.load()?;
    project.make_data_dir()?;
    let (secrets, feed) = Default::default();
    let host = Host { data_dir: project.data.clone(), secrets, feed };
    let tool = config.tool_settings(source, &variables(&config), &host.secrets)?;
    let signed_in = sign_in(source, &tool, &host, device);
    signed_in.map_err(|error| error.reworded(host.secrets.mask(&error.to_string())))?;
    output::line(format_args!("Signed in to {source}."))?;
    client(project).request_if_running(RetrySource { source: source.into() }).map(drop)
}

/// Whether a source's failure is one that a sign-in would mend. Only its words tell.
pub fn is_asked_for(source: &str, failure: &str) -> bool {
    failure.contains(&format!("`ctxfs login {}`", shell_word(source)))
}

fn sign_in(source: &str, tool: &ToolSettings, host: &Host, device: bool) -> Result<()> {
    let runtime = Runtime::new()?;
    let chosen = |usual| match usual {
        Flow::ClientCredentials if device => Err(Error::invalid(
            r#"this source uses client credentials; set `flow = "device"` in its `oauth`"#,
        )),
        _ => Ok(if device { Flow::Device } else { usual }),
    };
    let configured = tool.access.oauth.as_ref().and_then(|oauth| oauth.redirect_url.as_ref());
    let redirect = |flow| (flow == Flow::AuthorizationCode).then(|| listen(configured)).transpose();
    let (session, flow, redirect) = match &tool.protocol {
        Protocol::Mcp(McpSettings { endpoint: McpEndpoint::Remote(remote), .. }) => {
            let asked = mcp::auth::ask(source, remote, &tool.access, host);
            let (resource, challenge) = runtime.block_on(asked)?;
            let flow = chosen(resource.flow())?;
            // A registration names the redirect, so the port is taken first.
            let redirect = redirect(flow)?;
            let begun = resource.begin(challenge, flow, redirect.as_ref().map(|(url, _)| url));
            (runtime.block_on(begun)?, flow, redirect)
        }
        Protocol::Mcp(_) => {
            return Err(Error::invalid(format!(
                "[tools.{source}] is a command, which has no sign-in; give it its key in `env`"
            )));
        }
        _ => {
            let session = runtime.block_on(session(source, tool, host))?;
            let flow = chosen(session.provider().flow)?;
            (session, flow, redirect(flow)?)
        }
    };
    match redirect {
        Some((url, listener)) => by_browser(&session, url, listener, &runtime),
        None if flow == Flow::Device => runtime.block_on(by_device(&session)),
        None => runtime.block_on(session.sign_in_as_client()),
    }
}

async fn session(source: &str, tool: &ToolSettings, host: &Host) -> Result<Arc<Session>> {
    let session = match (&tool.protocol, &tool.access.oauth) {
        (Protocol::OpenApi(api), Some(oauth)) if !Provider::is_configured(oauth) => {
            openapi::load(source, tool, api, host).await?.oauth()
        }
        _ => Session::new(source, &tool.access, &[], host)?,
    };
    session.ok_or_else(|| {
        Error::invalid(format!(
            r#"[tools.{source}] does not use OAuth; add `oauth = {{ client_id = "..." }}` to it"#
        ))
    })
}

async fn by_device(session: &Session) -> Result<()> {
    let begun = session.begin_device().await?;
    output::line(format_args!("Open {} and enter the code {}", begun.url, begun.user_code))?;
    session.finish_device(&begun).await
}

fn by_browser(
    session: &Session,
    redirect_url: Url,
    listener: Option<TcpListener>,
    runtime: &Runtime,
) -> Result<()> {
    let begun = Arc::new(session.begin_authorization(&redirect_url)?);
    output::line(format_args!(
        "Open this address in a browser:\n\n  {}\n\n\
         If the browser is on another machine, it ends on a page that does not load.\n\
         Paste that page's address here.",
        begun.url
    ))?;
    open_browser(&begun.url);

    let (codes, arrivals) = mpsc::channel();
    if let Some(listener) = listener {
        let (begun, codes) = (begun.clone(), codes.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // Browsers open connections that they never use.
                let (begun, codes, base) = (begun.clone(), codes.clone(), redirect_url.clone());
                thread::spawn(move || answer_browser(&stream, &base, &begun, &codes));
            }
        });
    }
    let pasted_for = begun.clone();
    thread::spawn(move || read_pasted(&pasted_for, &codes));
    let code = arrivals.recv_timeout(PATIENCE);
    let code = code.map_err(|_| Error::io("no sign-in arrived; run the command again"))??;
    runtime.block_on(session.finish_authorization(&begun, &code))
}

/// The redirect's URL, and a listener for it if it leads to this machine.
fn listen(configured: Option<&Url>) -> Result<(Url, Option<TcpListener>)> {
    let Some(url) = configured else {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .context(|| "cannot listen on loopback for the browser")?;
        let url = format!("http://{}/callback", listener.local_addr()?).parse();
        return Ok((url.expect("an address makes a URL"), Some(listener)));
    };
    if url.scheme() != "http" || !is_loopback(url) {
        return Ok((url.clone(), None));
    }
    let listener = url.socket_addrs(|| None).and_then(|addresses| TcpListener::bind(&*addresses));
    let listener = listener.inspect_err(|why| {
        output::complain(format_args!("cannot listen at {url} ({why}), so paste the address"));
    });
    Ok((url.clone(), listener.ok()))
}

fn answer_browser(
    mut stream: &TcpStream,
    base: &Url,
    begun: &Authorization,
    codes: &Sender<Result<String>>,
) -> io::Result<()> {
    let lines = BufReader::new(stream.take(MAX_REQUEST_BYTES)).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first().and_then(|line| base.join(line.split(' ').nth(1)?).ok());
    let code = target.and_then(|target| begun.code_in(&target));
    let (status, text) = match &code {
        Some(Ok(_)) => ("200 OK", "You can close this page and return to the terminal.\n"),
        Some(Err(_)) => ("200 OK", "The sign-in was refused. The terminal says why.\n"),
        None => ("404 Not Found", "This is not the sign-in that ctxfs is waiting for.\n"),
    };
    let written = write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{text}",
        text.len()
    );
    if let Some(code) = code {
        let _ = codes.send(code);
    }
    written
}

fn read_pasted(begun: &Authorization, codes: &Sender<Result<String>>) {
    for line in io::stdin().lines().map_while(Result::ok).filter(|line| !line.trim().is_empty()) {
        match Url::parse(line.trim()).ok().and_then(|url| begun.code_in(&url)) {
            Some(code) => return drop(codes.send(code)),
            None => output::complain(
                "that is not this sign-in's answer; paste the whole address, with \
                 `code` and `state`",
            ),
        }
    }
}

/// Only on a desktop: elsewhere a text browser would take over the terminal.
fn open_browser(url: &Url) {
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some());
    if has_desktop && io::stdin().is_terminal() {
        let mut open = Command::new("xdg-open");
        open.arg(url.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        thread::spawn(move || open.status());
    }
}
