//! One run of a command's program.

use std::fmt::Write;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use super::Program;
use super::words::Filled;
use crate::process::reaper::Role;
use crate::process::{command, is_in_view, supervise};
use ctxfs_config::{Invocation, Piece, is_credential_name};
use ctxfs_core::action::{Exit, Failure, Output, Request};
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::secret::MASK;
use ctxfs_core::wording::shell_word;

const CHUNK_BYTES: usize = 64 << 10;

pub struct Prepared {
    pub program: Arc<Program>,
    pub filled: Filled,
}

#[async_trait]
impl Request for Prepared {
    /// Of the variables it shows those that the call has a part in, without the config's secrets.
    fn preview(&self) -> String {
        let Filled { words, env, stdin } = &self.filled;
        let mut text = String::new();
        for (name, pieces) in env.iter().filter(|(_, pieces)| pieces.iter().any(|it| !it.1)) {
            let is_shown = |is_configured: bool| !is_configured || !is_credential_name(name);
            let value: String =
                pieces.iter().map(|it| if is_shown(it.1) { &*it.0 } else { MASK }).collect();
            _ = write!(text, "{name}={} ", shell_word(&value));
        }
        // Masked before it is quoted, which could split a secret.
        let secrets = &self.program.host.context.secrets;
        let quoted = words.iter().map(|word| shell_word(&secrets.mask(word)).into_owned());
        _ = writeln!(text, "{}", quoted.collect::<Vec<_>>().join(" "));
        stdin.iter().for_each(|stdin| _ = writeln!(text, "\n{stdin}"));
        text
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        let Self { program, filled } = *self;
        let host = &program.host;
        let name =
            Path::new(&filled.words[0]).file_name().unwrap_or_default().display().to_string();
        let running = host.running.subscribe();
        let mut child = start(&program, &filled).await.map_err(|why| {
            Failure::unsent(Exit::Unreachable, format_args!("`{name}` cannot be started: {why}"))
        })?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(mut stdout), Some(mut stderr)) = pipes else {
            unreachable!("all three are pipes")
        };
        let stop = host.stop.child_token();
        // The call path cancels by dropping this future.
        let _ends_it = stop.clone().drop_guard();
        let status = tokio::spawn(async move {
            // A program need not read it all.
            let feed =
                async move { stdin.write_all(filled.stdin.unwrap_or_default().as_bytes()).await };
            let (status, _) = tokio::join!(supervise(child, &stop), feed);
            drop(running);
            status
        });
        let (mut out, mut err) = (vec![0; CHUNK_BYTES], vec![0; CHUNK_BYTES]);
        let (mut has_out, mut has_err) = (true, true);
        while has_out || has_err {
            tokio::select! {
                read = stdout.read(&mut out), if has_out => match read.map_err(Error::from)? {
                    0 => has_out = false,
                    length => output.stdout(&out[..length]).await,
                },
                read = stderr.read(&mut err), if has_err => match read.map_err(Error::from)? {
                    0 => has_err = false,
                    length => output.stderr(&err[..length]).await,
                },
            }
        }
        let status = status.await.map_err(std::io::Error::other).flatten().map_err(Error::from)?;
        if host.stop.is_cancelled() && !status.success() {
            let why = format!(
                "`{name}` was stopped with its source. It may have taken effect; check before you repeat it."
            );
            return Err(Failure::new(Exit::Unreachable, why));
        }
        if status.success() {
            return Ok(());
        }
        // A program has no 401 with which to say that its secret has run out.
        program.settings.env_secrets.doubt();
        let code = status.code().unwrap_or(-1);
        Err(Failure::new(Exit::Failed, format!("`{name}` failed with exit status {code}.")))
    }
}

async fn start(program: &Arc<Program>, filled: &Filled) -> Result<Child> {
    let secrets = &program.settings.env_secrets;
    secrets.fetch().await?;
    // Not in the call's own values, where a placeholder would draw the secret out.
    let piece = |(text, is_configured): &(String, bool)| {
        if *is_configured { secrets.current(text) } else { text.clone() }
    };
    let env =
        filled.env.iter().map(|(name, pieces)| (name.clone(), pieces.iter().map(piece).collect()));
    let cwd = program.settings.cwd.clone();
    let invocation = Invocation { command: filled.words.clone(), env: env.collect(), cwd };
    let program = program.clone();
    let mut command = blocking::run(move || {
        check_outside_views(&program)?;
        if !invocation.cwd.is_dir() {
            return Err(Error::io("its `cwd` is no folder"));
        }
        Ok(command(Role::Command, &invocation, &program.host.environment, program.launch.as_ref())?)
    })
    .await?;
    Ok(command.stderr(Stdio::piped()).spawn()?)
}

/// Agents write in views, so no code may come from one.
fn check_outside_views(program: &Program) -> Result<()> {
    let settings = &program.settings;
    let fixed = settings.words.iter().filter_map(|word| match &word[..] {
        [Piece::Text(text)] => Some(text.as_str()),
        _ => None,
    });
    let paths = fixed.chain([&*settings.program, "."]).map(|word| settings.cwd.join(word));
    match paths.into_iter().any(|path| is_in_view(&path)) {
        true => Err(Error::denied(
            "it, its `cwd` or one of its words lies in a view, where an agent can write",
        )),
        false => Ok(()),
    }
}
