//! The control socket's format: each message is one line of JSON, and each from the daemon is a
//! `Result`.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::requests::AnyRequest;
use ctxfs_core::error::{Error, Result};

const SOCKET: &str = "control.sock";
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Calls `work` with a path to the socket that is short, however long the data folder's is.
pub fn with_socket<T>(data_dir: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(data_dir)?;
    work(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd())))
}

/// The first message of a connection.
#[derive(Serialize, Deserialize)]
pub enum Opening {
    /// The one message that is the same in every release. Its reply is `()`, and the connection
    /// then ends when the daemon does.
    Stop,
    /// A daemon refuses that of any release but its own.
    Request(ThisRelease, Box<AnyRequest>),
}

impl Opening {
    pub(super) fn of(request: impl Into<AnyRequest>) -> Self {
        Self::Request(ThisRelease, Box::new(request.into()))
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
pub struct ThisRelease;

impl From<ThisRelease> for &'static str {
    fn from(_: ThisRelease) -> Self {
        RELEASE
    }
}

impl TryFrom<String> for ThisRelease {
    type Error = Error;

    fn try_from(release: String) -> Result<Self> {
        if release == RELEASE { Ok(Self) } else { Err(other_release()) }
    }
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message).map_err(io::Error::from)?;
    line.push(b'\n');
    Ok(line)
}

/// For a message that either side cannot read.
pub fn other_release() -> Error {
    Error::invalid(
        "the running daemon is from another release of ctxfs; run `ctxfs stop` and try again",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GetStatus;

    #[test]
    fn stop_and_its_reply_keep_their_form() {
        assert_eq!(encode(&Opening::Stop).unwrap(), b"\"Stop\"\n");
        assert_eq!(encode(&Result::<()>::Ok(())).unwrap(), b"{\"Ok\":null}\n");
    }

    #[test]
    fn a_request_of_another_release_cannot_be_read() {
        let line = String::from_utf8(encode(&Opening::of(GetStatus)).unwrap()).unwrap();
        assert!(serde_json::from_str::<Opening>(&line).is_ok());
        assert!(serde_json::from_str::<Opening>(&line.replace(RELEASE, "0.0.0")).is_err());
    }
}
