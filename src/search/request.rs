//! A query, read as a request for an action.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::words;
use ctxfs_core::wording::is_among;

/// What actions do, under whichever word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Search,
    Create,
    Update,
    Delete,
}

const VERBS: [(Verb, &str); 6] = [
    (Verb::Get, "get read retrieve fetch show view describe see check inspect lookup"),
    (Verb::List, "list all enumerate"),
    (Verb::Search, "search find query"),
    (Verb::Create, "create add new make post open"),
    (Verb::Update, "update edit patch change modify set replace put rename"),
    (Verb::Delete, "delete remove destroy drop erase"),
];

/// Engineers' short words, and what descriptions write for them.
const SHORT_WORDS: [(&str, &str); 12] = [
    ("bug", "issue"),
    ("ci", "workflow run checks"),
    ("config", "configuration"),
    ("db", "database"),
    ("dir", "directory"),
    ("env", "environment"),
    ("folder", "directory"),
    ("k8s", "kubernetes"),
    ("mr", "merge request"),
    ("org", "organization"),
    ("pr", "pull request"),
    ("ticket", "issue"),
];

const QUESTION_WORDS: &str = "what which who when where why how is are did does has any tell";
/// These openings put an order as a question.
const POLITE_OPENINGS: [&str; 8] =
    ["can you", "could you", "would you", "will you", "how do", "how can", "how to", "please"];
/// A shorter query is a few keywords, and no sentence.
const MIN_SENTENCE_WORDS: usize = 6;

impl Verb {
    pub fn of(term: &str) -> Option<Self> {
        static BY_TERM: LazyLock<HashMap<String, Verb>> = LazyLock::new(|| {
            let terms = |(verb, words)| words::terms(words).into_iter().map(move |it| (it, verb));
            VERBS.into_iter().flat_map(terms).collect()
        });
        BY_TERM.get(term).copied()
    }

    pub fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::List | Self::Search)
    }
}

pub fn is_plural(text: &str) -> bool {
    text.ends_with('s') && !text.ends_with("ss") && !text.ends_with("us")
}

/// The terms of a name that are not its verb.
pub fn nouns_of(name: &str) -> Vec<String> {
    let is_noun = |term: &String| {
        Verb::of(term).is_none()
            && !term.contains(|c: char| c.is_ascii_digit())
            && !is_among(term, "id mutat")
    };
    words::query_terms(name).into_iter().filter(is_noun).collect()
}

pub struct Request {
    /// The query without its values and the names of sources, neither of which says what to do.
    pub text: String,
    pub terms: Vec<String>,
    /// The term of its first telling word, which in a short query is its verb.
    pub opening: String,
    /// It is a few words that end in a plural.
    pub wants_list: bool,
    /// It is a few words that begin with a verb such as `suspend`, which acts on what is there.
    pub wants_change: bool,
    /// The first that it has.
    pub verb: Option<Verb>,
    /// Those of the given sources that it names.
    pub sources: Vec<String>,
    /// Set where a sentence shows whether it asks something, or orders a change.
    pub wants_read: Option<bool>,
}

impl Request {
    pub fn new<'a>(query: &str, sources: impl IntoIterator<Item = &'a str>) -> Self {
        let query = words::query_start(query).trim();
        let mut kept: Vec<_> = query.split_whitespace().map(without_value).collect();
        let mut named = Vec::new();
        for source in sources {
            if take_out(&mut kept, source) {
                named.push(source.to_owned());
            }
        }
        kept.retain(|word| !word.is_empty());
        let text = if kept.is_empty() { query.to_owned() } else { kept.join(" ") };
        let verb = words::terms(&text).iter().find_map(|term| Verb::of(term));
        let wants_read = wants_read(&query.to_lowercase(), verb);
        let telling: Vec<_> =
            text.split(' ').filter(|word| !words::is_function_word(word)).collect();
        let opening = telling.first().and_then(|word| words::terms(word).pop()).unwrap_or_default();
        let is_short = telling.len() < MIN_SENTENCE_WORDS;
        let wants_list = is_short && telling.last().is_some_and(|word| is_plural(word));
        let wants_change = is_short && Verb::of(&opening).is_none() && wants_read != Some(true);
        Self {
            terms: words::query_terms(&text),
            opening,
            wants_list,
            wants_change,
            text,
            verb,
            sources: named,
            wants_read,
        }
    }

    pub fn has_all(&self, terms: &[String]) -> bool {
        !terms.is_empty() && terms.iter().all(|term| self.terms.contains(term))
    }
}

/// Takes a source's name out of `words`, where it may be one word or several.
fn take_out(words: &mut [String], source: &str) -> bool {
    let bare = |word: &str| {
        word.trim_end_matches("'s").to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
    };
    let name = bare(source);
    let plain: Vec<_> = words.iter().map(|word| bare(word)).collect();
    let lengths = 1..=words::spelt_as_words(source).split(' ').count();
    let mut places =
        lengths.flat_map(|length| (length..=plain.len()).map(move |end| end - length..end));
    let place = places.find(|place| !name.is_empty() && plain[place.clone()].concat() == name);
    place.map(|place| words[place].fill(String::new())).is_some()
}

/// An address, an amount or an id matches no description, so it gives way to its kind.
fn without_value(word: &str) -> String {
    let bare = word.trim_matches(|c| ".,?!:;\"'()".contains(c));
    let lower = bare.to_lowercase();
    let singular = lower.strip_suffix('s').unwrap_or(&lower);
    let numbers = bare.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty());
    // `s3` and `oauth2` are words.
    let has_number = numbers.map(str::len).sum::<usize>() > 1 || bare.parse::<u8>().is_ok();
    let is_value = bare.is_ascii() && (has_number || bare.contains('/') || bare.starts_with('@'));
    let extension = bare.rsplit_once('.').map(|it| it.1).filter(|end| {
        (2..=4).contains(&end.len()) && end.bytes().all(|byte| byte.is_ascii_lowercase())
    });
    let short = SHORT_WORDS.iter().find(|(short, _)| *short == lower || *short == singular);
    match (short, extension) {
        (Some((_, long)), _) => (*long).to_owned(),
        _ if bare.contains("://") => "url".to_owned(),
        (_, Some(_)) if bare.find('@').is_some_and(|at| at > 0) => "email".to_owned(),
        _ if bare.starts_with(['$', '€', '£']) && has_number => "amount".to_owned(),
        (_, Some(extension)) if is_value => format!("{extension} file"),
        _ if is_value => String::new(),
        _ => word.to_owned(),
    }
}

fn wants_read(query: &str, verb: Option<Verb>) -> Option<bool> {
    let first = query.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    let is_polite = POLITE_OPENINGS.iter().any(|opening| query.starts_with(opening));
    if !is_polite && (query.ends_with('?') || is_among(first, QUESTION_WORDS)) {
        return Some(true);
    }
    let words = || query.split_whitespace();
    let is_english_sentence =
        words().count() >= MIN_SENTENCE_WORDS && words().any(words::is_function_word);
    let reads = verb.is_some_and(Verb::is_read)
        || ["give me", "tell me"].iter().any(|it| query.contains(it));
    (is_english_sentence && !reads).then_some(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_sources_leave_the_text() {
        let query = "Refund $40 of ch_3Nk2 to ada@example.com on Pay Hub, see docs/s3.md and PR 7";
        let request = Request::new(query, ["pay-hub", "git"]);
        assert_eq!(request.text, "Refund amount of to email on see md file and pull request");
        assert_eq!(request.sources, ["pay-hub"]);
        assert_eq!(Request::new("git", ["git"]).text, "git");
    }

    #[test]
    fn a_question_wants_a_read_unless_it_is_a_polite_order() {
        for (query, wants_read) in [
            ("Which pods have crashed?", Some(true)),
            ("Could you close the oldest issue for me?", Some(false)),
            ("Show me all of the open issues", None),
            ("close issue", None),
            ("muestra todos los pedidos abiertos de hoy", None),
        ] {
            assert_eq!(Request::new(query, []).wants_read, wants_read, "{query}");
        }
    }
}
