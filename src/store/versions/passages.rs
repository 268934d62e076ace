//! The parts of a file that the history may quote, and that are particular enough to be blanked there.

use std::collections::BTreeSet;

use super::Version;
use crate::chunks::read;
use crate::sql::Tx;
use ctxfs_core::encoding::decode_lossy;
use ctxfs_core::error::Result;
use ctxfs_core::front_matter::lines_and_body;
use ctxfs_core::node::Kind;

/// No record or blob holds more of one output, and only a program's end is shown besides its start.
const MAX_BYTES: u64 = 1 << 20;
const MIN_WHOLE_BYTES: usize = 4;
const MIN_LINE_BYTES: usize = 8;
/// Long lines are compared by parts of this size.
const PART_BYTES: usize = 32;

pub type Passages = BTreeSet<Vec<u8>>;

pub fn passages(tx: Tx, version: &Version) -> Result<Passages> {
    let mut found = Passages::new();
    let size = version.content.size;
    for start in (0..size).step_by(MAX_BYTES as usize).filter(|_| version.kind == Kind::File) {
        let mut bytes = vec![0; (size - start).min(MAX_BYTES) as usize];
        read(tx, version.content, start, &mut bytes)?;
        let text = decode_lossy(&bytes);
        if text.contains('\0') {
            found.extend(
                bytes
                    .chunks(4 << 10)
                    .filter(|it| {
                        size <= MAX_BYTES
                            && it.len() >= MIN_LINE_BYTES
                            && it.iter().any(|byte| *byte != 0)
                    })
                    .map(<[u8]>::to_vec),
            );
            continue;
        }
        // A fact's front matter is much the same in every fact.
        let is_fact = version.path.starts_with("facts");
        let body = if is_fact { lines_and_body(&text).1 } else { &text }.trim();
        let least = if body.contains('\n') { MIN_LINE_BYTES } else { MIN_WHOLE_BYTES };
        let lines = body
            .lines()
            .map(str::trim)
            .filter(|it| it.len() >= least && it.contains(char::is_alphanumeric));
        found.extend(lines.map(Vec::from));
        found.extend((least..4 << 10).contains(&body.len()).then(|| body.into()));
    }
    Ok(found)
}

pub fn share_text(tx: Tx, one: &Version, other: &Version) -> Result<bool> {
    let parts = |passage: Vec<u8>| match passage.len() > 8 * PART_BYTES {
        true => passage.chunks_exact(PART_BYTES).map(Vec::from).collect(),
        false => vec![passage],
    };
    let own: Passages = passages(tx, one)?.into_iter().flat_map(parts).collect();
    Ok(passages(tx, other)?.into_iter().flat_map(parts).any(|part| own.contains(&part)))
}
