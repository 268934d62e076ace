//! What ranking knows of an action, besides its text.

use super::request::{Verb, is_plural, nouns_of};
use super::text_index::hash_of;
use super::words::{self, spelt_as_words};
use ctxfs_core::action::{Action, Effect};

/// How far into a description a vendor says that an action is not for ordinary use.
const NOTICE_BYTES: usize = 200;
const NOTICES: [&str; 5] = ["deprecated", "legacy", "closing down", "[internal]", "[alpha]"];

pub struct ActionFacts {
    /// Its name and summary alone, which get a vector of their own.
    pub(super) headline: String,
    pub(super) headline_hash: u64,
    /// Its path in its source, as words.
    pub(super) path: String,
    /// The terms of its path that say what it works on.
    pub(super) nouns: Vec<String>,
    /// Those of them before any `for`, which only says where.
    pub(super) main_nouns: Vec<String>,
    /// The terms of its path and its summary, with spaces between.
    pub(super) terms: String,
    /// Those of its path, and the first of its summary.
    pub(super) openings: String,
    /// The names in its HTTP path.
    pub(super) depth: usize,
    pub(super) verb: Option<Verb>,
    pub(super) effect: Effect,
    /// Deprecated, internal or a preview.
    pub(super) is_sidelined: bool,
    pub(super) name_words: usize,
    pub(super) arguments: usize,
    /// `movie` for a required `movie_id`.
    pub(super) needed_ids: Vec<String>,
    pub(super) synonyms: Vec<Synonym>,
}

/// One of the team's words for something that the action has in its name or summary.
pub(super) struct Synonym {
    pub phrase: String,
    pub theirs: Vec<String>,
    pub vendors: Vec<String>,
}

impl ActionFacts {
    /// `team_words` has each word of the vendor's with the team's words for it.
    pub fn new(
        action: &Action,
        about: &str,
        arguments: usize,
        required: &[&str],
        team_words: &[(String, Vec<String>)],
    ) -> Self {
        let name = spelt_as_words(&action.name);
        let headline = format!("{name}: {}", action.summary);
        let path = spelt_as_words(&action.path_in_source());
        let notice = about[..about.floor_char_boundary(NOTICE_BYTES)].to_lowercase();
        Self {
            headline_hash: hash_of(&headline),
            headline,
            nouns: nouns_of(&path),
            main_nouns: nouns_of(path.split(" for ").next().unwrap_or_default()),
            terms: words::query_terms(&format!("{path} {}", action.summary)).join(" "),
            openings: words::terms(&format!(
                "{path} {}",
                action.summary.split(' ').next().unwrap_or_default()
            ))
            .join(" "),
            depth: action.origin.split('/').skip(1).filter(|step| !step.starts_with('{')).count(),
            verb: verb_of(action, &name),
            effect: action.effect,
            is_sidelined: NOTICES.iter().any(|it| notice.contains(it))
                || path.split(' ').any(is_preview_version),
            name_words: name.split(' ').count(),
            arguments,
            needed_ids: required.iter().filter_map(|name| identified_by(name)).collect(),
            synonyms: synonyms(&format!("{path} {}", action.summary), team_words),
            path,
        }
    }

    pub fn team_words(&self) -> impl Iterator<Item = &str> {
        self.synonyms.iter().map(|it| it.phrase.as_str())
    }

    pub(super) fn is_read(&self) -> bool {
        self.effect == Effect::Read
    }

    /// Whether it gives the id of a `noun` to a caller that has none.
    pub(super) fn finds(&self, noun: &String) -> bool {
        self.verb == Some(Verb::Search) && self.needed_ids.is_empty() && self.nouns.contains(noun)
    }
}

fn synonyms(text: &str, team_words: &[(String, Vec<String>)]) -> Vec<Synonym> {
    let own = if team_words.is_empty() { Vec::new() } else { words::terms(text) };
    let mut found = Vec::new();
    for (word, phrases) in team_words {
        let vendors = words::query_terms(&spelt_as_words(word));
        if vendors.iter().all(|term| own.contains(term)) {
            found.extend(phrases.iter().map(|phrase| Synonym {
                phrase: phrase.clone(),
                theirs: words::query_terms(phrase),
                vendors: vendors.clone(),
            }));
        }
    }
    found
}

/// As in `v1beta2`.
fn is_preview_version(word: &str) -> bool {
    let stage = word.trim_end_matches(|c: char| c.is_ascii_digit());
    stage.len() < word.len() && (stage.ends_with("alpha") || stage.ends_with("beta"))
}

fn identified_by(argument: &str) -> Option<String> {
    let words = spelt_as_words(argument);
    words::terms(words.strip_suffix(" id")?).pop()
}

fn verb_of(action: &Action, name: &str) -> Option<Verb> {
    let verbs =
        |text: &str| Vec::from_iter(words::terms(text).iter().filter_map(|it| Verb::of(it)));
    let opening: Vec<_> = action.summary.split_whitespace().take(4).collect();
    let named = verbs(name);
    let described = opening.first().and_then(|word| verbs(word).first().copied());
    let is_in_search = action.group.as_deref() == Some("search");
    let method = action.origin.split(' ').next().unwrap_or_default();
    match (method, action.effect) {
        ("DELETE", _) => Some(Verb::Delete),
        (_, Effect::Read) if named.contains(&Verb::Search) || is_in_search => Some(Verb::Search),
        (_, Effect::Read) => {
            let lists = named.first() == Some(&Verb::List)
                || verbs(&opening.join(" ")).contains(&Verb::List)
                || matches!(method, "GET" | "query") && is_plural(&action.origin);
            Some(if lists { Verb::List } else { Verb::Get })
        }
        ("PATCH" | "PUT", _) if named.is_empty() => Some(Verb::Update),
        // A name that only repeats the method says nothing of what the call does.
        ("POST", _) if name.split(' ').next() == Some("post") => {
            described.or(action.origin.ends_with('}').then_some(Verb::Update))
        }
        _ => named.first().copied().or(described),
    }
}
