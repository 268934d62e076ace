//! Puts results before the config's `inspect` command. Whatever goes wrong withholds them.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::RwLock;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::inspection::{Inspection, MAX_MIB, Subject};
use ctxfs_config::Config;
use ctxfs_core::encoding::script_flaw;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::{brief, duration};

const MAX_READ_BYTES: u64 = 64 << 10;
const MAX_NOTE_BYTES: usize = 1000;
/// Well within what the kernel takes for one variable.
const MAX_SUBJECT_BYTES: usize = 32 << 10;

/// For the results of one view.
pub struct Inspector {
    pub config: Arc<RwLock<Arc<Config>>>,
    pub secrets: Secrets,
    pub agent: Arc<str>,
    pub run: Arc<str>,
    /// Takes the notes on resources. Whoever reads a file has no stderr to be told on.
    pub log: Box<dyn Fn(&str) + Send + Sync>,
}

impl Inspector {
    pub fn is_configured(&self) -> bool {
        self.config.read().inspects()
    }

    /// The command sees the result with its secrets masked.
    pub async fn inspect(&self, subject: Subject<'_>, stdout: &[u8], stderr: &[u8]) -> Inspection {
        if !self.is_configured() || stdout.is_empty() && stderr.is_empty() {
            return Inspection::Pass;
        }
        if stdout.len() + stderr.len() > MAX_MIB << 20 {
            return Inspection::too_large();
        }
        let inspection = self.run_command(subject, stdout, stderr).await.unwrap_or_else(|why| {
            Inspection::Withhold(format!("the inspect command {why}; tell the operator"))
        });
        if let (Subject::Resource(path), Inspection::Annotate(note)) = (subject, &inspection) {
            (self.log)(&format!("note on {}: {note}", path.escape_debug()));
        }
        inspection
    }

    /// The agent reads the error, so the details go to the daemon's log.
    async fn run_command(
        &self,
        subject: Subject<'_>,
        stdout: &[u8],
        stderr: &[u8],
    ) -> Result<Inspection, String> {
        let config = self.config.read().clone();
        let secrets = &self.secrets;
        let failed = |how: String, details: &str| {
            let details = brief(&secrets.mask(details), MAX_NOTE_BYTES);
            tracing::warn!("the inspect command {how}: {details}");
            how
        };
        let program = config.inspect_command();
        let program =
            program.ok_or_else(|| failed("cannot start".into(), "its path is unknown"))?;
        let input = [stdout, stderr].map(|bytes| secrets.mask_bytes(bytes));
        let (kind, name) = subject.kind_and_name();
        let name = secrets.mask(name).replace('\0', "");
        let mut command = Command::new(&program.command[0]);
        command.args(&program.command[1..]).current_dir(&program.cwd).envs([
            ("CTXFS_AGENT", &*self.agent),
            ("CTXFS_RUN", &self.run),
            ("CTXFS_KIND", kind),
            ("CTXFS_SUBJECT", &name[..name.floor_char_boundary(MAX_SUBJECT_BYTES)]),
            ("CTXFS_STDOUT_BYTES", &input[0].len().to_string()),
        ]);
        let process = Process::start(&mut command).map_err(|error| {
            let flaw = script_flaw(&program.cwd.join(&program.command[0]));
            failed("cannot start".into(), flaw.unwrap_or(&error.to_string()))
        })?;
        let limit = config.inspect_timeout();
        let (status, said, complaint) = tokio::time::timeout(limit, process.judge(&input))
            .await
            .map_err(|_| failed(format!("took over {}", duration(limit)), "see inspect_timeout"))?
            .map_err(|error| failed("failed".into(), &error.to_string()))?;
        let said = brief(&secrets.mask(&said), MAX_NOTE_BYTES);
        match (status.code(), said.is_empty()) {
            (Some(0), true) => Ok(Inspection::Pass),
            (Some(0), false) => Ok(Inspection::Annotate(said)),
            (Some(1), false) => Ok(Inspection::Withhold(said)),
            (Some(1), true) => {
                let why = "gave no reason".to_owned();
                let why = if complaint.is_empty() { why } else { failed(why, &complaint) };
                Ok(Inspection::Withhold(format!("the inspect command {why}")))
            }
            _ => Err(failed(format!("failed ({status})"), &complaint)),
        }
    }

    /// For a document that came from a server. Its error is inspected too.
    pub async fn inspect_document(&self, path: &Path, content: Result<Bytes>) -> Result<Bytes> {
        let name = path.to_string_lossy();
        let subject = Subject::Resource(&name);
        let inspection = match &content {
            Ok(bytes) => self.inspect(subject, bytes, b"").await,
            Err(error) => self.inspect(subject, b"", error.to_string().as_bytes()).await,
        };
        let Inspection::Withhold(why) = inspection else { return content };
        Err(Error::denied(format!("this resource was withheld: {why}")))
    }
}

/// Dropped before it has ended, it is killed with all that it started.
struct Process(Child);

impl Process {
    fn start(command: &mut Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.process_group(0).spawn().map(Self)
    }

    /// Gives its status, stdout and stderr.
    async fn judge(mut self, input: &[Vec<u8>]) -> io::Result<(ExitStatus, String, String)> {
        let Child { stdin, stdout, stderr, .. } = &mut self.0;
        let feed = async {
            let mut stdin = stdin.take().ok_or(io::ErrorKind::NotConnected)?;
            for part in input {
                match stdin.write_all(part).await {
                    // It may decide before it has read everything.
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                    written => written?,
                }
            }
            io::Result::Ok(())
        };
        let ((), said, complaint) =
            tokio::try_join!(feed, start_of(stdout.take()), start_of(stderr.take()))?;
        Ok((self.0.wait().await?, said, complaint))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Reads to the end, and keeps the start.
async fn start_of(stream: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut stream = stream.ok_or(io::ErrorKind::NotConnected)?;
    let mut start = Vec::new();
    (&mut stream).take(MAX_READ_BYTES).read_to_end(&mut start).await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}
