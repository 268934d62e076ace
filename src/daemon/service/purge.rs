//! The operator's purge.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::Service;
use super::configure::{Trigger, policy_or_none};
use super::redact::scrubbing;
use ctxfs_config::random_values;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::policy::{Access, OPERATOR};
use ctxfs_core::reports::Redacted;
use ctxfs_protocol::{Purge, PurgeReport};
use ctxfs_store::{Actor, Blanker, SpaceName};
use ctxfs_vfs::view::Versions;

impl Service {
    pub async fn purge(self: &Arc<Self>, Purge(target): Purge) -> Result<PurgeReport> {
        let owner = self.agent_of(Path::new(&target.path));
        if let Some(owner) = owner.filter(|owner| *owner != target.agent) {
            return Err(Error::invalid(format!(
                "that path is in the view of {owner}; add --agent {owner}"
            )));
        }
        let (view, path) = self.open_path(target, Trigger::Browse).await?;
        self.blocking(move |service| {
            let services = &service.services;
            let (space, within) = Versions(&view).locate(&path)?;
            if within.as_os_str().is_empty() {
                return Err(Error::invalid("that is a whole space; name a file or folder in it"));
            }
            let store = &services.store;
            let by = Actor::outside_views(OPERATOR);
            // The history comes first: while the file is there, a purge that fails can be repeated.
            let passages = store.passages_to_purge(&by, &space, &within)?;
            let (purged, (redacted, also_held_by)) = scrubbing(services, || {
                let blanked = blank(service, &space.name, &within, passages)
                    .context(|| "nothing was purged")?;
                let purged =
                    store.purge(&by, &space, &within).context(|| "only a part was purged")?;
                Ok((purged, blanked))
            })?;
            let shown =
                |path: &Path| Versions(&view).path_of(&space, path).to_string_lossy().into_owned();
            Ok(PurgeReport {
                redacted,
                also_held_by,
                namesakes: purged.namesakes.iter().map(|path| shown(path)).collect(),
                paths: purged
                    .paths
                    .iter()
                    .map(|(path, versions)| (shown(path), *versions))
                    .collect(),
                survivors: purged.survivors.iter().map(|path| shown(path)).collect(),
            })
        })
        .await
    }

    /// Under a mount, `memory` is that of the mount's agent, and must not be taken for another's.
    fn agent_of(&self, path: &Path) -> Option<String> {
        let mount = self.mount_holding(path)?;
        Some(mount.view().actor().agent.to_string())
    }
}

/// Also gives the agents that could not read the file, and whose records hold its text all the same.
fn blank(
    service: &Service,
    space: &SpaceName,
    within: &Path,
    passages: BTreeSet<Vec<u8>>,
) -> Result<(Redacted, Vec<String>)> {
    if passages.is_empty() {
        return Ok(Default::default());
    }
    // A key is often quoted without the rest of its line.
    let lines = passages.iter().filter_map(|it| str::from_utf8(it).ok());
    let keys: Vec<_> = lines.flat_map(random_values).map(Vec::from).collect();
    let blanker = Blanker::of_passages(passages.into_iter().chain(keys).collect::<BTreeSet<_>>())?;
    let config = service.config();
    let may_read = |agent: &str| match space {
        SpaceName::Pad(owner) => **owner == *agent,
        SpaceName::Memory(owner) if **owner == *agent => true,
        _ => {
            policy_or_none(&config, agent).access(&space.path_for(agent).join(within))
                != Access::None
        }
    };
    let (scope, others) = service.services.store.scope_of(space, may_read, &blanker)?;
    Ok((service.blank(&blanker, &scope)?, others))
}
