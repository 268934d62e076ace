//! Ranks a scope's passages for a query. `docs/reference/search.md` explains the steps.

mod actions;
mod bm25;
mod compounds;
mod graph;
mod likeness;
mod meaning;
mod time;
mod weights;

use std::collections::HashMap;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use jiff::tz::TimeZone;

use self::actions::{Actions, Meaning};
use self::graph::Graph;
use super::dates::Periods;
use super::text_index::Zone;
use super::vector::Vector;
use super::{Hit, Query, Scope, Search, SearchResults, Usage, words};
use crate::models::{Embedder, Reranker};
use ctxfs_core::error::Result;
use ctxfs_core::wording::{brief, count};

/// The share of the embeddings in a score, against that of the words.
const MEANING_SHARE: f32 = 0.6;
/// A note is short and turns on names, which an embedding blurs.
const MEANING_SHARE_IN_MEMORY: f32 = 0.5;
/// How far the query's embedding is moved towards those of its first few matches (Rocchio).
const FEEDBACK: f32 = 0.3;
const FEEDBACK_PASSAGES: usize = 5;
/// What the best match among titles adds to a score of at most 1.
const TITLE_BONUS: f32 = 0.15;
/// Below this, a passage that shares no word with the query is taken to be unrelated.
const LEAST_COSINE: f32 = 0.1;
/// What each passage of a file counts against the one before, so that no file floods the list.
const REPEAT_FACTOR: f32 = 0.85;
/// What a memory loses if it is nothing but a question.
const QUESTION_DISCOUNT: f32 = 0.3;
const RERANKED: usize = 30;
/// The cross-encoder reads the query again with each passage.
const RERANKED_QUERY_BYTES: usize = 500;
/// The cross-encoder's share in the score of what it has read.
const RERANKER_SHARE: f32 = 0.7;

/// A passage's number in its scope, and its score.
type Scored = (usize, f32);

impl Search {
    pub fn rank(&self, scope: &Scope, query: &Query, usage: &Usage) -> Result<SearchResults> {
        let terms = words::query_terms(&query.text);
        let mut notes = Vec::new();
        let (asked, scores, titles, graph) = thread::scope(|threads| {
            let asked = threads.spawn(|| self.embed(&query.text));
            let graph = Graph::new(scope);
            let scores = bm25::scores_with(scope, Zone::Whole, &terms, graph.lender());
            let titles = bm25::scores(scope, Zone::Title, &terms);
            (asked.join().unwrap_or_else(|panic| resume_unwind(panic)), scores, titles, graph)
        });
        let mut scores = scores?;
        let asked = asked.unwrap_or_else(|why| {
            notes.push(format!("Searched by words alone: {why}"));
            None
        });
        if let Some((embedder, asked)) = &asked {
            notes.extend(self.add_meaning(scope, embedder, asked, &mut scores));
        }
        let mut scores = graph.hop(&scores);
        for (score, title) in scores.iter_mut().zip(titles?) {
            *score = (*score + TITLE_BONUS * title) / (1.0 + TITLE_BONUS);
        }
        if let Some(actions) = Actions::of(scope, &query.text) {
            let is_reworded = asked.is_some() && actions.request.text != query.text;
            let reworded = if is_reworded { self.embed(&actions.request.text)? } else { None };
            let table = asked.as_ref().map(|(embedder, _)| self.vectors.table(embedder));
            let meaning = asked.as_ref().zip(table.as_deref()).map(|((_, query), table)| Meaning {
                query,
                request: reworded.as_ref().map_or(query, |(_, request)| request),
                table,
            });
            actions.reorder(meaning, usage, &mut scores)?;
        }
        let today = TimeZone::UTC.to_datetime(scope.time).date();
        let periods = Periods::new(words::query_start(&query.text), today);
        discount_questions(scope, &mut scores);
        time::favour_dates(scope, &periods, &mut scores);
        discount_repeats(scope, &mut scores);
        let mut best = best(&scores, query.limit.max(RERANKED));
        match query.rerank.then(|| self.models.reranker()) {
            Some(Ok(Some(reranker))) => rerank(&graph, &reranker, &query.text, &mut best)?,
            Some(Ok(None)) => notes.push("Not reranked: the config has no reranker".into()),
            Some(Err(why)) => notes.push(format!("Not reranked: {why}")),
            None => {}
        }
        let table = asked.as_ref().map(|(embedder, _)| self.vectors.table(embedder));
        let older = time::put_newer_first(scope, &terms, &periods, table.as_deref(), &mut best)?;
        let hit = |(it, score)| Ok(Hit { is_older: older.contains(&it), ..scope.hit(it, score)? });
        let hits = best.into_iter().take(query.limit).map(hit);
        Ok(SearchResults { hits: hits.collect::<Result<_>>()?, notes })
    }

    fn embed(&self, query: &str) -> Result<Option<(Arc<Embedder>, Vector)>> {
        let Some(embedder) = self.models.embedder()? else { return Ok(None) };
        let asked = Vector::new(&embedder.embed_query(words::query_start(query))?);
        Ok(Some((embedder, asked)))
    }

    /// Gives a note if some passages have no vector yet. Those keep the score of their words.
    fn add_meaning(
        &self,
        scope: &Scope,
        embedder: &Embedder,
        asked: &Vector,
        scores: &mut [f32],
    ) -> Option<String> {
        let table = self.vectors.table(embedder);
        let (cosines, waiting) = meaning::cosines(scope, &table, asked);
        let mut is_related: Vec<_> = scores.iter().map(|score| *score > 0.0).collect();
        cosines.iter().for_each(|&(it, cosine)| is_related[it as usize] |= cosine >= LEAST_COSINE);
        let mut shares = vec![MEANING_SHARE; scores.len()];
        for part in scope.numbered_parts().filter(|(_, part)| part.collection.key.is_memory()) {
            scope.passages(part).for_each(|(passage, _)| shares[passage] = MEANING_SHARE_IN_MEMORY);
        }
        let blend = |scores: &mut [f32], cosines: Vec<(u32, f32)>| {
            let range = MinMax::of(cosines.iter().map(|(_, cosine)| *cosine));
            for (passage, cosine) in cosines.into_iter().filter(|it| is_related[it.0 as usize]) {
                let score = &mut scores[passage as usize];
                let share = shares[passage as usize];
                *score = (1.0 - share) * *score + share * range.scale(cosine);
            }
        };
        let mut first = scores.to_vec();
        blend(&mut first, cosines);
        let matches = best(&first, FEEDBACK_PASSAGES).into_iter().map(|(passage, _)| passage);
        let embedded = matches.filter(|it| scope.document_of(*it).part.collection.key.is_eager());
        let matches: Vec<_> = embedded.filter_map(|it| table.get(&scope.span(it).gist)).collect();
        blend(scores, meaning::cosines(scope, &table, &asked.towards(&matches, FEEDBACK)).0);
        (waiting > 0).then(|| {
            self.wake_embedder();
            format!("Not yet embedded, so found by words alone: {}", count(waiting, "passage"))
        })
    }
}

/// Maps the least of some values to 0 and the greatest to 1.
struct MinMax(f32, f32);

impl MinMax {
    fn of(values: impl Iterator<Item = f32>) -> Self {
        values.fold(Self(f32::MAX, f32::MIN), |Self(a, b), x| Self(a.min(x), b.max(x)))
    }

    fn scale(&self, value: f32) -> f32 {
        let Self(least, most) = self;
        if most > least { (value - least) / (most - least) } else { 1.0 }
    }
}

fn best_first(a: &Scored, b: &Scored) -> std::cmp::Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}

fn best(scores: &[f32], count: usize) -> Vec<Scored> {
    let mut best = Vec::new();
    let mut floor = 0.0;
    for (passage, &score) in scores.iter().enumerate() {
        if score > floor {
            best.push((passage, score));
            if best.len() > 2 * count {
                floor = best.select_nth_unstable_by(count, best_first).1.1;
                best.truncate(count);
            }
        }
    }
    best.sort_by(best_first);
    best.truncate(count);
    best
}

/// A question looks like the query, and seldom answers it. The best match is spared, as
/// it may be the very thing that is sought.
fn discount_questions(scope: &Scope, scores: &mut [f32]) {
    let most = scores.iter().copied().fold(0.0, f32::max);
    for part in scope.numbered_parts().filter(|(_, part)| part.collection.key.is_memory()) {
        for (passage, row) in scope.passages(part) {
            if scores[passage] < most {
                scores[passage] *= 1.0 - QUESTION_DISCOUNT * f32::from(row.asks) / 100.0;
            }
        }
    }
}

/// A history's file is no one text, so its records are spared.
fn discount_repeats(scope: &Scope, scores: &mut [f32]) {
    const CANDIDATES: usize = 1000;
    /// Past these, the passages of one file keep their order among other files'.
    const DISCOUNTED_REPEATS: i32 = 4;
    let candidates = best(scores, CANDIDATES);
    let mut seen = HashMap::new();
    scores.fill(0.0);
    for (passage, score) in candidates {
        let file = scope.document_of(passage);
        let before = seen.entry(file.passages().start).or_insert(0);
        scores[passage] = score * REPEAT_FACTOR.powi(DISCOUNTED_REPEATS.min(*before));
        *before += i32::from(file.part.collection.key.is_eager());
    }
}

/// Reorders the first few. None of them falls below the rest, whatever the cross-encoder says.
fn rerank(graph: &Graph, reranker: &Reranker, query: &str, best: &mut [Scored]) -> Result<()> {
    let floor = best.get(RERANKED).map_or(0.0, |(_, score)| *score);
    let length = best.len().min(RERANKED);
    let best = &mut best[..length];
    let gists: Vec<_> = best.iter().map(|it| graph.scope.gist(it.0)).collect::<Result<_>>()?;
    let texts: Vec<_> = gists.iter().map(String::as_str).collect();
    let logits = reranker.score(&brief(query, RERANKED_QUERY_BYTES), &texts)?;
    let mut scores = vec![0.0; graph.scope.includes.len()];
    let new = MinMax::of(logits.iter().copied());
    let old = MinMax::of(best.iter().map(|it| it.1));
    for (&(passage, score), &logit) in best.iter().zip(&logits) {
        scores[passage] =
            RERANKER_SHARE * new.scale(logit) + (1.0 - RERANKER_SHARE) * old.scale(score);
    }
    let scores = graph.hop(&scores);
    for (passage, score) in best.iter_mut() {
        *score = floor + (1.0 - floor) * scores[*passage];
    }
    best.sort_by(best_first);
    Ok(())
}
