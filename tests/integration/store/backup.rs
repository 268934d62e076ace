//! `backup` and `backup --restore`.

use std::fs;

use crate::support::{Project, eventually};

#[test]
fn a_backup_taken_under_writes_holds_one_moment() {
    let project = Project::new("");
    let context = project.mount();
    let writer = context.spawn(
        "until [ -e $PROJECT/enough ]; do echo $((++n)) >> memory/count; touch $PROJECT/begun; done",
    );
    eventually("the writer has begun", || project.path("begun").exists());
    project.sh("ctxfs backup 'copy é.db'; touch enough; stat -c %a copy*").stdout_has("\n600\n");
    writer.wait().ok();
    project.sh("ctxfs stop; rm -r data; ctxfs backup --restore copy*").ok();
    let check = r#"n=$(wc -l < memory/count); seq $n | cmp - memory/count
                   test $n -gt 0 -a $n = $(cat history/operator/*.jsonl | grep -c '"appended"')"#;
    project.mount().sh(check).ok();
}

#[test]
fn a_restore_waits_for_the_views_and_keeps_the_store_that_it_replaces() {
    let project = Project::new("");
    let context = project.mount();
    let history = context
        .sh("echo older > memory/note; echo old > memory/note; cat history/operator/*.jsonl");
    project.ctxfs("backup copy.db").ok();
    context.sh("echo new > memory/note").ok();
    project.ctxfs("backup --restore copy.db").exits(1).stderr_has("run `ctxfs stop`");
    project
        .sh("ctxfs unmount context; ctxfs backup --restore copy.db")
        .ok()
        .stdout_has("replaced-");
    project.mount().sh("cat history/operator/*.jsonl").prints(&history.ok().stdout);
    project
        .sh("cd context/memory; cat note .versions/note/*; ctxfs stop")
        .prints("old\nolder\nold\n");

    project.ctxfs("backup --restore data/replaced-*/store.db").ok();
    project.sh("ctxfs cat memory/note; ctxfs stop").prints("new\n");

    project.sh("echo ruined > data/store.db; ctxfs backup --restore copy.db").ok();
    project.ctxfs("cat memory/note").prints("old\n");
    project.sh("grep -l ruined data/replaced-*/store.db | wc -l").prints("1\n");
}

#[test]
fn a_backup_replaces_no_file_and_stays_out_of_views() {
    let project = Project::new("").file("precious", "mine");
    project.ctxfs("backup copy.db").exits(1).stderr_has("there is no store");
    project.mount();
    project.ctxfs("backup precious").exits(1).stderr_has("exists already");
    project.ctxfs("backup nowhere/copy.db").exits(1).stderr_has("No such file");
    project.ctxfs("backup context/pad/copy.db").exits(1);
    project.sh("cat precious; ls -A context/pad").prints("mine");
}

#[test]
fn a_bad_backup_is_refused_and_the_store_stays() {
    let project = Project::new("");
    project.mount().sh("echo 'pay 100' > memory/note").ok();
    project.sh("ctxfs backup copy.db; ctxfs stop").ok();
    let mut rotten = fs::read(project.path("copy.db")).unwrap();
    let at = rotten.windows(7).position(|bytes| bytes == b"pay 100").unwrap();
    rotten[at + 4] = b'9';
    fs::write(project.path("rotten.db"), rotten).unwrap();
    for (make, reason) in [
        ("cp rotten.db bad", "checksum"),
        ("head -c 20000 copy.db > bad", "damaged"),
        (": > bad", "not a ctxfs store"),
        ("cp copy.db bad; sqlite3 bad 'PRAGMA user_version = 99'", "upgrade"),
        ("rm bad; mkdir bad", "not a backup"),
        ("rmdir bad", "No such file"),
    ] {
        project.sh(&format!("{make}; ctxfs backup --restore bad")).exits(1).stderr_has(reason);
    }
    project.sh("ls data").ok().never_mentions("replaced").never_mentions("restoring");
    project.ctxfs("cat memory/note").prints("pay 100\n");
}

#[test]
fn archived_days_travel_in_the_backup_and_are_set_aside_with_their_store() {
    let project = Project::new("");
    project
        .sh("ctxfs ls memory; mkdir -p data/archive/ann; cd data/archive/ann
             head -c 3M /dev/urandom | gzip > 2020-01-01.jsonl.gz; cp -r .. $PROJECT/expected
             ctxfs backup $PROJECT/copy.db; echo later | gzip > 2020-01-02.jsonl.gz")
        .ok();
    project.sh("ctxfs backup --restore copy.db; diff -r expected data/archive").ok();
    project.sh("ctxfs backup --restore data/replaced-*/store.db").ok();
    project.sh("zcat data/archive/ann/2020-01-02.jsonl.gz").prints("later\n");
}
