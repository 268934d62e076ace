//! The operator's purge.

use std::path::Path;

use super::Daemon;
use super::protocol::{PurgeReport, Setup};
use crate::blocking;
use crate::error::{Context, Error, Result};
use crate::policy::OPERATOR;
use crate::store::Actor;

impl Daemon {
    /// `path` is as `agent` sees it.
    pub(super) async fn purge(
        &self,
        setup: Setup,
        agent: &str,
        path: &Path,
    ) -> Result<PurgeReport> {
        if let Some(owner) = self.agent_of(path).filter(|owner| owner != agent) {
            return Err(Error::invalid(format!(
                "that path is in the view of {owner}; add --agent {owner}"
            )));
        }
        let view = self.unmounted_view(setup, agent).await?;
        let (space, within) = view.locate(self.without_mount_point(path))?;
        if within.as_os_str().is_empty() {
            return Err(Error::invalid("that is a whole space; name a file or folder in it"));
        }
        blocking::run(move || {
            let services = view.services();
            let purged = services.store.purge(&Actor::outside_views(OPERATOR), &space, &within)?;
            services.gather_collections()?;
            if let Some(collection) = services.space_collection(&space.name) {
                let failed =
                    || "the store is purged, but not the folder `search` beside it; delete that";
                services.search.scrub(&collection).context(failed)?;
            }
            let shown = |path: &Path| view.path_of(&space, path).to_string_lossy().into_owned();
            Ok(PurgeReport {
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
