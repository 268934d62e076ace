//! Finds given texts, however they are quoted, and also where they were cut short.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use aho_corasick::AhoCorasick;
use serde_json::Value;

use ctxfs_core::error::{Error, Result};

/// A long text is looked for by pieces of this size, and followed from there in both directions.
const PIECE_BYTES: usize = 32;
/// A shorter part of a text may be there for its own reasons, unless it is marked as cut.
const MIN_PART_BYTES: usize = 96;
const CUT_MARKS: [&str; 2] = ["...", "…"];
const MIN_CUT_BYTES: usize = 8;

pub struct Finder {
    /// Each with the index of the text that it spells. They are sorted by their bytes.
    spellings: Vec<(usize, Vec<u8>)>,
    /// For each pattern but the cut marks, which come last: its spelling, and where in that it starts.
    pieces: Vec<(usize, usize)>,
    patterns: AhoCorasick,
}

pub struct Found {
    pub text: usize,
    pub range: Range<usize>,
    pub is_whole: bool,
}

impl Finder {
    pub fn new(texts: impl IntoIterator<Item = Vec<u8>>) -> Result<Self> {
        let spelt = |(at, text)| spellings(text).into_iter().map(move |it| (at, it));
        let mut spellings: Vec<_> = texts.into_iter().enumerate().flat_map(spelt).collect();
        spellings.sort_by(|a, b| a.1.cmp(&b.1));
        let mut pieces = Vec::new();
        let mut patterns = Vec::new();
        let mut taken = HashSet::new();
        for (index, (_, text)) in spellings.iter().enumerate() {
            let starts = (0..text.len() / PIECE_BYTES).map(|at| at * PIECE_BYTES);
            let before = pieces.len();
            for start in starts.filter(|_| text.len() > 2 * PIECE_BYTES) {
                let piece = &text[start..start + PIECE_BYTES];
                if taken.insert(piece) {
                    pieces.push((index, start));
                    patterns.push(piece);
                }
            }
            if pieces.len() == before {
                pieces.push((index, 0));
                patterns.push(text);
            }
        }
        patterns.extend(CUT_MARKS.map(str::as_bytes));
        let patterns = AhoCorasick::new(patterns).map_err(|why| Error::invalid(why.to_string()))?;
        Ok(Self { spellings, pieces, patterns })
    }

    pub fn may_find(&self, bytes: &[u8]) -> bool {
        self.patterns.is_match(bytes)
    }

    pub fn find(&self, bytes: &[u8]) -> Vec<Found> {
        let mut found = Vec::<Found>::new();
        for piece in self.patterns.find_overlapping_iter(bytes) {
            let Some(&(spelling, offset)) = self.pieces.get(piece.pattern().as_usize()) else {
                found.extend(self.cut_at(&bytes[..piece.start()]));
                continue;
            };
            let (text, spelt) = &self.spellings[spelling];
            let is_known = |it: &Found| it.text == *text && it.range.end >= piece.end();
            if found.iter().rev().take(8).any(is_known) {
                continue;
            }
            let left = spelt[..offset].iter().rev();
            let right = spelt[offset..].iter();
            let (before, after) = bytes.split_at(piece.start());
            let back = left.zip(before.iter().rev()).take_while(|(a, b)| a == b).count();
            let on = right.zip(after).take_while(|(a, b)| a == b).count();
            let mut range = piece.start() - back..piece.start() + on;
            let is_whole = back + on == spelt.len();
            // Two characters may begin with the same bytes.
            let is_inside = |at: usize| bytes.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
            if !is_whole {
                range.start = range.clone().find(|at| !is_inside(*at)).unwrap_or(range.start);
                range.end =
                    (range.start..=range.end).rfind(|at| !is_inside(*at)).unwrap_or(range.end);
            }
            let is_cut = CUT_MARKS.map(str::as_bytes).iter().any(|mark| {
                bytes[..range.start].ends_with(mark) || bytes[range.end..].starts_with(mark)
            });
            if is_whole || is_cut || range.len() >= MIN_PART_BYTES {
                found.push(Found { text: *text, range, is_whole });
            }
        }
        found
    }

    /// The start of a text, too short to hold a piece, that `bytes` ends with.
    fn cut_at(&self, bytes: &[u8]) -> Option<Found> {
        let end = bytes.len();
        let mut starts = end.saturating_sub(2 * PIECE_BYTES)..=end.checked_sub(MIN_CUT_BYTES)?;
        starts.find_map(|start| {
            let next = self.spellings.partition_point(|(_, it)| it[..] < bytes[start..]);
            let (text, spelt) = self.spellings.get(next)?;
            let found = Found { text: *text, range: start..end, is_whole: false };
            spelt.starts_with(&bytes[start..]).then_some(found)
        })
    }
}

pub fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// As it is, as a shell quotes it, as an excerpt has it, and inside JSON, which may itself lie inside JSON.
fn spellings(bytes: Vec<u8>) -> BTreeSet<Vec<u8>> {
    let Ok(text) = str::from_utf8(&bytes) else { return [bytes].into() };
    let in_ascii = |text: &str| -> String {
        let unit = |unit: u16| {
            if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") }
        };
        escaped(text).encode_utf16().map(unit).collect()
    };
    let in_double_quotes = |text: String, c: char| text.replace(c, &format!("\\{c}"));
    let first = [
        text.to_owned(),
        text.replace('\'', r"'\''"),
        text.replace('\'', r#"'"'"'"#),
        ['\\', '"', '$', '`'].into_iter().fold(text.to_owned(), in_double_quotes),
        in_ascii(text),
        Some(text.split_whitespace().collect::<Vec<_>>().join(" "))
            .filter(|it| it.len() >= MIN_CUT_BYTES)
            .unwrap_or_default(),
    ];
    let nested = first
        .into_iter()
        .flat_map(|text| std::iter::successors(Some(text), |it| Some(escaped(it))).take(4));
    nested.filter(|it| !it.is_empty()).map(String::into_bytes).collect()
}
