//! All that a pack could hold, in the order in which it gets the budget, and without repeats.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::Pack;
use super::item::{Item, Section};
use crate::builtins::fact;
use crate::builtins::search::MAX_LIMIT;
use crate::call::synopsis;
use crate::view::{Searcher, View};
use ctxfs_core::citation::SourceState;
use ctxfs_core::error::Result;
use ctxfs_search::{Hit, Query, SearchResults};

/// Hardly an item is smaller, with its path.
const TOKENS_PER_ITEM: usize = 20;
const MIN_HITS: usize = 50;

/// A task needs few tools, and a large API has dozens that look alike.
const MAX_STRONG_TOOLS: usize = 10;

/// What a passage counts for beside a page that cites it, and the least that the page has to reach.
const CITED_SHARE: f32 = 0.5;

pub struct Candidates {
    pub passages: Vec<Item>,
    /// Whether the search had more to give.
    pub is_partial: bool,
    pub notes: Vec<String>,
}

impl Candidates {
    pub fn gather(view: &View, searcher: Searcher, pack: &Pack) -> Result<Self> {
        let limit = (pack.budget() / TOKENS_PER_ITEM).clamp(MIN_HITS, MAX_LIMIT);
        let query = Query { text: pack.task.clone(), limit, rerank: pack.rerank };
        let SearchResults { hits, notes } = searcher.search(&query, &pack.within)?;
        let is_partial = hits.len() >= limit;
        let (mut matches, weak_tools) = set_weak_tools_apart(hits);
        if is_partial && matches.len() < limit / 2 {
            matches.extend(search_without_tools(view, searcher, query, &pack.within)?);
        }

        prefer_pages(view, &mut matches);
        let mut pinned = searcher.pinned()?;
        for hit in &mut pinned {
            hit.is_older = matches
                .iter()
                .any(|it| it.is_older && (&it.path, it.ordinal) == (&hit.path, hit.ordinal));
        }
        let pinned = pinned.iter().filter_map(|hit| passage(view, Section::Pinned, hit));
        let matches = matches.iter().chain(&weak_tools).filter_map(|hit| item(view, hit));
        let mut seen = HashSet::new();
        let mut passages: Vec<_> =
            pinned.chain(matches).filter(|item| seen.insert(identity(item))).collect();
        for item in &mut passages {
            item.marks |= view.observer.marks_at(&item.path)?;
        }
        Ok(Self { passages, is_partial, notes })
    }
}

fn is_tool(hit: &Hit) -> bool {
    hit.path.starts_with("tools")
}

/// A tool is weak if it has less than half the best score, or many better tools before it.
fn set_weak_tools_apart(hits: Vec<Hit>) -> (Vec<Hit>, Vec<Hit>) {
    let scores = || hits.iter().map(|hit| hit.score);
    let half = f32::midpoint(scores().fold(0.0, f32::min), scores().fold(f32::MIN, f32::max));
    let mut tools = 0;
    hits.into_iter().partition(|hit| {
        tools += usize::from(is_tool(hit));
        !is_tool(hit) || (hit.score >= half && tools <= MAX_STRONG_TOOLS)
    })
}

/// A fresh page that matches takes the place of the best passage that it cites, and all those
/// count for less. A fact is too short to stand for its source.
fn prefer_pages(view: &View, hits: &mut [Hit]) {
    let is_page = |hit: &&Hit| {
        !hit.sources.is_empty()
            && hit.sources.iter().all(|source| source.state == SourceState::Fresh)
            && !fact::is_fact(view, &hit.path)
    };
    let mut pages = HashMap::new();
    for (at, page) in hits.iter().enumerate().filter(|(_, hit)| is_page(hit)) {
        for source in &page.sources {
            pages.entry(source.path.clone()).or_insert((at, page.score));
        }
    }
    if pages.is_empty() {
        return;
    }
    for cited in 0..hits.len() {
        let Some(&(page, own)) = pages.get(&view.original(&hits[cited].path)) else { continue };
        let score = hits[cited].score;
        if own >= CITED_SHARE * score && hits[page].path != hits[cited].path {
            hits[page].score = hits[page].score.max(score);
            hits[cited].score *= CITED_SHARE;
        }
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
}

/// Finds what weak tools pushed off the end of the first search.
fn search_without_tools(
    view: &View,
    searcher: Searcher,
    query: Query,
    within: &[PathBuf],
) -> Result<Vec<Hit>> {
    let everywhere = ["knowledge", "memory"].map(PathBuf::from);
    let mut places = if within.is_empty() { everywhere.into() } else { within.to_vec() };
    places.retain(|path| view.find(path).is_ok_and(|place| !place.path.starts_with("tools")));
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let mut hits = searcher.search(&Query { rerank: false, ..query }, &places)?.hits;
    hits.retain(|hit| !is_tool(hit));
    Ok(hits)
}

fn item(view: &View, hit: &Hit) -> Option<Item> {
    if let Some(action) = hit.path.to_str().and_then(|path| view.caller.action(path)) {
        return Item::new(Section::Tools, view.mount_path(), hit, &synopsis(&action));
    }
    let is_memory = hit.path.starts_with("memory");
    passage(view, if is_memory { Section::Memories } else { Section::Passages }, hit)
}

fn passage(view: &View, section: Section, hit: &Hit) -> Option<Item> {
    // Once it is cut or its lines are marked, a secret would no longer be recognised.
    let text = view.secrets().mask(&hit.text);
    Item::new(section, view.mount_path(), hit, &text)
}

/// Two texts that differ only in spacing are one. Two actions never are.
fn identity(item: &Item) -> (Option<PathBuf>, String) {
    let action = (item.section == Section::Tools).then(|| item.path.clone());
    (action, item.text().split_whitespace().collect::<Vec<_>>().join(" "))
}
