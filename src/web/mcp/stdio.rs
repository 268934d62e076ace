//! One client, on this process's stdin and stdout.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures_util::stream;
use rmcp::service::serve_directly;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::Handler;
use super::inbox::Inbox;
use super::transport::LineTransport;
use super::worker::Worker;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::run::Past;
use ctxfs_protocol::Client;

/// For the last results, which a client that has stalled may never read.
const LAST_WRITE: Duration = Duration::from_secs(1);

/// Gives the exit code.
pub fn serve_stdio(
    client: Client,
    agent: String,
    workspace: Option<PathBuf>,
    task: Option<String>,
) -> Result<u8> {
    let command = vec!["ctxfs".into(), "mcp".into()];
    let worker = Worker {
        client,
        agent,
        workspace,
        task,
        past: Past::new_conversation(),
        command,
        idle_timeout: None,
        room: Semaphore::new(1).into(),
    };
    // At once, so that a wrong config shows when the client connects.
    let first = worker.start()?;
    let inbox = Arc::new(Inbox::new()?);
    let done = CancellationToken::new();
    // With one thread, calls reach the inbox in the order in which they came.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let conversation = converse(inbox.clone(), done.clone());
    let talking = thread::Builder::new().spawn(move || {
        let outcome = runtime.block_on(conversation);
        // A read of stdin cannot be cancelled.
        runtime.shutdown_background();
        outcome
    })?;
    let exit = worker.work(&inbox, Some(first));
    inbox.interrupt();
    done.cancel();
    talking.join().map_err(|_| Error::io("the MCP server met a bug in ctxfs"))?.and(exit)
}

async fn converse(inbox: Arc<Inbox>, done: CancellationToken) -> Result<()> {
    let outcome = serve(&inbox, &done).await;
    inbox.interrupt();
    outcome
}

async fn serve(inbox: &Arc<Inbox>, done: &CancellationToken) -> Result<()> {
    // Some clients leave them non-blocking.
    _ = rustix::io::ioctl_fionbio(io::stdin(), false);
    _ = rustix::io::ioctl_fionbio(io::stdout(), false);
    let (closing, finished) = (inbox.clone(), done.clone());
    // The server would give up the calls that are queued soon after its input has ended.
    let last = Box::pin(stream::once(async move {
        tokio::task::yield_now().await;
        closing.close();
        finished.cancelled().await;
        io::Result::Ok(&b""[..])
    }));
    let input = tokio::io::stdin().chain(&b"\n"[..]).chain(StreamReader::new(last));
    let transport = LineTransport::new(input);
    let own = inbox.clone();
    // Directly, so that a client may leave the handshake out.
    let server = serve_directly(Handler(move |_: &_| Ok(own.clone())), transport, None);
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = server.cancellation_token();
    let mut serving = Box::pin(server.waiting());
    tokio::select! {
        _ = &mut serving => return Ok(()),
        _ = hang_up.recv() => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        () = done.cancelled() => {}
    }
    inbox.interrupt();
    done.cancelled().await;
    // The last call's handler has its result by now, and must pass that on first.
    tokio::task::yield_now().await;
    stop.cancel();
    _ = tokio::time::timeout(LAST_WRITE, serving).await;
    Ok(())
}
