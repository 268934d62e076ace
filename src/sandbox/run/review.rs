//! `run --review`: the workspace is an overlay, whose changes are held for a person.

use std::fs::File;
use std::path::Path;

use super::confined::Granted;
use crate::confinement::{Access, WORKSPACE};
use crate::review::{Listing, Review};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::run::RunSummary;
use ctxfs_core::wording::count;
use ctxfs_protocol::Client;

/// Dropping it removes a review that no agent has had.
pub struct Reviewed {
    review: Review,
    listing: Option<Listing>,
    is_given: bool,
    _lock: File,
}

impl Reviewed {
    /// Makes the run's workspace an overlay.
    pub fn new(data_dir: &Path, agent: &str, run: &str, granted: &mut Granted) -> Result<Self> {
        let layout = &mut granted.spec.layout;
        let bind = layout.binds.iter_mut().find(|bind| bind.inside == Path::new(WORKSPACE));
        let bind = bind.ok_or_else(|| Error::invalid("--review needs --workspace"))?;
        let folder = bind.host.clone();
        let failing = || format!("cannot hold the changes to {} for review", folder.display());
        if folder.starts_with(data_dir) {
            let why = "it is a kept clone, which holds changes by itself; leave --review out";
            return Err(Error::invalid(why)).context(failing);
        }
        let (review, lock) = Review::begin(data_dir, agent, run, &folder).context(failing)?;
        bind.overlay = Some(review.place().into());
        let mut reviewed = Self { review, listing: None, is_given: false, _lock: lock };
        let direct =
            layout.binds.iter().filter(|it| it.access != Access::Read && it.overlay.is_none());
        let mut direct = direct.map(|bind| &bind.host).chain(&granted.server_folders);
        if let Some(other) = direct.find(|it| it.starts_with(&folder) || folder.starts_with(it)) {
            let why = format!(
                "the agent could change it directly, as it may write {}; take that folder out of \
                 its `sandbox.write` and its MCP servers",
                other.display()
            );
            return Err(Error::denied(why)).context(failing);
        }
        reviewed.listing = Some(reviewed.review.list_names().context(failing)?);
        Ok(reviewed)
    }

    /// From here on it may hold an agent's work.
    pub fn give(&mut self) {
        self.is_given = true;
    }

    pub fn finish(mut self, client: &Client, summary: &mut RunSummary) {
        let run = self.review.run();
        let folder = self.review.folder().display();
        let Some(listing) = self.listing.take() else { return };
        let note = match self.review.seal(listing) {
            Ok(changes) if changes.is_empty() => {
                self.is_given = false;
                format!("the run changed nothing in {folder}, so there is nothing to review")
            }
            Ok(changes) => {
                let autoruns = changes.iter().filter(|change| change.runs_by_itself());
                summary.autoruns.extend(autoruns.map(|it| it.path.to_string_lossy().into_owned()));
                let files = changes.iter().filter(|change| {
                    [change.before, change.after].iter().flatten().any(|it| !it.is_folder())
                });
                summary.changed = files.map(|change| change.path.clone()).collect();
                format!(
                    "{} to {folder} held for review: `ctxfs diff {run}`, then `ctxfs apply` or \
                     `ctxfs discard`",
                    count(changes.len(), "change")
                )
            }
            Err(error) => {
                summary.unfinished = Some("its changes could not be listed".into());
                format!("{error}; the changes are kept, and `ctxfs diff {run}` tries again")
            }
        };
        client.reporter.warn(&note);
        summary.notes.push(note);
    }
}

impl Drop for Reviewed {
    fn drop(&mut self) {
        if !self.is_given {
            _ = self.review.remove();
        } else if let Some(listing) = self.listing.take() {
            // The daemon has gone. It would seal the review later, but knowing less of the host.
            _ = self.review.seal(listing);
        }
    }
}
