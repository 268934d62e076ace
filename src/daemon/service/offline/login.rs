//! Signs in to a source. It writes to the token store, where a running daemon looks at every call.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use tokio::runtime::Runtime;
use url::Url;

use ctxfs_config::{Flow, McpEndpoint, McpSettings, Protocol, ToolSettings};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::event::Feed;
use ctxfs_core::secret::Secrets;
use ctxfs_net::http::is_loopback;
use ctxfs_net::oauth::{Authorization, Provider, Session};
use ctxfs_protocol::{Project, variables};
use ctxfs_sources::{SourceContext, mcp, openapi};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

/// What a sign-in needs of the person.
pub trait SignInPrompt {
    fn enter_code(&self, url: &str, code: &str) -> Result<()>;

    /// It must not wait for the person. A browser on this machine comes back by itself.
    fn open_page(&self, url: &Url, redirects: Redirects) -> Result<()>;

    /// The person will have to hand in the address at which the browser ends.
    fn cannot_listen(&self, url: &Url, why: &io::Error);
}

/// Takes the address at which a browser on another machine has ended.
pub struct Redirects {
    begun: Arc<Authorization>,
    codes: Sender<Result<String>>,
}

impl Redirects {
    /// Says whether it was this sign-in's answer.
    pub fn submit(&self, address: &str) -> bool {
        let code = Url::parse(address).ok().and_then(|url| self.begun.code_in(&url));
        code.map(|code| _ = self.codes.send(code)).is_some()
    }
}

pub fn sign_in(
    project: &Project,
    source: &str,
    device: bool,
    prompt: &dyn SignInPrompt,
) -> Result<()> {
    let config = project.load()?;
    project.make_data_dir()?;
    let context = SourceContext {
        data_dir: project.data.clone(),
        secrets: Secrets::default(),
        feed: Feed::default(),
    };
    let tool = config.tool_settings(source, &variables(&config), &context.secrets)?;
    let signed_in = run_flow(source, &tool, &context, device, prompt);
    signed_in.map_err(|error| error.reworded(context.secrets.mask(&error.to_string())))
}

fn run_flow(
    source: &str,
    tool: &ToolSettings,
    context: &SourceContext,
    device: bool,
    prompt: &dyn SignInPrompt,
) -> Result<()> {
    let runtime = Runtime::new()?;
    let chosen = |usual| match usual {
        Flow::ClientCredentials if device => Err(Error::invalid(
            r#"this source uses client credentials; set `flow = "device"` in its `oauth`"#,
        )),
        _ => Ok(if device { Flow::Device } else { usual }),
    };
    let configured = tool.access.oauth.as_ref().and_then(|oauth| oauth.redirect_url.as_ref());
    let redirect =
        |flow| (flow == Flow::AuthorizationCode).then(|| listen(configured, prompt)).transpose();
    let (session, flow, redirect) = match &tool.protocol {
        Protocol::Mcp(McpSettings { endpoint: McpEndpoint::Remote(remote), .. }) => {
            let asked = mcp::auth::ask(source, remote, &tool.access, context);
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
            let session = runtime.block_on(session(source, tool, context))?;
            let flow = chosen(session.provider().flow)?;
            (session, flow, redirect(flow)?)
        }
    };
    match redirect {
        Some((url, listener)) => by_browser(&session, url, listener, &runtime, prompt),
        None if flow == Flow::Device => runtime.block_on(by_device(&session, prompt)),
        None => runtime.block_on(session.sign_in_as_client()),
    }
}

async fn session(
    source: &str,
    tool: &ToolSettings,
    context: &SourceContext,
) -> Result<Arc<Session>> {
    let session = match (&tool.protocol, &tool.access.oauth) {
        (Protocol::OpenApi(api), Some(oauth)) if !Provider::is_configured(oauth) => {
            openapi::load(source, tool, api, context).await?.oauth()
        }
        _ => Session::new(source, &tool.access, &[], context)?,
    };
    session.ok_or_else(|| {
        Error::invalid(format!(
            r#"[tools.{source}] does not use OAuth; add `oauth = {{ client_id = "..." }}` to it"#
        ))
    })
}

async fn by_device(session: &Session, prompt: &dyn SignInPrompt) -> Result<()> {
    let begun = session.begin_device().await?;
    prompt.enter_code(begun.url.as_str(), &begun.user_code)?;
    session.finish_device(&begun).await
}

fn by_browser(
    session: &Session,
    redirect_url: Url,
    listener: Option<TcpListener>,
    runtime: &Runtime,
    prompt: &dyn SignInPrompt,
) -> Result<()> {
    let begun = Arc::new(session.begin_authorization(&redirect_url)?);
    let (codes, arrivals) = mpsc::channel();
    prompt.open_page(&begun.url, Redirects { begun: begun.clone(), codes: codes.clone() })?;
    if let Some(listener) = listener {
        let begun = begun.clone();
        let codes = codes.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // Browsers open connections that they never use.
                let begun = begun.clone();
                let codes = codes.clone();
                let base = redirect_url.clone();
                thread::spawn(move || answer_browser(&stream, &base, &begun, &codes));
            }
        });
    }
    drop(codes);
    let code = arrivals.recv_timeout(SIGN_IN_TIMEOUT);
    let code = code.map_err(|_| Error::io("no sign-in arrived; run the command again"))??;
    runtime.block_on(session.finish_authorization(&begun, &code))
}

/// The redirect's URL, and a listener for it if it leads to this machine.
fn listen(
    configured: Option<&Url>,
    prompt: &dyn SignInPrompt,
) -> Result<(Url, Option<TcpListener>)> {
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
    let listener = listener.inspect_err(|why| prompt.cannot_listen(url, why));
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
