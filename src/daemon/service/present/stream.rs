//! One stream of a line's output: made safe, and cut to what a model can take.

use std::fmt::Write;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::clean::clean;
use super::outline::{self, Outline};
use ctxfs_core::media::{self, Binary};
use ctxfs_core::policy::OUTPUTS;
use ctxfs_core::record::hex;
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::count;
use ctxfs_vfs::view::View;

const BUDGET: Budget = Budget { lines: 200, bytes: 50 << 10 };
/// Stderr has this much, however long stdout is.
const LEAST_FOR_STDERR: Budget = Budget { lines: 100, bytes: 10 << 10 };

pub enum Stream {
    Text(String),
    Binary(Binary, Vec<u8>),
}

#[derive(Clone, Copy)]
struct Budget {
    lines: usize,
    bytes: usize,
}

impl Stream {
    pub fn new(raw: &[u8], secrets: &Secrets) -> Self {
        let masked = secrets.mask_bytes(raw);
        match media::binary(raw) {
            Some(kind) if masked == raw => Self::Binary(kind, masked),
            Some(kind) => Self::Text(format!("[withheld: {}, which holds a secret]\n", kind.name)),
            // Masked again, since cleaning can put a secret together.
            None => Self::Text(secrets.mask(&clean(&String::from_utf8_lossy(&masked)))),
        }
    }

    /// A few odd bytes must not hide an error message.
    pub fn of_errors(raw: &[u8], secrets: &Secrets) -> Self {
        let solid: Vec<_> = raw.iter().copied().filter(|byte| *byte != 0).collect();
        let is_text = solid.len() > raw.len() * 3 / 4 && media::binary(&solid).is_none();
        Self::new(if is_text { &solid } else { raw }, secrets)
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(_, bytes) => bytes,
        }
    }

    /// Empty if it is binary.
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Binary(..) => "",
        }
    }
}

/// Whole lines. What they leave out is saved in the pad.
pub fn lay_out(view: &View, stdout: &Stream, stderr: &Stream) -> String {
    let out = stdout.text();
    let err = stderr.text();
    let for_stderr = Budget {
        lines: (BUDGET.lines - out.lines().take(BUDGET.lines).count()).max(LEAST_FOR_STDERR.lines),
        bytes: BUDGET.bytes.saturating_sub(out.len()).max(LEAST_FOR_STDERR.bytes),
    };
    let for_stdout = Budget { bytes: BUDGET.bytes - err.len().min(for_stderr.bytes), ..BUDGET };
    let mut shown = match stdout {
        Stream::Binary(kind, bytes) => describe(view, "stdout", *kind, bytes),
        Stream::Text(_) => match outline::of(out) {
            Some(Outline { text, reader }) => {
                text + &save(view, out.as_bytes(), "json", &[&reader])
            }
            None => shorten(view, "stdout", out, head(out, for_stdout), ""),
        },
    };
    match stderr {
        Stream::Binary(kind, bytes) => shown += &describe(view, "stderr", *kind, bytes),
        Stream::Text(_) if err.is_empty() => {}
        Stream::Text(_) => {
            // The error that matters is as often the last as the first.
            let half = Budget { lines: for_stderr.lines / 2, bytes: for_stderr.bytes / 2 };
            let fits = head(err, for_stderr).len() == err.len();
            let start = if fits { err } else { head(err, half) };
            shown += "[stderr]\n";
            shown += &shorten(view, "stderr", err, start, tail(&err[start.len()..], half));
        }
    }
    shown
}

/// It ends in the middle of a line only if whole lines would leave most of the budget unused.
fn head(text: &str, budget: Budget) -> &str {
    let most = &text[..text.floor_char_boundary(budget.bytes)];
    match most.match_indices('\n').take(budget.lines).enumerate().last() {
        Some((index, (at, _))) if index + 1 == budget.lines => &most[..=at],
        Some((_, (at, _))) if most.len() < text.len() && at > budget.bytes / 2 => &most[..=at],
        _ => most,
    }
}

fn tail(text: &str, budget: Budget) -> &str {
    let most = &text[text.ceil_char_boundary(text.len().saturating_sub(budget.bytes))..];
    let lines = most.split_inclusive('\n').rev().take(budget.lines);
    &most[most.len() - lines.map(str::len).sum::<usize>()..]
}

fn shorten(view: &View, name: &str, whole: &str, start: &str, end: &str) -> String {
    let mut shown = ended(start);
    if start.len() + end.len() < whole.len() {
        let lines = count(whole.lines().count(), "line");
        let size = media::size(whole.len() as u64);
        let (part, next) = if start.ends_with('\n') {
            let seen = start.lines().count();
            (count(seen, "line"), format!("sed -n '{},{}p' FILE", seen + 1, seen + BUDGET.lines))
        } else {
            let next = format!("tail -c +{} FILE | head -c 20000", start.len() + 1);
            (media::size(start.len() as u64), next)
        };
        _ = writeln!(shown, "[{name} is cut after {part}: it has {lines}, {size}]");
        let readers = [&next, "grep -n PATTERN FILE", "tail -n 50 FILE"];
        shown += &save(view, whole.as_bytes(), "txt", &readers);
    }
    shown + &ended(end)
}

fn describe(view: &View, name: &str, kind: Binary, bytes: &[u8]) -> String {
    let size = media::size(bytes.len() as u64);
    format!("[{name} is binary, and not shown: {}, {size}]\n", kind.name)
        + &save(view, bytes, kind.extension, &[kind.reader])
}

/// Says where it is and how to read it, or why it is not there.
fn save(view: &View, bytes: &[u8], extension: &str, readers: &[&str]) -> String {
    let file = format!("{OUTPUTS}/{}.{extension}", hex(&Sha256::digest(bytes)[..6]));
    let (mut said, path) = match view.caller.save_in_pad(Path::new(&file), bytes) {
        Ok(()) => {
            let path = format!("{}/pad/{file}", view.mount_path().display());
            (format!("All of it is in {path}\n"), path)
        }
        Err(error) => {
            let advice = "Make room there, or send the output to a file";
            (format!("It cannot be saved in the pad: {error}\n{advice}:\n"), "/tmp/out".to_owned())
        }
    };
    for reader in readers {
        // The last, since a filter may have the word too.
        let (before, after) = reader.rsplit_once("FILE").unwrap_or((reader, ""));
        _ = writeln!(said, "  {before}{path}{after}");
    }
    said
}

fn ended(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}
