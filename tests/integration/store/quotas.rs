//! Quotas, and a full disk.

use crate::support::{Project, View, eventually, system};

const CONFIG: &str = r#"
[agents."worker-*"]
quota = "1MiB"
write = ["memory/shared/team"]

[spaces.team]
quota = "2 MB"
"#;
const EXCEEDED: &str = "Disk quota exceeded";
/// The roots of `memory` and `pad`, `facts`, `procedures` and `episodes`.
const AT_FIRST: u64 = 5 * 4096;

#[track_caller]
fn used(view: &View) -> u64 {
    view.sh("jq .quota.used state/agent.json").json().as_u64().unwrap()
}

#[test]
fn every_way_to_grow_fails_at_once_and_deleting_makes_room() {
    let project = Project::new(CONFIG);
    let worker = project.mount_as("worker-1");
    worker.sh("head -c 600K /dev/zero > memory/kept").ok();
    for line in [
        "printf %0600000d 0 > pad/new",
        "printf %0600000d 0 >> pad/new",
        "truncate -s 600K pad/new",
        "fallocate -l 600K pad/new",
        "exec 3> pad/new; rm pad/new; printf %0600000d 0 >&3",
        "exec 3>> pad/new; rm pad/new; printf %0600000d 0 >&3",
        "mkdir pad/new; touch pad/new/{1..200}",
        "mkdir pad/new; touch pad/new/0; for n in {1..200}; do ln pad/new/0 pad/new/$n; done",
    ] {
        worker.sh(line).exits(1).stderr_has(EXCEEDED);
        worker.sh("rm -rf pad/new").ok();
        eventually("the room is given back", || used(&worker) == AT_FIRST + 4096 + (600 << 10));
    }
    worker.sh("cat state/errors.log").stdout_has("worker-1 would exceed the quota of 1048576");
    project.mount_as("worker-2").sh("head -c 600K /dev/zero > pad/own").ok();
    worker.sh("rm memory/kept; head -c 900K /dev/zero > pad/new").ok();
}

#[test]
fn a_file_can_be_rewritten_at_the_limit_and_its_versions_do_not_count() {
    let project = Project::new(CONFIG);
    let worker = project.mount_as("worker-1");
    let size = (1 << 20) - AT_FIRST - 4096;
    worker.sh(&format!("for n in 1 2 3; do head -c {size} /dev/urandom > memory/full; done")).ok();
    worker.sh("echo >> memory/full").exits(1).stderr_has(EXCEEDED);
    worker.sh("tools/ctx/remember 'prefers tea'").exits(1).mentions("quota");
    project.ctxfs("stop").ok();
    let worker = project.mount_as("worker-1");
    assert_eq!(used(&worker), 1 << 20);
    worker.sh("df -B1 --output=size,avail . | xargs").prints("1B-blocks Avail 1048576 0\n");

    project.sh("sed -i s/1MiB/100KB/ ctxfs.toml; ctxfs mount context").ok();
    worker.sh("jq .quota.limit state/agent.json").prints("100000\n");
    worker.sh("mv memory/full memory/less; truncate -s 10 memory/less; touch pad/new").ok();
}

#[test]
fn a_space_has_one_quota_for_all_and_counts_what_is_not_saved_yet() {
    let project = Project::new(CONFIG);
    let first = project.mount_as("worker-1");
    let _second = project.mount_as("worker-2");
    let line = r#"python3 - <<'END'
import errno, os
with open("memory/shared/team/first", "wb", buffering=0) as first:
    first.write(bytes(1_500_000))
    with open("../worker-2/memory/shared/team/second", "wb") as second:
        try:
            second.write(bytes(1_500_000))
        except OSError as error:
            print(errno.errorcode[error.errno])
print(os.path.getsize("memory/shared/team/first"))
END"#;
    first.sh(line).prints("EDQUOT\n1500000\n");
    first.sh("stat -f -c %b memory/shared/team").prints(&format!("{}\n", 2_000_000 / 4096));
    assert_eq!(used(&first), AT_FIRST);
}

#[test]
fn without_a_quota_no_more_is_free_than_there_is() {
    let project = Project::new("");
    project.mount().sh("test $(stat -f -c '%f -le %b' .)").ok();
}

#[test]
fn a_quota_that_is_no_size_is_named() {
    for value in ["5", "\"5\"", "\"0GB\"", "\"-1GB\"", "\"1 parsec\"", "\"99999999999TB\""] {
        let project = Project::new(&format!("[spaces.team]\nquota = {value}"));
        project.ctxfs("check").exits(1).mentions("ctxfs.toml:2").mentions("500MB");
    }
}

const FULL_DISK: &str = r#"
    mkdir disk
    mount -t tmpfs -o size=100M tmpfs disk
    export CTXFS_DATA=$PROJECT/disk/data
    ctxfs mount context >&2
    seq 100000 > context/memory/kept

    dd if=/dev/urandom iflag=fullblock of=context/pad/large bs=64K count=2000 2> error || true
    grep -o 'error writing.*\|closing.*' error
    written=$(sed -n 's/ bytes .* copied.*//p' error)
    [ "$written" -gt 20000000 ]
    [ "$(stat -c %s context/pad/large)" = "$written" ]
    rm context/pad/large
    until head -c 20M /dev/urandom 2> /dev/null > context/pad/again; do sleep 0.5; done

    # Now something else takes the last byte.
    cat /dev/zero 2> error > disk/other || grep -q 'No space' error
    { echo more >> context/memory/kept; } 2> error || grep -o 'No space.*' error
    rm disk/other
    echo last >> context/memory/kept

    ctxfs stop >&2
    sqlite3 "$CTXFS_DATA/store.db" 'PRAGMA integrity_check'
    ctxfs cat memory/kept | grep -v more | cmp - <(seq 100000; echo last)
    ctxfs stop >&2"#;

#[test]
fn a_full_disk_fails_the_write_and_harms_nothing() {
    system::require_fuse();
    let project = Project::new("").file("full.sh", FULL_DISK);
    let as_root = if rustix::process::geteuid().is_root() { "" } else { "--map-root-user" };
    // The namespaces take the small disk and the daemon with them, however the script ends.
    let namespaces = "--mount --pid --fork --kill-child --mount-proc";
    project
        .sh(&format!("unshare {as_root} {namespaces} bash -e -o pipefail full.sh"))
        .ok()
        .stdout_has("error writing 'context/pad/large': No space left on device\n")
        .stdout_has("\nok\n");
}
