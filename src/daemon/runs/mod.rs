//! The daemon's side of a run: its view and its supervision, from the grant to the conclusion.

mod deeds;
mod ending;
mod episode;

use std::fs;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;

use self::deeds::Trail;
use self::ending::Ending;
use super::Daemon;
use super::configure::Occasion;
use super::control::Client;
use super::exposure::written_through_servers;
use super::protocol::{RunGranted, RunNews, RunOrder, RunRequest};
use crate::blocking;
use crate::call::{Caller, remember_passwords};
use crate::error::{Context, Result};
use crate::proxy::{self, Proxy};
use crate::record::{Record, Run};
use crate::run::{Aftermath, Kind, Timeouts};
use crate::view::{Course, View, ViewOptions};

impl Daemon {
    pub(super) async fn serve_run(
        self: Arc<Self>,
        request: RunRequest,
        mut client: Client,
    ) -> Result<()> {
        let (owner, kind, command) = (request.owner, request.kind, request.command.clone());
        let (config_links, given) = (request.config_links.clone(), request.timeouts);
        let variables = request.setup.variables.clone();
        let (view, proxy, granted) = match self.grant_run(request).await {
            Ok(granted) => granted,
            Err(error) => return client.refuse(error).await,
        };
        let exposure = match self
            .expose(granted.sandbox.exposed(), config_links, view.policy(), variables)
            .await
        {
            Ok(exposure) => exposure,
            Err(error) => return client.refuse(error).await,
        };
        let supervision = self.config().supervision(view.agent());
        // A server's client decides when it has work, and when it is done.
        let usual = if kind == Kind::Program { supervision.timeouts } else { Timeouts::default() };
        let timeouts =
            Timeouts { total: given.total.or(usual.total), idle: given.idle.or(usual.idle) };
        client.answer(Ok(granted)).await?;
        let device = client.descriptor().await?;

        let _concluding = self.life.runs.read().await;
        let (started, began) = (Timestamp::now(), Instant::now());
        let (daemon, served, words) = (self.clone(), view.clone(), command.clone());
        let trail = blocking::run(move || {
            let trail = kind.has_episode().then(|| Trail::begin(&served)).transpose()?;
            daemon.mount_confined(&served, device, owner)?;
            remember_passwords(&*served, &words);
            let start = Run::Start { command: words, task: served.course().task.clone() };
            served.record(Record::Run(start)).map(|_| trail)
        });
        let trail = match trail.await {
            Ok(trail) => trail,
            Err(error) => return client.refuse(error).await,
        };
        let exit = async {
            client.answer(Ok(())).await.ok()?;
            super::programs::serve(view.clone(), client.descriptor().await.ok()?).ok()?;
            if let Some(proxy) = proxy {
                super::proxy::serve(proxy, client.descriptor().await.ok()?).ok()?;
            }
            supervise(view.course(), timeouts, &mut client).await
        };
        let exit = self.life.stop.run_until_cancelled(exit).await.flatten();
        let (took, daemon, closed) = (began.elapsed(), self.clone(), view.clone());
        let closed = blocking::run(move || {
            closed.close();
            daemon.forget(closed.id());
            Ok(RunOrder::Closed)
        });
        let closed = closed.await;
        drop(exposure);
        // A client that has left still has its run concluded.
        _ = client.answer(closed).await;
        let aftermath = self.life.stop.run_until_cancelled(aftermath(&mut client)).await.flatten();
        let ending = Ending { command, started, took, exit, aftermath, trail };
        client.answer(blocking::run(move || ending.conclude(&view)).await).await
    }

    /// The view of a run that is going on.
    pub(super) fn view_of_run(&self, name: &str) -> Option<Arc<View>> {
        self.mounts().iter().map(|mount| mount.view()).find(|view| view.run() == name).cloned()
    }

    /// The settings come from the config in force here, which the caller's file may be ahead of.
    async fn grant_run(
        self: &Arc<Self>,
        request: RunRequest,
    ) -> Result<(Arc<View>, Option<Arc<Proxy>>, RunGranted)> {
        let RunRequest { setup, kind, name, task, agent, workspace, appears_as, .. } = request;
        let (mut variables, secrets) = (setup.variables.clone(), self.services.secrets.clone());
        let options = move |policy| {
            let course = Course::new(Some(kind), task.map(|task| secrets.mask(&task)));
            ViewOptions { policy, path: appears_as, run: name.into(), course }
        };
        let (view, mut shared) = self.open_view(setup, &agent, Occasion::Start, options).await?;
        let names = self.config().source_variable_names();
        shared.retain(|name, _| names.contains(name));
        variables.extend(shared);
        let daemon = self.clone();
        blocking::run(move || {
            let services = &daemon.services;
            let mut sandbox = daemon.config().sandbox_settings(
                &agent,
                workspace,
                &services.data_dir,
                &variables,
            )?;
            if let Some(home) = &sandbox.home {
                fs::create_dir_all(home).context(|| format!("cannot make {}", home.display()))?;
            }
            let server_folders = written_through_servers(
                &daemon.config(),
                &variables,
                &services.sources,
                &view.policy(),
            );
            let proxy = Proxy::for_run(&view, variables, &mut sandbox.env)?;
            let proxy_port = proxy.is_some().then_some(proxy::PORT);
            let granted =
                RunGranted { sandbox, server_folders, proxy_port, sources: daemon.sources() };
            Ok((view, proxy, granted))
        })
        .await
    }
}

/// Gives the command's exit code, unless the client leaves first.
async fn supervise(course: &Course, timeouts: Timeouts, client: &mut Client) -> Option<u8> {
    let (mut line, mut has_ordered) = (Vec::new(), false);
    loop {
        tokio::select! {
            biased;
            stop = course.watch(timeouts), if !has_ordered => {
                has_ordered = true;
                client.answer(Ok(RunOrder::Stop(stop.clone()))).await.ok()?;
            }
            news = client.message(&mut line) => match news.ok()? {
                RunNews::Exited(exit) => return Some(exit),
                _ => course.touch(),
            },
        }
    }
}

async fn aftermath(client: &mut Client) -> Option<Aftermath> {
    loop {
        if let RunNews::Left(aftermath) = client.message(&mut Vec::new()).await.ok()? {
            return Some(aftermath);
        }
    }
}
