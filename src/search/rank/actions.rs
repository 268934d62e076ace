//! Puts the actions of a scope in order among themselves.
//!
//! They keep the scores that they had as passages, and only trade places, so that they crowd out
//! no more documents than before.

use std::collections::HashMap;

use super::weights::*;
use super::{MinMax, Scored, best_first, bm25, compounds};
use crate::action::ActionFacts;
use crate::request::{Request, Verb};
use crate::text_index::Zone;
use crate::usage::Usage;
use crate::vector::Vector;
use crate::vectors::Table;
use crate::{Scope, words};
use ctxfs_core::action::Effect;
use ctxfs_core::error::Result;

/// So many of the best actions bring along the one that finds an id they need, this much of the way.
const BRINGERS: usize = 5;
const BROUGHT: f32 = 0.9;
/// How far above the best action one that was learnt may rise, and the least that it may rise to.
const LEARNT_MARGIN: f32 = 0.1;
const LEARNT_FLOOR: f32 = 0.5;

/// The vectors of the query and of its [`Request::text`], and those of the passages.
pub struct Meaning<'a> {
    pub query: &'a Vector,
    pub request: &'a Vector,
    pub table: &'a Table,
}

pub struct Actions<'a> {
    scope: &'a Scope,
    all: Vec<Candidate<'a>>,
    sources: Vec<&'a str>,
    /// With its compounds spelt out.
    query: String,
    pub request: Request,
}

struct Candidate<'a> {
    passage: usize,
    /// Its index in `sources`. The actions of a source stand together.
    source: usize,
    gist: u64,
    facts: &'a ActionFacts,
}

impl<'a> Actions<'a> {
    /// `None` if the scope has no action.
    pub fn of(scope: &'a Scope, query: &str) -> Option<Self> {
        let mut all = Vec::new();
        let mut sources = Vec::new();
        for (start, part) in scope.numbered_parts() {
            let Some(name) = part.collection.key.tool_source() else { continue };
            let before = all.len();
            all.extend(scope.passages((start, part)).filter_map(|(passage, row)| {
                let facts = part.snapshot.documents[row.document].annotations.action.as_deref()?;
                Some(Candidate { passage, source: sources.len(), gist: row.gist, facts })
            }));
            sources.extend((all.len() > before).then_some(name));
        }
        let facts: Vec<_> = all.iter().map(|it| it.facts).collect();
        let query = (!all.is_empty()).then(|| compounds::spelt_out(query, &facts))?;
        let request = Request::new(&query, sources.iter().copied());
        Some(Self { scope, all, sources, query, request })
    }

    /// `scores` has one for each passage of the scope.
    pub fn reorder(
        &self,
        meaning: Option<Meaning>,
        usage: &Usage,
        scores: &mut [f32],
    ) -> Result<()> {
        let only_actions = self.scope.only_actions();
        let by_words = |scope, zone, terms: &[String]| -> Result<Vec<f32>> {
            let scores = bm25::scores(scope, zone, terms)?;
            Ok(only_actions.included().map(|passage| scores[passage]).collect())
        };
        let words = by_words(&only_actions, Zone::Whole, &words::query_terms(&self.query))?;
        let titles = by_words(&only_actions, Zone::Title, &self.request.terms)?;
        let not_narrowed = only_actions.without_narrowed();
        let arguments = by_words(&not_narrowed, Zone::Details, &self.request.terms)?;
        let mut own = self.by_text(&words, &titles, meaning);
        self.add_by_source(&mut own);
        self.add_by_name(&mut own);
        let mut matches: Vec<Scored> = Vec::new();
        for (index, action) in self.all.iter().enumerate() {
            own[index] += ARGUMENT_WORDS * arguments[index] + self.by_intent(action.facts);
            if scores[action.passage] > 0.0 || arguments[index] > 0.0 || titles[index] > 0.0 {
                matches.push((index, own[index]));
            }
        }
        self.bring_finders(&mut matches, &own);
        self.hand_out(&matches, scores);
        self.lift_learnt(usage, &own, scores);
        Ok(())
    }

    /// What has no vector yet goes by its words.
    fn by_text(&self, words: &[f32], titles: &[f32], meaning: Option<Meaning>) -> Vec<f32> {
        let scaled = |hash: fn(&Candidate) -> u64, asked: Option<&Vector>, otherwise: &[f32]| {
            let cosine = |action| Some(meaning.as_ref()?.table.get(&hash(action))?.cosine(asked?));
            let cosines: Vec<_> = self.all.iter().map(cosine).collect();
            let range = MinMax::of(cosines.iter().flatten().copied());
            let either =
                |(cosine, other): (Option<f32>, &f32)| cosine.map_or(*other, |it| range.scale(it));
            cosines.into_iter().zip(otherwise).map(either).collect::<Vec<_>>()
        };
        let whole = scaled(|it| it.gist, meaning.as_ref().map(|it| it.query), words);
        let headline =
            scaled(|it| it.facts.headline_hash, meaning.as_ref().map(|it| it.request), titles);
        let sum =
            |at: usize| WORDS * words[at] + MEANING * whole[at] + HEADLINE_MEANING * headline[at];
        (0..words.len()).map(sum).collect()
    }

    fn add_by_source(&self, mut own: &mut [f32]) {
        for actions in self.all.chunk_by(|a, b| a.source == b.source) {
            let (own_of_source, rest) = own.split_at_mut(actions.len());
            own = rest;
            let is_named =
                self.request.sources.iter().any(|it| it == self.sources[actions[0].source]);
            let common = BEST_OF_SOURCE * own_of_source.iter().copied().fold(0.0, f32::max)
                + if is_named { NAMED_SOURCE } else { 0.0 }
                - SOURCE_SIZE * ln(actions.len());
            let plainness = |Candidate { facts, .. }: &Candidate| {
                ARGUMENTS * ln(1 + facts.arguments)
                    - NAME_LENGTH * ln(facts.name_words)
                    - DEPTH * ln(facts.depth.max(1))
            };
            // Vendors differ in style, so an action is plain only beside those of its own source.
            let plainness: Vec<_> = actions.iter().map(plainness).collect();
            let usual = plainness.iter().sum::<f32>() / actions.len() as f32;
            for (score, plainness) in own_of_source.iter_mut().zip(plainness) {
                *score += common + plainness - usual;
            }
        }
    }

    fn add_by_name(&self, own: &mut [f32]) {
        let mut counts = HashMap::<&str, usize>::new();
        for term in self.all.iter().flat_map(|action| action.facts.terms.split(' ')) {
            *counts.entry(term).or_default() += 1;
        }
        let rarity = |term: &str| {
            ln(self.all.len() + 1) - (counts.get(term).map_or(0.0, |it| *it as f32) + 0.5).ln()
        };
        let nouns = self.request.terms.iter().filter(|term| Verb::of(term).is_none());
        let asked: HashMap<_, _> = nouns.map(|term| (term.as_str(), rarity(term))).collect();
        // In the terms' order, so that the sum is the same each time.
        let whole: f32 =
            self.request.terms.iter().filter_map(|term| asked.get(term.as_str())).sum();
        for (score, Candidate { facts, .. }) in own.iter_mut().zip(&self.all) {
            let mut used = facts.synonyms.iter().filter(|it| self.request.has_all(&it.theirs));
            let is_lacking = |noun: &&String| {
                !asked.contains_key(noun.as_str())
                    && !used.clone().any(|it| it.vendors.contains(noun))
            };
            let covered: f32 = facts.terms.split(' ').filter_map(|term| asked.get(term)).sum();
            let lacking: f32 = facts.nouns.iter().filter(is_lacking).map(|noun| rarity(noun)).sum();
            *score +=
                QUERY_COVERED * covered / whole.max(f32::MIN_POSITIVE) - NAME_UNCOVERED * lacking;
            if !facts.main_nouns.is_empty()
                && !facts.main_nouns.iter().any(|noun| is_lacking(&noun))
            {
                *score += NAME_COVERED;
            }
            *score += used.next().map_or(0.0, |_| TEAM_WORD);
        }
    }

    fn by_intent(&self, facts: &ActionFacts) -> f32 {
        let verbs = self.request.verb.zip(facts.verb);
        let Request { opening, wants_list, wants_change, .. } = &self.request;
        let parts = [
            (SAME_OPENING, facts.openings.split(' ').any(|term| term == opening)),
            (LIST_FOR_PLURAL, *wants_list && matches!(facts.verb, Some(Verb::List | Verb::Search))),
            (
                CHANGE_FOR_OTHER_VERB,
                *wants_change && !facts.is_read() && facts.verb != Some(Verb::Create),
            ),
            (SAME_VERB, verbs.is_some_and(|(asked, own)| asked == own)),
            (SAME_EFFECT, verbs.is_some_and(|(asked, own)| asked.is_read() == own.is_read())),
            (READ_FOR_QUESTION, self.request.wants_read == Some(true) && facts.is_read()),
            (WRITE_FOR_ORDER, self.request.wants_read == Some(false) && !facts.is_read()),
            (-SIDELINED, facts.is_sidelined),
        ];
        parts.into_iter().filter(|(_, holds)| *holds).map(|(weight, _)| weight).sum()
    }

    /// Leaves `matches` in order.
    fn bring_finders(&self, matches: &mut Vec<Scored>, own: &[f32]) {
        matches.sort_by(best_first);
        let bringers: Vec<_> = matches.iter().take(BRINGERS).copied().collect();
        for (index, score) in bringers {
            let Candidate { source, facts, .. } = self.all[index];
            for noun in &facts.needed_ids {
                let finders = self.all.iter().enumerate();
                let finders = finders.filter(|(_, it)| it.source == source && it.facts.finds(noun));
                let Some((finder, _)) = finders.min_by_key(|(_, it)| it.facts.nouns.len()) else {
                    continue;
                };
                let lifted = own[finder] + BROUGHT * (score - own[finder]);
                match matches.iter_mut().find(|(index, _)| *index == finder) {
                    Some((_, score)) => *score = score.max(lifted),
                    None => matches.push((finder, lifted)),
                }
            }
        }
        matches.sort_by(best_first);
    }

    /// Gives the best match the best of the actions' scores, and so on down.
    fn hand_out(&self, matches: &[Scored], scores: &mut [f32]) {
        const LEAST: f32 = 1e-3;
        let mut places: Vec<_> =
            self.all.iter().map(|it| std::mem::take(&mut scores[it.passage])).collect();
        places.sort_by(|a, b| b.total_cmp(a));
        let mut last = 1.0_f32;
        for ((index, _), place) in matches.iter().zip(places) {
            last = place.max(LEAST).min(last.next_down());
            scores[self.all[*index].passage] = last;
        }
    }

    /// An agent may search for one thing and then go on to another, and that teaches nothing.
    fn may_be_meant(&self, facts: &ActionFacts, is_indirect: bool) -> bool {
        let Request { verb, terms, .. } = &self.request;
        let nouns = || terms.iter().filter(|term| Verb::of(term).is_none());
        let is_named = |it: &Candidate| {
            it.facts.verb == *verb
                && nouns().count() > 0
                && nouns().all(|noun| it.facts.nouns.contains(noun))
        };
        let is_unrelated = !nouns().any(|noun| facts.nouns.contains(noun));
        let is_other_effect = match (verb, facts.effect) {
            (Some(Verb::Delete), Effect::Destructive) | (None, Effect::Read | Effect::Write) => {
                false
            }
            (None, Effect::Destructive) => is_indirect,
            (Some(verb), Effect::Destructive) => verb.is_read() || is_indirect,
            (Some(verb), Effect::Read) => !verb.is_read(),
            // Many a read is a POST, or an MCP tool that does not say what it is.
            (Some(verb), Effect::Write) => {
                verb.is_read() && facts.verb.is_some_and(|own| !own.is_read())
            }
        };
        !(is_other_effect || is_unrelated && verb.is_some() && self.all.iter().any(is_named))
    }

    fn lift_learnt(&self, usage: &Usage, own: &[f32], scores: &mut [f32]) {
        let best = self.all.iter().map(|it| scores[it.passage]).fold(0.0, f32::max);
        let ceiling = (best + LEARNT_MARGIN).clamp(LEARNT_FLOOR, 1.0);
        let mut shares = HashMap::<usize, f32>::new();
        for lesson in &usage.lessons {
            let likeness = lesson.likeness(&self.request, &self.sources);
            let files = lesson
                .actions
                .iter()
                .filter(|_| likeness > 0.0)
                .filter_map(|path| self.scope.file_at(path));
            let index_of = |passage| self.all.binary_search_by_key(&passage, |it| it.passage).ok();
            let mut called: Vec<_> =
                files.filter_map(|file| index_of(file.passages().start)).collect();
            called.retain(|index| self.may_be_meant(self.all[*index].facts, lesson.is_indirect));
            // The call that fits the query was its aim. The others were steps on the way.
            called.sort_by(|&a, &b| own[b].total_cmp(&own[a]));
            for (place, index) in called.into_iter().enumerate() {
                let share = shares.entry(self.all[index].passage).or_default();
                *share = share.max(likeness / (1 + 2 * place) as f32);
            }
        }
        for (passage, share) in shares {
            scores[passage] += share * (ceiling - scores[passage]);
        }
    }
}

fn ln(count: usize) -> f32 {
    (count as f32).ln()
}
