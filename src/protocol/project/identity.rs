//! Which project a data folder belongs to. A project is its folder, wherever that has moved, and
//! not its path. The note is kept in the data folder, since an agent may be able to write the project.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::statfs;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use ctxfs_config::Ledger;
use ctxfs_core::error::Result;

const NOTE: &str = "project.json";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Identity {
    config: PathBuf,
    /// The inode and birth of the config's folder, which a rename keeps.
    folder: (u64, Option<SystemTime>),
    /// `None` on an overlay, where a folder's inode does not last.
    device: Option<u64>,
    /// The config's size and time, which a move to another filesystem keeps.
    file: Option<(u64, SystemTime)>,
}

impl Identity {
    /// `None` if the config's folder is gone.
    pub fn of(config: &Path) -> Option<Self> {
        let folder = config.parent()?.metadata().ok()?;
        let stamp = |file: Metadata| Some((file.len(), file.modified().ok()?));
        let file = config.symlink_metadata().ok().and_then(stamp);
        let is_overlay =
            statfs(config.parent()?).is_ok_and(|it| it.f_type == libc::OVERLAYFS_SUPER_MAGIC);
        let device = (!is_overlay).then(|| folder.dev());
        let folder = (folder.ino(), folder.created().ok());
        Some(Self { config: config.into(), folder, device, file })
    }

    fn noted_in(data: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(data.join(NOTE)).ok()?).ok()
    }

    fn is(&self, earlier: &Self) -> bool {
        let is_same_folder =
            self.folder == earlier.folder && self.config.file_name() == earlier.config.file_name();
        // `cp -a` keeps these too, so they count only where no rename could have kept the folder.
        let is_same_file = self.file.is_some()
            && self.file == earlier.file
            && (self.device.is_none()
                || self.device != earlier.device
                || self.folder == earlier.folder);
        is_same_folder || is_same_file
    }

    fn continues(&self, earlier: &Self) -> bool {
        let has_left = || {
            Self::of(&earlier.config).is_none_or(|there| there.file.is_none() || !there.is(earlier))
        };
        self.is(earlier) && (self.config == earlier.config || has_left())
    }

    /// This project's data folder. `usual` is the one that its path names.
    pub fn find_data(&self, usual: PathBuf) -> Result<PathBuf> {
        let noted = Self::noted_in(&usual);
        if noted.as_ref().is_some_and(|noted| noted.config == self.config && self.continues(noted))
        {
            return Ok(usual);
        }
        let siblings =
            usual.parent().and_then(|all| fs::read_dir(all).ok()).into_iter().flatten().flatten();
        let mut known: Vec<_> =
            siblings.filter_map(|it| Some((it.path(), Self::noted_in(&it.path())?))).collect();
        known.sort_by_key(|(data, noted)| (noted.folder != self.folder, data.clone()));
        if let Some((data, _)) = known.iter().find(|(_, noted)| self.continues(noted)) {
            return Ok(data.clone());
        }
        // A folder that an agent could have put in the project's place is a change to that project.
        for (data, _) in known.iter().filter(|(_, noted)| noted.config == self.config) {
            if Ledger::read(data)?.could_replace(self.config.parent().unwrap_or(&self.config)) {
                return Ok(data.clone());
            }
        }
        let numbered = (2..).map(|number| PathBuf::from(format!("{}-{number}", usual.display())));
        let mut names = [usual.clone()].into_iter().chain(numbered);
        Ok(names.find(|data| !data.join(NOTE).exists()).unwrap_or_default())
    }

    /// Notes the project in its data folder, if that exists. After a move, the accepted copies follow.
    pub fn note_in(&self, data: &Path) -> Result<()> {
        let noted = Self::noted_in(data);
        if noted.as_ref() == Some(self) || self.file.is_none() || !data.is_dir() {
            return Ok(());
        }
        if let Some(noted) = noted.filter(|noted| noted.config != self.config) {
            // `--data` can name another project's folder, which stays that project's.
            if !self.continues(&noted) {
                return Ok(());
            }
            let old = Ledger::read(data)?;
            if !old.folders.is_empty() {
                old.moved(&noted.config, &self.config).replace(&old, &Default::default(), data)?;
            }
        }
        // On a full disk the last note stands, and every command must still work.
        _ = NamedTempFile::new_in(data).and_then(|draft| {
            serde_json::to_writer(draft.as_file(), self)?;
            Ok(draft.persist(data.join(NOTE))?)
        });
        Ok(())
    }
}
