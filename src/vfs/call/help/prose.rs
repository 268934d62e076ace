//! Cuts a vendor's Markdown down to what a model needs from it.

use ctxfs_core::wording::{brief, is_among};

/// Bounds the work on a long text, of which only the start is shown.
const MAX_READ: usize = 4_000;
const POINTERS: [&str; 5] =
    ["For more information", "For more details", "More info", "Learn more", "Related guide"];
const STOPS: [char; 9] = ['.', '!', '?', ':', ';', ',', '…', '。', '：'];
/// Text is wrapped at a width between this and twice this.
const WRAPPED_BYTES: usize = 60;
/// No sentence ends in one of these.
const LEADING_WORDS: &str = "a an and as at by for from in is of on or the to with";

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
    let mut text = String::new();
    let mut before = "";
    let mut is_after_gap = false;
    for line in lines.filter(|line| !is_alert(line)).map(str::trim_end) {
        if line.is_empty() {
            is_after_gap = true;
            continue;
        }
        if !text.is_empty() {
            let is_closed = text.trim_end_matches(['*', '_', '"', ')']).ends_with(STOPS);
            let is_apart = is_after_gap || starts_anew(before, line);
            text += if is_apart && !is_closed { ". " } else { " " };
        }
        is_after_gap = false;
        text += line.trim_start_matches('#').strip_prefix(' ').unwrap_or(line);
        before = line;
    }
    without_pointers(&without_bold(&without_links(&text)))
}

/// Whether a line is a heading, an item or a sentence of its own, and not the rest of a wrapped one.
fn starts_anew(before: &str, line: &str) -> bool {
    let is_numbered = line
        .split_once(['.', ')', ':'])
        .is_some_and(|it| it.0.parse::<u16>().is_ok() && it.1.starts_with(' '));
    let is_item = is_numbered || ["- ", "* ", "+ "].iter().any(|mark| line.starts_with(mark));
    let is_label = line.ends_with(':') && line.len() < WRAPPED_BYTES;
    let is_unfinished = before.rsplit(' ').next().is_some_and(|word| is_among(word, LEADING_WORDS));
    let is_sentence = line.starts_with(char::is_uppercase)
        && (is_label || before.len() < WRAPPED_BYTES || before.len() > 2 * WRAPPED_BYTES);
    is_item || before.starts_with('#') || line.starts_with('#') || is_sentence && !is_unfinished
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

#[test]
fn lines_that_stand_apart_do_not_run_together() {
    let wrapped =
        "Each token that is made here can be used with any of the installed\nGitHub Apps.";
    for (markdown, line) in [
        (
            "Get a page\nError Responses:\n400: Bad request\n404: Gone",
            "Get a page. Error Responses: 400: Bad request. 404: Gone",
        ),
        ("## Limits\nten a day\n\nsee below", "Limits. ten a day. see below"),
        ("One of:\n- fast\n- slow", "One of: - fast. - slow"),
        ("It is **final.**\n\nAsk the\nOwner", "It is final. Ask the Owner"),
        (wrapped, &wrapped.replace('\n', " ")),
    ] {
        assert_eq!(gist(markdown, 400), line);
    }
}
