//! Whose history a purge may blank. One agent's file must not erase the record of what another did.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

use super::blanking::Blanker;
use super::lines::DayReader;
use crate::{SpaceName, Store};
use ctxfs_core::error::Result;
use ctxfs_core::record::Kind;

pub enum Scope {
    All,
    Only(Part),
}

/// Some agents, and the runs and blobs that their records name.
#[derive(Default)]
pub struct Part {
    agents: BTreeSet<String>,
    runs: BTreeSet<String>,
    blobs: BTreeSet<String>,
}

impl Scope {
    pub fn has_agent(&self, agent: &str) -> bool {
        self.part().is_none_or(|part| part.agents.contains(agent))
    }

    pub fn has_run(&self, run: &str) -> bool {
        self.part().is_none_or(|part| part.runs.contains(run))
    }

    pub(super) fn has_blob(&self, sha256: &str) -> bool {
        self.part().is_none_or(|part| part.blobs.contains(sha256))
    }

    fn part(&self) -> Option<&Part> {
        if let Self::Only(part) = self { Some(part) } else { None }
    }
}

#[derive(Default, Deserialize)]
struct Names {
    kind: Option<Kind>,
    path: Option<String>,
    run: Option<String>,
    sha256: Option<String>,
    args_sha256: Option<String>,
}

impl Store {
    /// Those who may read the space, or once used it. Also gives the others whose records hold the text.
    pub fn scope_of(
        &self,
        space: &SpaceName,
        may_read: impl Fn(&str) -> bool,
        blanker: &Blanker,
    ) -> Result<(Scope, Vec<String>)> {
        self.write_backlog();
        let mut part = Part::default();
        let mut others = Vec::new();
        for agent in self.agents_with_history()? {
            let top = space.path_for(&agent);
            let is_shared = top.iter().count() > 1;
            let mut runs = BTreeSet::new();
            let mut blobs = BTreeSet::new();
            let mut is_reader = may_read(&agent);
            let mut holds_text = false;
            for day in self.all_days(&agent)? {
                let mut reader = DayReader::new(&agent, &day, 0);
                while let Some(line) = reader.next(self)? {
                    let names: Names = serde_json::from_slice(&line.bytes).unwrap_or_default();
                    is_reader |= is_shared
                        && matches!(names.kind, Some(Kind::Read | Kind::Write))
                        && names.path.is_some_and(|it| Path::new(&it).starts_with(&top));
                    holds_text = holds_text || !is_reader && blanker.line(&line.bytes).is_some();
                    runs.extend(names.run);
                    blobs.extend(names.sha256.into_iter().chain(names.args_sha256));
                }
            }
            if is_reader {
                part.agents.insert(agent);
                part.runs.extend(runs);
                part.blobs.extend(blobs);
            } else if holds_text {
                others.push(agent);
            }
        }
        Ok((Scope::Only(part), others))
    }
}
