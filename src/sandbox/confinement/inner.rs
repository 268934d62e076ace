//! The last stage, process 1 of the sandbox. It starts the command, passes signals on, and reaps.
//! When it returns, the kernel kills everything else inside.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::process::{
    DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions, getpid, getrlimit,
    ioctl_tiocsctty, kill_process, kill_process_group, set_dumpable_behavior, setrlimit, setsid,
    wait,
};
use rustix::termios::{self, InputModes, OptionalActions, Winsize};

use super::spec::Program;
use super::stage_socket::{Launch, StageSocket};
use super::tracer::Tracer;
use super::{CANNOT_WATCH, checked, close_the_rest_on_exec, exit_code, seccomp};
use crate::signals::{Signals, block_only, readable_by};
use ctxfs_core::encoding::script_flaw;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::run::GRACE;
use ctxfs_core::wording::printable;

pub const NAME: &str = "sandbox-inner-stage";

/// As a shell reports these.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
const KILLED: u8 = 137;
const CHANGES_AT_ONCE: usize = 64;

pub fn main(socket: &StageSocket) -> Result<u8> {
    if getpid() != Pid::INIT {
        return Err(Error::invalid("this is a part of `ctxfs run`; use that"));
    }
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
    let (brake, its_handle) = UnixStream::pair()?;
    for_outside.push(its_handle.into());
    let mut watch = None;
    match seccomp::listen_for_programs().context(|| "cannot watch the programs that start")? {
        Some(listener) => {
            let (ours, its) = UnixStream::pair()?;
            watch = Some(StageSocket(ours));
            for_outside.extend([listener, its.into()]);
        }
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
    let command = spawn(&program, streams, terminal.is_some())?;
    attend(command, socket, &children, Some(brake), watch)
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

/// It does not wait for the `execve`, which may need this process to answer the watch.
fn spawn(program: &Program, streams: [OwnedFd; 3], has_terminal: bool) -> Result<Pid> {
    // The command is the same user, and must not reach this process's memory or sockets.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // SAFETY: this process has one thread, so its child may do whatever it could.
    let child = unsafe { libc::fork() };
    checked(child)?;
    Ok(Pid::from_raw(child).unwrap_or_else(|| {
        let code = run(program, streams, has_terminal).unwrap_or(CANNOT_RUN);
        // SAFETY: it ends the child without running anything of the parent's.
        unsafe { libc::_exit(code.into()) }
    }))
}

/// Returns only if the command cannot be run, having said why.
fn run(program: &Program, streams: [OwnedFd; 3], has_terminal: bool) -> io::Result<u8> {
    let mut stderr = File::from(streams[2].try_clone()?);
    let Err(error) = become_command(program, streams, has_terminal);
    let name = program.command.first().map(|name| name.to_string_lossy()).unwrap_or_default();
    let (code, advice) = match error.kind() {
        ErrorKind::NotFound => (NOT_FOUND, "; `sandbox.read` in the config can add its folder"),
        _ => (CANNOT_RUN, ""),
    };
    let why = script_flaw(Path::new(&*name))
        .map_or_else(|| format!("{}{advice}", Error::from(error)), str::to_owned);
    writeln!(stderr, "ctxfs: cannot run {} in the sandbox: {why}", printable(&name))?;
    Ok(code)
}

fn become_command(
    program: &Program,
    [stdin, stdout, stderr]: [OwnedFd; 3],
    has_terminal: bool,
) -> io::Result<Infallible> {
    let (name, arguments) = program.command.split_first().ok_or(ErrorKind::NotFound)?;
    block_only(&[]);
    setsid()?;
    if has_terminal {
        ioctl_tiocsctty(&stdin)?;
    }
    let mut command = Command::new(name);
    command.args(arguments).env_clear().envs(&program.variables);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    // The kernel counts the processes of this user namespace, and so process 1 too.
    let processes = program.processes.map(|processes| processes + 1);
    let limits = [(Resource::Nproc, processes), (Resource::Data, program.memory_bytes)];
    let limit = move || -> io::Result<()> {
        for (resource, most) in limits {
            if let Some(most) = most {
                let most = Some(most.min(getrlimit(resource).maximum.unwrap_or(most)));
                setrlimit(resource, Rlimit { current: most, maximum: most })?;
            }
        }
        Ok(())
    };
    // SAFETY: `limit` only makes system calls. It comes last, as it may leave no memory to allocate.
    Err(unsafe { command.pre_exec(limit) }.exec())
}

/// A byte on `brake` stops the run. On `watch` come the orders for the tracer.
fn attend(
    command: Pid,
    socket: &StageSocket,
    children: &Signals,
    mut brake: Option<UnixStream>,
    mut watch: Option<StageSocket>,
) -> Result<u8> {
    let mut tracer = Tracer::default();
    let mut kill_at = None;
    let mut exit = KILLED;
    loop {
        let own = socket.0.as_fd();
        // One that has closed is replaced by the first, which always wins.
        let braking = brake.as_ref().map_or(own, AsFd::as_fd);
        let ordering = watch.as_ref().map_or(own, |watch| watch.0.as_fd());
        match readable_by(&[own, braking, ordering, children.as_fd()], kill_at)? {
            None => return Ok(exit),
            Some(0) => {
                let Ok((number, _)) = socket.receive() else { return Ok(exit) };
                _ = Signal::from_named_raw(number).map(|it| kill_process_group(command, it));
            }
            Some(1) => {
                if brake.take().is_some_and(|mut brake| brake.read_exact(&mut [0]).is_ok()) {
                    kill_at = Some(Instant::now() + GRACE);
                    // Group 1 stands for every other process of this namespace.
                    _ = [Signal::TERM, Signal::CONT].map(|it| kill_process_group(Pid::INIT, it));
                }
            }
            Some(2) => match watch.as_ref().map(StageSocket::receive) {
                Some(Ok((order, mut done))) => {
                    _ = done.pop().map(|it| tracer.obey(order, it.into()))
                }
                Some(Err(_)) => watch = None,
                None => {}
            },
            Some(_) => {
                children.take()?;
                for round in 1.. {
                    // An error means that no process is left.
                    let Ok(changed) = wait(WaitOptions::NOHANG) else { return Ok(exit) };
                    let Some((thread, status)) = changed else { break };
                    if status.stopped() {
                        tracer.resume(thread.as_raw_pid(), status.as_raw());
                    } else {
                        tracer.forget(thread.as_raw_pid());
                        if thread == command {
                            exit = exit_code(ExitStatus::from_raw(status.as_raw()));
                            if kill_at.is_none() {
                                return Ok(exit);
                            }
                        }
                    }
                    // A storm of them must not keep it from its sockets.
                    if round == CHANGES_AT_ONCE {
                        kill_process(getpid(), Signal::CHILD)?;
                        break;
                    }
                }
            }
        }
    }
}
