//! A call that the daemon makes for a caller, to read a file. It takes the same path as any.

use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::caller::Caller;
use super::serve::{Purpose, serve_for};
use ctxfs_core::action::Exit;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::brief;
use ctxfs_runner::frame::{self, Kind};

const MAX_MIB: u64 = 64;
const BUFFER_BYTES: usize = 64 << 10;
const MAX_REASON_BYTES: usize = 400;

/// Gives the call's output. Dropping the future cancels the call.
pub async fn fetch(
    caller: Arc<dyn Caller>,
    file: &str,
    action: &str,
    words: &[String],
) -> Result<Bytes> {
    let (mut channel, theirs) = tokio::io::duplex(BUFFER_BYTES);
    let call = tokio::spawn(serve_for(Purpose::Browsing(file.to_owned()), caller, theirs));
    let mut frames = Vec::new();
    frame::encode(&mut frames, Kind::Action, action.as_bytes());
    words.iter().for_each(|word| frame::encode(&mut frames, Kind::Arg, word.as_bytes()));
    frame::encode(&mut frames, Kind::Go, b"");
    channel.write_all(&frames).await?;

    frames.clear();
    if channel.take(MAX_MIB << 20).read_to_end(&mut frames).await? as u64 == MAX_MIB << 20 {
        return Err(Error::new(
            libc::EFBIG,
            format!("it is larger than {MAX_MIB} MiB; run {action} instead"),
        ));
    }
    let (exit, output, said) = unframe(&frames)?;
    let errno = match (exit, call.await.ok().flatten()) {
        (0, _) => return Ok(output.into()),
        (_, Some(404 | 410)) => return Err(Error::not_found()),
        (_, Some(401 | 403)) => libc::EPERM,
        _ if exit == Exit::BadArguments as u8 => libc::EINVAL,
        _ if exit == Exit::Refused as u8 => libc::EPERM,
        _ if exit == Exit::Withheld as u8 => libc::EACCES,
        _ => libc::EIO,
    };
    Err(Error::new(errno, brief(&String::from_utf8_lossy(&said), MAX_REASON_BYTES)))
}

/// A whole call's exit code, stdout and stderr.
pub fn unframe(mut frames: &[u8]) -> Result<(u8, Vec<u8>, Vec<u8>)> {
    let mut output = Vec::new();
    let mut said = Vec::new();
    loop {
        match frame::read(&mut frames)? {
            (Kind::Stdout, bytes) => output.extend(bytes),
            (Kind::Stderr, bytes) => said.extend(bytes),
            (_, code) => {
                return Ok((
                    String::from_utf8_lossy(&code).parse().unwrap_or(u8::MAX),
                    output,
                    said,
                ));
            }
        }
    }
}
