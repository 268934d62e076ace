//! From text to the terms that are indexed and asked for.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use heck::ToSnakeCase;
use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RemoveLongFilter, Stemmer, TextAnalyzer,
    WhitespaceTokenizer,
};
use unicode_normalization::UnicodeNormalization;

/// Lets a SHA-256 in hex through.
const MAX_TERM_BYTES: usize = 80;

/// Those of Latin, Greek and Cyrillic letters.
const ACCENTS: RangeInclusive<char> = '\u{300}'..='\u{36f}';

/// They say how a question is put, not what it is about. They are indexed all the same, for a
/// query that has no others.
const FUNCTION_WORDS: &str = "a about am an and any are as at be been being but by can could d \
    did do does doing for from had has have having he her him his how i if in into is it its \
    just ll m me my no not of on or our please re s she should so some such t than that the \
    their them then there these they this those to too us ve very was we were what when where \
    which who whom whose why will with would you your";

/// For what [`split`] gives.
pub fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(WhitespaceTokenizer::default())
        .filter(RemoveLongFilter::limit(MAX_TERM_BYTES))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .filter(Stemmer::new(Language::English))
        .build()
}

pub fn terms(text: &str) -> Vec<String> {
    stems(&split(text))
}

/// What counts of a query, which may be a whole task with its attachments.
pub fn query_start(query: &str) -> &str {
    &query[..query.floor_char_boundary(8 << 10)]
}

/// Each once.
pub fn query_terms(query: &str) -> Vec<String> {
    let words = split(query_start(query));
    let is_telling = |word: &&str| !is_function_word(word);
    let telling = words.split_whitespace().filter(is_telling).collect::<Vec<_>>().join(" ");
    let mut terms = stems(if telling.is_empty() { &words } else { &telling });
    terms.sort();
    terms.dedup();
    terms
}

pub fn is_function_word(word: &str) -> bool {
    FUNCTION_WORDS.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}

fn stems(words: &str) -> Vec<String> {
    let mut stems = Vec::new();
    analyzer().token_stream(words).process(&mut |token| stems.push(token.text.clone()));
    stems
}

/// `getPetById` as `get pet by id`.
pub fn spelt_as_words(name: &str) -> String {
    name.to_snake_case().replace('_', " ")
}

/// The words of `text`, each followed by a space. An identifier gives its parts and also their
/// sum, so that `getPetById` finds `get-pet-by-id`. Scripts that are written without spaces give
/// each character and each pair.
pub fn split(text: &str) -> String {
    let text: Cow<str> = if text.is_ascii() {
        text.into()
    } else {
        // So that 10⁶ is not found as 106.
        let spaced = text
            .chars()
            .flat_map(|c| "⁰¹²³⁴⁵⁶⁷⁸⁹".contains(c).then_some(' ').into_iter().chain([c]));
        spaced.nfkd().filter(|c| !ACCENTS.contains(c)).nfc().collect()
    };
    let mut words = String::with_capacity(text.len());
    let mut rest = &*text;
    while let Some(start) = rest.find(char::is_alphanumeric) {
        rest = &rest[start..];
        let is_dense = rest.starts_with(lacks_spaces);
        let belongs = |c: char| match is_dense {
            true => lacks_spaces(c),
            false => (c.is_alphanumeric() || matches!(c, '_' | '-')) && !lacks_spaces(c),
        };
        let (run, after) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        if is_dense {
            push_characters(&mut words, run);
        } else {
            push_identifier(&mut words, run, after);
        }
        rest = after;
    }
    words
}

fn push_characters(words: &mut String, run: &str) {
    let mut previous = None;
    for character in run.chars() {
        if let Some(previous) = previous.replace(character) {
            words.extend([previous, character, ' ']);
        }
        words.extend([character, ' ']);
    }
}

fn push_identifier(words: &mut String, run: &str, after: &str) {
    if run.contains(['_', '-']) || run.chars().skip(1).any(char::is_uppercase) {
        let parts = spelt_as_words(run);
        if parts.contains(' ') {
            words.extend(parts.split(' ').chain([" "]));
        }
        words.extend([&parts, " "]);
    } else {
        words.extend([run, " "]);
    }
    // C++ and C# are not C.
    if let Some(sign) = ["++", "#"].into_iter().find(|sign| after.starts_with(sign)) {
        words.extend([run, sign, " "]);
    }
}

fn lacks_spaces(c: char) -> bool {
    matches!(c,
        '\u{0e01}'..='\u{0eff}' // Thai and Lao
        | '\u{3005}' | '\u{3041}'..='\u{30fa}' | '\u{30fc}'..='\u{30ff}' // kana
        | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{323af}' // Han
        | '\u{ac00}'..='\u{d7a3}' // Hangul, which joins particles to words
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_identifier_gives_the_same_terms() {
        for spelling in ["getPetById", "get_pet_by_id", "get-pet-by-id", "GET_PET_BY_ID"] {
            assert_eq!(terms(spelling), ["getpetbyid", "get", "pet", "by", "id"]);
        }
    }

    #[test]
    fn scripts_without_spaces_give_characters_and_pairs() {
        assert_eq!(split("用API搜索。"), "用 api 搜 搜索 索 ");
    }

    #[test]
    fn accents_width_and_endings_make_no_difference() {
        assert_eq!(terms("Cafe\u{301}s ＲＵＮＮＩＮＧ"), terms("café run"));
        assert_eq!(terms("İstanbul Αθήνα Ёлка"), terms("istanbul αθηνα елка"));
    }

    #[test]
    fn a_query_has_no_syntax() {
        assert_eq!(query_terms("C++ \"foo"), ["c", "c++", "foo"]);
        assert_eq!(query_terms("x:b AND"), ["b", "x"]);
        assert!(query_terms("* -- ()").is_empty());
    }

    #[test]
    fn function_words_count_only_when_there_are_no_others() {
        assert_eq!(query_terms("who is the owner"), ["owner"]);
        assert_eq!(query_terms("The Who"), ["the", "who"]);
    }
}
