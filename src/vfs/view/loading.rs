//! Sources that are still loading. Only who looks into one waits for it.

use std::collections::BTreeSet;
use std::path::Path;

use super::View;
use super::grants::names_source;
use ctxfs_core::policy::{Access, Policy};
use ctxfs_sources::{Loading, Registry};

/// Whether the source could have anything for the agent.
pub fn may_use_source(policy: &Policy, source: &str) -> bool {
    let reaches = |root| policy.access(&Path::new(root).join(source)) != Access::None;
    ["tools", "knowledge"].into_iter().any(reaches)
}

/// The load that could change what is at `path`.
pub(super) fn load_at(sources: &Registry, policy: &Policy, path: &Path) -> Option<Loading> {
    let within = path.strip_prefix("tools").or_else(|_| path.strip_prefix("knowledge")).ok()?;
    let source = within.iter().next()?.to_str()?;
    sources.loading(source).filter(|_| may_use_source(policy, source))
}

pub(super) const WITHHELD: &str =
    "is withheld, since a restriction in the config matches nothing; `ctxfs check` names it";

impl View {
    /// Says what the agent is granted and does not have just now, for no fault of a source's.
    pub fn notes_on_absent_sources(&self) -> Vec<String> {
        let policy = self.policy();
        let slots = self.services.sources.all();
        let pending = slots.iter().filter(|slot| {
            slot.is_pending && names_source(&policy, slot.capabilities.root(), &slot.name)
        });
        let loading = pending.map(|slot| {
            format!(
                "{}/{} is still loading, and listings lack it",
                slot.capabilities.root(),
                slot.name
            )
        });
        loading.chain(self.notes_on_withheld()).collect()
    }

    pub fn notes_on_withheld(&self) -> Vec<String> {
        let policy = self.policy();
        let paths: BTreeSet<_> = policy.withheld().iter().collect();
        paths.into_iter().map(|path| format!("{path} {WITHHELD}")).collect()
    }

    /// If there is one, wait for it before taking `path` for missing.
    pub fn load_at(&self, path: &Path) -> Option<Loading> {
        load_at(&self.services.sources, &self.policy.read(), path)
    }
}
