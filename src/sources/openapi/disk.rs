//! Gets the files of a local description.

use std::path::Path;

use serde_json::Value;
use url::Url;

use super::bundle::Files;
use super::fetch::ADVICE;
use super::syntax::{self, MAX_BYTES, too_large};
use crate::file_state::FileState;
use ctxfs_config::{Input, Inputs};
use ctxfs_core::error::{Error, Result};

pub struct Disk<'a> {
    first: &'a Path,
    inputs: &'a Inputs,
    bytes_read: usize,
    pub file_states: Vec<FileState>,
}

impl<'a> Disk<'a> {
    pub fn new(first: &'a Path, inputs: &'a Inputs) -> Self {
        Self { first, inputs, bytes_read: 0, file_states: Vec::new() }
    }

    fn part(&mut self, url: &Url) -> Result<Value> {
        let path = url.to_file_path().ok().filter(|_| url.scheme() == "file").ok_or_else(|| {
            Error::denied("a local description fetches nothing; save that file beside it")
        })?;
        syntax::parse(&self.read(&path)?.bytes)
    }

    fn read(&mut self, path: &Path) -> Result<Input> {
        self.file_states.push(FileState::of(path));
        match self.inputs.read(path) {
            Ok(input) if input.bytes.len() <= MAX_BYTES => {
                self.bytes_read += input.bytes.len();
                Ok(input)
            }
            Err(error) if error.errno != libc::EFBIG => Err(error),
            _ => Err(too_large()),
        }
    }
}

impl Files for Disk<'_> {
    fn root(&mut self) -> Result<(Url, Value)> {
        let Input { bytes, real } = self.read(self.first).map_err(|error| {
            error.reworded(format!("{error}; {ADVICE}, which is relative to that file"))
        })?;
        let url = Url::from_file_path(real)
            .map_err(|()| Error::invalid(format!("not a usable path; {ADVICE}")))?;
        Ok((url, syntax::description(&bytes)?))
    }

    fn parts(&mut self, _home: &Url, urls: &[Url]) -> Result<Vec<Result<Value>>> {
        let within_limit = |url| match self.part(url) {
            _ if self.bytes_read > MAX_BYTES => Err(too_large()),
            part => Ok(part),
        };
        urls.iter().map(within_limit).collect()
    }
}
