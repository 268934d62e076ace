//! One try at a task: `ctxfs run` again, in a process of its own, with its output held back.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{self, Child, Command};
use std::time::Instant;

use rustix::process::{
    Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal,
};

use super::folder::Task;
use super::journal::Journal;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::run::new_name;
use ctxfs_core::wording::printable;
use ctxfs_sandbox::signals::block_only;

pub struct Attempt {
    pub run: String,
    pub began: Instant,
    process: Child,
    /// The run reads it through `/proc`, as the task's own file may have changed by now.
    _task: File,
    stdout: File,
    stderr: File,
}

impl Attempt {
    /// `words` are those of `ctxfs run`. `scratch` takes the output, which has no name there.
    pub fn start(
        task: &Task,
        words: &[OsString],
        journal: &Journal,
        scratch: &Path,
    ) -> Result<Self> {
        let unnamed = || tempfile::tempfile_in(scratch);
        let (mut copy, stdout, stderr) = (unnamed()?, unnamed()?, unnamed()?);
        copy.write_all(&task.bytes)?;
        let run = new_name().to_string();
        let mut command = Command::new("/proc/self/exe");
        command.arg0("ctxfs").args(["run", "--batch-run", &run, "--task"]);
        command.arg(format!("/proc/{}/fd/{}", process::id(), copy.as_raw_fd())).args(words);
        command.stdin(journal.share()?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        // Ctrl-C is for the batch, which then knows why its runs end.
        command.process_group(0);
        let batch = getpid();
        // SAFETY: it makes system calls only, and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                block_only(&[]);
                set_parent_process_death_signal(Some(Signal::TERM))?;
                if getppid() == Some(batch) { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
            })
        };
        let process = command.spawn().context(|| "cannot start a run")?;
        Ok(Self { run, began: Instant::now(), process, _task: copy, stdout, stderr })
    }

    pub fn stop(&self) {
        _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
    }

    /// As a shell reports it, once it has ended.
    pub fn exit(&mut self) -> Result<Option<i32>> {
        let status = self.process.try_wait()?;
        Ok(status.map(|it| it.code().unwrap_or(128 + it.signal().unwrap_or_default())))
    }

    /// Each stream goes to its like, in one piece under `heading`.
    pub fn print(&self, heading: &str) -> Result<()> {
        pass_on(&self.stdout, heading, io::stdout().lock())?;
        pass_on(&self.stderr, heading, io::stderr().lock())
    }
}

fn pass_on(mut held: &File, heading: &str, mut to: impl Write + IsTerminal) -> Result<()> {
    if held.metadata()?.len() == 0 {
        return Ok(());
    }
    held.rewind()?;
    writeln!(to, "==> {heading} <==")?;
    let is_terminal = to.is_terminal();
    let mut held = BufReader::new(held);
    let mut line = Vec::new();
    let mut is_line_open = false;
    while (&mut held).take(1 << 20).read_until(b'\n', &mut line)? > 0 {
        if is_terminal {
            to.write_all(printable(&String::from_utf8_lossy(&line)).as_bytes())?;
        } else {
            to.write_all(&line)?;
        }
        is_line_open = !line.ends_with(b"\n");
        line.clear();
    }
    if is_line_open {
        writeln!(to)?;
    }
    Ok(to.flush()?)
}
