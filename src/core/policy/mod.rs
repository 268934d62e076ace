//! What an agent is granted. Paths are relative to the mount's root, which is the empty path.

mod ban;
mod grants;
mod guard;
mod limit;
mod pattern;
#[cfg(test)]
mod properties;
mod spelling;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

pub use ban::Ban;
use grants::SPACE_DEPTH;
pub use grants::{Grants, ROOTS};
pub use guard::{GuardRules, NETWORK, WORKSPACE, is_outside_mount};
pub use limit::{Cap, Left, Limit, Rule, Terms};
use pattern::Names;
pub use pattern::{Pattern, Reach};

use crate::action::Effect;

/// The folder of a pad in which long outputs are kept.
pub const OUTPUTS: &str = "output";
/// The built-in agent, who sees everything.
pub const OPERATOR: &str = "operator";
/// The folder of an agent's memory that only ctxfs writes.
pub const EPISODES: &str = "episodes";
/// What the path of every built-in action starts with.
pub const BUILT_INS: &str = "tools/ctx/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None,
    /// A folder that exists only if something visible lies below it.
    OnTheWay,
    Read,
    Write,
}

/// One agent's grants, with what every agent has. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    agent: Arc<str>,
    grants: Arc<Grants>,
    /// Granted, but hidden while a restriction fails to match there.
    withheld: Arc<[String]>,
}

impl Policy {
    pub fn new(agent: &str, grants: Grants) -> Self {
        Self { agent: agent.into(), grants: Arc::new(grants), withheld: Arc::default() }
    }

    pub fn operator() -> Self {
        let everything = || Vec::from_iter(Pattern::new("**"));
        Self::new(
            OPERATOR,
            Grants {
                allow: everything(),
                write: everything(),
                select: everything(),
                ..Grants::default()
            },
        )
    }

    pub fn agent(&self) -> &Arc<str> {
        &self.agent
    }

    pub fn is_operator(&self) -> bool {
        &*self.agent == OPERATOR
    }

    pub fn grants(&self) -> &Grants {
        &self.grants
    }

    pub fn guard(&self) -> &GuardRules {
        &self.grants.guard
    }

    /// Runs for every file operation, so it allocates nothing.
    pub fn access(&self, path: &Path) -> Access {
        let mut rest = path.iter();
        let Some(root) = rest.next() else { return Access::Read };
        match (root.as_bytes(), rest.next().map(OsStr::as_bytes)) {
            (b"pad", _) if self.is_barred(path.iter()) => Access::None,
            (b"pad", _) => Access::Write,
            (b"memory", Some(b".versions")) => {
                self.memory_access(iter::once(root).chain(rest)).min(Access::Read)
            }
            (b"memory", _) if is_episode(path) => self.memory_access(path.iter()).min(Access::Read),
            (b"memory", _) => self.memory_access(path.iter()),
            (b"state", Some(b"status")) => Access::Write,
            (b"state", Some(b"metrics")) if !self.is_operator() => Access::None,
            (b"README.md" | b".ctxfs" | b"state", _)
            | (b"tools" | b"knowledge" | b"history", None)
            | (b"tools", Some(b"README.md" | b"ctx")) => Access::Read,
            (b"history", Some(agent)) if agent == self.agent.as_bytes() => Access::Read,
            (b"knowledge", _) if self.hides(path) => Access::None,
            (b"tools" | b"knowledge" | b"history", _) => self.read_access(path.iter()),
            _ => Access::None,
        }
    }

    pub fn hides(&self, path: &Path) -> bool {
        let hide = &self.grants.hide;
        any_covers(hide, path.iter())
            || !hide.is_empty()
                && spelling::plain(path).is_some_and(|it| any_covers(hide, it.iter()))
    }

    /// Whether the agent may give this name to something, by making, linking or renaming it.
    pub fn may_make(&self, path: &Path) -> bool {
        self.access(path) == Access::Write
    }

    /// Whether it lies where the agent can write, and is hidden. Such a name is refused whether or
    /// not anything has it, since trying to make it would tell.
    pub fn bars(&self, path: &Path) -> bool {
        let is_writable = match path.iter().next().map(OsStr::as_bytes) {
            Some(b"pad") => true,
            Some(b"memory") => self.memory_access_unbarred(path.iter()) == Access::Write,
            _ => false,
        };
        is_writable && self.is_barred(path.iter())
    }

    /// Whether moving this folder could bring something in it out from under a `hide`.
    pub fn pins(&self, folder: &Path) -> bool {
        self.grants.hide.iter().any(|hide| hide.floats() && hide.depends_on(folder))
    }

    /// The same, with these patterns hidden too.
    pub fn withholding(&self, patterns: Vec<String>) -> Self {
        let mut grants = Grants::clone(&self.grants);
        grants.hide.extend(patterns.iter().flat_map(|pattern| Pattern::new(pattern)));
        let was_granted = |path: &String| self.access(Path::new(path)) != Access::None;
        let withheld = patterns.into_iter().filter(was_granted).collect();
        Self { withheld, ..Self::new(&self.agent, grants) }
    }

    pub fn withheld(&self) -> &[String] {
        &self.withheld
    }

    /// Whether the agent can see and run the action at `tools/<source>/[<group>/]<action>`.
    pub fn has_action(&self, path: &str, effect: Effect) -> bool {
        let Grants { allow, read, write, hide, .. } = &*self.grants;
        let path = Path::new(path);
        let granted = any_covers(allow.iter().chain(write), path.iter())
            || effect == Effect::Read && any_covers(read, path.iter());
        path.starts_with("tools/ctx") || granted && !any_covers(hide, path.iter())
    }

    /// `unsuffixed` is the path that the action would have if no other wanted its name.
    pub fn terms(&self, action: &str, unsuffixed: &str) -> Terms {
        let Grants { confirm, ask, limits, .. } = &*self.grants;
        let governs = |pattern: &Pattern| pattern.governs(action) || pattern.governs(unsuffixed);
        Terms {
            limits: limits
                .iter()
                .filter(|it| governs(&it.path) && !it.excepts(action))
                .cloned()
                .collect(),
            confirm: confirm.iter().any(governs),
            ask: ask.iter().any(governs),
        }
    }

    /// Whether the agent may give `--select` to an action that it has.
    pub fn may_select(&self, path: &str) -> bool {
        any_covers(&self.grants.select, Path::new(path).iter())
    }

    fn is_barred<'a>(&self, path: impl Names<'a>) -> bool {
        let floating = self.grants.hide.iter().filter(|hide| hide.floats());
        path.clone().nth(1).is_some() && any_covers(floating, path)
    }

    fn memory_access<'a>(&self, path: impl Names<'a>) -> Access {
        match self.memory_access_unbarred(path.clone()) {
            Access::Write if self.is_barred(path) => Access::None,
            access => access,
        }
    }

    fn memory_access_unbarred<'a>(&self, path: impl Names<'a>) -> Access {
        match path.clone().nth(1).map(OsStr::as_bytes) {
            Some(b"shared" | b"agents") if self.is_granted_write(path.clone()) => Access::Write,
            Some(b"shared" | b"agents") => self.read_access(path),
            // Versions have no versions.
            Some(b".versions") => Access::None,
            _ => Access::Write,
        }
    }

    /// `hide` can take away a whole writable tree, but nothing inside one. So it is enough that
    /// the path, or a folder above it in its space, is granted and not hidden.
    fn is_granted_write<'a>(&self, path: impl Names<'a>) -> bool {
        let depth = path.clone().count();
        (depth.min(SPACE_DEPTH)..=depth)
            .map(|depth| path.clone().take(depth))
            .find(|top| any_covers(&self.grants.write, top.clone()))
            .is_some_and(|top| !any_covers(&self.grants.hide, top))
    }

    fn read_access<'a>(&self, path: impl Names<'a>) -> Access {
        match self.grants.granted().map(|grant| grant.reach_names(path.clone())).max() {
            None | Some(Reach::Nothing) => Access::None,
            Some(_) if any_covers(&self.grants.hide, path) => Access::None,
            Some(Reach::Below) => Access::OnTheWay,
            Some(Reach::Covers) => Access::Read,
        }
    }
}

pub fn is_episode(path: &Path) -> bool {
    let mut names = path.iter();
    let is_memory = names.next().is_some_and(|root| root == "memory");
    let folder = match names.next() {
        Some(name) if name == "agents" => names.nth(1),
        other => other,
    };
    is_memory && folder.is_some_and(|name| name == EPISODES)
}

fn any_covers<'a, 'p>(
    patterns: impl IntoIterator<Item = &'p Pattern>,
    path: impl Names<'a>,
) -> bool {
    patterns.into_iter().any(|pattern| pattern.reach_names(path.clone()) == Reach::Covers)
}
