//! Turns a vendor's prose into text that is safe on a terminal and cheap for a model.

const MAX_LINE_CHARS: usize = 120;
/// Bounds the search for a tag's `>`, so that a text full of `<` stays linear.
const MAX_TAG_BYTES: usize = 1000;
const MAX_ENTITY_BYTES: usize = 10;

/// Only these count as HTML, so that `Vec<T>` and `<owner>` survive.
const INLINE_TAGS: &str = "a abbr b big center cite del em font i img ins kbd mark small span \
    strike strong sub sup tbody tfoot thead tt u";
const BLOCK_TAGS: &str = "blockquote dd details div dl dt h1 h2 h3 h4 h5 h6 hr ol p pre section \
    summary table ul";

/// Drops HTML tags and control characters and decodes entities. Markdown and its code stay.
pub fn plain(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(['<', '&', '`']) {
        out.push_str(&rest[..start]);
        rest = &rest[start..];
        let used = match rest.as_bytes()[0] {
            b'<' => tag(rest, &mut out),
            b'&' => entity(rest, &mut out),
            _ => Some(code_span(rest, &mut out)),
        };
        rest = &rest[used.unwrap_or_else(|| {
            out.push_str(&rest[..1]);
            1
        })..];
    }
    out.push_str(rest);
    tidy(&out)
}

/// The first sentence of the first paragraph, as one plain line of bounded length.
pub fn one_line(text: &str) -> String {
    let text = plain(text);
    let mut lines = text.lines().map(str::trim);
    let first = lines.next().unwrap_or_default();
    // A line that starts in lower case goes on with a wrapped sentence.
    let wrapped = lines.take_while(|line| line.starts_with(char::is_lowercase));
    let words = std::iter::once(first.trim_start_matches(['#', '>']))
        .chain(wrapped)
        .flat_map(str::split_whitespace);
    let mut line = String::new();
    for word in words {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
        if ends_sentence(word) {
            break;
        }
    }
    shorten(line)
}

fn ends_sentence(word: &str) -> bool {
    let is_abbreviation = ["e.g.", "i.e.", "vs."].iter().any(|short| word.ends_with(short));
    word.len() > 2 && word.ends_with(['.', '!', '?']) && !is_abbreviation
}

fn shorten(line: String) -> String {
    let Some((limit, _)) = line.char_indices().nth(MAX_LINE_CHARS) else { return line };
    let end = line[..limit].rfind(' ').unwrap_or(limit);
    format!("{}…", &line[..end])
}

/// Replaces the tag or comment at the start of `text`, and returns its length.
fn tag(text: &str, out: &mut String) -> Option<usize> {
    if text.starts_with("<!--") {
        return Some(text.find("-->").map_or(text.len(), |end| end + 3));
    }
    let end = text.bytes().take(MAX_TAG_BYTES).position(|byte| byte == b'>')?;
    let inner = &text[1..end];
    let closes = inner.starts_with('/');
    let mut parts = inner.trim_matches('/').splitn(2, char::is_whitespace);
    let name = parts.next()?.to_ascii_lowercase();
    if parts.next().is_some_and(|more| !more.trim().is_empty() && !more.contains('=')) {
        return None;
    }
    let among = |tags: &str| tags.split(' ').any(|tag| tag == name);
    // `Vec<U>` is a type, not an underline.
    let is_type_parameter = inner.len() == 1 && inner != name && !out.is_empty();
    out.push_str(match name.as_str() {
        _ if is_type_parameter && out.ends_with(char::is_alphanumeric) => return None,
        "code" => "`",
        "br" => "\n",
        "li" | "tr" | "td" | "th" if closes => "",
        "li" if out.ends_with('\n') => "- ",
        "li" => "\n- ",
        "tr" => "\n",
        "td" | "th" => " ",
        _ if among(BLOCK_TAGS) => "\n\n",
        _ if among(INLINE_TAGS) => "",
        _ => return None,
    });
    Some(end + 1)
}

/// Decodes the entity at the start of `text`, and returns its length.
fn entity(text: &str, out: &mut String) -> Option<usize> {
    let end = text.bytes().take(MAX_ENTITY_BYTES).position(|byte| byte == b';')?;
    out.push(match &text[1..end] {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" | "ldquo" | "rdquo" => '"',
        "apos" | "lsquo" | "rsquo" => '\'',
        "nbsp" => ' ',
        "ndash" => '–',
        "mdash" => '—',
        "hellip" => '…',
        other => {
            let number = other.strip_prefix('#')?;
            let code = match number.strip_prefix(['x', 'X']) {
                Some(hex) => u32::from_str_radix(hex, 16),
                None => number.parse(),
            };
            char::from_u32(code.ok()?)?
        }
    });
    Some(end + 1)
}

/// Copies the code span or fenced block at the start of `text`, and returns its length.
fn code_span(text: &str, out: &mut String) -> usize {
    let (fence, rest) = text.split_at(text.len() - text.trim_start_matches('`').len());
    let end = fence.len() + rest.find(fence).map_or(0, |close| close + fence.len());
    out.push_str(&text[..end]);
    end
}

/// Removes what could steer a terminal or hide text, trailing spaces, and runs of empty lines.
fn tidy(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for line in text.trim().lines().map(str::trim_end) {
        if !(line.is_empty() && out.ends_with("\n\n")) {
            out.extend(line.chars().filter(|&c| c == '\t' || !is_invisible(c)));
            out.push('\n');
        }
    }
    out.truncate(out.trim_end().len());
    out
}

/// Control characters, and those that reorder text or carry text that a person cannot see.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
        || matches!(c, '\u{e0000}'..='\u{e007f}')
}

/// One line from the first of `keys` that says anything.
pub fn first_line(object: &serde_json::Value, keys: &[&str]) -> String {
    let mut lines = keys.iter().filter_map(|key| object[key].as_str()).map(one_line);
    lines.find(|line| !line.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_goes_and_its_structure_stays() {
        let html = "<p>Use <a href=\"/x\">a <code>key</code></a> &amp; go&#33;</p>\n\n\
            <ul><li>one</li><li>two</li></ul><!-- note -->";
        assert_eq!(plain(html), "Use a `key` & go!\n\n- one\n- two");
    }

    #[test]
    fn code_and_placeholders_stay() {
        for text in ["Vec<T>, Box<U>", "<owner>/<repo>", "`<b>&amp;</b>`", "a < b > c & d; é<"] {
            assert_eq!(plain(text), text);
        }
    }

    #[test]
    fn control_characters_go_even_as_entities() {
        assert_eq!(plain("a\x1b[2J&#27;b\u{202e}\r\nc\0"), "a[2Jb\nc");
    }

    #[test]
    fn one_line_is_the_first_sentence() {
        assert_eq!(one_line("Lists pets, e.g. cats. Then more."), "Lists pets, e.g. cats.");
        assert_eq!(one_line("# Title\nBody"), "Title");
        assert_eq!(one_line("Wrapped in\nthe middle. More"), "Wrapped in the middle.");
        assert_eq!(one_line(&"é".repeat(500)).chars().count(), MAX_LINE_CHARS + 1);
    }
}
