//! A disk that something else has filled to the last byte wedges nothing.

use crate::support::{Output, Project, system};

const SETUP: &str = r#"
    mkdir disk
    mount -t tmpfs -o size=160M tmpfs disk
    export CTXFS_DATA=$PROJECT/disk/data
    fill() { cat /dev/zero 2> error >> disk/other || grep -q 'No space' error; }
"#;

fn on_small_disk(config: &str, script: &str) -> Output {
    system::require_fuse();
    let functions = include_str!("../support/functions.sh");
    let project = Project::new(config).file("full.sh", &format!("{functions}{SETUP}{script}"));
    let as_root = if rustix::process::geteuid().is_root() { "" } else { "--map-root-user" };
    // The namespaces take the small disk and the daemon with them, however the script ends.
    let namespaces = "--mount --pid --fork --kill-child --mount-proc";
    project.sh(&format!("unshare {as_root} {namespaces} bash -ex -o pipefail full.sh"))
}

#[test]
fn deleting_dropping_purging_starting_and_stopping_all_work() {
    let script = r#"
        ctxfs mount context >&2
        for file in pad/1 pad/2 memory/secret; do head -c 9M /dev/urandom > context/$file; done
        seq 100000 > context/memory/kept
        context/tools/ctx/search "$(seq 3000)" >&2
        blob=$(ctxfs history export --kind call | jq -r .args_sha256)
        ctxfs stop >&2

        fill
        ctxfs mount context >&2
        fill
        exits 1 cp /bin/bash context/pad/more
        rm context/pad/1
        fill
        : > context/pad/2
        fill
        ctxfs history drop "$blob" >&2
        fill
        ctxfs purge memory/secret >&2
        fill
        ctxfs stop >&2
        fill
        ctxfs mount context >&2
        rm context/pad/2

        rm disk/other
        cp /bin/bash context/pad/more
        seq 100000 | cmp - context/memory/kept
        ctxfs history verify >&2
        ctxfs stop >&2
        sqlite3 "$CTXFS_DATA/store.db" 'PRAGMA integrity_check'"#;
    on_small_disk("", script).prints("ok\n");
}

#[test]
fn an_agent_that_floods_its_history_is_stopped_while_the_others_have_room() {
    let script = r#"
        ctxfs mount --agent a a >&2
        ctxfs mount --agent b b >&2
        name=$(printf %0250d 1); deep=a/memory/$name/$name/$name/$name/$name/$name/$name
        mkdir -p $deep
        python3 -c 'import os, sys
try:
    while True: os.chmod(sys.argv[1], 0o755)
except OSError as error: print(error.strerror)' $deep
        grep -c 'records of today' a/state/errors.log
        rmdir $deep
        head -c 100K /dev/urandom > b/memory/file
        ctxfs stop >&2"#;
    on_small_disk("[agents.a]\n[agents.b]\n", script).prints("No space left on device\n1\n");
}
