//! The marks that the files of memory would have had in a rehearsal.

use std::collections::{BTreeMap, HashMap};

use crate::service::history::{for_operator, is_within};
use ctxfs_core::marks::Marks;
use ctxfs_core::record::{Record, Write};

/// By the operator's paths.
#[derive(Default)]
pub struct MarkedFiles {
    /// Each with the number of its version.
    present: BTreeMap<String, (Marks, Option<u64>)>,
    versions: HashMap<(String, u64), Marks>,
}

impl MarkedFiles {
    /// `None` where the history does not tell.
    pub fn of(&self, agent: &str, path: &str) -> Option<Marks> {
        match for_operator(agent, path) {
            (path, Some(number)) => self.versions.get(&(path, number)).copied(),
            (path, None) => self.present.get(&path).map(|(marks, _)| *marks),
        }
    }

    /// `own` are those of the run that has the record.
    pub fn follow(&mut self, agent: &str, record: &Record, own: Marks) {
        let path_of = |path: &str| for_operator(agent, path).0;
        match record {
            Record::Write(Write { path, appended, partial, from_version, version, .. }) => {
                let path = &path.path;
                let kept = match from_version {
                    Some(number) => self.versions.get(&(path_of(path), *number)).copied(),
                    None => {
                        let had = self.of(agent, path).unwrap_or_default();
                        Some(had.when(appended.is_some() || *partial))
                    }
                };
                self.set(path_of(path), kept.map(|kept| kept | own), *version);
            }
            Record::Create { path, from, .. } => {
                let kept = from.as_ref().map_or(Some(Marks::NONE), |from| self.of(agent, from));
                self.set(path_of(&path.path), kept.map(|kept| kept | own), None);
            }
            Record::Rename(rename) => {
                let (from, to) = (path_of(&rename.from), path_of(&rename.path.path));
                let near = from.clone()..format!("{from}0");
                let moved = self.present.extract_if(near, |path, _| is_within(path, &from));
                for (path, (marks, _)) in Vec::from_iter(moved) {
                    let version = rename.version.filter(|_| path == from);
                    self.set(path.replacen(&from, &to, 1), Some(marks | own), version);
                }
            }
            Record::Trust { path: Some(path), marks, .. } => {
                let path = path_of(&path.path);
                if let Some(&(had, version)) = self.present.get(&path) {
                    self.set(path, Some(had - *marks), version);
                }
            }
            _ => {}
        }
    }

    fn set(&mut self, path: String, marks: Option<Marks>, version: Option<u64>) {
        let Some(marks) = marks else {
            self.present.remove(&path);
            return;
        };
        self.versions.extend(version.map(|number| ((path.clone(), number), marks)));
        self.present.insert(path, (marks, version));
    }
}
