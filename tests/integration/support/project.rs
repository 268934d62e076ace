//! A temporary folder with a config and a data folder, and its mounted views.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rustix::process::Pid;
use serde_json::Value;
use tempfile::TempDir;

use super::guard::{Guard, SECOND_DATA};
use super::shell::{Output, Running, Shell};
use super::{BINARY, REPOSITORY, system};
use ctxfs_testing::cluster::new_database;

/// Its lines have `ctxfs` on their PATH, pointed at this project, and the folder in `$PROJECT`.
pub struct Project {
    shell: Shell,
    extra_env: Vec<(String, String)>,
    /// Its URL, if the store is in the shared cluster.
    pub database: Option<String>,
    // Declared before the folder, so that nothing is mounted when that is removed.
    guard: Guard,
    _folder: TempDir,
}

impl Project {
    pub fn new(config: &str) -> Self {
        let folder = TempDir::with_prefix("ctxfs-test.").unwrap();
        let dir = folder.path().canonicalize().unwrap();
        let home = dir.display();
        let bin = Path::new(BINARY).parent().unwrap().display();
        let env = [
            ("PROJECT", home.to_string()),
            ("CTXFS_CONFIG", format!("{home}/ctxfs.toml")),
            ("CTXFS_DATA", format!("{home}/data")),
            ("PATH", format!("{bin}:{}", env::var("PATH").unwrap())),
            ("LC_ALL", "C".to_owned()),
            ("NO_PROXY", "127.0.0.1".to_owned()),
            ("HF_HUB_CACHE", format!("{home}/model-cache")),
            ("HF_HUB_OFFLINE", "1".to_owned()),
        ];
        let shell = Shell { dir, env: env.map(|(name, value)| (name.to_owned(), value)).into() };
        let project = Self {
            guard: Guard::new(shell.clone()),
            shell,
            extra_env: Vec::new(),
            database: shared_cluster().map(|url| new_database(&url)),
            _folder: folder,
        };
        let store = project.database.as_ref().map(|url| format!("store = '{url}'\n"));
        project.file("ctxfs.toml", &(store.unwrap_or_default() + config))
    }

    pub fn file(self, path: &str, content: &str) -> Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// For lines run in the project's folder. Lines run in a view, like an agent's, lack it.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.extra_env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Gives it the default search models. Otherwise its cache is empty, and nothing is fetched.
    #[track_caller]
    pub fn with_models(mut self) -> Self {
        let cache = Path::new(REPOSITORY).join("target/test-tools/models").canonicalize();
        let cache = cache.expect("scripts/test has fetched the models");
        self.shell.env.push(("HF_HUB_CACHE".to_owned(), cache.display().to_string()));
        self
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.shell.dir.join(relative)
    }

    /// Runs a line of bash in the project's folder.
    #[track_caller]
    pub fn sh(&self, line: &str) -> Output {
        self.spawn(line).wait()
    }

    pub fn spawn(&self, line: &str) -> Running {
        let mut shell = self.shell.clone();
        shell.env.extend(self.extra_env.iter().cloned());
        shell.spawn(line)
    }

    /// `arguments` are bash words.
    #[track_caller]
    pub fn ctxfs(&self, arguments: &str) -> Output {
        self.sh(&format!("ctxfs {arguments}"))
    }

    /// The operator's view, at `context`.
    #[track_caller]
    pub fn mount(&self) -> View<'_> {
        self.mount_with("", "context")
    }

    /// An agent's view, in a folder of its name.
    #[track_caller]
    pub fn mount_as(&self, agent: &str) -> View<'_> {
        self.mount_with(&format!("--agent {agent}"), agent)
    }

    /// The same, through a second daemon if the store can have two.
    #[track_caller]
    pub fn mount_elsewhere_as(&self, agent: &str) -> View<'_> {
        if shared_cluster().is_none() {
            return self.mount_as(agent);
        }
        let second = |line: &str| self.ctxfs(&format!("--data {SECOND_DATA} {line}"));
        second(&format!("mount --agent {agent} {agent}")).ok();
        self.guard.watch(system::pid(&second("status --format json").json()["pid"]));
        View { shell: self.shell.at(&self.path(agent)), project: PhantomData }
    }

    #[track_caller]
    pub fn mount_with(&self, flags: &str, folder: &str) -> View<'_> {
        system::require_fuse();
        self.ctxfs(&format!("mount {flags} '{folder}'")).ok();
        self.guard.watch(self.daemon());
        View { shell: self.shell.at(&self.path(folder)), project: PhantomData }
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.ctxfs("status --format json").json()
    }

    #[track_caller]
    pub fn daemon(&self) -> Pid {
        system::pid(&self.status()["pid"])
    }

    /// Whether `word` is anywhere in the data folder, or in the database that holds the store.
    #[track_caller]
    pub fn holds(&self, word: &str) -> bool {
        let mut line = String::new();
        let mut places = "data";
        if let Some(url) = &self.database {
            line = format!("pg_dump --data-only --file dump.sql {url}; ");
            places = "data dump.sql";
        }
        // A dump has bytes in hex.
        let hex: String = word.bytes().map(|byte| format!("{byte:02x}")).collect();
        let found = self.sh(&format!("{line}grep -rail -D skip -e {word} -e {hex} {places}"));
        let is_found = !found.stdout.is_empty();
        found.exits(if is_found { 0 } else { 1 }).no_stderr();
        if is_found {
            println!("{word} is in {}", found.stdout);
        }
        is_found
    }

    /// As the kernel has them, dead ones included.
    pub fn mounts(&self) -> Vec<PathBuf> {
        system::mounts_under(&self.shell.dir)
    }
}

/// `scripts/test` sets it for a second pass, in which every project keeps its store there.
fn shared_cluster() -> Option<String> {
    env::var("CTXFS_TEST_POSTGRES").ok()
}

/// A mount. It lasts until the test ends it or the project is dropped.
pub struct View<'a> {
    shell: Shell,
    project: PhantomData<&'a Project>,
}

impl View<'_> {
    /// Runs a line of bash at the mount's root.
    #[track_caller]
    pub fn sh(&self, line: &str) -> Output {
        self.spawn(line).wait()
    }

    pub fn spawn(&self, line: &str) -> Running {
        self.shell.spawn(line)
    }
}
