//! The control socket: it reads a request, hands it to the service, and frames what comes back.

mod connection;
mod conversations;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};

use self::connection::Connection;
use super::service::Service;
use ctxfs_core::error::{Context, Result};
use ctxfs_protocol::{AnyRequest, Opening, with_socket};

pub fn listen(data_dir: &Path) -> Result<UnixListener> {
    let listener = with_socket(data_dir, |socket| {
        // A crash leaves the last one behind.
        let _ = fs::remove_file(socket);
        UnixListener::bind(socket)
    });
    listener.context(|| format!("cannot listen in {}", data_dir.display()))
}

pub async fn accept(service: &Arc<Service>, listener: &UnixListener) {
    let owner = rustix::process::geteuid().as_raw();
    loop {
        match listener.accept().await {
            Ok((stream, _))
                if stream.peer_cred().is_ok_and(|peer| [0, owner].contains(&peer.uid())) =>
            {
                // At once, or the daemon could find itself idle with this request unanswered.
                let in_use = service.lifecycle.keep_alive();
                let served = serve(service.clone(), stream);
                tokio::spawn(async move {
                    let _in_use = in_use;
                    served.await
                });
            }
            Ok(_) => tracing::warn!("refused a connection from another user"),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Fails only if the client leaves early.
async fn serve(service: Arc<Service>, stream: UnixStream) -> Result<()> {
    let mut client = Connection::new(stream);
    match client.opening().await {
        Err(error) => client.reply_to_opening(Err(error)).await,
        Ok(Opening::Stop) => {
            tracing::debug!("request Stop");
            let replied = client.reply_to_opening(Ok(())).await;
            service.lifecycle.stop();
            client.closed().await;
            replied
        }
        Ok(Opening::Request(_, request)) => {
            tracing::debug!("request {}", request.name());
            service.forget_detached().await;
            dispatch(&service, *request, client).await
        }
    }
}

async fn dispatch(service: &Arc<Service>, request: AnyRequest, client: Connection) -> Result<()> {
    use AnyRequest::*;
    match request {
        GetStatus(it) => client.answer(service, *it, Service::status).await,
        Reload(it) => client.answer(service, *it, Service::reload).await,
        RetrySource(it) => client.answer(service, *it, Service::retry_source).await,
        SyncMirrors(it) => client.answer(service, *it, Service::sync).await,
        BuildIndex(it) => client.stream(service, *it, Service::build_index).await,
        MountView(it) => conversations::mount(service, *it, client.typed()).await,
        UnmountView(it) => client.answer(service, *it, Service::unmount).await,
        ListFolder(it) => client.answer(service, *it, Service::list_folder).await,
        ReadFile(it) => conversations::read_file(service, *it, client.typed()).await,
        CallAction(it) => conversations::call(service, *it, client.typed()).await,
        Purge(it) => client.answer(service, *it, Service::purge).await,
        StartRun(it) => conversations::run(service, *it, client.typed()).await,
        PresentLines(it) => conversations::present(service, *it, client.typed()).await,
        ListRuns(it) => client.answer(service, *it, Service::list_runs).await,
        ShowRun(it) => client.answer(service, *it, Service::show_run).await,
        GetOutput(it) => client.answer(service, *it, Service::run_output).await,
        KillRun(it) => client.answer(service, *it, Service::kill_run).await,
        DiffRun(it) => client.answer(service, *it, Service::diff_run).await,
        ApplyRun(it) => client.answer(service, *it, Service::apply_run).await,
        DiscardRun(it) => client.answer(service, *it, Service::discard_run).await,
        UndoRun(it) => client.answer(service, *it, Service::undo_run).await,
        ListApprovals(it) => client.answer(service, *it, Service::list_approvals).await,
        Decide(it) => client.answer(service, *it, Service::decide).await,
        SendHeld(it) => client.answer(service, *it, Service::send_held).await,
        ListStanding(it) => client.answer(service, *it, Service::list_standing).await,
        Revoke(it) => client.answer(service, *it, Service::revoke).await,
        ReadHistory(it) => client.stream(service, *it, Service::read_history).await,
        RankMisses(it) => client.answer(service, *it, Service::rank_misses).await,
        ExportTraces(it) => client.stream(service, *it, Service::export_traces).await,
        GetHeads(it) => client.answer(service, *it, Service::history_heads).await,
        VerifyHistory(it) => client.answer(service, *it, Service::verify_history).await,
        ArchiveHistory(it) => client.answer(service, *it, Service::archive_history).await,
        GetBlob(it) => client.answer(service, *it, Service::blob).await,
        DropBlob(it) => client.answer(service, *it, Service::drop_blob).await,
        Redact(it) => client.answer(service, *it, Service::redact).await,
        AnnounceConsole(it) => conversations::console(service, *it, client.typed()).await,
        SumRuns(it) => client.answer(service, *it, Service::sum_runs).await,
        ReadTimeline(it) => client.answer(service, *it, Service::read_timeline).await,
        OpenLink(it) => client.answer(service, *it, Service::open_link).await,
        CreateToken(it) => client.answer(service, *it, Service::create_token).await,
        ListTokens(it) => client.answer(service, *it, Service::list_tokens).await,
        RevokeToken(it) => client.answer(service, *it, Service::revoke_token).await,
        CheckToken(it) => client.answer(service, *it, Service::check_token).await,
        ListAgents(it) => client.answer(service, *it, Service::list_agents).await,
        DescribeAgent(it) => client.answer(service, *it, Service::describe_agent).await,
        Inspect(it) => client.answer(service, *it, Service::inspect).await,
        SearchAs(it) => client.answer(service, *it, Service::search_as).await,
        ListVersions(it) => client.answer(service, *it, Service::list_versions).await,
        ReadVersion(it) => client.answer(service, *it, Service::read_version).await,
        TrustFile(it) => client.answer(service, *it, Service::trust_file).await,
        TrustLines(it) => client.answer(service, *it, Service::trust_lines).await,
        TraceText(it) => client.answer(service, *it, Service::trace).await,
        SuggestPolicy(it) => client.answer(service, *it, Service::suggest_policy).await,
        TestPolicy(it) => client.answer(service, *it, Service::test_policy).await,
        RestoreVersion(it) => client.answer(service, *it, Service::restore_version).await,
    }
}
