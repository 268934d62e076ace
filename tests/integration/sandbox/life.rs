//! A run from its start to its end: streams, signals, terminals and records.

use crate::support::sandbox::{confined, prints};

/// Starts a run that has a second process in a group of its own, and waits for both.
const START: &str = r#"name=confined-$RANDOM$RANDOM
    count_is() { [ "$(pgrep -cf "^$name")" = "$1" ]; }
    has_no_view() { [ "$(ctxfs status --format json | jq '.views | length')" = 0 ]; }
    ctxfs run --agent operator -- bash -c 'nap() { exec -a "$0" sleep 60; }; set -m; nap & set +m; nap' $name &
    run=$!
    await count_is 2
"#;

#[test]
fn streams_and_exit_codes_pass_through() {
    let script = r#"ctxfs ls &> /dev/null
        echo in | ctxfs run --agent operator -- sh -c 'cat; echo err > /dev/stderr; exit 42' 2> err || echo $?
        cat err
        ctxfs run --agent operator -- sh -c 'echo 1; echo 2 >&2; echo 3' &> both; xargs < both
        head -c 5000000 /dev/zero | ctxfs run --agent operator -- cat | wc -c
        ctxfs run --agent operator -- sh -c 'kill -KILL $$' || echo $?
        ctxfs run --agent operator -- yes | head -1 || echo $?
        ctxfs run --agent operator -- printf '%s\n' --agent 'a  b'"#;
    prints("", script, "in\n42\nerr\n1 2 3\n5000000\n137\ny\n141\n--agent\na  b\n");
}

#[test]
fn a_command_that_cannot_run_exits_as_in_a_shell() {
    for output in confined(
        "",
        "ctxfs run --agent operator -- nowhere || echo $?; ctxfs run --agent operator -- /usr || echo $?",
    ) {
        output.prints("127\n126\n").stderr_has("cannot run nowhere").stderr_has("sandbox.read");
    }
}

#[test]
fn signals_pass_through() {
    let script = r#"set -m; ctxfs ls &> /dev/null
        for signal in HUP INT QUIT TERM USR1 USR2; do
            ctxfs run --agent operator -- bash -c "trap 'echo $signal; exit 7' $signal; echo > /dev/stderr
                                  while :; do sleep 0.01; done" 2> $signal &
            await test -s $signal
            kill -$signal $!; wait $! || echo $?
        done > log; xargs < log"#;
    prints("", script, "HUP 7 INT 7 QUIT 7 TERM 7 USR1 7 USR2 7\n");
}

#[test]
fn a_run_can_be_stopped_and_continued() {
    let script = r#"stopped_is() { [ "$(pgrep -c -r T,t -f "^$name")" = "$1" ]; }
        kill -TSTP $run; await stopped_is 1
        await grep -q stopped /proc/$run/status
        kill -CONT $run; await stopped_is 0
        kill $run; wait $run || echo $?"#;
    prints("", &format!("{START}{script}"), "143\n");
}

#[test]
fn nothing_is_left_when_the_command_ends() {
    let script = r#"kill $run; wait $run || echo $?
        count_is 0; has_no_view; exits 1 grep "$PROJECT.*fuse.ctxfs" /proc/mounts"#;
    prints("", &format!("{START}{script}"), "143\n");
}

#[test]
fn nothing_is_left_when_run_is_killed() {
    let script = r#"kill -KILL $run; await count_is 0; await has_no_view
        has_ended() { ctxfs history --format json | jq -r 'select(.event == "end").outcome' | grep .; }
        await has_ended"#;
    prints("", &format!("{START}{script}"), "unknown\n");
}

#[test]
fn a_run_ends_with_the_daemon() {
    for end in ["ctxfs stop >&2", "kill -KILL $(ctxfs status --format json | jq .pid)"] {
        for output in confined("", &format!("{START}{end}; wait $run || echo $?; count_is 0")) {
            output.prints("1\n").stderr_has("the daemon has stopped");
        }
    }
}

#[test]
fn the_history_has_a_runs_start_its_changes_its_episode_and_its_end() {
    let script = r#"exits 3 ctxfs run --agent a -- sh -c 'mkdir memory/new; exit 3'
        ctxfs history --format json | jq -sc 'map(select(.agent == "a"))
            | (.[] | [.kind, .event, .command[0], .exit]), (map(.run) | unique | length)'"#;
    let expected = r#"["run","start","sh",null]
["exec",null,null,null]
["exec",null,null,null]
["create",null,null,null]
["create",null,null,null]
["write",null,null,null]
["run","end",null,3]
1
"#;
    prints("", script, expected);
}

#[test]
fn a_shell_has_job_control_and_follows_the_terminals_size() {
    let script = r#"python3 - <<'END'
import fcntl, os, pty, select, struct, termios, time

def resize(rows, columns):
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

def enter(keys, expected):
    os.write(terminal, keys.encode())
    seen = b""
    while expected.encode() not in seen:
        assert select.select([terminal], [], [], 15)[0], (keys, seen)
        seen += os.read(terminal, 4096)

terminal, other = pty.openpty()
usual = termios.tcgetattr(other)
resize(30, 100)
child = os.fork()
if child == 0:
    os.setsid()
    fcntl.ioctl(other, termios.TIOCSCTTY, 0)
    for stream in range(3):
        os.dup2(other, stream)
    os.execvpe("ctxfs", ["ctxfs", "run", "--agent", "operator"], {**os.environ, "TERM": "vt100"})
enter("", "$ ")
enter("echo $(stty size) $TERM\n", "30 100 vt100")
# Not at a prompt, where readline reads the size and writes it back.
enter("echo $((3 * 111)); until stty size | grep ^40; do sleep 0.01; done\n", "333")
resize(40, 120)
enter("", "40 120")
enter("sh -c 'echo $((6 * 7)); exec cat -n'\n", "42")
enter("\x1a", "Stopped")
enter("fg\n", "cat -n")
enter("again\n", "1\tagain")
enter("\x03", "$ ")
enter("exit $?\n", "exit")
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), termios.tcgetattr(other) == usual)
END"#;
    prints("", script, "130 True\n");
}

#[test]
fn output_that_cannot_be_written_fails_the_run() {
    for output in confined("", "ctxfs run --agent a -- echo lost > /dev/full") {
        output.exits(1).stderr_has("cannot write the command's output");
    }
}

#[test]
fn a_background_run_leaves_the_terminal_to_the_shell() {
    let script = r#"cat > job <<'END'
        ctxfs run --agent a -- sh -c 'sleep 0.3; echo to-file' > log & wait $!; echo "first $?"
        ctxfs run --agent a -- echo to-terminal & wait $!; echo "second $?"; cat log
END
        echo typed | script -qec 'bash -m job' /dev/null"#;
    for output in confined("", script) {
        output.ok().stdout_has("first 0").stdout_has("second 0").stdout_has("to-file");
    }
}
