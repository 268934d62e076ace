//! How alike two passages are, and which are closest to a given text.

use std::time::Instant;

use super::{best, bm25, meaning};
use crate::models::Cores;
use crate::text_index::Zone;
use crate::vector::Vector;
use crate::vectors::Table;
use crate::{Hit, Scope, Search, dates, words};
use ctxfs_core::error::Result;

/// By words and by meaning alike.
const CANDIDATES: usize = 20;
const BATCH: usize = 16;

/// What a passage is compared by.
pub struct Sample<'a> {
    /// Sorted.
    terms: Vec<String>,
    vector: Option<&'a Vector>,
}

pub struct Likeness {
    /// The share of their telling words that both have.
    words: f32,
    cosine: Option<f32>,
}

impl<'a> Sample<'a> {
    pub fn of(scope: &Scope, passage: usize, table: Option<&'a Table>) -> Result<Self> {
        let vector = table.and_then(|table| table.get(&scope.span(passage).gist));
        Ok(Self::new(&scope.gist(passage)?, vector))
    }

    fn new(text: &str, vector: Option<&'a Vector>) -> Self {
        // Two entries of one day have that line in common, whatever they say.
        let body = text.split_once("\n\n").filter(|(first, _)| dates::first_date(first).is_some());
        Self { terms: words::query_terms(body.map_or(text, |(_, body)| body)), vector }
    }

    pub fn has(&self, term: &String) -> bool {
        self.terms.binary_search(term).is_ok()
    }
}

impl Likeness {
    pub fn of(a: &Sample, b: &Sample) -> Self {
        let shared = a.terms.iter().filter(|term| b.has(term)).count();
        let words = (2 * shared) as f32 / (a.terms.len() + b.terms.len()).max(1) as f32;
        Self { words, cosine: a.vector.zip(b.vector).map(|(a, b)| a.cosine(b)) }
    }

    /// One word differs in three, or they are paraphrases that have some words in common.
    pub fn is_nearly_same(&self) -> bool {
        self.words >= 0.6 || self.words >= 0.5 && self.cosine >= Some(0.85)
    }

    /// Enough that one may contradict the other.
    fn is_close(&self) -> bool {
        self.words >= 0.5 || self.cosine >= Some(0.55)
    }

    fn score(&self) -> f32 {
        self.cosine.map_or(self.words, |cosine| f32::midpoint(cosine, self.words))
    }
}

impl Search {
    /// The passages that may be about the same thing as `text`, the closest first.
    pub fn closest(&self, scope: &Scope, text: &str) -> Result<Vec<Hit>> {
        if scope.included().next().is_none() {
            return Ok(Vec::new());
        }
        let text = words::query_start(text);
        let embedder = self.models.embedder().ok().flatten();
        let exact =
            embedder.as_ref().map(|it| it.embed_passages(&[text], Cores::All)).transpose()?;
        let vector = exact.iter().flatten().next().map(|exact| Vector::new(exact));
        let own = Sample::new(text, vector.as_ref());
        let table = embedder.as_ref().map(|embedder| self.vectors.table(embedder));
        let mut candidates = best(&bm25::scores(scope, Zone::Whole, &own.terms)?, CANDIDATES);
        if let Some((table, vector)) = table.as_ref().zip(own.vector) {
            let mut cosines = vec![0.0; scope.includes.len()];
            for (passage, cosine) in meaning::cosines(scope, table, vector).0 {
                cosines[passage as usize] = cosine;
            }
            candidates.extend(best(&cosines, CANDIDATES));
        }
        let mut scores = vec![0.0; scope.includes.len()];
        for (passage, _) in candidates {
            let likeness = Likeness::of(&own, &Sample::of(scope, passage, table.as_deref())?);
            scores[passage] = if likeness.is_close() { likeness.score() } else { 0.0 };
        }
        best(&scores, CANDIDATES).into_iter().map(|(it, score)| scope.hit(it, score)).collect()
    }

    /// Embeds the scope's passages that have no vector yet, for as long as there is time.
    pub fn embed_now(&self, scope: &Scope, deadline: Instant) -> Result<()> {
        if scope.included().next().is_none() {
            return Ok(());
        }
        let Ok(Some(embedder)) = self.models.embedder() else { return Ok(()) };
        let lacking = |table: &Table| {
            let hashes = scope.included().map(|passage| (passage, scope.span(passage).gist));
            let lacking = hashes.filter(|(_, hash)| !table.contains_key(hash)).take(BATCH);
            lacking
                .filter_map(|(passage, hash)| Some((hash, scope.gist(passage).ok()?)))
                .collect::<Vec<_>>()
        };
        // Asked first, since adding waits for the thread that embeds in the background.
        while Instant::now() < deadline && !lacking(&self.vectors.table(&embedder)).is_empty() {
            self.vectors.add(&embedder, Cores::All, lacking)?;
        }
        Ok(())
    }
}
