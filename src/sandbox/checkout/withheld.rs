//! What a clone must not hold, in any commit, if an agent is to have it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use super::{FreshClone, Version};
use ctxfs_config::{Config, Ledger, Variables, credential_in};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::mount_table::walk_outside_ctxfs;
use ctxfs_core::policy::{Access, Policy};

/// The host's paths that are kept from one agent. All are canonical.
pub struct Withheld {
    policy: Policy,
    data_dir: PathBuf,
    secrets: Vec<PathBuf>,
    configs: Vec<PathBuf>,
    /// Each folder, and where a view has it.
    knowledge: Vec<(PathBuf, PathBuf)>,
}

impl Withheld {
    pub fn new(agent: &str, config: &Config, variables: &Variables, data: &Path) -> Result<Self> {
        let policy = config.policy(agent)?;
        let real = |path: &Path| walk_outside_ctxfs(path, |_, _| ()).ok();
        let mut knowledge = Vec::new();
        for name in config.knowledge.keys() {
            let top = Path::new("knowledge").join(name);
            if policy.access(&top) >= Access::Read && policy.grants().hide.is_empty() {
                continue;
            }
            let unknown = || format!("cannot tell which files are those of knowledge/{name}");
            let Some(dir) = config.knowledge_path(name, variables).context(unknown)? else {
                continue;
            };
            knowledge.push((Ledger::default().resolve(&dir).context(unknown)?, top));
        }
        let secrets = config.footprint(variables).secrets;
        Ok(Self {
            policy,
            data_dir: data.to_owned(),
            secrets: secrets.iter().filter_map(|file| real(file)).collect(),
            configs: config.own_files().filter_map(real).collect(),
            knowledge,
        })
    }

    /// `trees` are the folders in which the repository's files are checked out.
    pub fn check(&self, clone: &FreshClone, trees: &[PathBuf]) -> Result<()> {
        let versions = clone.versions()?;
        for version in &versions {
            for file in trees.iter().map(|tree| tree.join(&version.path)) {
                if let Some(what) = self.describe(&file) {
                    return refuse(version, &what);
                }
                if self.configs.contains(&file)
                    && let Some(key) = credential_in(&clone.content(version)?)
                {
                    return refuse(
                        version,
                        &format!("has had a credential written out, at `{key}`"),
                    );
                }
            }
        }
        self.check_for_copies(clone, &versions)
    }

    fn describe(&self, file: &Path) -> Option<String> {
        if file.starts_with(&self.data_dir) {
            return Some("is a part of the data folder".into());
        }
        if self.secrets.iter().any(|secret| secret == file) {
            return Some("is a secret file of the config".into());
        }
        self.knowledge.iter().find_map(|(dir, top)| {
            let seen_as = top.join(file.strip_prefix(dir).ok()?);
            (self.policy.access(&seen_as) < Access::Read).then(|| {
                format!("is {}, which {} is not granted", seen_as.display(), self.policy.agent())
            })
        })
    }

    /// A secret that was moved out of the repository is still in its history.
    fn check_for_copies(&self, clone: &FreshClone, versions: &BTreeSet<Version>) -> Result<()> {
        let has_content =
            |path: &&PathBuf| path.metadata().is_ok_and(|m| m.is_file() && m.len() > 0);
        for secret in self.secrets.iter().filter(has_content) {
            let Ok(file) = File::open(secret) else { continue };
            let object = clone.object_of(file)?;
            if let Some(copy) = versions.iter().find(|version| version.object == object) {
                return refuse(copy, &format!("is a copy of the secret file {}", secret.display()));
            }
        }
        Ok(())
    }
}

fn refuse(version: &Version, what: &str) -> Result<()> {
    Err(Error::denied(format!(
        "its history holds {}, and that {what}; a clone would show it, even if it is deleted now. \
         Check out a repository or branch whose history never held it",
        version.path.display()
    )))
}
