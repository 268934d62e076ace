//! Cuts a vendor's Markdown down to what a model needs from it.

use crate::wording::brief;

/// Bounds the work on a long text, of which only the start is shown.
const MAX_READ: usize = 4_000;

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
    let lines = lines.filter(|line| !is_alert(line)).map(|line| {
        line.trim_start_matches('#').strip_prefix(' ').unwrap_or(line).trim_end()
    });
    let text = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    // Every other piece is code, where the marks mean something else.
    let pieces = without_links(&text);
    let pieces = pieces.split('`').enumerate();
    let bare = |piece: &str| match piece.matches("**").count() % 2 {
        0 if !piece.contains("**/") => piece.replace("**", ""),
        _ => piece.to_owned(),
    };
    let pieces = pieces.map(|(index, piece)| if index % 2 == 0 { bare(piece) } else { piece.into() });
    pieces.collect::<Vec<_>>().join("`")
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
