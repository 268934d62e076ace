//! RTF: groups in braces, control words after a backslash, and text.

use crate::marks::Mark;

#[derive(Clone, Copy, Default)]
struct Group {
    shift: Option<Mark>,
    change: Option<Mark>,
    is_comment: bool,
    /// What is added at its end.
    ending: &'static str,
}

/// The same document, with its marks as characters and its headers and comments as ordinary text.
pub fn marked(mut rest: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(rest.len());
    let mut group = Group::default();
    let mut outer = Vec::new();
    let mut open = [None; 2];
    while !rest.is_empty() {
        let (length, word, number) = next_token(rest);
        let mut token;
        (token, rest) = rest.split_at(length);
        let is_text = word == "u" || word.is_empty() && !matches!(token, b"{" | b"}" | b"\\*");
        let wanted = if is_text { [group.change, group.shift] } else { [None; 2] };
        if open != wanted && !matches!(token, b"\r" | b"\n") {
            let closing = open.iter().rev().flatten().map(|mark| mark.close());
            for letter in closing.chain(wanted.iter().flatten().map(|mark| mark.open())) {
                out.extend(format!("{{\\uc0\\u{} }}", letter as i16).bytes());
            }
            open = wanted;
        }
        let switch = |mark| (number != Some(0)).then_some(mark);
        match (token, word) {
            (b"{", _) => {
                outer.push(group);
                group.ending = "";
            }
            (b"}", _) => {
                out.extend(group.ending.bytes());
                group = outer.pop().unwrap_or_default();
            }
            (b"\\*", _) if rest.starts_with(b"\\annotation") => token = b"",
            (_, "annotation") => {
                group = Group { is_comment: true, ending: "]", ..Group::default() };
                token = b" [Comment: ";
            }
            (_, "par" | "pard") if group.is_comment => {
                token = if word == "par" { b"{ }" } else { b"" }
            }
            (_, "header" | "headerl" | "headerr" | "headerf") => token = b"\\pard Page header: ",
            (_, "footer" | "footerl" | "footerr" | "footerf") => token = b"\\pard Page footer: ",
            (_, "super") => group.shift = switch(Mark::Superscript),
            (_, "sub") => group.shift = switch(Mark::Subscript),
            (_, "up") => group.shift = switch(Mark::Superscript),
            (_, "dn") => group.shift = switch(Mark::Subscript),
            (_, "v") if group.change.is_none() || number == Some(0) => {
                group.change = switch(Mark::Hidden)
            }
            (_, "nosupersub") => group.shift = None,
            (_, "deleted") => group.change = switch(Mark::Deleted),
            (_, "revised") if group.change != Some(Mark::Deleted) => {
                group.change = switch(Mark::Inserted)
            }
            (_, "plain" | "pict" | "fldinst") | (b"\\*", _) => {
                (group.shift, group.change) = (None, None)
            }
            _ => {}
        }
        if token.starts_with(b"\\pard Page") {
            group.ending = "\\par ";
        }
        out.extend(token);
    }
    out
}

/// Its length, and if it is a control word, that and its number.
fn next_token(rest: &[u8]) -> (usize, &str, Option<i32>) {
    let run = |from: usize, is_in: fn(&u8) -> bool| {
        from + rest[from..].iter().take_while(|it| is_in(it)).count()
    };
    match rest {
        [b'\\', b'\'', _, _, ..] => (4, "", None),
        [b'\\', letter, ..] if letter.is_ascii_alphabetic() => {
            let word_end = run(1, u8::is_ascii_alphabetic);
            let end =
                run(word_end + usize::from(rest.get(word_end) == Some(&b'-')), u8::is_ascii_digit);
            let word = str::from_utf8(&rest[1..word_end]).unwrap_or_default();
            let number = str::from_utf8(&rest[word_end..end]).ok().and_then(|it| it.parse().ok());
            let raw =
                number.filter(|_| word == "bin").map_or(0, |bytes: i32| bytes.max(0) as usize);
            (rest.len().min(end + usize::from(rest.get(end) == Some(&b' ')) + raw), word, number)
        }
        [b'\\', _, ..] => (2, "", None),
        _ => (1, "", None),
    }
}
