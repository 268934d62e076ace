//! The socket between a sandbox and its stages. A message is a length, JSON, and any descriptors.

use std::io::{self, Read, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::spec::Program;
use ctxfs_core::error::Result;
use ctxfs_core::os::descriptors;

/// The inner stage's first message. The command's streams come with it. Each later one is
/// the number of a signal for the command.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub program: Program,
    /// Its rows and columns.
    pub terminal: Option<(u16, u16)>,
    /// What the command writes in a granted folder may belong to the host's root.
    pub is_id_mapped: bool,
}

pub struct StageSocket(pub UnixStream);

impl StageSocket {
    pub fn send(&self, message: &impl Serialize, with: &[BorrowedFd]) -> Result<()> {
        let json = serde_json::to_vec(message).map_err(io::Error::from)?;
        descriptors::send(&self.0, with)?;
        Ok((&self.0).write_all(&[&json.len().to_ne_bytes()[..], &json].concat())?)
    }

    /// A stage's answer, unless it gives up.
    pub fn report_ready(&self, with: &[BorrowedFd]) -> Result<()> {
        self.send(&Result::<()>::Ok(()), with)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<(T, Vec<OwnedFd>)> {
        let passed = descriptors::receive(&self.0)?;
        let mut length = [0; size_of::<usize>()];
        (&self.0).read_exact(&mut length)?;
        let mut json = vec![0; usize::from_ne_bytes(length)];
        (&self.0).read_exact(&mut json)?;
        Ok((serde_json::from_slice(&json).map_err(io::Error::from)?, passed))
    }
}
