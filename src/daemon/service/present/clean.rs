//! Takes out of a text what a reader would not see, or a terminal would obey.

use std::iter::Peekable;
use std::str::Chars;

use ctxfs_core::wording::is_ignorable;

const ESCAPE: char = '\x1b';

/// Enough for a link's address. It bounds the search for the end of each control string.
const MAX_STRING_CHARS: usize = 1024;

pub fn clean(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        return text.to_owned();
    }
    let mut kept = String::with_capacity(text.len());
    let mut rest = text.chars().peekable();
    while let Some(c) = rest.next() {
        match c {
            ' '..='~' | '\n' | '\t' => kept.push(c),
            // What a progress bar would overwrite stays, on a line of its own.
            '\r' if matches!(rest.peek(), Some('\n' | '\r')) || kept.ends_with('\n') => {}
            '\r' => kept.push('\n'),
            ESCAPE => skip_escape(&mut rest),
            '\u{9b}' => skip_sequence(&mut rest),
            '\u{90}' | '\u{98}' | '\u{9d}'..='\u{9f}' => skip_string(&mut rest),
            _ if c.is_control() => {}
            _ if !is_ignorable(c) || shapes(c, kept.chars().next_back()) => kept.push(c),
            _ => {}
        }
    }
    kept
}

fn skip_escape(rest: &mut Peekable<Chars>) {
    match rest.next_if(|c| matches!(c, '[' | ']' | 'P' | 'X' | '^' | '_')) {
        Some('[') => skip_sequence(rest),
        Some(_) => skip_string(rest),
        None => {
            while rest.next_if(|c| matches!(c, ' '..='/')).is_some() {}
            rest.next_if(|c| matches!(c, '0'..='~'));
        }
    }
}

fn skip_sequence(rest: &mut Peekable<Chars>) {
    while rest.next_if(|c| matches!(c, ' '..='?')).is_some() {}
    rest.next_if(|c| matches!(c, '@'..='~'));
}

/// One that is not closed on its line is taken for garbled text, and stays.
fn skip_string(rest: &mut Peekable<Chars>) {
    let is_end = |c: &char| matches!(*c, ESCAPE | '\x07' | '\u{9c}' | '\n');
    if rest.clone().take(MAX_STRING_CHARS).find(is_end).is_some_and(|end| end != '\n') {
        while rest.next_if(|c| !is_end(c)).is_some() {}
    }
}

/// Emoji, Persian and Indic scripts are spelt with a joiner or selector after a character.
fn shapes(c: char, before: Option<char>) -> bool {
    match (before, c) {
        (Some('\u{fe0f}'), '\u{200d}') => true,
        (Some(before), '\u{200c}' | '\u{200d}' | '\u{fe0f}') => {
            before >= '\u{600}' && !is_ignorable(before)
        }
        _ => false,
    }
}
