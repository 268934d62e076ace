//! Turns a document into Markdown in a process of its own, so that a file which crashes or
//! exhausts a parser costs only itself.

mod formats;
mod html;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitCode, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

pub(crate) use self::formats::Format;
use ctxfs_core::wording::brief;

/// The name under which the program acts as a converter.
pub const NAME: &str = "ctxfs-convert";

const MAX_INPUT_MIB: u64 = 256;
const MAX_TEXT_MIB: u64 = 32;
const MAX_MEMORY_MIB: u64 = 1024;
const MAX_PROCESSOR_SECONDS: u64 = 30;
/// For a slow disk or a busy machine.
const MAX_WAIT: Duration = Duration::from_secs(120);
const MAX_CAUSE_BYTES: usize = 300;
const NICENESS: i32 = 10;

/// Exit codes. With `REFUSED`, the output is the cause.
const REFUSED: i32 = 3;
const TIMED_OUT: i32 = 4;
const PANICKED: i32 = 101;

pub enum Failure {
    /// The same file would fail again.
    Permanent(String),
    Transient(String),
}

pub(crate) fn convert(format: Format, document: File) -> Result<Vec<u8>, Failure> {
    let passing =
        |error: io::Error| Failure::Transient(format!("the converter cannot run: {error}"));
    let mut command = Command::new("/proc/self/exe");
    command.arg0(NAME).arg(format.flag()).env_clear().env("RAYON_NUM_THREADS", "1");
    command.current_dir("/").stdin(document).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(passing)?;
    let mut output = Vec::new();
    let read =
        child.stdout.take().map(|pipe| pipe.take(MAX_TEXT_MIB << 20).read_to_end(&mut output));
    let status = child.wait().map_err(passing)?;
    read.transpose().map_err(passing)?;
    Err(Failure::Permanent(match (status.code(), status.signal()) {
        (Some(0), _) => return Ok(output),
        (Some(REFUSED), _) => brief(&String::from_utf8_lossy(&output), MAX_CAUSE_BYTES),
        (Some(PANICKED), _) => "it is damaged in a way that the converter cannot read".into(),
        (_, Some(libc::SIGXCPU)) => format!("converting it takes over {MAX_PROCESSOR_SECONDS} s"),
        (_, Some(libc::SIGABRT | libc::SIGSEGV)) => {
            format!("it is nested too deeply, or needs over {MAX_MEMORY_MIB} MiB to convert")
        }
        (Some(TIMED_OUT), _) => {
            return Err(Failure::Transient(format!("it was not converted within {MAX_WAIT:?}")));
        }
        _ => return Err(Failure::Transient(format!("the converter ended with {status}"))),
    }))
}

/// Converts stdin to stdout. `words` is the format's flag.
pub fn main(mut words: impl Iterator<Item = OsString>) -> ExitCode {
    let Some(format) = words.next().and_then(|flag| Format::from_flag(&flag)) else {
        return ExitCode::FAILURE;
    };
    let Ok(document) = confine().and_then(|()| read_input()) else { return ExitCode::FAILURE };
    let (output, code) = match document.and_then(|bytes| markdown(format, &bytes)) {
        Ok(text) => (text, ExitCode::SUCCESS),
        Err(cause) => (cause, ExitCode::from(REFUSED as u8)),
    };
    let mut stdout = io::stdout();
    let written = stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush());
    written.map_or(ExitCode::FAILURE, |()| code)
}

fn confine() -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    _ = std::fs::write("/proc/self/comm", NAME);
    _ = rustix::process::nice(NICENESS);
    for (resource, most) in [
        (Resource::Core, 0),
        (Resource::Data, MAX_MEMORY_MIB << 20),
        (Resource::Cpu, MAX_PROCESSOR_SECONDS),
    ] {
        let Rlimit { current, maximum } = getrlimit(resource);
        setrlimit(resource, Rlimit { current: Some(most.min(current.unwrap_or(most))), maximum })?;
    }
    let watchdog = || {
        thread::sleep(MAX_WAIT);
        process::exit(TIMED_OUT)
    };
    thread::Builder::new().spawn::<_, ()>(watchdog).map(drop)
}

fn read_input() -> io::Result<Result<Vec<u8>, String>> {
    let size = rustix::fs::fstat(io::stdin())?.st_size.cast_unsigned();
    if size > MAX_INPUT_MIB << 20 {
        return Ok(Err(format!("it is too large: over {MAX_INPUT_MIB} MiB")));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    io::stdin().read_to_end(&mut bytes)?;
    Ok(Ok(bytes))
}

fn markdown(format: Format, bytes: &[u8]) -> Result<String, String> {
    let text = format.to_markdown(bytes)?;
    if text.len() as u64 > MAX_TEXT_MIB << 20 {
        return Err(format!("its text is too large: over {MAX_TEXT_MIB} MiB"));
    }
    Ok(text)
}
