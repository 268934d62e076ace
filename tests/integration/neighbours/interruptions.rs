//! Work that is cut off leaves nothing behind, and says what happened.

use rustix::process::Signal;
use serde_json::json;

use super::costs::add_old_day;
use super::number;
use crate::support::history::{alter, records_of_kind};
use crate::support::{Project, Running, eventually, system};

/// With a store that takes a while to copy.
fn large() -> Project {
    let project = Project::new("");
    project.mount().sh("head -c 120M /dev/urandom > pad/large; echo old > pad/note").ok();
    project.sh("mkdir out").ok();
    project
}

/// Starts a command, and returns once a file in `folder` shows that it is copying.
fn copying(project: &Project, arguments: &str, folder: &str) -> Running {
    let command = project.spawn(&format!("exec env --default-signal=INT ctxfs {arguments}"));
    project.sh(&format!("await bash -c 'find {folder} -type f -size +1M | grep -q .'")).ok();
    command
}

#[test]
fn an_interrupted_backup_or_restore_leaves_nothing_and_says_so() {
    let project = large();
    let backup = copying(&project, "backup out/b.db", "out");
    backup.signal(Signal::INT);
    backup.wait().no_stdout().stderr_has("interrupted, so no backup was written");
    project.sh("ls -A out").prints("");

    let backup = copying(&project, "backup out/b.db", "out");
    backup.signal(Signal::KILL);
    backup.wait().exits(137);
    project.sh("ctxfs backup out/b.db >&2; ls -A out").prints("b.db\n");

    project.sh("echo new > context/pad/note; ctxfs stop").ok();
    let restore = copying(&project, "backup --restore out/b.db", "data/*.restoring");
    restore.signal(Signal::TERM);
    restore.wait().no_stdout().stderr_has("interrupted. The present store is unchanged");
    assert!(!project.path("data/store.db.restoring").exists());

    let restore = copying(&project, "backup --restore out/b.db", "data/*.restoring");
    restore.signal(Signal::KILL);
    restore.wait().exits(137);
    project.ctxfs("cat pad/note").prints("new\n");
    assert!(!project.path("data/store.db.restoring").exists());
}

fn purging(project: &Project) -> Running {
    project.mount().sh("echo SECRET-9f8e7d > memory/secret; sync memory/secret").ok();
    let purge = project.spawn("exec env --default-signal=INT ctxfs purge memory/secret");
    project.sh("await test ! -e context/memory/secret").ok();
    purge
}

#[test]
fn a_purge_that_the_daemons_death_cuts_off_says_so_and_is_finished_by_the_next() {
    let project = Project::new("");
    let purge = purging(&project);
    system::end(project.daemon(), Signal::KILL);
    purge.wait().exits(1).stderr_has("may be partly done").never_mentions("check the path");
    assert!(project.holds("SECRET-9f8e7d"));
    project.sh("ctxfs ls pad; await bash -c '! ls data/unscrubbed-*'").ok();
    assert!(!project.holds("SECRET-9f8e7d"));
}

#[test]
fn an_interrupted_purge_says_that_it_goes_on() {
    let project = Project::new("");
    let purge = purging(&project);
    purge.signal(Signal::INT);
    purge.wait().stderr_has("the daemon goes on");
    project.sh("await bash -c '! ls data/unscrubbed-*'").ok();
    assert!(!project.holds("SECRET-9f8e7d"));
}

#[test]
fn an_archiving_that_was_cut_off_shows_each_record_once_and_is_finished() {
    let project = Project::new("[agents.a]\n");
    add_old_day(&project, 1000);
    alter(&project, "CREATE TABLE copy AS SELECT * FROM records WHERE seq <= 600");
    project.sh("ctxfs history archive --before 1d; touch data/archive/a/.tmpXYZ").ok();
    alter(&project, "INSERT INTO records SELECT * FROM copy; DROP TABLE copy");
    project
        .ctxfs("history export --agent a --kind read | wc -l; ctxfs history verify >&2")
        .prints("1000\n");
    eventually("the rows have gone", || {
        number(&project, "SELECT COUNT(*) FROM records WHERE day < '2021'") == 0
    });
    project.sh("ls -A data/archive/a").prints("2020-01-01.jsonl.gz\n");
}

#[test]
fn a_run_that_a_crash_cut_off_gets_one_end_record() {
    let project = Project::new("[agents.a]\n");
    project.ctxfs("run --agent a -- true").ok();
    let run =
        project.spawn("ctxfs run --agent a -- sh -c 'sleep 0.2; echo > memory/begun; sleep 60'");
    project.sh("await ctxfs cat --agent a memory/begun").ok();
    system::end(project.daemon(), Signal::KILL);
    run.wait().exits(1);
    for _ in 0..2 {
        let runs = records_of_kind(&project, "run");
        let events: Vec<_> = runs.iter().map(|it| json!([it["event"], it["outcome"]])).collect();
        assert_eq!(
            json!(events),
            json!([["start", null], ["end", "done"], ["start", null], ["end", "unknown"]])
        );
        assert_eq!(runs[3]["run"], runs[2]["run"]);
        assert!(runs[3]["ms"].as_u64().unwrap() >= 190);
        project.ctxfs("stop").ok();
    }
}

#[test]
fn a_timeout_ends_the_command_while_ctxfs_run_is_stopped() {
    let project = Project::new("[agents.a]\n");
    let script = r#"trap "echo > pad/asked" TERM; exec 3> pad/lock; flock 3; sleep 50 & echo > pad/begun; wait; sleep 50"#;
    let run =
        project.spawn(&format!("exec ctxfs run --agent a --timeout 3s -- bash -c '{script}'"));
    let view = project.mount_as("a");
    view.sh("await test -e pad/begun").ok();
    run.signal(Signal::STOP);
    // It waits there for a program that cannot start, and has the lock until it is killed.
    view.sh("await test -e pad/asked; flock -w 20 pad/lock true").ok();
    run.signal(Signal::CONT);
    run.wait().exits(124).stderr_has("its timeout of 3s");
}
