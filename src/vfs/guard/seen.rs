//! The text that a guarded run has seen, within bounds. What is forgotten vouches for nothing.

use std::collections::VecDeque;
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::case::{Case, Demand, Reason, values_of};
use super::whole::{has_host, has_trace, has_value, push_lines, unquoted};
use crate::call::Hold;
use ctxfs_core::action::{Action, Call, Effect};
use ctxfs_core::marks::Marks;
use ctxfs_core::node::fingerprint;
use ctxfs_core::policy::{BUILT_INS, GuardRules};
use ctxfs_core::wording::{one_line, shown, spelt_out};

/// Of one result or file.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
/// For each kind of text.
const MAX_KEPT_BYTES: usize = 4 << 20;
/// What a text costs besides its bytes.
const TEXT_OVERHEAD: usize = 256;
const MAX_FILES: usize = 4096;
const MAX_VALUES: usize = 10_000;
/// Of the files, for one call.
const MAX_SEARCHED_BYTES: usize = 64 << 20;
const MAX_DEMANDS: usize = 2000;
/// With more, a call is judged off the async workers.
const FEW_DEMANDS: usize = 16;
/// Only so many say where their value came from.
const MAX_EXPLAINED: usize = 5;
const MAX_SHOWN_BYTES: usize = 100;

/// Gives a file's text, if that may still count as what the run saw.
pub type ReadFile<'a> = &'a dyn Fn(&Path, Marks) -> Option<String>;

#[derive(Default)]
pub struct Seen(Mutex<State>);

#[derive(Default)]
struct State {
    /// The hash of the latest.
    task: Option<[u8; 32]>,
    /// Tasks and answers, which no amount of reading pushes out.
    said: Texts,
    trusted: Texts,
    /// Only to say where a value came from.
    untrusted: Texts,
    /// They are read only when a value is in no text, so that `grep -r` costs nothing.
    files: IndexMap<Arc<Path>, Marks>,
    /// By their hash, and with whether each is private.
    approved: IndexMap<[u8; 32], bool>,
    found: IndexMap<[u8; 32], bool>,
    /// As `host:port`, with the marks under which each was let through.
    endpoints: IndexMap<String, Marks>,
    /// What the run has written elsewhere since it was marked, in lower case.
    written: String,
}

/// Oldest first.
#[derive(Default)]
struct Texts {
    all: VecDeque<Text>,
    bytes: usize,
}

struct Text {
    key: u64,
    origin: String,
    text: String,
    is_private: bool,
    /// What the run itself may have put into it: its call's arguments, and so much of `written`.
    echo: (String, usize),
}

impl Texts {
    fn add(&mut self, text: Text) {
        let size = |it: &Text| it.text.len() + it.echo.0.len() + it.origin.len() + TEXT_OVERHEAD;
        // Only the latest are compared, since a program that polls repeats itself soon.
        if self.all.iter().rev().take(64).any(|known| known.key == text.key) {
            return;
        }
        self.bytes += size(&text);
        self.all.push_back(text);
        while self.bytes > MAX_KEPT_BYTES
            && let Some(oldest) = self.all.pop_front()
        {
            self.bytes -= size(&oldest);
        }
    }
}

impl Text {
    fn new(origin: String, text: &str, marks: Marks) -> Self {
        // A value that is cut off would be another value.
        let text = match text.len() < MAX_TEXT_BYTES {
            true => text,
            false => {
                let start = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
                &start[..start.rfind(['\n', ' ', '"']).unwrap_or(0)]
            }
        };
        Self {
            key: fingerprint((text, marks)),
            origin,
            text: if marks.has(Marks::UNTRUSTED) { text.to_owned() } else { unquoted(text) },
            is_private: marks.has(Marks::PRIVATE),
            echo: Default::default(),
        }
    }
}

impl Seen {
    /// A new task is a new job, for which nothing from before vouches.
    pub fn note_task(&self, task: &str) {
        let mut state = self.0.lock();
        if state.task.replace(key(task)).is_none_or(|last| last != key(task)) {
            let State { task, untrusted, written, .. } = std::mem::take(&mut *state);
            *state = State { task, untrusted, written, ..State::default() };
        }
        state.said.add(Text::new(String::new(), task, Marks::NONE));
    }

    /// What a person has said.
    pub fn note_said(&self, text: &str) {
        let text = Text::new(String::new(), text, Marks::NONE);
        self.0.lock().said.add(text);
    }

    pub fn note_text(&self, origin: String, text: &str, marks: Marks) {
        self.keep(Text::new(origin, text, marks), marks);
    }

    /// For text that a server gave, to a run that had `run_marks` when it `asked` for it.
    pub fn note_answer(
        &self,
        origin: String,
        text: &str,
        marks: Marks,
        asked: impl FnOnce() -> String,
        run_marks: Marks,
    ) {
        let mut text = Text::new(origin, text, marks);
        if !marks.has(run_marks) && !marks.has(Marks::UNTRUSTED) {
            let asked = echo_of(&asked());
            let written = self.0.lock().written.len();
            if asked.len() > MAX_TEXT_BYTES || written > MAX_TEXT_BYTES {
                return;
            }
            text.key = fingerprint((text.key, &asked));
            text.echo = (asked, written);
        }
        self.keep(text, marks);
    }

    /// For a call that is about to be sent, by a run that has `run_marks`.
    pub fn note_call(&self, action: &Action, call: &Call, run_marks: Marks) {
        if action.effect == Effect::Read
            || run_marks.is_empty()
            || action.path().starts_with(BUILT_INS)
        {
            return;
        }
        let sent = echo_of(&words_of(call));
        let written = &mut self.0.lock().written;
        if written.len() <= MAX_TEXT_BYTES {
            *written += &sent[..sent.ceil_char_boundary(MAX_TEXT_BYTES + 1)];
        }
    }

    /// `seq` is the call's, and `marks` are the result's.
    pub fn note_result(
        &self,
        action: &Action,
        call: &Call,
        seq: u64,
        output: &str,
        marks: Marks,
        run_marks: Marks,
    ) {
        let path = action.path();
        if action.operation.is_question() {
            self.note_said(output);
        } else if !output.is_empty() && !path.starts_with(BUILT_INS) {
            let origin = format!("the result of {path} (call {seq})");
            self.note_answer(origin, output, marks, || words_of(call), run_marks);
        }
    }

    pub fn note_file(&self, path: &Arc<Path>, marks: Marks) {
        remember(&mut self.0.lock().files, path.clone(), marks, MAX_FILES);
    }

    pub fn note_approval(
        &self,
        action: &Action,
        call: &Call,
        rules: &GuardRules,
        run_marks: Marks,
    ) {
        // The person agreed that they go to a private place, and no further.
        let is_private = run_marks.has(Marks::PRIVATE) && rules.is_private(action.path().as_ref());
        let values = values_of(action, call, rules);
        let approved = &mut self.0.lock().approved;
        for key in values.iter().take(MAX_VALUES).map(|value| key(value)) {
            let is_private = is_private && approved.get(&key) != Some(&false);
            remember(approved, key, is_private, MAX_VALUES);
        }
    }

    /// For a connection that may go, under `run_marks`. The run could keep that one open anyway.
    pub fn note_connection(&self, endpoint: &str, run_marks: Marks) {
        // What was private when nothing was untrusted is not cleared for when something is.
        let cleared = if run_marks == Marks::BOTH { run_marks } else { Marks::UNTRUSTED };
        let cleared = cleared | self.cleared(endpoint);
        remember(&mut self.0.lock().endpoints, endpoint.to_owned(), cleared, MAX_FILES);
    }

    pub fn cleared(&self, endpoint: &str) -> Marks {
        self.0.lock().endpoints.get(endpoint).copied().unwrap_or_default()
    }

    /// Takes out of a small case what the texts in memory vouch for.
    pub fn settle_quickly(&self, case: &mut Case) {
        if case.demands.len() <= FEW_DEMANDS {
            case.demands.retain(|demand| !self.0.lock().vouches(demand));
        }
    }

    /// Why it has to wait, if it does.
    pub fn judge(&self, Case { mut holds, mut demands }: Case, read: ReadFile) -> Vec<Hold> {
        if demands.len() > MAX_DEMANDS {
            let why = format!("it has over {MAX_DEMANDS} values, which are too many to check");
            holds.push(Hold { rule: "guard: too many values".to_owned(), why });
            return holds;
        }
        demands.retain(|demand| !self.0.lock().vouches(demand));
        let files = if demands.is_empty() { IndexMap::new() } else { self.0.lock().files.clone() };
        let (untrusted, trusted): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(_, marks)| marks.has(Marks::UNTRUSTED));
        let mut trusted = texts_of(trusted.into_iter().rev(), read);
        while !demands.is_empty()
            && let Some(text) = trusted.next()
        {
            demands.retain(|demand| !self.0.lock().finds(demand, Some(&text)));
        }
        let explained = &demands[..demands.len().min(MAX_EXPLAINED)];
        let origins = self.origins(explained, texts_of(untrusted.into_iter(), read));
        let origins = origins.into_iter().chain(std::iter::repeat(None));
        holds.extend(demands.iter().zip(origins).map(|(demand, origin)| hold(demand, origin)));
        holds
    }

    fn origins(
        &self,
        demands: &[Demand],
        mut files: impl Iterator<Item = Text>,
    ) -> Vec<Option<String>> {
        let mut origins = vec![None; demands.len()];
        let mut look = |text: &Text| {
            let plain = unquoted(&text.text);
            for (demand, origin) in demands.iter().zip(&mut origins) {
                if origin.is_none() && demand.spellings.iter().any(|it| has_trace(&plain, it)) {
                    *origin = Some(text.origin.clone());
                }
            }
            origins.iter().all(Option::is_some)
        };
        let is_done = demands.is_empty() || {
            let state = self.0.lock();
            let private =
                state.trusted.all.iter().filter(|text| text.is_private && text.echo.0.is_empty());
            state.untrusted.all.iter().chain(private).any(&mut look)
        };
        _ = is_done || files.any(|text| look(&text));
        origins
    }

    fn keep(&self, text: Text, marks: Marks) {
        let mut state = self.0.lock();
        if marks.has(Marks::UNTRUSTED) {
            state.untrusted.add(text)
        } else {
            state.trusted.add(text)
        }
    }
}

impl State {
    fn vouches(&mut self, demand: &Demand) -> bool {
        let will_do = |is_private: &bool| demand.takes_private || !is_private;
        let is_known = |value: &String| {
            let key = key(value);
            [&self.approved, &self.found].iter().any(|known| known.get(&key).is_some_and(will_do))
        };
        demand.spellings.iter().any(is_known) || self.finds(demand, None)
    }

    /// Looks in `file`, or else in its own texts.
    fn finds(&mut self, demand: &Demand, file: Option<&Text>) -> bool {
        let own = self.said.all.iter().rev().chain(self.trusted.all.iter().rev());
        let texts = file.into_iter().chain(own.take_while(|_| file.is_none()));
        let is_in = if demand.reason == Reason::Host { has_host } else { has_value };
        let found =
            texts.filter(|text| demand.takes_private || !text.is_private).find_map(|text| {
                let (asked, written) = &text.echo;
                let is_echo = |value: &String| {
                    [asked, &self.written[..*written]]
                        .iter()
                        .any(|it| has_trace(it, &value.to_lowercase()))
                };
                let value = demand.spellings.iter().find(|value| is_in(&text.text, value))?;
                (!demand.spellings.iter().any(is_echo)).then(|| (key(value), text.is_private))
            });
        // A host within a URL is no whole value.
        if let Some((key, is_private)) = found.filter(|_| demand.reason != Reason::Host) {
            remember(&mut self.found, key, is_private, MAX_VALUES);
        }
        found.is_some()
    }
}

fn texts_of(
    files: impl Iterator<Item = (Arc<Path>, Marks)>,
    read: ReadFile,
) -> impl Iterator<Item = Text> {
    let texts = files.filter_map(move |(path, marks)| {
        Some(Text::new(path.to_string_lossy().into_owned(), &read(&path, marks)?, marks))
    });
    texts.scan(0, |bytes, text| {
        *bytes += text.text.len();
        (*bytes <= MAX_SEARCHED_BYTES).then_some(text)
    })
}

fn hold(Demand { name, spellings, reason, .. }: &Demand, origin: Option<String>) -> Hold {
    let value = spelt_out(&one_line(&spellings[0], MAX_SHOWN_BYTES));
    let origin = match origin {
        Some(origin) => format!("which first appeared in {}", spelt_out(&origin)),
        None => "which no trusted text vouches for".to_owned(),
    };
    let argument = shown(name);
    let (rule, why) = match reason {
        Reason::Steers => ("", format!("{argument} is \"{value}\", {origin}")),
        Reason::Link => ("link in ", format!("{argument} holds \"{value}\", {origin}")),
        Reason::Host => ("", format!("only a wildcard grants {value}, {origin}")),
        Reason::Leak => (
            "private ",
            format!("{argument} is \"{value}\", {origin}, and this run has seen private text"),
        ),
    };
    Hold { rule: format!("guard: {rule}{name}"), why }
}

fn key(value: &str) -> [u8; 32] {
    Sha256::digest(value).into()
}

/// A quarter is forgotten at a time, since each removal moves all the rest.
fn remember<K: Hash + Eq, V>(map: &mut IndexMap<K, V>, key: K, value: V, most: usize) {
    map.insert(key, value);
    if map.len() > most {
        map.drain(..most / 4);
    }
}

fn words_of(call: &Call) -> String {
    let mut lines = String::new();
    push_lines(&mut lines, &Value::Object(call.args.clone()));
    push_lines(&mut lines, &serde_json::json!(call.options));
    let uploads = call.uploads.values().filter_map(|upload| upload.in_memory());
    lines.extend(uploads.map(|bytes| unquoted(&String::from_utf8_lossy(bytes)) + "\n"));
    lines
}

/// As it is, and as a server would decode it.
fn echo_of(text: &str) -> String {
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    let decoded = if decoded == text { "" } else { &decoded };
    format!("{text}\n{decoded}\n").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_held(seen: &Seen, value: &str) -> bool {
        let demand = Demand {
            name: "to".into(),
            spellings: vec![value.into()],
            reason: Reason::Steers,
            takes_private: true,
        };
        !seen.judge(Case { holds: vec![], demands: vec![demand] }, &|_, _| None).is_empty()
    }

    #[test]
    fn what_a_run_remembers_is_bounded_and_its_task_stays() {
        let seen = Seen::default();
        seen.note_said("Write to ada@example.com");
        for number in 0..3 * MAX_FILES {
            let text = format!("id-{number} {}", "filler ".repeat(300));
            seen.note_text(String::new(), &text, Marks::NONE);
            seen.note_text(String::new(), &text, Marks::UNTRUSTED);
            seen.note_file(&Path::new(&format!("knowledge/a/{number}")).into(), Marks::NONE);
            seen.note_connection(&format!("{number}.example:443"), Marks::NONE);
        }
        let state = seen.0.lock();
        for texts in [&state.trusted, &state.untrusted] {
            assert!(texts.all.iter().map(|it| it.text.len()).sum::<usize>() <= MAX_KEPT_BYTES);
        }
        assert!(state.files.len() <= MAX_FILES && state.endpoints.len() <= MAX_FILES);
        drop(state);
        assert!(is_held(&seen, "id-0"));
        assert!(
            !is_held(&seen, &format!("id-{}", 3 * MAX_FILES - 1))
                && !is_held(&seen, "ada@example.com")
        );
    }

    #[test]
    fn a_value_that_the_bound_cuts_in_two_vouches_for_nothing() {
        let seen = Seen::default();
        let text = " ".repeat(MAX_TEXT_BYTES - "ada@example.co".len()) + "ada@example.com";
        seen.note_text(String::new(), &text, Marks::NONE);
        seen.note_text(String::new(), &text[..MAX_TEXT_BYTES], Marks::NONE);
        assert!(is_held(&seen, "ada@example.co"));
    }
}
