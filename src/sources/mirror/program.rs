//! Runs the user's own git or rclone, which never get to ask anything.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::process::Environment;
use ctxfs_config::{MirrorSettings, Variables};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::process_group::ProcessGroup;
use ctxfs_core::wording::{brief, duration};

/// For any one step. A transfer that stalls is given up much sooner, by the program itself.
const TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);
const MAX_COMPLAINT_BYTES: usize = 400;

pub struct Programs<'a> {
    pub variables: Variables,
    pub headers: &'a [(String, String)],
}

impl<'a> Programs<'a> {
    pub fn new(environment: &Environment, settings: &'a MirrorSettings) -> Self {
        let mut variables = environment.for_fetchers();
        variables.extend(settings.env.iter().cloned());
        Self { variables, headers: &settings.headers }
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.variables.insert(name.into(), value.into());
    }

    pub fn start(
        &self,
        program: &str,
        words: &[&str],
    ) -> Result<(tokio::process::Child, ProcessGroup)> {
        let mut command = Command::new(program);
        command.args(words).env_clear().envs(&self.variables).current_dir("/").process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn().map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => {
                Error::io(format!("{program} is not installed; install it"))
            }
            _ => Error::io(format!("cannot run {program}: {error}")),
        })?;
        let group = ProcessGroup::of(&child);
        Ok((child, group))
    }

    /// Gives what it printed, if it succeeds.
    pub async fn run(&self, program: &str, words: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let (mut child, mut group) = self.start(program, words)?;
        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                _ = stdin.write_all(input).await;
            }
        };
        let ended =
            tokio::time::timeout(TIMEOUT, async { tokio::join!(feed, child.wait_with_output()).1 });
        let late = |_| Error::io(format!("{program} took over {}", duration(TIMEOUT)));
        let output = ended.await.map_err(late)??;
        group.release();
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let last = &said[said.ceil_char_boundary(said.len().saturating_sub(MAX_COMPLAINT_BYTES))..];
        let whole = last
            .split_once('\n')
            .filter(|(_, rest)| last.len() < said.len() && !rest.trim().is_empty());
        Err(Error::io(format!(
            "{program} failed: {}",
            brief(whole.map_or(last, |it| it.1), MAX_COMPLAINT_BYTES)
        )))
    }
}
