//! A quota also bounds versions, blobs, uploads and the arguments of refused calls.

use serde_json::json;

use super::{content_bytes, number};
use crate::support::history::records_of_kind;
use crate::support::http::{Reply, Server};
use crate::support::space::python;
use crate::support::{Project, api, eventually};

const QUOTA: &str = "[agents.a]\nquota = '1MB'\n";
/// The files, four times the quota, and a little for rows that have no content.
const BOUND: u64 = 5_100_000;

#[test]
fn versions_are_thinned_and_the_recent_ones_and_a_deleted_files_last_stay() {
    let project = Project::new(QUOTA);
    let view = project.mount_as("a");
    view.sh("echo first > memory/gone; echo last > memory/gone; rm memory/gone
             echo old > memory/calm; echo new > memory/calm")
        .ok();
    view.sh("for n in {1..100}; do head -c 300K /dev/urandom | tee memory/busy | cksum > ../sum-$n; done")
        .ok();
    assert!(content_bytes(&project) < BOUND + (9 << 20));
    eventually("the versions fit", || content_bytes(&project) < BOUND);

    view.sh("cd memory/.versions; cat gone/2 calm/1 calm/2").prints("last\nold\nnew\n");
    let each =
        "cd memory/.versions/busy; for n in *; do cksum < $n | cmp - ../../../../sum-$n; done
                ls | sort -n | tail -n 10 | xargs";
    view.sh(each).no_stderr().prints("91 92 93 94 95 96 97 98 99 100\n");
    view.sh("tools/ctx/restore memory/busy --version 95; cksum < memory/busy | cmp - ../sum-95")
        .ok();
}

#[test]
fn a_time_that_thinning_has_passed_is_refused() {
    let project = Project::new("[versions]\nmax_size = '100KB'\n");
    let view = project.mount();
    let save = "head -c 40K /dev/urandom > memory/f";
    view.sh(&format!("{save}; date -u +%FT%T.%NZ > ../then; for _ in {{1..9}}; do {save}; done"))
        .ok();
    eventually("the first has gone", || view.sh("ls memory/.versions/f/1").stdout.is_empty());
    view.sh("refused 'may have expired' tools/ctx/restore memory/f --at $(cat ../then)").ok();
}

#[test]
fn max_count_applies_at_each_save() {
    let project = Project::new("[versions]\nmax_count = 3\n");
    let line = "for n in {1..9}; do echo $n > memory/f; done; cat memory/.versions/f/*";
    project.mount().sh(line).prints("7\n8\n9\n");
}

#[test]
fn deleted_files_that_are_held_open_are_bounded_too() {
    let project = Project::new(&format!("{QUOTA}[agents.b]\n"));
    let hoard = python(
        "import errno, os
held = []
try:
    for n in range(100):
        held.append(os.open('pad/f', os.O_RDWR | os.O_CREAT))
        os.write(held[-1], os.urandom(900_000)); os.fsync(held[-1]); os.unlink('pad/f')
except OSError as error:
    print(errno.errorcode[error.errno], len(held) < 20)",
    );
    let view = project.mount_as("a");
    view.sh(&hoard).prints("EDQUOT True\n");
    view.sh("grep -c 'still has open' state/errors.log; echo again > pad/f; cat pad/f")
        .prints("1\nagain\n");
}

#[test]
fn equal_pieces_are_stored_once_and_outlive_each_other() {
    let project = Project::new("");
    let view = project.mount();
    view.sh("head -c 5000001 /dev/urandom > ../noise; for n in 1 2 3; do cp ../noise pad/$n; done")
        .ok();
    assert_eq!(content_bytes(&project), 5_000_001);
    view.sh("echo more >> pad/1; echo x | dd of=pad/2 conv=notrunc status=none; rm pad/2").ok();
    eventually("the changed piece is freed", || content_bytes(&project) < 5_030_000);
    project.ctxfs("cat pad/3 | cmp - noise; ctxfs cat pad/1 | cmp - <(cat noise; echo more)").ok();
    view.sh("rm pad/1 pad/3").ok();
    eventually("all is freed", || content_bytes(&project) == 0);
    assert_eq!(number(&project, "SELECT COUNT(*) FROM refcounts"), 0);
    assert_eq!(number(&project, "SELECT stored FROM spaces WHERE name = 'pad/operator'"), 0);
}

#[test]
fn a_commit_to_a_database_costs_what_it_changed_and_every_version_is_whole() {
    let project = Project::new("");
    let view = project.mount();
    view.sh(&python(
        "import hashlib, os, sqlite3
sums = set()
for n in range(200):
    db = sqlite3.connect('memory/notes.db')
    db.execute('CREATE TABLE IF NOT EXISTS t (v TEXT PRIMARY KEY)')
    for _ in range(1 if n else 1000):
        db.execute('INSERT INTO t VALUES (hex(randomblob(50)))')
    db.commit(); db.close()
    sums.add(hashlib.sha256(open('memory/notes.db', 'rb').read()).digest())
past = 'memory/.versions/notes.db/'
assert sums <= {hashlib.sha256(open(past + n, 'rb').read()).digest() for n in os.listdir(past)}",
    ))
    .ok();
    eventually("200 versions of 240 KB take under 2 MB", || content_bytes(&project) < 2_000_000);
    project.ctxfs("purge memory/notes.db").ok();
    assert_eq!(content_bytes(&project), 0);
}

fn with_api(keys: &str) -> (Server, Project) {
    let server = Server::new(|_| Reply::new(200, "ok\n"));
    let body = |media: &str, schema| json!({"content": {media: {"schema": schema}}});
    let mut send = api::operation("send", "");
    send["requestBody"] =
        body("application/json", json!({"properties": {"text": {"type": "string"}}}));
    let mut upload = api::operation("upload", "");
    upload["requestBody"] =
        body("application/octet-stream", json!({"type": "string", "format": "binary"}));
    let paths = json!({"/send": {"post": send}, "/upload": {"post": upload}});
    let project = api::project(&server, paths, &format!("{QUOTA}allow = ['tools/api']\n{keys}"));
    (server, project)
}

const SEND: &str = "head -c 150K /dev/urandom | base64 -w0 | tools/api/g/send --text-file -";

#[test]
fn blobs_are_bounded_the_record_says_so_and_dropping_makes_room() {
    let (_server, project) = with_api("");
    let view = project.mount_as("a");
    view.sh(&format!("for _ in {{1..21}}; do {SEND}; done")).ok();
    let calls = records_of_kind(&project, "call");
    let kept: Vec<_> =
        calls.iter().map(|it| (it["args_kept"] == true, it["trimmed"] == true)).collect();
    assert_eq!(kept, [[(true, false); 19].as_slice(), &[(false, true); 2]].concat());
    assert!(calls.iter().all(|call| call["args_sha256"].is_string()));

    project.ctxfs(&format!("history drop {}", calls[0]["args_sha256"])).ok();
    view.sh(SEND).ok();
    assert_eq!(records_of_kind(&project, "call")[21]["args_kept"], true);
    project.ctxfs("history verify").ok();
}

#[test]
fn refused_calls_keep_a_quota_of_arguments_and_take_nothing_from_the_others() {
    let (server, project) =
        with_api("limits = [{ path = 'tools/api/g/send', args = { text = { maxLength = 5 } } }]");
    let view = project.mount_as("a");
    view.sh(&format!(
        "for _ in {{1..6}}; do exits 3 bash -c '{SEND}'; done
         for _ in {{1..40}}; do exits 3 tools/api/g/send --text $(printf %08000d 1); done
         exits 3 tools/api/g/send --text lengthy"
    ))
    .ok();
    let refusals = records_of_kind(&project, "denied");
    assert!(number(&project, "SELECT SUM(bytes) FROM history_usage") <= 1_000_000);
    assert_eq!(refusals.iter().filter(|it| it["args_kept"] == true).count(), 4);
    assert_eq!((&refusals[45]["args"], &refusals[45]["trimmed"]), (&json!({}), &json!(true)));
    assert_eq!(refusals[45]["args_bytes"], 8011);
    assert_eq!(refusals[46]["args"], json!({"text": "lengthy"}));
    assert!(server.requests().is_empty());
    project.ctxfs("history verify").ok();
}

#[test]
fn uploads_in_flight_are_bounded_by_the_quota() {
    let (server, project) = with_api("");
    let view = project.mount_as("a");
    let upload = |size| format!("head -c {size} /dev/zero | tools/api/g/upload --body-file -");
    view.sh(&upload("3M")).exits(2).stderr_has("exceed its quota of 1000000 bytes");
    view.sh(&format!("{0}; {0}", upload("900K"))).prints("ok\nok\n");
    assert_eq!(server.requests().len(), 2);
}
