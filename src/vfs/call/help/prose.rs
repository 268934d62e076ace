//! Cuts a vendor's Markdown down to what a model needs from it.

use ctxfs_core::wording::brief;

/// Bounds the work on a long text, of which only the start is shown.
const MAX_READ: usize = 4_000;
const POINTERS: [&str; 5] =
    ["For more information", "For more details", "More info", "Learn more", "Related guide"];

/// One line of about `limit` bytes at most, in whole sentences unless that would lose too much.
pub fn gist(markdown: &str, limit: usize) -> String {
    let text = without_markup(&markdown[..markdown.floor_char_boundary(MAX_READ)]);
    let line = brief(&text, limit);
    let Some(cut) = line.strip_suffix("...").filter(|_| text.len() > limit) else { return line };
    let ends = cut.rmatch_indices(". ").map(|(at, _)| &cut[..=at]);
    let whole = ends.chain(Some(cut).filter(|cut| cut.ends_with('.')));
    let is_abbreviation = |text: &str| ["e.g.", "i.e.", "vs."].iter().any(|s| text.ends_with(s));
    let whole = whole.filter(|text| !is_abbreviation(text)).max_by_key(|text| text.len());
    whole.filter(|text| text.len() >= limit / 4).map_or_else(|| line.clone(), str::to_owned)
}

fn without_markup(markdown: &str) -> String {
    let lines = markdown.lines().map(|line| line.trim_start_matches(['>', ' ']));
    let is_alert = |line: &str| line.starts_with("[!") && line.trim_end().ends_with(']');
    let lines = lines
        .filter(|line| !is_alert(line))
        .map(|line| line.trim_start_matches('#').strip_prefix(' ').unwrap_or(line).trim_end());
    let text = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    without_pointers(&without_bold(&without_links(&text)))
}

fn without_bold(text: &str) -> String {
    // Every other piece is code. There, and next to a slash, stars are a glob.
    let pieces = text.split('`').enumerate().map(|(index, piece)| {
        let is_literal = index % 2 == 1 || piece.contains("**/") || piece.contains("/**");
        if is_literal { piece.to_owned() } else { piece.replace("**", "") }
    });
    pieces.collect::<Vec<_>>().join("`")
}

/// Drops the sentences that only send the reader to a page that a model cannot open.
fn without_pointers(text: &str) -> String {
    let is_pointer = |sentence: &str| POINTERS.iter().any(|start| sentence.starts_with(start));
    let sentences = text.split_inclusive(". ").flat_map(|piece| piece.split_inclusive(".\" "));
    sentences.filter(|sentence| !is_pointer(sentence)).collect::<String>().trim_end().to_owned()
}

/// Turns `[text](address)` into `text`.
fn without_links(mut text: &str) -> String {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once("](") {
        let is_address = |address: &str| address.starts_with(['/', '#']) || address.contains("://");
        match (before.rsplit_once('['), after.split_once(')')) {
            (Some((lead, label)), Some((address, rest))) if is_address(address) => {
                out.extend([lead, label]);
                text = rest;
            }
            _ => {
                out.extend([before, "]("]);
                text = after;
            }
        }
    }
    out + text
}
