//! The config as a file: read only if no change to it waits, and replaced whole or not at all.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use rustix::fs::{Access, access};
use tempfile::NamedTempFile;

use super::entry::Entry;
use crate::cli::{init, schema};
use ctxfs_config::{Input, Ledger};
use ctxfs_core::encoding::decode;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_protocol::Project;

pub struct ConfigFile<'a> {
    project: &'a Project,
    /// `None` if there is no config yet.
    bytes: Option<Vec<u8>>,
    pub ledger: Ledger,
}

impl<'a> ConfigFile<'a> {
    /// Fails unless a source called `name` can be added.
    pub fn read(project: &'a Project, name: &str) -> Result<Self> {
        let path = &project.config;
        let ledger = Ledger::read(&project.data)?;
        let present = match Input::present(path) {
            Err(error) if error.is_not_found() => None,
            present => Some(present.context(|| format!("cannot read {}", path.display()))?),
        };
        if let Some(accepted) = ledger.files.get(path)
            && *accepted != present.as_ref().map(Input::version)
        {
            return Err(Error::denied(format!(
                "{} has changed, and an agent could have changed it. See the difference with \
                 `ctxfs reload`, then accept or undo it",
                path.display()
            )));
        }
        match project.load() {
            Err(error) if error.is_not_found() && present.is_none() => {}
            config => {
                let config = config?;
                let mut tools = config.tool_sources();
                if config.knowledge.contains_key(name) || tools.any(|(taken, _)| taken == name) {
                    return Err(Error::invalid(format!(
                        "{} already has a source of that name; choose another",
                        path.display()
                    )));
                }
            }
        }
        Ok(Self { project, bytes: present.map(|input| input.bytes), ledger })
    }

    /// Reads the config afresh, as it may have been edited while the source was loading.
    pub fn extend(project: &'a Project, entry: &Entry) -> Result<()> {
        let writing = || format!("cannot write {}", project.config.display());
        let folder = File::open(project.config_folder()).context(writing)?;
        // Keeps two `add`s apart, where the filesystem can.
        _ = folder.lock();
        let file = Self::read(project, &entry.name)?;
        let bytes = match &file.bytes {
            Some(old) => edited(old, |text| entry.inserted_into(text))?,
            None => entry.inserted_into(&init::first_config(""))?.into_bytes(),
        };
        file.replace(&bytes).context(writing)?;
        if file.bytes.is_none() {
            schema::write_beside(&project.config);
        }
        Ok(())
    }

    /// The old text was accepted and the addition is the operator's own, so the new text is too.
    fn replace(&self, bytes: &[u8]) -> Result<()> {
        let Project { config, data, .. } = self.project;
        let draft = self.draft(bytes)?;
        let is_tracked = self.ledger.files.contains_key(config);
        let accepted = is_tracked.then(|| self.ledger.accept(config, bytes, data)).transpose()?;
        let real = self.ledger.real_path(config);
        let persisted = match self.bytes {
            Some(_) => draft.persist(real),
            None => draft.persist_noclobber(real),
        };
        if let (Err(_), Some(accepted)) = (&persisted, accepted) {
            self.ledger.replace(&accepted, &BTreeMap::new(), data)?;
        }
        Ok(persisted.map(drop).map_err(|failure| failure.error)?)
    }

    fn draft(&self, bytes: &[u8]) -> Result<NamedTempFile> {
        let config = self.ledger.real_path(&self.project.config);
        let mode = Permissions::from_mode(if self.bytes.is_some() { 0o600 } else { 0o666 });
        let folder = config.parent().unwrap_or(config);
        let mut draft = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        if self.bytes.is_some() {
            // A rename would not mind a read-only file.
            access(config, Access::WRITE_OK)?;
            let old = config.metadata()?;
            _ = fchown(&draft, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&draft, None, Some(old.gid())));
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}

/// Keeps the encoding, and any byte-order mark.
fn edited(old: &[u8], edit: impl FnOnce(&str) -> Result<String>) -> Result<Vec<u8>> {
    let encoders: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let before = decode(old)?;
    let after = edit(&before)?;
    let encoded = encoders.iter().find_map(|encode| {
        let new = [old.strip_suffix(&*encode(&before))?, &encode(&after)].concat();
        (decode(&new).ok()? == after).then_some(new)
    });
    encoded.ok_or_else(|| Error::invalid("cannot keep the config's encoding; save it as UTF-8"))
}
