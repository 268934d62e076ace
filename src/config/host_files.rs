//! Finds a config's footprint. One value that cannot be expanded hides no other.

use std::path::{Path, PathBuf};

use super::expand::Variables;
use super::files::Input;
use super::footprint::{Footprint, Program};
use super::import;
use super::root::Config;
use super::settings::{FolderSettings, MirrorSettings};
use super::template::Template;
use ctxfs_core::encoding::decode;
use ctxfs_core::error::Result;
use ctxfs_core::health::SourceKind;
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;
use ctxfs_core::secret::Secrets;

impl Config {
    pub fn footprint(&self, variables: &Variables) -> Footprint {
        let secrets = Secrets::default();
        let unset = self.variable_names().into_iter().map(|name| (name, String::new()));
        let variables = &unset.chain(variables.clone()).collect();
        let expander = self.expander(variables, &secrets);
        let paths =
            |files: &[Template]| files.iter().filter_map(|file| expander.path(file).ok()).collect();
        let mut footprint = Footprint {
            secrets: paths(&self.named_files.secrets),
            authorities: paths(&self.named_files.authorities),
            models: self.search.model_folders(variables),
            ..Footprint::default()
        };
        let database = self.database(variables).ok().flatten();
        footprint.authorities.extend(database.and_then(|database| database.ca));
        let commands = [("notify", self.notify_command()), ("inspect", self.inspect_command())];
        let for_secrets = self.named_files.commands.iter();
        let for_secrets = for_secrets.map(|words| ("${cmd:...}", self.host_command(words)));
        footprint.programs.extend(commands.into_iter().chain(for_secrets).filter_map(
            |(key, command)| {
                let title = format!("the `{key}` command");
                let advice = Some("move that out".into());
                Some(Program {
                    title,
                    source: None,
                    serves_its_folders: false,
                    command: command?,
                    sandbox: None,
                    advice,
                })
            },
        ));
        for (name, tool) in &self.tools {
            tool.add_footprint(name, &expander, &mut footprint);
        }
        for own in &self.credentials {
            own.tool.add_footprint(&own.source, &expander, &mut footprint);
        }
        for (name, server) in &self.imports.servers {
            server.add_footprint(name, variables, &mut footprint);
        }
        footprint
    }

    /// The config and its imports.
    pub fn own_files(&self) -> impl Iterator<Item = &Path> {
        [&*self.path].into_iter().chain(self.imports.files.iter().map(|file| &*file.path))
    }

    /// The config or imports that hold a credential just now, each with the key that does.
    pub fn literal_credentials(&self) -> Vec<(&Path, String)> {
        let imported = self.imports.files.iter().map(|file| (&*file.path, &file.text));
        let files = [(&*self.path, &self.text)].into_iter().chain(imported);
        let found = files.filter_map(|(path, served)| {
            let present = Input::present(path).ok()?.bytes;
            let root = decode(&present).ok().and_then(|text| import::parse_any(&text));
            Some((path, import::literal_credential(&root.or_else(|| import::parse_any(served))?)?))
        });
        found.collect()
    }

    /// They name the config's own files and secrets that lie in the folder, which it withholds.
    pub fn has_mirrors(&self) -> bool {
        self.knowledge.values().any(|source| source.kind != SourceKind::Folder)
    }

    /// The folder or file of the host that a source of documents serves. A mirror has none.
    pub fn knowledge_path(&self, name: &str, variables: &Variables) -> Result<Option<PathBuf>> {
        let folder = self.knowledge.get(name).ok_or_else(|| self.lacks("knowledge", name))?;
        folder.host_path(&self.expander(variables, &Secrets::default()))
    }

    pub fn mirror_settings(
        &self,
        name: &str,
        variables: &Variables,
        secrets: &Secrets,
    ) -> Result<MirrorSettings> {
        let mirror = self.knowledge.get(name).ok_or_else(|| self.lacks("knowledge", name))?;
        mirror.mirror_settings(&self.expander(variables, secrets))
    }

    pub fn folder_settings(&self, name: &str, variables: &Variables) -> Result<FolderSettings> {
        let folder = self.knowledge.get(name).ok_or_else(|| self.lacks("knowledge", name))?;
        let real = |path: &Path| canonicalize_outside_ctxfs(path).unwrap_or_else(|_| path.into());
        let settings = folder.settings(&self.expander(variables, &Secrets::default()))?;
        let top = real(&settings.dir);
        let inside = |path: &Path| Some(real(path).strip_prefix(&top).ok()?.to_owned());
        Ok(FolderSettings {
            secret_files: self
                .footprint(variables)
                .secrets
                .iter()
                .filter_map(|it| inside(it))
                .collect(),
            configs: self.own_files().filter_map(inside).collect(),
            ..settings
        })
    }
}

/// The key at which a config or import has a credential written out.
pub fn credential_in(file: &[u8]) -> Option<String> {
    import::literal_credential(&import::parse_any(&decode(file).ok()?)?)
}
