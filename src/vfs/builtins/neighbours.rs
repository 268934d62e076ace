//! The known facts that a new one may contradict. Whether it does is for the agent to judge.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{fact, labels, receipt};
use crate::view::{Searcher, View};
use ctxfs_core::error::Result;
use ctxfs_core::wording::{one_line, shell_path, spelt_out};
use ctxfs_search::Hit;

/// Of each kind.
const MOST: usize = 3;
pub const MAX_SHOWN_BYTES: usize = 300;

pub struct Neighbours {
    began: SystemTime,
    /// Those of the fact that is replaced, and those of the new one.
    found: Result<[Vec<Hit>; 2]>,
}

impl Neighbours {
    /// `replaced` is the content of a fact's file.
    pub fn find(view: &View, facts: &Path, text: &str, replaced: Option<&str>) -> Self {
        let began = SystemTime::now();
        let mut searcher = Searcher::new(view);
        // Keeping a fact must not be what marks a run.
        searcher.skips_marked = view.observer.is_guarded() && view.observer.marks().is_empty();
        let closest = |text| searcher.closest_facts(text, facts);
        let of_replaced = replaced.map_or(Ok(Vec::new()), |old| closest(fact::body(old)));
        let mut found = of_replaced.and_then(|first| Ok([first, closest(text)?]));
        found.iter_mut().flatten().for_each(|hits| hits.retain(|hit| hit.text != text));
        for hits in found.iter_mut().flatten().filter(|_| view.observer.is_guarded()) {
            let marks =
                |hit: &Hit| view.observer.marks_at(&hit.path).map(|added| added | hit.marks);
            hits.retain(|hit| marks(hit).is_ok_and(|marks| view.observer.marks().has(marks)));
        }
        Self { began, found }
    }

    /// Also keeps only the closest, each once.
    pub fn leave_out<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) {
        let mut met: HashSet<_> = paths.cloned().collect();
        for hits in self.found.iter_mut().flatten() {
            let closest =
                hits.drain(..).filter(|hit| met.insert(hit.path.clone())).take(MOST).collect();
            *hits = closest;
        }
    }

    pub fn has_newer_than(&self, time: SystemTime) -> bool {
        let origins = self.found.iter().flatten().flatten().flat_map(|hit| &hit.origin);
        origins
            .flat_map(|origin| SystemTime::try_from(origin.written))
            .any(|written| written > time)
    }

    /// For stderr. `replace` gives the command that keeps the new fact in place of another.
    pub fn advice(self, view: &View, replace: impl Fn(&Path) -> String) -> String {
        let advice = self.found.and_then(|[of_replaced, of_new]| {
            let shown = of_replaced.iter().chain(&of_new);
            receipt::record_found(view, "tools/ctx/remember", shown, self.began)?;
            let action = shell_path(view.mount_path(), "tools/ctx/forget");
            let forget = |old: &Path| format!("{action} {}", shell_path(view.mount_path(), old));
            Ok(list(
                view,
                "Close to the fact that was replaced, so perhaps out of date too:",
                &of_replaced,
                forget,
            ) + &list(
                view,
                "Close to this fact. If it makes one untrue, run the command below that one:",
                &of_new,
                replace,
            ))
        });
        advice
            .unwrap_or_else(|error| format!("It was not compared with the known facts: {error}\n"))
    }
}

fn list(view: &View, heading: &str, hits: &[Hit], command: impl Fn(&Path) -> String) -> String {
    let entry = |hit: &Hit| {
        let text = spelt_out(&one_line(&hit.text, MAX_SHOWN_BYTES));
        let signed = hit.origin.as_ref().map(labels::moment).unwrap_or_default();
        let command = match view.check_may_make(&hit.path) {
            Ok(()) => command(&hit.path),
            Err(_) => format!("# {} is not yours to change", hit.path.display()),
        };
        format!("- {}{text} ({signed})\n  {}\n", labels::doubt(hit), spelt_out(&command))
    };
    hits.first().map(|_| format!("{heading}\n")).into_iter().chain(hits.iter().map(entry)).collect()
}
