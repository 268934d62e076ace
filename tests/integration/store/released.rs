//! What a release stored opens whole. Each archive in `tests/released` is a data folder as that
//! commit left it, with the hash of each file of the agent `a`, the records and the heads.

use std::fs;

use serde_json::Value;

use crate::support::{Project, REPOSITORY};
use ctxfs_testing::cluster::{Cluster, new_database, sql};

const VERSIONS: &str = "SELECT count(*) FROM versions WHERE mode & 61440 != 16384";

/// Takes from PostgreSQL's tables all that they have gained since that release.
const BACK_TO_FORMAT_1: &str = "SET search_path = ctxfs;
    DROP TABLE expiries, refcounts, history_usage, open_runs;
    DROP TABLE standing, tokens, sessions, indexed, runs, steps, marks;
    ALTER TABLE inodes DROP marks, DROP sources, DROP expires;
    ALTER TABLE versions DROP marks, DROP sources, DROP expires, DROP modified, DROP author;
    ALTER TABLE questions DROP marks;
    ALTER TABLE questions DROP run, DROP status, DROP call, DROP sender, DROP output, DROP secret, DROP wrong;
    DROP INDEX versions_by_source;
    ALTER TABLE staged DROP id, DROP space, DROP bytes, ADD PRIMARY KEY (piece);
    ALTER TABLE spaces DROP stored, DROP inherited;
    ALTER TABLE pieces DROP base;
    ALTER TABLE garbage DROP mark;
    ALTER TABLE blobs DROP agent, DROP account;
    UPDATE format SET version = 1";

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
    let began = r#"jq -s 'map(select(.kind == "run" and .event == "start")) | length' project/history.jsonl"#;
    project.ctxfs("runs --format json | jq length").prints(&project.sh(began).ok().stdout);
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
    sql(&database, BACK_TO_FORMAT_1);
    assert_whole(&project, &versions);
    assert_eq!(sql(&database, "SELECT count(*) FROM ctxfs.expiries").trim(), "0");
}

#[test]
fn an_older_stores_versions_stay_whatever_the_new_bound_is_and_its_first_purge_is_thorough() {
    let (project, versions) = unpacked();
    // What that release freed was not overwritten.
    let leave_traces = "PRAGMA secure_delete = OFF; CREATE TABLE t AS
        SELECT replace(hex(zeroblob(90000)), '00', 'SECRET-5c1'); DROP TABLE t";
    project.sh(&format!("sqlite3 data/store.db \"{leave_traces}\"")).ok();
    project.sh("sed -i \"1i versions.max_size = '4KB'\" ctxfs.toml").ok();
    project.ctxfs("ls pad; sleep 3").ok();
    assert_whole(&project, &versions);
    project.sh("echo SECRET-5c1 > a/memory/secret; ctxfs purge --agent a memory/secret").ok();
    assert!(!project.holds("SECRET-5c1"));
}
