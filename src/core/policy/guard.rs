//! What an agent's table says about where text comes from, and about the guard.

use std::path::Path;

use super::{Pattern, spelling};
use crate::marks::Marks;

/// In these patterns a host is `network/HOST`.
pub const NETWORK: &str = "network";
/// Stands for all the host's folders that a run is given.
pub const WORKSPACE: &str = "workspace";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GuardRules {
    pub is_on: bool,
    pub trusted: Vec<Pattern>,
    pub untrusted: Vec<Pattern>,
    pub private: Vec<Pattern>,
    pub vouch: Vec<Pattern>,
    /// Each pattern with the names of its actions' arguments.
    pub free: Vec<(Pattern, Vec<String>)>,
    pub steering: Vec<(Pattern, Vec<String>)>,
}

impl GuardRules {
    /// Those that text from `path` gives. `usual` is what it gives if no pattern covers it.
    pub fn marks_at(&self, path: &Path, usual: Marks) -> Marks {
        let is_trusted = self.trusted.iter().any(|pattern| pattern.covers(path));
        (usual - Marks::UNTRUSTED.when(is_trusted)) | self.added_at(path)
    }

    /// Those that the patterns add, to whatever it has.
    pub fn added_at(&self, path: &Path) -> Marks {
        Marks::UNTRUSTED.when(restricts(&self.untrusted, path))
            | Marks::PRIVATE.when(restricts(&self.private, path))
    }

    pub fn lost_by_move(&self, old: &Path, new: &Path) -> Marks {
        self.added_at(old) - self.added_at(new)
    }

    /// Whether the patterns add any at a path, or perhaps below it.
    pub fn may_add_within(&self, path: &Path) -> bool {
        let enters = |path: &Path| {
            self.untrusted.iter().chain(&self.private).any(|it| it.enters(&path.to_string_lossy()))
        };
        enters(path) || spelling::plain(path).is_some_and(|it| enters(&it))
    }

    /// Those that seeing its name gives. A name that a pattern spells out is the config's own.
    pub fn added_by_name(&self, path: &Path) -> Marks {
        let depth = path.iter().count();
        let has = |patterns: &[Pattern]| {
            let open = patterns.iter().filter(|it| it.literal_prefix().count() < depth);
            open.map(std::slice::from_ref).any(|pattern| restricts(pattern, path))
        };
        Marks::UNTRUSTED.when(has(&self.untrusted)) | Marks::PRIVATE.when(has(&self.private))
    }

    pub fn is_private(&self, path: &Path) -> bool {
        restricts(&self.private, path)
    }

    pub fn vouches_for(&self, path: &str) -> bool {
        self.vouch.iter().any(|pattern| pattern.covers(path))
    }

    /// The patterns that close something, each with its key. A host needs no source to exist.
    pub(super) fn restrictions(&self) -> impl Iterator<Item = (&'static str, &Pattern)> {
        let untrusted = self.untrusted.iter().map(|pattern| ("untrusted", pattern));
        let private = self.private.iter().map(|pattern| ("private", pattern));
        let steering = self.steering.iter().map(|(pattern, _)| ("steering", pattern));
        untrusted.chain(private).chain(steering).filter(|(_, pattern)| !is_outside_mount(pattern))
    }
}

pub fn is_outside_mount(pattern: &Pattern) -> bool {
    pattern.literal_prefix().next().is_some_and(|root| [NETWORK, WORKSPACE].contains(&root))
}

/// As with `hide`, another spelling of the path is covered too.
fn restricts(patterns: &[Pattern], path: &Path) -> bool {
    let covers = |path: &Path| patterns.iter().any(|pattern| pattern.covers(path));
    !patterns.is_empty() && (covers(path) || spelling::plain(path).is_some_and(|it| covers(&it)))
}
