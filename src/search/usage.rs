//! Which actions one agent went on to call after each of its queries.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::request::Request;
use super::words;

/// A call that comes later than this has nothing to do with the query.
const LONGEST_GAP: Duration = Duration::from_secs(10 * 60);
/// An agent that misses tries other words, so a call may answer the searches before the last too.
const MAX_OPEN_SEARCHES: usize = 3;
const MAX_OPEN_TRAILS: usize = 64;
const MAX_LESSONS: usize = 500;
/// Queries that share less than this of their terms are not alike.
const LEAST_LIKENESS: f32 = 0.6;

/// Its times count from 1970.
#[derive(Clone, Default)]
pub struct Usage {
    /// The oldest first.
    pub(super) lessons: VecDeque<Lesson>,
    trails: Vec<Trail>,
    live_runs: HashSet<String>,
}

#[derive(Clone)]
pub(super) struct Lesson {
    query: String,
    /// From the mount's root.
    pub actions: Vec<PathBuf>,
    /// Another search came between, so it may have been about something else.
    pub is_indirect: bool,
}

/// One run's latest queries, and what it has called since.
#[derive(Clone)]
struct Trail {
    run: String,
    asked: Duration,
    /// The queries of each.
    searches: Vec<Vec<String>>,
    /// Each with the query that it answers.
    calls: Vec<(String, PathBuf)>,
}

impl Usage {
    pub fn run_began(&mut self, run: &str) {
        self.live_runs.insert(run.to_owned());
    }

    pub fn run_ended(&mut self, run: &str) {
        self.live_runs.remove(run);
    }

    pub fn asked(&mut self, run: &str, time: Duration, queries: &[&str]) {
        let unanswered = self.take_trail(run, time).filter(|trail| trail.calls.is_empty());
        let mut searches = unanswered.map(|trail| trail.searches).unwrap_or_default();
        searches.push(queries.iter().map(|query| words::query_start(query).to_owned()).collect());
        searches.drain(..searches.len().saturating_sub(MAX_OPEN_SEARCHES));
        self.trails.drain(..self.trails.len().saturating_sub(MAX_OPEN_TRAILS));
        self.trails.push(Trail { run: run.to_owned(), asked: time, searches, calls: Vec::new() });
    }

    pub fn succeeded(&mut self, run: &str, time: Duration, action: &Path) {
        let Some(mut trail) = self.take_trail(run, time) else { return };
        if let Some((search, query)) = trail.answered_by(action) {
            let retried = trail.searches[..search]
                .iter()
                .filter(|it| it.len() == 1 && trail.calls.is_empty());
            for earlier in retried.flatten().filter(|earlier| **earlier != query) {
                self.learn(Lesson {
                    query: earlier.clone(),
                    actions: vec![action.into()],
                    is_indirect: true,
                });
            }
            trail.calls.push((query.clone(), action.into()));
            let actions =
                trail.calls.iter().filter(|it| it.0 == query).map(|it| it.1.clone()).collect();
            self.learn(Lesson { query, actions, is_indirect: false });
        }
        self.trails.push(Trail { run: run.to_owned(), ..trail });
    }

    fn learn(&mut self, lesson: Lesson) {
        self.lessons.retain(|known| known.query != lesson.query);
        self.lessons.push_back(lesson);
        self.lessons.drain(..self.lessons.len().saturating_sub(MAX_LESSONS));
    }

    /// Each line of `exec` is a run of its own, so a run takes over from one that is not live.
    fn take_trail(&mut self, run: &str, time: Duration) -> Option<Trail> {
        self.trails.retain(|trail| time <= trail.asked + LONGEST_GAP);
        let own = self.trails.iter().position(|trail| trail.run == run);
        let left = || self.trails.iter().rposition(|trail| !self.live_runs.contains(&trail.run));
        own.or_else(left).map(|index| self.trails.remove(index))
    }
}

impl Trail {
    /// The query that shares most with the action's path, or else the next one of the last search.
    fn answered_by(&self, action: &Path) -> Option<(usize, String)> {
        let all = self
            .searches
            .iter()
            .enumerate()
            .flat_map(|(at, it)| it.iter().map(move |query| (at, query)));
        // One call more than there are queries, since the first may only fetch an id.
        if self.calls.len() > all.clone().count() || self.calls.iter().any(|it| it.1 == action) {
            return None;
        }
        let own = words::terms(&action.iter().skip(2).collect::<PathBuf>().to_string_lossy());
        let fit = |(search, query): &(usize, &String)| {
            let shared = words::query_terms(query).iter().filter(|term| own.contains(term)).count();
            (shared, *search, self.calls.iter().all(|it| it.0 != **query))
        };
        all.rev().max_by_key(fit).map(|(search, query)| (search, query.clone()))
    }
}

impl Lesson {
    /// From 0, for a request that it says nothing about, to 1 for the same one.
    pub fn likeness(&self, request: &Request, sources: &[&str]) -> f32 {
        let own = Request::new(&self.query, sources.iter().copied());
        let shared = own.terms.iter().filter(|term| request.terms.contains(term)).count();
        let likeness = shared as f32 / ((own.terms.len() * request.terms.len()) as f32).sqrt();
        let other_verb = own.verb.zip(request.verb).is_some_and(|(one, other)| one != other);
        let names_ours = |source: &String| {
            self.actions.iter().any(|path| path.starts_with(Path::new("tools").join(source)))
        };
        let other_source = !request.sources.is_empty()
            && request.sources != own.sources
            && !request.sources.iter().any(names_ours);
        if likeness >= LEAST_LIKENESS && !other_verb && !other_source { likeness } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minutes: u64) -> Duration {
        Duration::from_secs(60 * minutes)
    }

    fn lessons(usage: &Usage) -> Vec<String> {
        usage.lessons.iter().map(|it| format!("{} {:?}", it.query, it.actions)).collect()
    }

    #[test]
    fn live_runs_learn_apart_and_a_late_call_teaches_nothing() {
        let mut usage = Usage::default();
        for run in ["a", "b", "c"] {
            usage.run_began(run);
        }
        usage.asked("a", at(0), &["first"]);
        usage.asked("b", at(0), &["second"]);
        usage.succeeded("c", at(1), "z".as_ref());
        usage.succeeded("a", at(1), "x".as_ref());
        usage.succeeded("b", at(11), "y".as_ref());
        assert_eq!(lessons(&usage), [r#"first ["x"]"#]);
    }

    #[test]
    fn a_miss_learns_from_the_retry_and_a_new_lesson_replaces_the_old() {
        let mut usage = Usage::default();
        usage.asked("1", at(0), &["miss"]);
        usage.asked("2", at(0), &["hit"]);
        usage.succeeded("3", at(0), "x".as_ref());
        usage.asked("4", at(1), &["hit"]);
        for action in ["y", "y", "z", "unrelated"] {
            usage.succeeded("5", at(1), action.as_ref());
        }
        assert_eq!(lessons(&usage), [r#"miss ["x"]"#, r#"hit ["y", "z"]"#]);
    }

    #[test]
    fn a_call_answers_one_of_several_queries() {
        let mut usage = Usage::default();
        usage.asked("1", at(0), &["look around", "create refund", "tidy up"]);
        for action in ["tools/s/refunds/post", "tools/s/x", "tools/s/y"] {
            usage.succeeded("1", at(0), action.as_ref());
        }
        let expected = [
            r#"create refund ["tools/s/refunds/post"]"#,
            r#"look around ["tools/s/x"]"#,
            r#"tidy up ["tools/s/y"]"#,
        ];
        assert_eq!(lessons(&usage), expected);
    }

    #[test]
    fn another_verb_or_source_is_no_like_query() {
        let lesson = Lesson {
            query: "create shop gift card".into(),
            actions: vec!["tools/shop/x".into()],
            is_indirect: false,
        };
        let sources = ["shop", "bank"];
        let likeness = |query| lesson.likeness(&Request::new(query, sources), &sources);
        assert_eq!(likeness("Create a gift card 4711"), 1.0);
        assert_eq!(likeness("delete gift card"), 0.0);
        assert_eq!(likeness("bank create gift card"), 0.0);
    }
}
