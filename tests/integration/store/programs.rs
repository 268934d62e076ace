//! Ordinary programs, in `memory` and in `pad`.

use std::fs;

use crate::support::Project;

/// Runs `script` in each tree, and `afterwards` there once the daemon has been restarted, so that
/// what it reads comes from the store and not from the kernel's cache.
#[track_caller]
fn in_both_trees(script: &str, afterwards: &str, expected: &str) {
    let project = Project::new("");
    let in_tree = |tree, line| format!("mkdir -p {tree}/work; cd {tree}/work\n{line}");
    let context = project.mount();
    for tree in ["memory", "pad"] {
        context.sh(&in_tree(tree, script)).ok().no_stderr();
    }
    project.ctxfs("stop").ok();
    let context = project.mount();
    for tree in ["memory", "pad"] {
        context.sh(&in_tree(tree, afterwards)).prints(expected);
    }
}

/// A folder outside the mount, with one of each thing that an archive keeps.
const SAMPLE: &str = r#"
    sample=$(mktemp -d -p "$PROJECT")
    (
        cd "$sample"
        mkdir -p deep/er empty
        seq 100000 > deep/er/numbers
        ln deep/er/numbers hard
        ln -s deep/er/numbers soft
        mkfifo pipe
        truncate -s 3M sparse
        echo kept > locked; chmod 400 locked
        touch -d '2001-02-03 04:05:06.789' deep/er/numbers deep
    )
    echo "$sample" > origin"#;

#[test]
fn git_clones_commits_and_collects_garbage() {
    in_both_trees(
        r#"
        export GIT_CONFIG_GLOBAL=/dev/null
        commit() { git add -A; git -c user.name=test -c user.email=test@localhost commit -qm "$1"; }
        origin=$(mktemp -d -p "$PROJECT")
        (cd "$origin"; git init -qb main; for n in {1..40}; do seq "$n" 5000 > "$n"; done; commit one)
        git clone -q "$origin" clone
        cd clone
        echo more >> 1; git mv 2 two; git rm -q 3; commit two
        git gc -q --aggressive --prune=now
        git clone -q . ../again"#,
        "cd again; git fsck --strict; git status --short; git log --format=%s; tail -n 1 1",
        "two\none\nmore\n",
    );
}

#[test]
fn sqlite_takes_several_writers_in_wal_mode() {
    in_both_trees(
        r#"
        [ "$(sqlite3 db 'PRAGMA journal_mode = WAL; CREATE TABLE t (x)')" = wal ]
        for writer in 1 2 3; do
            for n in {1..40}; do echo 'INSERT INTO t VALUES (randomblob(5000));'; done |
                sqlite3 -bail -cmd '.timeout 30000' db &
            writers+=($!)
        done
        for writer in "${writers[@]}"; do wait "$writer"; done
        sqlite3 db 'DELETE FROM t WHERE rowid % 2; VACUUM'"#,
        "sqlite3 db 'PRAGMA journal_mode; PRAGMA integrity_check; SELECT count(*) FROM t'",
        "wal\nok\n60\n",
    );
}

#[test]
fn sed_and_vim_edit_in_place_and_keep_the_mode() {
    in_both_trees(
        "echo 'one two three' > note; chmod 640 note
         sed -i s/one/1/ note
         edit() { vim -u NONE -i NONE -N -es -c \"set swapfile updatecount=1 $1\" -c \"$2\" -c wq note; }
         edit backupcopy=no s/two/2/
         edit backupcopy=yes s/three/3/",
        "cat note; stat -c %a note; ls -A",
        "1 2 3\n640\nnote\n",
    );
}

#[test]
fn tar_unpacks_all_that_it_packed() {
    in_both_trees(
        &format!(
            r#"{SAMPLE}
            tar -C "$sample" --format posix -cf all.tar .
            mkdir out; tar -C out -xpf all.tar"#
        ),
        "tar -C out --compare -f all.tar; tar -c out | tar -t | wc -l; stat -c %h out/hard",
        "10\n2\n",
    );
}

#[test]
fn rsync_leaves_nothing_to_do() {
    in_both_trees(
        &format!(
            r#"{SAMPLE}
            rsync -aH "$sample/" copy
            echo changed >> "$sample/hard"; rm "$sample/sparse"
            rsync -aH --delete "$sample/" copy"#
        ),
        r#"rsync -aH --delete --checksum --itemize-changes "$(cat origin)/" copy; tail -n 1 copy/soft"#,
        "changed\n",
    );
}

#[test]
fn flock_lets_one_in_at_a_time() {
    in_both_trees(
        r#"
        echo 0 > count
        for worker in 1 2 3 4; do
            for n in {1..10}; do flock lock sh -c 'echo $(($(cat count) + 1)) > count'; done &
        done
        wait
        flock lock sh -c 'flock -n lock true; [ $? = 1 ]'"#,
        "cat count",
        "40\n",
    );
}

#[test]
fn pythons_file_functions_work() {
    in_both_trees(
        r#"python3 - <<'END'
import fcntl, mmap, os, pathlib, shutil, tempfile

os.makedirs("a/b")
path = pathlib.Path("a/b/file")
path.write_text("hello")
with path.open("a") as file:
    file.write(" world")
with path.open("r+b") as file:
    fcntl.lockf(file, fcntl.LOCK_EX)
    with mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:5] = b"HELLO"
        mapped.flush()
    os.posix_fallocate(file.fileno(), 0, 100_000)
    os.posix_fallocate(file.fileno(), 0, 10)
    assert file.read() == b"HELLO world".ljust(100_000, b"\0")
    file.truncate(11)
os.utime(path, ns=(1, 1_234_567_890_123_456_789))
shutil.copytree("a", "c")
shutil.rmtree("a")
with tempfile.TemporaryFile(dir=".") as file:
    file.write(b"x" * 200_000)
    file.seek(199_999)
    assert file.read() == b"x" and os.fstat(file.fileno()).st_nlink == 0
with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
    file.write("!\n")
    file.flush()
    os.fsync(file.fileno())
    os.replace(file.name, "c/atomic")
assert shutil.disk_usage(".").free > 0
END"#,
        "cat c/b/file c/atomic; stat -c %.9Y c/b/file; ls -A",
        "HELLO world!\n1234567890.123456789\nc\n",
    );
}

#[test]
fn nodes_file_functions_work() {
    in_both_trees(
        r#"node --input-type=module - <<'END'
import assert from "node:assert";
import fs from "node:fs";
import { pipeline } from "node:stream/promises";

fs.mkdirSync("a/b", { recursive: true });
fs.writeFileSync("a/b/file", "hello");
await fs.promises.appendFile("a/b/file", " world\n");
assert.throws(() => fs.writeFileSync("a/b/file", "", { flag: "wx" }), { code: "EEXIST" });
fs.writeFileSync("a/large", Buffer.alloc(5e6, "abc"));
await pipeline(fs.createReadStream("a/large"), fs.createWriteStream("a/streamed"));
assert(fs.readFileSync("a/streamed").equals(Buffer.alloc(5e6, "abc")));
fs.mkdirSync("c");
fs.copyFileSync("a/b/file", "c/copy");
fs.renameSync("a/streamed", "c/moved");
fs.truncateSync("c/moved", 4);
fs.symlinkSync("copy", "c/link");
const links = fs.readdirSync("c", { withFileTypes: true }).filter((entry) => entry.isSymbolicLink());
assert.deepEqual(links.map((entry) => entry.name), ["link"]);
fs.rmSync("a", { recursive: true });
END"#,
        "ls -A; cat c/link c/moved",
        "c\nhello world\nabca",
    );
}

#[test]
fn a_name_may_hold_any_bytes() {
    let names = r#"import os
names = [b"n" + bytes([byte]) for byte in range(1, 256) if byte != ord("/")]
names += [b"\xff" * 255, "\u00e9".encode(), "e\u0301".encode(), b"-rf", b" ", b"..."]"#;
    in_both_trees(
        &format!(
            r#"python3 - <<'END'
{names}
for name in names:
    with open(b"new\xfe", "wb") as file:
        file.write(name)
    os.rename(b"new\xfe", name)
END
            (touch "$(printf %0256d 0)" 2>&1 || true) | grep -q 'File name too long'"#
        ),
        &format!(
            r#"python3 - <<'END'
{names}
assert sorted(os.listdir(b".")) == sorted(names)
assert all(open(name, "rb").read() == name for name in names)
END
            cat ../../history/operator/*.jsonl | jq empty
            find . -type f -delete; ls -A"#
        ),
        "",
    );
}

#[test]
fn a_large_file_passes_through_in_little_memory() {
    let project = Project::new("");
    let context = project.mount();
    let status = format!("/proc/{}/status", project.daemon().as_raw_pid());
    let peak_kib = || -> u64 {
        let status = fs::read_to_string(&status).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    };
    let before = peak_kib();
    for tree in ["memory", "pad"] {
        // Direct reads pass the kernel's cache by.
        let line = format!(
            "content() {{ head -c 200M < <(yes 0123456789); }}
             content > {tree}/large
             dd if={tree}/large iflag=direct bs=1M status=none | cmp - <(content)"
        );
        context.sh(&line).ok();
    }
    let growth = peak_kib() - before;
    assert!(growth < 80 << 10, "the daemon grew by {growth} KiB");
}

#[test]
fn a_view_costs_little_memory_even_after_others_have_ended() {
    let project = Project::new("");
    let script = r#"resident() { awk '/^RssAnon/ { print $2 }' "/proc/$pid/status"; }
        ctxfs mount first; ctxfs unmount first; ctxfs mount first
        pid=$(ctxfs status --format json | jq .pid) before=$(resident)
        for n in {1..8}; do ctxfs mount view$n; ls view$n > /dev/null; done
        echo $((($(resident) - before) / 8))"#;
    let kib = project.sh(script).json().as_i64().unwrap();
    assert!(kib < 2000, "each view took {kib} KiB");
}
