//! Locks between views.

use rustix::process::Signal;

use crate::support::eventually;
use crate::support::space::{SPACE, in_space, project, python, together, workers};

/// Tells the test that a lock is taken, and keeps it.
const HOLD: &str = "open(os.environ['PROJECT'] + '/held', 'w').close(); time.sleep(600)";

#[test]
fn a_counter_under_flock_loses_nothing() {
    let project = project();
    let views = workers::<8>(&project);
    in_space(&views[0], "echo 0 > count").ok();
    let add = "flock count.lock sh -c 'n=$(cat count); echo $((n + 1)) > count'";
    together(&views, &format!("for _ in {{1..15}}; do {add}; done"));
    in_space(&views[0], "cat count").prints("120\n");
}

#[test]
fn a_counter_that_stays_open_is_refreshed_by_locking_and_saved_by_unlocking() {
    let project = project();
    let views = workers::<8>(&project);
    for lock in [
        "fcntl.flock(fd, fcntl.LOCK_EX if on else fcntl.LOCK_UN)",
        "fcntl.lockf(fd, fcntl.LOCK_EX if on else fcntl.LOCK_UN)",
        "fcntl.fcntl(fd, fcntl.F_OFD_SETLKW, struct.pack('hhqqi4x', fcntl.F_WRLCK if on else fcntl.F_UNLCK, 0, 0, 0, 0))",
    ] {
        in_space(&views[0], "printf 0 > count").ok();
        let add = format!(
            "fd = os.open('count', os.O_RDWR)
def lock(on): {lock}
for _ in range(40):
    os.pread(fd, 20, 0)
    lock(True); os.pwrite(fd, b'%d' % (int(os.pread(fd, 20, 0)) + 1), 0); lock(False)"
        );
        together(&views, &python(&add));
        in_space(&views[0], "cat count").prints("320");
    }
}

#[test]
fn ranges_split_join_and_end_at_close() {
    let project = project();
    let _views = workers::<2>(&project);
    let check = format!(
        "a, b = (os.open(f'worker-{{n}}/{SPACE}/file', os.O_RDWR | os.O_CREAT) for n in range(2))
def ask(fd, command, kind, start, length):
    answer = fcntl.fcntl(fd, command, struct.pack('hhqqi4x', kind, 0, start, length, 0))
    kind, _, start, length, _ = struct.unpack('hhqqi4x', answer)
    return None if kind == fcntl.F_UNLCK else (start, length)
def blocker(byte): return ask(b, fcntl.F_GETLK, fcntl.F_WRLCK, byte, 1)
fcntl.lockf(a, fcntl.LOCK_EX, 10, 0); fcntl.lockf(a, fcntl.LOCK_EX, 10, 10)
print(blocker(5), blocker(20))
fcntl.lockf(a, fcntl.LOCK_UN, 2, 4)
print(blocker(3), blocker(5), blocker(6))
fcntl.flock(b, fcntl.LOCK_EX | fcntl.LOCK_NB)
ask(a, fcntl.F_OFD_SETLK, fcntl.F_WRLCK, 50, 1)
os.close(os.dup(a))
print(blocker(3), blocker(50))
os.close(a)
fcntl.lockf(b, fcntl.LOCK_EX)"
    );
    project.sh(&python(&check)).prints("(0, 20) None\n(0, 4) None (6, 14)\nNone (50, 1)\n");
}

#[test]
fn waits_hold_no_thread_and_end_on_a_signal_and_locks_end_with_their_process() {
    let project = project();
    let [first, second] = workers(&project);
    let hold = format!(
        "f = open('lock', 'w'); fcntl.flock(f, fcntl.LOCK_EX); fcntl.lockf(f, fcntl.LOCK_EX)\n{HOLD}"
    );
    let holder = first.spawn(&format!("cd {SPACE}\n{}", python(&hold)));
    eventually("the lock is held", || project.path("held").exists());
    let waiters: Vec<_> =
        (0..12).map(|_| second.spawn(&format!("flock {SPACE}/lock true"))).collect();
    in_space(&second, "flock -n lock true").exits(1);
    in_space(&second, "flock -w 0.5 lock true").exits(1);
    in_space(&second, "timeout 0.3 flock lock true").exits(124);
    holder.signal(Signal::KILL);
    for waiter in waiters {
        waiter.wait().ok();
    }
    in_space(&second, &python("fcntl.lockf(open('lock', 'w'), fcntl.LOCK_EX)")).ok();
    in_space(&second, "for _ in {1..50}; do flock -n lock true; done").ok();
}

#[test]
fn a_readers_lock_holds_until_its_view_is_unmounted() {
    let project = project();
    let [writer] = workers(&project);
    let reader = project.mount_as("auditor");
    in_space(&writer, "touch lock").ok();
    let hold = format!("f = open('{SPACE}/lock'); fcntl.flock(f, fcntl.LOCK_SH)\n{HOLD}");
    let _holder = reader.spawn(&python(&hold));
    eventually("the lock is held", || project.path("held").exists());
    in_space(&writer, "flock -n -s lock true").ok();
    in_space(&writer, "flock -n lock true").exits(1);
    project.ctxfs("unmount auditor").ok();
    in_space(&writer, "flock -n lock true").ok();
}

#[test]
fn locks_on_folders_and_outside_the_store_hold_within_one_view() {
    let project = project();
    let [view, _other] = workers(&project);
    for path in ["README.md", SPACE] {
        view.sh(&format!("flock {path} flock -n {path} true")).exits(1);
        view.sh(&format!("flock {path} flock -n ../worker-1/{path} true")).ok();
    }
}

#[test]
fn sqlite_with_a_rollback_journal_works_across_views() {
    let project = project();
    let views = workers::<8>(&project);
    let open = "db = sqlite3.connect('db', timeout=40, isolation_level=None)";
    let run = |code: &str| python(&format!("{open}\n{code}"));
    in_space(&views[0], &run("db.execute('CREATE TABLE t (n UNIQUE, filler)')")).ok();
    let insert = "for _ in range(15):
    db.execute('BEGIN IMMEDIATE')
    db.execute('INSERT INTO t SELECT count(*), randomblob(3000) FROM t')
    db.execute('COMMIT')";
    together(&views, &run(insert));
    let check =
        "print(*db.execute('SELECT count(*) FROM t'), *db.execute('PRAGMA integrity_check'))";
    in_space(&views[1], &run(check)).prints("(120,) ('ok',)\n");
}

#[test]
fn sqlite_in_wal_mode_serves_one_view_at_a_time() {
    let project = project();
    let [first, second] = workers(&project);
    let hold = format!(
        "db = sqlite3.connect('{SPACE}/db')
db.executescript('PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (7)')\n{HOLD}"
    );
    let holder = first.spawn(&python(&hold));
    eventually("the database is open", || project.path("held").exists());
    let read = python("print(*sqlite3.connect('db').execute('SELECT n FROM t'))");
    in_space(&first, &read).prints("(7,)\n");
    in_space(&second, &read).exits(1).stderr_has("disk I/O error");
    second.sh("cat state/errors.log").stdout_has("db-shm").stdout_has("journal_mode = DELETE");
    holder.signal(Signal::KILL);
    holder.wait().exits(137);
    in_space(&second, &read).prints("(7,)\n");
}
