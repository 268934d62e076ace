//! Blanks text in the history, and in all that is made from it.

use std::fs;

use ctxfs_core::error::{Context, Result};
use ctxfs_core::reports::Redacted;
use ctxfs_store::{Blanker, Scope};
use ctxfs_vfs::view::Services;

pub const REPORTS: &str = "reports";

/// Call [`scrub`] afterwards, also if this fails.
pub fn redact(services: &Services, blanker: &Blanker, scope: &Scope) -> Result<Redacted> {
    let mut reports = 0;
    for report in fs::read_dir(services.data_dir.join(REPORTS)).into_iter().flatten().flatten() {
        let path = report.path();
        if scope.has_run(&path.file_stem().unwrap_or_default().to_string_lossy())
            && let Some(blanked) = blanker.bytes(&fs::read(&path)?)
        {
            fs::write(path, blanked)?;
            reports += 1;
        }
    }
    let redacted = services.store.redact(blanker, scope)?;
    Ok(Redacted { summaries: redacted.summaries + reports, ..redacted })
}

/// Takes what is gone out of the store's files and the search index.
pub fn scrub(services: &Services) -> Result<()> {
    services.store.scrub()?;
    services.gather_collections()?;
    let failed = || "it has left the store, but not the folder `search` beside it; delete that";
    for agent in services.store.agents_with_history()? {
        services.history_collection(agent.into()).discard().context(failed)?;
    }
    let spaces = services.store.spaces()?;
    let collections: Vec<_> =
        spaces.iter().filter_map(|it| services.space_collection(&it.name)).collect();
    services.search.scrub(&collections).context(failed)
}
