//! Sources that are still loading. Only who looks into one waits for it.

use std::path::Path;

use super::View;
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

impl View {
    /// If there is one, wait for it before taking `path` for missing.
    pub fn load_at(&self, path: &Path) -> Option<Loading> {
        load_at(&self.services.sources, &self.policy.read(), path)
    }
}
