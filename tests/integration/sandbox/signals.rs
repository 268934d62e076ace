//! Watching what starts changes nothing that a program can see of signals, and leaves debuggers working.

use crate::support::sandbox::prints;

#[test]
fn a_signal_never_fails_an_execve() {
    let script = r#"inside <<'END'
        for _ in {1..200}; do dash -c ': & : & exec /bin/true'; done
        python3 -c '
import os, signal, threading
def run():
    for _ in range(50):
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGCHLD, lambda *_: None)
            for _ in range(3):
                os.fork() or os._exit(0)
            try: os.execv("/bin/true", ["true"])
            except InterruptedError: os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
    print("ok")
threading.Thread(target=run).start()' 2>&1 | grep -v -i 'warn\|fork()'
END"#;
    prints("", script, "ok\n");
}

#[test]
fn a_repeating_timer_never_fails_an_execve() {
    let script = r#"inside <<'END'
        python3 -c '
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
for _ in range(2000):
    try: os.execv("/nowhere", ["x"])
    except FileNotFoundError: pass
signal.setitimer(signal.ITIMER_REAL, 0); print("ok")'
END"#;
    prints("", script, "ok\n");
}

#[test]
fn an_ordinary_program_is_not_traced_so_a_childs_end_cuts_no_write_short() {
    let script = r#"inside <<'END'
        dash -c 'grep TracerPid /proc/self/status; python3 -uc "
import subprocess
subprocess.Popen([\"sleep\", \"0.2\"]); print(\"x\" * 999999)" | (sleep 1; wc -c)'
END"#;
    prints("", script, "TracerPid:\t0\n1000000\n");
}

#[test]
fn a_handled_signal_still_ends_a_wait_and_an_ignored_one_does_not() {
    let script = r#"inside <<'END'
        python3 -c '
import ctypes, fcntl, os, signal, time
libc = ctypes.CDLL(None, use_errno=True)
held, wanted = (os.open("pad/lock", os.O_RDWR | os.O_CREAT) for _ in range(2))
def lock_under(number):
    fcntl.flock(wanted, fcntl.LOCK_UN); fcntl.flock(held, fcntl.LOCK_EX)
    if os.fork() == 0:
        time.sleep(0.5); os.kill(os.getppid(), number)
        time.sleep(0.5); fcntl.flock(held, fcntl.LOCK_UN); os._exit(0)
    print(libc.flock(wanted, fcntl.LOCK_EX) and os.strerror(ctypes.get_errno()), flush=True)
    os.wait()
signal.signal(signal.SIGUSR1, lambda *_: None)
lock_under(signal.SIGUSR1); lock_under(signal.SIGWINCH)'
END"#;
    prints("", script, "Interrupted system call\n0\n");
}

#[test]
fn a_stopped_process_stays_stopped_until_it_is_continued() {
    let script = r#"inside <<'END'
        dash -c 'sleep 0.4; echo late' & sleep 0.2; kill -STOP $!
        sleep 0.6; echo early; kill -CONT $!; wait
END"#;
    prints("", script, "early\nlate\n");
}

#[test]
fn a_debugger_can_start_a_program_or_attach_to_one_and_it_is_still_recorded() {
    let script = r#"inside <<'END'
        strace -f -e trace=execve -o /tmp/log sh -c '/bin/echo traced; :'; grep -c 'execve(' /tmp/log
        python3 -c '
import ctypes, os, signal, time
libc = ctypes.CDLL(None)
signal.signal(signal.SIGCHLD, lambda *_: None)
if (child := os.fork()) == 0:
    os._exit(libc.ptrace(0, 0, 0, 0))
print(os.waitpid(child, 0)[1])
if (child := os.fork()) == 0:
    time.sleep(9)
print(libc.ptrace(16, child, 0, 0), os.WSTOPSIG(os.waitpid(child, 0)[1]) == signal.SIGSTOP)'
END
        ctxfs history export --kind exec | jq -r 'select(.args == ["traced"]).program'"#;
    prints("", script, "traced\n2\n0\n0 True\n/bin/echo\n");
}
