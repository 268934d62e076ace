//! Blanks text in the history, and in all that is made from it.

use std::fs::{self, File};
use std::sync::Arc;

use super::Service;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::reports::Redacted;
use ctxfs_core::run;
use ctxfs_sandbox::held;
use ctxfs_store::{Blanker, Scope};
use ctxfs_vfs::view::Services;

pub const REPORTS: &str = "reports";

/// While a file whose name begins so is in the data folder, removed text may still be there too.
const UNSCRUBBED: &str = "unscrubbed-";

fn redact(services: &Services, blanker: &Blanker, scope: &Scope) -> Result<Redacted> {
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
    Ok(Redacted {
        summaries: redacted.summaries + reports,
        held: held::runs(&services.data_dir).len(),
        ..redacted
    })
}

/// Does `work`, and then takes what that has removed out of the store's files and the search index.
pub fn scrubbing<T>(services: &Services, work: impl FnOnce() -> Result<T>) -> Result<T> {
    until_scrubbed(services, || {
        let outcome = work();
        scrub(services).map(|()| outcome)
    })?
}

/// For work that ends with a scrub. If it fails, or the daemon ends first, the next daemon scrubs.
pub fn until_scrubbed<T>(services: &Services, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mark = services.data_dir.join(format!("{UNSCRUBBED}{}", run::new_name()));
    // A disk that is too full for the mark must not keep anything from being removed.
    _ = File::create(&mark).and_then(|_| File::open(&services.data_dir)?.sync_all());
    work().inspect(|_| _ = fs::remove_file(mark))
}

impl Service {
    /// Call it within [`scrubbing`].
    pub(super) fn blank(&self, blanker: &Blanker, scope: &Scope) -> Result<Redacted> {
        let redacted = redact(&self.services, blanker, scope);
        self.sessions.forget();
        self.services.provenances.forget_texts();
        redacted
    }

    /// Call it before serving any request.
    pub(super) fn finish_scrubbing(self: &Arc<Self>) {
        let files = fs::read_dir(&self.services.data_dir).into_iter().flatten().flatten();
        let marks = files.filter(|it| it.file_name().to_string_lossy().starts_with(UNSCRUBBED));
        let marks: Vec<_> = marks.map(|mark| mark.path()).collect();
        if marks.is_empty() {
            return;
        }
        let services = self.services.clone();
        tokio::task::spawn_blocking(move || match scrub(&services) {
            Ok(()) => marks.iter().for_each(|mark| _ = fs::remove_file(mark)),
            Err(error) => tracing::warn!("cannot finish a purge that was cut off: {error}"),
        });
    }
}

fn scrub(services: &Services) -> Result<()> {
    services.usage.forget();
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
