//! What a source's servers wrote on stderr: masked, made printable, and kept within bounds.

use std::collections::VecDeque;
use std::fmt::Write as _;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::pace::Pace;
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::printable;

/// A log that has grown past this replaces the one before it.
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_LINE_BYTES: usize = 1000;
const QUOTED_LINES: usize = 12;
const CHUNK_BYTES: usize = 16 << 10;

/// The last lines of one process. An error quotes these, and so nothing of another agent's.
pub type Tail = Arc<Mutex<VecDeque<String>>>;

#[derive(Clone)]
pub struct Log {
    path: PathBuf,
}

/// It holds each source's cached lists too.
pub fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join("mcp")
}

impl Log {
    pub fn of(source: &str, data_dir: &Path) -> Self {
        Self { path: folder(data_dir).join(format!("{source}.log")) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn last_lines(&self, count: usize) -> Vec<String> {
        let files = [self.older(), self.path.clone()];
        let text: String = files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect();
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(count)..].iter().map(|line| printable(line)).collect()
    }

    /// Blocks until `stderr` ends.
    pub(super) fn drain(&self, pid: u32, mut stderr: impl Read, secrets: &Secrets, tail: &Tail) {
        let mut masker = secrets.masker();
        let mut lines = Lines::default();
        let mut pace = Pace::new();
        let mut chunk = vec![0; CHUNK_BYTES];
        let keep = |lines: Vec<String>| {
            self.append(pid, &lines);
            let mut tail = tail.lock();
            tail.extend(lines);
            let excess = tail.len().saturating_sub(QUOTED_LINES);
            tail.drain(..excess);
        };
        loop {
            match stderr.read(&mut chunk) {
                Ok(count @ 1..) => {
                    keep(lines.push(&masker.push(&chunk[..count])));
                    pace.note(count, false);
                    std::thread::sleep(pace.delay());
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return keep(lines.push(&[masker.finish(), b"\n".into()].concat())),
            }
        }
    }

    /// A full disk must not stop the server, so a failure loses the lines and no more.
    pub(super) fn append(&self, pid: u32, lines: &[String]) {
        let stamp = format!("{:.0} [{pid}]", Timestamp::now());
        let mut text = String::new();
        for line in lines {
            writeln!(text, "{stamp} {line}").ok();
        }
        if !text.is_empty() {
            self.open().and_then(|mut file| file.write_all(text.as_bytes())).ok();
        }
    }

    fn open(&self) -> io::Result<File> {
        match (self.path.metadata(), self.path.parent()) {
            (Ok(log), _) if log.len() > MAX_FILE_BYTES => fs::rename(&self.path, self.older())?,
            (Err(_), Some(folder)) => {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?
            }
            _ => {}
        }
        File::options().append(true).create(true).mode(0o600).open(&self.path)
    }

    fn older(&self) -> PathBuf {
        self.path.with_extension("log.old")
    }
}

/// Cuts a stream into lines that are short and not blank.
#[derive(Default)]
struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let capacity = MAX_LINE_BYTES - self.unfinished.len();
            self.unfinished.extend(&piece[..piece.len().min(capacity)]);
            if piece.ends_with(b"\n") {
                let line = printable(String::from_utf8_lossy(&self.unfinished).trim_end());
                lines.extend((!line.is_empty()).then_some(line));
                self.unfinished.clear();
            }
        }
        lines
    }
}
