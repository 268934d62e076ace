//! What the index tells of memories without a query.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{INDEXING_TIMEOUT, Searcher};
use ctxfs_core::citation::Citation;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_search::{Annotations, Hit};

/// Past this, facts are compared as far as they have been read and embedded.
const COMPARING_TIMEOUT: Duration = Duration::from_secs(3);

/// A memory that names sources.
pub struct Citing {
    pub path: PathBuf,
    pub marks: Marks,
    pub sources: Vec<Citation>,
}

impl Searcher<'_> {
    /// The passages of the pinned files in the agent's own memory and its shared spaces.
    pub fn pinned(&self) -> Result<Vec<Hit>> {
        let tops = ["memory".into()];
        let mut collections = self.collections(&tops)?;
        collections.retain(|(_, home)| !home.starts_with("memory/agents"));
        let mut hits =
            self.with_scope(Instant::now(), &collections, &tops, |scope, _| scope.pinned())?;
        self.complete(&mut hits);
        Ok(hits)
    }

    /// How many of the memories that the agent can see would mark the run, and how many of those
    /// are pinned.
    pub fn count_marked(&self) -> Result<(usize, usize)> {
        let (tops, policy) = (["memory".into()], self.view.policy());
        let is_marked = |(path, it): &(PathBuf, &Annotations)| {
            !(it.marks | policy.guard().added_at(path)).is_empty()
        };
        let all = Self { skips_marked: false, ..*self };
        all.with_scope(Instant::now(), &self.collections(&tops)?, &tops, |scope, _| {
            let marked: Vec<_> = scope.documents().filter(is_marked).collect();
            Ok((marked.len(), marked.iter().filter(|(_, it)| it.is_pinned).count()))
        })
    }

    /// All that the agent can see, or those `within` some paths that a user gave.
    pub fn citing(&self, within: &[PathBuf]) -> Result<Vec<Citing>> {
        let tops = if within.is_empty() { vec!["memory".into()] } else { self.tops(within)? };
        if !tops.iter().all(|top| top.starts_with("memory")) {
            return Err(Error::invalid(
                "only memory cites sources; give --in a path such as memory/shared/wiki",
            ));
        }
        let citing = |(path, it): (PathBuf, &Annotations)| {
            let origin = it.origin.as_ref().filter(|origin| !origin.sources.is_empty())?;
            Some(Citing { path, marks: it.marks, sources: origin.sources.clone() })
        };
        self.with_scope(Instant::now(), &self.collections(&tops)?, &tops, |scope, notes| {
            // Part of an answer would pass for all of it.
            if !notes.is_empty() {
                return Err(Error::new(
                    libc::EAGAIN,
                    "memory is still being indexed; try again soon",
                ));
            }
            Ok(scope.documents().filter_map(citing).collect())
        })
    }

    /// The facts in `folder` and in the agent's own and shared spaces that are closest to `text`.
    pub fn closest_facts(&self, text: &str, folder: &Path) -> Result<Vec<Hit>> {
        let mut collections = self.collections(&["memory".into()])?;
        collections
            .retain(|(_, home)| !home.starts_with("memory/agents") || folder.starts_with(home));
        let tops: Vec<_> = collections.iter().map(|(_, home)| home.join("facts")).collect();
        let (search, now) = (&self.view.services.search, Instant::now());
        let began = now.checked_sub(INDEXING_TIMEOUT - COMPARING_TIMEOUT).unwrap_or(now);
        let mut hits = self.with_scope(began, &collections, &tops, |scope, _| {
            search.embed_now(scope, now + COMPARING_TIMEOUT)?;
            search.closest(scope, text)
        })?;
        self.complete(&mut hits);
        Ok(hits)
    }
}
