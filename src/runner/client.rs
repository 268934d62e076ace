//! The caller's half of a call: send the arguments, hand over files, copy out the answer.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::thread;
use std::time::Duration;

use super::frame::{self, Kind};

pub const UNREACHABLE: u8 = 4;
const FAILED: u8 = 1;
/// What a shell reports for a program that SIGPIPE ended.
const PIPE_CLOSED: u8 = 141;

/// The kernel faults in a whole buffer for each FUSE read. Large payloads bypass this one.
const READ_BUFFER: usize = 8 << 10;
const FILE_CHUNK: usize = 64 << 10;
/// The one action whose plain argument is a file.
const SEE: &str = "tools/ctx/see";

/// Runs `action`, a path relative to the mount's root, on this process's standard streams.
/// Gives the exit code.
pub fn call(channel: impl Read + Write, action: &str, args: &[OsString]) -> u8 {
    converse(channel, action, args).unwrap_or_else(|error| {
        let reason = match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::NotConnected | ErrorKind::ConnectionAborted => {
                "the daemon went away".to_owned()
            }
            _ => error.to_string(),
        };
        complain(&format!(
            "{action}: no answer: {reason}. The call may have taken effect; \
             check the history before you repeat it."
        ));
        UNREACHABLE
    })
}

pub fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "ctxfs: {message}");
}

fn converse(mut channel: impl Read + Write, action: &str, args: &[OsString]) -> io::Result<u8> {
    // A daemon that stops reading has said why, so a failed write gives way to its answer.
    let mut sent = channel.write_all(&request(action, args));
    let mut channel = BufReader::with_capacity(READ_BUFFER, channel);
    loop {
        let (kind, payload) = match frame::read(&mut channel) {
            Ok(frame) => frame,
            Err(error) => return sent.and(Err(error)),
        };
        match kind {
            Kind::Stdout => match print(io::stdout().as_fd(), &payload) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(PIPE_CLOSED),
                Err(error) => {
                    complain(&format!("{action} ran, but its output cannot be written: {error}"));
                    return Ok(FAILED);
                }
            },
            // A closed stderr is no reason to give up a call.
            Kind::Stderr => drop(print(io::stderr().as_fd(), &payload)),
            Kind::File => {
                let is_named =
                    is_offered(&payload, args) || (action == SEE && is_argument(&payload, args));
                sent = hand_over(channel.get_mut(), &payload, is_named);
            }
            Kind::Exit => {
                let code = str::from_utf8(&payload).ok().and_then(|code| code.parse().ok());
                return code.ok_or_else(|| frame::malformed("a bad exit code".to_owned()));
            }
            other => return Err(other.out_of_place()),
        }
    }
}

fn request(action: &str, args: &[OsString]) -> Vec<u8> {
    let mut frames = Vec::new();
    frame::encode(&mut frames, Kind::Action, action.as_bytes());
    for arg in args {
        frame::encode(&mut frames, Kind::Arg, arg.as_bytes());
    }
    if io::stderr().is_terminal() {
        frame::encode(&mut frames, Kind::Tty, b"");
    }
    frame::encode(&mut frames, Kind::Go, b"");
    frames
}

/// Writes past the line buffering of `std`, so that a stream's bytes show as they come.
fn print(to: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    let mut to = File::from(to.try_clone_to_owned()?);
    while !bytes.is_empty() {
        match patiently(|| to.write(bytes))? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => bytes = &bytes[written..],
        }
    }
    Ok(())
}

/// Some parents, such as Node, leave the standard streams non-blocking.
fn patiently(mut attempt: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                thread::sleep(Duration::from_millis(1));
            }
            outcome => return outcome,
        }
    }
}

/// Fails only when the channel does; trouble with the file is told to the daemon.
fn hand_over(channel: &mut impl Write, path: &[u8], is_named: bool) -> io::Result<()> {
    let mut send = |kind, payload: &[u8]| {
        let mut bytes = Vec::new();
        frame::encode(&mut bytes, kind, payload);
        channel.write_all(&bytes)
    };
    let mut file = match open(path, is_named) {
        Ok(file) => file,
        Err(error) => return send(Kind::Error, error.to_string().as_bytes()),
    };
    let mut chunk = vec![0; FILE_CHUNK];
    loop {
        match patiently(|| file.read(&mut chunk)) {
            Ok(0) => return send(Kind::End, b""),
            Ok(length) => send(Kind::Data, &chunk[..length])?,
            Err(error) => return send(Kind::Error, error.to_string().as_bytes()),
        }
    }
}

fn is_argument(path: &[u8], args: &[OsString]) -> bool {
    args.iter()
        .map(|arg| arg.as_bytes())
        .any(|arg| arg.strip_prefix(b"--file=").unwrap_or(arg) == path)
}

fn open(path: &[u8], is_named: bool) -> io::Result<Box<dyn Read>> {
    if !is_named {
        return Err(io::Error::other("the command line does not name this file"));
    }
    Ok(match path {
        b"-" => Box::new(io::stdin()),
        _ => Box::new(File::open(OsStr::from_bytes(path))?),
    })
}

/// Whether the arguments hold `--NAME-file PATH` or `--json -`, so that the daemon cannot read
/// any other file with the caller's rights.
fn is_offered(path: &[u8], args: &[OsString]) -> bool {
    let apart = args.windows(2).map(|pair| (pair[0].as_bytes(), pair[1].as_bytes()));
    let joined = args.iter().filter_map(|arg| {
        let mut halves = arg.as_bytes().splitn(2, |byte| *byte == b'=');
        halves.next().zip(halves.next())
    });
    apart.chain(joined).any(|(flag, value)| {
        let names_file = flag.starts_with(b"--") && flag.ends_with(b"-file");
        let names_stdin = path == b"-" && matches!(flag, b"--json" | b"--ctx.json");
        value == path && (names_file || names_stdin)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_the_arguments_name_are_offered() {
        let args = ["--title", "a", "--body-file", "b", "--x-file=c=d", "--json", "-"];
        let args = args.map(OsString::from);
        for (path, offered) in [("a", false), ("b", true), ("c=d", true), ("-", true), ("e", false)]
        {
            assert_eq!(is_offered(path.as_bytes(), &args), offered, "{path}");
        }
        assert!(!is_offered(b"-", &args[..4]));
    }
}
