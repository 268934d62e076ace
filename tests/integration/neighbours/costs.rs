//! What is done costs the same however much was done before, and holds other writers for moments.

use std::time::Duration;

use rusqlite::Connection;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::number;
use crate::support::Project;
use crate::support::space::python;
use ctxfs_core::record::hex;

/// Gives the agent `a` a sound chain of so many records on a day long past.
pub fn add_old_day(project: &Project, records: i64) {
    project.sh("ctxfs ls pad; ctxfs stop").ok();
    let mut store = Connection::open(project.path("data/store.db")).unwrap();
    let rows = store.transaction().unwrap();
    let mut prev = [0; 32];
    let mut start = 0;
    for seq in 1..=records {
        let line = json!({"seq": seq, "time": "2020-01-01T00:00:00.000Z", "agent": "a", "kind": "read",
                          "path": format!("memory/{seq:0200}"), "prev": hex(&prev)});
        let line = line.to_string();
        prev = Sha256::digest(&line).into();
        let sql = "INSERT INTO records VALUES ('a', '2020-01-01', ?1, ?2, ?3, ?4)";
        rows.prepare_cached(sql).unwrap().execute((start, seq, &prev[..], &line)).unwrap();
        start += line.len() as i64 + 1;
    }
    rows.commit().unwrap();
}

/// What the daemon has read and written so far, in bytes, from the cache too.
fn traffic(project: &Project) -> u64 {
    let io =
        std::fs::read_to_string(format!("/proc/{}/io", project.daemon().as_raw_pid())).unwrap();
    io.lines().take(2).map(|line| line.split_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

/// Runs `line` while the agent `b` saves, and gives how long it took and b's longest wait.
fn beside_a_writer(project: &Project, line: &str) -> (Duration, Duration) {
    project.mount_as("b");
    let code = python(&format!(
        "import subprocess, time
began, worst = time.monotonic(), 0
work = subprocess.Popen({line:?}, shell=True, stdout=subprocess.DEVNULL)
while work.poll() is None:
    start = time.monotonic()
    with open('b/pad/beat', 'w') as file: file.write('x')
    worst = max(worst, time.monotonic() - start); time.sleep(0.005)
assert work.returncode == 0
print([time.monotonic() - began, worst])"
    ));
    let times = project.sh(&code).json();
    let time = |at: usize| Duration::from_secs_f64(times[at].as_f64().unwrap());
    (time(0), time(1))
}

#[test]
fn a_run_reads_no_old_history_and_needs_no_archive() {
    let project = Project::new("[agents.a]\n[agents.b]\n");
    add_old_day(&project, 60_000);
    project.ctxfs("ls pad").ok();
    let before = traffic(&project);
    project.ctxfs("run --agent a -- touch memory/new").ok();
    assert!(traffic(&project) - before < 8 << 20, "the old day has 25 MB");

    let (took, wait) = beside_a_writer(&project, "ctxfs history archive --before 1d");
    assert!(wait < took / 3, "{wait:?} of {took:?}");
    assert_eq!(number(&project, "SELECT COUNT(*) FROM records WHERE day = '2020-01-01'"), 0);
    project.sh("ctxfs history verify && mv data/archive elsewhere").ok();
    project.ctxfs("run --agent a -- touch memory/newer").ok().no_stderr();
    project.sh("for it in $(ctxfs ls --agent a memory/episodes); do ctxfs cat --agent a memory/episodes/$it; done | grep -c 'started 1 program'")
        .prints("2\n");
}

#[test]
fn a_save_and_a_read_cost_the_same_after_many_versions() {
    let project = Project::new("");
    let view = project.mount();
    view.sh("echo 0 > memory/f").ok();
    project.ctxfs("stop").ok();
    // As many dead chunks as 300,000 saves leave, which is more than SQLite keeps in its cache.
    let age = "WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 300000)
               INSERT INTO chunks SELECT inode, 0, -i, 1 - i, piece FROM n, chunks WHERE born = 1";
    Connection::open(project.path("data/store.db")).unwrap().execute_batch(age).unwrap();
    let view = project.mount();
    let before = traffic(&project);
    view.sh("for n in {1..20}; do echo $n > memory/f; dd if=memory/f iflag=direct status=none; done; sleep 3")
        .stdout_has("19\n20\n");
    let each = (traffic(&project) - before) / 20;
    assert!(each < 250 << 10, "{each} bytes for each, where those rows have 7 MB");
}

#[test]
fn a_large_purge_goes_in_short_steps() {
    let project = Project::new("[agents.a]\n[agents.b]\n");
    project
        .mount_as("a")
        .sh("mkdir memory/d; cd memory/d; seq 4000 | xargs touch; echo SECRET-7f3 > 9")
        .ok();
    let (took, wait) = beside_a_writer(&project, "ctxfs purge --agent a memory/d");
    assert!(wait < took / 4, "{wait:?} of {took:?}");
    assert_eq!(number(&project, "SELECT COUNT(*) FROM versions WHERE path LIKE 'd%'"), 0);
    project.ctxfs("history export --kind purge | jq -c '[.paths,.versions]'").stdout_has("[4001,");
    assert!(!project.holds("SECRET-7f3"));
}
