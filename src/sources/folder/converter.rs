//! Turns a document into Markdown in a process of its own, so that a file which crashes or
//! exhausts a parser, or takes it over, costs only itself.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{self, Command, ExitCode, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use ctxfs_config::{ConverterLaunch, ConverterProgram, FolderSettings};
use ctxfs_core::wording::{brief, duration};
pub use ctxfs_documents::Converted;
use ctxfs_documents::Format;

/// The name under which the program acts as a converter.
pub const NAME: &str = "ctxfs-convert";

const MAX_INPUT_MIB: u64 = 256;
pub const MAX_TEXT_BYTES: u64 = 32 << 20;
const MAX_MEMORY_MIB: u64 = 1024;
const MAX_PROCESSOR_SECONDS: u64 = 60;
/// For a slow disk or a busy machine.
const MAX_WAIT: Duration = Duration::from_secs(180);
const MAX_CAUSE_BYTES: usize = 300;
const NICENESS: i32 = 10;

/// Exit codes. With the first two, the output is the cause. With `PARTIAL`, its first line is.
const REFUSED: u8 = 3;
const HINDERED: u8 = 4;
const PARTIAL: u8 = 5;
const PANICKED: u8 = 101;

pub enum Failure {
    /// The same file would fail again.
    Permanent(String),
    Transient(String),
}

/// What gives a file its twin.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Converter<'a> {
    Own,
    Program(&'a ConverterProgram),
}

impl<'a> Converter<'a> {
    /// `path` is within the folder. The last pattern that matches decides.
    pub fn of(settings: &'a FolderSettings, path: &Path) -> Option<Self> {
        path.extension()?;
        match settings.convert.iter().rfind(|(pattern, _)| pattern.covers(path)) {
            Some((_, program)) => Some(Self::Program(program)),
            None => Format::of(path).map(|_| Self::Own),
        }
    }

    pub fn run(self, path: &Path, document: File, data_dir: &Path) -> Result<Converted, Failure> {
        let passing =
            |error: io::Error| Failure::Transient(format!("the converter cannot run: {error}"));
        let extension = path.extension().and_then(|it| it.to_str());
        let extension = extension.filter(|it| it.chars().all(char::is_alphanumeric));
        // Its own name could pass for a flag, or for more.
        let name = format!("document.{}", extension.unwrap_or("bin"));
        let mut command = Command::new("/proc/self/exe");
        command.env_clear().env("RAYON_NUM_THREADS", "1");
        match self {
            Self::Own => command.arg0(NAME).arg(name),
            Self::Program(program) => {
                let launch =
                    ConverterLaunch { program: program.clone(), name, data_dir: data_dir.into() };
                let launch = serde_json::to_string(&launch).map_err(|why| passing(why.into()))?;
                command
                    .arg0("ctxfs")
                    .arg(ConverterLaunch::STAGE)
                    .env(ConverterLaunch::VARIABLE, launch)
            }
        };
        command.current_dir("/").stdin(document).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(passing)?;
        let mut output = Vec::new();
        let read =
            child.stdout.take().map(|pipe| pipe.take(2 * MAX_TEXT_BYTES).read_to_end(&mut output));
        let status = child.wait().map_err(passing)?;
        read.transpose().map_err(passing)?;
        let output = String::from_utf8_lossy(&output);
        let cause = |text: &str| brief(text, MAX_CAUSE_BYTES);
        Err(Failure::Permanent(match (status.code().map(|code| code as u8), status.signal()) {
            (Some(0), _) => return Ok(output.into_owned().into()),
            (Some(PARTIAL), _) => {
                let (gap, text) = output.split_once('\n').unwrap_or_default();
                return Ok(Converted { text: text.to_owned(), gaps: vec![cause(gap)] });
            }
            (Some(REFUSED), _) => cause(&output),
            (Some(PANICKED), _) => "it is damaged in a way that the converter cannot read".into(),
            (_, Some(libc::SIGXCPU)) => {
                format!("converting it takes over {MAX_PROCESSOR_SECONDS} s")
            }
            (_, Some(libc::SIGABRT | libc::SIGSEGV)) => {
                format!("it is nested too deeply, or needs over {MAX_MEMORY_MIB} MiB to convert")
            }
            (Some(HINDERED), _) => return Err(Failure::Transient(cause(&output))),
            _ => return Err(Failure::Transient(format!("the converter ended with {status}"))),
        }))
    }
}

/// Converts stdin to stdout. `words` is a name with the document's extension. `confine` takes away
/// all that computing does not need.
pub fn main(mut words: impl Iterator<Item = OsString>, confine: fn()) -> ExitCode {
    let Some(format) = words.next().and_then(|name| Format::of(name.as_ref())) else {
        return ExitCode::FAILURE;
    };
    let Ok(document) = limit().and_then(|()| read_input()) else { return ExitCode::FAILURE };
    confine();
    report(document.and_then(|bytes| format.convert(&bytes)).map_err(Failure::Permanent))
}

/// For the start of any converter's process. It ends with the daemon, or after `most`.
pub fn begin(most: Duration) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    _ = std::fs::write("/proc/self/comm", NAME);
    _ = rustix::process::nice(NICENESS);
    let watchdog = move || {
        thread::sleep(most);
        report(Err(Failure::Transient(format!("it was not converted within {}", duration(most)))));
        process::exit(HINDERED.into())
    };
    thread::Builder::new().spawn::<_, ()>(watchdog).map(drop)
}

/// For its end.
pub fn report(outcome: Result<Converted, Failure>) -> ExitCode {
    let (output, code) = match outcome {
        Ok(Converted { text, .. }) if text.len() as u64 > MAX_TEXT_BYTES => {
            (format!("its text is too large: over {} MiB", MAX_TEXT_BYTES >> 20), REFUSED)
        }
        Ok(Converted { text, gaps }) if gaps.is_empty() => (text, 0),
        Ok(Converted { text, gaps }) => {
            (format!("{}\n{text}", gaps.join("; ").replace('\n', " ")), PARTIAL)
        }
        Err(Failure::Permanent(cause)) => (cause, REFUSED),
        Err(Failure::Transient(cause)) => (cause, HINDERED),
    };
    let mut stdout = io::stdout();
    let written = stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush());
    written.map_or(ExitCode::FAILURE, |()| code.into())
}

fn limit() -> io::Result<()> {
    for (resource, most) in [
        (Resource::Core, 0),
        (Resource::Data, MAX_MEMORY_MIB << 20),
        (Resource::Cpu, MAX_PROCESSOR_SECONDS),
    ] {
        let Rlimit { current, maximum } = getrlimit(resource);
        setrlimit(resource, Rlimit { current: Some(most.min(current.unwrap_or(most))), maximum })?;
    }
    begin(MAX_WAIT)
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
