//! Scripted agents that go wrong in the usual ways, and what their runs leave behind.

use crate::support::users::run_as_each_user;
use crate::support::{Output, Project, hub};

/// `agent [FLAGS] <<'END'` runs lines as the agent `a`, and prints the exit code. Each process of
/// the agent's has the project's name in its environment, by which `tidy` would find it.
const PRELUDE: &str = r#"
agent() {
    local code=0
    ctxfs run --agent a "$@" -- env "MARK=$PROJECT" bash -c "$(cat)" </dev/null || code=$?
    echo "exit $code"
}
episode() { ctxfs cat --agent a "memory/episodes/$(ctxfs ls --agent a memory/episodes | tail -1)"; }
tidy() {
    ! grep -qszx "MARK=$PROJECT" /proc/[0-9]*/environ &&
        ! grep -q "$PROJECT.*ctxfs" /proc/self/mounts &&
        [ "$(ctxfs status --format json | jq '.views + .runs | length')" = 0 ]
}
"#;

#[track_caller]
fn supervised(agent: &str, script: &str) -> Vec<Output> {
    let notify = "notify = ['sh', '-c', 'echo \"$0\" >> \"$PROJECT/notified\"']";
    let config = format!("{notify}\n[agents.b]\nwrite = ['memory/agents/a']\n[agents.a]\n{agent}");
    run_as_each_user(|| Project::new(&config), &format!("{PRELUDE}{script}\nawait tidy"))
}

#[test]
fn one_that_succeeds_leaves_an_episode_and_troubles_nobody() {
    let script = r#"mkdir work; echo old | tee work/kept work/gone >/dev/null
        printf 'Count the otters.\n# Errors\n' > task.md
        agent --task task.md --workspace work <<'END'
            head -1 /context/state/task.md; rm gone; echo 7 > otters
            echo 7 > /context/memory/otters; versions memory/none 2>/dev/null
            echo counted > /context/state/status
END
        episode
        ctxfs history export | jq -c 'select(.kind == "run") | [.task, .outcome]'
        test ! -e notified; test ! -e data/reports"#;
    for output in supervised("", script) {
        output.ok().stdout_has("Count the otters.\nexit 0\n---\nrun: \"2");
        output.stdout_has("outcome: \"done\"\nexit: 0\n").stdout_has("Last status: counted\n");
        output.stdout_has("## Task\n\n> Count the otters.\n> # Errors\n");
        output.stdout_has("- tools/ctx/versions: 1, of which 1 failed\n");
        output.stdout_has("- memory/otters\n- /workspace/gone\n- /workspace/otters\n\n## Errors");
        output.stdout_has("[\"Count the otters.\\n# Errors\\n\",null]\n[null,\"done\"]\n");
    }
}

#[test]
fn one_that_hangs_is_asked_to_stop_and_keeps_its_work() {
    let script = r#"agent <<'END'
            trap 'echo saved > memory/work; exit' TERM
            for step in 1 2 3 4 5 6; do echo "step $step"; read -t 0.4 <> <(:); done
            setsid sleep 1000 & wait
END
        ctxfs cat --agent a memory/work; cat data/reports/*; await test -s notified; cat notified"#;
    for output in supervised("idle_timeout = '1500ms'", script) {
        output.ok().stdout_has("step 6\nexit 124\nsaved\n").stderr_has("the run was stopped");
        output.stdout_has(": idle\n").stdout_has("Cause: it had no output, command or call for 1s");
        output.stdout_has("    step 6\nctxfs: run 2").stdout_has("/data/reports/2");
    }
}

#[test]
fn one_that_loops_and_will_not_stop_is_killed() {
    let script = r#"agent --timeout 1 <<'END'
            trap '' TERM; setsid sleep 1000 &
            while :; do echo again >&2; sleep 0.1; done
END
        episode"#;
    for output in supervised("timeout = '1h'", script) {
        output.ok().stdout_has("exit 124\n").stdout_has("outcome: \"timeout\"\nexit: 124\n");
    }
}

#[test]
fn one_that_starts_too_many_processes_is_held_to_its_limit() {
    let script = r#"agent --timeout 3 <<'END'
            for n in $(seq 100); do sleep 1000 & echo $n > memory/started; done
END
        ctxfs cat --agent a memory/started"#;
    for output in supervised("sandbox.processes = 10", script) {
        output.ok().prints("exit 124\n9\n").stderr_has("fork: retry");
    }
}

#[test]
fn a_wait_for_a_person_counts_towards_no_timeout() {
    let (_api, project) = hub::project("ask = ['tools/hub']");
    let script = "ctxfs run --agent bot --timeout 3 --idle-timeout 2 -- tools/hub/charges/create &
        until ctxfs status | grep -q 'waiting for a person'; do sleep 0.05; done
        sleep 4; ctxfs approve 1; wait $!";
    project.sh(script).ok();
}

#[test]
fn a_run_whose_end_nobody_saw_has_an_episode_too() {
    let script = r#"start() { ctxfs run --agent a -- sh -c "touch memory/$1; exec sleep 1000" & }
        has() { ctxfs ls --agent a "$1" 2>/dev/null | grep -q .; }
        start one; await has memory/one; kill -9 $!; await has memory/episodes
        episode | grep -c 'outcome: "unknown"'
        start two; await has memory/two; ctxfs stop; exits 1 wait $!
        ctxfs ls --agent a memory/episodes | wc -l"#;
    for output in supervised("", script) {
        output.ok().prints("1\n2\n");
    }
}

#[test]
fn eight_runs_at_once_keep_apart_and_show_their_status() {
    let script = r#"for n in $(seq 8); do
            agent > out$n <<END &
                echo $n > /tmp/mine; echo "busy with $n" > state/status
                until [ -e memory/go ]; do sleep 0.2; done; cat /tmp/mine state/status
END
        done
        all_busy() { [ "$(ctxfs status | grep -c 'status  *busy with')" = 8 ]; }
        await all_busy
        ctxfs status --format json | jq -r '[.runs[].run] | unique | length'
        ctxfs run --agent a -- touch memory/go; wait
        cat out3; ctxfs ls --agent a memory/episodes | wc -l"#;
    for output in supervised("", script) {
        output.ok().prints("8\n3\nbusy with 3\nexit 0\n9\n");
    }
}

#[test]
fn no_agent_can_change_an_episode() {
    let script = r#"agent <<< 'echo 1 > memory/note'
        for who in a:memory b:memory/agents/a; do
            ctxfs run --agent ${who%:*} -- bash -c 'cd $0; one=$(ls -d episodes/* | head -1)
                for try in "rm $one" "touch $one" "touch episodes/x" "mv episodes e" "mv $one x" \
                        "ln $one x" "mv note $one" "restore $0/$one --version 1"; do
                    case $try in ln*) why=cross-device ;; restore*) why=read-only ;; *) why="Permission denied" ;; esac
                    if said=$($try 2>&1) || [[ $said != *"$why"* ]]; then echo "$try: $said"; fi
                done' ${who#*:}
        done
        now=$(date -u +%FT%T.%NZ); agent <<< 'echo 2 > memory/note'
        ctxfs call --agent a tools/ctx/restore memory --at "$now" --exact >/dev/null
        ctxfs cat --agent a memory/note; ctxfs ls --agent a memory/episodes | wc -l"#;
    for output in supervised("", script) {
        output.ok().prints("exit 0\nexit 0\n1\n3\n");
    }
}

#[test]
fn after_reads_the_episode_as_the_same_agent_and_has_no_say_in_the_exit_code() {
    let after = r#"after = ['sh', '-c', 'remember "$(grep ^outcome)"; exit 9']"#;
    let script =
        "agent <<< 'exit 3'; ctxfs call --agent a tools/ctx/search outcome --in memory/facts
        ctxfs ls --agent a memory/episodes | wc -l";
    for output in supervised(after, script) {
        output
            .ok()
            .stdout_has("exit 3\n/context/memory/facts/")
            .stdout_has("\"failed\" (20")
            .stdout_has(", by a)\n1\n");
        output.stderr_has("`after` failed: it exited 9");
    }
}

#[test]
fn a_wrapped_agent_gets_its_grace_and_a_stalled_reader_holds_nothing_up() {
    let script = r#"agent --timeout 2 <<'END' | { await test -s notified; grep -a -o 'exit 124'; }
            git clean -fdn 2>&1 | grep -c banned > memory/banned
            yes & sh -c 'trap "sleep 1; echo saved > memory/work; exit" TERM; sleep 50 & wait'; echo never
END
        ctxfs cat --agent a memory/work memory/banned"#;
    for output in supervised("", script) {
        output.ok().prints("exit 124\nsaved\n0\n");
    }
}
