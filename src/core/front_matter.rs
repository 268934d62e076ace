//! Where a text's front matter is. All that read it go by this, so that they agree.

/// A front matter has to end within this much of a file.
pub const MAX_BYTES: usize = 64 << 10;

/// Without line ends, and without an indentation that all of it has.
pub struct Split<'a> {
    pub lines: Vec<&'a str>,
    /// `None` if no fence closes it.
    pub body: Option<&'a str>,
}

/// `None` unless the first line that is not blank is a fence.
pub fn split(text: &str) -> Option<Split<'_>> {
    let mut rest = text;
    let mut lines = std::iter::from_fn(|| {
        let end = rest.find(['\n', '\r']).unwrap_or(rest.len());
        let (line, after) = (!rest.is_empty()).then(|| rest.split_at(end))?;
        rest = after.strip_prefix("\r\n").or(after.get(1..)).unwrap_or_default();
        Some(line.trim_end())
    });
    let fence = lines.find(|line| !line.is_empty())?;
    // A script's here-document may be indented as a whole.
    let margin = fence.strip_suffix("---").filter(|it| it.trim().is_empty())?;
    let mut fields = Vec::new();
    let mut block_indent = None;
    for line in lines.by_ref().map(|line| line.strip_prefix(margin).unwrap_or(line)) {
        // Within a value such as that of `text: |`, dashes are text.
        block_indent.take_if(|block| !line.is_empty() && indent(line).len() <= *block);
        if block_indent.is_none() && ["---", "..."].contains(&line.trim_start()) {
            return Some(Split { lines: dedented(fields), body: Some(rest) });
        }
        let opens_block =
            [": |", ": >"].iter().any(|it| line.trim_end_matches(['-', '+']).ends_with(it));
        block_indent = block_indent.or(opens_block.then(|| indent(line).len()));
        fields.push(line);
    }
    Some(Split { lines: dedented(fields), body: None })
}

/// YAML lets the keys be indented, as far as the first is.
fn dedented(lines: Vec<&str>) -> Vec<&str> {
    let margin = lines.first().map_or("", |it| indent(it));
    lines.iter().map(|line| line.strip_prefix(margin).unwrap_or(line)).collect()
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// The lines of the front matter, if there is any that is closed, and the rest.
pub fn lines_and_body(text: &str) -> (Vec<&str>, &str) {
    split(text).and_then(|it| Some((it.lines, it.body?))).unwrap_or((Vec::new(), text))
}

/// For the lines of a front matter. Of two such keys, the last counts.
pub fn says_pinned(lines: &[&str]) -> bool {
    let value = lines.iter().rev().find_map(|line| line.strip_prefix("pinned:"));
    value
        .and_then(|it| it.split_whitespace().next())
        .is_some_and(|it| it.eq_ignore_ascii_case("true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_blanks_and_either_closing_fence_make_no_difference() {
        for text in [
            "---\na: |\n  ---\n---\nText",
            "---\r\na: |\r\n  ---\r\n---\r\nText",
            "---\ra: |\r  ---\r---\rText",
            "---\n  a: |\n    ---\n---\nText",
            "\n --- \n a: | \n   ---\n ...\t\nText",
        ] {
            assert_eq!(lines_and_body(text), (vec!["a: |", "  ---"], "Text"), "{text:?}");
        }
        for text in ["---\na: b\n---", "---\na: b\n ---\n", "---\n    a: b\n    ---\n"] {
            assert_eq!(lines_and_body(text), (vec!["a: b"], ""), "{text:?}");
        }
    }

    #[test]
    fn what_is_not_first_or_not_closed_is_all_body() {
        for text in ["", "Text\n---\na: b\n---\n", "---\na: b\n", "----\na: b\n---\n"] {
            assert_eq!(lines_and_body(text), (Vec::new(), text));
        }
    }
}
