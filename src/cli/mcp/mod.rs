//! `mcp`: lines of bash, confined, as one MCP tool over stdio.

mod peer;
mod session;
mod tool;

use std::process::ExitCode;
use std::time::Instant;

use self::peer::Peer;
use self::session::{Session, ShellState};
use super::arguments::Confinement;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_core::run::Kind;
use ctxfs_protocol::Project;
use ctxfs_sandbox::run::{Plan, find_workspace, present};
use ctxfs_sandbox::signals::readable_by;

const RESTARTED: &str = "this is a new sandbox: what was in /tmp, and background jobs, are gone";

pub fn serve(project: &Project, confinement: Confinement) -> Result<ExitCode> {
    let agent = confinement.agent.name(project)?;
    let workspace =
        confinement.workspace.map(|named| find_workspace(project, &named)).transpose()?;
    let client = client(project);
    let start = || {
        let mut plan = Plan::new(Kind::Server, agent.clone(), vec!["ctxfs".into(), "mcp".into()]);
        plan.workspace.clone_from(&workspace);
        Session::start(&client, plan)
    };
    // At once, so that a wrong config shows when the client connects.
    let mut session = Some(start()?);
    let mut peer = Peer::new();
    let mut shell_state = ShellState::default();
    loop {
        if let Some(ended) = session.take_if(|session| session.has_ended) {
            if let Some(exit) = ended.end(&client) {
                return Ok(exit.into());
            }
            shell_state.notes = vec![RESTARTED.to_owned()];
        }
        if let Some(call) = peer.next_call() {
            let began = Instant::now();
            let presented = match session.take().map_or_else(start, Ok) {
                Ok(live) => {
                    let live = session.insert(live);
                    live.call(&call, &mut shell_state, &mut peer).unwrap_or_else(|error| {
                        live.has_ended = true;
                        present::lost(&error, began.elapsed())
                    })
                }
                Err(error) => {
                    let why = format!("the line did not run: {error}");
                    present::failure(&why, began.elapsed())
                }
            };
            peer.finish_call(tool::result(presented));
        } else if peer.left.is_some() {
            return Ok(session.and_then(|session| session.end(&client)).unwrap_or(0).into());
        } else if let Some(session) = &mut session {
            session.idle(&mut peer);
        } else {
            readable_by(peer.watched().as_slice(), None)?;
            peer.listen();
        }
    }
}
