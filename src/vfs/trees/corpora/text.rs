//! One file, as search indexes it.

use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;
use jiff::Timestamp;

use crate::front_matter::{self, FrontMatter};
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::Result;
use ctxfs_core::node::{Handle, NodeRef, reading};
use ctxfs_core::secret::Secrets;
use ctxfs_search::{Content, Origin, cut_up};
use ctxfs_sources::folder::{NOT_TEXT, gap_in};
use ctxfs_store::Basis;

/// Of a larger file, the middle is left out, as indexing takes ten times its size in memory.
const MAX_KNOWLEDGE_BYTES: u64 = 32 << 20;
const MAX_MEMORY_BYTES: u64 = 16 << 20;
/// A larger memory is seldom prose, and any agent can write one.
const MEMORY_END_BYTES: u64 = 1 << 20;
/// Enough to tell a binary file, and all that most text files have.
const FIRST_BYTES: usize = 32 << 10;

/// Also gives its start. What is no document is a memory.
pub fn read(
    file: &NodeRef,
    name: &Path,
    is_document: bool,
    secrets: &Secrets,
) -> Result<(Content, Bytes)> {
    let (most, end) = match is_document {
        true => (MAX_KNOWLEDGE_BYTES, MAX_KNOWLEDGE_BYTES / 2),
        false => (MAX_MEMORY_BYTES, MEMORY_END_BYTES),
    };
    let size = file.attr()?.size;
    let text_of = |file: &dyn Handle| {
        let start = file.read(0, FIRST_BYTES.min(size as usize))?;
        if size <= FIRST_BYTES as u64 || decode_document(&start).is_none() {
            Ok((start, None))
        } else if size <= most {
            Ok((file.read(0, size as usize)?, None))
        } else {
            both_ends(file, size, end).map(|(bytes, skip)| (bytes, Some(skip)))
        }
    };
    let ((bytes, skip), marks) = reading(file.clone(), |open| Ok((text_of(open)?, file.marks()?)))?;
    let gap = gap_in(&**file);
    let text = decode_document(&bytes).filter(|_| gap.as_ref().is_none_or(|it| it.is_partial));
    // Once it is cut in two, a secret is no longer recognised.
    let content = text.as_ref().map(|text| cut_up(name, &secrets.mask(text)));
    let mut content = content.unwrap_or_default();
    content.annotations.marks = marks;
    content.annotations.unread = match (gap, &skip) {
        (Some(gap), _) => Some(gap.cause),
        (_, Some(_)) => {
            Some(format!("only its first and last {} MiB are searched; use grep", end >> 20))
        }
        _ => (text.is_none() && is_document).then(|| NOT_TEXT.to_owned()),
    };
    for passage in &mut content.passages {
        for line in [&mut passage.line, &mut passage.last_line] {
            *line =
                line.saturating_add(skip.filter(|it| *line > it.after).map_or(0, |it| it.lines));
        }
    }
    Ok((content, bytes.slice(..bytes.len().min(front_matter::MAX_BYTES))))
}

/// Of a memory that begins with `start`.
pub fn origin(
    name: &Path,
    written: SystemTime,
    agent: Option<String>,
    basis: &Basis,
    start: &[u8],
) -> Origin {
    let matter = FrontMatter::of(start);
    let mut sources = basis.sources();
    if sources.is_empty()
        && let Some((matter, agent)) = matter.as_ref().zip(agent.as_deref())
    {
        sources = matter.sources(agent, "/context".as_ref());
    }
    let time = |time| Timestamp::try_from(time).unwrap_or_default();
    let is_unscheduled = basis.expires.is_none() && name.starts_with("facts");
    let expired = matter.filter(|_| is_unscheduled).and_then(|matter| matter.expires());
    Origin {
        expired: expired.filter(|time| *time <= Timestamp::now()),
        written: time(written),
        agent,
        sources,
        expires: basis.expiry_at(name).map(time),
        version: None,
    }
}

/// The lines that were left out of a file.
#[derive(Clone, Copy)]
struct Skip {
    after: u32,
    lines: u32,
}

/// About `half` bytes from each end, in whole lines.
fn both_ends(file: &dyn Handle, size: u64, half: u64) -> Result<(Bytes, Skip)> {
    const STEP: u64 = 1 << 20;
    // Past this, counting them would hold up other work, and a file that is all holes has none.
    const MAX_COUNTED_BYTES: u64 = 4 << 30;
    let newlines = |bytes: &[u8]| bytes.iter().filter(|it| **it == b'\n').count() as u32;
    let start = file.read(0, half as usize)?;
    let end = file.read(size - half, half as usize)?;
    let kept = start.iter().rposition(|it| *it == b'\n').map_or(start.len(), |at| at + 1);
    let dropped = end.iter().position(|it| *it == b'\n').map_or(0, |at| at + 1);
    let mut lines = newlines(&end[..dropped]);
    for at in (half..MAX_COUNTED_BYTES.min(size - half)).step_by(STEP as usize) {
        lines =
            lines.saturating_add(newlines(&file.read(at, STEP.min(size - half - at) as usize)?));
    }
    Ok(([&start[..kept], &end[dropped..]].concat().into(), Skip { after: newlines(&start), lines }))
}
