//! Memory as it was at some time: the files that have not changed since, and versions for the rest.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;

use super::{Searcher, without};
use crate::trees::corpora::{Past, is_backup};
use crate::trees::versions::FOLDER;
use crate::view::Versions;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_core::policy::Access;
use ctxfs_core::wording::shown;
use ctxfs_search::{Collection, Key, Part};

/// Where a version of a file in memory can be read.
pub fn path_of(file: &Path, version: u64) -> PathBuf {
    let within = file.strip_prefix("memory").unwrap_or(file);
    Path::new(FOLDER).join(within).join(version.to_string())
}

impl Searcher<'_> {
    /// The paths may have gone since.
    pub(super) fn past_tops(&self, time: Timestamp, within: &[PathBuf]) -> Result<Vec<PathBuf>> {
        if time > Timestamp::now() {
            return Err(Error::invalid(format!(
                "{time} is still to come; a time without an offset is in UTC"
            )));
        }
        if self.view.run_state.replay.is_some() {
            return Err(Error::invalid(
                "a replay has memory only as it was when its run began; leave out --at",
            ));
        }
        let top = |given: &PathBuf| {
            let steps = self.view.relative(given)?.components();
            let path: PathBuf = steps.filter(|step| *step != Component::CurDir).collect();
            if !path.starts_with("memory") || path.starts_with(FOLDER) {
                let named = shown(given.as_os_str().as_encoded_bytes());
                return Err(Error::invalid(format!(
                    "--at covers only memory, and {named} has no past"
                )));
            }
            self.view
                .resolve(&path)
                .map(drop)
                .or_else(|_| Versions(self.view).list(&path).map(drop))?;
            Ok(path)
        };
        if within.is_empty() { Ok(vec!["memory".into()]) } else { within.iter().map(top).collect() }
    }

    /// Takes out of a space's part what was not there at `time`, and gives what it lacks of then.
    pub(super) fn turn_back(
        &self,
        part: &mut Part,
        time: Timestamp,
        notes: &mut Vec<String>,
    ) -> Result<Arc<Collection>> {
        let (view, time) =
            (self.view, SystemTime::try_from(time).unwrap_or(SystemTime::UNIX_EPOCH));
        let (space, _) = view.files.locate(view.agent(), &part.home)?.ok_or(Error::not_found())?;
        let matters = |name: &Path| {
            part.within.iter().any(|top| name.starts_with(top))
                && view.access(&part.home.join(name)) >= Access::Read
        };
        let mut versions = view.files.versions_at(&space, time)?;
        versions.retain(|it| it.kind == Kind::File && matters(&it.path) && !is_backup(&it.path));
        let forgotten = view.files.forgotten_after(&space, time)?;
        // By the config, and not by what has gone, which may have been hidden.
        let max_age = view.services.config.read().retention.max_age;
        if time.elapsed().is_ok_and(|age| age > max_age)
            || forgotten.iter().any(|path| path.as_os_str().is_empty() || matters(path))
        {
            let note =
                "Versions from that time may have expired, so memory may have held more".to_owned();
            notes.extend((!notes.contains(&note)).then_some(note));
        }
        let (versions, lasting): (Vec<_>, Vec<_>) =
            versions.into_iter().partition(|it| it.ended.is_some());
        let lasting: HashSet<_> = lasting.iter().map(|version| &*version.path).collect();
        part.is_visible =
            without(&part.is_visible, part.snapshot.names().map(|name| !lasting.contains(name)));
        let past = Past {
            store: view.files.clone(),
            agent: view.agent().clone(),
            secrets: view.secrets().clone(),
            versions,
        };
        let key = Key::Copy { owner: 0, space: part.collection.key.clone().into() };
        Ok(view.services.search.passing_collection(key, Box::new(past)))
    }
}
