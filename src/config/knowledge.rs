//! `[knowledge.<name>]`

use super::document::{Item, boolean, pattern, template};
use super::expand::Expander;
use super::keys::{Keys, keys};
use super::settings::FolderSettings;
use super::template::Template;
use ctxfs_core::error::Result;
use ctxfs_core::policy::Pattern;

pub const KEYS: Keys = keys! {
    /// The folder to serve, read-only.
    dir: Required(&Text),
    /// Whether to leave out the files that git ignores.
    gitignore: Boolean = true,
    /// Patterns, within the folder, for files to serve although they seem to hold credentials.
    serve_secrets: List(&Text),
};

/// A folder of documents as it was written, with its variables still to be expanded.
#[derive(Clone)]
pub struct FolderConfig {
    dir: Template,
    gitignore: bool,
    serve_secrets: Vec<Pattern>,
}

impl FolderConfig {
    pub(super) fn read(item: &Item) -> Result<Self> {
        let table = item.table_of(&[KEYS])?;
        let dir = table.get("dir").ok_or_else(|| item.error(r#"add `dir = "FOLDER"`"#))?;
        let gitignore = table.or_default(KEYS, "gitignore", boolean)?;
        Ok(Self {
            dir: template(dir)?,
            gitignore,
            serve_secrets: table.list("serve_secrets", pattern)?,
        })
    }

    pub(super) fn settings(&self, expander: &Expander) -> Result<FolderSettings> {
        Ok(FolderSettings {
            dir: expander.path(&self.dir)?,
            gitignore: self.gitignore,
            serve_secrets: self.serve_secrets.clone(),
            ..FolderSettings::default()
        })
    }
}
