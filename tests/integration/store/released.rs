//! What a release stored opens whole. Each archive in `tests/released` is a data folder as that
//! commit left it, with the hash of each file of the agent `a`, the records and the heads.

use std::fs;

use serde_json::Value;

use crate::support::{Project, REPOSITORY};
use ctxfs_testing::cluster::{Cluster, new_database, sql};

const VERSIONS: &str = "SELECT count(*) FROM versions WHERE mode & 61440 != 16384";

/// Also gives how many versions of files it holds.
fn unpacked() -> (Project, String) {
    let project = Project::new("");
    // However old they have become by now.
    let unpack = format!(
        "tar xf {REPOSITORY}/tests/released/620deaa.tar.gz
         {{ echo 'versions.max_age = \"36500d\"'; cat project/ctxfs.toml; }} > ctxfs.toml"
    );
    project.sh(&unpack).ok();
    let versions = project.sh(&format!("sqlite3 data/store.db '{VERSIONS}'")).ok().stdout.clone();
    (project, versions)
}

#[track_caller]
fn assert_whole(project: &Project, versions: &str) {
    project.sh("ctxfs history export | cmp - project/history.jsonl && ctxfs history verify --against project/heads").ok();
    project.mount_as("a");
    let files: Value =
        fs::read_to_string(project.path("project/files.json")).unwrap().parse().unwrap();
    assert_ne!(files, serde_json::json!({}));
    for (path, hash) in files.as_object().unwrap() {
        let file = project.path("a").join(path);
        let summed = project.sh(&format!(
            "sha256sum < {}",
            ctxfs_core::wording::single_quoted(file.to_str().unwrap())
        ));
        summed.stdout_has(hash.as_str().unwrap());
    }
    let each = "find memory/.versions -type f -exec cksum {} \\; | wc -l";
    project.mount().sh(each).no_stderr().prints(versions);
    project.sh("echo more >> a/memory/shared/team/log; ctxfs history verify").ok();
}

#[test]
fn the_store_of_620deaa_opens_on_sqlite() {
    let (project, versions) = unpacked();
    assert_whole(&project, &versions);
}

#[test]
fn the_store_of_620deaa_moves_to_postgres_and_opens_in_that_format_too() {
    let cluster = Cluster::start();
    let (project, versions) = unpacked();
    let database = new_database(&cluster.url);
    project.ctxfs(&format!("migrate --to {database}")).ok();
    project.sh(&format!("rm data/store.db*; sed -i \"1i store = '{database}'\" ctxfs.toml")).ok();
    // That release's format on PostgreSQL lacks only this table.
    sql(&database, "DROP TABLE ctxfs.expiries; UPDATE ctxfs.format SET version = 1");
    assert_whole(&project, &versions);
    assert_eq!(sql(&database, "SELECT count(*) FROM ctxfs.expiries").trim(), "0");
}
