//! A private PostgreSQL cluster.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::REPOSITORY;

pub struct Cluster {
    pub folder: TempDir,
    /// With the administrator's name and password, and no database.
    pub url: String,
}

impl Cluster {
    pub fn start() -> Self {
        let folder = TempDir::with_prefix("ctxfs-postgres.").unwrap();
        Self { url: control("start", folder.path()), folder }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // A failure here must not hide the test's own.
        _ = script("stop", self.folder.path()).status();
    }
}

/// `start`, `stop` or `crash`.
#[track_caller]
pub fn control(command: &str, folder: &Path) -> String {
    output(&mut script(command, folder))
}

/// Makes an empty database in the cluster at `url`, and gives its URL.
#[track_caller]
pub fn new_database(url: &str) -> String {
    let name = format!("test_{}", fastrand::u64(..));
    sql(&format!("{url}/postgres"), &format!("CREATE DATABASE {name}"));
    format!("{url}/{name}")
}

#[track_caller]
pub fn sql(url: &str, statement: &str) -> String {
    output(Command::new("timeout").args(["45", "psql", "-XAtq", "-c", statement, url]))
}

fn script(command: &str, folder: &Path) -> Command {
    let mut script = Command::new(Path::new(REPOSITORY).join("scripts/postgres"));
    script.arg(command).arg(folder);
    script
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().expect("scripts/test has installed PostgreSQL");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
