//! A command in a world that holds only what was granted.
//!
//! [`Sandbox::spawn`] runs this program again as the `outer` stage, which mounts the view and the
//! granted folders in a namespace of its own and becomes bubblewrap. That builds the root and runs
//! this program once more as the `inner` stage: process 1, which starts the command. Both stages
//! have a socket to the [`Sandbox`] as their stdin. When it closes, everything inside ends.

mod bubblewrap;
mod identity;
mod inner;
pub mod lines;
mod outer;
mod overlay;
mod seccomp;
mod spec;
mod stage_socket;
mod staging;
mod system;
mod tracer;
pub mod trial;
mod watch;

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command, ExitCode, ExitStatus};

use rustix::fs::Mode;
use rustix::process::Signal;

pub use self::bubblewrap::find as find_bubblewrap;
pub use self::identity::Identity;
pub(crate) use self::overlay::UPPER;
pub use self::seccomp::allow_only_computing;
pub use self::spec::{Access, HOME, Spec};
pub(crate) use self::spec::{Bind, Layout, Program, VIEW, WORKSPACE};
use self::stage_socket::{Launch, StageSocket};
use self::watch::Watch;
use ctxfs_core::error::{Context, Error, Result};

const CANNOT_CONFINE: &str = "cannot confine the command";
const CANNOT_WATCH: &str = "another supervisor already watches this process's system calls, as \
    WSL's mirrored networking and some container managers do, and Linux allows only one";

const PIPE_FILESYSTEM: u64 = 0x5049_5045;

/// The command's stdin, stdout and stderr. It can open a pipe again from either end, so give it
/// only pipes that were made for it.
pub enum Stdio {
    Pipes([OwnedFd; 3]),
    /// A terminal of the sandbox's own, whose other end is [`Sandbox::terminal`].
    Terminal {
        rows: u16,
        columns: u16,
        stderr: Option<OwnedFd>,
    },
}

/// Dropping it kills all that is inside. Its descriptor becomes readable when the command has ended.
pub struct Sandbox {
    process: Child,
    socket: StageSocket,
    pub terminal: Option<OwnedFd>,
    /// Listens on [`Program::proxy_port`] of the sandbox's loopback.
    pub proxy: Option<TcpListener>,
    /// A byte on it sends SIGTERM to every process inside, and kills them after the grace.
    pub brake: Option<OwnedFd>,
    watch: Option<Watch>,
}

impl Sandbox {
    /// Starts the first stage, which then waits for [`Self::start`].
    pub fn spawn() -> Result<Self> {
        Self::spawn_stage(outer::NAME)
    }

    fn spawn_stage(name: &str) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        // The terminal's signals are for the command, and would only kill bubblewrap.
        let mut command = Command::new("/proc/self/exe");
        if name == outer::NAME && has_one_thread() {
            // Loading this program again takes longer than the stage's work does.
            // SAFETY: with one thread, the child may do whatever its parent could. It never returns,
            // so nothing uses the descriptors that it closes, which also lets `spawn` return.
            unsafe {
                command.pre_exec(|| {
                    checked(libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0))?;
                    stage(outer::NAME.as_ref());
                    libc::_exit(1)
                })
            };
        }
        let process = command
            .arg0("ctxfs")
            .arg(name)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(process::Stdio::null())
            .stderr(process::Stdio::piped())
            .spawn()
            .context(|| "cannot start the sandbox")?;
        Ok(Self {
            process,
            socket: StageSocket(ours),
            terminal: None,
            proxy: None,
            brake: None,
            watch: None,
        })
    }

    /// `serve` gets the FUSE connection of [`VIEW`], and must have it answered.
    pub fn start(
        &mut self,
        spec: Spec,
        stdio: Stdio,
        serve: impl FnOnce(OwnedFd) -> Result<()>,
    ) -> Result<()> {
        let Spec { layout, program } = spec;
        let device = self.ask(&layout, &[]).context(|| CANNOT_CONFINE)?.pop();
        serve(device.ok_or_else(|| Error::io("the sandbox gave no connection for its view"))?)?;
        self.launch(&layout, program, stdio).context(|| CANNOT_CONFINE)
    }

    /// For a layout without a view, whose programs nobody judges. Says whether they could be watched.
    pub fn start_bare(&mut self, Spec { layout, program }: Spec, stdio: Stdio) -> Result<bool> {
        self.ask(&layout, &[])?;
        self.launch(&layout, program, stdio)?;
        let is_watched = self.watch.is_some();
        if is_watched {
            let questions = self.watch_programs()?;
            std::thread::spawn(move || {
                BufReader::new(&questions).lines().try_for_each(|line| {
                    line?;
                    (&questions).write_all(b"\n")
                })
            });
        }
        Ok(is_watched)
    }

    fn launch(&mut self, layout: &Layout, program: Program, stdio: Stdio) -> Result<()> {
        let (terminal, streams) = match stdio {
            Stdio::Pipes(streams) => (None, streams.into()),
            Stdio::Terminal { rows, columns, stderr } => {
                (Some((rows, columns)), Vec::from_iter(stderr))
            }
        };
        let is_borrowed = layout.identity.is_borrowed;
        // Another user could not open /dev/stdout. Only its holders can reach a pipe at all.
        for pipe in streams.iter().filter(|stream| is_borrowed && is_pipe(stream)) {
            rustix::fs::fchmod(pipe, Mode::from_raw_mode(0o666))?;
        }
        let is_id_mapped =
            is_borrowed && layout.binds.iter().any(|bind| bind.access != Access::Read);
        let proxy_port = program.proxy_port;
        let needs_watch = program.needs_watch;
        let launch = Launch { program, terminal, is_id_mapped };
        let streams: Vec<_> = streams.iter().map(AsFd::as_fd).collect();
        let mut passed = self.ask(&launch, &streams)?.into_iter();
        self.terminal = terminal.and_then(|_| passed.next());
        self.proxy = proxy_port.and_then(|_| passed.next()).map(TcpListener::from);
        self.brake = passed.next();
        self.watch = passed.next().zip(passed.next()).map(|(listener, tracer)| {
            Watch::new(listener, StageSocket(tracer.into()), &layout.identity, needs_watch)
        });
        Ok(())
    }

    /// No program starts before this. Gives the socket on which each is put to the daemon.
    pub fn watch_programs(&mut self) -> Result<UnixStream> {
        let (ours, daemons) = UnixStream::pair()?;
        match self.watch.take() {
            Some(watch) => watch.begin(ours)?,
            None => {
                let warning = "no program is recorded or banned";
                _ = writeln!(io::stderr(), "ctxfs: {warning}: {CANNOT_WATCH}.");
            }
        }
        Ok(daemons)
    }

    /// Sends it to the command's process group.
    pub fn signal(&self, signal: Signal) {
        // If nobody listens, the command has ended.
        let _ = self.socket.send(&signal.as_raw(), &[]);
    }

    pub fn kill(&self) {
        let _ = self.socket.0.shutdown(Shutdown::Write);
    }

    /// Returns once every process inside is gone, with the exit code as a shell reports it.
    pub fn wait(&mut self) -> Result<u8> {
        Ok(exit_code(self.process.wait()?))
    }

    /// A stage answers with descriptors, or with why it gives up. Bubblewrap says that on stderr.
    fn ask(
        &mut self,
        question: &impl serde::Serialize,
        with: &[BorrowedFd],
    ) -> Result<Vec<OwnedFd>> {
        let answer = self.socket.send(question, with).and_then(|()| self.socket.receive());
        let failure: Option<Error> = match answer {
            Ok((Ok(()), passed)) => return Ok(passed),
            Ok((Err(error), _)) => Some(error),
            Err(_) => None,
        };
        self.kill();
        let mut said = String::new();
        if let Some(mut stderr) = self.process.stderr.take() {
            stderr.read_to_string(&mut said)?;
        }
        Err(failure.unwrap_or_else(|| bubblewrap::explain(said.trim())))
    }
}

impl AsFd for Sandbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.0.as_fd()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Process 1 may be waiting for its answer.
        self.watch = None;
        self.kill();
        let _ = self.process.wait();
    }
}

/// If `name`, the program's first argument, is a stage's, runs that stage.
pub fn stage(name: &OsStr) -> Option<ExitCode> {
    let main: fn(&StageSocket) -> Result<u8> = match name.to_str()? {
        outer::NAME => outer::main,
        inner::NAME => inner::main,
        lines::NAME => lines::main,
        trial::NAME => trial::main,
        _ => return None,
    };
    let socket = StageSocket(io::stdin().as_fd().try_clone_to_owned().ok()?.into());
    Some(main(&socket).map_or_else(
        |error| {
            eprintln!("{error}");
            if name != lines::NAME {
                _ = socket.send(&Result::<()>::Err(error), &[]);
            }
            ExitCode::FAILURE
        },
        ExitCode::from,
    ))
}

fn has_one_thread() -> bool {
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}

/// A named pipe is not one: it is a file of the host.
fn is_pipe(stream: &OwnedFd) -> bool {
    rustix::fs::fstatfs(stream)
        .is_ok_and(|filesystem| u64::try_from(filesystem.f_type) == Ok(PIPE_FILESYSTEM))
}

fn exit_code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)
}

/// No descriptor but the standard streams will outlast `exec`.
fn close_the_rest_on_exec() -> io::Result<()> {
    // SAFETY: it closes nothing in this process, and only marks what `exec` is to close.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
}

/// The outcome of a call into libc.
fn checked(returned: impl Into<i64>) -> io::Result<()> {
    if returned.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
