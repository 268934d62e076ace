//! `sandbox` of an agent.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::accepted::Ledger;
use super::document::{Document, Table, boolean, count, template};
use super::expand::Expander;
use super::keys::{Keys, keys};
use super::named::{Named, variable};
use super::quota;
use super::template::Template;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::run::{CHECKOUTS, CLONE};

pub const KEYS: Keys = keys! {
    /// Folders or files that appear read-only, at their paths on the host.
    read: List(&Text),
    /// Folders or files that appear writable, at their paths on the host.
    write: List(&Text),
    /// Variables to set. The command can read them, so keep secrets out.
    env: Map(&Text),
    /// Keeps the home folder between runs.
    keep_home: Boolean = false,
    /// The most processes and threads in one run.
    processes: Count = 2048,
    /// The most private memory of each process, such as "4GB".
    memory: Size,
};

#[derive(Clone)]
pub struct SandboxConfig {
    read: Vec<Template>,
    write: Vec<Template>,
    env: Vec<Named>,
    keep_home: bool,
    processes: Option<u64>,
    memory: Option<u64>,
}

/// All that one run gets of the host.
#[derive(Default, Serialize, Deserialize)]
pub struct SandboxSettings {
    pub workspace: Option<PathBuf>,
    /// The workspace is a clone made for this agent. Git on the host never runs in it.
    pub is_checkout: bool,
    pub folders: Vec<GrantedFolder>,
    /// Where a home that lasts is kept.
    pub home: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub processes: Option<u64>,
    pub memory: Option<u64>,
    /// What must not show, even if it lies in one of the system's folders.
    pub private: Vec<PathBuf>,
    /// Its bans are counted on, so it must not run without them.
    pub needs_watch: bool,
}

#[derive(Serialize, Deserialize)]
pub struct GrantedFolder {
    /// Canonical.
    pub path: PathBuf,
    /// As the config has it, which is where it appears.
    pub named: PathBuf,
    pub is_writable: bool,
}

impl SandboxConfig {
    /// With every key at its default.
    pub fn bare() -> Result<Self> {
        Self::read(&Document::generated("")?.root())
    }

    pub fn read(agent: &Table) -> Result<Self> {
        let table = agent.section("sandbox", KEYS)?;
        Ok(Self {
            read: table.list("read", template)?,
            write: table.list("write", template)?,
            env: table.entries("env", variable)?,
            keep_home: table.or_default(KEYS, "keep_home", boolean)?,
            processes: Some(table.or_default(KEYS, "processes", count)?),
            memory: table.optional("memory", quota::size)?,
        })
    }

    /// It leaves `private` and `needs_watch` to the caller, who knows the rest of the config.
    pub fn settings(
        &self,
        agent: &str,
        workspace: Option<PathBuf>,
        data_dir: &Path,
        expander: &Expander,
    ) -> Result<SandboxSettings> {
        let ledger = Ledger::read(data_dir)?;
        let folder = |template: &Template, is_writable| -> Result<GrantedFolder> {
            let named = expander.path(template)?;
            let path = existing(&named, &ledger).map_err(|why| template.position.error(why))?;
            let climbs = named.components().any(|name| name == Component::ParentDir);
            Ok(GrantedFolder {
                named: if climbs { path.clone() } else { named },
                path,
                is_writable,
            })
        };
        let read = self.read.iter().map(|template| folder(template, false));
        let write = self.write.iter().map(|template| folder(template, true));
        let env = self.env.iter().map(|(name, value)| Ok((name.clone(), expander.text(value)?)));
        Ok(SandboxSettings {
            is_checkout: workspace.as_ref().is_some_and(|path| is_clone_for(agent, path, data_dir)),
            workspace,
            folders: read.chain(write).collect::<Result<_>>()?,
            home: self.keep_home.then(|| data_dir.join("homes").join(agent)),
            env: env.collect::<Result<_>>()?,
            processes: self.processes,
            memory: self.memory,
            ..SandboxSettings::default()
        })
    }
}

impl SandboxSettings {
    /// The host's folders that the agent is given, and whether it may write each.
    pub fn exposed(&self) -> Vec<(PathBuf, bool)> {
        let granted = self.folders.iter().map(|folder| (folder.path.clone(), folder.is_writable));
        let workspace = self.workspace.iter().filter(|_| !self.is_checkout);
        workspace.map(|path| (path.clone(), true)).chain(granted).collect()
    }
}

fn is_clone_for(agent: &str, path: &Path, data_dir: &Path) -> bool {
    path.ends_with(CLONE) && path.ancestors().nth(2) == Some(&data_dir.join(CHECKOUTS).join(agent))
}

fn existing(path: &Path, ledger: &Ledger) -> Result<PathBuf> {
    let using = || format!("cannot use {}", path.display());
    let canonical = ledger.resolve(path).context(using)?;
    canonical.metadata().context(using)?;
    Ok(canonical)
}
