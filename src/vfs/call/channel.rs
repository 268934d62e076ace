//! The daemon's end of a call's channel.

use std::io::{self, ErrorKind};
use std::pin::Pin;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::shares::Memory;
use ctxfs_runner::frame::{self, Kind};

/// For all of a call's arguments together, with the files that they name.
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_WORDS: usize = 10_000;

pub struct Invocation {
    pub action: String,
    pub words: Vec<Vec<u8>>,
    pub stderr_is_terminal: bool,
}

pub struct Channel {
    pub incoming: Incoming,
    pub outgoing: Outgoing,
}

impl Channel {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static, memory: Memory) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self {
            incoming: Incoming { reader: BufReader::new(Box::pin(reader)), received: 0, memory },
            outgoing: Outgoing { writer: Box::pin(writer), queued: Vec::new(), written: 0 },
        }
    }

    /// Asks the caller for a file. The inner error is the caller's reason for not giving it.
    pub async fn fetch(&mut self, path: &[u8]) -> io::Result<Result<Vec<u8>, String>> {
        self.ask_for(path).await?;
        let mut contents = Vec::new();
        loop {
            match self.incoming.file_piece().await? {
                Ok(Some(data)) => contents.extend(data),
                ending => return Ok(ending.map(|_| contents)),
            }
        }
    }

    pub async fn ask_for(&mut self, path: &[u8]) -> io::Result<()> {
        self.outgoing.queue(Kind::File, path);
        self.outgoing.flush().await
    }
}

pub struct Incoming {
    reader: BufReader<Pin<Box<dyn AsyncRead + Send>>>,
    /// How many bytes of the request are in memory.
    pub received: usize,
    /// What the call holds until it ends.
    pub memory: Memory,
}

impl Incoming {
    pub async fn invocation(&mut self) -> io::Result<Invocation> {
        let action = match self.frame().await? {
            (Kind::Action, path) => String::from_utf8_lossy(&path).into_owned(),
            (other, _) => return Err(other.out_of_place()),
        };
        let mut invocation = Invocation { action, words: Vec::new(), stderr_is_terminal: false };
        while invocation.words.len() <= MAX_WORDS {
            match self.frame().await? {
                (Kind::Arg, word) => invocation.words.push(word),
                (Kind::Tty, _) => invocation.stderr_is_terminal = true,
                (Kind::Go, _) => return Ok(invocation),
                (other, _) => return Err(other.out_of_place()),
            }
        }
        Err(frame::malformed(format!("a call takes at most {MAX_WORDS} words; use `--json -`")))
    }

    /// A piece of a file that is not kept in memory, and so does not count towards the limit.
    pub async fn upload_piece(&mut self) -> io::Result<Result<Option<Vec<u8>>, String>> {
        let received = std::mem::take(&mut self.received);
        let piece = self.file_piece().await;
        self.memory.shrink(std::mem::replace(&mut self.received, received));
        piece
    }

    /// `None` at the file's end.
    async fn file_piece(&mut self) -> io::Result<Result<Option<Vec<u8>>, String>> {
        match self.frame().await? {
            (Kind::Data, data) => Ok(Ok(Some(data))),
            (Kind::End, _) => Ok(Ok(None)),
            (Kind::Error, why) => Ok(Err(String::from_utf8_lossy(&why).into_owned())),
            (other, _) => Err(other.out_of_place()),
        }
    }

    /// Returns when the caller has closed its end.
    pub async fn closed(&mut self) {
        let _ = tokio::io::copy_buf(&mut self.reader, &mut tokio::io::sink()).await;
    }

    async fn frame(&mut self) -> io::Result<(Kind, Vec<u8>)> {
        let mut line = Vec::new();
        (&mut self.reader).take(frame::MAX_HEADER).read_until(b'\n', &mut line).await?;
        let (kind, length) = frame::parse_header(&line)?;
        self.received += line.len() + length;
        if self.received > MAX_REQUEST_BYTES {
            let limit = MAX_REQUEST_BYTES >> 20;
            return Err(frame::malformed(format!("arguments and their files exceed {limit} MiB")));
        }
        self.memory.grow(line.len() + length).map_err(|why| io::Error::other(why.to_string()))?;
        let mut payload = vec![0; length];
        self.reader.read_exact(&mut payload).await?;
        Ok((kind, payload))
    }
}

/// Frames wait here until `flush`, so that a short answer reaches the caller in one read.
pub struct Outgoing {
    writer: Pin<Box<dyn AsyncWrite + Send>>,
    queued: Vec<u8>,
    written: usize,
}

impl Outgoing {
    pub fn queue(&mut self, kind: Kind, payload: &[u8]) {
        frame::encode(&mut self.queued, kind, payload);
    }

    pub fn queue_frames(&mut self, frames: &[u8]) {
        self.queued.extend_from_slice(frames);
    }

    /// Safe to cancel: the next flush carries on from the same byte.
    pub async fn flush(&mut self) -> io::Result<()> {
        while self.written < self.queued.len() {
            match self.writer.write(&self.queued[self.written..]).await? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => self.written += count,
            }
        }
        self.queued.clear();
        self.written = 0;
        self.writer.flush().await
    }
}
