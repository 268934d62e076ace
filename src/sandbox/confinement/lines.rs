//! A sandbox's command that runs one line of bash after another, each in a shell of its own.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::process::{
    DumpableBehavior, Pid, PidfdFlags, Signal, getpid, kill_process, kill_process_group,
    pidfd_open, set_child_subreaper, set_dumpable_behavior, setsid,
};
use serde::{Deserialize, Serialize};

use super::exit_code;
use super::stage_socket::StageSocket;
use crate::signals::readable;
use ctxfs_core::error::{Context, Error, Result};

pub const NAME: &str = "sandbox-line-stage";

/// Above the descriptors that scripts choose for themselves.
const FIRST_OWN_DESCRIPTOR: i32 = 240;

#[derive(Serialize, Deserialize)]
enum Instruction {
    /// Its stdin, stdout and stderr come with it.
    Run {
        line: String,
        folder: Option<OsString>,
    },
    Kill,
}

#[derive(Serialize, Deserialize)]
pub struct LineResult {
    /// An error says why the line did not run.
    pub exit: Result<u8>,
    /// Where the next line is to start.
    pub folder: Option<OsString>,
}

/// The outside's end. It becomes readable when a line has ended.
pub struct Lines(StageSocket);

/// The command that runs one line.
pub fn bash(line: &str) -> Vec<OsString> {
    ["/bin/bash", "-c", "--", line, "bash"].map(OsString::from).into()
}

impl Lines {
    pub fn command() -> Vec<OsString> {
        vec!["/proc/self/exe".into(), NAME.into()]
    }

    /// Also gives the stdin for [`Self::command`].
    pub fn new() -> Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((Self(StageSocket(ours)), theirs.into()))
    }

    pub fn run(&self, line: &str, folder: Option<OsString>, streams: [OwnedFd; 3]) -> Result<()> {
        let instruction = Instruction::Run { line: line.to_owned(), folder };
        self.0.send(&instruction, &streams.each_ref().map(AsFd::as_fd))
    }

    /// Ends the line and all that it has started.
    pub fn kill(&self) {
        _ = self.0.send(&Instruction::Kill, &[]);
    }

    pub fn done(&self) -> Result<LineResult> {
        Ok(self.0.receive()?.0)
    }

    /// The command then ends successfully.
    pub fn close(&self) {
        _ = self.0.0.shutdown(Shutdown::Write);
    }
}

impl AsFd for Lines {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}

pub(super) fn main(socket: &StageSocket) -> Result<u8> {
    // The lines are the same user, and must not answer in this process's name.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    while let Ok((instruction, streams)) = socket.receive() {
        let Instruction::Run { line, folder } = instruction else { continue };
        let done = match &folder {
            // In any other folder, the line could do harm.
            Some(gone) if rustix::fs::access(&**gone, rustix::fs::Access::EXEC_OK).is_err() => {
                let gone = gone.display();
                let first = std::env::current_dir()?;
                let why = format!("{gone} is gone; the next starts in {}", first.display());
                LineResult { exit: Err(Error::io(why)), folder: None }
            }
            _ => run(socket, &line, folder.clone(), streams)
                .unwrap_or_else(|error| LineResult { exit: Err(error), folder }),
        };
        socket.send(&done, &[])?;
    }
    Ok(0)
}

fn run(
    socket: &StageSocket,
    line: &str,
    folder: Option<OsString>,
    streams: Vec<OwnedFd>,
) -> Result<LineResult> {
    let mut prelude = inherited_file()?;
    let last_folder = inherited_file()?;
    let from = prelude.as_raw_fd();
    let to = last_folder.as_raw_fd();
    let trap = format!("{{ builtin pwd >&{to} || :; }} 2>/dev/null");
    prelude.write_all(format!("unset BASH_ENV; exec {from}<&-; trap '{trap}' EXIT").as_bytes())?;
    prelude.rewind()?;

    let [stdin, stdout, stderr] = streams.try_into().map_err(|_| Error::plain(libc::EBADF))?;
    let words = bash(line);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("BASH_ENV", format!("/proc/self/fd/{from}"));
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    if let Some(folder) = &folder {
        command.current_dir(folder).env("PWD", folder);
    }
    // As a subreaper, the shell stays the ancestor of all that it starts.
    let prepare = || -> io::Result<()> {
        setsid()?;
        Ok(set_child_subreaper(Some(getpid()))?)
    };
    // SAFETY: `prepare` only makes system calls, and this process has one thread.
    let shell = unsafe { command.pre_exec(prepare) }.spawn().context(|| "cannot start bash")?;
    drop(command);
    let exit = attend(socket, shell)?;

    let mut path = vec![0; libc::PATH_MAX as usize];
    let length = last_folder.read_at(&mut path, 0)?;
    path.truncate(length);
    let reported = (path.pop() == Some(b'\n')).then(|| OsString::from_vec(path));
    Ok(LineResult { exit: Ok(exit), folder: reported.or(folder) })
}

fn inherited_file() -> Result<File> {
    let file = memfd_create("ctxfs", MemfdFlags::CLOEXEC)?;
    let file = fcntl_dupfd_cloexec(file, FIRST_OWN_DESCRIPTOR)?;
    fcntl_setfd(&file, FdFlags::empty())?;
    Ok(file.into())
}

fn attend(socket: &StageSocket, mut shell: Child) -> Result<u8> {
    let pid = Pid::from_child(&shell);
    let ended = pidfd_open(pid, PidfdFlags::empty())?;
    // The only order that can come now is to kill, and `main` skips it.
    if let [false, _] = readable([ended.as_fd(), socket.0.as_fd()])? {
        kill_tree(pid);
    }
    Ok(exit_code(shell.wait()?))
}

/// The shell goes last: until then, orphans come to it and can be found.
fn kill_tree(shell: Pid) {
    _ = kill_process_group(shell, Signal::STOP);
    let mut tree = HashSet::from([shell]);
    loop {
        let known = tree.len();
        for (pid, parent) in processes() {
            if tree.contains(&parent) && tree.insert(pid) {
                _ = kill_process(pid, Signal::KILL);
            }
        }
        if tree.len() == known {
            break;
        }
    }
    _ = kill_process_group(shell, Signal::KILL);
}

/// Each with its parent.
fn processes() -> impl Iterator<Item = (Pid, Pid)> {
    let pid = |digits: &str| Pid::from_raw(digits.parse().ok()?);
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let own = pid(entry.file_name().to_str()?)?;
        let status = fs::read(entry.path().join("stat")).ok()?;
        let status = String::from_utf8_lossy(&status);
        Some((own, pid(status.rsplit_once(") ")?.1.split(' ').nth(1)?)?))
    })
}
