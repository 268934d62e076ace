//! Where the policy meets the trees: what exists for this agent, and what it may change.

use std::path::{Component, Path};
use std::sync::Arc;

use super::loading::WITHHELD;
use super::{PathNode, View, channel};
use crate::trees::tools::{Audience, BUILT_IN};
use crate::trees::versions;
use ctxfs_core::action::Action;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::health::{Health, SourceState};
use ctxfs_core::node::{Entry, Kind, check_path, read_only};
use ctxfs_core::policy::{Access, Pattern, Policy, is_episode};
use ctxfs_sources::{Catalog, Severity, folder};

pub struct PolicyAudience(pub Policy);

impl Audience for PolicyAudience {
    fn offer(&self, action: &Arc<Action>) -> Option<Arc<Action>> {
        crate::call::offer(&self.0, action)
    }

    fn admits(&self, source: &str, catalog: &Catalog) -> bool {
        if source == BUILT_IN || self.0.is_operator() {
            return true;
        }
        let top = format!("tools/{source}");
        let actions = catalog.actions.iter().flat_map(|it| [it.path(), it.unsuffixed_path()]);
        let excluded = catalog.excluded_paths.iter().map(|path| format!("{top}/{path}"));
        let paths = actions.chain(excluded);
        let is_unmatched = |(_, it): &(&str, Pattern)| {
            it.literal_prefix().nth(1).is_some()
                && it.enters(&top)
                && !(catalog.glossary.is_some() && it.enters(&format!("{top}/.types")))
                && !paths.clone().any(|path| it.covers(path))
        };
        catalog.problems.iter().all(|problem| problem.severity != Severity::UnmatchedRestriction)
            && !self.0.grants().strict_restrictions().iter().any(is_unmatched)
    }

    fn knows_source(&self, name: &str) -> bool {
        names_source(&self.0, "tools", name)
    }
}

/// A wildcard that merely might reach into a source does not tell the agent that it exists.
pub(super) fn names_source(policy: &Policy, root: &str, name: &str) -> bool {
    match policy.access(&Path::new(root).join(name)) {
        Access::None => false,
        Access::OnTheWay => {
            policy.grants().granted().any(|grant| grant.literal_prefix().take(2).eq([root, name]))
        }
        Access::Read | Access::Write => true,
    }
}

/// For what is not granted itself, where an error could reveal a source. That the store is away
/// reveals nothing, and must not pass for a file that is gone.
pub(super) fn unless_absent<T>(path: &Path, outcome: Result<T>) -> Result<Option<T>> {
    let is_stored = ["memory", "pad", "history"].iter().any(|root| path.starts_with(root));
    match outcome {
        Err(error) if is_stored && error.errno == libc::EIO => Err(error),
        outcome => Ok(outcome.ok()),
    }
}

pub(super) fn barred() -> Error {
    Error::denied("this agent may not use that name here; choose another")
}

impl View {
    /// A text twin has its original's access, unless it is hidden itself.
    pub(super) fn access(&self, path: &Path) -> Access {
        let own = self.access_by_name(path);
        let original = path.starts_with("knowledge").then(|| folder::original_of(path));
        let Some(original) = original.flatten() else { return own };
        let is_shown =
            self.access_by_name(original) >= Access::Read && !self.policy.read().hides(path);
        let inherited = if is_shown { Access::Read } else { Access::None };
        // The disk is asked only where the answer matters.
        if inherited == own {
            return own;
        }
        match self.is_twin(path) {
            Ok(true) => inherited,
            Ok(false) => own,
            // An open file or the search index may still hold the text of either.
            Err(_) => own.min(inherited),
        }
    }

    fn is_twin(&self, path: &Path) -> Result<bool> {
        let mut names = path.iter().skip(1);
        let slots = self.services.sources.all();
        let source = names.next().unwrap_or_default();
        let slot =
            slots.iter().find(|slot| slot.capabilities.has_local_files() && source == &*slot.name);
        let Some(slot) = slot else { return Ok(false) };
        let top = slot.source.clone()?.documents(&self.actor.agent).ok_or_else(Error::not_found)?;
        Ok(folder::is_twin(&*names.try_fold(top, |node, name| node.lookup(name))?))
    }

    fn access_by_name(&self, path: &Path) -> Access {
        // The toolbox holds only what was granted.
        if path.starts_with("tools") {
            return Access::Read;
        }
        let policy = self.policy.read();
        match policy.access(path) {
            Access::None | Access::OnTheWay if self.is_resource(path) && !policy.hides(path) => {
                Access::Read
            }
            access => access,
        }
    }

    /// An API's resources come with its actions.
    fn is_resource(&self, path: &Path) -> bool {
        let source =
            path.strip_prefix("knowledge").ok().and_then(|path| path.iter().next()?.to_str());
        source.is_some_and(|source| self.toolbox.has_resources(source))
    }

    /// Comes before every use of a place, which may have been looked up under other grants.
    pub(super) fn admit(&self, path: &Path) -> Result<Access> {
        if self.is_closed() {
            return Err(Error::plain(libc::ENOTCONN));
        }
        match self.access(path) {
            Access::None if self.policy.read().bars(path) => Err(barred()),
            Access::None => Err(Error::not_found()),
            Access::Read if channel::is_call(path) => Ok(Access::Write),
            access => Ok(access),
        }
    }

    /// For a file that is open, which may have been opened under other grants.
    pub fn check_still_granted(&self, path: &Path, needed: Access) -> Result<()> {
        match self.access(path) {
            Access::None => Err(Error::not_found()),
            access if access < needed => Err(read_only()),
            _ => Ok(()),
        }
    }

    /// Whether anything granted lies below a folder that is not granted itself.
    pub(super) fn leads_anywhere(&self, folder: &PathNode) -> Result<bool> {
        // Another agent can nest folders deeper than a stack would go.
        let mut todo = vec![folder.clone()];
        while let Some(folder) = todo.pop() {
            for entry in unless_absent(&folder.path, folder.node.list())?.unwrap_or_default() {
                let path = folder.path.join(&entry.name);
                if entry.kind == Kind::Folder && self.access(&path) == Access::OnTheWay {
                    let node = unless_absent(&path, folder.node.lookup(&entry.name))?;
                    todo.extend(node.map(|node| PathNode { path: path.into(), node }));
                } else if self.shows(&folder, &entry)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(super) fn shows(&self, folder: &PathNode, entry: &Entry) -> Result<bool> {
        let path = folder.path.join(&entry.name);
        Ok(match (self.access(&path), entry.kind) {
            _ if self.hides_version(folder, || Some(entry.kind)) => false,
            (Access::OnTheWay, Kind::Folder) | (Access::Read, Kind::Symlink) => {
                unless_absent(&path, self.lookup(folder, &entry.name))?.is_some()
            }
            (Access::None | Access::OnTheWay, _) => false,
            (Access::Read | Access::Write, _) => true,
        })
    }

    /// A grant such as `team/*/*` matches the version `team/plan/1`, but not the file `team/plan`.
    pub(super) fn hides_version(
        &self,
        folder: &PathNode,
        kind: impl FnOnce() -> Option<Kind>,
    ) -> bool {
        folder.path.starts_with(versions::FOLDER)
            && self.access(&folder.path) < Access::Read
            && kind() != Some(Kind::Folder)
    }

    /// Whether this is a symlink among documents whose target spells out a name not granted.
    pub(super) fn names_the_hidden(&self, place: &PathNode) -> bool {
        if !place.path.starts_with("knowledge") {
            return false;
        }
        let Ok(target) = place.node.read_link() else { return false };
        let mut path = place.path.parent().unwrap_or(&place.path).to_owned();
        target.components().any(|step| {
            match step {
                Component::ParentDir => _ = path.pop(),
                Component::Normal(name) => path.push(name),
                _ => {}
            }
            self.access(&path) == Access::None
        })
    }

    pub(super) fn check_writable(&self, path: &Path) -> Result<()> {
        match self.admit(path)? {
            Access::Write => Ok(()),
            _ => Err(read_only()),
        }
    }

    pub(super) fn check_removable(&self, folder: &PathNode, path: &Path) -> Result<()> {
        self.admit(path)?;
        self.check_writable(if is_episode(path) { path } else { &folder.path })
    }

    /// The answer does not depend on whether something hidden has the name.
    pub(super) fn check_nameable(&self, folder: &PathNode, path: &Path) -> Result<()> {
        self.check_writable(&folder.path)?;
        self.check_may_make(path)
    }

    /// For a file that the daemon writes on the agent's behalf, with any folders on the way.
    pub fn check_may_make(&self, path: &Path) -> Result<()> {
        check_path(path)?;
        if self.policy.read().may_make(path) {
            return self.check_writable(path);
        }
        Err(barred())
    }

    /// The health of each source that the agent can see.
    pub fn sources(&self) -> Vec<Health> {
        let policy = self.policy();
        let registry = &self.services.sources;
        let slots = registry.all();
        let visible = slots.iter().filter_map(|slot| {
            let actions =
                self.toolbox.actions_of(&slot.name).map_or(0, |offered| offered.actions().count());
            let home = slot.capabilities.root();
            if policy.withheld().contains(&format!("{home}/{}", slot.name)) {
                let error = Some(format!("it {WITHHELD}"));
                let state = SourceState::Failed;
                return Some(Health {
                    state,
                    actions: 0,
                    error,
                    unconverted: vec![],
                    ..registry.health(slot)
                });
            }
            let is_visible = actions > 0
                || (slot.source.is_err() || policy.is_operator())
                    && names_source(&policy, home, &slot.name)
                || self.resolve(&Path::new("knowledge").join(&*slot.name)).is_ok();
            is_visible.then(|| {
                let mut health = Health { actions, ..registry.health(slot) };
                if slot.capabilities.has_local_files() {
                    self.complete_unconverted(&mut health);
                }
                health
            })
        });
        visible.collect()
    }
}
