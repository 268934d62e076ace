//! What a sandbox holds, and what runs in it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Identity;
use ctxfs_config::SandboxSettings;
use ctxfs_core::error::{Error, Result};

pub const VIEW: &str = "/context";
pub const WORKSPACE: &str = "/workspace";
pub const HOME: &str = "/home/agent";
pub const USER: &str = "agent";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

pub struct Spec {
    pub layout: Layout,
    pub program: Program,
}

#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub identity: Identity,
    /// Without one, [`VIEW`] is an empty folder, and FUSE is not needed.
    pub has_view: bool,
    /// A folder comes before those inside it.
    pub binds: Vec<Bind>,
    /// Left out of the system's folders, should they lie there.
    pub private: Vec<PathBuf>,
    /// For `/tmp`, `/dev/shm` and a passing home together.
    pub scratch_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Bind {
    /// Canonical.
    pub host: PathBuf,
    pub inside: PathBuf,
    pub access: Access,
    /// A folder that takes all changes in its place, in [`super::UPPER`].
    pub overlay: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    /// Git on the host runs what `.git` tells it to.
    WriteExceptGit,
}

#[derive(Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<OsString>,
    pub folder: PathBuf,
    pub variables: BTreeMap<String, String>,
    pub processes: Option<u64>,
    /// For each process.
    pub memory_bytes: Option<u64>,
    pub proxy_port: Option<u16>,
    /// It must not run where its programs cannot be watched.
    pub needs_watch: bool,
}

impl Spec {
    pub fn new(
        identity: Identity,
        settings: SandboxSettings,
        command: Vec<OsString>,
    ) -> Result<Self> {
        let SandboxSettings {
            workspace,
            is_checkout,
            folders,
            home,
            env,
            processes,
            memory,
            private,
            needs_watch,
        } = settings;
        let mut binds = Vec::new();
        for folder in folders {
            check_is_free(&folder.named)?;
            let access = if folder.is_writable { Access::WriteExceptGit } else { Access::Read };
            binds.push(Bind { host: folder.path, inside: folder.named, access, overlay: None });
        }
        let folder = if workspace.is_some() { WORKSPACE } else { VIEW }.into();
        let access = if is_checkout { Access::Write } else { Access::WriteExceptGit };
        let own = [(workspace, WORKSPACE, access), (home, HOME, Access::Write)];
        for (host, inside, access) in own {
            binds.extend(host.map(|host| Bind {
                host,
                inside: inside.into(),
                access,
                overlay: None,
            }));
        }
        binds.sort_by(|one, other| one.inside.cmp(&other.inside));
        check_nesting(&binds)?;
        Ok(Self {
            layout: Layout { identity, has_view: true, binds, private, scratch_bytes: memory },
            program: Program {
                command,
                folder,
                variables: variables(env),
                processes,
                memory_bytes: memory,
                proxy_port: None,
                needs_watch,
            },
        })
    }
}

pub(super) fn variables(configured: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let usual = [
        ("CONTEXT", VIEW),
        ("HOME", HOME),
        ("LANG", "C.UTF-8"),
        ("LOGNAME", USER),
        ("PATH", SYSTEM_PATH),
        ("SHELL", "/bin/bash"),
        ("USER", USER),
    ];
    let mut variables =
        BTreeMap::from(usual.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables.extend(configured);
    // Procedures come last, so that none can stand in for a program.
    variables.entry("PATH".to_owned()).and_modify(|path| {
        *path = format!("{VIEW}/tools/ctx:{path}:{VIEW}/memory/procedures");
    });
    variables
}

fn check_is_free(inside: &Path) -> Result<()> {
    let covers = ["/tmp", HOME].into_iter().find(|own| Path::new(own).starts_with(inside));
    let enters = || [VIEW, "/proc", "/dev"].into_iter().find(|own| inside.starts_with(own));
    covers.or_else(enters).map_or(Ok(()), |own| {
        Err(Error::invalid(format!(
            "cannot put {} in the sandbox, which has its own {own}; grant another folder",
            inside.display()
        )))
    })
}

/// A command can put a symlink wherever it can write, and so redirect the next run's mount.
fn check_nesting(binds: &[Bind]) -> Result<()> {
    for (index, writable) in
        binds.iter().enumerate().filter(|(_, bind)| bind.access != Access::Read)
    {
        let is_within = |&(other, bind): &(usize, &Bind)| {
            let is_through_link = bind.inside != bind.host
                && bind.inside != writable.host
                && bind.inside.starts_with(&writable.host)
                && ![WORKSPACE, HOME].map(Path::new).contains(&bind.inside.as_path());
            other != index && (bind.inside.starts_with(&writable.inside) || is_through_link)
        };
        if let Some((_, bind)) = binds.iter().enumerate().find(is_within) {
            return Err(Error::invalid(format!(
                "cannot put {} in the sandbox, as it lies in {}, where the agent could redirect \
                 it; grant only one of the two",
                bind.inside.display(),
                writable.host.display()
            )));
        }
    }
    Ok(())
}
