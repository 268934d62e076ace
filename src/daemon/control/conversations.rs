//! The requests whose connection carries more than a reply and items.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use rustix::net::SendFlags;
use tokio::io::AsyncWriteExt;

use super::connection::Connection;
use crate::service::{ActiveRun, Service};
use ctxfs_core::error::Result;
use ctxfs_core::run::RunSummary;
use ctxfs_protocol::{
    AnnounceConsole, CallAction, MountView, PresentLines, ReadFile, RunEvent, RunUpdate, StartRun,
};
use ctxfs_runner::frame;

pub async fn mount(
    service: &Arc<Service>,
    request: MountView,
    mut client: Connection<MountView>,
) -> Result<()> {
    let is_attached = request.attached;
    let (sources, mount) = match service.mount(request).await {
        Ok(mounted) => mounted,
        Err(error) => return client.reply(Err(error)).await,
    };
    let replied = client.reply(Ok(sources)).await;
    if is_attached {
        service.keep_mounted_until(mount, client.closed()).await?;
    }
    replied
}

pub async fn console(
    service: &Arc<Service>,
    request: AnnounceConsole,
    mut client: Connection<AnnounceConsole>,
) -> Result<()> {
    client.reply(Ok(())).await?;
    service.link_to_console_until(request.url, client.closed()).await;
    Ok(())
}

pub async fn read_file(
    service: &Arc<Service>,
    request: ReadFile,
    mut client: Connection<ReadFile>,
) -> Result<()> {
    let mut chunks = match service.read_file(request).await {
        Ok(chunks) => chunks,
        Err(error) => return client.reply(Err(error)).await,
    };
    client.reply(Ok(())).await?;
    let mut channel = client.into_channel();
    loop {
        let (kind, data) = match chunks.next().await {
            Some(Ok(data)) => (frame::Kind::Stdout, data),
            Some(Err(error)) => (frame::Kind::Error, error.to_string().into()),
            None => (frame::Kind::End, Bytes::new()),
        };
        let mut frames = Vec::new();
        frame::encode(&mut frames, kind, &data);
        channel.write_all(&frames).await?;
        if kind != frame::Kind::Stdout {
            return Ok(());
        }
    }
}

pub async fn call(
    service: &Arc<Service>,
    request: CallAction,
    mut client: Connection<CallAction>,
) -> Result<()> {
    let (action, call) = match service.call_action(request).await {
        Ok(prepared) => prepared,
        Err(error) => return client.reply(Err(error)).await,
    };
    client.reply(Ok(action)).await?;
    call.serve(client.into_channel()).await;
    Ok(())
}

pub async fn present(
    service: &Arc<Service>,
    request: PresentLines,
    mut client: Connection<PresentLines>,
) -> Result<()> {
    let presenter = match service.presenter(request) {
        Ok(presenter) => presenter,
        Err(error) => return client.reply(Err(error)).await,
    };
    client.reply(Ok(())).await?;
    while let Ok(line) = client.receive().await {
        let stdout = client.read_bytes(line.lengths[0]).await?;
        let stderr = client.read_bytes(line.lengths[1]).await?;
        client.send(presenter.present(line, [stdout, stderr]).await).await?;
    }
    Ok(())
}

pub async fn run(
    service: &Arc<Service>,
    request: StartRun,
    mut client: Connection<StartRun>,
) -> Result<()> {
    let (granted, run) = match service.start_run(request).await {
        Ok(granted) => granted,
        Err(error) => return client.reply(Err(error)).await,
    };
    client.reply(Ok(granted)).await?;
    let run = match run.mount(client.descriptor().await?).await {
        Ok(run) => run,
        Err(error) => return client.send(Err(error)).await,
    };
    let exit = service.lifecycle.unless_stopped(supervise(&run, &mut client)).await.flatten();
    let run = run.close(exit).await;
    // A client that has left still has its run concluded.
    _ = client.send(Ok(RunUpdate::Closed)).await;
    let report = service.lifecycle.unless_stopped(receive_report(&mut client)).await.flatten();
    let (conclusion, _holds_up_stop) = run.conclude(report).await;
    client.send(conclusion.map(RunUpdate::Concluded)).await
}

/// Gives the command's exit code, unless the client leaves first.
async fn supervise(run: &ActiveRun, client: &mut Connection<StartRun>) -> Option<u8> {
    client.send(Ok(RunUpdate::Mounted)).await.ok()?;
    run.judge_programs(client.descriptor().await.ok()?).ok()?;
    let brake = client.descriptor().await.ok()?;
    run.keep_output(client.descriptor().await.ok()?).ok()?;
    if run.has_proxy() {
        run.serve_proxy(client.descriptor().await.ok()?).ok()?;
    }
    let mut has_sent_stop = false;
    loop {
        tokio::select! {
            biased;
            stop = run.must_stop(), if !has_sent_stop => {
                has_sent_stop = true;
                client.send(Ok(RunUpdate::Stop(stop))).await.ok()?;
                // Not through the client, which may have been stopped with Ctrl-Z.
                _ = rustix::net::send(&brake, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
            }
            event = client.receive() => if let RunEvent::Exited(exit) = event.ok()? {
                return Some(exit);
            },
        }
    }
}

async fn receive_report(client: &mut Connection<StartRun>) -> Option<RunSummary> {
    loop {
        if let RunEvent::Report(report) = client.receive().await.ok()? {
            return Some(report);
        }
    }
}
