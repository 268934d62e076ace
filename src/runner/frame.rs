//! The channel's format: `KIND LENGTH\n`, then that many bytes.

use std::io::{self, BufRead, ErrorKind, Read};

pub const MAX_HEADER: u64 = 32;
pub const MAX_PAYLOAD: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    // From the caller: the request.
    Action,
    Arg,
    Tty,
    Go,
    // From the caller: the answer to `File`.
    Data,
    End,
    Error,
    // From the daemon.
    Stdout,
    Stderr,
    File,
    Exit,
}

/// In the order of the variants.
pub(super) const KINDS: [(Kind, &str); 11] = [
    (Kind::Action, "action"),
    (Kind::Arg, "arg"),
    (Kind::Tty, "tty"),
    (Kind::Go, "go"),
    (Kind::Data, "data"),
    (Kind::End, "end"),
    (Kind::Error, "error"),
    (Kind::Stdout, "stdout"),
    (Kind::Stderr, "stderr"),
    (Kind::File, "file"),
    (Kind::Exit, "exit"),
];

impl Kind {
    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    pub fn out_of_place(self) -> io::Error {
        malformed(format!("a frame of kind `{}` is out of place", self.name()))
    }
}

/// Appends one frame to `buffer`, so that several can leave in one write.
pub fn encode(buffer: &mut Vec<u8>, kind: Kind, payload: &[u8]) {
    buffer.extend_from_slice(format!("{} {}\n", kind.name(), payload.len()).as_bytes());
    buffer.extend_from_slice(payload);
}

/// Gives the kind and the payload's length. `line` includes its newline.
pub fn parse_header(line: &[u8]) -> io::Result<(Kind, usize)> {
    if !line.ends_with(b"\n") && (line.len() as u64) < MAX_HEADER {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let parsed = str::from_utf8(line).ok().and_then(|line| {
        let (name, length) = line.strip_suffix('\n')?.split_once(' ')?;
        let (kind, _) = KINDS.iter().find(|(_, known)| *known == name)?;
        Some((*kind, length.parse().ok().filter(|_| !length.starts_with('+'))?))
    });
    match parsed {
        Some(header @ (_, ..=MAX_PAYLOAD)) => Ok(header),
        Some(_) => Err(malformed(format!("a frame holds at most {MAX_PAYLOAD} bytes"))),
        None => Err(malformed(format!("`{}` is not `KIND LENGTH`", line.escape_ascii()))),
    }
}

pub fn read(reader: &mut impl BufRead) -> io::Result<(Kind, Vec<u8>)> {
    let mut line = Vec::new();
    reader.take(MAX_HEADER).read_until(b'\n', &mut line)?;
    let (kind, length) = parse_header(&line)?;
    let mut payload = vec![0; length];
    reader.read_exact(&mut payload)?;
    Ok((kind, payload))
}

pub fn malformed(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}
