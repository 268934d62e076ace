//! `[knowledge.<name>]`

use super::document::{Item, boolean, template};
use super::expand::Expander;
use super::keys::{Keys, keys};
use super::settings::FolderSettings;
use super::template::Template;
use crate::error::Result;

pub const KEYS: Keys = keys! {
    /// The folder to serve, read-only.
    dir: Required(&Text),
    /// Whether to leave out the files that git ignores.
    gitignore: Boolean = true,
};

/// A folder of documents as it was written, with its variables still to be expanded.
#[derive(Clone)]
pub struct FolderConfig {
    dir: Template,
    gitignore: bool,
}

impl FolderConfig {
    pub(super) fn read(item: &Item) -> Result<Self> {
        let table = item.table_of(&[KEYS])?;
        let dir = table.get("dir").ok_or_else(|| item.error(r#"add `dir = "FOLDER"`"#))?;
        let gitignore = table.or_default(KEYS, "gitignore", boolean)?;
        Ok(Self { dir: template(dir)?, gitignore })
    }

    pub(super) fn settings(&self, expander: &Expander) -> Result<FolderSettings> {
        Ok(FolderSettings { dir: expander.path(&self.dir)?, gitignore: self.gitignore })
    }
}
