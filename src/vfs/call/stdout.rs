//! Keeps secrets out of a call's stdout: text is masked, and other bytes pass whole or not at all.

use std::mem;
use std::time::{Duration, Instant};

use ctxfs_core::secret::{Masker, Secrets, is_binary};

/// Binary output waits for its end, so that none of it is out if it must be withheld. Beyond
/// these it is a stream, which stops before a secret.
const MAX_HELD_BYTES: usize = 8 << 20;
const MAX_HELD_TIME: Duration = Duration::from_secs(1);
/// So much of the start decides whether it is binary.
const START_BYTES: usize = 8 << 10;

pub struct Stdout {
    masker: Masker,
    start: Vec<u8>,
    /// When it turned out to be binary.
    binary_since: Option<Instant>,
    held: Vec<u8>,
    is_flowing: bool,
}

impl Stdout {
    pub fn new(secrets: &Secrets) -> Self {
        Self {
            masker: secrets.masker(),
            start: Vec::new(),
            binary_since: None,
            held: Vec::new(),
            is_flowing: false,
        }
    }

    pub fn is_masked(&self) -> bool {
        self.masker.has_masked
    }

    pub fn is_withheld(&self) -> bool {
        self.is_masked() && self.binary_since.is_some()
    }

    /// Gives what may be passed on now.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let bytes_left = START_BYTES - self.start.len();
        self.start.extend_from_slice(&bytes[..bytes.len().min(bytes_left)]);
        if self.binary_since.is_none()
            && (bytes.iter().any(is_never_text) || bytes_left > 0 && is_binary(&self.start))
        {
            self.binary_since = Some(Instant::now());
        }
        let safe = self.masker.push(bytes);
        self.pass(safe)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.is_flowing = true;
        let rest = self.masker.finish();
        self.pass(rest)
    }

    fn pass(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        let Some(since) = self.binary_since else { return bytes };
        self.held.extend(bytes);
        if self.is_withheld() {
            self.held.clear();
        }
        self.is_flowing |= self.held.len() > MAX_HELD_BYTES || since.elapsed() > MAX_HELD_TIME;
        if self.is_flowing { mem::take(&mut self.held) } else { Vec::new() }
    }
}

fn is_never_text(byte: &u8) -> bool {
    matches!(byte, 0..=6 | 0xFE | 0xFF)
}
