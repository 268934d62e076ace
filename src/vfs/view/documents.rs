//! What an agent is told about the documents that it may see: which cannot be read, and how old a
//! mirror is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::View;
use ctxfs_core::health::{Health, Unconverted};
use ctxfs_core::node::reading;
use ctxfs_core::policy::Access;
use ctxfs_core::wording::{count, shown};
use ctxfs_sources::folder::{has_twin, original_of, twin_name};

/// A note names so many files.
const EXAMPLES: usize = 3;

impl View {
    /// Adds what indexing has found, and takes out what the agent may not see.
    pub(super) fn complete_unconverted(&self, health: &mut Health) {
        let home = Path::new("knowledge").join(&health.name);
        let indexed = self.services.folder_collection(&health.name.as_str().into()).snapshot();
        let unread = indexed
            .unread()
            .map(|(name, cause)| Unconverted { path: home.join(name), cause: cause.to_owned() });
        // A twin's own failure is known sooner, and under its original's name.
        let is_twin = |file: &Unconverted| {
            original_of(&file.path)
                .is_some_and(|it| self.resolve(it).is_ok_and(|it| has_twin(&*it.node)))
        };
        let all = health.unconverted.drain(..).chain(unread.filter(|it| !is_twin(it)));
        let visible = all.filter(|file| self.access(&file.path) >= Access::Read);
        let sorted: BTreeMap<_, _> =
            visible.map(|it| ((it.path.clone(), it.cause.clone()), it)).collect();
        health.unconverted = sorted.into_values().collect();
    }

    /// For a search over `tops`, with hits at `found`.
    pub(super) fn notes_on_documents(&self, tops: &[PathBuf], found: &[&Path]) -> Vec<String> {
        let registry = &self.services.sources;
        let mut notes = Vec::new();
        let mut unread = Vec::new();
        for slot in registry.all().iter().filter(|slot| slot.capabilities.has_local_files()) {
            let home = Path::new("knowledge").join(&*slot.name);
            let touches =
                |path: &Path| tops.iter().any(|top| top.starts_with(path) || path.starts_with(top));
            if !touches(&home) || self.resolve(&home).is_err() {
                continue;
            }
            let mut health = registry.health(slot);
            self.complete_unconverted(&mut health);
            unread
                .extend(health.unconverted.into_iter().map(|it| it.path).filter(|it| touches(it)));
            let has_hit = found.iter().any(|path| path.starts_with(&home));
            if let Some(freshness) = health.freshness.filter(|it| has_hit || it.is_doubtful()) {
                notes.push(format!("{} {freshness}", self.path.join(home).display()));
            }
        }
        unread.dedup();
        if !unread.is_empty() {
            // The name of an untrusted document is untrusted too.
            let is_safe = |path: &&PathBuf| {
                !self.observer.is_guarded()
                    || self.observer.marks_at(path).is_ok_and(|it| it.is_empty())
            };
            let examples: Vec<_> = unread.iter().filter(is_safe).take(EXAMPLES).collect();
            for path in &examples {
                self.observer.mark(self.observer.marks_at(path).unwrap_or_default(), path);
            }
            let named = examples.iter().map(|it| shown(it.as_os_str().as_encoded_bytes()));
            let more = (unread.len() > examples.len()).then(|| "...".to_owned());
            notes.push(format!(
                "{} could not be read in full: {} (state/sources.json says why)",
                count(unread.len(), "file"),
                named.chain(more).collect::<Vec<_>>().join(", ")
            ));
        }
        notes
    }

    /// The twin of the document that was opened last, if `output` is that document as it is stored.
    pub fn twin_instead_of(&self, output: &[u8], is_binary: bool) -> Option<PathBuf> {
        const TELLING_BYTES: usize = 16;
        let document = self.last_document.lock().take()?;
        let twin = document.path.with_file_name(twin_name(document.path.file_name()?)?);
        // The view may have ended by now, and look up nothing more.
        let start = reading(document.node, |file| file.read(0, TELLING_BYTES)).ok()?;
        let is_shown = is_binary || !start.is_empty() && output.starts_with(&start);
        (is_shown && self.access(&twin) >= Access::Read).then(|| self.path.join(twin))
    }
}
