//! The last stage, process 1 of the sandbox. It starts the command, passes signals on, and reaps.
//! When it returns, the kernel kills everything else inside.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::fs::{Mode, OFlags};
use rustix::process::{
    DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions, getpid, getrlimit,
    ioctl_tiocsctty, kill_process_group, set_dumpable_behavior, setrlimit, setsid, wait,
};
use rustix::termios::{self, InputModes, OptionalActions, Winsize};

use super::spec::Program;
use super::stage_socket::{Instruction, Launch, StageSocket};
use super::{CANNOT_WATCH, checked, close_the_rest_on_exec, exit_code, seccomp};
use crate::signals::{Signals, block_only, readable};
use ctxfs_core::encoding::script_flaw;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::wording::printable;

pub const NAME: &str = "sandbox-inner-stage";

/// As a shell reports these.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
const KILLED: u8 = 137;

pub fn main(socket: &StageSocket) -> Result<u8> {
    if getpid() != Pid::INIT {
        return Err(Error::invalid("this is a part of `ctxfs run`; use that"));
    }
    // The command is the same user, and must not reach this process's memory or socket.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    close_the_rest_on_exec()?;
    let (Launch { program, terminal, is_id_mapped }, mut streams) = socket.receive()?;
    seccomp::install(is_id_mapped)
        .context(|| "the kernel needs seccomp filters (CONFIG_SECCOMP_FILTER)")?;
    std::env::set_current_dir(&program.folder)
        .context(|| format!("cannot enter {}", program.folder.display()))?;

    let mut for_outside = Vec::new();
    // Kept open, or the outside would see the terminal end whenever the command closes it.
    let terminal = terminal.map(open_terminal).transpose().context(|| "cannot open a terminal")?;
    if let Some((outside, inside)) = &terminal {
        for_outside.push(outside.try_clone()?);
        while streams.len() < 3 {
            streams.insert(0, inside.try_clone()?);
        }
    }
    if let Some(port) = program.proxy_port {
        for_outside.push(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.into());
    }
    match seccomp::listen_for_programs().context(|| "cannot watch the programs that start")? {
        Some(listener) => for_outside.push(listener),
        None if program.needs_watch => {
            return Err(Error::io(format!("the agent's bans cannot be kept: {CANNOT_WATCH}"))
                .with_advice("Run ctxfs outside it, or remove `ban` and `on_ban`"));
        }
        None => {}
    }
    socket.report_ready(&for_outside.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    drop(for_outside);

    let children = Signals::catch(&[Signal::CHILD])?;
    let streams: [OwnedFd; 3] = streams.try_into().map_err(|_| Error::plain(libc::EBADF))?;
    let mut stderr = File::from(streams[2].try_clone()?);
    match spawn(&program, streams, terminal.is_some()) {
        Ok(command) => {
            drop(stderr);
            attend(command, socket, &children)
        }
        Err(error) => {
            let name =
                program.command.first().map(|name| name.to_string_lossy()).unwrap_or_default();
            let (code, advice) = match error.kind() {
                ErrorKind::NotFound => {
                    (NOT_FOUND, "; `sandbox.read` in the config can add its folder")
                }
                _ => (CANNOT_RUN, ""),
            };
            let why = script_flaw(Path::new(&*name))
                .map_or_else(|| format!("{}{advice}", Error::from(error)), str::to_owned);
            writeln!(stderr, "ctxfs: cannot run {} in the sandbox: {why}", printable(&name))?;
            Ok(code)
        }
    }
}

/// Its end for the outside, and its end for the command.
fn open_terminal((rows, columns): (u16, u16)) -> Result<(OwnedFd, OwnedFd)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let outside = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
    // SAFETY: the calls take an open descriptor, and the one returned has no other owner.
    let inside = unsafe {
        checked(libc::unlockpt(outside.as_raw_fd()))?;
        let inside = libc::ioctl(outside.as_raw_fd(), libc::TIOCGPTPEER, flags.bits());
        checked(inside)?;
        OwnedFd::from_raw_fd(inside)
    };
    let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(&inside, size)?;
    let mut settings = termios::tcgetattr(&inside)?;
    settings.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&inside, OptionalActions::Now, &settings)?;
    Ok((outside, inside))
}

fn spawn(
    program: &Program,
    [stdin, stdout, stderr]: [OwnedFd; 3],
    has_terminal: bool,
) -> io::Result<Pid> {
    let (name, arguments) = program.command.split_first().ok_or(ErrorKind::NotFound)?;
    let terminal = has_terminal.then(|| stdin.try_clone()).transpose()?;
    // The kernel counts the processes of this user namespace, and so this one too.
    let processes = program.processes.map(|processes| processes + 1);
    let limits = [(Resource::Nproc, processes), (Resource::Data, program.memory_bytes)];
    let mut command = Command::new(name);
    command.args(arguments).env_clear().envs(&program.variables);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let prepare = move || -> io::Result<()> {
        block_only(&[]);
        setsid()?;
        terminal.as_ref().map(ioctl_tiocsctty).transpose()?;
        for (resource, most) in limits {
            if let Some(most) = most {
                let most = Some(most.min(getrlimit(resource).maximum.unwrap_or(most)));
                setrlimit(resource, Rlimit { current: most, maximum: most })?;
            }
        }
        Ok(())
    };
    // SAFETY: `prepare` only makes system calls, and this process has one thread.
    unsafe { command.pre_exec(prepare) }.spawn().map(|child| Pid::from_child(&child))
}

fn attend(command: Pid, socket: &StageSocket, children: &Signals) -> Result<u8> {
    let mut is_stopping = false;
    let mut exit = KILLED;
    loop {
        let [has_instruction, has_ended_child] = readable([socket.0.as_fd(), children.as_fd()])?;
        if has_ended_child {
            children.take()?;
            while let Some(ended) = wait(WaitOptions::NOHANG).transpose() {
                // An error means that no process is left.
                let Ok((child, status)) = ended else { return Ok(exit) };
                if child == command {
                    exit = exit_code(ExitStatus::from_raw(status.as_raw()));
                    if !is_stopping {
                        return Ok(exit);
                    }
                }
            }
        }
        if has_instruction {
            match socket.receive() {
                Ok((Instruction::Signal(number), _)) => {
                    _ = Signal::from_named_raw(number).map(|it| kill_process_group(command, it));
                }
                Ok((Instruction::Stop, _)) => {
                    is_stopping = true;
                    // Group 1 stands for every other process of this namespace.
                    _ = [Signal::TERM, Signal::CONT].map(|it| kill_process_group(Pid::INIT, it));
                }
                Err(_) => return Ok(exit),
            }
        }
    }
}
