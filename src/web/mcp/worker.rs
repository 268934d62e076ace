//! Runs an inbox's calls in turn, in a sandbox that it starts again whenever that has ended.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::inbox::Inbox;
use super::session::{Session, ShellState};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::run::{Kind, Past};
use ctxfs_protocol::Client;
use ctxfs_sandbox::run::{Plan, present};
use ctxfs_sandbox::signals::readable_by;

const RESTARTED: &str = "this is a new sandbox: what was in /tmp, and background jobs, are gone";

#[derive(Clone)]
pub struct Worker {
    pub client: Client,
    pub agent: String,
    pub workspace: Option<PathBuf>,
    pub task: Option<String>,
    /// A client's model remembers what an earlier sandbox showed it.
    pub past: Past,
    /// It only names the run in its records.
    pub command: Vec<String>,
    /// After this long without a call, the sandbox is ended.
    pub idle_timeout: Option<Duration>,
    /// Each sandbox takes a permit.
    pub room: Arc<Semaphore>,
}

pub type Started = (Session, OwnedSemaphorePermit);

impl Worker {
    pub fn start(&self) -> Result<Started> {
        let full = |_| Error::io("the server has as many sandboxes as it may; try again later");
        let permit = self.room.clone().try_acquire_owned().map_err(full)?;
        let mut plan = Plan::new(
            Kind::Server,
            self.agent.clone(),
            self.command.iter().map(Into::into).collect(),
        );
        plan.workspace.clone_from(&self.workspace);
        plan.task.clone_from(&self.task);
        plan.past = self.past.clone();
        Ok((Session::start(&self.client, plan)?, permit))
    }

    /// Returns when the inbox is closed and empty, or with the exit code of a run that ctxfs stopped.
    pub fn work(&self, inbox: &Inbox, mut live: Option<Started>) -> Result<u8> {
        let mut shell_state = ShellState::default();
        let mut last_used = Instant::now();
        loop {
            if let Some((ended, _permit)) = live.take_if(|(session, _)| session.has_ended) {
                if let Some(exit) = ended.end(&self.client) {
                    return Ok(exit);
                }
                shell_state.notes = vec![RESTARTED.to_owned()];
            }
            let is_closed = inbox.closed_at().is_some();
            if let Some(job) = inbox.next() {
                let began = Instant::now();
                let presented = match live.take().map_or_else(|| self.start(), Ok) {
                    Ok(started) => {
                        let (session, _) = live.insert(started);
                        session.call(&job, &mut shell_state, inbox).unwrap_or_else(|error| {
                            session.has_ended = true;
                            present::lost(&error, began.elapsed())
                        })
                    }
                    Err(error) => {
                        present::failure(&format!("the line did not run: {error}"), began.elapsed())
                    }
                };
                _ = job.reply.send(presented);
                last_used = Instant::now();
            } else if is_closed {
                return Ok(live
                    .and_then(|(session, _permit)| session.end(&self.client))
                    .unwrap_or(0));
            } else if let Some((session, _)) = &mut live {
                session.idle(inbox, self.idle_timeout.map(|timeout| last_used + timeout));
            } else {
                readable_by(&[inbox.as_fd()], None)?;
                inbox.acknowledge();
            }
        }
    }
}
