//! Turns all that a call prints into frames, with the secrets masked.

use std::mem;

use super::history::Fingerprint;
use super::stdout::Stdout;
use ctxfs_core::secret::{Masker, Secrets};
use ctxfs_core::wording::is_unsafe;
use ctxfs_runner::frame::{self, Kind};

pub const CHUNK: usize = 64 << 10;
const MAX_SAID_BYTES: usize = 4 << 10;

/// [`Printer::stdout`] or [`Printer::stderr`]
pub type Print = fn(&mut Printer, &[u8]);

pub struct Printer {
    stdout: Stdout,
    stderr: Masker,
    pub stderr_is_terminal: bool,
    stderr_in_mid_line: bool,
    /// Whether the source said that there is more than it gave.
    pub is_partial: bool,
    /// The start of stderr, masked, since it was last taken.
    said: Vec<u8>,
    pub saved_masked_file: bool,
    /// Of the source's last HTTP answer.
    pub status: Option<u16>,
    /// Of stdout, as the caller gets it.
    pub fingerprint: Fingerprint,
    frames: Vec<u8>,
}

impl Printer {
    pub fn new(secrets: &Secrets) -> Self {
        Self {
            stdout: Stdout::new(secrets),
            stderr: secrets.masker(),
            stderr_is_terminal: false,
            stderr_in_mid_line: false,
            is_partial: false,
            said: Vec::new(),
            saved_masked_file: false,
            status: None,
            fingerprint: Fingerprint::default(),
            frames: Vec::new(),
        }
    }

    pub fn stdout(&mut self, bytes: &[u8]) {
        let masked = self.stdout.push(bytes);
        self.emit_stdout(&masked);
    }

    pub fn stderr(&mut self, bytes: &[u8]) {
        if let Some(last) = bytes.last() {
            self.stderr_in_mid_line = *last != b'\n';
        }
        let masked = self.stderr.push(bytes);
        self.emit_stderr(masked);
    }

    /// Puts whole lines on stderr, whatever came before.
    pub fn say(&mut self, message: &str) {
        if !message.is_empty() {
            let gap = if self.stderr_in_mid_line { "\n" } else { "" };
            self.stderr(format!("{gap}{}\n", message.trim_end_matches('\n')).as_bytes());
        }
    }

    /// What has gone to stderr since this was last asked, for a record.
    pub fn take_said(&mut self) -> Option<String> {
        let rest = self.stderr.finish();
        self.emit_stderr(rest);
        let said = mem::take(&mut self.said);
        let more = if said.len() == MAX_SAID_BYTES { " [...]\n" } else { "" };
        (!said.is_empty()).then(|| String::from_utf8_lossy(&said).replace('\0', "") + more)
    }

    pub fn end_stdout(&mut self) {
        let rest = self.stdout.finish();
        self.emit_stdout(&rest);
    }

    /// Whether stdout was binary and held a secret.
    pub fn is_withheld(&self) -> bool {
        self.stdout.is_withheld()
    }

    pub fn is_masked(&self) -> bool {
        self.stdout.is_masked() && !self.is_withheld() || self.saved_masked_file
    }

    /// Gives the last frames of the call.
    pub fn exit(mut self, code: u8) -> Vec<u8> {
        self.end_stdout();
        let rest = self.stderr.finish();
        self.emit_stderr(rest);
        frame::encode(&mut self.frames, Kind::Exit, code.to_string().as_bytes());
        self.frames
    }

    pub fn take_frames(&mut self) -> Vec<u8> {
        mem::take(&mut self.frames)
    }

    fn emit_stdout(&mut self, masked: &[u8]) {
        self.fingerprint.add(masked);
        self.emit(Kind::Stdout, masked);
    }

    fn emit_stderr(&mut self, mut masked: Vec<u8>) {
        self.said.extend(masked.iter().take(MAX_SAID_BYTES - self.said.len()));
        if self.stderr_is_terminal {
            let steers = |c| is_unsafe(c) && c != '\r';
            masked = String::from_utf8_lossy(&masked).replace(steers, "\u{fffd}").into_bytes();
        }
        self.emit(Kind::Stderr, &masked);
    }

    fn emit(&mut self, kind: Kind, bytes: &[u8]) {
        bytes.chunks(CHUNK).for_each(|chunk| frame::encode(&mut self.frames, kind, chunk));
    }
}
