//! The store's file: which ones are refused, what `sqlite3` gets out of one, and crashes.

use std::fs;

use rustix::process::Signal;

use crate::support::{BINARY, Project, REPOSITORY, system};

const SUMS: &str =
    "find data -name store.db -o -name store.db-wal -size +0 | sort | xargs sha256sum";

fn stopped_after(line: &str) -> Project {
    let project = Project::new("");
    project.mount().sh(line).ok();
    project.ctxfs("stop").ok();
    project
}

#[track_caller]
fn assert_refused_untouched(project: &Project, reason: &str, advice: &str) {
    let before = project.sh(SUMS);
    for command in ["mount context", "ls memory"] {
        project.ctxfs(command).exits(1).stderr_has(reason).stderr_has(advice);
    }
    project.sh(SUMS).prints(&before.ok().stdout);
}

#[test]
fn a_newer_foreign_or_damaged_store_is_refused_untouched() {
    let project = stopped_after("seq 100000 > memory/numbers");
    project.sh("test ! -s data/store.db-wal; cp data/store.db sound.db").ok();
    let restore = "ctxfs backup --restore";
    for (harm, reason, advice) in [
        ("sqlite3 $db 'PRAGMA user_version = 99'", "newer ctxfs", "upgrade"),
        ("sqlite3 $db 'PRAGMA user_version = 1'", "no release of ctxfs wrote", "move it aside"),
        ("rm $db; sqlite3 $db 'CREATE TABLE other (a)'", "not a ctxfs store", restore),
        ("sqlite3 $db 'DROP TABLE entries'", "lacks the column entries.", restore),
        ("seq 1000 > $db", "damaged", restore),
        (": > $db", "cut short", restore),
        ("truncate -s -1 $db", "cut short", restore),
        ("dd if=/dev/zero of=$db bs=4096 seek=100 count=1 conv=notrunc", "damaged", restore),
    ] {
        project.sh(&format!("db=data/store.db; rm data/store.db*; cp sound.db $db; {harm}")).ok();
        assert_refused_untouched(&project, reason, advice);
    }
}

#[test]
fn the_log_of_a_crashed_daemon_neither_hides_damage_nor_is_lost() {
    let project = stopped_after("head -c 20M /dev/urandom > memory/large");
    project.mount().sh("echo late > memory/note").ok();
    system::end(project.daemon(), Signal::KILL);
    project.sh("cp data/store.db sound.db").ok();
    for (harm, reason) in
        [("truncate -s 19M", "cut short"), ("truncate -s 0", "cut short"), ("rm", "missing")]
    {
        project.sh(&format!("{harm} data/store.db")).ok();
        assert_refused_untouched(&project, reason, "ctxfs backup --restore");
    }
    project.sh("cp sound.db data/store.db").ok();
    project.ctxfs("cat memory/note").prints("late\n");
}

#[test]
fn the_manual_s_recipe_recovers_a_file_with_sqlite3() {
    let project = stopped_after(
        "cd memory/facts; seq 90000 > plan.md; head -c 200000 /dev/urandom > plan.md
         truncate -s 400000 plan.md; echo more >> plan.md; truncate -s 600000 plan.md
         cp plan.md $PROJECT/expected",
    );
    let manual = fs::read_to_string(format!("{REPOSITORY}/docs/internals/store.md")).unwrap();
    let recipe = manual.split("```").find(|block| block.contains("WITH RECURSIVE")).unwrap();
    project.sh(&format!("cd data\n{}\ncmp recovered ../expected", &recipe["sh".len()..])).ok();
}

#[test]
fn nothing_acknowledged_is_lost_when_the_daemon_is_killed() {
    system::require_fuse();
    let line = format!("CTXFS='{BINARY}' '{REPOSITORY}/scripts/crash-test' 4");
    Project::new("").sh(&line).ok().stdout_has("4 rounds");
}

#[test]
fn whoever_creates_a_file_does_not_write_into_another_view_s_content() {
    let project = Project::new("");
    project.mount_with("", "other");
    // For a moment after `open`, a view ignores what others save.
    let race = "exec 3> memory/new; echo a longer text > ../other/memory/new
                sleep 1; stat memory/new > /dev/null; echo short >&3; exec 3>&-; cat memory/new";
    project.mount().sh(race).prints("short\n");
}
